"""Models whose structure looks simpler at a few trial points than it is."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats

import closedform as cf
from tests.wrong_answers.draws import assert_mean, assert_share, sampled


def test_a_count_with_two_distant_ranges():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3)
        pm.Normal("y", pm.Poisson("n", pt.switch(z, 200, 2)), 100, observed=150)
    n = np.arange(600)
    low, high = (stats.poisson.pmf(n, rate) @ stats.norm.pdf(150, n, 100) for rate in (2, 200))
    assert_share(sampled(model)["z"], 0.3 * high / (0.3 * high + 0.7 * low))


def test_a_count_with_two_distant_ranges_beside_a_continuous_unknown():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3)
        n = pm.Poisson("n", pt.switch(z, 200, 2))
        pm.Binomial("y", n, pm.Beta("p", 1, 10), observed=1)
    n = np.arange(1, 600)
    likelihood = stats.betabinom.pmf(1, n, 1, 10)
    low, high = (stats.poisson.pmf(n, rate) @ likelihood for rate in (2, 200))
    assert_share(sampled(model)["z"], 0.3 * high / (0.3 * high + 0.7 * low))


def pooled_prevalence():
    """The mean and sd of a uniform prevalence, after a pool of eight has tested positive."""
    p = np.linspace(0, 1, 20_001)
    weights = 0.95 - 0.93 * (1 - p) ** 8
    mean = np.average(p, weights=weights)
    return mean, np.sqrt(np.average((p - mean) ** 2, weights=weights))


def test_a_pooled_test_has_no_label_symmetry():
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("p", 1, 1), shape=8)
        pm.Bernoulli("y", pt.switch(z.any(), 0.95, 0.02), observed=1)
    tree = cf.sample(model, random_seed=1, progressbar=False)
    assert_mean(tree["posterior"]["p"], *pooled_prevalence())
    assert cf.compare(model, tree).verdict == "agree"


def test_a_pooled_test_written_with_categories_has_no_label_symmetry():
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", [1.0, 1.0]), shape=8)
        pm.Bernoulli("y", pt.switch(z.sum() > 0, 0.95, 0.02), observed=1)
    result = cf.compare(model, random_seed=1, progressbar=False)
    assert_mean(result.draws["posterior"]["w"][..., 1], *pooled_prevalence())
    assert result.verdict == "agree"


def test_indicators_that_are_coupled_only_when_a_switch_is_on():
    with pm.Model() as model:
        g, z = pm.Bernoulli("g", 0.1), pm.Bernoulli("z", 0.5, shape=3)
        pm.Normal("y", g * z.sum(), 2, observed=[2.0, 2, 2])
    states = np.array(list(itertools.product([0, 1], repeat=4)))
    on, total = states[:, 0], states[:, 1:].sum(1)
    weights = stats.bernoulli.pmf(on, 0.1) * stats.norm.pdf(2, on * total, 2) ** 3
    right = np.average(on, weights=weights)
    for seed in range(12):
        # These are 4,000 independent draws, so 0.035 is over five standard errors.
        assert float(sampled(model, seed)["g"].mean()) == pytest.approx(right, abs=0.035)


@pytest.fixture
def three_dice():
    with pm.Model() as model:
        dice = pm.DiscreteUniform("dice", 1, 6, shape=3)
        pm.Deterministic("distinct", pt.unique(dice).size)
        pm.Deterministic("sixes", dice[pt.eq(dice, 6)].size)
    return model


def test_a_length_that_depends_on_values_is_solved(three_dice):
    posterior = cf.exact(three_dice)
    assert posterior["distinct"].mean() == pytest.approx(6 * (1 - (5 / 6) ** 3))
    assert posterior["sixes"].pmf(np.arange(4)) == pytest.approx(
        stats.binom.pmf(range(4), 3, 1 / 6)
    )


def test_a_length_that_depends_on_values_is_sampled(three_dice):
    result = cf.compare(three_dice, random_seed=1, progressbar=False)
    draws = result.draws["posterior"]
    dice = draws["dice"].values
    assert np.array_equal(draws["sixes"], (dice == 6).sum(-1))
    assert np.array_equal(draws["distinct"], 1 + (np.diff(np.sort(dice)) > 0).sum(-1))
    assert result.verdict == "agree"


def test_a_length_that_depends_on_values_in_a_likelihood():
    with pm.Model() as model:
        dice = pm.DiscreteUniform("dice", 1, 6, shape=3)
        pm.Normal("y", dice[pt.eq(dice, 6)].size, 0.1, observed=3.0)
    assert cf.exact(model)["dice"].mean() == pytest.approx([6, 6, 6])


def test_a_mixture_with_a_fixed_sd_has_a_maximum_likelihood():
    y = np.array([-2.1, 1.9, 2.1, 2.0])
    with pm.Model() as model:
        pm.NormalMixture("y", [0.3, 0.7], pm.Normal("mu", 0, 10, shape=2), 1, observed=y)
    right = optimize.minimize(
        lambda mu: -np.log(stats.norm.pdf(y[:, None], mu) @ [0.3, 0.7]).sum(), [-2, 2], tol=1e-9
    )
    assert cf.estimates(model).ml["mu"] == pytest.approx(right.x, abs=1e-4)


def test_a_prior_that_cannot_be_simulated_is_still_summed_and_sampled():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=3)
        precision = pm.Gamma("lam", 0.001, 0.001)
        phi = pm.TruncatedNormal("phi", mu=0.8, tau=precision, lower=0, upper=1, shape=3)
        pm.Binomial("k", 40, pm.math.switch(z, phi, 0.5), observed=[21, 34, 39])
    tree = cf.sample(model, random_seed=1, progressbar=False)
    assert "untouched" not in tree.attrs["method"]
    # Guessing gives 39 or more of 40 with probability 4e-11.
    assert tree["posterior"]["z"].values[..., 2].all()
