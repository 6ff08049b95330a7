"""The probability of a yes, as a function of predictors."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from scipy.special import expit

from closedform import checks
from models import priors
from models.columns import Labels, NewRows, Outcomes, Predictors
from models.fit_plots import RegressionPlot
from models.predictors import Design, line_at

# The 23 shuttle launches before Challenger's last: the temperature in degrees Fahrenheit, and
# whether an O-ring was damaged (Dalal, Fowlkes and Hoadley 1989).
TEMPERATURES = (
    *(66, 70, 69, 68, 67, 72, 73, 70, 57, 63, 70, 78),
    *(67, 53, 67, 75, 70, 81, 76, 79, 75, 76, 58),
)
DAMAGED = (0, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1)
# With this sd for the log odds at the centre of the data, any probability from 1% to 99% is usual.
LEVEL_SD = 2.5


def build_model(
    x: np.ndarray,
    y: ArrayLike,
    trials: ArrayLike,
    names: list[str],
    centre: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
) -> pm.Model:
    """Return the model, in which `level` is the log odds where x is `centre`."""
    with pm.Model(coords={"predictor": names}) as model:
        level = pm.Normal("level", mean[0], sd[0])
        slopes = pm.Normal("slopes", mean[1:], sd[1:], dims="predictor")
        pm.Deterministic("intercept", level - pm.math.dot(centre, slopes))
        log_odds = level + pm.math.dot(x - centre, slopes)
        pm.Binomial("y", trials, pm.math.sigmoid(log_odds), observed=y)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: a column for each predictor, and the number of yeses in each row's trials
    x, names = np.column_stack([TEMPERATURES]), ["temperature"]
    y, trials = DAMAGED, 1

    # The prior of the log odds at the centre of the data, and then that of each slope
    centre = x.mean(axis=0)
    mean, sd = np.array([0, 0]), np.array([2.5, 2.5 / x.std()])
    return build_model(x, y, trials, names, centre, mean, sd)


def logistic_regression(
    x: Predictors | None = None,
    y: Outcomes | None = None,
    trials: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    factors: Labels | None = None,
    *,
    success: str | None = None,
    prior_mean: ArrayLike | None = None,
    prior_sd: ArrayLike | None = None,
    predict: NewRows | None = None,
) -> pm.Model:
    """Logistic regression: y ~ Binomial(trials, sigmoid(intercept + x @ slopes)).

    By default the log odds at the mean of x ~ Normal(0, 2.5), and each slope ~ Normal(0, 2.5 /
    the predictor's standard deviation). With no data: damage to O-rings against the temperature,
    in the 23 shuttle launches before the Challenger disaster (Dalal et al. 1989).

    Parameters
    ----------
    x : array_like, DataFrame or dict
        The predictors, one or several columns. A column of words is a category, and gets a slope
        for each level but the first.
    y : array_like
        Each row's outcome, such as yes/no or 1/0. With trials, the number of successes.
    trials : int or array_like, optional
        The number of trials, for all rows or for each.
    weights : array_like, optional
        How often each row was seen, for a frequency table.
    factors : array_like, DataFrame or dict, optional
        Predictors that are categories even if they are written as numbers.
    success : str, optional
        The word that counts as a success, where the outcomes are other words.
    prior_mean : float or array_like, optional
        The coefficients' prior mean: one for all, or one for each with the intercept first.
        If only prior_sd is given, 0.
    prior_sd : float or array_like, optional
        The coefficients' prior standard deviation, laid out like prior_mean.
    predict : array_like, DataFrame or dict, optional
        New values of the predictors, at which to predict.

    Returns
    -------
    pm.Model
        With `intercept` and `slopes` (by predictor). With predict, also `p_new`, whose mean is the
        probability of a success in each new case.
    """
    if checks.none_given(x, y, trials, weights, factors):
        x, y = {"temperature": TEMPERATURES}, DAMAGED
    design, name = Design(x, factors), getattr(y, "name", None) or "y"
    y, trials = checks.binomial("y", y, trials, success)
    checks.one_each("y", y, len(design.matrix), "row of x")
    y, trials = design.repeat(weights, y, trials)
    centre, mean, sd = priors.coefficients(design, prior_mean, prior_sd, LEVEL_SD)

    sizes = trials.astype(int) if np.ptp(trials) else int(trials[0])
    model = build_model(design.matrix, y, sizes, design.names, centre, mean, sd)
    if predict is not None:
        log_odds = line_at(model, design, predict, centre)
        pm.Deterministic("p_new", pm.math.sigmoid(log_odds), model=model, dims="new")
    model.settings, model.auxiliary = design.baselines, ["level"]
    tried = np.where(trials > 0, trials, np.nan)
    model.plot_fit = RegressionPlot(
        design, y / tried, f"share of {success or name}", expit, lambda p: p * (1 - p) / tried
    )
    return model
