"""A part whose unknowns are all discrete."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits
from closedform.engine.discrete import elimination
from closedform.engine.discrete.ancestry import ENTRIES_PER_STEP, Ancestry
from closedform.engine.discrete.elimination import Elimination, Factor, Scope
from closedform.engine.discrete.factor_graph import FactorGraph, by_scope, tabulated
from closedform.engine.discrete.scopes import Grid
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.mixture import Mixture
from closedform.engine.marginals.prediction import categorical, predict, probabilities
from closedform.engine.marginals.table import Consecutive, Tabulated
from closedform.engine.solution import Solution, impossible, undefined
from closedform.errors import NoClosedForm, or_else
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Description, Site
from closedform.graph.evaluation import Evaluator


class Network(Solution):
    """Solves a part by variable elimination, with one small table for each scope of each site.

    Long sums get running totals where they stand in the sites, or in the expressions of `also`.
    """

    method = "variable elimination"

    def __init__(
        self, description: Description, sites: list[Site], also: Iterable[Variable] = ()
    ) -> None:
        super().__init__(description, sites)
        unknowns = list(self.unknowns.values())
        self.graph = graph = tabulated(description, sites, unknowns, self._ordered, also, True)
        self.factors = {site: [factor] for site, factor in graph.looked_up.items()}
        for site, grid in graph.grids.items():
            self.factors[site] = self._factors(site, grid, graph.names[site])
        self._settle_undefined()
        self.ancestry = self._ancestry()
        self.log_evidence = self.ancestry.solve() if self.ancestry else float(self.solved.rest)
        if self.log_evidence == -np.inf:
            raise impossible(sites, self.states)
        self.check_cut_off(self.states.list_ends)

    def _ordered(self, graph: FactorGraph) -> FactorGraph:
        """Settle the order of elimination, which refuses a graph whose tables are too large."""
        self.states = graph.states
        self.scopes = [scope for grid in graph.grids.values() for scope in grid.scopes]
        self.scopes += [scope for scope, _ in graph.looked_up.values()]
        self.sequence, self.entries = self._order(())
        return graph

    def _order(self, keep: Scope) -> tuple[list[int], int]:
        return elimination.order(self.scopes, self.states.sizes, keep, self.states.additions)

    def _ancestry(self) -> Ancestry | None:
        """Set the barren variables apart, if that makes the marginals cheaper."""
        if self.entries < ENTRIES_PER_STEP * len(self.sequence) or self.states.additions:
            return None
        conditionals = {x: factor for x, factor in self.graph.looked_up.items() if x.free}
        others = [x for site, own in self.factors.items() if site not in conditionals for x in own]
        with or_else():
            ancestry = Ancestry(list(conditionals.values()), others, self.states.sizes)
            if ancestry.barren and ancestry.cost < self.entries:
                return ancestry
        return None

    @cached_property
    def solved(self) -> Elimination:
        """The elimination of all the variables."""
        return self.eliminate(self._all_factors)

    def _factors(self, site: Site, grid: Grid, names: frozenset[str]) -> list[Factor]:
        """The site's log density, as a table for each scope; NaN where it is undefined."""
        columns = []
        for rows, values in self.states.chunks(grid, names, 8 * site.size):
            evaluate = self.states.description.evaluator(values)
            sums = by_scope(site.log_density(evaluate), grid, evaluate)
            columns.append(sums if len(sums) == rows else np.repeat(sums, rows, axis=0))
        table = columns[0] if len(columns) == 1 else np.concatenate(columns)
        return [
            (scope, grid.table(table[:, position], scope, self.states.sizes))
            for position, scope in enumerate(grid.scopes)
        ]

    @property
    def _all_factors(self) -> list[Factor]:
        return [factor for own in self.factors.values() for factor in own]

    def _settle_undefined(self) -> None:
        """A table may be undefined, say by an index out of range, only where it is not reached."""
        holes = [
            (site, scope, hole)
            for site in self.graph.grids
            for scope, table in self.factors[site]
            if (hole := ~(table < np.inf)).any()
        ]
        for site in {site for site, _, _ in holes}:
            self.factors[site] = [(x, np.where(y < np.inf, y, 0)) for x, y in self.factors[site]]
        for site, scope, hole in holes:
            if self.eliminate([*self._all_factors, (scope, np.log(1.0 * hole))]).rest > -np.inf:
                raise undefined(site.name)

    def eliminate(
        self,
        factors: list[Factor],
        combine: Callable[[np.ndarray], np.ndarray] = elimination.log_sum,
        keep: Scope = (),
    ) -> Elimination:
        """Eliminate all but `keep`, with these tables over the network's own scopes."""
        sequence = self._order(keep)[0] if keep else self.sequence
        return Elimination(
            factors, self.states.sizes, sequence, keep, combine, self.states.additions
        )

    def joint(self, scope: Scope) -> np.ndarray:
        """The joint probabilities of these elements, with an axis for each."""
        if self.ancestry and len(scope) == 1:
            return self.ancestry.marginal(*scope)
        found = self.solved.joint(scope)
        if found is not None:
            return found
        return np.exp(self.eliminate(self._all_factors, keep=scope).rest - self.solved.rest)

    def marginal(self, name: str) -> Marginal:
        """The table of each element of one of the unknowns."""
        values = self.states.listed_values(name)
        weights = np.zeros(values.shape)
        for column, variable in enumerate(self.states.ids(name)):
            weights[: self.states.sizes[variable], column] = self.joint((variable,))
        return Consecutive(values, weights, self.unknowns[name].shape)

    def _listing(
        self, expressions: list[tuple[Variable, int]], shape: tuple[int, ...], size: int
    ) -> Iterator[tuple[np.ndarray, Evaluator]]:
        """List the states that an array's elements tell apart, with running totals if need be."""
        roots = [expression for expression, _ in expressions]
        try:
            return self._weighted(expressions, shape, size)
        except NoClosedForm:
            totalled = Network(self.description, self.sites, roots)
            if len(totalled.states.description.names) == len(self.states.description.names):
                raise
        return totalled._weighted(expressions, shape, size)

    def _weighted(
        self, expressions: list[tuple[Variable, int]], shape: tuple[int, ...], size: int
    ) -> Iterator[tuple[np.ndarray, Evaluator]]:
        """Rows of a grid, with the probability that each element gives to each."""
        names = self.graph.discrete_in(expression for expression, _ in expressions)
        grid = self.states.grid(expressions, names, shape)
        limits.require(grid.size * size, limits.TABLE_ENTRIES, "this marginal needs {} numbers")
        weights = np.stack([grid.rows(self.joint(scope), scope) for scope in grid.scopes], axis=1)

        def chunks(start: int = 0) -> Iterator[tuple[np.ndarray, Evaluator]]:
            for rows, values in self.states.chunks(grid, names, 8 * size):
                own = weights[start : start + rows][:, grid.scope_of]
                yield own, self.states.description.evaluator(values)
                start += rows

        return chunks()

    def function(self, expression: Variable) -> Marginal:
        """The table of each element of an expression in the unknowns."""
        shape = self.description.shape(expression)
        weighted = self._listing([(expression, 0)], shape, int(np.prod(shape)))
        return Tabulated.of_expression(expression, weighted, shape)

    def prediction(self, site: Site) -> Marginal:
        """The site's distribution, averaged over the states of its parents."""
        sources = site.mixture or [site]
        expressions = [pair for source in sources for pair in source.expressions]
        chunks = self._listing(expressions, sources[-1].batch_shape, site.size)
        if site.family.name == "Categorical" and site.drawable:
            return categorical(((w, probabilities(site, x)) for w, x in chunks), site.shape)
        core = (None,) * sources[-1].family.value_ndim
        return Mixture.collect(((w[..., *core], predict(site, x)) for w, x in chunks), site.shape)

    def weighted_values(self, names: frozenset[str]) -> tuple[np.ndarray, NamedValues]:
        """The possible joint states of these unknowns, with their probabilities."""
        joint = self.joint(self.states.joint_scope(names)).ravel()
        return joint[joint > 0], {
            x: y[joint > 0] for x, y in self.states.scope_values(names).items()
        }

    def draw(self, count: int, rng: np.random.Generator) -> NamedValues:
        """Independent joint draws, each made backwards through the buckets."""
        return self.states.values(
            self.solved.trace(elimination.at_random(rng, (count,)), (count,)).T
        )

    def log_density(self, values: NamedValues) -> np.ndarray:
        """The product of the buckets' conditionals, which the evidence plays no part in."""
        states, listed = self.states.numbers(values)
        return np.where(listed, self.solved.log_probability(states), -np.inf)

    def expected_log_likelihood(self) -> float:
        """The posterior mean of the log density of the data."""
        return sum(
            float((joint * np.where(joint > 0, table, 0)).sum())
            for site, factors in self.factors.items()
            if not site.free
            for scope, table in factors
            for joint in [self.joint(scope)]
        )
