"""An effect or two for each group, held against SciPy's integrators."""

import pickle

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, optimize, special, stats

import closedform as cf

METHOD = "quadrature for each group"
TRIALS = np.array([10, 25, 12, 30, 8, 20])
SUCCESSES = np.array([0, 20, 12, 9, 5, 15])


def by_quad(log_density, edges):
    """The log integral, the mean, the sd and the CDF of a density, piece by piece."""

    def integral(function, top=np.inf):
        ends = np.minimum(edges, top)
        return sum(
            integrate.quad(lambda x: function(x) * np.exp(log_density(x)), a, b, epsabs=0)[0]
            for a, b in zip(ends[:-1], ends[1:], strict=True)
            if a < b
        )

    mass = integral(lambda x: 1)
    mean = integral(lambda x: x + 1) / mass - 1
    sd = np.sqrt(integral(lambda x: (x - mean) ** 2) / mass)
    return np.log(mass), mean, sd, lambda x: integral(lambda _: 1, x) / mass


def assert_elements(marginal, truths):
    assert 0 < marginal.error < 1.6e-3
    for element, (_, mean, sd, cdf) in enumerate(truths):
        own = marginal[element]
        assert own.mean() == pytest.approx(mean, abs=marginal.error * sd)
        assert own.std() == pytest.approx(sd, abs=marginal.error * sd)
        for q in (0.02, 0.3, 0.8):
            assert cdf(own.ppf(q)) == pytest.approx(q, abs=10 * marginal.error)


def student(z, nu):
    constant = special.gammaln((nu + 1) / 2) - special.gammaln(nu / 2) - np.log(nu * np.pi) / 2
    return constant - (nu + 1) / 2 * np.log1p(z**2 / nu)


def normal(z):
    return -(z**2 + np.log(2 * np.pi)) / 2


def binomial(y, n, x):
    return np.log(special.comb(n, y)) + y * special.log_expit(x) + (n - y) * special.log_expit(-x)


WIDTHS = np.array([0.3, 0.01, 1e-3, 0.1])
# Each: the model for an array of four data, the log density for element i, and edges for quad.
INDEPENDENT = {
    "two peaks": (
        lambda y: pm.StudentT("y", 4, mu=pm.Normal("a", shape=4), sigma=WIDTHS, observed=y),
        [4, 6, 7.5, 4.5],
        lambda x, y, i: normal(x) + student((y - x) / WIDTHS[i], 4) - np.log(WIDTHS[i]),
        lambda y: [-12, 0, y - 0.5, y - 0.02, y, y + 0.02, y + 0.5, 14],
    ),
    "two narrow peaks": (
        lambda y: pm.StudentT(
            "y", 3, mu=pm.StudentT("a", 3, sigma=1e-3, shape=4), sigma=1e-3, observed=y
        ),
        [1, 2, 0.5, 4],
        lambda x, y, i: student(x * 1e3, 3) + student((y - x) * 1e3, 3) + 2 * np.log(1e3),
        lambda y: [-50, -0.05, 0, 0.05, y - 0.05, y, y + 0.05, 50],
    ),
    "mirrored peaks": (
        lambda y: pm.Normal("y", pm.Normal("a", 0.2, shape=4) ** 2, 0.05, observed=y),
        [1, 2, 0.1, 4],
        lambda x, y, i: normal(x - 0.2) + normal((y - x**2) / 0.05) - np.log(0.05),
        lambda y: [-3, -(y**0.5), 0, y**0.5, 3],
    ),
    "kinks": (
        lambda y: pm.Laplace("y", pm.Laplace("a", 0, 1, shape=4), 0.5, observed=y),
        [-3, 0, 0.1, 5],
        lambda x, y, i: -abs(x) - 2 * abs(y - x) - np.log(2),
        lambda y: [-30, *sorted([0, y]), 30],
    ),
    "hard edge": (
        lambda y: pm.Uniform("y", 0, pm.Exponential("a", 0.5, shape=4), observed=y),
        [0.01, 1, 3, 20],
        lambda x, y, i: np.log(0.5 / x) - x / 2,
        lambda y: [y, y + 1, y + 80],
    ),
    "heavy tail": (
        lambda y: pm.Bernoulli("y", logit_p=pm.StudentT("a", 3, shape=4), observed=y),
        [1, 1, 0, 1],
        lambda x, y, i: student(x, 3) + binomial(y, 1, x),
        lambda y: [-np.inf, -40, 0, 40, np.inf],
    ),
    "censored": (
        lambda y: pm.Censored("y", pm.Normal.dist(pm.Normal("a", shape=4)), None, 1, observed=y),
        [1.0, -2.0, 0.5, 1.0],
        lambda x, y, i: normal(x) + (special.log_ndtr(x - 1) if y == 1 else normal(y - x)),
        lambda y: [-12, 0, 12],
    ),
    "unbounded at both ends": (
        lambda y: pm.Bernoulli("y", 0.25 + pm.Beta("a", 0.5, 0.5, shape=4) / 2, observed=y),
        [1, 0, 0, 1],
        lambda x, y, i: np.log((0.25 + (x if y else 1 - x) / 2) / np.pi / np.sqrt(x * (1 - x))),
        lambda y: [0, 0.5, 1],
    ),
    "wide prior": (
        lambda y: pm.Binomial("y", 9, logit_p=pm.Normal("a", 0, 1000, shape=4), observed=y),
        [0, 1, 5, 9],
        lambda x, y, i: normal(x / 1000) - np.log(1000) + binomial(y, 9, x),
        lambda y: [-9000, -30, 0, 30, 9000],
    ),
    "narrow and far": (
        lambda y: pm.Poisson("y", pm.math.exp(pm.Normal("a", 0, 2, shape=4)), observed=y),
        [10**6, 0, 40, 10**4],
        lambda x, y, i: normal(x / 2) - np.log(2) + y * x - np.exp(x) - special.gammaln(y + 1),
        lambda y: np.log(y + 1) + np.array([-20, -3, 0, 3, 10]) / np.sqrt(y + 1),
    ),
}


@pytest.mark.parametrize("case", INDEPENDENT)
def test_independent_elements(case):
    build, data, log_density, edges = INDEPENDENT[case]
    with pm.Model() as model:
        build(data)
    post = cf.exact(model)
    truths = [
        by_quad(lambda x, y=y, i=i: log_density(x, y, i), edges(y)) for i, y in enumerate(data)
    ]
    assert post.method == METHOD
    assert post.log_evidence == pytest.approx(sum(x[0] for x in truths), abs=post.error)
    assert_elements(post["a"], truths)
    draws = post.draw(2000, random_seed=1).posterior["a"].values.reshape(-1, 4)
    assert stats.kstest(post["a"].cdf(draws).ravel(), "uniform").pvalue > 1e-3


@pytest.fixture(scope="module")
def logit_truth():
    """Gauss-Legendre over the mean and the scale, with SciPy's adaptive rule for the groups."""
    nodes, weights = special.roots_legendre(48)
    mu, scale = np.meshgrid(6 * nodes, np.exp(3 * nodes + 0.2), indexing="ij")
    prior = stats.norm.pdf(mu, 0, 1.5) * stats.expon.pdf(scale) * scale
    prior *= np.outer(6 * weights, 3 * weights)

    def inner(a):
        z = (a - mu[..., None]) / scale[..., None]
        joint = np.exp(normal(z) + binomial(SUCCESSES, TRIALS, a)) / scale[..., None]
        return np.multiply.outer([1, a, a**2, special.expit(a), a < 0.5], joint)

    sums = integrate.quad_vec(inner, -150, 150, epsrel=1e-7, points=[-8, 0.5, 8])[0]
    posterior = prior * sums[0].prod(axis=-1)
    evidence = posterior.sum()
    a, square, p, below = np.einsum("ij,kijg->kg", posterior / evidence, sums[1:] / sums[0])
    mean_scale = np.sum(posterior * scale) / evidence
    return np.log(evidence), mean_scale, a, np.sqrt(square - a**2), p, below


@pytest.mark.parametrize("centred", [True, False])
def test_hierarchical_logit(centred, logit_truth):
    with pm.Model() as model:
        mu, scale = pm.Normal("mu", 0, 1.5), pm.Exponential("scale", 1)
        if centred:
            a = pm.Normal("a", mu, scale, shape=6)
        else:
            a = pm.Deterministic("a", mu + scale * pm.Normal("z", shape=6))
        pm.Binomial("y", TRIALS, pm.Deterministic("p", pm.math.invlogit(a)), observed=SUCCESSES)
    post = cf.exact(model)
    log_evidence, mean_scale, mean, sd, p, below = logit_truth
    assert post.method == f"quadrature + {METHOD}"
    assert post.log_evidence == pytest.approx(log_evidence, abs=1e-4)
    assert post["scale"].mean() == pytest.approx(mean_scale, abs=1e-4)
    assert post["a"].source == post["p"].source == "numerical"
    np.testing.assert_allclose(post["a"].mean(), mean, atol=1e-4)
    np.testing.assert_allclose(post["a"].std(), sd, atol=1e-4)
    np.testing.assert_allclose(post["p"].mean(), p, atol=1e-4)
    np.testing.assert_allclose(post["a"].cdf(0.5), below, atol=5e-4)
    np.testing.assert_allclose(post["p"].cdf(special.expit(0.5)), below, atol=5e-4)
    assert METHOD in str(post.explain())


def test_the_neck_of_a_funnel_with_several_counts_in_each_group():
    group, counts = np.array([2, 0, 1, 3, 0, 2, 1, 3]), np.array([3, 4, 2, 3, 3, 3, 4, 2])
    with pm.Model() as model:
        a = pm.Normal("a", 1, pm.LogNormal("scale", -4, 3), shape=4)
        pm.Poisson("y", pm.math.exp(a[group]), observed=counts)
    post = cf.exact(model)
    scale = np.exp(np.linspace(-26, 6, 65))[:, None]
    totals = np.bincount(group, counts)

    def inner(z):
        a = 1 + np.minimum(scale, 1) * z
        logs = normal(z / np.maximum(scale, 1)) + totals * a - 2 * np.exp(a)
        return np.exp(logs) / np.maximum(scale, 1) * np.array([a**0, a, a**2])

    sums = integrate.quad_vec(inner, -12, 12)[0]
    weights = stats.norm.pdf(np.log(scale[:, 0]), -4, 3) * sums[0].prod(axis=1) / 2
    mean, square = weights @ (sums[1:] / sums[0]) / weights.sum()
    log_evidence = np.log(weights.sum()) - special.gammaln(counts + 1).sum()
    assert post.log_evidence == pytest.approx(log_evidence, abs=1e-5)
    np.testing.assert_allclose(post["a"].mean(), mean, atol=1e-5)
    np.testing.assert_allclose(post["a"].std(), np.sqrt(square - mean**2), rtol=1e-4)


def test_signal_detection_has_two_scalars_in_each_group():
    hits, alarms = np.array([15, 20, 10]), np.array([5, 0, 10])
    with pm.Model() as model:
        d, c = pm.Normal("d", shape=3), pm.Normal("c", shape=3)
        pm.Binomial("h", 20, pm.Deterministic("rate", pm.math.invprobit(d / 2 - c)), observed=hits)
        pm.Binomial("f", 20, pm.math.invprobit(-d / 2 - c), observed=alarms)
    post = cf.exact(model)
    d, c = np.meshgrid(np.linspace(-8, 8, 321), np.linspace(-5, 5, 201), indexing="ij")
    d, c = d[..., None], c[..., None]
    joint = np.exp(normal(d) + normal(c)) * stats.binom.pmf(hits, 20, special.ndtr(d / 2 - c))
    joint *= stats.binom.pmf(alarms, 20, special.ndtr(-d / 2 - c)) * 0.05**2
    masses = joint.sum(axis=(0, 1))
    assert post.method == METHOD
    assert post.log_evidence == pytest.approx(np.log(masses).sum(), abs=post.error)
    for name, x in {"d": d, "c": c, "rate": special.ndtr(d / 2 - c)}.items():
        mean = (joint * x).sum(axis=(0, 1)) / masses
        sd = np.sqrt((joint * (x - mean) ** 2).sum(axis=(0, 1)) / masses)
        np.testing.assert_allclose((post[name].mean() - mean) / sd, 0, atol=post[name].error)
        np.testing.assert_allclose(post[name].std(), sd, rtol=post[name].error)
    below = integrate.simpson(joint[:, :101].sum(axis=0), axis=0) / masses
    np.testing.assert_allclose(post["c"].cdf(0), below, atol=1e-3)
    draws = post.draw(2000, random_seed=1).posterior["rate"].values.reshape(-1, 3)
    assert stats.kstest(post["rate"].cdf(draws).ravel(), "uniform").pvalue > 1e-3


def test_groups_of_one_and_of_two_side_by_side():
    with pm.Model() as model:
        a = pm.Normal("a", shape=5)
        logits = pm.math.concatenate([a[:3], a[3:4] + a[4:]])
        pm.Binomial("y", TRIALS[:4], logit_p=logits, observed=SUCCESSES[:4])
    post = cf.exact(model)
    truths = [
        by_quad(lambda x, y=y, n=n, s=s: normal(x / s) - np.log(s) + binomial(y, n, x), [-15, 15])
        for y, n, s in zip(SUCCESSES, TRIALS, [1, 1, 1, 2**0.5], strict=False)
    ]
    assert post.method == METHOD
    assert post.log_evidence == pytest.approx(sum(x[0] for x in truths), abs=post.error)
    assert_elements(post["a"], truths[:3])
    assert post["a"].mean()[4] == pytest.approx(truths[3][1] / 2, abs=1e-4)


def test_a_moment_that_does_not_exist_is_withheld():
    with pm.Model() as model:
        a = pm.StudentT("a", [1, 2, 3, 30], shape=4)
        pm.Bernoulli("y", logit_p=a, observed=[1, 1, 1, 1])
    marginal = cf.exact(model)["a"]
    assert np.isfinite(marginal.mean()).tolist() == [False, True, True, True]
    assert np.isfinite(marginal.std()).tolist() == [False, False, True, True]


def test_estimates_predictive_and_pickling():
    with pm.Model() as model:
        successes = np.tile([1, 4, 8], 10)
        pm.Binomial("y", 9, logit_p=pm.Normal("a", shape=30), observed=successes)
    found = cf.estimates(model)
    modes = [optimize.brentq(lambda x, y=y: y - 9 * special.expit(x) - x, -9, 9) for y in (1, 4, 8)]
    np.testing.assert_allclose(found.map["a"], np.tile(modes, 10), atol=1e-5)
    np.testing.assert_allclose(found.ml["a"], special.logit(successes / 9), atol=1e-5)
    post = pickle.loads(pickle.dumps(cf.exact(model)))
    log_mass = by_quad(lambda x: normal(x) + binomial(1, 9, x), [-12, 12])[0]
    twice = by_quad(lambda x: normal(x) + binomial(1, 9, x) + binomial(2, 9, x), [-12, 12])[0]
    assert post.predictive("y")[0].pmf(2) == pytest.approx(np.exp(twice - log_mass), abs=0.01)
    assert "30 independent problems" in str(post.explain())


def test_an_indicator_for_each_group_agrees_with_listing_its_states():
    prior, y, line = np.array([0.2, 0.5, 0.3]), np.array([0, 4, 9, 6]), np.linspace(-9, 9, 721)
    with pm.Model() as model:
        z, a = pm.Categorical("z", prior, shape=4), pm.Normal("a", shape=4)
        pm.Deterministic("total", z.sum())
        pm.Binomial("y", 9, logit_p=z * a, observed=y)
    post = cf.exact(model)
    # By group, state and value of the effect.
    logits = np.arange(3)[:, None] * line
    joint = prior[:, None] * np.exp(normal(line) + binomial(y[:, None, None], 9, logits)) / 40
    masses = joint.sum(axis=(1, 2))
    chances = joint.sum(axis=2) / masses[:, None]
    assert post.method == METHOD
    assert post.log_evidence == pytest.approx(np.log(masses).sum(), abs=1e-5)
    assert post["z"].pmf(np.arange(3)[:, None]) == pytest.approx(chances.T, abs=1e-5)
    assert post["total"].pmf(8) == pytest.approx(chances[:, 2].prod(), abs=1e-6)
    assert post["a"].mean() == pytest.approx(joint.sum(axis=1) @ line / masses, abs=1e-4)
    draws = post.draw(10_000, random_seed=0)["posterior"]
    products = (draws["z"].values * draws["a"].values)[0]
    expected = (joint * logits).sum(axis=(1, 2)) / masses
    assert np.all(np.abs(products.mean(axis=0) - expected) < 4 * products.std(axis=0) / 100)


def test_groups_beside_labels_that_are_not_their_own():
    y, line = np.random.default_rng(0).normal(1, 1, 30), np.linspace(-8, 8, 321)
    with pm.Model():
        mu = pm.Normal("mu")
        pm.Normal("y", pm.Bernoulli("z", 0.5, shape=30) * mu, observed=y)
        pm.Binomial("k", 9, logit_p=pm.Normal("a", mu, shape=45), observed=np.full(45, 6))
        post = cf.exact()
    logs = normal(line) + np.logaddexp(normal(y), normal(y - line[:, None])).sum(axis=1)
    logs += 45 * special.logsumexp(normal(line - line[:, None]) + binomial(6, 9, line), axis=1)
    assert post["mu"].mean() == pytest.approx(special.softmax(logs) @ line, abs=1e-4)


def small_hierarchy():
    with pm.Model() as model:
        a = pm.Normal("a", pm.Normal("mu"), shape=4)
        pm.Binomial("y", 9, logit_p=a, observed=np.full(4, 6))
    return model


def test_sobol_points_take_over_where_a_few_groups_are_slow(monkeypatch):
    monkeypatch.setattr("closedform.engine.planner._FIRST_TRY", 1e5)
    post, line = cf.exact(small_hierarchy()), np.linspace(-8, 8, 321)
    each = special.logsumexp(normal(line - line[:, None]) + binomial(6, 9, line), axis=1)
    mean = special.softmax(normal(line) + 4 * each) @ line
    assert "Sobol" in post.method
    assert post["mu"].mean() == pytest.approx(mean, abs=3 * post.error * post["mu"].std())


def test_all_attempts_share_one_limit_on_work(monkeypatch):
    monkeypatch.setattr("closedform.engine.limits.TOTAL_WORK", 1e5)
    with pytest.raises(cf.NoClosedForm, match="'mu', 'a' within the limit on work"):
        cf.exact(small_hierarchy())


def mirrored_by_a_product(size):
    a = pm.Normal("a", 0.1, shape=size)
    pm.Normal("y", a * a, 1e-4, observed=np.ones(size))


def chain(size):
    a = pm.Normal("a", shape=size)
    pm.Bernoulli("y", logit_p=a[1:] - a[:-1], observed=np.ones(size - 1))


def improper(size):
    pm.Bernoulli("y", logit_p=pm.Flat("a", shape=size), observed=np.ones(size))


def comb(size):
    a = pm.Normal("a", shape=size)
    pm.Normal("y", pm.math.sin(200 * a), 0.01, observed=np.zeros(size))


@pytest.mark.parametrize("build", [mirrored_by_a_product, chain, improper, comb])
def test_refused(build):
    with pm.Model() as model:
        build(50)
    with pytest.raises(cf.NoClosedForm, match="'a'"):
        cf.exact(model)


def test_closed_forms_and_small_lattices_are_kept():
    with pm.Model() as schools:
        a = pm.Normal("a", pm.Normal("mu"), pm.HalfNormal("tau"), shape=8)
        pm.Normal("y", a, 1, observed=np.arange(8))
    with pm.Model() as small:
        pm.Bernoulli("y", logit_p=pm.Normal("a", shape=2), observed=[0, 1])
    assert METHOD not in cf.exact(schools).method
    assert cf.exact(small).method == "quadrature"


def test_a_group_without_a_best_value_is_named_and_the_data_are_not_blamed():
    # The likelihood of a count of zero rises for ever as its effect falls.
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, 1, shape=30)
        pm.Poisson("y", pm.math.exp(pm.Normal("a", 0, 1) + effect), observed=np.arange(30) % 5)
    assert "an element of 'effect' has no single best value" in str(cf.estimates(model))


def test_the_search_for_a_mode_gives_up_on_an_indicator_and_an_effect_for_each_group(monkeypatch):
    monkeypatch.setattr("closedform.engine.outer.profile._HOPEFUL_WORK", 1e7)
    with pm.Model() as model:
        rate = pm.math.exp(pm.Bernoulli("z", 0.5, shape=10) * pm.Normal("b", 0, 1, shape=10))
        pm.Poisson("y", 5 * rate, observed=np.arange(1, 11))
    assert "too many combinations of 'z' and 'b' to search" in str(cf.estimates(model))
