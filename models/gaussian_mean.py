"""The mean of Gaussian measurements, with known or unknown variance."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models import priors

# Hours of sleep that ten patients gained with one drug over another
# (Student, The probable error of a mean, Biometrika 6, 1908).
EXTRA_SLEEP = (1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4)
# A prior of mu whose width was left out is at least this many times as wide as its centre is far
# from the data. That distance then adds only a ninth of one squared residual to the variance.
REACH = 3


def reference_model(data: ArrayLike) -> pm.Model:
    """Return the model under the reference prior, which is flat in mu and in log sigma."""
    with pm.Model() as model:
        mu = pm.Flat("mu")
        sigma = pm.math.exp(pm.Flat("log_sigma"))
        pm.Deterministic("variance", sigma**2)
        pm.Normal("data", mu, sigma, observed=data)
    return model


def conjugate_model(
    data: ArrayLike, prior_mean: float, kappa: float, shape: float, scale: float
) -> pm.Model:
    """Return the model under the conjugate Normal-InverseGamma prior."""
    with pm.Model() as model:
        sigma = pm.math.sqrt(pm.InverseGamma("variance", shape, scale))
        mu = pm.Normal("mu", prior_mean, sigma / kappa**0.5)
        pm.Normal("data", mu, sigma, observed=data)
    return model


def mixed_model(
    data: ArrayLike,
    sigma: float | None,
    prior_mean: float | None,
    prior_sd: float | None,
    kappa: float | None,
    shape: float | None,
    scale: float | None,
) -> pm.Model:
    """Return the model under any other pair of priors, or with a known sigma."""
    with pm.Model() as model:
        noise = sigma or priors.unknown_sd(shape, scale)
        if prior_mean is None:
            mu = pm.Flat("mu")
        else:
            mu = pm.Normal("mu", prior_mean, noise / kappa**0.5 if kappa else prior_sd)
        pm.Normal("data", mu, noise, observed=data)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data
    data = EXTRA_SLEEP

    # The prior of the mean, which is worth kappa measurements, and that of the variance
    prior_mean, kappa = 0, 0.25
    shape, scale = 1, 1.5
    return conjugate_model(data, prior_mean, kappa, shape, scale)


def gaussian_mean(
    data: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    sigma: float | None = None,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    kappa: float | None = None,
    shape: float | None = None,
    scale: float | None = None,
) -> pm.Model:
    """A Gaussian's mean: data ~ Normal(mu, sigma), where sigma is known or unknown.

    With no prior given, it is the reference prior, flat in mu and in log sigma: the intervals are
    those of Student's t. The conjugate prior is mu ~ Normal(prior_mean, sigma / sqrt(kappa)) and
    variance ~ InverseGamma(shape, scale), and either half of it may be given alone.
    With no data: the hours of sleep that ten patients gained in Student's paper of 1908.

    Parameters
    ----------
    data : array_like
        The measurements.
    weights : array_like, optional
        How often each value was seen, for a frequency table.
    sigma : float, optional
        The standard deviation of one measurement, where it is known.
    prior_mean : float, optional
        The centre of the prior of mu. If only its width is given, the mean of the data.
    prior_sd : float, optional
        The prior standard deviation of mu, in place of sigma / sqrt(kappa). With an unknown
        variance this prior is not conjugate, and the exact answer takes numerical integration.
    kappa : float, optional
        How many measurements the prior of mu is worth. If only its centre is given, the prior is
        made wide enough to cover the data.
    shape : float, optional
        The shape of the variance's prior. If only its scale is given, 1.
    scale : float, optional
        The scale of the variance's prior. If only its shape is given, shape times the variance
        of the data.

    Returns
    -------
    pm.Model
        With `mu` and, unless sigma is given, `variance`.
    """
    if checks.none_given(data, weights):
        data = EXTRA_SLEEP
    (data,) = checks.repeated(weights, checks.numbers("data", data, ndim=1))
    if prior_sd is not None:
        checks.left_out("together with prior_sd", kappa=kappa)
        prior_sd = checks.positive("prior_sd", prior_sd)
    if kappa is not None:
        kappa = checks.positive("kappa", kappa)
    flat_mean = checks.none_given(prior_mean, prior_sd, kappa)
    flat_variance = checks.none_given(sigma, shape, scale)
    explain = priors.improper if flat_mean or flat_variance else priors.taken_from_data
    no_evidence = explain(
        prior_mean=prior_mean, kappa=prior_sd or kappa, scale=scale if sigma is None else sigma
    )

    if sigma is None:
        shape, scale, noise = _variance_prior(data, shape, scale)
    else:
        checks.left_out("when sigma is known", shape=shape, scale=scale)
        noise = sigma = checks.positive("sigma", sigma)
    if not flat_mean:
        average = data.mean() if len(data) else None
        prior_mean = checks.number(
            "prior_mean", (average or 0) if prior_mean is None else prior_mean
        )
        if checks.none_given(prior_sd, kappa):
            distance = 0 if average is None else abs(average - prior_mean)
            width = max(priors.WIDE * noise, REACH * distance)
            # A prior in units of sigma would count as one more measurement of the variance.
            prior_sd, kappa = (width, None) if flat_variance else (None, (noise / width) ** 2)
    elif not len(data):
        raise checks.InputError("data", "is empty, so mu needs a prior: give prior_mean and kappa")

    if flat_mean and flat_variance:
        model = reference_model(data)
    elif prior_mean is not None and kappa and shape and scale:
        model = conjugate_model(data, prior_mean, kappa, shape, scale)
    else:
        model = mixed_model(data, sigma, prior_mean, prior_sd, kappa, shape, scale)
    model.no_evidence, model.auxiliary = no_evidence, ["log_sigma"]
    return model


def _variance_prior(
    data: np.ndarray, shape: float | None, scale: float | None
) -> tuple[float | None, float | None, float]:
    """Return the shape and scale of the variance's prior, and a rough value of sigma."""
    varies = len(data) > 1 and np.ptp(data) > 0
    if scale is None and not varies:
        raise checks.InputError(
            "data", "has no spread to estimate the variance from: give sigma or scale"
        )
    freedom = max(len(data) - 1, 0)
    squares = len(data) * data.var() if varies else 0.0
    shape, scale = priors.variance_parameters(shape, scale, freedom, squares)
    variance = (squares + 2 * (scale or 0)) / (freedom + 2 * (shape or 0))
    return shape, scale, variance**0.5
