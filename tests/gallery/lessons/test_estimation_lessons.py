"""Lecture 2, against the lecture's fractions."""

import numpy as np
from pytest import approx
from scipy import stats


def test_coin_choice(lesson):
    run = lesson("coin-choice")
    coins = [0, 1, 2]
    assert run.after_head["coin"].pmf(coins) == approx(np.array([1, 5, 9]) / 15)
    assert run.after_both["coin"].pmf(coins) == approx(np.array([9, 25, 9]) / 43)
    assert run.post["coin"].pmf(coins) == approx(np.array([9, 125, 126]) / 260)
    estimates = run.estimates
    assert (estimates.ml["p"], estimates.map["p"], estimates.bayes["p"]) == approx((0.5, 0.9, 0.68))
    last = run.path[-1]
    assert (last.ml["p"], last.map["p"], last.bayes["p"]) == approx((0.5, 0.5, 0.5), abs=0.01)
    assert run.comparison.verdict == "agree"


def test_model_evidence(lesson):
    run = lesson("model-evidence")
    assert run.log_evidence == approx({"fair": -4.524, "unknown bias": -4.615}, abs=5e-4)
    assert "SMC" in run.sampled.method
    assert 0 < run.sampled.error < 0.1
    assert run.sampled.log == approx(-np.log(101), abs=5 * run.sampled.error)
    assert run.best_fit == approx(stats.binom.logpmf(60, 100, 0.6))
    assert run.spread["unknown bias"] == approx(np.full(101, 1 / 101))
    assert list(run.fair_wins) == list(range(40, 61))
    n = np.array(run.lengths)
    assert run.log_factors == approx(stats.binom.logpmf(n * 6 // 10, n, 0.5) + np.log(n + 1))
