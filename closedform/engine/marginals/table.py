"""Marginals that are a list of values with weights: a discrete table, or independent draws."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy import stats

from closedform.engine import limits
from closedform.engine.marginals.base import Marginal, number
from closedform.errors import NoMode
from closedform.graph.algebra import flatten

# Values this close are one state: 0.1 + 0.2 and 0.3, say.
_ROUNDING = 1e-13


class Tabulated(Marginal):
    """`values` and `weights` have a row for each atom, and a column for each element or for all."""

    def __init__(
        self,
        values: np.ndarray,
        weights: np.ndarray,
        shape: tuple[int, ...],
        *,
        discrete: bool = True,
        exact: bool = True,
    ) -> None:
        self.values = values.astype(int) if values.dtype == bool else values
        self.weights = weights / weights.sum(axis=0)
        self.shape, self.discrete, self.exact = shape, discrete, exact
        self._tables: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @classmethod
    def collect(
        cls, chunks: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, ...]
    ) -> "Tabulated":
        all_values, all_weights = [], []
        for weights, values in chunks:
            rows = (len(weights), math.prod(shape))
            all_values.append(np.broadcast_to(flatten(values, shape), rows))
            all_weights.append(columns(weights, shape))
            held = sum(x.size for x in all_values)
            limits.require(held, limits.TABLE_ENTRIES, "this marginal needs over {} numbers")
        return cls(np.concatenate(all_values), np.concatenate(all_weights), shape)

    def _table(self, element: int) -> tuple[np.ndarray, np.ndarray]:
        """One element's distinct values in order, with their probabilities."""
        if element not in self._tables:
            values, weights = (x[:, element % x.shape[1]] for x in (self.values, self.weights))
            order = np.argsort(values)
            order = order[weights[order] > 0]
            values, weights = values[order], weights[order]
            starts = np.flatnonzero(np.append(True, ~(np.diff(values) <= _slack(values[1:]))))
            self._tables[element] = values[starts], np.add.reduceat(weights, starts)
        return self._tables[element]

    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(x))
        for chosen, where in by_element(element):
            values, weights = self._table(chosen)
            after = np.searchsorted(values, x[where] + _slack(x[where]), side="right")
            if method == "cdf":
                result[where] = np.append(0, weights.cumsum())[after]
            elif method == "sf":
                result[where] = np.append(weights[::-1].cumsum()[::-1], 0)[after]
            elif self.discrete or len(values) == 1:
                hit = np.abs(values[after - 1] - x[where]) <= _slack(x[where])
                result[where] = weights[after - 1] * hit
            else:
                result[where] = stats.gaussian_kde(values, weights=weights)(x[where])
        return np.where(np.isnan(x), np.nan, result)

    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(q))
        for chosen, where in by_element(element):
            values, weights = self._table(chosen)
            found = np.searchsorted(weights.cumsum(), q[where] * (1 - 1e-12))
            result[where] = values[np.minimum(found, len(values) - 1)]
        return np.where((q >= 0) & (q <= 1), result, np.nan)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(invalid="ignore"):
            values = np.where(self.weights > 0, self.values, 0)
            mean = (self.weights * values).sum(axis=0)
            variance = (self.weights * (values - mean) ** 2).sum(axis=0)
        low, high = self.ends
        return np.where(low == high, low, mean), np.where(low == high, 0, variance)

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        possible = self.weights > 0
        low = np.where(possible, self.values, np.inf).min(axis=0)
        return low, np.where(possible, self.values, -np.inf).max(axis=0)

    def states(self) -> np.ndarray:
        if not self.discrete:
            return super().states()
        # An integer state of probability zero is still a state: Monty Hall's opened door.
        whole = self.values.dtype.kind == "i"
        values = np.unique(
            self.values if whole else [x for i in range(self.size) for x in self._table(i)[0]]
        )
        return values[np.append(True, np.diff(values) > _slack(values[1:]))]

    def _single_mode(self) -> np.ndarray:
        if not self.exact and not self.discrete:
            raise NoMode("draws do not give the mode of a density")
        return super()._single_mode()

    @property
    def tables(self) -> list[np.ndarray]:
        return [self.values, self.weights]

    def take(self, elements: np.ndarray) -> "Tabulated":
        values, weights = (x[:, elements.ravel() % x.shape[1]] for x in (self.values, self.weights))
        return Tabulated(values, weights, elements.shape, discrete=self.discrete, exact=self.exact)

    @property
    def title(self) -> str:
        if self.exact:
            return "A discrete distribution"
        return f"An estimate from {len(self.values):,} independent draws"

    def __repr__(self) -> str:
        if self.shape or not self.exact or len(states := self.states()) > 12:
            return super().__repr__()
        masses = zip(map(number, states), map(number, self.pmf(states)), strict=True)
        return f"Discrete({', '.join(f'{state}: {mass}' for state, mass in masses)})"


def _slack(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), _ROUNDING * np.abs(values), 0)


def columns(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """As (rows, elements), or with one column where it is the same for all."""
    return array.reshape(-1, 1) if array[0].size == 1 else flatten(array, shape)


def by_element(element: np.ndarray) -> Iterable[tuple[int, np.ndarray]]:
    """Each distinct element, with the positions that ask for it."""
    order = np.argsort(element, kind="stable")
    distinct, starts = np.unique(element[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)
