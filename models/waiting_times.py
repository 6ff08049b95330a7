"""The rate of events, from the waits between them."""

import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models import priors

# Hours between failures of one Boeing 720's air conditioning (Proschan, Technometrics 5, 1963).
HOURS = (3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487)


def build_model(waits: ArrayLike, shape: float, rate: float) -> pm.Model:
    """Return the Gamma-Exponential model of the waits."""
    with pm.Model() as model:
        events_per_unit = pm.Gamma("rate", shape, rate)
        pm.Exponential("waits", events_per_unit, observed=waits)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data
    waits = HOURS

    # The prior
    shape, rate = 1, 100
    return build_model(waits, shape, rate)


def waiting_times(
    waits: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    shape: float | None = None,
    rate: float | None = None,
) -> pm.Model:
    """A rate of events from waits: rate ~ Gamma(shape, rate), waits ~ Exponential(rate).

    With no data: twelve waits, in hours, between failures of an aircraft's air conditioning.

    Parameters
    ----------
    waits : array_like
        The times between events.
    weights : array_like, optional
        How often each wait was seen, for a frequency table.
    shape : float, optional
        The Gamma prior's shape, which counts like events seen before. By default 1.
    rate : float, optional
        The Gamma prior's rate (not its scale), which counts like time waited before. By default
        a tenth of the mean wait, which is nearly flat in any unit. With a shape above 1, the rate
        that centres the prior on the data.

    Returns
    -------
    pm.Model
        With `rate`, in events per unit of time.
    """
    if checks.none_given(waits, weights):
        waits = HOURS
    waits = checks.numbers("waits", waits, ndim=1)
    checks.require("waits", waits, waits >= 0, "must be zero or more")
    (waits,) = checks.repeated(weights, waits)
    if rate is None and len(waits) and not waits.any():
        raise checks.InputError("waits", "has no time to scale the default prior by: give rate")
    no_evidence = priors.taken_from_data(rate=rate)
    shape, rate = priors.gamma_parameters(shape, rate, len(waits), waits.sum(), widen=priors.WIDE)
    model = build_model(waits, shape, rate)
    model.no_evidence = no_evidence
    return model
