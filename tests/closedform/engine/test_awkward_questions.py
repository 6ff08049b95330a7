"""Questions that are easy to answer wrongly: narrow events, point masses, level tops, new data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import special, stats

import closedform as cf

X, Y = np.arange(5.0), np.array([1.1, 2.9, 5.2, 6.8, 9.1])


@pytest.fixture(scope="module")
def normals():
    with pm.Model():
        y, z = pm.Normal("y"), pm.Normal("z")
        return cf.exact(), y, z


def test_each_prediction_has_the_length_of_its_own_data():
    with pm.Model():
        x = pm.Data("x", X)
        pm.Normal("y", pm.Normal("slope", 0, 10) * x, 1, observed=Y)
        post = cf.exact()
    slope = X @ Y / (X @ X + 0.01)
    for new in ([5, 6], [7], [7, 8, 9]):
        found = post.predictive("y", data=pd.DataFrame({"x": new})).mean()
        assert found.tolist() == approx([slope * value for value in new])


@pytest.mark.parametrize(
    "centre", [pt.mean, pt.min, lambda x: x[0], lambda x: pt.log1p(x)[0], lambda x: pt.sqrt(x @ x)]
)
def test_new_data_are_not_centred_on_themselves(centre):
    with pm.Model():
        x = pm.Data("x", X)
        pm.Normal("y", pm.Normal("a") + pm.Normal("b") * (x - centre(x)), 1, observed=Y)
        with pytest.raises(cf.NoClosedForm, match="summary of all the rows"):
            cf.exact().predictive("y", data={"x": [5, 6]})


def test_a_fitted_line_is_not_centred_on_the_new_data():
    with pm.Model():
        line = pm.Normal("b") * pm.Data("x", X)
        pm.Normal("y", line - line.mean(), 1, observed=Y)
        with pytest.raises(cf.NoClosedForm, match="summary of all the rows"):
            cf.exact().predictive("y", data={"x": [5, 6]})


def test_a_sum_of_terms_is_no_summary_of_the_rows():
    with pm.Model():
        x = pm.Data("x", X)
        pm.Normal("y", pt.stack([pm.Flat("b") * x, x]).sum(axis=0), 1, observed=Y)
        assert cf.exact().predictive("y", data={"x": [5]}).mean() == approx([5 * X @ Y / (X @ X)])


def test_old_observations_do_not_stand_in_for_new_ones():
    with pm.Model():
        x, b = pm.Data("x", X), pm.Normal("b")
        pm.Normal("y", pm.Normal("mediator", b * x, 1, observed=Y) + x, 1, observed=Y)
        with pytest.raises(cf.NoClosedForm, match="old observations of 'mediator'"):
            cf.exact().predictive("y", data={"x": X + 1})


def test_tables_are_matched_by_their_labels():
    with pm.Model():
        n, coin = pm.Binomial("n", 2, 0.3), pm.Bernoulli("coin", 0.2)
        pm.Binomial("y", n, 0.5, observed=2)
        post = cf.exact()
    # The data leave only n = 2, whose prior was 0.09, and say nothing of the coin.
    bits, prior = -np.log2(0.09), post.prior()
    assert cf.kl_divergence(post.joint("n", "coin"), prior.joint("coin", "n")) == approx(bits)
    assert cf.kl_divergence(post.joint("n"), prior["n"]) == approx(bits)
    assert cf.kl_divergence(pd.Series({"a": 0.2, "b": 0.8}), pd.Series({"b": 0.8, "a": 0.2})) == 0
    assert post.logpdf({"n": 2, coin.name: 0.5}) == -np.inf


def test_a_gaussian_process_does_not_predict_its_prior():
    with pm.Model():
        process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, 1.0))
        process.marginal_likelihood("y", pm.Data("x", X[:, None]), Y, sigma=0.1)
        with pytest.raises(cf.NoClosedForm, match=r"gp\.conditional"):
            cf.exact().predictive("y", data={"x": [[0.5]]})


@pytest.mark.parametrize("low", [0.0, 0.3, 0.7, -1.1])
def test_a_narrow_band_that_starts_at_a_round_number(normals, low):
    post, y, _ = normals
    chance = post.probability((y > low) & (y < low + 0.001))
    assert chance == approx(stats.norm.pdf(low) * 0.001, abs=min(3 * chance.error, 2e-5))


def test_a_function_has_the_ends_that_its_formula_gives(normals):
    post, y, z = normals
    assert post[pt.exp(y)].support() == (0, np.inf)
    assert post[y**2 + z**2].support() == (0, np.inf)
    assert post[pt.sigmoid(y)].ppf([0, 1]).tolist() == [0, 1]


def test_the_mode_of_odds():
    with pm.Model():
        p = pm.Beta("p", 30, 2)
        odds = cf.exact()[p / (1 - p)]
    # The manual promises a thousandth of the width.
    assert odds.mode() == approx(29 / 3, abs=np.ptp(stats.betaprime(30, 2).interval(0.5)) / 1e3)


def test_a_density_from_draws_survives_heavy_tails_and_edges(normals):
    post, y, z = normals
    assert post[y / z].pdf([0, 1, 10]) == approx(stats.cauchy.pdf([0, 1, 10]), rel=0.1)
    assert post[y**2 + z**2].pdf([-0.1, 0.06, 3]) == approx(
        stats.chi2(2).pdf([-0.1, 0.06, 3]), rel=0.1
    )


def test_only_a_point_mass_makes_an_entropy_infinite(normals):
    post, y, _ = normals
    assert post[y**2].entropy() == approx(stats.chi2(1).entropy(), abs=0.02)
    assert post[pt.maximum(y, 0)].entropy() == -np.inf


def test_what_is_often_undefined_has_no_median(normals):
    post, y, _ = normals
    assert np.isnan(post[pt.log(y)].median())


def test_a_spike_counts_in_a_divergence():
    with pm.Model():
        effect = pm.Deterministic("effect", pm.Bernoulli("z", 0.5) * pm.Normal("b"))
        pm.Normal("y", effect, 1, observed=2.0)
        post = cf.exact()
    shares = special.softmax(stats.norm.logpdf(2, 0, [1, np.sqrt(2)]))
    # The slab goes from Normal(0, 1) to a mean of 1 and a variance of 1/2.
    nats = stats.entropy(shares, [0.5, 0.5]) + shares[1] * (0.5 + np.log(2)) / 2
    assert cf.kl_divergence(post["effect"], post.prior()["effect"]) == approx(nats / np.log(2))


@pytest.mark.parametrize("offset", [0, 100, 10_000])
def test_a_level_top_gives_no_estimate_wherever_it_lies(offset):
    with pm.Model():
        middle = pm.Normal("middle", offset, 10)
        pm.Laplace(
            "y", middle, pm.HalfNormal("scale", 5), observed=offset + np.array([1, 2, 2.1, 7])
        )
        found = cf.estimates()
    assert found.ml["middle"] is None
    assert found.ml["scale"] == approx(6.1 / 4, rel=1e-4)
    assert found.map["middle"] == approx(offset + 2, abs=1e-3)


def test_a_wait_with_a_heavy_tail():
    with pm.Model():
        pm.Geometric("wait", pm.Beta("p", 1, 1))
        wait = cf.exact()["wait"]
    # No success in k trials has the probability 1 / (k + 1).
    assert wait.sf([1, 10**9]) == approx([1 / 2, 1e-9], rel=1e-4)
    assert wait.mode() == 1
    assert wait.hdi(0.895) == (1, 9)
    with pytest.raises(cf.NoClosedForm, match="plausible values"):
        wait.entropy()


def test_alike_observations_that_are_drawn_have_one_predictive():
    with pm.Model():
        rate = pm.Gamma("rate", 2, 1)
        wait = pm.Exponential.dist(rate)
        pm.Censored("censored", wait, lower=None, upper=5, observed=[1, 5.0])
        pm.Censored("unlike", wait, lower=None, upper=[4, 5], observed=[1, 5.0])
        pm.Truncated("truncated", wait, lower=1, upper=20, observed=[2, 3.0])
        pm.ZeroInflatedPoisson("inflated", 0.5, rate, observed=[0, 2])
        pm.Weibull("weibull", 2, rate * np.array([1, 2]), observed=[1, 2])
        post = cf.exact()
    names = ["censored", "unlike", "inflated", "weibull"]
    assert [post.predictive(name).shape for name in names] == [(), (2,), (), (2,)]
    assert post.predictive("truncated")[0].support() == (1, 20)


def test_slips_of_spelling_are_named():
    with pm.Model() as model:
        die = pm.DiscreteUniform("die", 1, 6)
        heads = pm.Binomial("heads", die, 0.5, observed=0)
    post = cf.exact(model)
    for error, words, call in [
        (KeyError, "predictive", lambda: post.probability(heads > 3)),
        (KeyError, "without quotes", lambda: post.probability("die > 3")),
        (TypeError, "model's own variables", lambda: post["die"] > 3),
        (TypeError, "in quotes, as in 'die'", lambda: post.joint(die)),
        (TypeError, "in quotes, as in 'die'", lambda: cf.entropy(model, die)),
        (TypeError, "by name", lambda: post.predictive("heads", [1, 2])),
        (ValueError, "between 0 and 1", lambda: post["die"].interval(95)),
        (ValueError, "from 1 to 6", lambda: cf.kl_divergence(post["die"], [1 / 6] * 6)),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_a_hypergeometric_cdf_between_its_values():
    with pm.Model():
        pm.HyperGeometric("drawn", N=20, k=7, n=5)
        drawn = cf.exact()["drawn"]
    assert drawn.cdf(1.5) == pytest.approx(stats.hypergeom.cdf(1, 20, 7, 5))


def test_a_bump_between_the_nodes_of_a_grid_counts(normals):
    post, y, z = normals
    bumpy = post[y + z / 2 + 30 * pt.exp(-(((z - 0.08) / 0.01) ** 2))]
    right = 30 * 0.01 * np.sqrt(np.pi) * stats.norm.pdf(0.08)
    assert bumpy.mean() == approx(right, abs=4 * bumpy.standard_error())


def test_a_wave_in_step_with_a_grid_is_not_taken_for_a_constant(normals):
    post, y, z = normals
    wavy = post[100 * y + pt.cos(2 * np.pi * z / 0.16)]
    assert wavy.mean() == approx(0, abs=4 * wavy.standard_error())


def test_an_event_counts_a_window_and_a_pole_between_the_nodes_of_a_grid(normals):
    post, y, z = normals
    inside = stats.norm.cdf(0.06) - stats.norm.cdf(0.02)
    chance = post.probability(pt.switch(abs(z - 0.04) < 0.02, y + 10, y) > 2)
    assert chance == approx(inside + (1 - inside) * stats.norm.sf(2), abs=4 * chance.error)
    assert post.probability(1 / (y - 0.001) > 2000) == approx(stats.norm.pdf(0) / 2000, rel=0.1)


def test_vague_priors_keep_the_moments_that_exist():
    with pm.Model():
        rate, small = pm.Gamma("rate", 0.001, 0.001, shape=2), pm.Gamma("small", 0.05, 1)
        pm.Poisson("y", 10 * rate, observed=[0, 7])
        post = cf.exact()
    difference, log = post[rate[1] - rate[0]], post[pt.log(small)]
    assert (difference.mean(), difference.std()) == approx((0.6999, 0.2646), abs=1e-3)
    right = special.digamma(0.05), np.sqrt(special.polygamma(1, 0.05))
    assert (log.mean(), log.std()) == approx(right, rel=1e-3)
