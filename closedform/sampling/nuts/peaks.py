"""Climbs a log density whose scales are unknown, and may be 1e-9 and 1e9 side by side."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

type LogDensity = Callable[[np.ndarray], tuple[float, np.ndarray]]

ROUNDS = 12
STEPS = 60
# Beyond this many coordinates, only the diagonal of the curvature is kept.
MAX_DENSE = 200
PROBE = 0.02


@dataclass
class Peak:
    """A point, and the Gaussian that fits the density there.

    Attributes
    ----------
    root
        A square root of the Gaussian's covariance: a matrix, or its diagonal.
    is_top
        Whether the point is a local maximum. In a funnel there is none.
    """

    position: np.ndarray
    logp: float
    root: np.ndarray
    is_top: bool = False

    def shifted(self, steps: np.ndarray) -> np.ndarray:
        """The position so many standard deviations away."""
        return self.position + _times(self.root, steps)

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation of each coordinate."""
        return np.linalg.norm(self.root, axis=1) if self.root.ndim == 2 else self.root

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, up to a constant."""
        dense = self.root.ndim == 2
        return self.logp + (np.linalg.slogdet(self.root)[1] if dense else np.log(self.root).sum())

    @property
    def elongation(self) -> float:
        """The longest axis over the shortest, with each coordinate scaled to the same spread."""
        if self.root.ndim < 2:
            return 1.0
        return float(np.linalg.cond(self.root / self.spread[:, None]))


def climb(density: LogDensity, position: np.ndarray, rounds: int = ROUNDS) -> Peak:
    """Alternate L-BFGS with a change to coordinates in which the curvature is 1."""
    size = len(position)
    peak = Peak(
        position, density(position)[0], np.eye(size) if size <= MAX_DENSE else np.ones(size)
    )
    if not np.isfinite(peak.logp):
        return peak
    with np.errstate(all="ignore"):
        _rescale(density, peak, rotate=False)
        for _ in range(rounds):
            before = peak.logp
            _ascend(density, peak)
            settled = _rescale(density, peak, rotate=peak.logp - before < 10 * size + 10)
            slope = _times(peak.root.T, density(peak.position)[1])
            if settled and slope @ slope < 0.01 * size:
                peak.is_top = True
                break
    return peak


def _times(root: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return root @ vector if root.ndim == 2 else root * vector


def _ascend(density: LogDensity, peak: Peak) -> None:
    best = peak.logp, peak.position

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        position = peak.shifted(steps)
        logp, gradient = density(position)
        if logp > best[0]:
            best = logp, position
        # A line search steps back from a high value, but gives up at an infinite one.
        ceiling = 10 * (best[0] - peak.logp) + 100
        if peak.logp - logp > ceiling:
            return ceiling, np.zeros(len(steps))
        return peak.logp - logp, -_times(peak.root.T, gradient)

    options = {"maxiter": STEPS, "gtol": 1e-3, "ftol": 1e-9, "maxls": 40}
    minimize(loss, np.zeros(len(peak.position)), jac=True, method="L-BFGS-B", options=options)
    peak.logp, peak.position = best


def _rescale(density: LogDensity, peak: Peak, *, rotate: bool) -> bool:
    """Fit `root` to the curvature. True if that is a peak's, and `root` was about right already."""
    size, dense = len(peak.position), peak.root.ndim == 2
    if dense and not rotate:
        # Far from a peak, the correlations at one point say little about the way there.
        peak.root = np.diag(peak.spread)
    gradient = density(peak.position)[1]
    rows = []
    for index in range(size):
        unit = np.zeros(size)
        unit[index] = 1
        bend = _times(
            peak.root.T, curvature(density, peak.position, _times(peak.root, unit), gradient)
        )
        rows.append(bend if dense else bend[index])
    bends = np.nan_to_num(np.array(rows), nan=1e6, posinf=1e6, neginf=1e6)
    if dense and rotate:
        values, axes = np.linalg.eigh((bends + bends.T) / 2)
        peak.root = peak.root @ axes
    else:
        values = np.diag(bends) if dense else bends
    peak.root = peak.root / np.sqrt(np.maximum(np.abs(values), 1e-6))
    return bool((rotate or not dense) and np.all((values > 1e-3) & (values < 1e3)))


def curvature(
    density: LogDensity, position: np.ndarray, direction: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """Minus the Hessian times `direction`, by a difference of gradients."""
    # The step must be large enough to change the position's last digits.
    visible = np.min(1e3 * np.spacing(np.abs(position)) / np.abs(direction).clip(1e-300))
    for step in (max(PROBE, visible), -PROBE, 1e-6):
        logp, other = density(position + step * direction)
        if np.isfinite(logp):
            return (gradient - other) / step
    return np.full(len(position), np.nan)
