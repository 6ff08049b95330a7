"""Lecture 1, against the lecture's fractions and formulas written out here."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, permutations

import numpy as np
from pytest import approx
from scipy import integrate, special, stats
from sklearn.naive_bayes import CategoricalNB


def binary_entropy(p):
    return -p * np.log2(p) - (1 - p) * np.log2(1 - p)


def test_counting(lesson):
    run = lesson("counting")
    assert (run.counted_order, run.counted_team) == (Fraction(1, 720), Fraction(1, 20))
    assert run.post["in_order"].mean() == approx(1 / 720)
    assert run.post["in_team"].mean() == approx(1 / 20)
    jumbled = Counter(sum(a > b for a, b in combinations(o, 2)) for o in permutations(range(6)))
    assert run.pairs.pmf(np.arange(16)) == approx([jumbled[k] / 720 for k in range(16)])
    assert (run.expectation, run.variance) == approx((6 * 5 / 4, 6 * 5 * 17 / 72))
    assert run.skips.var().sum() == approx(6 * 5 * 17 / 72)
    assert run.comparison.verdict == "agree"


def test_two_jars(lesson):
    run = lesson("two-jars")
    assert run.one_white["jar"].pmf(0) == approx(1 / 3)
    assert run.three_in_six["jar"].pmf(0) == approx(135 / 455)
    whites = np.arange(25)
    odds = 0.5**whites * 1.5 ** (24 - whites)
    assert run.chance_of_a[24] == approx(odds / (1 + odds))
    assert run.comparison.verdict == "agree"


def test_monty_hall(lesson):
    run = lesson("monty-hall")
    assert run.terms["product"].sum() == approx(2 / 3)
    assert run.post["prize"].pmf([0, 1, 2]) == approx([2 / 3, 0, 1 / 3])
    assert run.games.mean() == approx(2 / 3, abs=4 * np.sqrt(2 / 9 / len(run.games)))
    assert run.slope == approx(-0.5, abs=0.05)
    assert run.by_doors == approx((run.doors - 1) / (run.doors * (run.doors - 2)))
    assert run.by_liking == approx(1 / (1 + run.likings))
    assert run.release == approx([2 / 3, 1, 1 / 3])
    assert run.comparison.verdict == "agree"


def test_independence(lesson):
    run = lesson("independence")
    # The copies differ when exactly one is flipped.
    copies = 1 - binary_entropy(2 * 0.1 * 0.9)
    assert run.xor_bits + run.copy_bits == approx([0, 1, copies, 0], abs=1e-12)
    words = [line.split(": ")[1].split()[0] for line in run.printed.splitlines()[:4]]
    assert words == ["independent", "dependent", "dependent", "independent"]
    assert run.tables["XOR, given z = 1"] == approx(np.array([[0, 0.5], [0.5, 0]]))
    assert run.tables["Copies, given z = 1"] == approx(np.outer([0.1, 0.9], [0.1, 0.9]))
    assert [each.verdict for each in run.comparisons.values()] == ["agree"] * 4


def test_naive_bayes(lesson):
    run = lesson("naive-bayes")
    pixels, labels = run.pixels[:1200], run.labels[:1200]
    shares = (np.bincount(labels) + 1) / 1210
    reference = CategoricalNB(alpha=1, min_categories=3, class_prior=shares)
    expected = reference.fit(pixels, labels).predict_proba(run.pixels[1200:])
    assert run.probabilities == approx(expected, rel=1e-9)
    assert run.accuracy == reference.score(run.pixels[1200:], run.labels[1200:])
    assert run.wrong_sums.min() < 0.5 and run.wrong_sums.max() > 2
    # Pixels that are missing count as if they had never been features.
    top = reference.fit(pixels[:, :32], labels).predict_proba(run.pixels[1200:1201, :32])[0]
    assert run.half_seen.pmf(np.arange(10)) == approx(top)
    assert (run.labels[1200], *np.argsort(-top)[:2]) == (7, 3, 7)
    assert run.comparison.verdict == "agree"


def test_probability_spaces(lesson):
    run = lesson("probability-spaces")
    first, second = run.printed.splitlines()[:2]
    assert first.endswith("is a sigma-field")
    assert second.endswith("lacks [{1, 3, 4}, {2, 3, 4}]")
    assert len(run.field) == 8
    assert (run.at_least_one, run.bound) == approx((671 / 1296, 4 / 6))
    assert run.partial_sums == approx(np.array([864, 648, 672, 671]) / 1296)
    assert run.by_rolls == approx(1 - (5 / 6) ** run.counts)
    assert run.comparison.verdict == "agree"


def test_entropy(lesson):
    run = lesson("entropy")
    assert run.entropy == approx(0.4689956)
    assert run.floor == approx(binary_entropy(run.biases))
    for rate in run.rates.values():
        assert np.all(rate > run.floor)
    # From a flat prior the gain is minus the posterior's differential entropy.
    posterior = stats.beta(1 + run.lengths // 10, 1 + run.lengths - run.lengths // 10)
    assert run.gains == approx(-posterior.entropy() / np.log(2), rel=1e-4)
    assert run.gains[-1] - run.gains[-2] == approx(1, abs=0.01)


def test_channel_capacity(lesson):
    run = lesson("channel-capacity")
    assert run.capacity == approx(
        {"symmetric": 1 - binary_entropy(0.1), "Z-channel": np.log2(1.25)}
    )
    assert round(run.capacity["symmetric"], 3) == 0.531
    assert run.best_input == approx({"symmetric": 0.5, "Z-channel": 0.4}, abs=1e-4)
    assert run.counted == approx(0.531, abs=0.02)
    assert run.rates["Gaussian input"] == approx(0.5 * np.log2(1 + run.powers))

    def two_levels(y):
        return special.entr((stats.norm.pdf(y, -1) + stats.norm.pdf(y, 1)) / 2)

    nats = integrate.quad(two_levels, -12, 12)[0] - stats.norm.entropy()
    assert run.rates["2 levels"][3] == approx(nats / np.log(2), abs=1e-4)
    assert (run.rates["2 levels"][-1], run.rates["4 levels"][-1]) == approx((1, 2), abs=1e-4)
    assert run.comparison.verdict == "agree"
