"""A smooth curve through noisy points."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models import priors
from models.columns import NewRows, Times

# The work grows with the cube of the number of points.
MAX_POINTS = 2_000
# Hyperparameters are sought within these multiples of the data's standard deviation. Beyond them
# the evidence hardly changes.
SEARCH_RANGE = (1e-3, 1e2)
# Amplitude, length scale and noise in the same unit. The evidence often has one peak for a wiggly
# curve and another for a slow one, so the search starts from both and between them.
SEARCH_STARTS = ((1, 0.02, 0.3), (1, 0.2, 0.3), (1, 1, 0.3))


def build_model(
    x: np.ndarray,
    y: np.ndarray,
    x_new: np.ndarray,
    mean: float,
    amplitude: float,
    length_scale: float,
    noise: float,
) -> pm.Model:
    """Return the model of the curve at the measured points x and the new points x_new."""
    points = np.append(x, x_new)
    distance = (points[:, None] - points) / length_scale
    root = matrix_root(amplitude**2 * np.exp(-(distance**2) / 2))
    with pm.Model(coords={"x_new": [float(f"{point:.15g}") for point in x_new]}) as model:
        # With standard Normal z, mean + root @ z has the kernel's matrix as its covariance.
        z = pm.Normal("z", 0, 1, shape=root.shape[1])
        pm.Deterministic("f", mean + pm.math.dot(root[len(x) :], z), dims="x_new")
        pm.Normal("y", mean + pm.math.dot(root[: len(x)], z), noise, observed=y)
    return model


def matrix_root(covariance: np.ndarray) -> np.ndarray:
    """Return a matrix for which root @ root.T is the covariance.

    Close points make the covariance singular, where Cholesky's root would need jitter. This one
    keeps the eigenvectors whose variance is more than rounding error.
    """
    variances, directions = np.linalg.eigh(covariance)
    keep = variances > 1e-14 * variances.max()
    return (directions[:, keep] * np.sqrt(variances[keep]))[:, ::-1]


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data, and where to predict the curve
    x, y = np.array([0, 0, 1]), np.array([1, 1.2, 0])
    x_new = np.array([0.25, 0.5, 0.75])

    # The prior of the curve, and the standard deviation of a measurement
    mean, amplitude, length_scale = 0, 1, 1
    noise = 0.1
    return build_model(x, y, x_new, mean, amplitude, length_scale, noise)


def gaussian_process(
    x: Times | None = None,
    y: ArrayLike | None = None,
    *,
    x_new: ArrayLike | None = None,
    length_scale: float | None = None,
    amplitude: float | None = None,
    noise: float | None = None,
    mean: float | None = None,
    predict: NewRows | None = None,
) -> pm.Model:
    """A smooth curve: f ~ GP(mean, k), y ~ Normal(f(x), noise).

    The kernel is k(d) = amplitude^2 exp(-d^2 / (2 length_scale^2)). Hyperparameters that are left
    out are fixed where the evidence is highest, with noise and amplitude kept away from zero. The
    posterior leaves out their uncertainty.
    With no data: x = 0, 0, 1 and y = 1, 1.2, 0, with the kernel exp(-d^2 / 2), noise 0.1, mean 0.

    Parameters
    ----------
    x : array_like
        The inputs, which may repeat.
    y : array_like
        The value measured at each input.
    x_new : array_like, optional
        Where to predict the curve. By default 21 points across the range of x.
    length_scale : float, optional
        The distance in x over which the curve changes.
    amplitude : float, optional
        The prior standard deviation of the curve.
    noise : float, optional
        The standard deviation of a measurement.
    mean : float, optional
        The prior mean of the curve. By default the mean of y.
    predict : array_like, optional
        Where to predict new measurements as well as the curve, in place of x_new.

    Returns
    -------
    pm.Model
        With `f`, the curve at x_new, and `z`, the standard Normal variables that it is made of.
        With predict, also `y_new`, a new measurement at each of those points.
    """
    given = {"length_scale": length_scale, "amplitude": amplitude, "noise": noise}
    known = {name: checks.positive(name, size) for name, size in given.items() if size is not None}
    if checks.none_given(x, y):
        x, y, mean = (0, 0, 1), (1, 1.2, 0), mean or 0
        known = {"length_scale": 1.0, "amplitude": 1.0, "noise": 0.1} | known
    x = checks.numbers("x", x, ndim=1)
    checks.sized("x", len(x), "points", least=1, most=MAX_POINTS)
    y = checks.one_each("y", checks.numbers("y", y, ndim=1), len(x), "x")
    if predict is not None:
        checks.left_out("together with predict", x_new=x_new)
        points, columns = checks.table("predict", predict)
        checks.sized("predict", len(columns), "columns", most=1)
        checks.sized("predict", len(points), "points", least=1, most=MAX_POINTS)
        x_new = np.unique(points)
    if x_new is None:
        decimals = 3 - int(np.floor(np.log10(np.ptp(x)))) if np.ptp(x) else 15
        x_new = np.unique(np.linspace(x.min(), x.max(), 21).round(decimals))
    x_new = checks.numbers("x_new", x_new, ndim=1)
    checks.sized("x_new", len(x_new), "points", least=1, most=MAX_POINTS)
    checks.distinct("x_new", x_new)

    no_evidence = priors.taken_from_data(**(given | known), mean=mean)
    mean = checks.number("mean", y.mean() if mean is None else mean)
    if len(known) < len(given):
        known = _most_likely(x, y - mean, known) | known

    model = build_model(x, y, x_new, mean, **known)
    if predict is not None:
        with model:
            pm.Normal("y_new", model["f"], known["noise"], dims="x_new")
    model.no_evidence = no_evidence
    # For the command's output: what the root hides, and what is only a means to f.
    model.settings, model.auxiliary = known | {"mean": mean}, ["z"]
    return model


def _most_likely(x: np.ndarray, y: np.ndarray, known: dict[str, float]) -> dict[str, float]:
    """Return the hyperparameters that maximise the evidence, with the known ones held fixed."""
    from scipy.optimize import minimize
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    instead = "length_scale, amplitude and noise"
    width, height = checks.spread("x", x, instead), checks.spread("y", y, instead)
    # scikit-learn's kernels take the logarithms of these powers of the hyperparameters.
    names, powers = ("amplitude", "length_scale", "noise"), np.array([2, 1, 2])
    units = np.array([height, width, height])
    ranges = [
        (known[name] / unit,) * 2 if name in known else SEARCH_RANGE
        for name, unit in zip(names, units, strict=True)
    ]
    bounds = powers[:, None] * np.log(ranges)
    kernel = kernels.ConstantKernel() * kernels.RBF() + kernels.WhiteKernel()
    process = GaussianProcessRegressor(kernel, optimizer=None)
    process.fit((x[:, None] - x.mean()) / width, y / height)

    def loss(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        evidence, gradient = process.log_marginal_likelihood(logarithms, eval_gradient=True)
        # A few points often have the highest evidence with no noise or no amplitude, and either
        # makes the intervals far too narrow. Multiplying it by both avoids that (Chung et al.
        # 2013, A nondegenerate penalized likelihood estimator, Psychometrika 78).
        penalty = np.array([1, 0, 1]) / powers
        return -evidence - penalty @ logarithms, -gradient - penalty

    starts = np.clip(powers * np.log(SEARCH_STARTS), *bounds.T)
    peaks = [minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B") for start in starts]
    best = min(peaks, key=lambda peak: peak.fun)
    return dict(zip(names, (units * np.exp(best.x / powers)).tolist(), strict=True))
