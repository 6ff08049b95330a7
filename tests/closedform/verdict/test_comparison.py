"""The ways to call `compare`, and what its result shows."""

import pickle
import warnings

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import closedform as cf
from closedform.verdict.digits import rounded
from closedform.verdict.marginal_tests import hold
from closedform.verdict.quantities import Quantity
from closedform.verdict.statistics import failures
from tests.closedform.verdict import examples
from tests.closedform.verdict.examples import SIZE, coin, tree


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_draws_and_the_claim_get_a_verdict_each(random):
    result = cf.compare(coin(), tree(p=random.beta(9, 5, SIZE)), claim={"p": stats.beta(5, 9)})
    assert (result.on_draws.verdict, result.on_claim.verdict) == ("disagree", "agree")
    assert result.verdict == "agree"
    assert "Sampler: disagree." in str(result)


def test_a_claim_can_be_marked_beside_a_fresh_sample():
    result = cf.compare(coin(), claim={"p": 0.3}, always_sample=True, random_seed=1)
    assert (result.on_draws.verdict, result.verdict) == ("agree", "disagree")


def test_the_exact_answer_can_be_left_out(random):
    draws = tree(p=random.beta(9, 5, SIZE))
    result = cf.compare(coin(), draws, exact=False)
    assert (result.verdict, result.posterior, result.refusal) == ("unchecked", None, None)
    assert cf.compare(coin(), draws, exact=False, claim={"p": stats.beta(9, 5)}).verdict == "agree"


def test_a_sampler_s_own_warning_is_not_called_healthy(random):
    draws = tree(p=random.beta(5, 9, SIZE))
    draws.attrs["problems"] = "a peak could not be weighted"
    result = cf.compare(coin(), draws, exact=False)
    assert result.verdict == "inconclusive"
    assert "a peak could not be weighted" in result.reason


def test_a_posterior_is_reused_only_for_its_own_model(random):
    model, draws = coin(), tree(p=random.beta(5, 9, SIZE))
    posterior = cf.exact(model)
    assert cf.compare(model, draws, exact=posterior).posterior is posterior
    for other in (coin(heads=4), coin(name="q")):
        with pytest.raises(ValueError, match="exact="):
            cf.compare(model, draws, exact=cf.exact(other))


@pytest.mark.parametrize("error", [cf.AuditFailed, cf.InvalidModel])
@pytest.mark.parametrize("method", ["audit", "__getitem__", "draw"])
def test_a_failed_audit_or_an_invalid_model_is_never_unchecked(random, monkeypatch, error, method):
    def fail(*arguments, **options):
        raise error("it is wrong")

    monkeypatch.setattr(cf.Posterior, method, fail)
    with pytest.raises(error):
        cf.compare(coin(), tree(p=random.beta(5, 9, SIZE)))


def test_the_interval_shown_is_the_exact_one(random):
    result = cf.compare(coin(), tree(p=random.beta(9, 5, SIZE)))
    exact, drawn = stats.beta(5, 9).interval(0.89), stats.beta(9, 5).interval(0.89)
    row, shown = result.table.loc["p"], result.display()
    assert list(row[["exact_eti89_lb", "exact_eti89_ub"]]) == pytest.approx(exact)
    assert list(row[["eti89_lb", "eti89_ub"]]) == pytest.approx(drawn, abs=0.02)
    assert list(shown.cells.loc["p", ["eti89_lb", "eti89_ub"]]) == [f"{x:.3f}" for x in exact]
    assert row["exact_source"] == "closed form"
    assert "closed form" in shown.notes[0]


def test_a_moment_that_does_not_exist_says_so(random):
    with pm.Model() as model:
        pm.InverseGamma("v", 1.5, 1)
        pm.StudentT("c", nu=1)
    draws = tree(v=1 / random.gamma(1.5, size=SIZE), c=random.standard_cauchy(SIZE))
    result = cf.compare(model, draws)
    cells = result.display().cells
    assert (cells.loc["v", "exact_mean"], cells.loc["v", "exact_sd"]) == ("2.00", "infinite")
    assert cells.loc["c", "exact_sd"] in ("undefined", "infinite")
    assert cf.display_posterior(result.posterior).cells.loc["v", "sd"] == "infinite"
    assert "nan" not in str(result).lower()


def test_unknowns_come_before_a_long_deterministic():
    with pm.Model() as model:
        pm.Deterministic("curve", pm.Normal("slope") * np.arange(1.0, 100))
        pm.Normal("z", shape=20)
    posterior = cf.exact(model)
    for shown in (
        cf.compare(model, posterior.draw(500, 1)).display(),
        cf.display_posterior(posterior),
    ):
        assert list(shown.cells.index[:21]) == ["slope", *(f"z[{i}]" for i in range(20))]
    assert list(cf.display_posterior(posterior, ["slope"]).cells.index) == ["slope"]


def test_a_discrete_variable_shows_its_states():
    shown = str(cf.display_posterior(cf.exact(examples.three_coins())))
    assert "P(coin=0) = 0.0667, P(coin=1) = 0.333, P(coin=2) = 0.6" in shown


@pytest.mark.parametrize(
    ("value", "spread", "error", "text"),
    [
        (0.357143, 0.124, 0, "0.357"),
        (0.357143, 0.124, 0.02, "0.36"),
        (12345.6, 2000, 40, "12350"),
        (-0.003, 1, 0.02, "0.00"),
        (1e-17, 1, 0, "0"),
        (2.5e-5, 1, 0, "2.5e-05"),
        (3.14159e-12, 1e-12, 2e-13, "3.1e-12"),
        (np.nan, 1, 0, "undefined"),
    ],
)
def test_a_number_shows_only_the_digits_that_it_has_earned(value, spread, error, text):
    assert rounded(value, spread, error) == text


def test_a_comparison_pickles(random):
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("p", 0, 2), 1, observed=1)
    draws = tree(p=stats.truncnorm(-1, 1, 1).rvs(SIZE, random))
    result = cf.compare(model, draws, claim={"p": stats.truncnorm(-1, 1, 1)})
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.verdict, copy.on_draws.verdict, str(copy)) == ("agree", "agree", str(result))


def test_constant_draws_neither_warn_nor_leave_a_filter():
    with pm.Model() as model:
        pm.Bernoulli("ill", 1e-5)
    with warnings.catch_warnings(action="error"):
        before = list(warnings.filters)
        assert "agree" in str(cf.compare(model, tree(ill=np.zeros(SIZE, int))))
        assert warnings.filters == before


def test_a_numerical_answer_says_so_and_gives_its_error():
    with pm.Model() as model:
        pm.Poisson("y", pm.LogNormal("rate"), observed=3)
    posterior = cf.exact(model)
    result = cf.compare(model, claim={"rate": 1.0})
    for shown in (cf.display_posterior(posterior), result.display()):
        assert "numerical integration, with an error of about" in shown.notes[0]
    assert 0 < result.table.loc["rate", "exact_error"] < 0.005


def test_the_verdict_allows_for_the_error_of_the_exact_answer(random):
    values = random.normal(0.04, 1, (4, 25_000))
    with pm.Model() as model:
        pm.Normal("x")
    marginal = cf.exact(model)["x"]
    quantity = Quantity("x", ["x"], values, False, marginal)
    assert failures(hold(quantity, random))
    marginal.error = 0.02
    assert not failures(hold(quantity, random))


def test_without_an_exact_answer_the_draws_give_states_and_heavy_tails(random):
    with pm.Model() as model:
        pm.Cauchy("c", 0, 1)
        pm.Bernoulli("z", 0.25, shape=2)
    z = random.permuted(np.arange(8000).reshape(2, -1) % 4 == 0, axis=1).T.reshape(*SIZE, 2)
    draws = tree(c=random.standard_cauchy(SIZE), z=z.astype(int))
    cells, notes = cf.compare(model, draws, exact=False).display()
    assert (cells.loc["c", "mean"], cells.loc["c", "sd"]) == ("unsettled", "unsettled")
    assert float(cells.loc["c", "eti89_ub"]) == pytest.approx(stats.cauchy.ppf(0.945), abs=1.2)
    assert "P(z[1]=0) = 0.75, P(z[1]=1) = 0.25 (estimated from draws)" in notes


def test_a_count_shows_its_likeliest_states():
    with pm.Model() as model:
        pm.Poisson("n", 3)
    line = cf.display_posterior(cf.exact(model)).notes[0]
    assert f"P(n=2) = {stats.poisson(3).pmf(2):.3f}" in line
    assert f"all others {1 - stats.poisson(3).pmf(range(1, 6)).sum():.3f}" in line


def test_an_unknown_that_has_only_exact_draws_is_tested_against_them(random, monkeypatch):
    monkeypatch.setattr("closedform.verdict.reference.Reference.marginal", lambda *_: None)
    assert cf.compare(coin(), tree(p=random.beta(5, 9, SIZE))).verdict == "agree"
    result = cf.compare(coin(), tree(p=random.beta(5, 11, SIZE)))
    assert "For p, the draws lie too low" in result.reason
