"""Pen-and-paper answers: right, rounded, and with the classic slips."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import closedform as cf
from tests.closedform.verdict.examples import (
    SIZE,
    coin,
    normal,
    pair,
    poll,
    rate,
    three_coins,
    tree,
    unsolved,
)

COVARIANCE = np.array([[2, -1], [-1, 2]]) / 3


@pytest.mark.parametrize(
    ("model", "claim"),
    [
        (coin, {"p": stats.beta(5, 9)}),
        (coin, {"p": stats.beta(b=9, a=5)}),
        (rate, {"rate": stats.gamma(11, scale=1 / 3.5)}),
        (rate, {"rate": stats.chi2(22, scale=1 / 7)}),
        (normal, {"mu": stats.norm(12 / 13, (36 / 13) ** 0.5)}),
        (normal, {"mu": stats.Normal(mu=12 / 13, sigma=(36 / 13) ** 0.5)}),
        (poll, {"theta": stats.dirichlet([8, 6, 3])}),
        (poll, {"theta": stats.beta([8, 6, 3], [9, 11, 14])}),
        (poll, {"theta": [stats.beta(8, 9), stats.beta(6, 11), stats.beta(3, 14)]}),
        (poll, {"theta[other]": stats.beta(3, 14), "theta[0]": stats.beta(8, 9)}),
        (pair, {"x": stats.multivariate_normal([1, 1], COVARIANCE)}),
        (three_coins, {"coin": {0: 1 / 15, 1: 5 / 15, 2: 9 / 15}}),
        (three_coins, {"coin": stats.rv_discrete(values=([0, 1, 2], np.array([1, 5, 9]) / 15))}),
    ],
)
def test_a_right_claim_agrees_without_sampling(model, claim):
    result = cf.compare(model(), claim=claim)
    assert (result.verdict, result.draws) == ("agree", None)
    assert "rounded" not in result.reason
    np.testing.assert_allclose(result.table["claim_mean"], result.table["exact_mean"])
    assert "Verdict: agree" in str(result)


@pytest.mark.parametrize(
    ("model", "claim"),
    [
        (normal, {"mu": stats.norm(0.923, 1.664)}),
        (normal, {"mu": stats.norm(0.92, 2.77**0.5)}),
        (rate, {"rate": stats.gamma(11, scale=0.286)}),
        (three_coins, {"coin": {0: 0.067, 1: 0.333, 2: 0.6}}),
        (three_coins, {"coin": {0: 0.07, 1: 0.33, 2: 0.6}}),
        (pair, {"x": stats.multivariate_normal([1, 1], COVARIANCE.round(3))}),
    ],
)
def test_a_rounded_claim_agrees_and_is_told_so(model, claim):
    result = cf.compare(model(), claim=claim)
    assert result.verdict == "agree"
    assert "rounded" in result.reason


@pytest.mark.parametrize(
    ("model", "claim", "words"),
    [
        (rate, {"rate": stats.gamma(11, scale=3.5)}, "rate for the scale"),
        (rate, {"rate": stats.gamma(11, 3.5)}, "as loc"),
        (rate, {"rate": stats.gamma(11, scale=1 / 5)}, "prior's rate, 0.5, for a scale"),
        (rate, {"rate": stats.gamma(9, scale=1 / 3)}, "prior was left out"),
        (rate, {"rate": stats.gamma(10, scale=1 / 3)}, "prior was left out"),
        (normal, {"mu": stats.norm(12 / 13, 36 / 13)}, "variance for the standard deviation"),
        (normal, {"mu": stats.norm(0.92, 2.77)}, "variance for the standard deviation"),
        (normal, {"mu": stats.norm(12 / 13, 13 / 36)}, "precision"),
        (normal, {"mu": stats.norm(3, 3)}, "prior was left out"),
        (normal, {"mu": stats.norm(0.9, 1.7)}, "keep more digits"),
        (normal, {"mu": stats.norm(0.924, 1.664)}, "mean should be 0.923"),
        (coin, {"p": stats.beta(3, 7)}, "prior was left out"),
        (coin, {"p": stats.beta(4, 8)}, "prior was left out"),
        (lambda: coin(10, 10, 0.01, 0.01), {"p": stats.beta(10.02, 0.01)}, "be 10.01, not 10.02"),
        (coin, {"p": stats.beta(2, 2)}, "data were left out"),
        (coin, {"p": stats.beta(9, 5)}, "swapped"),
        (coin, {"p": stats.beta(5, 12)}, "b should be 9, not 12"),
        (coin, {"p": stats.binom(10, 0.3)}, "continuous"),
        (coin, {"p": stats.norm(5 / 14, 0.1237)}, "off by up to"),
        (poll, {"theta": stats.dirichlet([6, 4, 1])}, "prior was left out"),
        (poll, {"theta": stats.dirichlet([7, 5, 2])}, "prior was left out"),
        (poll, {"theta": stats.dirichlet([8, 6, 4])}, "theta[other]"),
        (pair, {"x": stats.multivariate_normal([1, 1], 2 / 3)}, "should be -0.333333, not 0"),
        (three_coins, {"coin": {0: 0.1, 1: 0.3, 2: 0.6}}, "off by up to"),
    ],
)
def test_a_wrong_claim_disagrees_and_its_slip_is_named(model, claim, words):
    result = cf.compare(model(), claim=claim)
    assert result.verdict == "disagree"
    assert words in result.reason


@pytest.mark.parametrize("heads", [3, 7998, 10**6 - 2, 10**9 - 2])
def test_one_count_off_is_caught_at_any_size(heads):
    model = coin(heads, 2 * heads)
    assert cf.compare(model, claim={"p": stats.beta(heads + 2, heads + 2)}).verdict == "agree"
    result = cf.compare(model, claim={"p": stats.beta(heads + 3, heads + 2)})
    assert result.verdict == "disagree"
    assert f"a should be {heads + 2}, not {heads + 3}" in result.reason


def test_one_exposure_off_is_not_taken_for_rounding():
    with pm.Model() as model:
        pm.Poisson("y", 8000 * pm.Gamma("rate", 1, 1), observed=99)
    assert cf.compare(model, claim={"rate": stats.gamma(100, scale=0.000125)}).verdict == "disagree"


def test_a_rare_probability_is_judged_by_its_own_size():
    with pm.Model() as model:
        ill = pm.Bernoulli("ill", 0.001)
        pm.Bernoulli("test", pm.math.switch(ill, 0.99, 0.05), observed=1)
    assert cf.compare(model, claim={"ill": stats.bernoulli(0.0194)}).verdict == "agree"
    assert cf.compare(model, claim={"ill": stats.bernoulli(0.0198)}).verdict == "disagree"
    neglected = cf.compare(model, claim={"ill": stats.bernoulli(0.99 / 1.04)})
    assert "prior was left out" in neglected.reason


def test_states_may_be_fractions_that_floats_do_not_hit():
    with pm.Model() as model:
        pm.Deterministic("share", 0.1 * pm.Binomial("k", 3, 0.5))
    right = {0: 1 / 8, 0.1: 3 / 8, 0.2: 3 / 8, 0.3: 1 / 8}
    assert cf.compare(model, claim={"share": right}).verdict == "agree"
    assert cf.compare(model, claim={"share": dict.fromkeys(right, 0.25)}).verdict == "disagree"


def test_with_a_claim_the_verdict_is_about_the_claim():
    wrong_draws = tree(p=np.random.default_rng(0).beta(9, 5, SIZE))
    assert cf.compare(coin(), wrong_draws, claim={"p": stats.beta(5, 9)}).verdict == "agree"


def test_a_claim_is_held_against_a_quadrature():
    with pm.Model() as model:
        pm.Normal("y", pm.math.log(pm.LogNormal("x", 0, 1)), 1, observed=1)
    right = stats.lognorm(0.5**0.5, scale=np.exp(0.5))
    assert cf.compare(model, claim={"x": right}).verdict == "agree"
    wrong = stats.lognorm(0.5**0.5, scale=np.exp(0.51))
    assert cf.compare(model, claim={"x": wrong}).verdict == "disagree"


@pytest.mark.parametrize(
    ("claim", "verdict", "words"),
    [
        (stats.norm(0, 2), "agree", "fits the sampler's draws"),
        (stats.multivariate_normal(np.zeros(5), 4), "agree", "fits the sampler's draws"),
        (stats.norm(0, 4), "disagree", "variance for the standard deviation"),
        (stats.multivariate_normal(np.zeros(5), 2 + 2 * np.eye(5)), "disagree", "covariance"),
    ],
)
def test_without_an_exact_answer_a_claim_is_held_against_the_draws(claim, verdict, words):
    draws = tree(x=np.random.default_rng(0).normal(0, 2, (*SIZE, 5)))
    result = cf.compare(unsolved(), draws, claim={"x": claim})
    assert result.verdict == verdict
    assert words in result.reason


def test_the_dependence_that_a_claim_states_is_checked():
    with pm.Model() as model:
        pm.Beta("theta", [8, 6, 3], [9, 11, 14])
    result = cf.compare(model, claim={"theta": stats.dirichlet([8, 6, 3])})
    assert (result.verdict, "each element alone" in result.reason) == ("disagree", True)
    with pm.Model() as model:
        pm.Normal("x", 0, tau=pm.Gamma("precision", 3, 3), shape=2)
    for correlation, verdict in ((0, "agree"), (0.3, "disagree")):
        claim = stats.multivariate_t([0, 0], [[1, correlation], [correlation, 1]], df=6)
        assert cf.compare(model, claim={"x": claim}).verdict == verdict


def test_tiny_states_and_tiny_probabilities_are_told_apart():
    with pm.Model() as model:
        pm.Deterministic("charge", 1e-19 * pm.Bernoulli("z", 0.25))
        pm.Bernoulli("rare", 1e-13)
    assert cf.compare(model, claim={"charge": {0: 0.75, 1e-19: 0.25}}).verdict == "agree"
    assert cf.compare(model, claim={"charge": {0: 0.25, 1e-19: 0.75}}).verdict == "disagree"
    assert cf.compare(model, claim={"rare": stats.bernoulli(1e-13)}).verdict == "agree"
    assert cf.compare(model, claim={"rare": stats.bernoulli(1e-12)}).verdict == "disagree"


@pytest.mark.parametrize(
    ("model", "claim", "error", "words"),
    [
        (rate, {"rat": stats.gamma(1)}, ValueError, "Did you mean 'rate'"),
        (coin, {"heads": stats.binom(10, 0.3)}, ValueError, "observed"),
        (coin, stats.beta(5, 9), TypeError, "must map variable names"),
        (coin, {"p": stats.beta}, TypeError, "parameters filled in"),
        (three_coins, {"coin": stats.zipf(1.5)}, ValueError, "too many states"),
        (coin, {"p": None}, TypeError, "not NoneType"),
        (coin, {"p": stats.beta(0, 10)}, ValueError, "invalid parameters"),
        (poll, {"theta": stats.dirichlet([1, 2])}, ValueError, r"shape \(2,\)"),
        (poll, {"theta[Perot]": stats.beta(1, 2)}, ValueError, "no element"),
        (three_coins, {"coin": {0: 0.1, 1: 0.5, 2: 0.9}}, ValueError, "sum to 1.5"),
    ],
)
def test_a_claim_that_cannot_be_read_is_refused(model, claim, error, words):
    with pytest.raises(error, match=words):
        cf.compare(model(), claim=claim)
