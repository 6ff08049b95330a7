"""The marginal density, CDF and quantiles of one axis of a quadrature."""

from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from closedform.engine.outer.lattice import Lattice, invert


class Curve:
    """One axis's marginal: a spline through the log of the lattice's sums over the other axes."""

    def __init__(self, lattice: Lattice, column: int) -> None:
        self.axis, self.stretch = lattice.integrand.axes[column], lattice.stretches[0]
        self.origin, self.width = lattice.origin[column], lattice.frame[column, 0]
        while not self._fit(lattice):
            lattice.refine(np.arange(lattice.size) == 0)

    def _fit(self, lattice: Lattice) -> bool:
        slots, which = np.unique(lattice.nodes[:, 0], return_inverse=True)
        masses = np.bincount(which, lattice.weights)
        matters = masses > masses.max() * 1e-16
        slots, logs = slots[matters], np.log(masses[matters] / lattice.step[0])
        parts = max(1, min(16, 20_000 // len(slots)))
        times: list[Any] = []
        densities: list[Any] = []
        for run in np.split(np.arange(len(slots)), 1 + np.flatnonzero(np.diff(slots) > 1)):
            if len(run) > 1:
                fine = np.linspace(slots[run[0]], slots[run[-1]], parts * (len(run) - 1) + 1)
                times += [[fine[0] - 0.1], fine, [fine[-1] + 0.1]]
                densities += [[0], np.exp(CubicSpline(slots[run], logs[run])(fine)), [0]]
        t = np.concatenate(times) * lattice.step[0]
        self.density = PchipInterpolator(t, np.concatenate(densities), extrapolate=False)
        self.integral = self.density.antiderivative()
        self.span, self.mass = (t[0], t[-1]), float(self.integral(t[-1]))
        return abs(self.mass - 1) < 1e-4

    def at(self, method: str, x: np.ndarray) -> np.ndarray:
        u = self.axis.coordinate(np.clip(x, self.axis.low, self.axis.high))
        z = (u - self.origin) / self.width
        t = self.stretch.t(z)
        if method == "pdf":
            slope = self.stretch.slope(z) / self.width * np.exp(-self.axis.log_slope(u))
            return np.where(np.isnan(x), np.nan, np.nan_to_num(self.density(t) * slope / self.mass))
        below = self.integral(np.clip(t, *self.span)) / self.mass
        return below if method == "cdf" else 1 - below

    def quantile(self, q: np.ndarray) -> np.ndarray:
        t = invert(self.integral, q * self.mass, *self.span)
        x = self.axis.value(self.origin + self.width * self.stretch.z(t))
        x = np.where(q == 0, self.axis.low, np.where(q == 1, self.axis.high, x))
        return np.where((q >= 0) & (q <= 1), x, np.nan)
