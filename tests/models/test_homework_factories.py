"""The models that homework starts from, against sums and integrals written out here."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, special, stats

import closedform as cf
from closedform.checks import InputError
from models.ab_test import ab_test
from models.experiment_design import experiment_design
from models.hamming_code import hamming_code
from models.hidden_markov import hidden_markov
from models.hierarchical_binomial import RATS, TUMOURS, hierarchical_binomial
from models.linear_regression import linear_regression
from models.logistic_regression import DAMAGED, TEMPERATURES, logistic_regression
from models.poisson_regression import poisson_regression
from models.predictors import Design

PEOPLE = {"sex": list("mfmfmf"), "age": [30, 20, 50, 41, 22, 67], "deck": [10, 2, 2, 1, 1, 10]}


def test_two_groups():
    post = cf.exact(ab_test())
    assert post["better"].mean() == approx([0.952313], abs=1e-6)
    assert post["difference"].std() == approx([0.009624], abs=1e-6)
    assert post["lift"].mean() == approx([57 / 1002 * 1001 / 40 - 1], abs=1e-5)


def test_single_outcomes_are_added_up_and_the_control_comes_first():
    outcomes, groups = ["yes", "no"] * 3, list("ccaabb")
    model = ab_test(outcomes, groups=groups, weights=[5, 5, 2, 8, 4, 6], control="b")
    assert model.coords["group"] == ("b", "a", "c")
    post, rates = cf.exact(model), stats.beta([5, 3, 6], [7, 9, 6])
    assert post["rate"].mean() == approx(rates.mean())
    best = integrate.quad_vec(lambda p: rates.pdf(p) * rates.cdf(p).prod() / rates.cdf(p), 0, 1)[0]
    assert np.all(abs(post["best"].mean() - best) < 4 * post["best"].standard_error())


def test_categories_are_measured_from_their_first_level():
    design = Design(PEOPLE, factors={"deck": PEOPLE["deck"]})
    assert design.names == ["sex=m", "age", "deck=2", "deck=10"]
    assert design.matrix[:2].tolist() == [[1, 30, 0, 1], [0, 20, 1, 0]]
    rows, labels = design.new_rows({"deck": [2.0, 2.0], "age": [5, 5], "sex": ["f", "f"]})
    assert rows.tolist() == [[0, 5, 1, 0]] * 2 and labels == ["1: f, 5, 2", "2: f, 5, 2"]
    ordered = pd.Series(pd.Categorical(list("lhl"), list("lmh")), name="dose")
    assert Design(ordered).names == ["dose=h"]


def test_a_line_on_categories_gives_the_differences_of_their_means():
    post = cf.exact(linear_regression(list("aabbbcc"), [1, 3, 4, 5, 9, 0, 1], predict=["c", "b"]))
    assert post["slopes"].mean() == approx([4, -1.5])
    assert post["mean_new"].mean() == approx([0.5, 6])
    # The textbook's prediction interval, with a residual variance of 16.5 / 4.
    assert post["y_new"][1].interval(0.9) == approx(stats.t(4, 6, np.sqrt(16.5 / 3)).interval(0.9))


def test_logistic_regression_against_a_grid():
    x, y = np.array(TEMPERATURES), np.array(DAMAGED)
    level, slope = np.meshgrid(np.linspace(-7, 4, 301), np.linspace(-1.3, 0.5, 301))
    chance = special.expit(level[..., None] + slope[..., None] * (np.append(x, 50) - x.mean()))
    density = stats.bernoulli.pmf(y, chance[..., :-1]).prod(axis=-1)
    density *= stats.norm.pdf(level, 0, 2.5) * stats.norm.pdf(slope, 0, 2.5 / x.std())
    post = cf.exact(logistic_regression(predict=50))
    assert post.log_evidence == approx(np.log(density.sum() * 11 * 1.8 / 300**2), abs=1e-5)
    assert post["slopes"].mean() == approx([np.average(slope, weights=density)], abs=1e-5)
    expected, found = np.average(chance[..., -1], weights=density), post["p_new"][0]
    assert found.mean() == approx(expected, abs=4 * found.standard_error() + 1e-6)


def test_counts_of_successes_and_a_frequency_table_agree():
    table = logistic_regression(
        list("aabb"), ["won", "lost"] * 2, weights=[3, 1, 1, 4], success="won", prior_sd=2
    )
    counted = logistic_regression(["a", "b"], [3, 1], [4, 5], prior_sd=2)
    assert cf.exact(table)["slopes"].mean() == approx(cf.exact(counted)["slopes"].mean(), abs=1e-5)


def test_under_a_flat_prior_each_groups_rate_is_gamma():
    model = poisson_regression(
        list("aab"), [4, 6, 30], [1, 3, 5], prior_sd=1e4, predict=["a", "b"], new_exposure=[2, 1]
    )
    post = cf.exact(model)
    assert post["slopes"].mean() == approx(
        np.diff(special.digamma([10, 30]) - np.log([4, 5])), abs=1e-5
    )
    assert post["y_new"].pmf(5) == approx(stats.nbinom([10, 30], [4 / 6, 5 / 6]).pmf(5), abs=1e-5)


def test_the_rats():
    y, n = np.array(TUMOURS), np.array(RATS)
    assert (len(y), y.sum(), n.sum()) == (71, 267, 1739)
    mean, spread = np.meshgrid(np.linspace(0.07, 0.26, 101), np.linspace(0.02, 0.6, 101))
    a, b = mean / spread**2, (1 - mean) / spread**2
    logs = stats.betabinom.logpmf(y, n, a[..., None], b[..., None]).sum(axis=-1) - spread**2 / 2
    weights, post = special.softmax(logs), cf.exact(hierarchical_binomial())
    assert post["spread"].mean() == approx(np.sum(weights * spread), abs=1e-5)
    assert post["rate"].mean()[-1] == approx(np.sum(weights * (a + 4) / (a + b + 14)), abs=1e-5)
    assert post["new_rate"].mean() == approx(np.sum(weights * mean), abs=1e-5)


def test_a_hidden_chain_against_all_its_paths():
    moves, shows, seen = (
        np.array([[0.7, 0.3], [0.2, 0.8]]),
        np.array([[0.9, 0.1], [0.4, 0.6]]),
        [1, 1, 0, 1],
    )
    paths = np.array(list(product([0, 1], repeat=4)))
    joint = 0.5 * moves[paths[:, :-1], paths[:, 1:]].prod(1) * shows[paths, seen].prod(1)
    model = hidden_markov("TTHT", transition=moves, emission=shows)
    post, likeliest = cf.exact(model), (joint @ paths / joint.sum()).round().astype(int)
    assert model.conclusions()[0].endswith(" ".join(map(str, likeliest)))
    assert post["state"].mean() == approx(joint @ paths / joint.sum())
    assert post.log_evidence == approx(np.log(joint.sum()))


def test_a_hamming_code_mends_any_one_flip():
    for place in range(7):
        received = np.array([1, 0, 1, 1, 0, 0, 1]) ^ (np.arange(7) == place)
        chances = cf.exact(hamming_code(received, flip=0.1))["message"].mean()
        # The codewords lie at distances 1 to 7 from it, in these numbers.
        total = sum(count / 9**extra for extra, count in enumerate([1, 3, 4, 4, 3, 1]))
        assert chances[0b1011] == approx(1 / total)


def test_a_useless_wire_ties_all_messages():
    assert hamming_code(flip=0.5).conclusions()[0].endswith("0.0625. It is tied with 15 more.")


def test_an_experiments_worth():
    # One perfect test of a flat prior gives 1 - 1 / (2 ln 2) bits, and a coin toss gives none.
    model = experiment_design([1, 3], [1, 0.5], [1, 0.5], ["good", "coin"], a=1, b=1)
    assert model.conclusions() == [
        f"good is expected to give {1 - 0.5 / np.log(2):.3f} bits about share.",
        "coin is expected to give 0.000 bits about share.",
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ab_test([3, 12], 10), "successes must be at most the number of trials, not 12"),
        (lambda: ab_test([3], 10), "too few groups"),
        (lambda: ab_test([3, 4]), "give trials"),
        (lambda: ab_test([3, 4], 10, ["A", "B"], control="C"), "control must be one of A, B"),
        (lambda: Design({"a": [1, 2], "b": ["1", "2x"]}), r"not '2x'.*factors \(at index 1, 1"),
        (lambda: Design([f"{size} kg" for size in range(30)]), "30 different words"),
        (lambda: Design({"sex": ["m", None]}), "must have a value"),
        (lambda: Design({"sex": ["m", "m"]}), "only one category"),
        (lambda: Design(PEOPLE).new_rows({"sex": "m", "age": 3}), "no value for deck"),
        (lambda: Design(["m", "f"]).new_rows(["x"]), r"in the data \(f, m\), not 'x'"),
        (lambda: logistic_regression([1, 2], [0, 2]), "give trials"),
        (lambda: logistic_regression([1, 1], [0, 1]), "constant"),
        (lambda: logistic_regression(prior_mean=1), "give prior_sd"),
        (lambda: poisson_regression([1, 2], [0.5, 2]), "whole number"),
        (lambda: poisson_regression(new_exposure=2), "cannot be given"),
        (lambda: hidden_markov("HHT"), "transition is needed"),
        (lambda: hidden_markov("HH", transition=np.eye(2), emission=np.eye(2)), "give symbols"),
        (lambda: hamming_code("110"), r"one value per bit of a codeword \(7\)"),
        (lambda: experiment_design(5000), "too many tests"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_the_order_of_symbols_that_are_words_is_never_guessed():
    tables = {"transition": np.full((2, 2), 0.5), "emission": [[0.1, 0.9], [0.6, 0.4]]}
    with pytest.raises(ValueError, match="give symbols"):
        hidden_markov(["walk", "shop"], **tables)
    post = cf.exact(hidden_markov(["walk", "shop"], symbols=["walk", "shop"], **tables))
    assert post["state"].mean() == approx([6 / 7, 4 / 13])


def test_a_count_is_predicted_only_where_its_exposure_is_known():
    assert "y_new" in poisson_regression([1, 2], [4, 6], predict=[3]).named_vars
    names = poisson_regression([1, 2], [4, 6], [100, 200], predict=[3]).named_vars
    assert "rate_new" in names and "y_new" not in names
