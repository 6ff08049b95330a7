import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import integrate, stats

import closedform as cf

BIT = np.log(2)


def test_xor():
    with pm.Model() as model:
        x, y = pm.Bernoulli("x", 0.5), pm.Bernoulli("y", 0.5)
        pm.Deterministic("z", x ^ y)
        assert cf.independent("x", "z")
    assert cf.independent(model, "x", "y")
    assert not cf.independent(model, "x", "y", given="z")
    assert cf.mutual_information(model, "x", "y", given={"z": 1}) == approx(1)
    assert cf.entropy(model, ["x", "y", "z"]) == approx(2)
    assert cf.entropy(model, "z", given=["x", "y"]) == 0
    with pytest.raises(cf.ImpossibleData):
        cf.entropy(model, "x", given={"z": 2})
    with pytest.raises(KeyError, match="'w'"):
        cf.entropy(model, "w")


def test_a_binary_symmetric_channel_and_a_faint_one():
    def channel(flip):
        with pm.Model() as model:
            pm.Bernoulli("out", pt.switch(pm.Bernoulli("in", 0.5), 1 - flip, flip))
        return model

    assert cf.mutual_information(channel(0.1), "in", "out") == approx(0.531, abs=5e-4)
    assert not cf.independent(channel(0.4999999), "in", "out")


def test_a_gaussian_chain():
    with pm.Model() as model:
        y = pm.Normal("y", pm.Normal("x", 0, 2), 1)
        pm.Normal("z", 3 * y, 1)
        pm.Deterministic("copy", 2 * y)
    assert cf.mutual_information(model, "x", "y") == approx(np.log2(1 + 4) / 2)
    assert cf.entropy(model, "z", given="y") == approx(stats.norm.entropy() / BIT)
    joint = stats.multivariate_normal(cov=[[4, 4], [4, 5]])
    assert cf.entropy(model, ["x", "y"]) == approx(joint.entropy() / BIT)
    assert cf.independent(model, "x", "z", given={"y": 1.5})
    assert not cf.independent(model, "x", "z")
    assert cf.mutual_information(model, "y", "copy") == np.inf


def test_a_mixed_pair_is_refused():
    with pm.Model():
        pm.Normal("z", pm.Bernoulli("y", pm.Beta("p", 1, 1)), observed=0.3)
        with pytest.raises(cf.NoClosedForm, match="neither all discrete nor jointly Gaussian"):
            cf.mutual_information("p", "y")


def test_the_entropy_of_two_separate_peaks():
    with pm.Model():
        pm.Normal("x", 100 * pm.Bernoulli("side", 0.5), 1)
        assert cf.entropy("x") == approx(1 + stats.norm.entropy() / BIT, abs=1e-4)


def divergence(posterior, prior):
    def term(x):
        return posterior.pdf(x) * (posterior.logpdf(x) - prior.logpdf(x))

    return integrate.quad(term, *posterior.interval(1 - 1e-12))[0] / BIT


GAINS = {
    "beta": (
        lambda: pm.Binomial("y", 10, pm.Beta("p", 2, 2), observed=3),
        stats.beta(5, 9),
        stats.beta(2, 2),
    ),
    "gamma": (
        lambda: pm.Poisson("y", pm.Gamma("r", 2, 1), observed=[3, 4]),
        stats.gamma(9, 0, 1 / 3),
        stats.gamma(2),
    ),
    "normal": (
        lambda: pm.Normal("y", pm.Normal("mu", 0, 2), 3, observed=3),
        stats.norm(12 / 13, (36 / 13) ** 0.5),
        stats.norm(0, 2),
    ),
    "pareto": (
        lambda: pm.Uniform("y", 0, pm.Pareto("top", 9, 1), observed=[2, 1]),
        stats.pareto(11, 0, 2),
        stats.pareto(9),
    ),
    "quadrature": (
        lambda: pm.Normal("y", pt.log(pm.LogNormal("x", 0, 2)), 3, observed=3),
        stats.norm(12 / 13, (36 / 13) ** 0.5),
        stats.norm(0, 2),
    ),
}


@pytest.mark.parametrize("name", GAINS)
def test_the_gain_is_the_divergence_from_the_prior(name):
    build, posterior, prior = GAINS[name]
    with pm.Model():
        build()
        assert cf.information_gain() == approx(divergence(posterior, prior), rel=1e-6)


def test_the_gain_of_a_network_and_of_an_improper_prior():
    with pm.Model():
        pm.Bernoulli("y", pm.DiscreteUniform("x", 0, 7) < 2, observed=1)
        assert cf.information_gain() == approx(2)
    with pm.Model():
        pm.Normal("y", pm.Flat("x"), observed=1)
        with pytest.raises(cf.NoClosedForm, match="'x' has an improper prior"):
            cf.information_gain()
