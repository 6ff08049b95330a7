"""Climbs a log density from many starts at once, by Newton's method with finite differences.

All starts move together, so that each step is one vectorised evaluation. SciPy's optimisers ask for
one point at a time, which is a hundred times slower here. Curvature of the wrong sign is reflected,
and each step is followed by a line search (Nocedal and Wright, Numerical Optimization, chapter 3).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

type LogDensity = Callable[[np.ndarray], np.ndarray]

# A maximum whose mass is this many nats below the largest is lost in rounding: e^-35 is 6e-16.
NEGLIGIBLE_NATS = 35
# The line search tries these multiples of Newton's step.
_STEP_LENGTHS = np.array([1 / 512, 1 / 32, 1 / 4, 1, 2.5, 8, 40])
_MAX_STEPS = 80
# A climb that gains fewer nats than this is within a hundredth of an sd of its top.
_LEAST_GAIN = 1e-4
# A climb ends after this many steps without gain, or after one if its scale has settled too.
_PATIENCE = 5
# After the first steps, a climb is dropped if this many more at its present pace would still leave
# it so many nats below the best.
_FIRST_STEPS, _STEPS_TO_CATCH_UP, _HOPELESS_NATS = 8, 200, 100
# In one step a scale may grow five times and shrink a thousand times.
_CURVATURE_RANGE = (1 / 5**2, 1000.0**2)
# Beside an edge there is no curvature to go by. The scale grows while there is gain, else shrinks.
_GROWTH_AT_EDGE, _SHRINKAGE_AT_EDGE = 1.5, 0.2
# Widths are measured at these multiples of the width that the curvature gives.
_WIDTH_RATIO = 2**1.5
_TRIAL_WIDTHS = _WIDTH_RATIO ** np.arange(-8, 16)
# No width could make a maximum matter that is this many nats lower than another.
_TOO_LOW_TO_MEASURE = 200


@dataclass
class LocalMaximum:
    """A peak of a log density, with the Normal distribution that fits it.

    `location` is in coordinates, `height` is the log density there, and `scale` is a matrix whose
    product with its own transpose is the Normal's covariance. Peaks are ranked by their mass, or
    `by_height` where the highest point is wanted and a wide plateau must not outweigh it.
    """

    location: np.ndarray
    height: float
    scale: np.ndarray
    by_height: bool = False

    @property
    def log_mass(self) -> float:
        """Laplace's approximation of the log mass, up to a constant; `by_height`, at unit width."""
        return self.height + (0 if self.by_height else np.linalg.slogdet(self.scale)[1])

    @property
    def sds(self) -> np.ndarray:
        """The Normal's standard deviation along each axis."""
        return np.linalg.norm(self.scale, axis=1)

    @property
    def conditional_sds(self) -> np.ndarray:
        """Its standard deviation along each axis while the others are held fixed."""
        return 1 / np.linalg.norm(np.linalg.pinv(self.scale, rtol=0), axis=0)

    def covers(self, u: np.ndarray) -> np.ndarray:
        """Tell which points are within one standard deviation of the peak."""
        return np.linalg.norm(np.linalg.solve(self.scale, (u - self.location).T), axis=0) < 1


def heights(density: LogDensity, u: np.ndarray) -> np.ndarray:
    """Evaluate points that lie along the last axis, with minus infinity in place of NaN."""
    values = density(u.reshape(-1, u.shape[-1])).reshape(u.shape[:-1])
    return np.where(np.isnan(values), -np.inf, values)


def climb(
    density: LogDensity, starts: np.ndarray, widths: np.ndarray, *, by_height: bool = False
) -> list[LocalMaximum]:
    """Find the distinct maxima that the starts lead to, the one with the most mass first.

    `widths` is a first guess at the density's width along each axis, for each start.
    """
    found = ascend(density, starts, widths, _LEAST_GAIN, merge=True)
    found = [replace(peak, by_height=by_height) for peak in found]
    return distinct(_with_measured_widths(density, found)) if found else []


def ascend(
    density: LogDensity, starts: np.ndarray, widths: np.ndarray, tolerance: float, *, merge: bool
) -> list[LocalMaximum]:
    """Climb until a step gains less than `tolerance`. With `merge`, climbs that meet become one."""
    height = heights(density, starts)
    usable = np.isfinite(height)
    location, height = starts[usable].astype(float), height[usable]
    count, size = location.shape
    scale = widths[usable, :, None] * np.eye(size)
    active, kept, idle = np.ones(count, bool), np.ones(count, bool), np.zeros(count, int)
    for turn in range(_MAX_STEPS):
        now = np.flatnonzero(active)
        if not len(now):
            break
        before = height[now]
        location[now], height[now], rescaling, settled = _step(
            density, location[now], before, scale[now], tolerance
        )
        gain = height[now] - before
        scale[now] = scale[now] @ rescaling
        idle[now] = np.where(gain > tolerance, 0, idle[now] + np.where(settled, _PATIENCE, 1))
        within_reach = height[now] + _STEPS_TO_CATCH_UP * gain
        hopeless = (turn > _FIRST_STEPS) & (within_reach < height.max() - _HOPELESS_NATS)
        kept[now[hopeless]] = False
        if merge:
            kept &= ~_duplicates(location, height, scale, kept)
        active &= kept & (idle < _PATIENCE)
    final = zip(location[kept], height[kept], scale[kept], strict=True)
    return [LocalMaximum(*own) for own in final]


def _step(
    density: LogDensity,
    location: np.ndarray,
    height: np.ndarray,
    scale: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Take one step: new locations and heights, the scales' corrections, and which are small."""
    size = location.shape[1]
    unit = np.eye(size)
    forward = np.array([*unit, *(a + b for a, b in combinations(unit, 2))])
    # The differences span a tenth of the scale, or a thousandth when the top is wanted precisely.
    # Far from the peak they span more, or they would drown in the rounding of huge values.
    span = np.maximum(min(10 * tolerance**0.5, 0.1) + 1e-3, np.sqrt(np.abs(height) * 1e-10))
    offsets = span[:, None, None] * (np.concatenate([forward, -forward]) @ scale.mT)
    around = heights(density, location[:, None] + offsets)
    change = around - height[:, None]
    smooth = np.isfinite(change).all(axis=1)
    step, rescaling = _newton(np.where(smooth[:, None], change, 0), span, size)
    moves = _STEP_LENGTHS[:, None] * (scale @ step[..., None]).mT
    options = location[:, None] + np.concatenate([0 * moves[:, :1], moves, offsets], axis=1)
    ahead = heights(density, location[:, None] + moves)
    scores = np.concatenate([height[:, None], ahead, around], axis=1)
    gain = scores.max(axis=1) - height
    at_edge = np.where(gain > tolerance, _GROWTH_AT_EDGE, _SHRINKAGE_AT_EDGE)[:, None, None] * unit
    settled = smooth & (np.abs(np.linalg.slogdet(rescaling)[1]) < 0.5)
    best = options[np.arange(len(options)), scores.argmax(axis=1)]
    return best, scores.max(axis=1), np.where(smooth[:, None, None], rescaling, at_edge), settled


def _newton(change: np.ndarray, span: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the step uphill and the scale's correction, from central differences."""
    forward, backward = np.split(np.clip(change, -1e150, 1e150), 2, axis=1)
    gradient = (forward - backward)[:, :size] / (2 * span[:, None])
    second = -(forward + backward) / span[:, None] ** 2
    hessian = second[:, :size, None] * np.eye(size)
    for column, (i, j) in enumerate(combinations(range(size), 2), start=size):
        hessian[:, i, j] = hessian[:, j, i] = (second[:, column] - second[:, i] - second[:, j]) / 2
    curvatures, directions = np.linalg.eigh(hessian)
    curvatures = np.abs(curvatures)
    slopes = (directions.mT @ gradient[..., None])[..., 0]
    # Where there is no curvature, move ten scales or more, but not infinitely far.
    least_curvature = np.minimum(np.abs(slopes) / 10, 1e-2) + 1e-12
    step = directions @ (slopes / np.maximum(curvatures, least_curvature))[..., None]
    return step[..., 0], directions / np.sqrt(np.clip(curvatures, *_CURVATURE_RANGE))[:, None]


def _duplicates(
    location: np.ndarray, height: np.ndarray, scale: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    """Find the points that are within one sd of a higher point, by the scales of both."""
    apart = np.linalg.norm(np.linalg.pinv(scale) @ (location[None] - location[:, None]).mT, axis=1)
    rank = np.argsort(np.argsort(height))
    return ((np.maximum(apart, apart.T) < 1) & (rank[None] > rank[:, None]) & kept).any(axis=1)


def _with_measured_widths(density: LogDensity, maxima: list[LocalMaximum]) -> list[LocalMaximum]:
    """Correct each scale by where the log density has fallen by a half, as a Normal's at one sd.

    The curvature misleads at a kink, an edge or a flat top.
    """
    highest = max(peak.height for peak in maxima)
    maxima = [peak for peak in maxima if peak.height >= highest - _TOO_LOW_TO_MEASURE]
    both_sides = np.array([[1], [-1]]) * _TRIAL_WIDTHS
    u = np.array([peak.location + both_sides[..., None, None] * peak.scale.T for peak in maxima])
    for peak, values in zip(maxima, heights(density, u), strict=True):
        fallen = values < peak.height - 0.5
        fallen[:, -1] = True
        first = fallen.argmax(axis=1)
        hits_edge = (np.take_along_axis(values, first[:, None], 1)[:, 0] == -np.inf).any(axis=0)
        reach = _TRIAL_WIDTHS[first]
        # The fall lies between two trial widths, so take their geometric mean.
        width = np.where(hits_edge, reach.max(axis=0), reach.min(axis=0)) / np.sqrt(_WIDTH_RATIO)
        peak.scale = peak.scale * np.where((width > 0.5) & (width < 2), 1, width)
    return maxima


def distinct(maxima: list[LocalMaximum]) -> list[LocalMaximum]:
    """Sort maxima by falling mass, and drop repeats and those too light to matter."""
    if len(maxima) < 2:
        return maxima
    repeated = _duplicates(
        np.array([peak.location for peak in maxima]),
        np.array([peak.height for peak in maxima]),
        np.array([peak.scale for peak in maxima]),
        np.ones(len(maxima), bool),
    )
    kept = [peak for peak, skip in zip(maxima, repeated, strict=True) if not skip]
    kept.sort(key=lambda peak: -peak.log_mass)
    return [peak for peak in kept if not peak.log_mass < kept[0].log_mass - NEGLIGIBLE_NATS]
