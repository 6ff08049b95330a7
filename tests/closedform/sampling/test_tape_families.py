"""The tape's log density and gradient, against PyMC's own graph and PyTensor's gradient of it."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.replace import graph_replace

from tests.closedform.sampling.tapes import assert_matches_pytensor

REAL, POSITIVE, UNIT, COUNTS = [-1.5, 0.2, 2.5], [0.3, 1.2, 4.0], [0.1, 0.5, 0.8], [0, 2, 5]
POINTS = np.array([[0.3, -1.0, 0.5], [1.2, 0.4, -0.7]])
TIMES = np.linspace(0, 3, 5)[:, None]


def covariance(b, c):
    return b * pt.eye(3) + c * np.array([[1, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1]])


def simplex(a, b):
    return pt.special.softmax(pt.stack([a, b, 0.3]))


# Each takes a real a, a positive b and c, and a probability p.
LIKELIHOODS = {
    "Normal": (lambda a, b, c, p: pm.Normal.dist(a, b), REAL),
    "Normal by precision": (lambda a, b, c, p: pm.Normal.dist(a, tau=b), REAL),
    "StudentT": (lambda a, b, c, p: pm.StudentT.dist(c, mu=a, sigma=b), REAL),
    "Cauchy": (lambda a, b, c, p: pm.Cauchy.dist(a, b), REAL),
    "Laplace": (lambda a, b, c, p: pm.Laplace.dist(a, b), REAL),
    "Logistic": (lambda a, b, c, p: pm.Logistic.dist(a, b), REAL),
    "Gumbel": (lambda a, b, c, p: pm.Gumbel.dist(a, b), REAL),
    "SkewNormal": (lambda a, b, c, p: pm.SkewNormal.dist(c, mu=a, sigma=b), REAL),
    "ExGaussian": (lambda a, b, c, p: pm.ExGaussian.dist(a, b, nu=c), REAL),
    "VonMises": (lambda a, b, c, p: pm.VonMises.dist(a, b), REAL),
    "Uniform": (lambda a, b, c, p: pm.Uniform.dist(-2 - b, 3 + c), REAL),
    "Triangular": (lambda a, b, c, p: pm.Triangular.dist(-2 - b, 3 + c, p), REAL),
    "TruncatedNormal": (lambda a, b, c, p: pm.TruncatedNormal.dist(a, b, lower=-2, upper=3), REAL),
    "Censored": (lambda a, b, c, p: pm.Censored.dist(pm.Normal.dist(a, b), -1.5, 2.5), REAL),
    "NormalMixture": (lambda a, b, c, p: pm.NormalMixture.dist([p, 1 - p], [a, c], b), REAL),
    "RandomWalk": (
        lambda a, b, c, p: pm.GaussianRandomWalk.dist(a, b, init_dist=pm.Normal.dist(), steps=2),
        REAL,
    ),
    "AR": (lambda a, b, c, p: pm.AR.dist([p], b, init_dist=pm.Normal.dist(), steps=2), REAL),
    "HalfNormal": (lambda a, b, c, p: pm.HalfNormal.dist(b), POSITIVE),
    "HalfCauchy": (lambda a, b, c, p: pm.HalfCauchy.dist(b), POSITIVE),
    "HalfStudentT": (lambda a, b, c, p: pm.HalfStudentT.dist(c, b), POSITIVE),
    "Exponential": (lambda a, b, c, p: pm.Exponential.dist(b), POSITIVE),
    "Gamma": (lambda a, b, c, p: pm.Gamma.dist(b, c), POSITIVE),
    "InverseGamma": (lambda a, b, c, p: pm.InverseGamma.dist(b, c), POSITIVE),
    "LogNormal": (lambda a, b, c, p: pm.LogNormal.dist(a, b), POSITIVE),
    "Weibull": (lambda a, b, c, p: pm.Weibull.dist(b, c), POSITIVE),
    "Pareto": (lambda a, b, c, p: pm.Pareto.dist(b, p / 4), POSITIVE),
    "Wald": (lambda a, b, c, p: pm.Wald.dist(b, c), POSITIVE),
    "Censored Gamma": (lambda a, b, c, p: pm.Censored.dist(pm.Gamma.dist(b, c), 0.3, 5), POSITIVE),
    "HurdleGamma": (lambda a, b, c, p: pm.HurdleGamma.dist(p, b, c), [0, 1.2, 4.0]),
    "Beta": (lambda a, b, c, p: pm.Beta.dist(b, c), UNIT),
    "Kumaraswamy": (lambda a, b, c, p: pm.Kumaraswamy.dist(b, c), UNIT),
    "LogitNormal": (lambda a, b, c, p: pm.LogitNormal.dist(a, b), UNIT),
    "Bernoulli": (lambda a, b, c, p: pm.Bernoulli.dist(p), [0, 1, 1]),
    "logit": (lambda a, b, c, p: pm.Bernoulli.dist(logit_p=a + b * pt.as_tensor(REAL)), [0, 1, 1]),
    "probit": (lambda a, b, c, p: pm.Bernoulli.dist(pm.math.invprobit(a)), [0, 1, 1]),
    "Binomial": (lambda a, b, c, p: pm.Binomial.dist(5, p), COUNTS),
    "BetaBinomial": (lambda a, b, c, p: pm.BetaBinomial.dist(b, c, 5), COUNTS),
    "Poisson": (lambda a, b, c, p: pm.Poisson.dist(b), COUNTS),
    "NegativeBinomial": (lambda a, b, c, p: pm.NegativeBinomial.dist(mu=b, alpha=c), COUNTS),
    "Geometric": (lambda a, b, c, p: pm.Geometric.dist(p), [1, 2, 5]),
    "ZeroInflatedPoisson": (lambda a, b, c, p: pm.ZeroInflatedPoisson.dist(p, b), COUNTS),
    "Truncated Poisson": (lambda a, b, c, p: pm.Truncated.dist(pm.Poisson.dist(b), 1), [1, 2, 5]),
    "Categorical": (lambda a, b, c, p: pm.Categorical.dist(simplex(a, b)), [0, 2, 2, 1]),
    "OrderedLogistic": (lambda a, b, c, p: pm.OrderedLogistic.dist(a, [-b, c]), [0, 2, 1]),
    "OrderedProbit": (lambda a, b, c, p: pm.OrderedProbit.dist(a, [-b, c]), [0, 2, 1]),
    "Multinomial": (lambda a, b, c, p: pm.Multinomial.dist(7, simplex(a, b)), COUNTS),
    "DirichletMultinomial": (lambda a, b, c, p: pm.DirichletMultinomial.dist(7, [b, c, p]), COUNTS),
    "Dirichlet": (lambda a, b, c, p: pm.Dirichlet.dist(pt.stack([b, c, p])), [0.2, 0.3, 0.5]),
    "MvNormal": (lambda a, b, c, p: pm.MvNormal.dist(a, covariance(b, c)), POINTS),
    "MvNormal by precision": (lambda a, b, c, p: pm.MvNormal.dist(a, tau=covariance(b, c)), POINTS),
    "MvStudentT": (
        lambda a, b, c, p: pm.MvStudentT.dist(3 + p, mu=a, scale=covariance(b, c)),
        POINTS,
    ),
    "Wishart": (lambda a, b, c, p: pm.Wishart.dist(3 + p, covariance(b, c)), np.eye(3) + 0.2),
    "Gaussian process": (
        lambda a, b, c, p: pm.MvNormal.dist(a, b * pm.gp.cov.Matern52(1, c)(TIMES) + p * pt.eye(5)),
        np.sin(TIMES[:, 0]),
    ),
}
PRIORS = {
    "Dirichlet": lambda: pm.Dirichlet("x", [[1, 2, 3], [2, 2, 5]]),
    "StickBreakingWeights": lambda: pm.StickBreakingWeights("x", 2.0, 4),
    "LKJCholeskyCov": lambda: pm.LKJCholeskyCov("x", n=3, eta=2, sd_dist=pm.HalfNormal.dist()),
    "LKJCorr": lambda: pm.LKJCorr("x", n=3, eta=2),
    "Wishart": lambda: pm.Wishart("x", 4, np.eye(2) + 0.3),
    "ZeroSumNormal": lambda: pm.ZeroSumNormal("x", shape=(2, 3), n_zerosum_axes=2),
    "ordered": lambda: pm.Normal("x", shape=4, transform=pm.distributions.transforms.ordered),
    "Uniform": lambda: pm.Uniform("x", -1, pm.Exponential("upper", 1), shape=2),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_likelihood(name):
    distribution, data = LIKELIHOODS[name]
    x = pt.tensor(shape=(4,))
    parameters = x[0], pt.exp(x[1]), pt.exp(x[2]), pt.sigmoid(x[3])
    assert_matches_pytensor(pm.logp(distribution(*parameters), np.array(data)).sum(), [x])


@pytest.mark.parametrize("name", PRIORS)
@pytensor.config.change_flags(cxx="")
def test_a_prior_with_its_transform(name):
    with pm.Model() as model:
        PRIORS[name]()
    start = model.initial_point()
    inputs = {x: pt.tensor(shape=start[x.name].shape) for x in model.value_vars}
    assert_matches_pytensor(graph_replace(model.logp(), inputs), list(inputs.values()))
