"""Conjugate and Gaussian models against the textbook's formulas."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import integrate, special, stats

import closedform as cf

X = np.array([0.0, 1.0, 2.0, 3.0, 4.0, 6.0])
Y = np.array([1.2, 2.7, 5.5, 6.4, 9.3, 12.8])
DESIGN = np.column_stack([np.ones(6), X])


def test_evidence_of_a_count_and_of_a_sequence():
    with pm.Model():
        pm.Binomial("heads", 10, pm.Uniform("p", 0, 1), observed=2)
        assert cf.exact().log_evidence == approx(np.log(1 / 11))
    with pm.Model():
        pm.Bernoulli("flips", pm.Uniform("p", 0, 1), observed=[1, 1] + [0] * 8)
        assert cf.exact().log_evidence == approx(np.log(1 / 495))


def test_four_likelihoods_on_one_beta():
    with pm.Model():
        p = pm.Beta("p", 2, 3)
        pm.Binomial("a", 10, p, observed=4)
        pm.Bernoulli("b", 1 - p, observed=[1, 1, 0])
        pm.Geometric("c", p, observed=5)
        pm.NegativeBinomial("d", n=3, p=p, observed=7)
        posterior = cf.exact()
    assert repr(posterior["p"]) == f"Beta({2 + 4 + 1 + 1 + 3}, {3 + 6 + 2 + 4 + 7})"
    ways = special.comb(10, 4) * special.comb(9, 7)
    assert posterior.log_evidence == approx(
        np.log(ways * special.beta(11, 22) / special.beta(2, 3))
    )
    assert (posterior.method, posterior.error) == ("conjugate update", 0)


def test_rates_by_group_with_exposures_follow_set_data():
    with pm.Model() as model:
        rate = pm.Exponential("rate", 0.5, shape=3)
        exposure = pm.Data("exposure", [1.0, 2.0, 0.0, 4.0])
        pm.Deterministic("scaled", rate[0] * exposure[3])
        pm.Poisson("y", rate[[0, 0, 1, 1]] * exposure, observed=pm.Data("counts", [3, 1, 0, 9]))
        before = cf.exact()
        pm.set_data({"counts": [0, 0, 0, 1], "exposure": [1.0, 1.0, 1.0, 1.0]})
    np.testing.assert_allclose(before["rate"].parameters, [[5, 10, 1], [3.5, 4.5, 0.5]])
    assert before["scaled"].mean() == approx(4 * 5 / 3.5)
    np.testing.assert_allclose(cf.exact(model)["rate"].parameters, [[1, 2, 1], [2.5, 2.5, 0.5]])


def test_sparse_dirichlet_has_a_mean_but_no_mode():
    with pm.Model():
        pm.Multinomial("y", 4, pm.Dirichlet("p", np.full(6, 0.1)), observed=[3, 1, 0, 0, 0, 0])
        p = cf.exact()["p"]
    assert p.mean()[0] == approx(0.673913, abs=1e-6)
    assert repr(p[1]) == "Beta(1.1, 3.5)"
    with pytest.raises(cf.NoMode, match="no interior mode"):
        p.mode()


def test_one_normal_observation():
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0, 2), 3, observed=3)
        posterior = cf.exact()
    assert (posterior["mu"].mean(), posterior["mu"].var()) == approx((12 / 13, 36 / 13))
    assert posterior.predictive("y").std() == approx(3.430631, abs=1e-6)


def test_gaussian_process_with_a_repeated_input_and_no_jitter():
    x = np.array([0, 0, 1, 0.5])
    with pm.Model():
        f = pm.MvNormal("f", np.zeros(4), np.exp(-((x[:, None] - x) ** 2) / 2))
        pm.Normal("y", f[:3], 0.1, observed=[1, 1.2, 0])
        posterior = cf.exact()
    found = posterior["f"].mean()[3], posterior["f"].std()[3], posterior.log_evidence
    assert found == approx((0.605198, 0.186955, -2.527418), abs=1e-6)


@pytest.mark.parametrize("latent", [False, True])
def test_pymcs_gaussian_processes_on_a_dense_grid(latent):
    grid, kernel = np.linspace(0, 6, 300), pm.gp.cov.ExpQuad(1, 2.0) * 25
    with pm.Model():
        if latent:
            process = pm.gp.Latent(cov_func=kernel)
            pm.Normal("y", process.prior("f", X[:, None]), 0.5, observed=Y)
        else:
            process = pm.gp.Marginal(cov_func=kernel)
            process.marginal_likelihood("y", X[:, None], Y, sigma=0.5)
        process.conditional("new", grid[:, None])
        new = cf.exact()["new"]

    def covariance(a, b):
        return 25 * np.exp(-((a[:, None] - b) ** 2) / 8)

    gain = covariance(grid, X) @ np.linalg.inv(covariance(X, X) + 0.25 * np.eye(6))
    # PyMC adds a jitter of 1e-6 to each covariance.
    np.testing.assert_allclose(new.mean(), gain @ Y, atol=1e-4)
    np.testing.assert_allclose(
        new.cov(), covariance(grid, grid) - gain @ covariance(X, grid), atol=1e-4
    )


def test_flat_regression_on_uncentred_years_is_least_squares():
    with pm.Model():
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * (X + 1e7), 2, observed=Y)
        posterior = cf.exact()
    slope = stats.linregress(X, Y).slope
    assert (posterior["b"].mean(), posterior["b"].std()) == approx(
        (slope, 2 / np.sqrt(6 * X.var()))
    )
    assert posterior.log_evidence is None


@pytest.mark.parametrize("spelling", ["variance", "precision", "matrix"])
def test_normal_inverse_gamma_regression(spelling):
    with pm.Model():
        if spelling == "precision":
            tau = pm.Gamma("tau", 3, 2)
            beta, noise = pm.Normal("beta", 1, tau=tau / 4, shape=2), {"sigma": tau**-0.5}
        else:
            variance = pm.InverseGamma("variance", 3, 2)
            noise = {"sigma": pt.sqrt(variance)}
            if spelling == "matrix":
                beta = pm.MvNormal("beta", np.ones(2), tau=np.eye(2) / 4 / variance)
            else:
                beta = pm.Normal("beta", 1, 2 * pt.sqrt(variance), shape=2)
        pm.Normal("y", DESIGN @ beta, **noise, observed=Y)
        posterior = cf.exact()
    spread = np.linalg.inv(np.eye(2) / 4 + DESIGN.T @ DESIGN)
    mean = spread @ (1 / 4 + DESIGN.T @ Y)
    scale = 2 + (Y @ Y + 2 / 4 - mean @ np.linalg.solve(spread, mean)) / 2
    assert posterior[posterior.variables[0]].parameters == approx((6, scale))
    expected = stats.t(12, mean, np.sqrt(np.diag(spread) * scale / 6))
    np.testing.assert_allclose(posterior["beta"].ppf(0.9), expected.ppf(0.9))
    np.testing.assert_allclose(posterior["beta"].cov(), spread * scale / 5)
    marginal = stats.multivariate_t(DESIGN.sum(1), (np.eye(6) + 4 * DESIGN @ DESIGN.T) * 2 / 3, 6)
    assert posterior.log_evidence == approx(marginal.logpdf(Y))


def test_normal_wishart():
    points = np.column_stack([X, Y])
    with pm.Model():
        precision = pm.Wishart("precision", 4, np.eye(2) / 2)
        mean = pm.MvNormal("mean", np.ones(2), tau=3 * precision)
        pm.MvNormal("y", mean, tau=precision, observed=points)
        posterior = cf.exact()
    shift = points.mean(axis=0) - 1
    scale = np.linalg.inv(2 * np.eye(2) + 5 * np.cov(points.T) + 3 * 6 / 9 * np.outer(shift, shift))
    expected = stats.wishart(10, scale)
    np.testing.assert_allclose(posterior["mean"].mean(), 1 + shift * 6 / 9)
    np.testing.assert_allclose(posterior["precision"].mean(), expected.mean())
    np.testing.assert_allclose(posterior["precision"].var(), expected.var())
    draws = expected.rvs(40_000, random_state=0)
    np.testing.assert_allclose(
        posterior["precision"].cdf(np.quantile(draws, 0.3, axis=0)), 0.3, atol=0.01
    )


def test_random_walk_is_the_kalman_filter():
    with pm.Model():
        walk = pm.GaussianRandomWalk("x", mu=2, sigma=0.7, init_dist=pm.Normal.dist(0, 3), steps=5)
        pm.Normal("y", walk, 0.5, observed=Y)
        last = cf.exact()["x"][-1]
    mean, variance = -2, 9 - 0.49
    for y in Y:
        mean, variance = mean + 2, variance + 0.49
        gain = variance / (variance + 0.25)
        mean, variance = mean + gain * (y - mean), variance * (1 - gain)
    assert (last.mean(), last.var()) == approx((mean, variance))


def test_a_million_values_at_a_billion_keep_their_digits():
    noise = np.random.default_rng(0).normal(0, 1e-3, 10**6)
    data = 1e9 + noise
    with pm.Model():
        pm.Normal("y", pm.Flat("mu"), 1e-3, observed=data)
        mu = cf.exact()["mu"]
    # One step of floating point at 1e9 is 1.2e-7.
    assert mu.mean() - 1e9 == approx((data - 1e9).mean(), abs=1.2e-7)
    assert mu.std() == approx(1e-6)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_missing_values_are_integrated_out():
    with pm.Model():
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, np.nan, 4])
        posterior = cf.exact()
    assert repr(posterior["rate"]) == "Gamma(9, 3)"
    np.testing.assert_allclose(posterior["y"].mean(), [3, 3, 4])
    np.testing.assert_allclose(posterior["y"].pmf(3), [1, stats.nbinom.pmf(3, 9, 3 / 4), 0])
    with pm.Model():
        pm.MvNormal("y", np.zeros(2), [[1, 0.6], [0.6, 4]], observed=np.array([1.5, np.nan]))
        posterior = cf.exact()
    assert posterior["y_unobserved"][0].parameters == approx((0.9, np.sqrt(4 - 0.36)))
    assert posterior.log_evidence == approx(stats.norm.logpdf(1.5))


PREDICTIVES = {
    "Binomial": (
        stats.beta(6, 5),
        lambda x: pm.Binomial("y", 7, 1 - x, observed=4),
        lambda y, x: stats.binom.pmf(y, 7, 1 - x),
    ),
    "Geometric": (stats.beta(6, 5), lambda x: pm.Geometric("y", x, observed=4), stats.geom.pmf),
    "NegativeBinomial": (
        stats.beta(6, 5),
        lambda x: pm.NegativeBinomial("y", n=3, p=x, observed=4),
        lambda y, x: stats.nbinom.pmf(y, 3, x),
    ),
    "half a NegativeBinomial": (
        stats.beta(6, 5),
        lambda x: pm.NegativeBinomial("y", n=2.5, p=x, observed=4),
        lambda y, x: stats.nbinom.pmf(y, 2.5, x),
    ),
    "Poisson": (
        stats.gamma(6),
        lambda x: pm.Poisson("y", x / 2, observed=4),
        lambda y, x: stats.poisson.pmf(y, x / 2),
    ),
    "Exponential": (
        stats.gamma(6),
        lambda x: pm.Exponential("y", x / 2, observed=4),
        lambda y, x: stats.expon.pdf(y, 0, 2 / x),
    ),
    "Gamma": (
        stats.gamma(6),
        lambda x: pm.Gamma("y", 3, x, observed=4),
        lambda y, x: stats.gamma.pdf(y, 3, 0, 1 / x),
    ),
    "InverseGamma": (
        stats.gamma(6),
        lambda x: pm.InverseGamma("y", 3, x, observed=4),
        lambda y, x: stats.invgamma.pdf(y, 3, 0, x),
    ),
    "Normal": (
        stats.gamma(6),
        lambda x: pm.Normal("y", 1, tau=x, observed=4),
        lambda y, x: stats.norm.pdf(y, 1, x**-0.5),
    ),
    "Laplace": (
        stats.gamma(6),
        lambda x: pm.Laplace("y", 1, 1 / x, observed=4),
        lambda y, x: stats.laplace.pdf(y, 1, 1 / x),
    ),
    "Pareto": (
        stats.gamma(6),
        lambda x: pm.Pareto("y", x, 2, observed=4),
        lambda y, x: stats.pareto.pdf(y, x, 0, 2),
    ),
    "Uniform": (
        stats.pareto(6),
        lambda x: pm.Uniform("y", 0, 2 * x, observed=4),
        lambda y, x: stats.uniform.pdf(y, 0, 2 * x),
    ),
}
PRIORS = {
    "beta": lambda: pm.Beta("x", 6, 5),
    "gamma": lambda: pm.Gamma("x", 6, 1),
    "pareto": lambda: pm.Pareto("x", 6, 1),
}


@pytest.mark.parametrize("name", PREDICTIVES)
def test_each_pairs_evidence_and_predictive_by_integration(name):
    prior, observe, likelihood = PREDICTIVES[name]
    with pm.Model():
        observe(PRIORS[prior.dist.name]())
        posterior = cf.exact()

    def probability(*values):
        def joint(x):
            return prior.pdf(x) * np.prod([likelihood(y, x) for y in values])

        low, high = prior.support()
        kinks = [2, 2.5] if high > 1 else None
        return integrate.quad(joint, low, min(high, 80), points=kinks, epsabs=0)[0]

    assert posterior.method == "conjugate update"
    assert posterior.log_evidence == approx(np.log(probability(4)))
    new = posterior.predictive("y")
    for y in (3, 5):
        found = new.pmf(y) if new.discrete else new.pdf(y)
        assert found == approx(probability(4, y) / probability(4), rel=1e-5)


@pytest.mark.parametrize("prior", ["Gamma", "LogNormal"])
def test_many_counts_are_tallied_without_loss(prior):
    counts = np.random.default_rng(0).poisson(3, (30, 10))
    with pm.Model():
        pm.Poisson("y", 2 * getattr(pm, prior)("rate", 1, 1), observed=counts)
        posterior = cf.exact()
    density = stats.expon.logpdf(1.4) if prior == "Gamma" else stats.lognorm.logpdf(1.4, 1, 0, np.e)
    joint = density + stats.poisson.logpmf(counts, 2.8).sum()
    assert posterior.log_evidence + np.log(posterior["rate"].pdf(1.4)) == approx(joint, abs=1e-4)


def test_long_weighted_regression_is_least_squares():
    rng = np.random.default_rng(0)
    x, sd = rng.normal(size=70_000), rng.uniform(0.5, 2, 70_000)
    y = rng.normal(1 + 2 * x, sd)
    with pm.Model():
        beta = pm.Flat("beta", shape=2)
        pm.Normal("y", beta[1] + beta[0] * x, sd, observed=y)
        found = cf.exact()["beta"]
    mean, covariance = np.polyfit(x, y, 1, w=1 / sd, cov="unscaled")
    np.testing.assert_allclose(found.mean(), mean)
    np.testing.assert_allclose(found.cov(), covariance)
