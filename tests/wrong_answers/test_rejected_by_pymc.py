"""Models that PyMC itself cannot evaluate are refused with the cause, by every route."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import closedform as cf

ROUTES = {
    "exact": cf.exact,
    "sample": lambda model: cf.sample(model, random_seed=1, progressbar=False),
    "compare": lambda model: cf.compare(model, random_seed=1, progressbar=False),
    "estimates": cf.estimates,
    "evidence": cf.evidence,
}
X, Y = np.arange(5.0), np.array([1.1, 2.9, 5.2, 6.8, 9.1])


def regression(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * X, 1, observed=y)
    return model


@pytest.mark.parametrize("route", ["exact", "sample", "compare"])
def test_a_deterministic_with_an_index_out_of_range(route):
    with pm.Model() as model:
        die = pm.DiscreteUniform("die", 1, 6)
        pm.Deterministic("prize", pt.as_tensor([10, 20, 30, 40, 50, 60])[die])
    with pytest.raises(cf.InvalidModel, match="prize"):
        result = ROUTES[route](model)
        if route == "exact":
            result["prize"].mean()


@pytest.mark.parametrize("route", ROUTES)
def test_a_likelihood_with_an_index_out_of_range(route):
    with pm.Model() as model:
        coin = pm.DiscreteUniform("coin", 1, 3)
        pm.Binomial("heads", 10, pt.as_tensor([0.2, 0.5, 0.8])[coin], observed=5)
    with pytest.raises(cf.InvalidModel, match="heads|coin"):
        ROUTES[route](model)


@pytest.mark.parametrize("route", ROUTES)
def test_a_response_passed_as_a_column(route):
    with pytest.raises(cf.InvalidModel, match=r"'y'.*\(5, 1\)|\(5, 1\).*'y'"):
        ROUTES[route](regression(Y[:, None]))


def test_the_same_response_as_a_vector_is_solved():
    design = np.c_[np.ones(5), X]
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 100)
    slope = cf.exact(regression(Y))["b"]
    assert slope.mean() == pytest.approx((covariance @ design.T @ Y)[1])
    assert slope.var() == pytest.approx(covariance[1, 1])


@pytest.mark.parametrize("new", [[10.0], [10.0, 11]], ids=["one", "two"])
@pytest.mark.parametrize("route", ROUTES)
def test_new_predictors_with_the_old_response(route, new):
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 2, 3])
        pm.Normal("y", pm.Normal("b", 0, 10) * x, 1, observed=[2.0, 4, 6], shape=x.shape)
        pm.set_data({"x": new})
    with pytest.raises(cf.InvalidModel, match="'y'"):
        ROUTES[route](model)


def test_a_prediction_whose_sd_can_be_zero():
    with pm.Model() as model:
        n = pm.Poisson("n", 6)
        pm.Normal("y", n, pt.sqrt(n))
    # PyMC has no density at n = 0 but draws 0 there, so a refusal is as right as that limit.
    try:
        y = cf.exact(model)["y"]
        mean, share = y.mean(), y.cdf(3)
    except cf.NoClosedForm as refusal:
        assert not isinstance(refusal, cf.AuditFailed)
        assert "'y'" in str(refusal)
        return
    generator = np.random.default_rng(0)
    counts = generator.poisson(6, 200_000)
    assert mean == pytest.approx(6, abs=0.06)
    assert share == pytest.approx(np.mean(generator.normal(counts, counts**0.5) <= 3), abs=0.01)
