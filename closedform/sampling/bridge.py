"""Bridge sampling: a density's integral, from its own draws and those of a normalised proposal."""

import numpy as np
from arviz_stats.base import array_stats
from scipy import optimize, special

# The answer is looked for this far, in logs, around the median ratio. Past it, floats underflow.
SEARCH_WIDTH = 500


def bridge(held: np.ndarray, proposed: np.ndarray) -> tuple[float, float]:
    """Return the log of the integral and its standard error, or NaNs if the two do not overlap.

    `held` is log(density / proposal) at the density's draws, as (chain, draw), and `proposed` is
    the same at independent draws of the proposal. The estimate is Meng and Wong's (1996) optimal
    bridge, and its error Frühwirth-Schnatter's (2004), which allows for autocorrelation.
    """
    odds = np.log(held.size / proposed.size)

    def crossings(log_integral: float) -> tuple[np.ndarray, np.ndarray]:
        """For each draw, the probability that it would be credited to the other sample."""
        shift = odds - log_integral
        return special.expit(-held - shift), special.expit(proposed + shift)

    def imbalance(log_integral: float) -> float:
        first, second = crossings(log_integral)
        return first.sum() - second.sum()

    low, high = np.median(held) + np.array([-SEARCH_WIDTH, SEARCH_WIDTH])
    if not imbalance(low) < 0 < imbalance(high):
        return np.nan, np.nan
    log_integral = optimize.brentq(imbalance, low, high)
    first, second = crossings(log_integral)
    variance = first.var() / first.mean() ** 2 / array_stats.ess(first, method="mean")
    variance += second.var() / second.mean() ** 2 / second.size
    return float(log_integral), float(np.sqrt(variance))
