"""The lessons that homework starts from, against sums written out here and published values."""

import numpy as np
from pytest import approx
from scipy import integrate, special, stats


def test_ab_test(lesson):
    run = lesson("ab-test")
    assert "P(B is better) = 0.952" in run.printed and run.low < 0 < run.high
    old, new = stats.beta(41, 961), stats.beta(57, 945)
    loss = integrate.quad(lambda p: new.cdf(p) * old.sf(p), 0, 0.2)[0]
    misses = run.losses.mean() - 1000 * np.array([loss + 16 / 1002, loss])
    assert np.all(abs(misses) < 3 * run.losses.standard_error() + 1e-4)
    assert run.comparison.verdict == "agree"


def test_logistic_regression(lesson):
    run = lesson("logistic-regression")
    level, slope = np.meshgrid(np.linspace(-7, 4, 201), np.linspace(-1.2975, 0.4975, 360))
    chance = special.expit(
        level[..., None] + slope[..., None] * (np.append(run.x, 31) - run.centre)
    )
    weights = stats.bernoulli.pmf(run.y, chance[..., :-1]).prod(axis=-1)
    weights *= stats.norm.pdf(level, 0, 2.5) * stats.norm.pdf(slope, 0, run.sd[1])
    assert run.risk.mean() == approx(np.average(chance[..., -1], weights=weights), abs=1e-3)
    assert run.colder_is_worse == approx(np.average(slope < 0, weights=weights), abs=2e-4)
    assert run.comparison.verdict == "agree"


def test_poisson_regression(lesson):
    from sklearn.linear_model import PoissonRegressor

    run = lesson("poisson-regression")
    rates = run.y.reshape(2, 5).sum(axis=1) / run.exposure.reshape(2, 5).sum(axis=1)
    assert rates[0] / rates[1] == approx(1.7, abs=0.05)
    # With 731 deaths and wide priors, the posterior lies about the maximum of the likelihood.
    for table, post in run.fits.values():
        best = PoissonRegressor(alpha=0, solver="newton-cholesky")
        best.fit(table, run.y / run.exposure, run.exposure)
        assert np.all(abs(post["slopes"].mean() - best.coef_) < 0.2 * post["slopes"].std())
    assert run.log_factor > 15 and run.comparison.verdict == "agree"


def test_hierarchical_binomial(lesson):
    run = lesson("hierarchical-binomial")
    mean, spread = np.meshgrid(np.linspace(0.07, 0.26, 61), np.linspace(0.02, 0.6, 61))
    a, b = mean / spread**2, (1 - mean) / spread**2
    logs = stats.betabinom.logpmf(run.successes, run.trials, a[..., None], b[..., None])
    weights = special.softmax(logs.sum(axis=-1) - spread**2 / 2)
    assert run.ours.mean() == approx(np.sum(weights * (a + 4) / (a + b + 14)), abs=1e-5)


def test_hidden_markov(lesson):
    run = lesson("hidden-markov")
    shown = run.emission[:, run.seen].T
    forward, backward = [run.start * shown[0]], [np.ones(2)]
    for ahead, behind in zip(shown[1:], shown[:0:-1], strict=True):
        forward.append(forward[-1] @ run.transition * ahead)
        backward.insert(0, run.transition @ (behind * backward[0]))
    total = forward[-1].sum()
    assert run.loaded == approx(np.multiply(forward, backward)[:, 1] / total)
    assert run.bits == approx(np.log2(total * 6.0**40))


def test_hamming_code(lesson):
    run = lesson("hamming-code")
    assert "The best guess is 1000" in run.printed
    assert np.sort(run.chances)[-4:] == approx(np.array([1, 1, 1, 9]) * run.chances.max() / 9)
    words = np.array([[int(bit) for bit in f"{word:07b}"] for word in range(128)])
    flips = (words[:, None] != words[:16, 3:] @ run.generator % 2).sum(axis=-1)
    arrivals = (0.1**flips * 0.9 ** (7 - flips)).mean(axis=1)
    noise = 7 * stats.entropy([0.1, 0.9], base=2)
    assert run.carried == approx(stats.entropy(arrivals, base=2) - noise)


def test_experiment_design(lesson):
    run = lesson("experiment-design")
    levels = (np.arange(20_000) + 0.5) / 20_000
    for prior, worth in (((2, 8), run.worth), ((1, 49), run.worth_if_rare)):
        share = stats.beta(*prior).ppf(levels)[:, None]
        for name, (tests, hit, right) in run.experiments.items():
            table = stats.binom.pmf(
                range(tests + 1), tests, share * hit + (1 - share) * (1 - right)
            )
            bits = stats.entropy(table.mean(0), base=2) - stats.entropy(table.T, base=2).mean()
            assert worth[name] == approx(bits, abs=2e-4)
    assert run.worth["rapid"] > run.worth["laboratory"]
    assert run.worth_if_rare["rapid"] < run.worth_if_rare["laboratory"]
