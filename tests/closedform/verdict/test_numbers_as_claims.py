"""A number claims the posterior mean, to the digits given."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pymc as pm
import pytest

import closedform as cf
from tests.closedform.verdict.examples import SIZE, coin, poll, three_coins, tree, unsolved


def centred_on(mean, sd=1.0):
    with pm.Model() as model:
        pm.Normal("p", mean, sd)
    return model


@pytest.mark.parametrize(
    "number",
    [0.357, 0.36, 0.35714, 5 / 14, Fraction(5, 14), "5/14", "0.357", Decimal("0.36")]
    + [np.float32(0.357), np.float32(5 / 14), np.array(0.357), np.round(5 / 14, 4)],
)
def test_the_mean_agrees_however_it_is_written(number):
    result = cf.compare(coin(), claim={"p": number})
    assert (result.verdict, result.draws) == ("agree", None)
    assert result.claims[0].is_number
    assert result.table.loc["p", "claim_mean"] == pytest.approx(5 / 14, abs=0.005)


@pytest.mark.parametrize(
    ("number", "words"),
    [
        (0.358, "last digit"),
        (0.35, "last digit"),
        ("0.360", "keep more digits"),
        (0.4, "keep more digits"),
        (0.5, "prior's mean"),
        (1 / 3, "mode"),
        (0.3502, "median"),
        (0, "but it is 0.3571"),
        (np.inf, "but it is 0.357"),
    ],
)
def test_another_number_disagrees_and_is_named(number, words):
    result = cf.compare(coin(), claim={"p": number})
    assert result.verdict == "disagree"
    assert words in result.reason


@pytest.mark.parametrize(
    ("mean", "sd", "right", "wrong"),
    [
        (0.503, 1, [0.5, "0.50"], ["0.500", Fraction(1, 2), 1]),
        (0.53, 1, [0.53], [0.5]),
        (0.0194, 1, [0.02, 0.019], ["0.020", 0]),
        (0.125, 1, [0.12, 0.13, 1 / 8], [0.14]),
        (3.14, 1, [3.1], [3, 3.0]),
        (12.3, 1, [12, 12.3], [12.0, 10]),
        (1004, 50, [1004], [1000, 1e3]),
        (-2, 1, [-2, -2.0], [2]),
        (0, 1, [0, 0.0], [1e-3]),
        (4e-6, 1e-6, [4e-6], [0, 5e-6]),
        (1e9 + 0.25, 1e-3, [1e9 + 0.25, 10**9], [1e9 + 0.26]),
    ],
)
def test_the_digits_given_decide(mean, sd, right, wrong):
    model = centred_on(mean, sd)
    verdicts = [cf.compare(model, claim={"p": number}).verdict for number in right + wrong]
    assert verdicts == ["agree"] * len(right) + ["disagree"] * len(wrong)


def test_a_vector_takes_a_list_an_array_or_one_element():
    for claim in ([0.47, 0.353, 3 / 17], np.array([8, 6, 3]) / 17):
        assert cf.compare(poll(), claim={"theta": claim}).verdict == "agree"
    assert cf.compare(poll(), claim={"theta[other]": 0.18}).verdict == "agree"
    assert "of theta[Dukakis]" in cf.compare(poll(), claim={"theta": [0.47, 0.36, 0.18]}).reason


def test_a_discrete_variable_has_a_mean_too():
    assert cf.compare(three_coins(), claim={"coin": 23 / 15}).verdict == "agree"
    assert "mode" in cf.compare(three_coins(), claim={"coin": 2}).reason


def test_a_mean_that_does_not_exist_is_no_number():
    with pm.Model() as model:
        pm.InverseGamma("v", 0.5, 1)
    assert "infinite" in cf.compare(model, claim={"v": 2.0}).reason
    assert cf.compare(model, claim={"v": np.inf}).verdict == "agree"


def test_a_numerical_mean_is_checked_as_far_as_it_is_known():
    with pm.Model() as model:
        pm.Normal("y", pm.math.log(pm.LogNormal("x", 0, 1)), 1, observed=1)
    assert cf.compare(model, claim={"x": np.exp(0.75)}).verdict == "agree"
    assert cf.compare(model, claim={"x": 2.117}).verdict == "agree"
    assert cf.compare(model, claim={"x": 2.119}).verdict == "disagree"


def test_a_function_with_no_exact_form_is_held_against_exact_draws():
    with pm.Model() as model:
        pm.Deterministic("product", pm.Gamma("a", 4, 2) * pm.Beta("b", 3, 1) * pm.Beta("c", 1, 1))
    result = cf.compare(model, claim={"product": 0.75})
    assert (result.verdict, result.draws) == ("agree", None)
    assert cf.compare(model, claim={"product": 0.82}).verdict == "disagree"


def test_without_an_exact_answer_a_number_is_held_against_the_draws():
    draws = tree(x=np.random.default_rng(0).normal(1.234, 1, (*SIZE, 5)))
    result = cf.compare(unsolved(), draws, claim={"x": 1.234})
    assert result.verdict == "agree"
    assert "only to within 0.06" in result.reason
    assert cf.compare(unsolved(), draws, claim={"x[2]": 1.4}).verdict == "disagree"


@pytest.mark.parametrize("number", [np.nan, "a third", "1/0", True, [0.3, 0.4], 1j])
def test_what_is_not_one_number_is_refused(number):
    with pytest.raises(cf.InvalidClaim, match="claim for p"):
        cf.compare(coin(), claim={"p": number})
