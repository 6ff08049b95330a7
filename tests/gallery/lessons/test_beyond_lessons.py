"""The project lessons, against least squares and sums written out here."""

import numpy as np
from pytest import approx
from scipy import integrate, special, stats


def test_linear_regression(lesson):
    run = lesson("linear-regression")
    line = stats.linregress(run.patients["bmi"], run.progress)
    assert run.post["slopes"].mean() == approx([line.slope])
    assert run.post["slopes"].std() == approx([line.stderr * stats.t(440).std()])
    assert run.post["intercept"].mean() == approx(line.intercept)
    bmi = run.patients["bmi"]
    assert run.correlation == approx(-bmi.mean() / np.sqrt(np.mean(bmi**2)), abs=0.003)
    assert list(run.ranking.index) == ["bmi + bp", "bmi + bp + age", "bmi"]
    assert run.comparison.verdict == "agree"


def test_change_point(lesson):
    run = lesson("change-point")
    assert (len(run.DISASTERS), sum(run.DISASTERS)) == (112, 191)

    def log_weight(events, years):
        return np.log(0.5) + special.gammaln(1 + events) - (1 + events) * np.log(0.5 + years)

    before, years = np.cumsum(run.DISASTERS)[:-1], np.arange(1, 112)
    logs = log_weight(before, years) + log_weight(191 - before, 112 - years)
    weights = special.softmax(logs)
    assert run.year.pmf(1851 + years) == approx(weights, abs=1e-11)
    assert run.post["early_rate"].mean() == approx(weights @ ((1 + before) / (0.5 + years)))
    evidence = run.ranking["log_evidence"]
    log_factor = special.logsumexp(logs) - np.log(111) - log_weight(191, 112)
    assert evidence["one change"] - evidence["steady"] == approx(log_factor)
    assert run.comparison.verdict == "agree"


def test_eight_schools(lesson):
    run = lesson("eight-schools")
    effects, errors = np.array(run.EFFECTS), np.array(run.ERRORS)

    def weighted(tau):
        """The density of tau, times 1, tau and each school's mean given tau."""
        prior = 25 + tau**2 * np.eye(8)
        covariance = prior + np.diag(errors**2)
        density = stats.multivariate_normal(cov=covariance).pdf(effects) / (1 + (tau / 5) ** 2)
        return 1e14 * density * np.r_[1, tau, prior @ np.linalg.solve(covariance, effects)]

    total, tau, *theta = integrate.quad_vec(weighted, 0, 1000)[0]
    assert run.post["tau"].mean() == approx(tau / total, abs=1e-3)
    assert run.theta.mean() == approx(np.array(theta) / total, abs=1e-3)
    assert run.comparison.verdict == "agree"


def test_when_mcmc_fails(lesson):
    run = lesson("when-mcmc-fails")
    for name in ("XOR", "Tiny prior", "Mixture"):
        assert run.plain[name].verdict in ("inconclusive", "disagree")
    assert [each.verdict for each in run.careful.values()] == ["agree"] * 3

    assert run.plain["XOR"].posterior["x"].mean() == approx(0.5)
    assert np.all(np.ptp(run.plain["XOR"].draws["posterior"]["x"].values, axis=1) == 0)
    assert run.plain["Tiny prior"].posterior["p"].std() == approx(stats.beta(0.01, 10.01).std())
    assert run.plain["Tiny prior"].diagnostics.divergent_share > 0.05
    # By symmetry each explanation has half the mass, and no chain sees both.
    assert np.mean(run.exact < -6) == approx(0.5, abs=0.06)
    assert all(abs(share - 0.5) > 0.45 for share in np.mean(run.lower < -6, axis=1))
