"""What the factories do about the parameters of a prior that were left out."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from closedform import checks
from models.predictors import Design

# A prior that is meant to say little is this many times as wide as the data suggest.
WIDE = 10
# A default contradicts the data if the prior gives less probability than this to data as extreme:
# the prior predictive p-value (Box 1980). It is small so that ordinary luck is not refused.
CONFLICT = 1e-3
# The prior sd of the change in log odds or log rate when a predictor moves by its own sd. It is
# rstanarm's default, and allows for factors of up to about 100.
SLOPE_SD = 2.5


def taken_from_data(**arguments: object) -> str | None:
    """Return why there is no evidence if any of these arguments was left to the data, or None.

    The evidence is the probability that the prior gave to the data. That means nothing if the
    prior has already seen them. A factory keeps the result in ``model.no_evidence``.
    """
    return _reason("the prior was taken from the data", arguments)


def improper(**arguments: object) -> str | None:
    """Return why there is no evidence if any of these arguments was left flat, or None."""
    return _reason("the reference prior is improper", arguments)


def _reason(cause: str, arguments: dict[str, object]) -> str | None:
    lacking = [name for name, value in arguments.items() if value is None]
    if not lacking:
        return None
    return f"{cause}; give " + " and ".join(filter(None, [", ".join(lacking[:-1]), lacking[-1]]))


def gamma_parameters(
    shape: float | None,
    rate: float | None,
    events: float,
    exposure: float,
    *,
    rate_name: str = "rate",
    widen: float = 1,
) -> tuple[float, float]:
    """Return a Gamma prior's shape and rate, filled in so that neither contradicts the data.

    The data would add `events` to the shape and `exposure` to the rate. A missing rate puts the
    prior's mean at events / exposure, or `widen` times as high if the shape is at most 1. A missing
    shape is 1, and is asked for if the given rate then makes the data all but impossible.
    """
    given_shape = shape is not None
    shape = checks.positive("shape", shape) if given_shape else 1.0
    if rate is None:
        prior_mean = (events or 1) / (exposure or 1) * (widen if shape <= 1 else 1)
        return shape, shape / prior_mean
    rate = checks.positive(rate_name, rate)
    # With a shape of 1, this is the prior probability of so many events or more.
    if not given_shape and exposure and (exposure / (exposure + rate)) ** events < CONFLICT:
        raise checks.InputError(
            rate_name, f"of {rate:g} contradicts the data if the shape is 1: give shape as well"
        )
    return shape, rate


def variance_parameters(
    shape: float | None, scale: float | None, freedom: int, squares: float
) -> tuple[float, float] | tuple[None, None]:
    """Return the shape and scale of a variance's InverseGamma prior, or None for the reference one.

    `squares` is the sum of the squared residuals, which have `freedom` degrees of freedom.
    """
    if shape is None and scale is None:
        return None, None
    return gamma_parameters(shape, scale, freedom / 2, squares / 2, rate_name="scale")


def coefficients(
    design: Design, mean: ArrayLike | None, sd: ArrayLike | None, level_sd: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a centre for x, and the Normal priors' means and sds for the level there and slopes.

    A prior that is given is for the intercept, so its centre is 0. The default looks at the
    predictors but never at the response, so the model still has an evidence.
    """
    x, size = design.matrix, 1 + len(design.names)
    checks.sized("y", len(x), "rows", least=1)
    if sd is not None:
        means = checks.numbers("prior_mean", 0 if mean is None else mean, ndim=1)
        sds = checks.positive("prior_sd", sd, ndim=1)
        return (
            np.zeros(size - 1),
            checks.one_each("prior_mean", means, size, "coefficient", shared=True),
            checks.one_each("prior_sd", sds, size, "coefficient", shared=True),
        )
    if mean is not None:
        raise checks.InputError("prior_mean", "is only half of a prior: give prior_sd as well")
    if not (ranges := np.ptp(x, axis=0)).all():
        problem = f"has a column, {design.names[ranges.argmin()]}, that is constant"
        raise checks.InputError("x", f"{problem}: leave it out, or give prior_sd")
    return x.mean(axis=0), np.zeros(size), np.append(level_sd, SLOPE_SD / x.std(axis=0))


def unknown_sd(shape: float | None, scale: float | None) -> TensorVariable:
    """Add `variance` to the open model and return its square root.

    Its prior is InverseGamma(shape, scale), or without those the reference prior 1 / variance.
    """
    if scale is not None:
        return pm.math.sqrt(pm.InverseGamma("variance", shape, scale))
    sigma = pm.math.exp(pm.Flat("log_sigma"))
    pm.Deterministic("variance", sigma**2)
    return sigma
