"""The shortest interval that holds a given probability."""

from typing import Any

import numpy as np

# The search tries this many lower tails at a time, then narrows to the best one's neighbours.
# That shrinks the range tenfold a round, to a millionth in the end.
_TRIES, _ROUNDS = 21, 6
# Among intervals whose widths differ by less than this share, the most central is taken.
_TIE = 1e-9
# Of the probability outside a run, this share is so far out that no shortest run reaches it.
_UNLISTED_SHARE = 1e-4


def shortest_interval(marginal: Any, prob: float) -> tuple[Any, Any]:
    """Search, for each element of a continuous marginal, over the probability left below it."""
    rest = 1 - prob
    steps = np.linspace(0, 1, _TRIES).reshape(-1, *(1,) * len(marginal.shape))
    start, stop = np.zeros(marginal.shape), np.full(marginal.shape, rest)
    for _ in range(_ROUNDS):
        tails = start + steps * (stop - start)
        ends = marginal.ppf(np.stack([tails, np.where(tails < rest, tails + prob, 1)]))
        widths = (ends[1] - ends[0]) * (1 + _TIE * np.abs(tails / rest - 0.5))
        best = np.nan_to_num(widths, nan=np.inf).argmin(axis=0)[None]
        start, stop = (
            np.take_along_axis(tails, np.clip(best + side, 0, _TRIES - 1), 0)[0] for side in (-1, 1)
        )
    low, high = (np.take_along_axis(end, best, 0)[0][()] for end in ends)
    return low, high


def shortest_run(marginal: Any, prob: float) -> tuple[Any, Any]:
    """Find the shortest run of one discrete number's values; of equals, the most probable."""
    states = marginal.states(_UNLISTED_SHARE * (1 - prob))
    before = np.append(0, marginal.pmf(states).cumsum())
    stops = np.searchsorted(before, before[:-1] + prob * (1 - _TIE))
    (starts,) = np.nonzero(stops < len(before))
    stops = stops[starts]
    best = np.lexsort([before[starts] - before[stops], states[stops - 1] - states[starts]])[0]
    return states[starts[best]], states[stops[best] - 1]
