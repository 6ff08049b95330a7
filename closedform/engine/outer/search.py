"""Finds the peaks of a log density in a few dimensions, however narrow or far away they are.

All starts climb together, so that each step is one vectorised evaluation. SciPy's optimisers ask
for one point at a time, which is a hundred times slower here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

type Function = Callable[[np.ndarray], np.ndarray]

_STEP_LENGTHS = np.array([1 / 512, 1 / 32, 1 / 4, 1, 2.5, 8, 40])


@dataclass
class Peak:
    """`frame` is a square root of the covariance of the Normal that fits at `place`."""

    place: np.ndarray
    height: float
    frame: np.ndarray

    @property
    def log_mass(self) -> float:
        return self.height + np.linalg.slogdet(self.frame)[1]

    def covers(self, places: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.linalg.solve(self.frame, (places - self.place).T), axis=0) < 1


def heights(function: Function, u: np.ndarray) -> np.ndarray:
    """For points along the last axis; minus infinity where the function is undefined."""
    values = function(u.reshape(-1, u.shape[-1])).reshape(u.shape[:-1])
    return np.where(np.isnan(values), -np.inf, values)


class TooManyPeaks(Exception):
    """Each new round of the search still finds peaks that matter."""


def find_peaks(function: Function, pools: list[np.ndarray], effort: int) -> list[Peak]:
    """Try combinations of each axis's landmarks, climb, then scan the axes through the best peak.

    Where that shows a rugged landscape, go on from new starts until two rounds find nothing new.
    """
    rng = np.random.default_rng(0)
    peaks: list[Peak] = []
    if len(pools) > 1:
        peaks = _from_random_starts(function, pools, effort, max(effort // 64, 4), rng)
        if not peaks:
            return []
    for _ in range(1 if len(pools) == 1 else 3):
        centre = peaks[0].place if peaks else np.zeros(1)
        starts, values, widths = _scan(function, centre, pools, peaks, max(effort // 16, 4))
        if not len(starts):
            break
        best = peaks[0].log_mass if peaks else -np.inf
        peaks = _distinct(peaks + climb(function, starts, values, widths))
        if peaks[0].log_mass < best + 1:
            break
    quiet_rounds = 0 if len(peaks) > 2 else 2
    for _ in range(12):
        if quiet_rounds == 2:
            return peaks
        found = _from_random_starts(function, pools, 16 * effort, effort // 8, rng)
        matters = [peak for peak in found if peak.log_mass > peaks[0].log_mass - 13]
        news = any(not any(old.covers(peak.place) for old in peaks) for peak in matters)
        peaks, quiet_rounds = _distinct(peaks + found), 0 if news else quiet_rounds + 1
    raise TooManyPeaks


def _from_random_starts(
    function: Function, pools: list[np.ndarray], tries: int, count: int, rng: np.random.Generator
) -> list[Peak]:
    columns = []
    for pool in pools:
        # Half from the middle of the pool: else nearly every point has one absurd coordinate.
        share = np.where(rng.random(tries) < 0.5, rng.random(tries), rng.uniform(0.25, 0.75, tries))
        columns.append(np.interp(share, np.linspace(0, 1, len(pool)), pool))
    tried = np.stack(columns, axis=1)
    values = heights(function, tried)
    ranked = np.argsort(-values)[: np.isfinite(values).sum()]
    if not len(ranked):
        return []
    # The best points often share a basin, so others come from further down the ranking.
    last = max(len(ranked) // 3, 1)
    ranks = np.geomspace(1, last, count).astype(int) - 1
    chosen = ranked[np.unique(np.minimum(np.maximum(ranks, np.arange(count)), last - 1))]
    starts = tried[chosen]
    return climb(function, starts, values[chosen], 0.05 + 0.02 * np.abs(starts))


def _scan(
    function: Function, centre: np.ndarray, pools: list[np.ndarray], known: list[Peak], most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Local maxima along each axis through `centre`, and its mirror images."""
    size = len(centre)
    lines = []
    for axis, pool in enumerate(pools):
        line = np.tile(centre, (len(pool) + 1, 1))
        line[:, axis] = np.sort(np.append(pool, centre[axis]))
        lines.append(line)
    mirrors = [
        centre * np.where(np.isin(range(size), flip), -1, 1)
        for flip in combinations(range(size), 2)
    ]
    swaps = [
        centre[np.where(np.arange(size) == i, j, np.where(np.arange(size) == j, i, range(size)))]
        for i, j in combinations(range(size), 2)
    ]
    images = np.reshape([*mirrors, *swaps, -centre][: 7 if known else 0], (-1, size))
    everything = heights(function, np.concatenate([*lines, images]))
    *values, at_images = np.split(everything, np.cumsum([len(line) for line in lines]))
    scale = np.linalg.norm(known[0].frame, axis=1) if known else np.ones(1)
    promising = at_images > (known[0].height - 40 if known else 0)
    found = [(images[promising], at_images[promising], np.tile(scale, (int(promising.sum()), 1)))]
    for axis, (line, value) in enumerate(zip(lines, values, strict=True)):
        padded = np.pad(value, 1, constant_values=-np.inf)
        slack = 1e-9 * (1 + np.abs(value))
        top = (value >= padded[:-2]) & (value > padded[2:] + slack) & np.isfinite(value)
        top[np.argmax(value)] |= np.isfinite(value.max())
        widths = np.tile(scale, (len(line), 1))
        widths[:, axis] = np.maximum(
            np.gradient(line[:, axis]), 1e-9 * (1e-3 + np.abs(line[:, axis]))
        )
        found.append((line[top], value[top], widths[top]))
    starts, scores, widths = map(np.concatenate, zip(*found, strict=True))
    fresh = np.ones(len(starts), dtype=bool)
    for peak in known:
        fresh &= ~peak.covers(starts)
    chosen = np.flatnonzero(fresh)[np.argsort(-scores[fresh])[:most]]
    return starts[chosen], scores[chosen], widths[chosen]


def climb(
    function: Function,
    starts: np.ndarray,
    values: np.ndarray,
    widths: np.ndarray,
    *,
    tolerance: float = 1e-4,
    merge: bool = True,
) -> list[Peak]:
    """Newton's method by finite differences, each start in a frame that follows the curvature."""
    place, height = starts.astype(float), values.copy()
    count, size = place.shape
    unit = np.eye(size)
    frame = widths[:, :, None] * unit
    pairs = list(combinations(range(size), 2))
    half = np.concatenate([unit, np.reshape([unit[i] + unit[j] for i, j in pairs], (-1, size))])
    stencil = np.concatenate([half, -half])
    active, kept, idle = np.ones(count, bool), np.ones(count, bool), np.zeros(count, int)
    for turn in range(80):
        now = np.flatnonzero(active)
        if not len(now):
            break
        # Far from the peak the values are huge, and small differences drown in their rounding.
        delta = np.maximum(
            min(10 * tolerance**0.5, 0.1) + 1e-3, np.sqrt(np.abs(height[now]) * 1e-10)
        )
        offsets = delta[:, None, None] * (stencil @ frame[now].mT)
        around = heights(function, place[now, None] + offsets)
        change = around - height[now, None]
        smooth = np.isfinite(change).all(axis=1)
        step, stretch = _newton(np.where(smooth[:, None], change, 0), delta, pairs, size)
        moves = _STEP_LENGTHS[:, None] * (frame[now] @ step[..., None]).mT
        options = place[now, None] + np.concatenate([moves, offsets], axis=1)
        scores = np.concatenate(
            [heights(function, options[:, : len(_STEP_LENGTHS)]), around], axis=1
        )
        best = scores.argmax(axis=1)
        gain = np.maximum(scores.max(axis=1) - height[now], 0)
        place[now] = np.where(gain[:, None] > 0, options[np.arange(len(now)), best], place[now])
        height[now] = np.maximum(height[now], scores.max(axis=1))
        # Beside a wall the frame shrinks, unless the stencil alone is still making headway.
        shrink = np.where(gain > tolerance, 1.5, 0.2)[:, None, None] * unit
        frame[now] = frame[now] @ np.where(smooth[:, None, None], stretch, shrink)
        settled = smooth & (np.abs(np.linalg.slogdet(stretch)[1]) < 0.5)
        idle[now] = np.where(gain > tolerance, 0, idle[now] + np.where(settled, 5, 1))
        # A start that could not catch up at its present pace is not worth following.
        hopeless = (turn > 8) & (height[now] + 200 * gain < height.max() - 100)
        kept[now[hopeless]] = False
        active[now[(idle[now] >= 5) | hopeless]] = False
        if merge:
            kept &= ~_shadowed(place, height, frame, kept)
            active &= kept
    peaks = [Peak(*own) for own in zip(place[kept], height[kept], frame[kept], strict=True)]
    return _distinct(_with_true_widths(function, peaks)) if merge else peaks


def _newton(
    change: np.ndarray, delta: np.ndarray, pairs: list, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The step uphill and the frame's correction, from the changes over the stencil."""
    forward, backward = np.split(np.clip(change, -1e150, 1e150), 2, axis=1)
    slope = (forward - backward)[:, :size] / (2 * delta[:, None])
    bend = -(forward + backward) / delta[:, None] ** 2
    curvature = bend[:, :size, None] * np.eye(size)
    for column, (i, j) in enumerate(pairs, start=size):
        curvature[:, i, j] = curvature[:, j, i] = (bend[:, column] - bend[:, i] - bend[:, j]) / 2
    values, vectors = np.linalg.eigh(curvature)
    values = np.abs(values)
    along = (vectors.mT @ slope[..., None])[..., 0]
    # Where there is no curvature, move a few frames; the frame then grows.
    step = along / np.maximum(values, np.minimum(np.abs(along) / 10, 1e-2) + 1e-12)
    return (vectors @ step[..., None])[..., 0], vectors / np.sqrt(np.clip(values, 1 / 25, 1e6))[
        :, None
    ]


def _shadowed(
    place: np.ndarray, height: np.ndarray, frame: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    """Starts that lie within a higher one's frame, and it within theirs."""
    apart = np.linalg.norm(np.linalg.pinv(frame) @ (place[None] - place[:, None]).mT, axis=1)
    rank = np.argsort(np.argsort(height))
    return ((np.maximum(apart, apart.T) < 1) & (rank[None] > rank[:, None]) & kept).any(axis=1)


def _with_true_widths(function: Function, peaks: list[Peak]) -> list[Peak]:
    """Curvature misleads at a kink, a wall or a flat top: measure where the height really drops."""
    lengths = 2.0 ** np.arange(-12, 24, 1.5)
    best = max(peak.height for peak in peaks)
    peaks = [peak for peak in peaks if peak.height >= best - 200]
    rays = np.array([[1], [-1]]) * lengths
    u = np.array([peak.place + rays[..., None, None] * peak.frame.T for peak in peaks])
    for peak, values in zip(peaks, heights(function, u), strict=True):
        fallen = values < peak.height - 0.5
        fallen[:, -1] = True
        reach = lengths[fallen.argmax(axis=1)]
        walled = np.take_along_axis(values, fallen.argmax(axis=1)[:, None], 1)[:, 0] == -np.inf
        width = np.where(walled.any(axis=0), reach.max(axis=0), reach.min(axis=0)) / 1.7
        peak.frame = peak.frame * np.where((width > 0.5) & (width < 2), 1, width)
    return peaks


def _distinct(peaks: list[Peak]) -> list[Peak]:
    """The heaviest first, without repeats and without those too light to matter."""
    place, height, frame = (
        np.array([getattr(x, f) for x in peaks]) for f in ("place", "height", "frame")
    )
    repeated = _shadowed(place, height, frame, np.ones(len(peaks), bool))
    peaks = sorted(
        (x for x, skip in zip(peaks, repeated, strict=True) if not skip), key=lambda x: -x.log_mass
    )
    return [peak for peak in peaks if not peak.log_mass < peaks[0].log_mass - 35]
