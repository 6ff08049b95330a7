"""A hidden pm.AR is linear-Gaussian."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import closedform as cf

Y = np.array([0.3, 1.1, 1.4, 0.2, -0.9, -0.4, 0.8, 1.9])


def prior_by_recursion(constant, weights, sd):
    """The mean and the covariance of the series, whose first values are Normal(1, 2)."""
    order = len(weights)
    mean, loadings = np.ones(len(Y)), 2 * np.eye(len(Y))
    for t in range(order, len(Y)):
        mean[t] = constant + sum(w * mean[t - 1 - k] for k, w in enumerate(weights))
        loadings[t] = sum(w * loadings[t - 1 - k] for k, w in enumerate(weights))
        loadings[t, t] = sd
    return mean, loadings @ loadings.T


def test_a_second_order_series_with_a_constant():
    with pm.Model():
        x = pm.AR(
            "x", [0.2, 0.7, -0.4], 0.5, constant=True, init_dist=pm.Normal.dist(1, 2), shape=8
        )
        pm.Normal("y", x, 0.3, observed=Y)
        post = cf.exact()
    mean, covariance = prior_by_recursion(0.2, [0.7, -0.4], 0.5)
    total = covariance + 0.09 * np.eye(8)
    assert post.method == "linear-Gaussian"
    assert post["x"].mean() == pytest.approx(mean + covariance @ np.linalg.solve(total, Y - mean))
    assert post.log_evidence == pytest.approx(stats.multivariate_normal.logpdf(Y, mean, total))


def test_an_unknown_weight_is_integrated_over():
    with pm.Model():
        rho = pm.Normal("rho", 0, 0.5)
        x = pm.AR("x", rho[None], 0.5, ar_order=1, init_dist=pm.Normal.dist(1, 2), shape=8)
        pm.Normal("y", x, 0.3, observed=Y)
        post = cf.exact()
    grid = np.linspace(-2, 2, 401)
    priors = (prior_by_recursion(0, [rho], 0.5) for rho in grid)
    weights = [stats.multivariate_normal.pdf(Y, m, c + 0.09 * np.eye(8)) for m, c in priors]
    truth = np.average(grid, weights=weights * stats.norm.pdf(grid, 0, 0.5))
    assert post["rho"].mean() == pytest.approx(truth, abs=1e-5)


def test_a_series_on_which_nothing_depends_is_drawn_with_its_lags():
    with pm.Model():
        sd = pm.Uniform("sd", 0.49, 0.51)
        pm.AR("x", [0.7, -0.4], sd, init_dist=pm.Normal.dist(1, 2), shape=8)
        series = cf.exact(audit=True)["x"]
    mean, covariance = prior_by_recursion(0, [0.7, -0.4], 0.5)
    assert np.all(abs(series.mean() - mean) <= 4 * series.standard_error() + 1e-9)
    assert series.var() == pytest.approx(np.diag(covariance), rel=0.03)
