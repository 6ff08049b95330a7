"""Measures what the density does at the breakpoints: whether it jumps, or has a narrow feature.

Most breakpoints turn out harmless, like the change from one formula to another inside a log CDF.
"""

from dataclasses import dataclass

import numpy as np

from closedform.engine.outer.ascent import LocalMaximum, heights
from closedform.engine.outer.axes import inside, to_coordinates, to_values
from closedform.engine.outer.breakpoints import (
    ABSOLUTE_PRECISION,
    RELATIVE_PRECISION,
    Breakpoints,
    Lines,
)
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.stretch import LINEAR_WIDTHS

# What could move the results by less than this is left to the lattice, whose error is larger.
NEGLIGIBLE_EFFECT = 1e-8
# A change in the log density below this is rounding, or the seam between two approximations.
_LEAST_JUMP = 1e-7
# Peaks within this many nats of the heaviest set the scale on which the density should vary.
_SCALE_SETTING_NATS = 15
# When the distance is halved, a narrow feature keeps more than this share of its deviation. A kink
# keeps a half, and a smooth density an eighth or less.
_KEPT_SHARE = 0.7
# A feature's width is measured down to 2^-50 of the expected scale, the limit of floating point.
_HALVINGS = 50
# Beyond its width a feature's deviation levels off. If so many doublings of the distance make it so
# many times larger, the place is only on the flank of a wider feature.
_FLANK_DOUBLINGS, _FLANK_GROWTH = 3, 4


@dataclass
class Features:
    """Jumps, or narrow spikes, holes and steps, as arrays with an entry for each.

    Attributes
    ----------
    x : ndarray
        Its row of values.
    axis : ndarray
        The axis along which it was met.
    width, scale : ndarray
        In that axis's values: its own width (0 for a jump), and the width that is expected there.
    effect : ndarray
        Roughly the error, in the mass or a variance, of overlooking it.
    source : ndarray
        Its number among the breakpoints, or -1 if it lies midway between two.
    """

    x: np.ndarray
    axis: np.ndarray
    width: np.ndarray
    scale: np.ndarray
    effect: np.ndarray
    source: np.ndarray

    def __len__(self) -> int:
        return len(self.axis)

    def __getitem__(self, index: np.ndarray | slice) -> "Features":
        return Features(*(array[index] for array in vars(self).values()))

    @property
    def value(self) -> np.ndarray:
        """Its place on its own axis."""
        return self.x[np.arange(len(self)), self.axis]

    def moved(self, distance: np.ndarray) -> np.ndarray:
        """Give the rows of values that lie this far along each feature's axis."""
        return self.x + distance[:, None] * np.eye(self.x.shape[1])[self.axis]


class Gauge:
    """Measures the density at places on lines, against the peaks that are known."""

    def __init__(self, integrand: Integrand, maxima: list[LocalMaximum], lines: Lines) -> None:
        self.integrand, self.maxima, self.lines = integrand, maxima, lines
        self.top = maxima[0]

    def _expected_scale(self, u: np.ndarray, axis: np.ndarray) -> np.ndarray:
        """Give, in coordinates, the width of the widest peak, or more far away from all peaks."""
        sds = np.array([peak.conditional_sds for peak in self.maxima])[:, axis]
        centres = np.array([peak.location for peak in self.maxima])[:, axis]
        heavy = [peak.log_mass > self.top.log_mass - _SCALE_SETTING_NATS for peak in self.maxima]
        distance = u[np.arange(len(u)), axis] - centres
        return np.maximum(
            sds[heavy].max(axis=0), np.hypot(sds, distance / LINEAR_WIDTHS).min(axis=0)
        )

    def _slope(self, u: np.ndarray, axis: np.ndarray) -> np.ndarray:
        """Give dx/du along each point's own axis."""
        logs = np.stack([x.log_slope(u[:, i]) for i, x in enumerate(self.integrand.axes)], axis=1)
        return np.exp(logs[np.arange(len(u)), axis])

    def _log_effect(self, x: np.ndarray, axis: np.ndarray, width: np.ndarray) -> np.ndarray:
        """Give what turns a log density into the log effect of a slab this wide in coordinates."""
        centre, sds = centre_and_sds(self.integrand, self.top)
        leverage = 1 + (((x - centre) / sds) ** 2).max(axis=1)
        return np.log(width / self.top.conditional_sds[axis] * leverage) - self.top.height

    def jumps(self) -> tuple[Features, np.ndarray]:
        """List the roots at which the density jumps, and whether it is undefined on one side."""
        source = np.flatnonzero(self.lines.found.sign == 0)
        roots = self.lines.found[source]
        x, axis = self.lines.points(roots.line, roots.value), self.lines.axis[roots.line]
        u = to_coordinates(self.integrand.axes, x)
        scale = self._expected_scale(u, axis)
        clearance = RELATIVE_PRECISION * np.abs(roots.value) + ABSOLUTE_PRECISION
        sides = np.concatenate([roots.low - clearance, roots.high + clearance])
        logs = self.integrand.at_values(self.lines.points(np.tile(roots.line, 2), sides))
        logs = logs.reshape(2, -1) + self.integrand.log_jacobian(u)
        undefined = np.isnan(logs).any(axis=0)
        lower, higher = np.sort(np.where(np.isnan(logs), -np.inf, logs), axis=0)
        # An end of the support counts even where the density falls to zero on the way there.
        ends = np.flatnonzero((lower == -np.inf) & (higher > -np.inf) & ~undefined)
        step = (scale[:, None] * np.eye(u.shape[1])[axis])[ends]
        nearby = heights(self.integrand, u[ends] + np.array([step, -step])).max(axis=0)
        higher[ends] = np.maximum(higher[ends], nearby)
        effect = -np.expm1(lower - higher) * np.exp(higher + self._log_effect(x, axis, scale))
        real = (higher - lower > _LEAST_JUMP) & (effect > NEGLIGIBLE_EFFECT)
        real &= inside(self.integrand.axes, x)
        found = Features(x, axis, 0 * scale, scale * self._slope(u, axis), effect, source)
        return found[real], undefined[real]

    def narrow(self) -> Features:
        """List the breakpoints, and the midpoints between them, that sit on a narrow feature."""
        x, axis, source = candidates(self.lines)
        u = to_coordinates(self.integrand.axes, x)
        scale = self._expected_scale(u, axis)
        level, even, odd = self._differences(u, axis, scale * np.array([[1], [1 / 2], [1 / 4]]))
        # Richardson's extrapolation takes out the slope and the curvature of a smooth density.
        deviation = np.abs(4 * even[1:] - even[:-1]) / 3 + np.abs(2 * odd[1:] - odd[:-1])
        largest = deviation[1] * np.exp(level + self._log_effect(x, axis, scale))
        chosen = (deviation[1] > _KEPT_SHARE * deviation[0]) & (largest > NEGLIGIBLE_EFFECT)
        chosen &= deviation[1] > _LEAST_JUMP
        x, u, axis, source, scale = (array[chosen] for array in (x, u, axis, source, scale))
        shares = 2.0 ** -np.arange(1, _HALVINGS)
        own_level, even, odd = self._differences(u, axis, scale * shares[:, None])
        remaining = (np.abs(even) + np.abs(odd)) * np.exp(own_level - level[chosen])
        # The width is the distance within which less than half of the deviation remains.
        within = remaining < deviation[1, chosen] / 2
        halvings = within.argmax(axis=0)
        share = shares[halvings]
        effect = 2 * share * largest[chosen]
        further = np.maximum(halvings - _FLANK_DOUBLINGS, 0)
        on_flank = remaining[further, np.arange(len(x))] > _FLANK_GROWTH * deviation[1, chosen]
        share = np.where(on_flank, shares[further], share)
        resolution = RELATIVE_PRECISION * np.abs(x[np.arange(len(x)), axis]) + ABSOLUTE_PRECISION
        scale = scale * self._slope(u, axis)
        found = Features(x, axis, share * scale, scale, effect, source)
        # Without a width, the place is a jump, or a single point with a value of its own.
        has_width = within.any(axis=0) & (found.width > 4 * resolution)
        return found[has_width & (found.effect > NEGLIGIBLE_EFFECT)]

    def _differences(
        self, u: np.ndarray, axis: np.ndarray, distances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give a log level for each point, and its density's central differences in units of that.

        For each row of distances d, the even one is f(u) - (f(u + d) + f(u - d)) / 2 and the odd
        one is (f(u + d) - f(u - d)) / 2.
        """
        offsets = np.concatenate([0 * distances[:1], distances, -distances])
        logs = heights(self.integrand, u + offsets[..., None] * np.eye(u.shape[1])[axis])
        level = logs.max(axis=0)
        centre, after, before = np.split(np.exp(logs - level), [1, 1 + len(distances)])
        return level, centre - (after + before) / 2, (after - before) / 2


def candidates(lines: Lines) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List distinct breakpoints and the midpoints between them: values, axes and sources."""
    found: Breakpoints = lines.found
    order = np.lexsort([found.value, found.line])
    line, value = found.line[order], found.value[order]
    same_line, gap = np.diff(line) == 0, np.diff(value)
    apart = gap > 16 * (RELATIVE_PRECISION * np.abs(value[1:]) + ABSOLUTE_PRECISION)
    first = np.append(True, apart | ~same_line)[: len(order)]
    between = np.flatnonzero(same_line & apart)
    line = np.append(line[first], line[between])
    value = np.append(value[first], value[between] + gap[between] / 2)
    return lines.points(line, value), lines.axis[line], np.append(order[first], 0 * between - 1)


def centre_and_sds(integrand: Integrand, peak: LocalMaximum) -> tuple[np.ndarray, np.ndarray]:
    """Give a peak's place and its widths in the unknowns' own values."""
    u = peak.location + np.outer([-1, 0, 1], peak.sds)
    below, centre, above = to_values(integrand.axes, u)
    return centre, np.maximum(np.minimum(above - centre, centre - below), np.finfo(float).tiny)
