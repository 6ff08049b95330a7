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
from closedform.graph.algebra import NamedValues, flatten, join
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

    @cached_property
    def element_of(self) -> np.ndarray | slice:
        """Where each element has a scope of its own, the flat element for each scope."""
        order = np.argsort(self.scope_of.ravel())
        return slice(None) if np.all(np.diff(order) == 1) else order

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
        column = np.zeros((self.size, *table.shape[len(scope) :]))
        sizes = dict(zip(scope, table.shape, strict=False))
        column[self.table(np.arange(self.size), scope, sizes)] = table
        return column


class States:
    """The discrete unknowns of a part, with the values that each can take.

    Element number i takes `sizes[i]` whole values in a row, from `lowest[i]` on. `cut_off` names
    the variables that have no upper end, whose list stops where their prior is negligible.
    In those of them that are `open_ended`, the last value stands for all beyond (see `counts`).
    """

    def __init__(self, description: Description, sites: Iterable[Site]) -> None:
        self.description = description
        self.sites: dict[str, Site] = {}
        self.first: dict[str, int] = {}
        self.lowest: list[int] = []
        self.sizes: list[int] = []
        self.cut_off: list[str] = []
        self.open_ended: list[str] = []
        for site in sites:
            self.add(site)

    def add(self, site: Site, ends: tuple[list[int], list[int]] | None = None) -> None:
        """List one more variable, between the given ends or else over its whole support."""
        if len(self.sizes) + site.size > limits.NETWORK_VARIABLES and ends is None:
            what = f"with '{site.name}' there are {{}} linked discrete unknowns"
            limits.require(len(self.sizes) + site.size, limits.NETWORK_VARIABLES, what)
        low, high = ends or self._range(site)
        self.sites[site.name], self.first[site.name] = site, len(self.sizes)
        self.lowest += low
        self.sizes += [max(top - bottom + 1, 1) for bottom, top in zip(low, high, strict=True)]

    def listed_values(self, name: str) -> np.ndarray:
        """The values of a variable's elements (columns), continued to the longest list."""
        ids = self.ids(name)
        width = max(self.sizes[ids.start : ids.stop], default=1)
        return np.arange(width)[:, None] + np.array(self.lowest[ids.start : ids.stop], dtype=int)

    @property
    def list_ends(self) -> NamedValues:
        """For each variable that is cut off, the last value that is listed for each element."""
        return {
            name: np.reshape(
                [self.lowest[x] + self.sizes[x] - 1 for x in self.ids(name)], self.sites[name].shape
            )
            for name in self.cut_off
        }

    def ids(self, name: str) -> range:
        """The numbers of a variable's elements."""
        return range(self.first[name], self.first[name] + self.sites[name].size)

    def _range(self, site: Site) -> tuple[list[int], list[int]]:
        """The least and the greatest value that is listed for each element."""
        if site.family.value_ndim:
            raise NoClosedForm(
                f"the values of the {site.family.name} '{site.name}' cannot be listed"
            )
        if site.family.has_probability_rows:
            rows = site.parameters[0]
            count = rows.type.shape[-1] or self.description.shape(rows)[-1]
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

    def density_shape(self, site: Site) -> tuple[int, ...]:
        """The shape of the site's log density."""
        if site.family is OTHER or site.family is POTENTIAL:
            return self.description.shape(site.parameters[0])
        return site.batch_shape

    def site_grid(self, site: Site, names: frozenset[str]) -> Grid:
        """The grid on which the site's log density is tabulated."""
        return self.grid(site.expressions, names, self.density_shape(site), site)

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
        own = site.name if site is not None and site.name in self.sites else None
        ids = sorted(variable for name in names for variable in self.ids(name))
        if len(ids) <= 1 or (len(ids) == len(names) and math.prod(shape) == 1):
            scopes, scope_of = [tuple(ids)], np.zeros((1,) * len(shape), dtype=int)
        else:
            scopes, scope_of = self.scopes(expressions, names, shape, own)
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

    def scopes(
        self,
        expressions: list[tuple[Variable, int]],
        names: frozenset[str],
        shape: tuple[int, ...],
        own: str | None = None,
    ) -> tuple[list[tuple[int, ...]], np.ndarray]:
        """The `scopes` and the `scope_of` of a grid. Each element also depends on that of `own`."""
        symbols = {
            name: Dependence(site.shape, np.reshape(self.ids(name), (1, *site.shape, 1)))
            for name in names
            for site in [self.sites[name]]
        }
        for name in self.description.parents(x for x, _ in expressions) - names:
            lengths = self.description.sites[name].shape
            symbols[name] = Dependence(lengths, np.full((1,) * (len(lengths) + 2), -1))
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

    def all_rows(self, grid: Grid, names: frozenset[str]) -> NamedValues:
        """The variables' values in all rows of the grid at once."""
        needed = grid.size * sum(self.sites[name].size for name in names)
        limits.require(needed, limits.TABLE_ENTRIES, "listing the discrete states takes {} numbers")
        chunks = [values for _, values in self.chunks(grid, names, 0)]
        return {name: np.concatenate([own[name] for own in chunks]) for name in names}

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

    def numbers(self, values: NamedValues) -> tuple[np.ndarray, np.ndarray]:
        """The reverse of `values`, with a column for each point, and whether each is listed."""
        flat = [flatten(values[name], site.shape) for name, site in self.sites.items()]
        offsets = join([*flat, np.zeros((1, 0))], 1) - self.lowest
        sizes = np.array(self.sizes)
        for name in self.open_ended:
            sizes[self.ids(name)] -= 1
        listed = (offsets >= 0) & (offsets < sizes) & (offsets % 1 == 0)
        return np.where(listed, offsets, 0).astype(int).T, listed.all(axis=1)

    def joint_scope(self, names: frozenset[str]) -> tuple[int, ...]:
        """All elements of these variables, if their joint states are few enough to list."""
        scope = tuple(sorted(variable for name in names for variable in self.ids(name)))
        size = math.prod([self.sizes[variable] for variable in scope])
        limits.require(size, limits.STATES, "these variables have {} joint states")
        return scope

    def scope_values(self, names: frozenset[str]) -> NamedValues:
        """The values of these variables in each joint state of their `joint_scope`, in order."""
        scope = self.joint_scope(names)
        lengths = tuple(self.sizes[variable] for variable in scope)
        return self.all_rows(Grid([scope], np.zeros(()), _colour([scope]), lengths), names)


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
