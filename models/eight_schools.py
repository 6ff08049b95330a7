"""Noisy estimates of related effects, partly pooled."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks

# The effect of coaching on test scores in eight schools, with its standard error
# (Rubin 1981, as rounded in Gelman et al., Bayesian Data Analysis, section 5.5).
EFFECTS = (28, 8, -3, 7, -1, 1, 18, 12)
ERRORS = (15, 10, 16, 11, 9, 11, 10, 18)
MAX_GROUPS = 1_000


def eight_schools(
    effects: ArrayLike | None = None,
    errors: ArrayLike | None = None,
    names: ArrayLike | None = None,
    *,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    tau_scale: float | None = None,
    centred: bool = False,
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
        The prior standard deviation of mu. By default ten times the spread.
    tau_scale : float, optional
        The prior median of tau. By default the spread.
    centred : bool
        Draw theta directly, as on the blackboard, in place of theta = mu + tau * z with standard
        Normal z. The posterior is the same, but its funnel is harder to sample.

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
    spread = max(effects.std(ddof=1), np.median(errors))
    prior_mean = checks.number("prior_mean", effects.mean() if prior_mean is None else prior_mean)
    prior_sd = checks.positive("prior_sd", 10 * spread if prior_sd is None else prior_sd)
    tau_scale = checks.positive("tau_scale", spread if tau_scale is None else tau_scale)

    with pm.Model(coords={"group": names}) as model:
        mu = pm.Normal("mu", prior_mean, prior_sd)
        tau = pm.HalfCauchy("tau", tau_scale)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="group")
        else:
            z = pm.Normal("z", 0, 1, dims="group")
            theta = pm.Deterministic("theta", mu + tau * z, dims="group")
        pm.Normal("effects", theta, errors, observed=effects, dims="group")
    model.auxiliary = ["z"]  # only a means to theta, so the command does not print it
    return model
