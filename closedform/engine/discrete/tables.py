"""The tables of a factor graph as functions of the continuous unknowns, at many points at once."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
from pytensor.graph.basic import Constant, Variable

from closedform.engine import limits
from closedform.engine.discrete import counts, switches
from closedform.engine.discrete.factor_graph import FactorGraph, by_scope
from closedform.engine.discrete.scopes import States
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Site
from closedform.graph.families import OTHER, POTENTIAL

# Evaluating a density takes about this many arrays of its own size.
_ARRAYS_PER_DENSITY = 4


class Table:
    """A factor's log density in every row of its grid, for each scope.

    `data` stacks the observations of look-alike factors, which are then evaluated together. The
    result has `entries` rows: for each observation, each row of the grid, and each scope.
    """

    def __init__(self, graph: FactorGraph, site: Site, data: np.ndarray | None = None) -> None:
        self.site, self.states, self.grid = site, graph.states, graph.grids[site]
        names = graph.names[site]
        involved = self.states.description.parents(site.parameters)
        self.outer = (involved | {site.name} if site.free else involved) - names
        self.entries = self.grid.size * len(self.grid.scopes) * (1 if data is None else len(data))
        self.running_sums: switches.RunningSums | None = None
        self.ceiling: counts.Ceiling | None = None
        if open_parents := names.intersection(self.states.open_ended) - {site.name}:
            self.ceiling = counts.Ceiling(site, self.grid, open_parents, self.states)
        states: States = self.states
        if (
            data is None
            and len(self.grid.scopes) == 1
            and site.name not in names
            and not self.ceiling
        ):
            states, names = self._through_comparisons(names)
        self.description = states.description
        rows = self.grid.size * (1 if data is None else len(data))
        size = int(np.prod(states.density_shape(site)))
        limits.require(
            rows * size, limits.TABLE_ENTRIES, f"the table of '{site.name}' has {{}} entries"
        )
        self.rows, self.values = rows, states.all_rows(self.grid, names)
        if self.running_sums:
            self.values = {name: x.astype(bool) for name, x in self.values.items()}
        if data is not None:
            self.values = crossed({site.name: data}, self.values, len(data), self.grid.size)
            self.site = replace(site, data=None)
        self.cost = _ARRAYS_PER_DENSITY * rows * size * bool(self.outer)
        self.cost += self.running_sums.matrix.nnz if self.running_sums else 0

    def _through_comparisons(self, names: frozenset[str]) -> tuple[States, frozenset[str]]:
        """Move to the grid of the comparisons that the site sees, if it is far smaller."""
        site, large = self.site, self.grid
        found = switches.comparisons(site, self.states) if self.outer else None
        if found is not None:
            own, shape = frozenset(found.sites), found.density_shape(site)
            if switches.are_few(found.scopes(site.expressions, own, shape)[0], large.size):
                self.grid = found.site_grid(site, own)
                self.running_sums = switches.RunningSums(
                    self.states, names, large, found, self.grid
                )
                return found, own
        return self.states, names

    def cases(self, points: NamedValues) -> NamedValues:
        """Pair each outer point with each row, the rows running fastest."""
        given = {name: points[name] for name in self.outer}
        return crossed(given, self.values, max(map(len, given.values()), default=1), self.rows)

    def logs(self, points: NamedValues, *, bounded: bool) -> np.ndarray:
        """Give the array of (entries, points). See `counts` for what `bounded` does."""
        return self._evaluate(points, bounded) if self.outer else self._fixed[bounded]

    @cached_property
    def _fixed(self) -> list[np.ndarray]:
        return [self._evaluate({}, bounded) for bounded in (False, True)]

    def _evaluate(self, points: NamedValues, bounded: bool) -> np.ndarray:
        """Give the site's log tables, flattened, with a column for each outer point.

        If `bounded`, the last value of an open list stands for all from there on: see `counts`.
        """
        count = max((len(points[name]) for name in self.outer), default=1)
        evaluate = self.description.evaluator(self.cases(points))
        density = self.site.log_density(evaluate)
        if bounded and self.site.name in self.states.open_ended:
            density = counts.with_tail(self.site, density, evaluate, self.states)
        if bounded and self.ceiling:
            rows = np.broadcast_to(density, (count * self.rows, *density.shape[1:]))
            density = self.ceiling(rows, evaluate)
        sums = by_scope(density, self.grid, evaluate)
        logs = np.broadcast_to(sums, (count * self.rows, sums.shape[1])).reshape(count, -1).T
        if self.running_sums:
            logs = self.running_sums(logs)
        return logs


def crossed(slow: NamedValues, fast: NamedValues, count: int, rows: int) -> NamedValues:
    """Pair each of the `count` values in `slow` with each of the `rows` in `fast`."""
    values = {name: np.tile(x, (count, *(1,) * (x.ndim - 1))) for name, x in fast.items()}
    return values | {name: x.repeat(rows * count // len(x), axis=0) for name, x in slow.items()}


def tables(graph: FactorGraph) -> tuple[dict[Table, Site], dict[Site, int]]:
    """Make the graph's tables, each with a factor of its own, and say where each factor starts.

    The tables' entries are laid end to end. The factors of a model built in a loop share a table.
    """
    alike: dict[Hashable, list[Site]] = {}
    forms: dict[Hashable, int] = {}
    for site in graph.grids:
        alike.setdefault(_form(site, graph, forms), []).append(site)
    made, starts, start = {}, dict[Site, int](), 0
    for sites in alike.values():
        first, data, which = sites[0], None, np.zeros(len(sites), dtype=int)
        if len(sites) > 1 and not first.free and first.family is not POTENTIAL:
            data, which = np.unique(np.array([x.data for x in sites]), axis=0, return_inverse=True)
        table = Table(graph, first, data)
        each = table.entries // (1 if data is None else len(data))
        starts |= dict(zip(sites, (start + which * each).tolist(), strict=True))
        made[table] = first
        start += table.entries
    return made, starts


def _form(site: Site, graph: FactorGraph, forms: dict[Hashable, int]) -> Hashable:
    """Give a key that factors share only if their tables differ by their data alone.

    It spells out the operations, with each discrete scalar replaced by its place in the scope.
    `forms` numbers the expressions that have been met.
    """
    states, names = graph.states, graph.names[site]
    description = states.description
    scalars = all(states.sites[name].size == 1 for name in names)
    is_outer = site.free and site.name not in names
    if not scalars or is_outer or site.family is OTHER or names.intersection(states.open_ended):
        return site
    places = {
        name: (place, states.lowest[first], states.sizes[first], states.sites[name].shape)
        for place, (first, name) in enumerate(sorted((states.first[x], x) for x in names))
    }
    keys: dict[Variable, int] = {}
    stack = list(site.parameters)
    while stack:
        variable = stack.pop()
        node, form = variable.owner, variable
        if variable in keys:
            continue
        if variable in description.names:
            form = places.get(description.names[variable], variable)
        elif isinstance(variable, Constant):
            form = variable.signature()
        elif node is not None and variable not in description.observed:
            if waiting := [x for x in node.inputs if x not in keys]:
                stack += [variable, *waiting]
                continue
            form = node.op, variable.index, variable.type, *map(keys.get, node.inputs)
        keys[variable] = forms.setdefault(form, len(forms))
    kind = site.family.name, site.shape, site.free, site.draw is None, places.get(site.name)
    return *kind, tuple(places.values()), *map(keys.get, site.parameters)
