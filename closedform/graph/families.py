"""PyMC's distributions as SciPy's, with the parameters in the order that the graph holds them.

A row serves the conjugate rules, the marginals and the draws. The model's own factors are always
evaluated through PyMC's log density (see `density.py`), so a distribution needs no row for that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pytensor.graph.basic import Variable
from scipy import special, stats

from closedform.graph.algebra import (
    cholesky,
    diagonal,
    log_determinant,
    solve_lower,
    square_root,
)
from closedform.graph.law import Law, WeightedLaws
from closedform.graph.point_mass import point_mass

INFINITY = float("inf")
LOG_TWO_PI = float(np.log(2 * np.pi))


@dataclass(frozen=True)
class Family:
    """A distribution.

    `support` gives the least and the greatest value from the parameters' expressions.
    `proper` is false where the density does not integrate to one.
    `has_probability_rows` is true where the last parameter lists the outcomes' probabilities.
    `has_geometric_tail` is true for an unbounded count whose probabilities have no gaps, and whose
    ratio P(k + 1) / P(k) rises by a factor of less than k / (k - 1) in all from any k on.
    `marginals` gives the laws of the single elements of a draw, where there is no one `law`.
    `core` counts the axes that belong to one draw: of each parameter, then of the value.
    """

    name: str
    law: Callable[..., Law] | None = None
    support: Callable[..., tuple[Any, Any]] = lambda *parameters: (-INFINITY, INFINITY)
    core: tuple[int, ...] = ()
    density: Callable[..., np.ndarray] | None = None
    sampler: Callable[..., np.ndarray] | None = None
    proper: bool = True
    has_probability_rows: bool = False
    has_geometric_tail: bool = False
    marginals: Callable[..., WeightedLaws] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A row holds lambdas, and is compared by identity, so it is pickled by its name.
        return _row_named, (self.name,)

    def element_laws(self, *parameters: np.ndarray) -> WeightedLaws | None:
        """The laws of the single elements of a draw, or None if they are not known."""
        if self.law is not None:
            return [(1.0, self.law(*parameters))]
        return None if self.marginals is None else self.marginals(*parameters)

    @property
    def value_ndim(self) -> int:
        """The number of axes of one draw: 0 for a Normal, 1 for a Dirichlet."""
        return self.core[-1] if self.core else 0

    def parameter_ndim(self, position: int) -> int:
        """The number of this parameter's last axes that belong to one draw."""
        return self.core[position] if self.core else 0

    def log_density(self, value: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        """As PyMC's: minus infinity for invalid parameters; NaN only if one of them is NaN."""
        if self.density is not None:
            result = self.density(value, *parameters)
        else:
            assert self.law is not None
            result = self.law(*parameters)("logpdf", value)
        if not self.core and self.law is not None and np.isnan(result).any():
            undefined = reduce(np.logical_or, map(np.isnan, parameters))
            return np.where(undefined, np.nan, np.where(np.isnan(result), -np.inf, result))
        return result

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], *parameters: np.ndarray
    ) -> np.ndarray:
        """Draw an array of this shape, against which the parameters broadcast."""
        if self.sampler is not None:
            return self.sampler(rng, shape, *parameters)
        assert self.law is not None
        return self.law(*parameters)("rvs", size=shape, random_state=rng)


def valid_rows(p: np.ndarray) -> np.ndarray:
    """Tell for each row of `p` whether it is a list of probabilities, within PyMC's tolerance."""
    return (np.abs(p.sum(axis=-1) - 1) <= 1.001e-5) & (p.min(axis=-1) >= 0)


def where_rows_are_valid(p: np.ndarray, result: np.ndarray) -> np.ndarray:
    """`result`, with NaN for each row of `p` that is not a list of probabilities.

    PyMC would silently rule out whatever leads to such a row. That is never what was meant.
    """
    return np.where(valid_rows(p), result, np.nan)


def _categorical(value: np.ndarray, p: np.ndarray) -> np.ndarray:
    inside = (value >= 0) & (value < p.shape[-1])
    picked = np.take_along_axis(p, np.where(inside, value, 0).astype(int)[..., None], -1)[..., 0]
    return where_rows_are_valid(p, np.log(picked * inside))


def log_multinomial_coefficient(counts: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The log of the number of orders in which `n` outcomes with these counts can come."""
    ways = special.gammaln(n + 1) - special.gammaln(counts + 1).sum(axis=-1)
    return np.where((counts.sum(axis=-1) == n) & (counts.min(axis=-1) >= 0), ways, -np.inf)


def _multinomial(value: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    return where_rows_are_valid(
        p, log_multinomial_coefficient(value, n) + special.xlogy(value, p).sum(axis=-1)
    )


def _dirichlet(value: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    alpha = np.broadcast_arrays(alpha, value)[0]
    terms = special.xlogy(alpha - 1, value) - special.gammaln(alpha)
    valid = (alpha.min(axis=-1) > 0) & (value.min(axis=-1) >= 0) & np.isclose(value.sum(-1), 1)
    return np.where(valid, terms.sum(axis=-1) + special.gammaln(alpha.sum(axis=-1)), -np.inf)


def _multivariate_normal(value: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    root = cholesky(covariance)
    distance = (solve_lower(root, (value - mean)[..., None]) ** 2).sum(axis=(-2, -1))
    return -0.5 * (distance + root.shape[-1] * LOG_TWO_PI) - log_determinant(root)


def _wishart(value: np.ndarray, degrees: np.ndarray, root: np.ndarray) -> np.ndarray:
    side, factor = root.shape[-1], cholesky(value)
    return (
        (degrees - side - 1) * log_determinant(factor)
        - 0.5 * (solve_lower(root, factor) ** 2).sum(axis=(-2, -1))
        - degrees * (side * np.log(2) / 2 + log_determinant(root))
        - special.multigammaln(degrees / 2, side)
    )


def _normal_marginals(mean: np.ndarray, covariance: np.ndarray) -> WeightedLaws:
    variance = diagonal(covariance)
    normal = Law(stats.norm, mean, np.sqrt(np.where(variance > 0, variance, 1)))
    return [(1.0 * (variance > 0), normal), (1.0 * (variance <= 0), Law(point_mass, mean))]


def _dirichlet_marginals(alpha: np.ndarray) -> WeightedLaws:
    return [(1.0, Law(stats.beta, alpha, alpha.sum(axis=-1, keepdims=True) - alpha))]


def _walk_marginals(mean: np.ndarray, sd: np.ndarray) -> WeightedLaws:
    return [(1.0, Law(stats.norm, mean.cumsum(axis=-1), np.sqrt((sd**2).cumsum(axis=-1))))]


def _sample_categorical(rng: np.random.Generator, shape: Any, p: np.ndarray) -> np.ndarray:
    edges = np.cumsum(p, axis=-1)
    return (rng.random((*shape, 1)) * edges[..., -1:] >= edges).sum(axis=-1)


def _sample_dirichlet(rng: np.random.Generator, shape: Any, alpha: np.ndarray) -> np.ndarray:
    # In logs, because Gamma draws with a tiny shape are all zero.
    return special.softmax(stats.loggamma.rvs(alpha, size=shape, random_state=rng), axis=-1)


def _sample_normal(rng: np.random.Generator, shape: Any, mean: Any, covariance: Any) -> np.ndarray:
    return mean + (square_root(covariance) @ rng.standard_normal((*shape, 1)))[..., 0]


def _sample_wishart(rng: np.random.Generator, shape: Any, degrees: Any, root: Any) -> np.ndarray:
    """Bartlett's decomposition; SciPy's sampler takes one scale matrix at a time."""
    side = np.arange(shape[-1])
    lower = np.tril(rng.standard_normal(shape), -1)
    lower[..., side, side] = np.sqrt(rng.chisquare(degrees[..., None] - side, shape[:-1]))
    return (root @ lower) @ (root @ lower).mT


def _scipy(distribution: Any) -> Callable[..., Law]:
    return lambda *parameters: Law(distribution, *parameters)


def _scaled(distribution: Any) -> Callable[..., Law]:
    """For parameters that end with a scale, where SciPy expects a location first."""
    return lambda *parameters: Law(distribution, *parameters[:-1], 0, parameters[-1])


def _positive(*parameters: Any) -> tuple[float, float]:
    return 0.0, INFINITY


def _unit(*parameters: Any) -> tuple[float, float]:
    return 0.0, 1.0


def _up_to_n(n: Any, *others: Any) -> tuple[float, Any]:
    return 0.0, n


def _between(low: Any, high: Any) -> tuple[Any, Any]:
    return low, high


# By the class name of PyMC's operation and the number of its parameters.
FAMILIES: dict[tuple[str, int], Family] = {
    ("FlatRV", 0): Family("Flat", density=lambda x: np.zeros(x.shape), proper=False),
    ("HalfFlatRV", 0): Family(
        "HalfFlat", None, _positive, density=lambda x: np.log(1.0 * (x > 0)), proper=False
    ),
    ("NormalRV", 2): Family("Normal", _scipy(stats.norm)),
    ("BetaRV", 2): Family("Beta", _scipy(stats.beta), _unit),
    ("UniformRV", 2): Family("Uniform", lambda a, b: Law(stats.uniform, a, b - a), _between),
    ("GammaRV", 2): Family("Gamma", _scaled(stats.gamma), _positive),
    ("InvGammaRV", 2): Family("InverseGamma", _scaled(stats.invgamma), _positive),
    ("ExponentialRV", 1): Family("Exponential", _scaled(stats.expon), _positive),
    ("ParetoRV", 2): Family(
        "Pareto", _scaled(stats.pareto), lambda shape, least: (least, INFINITY)
    ),
    ("HalfNormalRV", 2): Family(
        "HalfNormal", _scipy(stats.halfnorm), lambda start, sd: (start, INFINITY)
    ),
    ("HalfCauchyRV", 1): Family("HalfCauchy", _scaled(stats.halfcauchy), _positive),
    ("WeibullBetaRV", 2): Family("Weibull", _scaled(stats.weibull_min), _positive),
    ("CauchyRV", 2): Family("Cauchy", _scipy(stats.cauchy)),
    ("LaplaceRV", 2): Family("Laplace", _scipy(stats.laplace)),
    ("LogisticRV", 2): Family("Logistic", _scipy(stats.logistic)),
    ("StudentTRV", 3): Family("StudentT", _scipy(stats.t)),
    ("LogNormalRV", 2): Family(
        "LogNormal", lambda mu, sigma: Law(stats.lognorm, sigma, 0, np.exp(mu)), _positive
    ),
    ("BernoulliRV", 1): Family("Bernoulli", _scipy(stats.bernoulli), _unit),
    ("BinomialRV", 2): Family("Binomial", _scipy(stats.binom), _up_to_n),
    ("GeometricRV", 1): Family(
        "Geometric", _scipy(stats.geom), lambda p: (1.0, INFINITY), has_geometric_tail=True
    ),
    ("NegBinomialRV", 2): Family(
        "NegativeBinomial", _scipy(stats.nbinom), _positive, has_geometric_tail=True
    ),
    ("PoissonRV", 1): Family("Poisson", _scipy(stats.poisson), _positive, has_geometric_tail=True),
    ("BetaBinomialRV", 3): Family("BetaBinomial", _scipy(stats.betabinom), _up_to_n),
    ("HyperGeometricRV", 3): Family(
        "HyperGeometric",
        lambda good, bad, n: Law(stats.hypergeom, good + bad, good, n),
        lambda good, bad, n: (0.0, n),
    ),
    ("DiscreteUniformRV", 2): Family(
        "DiscreteUniform", lambda low, high: Law(stats.randint, low, high + 1), _between
    ),
    ("DiracDeltaRV", 1): Family(
        "DiracDelta", lambda c: Law(stats.randint, c, c + 1), lambda c: (c, c)
    ),
    ("CategoricalRV", 1): Family(
        "Categorical",
        None,
        lambda p: (0.0, p.shape[-1] - 1),
        (1, 0),
        _categorical,
        _sample_categorical,
        has_probability_rows=True,
    ),
    ("MultinomialRV", 2): Family(
        "Multinomial",
        None,
        lambda n, p: (0.0, n[..., None]),
        (0, 1, 1),
        _multinomial,
        lambda rng, shape, n, p: rng.multinomial(n, p / p.sum(-1, keepdims=True), shape[:-1]),
        has_probability_rows=True,
        marginals=lambda n, p: [(1.0, Law(stats.binom, n[..., None], p))],
    ),
    ("DirichletRV", 1): Family(
        "Dirichlet",
        None,
        _unit,
        (1, 1),
        _dirichlet,
        _sample_dirichlet,
        marginals=_dirichlet_marginals,
    ),
    ("MvNormalRV", 2): Family(
        "MvNormal",
        core=(1, 2, 1),
        density=_multivariate_normal,
        sampler=_sample_normal,
        marginals=_normal_marginals,
    ),
    ("WishartRV", 2): Family("Wishart", core=(0, 2, 2), density=_wishart, sampler=_sample_wishart),
}

BY_NAME = {family.name: family for family in FAMILIES.values()}
_OPERATIONS = {name for name, _ in FAMILIES}
# An intrinsic autoregression has no row, and leaves its overall level flat.
IMPROPER_OPERATIONS = {name for (name, _), row in FAMILIES.items() if not row.proper} | {"ICARRV"}


def family_of(variable: Variable) -> tuple[Family | None, list[Variable]]:
    """A random variable's row and the expressions of its parameters; None if it has no row."""
    op = variable.owner.op
    name = type(op).__name__
    if name not in _OPERATIONS or not type(op).__module__.startswith(("pymc.", "pytensor.")):
        return None, []
    if name == "DiracDeltaRV" and variable.type.dtype.startswith("float"):
        return None, []
    parameters = list(op.dist_params(variable.owner))
    return FAMILIES.get((name, len(parameters))), parameters


# A random walk, by the mean and sd of its first value and of each step.
RANDOM_WALK = Family(
    "RandomWalk",
    core=(1, 1, 1),
    density=lambda x, mean, sd: (
        BY_NAME["Normal"].log_density(np.diff(x, prepend=0), mean, sd).sum(axis=-1)
    ),
    sampler=lambda rng, shape, mean, sd: np.cumsum(rng.normal(mean, sd, shape), axis=-1),
    marginals=_walk_marginals,
)


def innovations(x: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Take from each value of a series its earlier ones, weighted by `lags`, latest first."""
    order = lags.shape[-1]
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(order, 0)])
    earlier = sliding_window_view(padded, order, axis=-1)[..., :-1, ::-1]
    return x - (lags * earlier).sum(axis=-1)


def _sample_autoregression(
    rng: np.random.Generator, shape: Any, mean: Any, sd: Any, lags: Any
) -> np.ndarray:
    x = rng.normal(mean, sd, shape)
    for t in range(shape[-1]):
        earlier = x[..., max(t - lags.shape[-1], 0) : t][..., ::-1]
        x[..., t] += (lags[..., t, : earlier.shape[-1]] * earlier).sum(axis=-1)
    return x


# A series whose values are Normal about a mean plus weighted earlier values, as in `pm.AR`.
AUTOREGRESSION = Family(
    "AR",
    core=(1, 1, 2, 1),
    density=lambda x, mean, sd, lags: (
        BY_NAME["Normal"].log_density(innovations(x, lags), mean, sd).sum(axis=-1)
    ),
    sampler=_sample_autoregression,
)

# For these two the only parameter is the log density itself, as an expression.
OTHER = Family("other", density=lambda value, log_density: log_density)
POTENTIAL = Family("Potential", density=lambda value, log_density: log_density)


def _row_named(name: str) -> Family:
    rows = (*BY_NAME.values(), RANDOM_WALK, AUTOREGRESSION, OTHER, POTENTIAL)
    return next(row for row in rows if row.name == name)
