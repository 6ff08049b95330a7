"""The exact and the sampled posterior of each factory, against formulas written out here."""

import arviz as az
import numpy as np
import pytest
from scipy import integrate, special, stats

import closedform as cf
from models.beta_binomial import beta_binomial
from models.change_point import change_point
from models.coin_choice import coin_choice
from models.dirichlet_multinomial import dirichlet_multinomial
from models.eight_schools import eight_schools
from models.gaussian_mean import gaussian_mean
from models.gaussian_process import gaussian_process
from models.linear_regression import linear_regression
from models.poisson_rate import poisson_rate
from models.waiting_times import waiting_times

# Each case returns a model, {variable: (mean, sd)} and the log evidence.


def moments(distribution):
    return distribution.mean(), distribution.std()


def weighted(values, weights):
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((np.asarray(values) - mean) ** 2, weights=weights))


def gamma_poisson_evidence(counts, exposure, shape, rate):
    counts, exposure = np.broadcast_arrays(counts, exposure)
    constant = np.sum(counts * np.log(exposure) - special.gammaln(counts + 1))
    before = shape * np.log(rate) - special.gammaln(shape)
    shape, rate = shape + counts.sum(), rate + exposure.sum()
    return constant + before - shape * np.log(rate) + special.gammaln(shape)


def three_coins():
    posterior = np.array([9, 125, 126]) / 260
    expected = {"coin": weighted([0, 1, 2], posterior), "p": weighted([0.1, 0.5, 0.9], posterior)}
    return coin_choice("HT", prior=[0.05, 0.25, 0.7]), expected, np.log(0.13)


def no_heads_in_ten():
    return beta_binomial(), {"p": moments(stats.beta(2, 12))}, stats.betabinom(10, 2, 2).logpmf(0)


def one_given_sequence():
    return beta_binomial("HTTTHTTTTT", a=1, b=1), {"p": moments(stats.beta(3, 9))}, -np.log(495)


def poll():
    counts = np.array([727, 583, 137])
    evidence = stats.dirichlet_multinomial([1, 1, 1], 1447).logpmf(counts)
    theta = moments(stats.beta(1 + counts, 2 + 1447 - counts))
    return dirichlet_multinomial(), {"theta": theta}, evidence


def horse_kicks():
    counts = np.repeat(range(5), [109, 65, 22, 3, 1])
    rate = moments(stats.gamma(2 + 122, scale=1 / (3 + 200)))
    return poisson_rate(shape=2, rate=3), {"rate": rate}, gamma_poisson_evidence(counts, 1, 2, 3)


def exposures():
    model = poisson_rate([5, 0, 14], [9.5, 1.25, 30], shape=2, rate=0.5)
    evidence = gamma_poisson_evidence([5, 0, 14], [9.5, 1.25, 30], 2, 0.5)
    return model, {"rate": moments(stats.gamma(21, scale=1 / 41.25))}, evidence


def five_waits():
    model = waiting_times([0.1, 0.2, 0.4, 0.8, 1.0], shape=2, rate=0.5)
    return model, {"rate": moments(stats.gamma(7, scale=1 / 3))}, np.log(0.5**2 * 720 / 3**7)


def known_variance():
    model = gaussian_mean([3], sigma=3, prior_mean=0, prior_sd=2)
    return model, {"mu": (12 / 13, np.sqrt(36 / 13))}, stats.norm(0, np.sqrt(13)).logpdf(3)


def normal_inverse_gamma(design, y, mean, covariance, shape, scale):
    """Return the coefficients' and the variance's moments, and the log evidence."""
    precision = np.linalg.inv(covariance)
    after = np.linalg.inv(precision + design.T @ design)
    centre = after @ (precision @ mean + design.T @ y)
    squares = y @ y + mean @ precision @ mean - centre @ np.linalg.solve(after, centre)
    a, b = shape + len(y) / 2, scale + squares / 2
    spread = scale / shape * (np.eye(len(y)) + design @ covariance @ design.T)
    evidence = stats.multivariate_t(design @ mean, spread, df=2 * shape).logpdf(y)
    sds = np.sqrt(b / (a - 1) * np.diag(after))
    return centre, sds, moments(stats.invgamma(a, scale=b)), evidence


def unknown_variance():
    y = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])
    means, sds, variance, evidence = normal_inverse_gamma(
        np.ones((10, 1)), y, np.array([1.0]), np.array([[1 / 4]]), 3, 2
    )
    model = gaussian_mean(prior_mean=1, kappa=4, shape=3, scale=2)
    return model, {"mu": (means[0], sds[0]), "variance": variance}, evidence


def two_predictors():
    rng = np.random.default_rng(0)
    x = rng.normal([1, -2], [1, 3], size=(25, 2))
    y = 2 + x @ [1.5, -0.5] + rng.normal(size=25)
    mean, width = np.array([1, 0, 0.5]), np.array([3, 2, 0.5])
    means, sds, variance, evidence = normal_inverse_gamma(
        np.column_stack([np.ones(25), x]), y, mean, np.diag(width**2), 2, 3
    )
    model = linear_regression(x, y, prior_mean=mean, prior_scale=width, shape=2, scale=3)
    expected = {"intercept": (means[0], sds[0]), "slopes": (means[1:], sds[1:])}
    return model, expected | {"variance": variance}, evidence


def curve():
    x, x_new = np.array([0, 0, 1, 2.5, 4]), np.linspace(-1, 5, 60)
    y = np.array([1, 1.2, 0, -1, 2])

    def kernel(left, right):
        return 1.5**2 * np.exp(-((left[:, None] - right) ** 2) / (2 * 0.8**2))

    covariance = kernel(x, x) + 0.3**2 * np.eye(5)
    gain = kernel(x_new, x) @ np.linalg.inv(covariance)
    f = 0.5 + gain @ (y - 0.5), np.sqrt(1.5**2 - np.diag(gain @ kernel(x, x_new)))
    model = gaussian_process(
        x, y, x_new=x_new, length_scale=0.8, amplitude=1.5, noise=0.3, mean=0.5
    )
    return model, {"f": f}, stats.multivariate_normal(np.full(5, 0.5), covariance).logpdf(y)


def one_change():
    counts, years = np.array([4, 6, 3, 2, 3, 0, 1, 1]), np.arange(1990, 2006, 2)
    switches = np.arange(1, 8)
    logs = [
        sum(gamma_poisson_evidence(part, 1, 2, 1) for part in np.split(counts, [switch]))
        for switch in switches
    ]
    weights = special.softmax(logs)

    def mixed(events, periods):
        means, sds = moments(stats.gamma(2 + events, scale=1 / (1 + periods)))
        mean, between = weighted(means, weights)
        return mean, np.sqrt(between**2 + weights @ sds**2)

    before = np.cumsum(counts)[:-1]
    expected = {
        "change_time": weighted(years[switches], weights),
        "early_rate": mixed(before, switches),
        "late_rate": mixed(20 - before, 8 - switches),
    }
    model = change_point(counts[::-1], years[::-1], shape=2, rate=1)
    return model, expected, special.logsumexp(logs) - np.log(7)


def schools(centred=False):
    y, errors = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])

    def integrand(tau):
        variances = errors**2 + tau**2
        likelihood = stats.multivariate_normal(np.zeros(8), np.diag(variances) + 25).pdf(y)
        spread = 1 / (1 / 25 + np.sum(1 / variances))
        mu = spread * np.sum(y / variances)
        density = likelihood * stats.halfcauchy(scale=5).pdf(tau)
        return density * np.array([1, tau, tau**2, mu, spread + mu**2])

    sums = integrate.quad_vec(integrand, 0, np.inf, epsrel=1e-9, epsabs=0)[0]
    _, tau, tau_squared, mu, mu_squared = sums / sums[0]
    expected = {
        "tau": (tau, np.sqrt(tau_squared - tau**2)),
        "mu": (mu, np.sqrt(mu_squared - mu**2)),
    }
    model = eight_schools(prior_mean=0, prior_sd=5, tau_scale=5, centred=centred)
    return model, expected, np.log(sums[0])


def centred_schools():
    return schools(centred=True)


CASES = [
    three_coins,
    no_heads_in_ten,
    one_given_sequence,
    poll,
    horse_kicks,
    exposures,
    five_waits,
    known_variance,
    unknown_variance,
    two_predictors,
    curve,
    one_change,
    schools,
]


@pytest.mark.parametrize("case", [*CASES, centred_schools])
def test_exact_posterior_is_the_textbooks(case):
    model, expected, log_evidence = case()
    posterior = cf.exact(model)
    tolerance = 1e-4 if case in (schools, centred_schools) else 1e-8
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=tolerance)
    for name, (mean, sd) in expected.items():
        np.testing.assert_allclose((posterior[name].mean() - mean) / sd, 0, atol=tolerance)
        np.testing.assert_allclose(posterior[name].std(), sd, rtol=tolerance)


@pytest.mark.parametrize("case", CASES)
def test_sampled_posterior_is_the_textbooks(case):
    model, expected, _ = case()
    tree = cf.sample(model, random_seed=1, progressbar=False, min_ess=1500)
    for name, (mean, sd) in expected.items():
        draws = tree.posterior[name].values
        error = az.mcse(tree, var_names=[name])[name].values
        assert np.all(error < 0.05 * sd)
        assert np.all(abs(draws.mean(axis=(0, 1)) - mean) < 4.5 * error)
        np.testing.assert_allclose(draws.std(axis=(0, 1)), sd, rtol=0.15)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (lambda: coin_choice("H"), np.array([1, 5, 9]) / 15),
        (coin_choice, np.array([9, 25, 9]) / 43),
    ],
)
def test_the_lectures_coins(model, expected):
    np.testing.assert_allclose(cf.exact(model())["coin"].pmf([0, 1, 2]), expected)


def test_the_lectures_gaussian_process():
    posterior = cf.exact(gaussian_process(x_new=0.5))
    assert posterior["f"].mean() == pytest.approx([0.605198], abs=1e-6)
    assert posterior["f"].std() == pytest.approx([0.186955], abs=1e-6)
    assert posterior.log_evidence == pytest.approx(-2.527418, abs=1e-6)


def test_counts_past_32_bits_do_not_wrap_round():
    big = np.array([3_000_000_000, 5_000_000_000])
    assert cf.exact(beta_binomial(big[0], big.sum()))["p"].mean() == pytest.approx(3 / 8)
    assert cf.exact(dirichlet_multinomial(big))["theta"].mean() == pytest.approx([3 / 8, 5 / 8])
    assert cf.exact(poisson_rate(big))["rate"].mean() == pytest.approx(4e9)
