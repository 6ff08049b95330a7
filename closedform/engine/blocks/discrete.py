"""The block that sums discrete variables out by variable elimination, at every outer point."""

from collections.abc import Iterator
from functools import cached_property
from typing import override

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits
from closedform.engine.blocks.base import Block, Context, Listed
from closedform.engine.discrete import elimination
from closedform.engine.discrete.factor_graph import tabulated
from closedform.engine.discrete.plates import Plates, Summed
from closedform.engine.discrete.scopes import Grid
from closedform.engine.marginals.modes import FLAT
from closedform.engine.marginals.prediction import predict, probabilities
from closedform.graph.algebra import NamedValues, align
from closedform.graph.description import Description, Site
from closedform.graph.evaluation import Evaluator
from closedform.graph.law import WeightedLaws
from closedform.graph.symbolic import NotConjugate

# States whose log densities are this close are equally good.
_TIED = 1e-10
# A predictive is a mixture of one law for each state, so past this many it comes from draws.
_MOST_LAWS = 1_000


class DiscreteBlock(Block):
    """Discrete variables whose factors involve no other inner variable.

    What depends on the graph alone is worked out once for the plan, in `plates`.
    """

    method = "variable elimination"
    sums = True

    def __init__(self, sites: dict[str, Site], context: Context) -> None:
        super().__init__(sites, context)
        # The power to which each factor is raised.
        self._powers: dict[str, float] = {}
        if sites:
            if type(self) not in context.kept:
                context.kept[type(self)] = self._prepare()
            self.plates: Plates = context.kept[type(self)]
            self.cost, self.list_ends = self.plates.cost, self.plates.states.list_ends

    def _prepare(self) -> Plates:
        factors = [x for x in self.context.sites if x.name in self.sites or self.handles(x)]
        for site in factors:
            if others := self._other_inner(
                site.parents | {site.name} if site.free else site.parents
            ):
                discrete = min(self.sites.keys() & (site.parents | {site.name}))
                raise NotConjugate(others, f"is linked to the discrete '{discrete}'")
        return tabulated(self.context.description, factors, list(self.sites.values()), Plates)

    def _other_inner(self, names: frozenset[str]) -> list[str]:
        return sorted(x for x in names if x not in self.sites and x not in self.context.points)

    @classmethod
    @override
    def accepts(cls, site: Site, description: Description) -> bool:
        return site.discrete and not site.family.value_ndim

    @override
    def handles(self, site: Site) -> bool:
        return not self.sites.keys().isdisjoint(self.context.parents(site))

    @override
    def add_prior(self, site: Site) -> None:
        self._powers[site.name] = 1.0

    @override
    def add_likelihood(self, site: Site, power: float) -> None:
        self._powers[site.name] = power

    @override
    def cases(self) -> Iterator[tuple[Site, Description, NamedValues]]:
        for table in self.plates.tables:
            if table.outer:
                yield table.site, table.description, table.cases(self.context.points)

    def _logs(self, *, bounded: bool) -> np.ndarray:
        """Evaluate all the tables, as (entries, points)."""
        points, tables = self.context.points, self.plates.tables
        count = max(map(len, points.values()), default=1)
        logs, start = np.empty((sum(table.entries for table in tables), count)), 0
        for table, site in tables.items():
            own = logs[start : start + table.entries]
            own[...] = table.logs(points, bounded=bounded)
            start += table.entries
            if self.context.flat and site.free:
                # A prior says only what is allowed, and not even that if it has lost its parents.
                original = self.context.description.sites.get(site.name, site)
                own[(own != -np.inf) | (site.parents != original.parents)] = 0
            elif (power := self._powers.get(site.name, 1.0)) != 1:
                own *= power
        return logs

    @override
    def solve(self) -> np.ndarray:
        if not self.sites:
            return np.zeros(1)
        logs = self._logs(bounded=not self.context.flat)
        undefined = np.zeros(1, dtype=bool)
        if (holes := ~(logs < np.inf)).any():
            # A table may be undefined, say by an index out of range, where it is not reached.
            marks = np.where(logs == -np.inf, -np.inf, holes)
            undefined = Summed(self.plates, marks, elimination.log_max).total > 0
            logs[holes] = 0
        self.summed = Summed(self.plates, logs)
        return np.where(undefined, np.nan, self.summed.total)

    @override
    def tables(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        states, found = self.plates.states, {}
        for name in self.sites:
            chances = self.summed.marginals(np.array(states.ids(name), dtype=int))
            found[name] = states.listed_values(name), np.moveaxis(chances, -1, 0)
        return found

    @override
    def listed(self, about: Variable | frozenset[str]) -> Listed:
        states = self.plates.states
        if isinstance(about, frozenset):
            self._require_own(about)
            scope = states.joint_scope(about)
            chances = self.summed.joint(scope).reshape(-1, len(self.summed.total))
            return Listed(states.description.evaluator(states.scope_values(about)), chances.T)
        self._require_own(self.context.description.parents([about]))
        _, values, chances = self._on_grid([(about, 0)], self.context.description.shape(about))
        return Listed(states.description.evaluator(values), np.moveaxis(chances, -1, 0))

    def _require_own(self, names: frozenset[str]) -> None:
        if not names <= self.sites.keys():
            raise self.decline("enters a function of continuous unknowns too")

    def _on_grid(
        self, expressions: list[tuple[Variable, int]], shape: tuple[int, ...]
    ) -> tuple[Grid, NamedValues, np.ndarray]:
        """List the states that an array tells apart, with chances of (rows, *shape, points)."""
        states, key = self.plates.states, (type(self), *expressions, shape)
        if key not in self.context.kept:
            names = self.plates.graph.discrete_in(x for x, _ in expressions)
            grid = states.grid(expressions, names, shape)
            if grid.size > _MOST_LAWS and grid.size * np.prod(shape) > self.cost:
                raise self.decline("has too many states to list for this")
            self.context.kept[key] = grid, states.all_rows(grid, names)
        grid, values = self.context.kept[key]
        needed = grid.size * np.prod(shape) * len(self.summed.total)
        limits.require(needed, limits.TABLE_ENTRIES, "this marginal needs {} numbers")
        return grid, values, self.summed.on_grid(grid)[:, grid.scope_of]

    def _by_state(self, site: Site) -> Iterator[tuple[np.ndarray, Evaluator]]:
        """Run through the states of a site's parents: each element's chances, and an evaluator."""
        if others := self._other_inner(self.context.parents(site)):
            raise NotConjugate(others, f"has no known predictive for '{site.name}'")
        grid, values, chances = self._on_grid(site.expressions, site.batch_shape)
        if grid.size > _MOST_LAWS:
            raise self.decline(f"has too many states to list for '{site.name}'")
        for row in range(grid.size):
            state = {name: x[row : row + 1] for name, x in values.items()}
            evaluate = self.plates.states.description.evaluator(self.context.points | state)
            if chances[row].any():
                yield align(np.moveaxis(chances[row], -1, 0), len(site.batch_shape)), evaluate
                if evaluate.broken.any():
                    raise self.decline(f"may put an index of '{site.name}' out of range")

    @override
    def predictive(self, site: Site) -> WeightedLaws:
        core = (None,) * site.family.value_ndim
        return [
            (chances[..., *core] * share, law)
            for chances, evaluate in self._by_state(site)
            for share, law in predict(site, evaluate)
        ]

    @override
    def mean_probabilities(self, site: Site) -> np.ndarray:
        terms = (
            np.where(chances[..., None] > 0, chances[..., None] * probabilities(site, evaluate), 0)
            for chances, evaluate in self._by_state(site)
        )
        return sum(terms, np.zeros(1))

    @override
    def draw(self, rng: np.random.Generator, rows: np.ndarray, given: NamedValues) -> NamedValues:
        rows = rows % len(self.summed.total)
        states = self.summed.trace(lambda shape: elimination.at_random(rng, shape), rows)
        return self.plates.states.values(states.T)

    @override
    def log_density(self, values: NamedValues) -> np.ndarray:
        states, listed = self.plates.states.numbers(values)
        return np.where(listed, self.summed.log_probability(states), -np.inf)

    @cached_property
    def _maximised(self) -> Summed:
        bounded = self.plates.states.open_ended and not self.context.flat
        logs = self._logs(bounded=False) if bounded else self.summed.logs
        return Summed(self.plates, logs, elimination.log_max)

    @override
    def mode(self) -> tuple[NamedValues, NamedValues]:
        best, states = self._maximised, self.plates.states
        chosen = best.trace(lambda _: lambda x: x.argmax(axis=0), np.arange(len(best.total)))
        tied = best.tied(_TIED)
        obstacles = {name: FLAT * tied[states.ids(name)].any(axis=0) for name in self.sites}
        return states.values(chosen.T), obstacles
