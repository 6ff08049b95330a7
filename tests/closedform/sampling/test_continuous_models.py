"""Continuous models on which plain NUTS is wrong, slow or stuck."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from closedform.sampling.diagnostics import diagnose
from models.eight_schools import eight_schools
from tests.closedform.sampling.runs import assert_agrees, built, sampled


def normal(*arguments):
    return np.random.default_rng(0).normal(*arguments)


@pytest.mark.parametrize(
    ("a", "b", "heads"),
    [(0.01, 0.01, 0), (0.001, 0.001, 0), (0.001, 0.001, 10), (0.001, 0.001, 3), (0.001, 5, 0)],
)
def test_tiny_beta_prior(a, b, heads):
    assert_agrees(built(lambda: pm.Binomial("y", 10, pm.Beta("p", a, b), observed=heads)), "NUTS")


@pytest.mark.parametrize("counts", [[0, 0, 0, 0], [0, 4, 1]])
def test_tiny_gamma_prior(counts):
    model = built(lambda: pm.Poisson("y", pm.Gamma("rate", 0.001, 0.001), observed=counts))
    assert_agrees(model, "NUTS")


@pytest.mark.parametrize(("categories", "alpha", "total"), [(50, 0.001, 10), (1000, 1, 2000)])
def test_dirichlet(categories, alpha, total):
    counts = np.random.default_rng(0).multinomial(total, np.full(categories, 1 / categories))
    with pm.Model() as model:
        pm.Multinomial("y", total, pm.Dirichlet("p", np.full(categories, alpha)), observed=counts)
    assert_agrees(model, "NUTS")


def far_mean():
    pm.Normal("y", pm.Normal("mu", 0, 1e10), 1e-3, observed=normal(1e9, 1e-3, 50))


def far_mean_and_variance():
    sd = pt.sqrt(pm.InverseGamma("variance", 1, 1e-6))
    pm.Normal("y", pm.Normal("mu", 0, 1e13 * sd), sd, observed=normal(1e9, 1e-3, 50))


def years_squared():
    years = np.arange(1950.0, 2020)
    design = np.vander(years, 3)
    pm.Normal("y", design @ pm.Flat("beta", shape=3), 1, observed=normal(years / 10))


def taxi():
    pm.Uniform("y", 0, pm.Pareto("top", 1, 2), observed=[1.5, 2, 7])


def missing_values():
    mu = pm.Normal("mu", 0, 5)
    pm.Normal("y", mu, 2, observed=np.array([1, np.nan, 3]))


def stacked_precisions():
    tau = np.array([[[2, 1], [1, 2]], [[9, 0], [0, 1]]])
    mu = pm.MvNormal("mu", np.zeros(2), tau=tau)
    pm.Normal("y", mu, 1, observed=[[1, 2], [3, 4]])


def gaussian_process():
    x = np.linspace(0, 10, 20)[:, None]
    gp = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, pm.Gamma("length", 2, 1)))
    gp.marginal_likelihood("y", x, normal(np.sin(x[:, 0]), 0.2), sigma=0.2)
    gp.conditional("f", np.linspace(0, 10, 7)[:, None])


def potential():
    p = pm.Beta("p", 2, 2)
    pm.Potential("tilt", 3 * pt.log(p))


@pytest.mark.parametrize(
    ("write", "how"),
    [
        (far_mean, "NUTS"),
        (far_mean_and_variance, "NUTS"),
        (years_squared, "low-rank"),
        (taxi, "hard edge of top"),
        (missing_values, "NUTS"),
        (stacked_precisions, "NUTS"),
        (gaussian_process, "NUTS"),
    ],
)
def test_awkward_model(write, how):
    assert_agrees(built(write), how)


def test_potential_counts_as_data():
    draws = sampled(built(potential))["posterior"]["p"].values
    assert stats.kstest(draws.ravel()[::4], stats.beta(5, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("shrink", [1, 100])
def test_centred_hierarchy_with_weak_and_strong_data(shrink):
    errors = np.array([15, 10, 16, 11, 9, 11, 10, 18]) / shrink
    model = eight_schools([28, 8, -3, 7, -1, 1, 18, 12], errors, centred=True)
    tree = assert_agrees(model, "NUTS")
    assert set(tree["posterior"].data_vars) == {rv.name for rv in model.unobserved_RVs}
    assert diagnose(tree).divergent_share < 0.005


@pytest.mark.parametrize("family", ["Bernoulli", "Poisson", "Normal"])
def test_a_million_observations(family):
    generator, size = np.random.default_rng(0), 1_000_000
    with pm.Model() as model:
        if family == "Bernoulli":
            pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=generator.random(size) < 0.3)
        elif family == "Poisson":
            pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=generator.poisson(3, size))
        else:
            tau = pm.Gamma("tau", 2, 2)
            pm.Normal("y", pm.Normal("mu", 0, tau=tau), tau=tau, observed=normal(3, 2, size))
    assert_agrees(model, "collapsed")


def test_counts_with_exposures_are_collapsed():
    generator = np.random.default_rng(0)
    hours, group = generator.uniform(0.1, 50, 5000), generator.integers(2, size=5000)
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1, shape=2)
        pm.Poisson("y", hours * rate[group], observed=generator.poisson(hours * (0.2 + group)))
    assert_agrees(model, "collapsed")


def test_a_rate_of_zero_can_give_counts_of_zero():
    with pm.Model() as model:
        rate = pt.maximum(pm.Normal("x"), 0)
        pm.Poisson("y", rate * np.linspace(0.001, 0.01, 400), observed=np.zeros(400, int))
    assert_agrees(model, "collapsed")


def test_grouped_regression_is_collapsed():
    generator = np.random.default_rng(0)
    x, group = generator.normal(size=(20_000, 2)), generator.integers(3, size=20_000)
    with pm.Model() as model:
        mean = pm.Normal("level", 0, 5, shape=3)[group] + x @ pm.Normal("slope", 0, 5, shape=2)
        pm.Normal("y", mean, 1, observed=generator.normal(group + x[:, 0]))
    assert_agrees(model, "collapsed")


def test_a_density_that_is_not_quadratic_keeps_every_row():
    model = built(lambda: pm.Laplace("y", pm.Normal("mu", 0, 9), 1, observed=normal(5, 1, 400)))
    assert "collapsed" not in assert_agrees(model, "NUTS").attrs["method"]


def test_rows_that_depend_on_their_order_are_kept():
    data = np.tile([0.0, 1, 1, 0, 1], 100)
    with pm.Model() as model:
        steps = pm.Normal("drift", 0, 1) * data
        pm.Normal("y", steps + 0.5 * steps[::-1], 1, observed=data)
    assert_agrees(model, "NUTS")


def test_an_ordered_prior_is_not_simulated_as_a_plain_one():
    with pm.Model() as model:
        pm.Normal("x", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    means = sampled(model)["posterior"]["x"].mean(("chain", "draw"))
    # The larger of two standard Normal draws has mean 1 / sqrt(pi), and sd 0.83.
    np.testing.assert_allclose(means, np.array([-1, 1]) / np.sqrt(np.pi), atol=0.1)


def test_no_data():
    with pm.Model() as model:
        pm.Poisson("n", pm.Gamma("rate", 2, 1))
        pm.Dirichlet("w", np.full(3, 0.5))
        pm.NormalMixture("x", [0.3, 0.7], [-50, 50], 1)
    draws = sampled(model)["posterior"]
    assert stats.kstest(draws["rate"].values.ravel(), stats.gamma(2).cdf).pvalue > 0.001
    assert stats.kstest(draws["w"].values[..., 0].ravel(), stats.beta(0.5, 1).cdf).pvalue > 0.001
    assert stats.binomtest(int((draws["n"] == 0).sum()), 4000, 1 / 4).pvalue > 0.001
    assert stats.binomtest(int((draws["x"] > 0).sum()), 4000, 0.7).pvalue > 0.001
