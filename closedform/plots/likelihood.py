"""The likelihood of one continuous number, read off as its posterior over its prior."""

from typing import Any

import numpy as np

# The peak is sought up to sinh(8), some 1,500, of the posterior's widths away.
_OFFSETS = np.sinh(np.linspace(-8, 8, 801))
# A numerical marginal's density can be trusted between these quantiles.
_TRUSTED = np.array([1e-6, 1 - 1e-6])
# The likelihood's bulk is where its log is within this of the peak: three sds of a Normal.
_BULK = 4.5
# A log likelihood that varies by less than this is flat but for rounding or integration.
_FLAT = 1e-3


class Likelihood:
    """The likelihood as a share of its own highest value, with other unknowns averaged out.

    Attributes
    ----------
    is_known : bool
        False if there are no data, or if the peak lies where the densities are not known.
    bulk : ndarray
        The ends of the range in which the likelihood is high. It is empty if that range is endless.
    """

    def __init__(self, posterior: Any, prior: Any) -> None:
        self._posterior, self._prior = posterior, prior
        low, middle, high = posterior.ppf(np.array([0.16, 0.5, 0.84]))
        grid = middle + (high - low) / 2 * _OFFSETS
        support = np.array(posterior.support(), dtype=float)
        start, stop = posterior.ppf(_TRUSTED) if posterior.error else support
        grid = grid[(grid > start) & (grid < stop)]
        logs = self._log(grid)
        grid, logs = grid[np.isfinite(logs)], logs[np.isfinite(logs)]
        self.is_known, self.bulk = len(logs) > 1 and np.ptp(logs) > _FLAT, np.zeros(0)
        if not self.is_known:
            return
        self._peak = logs.max()
        # Whether the search ran into an end of the support, on each side.
        is_closed = np.abs(grid[[0, -1]] - support) < high - low
        if np.any((logs[[0, -1]] == self._peak) & ~is_closed):
            self.is_known = not posterior.error
        is_high = logs > self._peak - _BULK
        if not np.any(is_high[[0, -1]] & ~is_closed):
            self.bulk = grid[is_high][[0, -1]]

    def _log(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self._posterior.logpdf(x) - self._prior.logpdf(x)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The heights at x, from 0 to 1; NaN where the prior is zero."""
        return np.exp(np.minimum(self._log(x) - self._peak, 0))
