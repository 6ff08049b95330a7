"""Posteriors that are hard to find or to integrate, against formulas and plain fine grids."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import special, stats

import closedform as cf

normal = stats.norm.logpdf


def assert_matches_grid(posterior, log_joint, *ranges):
    """The midpoint rule on equal cells, which is exact to many digits for a smooth density."""
    edges = [np.linspace(*own) for own in ranges]
    grids = np.meshgrid(*((x[1:] + x[:-1]) / 2 for x in edges), indexing="ij", sparse=True)
    logs = log_joint(*grids)
    weights = special.softmax(logs)
    if posterior.log_evidence is not None:
        volume = sum(np.log(x[1] - x[0]) for x in edges)
        assert posterior.log_evidence == approx(special.logsumexp(logs) + volume, abs=1e-4)
    for name, grid, own in zip(posterior.variables, grids, edges, strict=False):
        mean = (weights * grid).sum()
        sd = np.sqrt((weights * (grid - mean) ** 2).sum())
        assert (posterior[name].mean(), posterior[name].std()) == approx((mean, sd), abs=1e-4 * sd)
        cut = own[np.searchsorted(own, mean + sd / 2)]
        assert posterior[name].cdf(cut) == approx((weights * (grid < cut)).sum(), abs=5e-4)
    assert 0 < posterior.error < 1e-4


def test_dose_response_with_flat_priors():
    dose, deaths = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])
    with pm.Model():
        pm.Binomial("y", 5, pm.math.invlogit(pm.Flat("a") + pm.Flat("b") * dose), observed=deaths)
        posterior = cf.exact()

    def log_joint(a, b):
        x = a[..., None] + b[..., None] * dose
        return (deaths * x - 5 * np.logaddexp(0, x)).sum(axis=-1)

    assert_matches_grid(posterior, log_joint, (-8, 18, 800), (-10, 110, 800))


@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools(centred):
    effects, errors = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18.0]])
    with pm.Model():
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = (
            pm.Normal("theta", mu, tau, shape=8) if centred else mu + tau * pm.Normal("z", shape=8)
        )
        pm.Normal("y", theta, errors, observed=effects)
        posterior = cf.exact()

    def log_joint(mu, tau):
        fit = normal(effects, mu[..., None], np.hypot(errors, tau[..., None])).sum(axis=-1)
        return normal(mu, 0, 5) + stats.halfcauchy.logpdf(tau, 0, 5) + fit

    assert_matches_grid(posterior, log_joint, (-25, 35, 400), (0, 250, 2500))


def test_three_scalars():
    data = np.array([0.3, -1.1, 0.8, 2.0, 0.1, 4.5, -0.4])
    with pm.Model():
        mu, log_sd, log_nu = (
            pm.Normal("mu"),
            pm.Normal("log_sd", 0, 0.5),
            pm.Normal("log_nu", 1, 0.5),
        )
        pm.StudentT("y", pt.exp(log_nu), mu=mu, sigma=pt.exp(log_sd), observed=data)
        posterior = cf.exact()

    def log_joint(mu, log_sd, log_nu):
        prior = normal(mu) + normal(log_sd, 0, 0.5) + normal(log_nu, 1, 0.5)
        return prior + sum(stats.t.logpdf(y, np.exp(log_nu), mu, np.exp(log_sd)) for y in data)

    assert_matches_grid(posterior, log_joint, (-4, 4.5, 200), (-2.5, 2.5, 130), (-2, 4, 120))


def test_a_banana_with_two_arms():
    with pm.Model():
        pm.Normal("y", pm.Normal("a", 0.3, 2) * pm.Normal("b", 0, 1.5), 0.15, observed=3)
        posterior = cf.exact()

    def log_joint(a, b):
        return normal(a, 0.3, 2) + normal(b, 0, 1.5) + normal(3, a * b, 0.15)

    assert_matches_grid(posterior, log_joint, (-12, 12, 1500), (-10, 10, 1500))


def test_twenty_peaks_of_an_undersampled_wave():
    times, data = np.array([1.838, 5.232, 5.970, 16.285]), np.array([-0.7, -0.4, 0.9, -0.2])
    with pm.Model():
        pm.Normal(
            "y", pt.sin(pm.Uniform("a", 0, 10) * times + pm.Normal("b", 0, 0.5)), 0.1, observed=data
        )
        posterior = cf.exact()

    def log_joint(a, b):
        fit = sum(normal(y, np.sin(a * t + b), 0.1) for t, y in zip(times, data, strict=True))
        return normal(b, 0, 0.5) - np.log(10) + fit

    assert_matches_grid(posterior, log_joint, (0, 10, 12_000), (-3, 3, 400))


def test_a_truncated_prior_and_a_censored_likelihood():
    with pm.Model():
        rate = pm.Truncated("rate", pm.Gamma.dist(2, 1), upper=3)
        pm.Censored("y", pm.Exponential.dist(rate), lower=None, upper=1, observed=[0.2, 0.1, 1.0])
        posterior = cf.exact()

    def log_joint(rate):
        return (
            stats.gamma.logpdf(rate, 2) - stats.gamma.logcdf(3, 2) + 2 * np.log(rate) - 1.3 * rate
        )

    assert_matches_grid(posterior, log_joint, (0, 3, 20_000))


def test_a_density_that_ends_at_the_largest_observation():
    with pm.Model():
        pm.Uniform("y", 0, pm.LogNormal("top", 1, 1), observed=[1, 5, 2, 4, 3, 2, 1, 4])
        posterior = cf.exact()
    assert_matches_grid(
        posterior, lambda x: stats.lognorm.logpdf(x, 1, 0, np.e) - 8 * np.log(x), (5, 200, 400_000)
    )
    assert posterior["top"].mode() == approx(5)


def test_two_narrow_peaks_far_apart():
    with pm.Model():
        pm.Normal("y", pm.Normal("x", 100, 300) ** 2, 0.01, observed=250_000)
        x = cf.exact()["x"]
    right = special.expit(normal(500, 100, 300) - normal(-500, 100, 300))
    assert (x.sf(0), x.mean()) == approx((right, 1000 * right - 500), rel=1e-5)
    assert x.mode() == approx(500)


def test_a_narrow_peak_a_billion_prior_widths_away():
    with pm.Model():
        pm.Normal("y", pm.Cauchy("x", 0, 1), 1e-2, observed=1e9)
        posterior = cf.exact()
    assert (posterior["x"].mean() - 1e9, posterior["x"].std()) == approx((0, 1e-2), abs=1e-6)
    assert posterior.log_evidence == approx(stats.cauchy.logpdf(1e9), abs=1e-4)


@pytest.mark.parametrize("degrees", [1, 2, 3])
def test_heavy_tails_have_only_the_moments_that_exist(degrees):
    with pm.Model():
        pm.StudentT("y", degrees, mu=pm.Flat("x"), sigma=2, observed=7)
        posterior = cf.exact()
    x, expected = posterior["x"], stats.t(degrees, 7, 2)
    np.testing.assert_allclose(x.ppf([0.01, 0.4, 0.9]), expected.ppf([0.01, 0.4, 0.9]), rtol=1e-4)
    np.testing.assert_allclose(x.pdf([-30, 6]), expected.pdf([-30, 6]), rtol=1e-3)
    assert np.isfinite([x.mean(), x.var()]).tolist() == [degrees > 1, degrees > 2]
    if degrees == 3:
        assert abs(x.std() / expected.std() - 1) < max(posterior.error, 1e-9)


def test_a_heavy_tail_carries_over_to_what_depends_on_it():
    with pm.Model():
        scale = pm.HalfCauchy("scale", 1)
        pm.Normal("x", 0, scale)
        pm.Bernoulli("y", scale / (1 + scale), observed=1)
        x = cf.exact()["x"]
    assert x.exact and np.isnan(x.mean()) and np.isnan(x.std())


def test_a_narrow_prediction_is_not_a_staircase():
    with pm.Model():
        x = pm.Laplace("x", 0, 1)
        pm.Normal("new", x, 0.003)
        new = cf.exact()["new"]
    points = np.linspace(0.5, 2, 40)
    np.testing.assert_allclose(new.cdf(points), stats.laplace.cdf(points), atol=2e-4)


def test_draws_have_the_posteriors_spread():
    with pm.Model():
        pm.Poisson("y", pm.HalfFlat("rate", shape=2), observed=[0, 9])
        draws = cf.exact().draw(40_000, random_seed=0)["posterior"]["rate"].values[0]
    for column, shape in zip(draws.T, (1, 10), strict=True):
        assert stats.kstest(column, stats.gamma(shape).cdf).pvalue > 1e-3


def test_a_mixture_weight_with_too_many_labelings():
    data = np.random.default_rng(0).normal(1, 1.5, 200)
    with pm.Model():
        pm.NormalMixture("y", pm.Dirichlet("w", [2, 3]), mu=[0, 2], sigma=1, observed=data)
        w = cf.exact()["w"]
    x = np.linspace(0, 1, 2001)[1:-1, None]
    fit = np.log(x * stats.norm.pdf(data) + (1 - x) * stats.norm.pdf(data, 2)).sum(axis=1)
    mean = special.softmax(fit + stats.beta.logpdf(x[:, 0], 2, 3)) @ x[:, 0]
    np.testing.assert_allclose(w.mean(), [mean, 1 - mean], atol=1e-6)


def test_a_continuous_change_point_is_a_staircase():
    counts, times = np.array([4, 5, 3, 4, 2, 3, 2, 1, 2, 0]), np.arange(10)
    with pm.Model():
        pm.Poisson("y", pt.switch(times < pm.Uniform("change", 0, 10), 4, 1.5), observed=counts)
        posterior = cf.exact()

    def log_joint(change):
        rates = np.where(times < change[:, None], 4, 1.5)
        return stats.poisson.logpmf(counts, rates).sum(axis=1) - np.log(10)

    assert_matches_grid(posterior, log_joint, (0, 10, 10_001))


def test_allele_frequencies_from_blood_groups():
    counts = np.array([18, 6, 3, 21])

    def groups(a, b, o):
        return [a**2 + 2 * a * o, b**2 + 2 * b * o, 2 * a * b, o**2]

    with pm.Model():
        p = pm.Dirichlet("p", [1, 2, 1])
        pm.Multinomial("y", 48, pt.stack(groups(p[0], p[1], p[2])), observed=counts)
        posterior = cf.exact()
    a, b = np.meshgrid(*[(np.arange(500) + 0.5) / 500] * 2)
    alleles = np.array([a, b, 1 - a - b])[:, a + b < 0.999]
    logs = stats.dirichlet.logpdf(alleles, [1, 2, 1])
    logs += stats.multinomial.logpmf(counts, 48, np.transpose(groups(*alleles)))
    weights = special.softmax(logs)
    assert posterior.log_evidence == approx(special.logsumexp(logs) - 2 * np.log(500), abs=1e-5)
    np.testing.assert_allclose(posterior["p"].mean(), alleles @ weights, atol=1e-6)
    assert posterior["p"][1].cdf(0.1) == approx(weights @ (alleles[1] < 0.1), abs=2e-4)
