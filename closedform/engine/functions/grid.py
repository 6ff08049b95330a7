"""A grid over the few continuous numbers that an expression uses, and the mass of its cells.

Each number gets an axis of evenly spaced normal scores z, and takes the value at which its own
marginal CDF is Phi(z). So the nodes follow the marginal, however skewed it is. Dependence between
the numbers enters as a weight, the density of their copula (Sklar's theorem).
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from pytensor.graph.basic import Variable
from scipy import special

from closedform.engine import limits
from closedform.engine.marginals.base import Marginal
from closedform.engine.outer.weighted import Weighted
from closedform.engine.solution import Solution
from closedform.engine.solved import Solved
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues
from closedform.graph.dependence import Dependence

# One number of the model: the name of an unknown, and a flat index into it.
type Element = tuple[str, int]
type MarginalOf = Callable[[str], Marginal]

MAX_AXES = 3
# Each element of an expression has a grid of its own, so a longer array is left to draws.
MAX_ELEMENTS = 12
# The largest normal score. Beyond it, a probability cannot be told from 1 in floating point.
REACH = 8.0
# The probability that lies off the grid.
OFF_GRID = 2 * MAX_AXES * float(special.ndtr(-REACH))
# Evaluations of a density that a grid may take, which is about a second's work.
_WORK = 10**8
# Finding one quantile of a mixture takes about this many of them for each of its laws.
_QUANTILE_COST = 200


def joints_behind(solved: Solved, marginal_of: MarginalOf, expression: Variable) -> list["Joint"]:
    """For each element of the expression, the joint posterior of the numbers that it uses."""
    description = solved.description
    if description.has_step([expression], description.parents([expression])):
        raise NoClosedForm("this jumps, and may jump back between two nodes of a grid")
    if not 0 < math.prod(description.shape(expression)) <= MAX_ELEMENTS:
        raise NoClosedForm("this has too many elements to integrate each")
    return [Joint(solved, marginal_of, used) for used in _elements_behind(solved, expression)]


def _elements_behind(solved: Solved, expression: Variable) -> list[tuple[Element, ...]]:
    """List, for each element of the expression, the numbers that the graph shows it to use."""
    description = solved.description
    sites = [description.sites[name] for name in sorted(description.parents([expression]))]
    if any(site.discrete for site in sites):
        raise NoClosedForm("a grid covers continuous unknowns only")
    elements: list[Element] = []
    values = {}
    for site in sites:
        ids = len(elements) + np.arange(site.size).reshape(1, *site.shape, 1)
        values[site.name] = Dependence(site.shape, ids)
        elements += [(site.name, index) for index in range(site.size)]
    ids = Dependence.of(description.evaluator(values)(expression)).ids
    shape = (1, *description.shape(expression), ids.shape[-1])
    rows = np.broadcast_to(ids, shape).reshape(-1, ids.shape[-1])
    return [tuple(elements[i] for i in row if i >= 0) for row in rows]


class Joint:
    """The joint posterior of up to three numbers, as their marginals and their copula.

    Attributes
    ----------
    elements : list
        The numbers. They include the rest of a part whose density cannot be had without it.
    error : float
        The error of the numerical integrations that the marginals rest on.
    """

    def __init__(self, solved: Solved, marginal_of: MarginalOf, used: Sequence[Element]) -> None:
        self.solved, self.elements = solved, list(used)
        self._dependent: list[tuple[list[Element], Callable[[NamedValues], np.ndarray]]] = []
        self._cost = 0
        names = frozenset(name for name, _ in used)
        if len(used) > 1 and not names <= solved.home.keys():
            raise NoClosedForm("a prediction is not independent of its parents")
        for part in solved.parts_behind(names) if len(used) > 1 else []:
            self._add_dependence(part, [x for x in used if x[0] in part.unknowns], marginal_of)
        if not 0 < len(self.elements) <= MAX_AXES:
            raise NoClosedForm(f"a grid covers at most {MAX_AXES} numbers")
        self._marginals = {x: marginal_of(x[0]).take(np.array(x[1])) for x in self.elements}
        if not all(marginal.exact for marginal in self._marginals.values()):
            raise NoClosedForm("a grid needs marginals that do not rest on draws")
        self.error = max(marginal.error for marginal in self._marginals.values())

    def _add_dependence(self, part: Solution, own: list[Element], marginal_of: MarginalOf) -> None:
        """Note how the numbers from one part depend on each other, unless they do not."""
        if len(own) == 1:
            return
        if not _is_product(part, [name for name, _ in own]):
            sites = part.unknowns.values()
            if any(x.discrete or x.family.value_ndim or x.size > MAX_AXES for x in sites):
                raise NoClosedForm("these numbers' joint density needs a sum over others")
            whole = [(site.name, index) for site in sites for index in range(site.size)]
            self.elements += [x for x in whole if x not in own]
            self._dependent.append((whole, part.log_density))
            self._cost += 10 * sum(site.size for site in part.sites)
            return
        for name in dict.fromkeys(name for name, _ in own):
            site, chosen = part.unknowns[name], [x for x in own if x[0] == name]
            if site.family.value_ndim and len(chosen) > 1:
                self._dependent.append((chosen, _dirichlet_density(marginal_of(name), chosen)))

    def grid(self, lengths: Sequence[int], last: int) -> "Grid":
        """Make the grid with these numbers of nodes, whose last axis is that of element `last`."""
        order = [*self.elements[:last], *self.elements[last + 1 :], self.elements[last]]
        scores = [np.linspace(-REACH, REACH, length) for length in lengths]
        laws = max(getattr(marginal, "rows", 1) - 1 for marginal in self._marginals.values())
        work = math.prod(lengths) * self._cost + _QUANTILE_COST * laws * sum(lengths)
        limits.require(work, _WORK, "a grid for this takes {} steps")
        axes = (self._marginals[x].ppf(special.ndtr(z)) for x, z in zip(order, scores, strict=True))
        nodes = dict(zip(order, np.ix_(*axes), strict=True))
        values = self._values(nodes, tuple(lengths))
        log_copula = np.zeros(tuple(lengths))
        for elements, log_density in self._dependent:
            log_copula += _in_chunks(log_density, values, self._cost).reshape(lengths)
            log_copula -= sum(self._marginals[x].logpdf(nodes[x]) for x in elements)
        return Grid(scores, np.nan_to_num(np.exp(log_copula), nan=0, posinf=0), values, order)

    def _values(self, nodes: dict[Element, np.ndarray], lengths: tuple[int, ...]) -> NamedValues:
        """The unknowns at every node. Their other elements are not used, and are left at NaN."""
        count, values = math.prod(lengths), {}
        for name in {name for name, _ in nodes}:
            site = self.solved.description.sites[name]
            limits.require(count * site.size, limits.TABLE_ENTRIES, "this grid holds {} numbers")
            flat = np.full((count, site.size), np.nan)
            for (own, index), axis in nodes.items():
                if own == name:
                    flat[:, index] = np.broadcast_to(axis, lengths).ravel()
            values[name] = flat.reshape(count, *site.shape)
        return values

    def evaluate(self, expression: Variable, element: int, grid: "Grid") -> np.ndarray:
        """One element of an expression at every node."""
        return self.at(expression, element, grid.values).reshape(grid.copula.shape)

    def at(self, expression: Variable, element: int, values: NamedValues) -> np.ndarray:
        """One element of an expression at some points."""
        description, count = self.solved.description, max(map(len, values.values()))
        unused = {
            name: np.full((count, *description.sites[name].shape), np.nan)
            for name in description.parents([expression]) - values.keys()
        }
        result = self.solved.evaluate(expression, values | unused, count)
        return result.reshape(count, -1)[:, element].astype(float)


def _is_product(part: Solution, names: list[str]) -> bool:
    """Whether the draws that make up these unknowns are independent of each other."""
    if not isinstance(part, Weighted) or part.plan.outer:
        return False
    return all(part.plan.inner[part.unknowns[name]].independent for name in names)


def _dirichlet_density(
    marginal: Marginal, chosen: list[Element]
) -> Callable[[NamedValues], np.ndarray]:
    """The density of some elements of a Dirichlet, which with the rest lumped together is one."""
    name, indices = chosen[0][0], [index for _, index in chosen]
    if marginal.family != "Dirichlet" or len(marginal.shape) > 1 or len(chosen) == marginal.size:
        raise NoClosedForm(f"these elements of '{name}' have no joint density")
    (weights,) = marginal.parameters
    lumped = np.append(weights[indices], np.delete(weights, indices).sum())
    constant = special.gammaln(lumped.sum()) - special.gammaln(lumped).sum()

    def log_density(values: NamedValues) -> np.ndarray:
        shares = values[name][:, indices]
        shares = np.column_stack([shares, 1 - shares.sum(axis=1)])
        terms = special.xlogy(lumped - 1, shares).sum(axis=1)
        return np.where(shares[:, -1] > 0, terms + constant, -np.inf)

    return log_density


def _in_chunks(
    function: Callable[[NamedValues], np.ndarray], values: NamedValues, cost: int
) -> np.ndarray:
    count, step = max(map(len, values.values())), max(limits.CHUNK // (cost + 1), 1)
    chunks = (
        {name: x[start : start + step] for name, x in values.items()}
        for start in range(0, count, step)
    )
    return np.concatenate([function(chunk) for chunk in chunks])


class Grid:
    """Rows of cells along the last axis. The other axes are summed by the trapezoid rule.

    Attributes
    ----------
    elements : list
        The number along each axis.
    weights : ndarray
        The probability of each node, for taking means.
    total : float
        What the weights summed to before they were scaled. It is 1 if the grid is fine enough.
    """

    def __init__(
        self,
        scores: list[np.ndarray],
        copula: np.ndarray,
        values: NamedValues,
        elements: list[Element],
    ) -> None:
        self.scores, self.copula, self.values, self.elements = scores, copula, values, elements
        *rows, last = (special.softmax(-(z**2) / 2) for z in scores)
        row_weights = reduce(np.multiply.outer, rows, np.ones(()))[..., None]
        weights = row_weights * last * copula
        self.total = float(weights.sum())
        self.weights = weights / self.total
        start, end = scores[-1][:-1], scores[-1][1:]
        masses = row_weights * _between(start, end) * (copula[..., 1:] + copula[..., :-1])
        self.masses = masses / masses.sum()

    def halved(self) -> tuple["Grid", tuple[slice, ...]]:
        """The grid of every second node, and the index that picks those nodes from an array."""
        every_second = (slice(None, None, 2),) * self.copula.ndim
        scores = [z[::2] for z in self.scores]
        return Grid(scores, self.copula[every_second], {}, self.elements), every_second

    def split(self, heights: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities that a function is at most, and is above, each of some sorted levels.

        The function has these heights at the nodes, and is taken as straight within each cell.
        """
        live = self.masses > 0
        left, right, masses = heights[..., :-1][live], heights[..., 1:][live], self.masses[live]
        first = np.searchsorted(levels, np.minimum(left, right))
        stop = np.searchsorted(levels, np.maximum(left, right))
        # A cell lies wholly below the levels from `stop` on, and wholly above those before `first`.
        below = np.bincount(stop, masses, len(levels) + 1).cumsum()[:-1]
        above = np.bincount(first, masses, len(levels) + 1)[::-1].cumsum()[::-1][1:]
        crossings = stop - first
        limits.require(crossings.sum(), limits.CHUNK, "this function turns {} times")
        cell = np.repeat(np.arange(len(masses)), crossings)
        level = np.arange(len(cell)) - np.repeat(crossings.cumsum() - stop, crossings)
        place = np.nonzero(live)[-1][cell]
        start, end = self.scores[-1][place], self.scores[-1][place + 1]
        left, right = left[cell], right[cell]
        crossing = start + (end - start) * np.nan_to_num((levels[level] - left) / (right - left))
        before = _between(start, crossing) / _between(start, end)
        share_below = np.where(left < right, before, 1 - before)
        below += np.bincount(level, masses[cell] * share_below, len(levels))
        above += np.bincount(level, masses[cell] * (1 - share_below), len(levels))
        return below, above


def _between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The standard Normal's probability between two scores, taken from the nearer tail."""
    side = np.where(start > 0, -1, 1)
    return side * (special.ndtr(side * end) - special.ndtr(side * start))
