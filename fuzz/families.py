"""The distributions that random programs are written with.

A row is a call with slots. A slot such as `{positive}` is filled with a constant or with an
expression whose values are of that kind. PolyaGamma, which needs another package, has no row.
"""

# One distribution to a line reads better than lines folded to the usual width.
# ruff: noqa: E501

from dataclasses import dataclass
from math import inf, pi
from string import Formatter


@dataclass(frozen=True)
class Domain:
    """The values that a variable can take: an interval, or the whole numbers in one."""

    low: float
    high: float
    discrete: bool = False


@dataclass(frozen=True)
class Row:
    """One way to write a distribution.

    `weight` says how often students write it. `roles` says whether it can be a prior, a likelihood
    or both.
    """

    family: str
    arguments: str
    domain: Domain
    weight: float = 1
    roles: tuple[str, ...] = ("prior", "likelihood")

    @property
    def slots(self) -> list[str]:
        """The kind of each slot, in order."""
        return [kind for _, kind, _, _ in Formatter().parse(self.arguments) if kind]

    def filled(self, texts: list[str]) -> str:
        """The arguments, with these texts in the slots."""
        remaining = iter(texts)
        pieces = Formatter().parse(self.arguments)
        return "".join(text + (next(remaining) if kind else "") for text, kind, _, _ in pieces)


def whole(low: float, high: float = inf) -> Domain:
    """The whole numbers from `low` to `high`."""
    return Domain(low, high, discrete=True)


REAL, POSITIVE, UNIT = Domain(-inf, inf), Domain(0, inf), Domain(0, 1)
PRIOR, LIKELIHOOD = ("prior",), ("likelihood",)

# fmt: off
CONTINUOUS = [
    Row("Normal", "{real}, {positive}", REAL, 16),
    Row("Normal", "mu={real}, tau={positive}", REAL, 3),
    Row("Normal", "{real}, pt.sqrt({positive})", REAL, 2),
    Row("Normal", "0, 100", REAL, 2, PRIOR),
    Row("Laplace", "{real}, {positive}", REAL, 4),
    Row("StudentT", "nu=4, mu={real}, sigma={positive}", REAL, 2),
    Row("StudentT", "nu={positive}, mu={real}, sigma=1", REAL),
    Row("Cauchy", "{real}, {positive}", REAL, 2),
    Row("Logistic", "{real}, {positive}", REAL),
    Row("Gumbel", "{real}, {positive}", REAL),
    Row("Moyal", "{real}, {positive}", REAL),
    Row("SkewNormal", "mu={real}, sigma={positive}, alpha={real}", REAL),
    Row("SkewStudentT", "a=3, b=4, mu={real}, sigma={positive}", REAL),
    Row("ExGaussian", "mu={real}, sigma=1, nu=2", REAL),
    Row("AsymmetricLaplace", "kappa={positive}, b={positive}, mu={real}", REAL),
    Row("Flat", "", REAL, 1, PRIOR),
    Row("HalfFlat", "", POSITIVE, 0.5, PRIOR),
    Row("Gamma", "{positive}, {positive}", POSITIVE, 7),
    Row("Gamma", "mu={positive}, sigma=1.5", POSITIVE),
    Row("Exponential", "{positive}", POSITIVE, 6),
    Row("Exponential", "scale={positive}", POSITIVE),
    Row("InverseGamma", "{positive}, {positive}", POSITIVE, 2),
    Row("HalfNormal", "{positive}", POSITIVE, 4),
    Row("HalfCauchy", "{positive}", POSITIVE, 2),
    Row("HalfStudentT", "nu=5, sigma={positive}", POSITIVE),
    Row("LogNormal", "{real}, 0.5", POSITIVE, 2),
    Row("ChiSquared", "{positive}", POSITIVE),
    Row("Weibull", "1.5, {positive}", POSITIVE),
    Row("Weibull", "{positive}, 2", POSITIVE, 0.5),
    Row("Wald", "mu={positive}, lam={positive}", POSITIVE),
    Row("Rice", "nu={positive}, sigma=2", POSITIVE),
    Row("Pareto", "{positive}, 0.5", Domain(0.5, inf), 2),
    Row("Uniform", "0, {positive}", POSITIVE, 2),
    Row("Uniform", "0, 1", UNIT, 3, PRIOR),
    Row("Uniform", "1, 50", Domain(1, 50), 2, PRIOR),
    Row("Uniform", "-3, 5", Domain(-3, 5), 2, PRIOR),
    Row("Beta", "{positive}, {positive}", UNIT, 8),
    Row("Beta", "1, 1", UNIT, 4, PRIOR),
    Row("Kumaraswamy", "{positive}, {positive}", UNIT),
    Row("LogitNormal", "{real}, 1", UNIT),
    Row("Triangular", "lower=0, upper=1, c={unit}", UNIT),
    Row("VonMises", "{real}, {positive}", Domain(-pi, pi)),
    Row("TruncatedNormal", "mu={real}, sigma={positive}, lower=0", POSITIVE),
    Row("TruncatedNormal", "mu={real}, sigma=2, lower=-1, upper=3", Domain(-1, 3)),
    Row("Truncated", "pm.Exponential.dist({positive}), upper=4", Domain(0, 4)),
    Row("Interpolated", "np.array([0.0, 1, 3]), np.array([0.2, 1, 0.1])", Domain(0, 3), 0.5, PRIOR),
    Row("NormalMixture", "[0.3, 0.7], pt.stack([{real}, {real}]), 1", REAL, 2),
    Row("NormalMixture", "[0.99, 0.01], [0, 1000], 1", REAL, 0.5, PRIOR),
    Row("NormalMixture", "[0.5, 0.5], mu=[0, 2], sigma=[3, 0.01]", REAL, 0.5, PRIOR),
    Row("Mixture", "[0.9, 0.1], [pm.Normal.dist({real}, 1), pm.Cauchy.dist(0, {positive})]", REAL),
    Row("Mixture", "[0.4, 0.6], pm.Beta.dist([2, 20], [9, 3])", UNIT, 1, PRIOR),
    Row("Mixture", "[0.3, 0.7], pm.Uniform.dist([0, 0.5], [0.2, 0.9])", UNIT, 0.5, PRIOR),
    Row("Censored", "pm.Normal.dist({real}, {positive}), lower=-1, upper=1", Domain(-1, 1), 1, LIKELIHOOD),
    Row("Censored", "pm.Exponential.dist({positive}), lower=None, upper=2", Domain(0, 2), 1, LIKELIHOOD),
    Row("HurdleGamma", "psi={unit}, alpha=2, beta={positive}", POSITIVE, 0.5, LIKELIHOOD),
    Row("HurdleLogNormal", "psi={unit}, mu={real}, sigma=1", POSITIVE, 0.5, LIKELIHOOD),
]

DISCRETE = [
    Row("Bernoulli", "{unit}", whole(0, 1), 18),
    Row("Bernoulli", "logit_p={real}", whole(0, 1), 3),
    Row("Binomial", "5, {unit}", whole(0, 5), 5),
    Row("Binomial", "40, {unit}", whole(0, 40), 3, LIKELIHOOD),
    Row("Binomial", "{count}, {unit}", whole(0), 4, LIKELIHOOD),
    Row("BetaBinomial", "n=6, alpha={positive}, beta={positive}", whole(0, 6)),
    Row("Categorical", "[0.2, 0.5, 0.3]", whole(0, 2), 4, PRIOR),
    Row("Categorical", "[0.5, 0.5, 0]", whole(0, 2), 0.5, PRIOR),
    Row("Categorical", "logit_p=pt.stack([0, {real}, 1], axis=-1)", whole(0, 2)),
    Row("DiscreteUniform", "1, 6", whole(1, 6), 6, PRIOR),
    Row("DiscreteUniform", "0, 3", whole(0, 3), 3, PRIOR),
    Row("DiscreteUniform", "-2, 2", whole(-2, 2), 1, PRIOR),
    Row("DiscreteUniform", "0, {count}", whole(0), 2),
    Row("DiracDelta", "{count}", whole(0), 1, LIKELIHOOD),
    Row("HyperGeometric", "N=20, k=7, n=5", whole(0, 5), 1, PRIOR),
    Row("HyperGeometric", "N=20 + ({count}), k=7, n=5", whole(0, 5), 1, LIKELIHOOD),
    Row("OrderedLogistic", "eta={real}, cutpoints=[-1.0, 1.5], compute_p=False", whole(0, 2)),
    Row("OrderedProbit", "eta={real}, cutpoints=[-1.0, 1.5], compute_p=False", whole(0, 2), 0.5),
    Row("Poisson", "{positive}", whole(0), 9),
    Row("Geometric", "{unit}", whole(1), 3),
    Row("NegativeBinomial", "mu={positive}, alpha={positive}", whole(0), 1.5),
    Row("NegativeBinomial", "n=3, p={unit}", whole(0), 1.5),
    Row("DiscreteWeibull", "q={unit}, beta=1.5", whole(0), 0.5),
    Row("Truncated", "pm.Poisson.dist({positive}), lower=1, upper=8", whole(1, 8), 0.5),
    Row("Mixture", "[0.5, 0.5], [pm.Poisson.dist({positive}), pm.Poisson.dist(12)]", whole(0)),
    Row("ZeroInflatedPoisson", "{unit}, {positive}", whole(0)),
    Row("ZeroInflatedBinomial", "{unit}, 6, {unit}", whole(0, 6), 0.5),
    Row("ZeroInflatedNegativeBinomial", "psi={unit}, mu={positive}, alpha=2", whole(0), 0.5),
    Row("HurdlePoisson", "{unit}, {positive}", whole(0), 0.5),
    Row("HurdleNegativeBinomial", "psi={unit}, mu={positive}, alpha=2", whole(0), 0.5),
]
# fmt: on
