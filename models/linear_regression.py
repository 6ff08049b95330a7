"""Linear regression under the reference prior or the conjugate one."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models import priors
from models.columns import Labels, NewRows, Predictors
from models.fit_plots import RegressionPlot
from models.least_squares import LeastSquares
from models.predictors import Design, line_at


def reference_model(x: np.ndarray, y: np.ndarray, names: list[str]) -> pm.Model:
    """Return the model under the reference prior, flat in the coefficients and in log sigma."""
    # The line's level at the mean of x is independent of its slopes, and so is easy to sample.
    x_mean = x.mean(axis=0)
    with pm.Model(coords={"predictor": names}) as model:
        level = pm.Flat("level")
        slopes = pm.Flat("slopes", dims="predictor")
        sigma = pm.math.exp(pm.Flat("log_sigma"))
        pm.Deterministic("intercept", level - pm.math.dot(x_mean, slopes))
        pm.Deterministic("variance", sigma**2)
        pm.Normal("y", level + pm.math.dot(x - x_mean, slopes), sigma, observed=y)
    return model


def conjugate_model(
    x: np.ndarray,
    y: np.ndarray,
    names: list[str],
    centre: np.ndarray,
    width: np.ndarray,
    shape: float,
    scale: float,
) -> pm.Model:
    """Return the model under the conjugate Normal-InverseGamma prior."""
    with pm.Model(coords={"predictor": names}) as model:
        sigma = pm.math.sqrt(pm.InverseGamma("variance", shape, scale))
        intercept = pm.Normal("intercept", centre[0], width[0] * sigma)
        slopes = pm.Normal("slopes", centre[1:], width[1:] * sigma, dims="predictor")
        pm.Normal("y", intercept + pm.math.dot(x, slopes), sigma, observed=y)
    return model


def mixed_model(
    x: np.ndarray,
    y: np.ndarray,
    names: list[str],
    centre: np.ndarray,
    width: np.ndarray | None,
    unit: float | None,
    shape: float | None,
    scale: float | None,
    known_sigma: float | None,
) -> pm.Model:
    """Return the model in which only the coefficients, or only the variance, have a proper prior.

    Without a `width` the coefficients' prior is flat. The width is in units of `unit` or of sigma.
    """
    with pm.Model(coords={"predictor": names}) as model:
        sigma = known_sigma or priors.unknown_sd(shape, scale)
        if width is None:
            level, slopes = pm.Flat("level"), pm.Flat("slopes", dims="predictor")
            pm.Deterministic("intercept", level - pm.math.dot(x.mean(axis=0), slopes))
            line = level + pm.math.dot(x - x.mean(axis=0), slopes)
        else:
            intercept = pm.Normal("intercept", centre[0], width[0] * (unit or sigma))
            slopes = pm.Normal("slopes", centre[1:], width[1:] * (unit or sigma), dims="predictor")
            line = intercept + pm.math.dot(x, slopes)
        pm.Normal("y", line, sigma, observed=y)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: the progress of diabetes in 442 patients (Efron et al. 2004)
    from sklearn.datasets import load_diabetes

    patients = load_diabetes(as_frame=True, scaled=False).frame
    names = ["bmi", "bp"]
    x, y = patients[names].to_numpy(), patients["target"].to_numpy()

    # The prior of the intercept and the slopes, with widths in units of sigma
    centre, width = np.array([0, 0, 0]), np.array([10, 1, 1])

    # The prior of the variance
    shape, scale = 1, 2500
    return conjugate_model(x, y, names, centre, width, shape, scale)


def linear_regression(
    x: Predictors | None = None,
    y: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    factors: Labels | None = None,
    *,
    prior_mean: ArrayLike | None = None,
    prior_scale: ArrayLike | None = None,
    shape: float | None = None,
    scale: float | None = None,
    sigma: float | None = None,
    predict: NewRows | None = None,
) -> pm.Model:
    """Linear regression: y ~ Normal(intercept + x @ slopes, sigma).

    With no prior given, it is the reference prior, flat in the coefficients and in log sigma: the
    intervals are those of least squares. The conjugate prior is variance ~ InverseGamma(shape,
    scale) and each coefficient ~ Normal(prior_mean, prior_scale * sigma), and either half of it
    may be given alone. With no data: the progress of diabetes in 442 patients against body mass
    index and blood pressure (Efron et al. 2004, bundled with scikit-learn).

    Parameters
    ----------
    x : array_like, DataFrame or dict
        The predictors, one or several columns, without a column of ones. A column of words is a
        category, and gets a slope for each level but the first.
    y : array_like
        The response.
    weights : array_like, optional
        How often each row was seen, for a frequency table.
    factors : array_like, DataFrame or dict, optional
        Predictors that are categories even if they are written as numbers.
    prior_mean : float or array_like, optional
        The coefficients' prior mean: one for all, or one for each with the intercept first.
        If only prior_scale is given, 0.
    prior_scale : float or array_like, optional
        The coefficients' prior standard deviation in units of sigma, laid out like prior_mean.
        If only prior_mean is given, the prior is made wide enough to cover the data.
    shape : float, optional
        The shape of the variance's prior. If only its scale is given, 1.
    scale : float, optional
        The scale of the variance's prior. If only its shape is given, shape times the variance
        of the least-squares residuals.
    sigma : float, optional
        The standard deviation of the noise, where it is known.
    predict : array_like, DataFrame or dict, optional
        New values of the predictors, at which to predict.

    Returns
    -------
    pm.Model
        With `intercept`, `slopes` (by predictor) and, unless sigma is given, `variance`. With
        predict, also the line's height `mean_new` in each new case, and a new observation `y_new`.
    """
    if checks.none_given(x, y, weights, factors):
        from sklearn.datasets import load_diabetes

        patients = load_diabetes(as_frame=True, scaled=False).frame
        x, y = patients[["bmi", "bp"]], patients["target"]
    design, label = Design(x, factors), str(getattr(y, "name", None) or "y")
    y = checks.one_each("y", checks.numbers("y", y, ndim=1), len(design.matrix), "row of x")
    (y,) = design.repeat(weights, y)
    x, names = design.matrix, design.names
    if sigma is not None:
        checks.left_out("together with sigma", shape=shape, scale=scale)
        sigma = checks.positive("sigma", sigma)
    flat_line = checks.none_given(prior_mean, prior_scale)
    flat_variance = checks.none_given(shape, scale, sigma)
    explain = priors.improper if flat_line or flat_variance else priors.taken_from_data
    no_evidence = explain(prior_scale=prior_scale, scale=sigma or scale)

    fit = LeastSquares(x, y)
    _require_proper_posterior(fit, names, prior_scale is not None, (sigma or scale) is not None)
    shape, scale = priors.variance_parameters(shape, scale, fit.freedom, fit.squares)
    noise = sigma or ((fit.squares + 2 * (scale or 0)) / (fit.freedom + 2 * (shape or 0))) ** 0.5
    centre = checks.numbers("prior_mean", 0 if prior_mean is None else prior_mean, ndim=1)
    centre = checks.one_each("prior_mean", centre, 1 + len(names), "coefficient", shared=True)
    width = unit = None
    if prior_scale is not None:
        width = checks.positive("prior_scale", prior_scale, ndim=1)
        width = checks.one_each("prior_scale", width, len(centre), "coefficient", shared=True)
        if prior_mean is None and fit.zero_p_value(width) < priors.CONFLICT:
            problem = "contradicts the data if the prior is centred on 0: give prior_mean as well"
            raise checks.InputError("prior_scale", problem)
    elif not flat_line:
        # A prior in units of sigma would count as more measurements of the variance.
        unit = noise
        width = priors.WIDE * (fit.generous_sizes(unit) + abs(centre)) / unit

    if flat_line and flat_variance:
        model = reference_model(x, y, names)
    elif width is not None and shape and scale:
        model = conjugate_model(x, y, names, centre, width, shape, scale)
    else:
        model = mixed_model(x, y, names, centre, width, unit, shape, scale, sigma)
    if predict is not None:
        line = line_at(model, design, predict, x.mean(axis=0))
        with model:
            mean = pm.Deterministic("mean_new", line, dims="new")
            sd = sigma or pm.math.sqrt(model["variance"])
            pm.Normal("y_new", mean, sd, dims="new")
    model.settings, model.plot_fit = design.baselines, RegressionPlot(design, y, label)
    model.no_evidence, model.auxiliary = no_evidence, ["level", "log_sigma"]
    return model


def _require_proper_posterior(
    fit: LeastSquares, names: list[str], has_width: bool, has_scale: bool
) -> None:
    """Refuse data that leave undetermined something for which no prior was given."""
    rows, least = len(fit.y), len(names) + (1 if has_scale else 2)
    if not has_width and rows < least:
        problem = f"has too few rows to do without a prior: {rows}, and the least is {least}"
        raise checks.InputError("y", f"{problem}; give prior_scale and scale")
    if not has_width and fit.redundant is not None:
        problem = "is constant or follows from the other columns, so its slope cannot be told"
        name = names[fit.redundant]
        raise checks.InputError(
            "x", f"has a column, {name}, that {problem}: leave it out, or give prior_scale"
        )
    if not has_scale and not fit.squares:
        raise checks.InputError(
            "y", "is fitted exactly, which leaves nothing to estimate the variance from: give scale"
        )
