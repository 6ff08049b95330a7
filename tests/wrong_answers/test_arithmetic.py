"""Models where a density or an arithmetic other than PyMC's gives a wrong answer."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import closedform as cf
from tests.wrong_answers.draws import as_chains, assert_share, sampled


def test_laplace_likelihood_with_an_outlier():
    y = np.array([1.0, 2, 3, 2.5, 1000])
    with pm.Model() as model:
        pm.Laplace("y", pm.Normal("mu", 0, 100), 1, observed=y)
    grid = np.linspace(-50, 1100, 400_001)
    weights = special.softmax(stats.norm.logpdf(grid, 0, 100) - abs(y - grid[:, None]).sum(1))
    assert cf.exact(model)["mu"].mean() == pytest.approx(weights @ grid, abs=1e-3)


def test_laplace_evidence_far_in_the_tail():
    with pm.Model() as model:
        pm.Laplace("y", 0, 1, observed=[0.0, 800])
    assert cf.evidence(model).log == pytest.approx(-800 - 2 * np.log(2))


def test_hand_written_logistic_with_an_outlier():
    generator = np.random.default_rng(0)
    x = np.r_[generator.normal(0, 2, 1000), 60.0]
    y = np.r_[generator.random(1000) < special.expit(2 * x[:-1]), 0].astype(int)
    with pm.Model() as model:
        pm.Bernoulli("y", 1 / (1 + pt.exp(-pm.Normal("b", 0, 5) * x)), observed=y)
    grid = np.linspace(0, 4, 2001)
    log_likelihood = special.log_expit((2 * y - 1) * x * grid[:, None]).sum(1)
    weights = special.softmax(stats.norm.logpdf(grid, 0, 5) + log_likelihood)
    assert cf.exact(model)["b"].mean() == pytest.approx(weights @ grid, abs=1e-4)


@pytest.fixture
def difference_of_shares():
    with pm.Model() as model:
        a, b = pm.Binomial("a", 10, 0.5), pm.Binomial("b", 10, 0.5)
        pm.Deterministic("d", a / 10 - b / 10 + 0.1)
    return model


def test_states_that_differ_from_zero_by_rounding_are_one_state(difference_of_shares):
    assert cf.exact(difference_of_shares)["d"].pmf(0) == pytest.approx(stats.binom.pmf(9, 20, 0.5))


def test_right_draws_of_states_near_zero_agree(difference_of_shares):
    a, b = np.random.default_rng(1).binomial(10, 0.5, (2, 4000))
    draws = as_chains(a=a, b=b, d=a / 10 - b / 10 + 0.1)
    assert cf.compare(difference_of_shares, draws).verdict == "agree"
    assert cf.compare(difference_of_shares, random_seed=1, progressbar=False).verdict == "agree"


def test_a_continuous_number_of_trials():
    with pm.Model() as model:
        pm.Binomial("k", pm.Uniform("n", 1, 500), 0.2, observed=16)
    n = np.linspace(16, 500, 200_001)
    weights = special.softmax(special.gammaln(n + 1) - special.gammaln(n - 15) + n * np.log(0.8))
    assert cf.exact(model)["n"].mean() == pytest.approx(weights @ n, abs=0.01)


def test_small_constants_do_not_wrap_in_the_sampler():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5)
        pm.Normal("y", pt.switch(z, 100, 20) * 2 + pm.Normal("b", 0, 60), 80, observed=150.0)
    likelihoods = stats.norm.pdf(150, [40, 200], 100)
    assert_share(sampled(model)["z"], likelihoods[1] / likelihoods.sum())
