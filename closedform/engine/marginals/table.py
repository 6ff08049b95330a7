"""A marginal that is a list of values with their probabilities."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable
from scipy import special

from closedform.engine import limits
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.rounding import DEFAULT_ERROR, merge, rounding_error
from closedform.engine.notation import number
from closedform.errors import InvalidModel, NoClosedForm
from closedform.graph.algebra import flatten
from closedform.graph.evaluation import Evaluator

# A table with more states than this is shown by its mean and sd.
_MAX_SHOWN = 12
# A list is cut off only where its states are less probable than this.
_NEGLIGIBLE = 1e-13
# A moment is settled if this share of the values, the outermost, hold less than this share of it.
_LAST_SHARE, _SETTLED = 0.05, 1e-9


class _Distinct(NamedTuple):
    """One element's distinct values in order, their probabilities, and each one's rounding."""

    values: np.ndarray
    masses: np.ndarray
    reach: np.ndarray


class Tabulated(Marginal):
    """A discrete distribution given by its values and their weights, which need not sum to one.

    `values` and `weights` have a row for each value, and a column for each element or one for all.
    `rounding`, of the shape of `values`, bounds their rounding errors: values that it cannot tell
    apart are one state. By default that is so for 0.1 + 0.2 and 0.3.
    """

    discrete = True
    _open_tail = False

    def __init__(
        self,
        values: np.ndarray,
        weights: np.ndarray,
        shape: tuple[int, ...],
        rounding: np.ndarray | None = None,
    ) -> None:
        self.values = values.astype(int) if values.dtype == bool else values
        self.weights = weights / weights.sum(axis=0)
        self.shape, self.rounding = shape, rounding
        self._distinct: dict[int, _Distinct] = {}

    @staticmethod
    def of_expression(
        expression: Variable, chunks: Iterable[tuple[np.ndarray, Evaluator]], shape: tuple[int, ...]
    ) -> "Tabulated":
        """Tabulate a function of discrete variables.

        Each chunk holds the probabilities of some states, and an evaluator at those states.
        """
        values, weights, rounding = [], [], []
        for chances, evaluate in chunks:
            rows = (len(chances), math.prod(shape))
            values.append(np.broadcast_to(flatten(evaluate(expression), shape), rows))
            weights.append(columns(chances, shape))
            _require_in_range(expression, weights[-1][np.broadcast_to(evaluate.broken, rows[:1])])
            if values[-1].dtype.kind == "f":
                error = flatten(rounding_error(expression, evaluate), shape)
                rounding.append(np.broadcast_to(error, rows))
            held = sum(x.size for x in values)
            limits.require(held, limits.TABLE_ENTRIES, "this marginal needs over {} numbers")
        errors = np.concatenate(rounding) if rounding else None
        return Tabulated(np.concatenate(values), np.concatenate(weights), shape, errors)

    def with_open_tail(self) -> "Tabulated":
        """Return a copy that knows that it was cut off from an endless list of states.

        Where its values run off with negligible probability, the support has no end. A moment to
        which the last values still contribute is NaN, since the rest of the list would change it.
        """
        copy = self.take(np.arange(self.size).reshape(self.shape))
        copy._open_tail = True
        return copy

    def _cut_off(self, element: int) -> tuple[np.ndarray, np.ndarray]:
        """Tell which of an element's two ends are open, and which of two moments unsettled."""
        values, masses, _ = self._of_element(element)
        runs_off = np.array([values[0] < 0, values[-1] > 0]) & (masses[[0, -1]] < _NEGLIGIBLE)
        count = math.ceil(_LAST_SHARE * len(values))
        last = np.zeros(len(values), dtype=bool)
        last[:count] |= runs_off[0]
        last[-count:] |= runs_off[1]
        with np.errstate(all="ignore"):
            terms = np.log(masses) + np.outer([1, 2], np.log(np.abs(values, dtype=float)))
            shares = special.softmax(terms, axis=1)[:, last].sum(axis=1)
        return runs_off, ~(shares < _SETTLED)

    @cached_property
    def _cut_offs(self) -> np.ndarray:
        """The results of `_cut_off`, with the elements along the last axis."""
        if not self._open_tail or not self.size:
            return np.zeros((2, 2, 1), dtype=bool)
        return np.stack([self._cut_off(element) for element in range(self.size)], axis=-1)

    def _unsettled(self) -> np.ndarray:
        """Mark in two rows the elements whose mean, and whose variance, cannot be given."""
        return self._cut_offs[1]

    def _of_element(self, element: int) -> _Distinct:
        if element not in self._distinct:
            values, weights = (x[:, element % x.shape[1]] for x in (self.values, self.weights))
            order = np.argsort(values)
            order = order[weights[order] > 0]
            if self.rounding is None:
                errors = np.nan_to_num(DEFAULT_ERROR * np.abs(values[order]), posinf=0)
            else:
                errors = self.rounding[order, element % self.rounding.shape[1]]
            with np.errstate(invalid="ignore"):
                starts, states, reach = merge(values[order], errors)
            masses = np.add.reduceat(weights[order], starts)
            self._distinct[element] = _Distinct(states, masses, reach)
        return self._distinct[element]

    @override
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(x))
        for chosen, where in by_element(element):
            values, masses, reach = self._of_element(chosen)
            reached = np.searchsorted(values - reach, x[where], side="right")
            if method == "cdf":
                result[where] = np.append(0, masses.cumsum())[reached]
            elif method == "sf":
                result[where] = np.append(masses[::-1].cumsum()[::-1], 0)[reached]
            else:
                hit = (reached > 0) & (x[where] <= (values + reach)[reached - 1])
                result[where] = masses[reached - 1] * hit
        return np.where(np.isnan(x), np.nan, result)

    @override
    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(q))
        for chosen, where in by_element(element):
            values, masses, _ = self._of_element(chosen)
            # A sum of masses that falls short of q by rounding alone has reached it.
            found = np.searchsorted(masses.cumsum(), q[where] * (1 - 1e-12))
            result[where] = values[np.minimum(found, len(values) - 1)]
        return np.where((q >= 0) & (q <= 1), result, np.nan)

    @cached_property
    @override
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(invalid="ignore", over="ignore"):
            values = np.where(self.weights > 0, self.values, 0)
            mean = (self.weights * values).sum(axis=0)
            variance = (self.weights * (values - mean) ** 2).sum(axis=0)
        low, high = self._extremes
        mean, variance = np.where(low == high, low, mean), np.where(low == high, 0, variance)
        no_mean, no_variance = self._unsettled()
        return np.where(no_mean, np.nan, mean), np.where(no_mean | no_variance, np.nan, variance)

    @cached_property
    def _extremes(self) -> tuple[np.ndarray, np.ndarray]:
        if self.rounding is not None:
            ends = np.reshape(
                [self._of_element(i).values[[0, -1]] for i in range(self.size)], (-1, 2)
            )
            return ends[:, 0], ends[:, 1]
        possible = self.weights > 0
        low = np.where(possible, self.values, np.inf).min(axis=0)
        return low, np.where(possible, self.values, -np.inf).max(axis=0)

    @property
    @override
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        (low, high), (no_low, no_high) = self._extremes, self._cut_offs[0]
        return np.where(no_low, -np.inf, low), np.where(no_high, np.inf, high)

    @override
    def states(self, unlisted: float = 0) -> np.ndarray:
        if not self.discrete:
            return super().states()
        if self.values.dtype.kind == "i":
            # An integer state of probability zero is still a state: Monty Hall's opened door.
            return np.unique(self.values)
        own = [self._of_element(element) for element in range(self.size)]
        values = np.concatenate([x.values for x in own])
        order = np.argsort(values)
        with np.errstate(invalid="ignore"):
            return merge(values[order], np.concatenate([x.reach for x in own])[order])[1]

    @property
    @override
    def tables(self) -> list[np.ndarray]:
        return [self.values, self.weights]

    @override
    def take(self, elements: np.ndarray) -> "Tabulated":
        def pick(table: np.ndarray) -> np.ndarray:
            return table[:, elements.ravel() % table.shape[1]]

        rounding = None if self.rounding is None else pick(self.rounding)
        taken = Tabulated(pick(self.values), pick(self.weights), elements.shape, rounding)
        taken.error, taken._open_tail = self.error, self._open_tail
        return taken

    @property
    @override
    def title(self) -> str:
        return "A discrete distribution" if self.exact else super().title

    def __repr__(self) -> str:
        if self.shape or not self.exact or len(states := self.states()) > _MAX_SHOWN:
            return super().__repr__()
        masses = (number(mass, self.error) for mass in self.pmf(states))
        entries = (f"{number(x)}: {mass}" for x, mass in zip(states, masses, strict=True))
        return f"Discrete({', '.join(entries)}){self._numerical_remark}"


class Consecutive(Tabulated):
    """A table whose values are whole numbers in a row, so that a mass is found by its position."""

    @override
    def pmf(self, x: ArrayLike) -> Any:
        if self.shape:
            return super().pmf(x)
        position = np.asarray(x) - self.values[0, 0]
        if position.dtype.kind != "i":
            return super().pmf(x)
        listed = (position >= 0) & (position < len(self.weights))
        return self.weights[position * listed, 0] * listed


def _require_in_range(expression: Variable, weights: np.ndarray) -> None:
    """Refuse if a state at which the expression failed can occur; `weights` are those states'."""
    reason = f"'{expression.name}' has an index that can be out of range"
    if (weights > 0).all(axis=1).any():
        raise InvalidModel(reason)
    if weights.any():
        # The row holds each element's own state, and the one at fault may be an impossible one.
        raise NoClosedForm(reason)


def columns(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Reshape to (rows, elements), or to one column where all elements share each row's value."""
    return array.reshape(-1, 1) if array[0].size == 1 else flatten(array, shape)


def by_element(element: np.ndarray) -> Iterable[tuple[int, np.ndarray]]:
    """Pair each distinct entry of `element` with the positions at which it stands."""
    order = np.argsort(element, kind="stable")
    distinct, starts = np.unique(element[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)
