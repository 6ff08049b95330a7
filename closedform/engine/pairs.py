"""The conjugate pairs: one row for each way that a likelihood can use a parameter.

A row reduces the likelihood of one observation y to `first`, `second` and a `constant`:

    Beta, parameter p          constant + first * log(p) + second * log(1 - p)
    Gamma, r = parameter**power    constant + first * log(r) - second * r

A Gamma row also serves an InverseGamma prior on 1 / r, a flat prior on log(r), and any known
multiple of r. The Normal likelihood has no row, since the Gaussian block covers its precision.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln, xlogy

from closedform.engine.marginals.waiting import beta_negative_binomial
from closedform.graph.law import Law


@dataclass(frozen=True)
class Pair:
    """One way in which a likelihood can use a parameter with a conjugate prior.

    Attributes
    ----------
    prior : str
        "Beta" or "Gamma".
    likelihood : str
        The family's name, as in `graph/families.py`.
    position : int
        Where the parameter stands among those that PyMC's graph holds.
    statistics : callable
        From y and the other parameters, gives first, second and the constant.
    predictive : callable, optional
        From the posterior's two parameters and the same others, gives a new observation's law.
    power : float
        For a Gamma row, the power of the parameter that is the rate r.
    possible : callable, optional
        From y and the other parameters, tells where PyMC's density is not zero. It is needed only
        where that differs from the support of SciPy's distribution.
    """

    prior: str
    likelihood: str
    position: int
    statistics: Callable[..., tuple[Any, Any, Any]]
    predictive: Callable[..., Law] | None = None
    power: float = 1.0
    possible: Callable[..., np.ndarray] | None = None


def _log_ways(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return gammaln(first + second + 1) - gammaln(first + 1) - gammaln(second + 1)


PAIRS = [
    Pair(
        "Beta",
        "Bernoulli",
        position=0,
        statistics=lambda y: (y, 1 - y, 0),
        predictive=lambda a, b: Law(stats.bernoulli, a / (a + b)),
    ),
    Pair(
        "Beta",
        "Binomial",
        position=1,
        statistics=lambda y, n: (y, n - y, _log_ways(y, n - y)),
        predictive=lambda a, b, n: Law(stats.betabinom, n, a, b),
        # PyMC, unlike SciPy, takes a number of trials that is not whole.
        possible=lambda y, n: (y >= 0) & (y <= n),
    ),
    Pair(
        "Beta",
        "Geometric",
        position=0,
        statistics=lambda y: (1, y - 1, 0),
        predictive=lambda a, b: Law(beta_negative_binomial, 1, a, b, 1),
    ),
    Pair(
        "Beta",
        "NegativeBinomial",
        position=1,
        statistics=lambda y, n: (n, y, _log_ways(y, n - 1)),
        predictive=lambda a, b, n: Law(beta_negative_binomial, n, a, b),
    ),
    Pair(
        "Gamma",
        "Poisson",
        position=0,
        statistics=lambda y: (y, 1, -gammaln(y + 1)),
        predictive=lambda a, b: Law(stats.nbinom, a, b / (b + 1)),
    ),
    Pair(
        "Gamma",
        "Exponential",
        position=0,
        power=-1,
        statistics=lambda y: (1, y, 0),
        predictive=lambda a, b: Law(stats.lomax, a, 0, b),
    ),
    Pair(
        "Gamma",
        "Gamma",
        position=1,
        power=-1,
        statistics=lambda y, k: (k, y, xlogy(k - 1, y) - gammaln(k)),
        predictive=lambda a, b, k: Law(stats.betaprime, k, a, 0, b),
    ),
    Pair(
        "Gamma",
        "InverseGamma",
        position=1,
        statistics=lambda y, k: (k, 1 / y, -(k + 1) * np.log(y) - gammaln(k)),
        predictive=lambda a, b, k: Law(stats.betaprime, a, k, 0, 1 / b),
    ),
    Pair(
        "Gamma",
        "Laplace",
        position=1,
        power=-1,
        statistics=lambda y, centre: (1, np.abs(y - centre), -np.log(2)),
    ),
    Pair(
        "Gamma",
        "Pareto",
        position=0,
        statistics=lambda y, least: (1, np.log(y / least), -np.log(y)),
    ),
]
