"""The marginal density, distribution function and quantiles of one axis, from lattices."""

from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from closedform.engine.outer.lattice import Lattice
from closedform.engine.outer.stretch import SINH_RANGE, invert

# A spline's integral must agree this well with its lattice's, as a share of the whole posterior.
_SPLINE_TOLERANCE = 1e-4
# Sums below this share of the largest are lost in rounding.
_SMALLEST_SUM = 1e-16
# The spline is tabulated at up to this many points for each step, and about so many in all.
_POINTS_PER_STEP, _POINTS = 16, 20_000
# The density's limit at an end is extrapolated from where these shares of the mass lie beyond.
_END_LEVELS = np.array([1e-4, 1e-3, 1e-2])
# If it goes as a power of the distance that is smaller than this, the limit is finite and positive.
_FLAT_POWER = 0.02


class BoxCurve:
    """One axis's marginal within one box: a spline through the logs of the lattice's sums.

    The axis must be the lattice's first. `share` is the box's probability. The lattice is refined
    if the spline needs it.
    """

    def __init__(self, lattice: Lattice, column: int, share: float) -> None:
        self.axis, self.share = lattice.integrand.axes[column], share
        self._stretch = lattice.change.stretches[0]
        self._origin, self._width = lattice.change.origin[column], lattice.change.matrix[column, 0]
        while abs(self._fit(lattice) - 1) * share > _SPLINE_TOLERANCE * np.sqrt(share):
            lattice.refine(np.arange(lattice.size) == 0)

    def _fit(self, lattice: Lattice) -> float:
        """Fit the density of t, and return its integral."""
        indices, which = np.unique(lattice.indices[:, 0], return_inverse=True)
        sums = np.bincount(which, lattice.weights)
        kept = sums > sums.max() * _SMALLEST_SUM
        indices, logs = indices[kept], np.log(sums[kept] / lattice.step[0])
        per_step = int(np.clip(_POINTS // len(indices), 1, _POINTS_PER_STEP))
        places: list[Any] = []
        densities: list[Any] = []
        for run in np.split(np.arange(len(indices)), 1 + np.flatnonzero(np.diff(indices) > 1)):
            # Each unbroken run has a spline of its own, and drops to zero just outside.
            fine = np.linspace(indices[run[0]], indices[run[-1]], per_step * (len(run) - 1) + 1)
            smooth = CubicSpline(indices[run], logs[run])(fine) if len(run) > 1 else logs[run]
            places += [[fine[0] - 0.1], fine, [fine[-1] + 0.1]]
            densities += [[0], np.exp(smooth), [0]]
        t = np.concatenate(places) * lattice.step[0]
        self._density = PchipInterpolator(t, np.concatenate(densities), extrapolate=False)
        self._integral = self._density.antiderivative()
        self._span, self._mass = (t[0], t[-1]), float(self._integral(t[-1]))
        return self._mass

    def _z(self, x: np.ndarray) -> np.ndarray:
        return (self.axis.coordinate(x) - self._origin) / self._width

    def cdf(self, x: np.ndarray) -> np.ndarray:
        """Give the share of the box's mass below x."""
        return self._integral(np.clip(self._stretch.t(self._z(x)), *self._span)) / self._mass

    def quantile(self, q: np.ndarray) -> np.ndarray:
        """Invert `cdf`."""
        t = invert(self._integral, q * self._mass, *self._span)
        return self.axis.value(self._origin + self._width * self._stretch.z(t))

    def _spline_pdf(self, x: np.ndarray) -> np.ndarray:
        z = self._z(x)
        dx_dz = self._width * np.exp(self.axis.log_slope(self.axis.coordinate(x)))
        density = self._density(self._stretch.t(z)) * self._stretch.slope(z) / dx_dz
        return np.nan_to_num(density / self._mass)

    def pdf(self, x: np.ndarray) -> np.ndarray:
        """Give the density within the box. At a finite end it is the limit there."""
        result = self._spline_pdf(x)
        for end, distances, densities in self._near_ends:
            distance = np.abs(x - end)
            power = np.log(densities[1] / densities[0]) / np.log(distances[1] / distances[0])
            if abs(power) < _FLAT_POWER:
                slope = (densities[2] - densities[1]) / (distances[2] - distances[1])
                line = densities[1] + slope * (distance - distances[1])
                result = np.where(distance < distances[1], line, result)
            elif power < 0:
                power_law = densities[0] * (distance / distances[0]) ** power
                result = np.where(distance < distances[0], power_law, result)
        return result

    @cached_property
    def _near_ends(self) -> list[tuple[float, np.ndarray, np.ndarray]]:
        """Each finite end, with three quantiles' distances from it and their densities."""
        sides = (self.axis.low, _END_LEVELS), (self.axis.high, 1 - _END_LEVELS)
        places = [(end, self.quantile(levels)) for end, levels in sides if np.isfinite(end)]
        return [(end, np.abs(x - end), self._spline_pdf(x)) for end, x in places]


class Curve:
    """One axis's marginal over all boxes. Boxes that span the same interval of it form a group."""

    def __init__(self, curves: list[BoxCurve]) -> None:
        ordered = sorted(curves, key=lambda curve: curve.axis.low)
        self._groups = [list(own) for _, own in groupby(ordered, lambda curve: curve.axis.low)]
        self._lows = np.array([group[0].axis.low for group in self._groups])
        shares = np.array([sum(curve.share for curve in group) for group in self._groups])
        self._total = shares.sum()
        self._below = np.append(0, shares.cumsum()) / self._total

    def _sum(self, group: int, method: str, x: np.ndarray) -> np.ndarray:
        return sum(own.share * getattr(own, method)(x) for own in self._groups[group]) / self._total

    def _by_group(self, edges: np.ndarray, x: np.ndarray) -> list[tuple[int, np.ndarray]]:
        groups = np.clip(np.searchsorted(edges, x, side="right") - 1, 0, len(self._groups) - 1)
        return [(group, groups == group) for group in np.unique(groups)]

    def cdf(self, x: np.ndarray) -> np.ndarray:
        """Give the probability below x."""
        result = np.empty(len(x))
        for group, where in self._by_group(self._lows, x):
            result[where] = self._below[group] + self._sum(group, "cdf", x[where])
        return result

    def pdf(self, x: np.ndarray) -> np.ndarray:
        """Give the density at x."""
        result = np.empty(len(x))
        for group, where in self._by_group(self._lows, x):
            axis, own = self._groups[group][0].axis, x[where]
            result[where] = np.where(
                (own < axis.low) | (own > axis.high), 0, self._sum(group, "pdf", own)
            )
        return result

    def quantile(self, q: np.ndarray) -> np.ndarray:
        """Invert `cdf`, for q strictly between 0 and 1."""
        result = np.empty(len(q))
        for group, where in self._by_group(self._below, q):
            result[where] = self._quantile_within(group, q[where] - self._below[group])
        return result

    def _quantile_within(self, group: int, mass: np.ndarray) -> np.ndarray:
        first, *others = self._groups[group]
        if not others:
            return first.quantile(mass * self._total / first.share)

        def value(y: np.ndarray) -> np.ndarray:
            return first.axis.value(np.sinh(y))

        return value(
            invert(lambda y: self._sum(group, "cdf", value(y)), mass, -SINH_RANGE, SINH_RANGE)
        )
