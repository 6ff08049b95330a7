import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import optimize, special, stats

import closedform as cf

DATA = np.array([1.2, 2.7, 5.5, 6.4, 9.3, 12.8])


def three(name, **options):
    found = cf.estimates(**options)
    return found.ml[name], found.map[name], found.bayes[name]


@pytest.mark.parametrize(("a", "expected"), [(2, (0, 1 / 12, 1 / 7)), (1, (0, 0, 1 / 12))])
def test_no_heads_in_ten(a, expected):
    with pm.Model():
        pm.Binomial("heads", 10, pm.Beta("p", a, a), observed=0)
        assert three("p") == approx(expected)


def test_a_deterministic_is_plugged_in_or_averaged():
    with pm.Model():
        coin = pm.Categorical("coin", [0.05, 0.25, 0.7])
        bias = pm.Deterministic("bias", pt.as_tensor([0.1, 0.5, 0.9])[coin])
        pm.Bernoulli("flips", bias, observed=[1, 0])
        assert three("bias") == approx((0.5, 0.9, 0.68))


def test_map_is_the_joint_mode_not_each_marginals():
    with pm.Model():
        first = pm.Bernoulli("first", 0.4)
        pm.Categorical("second", pt.as_tensor([[0.5, 0.5], [1.0, 0.0]])[first])
        assert cf.estimates().map == {"first": 1, "second": 0}


def test_unknown_mean_and_variance():
    with pm.Model():
        variance = pm.InverseGamma("variance", 3, 2)
        mu = pm.Normal("mu", 0, pt.sqrt(variance / 2))
        pm.Normal("y", mu, pt.sqrt(variance), observed=DATA)
        scale = 2 + (6 * DATA.var() + 2 * 6 / 8 * DATA.mean() ** 2) / 2
        assert three("variance") == approx((DATA.var(), scale / (6 + 1.5), scale / 5))
        assert three("mu") == approx((DATA.mean(), DATA.sum() / 8, DATA.sum() / 8))


def test_a_search_works_on_the_original_scale():
    with pm.Model():
        pm.Poisson("y", pm.LogNormal("rate", 0, 1), observed=[3, 4])
        ml, mode, _ = three("rate")
    assert (ml, mode) == approx(
        (3.5, optimize.brentq(lambda x: 6 - 2 * x - np.log(x), 1, 5)), rel=1e-5
    )


def test_a_search_reaches_the_boundary():
    with pm.Model():
        pm.Poisson("y", pm.HalfNormal("rate", 1), observed=[0, 0])
        assert three("rate")[:2] == (0, 0)


def test_logistic_regression_with_no_exact_posterior():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 5))
    y = rng.random(200) < special.expit(x @ [1, -1, 0.5, 0, 2])
    with pm.Model():
        pm.Bernoulli("y", logit_p=x @ pm.Normal("beta", shape=5), observed=y)
        ml, mode, mean = three("beta", random_seed=0)
    np.testing.assert_allclose(x.T @ (y - special.expit(x @ ml)), 0, atol=1e-3)
    np.testing.assert_allclose(x.T @ (y - special.expit(x @ mode)) - mode, 0, atol=1e-3)
    np.testing.assert_allclose(mean, mode, atol=0.15)


def centred():
    theta = pm.Normal("x", 0, pm.HalfNormal("tau"), shape=6)
    pm.Normal("y", theta, 3, observed=DATA)


ABSENT = [
    ("map", "unbounded", lambda: pm.Binomial("y", 10, pm.Beta("x", 0.5, 0.5), observed=0)),
    ("map", "keeps rising", centred),
    ("map", "not identified", lambda: pm.Beta("x", 1, 1)),
    ("ml", "not identified", lambda: pm.Beta("x", 2, 2)),
    (
        "ml",
        "not identified",
        lambda: pm.Normal("y", pm.Normal("x") + pm.Normal("b"), observed=DATA),
    ),
    (
        "ml",
        "equally good",
        lambda: pm.Poisson("y", pm.LogNormal("x") * pm.LogNormal("b"), observed=4),
    ),
    ("ml", "equally good", lambda: pm.Normal("y", pm.Normal("x", 1, 3) ** 2, observed=9)),
    (
        "ml",
        "not identified",
        lambda: pm.Bernoulli("y", 0.25 + 0.5 * pm.Bernoulli("x", 0.2), observed=[0, 1]),
    ),
    (
        "ml",
        "more extreme",
        lambda: pm.Bernoulli("y", logit_p=pm.Normal("x") * DATA, observed=[1] * 6),
    ),
    ("ml", "keeps rising", lambda: pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("x"), observed=2)),
    (
        "ml",
        "without limit",
        lambda: pm.NormalMixture(
            "y",
            [0.5, 0.5],
            mu=pt.stack([0, pm.Normal("mu")]),
            sigma=pt.stack([5, pm.HalfNormal("x")]),
            observed=DATA,
        ),
    ),
    ("bayes", "heavy", lambda: pm.Cauchy("x", 0, 1)),
]


@pytest.mark.parametrize(("kind", "words", "build"), ABSENT)
def test_none_comes_with_a_reason(kind, words, build):
    with pm.Model():
        build()
        found = cf.estimates()
    assert getattr(found, kind)["x"] is None
    assert words in found.reasons[kind]["x"]
    assert found.reasons[kind]["x"] in repr(found)


def test_a_prediction_does_not_move_the_mode():
    with pm.Model():
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("y", rate, observed=4)
        pm.Exponential("next_wait", rate)
        assert three("rate") == approx((4, 5 / 2, stats.gamma.mean(6, 0, 1 / 2)))


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        (lambda n: (n - 5.3) * (n - 400.0) / 400, 400),
        (lambda n: pt.switch(pt.eq(n, 3000), 0, n - 5.3), 3000),
        (lambda n: (n - 5.3) * (n - 1234567.0) / 1234567, None),
    ],
)
def test_a_count_whose_likelihood_peaks_again_far_beyond_its_prior(mean, expected):
    with pm.Model():
        pm.Normal("y", mean(pm.Poisson("n", 5)), 1, observed=0)
        assert three("n")[:2] == (expected, 5)


def test_a_handwritten_mixture_can_shrink_onto_one_point():
    def log_density(y, mu, sigma):
        return pt.logaddexp(*(pm.logp(pm.Normal.dist(*x), y) for x in [(0, 1.5), (mu, sigma)]))

    data = np.random.default_rng(0).normal(size=60)
    with pm.Model():
        mu, sigma = 2 * pm.Normal("m") + 1, pm.HalfNormal("s")
        pm.CustomDist("y", mu, sigma, logp=log_density, observed=data)
        found = cf.estimates()
    assert found.ml["s"] is None and "'s' goes to zero" in found.reasons["ml"]["s"]


def test_a_large_mixture_has_no_single_mode_and_a_refusal_is_not_sought_again():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        means = pm.Normal("means", 0, 20, shape=4)
        weights = pm.Dirichlet("weights", np.full(4, 4))
        sds = pm.LogNormal("sds", 0, 0.2, shape=4)
        pm.NormalMixture("y", weights, means, sds, observed=rng.normal(np.arange(300) % 4 * 9))
    found = cf.estimates(model, random_seed=1, posterior=cf.NoClosedForm("too many peaks"))
    assert found.map["means"] is None
    assert "in any other order" in found.reasons["map"]["means"]
    assert np.sort(found.bayes["means"]) == approx([0, 9, 18, 27], abs=0.7)


def test_a_large_mixture_whose_components_coincide_has_a_mode():
    # The data spread less than one component does, so the mode is that of a single Normal.
    data = np.linspace(0, 2, 20)
    with pm.Model() as model:
        means, weights = pm.Normal("means", 0, 3, shape=4), pm.Dirichlet("weights", np.full(4, 4))
        pm.NormalMixture("y", weights, means, pm.LogNormal("sds", 0, 0.005, shape=4), observed=data)
    draws = az.from_dict({"posterior": {x.name: np.ones((1, 1, 4)) for x in model.free_RVs}})
    found = cf.estimates(model, draws=draws, posterior=cf.NoClosedForm("too many peaks"))
    assert found.map["means"] == approx(data.sum() / (20 + 4 / 9), abs=1e-4)
    assert found.map["weights"] == approx(0.25, abs=1e-4)
