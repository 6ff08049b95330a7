"""Which unknown elements form a group, as the graph proves it, and each group's own density."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from closedform.engine import limits
from closedform.engine.discrete.scopes import States
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.density import conditions_of
from closedform.graph.description import Description, Site
from closedform.graph.evaluation import Evaluator
from closedform.graph.families import LOG_TWO_PI
from closedform.graph.intervals import Interval
from closedform.graph.symbolic import NotConjugate

# A group may hold this many scalars. Each one multiplies the nodes by twenty or more.
MOST_SCALARS = 2
# Densities are evaluated about this many at a time, which keeps them in the processor's cache.
_BATCH = 60_000
# About how many numbers' time it takes to start on a factor, and for a term and a group at a node.
_PER_FACTOR, _PER_TERM, _PER_GROUP = 50_000, 5, 20

# For each of a group's scalars, an array with the axes (rows, nodes, groups).
type Places = list[np.ndarray]


def _without_sure_checks(
    description: Description, factors: list[Site], ranges: Mapping[str, Interval]
) -> Description:
    """Make a constant of each check on parameters that intervals prove to hold.

    PyMC checks a whole array at once, which would otherwise link all the groups.
    """
    sure, bounds = {}, description.evaluator(ranges)
    for x in ancestors([x for site in factors for x in site.parameters], description.names):
        if x.owner and isinstance(x.owner.op, CheckAndRaise):
            for condition in conditions_of(x.owner):
                if np.all((holds := Interval.of(bounds(condition)).low) > 0):
                    sure[condition] = holds > 0
    return replace(description, constants=description.constants | sure)


class Groups:
    """The elements of some unknowns, divided so that no term of the density links two groups.

    `ranges` holds the possible values of every unknown. An `indicator` is a discrete unknown with
    one element in each group. It is not among the `sites`, whose elements are the scalars.

    Attributes
    ----------
    members : ndarray
        The number of each scalar (rows) of each group (columns). A smaller group is filled up
        with -1, which stands for a standard Normal that nothing depends on.
    width, count : int
        The number of scalars in a group, and of groups.
    terms : int
        The number of terms in the log density of all the groups.
    """

    def __init__(
        self,
        description: Description,
        sites: dict[str, Site],
        factors: list[Site],
        ranges: Mapping[str, Interval],
        indicator: Site | None,
    ) -> None:
        self.description, self.sites, self.factors = description, sites, factors
        # Only the numbering of the elements is wanted, so each is listed with one state.
        self._elements = elements = States(_without_sure_checks(description, factors, ranges), [])
        for site in filter(None, [*sites.values(), indicator]):
            elements.add(site, ([0] * site.size, [0] * site.size))
        linked, firsts = DisjointSet(range(len(elements.sizes))), {}
        for site in factors:
            own = site.name if site.name in elements.sites else None
            scopes, scope_of = self._scopes(site.expressions, elements.density_shape(site), own)
            for scope in scopes:
                for element in scope[1:]:
                    linked.merge(scope[0], element)
            # A term that involves no element may as well belong to the first.
            firsts[site] = np.array([(*scope, 0)[0] for scope in scopes])[scope_of]
        whole, scalars = sorted(map(sorted, linked.subsets())), sum(x.size for x in sites.values())
        groups = [[x for x in group if x < scalars] for group in whole]
        self.width, self.count = max(map(len, groups)), len(groups)
        if self.width > MOST_SCALARS or self.count == 1:
            largest = {
                x for own in whole if sum(x < scalars for x in own) == self.width for x in own
            }
            names = [name for name in elements.sites if not largest.isdisjoint(elements.ids(name))]
            raise NotConjugate(names, "does not fall into small independent groups")
        if indicator and not all(
            0 < len(x) == len(y) - 1 for x, y in zip(groups, whole, strict=True)
        ):
            raise NotConjugate([indicator.name], "does not have one element in each group")
        self.members = np.array([x + [-1] * (self.width - len(x)) for x in groups]).T
        # Where each element stands in the flattened `members`.
        self._place = np.argsort(self.members.ravel())[-scalars:]
        self.group_of = np.empty(len(elements.sizes), dtype=int)
        self.group_of[np.concatenate(whole)] = np.arange(self.count).repeat([*map(len, whole)])
        self._sums = {site: self._summing(self.group_of[x]) for site, x in firsts.items()}
        self.terms = sum(x.size for x in firsts.values())

    def _scopes(
        self, expressions: list[tuple[Variable, int]], shape: tuple[int, ...], own: str | None
    ) -> tuple[list[tuple[int, ...]], np.ndarray]:
        names = frozenset(self._elements.sites)
        scopes, scope_of = self._elements.scopes(expressions, names, shape, own)
        return scopes, np.broadcast_to(scope_of, shape)

    def _summing(self, group: np.ndarray) -> tuple[tuple[int, ...], sparse.csr_array | None]:
        """Give a factor's shape, and the matrix that adds its terms up by group, if needed."""
        if np.array_equal(group.ravel(), np.arange(self.count)):
            return group.shape, None
        entries = np.ones(group.size), (group.ravel(), np.arange(group.size))
        return group.shape, sparse.csr_array(entries, shape=(self.count, group.size))

    def ids(self, name: str) -> range:
        """Give the numbers of a variable's elements."""
        return self._elements.ids(name)

    def behind(self, expression: Variable) -> np.ndarray:
        """Give the one group that each flat element of an expression depends on, or decline."""
        scopes, scope_of = self._scopes([(expression, 0)], self.description.shape(expression), None)
        groups = [set(self.group_of[list(scope)].tolist()) for scope in scopes]
        if any(len(own) != 1 for own in groups):
            raise NotConjugate(list(self.sites), "enters a function of several groups")
        return np.array([own.pop() for own in groups], dtype=int)[scope_of].ravel()

    def arranged(self, values: Mapping[str, np.ndarray], filler: float) -> Places:
        """Turn arrays by name into places with one node."""
        count = max(map(len, values.values()))
        flat = np.full((count, self.members.size), filler, dtype=float)
        for name, site in self.sites.items():
            flat[:, self._place[self.ids(name)]] = flatten(values[name], site.shape)
        return np.split(flat[:, None], self.width, axis=-1)

    def named(self, x: Places) -> NamedValues:
        """Turn places into arrays by name, with a point for each node of each row."""
        flat = np.concatenate(x, axis=-1).reshape(-1, self.members.size)
        return {
            name: flat.take(self._place[self.ids(name)], axis=1).reshape(-1, *site.shape)
            for name, site in self.sites.items()
        }

    def batches(
        self, points: NamedValues, point: np.ndarray, x: Places
    ) -> Iterator[tuple[slice, NamedValues]]:
        """Give all the unknowns at each node of each row, some at a time.

        `point` numbers the outer point of each row.
        """
        named, point = self.named(x), point.repeat(x[0].shape[1])
        step = math.ceil(_BATCH * len(self.factors) / self.terms)
        each = _PER_TERM * self.terms + _PER_GROUP * self.count
        limits.spend(_PER_FACTOR * len(self.factors) + each * len(point))
        for start in range(0, len(point), step):
            some = slice(start, start + step)
            outer = {name: y[point[some]] if len(y) > 1 else y for name, y in points.items()}
            yield some, outer | {name: y[some] for name, y in named.items()}

    def log_density(
        self, powers: Mapping[Site, float], points: NamedValues, point: np.ndarray, x: Places
    ) -> np.ndarray:
        """Give each group's log density at each node: the factors, raised to their powers."""
        result: np.ndarray = np.zeros((x[0].size // self.count, self.count))
        for some, values in self.batches(points, point, x):
            evaluate = self.description.evaluator(values)
            for site, power in powers.items():
                terms = self._by_group(site, evaluate)
                result[some] += terms if power == 1 else power * terms
            if evaluate.broken.any():
                result[some] = np.where(evaluate.broken[:, None], np.nan, result[some])
        result = result.reshape(x[0].shape)
        if (filled := self.members[-1] < 0).any():
            result -= filled * (x[-1] ** 2 + LOG_TWO_PI) / 2
        return result

    def _by_group(self, site: Site, evaluate: Evaluator) -> np.ndarray:
        shape, summing = self._sums[site]
        terms = flatten(site.log_density(evaluate), shape)
        return terms if summing is None else (summing @ terms.T).T
