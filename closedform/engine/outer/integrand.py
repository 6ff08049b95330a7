"""The weight of the outer variables: every discrete state, at any points of the continuous axes."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from closedform.engine import limits
from closedform.engine.blocks.conditional import Conditional
from closedform.engine.blocks.plan import Plan
from closedform.engine.discrete.elimination import log_sum
from closedform.engine.discrete.scopes import States
from closedform.engine.outer.axes import Axis, axes_of, to_values, values_at
from closedform.graph.algebra import NamedValues, flatten


class Integrand:
    """A point is a row of `u` together with the number of a joint discrete state."""

    def __init__(self, plan: Plan, lead: int = 0) -> None:
        self.lead = lead
        self.plan, description = plan, plan.description
        self.states = States(description, [site for site in plan.outer if site.discrete])
        self.state_count = math.prod(self.states.sizes)
        if self.states.sites:
            names = ", ".join(f"'{name}'" for name in self.states.sites)
            what = f"there are {{}} joint states of {names}, coupled by continuous unknowns"
            limits.require(self.state_count, limits.STATES, what)
        self.axes: list[Axis] = [
            axis for site in plan.outer if not site.discrete for axis in axes_of(site, description)
        ]
        self.spent = 0
        # Whether any point so far had density zero.
        self.met_zero = False

    @cached_property
    def cost(self) -> int:
        """Of one point. Measuring it is also the first test of whether the plan is conjugate."""
        return self.measure(flat=False)

    def measure(self, *, flat: bool) -> int:
        if not self.plan.outer:
            return 1
        u = np.array([[0.1], [0.2]]).repeat(len(self.axes), axis=1)
        points = self.points(u, np.array([0, self.state_count - 1]))
        return Conditional(self.plan, points, flat=flat).cost

    def points(self, u: np.ndarray, state: np.ndarray) -> NamedValues:
        values = values_at(self.axes, to_values(self.axes, u), self.lead)
        if self.states.sites:
            strides = np.cumprod([1, *self.states.sizes[:0:-1]])[::-1]
            values |= self.states.values(state[:, None] // strides % self.states.sizes)
        return values

    def slices(self, count: int, extra_cost: int = 0) -> Iterator[slice]:
        step = max(limits.CHUNK // (self.cost + extra_cost), 1)
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    def require_work(self, nodes: float) -> None:
        # Measuring the cost takes seconds where there are large matrices, so their size goes first.
        outer = {site.name for site in self.plan.outer}
        sides = [
            x.shape[-1]
            for x in self.plan.sites
            if x.family.name == "MvNormal" and x.parents & outer
        ]
        work = self.spent + nodes * self.state_count * 8 * max(sides, default=0) ** 2
        if work < limits.WORK:
            work = self.spent + nodes * self.state_count * self.cost
        name = self.plan.outer[0].name if self.plan.outer else ""
        limits.require(work, limits.WORK, f"summing over '{name}' takes {{}} steps or more")

    def log_weights(self, u: np.ndarray, *, jacobian: bool = True) -> np.ndarray:
        """For each row of u and each state; NaN where it cannot be computed."""
        self.require_work(len(u))
        weights = np.empty(len(u) * self.state_count)
        self.spent += len(weights) * self.cost
        for some in self.slices(len(weights)):
            node, state = np.divmod(np.arange(some.start, some.stop), self.state_count)
            weights[some] = self.score(self.points(u[node], state))
        table = weights.reshape(len(u), self.state_count)
        for column, axis in enumerate(self.axes):
            slope = axis.log_volume(u[:, column]) if jacobian else 0
            table += np.where(axis.resolves(u[:, column]), slope, np.nan)[:, None]
        self.met_zero |= bool(np.any(table.max(axis=1) == -np.inf))
        return np.where(table == np.inf, np.nan, table)

    def score(self, points: NamedValues) -> np.ndarray:
        return Conditional(self.plan, points).log_weight

    def __call__(self, u: np.ndarray) -> np.ndarray:
        """The log density of u, with the discrete states summed out."""
        step = max(limits.CHUNK // self.state_count, 1)
        self.require_work(len(u))
        sums = [log_sum(self.log_weights(u[i : i + step]).T) for i in range(0, len(u), step)]
        return np.concatenate([*sums, []])

    def landmarks(self, axis: Axis, count: int) -> np.ndarray:
        """Coordinates worth a look: across the prior, at the model's numbers, at every scale."""
        powers = np.logspace(-9, 12, max(count // 8, 22))
        values = [powers, -powers, np.linspace(-10, 10, count // 8)]
        description, site = self.plan.description, axis.site
        if site.family.law is not None and not site.parents:
            law = site.family.law(*site.arguments(description.evaluator()))
            own = law.map(lambda x: flatten(x, site.shape)[0, axis.element])
            values.append(own("ppf", (np.arange(count // 4) + 0.5) / (count // 4)))
        numbers = [x.ravel() for x in description.constants.values() if x is not None and x.size]
        own_numbers = []
        for x in numbers:
            x = x[np.isfinite(x)].astype(float)
            if len(x):
                own_numbers += [x[:: 1 + len(x) // 40], [x.mean(), (x.min() + x.max()) / 2]]
        distinct = np.unique(np.concatenate([*own_numbers, [0.0]]))
        values += [
            distinct[:: 1 + 4 * len(distinct) // count],
            (distinct[1:] + distinct[:-1])[: count // 8] / 2,
        ]
        u = np.append(axis.coordinate(np.concatenate(values)), np.linspace(-12, 12, count // 8))
        return np.unique(u[np.isfinite(u) & axis.resolves(u)])
