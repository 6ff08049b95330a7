"""Every listed family against PyMC's own log density, and its sampler against PyMC's."""

import numpy as np
import pymc as pm
import pytest
from pytensor.compile.mode import Mode

from closedform.graph.families import FAMILIES, OTHER
from closedform.graph.reader import read

PYTHON = Mode(linker="py", optimizer=None)
COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])

CASES = [
    (pm.Normal, {"mu": 1.5, "tau": 0.3}),
    (pm.Beta, {"alpha": 2.5, "beta": 0.7}),
    (pm.Uniform, {"lower": -1.5, "upper": 4.2}),
    (pm.Gamma, {"alpha": 2.5, "beta": 3.3}),
    (pm.InverseGamma, {"alpha": 6.5, "beta": 3.3}),
    (pm.Exponential, {"lam": 3.3}),
    (pm.Pareto, {"alpha": 5.5, "m": 2.2}),
    (pm.HalfNormal, {"sigma": 2.2}),
    (pm.HalfCauchy, {"beta": 2.2}),
    (pm.Weibull, {"alpha": 1.7, "beta": 2.2}),
    (pm.Cauchy, {"alpha": 1.7, "beta": 2.2}),
    (pm.Laplace, {"mu": 1.7, "b": 2.2}),
    (pm.Logistic, {"mu": 1.7, "s": 2.2}),
    (pm.StudentT, {"nu": 5.1, "mu": 1.7, "sigma": 2.2}),
    (pm.LogNormal, {"mu": 0.3, "sigma": 0.6}),
    (pm.Bernoulli, {"p": 0.3}),
    (pm.Bernoulli, {"logit_p": 0.3}),
    (pm.Binomial, {"n": 7, "p": 0.3}),
    (pm.Binomial, {"n": 7, "logit_p": -0.3}),
    (pm.Geometric, {"p": 0.3}),
    (pm.NegativeBinomial, {"n": 2.6, "p": 0.3}),
    (pm.NegativeBinomial, {"mu": 2.6, "alpha": 1.3}),
    (pm.Poisson, {"mu": 2.6}),
    (pm.BetaBinomial, {"n": 7, "alpha": 0.6, "beta": 2.2}),
    (pm.HyperGeometric, {"N": 20, "k": 7, "n": 5}),
    (pm.DiscreteUniform, {"lower": -2, "upper": 5}),
    (pm.DiracDelta, {"c": 4}),
    (pm.Categorical, {"p": [0.2, 0.1, 0.7]}),
    (pm.Multinomial, {"n": 6, "p": [0.2, 0.1, 0.7]}),
    (pm.Dirichlet, {"a": [0.6, 1.1, 3.7]}),
    (pm.MvNormal, {"mu": [1.0, -2.0], "tau": COVARIANCE}),
    (pm.Wishart, {"nu": 4.3, "V": COVARIANCE}),
]


def site_of(distribution, parameters):
    with pm.Model() as model:
        distribution("x", **parameters)
    description = read(model)
    return description.sites["x"], description


def test_the_cases_cover_the_table():
    covered = {site_of(*case)[0].family.name for case in CASES} | {"Flat", "HalfFlat"}
    assert covered == {family.name for family in FAMILIES.values()}
    assert OTHER.name not in covered


@pytest.mark.parametrize(("distribution", "parameters"), CASES)
def test_density_and_draws_are_pymcs(distribution, parameters):
    site, description = site_of(distribution, parameters)
    theirs = pm.draw(distribution.dist(**parameters, size=4000), random_seed=1, mode=PYTHON)
    evaluate = description.evaluator({"x": theirs[:20]})
    expected = pm.logp(distribution.dist(**parameters), theirs[:20]).eval(mode=PYTHON)
    # PyMC rounds some whole-number constants through single precision.
    np.testing.assert_allclose(site.log_density(evaluate), expected, rtol=1e-6, atol=1e-6)

    own = site.family.log_density(theirs[:20], *site.arguments(evaluate))
    np.testing.assert_allclose(own, expected, rtol=1e-6, atol=1e-6)

    ours = site.family.sample(np.random.default_rng(2), theirs.shape, *site.arguments(evaluate))
    for cut in np.quantile(theirs, [0.1, 0.5, 0.9], axis=0):
        # Four standard errors of a difference of two shares.
        assert np.abs((ours <= cut).mean(axis=0) - (theirs <= cut).mean(axis=0)).max() < 0.045
