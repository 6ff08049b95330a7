"""The predictive of a wait for n successes, whose chance has a Beta distribution."""

from typing import Any

import numpy as np
from scipy import stats


class _BetaNegativeBinomial(type(stats.betanbinom)):  # type: ignore[misc]
    """SciPy's distribution, with a CDF that need not add up a heavy tail term by term."""

    def _sf(self, k: Any, n: Any, a: Any, b: Any) -> np.ndarray:
        # There are more than k failures if the first n + k trials hold fewer than n successes.
        return stats.betabinom.cdf(n - 1, n + np.floor(k), a, b)

    def _cdf(self, k: Any, n: Any, a: Any, b: Any) -> np.ndarray:
        return 1 - self._sf(k, n, a, b)


beta_negative_binomial = _BetaNegativeBinomial(name="betanbinom")
