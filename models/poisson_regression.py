"""The rate of events, as a function of predictors."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models import priors
from models.columns import Labels, NewRows, Predictors
from models.fit_plots import RegressionPlot
from models.predictors import Design, line_at

# Deaths from coronary disease among British doctors, and the thousands of years that they lived
# in the study, by smoking and by the middle of a ten-year age group (Doll and Hill 1966).
AGES = (40, 50, 60, 70, 80) * 2
SMOKER = (1,) * 5 + (0,) * 5
DEATHS = (32, 104, 206, 186, 102, 2, 12, 28, 28, 31)
YEARS = (52.407, 43.248, 28.612, 12.663, 5.317, 18.790, 10.673, 5.710, 2.585, 1.462)
# The log rate depends on the unit of exposure. This sd allows for any rate from 1e-9 to 1e9.
LEVEL_SD = 10


def build_model(
    x: np.ndarray,
    y: ArrayLike,
    exposure: ArrayLike,
    names: list[str],
    centre: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
) -> pm.Model:
    """Return the model, in which `level` is the log of the rate where x is `centre`."""
    with pm.Model(coords={"predictor": names}) as model:
        level = pm.Normal("level", mean[0], sd[0])
        slopes = pm.Normal("slopes", mean[1:], sd[1:], dims="predictor")
        pm.Deterministic("intercept", level - pm.math.dot(centre, slopes))
        rate = pm.math.exp(level + pm.math.dot(x - centre, slopes))
        pm.Poisson("y", rate * exposure, observed=y)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: a column for each predictor, the counts, and how long each row was watched
    x, names = np.column_stack([AGES, SMOKER]), ["age", "smoker"]
    y, exposure = DEATHS, np.array(YEARS)

    # The prior of the log rate at the centre of the data, and then that of each slope
    centre = x.mean(axis=0)
    mean, sd = np.zeros(3), np.append(10, 2.5 / x.std(axis=0))
    return build_model(x, y, exposure, names, centre, mean, sd)


def poisson_regression(
    x: Predictors | None = None,
    y: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    factors: Labels | None = None,
    *,
    prior_mean: ArrayLike | None = None,
    prior_sd: ArrayLike | None = None,
    predict: NewRows | None = None,
    new_exposure: ArrayLike | None = None,
) -> pm.Model:
    """Poisson regression: y ~ Poisson(exposure * exp(intercept + x @ slopes)).

    By default the log rate at the mean of x ~ Normal(0, 10), and each slope ~ Normal(0, 2.5 / the
    predictor's standard deviation). With no data: British doctors' deaths from coronary disease
    in a thousand years of life, against age and smoking (Doll and Hill 1966).

    Parameters
    ----------
    x : array_like, DataFrame or dict
        The predictors, one or several columns. A column of words is a category, and gets a slope
        for each level but the first.
    y : array_like
        The counts.
    exposure : float or array_like, optional
        The time, area or population in which each count was made. By default 1.
    weights : array_like, optional
        How often each row was seen, for a frequency table.
    factors : array_like, DataFrame or dict, optional
        Predictors that are categories even if they are written as numbers.
    prior_mean : float or array_like, optional
        The coefficients' prior mean: one for all, or one for each with the intercept first.
        If only prior_sd is given, 0.
    prior_sd : float or array_like, optional
        The coefficients' prior standard deviation, laid out like prior_mean.
    predict : array_like, DataFrame or dict, optional
        New values of the predictors, at which to predict.
    new_exposure : float or array_like, optional
        The exposure of the cases to predict, for all or for each. If the data have an exposure,
        counts are predicted only when this is given.

    Returns
    -------
    pm.Model
        With `intercept` and `slopes` (by predictor). With predict, also each new case's
        `rate_new` for a unit of exposure, and its count `y_new` if its exposure is known.
    """
    if checks.none_given(x, y, exposure, weights, factors):
        x, y, exposure = {"age": AGES, "smoker": SMOKER}, DEATHS, YEARS
    design, name = Design(x, factors), getattr(y, "name", None) or "y"
    label, rows = str(name) if exposure is None else f"{name} / exposure", len(design.matrix)
    y = checks.one_each("y", checks.counts("y", y, ndim=1), rows, "row of x")
    predicts_counts = exposure is None or new_exposure is not None
    y, exposure = design.repeat(weights, y, _exposures("exposure", exposure, rows))
    centre, mean, sd = priors.coefficients(design, prior_mean, prior_sd, LEVEL_SD)

    model = build_model(design.matrix, y, exposure, design.names, centre, mean, sd)
    if predict is None:
        checks.left_out("without rows to predict", new_exposure=new_exposure)
    else:
        log_rate = line_at(model, design, predict, centre)
        new_exposure = _exposures("new_exposure", new_exposure, len(model.coords["new"]))
        with model:
            rate = pm.Deterministic("rate_new", pm.math.exp(log_rate), dims="new")
            if predicts_counts:
                pm.Poisson("y_new", rate * new_exposure, dims="new")
    model.settings, model.auxiliary = design.baselines, ["level"]
    model.plot_fit = RegressionPlot(
        design, y / exposure, label, np.exp, lambda rate: rate / exposure
    )
    return model


def _exposures(name: str, values: ArrayLike | None, rows: int) -> np.ndarray:
    exposures = checks.positive(name, 1 if values is None else values, ndim=1)
    return checks.one_each(name, exposures, rows, "row", shared=True)
