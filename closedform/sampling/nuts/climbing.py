"""Climbs to a local maximum of a log density whose scales are unknown."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from closedform.sampling.nuts.gaussian import MAX_DENSE, Gaussian

type LogDensity = Callable[[np.ndarray], tuple[float, np.ndarray]]

# A round can mend a scale by a factor of 1,000, so this many reach any that floats can hold.
ROUNDS = 12
# Steps of L-BFGS in a round. If it needs more, the scales are wrong, and new ones help more.
STEPS = 60
# The curvature is measured over this many standard deviations.
CURVATURE_STEP = 0.02
# The scales count as right if no curvature, in their units, is further than this factor from 1.
SCALE_TOLERANCE = 1e3
# A gain in log density that is too small to matter.
SMALL_GAIN = 0.05


@dataclass
class LocalMaximum(Gaussian):
    """The end of a climb, as the centre of a Gaussian with the density's curvature there.

    Attributes
    ----------
    logp
        The log density at the centre.
    is_smooth, is_at_edge
        Whether the climb ended on a rounded top, or against a sudden drop. If neither, it found no
        maximum, as in a funnel.
    """

    logp: float
    is_smooth: bool = False
    is_at_edge: bool = False


def climb(density: LogDensity, position: np.ndarray, rounds: int = ROUNDS) -> LocalMaximum:
    """Alternate SciPy's L-BFGS with a change to coordinates in which the curvature is 1."""
    size = len(position)
    root = np.eye(size) if size <= MAX_DENSE else np.ones(size)
    top = LocalMaximum(position, root, density(position)[0])
    if not np.isfinite(top.logp):
        return top
    with np.errstate(all="ignore"):
        _rescale(density, top, rotate=False)
        for _ in range(rounds):
            gain = _ascend(density, top)
            # From a typical point of a Gaussian to its top, the gain is half the size.
            settled = _rescale(density, top, rotate=gain < 10 * (size + 1))
            slope = top.along_axes(density(top.centre)[1])
            top.is_smooth = bool(settled and slope @ slope < 0.01 * size)
            top.is_at_edge = not top.is_smooth and gain < SMALL_GAIN and _drops(density, top, slope)
            if top.is_smooth or top.is_at_edge:
                break
    return top


def curvature(
    density: LogDensity, position: np.ndarray, direction: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """Return minus the Hessian times `direction`, by a difference of gradients."""
    # The step must be large enough to change the position's last digits.
    visible = np.min(1e3 * np.spacing(np.abs(position)) / np.abs(direction).clip(1e-300))
    for step in (max(CURVATURE_STEP, visible), -CURVATURE_STEP, 1e-6):
        logp, other = density(position + step * direction)
        if np.isfinite(logp):
            return (gradient - other) / step
    return np.full(len(position), np.nan)


def _ascend(density: LogDensity, top: LocalMaximum) -> float:
    """Move the centre to the highest point that L-BFGS meets, and return the gain."""
    best = top.logp, top.centre

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        position = top.shifted(scores)
        logp, gradient = density(position)
        if logp > best[0]:
            best = logp, position
        # A line search steps back from a high value, but gives up at an infinite one.
        ceiling = 10 * (best[0] - top.logp) + 100
        if top.logp - logp > ceiling:
            return ceiling, np.zeros(len(scores))
        return top.logp - logp, -top.along_axes(gradient)

    options = {"maxiter": STEPS, "gtol": 1e-3, "ftol": 1e-9, "maxls": 40}
    minimize(loss, np.zeros(len(top.centre)), jac=True, method="L-BFGS-B", options=options)
    gain = best[0] - top.logp
    top.logp, top.centre = best
    return gain


def _rescale(density: LogDensity, top: LocalMaximum, *, rotate: bool) -> bool:
    """Fit the root to the curvature. True if that is a top's, and the root was about right."""
    size, dense = len(top.centre), top.is_dense
    if dense and not rotate:
        # Far from a top, the correlations at one point say little about the way there.
        top.root = np.diag(top.spread)
    gradient = density(top.centre)[1]
    rows = []
    for index in range(size):
        axis = top.offsets(np.eye(1, size, index)[0])
        row = top.along_axes(curvature(density, top.centre, axis, gradient))
        rows.append(row if dense else row[index])
    limit = SCALE_TOLERANCE**2
    hessian = np.nan_to_num(np.array(rows), nan=limit, posinf=limit, neginf=limit)
    if dense and rotate:
        values, axes = np.linalg.eigh(hessian / 2 + hessian.T / 2)
        top.root = top.root @ axes
    else:
        values = np.diag(hessian) if dense else hessian
    top.root = top.root / np.sqrt(np.maximum(np.abs(values), 1 / limit))
    about_one = np.all((values > 1 / SCALE_TOLERANCE) & (values < SCALE_TOLERANCE))
    return bool((rotate or not dense) and about_one)


def _drops(density: LogDensity, top: LocalMaximum, slope: np.ndarray) -> bool:
    """Whether a short step uphill meets a sudden drop. A smooth one would deepen further on."""
    step = SMALL_GAIN * slope / (slope @ slope)
    if not np.isfinite(step).all():
        return False
    near, far = (top.logp - density(top.shifted(times * step))[0] for times in (1, 2))
    return bool(near > 1 and not far > 1.5 * near)
