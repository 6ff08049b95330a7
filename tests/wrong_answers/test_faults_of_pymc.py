"""Models for which one of PyMC's own tools gives a wrong number without a warning."""

import numpy as np
import pymc as pm
import pytest
from pymc.distributions.transforms import Interval
from scipy import integrate, stats

import closedform as cf
from tests.wrong_answers.draws import sampled


def assert_evidence(found, right):
    assert found.error < 0.1
    assert found.log == pytest.approx(right, abs=5 * found.error + 1e-6)


@pytest.mark.parametrize("method", ["auto", "smc"])
def test_evidence_where_an_unknown_has_an_observed_parent(method):
    xs, ys = np.array([4.0, -3, 1, 2]), np.array([4.5, -2, 0, 2])
    with pm.Model() as model:
        x = pm.Normal("x", 0, 3, observed=xs)
        pm.Normal("y", pm.StudentT("z", nu=5, mu=x, sigma=1, shape=4), 1, observed=ys)
    z = np.linspace(-30, 30, 6001)[:, None]
    integrals = integrate.trapezoid(stats.t.pdf(z, 5, xs) * stats.norm.pdf(ys, z), z, axis=0)
    right = stats.norm.logpdf(xs, 0, 3).sum() + np.log(integrals).sum()
    assert_evidence(cf.evidence(model, method=method, random_seed=1), right)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_evidence_with_a_gap_in_a_multivariate_observation():
    with pm.Model() as model:
        mean = pm.Normal("mu", 0, 1) * np.ones(2)
        pm.MvNormal("y", mean, [[1, 0.8], [0.8, 1]], observed=np.array([[1, np.nan], [2.0, 1]]))
    covariance = 1 + np.array([[1, 0, 0], [0, 1, 0.8], [0, 0.8, 1]])
    right = stats.multivariate_normal(np.zeros(3), covariance).logpdf([1, 2, 1])
    assert_evidence(cf.evidence(model, method="smc", random_seed=1), right)


def test_evidence_with_a_stack_of_precisions():
    tau = np.array([[[2, 0.5], [0.5, 1]], [[9, -1], [-1, 3]]])
    y = np.array([[1, 2], [0.5, -1]])
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", 0, 1) * np.ones(2), tau=tau, observed=y)
    covariance = np.ones((4, 4))
    covariance[:2, :2] += np.linalg.inv(tau[0])
    covariance[2:, 2:] += np.linalg.inv(tau[1])
    right = stats.multivariate_normal(np.zeros(4), covariance).logpdf(y.ravel())
    assert_evidence(cf.evidence(model, method="smc", random_seed=1), right)


@pytest.mark.parametrize("method", ["auto", "smc"])
def test_a_transform_that_cuts_the_prior_leaves_no_evidence(method):
    with pm.Model() as model:
        p = pm.Uniform("p", 0, 1, default_transform=Interval(0.5, 1), initval=0.7)
        pm.Binomial("y", 10, p, observed=3)
    with pytest.raises((ValueError, cf.NoClosedForm), match="transform"):
        cf.evidence(model, method=method, random_seed=1)


def test_two_mixtures_that_share_their_components_are_independent():
    with pm.Model() as model:
        parts = pm.Normal.dist([-1, 1], 1)
        a, b = pm.Mixture("a", [0.5, 0.5], parts), pm.Mixture("b", [0.5, 0.5], parts)
        pm.Deterministic("d", a - b)
    # The variance of 4,000 independent draws has a standard error of 0.085 here.
    assert float(sampled(model)["d"].var()) == pytest.approx(4, abs=0.43)
    assert cf.exact(model)["d"].var() == pytest.approx(4, abs=0.43)


def test_the_first_element_of_a_reversed_array_is_the_last():
    with pm.Model() as model:
        x = pm.Normal("x", [3, 2], 1)
        picked = pm.math.dot(pm.math.exp(x)[::-1], np.array([1, 0]))
        pm.Normal("y", pm.math.log(picked), 1, observed=3)
    assert cf.exact(model)["x"].mean() == pytest.approx([3, 2.5], abs=1e-3)
    draws = cf.sample(model, random_seed=1)["posterior"]["x"].values
    assert draws.mean(axis=(0, 1)) == pytest.approx([3, 2.5], abs=0.1)
    right = stats.norm.logpdf(3, 2, np.sqrt(2))
    assert_evidence(cf.evidence(model, method="smc", random_seed=1), right)
