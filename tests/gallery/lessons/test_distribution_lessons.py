"""Lecture 3, against the textbook formulas written out here, SciPy and scikit-learn."""

from functools import reduce

import numpy as np
from pytest import approx
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels


def test_central_limit(lesson):
    run = lesson("central-limit")
    die = np.array([5, 2, 1, 1, 2, 3]) / 14
    assert run.totals[6].pmf(np.arange(6, 37)) == approx(reduce(np.convolve, [die] * 6))
    for n, count in run.counts.items():
        assert (count.mean(), count.var()) == approx((0.2 * n, 0.16 * n))
    k = np.arange(101)
    worst = np.abs(stats.binom.cdf(k, 100, 0.2) - stats.norm.cdf(k + 0.5, 20, 4)).max()
    assert run.errors[0.5][3] == approx(worst)
    for errors in run.errors.values():
        assert errors[-2] / errors[-1] == approx(2, rel=0.02)
    assert run.comparison.verdict == "agree"


def test_gaussian_mean(lesson):
    run = lesson("gaussian-mean")
    # Student's data have mean 1.58, and their squared deviations sum to 13.616.
    centre = 15.8 / 10.25
    known = stats.norm(centre, np.sqrt(13.616 / 9 / 10.25))
    scale = 1.5 + 13.616 / 2 + 0.25 * 10 / 10.25 * 1.58**2 / 2
    unknown = stats.t(12, centre, np.sqrt(scale / 6 / 10.25))
    patient = stats.t(12, centre, np.sqrt(scale / 6 * (1 + 1 / 10.25)))
    points = [0, 1, 2]
    assert run.known["mu"].cdf(points) == approx(known.cdf(points))
    assert run.unknown["mu"].cdf(points) == approx(unknown.cdf(points))
    assert run.unknown["variance"].mean() == approx(scale / 5)
    assert run.patient.cdf(points) == approx(patient.cdf(points))
    assert run.comparison.verdict == "agree"


def test_multivariate_gaussian(lesson):
    run = lesson("multivariate-gaussian")
    assert run.covariance == approx(np.array([[4, 1.2, 1.6], [1.2, 1, 0.75], [1.6, 0.75, 1]]))
    assert run.variances == approx(2.5 + np.array([-1, 1]) * np.hypot(1.5, 1.2))
    assert run.given_z.mean() == approx([1.6 * 1.5, 0.75 * 1.5])
    for covariance in (run.given_z.cov(), run.schur):
        assert covariance == approx(np.diag([1.44, 0.4375]), abs=1e-12)
    assert list(run.independent.values()) == [(True, False), (False, True), (False, False)]
    assert run.comparison.verdict == "agree"


def test_gaussian_process(lesson):
    run = lesson("gaussian-process")
    assert run.by_hand["f"].mean() == approx([0.605198], abs=1e-6)
    assert run.by_hand["f"].std() == approx([0.186955], abs=1e-6)
    for length_scale, post in run.fits.items():
        reference = GaussianProcessRegressor(kernels.RBF(length_scale, "fixed"), alpha=0.15**2)
        mean, sd = reference.fit(run.x[:, None], run.y).predict(run.grid[:, None], return_std=True)
        assert post["f"].mean() == approx(mean, abs=1e-6)
        assert post["f"].std() == approx(sd, abs=1e-6)
        assert post.log_evidence == approx(reference.log_marginal_likelihood_value_)
    assert max(run.fits, key=lambda scale: run.fits[scale].log_evidence) == 1.5
    assert run.comparison.verdict == "agree"


def test_beta_binomial(lesson):
    run = lesson("beta-binomial")
    for (a, b), belief in run.shapes.items():
        assert (belief.mean(), belief.var()) == approx(stats.beta(a, b).stats())
    assert str(run.post["p"]) == str(run.belief) == "Beta(2, 12)"
    estimates = run.estimates
    assert (estimates.ml["p"], estimates.map["p"], estimates.bayes["p"]) == approx(
        (0, 1 / 12, 1 / 7)
    )
    assert "Beta(1, 11): mean 1/12, evidence 1/11" in run.printed
    assert run.means == approx(10 / (20 + run.tails))
    assert run.comparison.verdict == "agree"


def test_dirichlet_multinomial(lesson):
    run = lesson("dirichlet-multinomial")
    expected = stats.dirichlet([728, 584, 138])
    assert run.moments["mean"].to_numpy() == approx(expected.mean())
    assert run.moments["variance"].to_numpy() == approx(expected.var())
    assert run.moments["mode"].to_numpy() == approx(np.array([727, 583, 137]) / 1447)
    assert run.lead.mean() == approx(144 / 1450, abs=3e-4)
    # Bush's share of the two candidates' votes is a Beta.
    behind = stats.binom(len(run.lead), stats.beta(728, 584).cdf(0.5))
    assert np.sum(run.lead < 0) <= behind.ppf(0.9999)
    assert run.comparison.verdict == "agree"


def test_poisson_rate(lesson):
    run = lesson("poisson-rate")
    assert str(run.post["rate"]) == str(run.from_totals["rate"]) == "Gamma(123, 201)"
    estimates = [
        each["rate"] for each in (run.estimates.ml, run.estimates.map, run.estimates.bayes)
    ]
    assert estimates == approx([122 / 200, 122 / 201, 123 / 201])
    predictive = stats.nbinom(123, 201 / 202)
    assert run.expected == approx(200 * predictive.pmf(np.arange(5)))
    assert run.bad_years == approx(200 * predictive.sf(3))
    assert run.comparison.verdict == "agree"


def test_poisson_process(lesson):
    run = lesson("poisson-process")
    for slots, count in run.binomials.items():
        assert (count.mean(), count.var()) == approx((3, 3 * (1 - 3 / slots)))
    # Le Cam's bound on the distance from the Poisson.
    assert 0 < run.gap < 3**2 / 1000
    assert (run.counts.mean(), run.counts.var()) == approx((3, 3), rel=0.1)
    assert (run.waits.mean(), run.waits.var()) == approx((1 / 3, 1 / 9), rel=0.1)
    assert str(run.from_waits) == str(run.from_count) == "Gamma(13, 1397)"
    assert run.comparison.verdict == "agree"


def test_gaussian_mixture(lesson):
    run = lesson("gaussian-mixture")
    # The fit never saw the species, so they are an independent check.
    species = [run.flowers[run.iris.target == k].mean(axis=0) for k in range(3)]
    for weights, means, _, shares in run.fits.values():
        assert weights == approx([1 / 3] * 3, abs=0.05)
        assert means[np.argsort(means[:, 2])] == approx(np.array(species), abs=0.1)
        assert shares.sum(axis=1) == approx(np.ones(150))
    assert min(run.matches.values()) >= 140
    assert (run.comparison.verdict, run.check.verdict) == ("unchecked", "agree")

    def cluster(points):
        """The log density of one component's points, with nu = 3, kappa = 0.008, sd = 0.27."""
        shape = 0.27**2 * (np.eye(len(points)) + 1 / 0.008) / 3
        return stats.multivariate_t(np.full(len(points), 3.76), shape, 3).logpdf(points)

    def labelling(ones):
        """The log density of the lengths and these labels, with weights ~ Beta(4, 4)."""
        chance = special.betaln(4 + ones.sum(), 4 + (~ones).sum()) - special.betaln(4, 4)
        return chance + cluster(lengths[ones]) + cluster(lengths[~ones])

    # One species stands apart, so nearly all the mass is in that labelling and its mirror image.
    # The rest comes from moving one of its flowers across, and such moves are nearly independent.
    lengths, apart = run.flowers[:, 2], run.iris.target == 0
    best = labelling(apart)
    moves = [labelling(apart & (np.arange(150) != flower)) - best for flower in range(50)]
    assert run.two.log_evidence == approx(np.log(2) + best + np.logaddexp(0, moves).sum(), abs=0.01)
    assert f"K = 1: {cluster(lengths):.2f}" in run.printed
    assert set(run.scores["held out"].nlargest(2).index) == {2, 3}
    assert run.scores["held out"].idxmax() < run.scores["fitted"].idxmax()
