"""Densities, shapes and cut-offs: variations on what SciPy's densities or a guess got wrong."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import closedform as cf
from closedform.graph import operations

X = np.array([-2.0, -1, 0.5, 1, 2, 300])
Y = np.array([0, 0, 1, 1, 1, 0])


def grid_mean(grid, log_density):
    return special.softmax(log_density) @ grid


@pytest.mark.parametrize(
    "link",
    [
        lambda b: 1 / (1 + pt.exp(-b * X)),
        lambda b: pt.exp(b * X) / (1 + pt.exp(b * X)),
        lambda b: pm.math.invlogit(b * X),
    ],
)
def test_every_spelling_of_the_logistic_survives_an_outlier(link):
    with pm.Model():
        pm.Bernoulli("y", link(pm.Normal("b", 1, 0.01)), observed=Y)
        post = cf.exact()
    b = np.linspace(0.8, 1.1, 3001)
    logs = stats.norm.logpdf(b, 1, 0.01) + special.log_expit((2 * Y - 1) * X * b[:, None]).sum(1)
    assert post["b"].mean() == pytest.approx(grid_mean(b, logs), abs=1e-6)


def test_a_softmax_far_from_its_data():
    with pm.Model():
        k = pm.DiscreteUniform("k", 900, 901)
        pm.Categorical("y", logit_p=pt.stack([0.0, k]), observed=0)
        assert cf.exact()["k"].pmf(900) == pytest.approx(special.expit(1))


def test_an_invalid_parameter_rules_out_only_its_own_element():
    with pm.Model():
        z = pm.DiscreteUniform("z", 0, 2, shape=2)
        w = pm.Bernoulli("w", 0.5, shape=2)
        pm.Normal("y", 0, z - w * np.array([0, 1]), observed=[1.0, 1.0])
        post = cf.exact()
    one, two = stats.norm.pdf(1, 0, [1, 2])
    assert post["z"][0].pmf(1) == pytest.approx(one / (one + two))
    assert post["w"][1].mean() == pytest.approx(one / (2 * one + two))


@pytest.mark.parametrize(
    ("count", "pmf"),
    [
        (
            lambda: pm.ZeroInflatedPoisson("n", psi=0.7, mu=5),
            lambda n: 0.3 * (n == 0) + 0.7 * stats.poisson.pmf(n, 5),
        ),
        (
            lambda: pm.Truncated("n", pm.Poisson.dist(5), lower=2),
            lambda n: (n >= 2) * stats.poisson.pmf(n, 5),
        ),
        (
            lambda: pm.Mixture("n", [0.999, 0.001], pm.Poisson.dist([1, 900])),
            lambda n: 0.999 * stats.poisson.pmf(n, 1) + 0.001 * stats.poisson.pmf(n, 900),
        ),
    ],
)
def test_unbounded_counts_without_a_row(count, pmf):
    with pm.Model():
        pm.Normal("y", count(), 200, observed=500)
        post = cf.exact()
    n = np.arange(3000)
    weights = pmf(n) * stats.norm.pdf(500, n, 200)
    assert post["n"].mean() == pytest.approx(weights @ n / weights.sum())


def test_data_that_pull_a_count_far_beyond_its_prior():
    with pm.Model():
        pm.Normal("y", pm.Poisson("n", 2), 1, observed=400)
        post = cf.exact()
    n = np.arange(2000)
    assert post["n"].mean() == pytest.approx(
        grid_mean(n, stats.poisson.logpmf(n, 2) + stats.norm.logpdf(400, n))
    )


def test_a_second_explanation_beyond_the_prior_tail():
    with pm.Model():
        z, n = pm.Bernoulli("z", 0.5), pm.Geometric("n", 0.5)
        pm.Normal("y", z * n, pt.switch(z, 1, 15), observed=500)
        post = cf.exact()
    assert post["z"].mean() == pytest.approx(1)  # exp(-346) against exp(-556)


@pytest.mark.parametrize("length", [1, 2])
def test_data_of_another_length_are_refused(length):
    with pm.Model():
        x = pm.Data("x", [1.0, 2, 3])
        pm.Poisson("y", pm.Gamma("rate", 1, 1) * (x + np.ones(3)), observed=[2, 4, 6])
        pm.set_data({"x": np.ones(length)})
        with pytest.raises(cf.InvalidModel, match="'y'.*shape"):
            cf.exact()


def test_a_step_of_a_continuous_unknown_is_discrete_and_a_kink_is_not():
    with pm.Model():
        x = pm.Normal("x")
        pm.Deterministic("step", 2.5 * (x > 0) + pt.floor(x))
        pm.Deterministic("kink", pt.clip(x, 3, 4))
        post = cf.exact()
    assert (post["step"].discrete, post["kink"].discrete) == (True, False)


def test_the_prior_averages_over_an_observed_gaussian_parent():
    with pm.Model() as model:
        pm.Normal("later", pm.Normal("first", 0, 2, observed=3.0), 1)
    assert cf.exact(model).prior()["later"].var() == pytest.approx(5)
    nats = (np.log(5) + (1 + 9) / 5 - 1) / 2
    assert cf.information_gain(model) == pytest.approx(nats / np.log(2), rel=1e-6)


def test_a_prediction_that_rules_out_a_rare_state_is_refused():
    with pm.Model():
        n = pm.Poisson("n", 12)
        pm.Normal("y", n, pt.sqrt(n))
        with pytest.raises(cf.NoClosedForm, match="parameters of 'y' are invalid"):
            cf.exact()


def quadrature():
    pm.Normal("y", pm.Cauchy("x", 0, 1) + 2, 1, observed=[1.0, 4])


def closed_form():
    pm.Normal("y", 1, pm.Bernoulli("z", 0.3) + pm.Bernoulli("w", 0.3) + 1, observed=[1.0, 4])


def deterministic():
    pm.Deterministic("sum", pm.Bernoulli("z", 0.3) + pm.Data("more", 2.0))


@pytest.mark.parametrize("build", [quadrature, closed_form, deterministic])
def test_the_audit_refuses_when_an_operation_is_broken(build, monkeypatch):
    with pm.Model() as model:
        build()
    cf.exact(model, audit=True)
    right = operations._numpy_function

    def broken(op):
        return (lambda *x: right(op)(*x) + 1) if type(op).__name__ == "Add" else right(op)

    monkeypatch.setattr(operations, "_numpy_function", broken)
    with pytest.raises(cf.AuditFailed, match="report"):
        cf.exact(model, audit=build is not quadrature)
