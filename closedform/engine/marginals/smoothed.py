"""A continuous marginal that is known through the weighted points of a numerical integration."""

import copy
from functools import cached_property
from typing import Any, override

import numpy as np
from scipy import interpolate, special, stats

from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.interpolated import ScoreCurve
from closedform.engine.marginals.ranges import Range
from closedform.engine.marginals.table import by_element
from closedform.errors import NoMode

# The CDF is fitted at this many quantiles, and at as many evenly spaced values between them.
_GRID = 200
# The quantiles reach this many Normal sds each way, which leaves 3e-5 to a Normal's tail.
_REACH = 4.0
# If more than this share of the points repeat a value, that is no accident of rounding.
_ATOM = 1e-3
# A variance is withheld if more than this share of it comes from beyond so many sds.
_FAR_SHARE, _FAR = 0.01, 1000


class Smoothed(Marginal):
    """The distribution of weighted points, which run along the first axis of `values`.

    `groups` numbers the independent sets that the points fall into. `ranges` has a row with each
    element's least and greatest possible value. Means and variances are weighted sums. The CDF is a
    smooth curve through the running sum of the weights.

    Attributes
    ----------
    exists : ndarray
        Two rows, which mark the elements that have a mean, and a variance.
    """

    title = "A density found by importance sampling"
    # An element whose sd is this share of its value is a constant but for rounding.
    CONSTANT = 1e-14

    def __init__(
        self,
        values: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
        shape: tuple[int, ...],
        ranges: np.ndarray,
        error: float,
    ) -> None:
        self.values, self.weights, self.groups = values, weights / weights.sum(), groups
        self.shape, self.ranges, self.error = shape, ranges, error
        self.exists = np.ones((2, 1), dtype=bool)
        self._curves: dict[int, ScoreCurve] = {}

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        first = self.values[self.weights.argmax()]
        mean = first + self.weights @ (self.values - first)
        variance = self.weights @ (self.values - mean) ** 2
        return mean, np.where(variance > (self.CONSTANT * mean) ** 2, variance, 0)

    @cached_property
    def _is_far_flung(self) -> np.ndarray:
        """Mark the variances that owe much to points so far out that the sum may have no end."""
        mean, variance = self._sums
        squares = (self.values - mean) ** 2
        return self.weights @ (squares * (squares > _FAR**2 * variance)) > _FAR_SHARE * variance

    @property
    @override
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.where(self.exists, self._sums, np.nan)
        return mean, np.where(self._is_far_flung & (variance > 0), np.nan, variance)

    @property
    @override
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self._sums
        low, high = np.where(variance == 0, mean, self.ranges.T)
        return low, high

    @property
    def has_atoms(self) -> bool:
        """Whether an element that varies takes one value at many points, and so has no density."""
        repeats = np.diff(np.sort(self.values[:, self._sums[1] > 0], axis=0), axis=0) == 0
        return bool(np.any(repeats.mean(axis=0) > _ATOM))

    def _curve(self, element: int) -> ScoreCurve:
        if element not in self._curves:
            self._curves[element] = _fitted_curve(
                self.values[:, element], self.weights, self.groups, Range(*self.ranges[element])
            )
        return self._curves[element]

    @override
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        result, (mean, variance) = np.empty(len(x)), self._sums
        for chosen, where in by_element(element):
            if variance[chosen] == 0:
                score = np.where(x[where] >= mean[chosen], np.inf, -np.inf)
                density = np.where(x[where] == mean[chosen], np.inf, 0)
            else:
                score, density = self._curve(chosen).at(x[where])
            below = special.ndtr(-score if method == "sf" else score)
            result[where] = density if method == "pdf" else below
        return np.where(np.isnan(x), np.nan, result)

    @override
    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        result, (mean, variance) = np.empty(len(q)), self._sums
        for chosen, where in by_element(element):
            scores = special.ndtri(q[where])
            result[where] = self._curve(chosen).value(scores) if variance[chosen] else mean[chosen]
        return np.where((q >= 0) & (q <= 1), result, np.nan)

    def _single_mode(self) -> Any:
        raise NoMode("weighted points do not give the mode of a density")

    @override
    def take(self, elements: np.ndarray) -> "Smoothed":
        flat = elements.ravel()
        taken = copy.copy(self)
        taken.values, taken.ranges = self.values[:, flat], self.ranges[flat]
        taken.shape, taken.exists = elements.shape, self.exists[:, flat % self.exists.shape[1]]
        taken._sums = self._sums[0][flat], self._sums[1][flat]
        taken._curves, taken.covariance = {}, None
        return taken


def _fitted_curve(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray, ends: Range
) -> ScoreCurve:
    """Fit one element's CDF, written as the Normal score that each value has.

    The score is a smoothing spline (Dierckx, 1982) in the value, or in its log or logit where the
    range has ends. For a Normal or a LogNormal that is a straight line. It gets only as many knots
    as the noise between the groups of points calls for.
    """
    u = ends.coordinate(values)
    order = np.argsort(u)
    u, weights, groups = u[order], weights[order], groups[order]
    levels = special.ndtr(np.linspace(-_REACH, _REACH, _GRID))
    grid = np.interp(levels, weights.cumsum() - weights / 2, u)
    grid = grid[np.isfinite(grid)]
    grid = np.union1d(grid, np.linspace(grid[0], grid[-1], _GRID)[1:-1])
    count, cells = groups.max() + 1, len(grid) + 1
    masses = np.bincount(groups * cells + np.searchsorted(grid, u), weights, count * cells)
    below = masses.reshape(count, cells).cumsum(axis=1)
    cdf = below.sum(axis=0)[:-1]
    noise = np.sqrt(count) * (below[:, :-1] - cdf * below[:, -1:]).std(axis=0, ddof=1)
    usable = (noise > 0) & (cdf > 0) & (cdf < 1)
    grid, scores = grid[usable], special.ndtri(cdf[usable])
    closeness = stats.norm.pdf(scores) / noise[usable]
    spline = interpolate.splrep(grid, scores, closeness, s=len(grid), full_output=True)[0]
    scores = np.maximum.accumulate(interpolate.splev(grid, spline))
    return ScoreCurve(ends, grid, scores)
