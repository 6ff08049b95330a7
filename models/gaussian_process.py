"""A smooth curve through noisy points."""

import warnings

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks

MAX_POINTS = 2_000


def gaussian_process(
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    x_new: ArrayLike | None = None,
    length_scale: float | None = None,
    amplitude: float | None = None,
    noise: float | None = None,
    mean: float | None = None,
) -> pm.Model:
    """A smooth curve: f ~ GP(mean, k), y ~ Normal(f(x), noise).

    The kernel is k(d) = amplitude^2 exp(-d^2 / (2 length_scale^2)). Hyperparameters that are left
    out are fixed where the evidence is highest, so the posterior leaves out their uncertainty.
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

    Returns
    -------
    pm.Model
        With `f`, the curve at x_new, and `z`, the standard Normal variables that it is made of.
    """
    given = {"length_scale": length_scale, "amplitude": amplitude, "noise": noise}
    known = {name: checks.positive(name, size) for name, size in given.items() if size is not None}
    if checks.none_given(x, y):
        x, y, mean = (0, 0, 1), (1, 1.2, 0), mean or 0
        known = {"length_scale": 1.0, "amplitude": 1.0, "noise": 0.1} | known
    x = checks.numbers("x", x, ndim=1)
    checks.sized("x", len(x), "points", least=1, most=MAX_POINTS)
    y = checks.one_each("y", checks.numbers("y", y, ndim=1), len(x), "x")
    if x_new is None:
        decimals = 3 - int(np.floor(np.log10(np.ptp(x)))) if np.ptp(x) else 15
        x_new = np.unique(np.linspace(x.min(), x.max(), 21).round(decimals))
    x_new = checks.numbers("x_new", x_new, ndim=1)
    checks.sized("x_new", len(x_new), "points", least=1, most=MAX_POINTS)
    checks.distinct("x_new", x_new)
    mean = checks.number("mean", y.mean() if mean is None else mean)
    if len(known) < len(given):
        known = most_likely(x, y - mean, known) | known

    # f = mean + root @ z has covariance root @ root.T = K. Close points make K singular, so the
    # root comes from the eigenvectors that carry any variance; Cholesky's would need jitter.
    points = np.append(x, x_new)
    distance = (points[:, None] - points) / known["length_scale"]
    variances, directions = np.linalg.eigh(known["amplitude"] ** 2 * np.exp(-(distance**2) / 2))
    keep = variances > 1e-14 * variances.max()
    root = (directions[:, keep] * np.sqrt(variances[keep]))[:, ::-1]

    with pm.Model(coords={"x_new": [float(f"{point:.15g}") for point in x_new]}) as model:
        z = pm.Normal("z", 0, 1, shape=root.shape[1])
        pm.Deterministic("f", mean + pm.math.dot(root[len(x) :], z), dims="x_new")
        pm.Normal("y", mean + pm.math.dot(root[: len(x)], z), known["noise"], observed=y)
    # For the command's output: what the root hides, and what is only a means to f.
    model.settings, model.auxiliary = known | {"mean": mean}, ["z"]
    return model


def most_likely(x: np.ndarray, y: np.ndarray, known: dict[str, float]) -> dict[str, float]:
    """Return the hyperparameters that maximise the evidence, with the known ones held fixed."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    instead = "length_scale, amplitude and noise"
    width, height = checks.spread("x", x, instead), checks.spread("y", y, instead)

    def search(name: str, unit: float, power: int, start: float) -> tuple:
        if name in known:
            return (known[name] / unit) ** power, "fixed"
        return start**power, (1e-3**power, 1e2**power)

    def fit(length: float) -> GaussianProcessRegressor:
        size = kernels.ConstantKernel(*search("amplitude", height, 2, 1))
        curve = kernels.RBF(*search("length_scale", width, 1, length))
        scatter = kernels.WhiteKernel(*search("noise", height, 2, 0.3))
        standard = (x[:, None] - x.mean()) / width
        return GaussianProcessRegressor(size * curve + scatter).fit(standard, y / height)

    # The evidence often has one peak for a wiggly curve and another for a slow one.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        best = max(map(fit, (0.02, 0.2, 1)), key=lambda gp: gp.log_marginal_likelihood_value_)
    return {
        "length_scale": width * float(best.kernel_.k1.k2.length_scale),
        "amplitude": height * float(best.kernel_.k1.k1.constant_value) ** 0.5,
        "noise": height * float(best.kernel_.k2.noise_level) ** 0.5,
    }
