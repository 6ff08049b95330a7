"""Models where a cut-off, or a finite sample, could pass for the exact answer."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import closedform as cf


@pytest.mark.parametrize("base", [2.0, 2])
def test_the_st_petersburg_payoff_has_no_finite_mean(base):
    with pm.Model() as model:
        pm.Deterministic("pay", base ** pm.Geometric("n", 0.5))
    pay = cf.exact(model)["pay"]
    assert not np.isfinite(pay.mean())
    assert pay.support()[0] == 2
    assert pay.pmf(8) == pytest.approx(1 / 8)


def test_maximum_likelihood_beyond_the_bulk_of_the_prior():
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", 20), 0.03, observed=10)
    assert cf.estimates(model).ml["n"] == stats.binom.pmf(10, np.arange(5000), 0.03).argmax()


def test_the_reciprocal_of_an_exponential_has_no_finite_mean():
    with pm.Model() as model:
        rate = pm.Exponential("r", 1)
        pm.Poisson("y", rate, observed=[0, 0])
        pm.Deterministic("wait", 1 / rate)
    assert cf.exact(model)["wait"].mean() == np.inf
    assert cf.estimates(model).bayes["wait"] is None


def test_maximum_likelihood_keeps_to_the_values_that_the_prior_allows():
    with pm.Model() as model:
        c = pm.Categorical("c", [0.5, 0.5, 0])
        pm.Binomial("y", 10, pt.as_tensor([0.2, 0.5, 0.9])[c], observed=9)
        pm.Uniform("u", 0, pm.Pareto("t", 2, 10), observed=[1.0, 4, 3])
    assert cf.estimates(model).ml == pytest.approx({"c": 1, "t": 10})


def test_a_continuous_variable_with_an_atom_is_not_discrete():
    with pm.Model() as model:
        pm.Deterministic("relu", pt.maximum(pm.Normal("x"), 0))
    assert not cf.exact(model)["relu"].discrete


def test_the_differential_entropy_of_a_variable_with_an_atom():
    with pm.Model() as model:
        pm.Deterministic("spike", pm.Bernoulli("z", 0.5) * pm.Normal("b"))
    assert cf.entropy(model, "spike") == -np.inf


def test_the_density_at_the_edge_of_the_support():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("s", 1), 1, observed=0)
    assert cf.exact(model)["s"].pdf(0) == pytest.approx(stats.halfnorm.pdf(0, 0, 0.5**0.5), 1e-3)


def test_a_mode_at_the_edge_of_the_support():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("p", 0, 2), 1, observed=-1)
    assert cf.exact(model)["p"].mode() == pytest.approx(0, abs=1e-6)


def rate_that_may_be_nothing(shape):
    """Counts that a rate near zero makes unlikely, but leaves possible: another source fits too."""
    a, b = pm.Normal("a", 1, 1.5), pm.Gamma("b", shape, 0.5)
    sources = [pm.Poisson.dist(b / (1 + a**2)), pm.Poisson.dist(12)]
    pm.Mixture("y", [0.5, 0.5], sources, observed=[5, 1, 2, 2])
    return a, b


@pytest.mark.parametrize(
    ("shape", "has_mean", "has_sd"), [(0.8, False, False), (1.5, True, False), (2.5, True, True)]
)
def test_a_moment_that_a_very_thin_tail_makes_infinite_is_withheld(shape, has_mean, has_sd):
    # Near zero the density is a multiple of b^(shape - 1), so 1 / b^k has a mean if k < shape.
    with pm.Model() as model:
        a, b = rate_that_may_be_nothing(shape)
        pm.Deterministic("wait", (1 + a**2) / b)
        pm.Exponential("next", b)
    post = cf.exact(model)
    for marginal in (post["wait"], post["next"], post[1 / b]):
        assert np.isfinite([marginal.mean(), marginal.std()]).tolist() == [has_mean, has_sd]
        assert marginal.cdf(marginal.median()) == pytest.approx(0.5, abs=1e-3)


def test_a_state_is_found_however_pymc_rounds_it():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.25)
        pm.Deterministic("d", pt.switch(z, 200, 40) - 195 + 0.3)
    assert cf.exact(model)["d"].pmf([5.3, 200 - 194.7, 5.3001]) == pytest.approx([0.25, 0.25, 0])


def test_a_variance_that_is_infinite_along_a_ridge_is_withheld():
    # The data fix only the sum. Along a[0] = -a[1] the density falls as the priors do, as x^-3.
    with pm.Model() as model:
        a = pm.StudentT("a", nu=0.5, shape=2)
        pm.Normal("y", 2.5, pt.exp(a.mean()), observed=[0.13, 0.09, -0.78])
    assert not np.isfinite(cf.exact(model)["a"].std()).any()
