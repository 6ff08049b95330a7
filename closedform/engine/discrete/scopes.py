"""Evaluates expressions of discrete variables for every state of what each element depends on.

The elements of discrete variables are numbered. Variables that never meet in one element's scope
share a colour, and one pass over the colours' states then serves all the elements at once.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.dependence import Dependence, union
from closedform.graph.description import Description, Site
from closedform.graph.families import OTHER, POTENTIAL

# The values of an unbounded count are tried in blocks that double from this length.
_FIRST_BLOCK = 128
# PyMC's probabilities add up to one within this, even for counts near a million.
_ROUNDED_MASS = 1e-6


@dataclass
class Grid:
    """The scopes of an expression's elements, and the colours whose states are run through.

    Attributes
    ----------
    scopes
        The distinct sets of unknown elements that an element of the expression depends on.
    scope_of
        For each element of the expression, the position of its scope in that list.
    colours
        Each unknown element's colour. Those of one colour take the same state in a row.
    lengths
        The number of states of each colour.
    """

    scopes: list[tuple[int, ...]]
    scope_of: np.ndarray
    colours: dict[int, int]
    lengths: tuple[int, ...]

    @cached_property
    def size(self) -> int:
        """The number of rows: one for each joint state of the colours."""
        return math.prod(self.lengths)

    def table(self, column: np.ndarray, scope: tuple[int, ...], sizes: Any) -> np.ndarray:
        """Cut one scope's table, with its axes in the scope's order, out of a value per row."""
        cut: list[int | slice] = [0] * len(self.lengths)
        for variable in scope:
            cut[self.colours[variable]] = slice(sizes[variable])
        table = column.reshape(self.lengths)[tuple(cut)]
        order = sorted(scope, key=self.colours.__getitem__)
        return table.transpose([order.index(variable) for variable in scope])

    def rows(self, table: np.ndarray, scope: tuple[int, ...]) -> np.ndarray:
        """The reverse of `table`, with zeros in the rows that the scope does not use."""
        column = np.zeros(self.size)
        sizes = dict(zip(scope, table.shape, strict=True))
        if scope:
            self.table(column, scope, sizes)[...] = table
        else:
            column[0] = table
        return column


class States:
    """The discrete unknowns of a part, with the values that each can take.

    Element number i takes `sizes[i]` whole values in a row, from `lowest[i]` on. `cut_off` names
    the variables that have no upper end, whose list stops where their prior is negligible.
    """

    def __init__(self, description: Description, sites: Iterable[Site]) -> None:
        self.description = description
        self.sites: dict[str, Site] = {}
        self.first: dict[str, int] = {}
        self.lowest: list[int] = []
        self.sizes: list[int] = []
        self.cut_off: list[str] = []
        for site in sites:
            limits.require(
                len(self.sizes) + site.size,
                limits.NETWORK_VARIABLES,
                f"with '{site.name}' there are {{}} linked discrete unknowns",
            )
            low, high = self._range(site)
            self.sites[site.name], self.first[site.name] = site, len(self.sizes)
            self.lowest += low
            self.sizes += [max(top - bottom + 1, 1) for bottom, top in zip(low, high, strict=True)]

    def ids(self, name: str) -> range:
        """The numbers of a variable's elements."""
        return range(self.first[name], self.first[name] + self.sites[name].size)

    def _range(self, site: Site) -> tuple[list[int], list[int]]:
        """The least and the greatest value that is listed for each element."""
        if site.family.value_ndim:
            raise NoClosedForm(f"'{site.name}' is an unknown {site.family.name} with children")
        if site.family.has_probability_rows:
            count = self.description.shape(site.parameters[0])[-1]
            return [0] * site.size, [count - 1] * site.size
        low = np.ceil(self._extreme(site, site.bounds[0], np.nanmin))
        high = np.floor(self._extreme(site, site.bounds[1], np.nanmax))
        if np.isfinite(low).all() and np.any(high == np.inf):
            high = np.minimum(high, self._far_end(site, low))
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            raise NoClosedForm(f"'{site.name}' has no finite list of values that can be read")
        return [int(x) for x in low.tolist()], [int(x) for x in high.tolist()]

    def _extreme(self, site: Site, bound: Variable | float, extreme: Any) -> np.ndarray:
        """The least or greatest value of a bound over all states of the parents, by element."""
        if not isinstance(bound, Variable):
            return np.full(site.size, bound)
        names = self._discrete_parents(site, [bound])
        grid = self.grid([(bound, 0)], names, site.shape)
        found = [
            extreme(flatten(self.description.evaluator(values)(bound), site.shape), axis=0)
            for _, values in self.chunks(grid, names, site.size)
        ]
        return extreme(found, axis=0)

    def _far_end(self, site: Site, low: np.ndarray) -> np.ndarray:
        """Where each element of an unbounded count is cut off, whatever its parents are."""
        if site.family is OTHER:
            parents = [self.description.sites[name].variable for name in sorted(site.parents)]
            expressions = [(x, x.type.ndim) for x in parents if x is not None]
        else:
            expressions = site.expressions
        names = self._discrete_parents(site, [x for x, _ in expressions])
        grid = self.grid(expressions, names, site.shape)
        lengths = np.ones(site.size)
        for rows, values in self.chunks(grid, names, _FIRST_BLOCK * site.size):
            lengths = np.maximum(lengths, self._list_lengths(site, low, rows, values))
        self.cut_off.append(site.name)
        return low + lengths - 1

    def _list_lengths(
        self, site: Site, low: np.ndarray, rows: int, parents: NamedValues
    ) -> np.ndarray:
        """Count upwards until the probabilities add up to one, and have become negligible.

        The sum proves that no second peak lies further out.
        """
        mass, lengths = np.zeros((rows, site.size)), np.ones(site.size)
        start, width = 0, _FIRST_BLOCK
        while True:
            offsets = np.arange(start, start + width)
            values = {
                name: np.tile(x, (width,) + (1,) * (x.ndim - 1)) for name, x in parents.items()
            }
            own = np.repeat(low.astype(int) + offsets[:, None], rows, axis=0)
            values[site.name] = own.reshape(-1, *site.shape)
            density = site.log_density(self.description.evaluator(values))
            logs = flatten(density, site.shape).reshape(width, rows, site.size)
            mass += np.exp(logs).sum(axis=0)
            matters = logs > self.description.log_tail
            lengths = np.maximum(
                lengths, ((offsets[:, None] + 2) * matters.any(axis=1)).max(axis=0)
            )
            # Invalid parameters rule out every value, so there the sum never reaches one.
            incomplete = (mass < 1 - _ROUNDED_MASS) & np.isfinite(logs).any(axis=0)
            if not (incomplete | matters[-1]).any():
                return lengths
            start += width
            width = int(np.clip(limits.CHUNK // mass.size, _FIRST_BLOCK, start))
            limits.require(start, limits.STATES, f"'{site.name}' has over {{}} plausible values")
            limits.require(
                start * mass.size,
                limits.TABLE_ENTRIES,
                f"the table of '{site.name}' has over {{}} entries",
            )

    def _discrete_parents(self, site: Site, expressions: list[Variable]) -> frozenset[str]:
        names = self.description.parents(expressions)
        if continuous := sorted(name for name in names if name not in self.sites):
            raise NoClosedForm(
                f"the values of '{site.name}' cannot be listed, as they depend on the "
                f"continuous '{continuous[0]}'"
            )
        return names

    def site_grid(self, site: Site, names: frozenset[str]) -> Grid:
        """The grid on which the site's log density is tabulated."""
        shape = site.batch_shape
        if site.family in (OTHER, POTENTIAL):
            shape = self.description.shape(site.parameters[0])
        return self.grid(site.expressions, names, shape, site)

    def grid(
        self,
        expressions: list[tuple[Variable, int]],
        names: frozenset[str],
        shape: tuple[int, ...],
        site: Site | None = None,
    ) -> Grid:
        """The grid for an array of this shape, which is worked out from `expressions`.

        Each comes with the number of its last axes that belong to one element. `names` are the
        unknowns involved, and `site` is the one whose density this is for, if any.
        """
        own = site.name if site is not None and site.free else None
        ids = sorted(variable for name in names for variable in self.ids(name))
        if len(ids) <= 1 or (len(ids) == len(names) and math.prod(shape) == 1):
            scopes, scope_of = [tuple(ids)], np.zeros((1,) * len(shape), dtype=int)
        else:
            scopes, scope_of = self._scopes(expressions, names, shape, own)
        colours = _colour(scopes)
        lengths = [1] * (max(colours.values(), default=-1) + 1)
        for variable, colour in colours.items():
            lengths[colour] = max(lengths[colour], self.sizes[variable])
        grid = Grid(scopes, scope_of, colours, tuple(lengths))
        if grid.size > limits.CHUNK or grid.size * math.prod(shape) > limits.CHUNK:
            about = f"the table of '{site.name if site else min(names)}'"
            limits.require(grid.size * len(scopes), limits.TABLE_ENTRIES, about + " has {} entries")
            limits.require(
                grid.size * math.prod(shape) * 10, limits.WORK, about + " takes {} steps"
            )
        return grid

    def _scopes(
        self,
        expressions: list[tuple[Variable, int]],
        names: frozenset[str],
        shape: tuple[int, ...],
        own: str | None,
    ) -> tuple[list[tuple[int, ...]], np.ndarray]:
        symbols = {
            name: Dependence(site.shape, np.reshape(self.ids(name), (1, *site.shape, 1)))
            for name in names
            for site in [self.sites[name]]
        }
        evaluate = self.description.evaluator(symbols)
        parts = [
            Dependence.of(evaluate(x)).pooled(tuple(range(-core, 0))) for x, core in expressions
        ]
        ids = union([*parts, symbols[own]] if own else parts, shape).ids[0]
        distinct, scope_of = np.unique(ids.reshape(-1, ids.shape[-1]), axis=0, return_inverse=True)
        scopes = [tuple(sorted({x for x in row if x >= 0})) for row in distinct.tolist()]
        return scopes, scope_of.reshape(ids.shape[:-1])

    def chunks(
        self, grid: Grid, names: frozenset[str], cost: int
    ) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        """The variables' values in each row of the grid, a number of rows at a time."""
        step = max(limits.CHUNK // (cost + sum(self.sites[name].size for name in names) + 1), 1)
        for start in range(0, grid.size, step):
            rows = np.arange(start, min(start + step, grid.size))
            states = np.unravel_index(rows, grid.lengths) if grid.lengths else ()
            values = {}
            for name in names:
                columns = [
                    self._column(grid, states, rows, variable) for variable in self.ids(name)
                ]
                stacked = columns[0] if len(columns) == 1 else np.stack(columns, axis=1)
                values[name] = stacked.reshape(len(rows), *self.sites[name].shape)
            yield len(rows), values

    def _column(self, grid: Grid, states: tuple, rows: np.ndarray, variable: int) -> np.ndarray:
        if variable not in grid.colours:
            return np.full(len(rows), self.lowest[variable])
        state, size = states[grid.colours[variable]], self.sizes[variable]
        if size < grid.lengths[grid.colours[variable]]:
            state = np.minimum(state, size - 1)
        return state + self.lowest[variable] if self.lowest[variable] else state

    def values(self, states: np.ndarray) -> dict[str, np.ndarray]:
        """By name, from an array with a row of state numbers for each point."""
        values = states + np.array(self.lowest, dtype=int)
        return {
            name: values[:, self.first[name] :][:, : site.size].reshape(len(values), *site.shape)
            for name, site in self.sites.items()
        }


def _colour(scopes: list[tuple[int, ...]]) -> dict[int, int]:
    """Greedy graph colouring: elements that share a scope get different colours."""
    if len(scopes) == 1:
        return {variable: colour for colour, variable in enumerate(scopes[0])}
    neighbours: dict[int, set[int]] = {}
    for scope in scopes:
        for variable in scope:
            neighbours.setdefault(variable, set()).update(scope)
    colours: dict[int, int] = {}
    for variable, near in sorted(neighbours.items()):
        taken = {colours[other] for other in near if other in colours}
        colours[variable] = min(set(range(len(taken) + 1)) - taken)
    return colours
