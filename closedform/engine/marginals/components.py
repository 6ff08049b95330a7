"""The terms of a mixture, stored as stacks of laws of one kind, and sums over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from closedform.engine import limits
from closedform.graph.law import Law

# Parameters that agree to this share differ by rounding alone...
_SAME_PARAMETER = 1e-13
# ...unless the difference shows against the law's sd, as it can for a location far from zero.
_SAME_IN_SDS = 1e-9
# An interpolated CDF is refined until it is this close to the true one wherever that is checked.
_INTERPOLATION_ERROR = 1e-7


@dataclass
class Component:
    """A stack of weighted laws of one kind.

    The weights and the law's arguments have a row for each law, and a column for each element of
    the variable or one for all. `points` numbers the outer point that each row came from.
    """

    weights: np.ndarray
    law: Law
    points: np.ndarray

    def select(self, rows: Any = slice(None), elements: Any = None) -> "Component":
        """Keep these rows and, if given, the columns of these elements."""

        def cut(x: np.ndarray) -> np.ndarray:
            x = x[rows]
            return x if elements is None or x.shape[1] == 1 else x[:, elements]

        return Component(cut(self.weights), self.law.map(cut), self.points[rows])

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Multiply by the weights. A weight of zero gives zero, even for an infinite value."""
        return np.where(self.weights > 0, self.weights * values, 0)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of each law."""
        mean, variance = self.law("stats", moments="mv")
        # SciPy gives a Student t without a mean an infinite one.
        return np.where(
            np.isinf(mean) & (self.law.distribution.name == "t"), np.nan, mean
        ), variance

    def merged(self) -> "Component":
        """Merge the equal laws of one element: most labellings share a cluster's members."""
        keys = np.hstack(self.law.arguments).astype(float)
        order = np.lexsort(keys.T)
        keys, sd = keys[order], np.sqrt(self.moments[1][order])
        tolerance = np.fmin(_SAME_PARAMETER * np.abs(keys), _SAME_IN_SDS * sd)
        same = (np.abs(np.diff(keys, axis=0)) <= tolerance[1:]).all(axis=1)
        starts = np.flatnonzero(np.append(True, ~same))
        merged = self.select(order[starts])
        merged.weights = np.add.reduceat(self.weights[order], starts)
        return merged


def weighted_sum(
    components: list[Component], method: str, x: np.ndarray, element: Any = None
) -> np.ndarray:
    """Sum SciPy's `method` over the weighted laws, at each x for the element beside it."""
    result = np.zeros(len(x))
    for component in components:
        step = max(limits.CHUNK // max(len(component.points), 1), 1)
        for start in range(0, len(x), step):
            some = slice(start, start + step)
            chosen = component.select(elements=None if element is None else element[some])
            result[some] += chosen.weighted(chosen.law(method, x[None, some])).sum(axis=0)
    return result


def interpolated_cdf(components: list[Component], x: np.ndarray) -> np.ndarray:
    """Compute one element's CDF at many sorted x, by a cubic Hermite spline through some of them.

    An interval between knots is halved until the spline gives both the CDF and the density at its
    middle. Mass that the spline does not know of shows there, since the knots' values count it.
    """
    values, slopes = np.full(len(x), np.nan), np.zeros(len(x))

    def compute(where: np.ndarray) -> None:
        values[where] = weighted_sum(components, "cdf", x[where])
        slopes[where] = np.nan_to_num(weighted_sum(components, "pdf", x[where]), posinf=0)

    def spline() -> CubicHermiteSpline:
        known = ~np.isnan(values)
        return CubicHermiteSpline(x[known], values[known], slopes[known])

    knots = np.linspace(0, len(x) - 1, 33).astype(int)
    compute(knots)
    left, right = knots[:-1], knots[1:]
    while (wide := right - left > 1).any():
        left, right = left[wide], right[wide]
        middle = (left + right) // 2
        guess = spline()
        compute(middle)
        miss = np.abs(guess(x[middle]) - values[middle])
        miss += np.abs(guess(x[middle], 1) - slopes[middle]) * (x[right] - x[left]) / 8
        off = ~(miss < _INTERPOLATION_ERROR)
        left, right = np.append(left[off], middle[off]), np.append(middle[off], right[off])
    return np.where(np.isnan(values), spline()(x), values)
