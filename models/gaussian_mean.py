"""The mean of Gaussian measurements, with known or unknown variance."""

import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks

# Hours of sleep that ten patients gained with one drug over another
# (Student, The probable error of a mean, Biometrika 6, 1908).
EXTRA_SLEEP = (1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4)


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
    """A Gaussian's mean: mu ~ Normal(prior_mean, sigma / sqrt(kappa)), data ~ Normal(mu, sigma).

    Unless sigma is given, its square is unknown: variance ~ InverseGamma(shape, scale).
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
        The centre of the prior of mu. By default the mean of the data.
    prior_sd : float, optional
        The prior standard deviation of mu, in place of sigma / sqrt(kappa). With an unknown
        variance this prior is not conjugate, and the exact answer takes numerical integration.
    kappa : float, optional
        How many measurements the prior of mu is worth. By default 0.01.
    shape : float, optional
        The shape of the variance's prior. By default 1.
    scale : float, optional
        The scale of the variance's prior. By default shape times the variance of the data.

    Returns
    -------
    pm.Model
        With `mu` and, unless sigma is given, `variance`.
    """
    if checks.none_given(data, weights):
        data = EXTRA_SLEEP
    (data,) = checks.repeated(weights, checks.numbers("data", data, ndim=1))
    if prior_mean is None:
        prior_mean = data.mean() if len(data) else 0
    prior_mean = checks.number("prior_mean", prior_mean)
    if prior_sd is not None:
        checks.left_out("together with prior_sd", kappa=kappa)
        prior_sd = checks.positive("prior_sd", prior_sd)
    kappa = checks.positive("kappa", 0.01 if kappa is None else kappa)
    if sigma is None:
        shape = checks.positive("shape", 1 if shape is None else shape)
        if scale is None:
            scale = shape * checks.spread("data", data, "sigma or scale") ** 2
        scale = checks.positive("scale", scale)
    else:
        checks.left_out("when sigma is known", shape=shape, scale=scale)
        sigma = checks.positive("sigma", sigma)

    with pm.Model() as model:
        noise = sigma or pm.math.sqrt(pm.InverseGamma("variance", shape, scale))
        mu = pm.Normal("mu", prior_mean, prior_sd or noise / kappa**0.5)
        pm.Normal("data", mu, noise, observed=data)
    return model
