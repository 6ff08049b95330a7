"""Noisy estimates of related effects, partly pooled."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models import priors
from models.columns import Labels

# The effect of coaching on test scores in eight schools, with its standard error
# (Rubin 1981, as rounded in Gelman et al., Bayesian Data Analysis, section 5.5).
EFFECTS = (28, 8, -3, 7, -1, 1, 18, 12)
ERRORS = (15, 10, 16, 11, 9, 11, 10, 18)
# The exact answer takes a matrix with a row and a column for each group.
MAX_GROUPS = 1_000
# Effects that differ by this many errors keep tau away from zero, where the centred form has its
# funnel. It is then the non-centred form that is hard to sample (Papaspiliopoulos et al. 2007).
PRECISE = 3


def centred_model(
    effects: ArrayLike,
    errors: ArrayLike,
    names: list[str],
    prior_mean: float,
    prior_sd: float,
    tau_scale: float,
) -> pm.Model:
    """Return the model with each group's effect drawn directly, which suits precise estimates."""
    with pm.Model(coords={"group": names}) as model:
        mu = pm.Normal("mu", prior_mean, prior_sd)
        tau = pm.HalfCauchy("tau", tau_scale)
        theta = pm.Normal("theta", mu, tau, dims="group")
        pm.Normal("effects", theta, errors, observed=effects, dims="group")
    return model


def non_centred_model(
    effects: ArrayLike,
    errors: ArrayLike,
    names: list[str],
    prior_mean: float,
    prior_sd: float,
    tau_scale: float,
) -> pm.Model:
    """Return the same model by way of standard Normal variables, which suits noisy estimates."""
    with pm.Model(coords={"group": names}) as model:
        mu = pm.Normal("mu", prior_mean, prior_sd)
        tau = pm.HalfCauchy("tau", tau_scale)
        z = pm.Normal("z", 0, 1, dims="group")
        theta = pm.Deterministic("theta", mu + tau * z, dims="group")
        pm.Normal("effects", theta, errors, observed=effects, dims="group")
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data
    effects, errors, names = EFFECTS, ERRORS, list("ABCDEFGH")

    # The prior
    prior_mean, prior_sd, tau_scale = 0, 5, 5
    return non_centred_model(effects, errors, names, prior_mean, prior_sd, tau_scale)


def eight_schools(
    effects: ArrayLike | None = None,
    errors: ArrayLike | None = None,
    names: Labels | None = None,
    *,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    tau_scale: float | None = None,
    centred: bool | None = None,
) -> pm.Model:
    """Partial pooling: theta ~ Normal(mu, tau), effects ~ Normal(theta, errors).

    The priors are mu ~ Normal(prior_mean, prior_sd) and tau ~ HalfCauchy(tau_scale). Their
    defaults use the spread of the data: the effects' standard deviation or the median error,
    whichever is larger. With no data: the effect of coaching in eight schools.

    Parameters
    ----------
    effects : array_like
        Each group's estimate.
    errors : float or array_like
        The standard error of the estimates, for all groups or for each.
    names : array_like, optional
        The groups' names.
    prior_mean : float, optional
        The prior mean of mu. By default the mean of the effects.
    prior_sd : float, optional
        The prior standard deviation of mu. By default ten times the spread, or ten times the
        distance of prior_mean from the effects if that is more.
    tau_scale : float, optional
        The prior median of tau. By default the spread.
    centred : bool, optional
        Draw theta directly, as on the blackboard, in place of theta = mu + tau * z with standard
        Normal z. The posterior is the same. By default the form that is easier to sample: centred
        if the effects differ by much more than their errors.

    Returns
    -------
    pm.Model
        With `mu`, `tau` and `theta` (by group), and `z` unless centred.
    """
    if checks.none_given(effects, errors, names):
        effects, errors, names = EFFECTS, ERRORS, list("ABCDEFGH")
    effects = checks.numbers("effects", effects, ndim=1)
    checks.sized("effects", len(effects), "groups", least=2, most=MAX_GROUPS)
    errors = checks.positive("errors", errors, ndim=1)
    errors = checks.one_each("errors", errors, len(effects), "effect", shared=True)
    names = checks.distinct("names", range(len(effects)) if names is None else names)
    checks.one_each("names", names, len(effects), "effect")

    no_evidence = priors.taken_from_data(
        prior_mean=prior_mean, prior_sd=prior_sd, tau_scale=tau_scale
    )
    spread = max(effects.std(ddof=1), np.median(errors))
    prior_mean = checks.number("prior_mean", effects.mean() if prior_mean is None else prior_mean)
    if prior_sd is None:
        prior_sd = priors.WIDE * max(spread, abs(effects.mean() - prior_mean))
    prior_sd = checks.positive("prior_sd", prior_sd)
    tau_scale = checks.positive("tau_scale", spread if tau_scale is None else tau_scale)
    if centred is None:
        centred = spread > PRECISE * np.median(errors)

    build = centred_model if centred else non_centred_model
    model = build(effects, errors, names, prior_mean, prior_sd, tau_scale)
    model.no_evidence = no_evidence
    model.auxiliary = ["z"]  # only a means to theta, so the command does not print it
    return model
