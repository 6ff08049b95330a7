"""Wrong draws that pass every test of the marginals' bulk must still not "agree"."""

import numpy as np
import pymc as pm
import pytest

import closedform as cf
from tests.wrong_answers.draws import as_chains


@pytest.fixture
def rare_peak():
    """The datum lies midway between the peaks, so their shares stay 0.99 and 0.01."""
    with pm.Model() as model:
        theta = pm.NormalMixture("theta", [0.99, 0.01], [0, 1000], 1)
        pm.Normal("y", theta, 1000, observed=500)
    return model


def test_the_sampler_finds_a_rare_distant_peak(rare_peak):
    result = cf.compare(rare_peak, random_seed=1, progressbar=False)
    assert result.posterior["theta"].mean() == pytest.approx(10, abs=0.01)
    share = float((result.draws["posterior"]["theta"] > 500).mean())
    assert 0.002 < share < 0.025
    assert result.verdict == "agree"


def test_draws_that_lack_the_rare_peak_disagree(rare_peak):
    draws = as_chains(theta=np.random.default_rng(1).normal(size=4000))
    assert cf.compare(rare_peak, draws).verdict == "disagree"


def test_draws_whose_variables_were_shuffled_apart_disagree():
    with pm.Model() as model:
        pm.Normal("b", pm.Normal("a"), 1)
    generator = np.random.default_rng(1)
    a = generator.normal(size=4000)
    b = generator.normal(a)
    assert cf.compare(model, as_chains(a=a, b=b)).verdict == "agree"
    assert cf.compare(model, as_chains(a=a, b=generator.permutation(b))).verdict == "disagree"


def test_draws_of_a_length_stuck_at_its_first_value_do_not_agree():
    with pm.Model() as model:
        dice = pm.DiscreteUniform("dice", 1, 6, shape=3)
        pm.Deterministic("sixes", dice[pm.math.eq(dice, 6)].size)
    rolls = np.random.default_rng(1).integers(1, 7, (4000, 3))
    draws = as_chains(dice=rolls, sixes=np.zeros(4000, dtype=int))
    assert cf.compare(model, draws).verdict in ("disagree", "inconclusive")
