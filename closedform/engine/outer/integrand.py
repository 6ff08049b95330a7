"""The function that outer rules integrate: the joint density, inner unknowns integrated out."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from closedform.engine import limits
from closedform.engine.blocks.conditional import Conditional
from closedform.engine.blocks.plan import Plan
from closedform.engine.discrete.elimination import log_sum
from closedform.engine.discrete.scopes import States
from closedform.engine.notation import MAX_LISTED
from closedform.engine.outer.axes import (
    Axis,
    axes_of,
    inside,
    is_simplex,
    log_gathering_jacobian,
    named_values,
    to_values,
)
from closedform.graph.algebra import NamedValues
from closedform.graph.intervals import Interval
from closedform.graph.labels import listing

# A factorised covariance takes about this many arrays of its own size.
_ARRAYS_PER_MATRIX = 8
# A cut lies where a comparison turns, so a proof about one side stays this far from it.
_EDGE_ROUNDING = 1e-12


@dataclass
class Work:
    """Counts the numbers computed for one question, to hold them against `limits.WORK`."""

    spent: int = 0


class Integrand:
    """The joint density of the data and of a plan's outer unknowns.

    An outer point is a row of values for the continuous `axes`, together with the number of a joint
    state of the discrete unknowns. All densities are logs, and NaN where they cannot be computed.
    `first_element` says where the stick breaking of a Dirichlet starts.
    """

    # Whether its highest point is wanted, and not its integral.
    maximised = False

    def __init__(self, plan: Plan, first_element: int = 0) -> None:
        self.plan, self.first_element, self.work = plan, first_element, Work()
        description = plan.description
        self.states = States(description, [site for site in plan.outer if site.discrete])
        self.state_count = math.prod(self.states.sizes)
        if self.states.sites:
            names = ", ".join(f"'{name}'" for name in self.states.sites)
            what = f"there are {{}} joint states of {names}, coupled by continuous unknowns"
            limits.require(self.state_count, limits.STATES, what)
        self.axes: list[Axis] = [
            axis for site in plan.outer if not site.discrete for axis in axes_of(site, description)
        ]

    def within(self, axes: list[Axis]) -> Self:
        """Give the same density on narrower axes. The two share their count of work."""
        narrowed = copy.copy(self)
        narrowed.axes = axes
        return narrowed

    def is_zero(self) -> bool:
        """Tell whether interval arithmetic proves the density to be zero all along the axes."""
        sites = self.plan.sites
        ends = {x.name: np.outer([-np.inf, np.inf], np.ones(x.size)) for x in sites if x.free}
        for axis in self.axes:
            if not (is_simplex(axis.site) or axis.site.transform):
                own = np.array([axis.low, axis.high])
                margin = _EDGE_ROUNDING * (1 + np.abs(np.nan_to_num(own, posinf=0, neginf=0)))
                ends[axis.site.name][:, axis.element] = own + [1, -1] * margin
        shapes = {site.name: (2, 1, *site.shape) for site in sites}
        ranges = {name: Interval.between(*x.reshape(shapes[name])) for name, x in ends.items()}
        evaluate = self.plan.description.evaluator(ranges)
        return any(np.any(site.log_density_bounds(evaluate).high == -np.inf) for site in sites)

    @property
    def names(self) -> str:
        """The continuous outer unknowns, quoted for a message."""
        return ", ".join(dict.fromkeys(f"'{axis.site.name}'" for axis in self.axes))

    def describe_states(self) -> list[str]:
        """Say in a sentence which discrete states are summed over, if any are."""
        if not self.states.sites:
            return []
        return [
            f"The {self.state_count:,} states of {', '.join(self.states.sites)} are summed over."
        ]

    def points(self, x: np.ndarray, state: np.ndarray) -> NamedValues:
        """Give the outer unknowns' values by name, for each row of x and the state beside it."""
        return named_values(self.axes, x, self.first_element) | self.discrete_values(state)

    def discrete_values(self, state: np.ndarray) -> NamedValues:
        """Give the discrete unknowns' values by name, for each of these joint states."""
        if not self.states.sites:
            return {}
        strides = np.cumprod([1, *self.states.sizes[:0:-1]])[::-1]
        return self.states.values(state[:, None] // strides % self.states.sizes)

    def conditional(self, points: NamedValues) -> Conditional:
        """Solve the inner unknowns at these outer points."""
        return Conditional(self.plan, points) if points else self._without_outer

    @cached_property
    def _without_outer(self) -> Conditional:
        return Conditional(self.plan, {})

    def log_joint(self, points: NamedValues) -> np.ndarray:
        """Give the density at outer points that are given by name."""
        return self.conditional(points).log_weight

    def by_state(self, x: np.ndarray) -> np.ndarray:
        """Give the density for each row of values (rows) in each discrete state (columns)."""
        self.require_work(len(x))
        logs = np.empty(len(x) * self.state_count)
        self.work.spent += len(logs) * self.cost
        # A numerical block's work varies greatly from point to point, so it counts its own.
        limits.spend(0 if self.plan.integrated else len(logs) * self.cost)
        for some in self.slices(len(logs)):
            row, state = np.divmod(np.arange(some.start, some.stop), self.state_count)
            logs[some] = self.log_joint(self.points(x[row], state))
        return np.where(logs == np.inf, np.nan, logs).reshape(len(x), self.state_count)

    def over_states(self, table: np.ndarray) -> np.ndarray:
        """Sum the discrete states out of a result of `by_state`."""
        return log_sum(table.T)

    def at_values(self, x: np.ndarray) -> np.ndarray:
        """Give the density at rows of values, without the Jacobian of any change of variables."""
        self.require_work(len(x))
        rows = max(limits.CHUNK // self.state_count, 1)
        chunks = [self.over_states(self.by_state(x[i : i + rows])) for i in range(0, len(x), rows)]
        return np.concatenate([*chunks, []])

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        """Give what turns a density of the unknowns into one of their coordinates."""
        slopes = sum(axis.log_slope(u[:, column]) for column, axis in enumerate(self.axes))
        return slopes + log_gathering_jacobian(self.axes, to_values(self.axes, u))

    def __call__(self, u: np.ndarray) -> np.ndarray:
        """Give the density of the coordinates u, with the discrete states summed out."""
        x = to_values(self.axes, u)
        return np.where(inside(self.axes, x), self.at_values(x) + self.log_jacobian(u), np.nan)

    @cached_property
    def cost(self) -> int:
        """Roughly how many numbers one outer point takes.

        Measuring it raises `NotConjugate` if the plan's inner unknowns have no closed form.
        """
        return Conditional(self.plan, self.two_points()).cost if self.plan.outer else 1

    @cached_property
    def _transient(self) -> int:
        if not (self.plan.integrated and self.plan.outer):
            return 0
        return Conditional(self.plan, self.two_points(), weighed=False).transient

    def two_points(self) -> NamedValues:
        """Give two arbitrary outer points, which show what varies from point to point."""
        x = np.array([axis.value(np.array([0.1, 0.2])) for axis in self.axes]).reshape(-1, 2).T
        return self.points(x, np.array([0, self.state_count - 1]))

    def slices(self, count: int, extra_cost: int = 0) -> Iterator[slice]:
        """Cut `count` outer points into runs that fit in memory."""
        # Once glibc has seen a block this large freed, it keeps smaller ones for reuse (mallopt(3),
        # M_MMAP_THRESHOLD). Otherwise half of the time goes on asking the system for memory.
        np.empty(3 * limits.CHUNK // 2)
        step = max(limits.CHUNK // (self.cost - self._transient + extra_cost), 1)
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    def require_work(self, rows: float) -> None:
        """Refuse if this many more rows of values would go past the limit on work."""
        if not self.plan.outer:
            return
        names = listing((f"'{site.name}'" for site in self.plan.outer), MAX_LISTED)
        what = f"{'integrating' if self.axes else 'summing'} over {names} takes {{}} steps or more"
        points = rows * self.state_count
        # Measuring the cost takes seconds where there are large matrices, so their size goes first.
        limits.require(self.work.spent + points * self._matrix_cost, limits.WORK, what)
        limits.require(self.work.spent + points * self.cost, limits.WORK, what)

    @cached_property
    def _matrix_cost(self) -> int:
        outer = {site.name for site in self.plan.outer}
        sides = [
            site.shape[-1]
            for site in self.plan.sites
            if site.family.name == "MvNormal" and site.parents & outer
        ]
        return _ARRAYS_PER_MATRIX * max(sides, default=0) ** 2
