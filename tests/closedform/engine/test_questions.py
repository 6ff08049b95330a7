"""Expressions, events, intervals, joint tables and predictions at new data."""

import pickle

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, optimize, special, stats

import closedform as cf


def ab_test(successes, trials=1000):
    with pm.Model():
        a, b = pm.Beta("a", 1, 1), pm.Beta("b", 1, 1)
        pm.Binomial("y", trials, pm.math.stack([a, b]), observed=successes)
        return cf.exact(), a, b


def test_an_ab_test_is_integrated():
    post, a, b = ab_test([40, 56])
    chance = post.probability(b > a)
    assert chance == pytest.approx(0.952313, abs=1e-6)
    assert isinstance(chance, float) and "numerical" in str(chance)
    difference = post[b - a]
    assert (difference.mean(), difference.std()) == pytest.approx((0.015968, 0.009624), abs=1e-6)
    assert difference.source == "numerical"


def test_a_rare_event_is_not_rounded_to_zero():
    post, a, b = ab_test([40, 95])
    assert post.probability(a > b) == pytest.approx(3.74e-7, rel=2e-3)


def test_the_lift_has_the_quantiles_of_a_ratio_of_betas():
    post, a, b = ab_test([40, 56])
    first, second = stats.beta(41, 961), stats.beta(57, 945)
    lift = post[b / a - 1]
    for q in (0.001, 0.3, 0.97):
        ratio = 1 + lift.ppf(q)
        truth = integrate.quad(lambda x, r=ratio: first.pdf(x) * second.cdf(r * x), 0, 0.2)[0]
        assert truth == pytest.approx(q, abs=2e-5)
    assert lift.mean() == pytest.approx(second.mean() * 1001 / 40 - 1, rel=1e-7)


def test_the_best_of_three_elements_of_a_vector():
    wins = np.array([12, 15, 9])
    with pm.Model():
        rate = pm.Beta("rate", 1, 1, shape=3)
        pm.Binomial("wins", 40, rate, observed=wins)
        post = cf.exact()
    laws = [stats.beta(1 + k, 41 - k) for k in wins]
    truth = integrate.quad(lambda x: laws[1].pdf(x) * laws[0].cdf(x) * laws[2].cdf(x), 0, 1)[0]
    chance = post.probability((rate[1] > rate[0]) & (rate[1] > rate[2]))
    assert abs(chance - truth) < 3 * chance.error < 5e-3
    assert post[rate[1:] - rate[0]].mean() == pytest.approx([3 / 42, -3 / 42])


def test_two_shares_of_a_dirichlet_are_not_taken_as_independent():
    with pm.Model():
        share = pm.Dirichlet("share", np.ones(3))
        pm.Multinomial("votes", 60, share, observed=[27, 22, 11])
        post = cf.exact()
    # Of the two together, the first's part is a Beta.
    assert post.probability(share[0] > share[1]) == pytest.approx(stats.beta.sf(0.5, 28, 23), 1e-4)
    lead, covariance = post[share[0] - share[1]], stats.dirichlet([28, 23, 12]).cov()
    assert lead.source == "numerical"
    assert lead.var() == pytest.approx(np.array([1, -1, 0]) @ covariance @ [1, -1, 0], rel=1e-5)


def test_a_product_of_correlated_coefficients():
    x, y = np.arange(5.0), np.array([1.1, 2.9, 5.2, 6.8, 9.1])
    with pm.Model():
        a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10)
        pm.Normal("y", a + b * x, 1, observed=y)
        post = cf.exact()
    design = np.column_stack([np.ones(5), x])
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 100)
    mean = covariance @ design.T @ y
    assert post[a * b].mean() == pytest.approx(mean.prod() + covariance[0, 1], rel=1e-6)
    gap = stats.norm(mean[1] - mean[0], np.sqrt(np.array([-1, 1]) @ covariance @ [-1, 1]))
    assert post.probability(b > a) == pytest.approx(gap.sf(0), rel=1e-10)
    # A ratio whose divisor can be zero has quantiles, but no mean.
    assert np.isnan(post[a / b].mean())


def test_a_narrow_band_is_not_given_the_probability_zero():
    post, a, b = ab_test([40, 56])
    first, second = stats.beta(41, 961), stats.beta(57, 945)
    truth = 2e-5 * integrate.quad(lambda x: first.pdf(x) * second.pdf(x), 0, 0.2)[0]
    chance = post.probability(abs(b - a) < 1e-5)
    assert abs(chance - truth) < 4 * chance.error < truth * 2


def test_odds_with_no_variance_say_so():
    with pm.Model():
        p = pm.Beta("p", 1, 1)
        pm.Binomial("y", 5, p, observed=4)
        odds = cf.exact()[p / (1 - p)]
    assert odds.mean() == pytest.approx(5, rel=1e-4)
    assert not np.isfinite(odds.var())


def test_what_is_no_event_is_named():
    post, a, b = ab_test([40, 56])
    with pytest.raises(TypeError, match="pm.math.eq"):
        post.probability(a == b)
    with pytest.raises(ValueError, match="not an event"):
        post.probability(a)
    with pytest.raises(KeyError, match="not a variable of the model"):
        ab_test([1, 2])[0].probability(b > a)


def test_the_hdi_of_an_exponential_starts_at_zero():
    with pm.Model():
        pm.Exponential("wait", 0.01)
        post = cf.exact()
    assert post["wait"].hdi(0.94) == pytest.approx((0, 281.341), abs=1e-3)
    row = post.summary(ci_prob=0.94, ci_kind="hdi").loc["wait"]
    assert (row["hdi94_lb"], row["hdi94_ub"]) == pytest.approx((0, 281.341), abs=1e-3)


def test_an_hdi_has_equal_densities_at_its_ends():
    with pm.Model():
        pm.Gamma("rate", [3, 9], 2)
        pm.Binomial("count", 10, 0.3)
        post = cf.exact()
    for law, low, high in zip(
        [stats.gamma(3, 0, 0.5), stats.gamma(9, 0, 0.5)], *post["rate"].hdi(0.9), strict=True
    ):
        tail = optimize.brentq(lambda t, d=law: d.pdf(d.ppf(t)) - d.pdf(d.ppf(t + 0.9)), 1e-9, 0.09)
        assert (low, high) == pytest.approx(law.ppf([tail, tail + 0.9]), abs=1e-4)
    # 1 to 5 holds 0.924, and no four values hold 0.9.
    assert post["count"].hdi(0.9) == (1, 5)


def test_a_joint_table_has_labelled_axes():
    with pm.Model():
        x, y = pm.Bernoulli("x", 0.3), pm.Bernoulli("y", 0.6)
        pm.Deterministic("total", x + y)
        post = cf.exact()
    table = post.joint("x", "total")
    assert table.dims == ("x", "total")
    assert table.values == pytest.approx(np.array([[0.28, 0.42, 0], [0, 0.12, 0.18]]))
    assert table.sel(x=1, total=2) == pytest.approx(0.18)
    assert post.probability(pm.math.eq(x, y)) == pytest.approx(0.46)


@pytest.fixture
def line():
    with pm.Model():
        x = pm.Data("x", np.arange(5))
        mu = pm.Deterministic("mu", pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * x)
        pm.Normal("y", mu, 1, observed=[1.1, 2.9, 5.2, 6.8, 9.1])
        return cf.exact()


def test_a_regression_predicts_at_new_data(line):
    new = line.predictive("y", data={"x": [5, 6]})
    assert new.mean() == pytest.approx([10.988181, 12.978266], abs=1e-6)
    assert new.std() == pytest.approx([1.448280, 1.671775], abs=1e-6)
    assert line.predictive("mu", data={"x": [5, 6]}).var() == pytest.approx(new.var() - 1)
    assert line.predictive("y").shape == (5,)


def test_a_fraction_is_not_cut_where_the_old_data_were_whole(line):
    assert line.predictive("y", data={"x": 5.5}).mean() == pytest.approx([11.9832235], abs=1e-6)


def test_new_data_that_do_not_fit_are_named(line):
    with pytest.raises(KeyError, match="no pm.Data called 'z'"):
        line.predictive("y", data={"z": [1]})
    with pm.Model():
        x = pm.Data("x", [0.0, 1, 2])
        pm.Normal("y", pm.Normal("b") * x + np.array([3.0, 1, 2]), observed=[1, 2, 3])
        pm.Normal("z", pm.Normal("own", x), observed=[1, 2, 3])
        post = cf.exact()
    with pytest.raises(cf.InvalidModel, match="do not fit"):
        post.predictive("y", data={"x": [5, 6]})
    with pytest.raises(cf.NoClosedForm, match="'own' itself depends"):
        post.predictive("z", data={"x": [5, 6, 7]})


def test_a_zero_inflated_count_at_new_data():
    with pm.Model():
        hours = pm.Data("hours", [1.0, 2, 3])
        pm.ZeroInflatedPoisson("y", 0.7, pm.Gamma("rate", 2, 1) * hours, observed=[1, 4, 2])
        new = cf.exact().predictive("y", data={"hours": [10, 20]})
    assert np.all(abs(new.mean() - 0.7 * 9 / 7 * np.array([10, 20])) < 4 * new.standard_error())


def test_a_logistic_curve_at_new_data():
    doses, deaths = np.array([-0.9, -0.3, 0, 0.7]), np.array([0, 1, 3, 5])
    with pm.Model():
        dose = pm.Data("dose", doses)
        a, b = pm.Normal("a", 0, 2), pm.Normal("b", 0, 5)
        pm.Binomial("deaths", 5, logit_p=a + b * dose, observed=deaths)
        post = cf.exact()
    first, second = np.meshgrid(np.linspace(-6, 8, 301), np.linspace(-8, 30, 301))
    chances = special.expit(first[..., None] + second[..., None] * doses)
    weights = stats.binom.pmf(deaths, 5, chances).prod(axis=-1)
    weights *= stats.norm.pdf(first, 0, 2) * stats.norm.pdf(second, 0, 5)
    truth = 5 * np.average(special.expit(first + 0.3 * second), weights=weights)
    assert post.predictive("deaths", data={"dose": [0.3]}).mean() == pytest.approx([truth], 1e-4)
    assert post[a * b].mean() == pytest.approx(np.average(first * second, weights=weights), 1e-3)


def test_a_long_chain_and_its_marginals_pickle():
    with pm.Model():
        level = pm.Normal("start")
        for _ in range(400):
            level = level + 1
        pm.Normal("y", level, observed=402)
        post = cf.exact()
    assert pickle.loads(pickle.dumps(post))["start"].mean() == pytest.approx(1)
    assert pickle.loads(pickle.dumps(post["start"])).cov() == pytest.approx(np.array([[0.5]]))


def test_a_marginal_found_by_quadrature_pickles():
    with pm.Model():
        level = pm.Laplace("start", 0, 1)
        for _ in range(400):
            level = level + 1
        pm.Normal("y", level, observed=400)
        start = pickle.loads(pickle.dumps(cf.exact()["start"]))
    assert start.pdf(0) == pytest.approx(stats.norm.pdf(1) / stats.norm.sf(1) / 2, rel=1e-4)


def test_draws_with_a_heavy_tail_give_no_mean():
    with pm.Model():
        spread = pm.HalfCauchy("spread", 1, shape=5)
        total = cf.exact()[spread.sum()]
    assert total.source == "draws"
    assert np.isnan(total.mean()) and np.isfinite(total.median())


def test_a_variance_that_only_the_far_tail_makes_infinite_is_withheld():
    # A Rice density rises from zero in a straight line, so the mean of 1 / a**2 diverges.
    with pm.Model():
        a = pm.Rice("a", nu=0.8, sigma=2)
        pm.Bernoulli("y", 1 - pm.math.exp(-a), observed=0)
        inverse = cf.exact()[1 / a]
    assert not np.isfinite(inverse.std())
