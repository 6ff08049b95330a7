"""A continuous marginal that is known by its moments, and by its CDF at some values."""

from dataclasses import dataclass
from functools import cached_property
from typing import override

import numpy as np
from scipy import special, stats
from scipy.interpolate import PchipInterpolator

from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.ranges import Range
from closedform.engine.marginals.table import by_element

# A quantile is found in a table with this many entries between two knots.
_FINER = 32


@dataclass
class ScoreCurve:
    """One element's CDF, as the Normal score that it has at some knots, with a spline between.

    The knots are coordinates of `range`. Beyond them the score goes on as it did over its last sd.
    """

    range: Range
    knots: np.ndarray
    scores: np.ndarray

    @cached_property
    def _spline(self) -> PchipInterpolator:
        return PchipInterpolator(self.knots, self.scores)

    @cached_property
    def _tail_slopes(self) -> np.ndarray:
        inner = np.interp([self.scores[0] + 1, self.scores[-1] - 1], self.scores, self.knots)
        return 1 / np.abs(inner - self.knots[[0, -1]])

    def at(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the score and the density at each value."""
        u = self.range.coordinate(x)
        within = np.clip(u, *self.knots[[0, -1]])
        slope = np.where(u == within, self._spline(within, 1), self._tail_slopes[1 * (u > within)])
        score = self._spline(within) + slope * (u - within)
        density = slope * np.exp(stats.norm.logpdf(score) - self.range.log_slope(u))
        return score, np.where(np.isfinite(u), density, 0)

    def value(self, score: np.ndarray) -> np.ndarray:
        """Give the value that has each score."""
        count = len(self.knots)
        u = np.interp(np.arange(_FINER * count) / _FINER, np.arange(count), self.knots)
        scores = self._spline(u)
        beyond = score - np.clip(score, scores[0], scores[-1])
        return self.range.value(
            np.interp(score, scores, u) + beyond / self._tail_slopes[1 * (beyond > 0)]
        )


class Interpolated(Marginal):
    """A marginal with a curve for each flat element. `sums` has a row of means and of variances."""

    title = "A density found by quadrature"

    def __init__(
        self, curves: list[ScoreCurve], sums: np.ndarray, shape: tuple[int, ...], error: float
    ) -> None:
        self.curves, self.sums, self.shape, self.error = curves, sums, shape, error

    @override
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(x))
        for chosen, where in by_element(element):
            score, density = self.curves[chosen].at(x[where])
            below = special.ndtr(-score if method == "sf" else score)
            result[where] = density if method == "pdf" else below
        return np.where(np.isnan(x), np.nan, result)

    @override
    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(q))
        for chosen, where in by_element(element):
            result[where] = self.curves[chosen].value(special.ndtri(q[where]))
        return result

    @property
    @override
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sums[0], self.sums[1]

    @property
    @override
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array([(x.range.low, x.range.high) for x in self.curves]).reshape(-1, 2).T
        return low, high

    @override
    def take(self, elements: np.ndarray) -> "Interpolated":
        flat = elements.ravel()
        curves = [self.curves[i] for i in flat]
        return Interpolated(curves, self.sums[:, flat], elements.shape, self.error)
