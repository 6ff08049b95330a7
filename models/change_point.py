"""When did a rate of events change?"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from closedform import checks
from models import priors
from models.columns import Times

# British coal-mine explosions that killed ten or more, one digit a year from 1851 to 1962
# (Jarrett 1979, as counted by Carlin, Gelfand and Smith, Applied Statistics 41, 1992).
YEARS = tuple(range(1851, 1963))
DISASTERS = tuple(
    int(digit)
    for digit in "45410434063340263354531441553425223421322111130010110031"
    "03220111010100021000110233112111124200014000100000100101"
)
# The exact answer holds a rate for every period at every possible change.
MAX_ROWS = 2_000


def build_model(
    counts: ArrayLike, period: np.ndarray, times: np.ndarray, shape: float, rate: float
) -> pm.Model:
    """Return the model in which the rate changes before period number `switch`."""
    with pm.Model() as model:
        switch = pm.DiscreteUniform("switch", 1, len(times) - 1)
        early = pm.Gamma("early_rate", shape, rate)
        late = pm.Gamma("late_rate", shape, rate)
        pm.Poisson("counts", pm.math.switch(period < switch, early, late), observed=counts)
        pm.Deterministic("change_time", pt.constant(times)[switch])
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data, and the number of the period that each count belongs to
    counts, times = DISASTERS, np.array(YEARS)
    period = np.arange(len(counts))

    # The prior of both rates
    shape, rate = 1, 0.5
    return build_model(counts, period, times, shape, rate)


def change_point(
    counts: ArrayLike | None = None,
    times: Times | None = None,
    events: Times | None = None,
    *,
    shape: float | None = None,
    rate: float | None = None,
) -> pm.Model:
    """A rate that changes once: counts ~ Poisson(early_rate before the change, then late_rate).

    Both rates ~ Gamma(shape, rate), and the change is equally likely between any two periods.
    With no data: British coal-mining disasters in each year from 1851 to 1962.

    Parameters
    ----------
    counts : array_like
        The number of events in each period. Periods are equally long.
    times : array_like, optional
        The time of each count, such as its year, in any order. By default 0, 1, 2 and so on.
    events : array_like, optional
        The time of each single event, in place of counts and times. Events are counted per whole
        unit of time, so 1851.2 falls in 1851.
    shape : float, optional
        The shape of both rates' Gamma prior. By default 1.
    rate : float, optional
        The rate (not the scale) of that prior. By default shape over the mean count.

    Returns
    -------
    pm.Model
        With `early_rate`, `late_rate`, `switch` (the number of periods before the change) and
        `change_time` (the time of the first period after it).
    """
    if checks.none_given(counts, times, events):
        counts, times = DISASTERS, YEARS
    if events is not None:
        checks.left_out("together with events", counts=counts, times=times)
        events = np.floor(checks.numbers("events", events, ndim=1))
        span = int(np.ptp(events)) + 1 if len(events) else 0
        checks.sized("events", span, "whole units of time", least=2, most=MAX_ROWS)
        counts = np.bincount((events - events.min()).astype(int))
        times = events.min() + np.arange(span)
    counts = checks.counts("counts", counts, ndim=1)
    checks.sized("counts", len(counts), "rows", least=2, most=MAX_ROWS)
    times = checks.numbers("times", range(len(counts)) if times is None else times, ndim=1)
    times = checks.one_each("times", times, len(counts), "count")
    times, period = np.unique(times, return_inverse=True)
    checks.sized("times", len(times), "different values", least=2)
    no_evidence = priors.taken_from_data(rate=rate)
    shape, rate = priors.gamma_parameters(shape, rate, counts.sum(), len(counts))
    model = build_model(counts, period, times, shape, rate)
    model.no_evidence = no_evidence
    model.auxiliary = ["switch"]  # change_time says the same, so the command prints only that
    model.time_variable = "change_time"  # which the command gives as a date, if times are dates
    return model
