"""Centres and scales each group's coordinates on its peak, however narrow or far away that is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from closedform.engine.blocks.groups.structure import Places

# Newton's method takes at most this many steps, and gives up on a density of zero after so many.
_STEPS, _STEPS_AT_ZERO = 30, 5
# In one step a scale changes by a factor within these bounds.
_LEAST_FACTOR, _MOST_FACTOR = 1 / 64, 4
# The longest first step, in scales. It grows by `_MOST_FACTOR` for as long as steps succeed.
_RADIUS = 8
# A correlation is taken to be at most this in one step; the next step sees what remains.
_MOST_CORRELATION = 0.95
# Where the density is zero or undefined, it counts as this many nats below the centre's.
_CLIFF = 8
# By the number of scalars: where the density is measured, in scales from the centre.
_STENCILS = ([[0, 1, -1]], [[0, 1, -1, 0, 0, 1, -1], [0, 0, 0, 1, -1, 1, -1]])

# Gives the log density at places whose rows belong to these outer points.
type Density = Callable[[np.ndarray, Places], np.ndarray]


def to_values(u: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, Any]:
    """Turn coordinates into values as `Range` does, with ends that are arrays; and give log dx/du.

    The latter is NaN where a value has rounded to an end.
    """
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    x, log_slope = u, np.zeros(1)
    if (one := has_low != has_high).any():
        sign, end = np.where(has_low, 1, -1), np.where(has_low, low, high)
        x, log_slope = np.where(one, end + sign * np.exp(sign * u), x), one * sign * u
    if (both := has_low & has_high).any():
        share = special.expit(-np.abs(u))
        distance = (high - low) * share
        x = np.where(both, np.where(u < 0, low + distance, high - distance), x)
        log_slope = np.where(both, np.log(distance * (1 - share)), log_slope)
    return x, 0.0 if x is u else np.where((x > low) & (x < high), log_slope, np.nan)


def to_coordinates(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Turn values into coordinates, which are NaN or infinite unless they lie between the ends."""
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    u = np.where(has_low, np.log(x - low), 0) - np.where(has_high, np.log(high - x), 0)
    return np.where(has_low | has_high, u, x)


@dataclass
class Frames:
    """Standard coordinates z for each group, in rows: one for each piece at each outer point.

    The coordinates u are centre + scale * z, and the second of two also gets shear * z[0].
    `point` and `piece` number each row's. The others have the axes (scalars, rows, 1, groups).
    """

    point: np.ndarray
    piece: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    shear: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Frames":
        point, piece, *arrays = vars(self).values()
        return Frames(point[rows], piece[rows], *(x[:, rows] for x in arrays))

    def coordinates(self, z: Any) -> Places:
        """Give u for each scalar's z, which broadcasts to (rows, nodes, groups)."""
        u = [self.centre[k] + self.scale[k] * z[k] for k in range(len(z))]
        return [u[0], *(x + self.shear[0] * z[0] for x in u[1:])]

    def standard(self, u: np.ndarray) -> np.ndarray:
        """Give z for each scalar's u: the reverse of `coordinates`."""
        z = (u - self.centre) / self.scale
        z[1:] -= self.shear * z[0] / self.scale[1:]
        return z

    def values(self, z: Any) -> tuple[Places, Any]:
        """Give the values at z, and the log of the Jacobian from u to them."""
        pairs = list(map(to_values, self.coordinates(z), self.low, self.high))
        return [x for x, _ in pairs], sum(log_slope for _, log_slope in pairs)

    def log_density(self, density: Density, z: Any, *, of_values: bool = False) -> np.ndarray:
        """Give the log density of u at z, or else of the values. It is NaN where not known."""
        x, log_jacobian = self.values(z)
        logs = density(self.point, x) + (0 * log_jacobian if of_values else log_jacobian)
        logs[logs == np.inf] = np.nan
        if (empty := self.low[0] >= self.high[0]).any():
            return np.where(empty, -np.inf, logs)
        return logs


@dataclass(frozen=True)
class Precision:
    """How `climb` works: all in scales, and `slack` in nats.

    It measures differences over `spacing`, and goes back if a step loses more than `slack`. It
    stops once a step is shorter than `step` and changes the scale by less than `factor`.
    """

    spacing: float
    slack: float
    step: float
    factor: float


# A lattice needs only to be near the bulk. A mode is wanted to six digits.
ROUGH, FINE = Precision(1, 0.5, 1, 2), Precision(1e-3, 1e-9, 1e-5, 1.01)


def climb(
    density: Density, frames: Frames, precision: Precision, *, of_values: bool = False
) -> np.ndarray:
    """Move the frames to their peaks by Newton's method, and tell which of them got there."""
    stencil = precision.spacing * np.array(_STENCILS[len(frames.centre) - 1])[:, None, :, None]
    best, last = np.full(frames.centre.shape[1:], -np.inf), frames.centre.copy()
    first_scale = frames.scale.copy()
    radius = np.full(best.shape, float(_RADIUS))
    moving, arrived = frames.low[0] < frames.high[0], np.zeros(best.shape, dtype=bool)
    for number in range(_STEPS):
        if not len(rows := np.flatnonzero(moving.any(axis=(1, 2)))):
            break
        own, live = frames[rows], moving[rows]
        logs = np.fmax(own.log_density(density, stencil, of_values=of_values), -np.inf)
        height = logs[:, :1]
        step, factor, shear = _newton(logs, precision.spacing)
        length = np.abs(step).max(axis=0)
        step *= np.minimum(1, radius[rows] / length)
        back = height < best[rows] - precision.slack
        lost = (height == -np.inf) & ~back
        if lost.any():
            # With no density at the centre, move to where there is some, or else look further.
            nearby = stencil[:, 0, :, 0][:, logs.argmax(axis=1, keepdims=True)]
            step = np.where(lost, nearby, step)
            factor = np.where(lost, np.where(nearby.any(axis=0), 1, _MOST_FACTOR), factor)
        ahead, sound = live & ~back, ~back & ~lost
        near = (length < precision.step) & (np.maximum(factor, 1 / factor) < precision.factor).all(
            0
        )
        if precision is ROUGH and number > 3:
            # Beside a steep wall the scale would swing to and fro.
            factor = np.where(np.abs(np.log(factor)) < np.log(_MOST_FACTOR), factor**0.5, factor)
        retreat = np.where(live, (3 * last[:, rows] + own.centre) / 4, own.centre)
        frames.centre[:, rows] = np.where(ahead, own.coordinates(np.nan_to_num(step)), retreat)
        frames.scale[:, rows] = own.scale * np.where(ahead, factor, 1)
        sheared = own.shear * factor[0] + own.scale[-1] * shear
        frames.shear[:, rows] = np.where(ahead & sound, sheared, own.shear)
        last[:, rows] = np.where(ahead, own.centre, last[:, rows])
        best[rows] = np.where(ahead, height, best[rows])
        radius[rows] = np.where(back, 1, radius[rows] * _MOST_FACTOR)
        arrived[rows] |= live & near & sound
        moving[rows] &= ~arrived[rows] & ~(lost & (number >= _STEPS_AT_ZERO))
    frames.scale[...] = np.where(best == -np.inf, first_scale, frames.scale)
    return arrived


def _newton(logs: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray, Any]:
    """Fit a parabola to the stencil. Give the step to its top, its scales and its shear, in z."""
    drops = np.nan_to_num(logs[:, :1] - logs[:, 1:], nan=_CLIFF, posinf=_CLIFF, neginf=0)
    drops = np.moveaxis(drops, 1, 0)[:, :, None]
    slope, bend = (
        (drops[1::2] - drops[::2]) / (2 * spacing),
        (drops[1::2] + drops[::2]) / spacing**2,
    )
    sd = np.maximum(bend[:2], _MOST_FACTOR**-2) ** -0.5
    factor = np.maximum(sd, _LEAST_FACTOR)
    if len(bend) == 1:
        return slope * sd**2, factor, 0.0
    mixed = (bend[2] - bend[0] - bend[1]) / 2
    correlation = np.clip(-mixed * sd[0] * sd[1], -_MOST_CORRELATION, _MOST_CORRELATION)
    widening, pull = (1 - correlation**2) ** -0.5, slope[:2] * sd
    factor[0] *= widening
    step = sd * (pull + correlation * pull[::-1]) * widening**2
    return step, factor, correlation * widening * factor[1]
