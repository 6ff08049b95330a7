"""The block that integrates one or two unknowns for each group, at every outer point.

Each group may also have an indicator, which is a discrete unknown with a few states. Then every
outer point is repeated for each state, all groups take that state at once, and each group's
integrals are added up. Without one there is a single state.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial, reduce
from typing import override

import numpy as np
from pytensor.graph.basic import Variable
from scipy import special

from closedform.engine import limits
from closedform.engine.blocks.base import Block, Context, Listed, Nodes
from closedform.engine.blocks.groups.integrals import Integrals, Problem
from closedform.engine.blocks.groups.landmarks import Landmarks
from closedform.engine.blocks.groups.lattices import FIRST_REACH
from closedform.engine.blocks.groups.structure import Groups
from closedform.engine.discrete.scopes import States
from closedform.engine.marginals.base import Marginal
from closedform.engine.notation import MAX_LISTED, Step, results
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Description, Site
from closedform.graph.intervals import Interval
from closedform.graph.labels import listing
from closedform.graph.symbolic import NotConjugate

# One term at one node takes about as long as this many numbers, with its share of the refining.
_NUMBERS_PER_TERM = 12
# An indicator may have this many states.
_MOST_STATES = 6
# The largest error that is accepted, and the least that is claimed.
_TOLERANCE, _LEAST_ERROR = 1e-3, 1e-6
# A marginal can do with an unsettled integral whose error, times its point's weight, is below this.
_UNNOTICED = 1e-10
# The check evaluates about this many terms at each outer point, with steps within these bounds.
_CHECKED_TERMS, _CHECK_STEPS = 2e5, (1 / 200, 1 / 4)
# By the number of scalars: the longest step for a marginal at an outer point of probability 1.
# A lighter point's may be longer, by this power of its probability, up to the last number.
_MARGINAL_STEP, _STEP_POWER, _LONGEST_STEP = (0.04, 0.13), -0.27, (0.5, 0.5)


class GroupBlock(Block):
    """Arrays whose elements fall into independent groups of one or two, given the outer point."""

    method = "quadrature for each group"
    numerical = True

    def __init__(self, sites: dict[str, Site], context: Context) -> None:
        super().__init__(sites, context)
        self._powers: dict[Site, float] = {}
        self._indicator = next((site for site in sites.values() if site.discrete), None)
        if sites:
            if type(self) not in context.kept:
                context.kept[type(self)] = self._prepare()
            self.landmarks: Landmarks = context.kept[type(self)][0]
            self._states: int = context.kept[type(self)][1]
            self.groups = groups = self.landmarks.groups
            nodes = (2 * FIRST_REACH[groups.width - 1] + 1) ** groups.width
            nodes = nodes * (1 + self.landmarks.cuts) + self.landmarks.bumps
            self.cost = _NUMBERS_PER_TERM * groups.terms * nodes * self._states
            self.transient = self.cost * max(groups.terms - 2 * groups.count, 0) // groups.terms

    def _prepare(self) -> tuple[Landmarks, int]:
        """Find the groups' landmarks and their number of states, which serve all outer points."""
        context, indicator, states = self.context, self._indicator, 1
        factors = [x for x in context.sites if x.name in self.sites or self.handles(x)]
        for site in factors:
            self._require_own(site.parents | {site.name} if site.free else site.parents)
        scalars = {name: site for name, site in self.sites.items() if not site.discrete}
        if indicator:
            states = States(context.description, [indicator]).sizes[0]
            if states > _MOST_STATES or not 0 < len(scalars) == len(self.sites) - 1:
                raise NotConjugate([indicator.name], "is not the one indicator of each group")
        ranges = {
            site.name: _range(site, context.description) for site in context.sites if site.free
        }
        groups = Groups(context.description, scalars, factors, ranges, indicator)
        return Landmarks(groups, ranges), states

    def _require_own(self, names: frozenset[str]) -> None:
        """Decline unless each of these unknowns is this block's own, or is outer."""
        if others := sorted(names - self.sites.keys() - self.context.points.keys()):
            raise NotConjugate(
                others, f"is linked to '{min(self.sites)}', which has no closed form"
            )

    @classmethod
    @override
    def accepts(cls, site: Site, description: Description) -> bool:
        plain = not any(isinstance(x, float) and np.isnan(x) for x in site.bounds)
        choice = site.family.name in ("Bernoulli", "Categorical")
        scalars = not (site.family.value_ndim or site.transform or site.gap)
        return (
            (choice if site.discrete else plain)
            and scalars
            and site.size > 1
            and site.variable is not None
        )

    @override
    def handles(self, site: Site) -> bool:
        return not self.sites.keys().isdisjoint(self.context.parents(site))

    @override
    def add_prior(self, site: Site) -> None:
        if not self.context.flat:
            self._powers[site] = 1.0

    @override
    def add_likelihood(self, site: Site, power: float) -> None:
        self._powers[site] = power

    @cached_property
    def _problem(self) -> Problem:
        points = self.context.points
        if site := self._indicator:
            count = max(map(len, points.values()), default=1)
            points = {k: x.repeat(self._states, 0) if len(x) > 1 else x for k, x in points.items()}
            state = np.tile(np.arange(self._states), count)
            points[site.name] = np.multiply.outer(state, np.ones(site.shape, dtype=int))
        density = partial(self.groups.log_density, self._powers, points)
        return Problem(self.landmarks, density, points)

    def _by_state(self, x: np.ndarray) -> np.ndarray:
        """Turn an array over the problem's points into (outer points, states, groups)."""
        return x.reshape(-1, self._states, self.groups.count)

    def _log_mass(self, integrals: Integrals) -> np.ndarray:
        """Add each group's states up, as (outer points, groups)."""
        return np.logaddexp.reduce(self._by_state(integrals.log_mass), axis=1)

    @cached_property
    def _chances(self) -> np.ndarray:
        """The probability of each state, as (outer points, states, groups)."""
        return np.nan_to_num(special.softmax(self._by_state(self._integrals.log_mass), axis=1))

    @cached_property
    def _integrals(self) -> Integrals:
        return Integrals(self._problem)

    @override
    def solve(self) -> np.ndarray:
        """Give the sum of the groups' log integrals at each outer point, or NaN if one is unsure.

        An integral is *settled* once its error is small. With flat priors only `mode` is wanted, so
        nothing is integrated.
        """
        if not self.sites or self.context.flat:
            return np.zeros(1)
        settled = self._by_state(self._integrals.settled).all(axis=1)
        total = np.where(settled, self._log_mass(self._integrals), np.nan).sum(axis=1)
        # A rule for continuous outer unknowns finds out for itself whether such a point matters.
        outer_all_discrete = all(x.dtype.kind != "f" for x in self.context.points.values())
        if outer_all_discrete and not settled.all():
            raise self._unsettled()
        # With no outer unknowns, the total is the whole log evidence.
        if not self.context.points and not np.isfinite(total):
            raise self._unsettled()
        return total

    def _unsettled(self) -> NoClosedForm:
        names = ", ".join(f"'{name}'" for name in self.sites)
        return NoClosedForm(
            f"the integral over {names} does not settle: in some group the density has a very "
            "heavy tail or a very narrow feature, or it is zero or undefined"
        )

    @override
    def measure_error(self) -> float:
        """Integrate again with many more nodes and compare, and search for other peaks."""
        first = self._integrals
        step = 20 * (self.groups.terms / _CHECKED_TERMS) ** (1 / self.groups.width)
        longest = np.minimum(np.clip(step, *_CHECK_STEPS), first.steps / 2)
        second = Integrals(self._problem, longest)
        before, after = self._log_mass(first), self._log_mass(second)
        change = np.where(after == before, 0, after - before)
        error = np.abs(change.sum(axis=1)).max() + np.abs(change).max()
        error += (second.error + second.unseen()).max()
        if not error < _TOLERANCE:
            raise self._unsettled()
        return max(float(error), _LEAST_ERROR)

    @override
    def nodes(self, expression: Variable, weights: np.ndarray) -> Iterator[Nodes]:
        description, groups, key = self.context.description, self.groups, (type(self), expression)
        self._require_own(description.parents([expression]))
        if key not in self.context.kept:
            self.context.kept[key] = groups.behind(expression)
        group, shape = self.context.kept[key], description.shape(expression)
        stabilised = description.stabiliser.expression(expression)
        own, weights = groups.width - 1, weights.repeat(self._states)
        longest = np.minimum(_MARGINAL_STEP[own] * weights**_STEP_POWER, _LONGEST_STEP[own])
        integrals = Integrals(self._problem, longest)
        if np.any(~integrals.settled & ~(weights[:, None] * integrals.error < _UNNOTICED)):
            raise self._unsettled()
        log_mass = self._log_mass(integrals)
        for lattices in integrals.lattices:
            point, x = lattices.frames.point, lattices.frames.values(lattices.z)[0]
            values = np.empty((x[0].size // groups.count, len(group)))
            for some, named in groups.batches(self._problem.points, point, x):
                evaluate = description.evaluator(named)
                values[some] = flatten(stabilised(evaluate), shape)
                if evaluate.broken.any():
                    raise self.decline("enters a function whose index can be out of range")
            point = point // self._states
            share = np.nan_to_num(np.exp(lattices.log_mass - log_mass[point]))
            chances = lattices.weights * share[:, None]
            last = np.broadcast_to(
                lattices.is_outermost[:, None] | lattices.beside_unknown, chances.shape
            )
            arrays = (
                values.reshape(len(point), -1, len(group)),
                chances[..., group],
                last[..., group],
            )
            yield Nodes(point, *map(lattices.boxed, arrays))

    @override
    def tables(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        if not (site := self._indicator):
            return {}
        values = np.arange(self._states)[:, None].repeat(site.size, axis=1)
        return {site.name: (values, self._chances[..., self._group_of(site)])}

    def _group_of(self, site: Site) -> np.ndarray:
        return self.groups.group_of[self.groups.ids(site.name)]

    @override
    def listed(self, about: Variable | frozenset[str]) -> Listed:
        site, description = self._indicator, self.context.description
        if not site or not isinstance(about, frozenset) or about != {site.name}:
            raise NoClosedForm(f"the states that go with '{min(self.sites)}' cannot be listed")
        entries = self._states**site.size * (site.size + len(self._chances))
        limits.require(
            entries, limits.TABLE_ENTRIES, f"the table of '{site.name}' has {{}} entries"
        )
        states = np.indices((self._states,) * site.size).reshape(site.size, -1)
        each = (self._chances[:, x, k] for x, k in zip(states, self._group_of(site), strict=True))
        evaluate = description.evaluator({site.name: states.T.reshape(-1, *site.shape)})
        return Listed(evaluate, reduce(np.multiply, each))

    @override
    def draw(self, rng: np.random.Generator, rows: np.ndarray, given: NamedValues) -> NamedValues:
        rows = rows % len(self._chances)
        x = [self._integrals.draw(rows * self._states + k, rng) for k in range(self._states)]
        if not (site := self._indicator):
            return self.groups.named(list(x[0][:, :, None]))
        running = self._chances[rows].cumsum(axis=1)[:, :-1]
        state = (running < rng.random((len(rows), 1, self.groups.count))).sum(axis=1)
        chosen = state[:, self._group_of(site)].reshape(-1, *site.shape)
        return self.groups.named(list(np.choose(state, x)[:, :, None])) | {site.name: chosen}

    @override
    def log_density(self, values: NamedValues) -> np.ndarray:
        x = self.groups.arranged({name: values[name] for name in self.groups.sites}, 0)
        log_mass, state = self._log_mass(self._integrals), np.zeros(1, dtype=int)
        point = np.arange(len(x[0])) % len(log_mass)
        if site := self._indicator:
            state = flatten(values[site.name], site.shape)[:, np.argsort(self._group_of(site))]
        each = [self._problem.density(point * self._states + k, x) for k in range(self._states)]
        logs = np.select(
            [state == k for k in range(self._states)], [y[:, 0] for y in each], -np.inf
        )
        logs -= log_mass[point]
        # The standard Normals that fill smaller groups up are no part of the model.
        return logs.sum(axis=1) + np.sum(self.groups.members < 0) * np.log(2 * np.pi) / 2

    @override
    def mode(self) -> tuple[NamedValues, NamedValues]:
        if self._indicator:
            raise NotConjugate([self._indicator.name], "has no best state that can be found")
        x = self._problem.modes()
        if not self.context.points and np.isnan(x).any():
            raise NoClosedForm("in some group the density has no single smooth peak")
        return self.groups.named(list(x)), {name: np.zeros(1, dtype=int) for name in self.sites}

    @override
    def steps(self, marginals: Mapping[str, Marginal]) -> list[Step]:
        return [
            f"The elements of {listing(self.sites, MAX_LISTED)} form {self.groups.count:,} "
            "independent problems. No formula integrates over them, so in each, prior times "
            "likelihood is summed over points around its peak:",
            *results(self.sites, marginals),
        ]


def _range(site: Site, description: Description) -> Interval:
    """Give the range of an unknown, leaving an end open if it moves with another."""
    ends = []
    for end, default in zip(site.bounds, (-np.inf, np.inf), strict=True):
        if isinstance(end, Variable):
            end = default if description.parents([end]) else description.evaluator()(end)[0]
        ends.append(np.broadcast_to(end, site.shape).astype(float)[None])
    return Interval.between(*ends)
