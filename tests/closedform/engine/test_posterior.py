"""What a posterior tells: marginals, Deterministics, summaries, draws and the worked steps."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import stats

import closedform as cf


@pytest.fixture
def coin():
    with pm.Model() as model:
        pm.Binomial("heads", 10, pm.Beta("p", 2, 2), observed=3)
    return model


def test_a_marginal_behaves_as_scipys(coin):
    p, expected = cf.exact(coin)["p"], stats.beta(5, 9)
    x = np.array([[0.1, 0.5], [0.0, 1.0]])
    for method in ("pdf", "cdf", "sf", "ppf"):
        np.testing.assert_allclose(getattr(p, method)(x), getattr(expected, method)(x))
    for method in ("mean", "std", "median", "support", "entropy"):
        assert getattr(p, method)() == approx(getattr(expected, method)())
    assert (repr(p), p.mode()) == ("Beta(5, 9)", approx(1 / 3))
    with pytest.raises(TypeError, match="pdf"):
        p.pmf(0.5)


def test_the_prior_and_wrong_names(coin):
    posterior = cf.exact(coin)
    assert repr(posterior.prior()["p"]) == "Beta(2, 2)"
    with pytest.raises(KeyError, match="predictive"):
        posterior["heads"]
    with pytest.raises(KeyError, match="heads"):
        posterior.predictive("p")


def test_each_row_says_where_it_comes_from():
    with pm.Model():
        p = pm.Beta("p", 2, 1)
        pm.Deterministic("above", p > 0.5)
        pm.Deterministic("sine", pt.sin(p))
        pm.Deterministic("capped", pt.minimum(p, 0.5))
        posterior = cf.exact()
    table = posterior.summary()
    assert list(table["mean"]) == approx([2 / 3, 0.75, 2 * (np.sin(1) - np.cos(1)), 11 / 24], 1e-5)
    assert list(table["source"]) == ["exact", "exact", "numerical", "independent draws"]


def test_empty_data_leave_their_parents_to_the_prior():
    with pm.Model():
        x = pm.Normal("x", 0, pm.Gamma("scale", 3, 2))
        pm.Normal("y", x, 1, observed=np.zeros(0))
        assert cf.exact(audit=True)["scale"].mean() == approx(1.5)


def test_exact_deterministics():
    with pm.Model():
        a, b = pm.Normal("a", 1, 3), pm.Normal("b", 5, 4)
        first, second = pm.DiscreteUniform("first", 1, 6), pm.DiscreteUniform("second", 1, 6)
        pm.Deterministic("difference", a - b)
        pm.Deterministic("tenths", first / 10 + second / 10)
        pm.Deterministic("sd", pt.sqrt(pm.InverseGamma("variance", 4, 2)))
        pm.Deterministic("percent", 100 * (1 - pm.Beta("p", 2, 6)))
        pm.Deterministic("fixed", pt.as_tensor(3.5))
        posterior = cf.exact()
    assert "source" not in posterior.summary()
    assert repr(posterior["difference"]) == "Normal(-4, 5)"
    assert (posterior["tenths"].pmf(0.7), len(posterior["tenths"].states())) == approx((1 / 6, 11))
    assert posterior["sd"].ppf(0.8) == approx(np.sqrt(stats.invgamma.ppf(0.8, 4, 0, 2)))
    assert posterior["percent"].cdf(70) == approx(stats.beta.cdf(0.7, 6, 2))
    assert (posterior["fixed"].mean(), posterior["fixed"].std()) == (3.5, 0)


def test_summary_and_draws_use_the_models_labels():
    with pm.Model(coords={"party": ["red", "blue", "green"]}):
        share = pm.Dirichlet("share", np.ones(3), dims="party")
        pm.Deterministic("lead", share[0] - share[1])
        pm.Multinomial("votes", 9, share, observed=[5, 3, 1])
        posterior = cf.exact()
    expected = stats.beta(4, 8)
    row = posterior.summary().loc["share[blue]", ["mean", "sd", "eti89_lb", "eti89_ub"]]
    assert list(row) == approx([expected.mean(), expected.std(), *expected.interval(0.89)])
    draws = posterior.draw(500, random_seed=1)["posterior"]
    red, blue = (draws["share"].sel(party=name).values for name in ("red", "blue"))
    np.testing.assert_allclose(draws["lead"], red - blue)
    assert draws.equals(posterior.draw(500, random_seed=1)["posterior"])


def test_a_large_mixtures_cdf_is_the_same_point_by_point():
    with pm.Model():
        scale = pm.HalfNormal("scale", 2)
        pm.Normal("y", pm.Normal("x", 0, scale), 1, observed=2.5)
        x = cf.exact()["x"]
    points = np.linspace(-3, 7, 3000)
    np.testing.assert_allclose(x.cdf(points)[::97], [x.cdf(one) for one in points[::97]], atol=1e-6)


def test_ties_and_flat_densities_have_no_mode():
    with pm.Model():
        pm.Bernoulli("fair", 0.5)
        pm.Uniform("flat", 2, 3)
        pm.Weibull("spike", 0.5, 1)
        pm.LogNormal("skewed", 1, 0.5)
        posterior = cf.exact()
    for name, words in (("fair", "equally"), ("flat", "flat"), ("spike", "unbounded")):
        with pytest.raises(cf.NoMode, match=words):
            posterior[name].mode()
    assert posterior["skewed"].mode() == approx(np.exp(0.75))


def test_the_update_is_explained_with_the_users_numbers(coin):
    steps = cf.exact(coin).explain()
    assert "Beta(2 + 3, 2 + 7) = Beta(5, 9)" in str(steps)
    assert "5/14" in str(steps)
    assert r"\mathrm{Beta}(5, 9)$$" in steps._repr_markdown_()


def test_the_bayes_table_has_fractions_and_keeps_names_as_text():
    with pm.Model():
        bias = pt.as_tensor([0.1, 0.5, 0.9])[pm.Categorical("<b>$coin", [0.05, 0.25, 0.7])]
        pm.Bernoulli("flips", bias, observed=[1, 0])
        posterior = cf.exact()
    steps = posterior.explain()
    assert all(share in str(steps) for share in ("9/260", "125/260", "126/260"))
    assert "<b>" not in steps._repr_markdown_() + posterior._repr_html_()


def test_importing_loads_nothing_heavy():
    code = "import sys, closedform; print({'pymc', 'numpy', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_spike_inside_a_continuous_marginal_is_a_step():
    with pm.Model():
        pm.Deterministic("effect", pm.Bernoulli("on", 0.3) * pm.Normal("size", 0, 2))
        effect = cf.exact()["effect"]
    np.testing.assert_allclose(effect.cdf([-1e-300, 0]), [0.15, 0.85])
    assert (effect.median(), effect.var()) == approx((0, 0.3 * 4), abs=1e-9)


def test_an_endless_mixture_lists_its_states():
    with pm.Model():
        pm.Poisson("y", pm.LogNormal("rate", 1, 0.5), observed=[3, 3, 6])
        new = cf.exact().predictive("y")
    assert len(new.states()) < 100
    assert new.pmf(new.states()).sum() == approx(1, abs=1e-11)


def test_a_posterior_outlives_pymcs_use_of_the_model():
    with pm.Model() as model:
        pm.OrderedProbit("y", pm.Normal("x"), [-1, 1.0], observed=[0, 1, 2])
    posterior = cf.exact(model)
    model.compile_logp(mode="FAST_COMPILE")
    assert posterior["x"].median() == approx(0, abs=1e-4)
    assert posterior.predictive("y").mean() == approx(1)


def test_an_empty_data_set_leaves_the_prior():
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 2, 3), observed=np.array([]))
        posterior = cf.exact()
    assert (repr(posterior["mu"]), posterior.log_evidence) == ("Normal(2, 3)", 0)


def test_a_large_mean_is_not_dressed_up_as_a_fraction():
    with pm.Model():
        pm.Gamma("x", 1110642131, 7173)
        assert "E[x | data] = 154836" in cf.exact().explain()
