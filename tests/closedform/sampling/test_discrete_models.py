"""Models with discrete variables, on which Gibbs steps freeze or crash."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import closedform as cf
from models.change_point import change_point
from models.coin_choice import coin_choice
from tests.closedform.sampling.runs import assert_agrees, built, sampled


def xor(prevalence):
    x, y = pm.Bernoulli("x", prevalence), pm.Bernoulli("y", 3 * prevalence / 2)
    pm.Bernoulli("z", pt.neq(x, y), observed=1)


def test_xor_is_simulated_and_counted():
    assert_agrees(built(xor, 0.5), "counting")


def test_xor_too_rare_to_simulate():
    assert_agrees(built(xor, 1e-9), "summing")


def test_a_rare_cause_is_not_missed():
    with pm.Model() as model:
        ill = pm.Bernoulli("ill", 1e-9)
        pm.Bernoulli("tests", pt.switch(ill, 0.9, 0.1), observed=np.ones(10))
    assert_agrees(model, "summing")


def test_many_flips():
    assert_agrees(coin_choice("HHT" * 4 + "H" * 2), "independent")


def test_network_of_eighty_variables():
    generator = np.random.default_rng(0)
    with pm.Model() as model:
        nodes = [pm.Categorical(f"x{index}", [0.2, 0.3, 0.5]) for index in range(2)]
        for index in range(2, 80):
            table = pt.as_tensor(generator.dirichlet(np.ones(3), (3, 3)))
            seen = generator.integers(3) if index % 4 == 3 else None
            nodes.append(pm.Categorical(f"x{index}", table[nodes[-1], nodes[-2]], observed=seen))
    assert_agrees(model, "summing")


def test_hard_constraint_on_a_long_vector():
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", 0.5, shape=30)
        pm.Potential("ten", pt.switch(pt.eq(bits.sum(), 10), 0, -np.inf))
    draws = sampled(model)["posterior"]["bits"].values.reshape(4000, 30)
    assert (draws.sum(axis=1) == 10).all()
    assert min(stats.binomtest(n, 4000, 1 / 3).pvalue for n in draws.sum(axis=0)) > 0.001 / 30


def test_coupled_vector_with_continuous_data():
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", 0.3, shape=6)
        pm.Normal("y", bits + bits[::-1] / 2, 0.5, observed=[0, 1, 1.4, 1.6, 0.4, 0.1])
    assert_agrees(model, "summing")


def test_unbounded_variable_far_from_its_prior():
    model = built(lambda: pm.Binomial("seen", pm.Poisson("n", 5), 0.5, observed=200))
    # Thinning a Poisson count leaves the unseen part Poisson(5 * 0.5).
    unseen = sampled(model)["posterior"]["n"].values.ravel() - 200
    assert unseen.mean() == pytest.approx(2.5, abs=0.1)
    assert stats.binomtest(int((unseen == 0).sum()), 4000, np.exp(-2.5)).pvalue > 0.001


def test_impossible_data():
    with pytest.raises(cf.ImpossibleData):
        sampled(built(xor, 0.0))


def test_change_point():
    counts = np.random.default_rng(0).poisson(np.repeat([4, 1], 15))
    assert_agrees(change_point(counts), "summed out")


def test_discrete_uniform_as_an_index():
    with pm.Model() as model:
        shift = pt.as_tensor([-1.0, 0, 2])[pm.DiscreteUniform("which", 0, 2)]
        pm.Normal("y", pm.Normal("mu", shift, 1), 1, observed=[0.5, 1.5])
    assert_agrees(model, "which summed out")


def test_a_state_that_makes_the_data_impossible():
    seen = np.array([0, 0, 0, 0, 1, 2, 3, 0])
    with pm.Model() as model:
        present = pm.Bernoulli("present", 0.5, shape=8)
        pm.Binomial("seen", 5, present * pm.Beta("p", 1, 1), observed=seen)
    draws = sampled(model, min_ess=1500)["posterior"]
    p = np.linspace(0, 1, 2001)
    weights = np.prod([stats.binom.pmf(k, 5, p) + (k == 0) for k in seen], axis=0)
    hidden = (1 - p) ** 5 / (1 + (1 - p) ** 5)
    assert draws["p"].mean() == pytest.approx(np.average(p, weights=weights), abs=0.015)
    assert draws["present"][..., 0].mean() == pytest.approx(
        np.average(hidden, weights=weights), abs=0.04
    )
    assert (draws["present"][..., 4:7] == 1).all()


def test_unbounded_and_continuous_together():
    model = built(lambda: pm.Binomial("seen", pm.Poisson("n", 20), pm.Beta("p", 5, 5), observed=15))
    draws = sampled(model, min_ess=1500)["posterior"]["n"].values
    n = np.arange(15, 200)
    weights = stats.poisson.pmf(n, 20) * stats.betabinom.pmf(15, n, 5, 5)
    assert draws.mean() == pytest.approx(np.average(n, weights=weights), abs=0.35)


def test_what_cannot_be_summed_goes_to_pymc():
    with pm.Model() as model:
        which = pm.DiscreteUniform("which", 0, 2)
        # The bounds of x depend on the discrete variable.
        x = pm.Uniform("x", 0, pt.as_tensor([1.0, 2, 3])[which])
        pm.Normal("y", x, 2, observed=1)
    tree = sampled(model)
    assert "untouched model" in tree.attrs["method"]
    tops = np.array([1, 2, 3])
    weights = (stats.norm.cdf(tops, 1, 2) - stats.norm.cdf(0, 1, 2)) / tops
    assert tree["posterior"]["which"].mean() == pytest.approx(
        np.average(tops - 1, weights=weights), abs=0.15
    )


@pytest.mark.parametrize("link", [pt.sigmoid, lambda x: 1 / (1 + pt.exp(-x))])
def test_a_logistic_link_far_in_its_tail_stays_accurate_under_a_sum(link):
    with pm.Model() as model:
        a, z = pm.Normal("a", 50, 1), pm.Bernoulli("z", 0.5)
        pm.Bernoulli("y", link(a + z), observed=0)
    # The likelihood is exp(-a - z), which moves a Normal's mean down by its variance.
    draws = sampled(model)["posterior"]
    assert draws["a"].mean() == pytest.approx(49, abs=0.1)
    assert draws["z"].mean() == pytest.approx(1 / (1 + np.e), abs=0.04)
