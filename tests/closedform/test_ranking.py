"""Evidences against the textbook's formulas, and the ranking of models."""

import threading

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import closedform as cf
from tests.closedform.verdict.examples import coin


def known_coin(p=0.5, heads=60):
    with pm.Model() as model:
        pm.Binomial("k", 100, p, observed=heads)
    return model


def test_a_fair_coin_against_an_unknown_bias():
    fair, unknown = stats.binom(100, 0.5).pmf(60), 1 / 101
    table = cf.rank({"unknown": coin(60, 100, 1, 1), "fair": known_coin()})
    assert list(table.index) == ["fair", "unknown"]
    np.testing.assert_allclose(table["log_evidence"], np.log([fair, unknown]))
    np.testing.assert_allclose(table["bayes_factor"], [1, unknown / fair])
    np.testing.assert_allclose(table["probability"], np.array([fair, unknown]) / (fair + unknown))
    assert not table["error"].any()


def test_prior_weights_count():
    table = cf.rank({"a": known_coin(), "b": known_coin()}, prior={"b": 3, "a": 1})
    assert table["probability"].to_dict() == pytest.approx({"b": 0.75, "a": 0.25})


def test_a_model_that_rules_the_data_out_has_probability_zero():
    table = cf.rank({"tails only": known_coin(0.0), "fair": known_coin()})
    assert table["probability"].to_dict() == {"fair": 1, "tails only": 0}
    with pytest.raises(cf.ImpossibleData):
        cf.rank({"tails only": known_coin(0.0)})


def test_smc_is_within_its_error_also_with_a_discrete_index():
    with pm.Model() as model:
        centre = pm.math.constant([0.0, 3.0])[pm.Bernoulli("z", 0.1)]
        pm.Normal("y", pm.Normal("mu", centre, 1), 1, observed=2)
    result = cf.evidence(model, method="smc", random_seed=1)
    assert result.method.startswith("SMC")
    assert 0 < result.error < 0.05
    expected = np.log(stats.norm([0, 3], 2**0.5).pdf(2) @ [0.9, 0.1])
    assert result.log == pytest.approx(expected, abs=4 * result.error)
    assert not any(model.rvs_to_transforms.values())


def test_smc_stands_in_where_there_is_no_exact_answer(monkeypatch):
    def refuse(_):
        raise cf.NoClosedForm("the test says so")

    monkeypatch.setattr("closedform.selection.ranking.exact", refuse)
    y = np.array([-1, 0.5, 2, 0.3])
    with pm.Model() as model:
        pm.Cauchy("y", pm.Cauchy("x", 0, 1, shape=4), 2, observed=y)
    result = cf.evidence(model, random_seed=1)
    assert result.method.startswith("SMC")
    # A sum of Cauchy variables is Cauchy, and their scales add.
    assert result.log == pytest.approx(stats.cauchy(0, 3).logpdf(y).sum(), abs=4 * result.error)


def test_a_mixture_counts_all_its_labellings():
    clusters = np.random.default_rng(0).normal([[-12], [0], [12]], 1, (3, 15))
    with pm.Model() as model:
        weights, means = pm.Dirichlet("weights", np.ones(3)), pm.Normal("means", 0, 10, shape=3)
        pm.NormalMixture("y", weights, means, 1, observed=clusters.ravel())
    result = cf.evidence(model, random_seed=1)
    # So far apart, the points can be grouped in one way only, and labelled in 3! ways.
    grouping = special.gammaln(3) + 3 * special.gammaln(16) - special.gammaln(48)
    points = stats.multivariate_normal(np.zeros(15), np.eye(15) + 100).logpdf(clusters).sum()
    assert 0 < result.error < 0.05
    assert result.log == pytest.approx(np.log(6) + grouping + points, abs=4 * result.error)


@pytest.mark.parametrize("method", ["auto", "smc"])
@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.Flat("x"),
        lambda: pm.HalfFlat("x"),
        lambda: pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), shape=2),
    ],
)
def test_an_improper_prior_is_refused(prior, method):
    with pm.Model() as model:
        pm.Normal("y", prior(), 1, observed=[1, 2])
    with pytest.raises(ValueError, match="'x' is improper"):
        cf.evidence(model, method=method)
    with pytest.raises(ValueError, match="Model 'vague'.*improper"):
        cf.rank({"vague": model})


def test_a_prior_cut_by_a_transform_is_refused():
    with pm.Model() as model:
        x = pm.Normal("x", shape=5, transform=pm.distributions.transforms.ordered)
        pm.Normal("y", x, observed=np.arange(5))
    with pytest.raises(ValueError, match="transform"):
        cf.evidence(model)


def test_models_of_other_data_are_refused():
    with pm.Model() as sequence:
        pm.Bernoulli("flips", 0.5, observed=[1] * 60 + [0] * 40)
    with pm.Model() as counts:
        pm.Multinomial("k", 100, [0.5, 0.5], observed=[60, 40])
    for other in (sequence, counts, known_coin(heads=61)):
        with pytest.raises(ValueError, match="'fair' and 'other' do not observe the same data"):
            cf.rank({"fair": known_coin(), "other": other})
    table = cf.rank({"fair": known_coin(), "counts": counts}, check_data=False)
    np.testing.assert_allclose(table["probability"], 0.5)


def test_the_same_data_may_be_grouped_and_named_differently():
    with pm.Model() as pooled:
        pm.Poisson("all", 2, observed=pm.Data("counts", [4, 1, 2]))
    with pm.Model() as split:
        pm.Poisson("few", 2, observed=[1, 2])
        pm.Poisson("many", 4, observed=4)
    table = cf.rank({"pooled": pooled, "split": split})
    ratio = stats.poisson(2).pmf(4) / stats.poisson(4).pmf(4)
    assert table.loc["pooled", "bayes_factor"] == pytest.approx(ratio)


def test_a_density_against_a_probability_is_flagged():
    with pm.Model() as smooth:
        pm.Normal("k", 50, 5, observed=60)
    with pytest.warns(UserWarning, match="density"):
        cf.rank({"fair": known_coin(), "smooth": smooth})


def test_smc_does_not_wrap_small_constants():
    with pm.Model() as model:
        centre = pm.math.switch(pm.Bernoulli("z", 0.5), 100, 20) * 2
        pm.Normal("y", pm.Normal("mu", centre, 30), 40, observed=190)
    result = cf.evidence(model, method="smc", random_seed=1)
    expected = np.log(stats.norm([200, 40], 50).pdf(190).mean())
    assert result.log == pytest.approx(expected, abs=4 * result.error)


def test_the_error_of_smc_holds_with_many_unknowns():
    y = np.linspace(-2, 2, 25)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=25), 0.5, observed=y)
    result = cf.evidence(model, method="smc", random_seed=1)
    assert result.error < 0.15
    assert result.log == pytest.approx(
        stats.norm(0, 1.25**0.5).logpdf(y).sum(), abs=4 * result.error
    )


def test_runs_of_smc_that_disagree_give_no_number(monkeypatch):
    logs = iter([0.0, -3, -1, -5, -2, -4, -1, -6, -2])
    monkeypatch.setattr("closedform.selection.smc._run", lambda *_: (next(logs), 0.0))
    with pytest.raises(ValueError, match="cannot estimate .* differ by up to 5"):
        cf.evidence(coin(), method="smc", random_seed=1)


def test_smc_gives_no_number_where_all_its_runs_miss_a_distant_peak():
    with pm.Model() as model:
        pm.StudentT("y", nu=3, mu=pm.Normal("x"), sigma=0.1, observed=[6.0, 6.0, 6.0])
    x = np.linspace(-8, 10, 20_001)
    truth = np.log(np.trapezoid(stats.norm.pdf(x) * stats.t.pdf(6, 3, x, 0.1) ** 3, x))
    with pytest.raises(ValueError, match="missed a part of the posterior") as refusal:
        cf.evidence(model, method="smc", random_seed=1)
    floor = float(str(refusal.value).split("at least ")[1].split(". ")[0])
    assert truth - 0.2 < floor < truth + 0.05


@pytest.mark.parametrize("progressbar", [None, False])
def test_a_slow_model_is_named_unless_silence_is_asked_for(monkeypatch, capsys, progressbar):
    class Overdue(threading.Timer):
        def start(self):
            self.function(*self.args)

    monkeypatch.setattr("closedform.selection.ranking.Timer", Overdue)
    with pm.Model() as fair:
        pm.Binomial("heads", 10, 0.5, observed=3)
    cf.rank({"fair": fair}, progressbar=progressbar)
    said = "" if progressbar is False else "Working on model 'fair', 1 of 1.\n"
    assert capsys.readouterr().err == said
