"""The rate of events, from counts."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models import priors

# Deaths by horse kick in 200 corps-years of the Prussian army, and how often each number was seen
# (von Bortkiewicz, Das Gesetz der kleinen Zahlen, 1898).
DEATHS = (0, 1, 2, 3, 4)
CORPS_YEARS = (109, 65, 22, 3, 1)


def build_model(counts: ArrayLike, exposure: ArrayLike, shape: float, rate: float) -> pm.Model:
    """Return the Gamma-Poisson model of the counts."""
    with pm.Model() as model:
        events_per_unit = pm.Gamma("rate", shape, rate)
        pm.Poisson("counts", events_per_unit * exposure, observed=counts)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: each count, and the exposure that it was seen in
    counts = np.repeat(DEATHS, CORPS_YEARS)
    exposure = 1

    # The prior
    shape, rate = 1, 1
    return build_model(counts, exposure, shape, rate)


def poisson_rate(
    counts: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    shape: float | None = None,
    rate: float | None = None,
) -> pm.Model:
    """A rate of events: rate ~ Gamma(shape, rate), counts ~ Poisson(rate * exposure).

    With no data: deaths by horse kick in 200 corps-years.

    Parameters
    ----------
    counts : array_like
        The number of events in each row.
    exposure : float or array_like, optional
        The time, area or population that was watched, for all rows or for each. By default 1.
    weights : array_like, optional
        How often each row was seen, for a frequency table.
    shape : float, optional
        The Gamma prior's shape, which counts like events seen before. By default 1.
    rate : float, optional
        The Gamma prior's rate (not its scale), which counts like exposure seen before. By default
        a tenth of the exposure per event, which is nearly flat in any unit. With a shape above 1,
        the rate that centres the prior on the data.

    Returns
    -------
    pm.Model
        With `rate`, in events per unit of exposure.
    """
    if checks.none_given(counts, exposure, weights):
        counts, weights = DEATHS, CORPS_YEARS
    counts = checks.counts("counts", counts, ndim=1)
    exposure = checks.positive("exposure", 1 if exposure is None else exposure, ndim=1)
    exposure = checks.one_each("exposure", exposure, len(counts), "count", shared=True)
    counts, exposure = checks.repeated(weights, counts, exposure)
    no_evidence = priors.taken_from_data(rate=rate)
    shape, rate = priors.gamma_parameters(
        shape, rate, counts.sum(), exposure.sum(), widen=priors.WIDE
    )
    model = build_model(counts, exposure, shape, rate)
    model.no_evidence = no_evidence
    return model
