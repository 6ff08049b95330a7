"""A part whose unknowns are all discrete."""

from collections.abc import Callable, Iterator

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits
from closedform.engine.discrete import elimination
from closedform.engine.discrete.elimination import Bucket, Elimination, Factor, Scope
from closedform.engine.discrete.scopes import Grid, States
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.mixture import Mixture
from closedform.engine.marginals.prediction import categorical, predict, probabilities
from closedform.engine.marginals.table import Tabulated
from closedform.engine.solution import Solution, impossible, undefined
from closedform.graph.algebra import NamedValues, flatten, join, scatter
from closedform.graph.description import Description, Site
from closedform.graph.evaluation import Evaluator


class Network(Solution):
    """Solves a part by variable elimination, with one small table for each scope of each site."""

    method = "variable elimination"

    def __init__(self, description: Description, sites: list[Site]) -> None:
        super().__init__(description, sites)
        self.states = States(description, self.unknowns.values())
        names = {site: site.parents | {site.name} if site.free else site.parents for site in sites}
        grids = {site: self.states.site_grid(site, names[site]) for site in sites}
        self.scopes = [scope for grid in grids.values() for scope in grid.scopes]
        self.sequence = elimination.order(self.scopes, self.states.sizes)
        self.factors = {site: self._factors(site, grids[site], names[site]) for site in sites}
        self._settle_undefined()
        self.solved = self.eliminate(self.sites)
        self.log_evidence = float(self.solved.rest)
        if self.log_evidence == -np.inf:
            raise impossible(sites, self.states)
        self.check_cut_off(self.states)

    def _factors(self, site: Site, grid: Grid, names: frozenset[str]) -> list[Factor]:
        """The site's log density, as a table for each scope; NaN where it is undefined."""
        columns = []
        for rows, values in self.states.chunks(grid, names, 8 * site.size):
            evaluate = self.description.evaluator(values)
            density = site.log_density(evaluate)
            if len(grid.scopes) == 1:
                sums = density.reshape(len(density), -1).sum(axis=1, keepdims=True)
            else:
                sums = scatter(grid.scope_of[None], density, len(grid.scopes))
            if evaluate.broken.any():
                sums = np.where(evaluate.broken[:, None], np.nan, sums)
            columns.append(sums if len(sums) == rows else np.repeat(sums, rows, axis=0))
        table = columns[0] if len(columns) == 1 else np.concatenate(columns)
        return [
            (scope, grid.table(table[:, position], scope, self.states.sizes))
            for position, scope in enumerate(grid.scopes)
        ]

    def _settle_undefined(self) -> None:
        """A table may be undefined, say by an index out of range, only where it is not reached."""
        holes = [
            (site, scope, hole)
            for site, factors in self.factors.items()
            for scope, table in factors
            if (hole := ~(table < np.inf)).any()
        ]
        if not holes:
            return
        for site, factors in self.factors.items():
            self.factors[site] = [(scope, np.where(x < np.inf, x, 0)) for scope, x in factors]
        everything = [factor for factors in self.factors.values() for factor in factors]
        for site, scope, hole in holes:
            inside = [*everything, (scope, np.log(1.0 * hole))]
            if Elimination(inside, self.states.sizes, self.sequence).rest > -np.inf:
                raise undefined(site.name)

    def eliminate(
        self, sites: list[Site], combine: Callable[[np.ndarray], np.ndarray] = elimination.log_sum
    ) -> Elimination:
        """Eliminate with these sites' factors alone; the others only keep variables listed."""
        wanted = set(sites)
        factors = [
            (scope, table if site in wanted else np.zeros(table.shape))
            for site, own in self.factors.items()
            for scope, table in own
        ]
        return Elimination(factors, self.states.sizes, self.sequence, (), combine)

    def joint(self, scope: Scope) -> np.ndarray:
        """The joint probabilities of these elements, with an axis for each."""
        found = self.solved.joint(scope)
        if found is not None:
            return found
        factors = [factor for own in self.factors.values() for factor in own]
        sequence = elimination.order(self.scopes, self.states.sizes, scope)
        rest = Elimination(factors, self.states.sizes, sequence, scope).rest
        return np.exp(rest - self.log_evidence)

    def marginal(self, name: str) -> Marginal:
        """The table of each element of one of the unknowns."""
        ids, sizes = self.states.ids(name), self.states.sizes
        width = max((sizes[variable] for variable in ids), default=1)
        weights = np.zeros((width, len(ids)))
        for column, variable in enumerate(ids):
            weights[: sizes[variable], column] = self.joint((variable,))
        values = np.arange(width)[:, None] + self.states.lowest[ids.start : ids.stop]
        return Tabulated(values, weights, self.unknowns[name].shape)

    def _weighted(
        self, grid: Grid, names: frozenset[str], size: int
    ) -> Iterator[tuple[np.ndarray, Evaluator]]:
        """Rows of the grid, with the probability that each element gives to each."""
        limits.require(grid.size * size, limits.TABLE_ENTRIES, "this marginal needs {} numbers")
        weights = np.stack([grid.rows(self.joint(scope), scope) for scope in grid.scopes], axis=1)
        start = 0
        for rows, values in self.states.chunks(grid, names, 8 * size):
            yield (
                weights[start : start + rows][:, grid.scope_of],
                self.description.evaluator(values),
            )
            start += rows

    def function(self, expression: Variable) -> Marginal:
        """The table of each element of an expression in the unknowns."""
        names, shape = self.description.parents([expression]), self.description.shape(expression)
        grid = self.states.grid([(expression, 0)], names, shape)
        weighted = self._weighted(grid, names, int(np.prod(shape)))
        return Tabulated.of_expression(expression, weighted, shape)

    def prediction(self, site: Site) -> Marginal:
        """The site's distribution, averaged over the states of its parents."""
        sources = site.mixture or [site]
        expressions = [pair for source in sources for pair in source.expressions]
        names = self.description.parents(expression for expression, _ in expressions)
        grid = self.states.grid(expressions, names, sources[-1].batch_shape)
        chunks = self._weighted(grid, names, site.size)
        if site.family.name == "Categorical" and site.drawable:
            return categorical(((w, probabilities(site, x)) for w, x in chunks), site.shape)
        core = (None,) * sources[-1].family.value_ndim
        return Mixture.collect(((w[..., *core], predict(site, x)) for w, x in chunks), site.shape)

    def weighted_values(self, names: frozenset[str]) -> tuple[np.ndarray, NamedValues]:
        """The possible joint states of these unknowns, with their probabilities."""
        scope = tuple(sorted(variable for name in names for variable in self.states.ids(name)))
        size = np.prod([float(self.states.sizes[variable]) for variable in scope])
        limits.require(size, limits.STATES, "these variables have {} joint states")
        joint = self.joint(scope)
        states = np.zeros((np.count_nonzero(joint), len(self.states.sizes)), dtype=np.int32)
        states[:, list(scope)] = np.argwhere(joint > 0)
        values = self.states.values(states)
        return joint[joint > 0], {name: values[name] for name in names}

    def draw(self, count: int, rng: np.random.Generator) -> NamedValues:
        """Independent joint draws, each made backwards through the buckets."""

        def pick(bucket: Bucket, given: tuple) -> np.ndarray:
            edges = bucket.conditional.cumsum(axis=0)
            if len(given) == 1:
                return np.searchsorted(edges, rng.random(count) * edges[-1], side="right")
            edges = edges[given]
            return (rng.random(count) * edges[-1] >= edges).sum(axis=0)

        return self.states.values(self.solved.trace(pick, count))

    def log_density(self, values: NamedValues) -> np.ndarray:
        """The product of the buckets' conditionals, which the evidence plays no part in."""
        flat = [flatten(values[name], site.shape) for name, site in self.unknowns.items()]
        offsets = join([*flat, np.zeros((1, 0))], 1) - self.states.lowest
        listed = (offsets >= 0) & (offsets < self.states.sizes) & (offsets % 1 == 0)
        states = np.where(listed, offsets, 0).astype(int).T
        result = np.where(listed.all(axis=1), 0, -np.inf)
        for bucket in self.solved.buckets:
            where = tuple(states[list(bucket.scope)])
            result += bucket.table[where] - np.maximum(
                bucket.message[where[1:]], elimination.LOG_FLOOR
            )
        return result

    def expected_log_likelihood(self) -> float:
        """The posterior mean of the log density of the data."""
        return sum(
            float((joint * np.where(joint > 0, table, 0)).sum())
            for site, factors in self.factors.items()
            if not site.free
            for scope, table in factors
            for joint in [self.joint(scope)]
        )
