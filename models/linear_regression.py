"""Linear regression with the conjugate Normal-InverseGamma prior."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks

MAX_PREDICTORS = 200


def linear_regression(
    x: ArrayLike | Mapping[str, ArrayLike] | None = None,
    y: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    prior_mean: ArrayLike = 0,
    prior_scale: ArrayLike | None = None,
    shape: float = 1,
    scale: float | None = None,
) -> pm.Model:
    """Linear regression: y ~ Normal(intercept + x @ slopes, sigma), with a conjugate prior.

    Each coefficient ~ Normal(prior_mean, prior_scale * sigma), and the square of sigma is
    variance ~ InverseGamma(shape, scale). With no data: the progress of diabetes in 442 patients
    against body mass index and blood pressure (Efron et al. 2004, bundled with scikit-learn).

    Parameters
    ----------
    x : array_like, DataFrame or dict
        The predictors, one or several columns, without a column of ones.
    y : array_like
        The response.
    weights : array_like, optional
        How often each row was seen, for a frequency table.
    prior_mean : float or array_like
        The coefficients' prior mean: one for all, or one for each with the intercept first.
    prior_scale : float or array_like, optional
        The coefficients' prior standard deviation in units of sigma, laid out like prior_mean.
        By default at least ten times the size that the data suggest for each.
    shape : float
        The shape of the variance's prior.
    scale : float, optional
        The scale of the variance's prior. By default shape times the variance of the least-squares
        residuals.

    Returns
    -------
    pm.Model
        With `intercept`, `slopes` (by predictor) and `variance`.
    """
    if checks.none_given(x, y, weights):
        from sklearn.datasets import load_diabetes

        patients = load_diabetes(as_frame=True, scaled=False).frame
        x, y = patients[["bmi", "bp"]], patients["target"]
    x, names = checks.table("x", x)
    checks.sized("x", len(names), "predictors", least=1, most=MAX_PREDICTORS)
    y = checks.one_each("y", checks.numbers("y", y, ndim=1), len(x), "row of x")
    x, y = checks.repeated(weights, x, y)
    size = 1 + len(names)
    centre = checks.numbers("prior_mean", prior_mean, ndim=1)
    centre = checks.one_each("prior_mean", centre, size, "coefficient", shared=True)
    shape = checks.positive("shape", shape)
    if prior_scale is None or scale is None:
        sizes, noise = rough_fit(x, y)
        prior_scale = 10 * (sizes + abs(centre)) / noise if prior_scale is None else prior_scale
        scale = shape * noise**2 if scale is None else scale
    width = checks.positive("prior_scale", prior_scale, ndim=1)
    width = checks.one_each("prior_scale", width, size, "coefficient", shared=True)
    scale = checks.positive("scale", scale)

    with pm.Model(coords={"predictor": names}) as model:
        sigma = pm.math.sqrt(pm.InverseGamma("variance", shape, scale))
        intercept = pm.Normal("intercept", centre[0], width[0] * sigma)
        slopes = pm.Normal("slopes", centre[1:], width[1:] * sigma, dims="predictor")
        pm.Normal("y", intercept + pm.math.dot(x, slopes), sigma, observed=y)
    return model


def rough_fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a generous size for each coefficient, and the noise, by least squares."""
    y_spread = checks.spread("y", y, "prior_scale and scale")
    x_spread = np.array([checks.spread("x", column, "prior_scale and scale") for column in x.T])
    standard = (x - x.mean(axis=0)) / x_spread
    fitted = np.linalg.lstsq(standard, y - y.mean())[0]
    spare_rows = len(y) - x.shape[1] - 1
    residuals = y - y.mean() - standard @ fitted
    noise = np.sqrt(residuals @ residuals / spare_rows) if spare_rows > 0 else y_spread
    slopes = (abs(fitted) + y_spread) / x_spread
    intercept = abs(y.mean()) + y_spread + abs(x.mean(axis=0)) @ slopes
    # The floor keeps the prior proper where the points lie exactly on a line.
    return np.append(intercept, slopes), max(noise, 1e-8 * y_spread)
