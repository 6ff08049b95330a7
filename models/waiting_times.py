"""The rate of events, from the waits between them."""

import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks

# Hours between failures of one Boeing 720's air conditioning (Proschan, Technometrics 5, 1963).
HOURS = (3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487)


def waiting_times(
    waits: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    shape: float = 1,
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
    shape : float
        The Gamma prior's shape, which counts like events seen before.
    rate : float, optional
        The Gamma prior's rate (not its scale), which counts like time waited before. By default
        a tenth of the mean wait, which is nearly flat in any unit.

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
    if rate is None:
        rate = 0.1 * (waits.sum() or 1) / (len(waits) or 1)
    shape, rate = checks.positive("shape", shape), checks.positive("rate", rate)

    with pm.Model() as model:
        events_per_unit = pm.Gamma("rate", shape, rate)
        pm.Exponential("waits", events_per_unit, observed=waits)
    return model
