"""The verdict on draws whose distribution is known, because NumPy made them."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import signal, stats

import closedform as cf
from tests.closedform.verdict import examples
from tests.closedform.verdict.examples import SIZE, tree


@pytest.fixture
def random():
    return np.random.default_rng(0)


def correlated(random, correlation):
    """Standard Normal chains with this lag-one autocorrelation."""
    noise = random.normal(size=(4, 2000)) * np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise)[:, 1000:]


def test_the_sampler_agrees_with_the_exact_posterior():
    with examples.coin():
        result = cf.compare(random_seed=1, progressbar=False)
    assert result.verdict == "agree"
    assert result.table.loc["p", "exact_mean"] == pytest.approx(5 / 14)
    assert result.diagnostics.ess_bulk >= 1500
    assert result.detectable_shift < 0.2


def test_a_rate_taken_for_a_scale_disagrees(random):
    assert (
        cf.compare(examples.rate(), tree(rate=random.gamma(11, 1 / 3.5, SIZE))).verdict == "agree"
    )
    # The prior's rate of 0.5 becomes a rate of 2.
    result = cf.compare(examples.rate(), tree(rate=random.gamma(11, 1 / 5, SIZE)))
    assert result.verdict == "disagree"
    assert "too low" in result.reason


@pytest.mark.parametrize(
    ("shift", "stretch", "words"),
    [(0.2, 1, "too high"), (-0.2, 1, "too low"), (0, 1.2, "spread out"), (0, 0.8, "concentrated")],
)
def test_small_faults_are_caught_and_named(random, shift, stretch, words):
    mu = 12 / 13 + (36 / 13) ** 0.5 * (shift + stretch * correlated(random, 0.4))
    result = cf.compare(examples.normal(), tree(mu=mu))
    assert result.verdict == "disagree"
    assert words in result.reason


def test_the_reported_shift_is_caught_and_right_draws_are_not(random):
    model, verdicts = examples.normal(), []
    for _ in range(40):
        mu = 12 / 13 + (36 / 13) ** 0.5 * correlated(random, 0.8)
        right = cf.compare(model, tree(mu=mu))
        shifted = tree(mu=mu + right.detectable_shift * (36 / 13) ** 0.5)
        verdicts.append((right.verdict, cf.compare(model, shifted).verdict))
    assert verdicts.count(("agree", "disagree")) >= 38


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("heads", "a", "b"), [(10, 10.01, 0.01), (0, 0.001, 10.001)])
def test_draws_rounded_to_a_bound_agree(random, heads, a, b, dtype):
    draws = tree(p=stats.beta(a, b).ppf(random.uniform(size=SIZE)).astype(dtype))
    assert cf.compare(examples.coin(heads, 10, min(a, b), min(a, b)), draws).verdict == "agree"
    other = examples.coin(heads, 10, 3 * min(a, b), 3 * min(a, b))
    assert cf.compare(other, draws).verdict == "disagree"


def test_one_impossible_draw_disagrees(random):
    p = random.beta(5, 9, SIZE)
    p[2, 17] = 1.25
    result = cf.compare(examples.coin(), tree(p=p))
    assert result.verdict == "disagree"
    assert "1.25" in result.reason


@pytest.mark.parametrize("starts", [[0.35] * 4, [0.2, 0.3, 0.4, 0.5]])
def test_frozen_chains_are_inconclusive(starts):
    result = cf.compare(examples.coin(), tree(p=np.tile(np.c_[starts], 1000)))
    assert result.verdict == "inconclusive"
    assert "frozen" in result.reason


def test_gibbs_frozen_by_xor_is_inconclusive():
    with pm.Model() as model:
        x, y = pm.Bernoulli("x", 0.5), pm.Bernoulli("y", 0.5)
        pm.Bernoulli("xor", pm.math.neq(x, y), observed=1)
    result = cf.compare(model, tree(x=np.ones(SIZE, int), y=np.zeros(SIZE, int)))
    assert result.verdict == "inconclusive"


def test_a_rare_state_may_never_appear():
    with pm.Model() as model:
        pm.Bernoulli("ill", 1e-5)
    assert cf.compare(model, tree(ill=np.zeros(SIZE, int))).verdict == "agree"


@pytest.mark.parametrize(
    ("shares", "verdict"), [([1, 5, 9], "agree"), ([1.6, 4.7, 8.7], "disagree")]
)
def test_discrete_states(random, shares, verdict):
    draws = tree(coin=random.choice(3, SIZE, p=np.array(shares) / 15))
    assert cf.compare(examples.three_coins(), draws).verdict == verdict


def test_a_shift_over_many_states_is_caught(random):
    with pm.Model() as model:
        pm.Binomial("k", 10_000, 0.5)
    k = random.binomial(10_000, 0.5, SIZE)
    assert cf.compare(model, tree(k=k)).verdict == "agree"
    assert cf.compare(model, tree(k=k + 10)).verdict == "disagree"


def test_unhealthy_chains_are_inconclusive(random):
    model, mu = examples.normal(), random.normal(12 / 13, (36 / 13) ** 0.5, SIZE)
    assert "R-hat" in cf.compare(model, tree(mu=mu + np.c_[[0, 0, 0, 3]])).reason
    assert "ESS" in cf.compare(model, tree(mu=mu[:, :15])).reason
    assert "NaN" in cf.compare(model, tree(mu=np.where(mu > 5, np.nan, mu))).reason
    for share, verdict in ((0.01, "agree"), (0.1, "inconclusive")):
        statistics = {"diverging": random.uniform(size=SIZE) < share}
        draws = az.from_dict({"posterior": {"mu": mu}, "sample_stats": statistics})
        assert cf.compare(model, draws).verdict == verdict


def test_without_an_exact_answer_healthy_chains_are_unchecked(random):
    result = cf.compare(examples.unsolved(), tree(x=random.normal(size=(*SIZE, 5))))
    assert (result.verdict, result.posterior) == ("unchecked", None)
    assert result.refusal.reason in " ".join(str(result).split())
    assert "no fault of the model" in result.reason
    assert cf.compare(examples.unsolved(), tree(x=np.ones((*SIZE, 5)))).verdict == "inconclusive"


def test_a_mixture_is_judged_whatever_its_labels(random):
    mu = random.normal([-12 / 3.04, 12 / 3.04], 3.04**-0.5, (*SIZE, 2))
    mu[:2] = mu[:2, :, ::-1]
    result = cf.compare(examples.two_clusters(), tree(mu=mu))
    assert result.verdict == "agree"
    assert result.table.loc["sorted mu[1]", "exact_mean"] == pytest.approx(12 / 3.04, abs=0.02)
    assert cf.compare(examples.two_clusters(), tree(mu=mu * 1.03)).verdict == "disagree"


def test_coordinates_in_another_order_are_matched_by_name(random):
    draws = az.from_dict(
        {"posterior": {"theta": random.dirichlet([3, 6, 8], SIZE)}},
        coords={"choice": ["other", "Dukakis", "Bush"]},
        dims={"theta": ["choice"]},
    )
    result = cf.compare(examples.poll(), draws["posterior"].to_dataset().transpose("choice", ...))
    assert result.verdict == "agree"
    assert result.table.loc["theta[Bush]", "mean"] == pytest.approx(8 / 17, abs=0.01)


def test_one_wrong_element_in_a_thousand_is_found_and_shown(random):
    x = random.normal(np.arange(1000) / 2, 0.5**0.5, (4, 200, 1000))
    x[..., 777] += 0.4
    result = cf.compare(examples.long_vector(), tree(x=x))
    assert "posterior of x[777]." in result.reason
    lines = str(result).splitlines()
    assert len(lines) < 35
    assert any(line.startswith("x[777]") and "388.500" in line for line in lines)
    assert len(result.table) == 1000


def test_names_stay_text_in_jupyter(random):
    name = "<b>p&q"
    html = cf.compare(
        examples.coin(name=name), tree(**{name: random.beta(5, 5, SIZE)})
    )._repr_html_()
    assert html.count("&lt;b&gt;p&amp;q") >= 2
    assert "<b>" not in html


def test_large_values_print_with_the_digits_that_matter(random):
    with pm.Model() as model:
        pm.Normal("mu", 1e9 + 0.25, 1e-3)
    text = str(cf.compare(model, tree(mu=random.normal(1e9 + 0.25, 1e-3, SIZE))))
    assert "1000000000.25000" in text
    assert "Verdict: agree" in text


@pytest.mark.parametrize(
    ("draws", "error", "words"),
    [
        (tree(q=np.ones(SIZE)), ValueError, "lack the model's 'p'; they hold 'q'"),
        (tree(p=np.ones((*SIZE, 2))), ValueError, r"shape \(2,\), but in the model"),
        (tree(p=np.ones((2, 3))), ValueError, "too few"),
        (az.from_dict({"prior": {"p": np.ones(SIZE)}}), ValueError, "no posterior group"),
        ({"p": stats.beta(5, 9)}, TypeError, "claim="),
    ],
)
def test_draws_that_do_not_fit_the_model_are_refused(draws, error, words):
    with pytest.raises(error, match=words):
        cf.compare(examples.coin(), draws)


def test_components_written_as_separate_scalars_are_sorted_together(random):
    with pm.Model() as model:
        parts = [pm.Normal.dist(pm.Normal(name, 0, 5), 1) for name in ("a", "b")]
        pm.Mixture("y", [0.5, 0.5], parts, observed=[-4.5, -4, -3.5, 3.5, 4, 4.5])
    a, b = (random.normal(side * 12 / 3.04, 3.04**-0.5, SIZE) for side in (1, -1))
    assert cf.compare(model, tree(a=a, b=b)).verdict == "agree"
    assert "sorted(a, b)[1]" in cf.compare(model, tree(a=a + 0.12, b=b)).reason


def test_a_spike_and_slab_has_an_atom(random):
    with pm.Model() as model:
        pm.Deterministic("effect", pm.Bernoulli("on", 0.3) * pm.Normal("size", 1, 2))
    on, size = random.binomial(1, 0.3, SIZE), random.normal(1, 2, SIZE)
    assert cf.compare(model, tree(on=on, size=size, effect=on * size)).verdict == "agree"


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_a_model_of_pymc_dims_is_read(random):
    import pymc.dims

    with pm.Model(coords={"group": ["a", "b"]}) as model:
        pymc.dims.Normal("x", 0, 1, dims="group")
    result = cf.compare(model, tree(x=random.normal(size=(*SIZE, 2))), claim={"x": stats.norm()})
    assert (result.verdict, list(result.table.index)) == ("agree", ["x[a]", "x[b]"])
