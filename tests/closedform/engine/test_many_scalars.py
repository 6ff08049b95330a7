"""Models with more than three scalars that have no closed form, held against known answers."""

import pickle
from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import ordered
from pytest import approx
from scipy import special, stats

import closedform as cf
from closedform.engine.outer.sobol import rule

PROMISE = 0.005


def assert_moments(post, name, mean, sd):
    marginal = post[name]
    assert marginal.source == "numerical"
    assert 3 * marginal.error <= PROMISE
    assert np.all(np.abs(marginal.mean() - mean) <= 3 * marginal.error * np.asarray(sd))
    assert np.all(np.abs(marginal.std() - sd) <= 3 * marginal.error * np.asarray(sd))


def assert_evidence(post, expected):
    assert post.log_evidence == approx(expected, abs=3 * post.error)


def weighted_moments(values, weights):
    mean = weights @ values
    return mean, np.sqrt(weights @ (values - mean) ** 2)


X = np.random.default_rng(0).normal(size=(25, 4))
Y = np.random.default_rng(1).random(25) < special.expit(X @ [1, -1, 0.5, 0])


def logistic():
    with pm.Model() as model:
        b = pm.Normal("b", 0, 1, shape=4)
        pm.Deterministic("odds", pt.exp(b[0] / 2))
        pm.Bernoulli("y", logit_p=X @ b, observed=Y)
    return model


@pytest.fixture(scope="module")
def post():
    return cf.exact(logistic())


@pytest.fixture(scope="module")
def grid():
    """The logistic regression on a plain grid: its points, their weights, and the log evidence."""
    line = np.linspace(-4, 4, 21)
    b = np.array(list(product(line, repeat=4)))
    logs = stats.norm.logpdf(b).sum(axis=1) + special.log_expit(b @ X.T * (2 * Y - 1)).sum(axis=1)
    return b, special.softmax(logs), special.logsumexp(logs) + 4 * np.log(line[1] - line[0])


def test_a_logistic_regression(post, grid):
    b, weights, log_evidence = grid
    assert post.method == "Sobol importance sampling"
    assert_moments(post, "b", *weighted_moments(b, weights))
    assert_moments(post, "odds", *weighted_moments(np.exp(b[:, 0] / 2), weights))
    assert_evidence(post, log_evidence)


def test_its_predictive_and_its_information_gain(post, grid):
    b, weights, log_evidence = grid
    assert post.predictive("y").mean() == approx(weights @ special.expit(b @ X.T), abs=0.002)
    likelihood = weights @ special.log_expit(b @ X.T * (2 * Y - 1)).sum(axis=1)
    gain = (likelihood - log_evidence) / np.log(2)
    assert cf.information_gain(logistic()) == approx(gain, abs=0.01)


def test_its_draws_are_independent_and_right(post, grid):
    draws = post.draw(20_000, random_seed=1)["posterior"]["b"].values[0]
    mean, sd = weighted_moments(*grid[:2])
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 4 / np.sqrt(20_000)
    assert draws.std(axis=0) == approx(sd, rel=0.02)
    assert len(np.unique(draws[:, 0])) > 19_900


def test_it_says_how_it_was_solved_and_is_the_same_every_time(post):
    assert "Sobol" in str(post.explain())
    assert "error about" in repr(post)
    for again in (cf.exact(logistic()), pickle.loads(pickle.dumps(post))):
        assert again.log_evidence == post.log_evidence
        assert np.array_equal(again["b"].ppf(0.1), post["b"].ppf(0.1))


def test_skewed_marginals_have_the_right_curves():
    # Independent Gammas, tied together by a Potential that changes nothing.
    shapes = np.array([0.7, 1, 3, 8, 30])
    with pm.Model():
        x = pm.Gamma("x", shapes, 2)
        pm.Potential("tie", pt.tanh(x.sum()) * 1e-12)
        post = cf.exact()
    truth, marginal = stats.gamma(shapes, scale=0.5), post["x"]
    assert_moments(post, "x", truth.mean(), truth.std())
    levels = np.array([0.001, 0.055, 0.3, 0.5, 0.945, 0.999])[:, None]
    points = truth.ppf(levels)
    assert np.abs(marginal.cdf(points) - levels).max() < 0.005
    assert marginal.cdf(marginal.ppf(levels)) == approx(levels + 0 * shapes, abs=1e-5)
    assert marginal.pdf(points[1:-1]) == approx(truth.pdf(points[1:-1]), rel=0.05)
    assert marginal.entropy() == approx(truth.entropy(), abs=0.01)
    assert (marginal[1].support(), marginal[1].cdf(-1), marginal[1].pdf(-1)) == ((0, np.inf), 0, 0)


@pytest.mark.parametrize("quick_numbers", [1, 1e8])
def test_inner_unknowns_are_averaged_over_the_points(quick_numbers, monkeypatch):
    monkeypatch.setattr("closedform.engine.outer.sobol.rule._QUICK_NUMBERS", quick_numbers)
    # Normal scale mixtures: with InverseGamma variances, each y is Student's t about m.
    y = np.array([-1.0, 0.5, 2.0, 0.3, 4.0])
    with pm.Model():
        variance = pm.InverseGamma("variance", 4, 4, shape=5)
        pm.Potential("tie", pt.tanh(variance.sum()) * 1e-12)
        pm.Normal("y", pm.Normal("m", 0, 3), pt.sqrt(variance), observed=y)
        post = cf.exact()
    m = np.linspace(-10, 10, 2001)
    logs = stats.norm.logpdf(m, 0, 3) + stats.t.logpdf(y, 8, m[:, None]).sum(axis=1)
    assert "Sobol" in post.method
    assert_moments(post, "m", *weighted_moments(m, special.softmax(logs)))
    assert_evidence(post, special.logsumexp(logs) + np.log(0.01))


def test_a_simplex():
    prior, counts = np.array([1, 2, 0.5, 3, 1, 2]), np.array([4, 0, 1, 9, 2, 0])
    with pm.Model():
        p = pm.Dirichlet("p", prior)
        pm.Potential("counts", counts * pt.log(p) + pt.tanh(p) * 1e-12)
        post = cf.exact()
    truth = stats.dirichlet(prior + counts)
    assert_moments(post, "p", truth.mean(), np.sqrt(truth.var()))


def test_ordered_normals_are_order_statistics():
    with pm.Model() as model:
        pm.Normal("x", shape=3, transform=ordered, initval=[-1, 0, 1])
        post = cf.exact()
    outer = np.sqrt(1 + np.sqrt(3) / (2 * np.pi) - 9 / (4 * np.pi))
    sds = [outer, np.sqrt(1 - np.sqrt(3) / np.pi), outer]
    assert_moments(post, "x", np.array([-1.5, 0, 1.5]) / np.sqrt(np.pi), sds)
    assert post.logpdf({"x": [0, 1, 2]}) == approx(
        np.log(6) + stats.norm.logpdf([0, 1, 2]).sum(), abs=PROMISE
    )
    assert post.logpdf({"x": [1, 0, 2]}) == -np.inf
    assert post.log_evidence is None
    assert "'x' is ordered" in repr(post)
    with pytest.raises(ValueError, match="ordered"):
        cf.evidence(model, method="exact")


def test_an_estimate_at_a_tie_of_ordered_values_says_so():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("u", shape=2, transform=ordered, initval=[0, 1]), observed=[1, 0])
    assert "two are equal" in str(cf.estimates(model))


def test_ordered_probabilities_keep_their_range():
    with pm.Model():
        pm.Uniform("p", 0, 1, shape=4, transform=ordered, initval=[0.2, 0.4, 0.6, 0.8])
        post = cf.exact()
    truth = stats.beta([1, 2, 3, 4], [4, 3, 2, 1])
    assert_moments(post, "p", truth.mean(), truth.std())
    assert post["p"][0].support() == (0, 1)


@pytest.mark.parametrize(("side", "eta"), [(2, 1), (3, 2)])
def test_an_lkj_prior_has_beta_correlations_and_integrates_to_one(side, eta):
    with pm.Model():
        pm.LKJCholeskyCov("L", n=side, eta=eta, sd_dist=pm.Gamma.dist(5, 2, shape=side))
        post = cf.exact()
    identity = np.eye(side)
    assert_moments(post, "L_stds", 2.5, np.sqrt(5) / 2)
    sd = (1 - identity) / np.sqrt(2 * eta + side - 1)
    assert post["L_corr"].mean() == approx(identity, abs=0.002)
    assert post["L_corr"].std() == approx(sd, abs=0.002)
    assert_evidence(post, 0)


def test_effects_that_sum_to_zero():
    y = np.array([1.0, 2, 4, -1, 0])
    with pm.Model():
        pm.Normal("y", pm.ZeroSumNormal("m", shape=5), 1, observed=y)
        post = cf.exact()
    assert_moments(post, "m", (y - y.mean()) / 2, np.sqrt(0.4))
    assert_evidence(post, stats.multivariate_normal(cov=2 * np.eye(5) - 0.2).logpdf(y))


def test_a_wishart_matrix_with_no_conjugate_rule():
    scale = np.array([[2, 0.5], [0.5, 1]])
    with pm.Model():
        matrix = pm.Wishart("W", 6, scale)
        pm.Potential("tilt", -pt.trace(matrix) / 2)
        post = cf.exact()
    tilted = np.linalg.inv(np.linalg.inv(scale) + np.eye(2))
    truth = stats.wishart(6, tilted)
    assert_moments(post, "W", truth.mean(), np.sqrt(truth.var()))
    assert_evidence(post, 3 * np.log(np.linalg.det(tilted) / np.linalg.det(scale)))


PEOPLE = np.array([1100, 1500, 3600, 4791, 7400, 8000, 9200, 13000, 17500, 275000])
CONTACT = np.array([0, 0, 0, 1, 1, 1, 1, 0, 1, 0])
TOOLS = np.array([13, 22, 24, 43, 33, 19, 40, 28, 55, 71])


@pytest.fixture(scope="module")
def powers_on_a_grid():
    """Given g, each kind of island is an integral over its power and its typical log rate."""
    log_g, b, typical = (
        np.linspace(-7, 3, 60),
        np.arange(0.002, 1, 0.004),
        np.linspace(2.5, 4.5, 60),
    )
    tables = []
    for kind in (0, 1):
        x, y = np.log(PEOPLE[kind == CONTACT]), TOOLS[kind == CONTACT]
        rate = np.exp(typical[:, None, None] + b[:, None] * (x - x.mean()))
        likelihood = stats.poisson.pmf(y, rate).prod(axis=-1)
        a = log_g[:, None, None] + typical[:, None] - b * x.mean()
        tables.append((likelihood * stats.norm.pdf(a, 1) * np.exp(-b)).sum(axis=1))
    prior = np.exp(log_g - np.exp(log_g))
    weights = [prior * tables[1 - k].sum(axis=1) @ tables[k] for k in (0, 1)]
    return np.array([weighted_moments(b, x / x.sum()) for x in weights]).T


# With these seeds, all the scramblings of the first good sample miss the ridge where b nears zero.
@pytest.mark.parametrize("seed", [1, 9])
def test_a_thin_ridge_that_no_point_reaches_is_found(seed, powers_on_a_grid, monkeypatch):
    monkeypatch.setattr(rule, "_SEED", seed)
    with pm.Model() as model:
        a, b = pm.Normal("a", 1, 1, shape=2), pm.Exponential("b", 1, shape=2)
        rate = pt.exp(a[CONTACT]) * PEOPLE ** b[CONTACT] / pm.Exponential("g", 1)
        pm.Poisson("tools", rate, observed=TOOLS)
    assert_moments(cf.exact(model), "b", *powers_on_a_grid)
