"""Ordinary models and calls on which an error from deep inside must not reach the user."""

import itertools
import pickle

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import closedform as cf
from tests.wrong_answers.draws import assert_mean, sampled


@pytest.mark.parametrize("method", ["auto", "smc"])
def test_evidence_with_an_initial_value(method):
    y = np.array([1, 2, 3, 1])
    with pm.Model() as model:
        b = pm.Normal("b", 0, 1, shape=4, initval=np.zeros(4))
        pm.Poisson("y", pm.math.exp(b), observed=y)
    grid, step = np.linspace(-8, 8, 1601, retstep=True)
    right = np.log(stats.poisson.pmf(y[:, None], np.exp(grid)) @ stats.norm.pdf(grid) * step).sum()
    found = cf.evidence(model, method=method, random_seed=1)
    assert found.error < 0.1
    assert found.log == pytest.approx(right, abs=5 * found.error + 1e-6)


def test_a_prior_that_is_a_mixture_of_uniforms():
    with pm.Model() as model:
        p = pm.Mixture("p", [0.3, 0.7], pm.Uniform.dist([0, 0.5], [0.2, 0.9]))
        pm.Binomial("y", 10, p, observed=4)

    def moment(power):
        masses = np.diff(special.betainc(5 + power, 7, [[0, 0.2], [0.5, 0.9]])).ravel()
        return special.beta(5 + power, 7) * masses @ [0.3 / 0.2, 0.7 / 0.4]

    assert cf.exact(model)["p"].mean() == pytest.approx(moment(1) / moment(0), abs=1e-4)


def test_a_posterior_survives_pickling():
    with pm.Model() as model:
        pm.Binomial("y", 3, pm.Beta("p", 1, 1), observed=1)
    assert pickle.loads(pickle.dumps(cf.exact(model)))["p"].mean() == pytest.approx(2 / 5)


def test_an_observed_sum_of_dice_is_solved_or_pointed_to_dirac_delta():
    with pm.Model() as model:
        pm.Deterministic("s", pm.DiscreteUniform("a", 1, 6) + pm.DiscreteUniform("b", 1, 6))
    try:
        draws = sampled(pm.observe(model, {"s": 10}))
    except (cf.NoClosedForm, ValueError) as refusal:
        assert "DiracDelta" in str(refusal)
        return
    assert np.all(draws["a"] + draws["b"] == 10)
    assert_mean(draws["a"], 5, np.sqrt(2 / 3))


def test_the_advice_for_an_observed_sum_of_dice_works():
    with pm.Model() as model:
        total = pm.DiscreteUniform("a", 1, 6) + pm.DiscreteUniform("b", 1, 6)
        pm.DiracDelta("s", total, observed=10)
    assert cf.exact(model)["a"].pmf([3, 4, 5, 6]) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])


def test_evidence_with_stick_breaking_weights():
    y = np.array([-3.0, -2.5, 0, 3, 3.2])
    with pm.Model() as model:
        w = pm.StickBreakingWeights("w", 2.0, K=2)
        pm.NormalMixture("y", w, pm.Normal("mu", 0, 5, shape=3), 1, observed=y)
    terms = []
    for labels in map(np.array, itertools.product(range(3), repeat=len(y))):
        first, second, third = np.bincount(labels, minlength=3)
        # Each break of the stick is Beta(1, 2), whose normalising constant is 1 / 2.
        sticks = special.beta(1 + first, 2 + second + third) * special.beta(1 + second, 2 + third)
        covariance = np.eye(len(y)) + 25 * (labels[:, None] == labels)
        terms.append(np.log(4 * sticks) + stats.multivariate_normal(cov=covariance).logpdf(y))
    found = cf.evidence(model, random_seed=1)
    assert found.error < 0.2
    assert found.log == pytest.approx(special.logsumexp(terms), abs=5 * found.error + 1e-6)


def test_a_mixture_that_pymc_cannot_start_is_named_with_advice_that_works():
    def model(**options):
        with pm.Model() as built:
            p = pm.Mixture("p", [0.3, 0.7], pm.Uniform.dist([0, 0.1], [0.8, 0.9]), **options)
            pm.Binomial("y", 100, p, observed=40)
        return built

    with pytest.raises(cf.InvalidModel, match="default_transform=None"):
        cf.sample(model())
    draws = cf.sample(model(default_transform=None), random_seed=1)["posterior"]["p"]
    assert float(draws.mean()) == pytest.approx(41 / 102, abs=0.005)


def test_an_array_with_an_interpolated_prior():
    places, heights = np.array([0.0, 1, 3]), np.array([0.2, 1, 0.1])
    with pm.Model() as model:
        pm.Normal("y", pm.Interpolated("a", places, heights, shape=2), 1, observed=[0.1, 2.4])
    grid = np.linspace(0, 3, 30_001)[:, None]
    weights = np.interp(grid, places, heights) * np.exp(-((grid - [0.1, 2.4]) ** 2) / 2)
    right = (grid * weights).sum(axis=0) / weights.sum(axis=0)
    assert cf.exact(model)["a"].mean() == pytest.approx(right, abs=1e-3)


def test_the_audit_does_not_repeat_the_draws_that_it_tests():
    with pm.Model() as model:
        pm.Gamma("b", 1.5, pm.math.sqrt(pm.Exponential("a", 3)))
    # The mean of a^(-1/2) is sqrt(3) times Gamma(1/2).
    mean = cf.exact(model, audit=True)["b"].mean()
    assert mean == pytest.approx(1.5 * np.sqrt(3 * np.pi), rel=1e-3)


def test_a_prediction_whose_rate_is_too_large_to_draw_from():
    with pm.Model() as model:
        pm.Poisson("b", pm.math.exp(pm.Cauchy("a", 0, 1) / 2))
    post = cf.exact(model, audit=True)
    assert post["a"].cdf(1) == pytest.approx(0.75)
    with pytest.raises(cf.NoClosedForm, match="'b' cannot be drawn at some values of its parents"):
        post.draw(4000, random_seed=1)
