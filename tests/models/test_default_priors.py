"""Priors that were left out, wholly or in part, do not distort the answer."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import closedform as cf
from closedform.checks import InputError
from models.beta_binomial import beta_binomial
from models.change_point import change_point
from models.eight_schools import EFFECTS, ERRORS, eight_schools
from models.gaussian_mean import gaussian_mean
from models.gaussian_mixture import gaussian_mixture
from models.gaussian_process import gaussian_process
from models.linear_regression import linear_regression
from models.poisson_rate import poisson_rate
from models.waiting_times import waiting_times

ENDS = [0.055, 0.945]
X, Y = np.array([-0.129, 1.366, -0.665, 0.352]), np.array([0.869, 3.601, 0.310, 1.808])
NEAR_THOUSAND = 1000 + np.random.default_rng(0).normal(size=20)


def test_a_mean_gets_students_interval():
    post = cf.exact(gaussian_mean(Y))
    assert post["mu"].ppf(ENDS) == approx(stats.t(3, Y.mean(), stats.sem(Y)).ppf(ENDS))
    assert post["variance"].ppf(ENDS) == approx(3 * Y.var(ddof=1) / stats.chi2(3).isf(ENDS))
    assert cf.exact(gaussian_mean(Y, sigma=3))["mu"].std() == approx(1.5)


def test_a_line_gets_the_intervals_of_least_squares():
    post, line = cf.exact(linear_regression(X, Y)), stats.linregress(X, Y)
    t = stats.t(2).ppf(ENDS)
    assert post["slopes"][0].ppf(ENDS) == approx(line.slope + t * line.stderr)
    assert post["intercept"].ppf(ENDS) == approx(line.intercept + t * line.intercept_stderr)
    assert post.error == 0


@pytest.mark.parametrize(("rows", "predictors"), [(5, 1), (10, 5), (20, 15)])
def test_default_intervals_cover_89_percent(rows, predictors):
    """Of 20,000 simulated data sets, 100 are fitted, stratified by how unlucky their noise is."""
    rng = np.random.default_rng(0)
    x, slopes = rng.normal(size=(rows, predictors)), rng.normal(size=predictors)
    noise = rng.normal(size=(rows, 20_000))
    errors, squares, *_ = np.linalg.lstsq(np.column_stack([x, np.ones(rows)]), noise)
    covered = []
    for chosen in np.argsort(errors[0] ** 2 / squares)[100::200]:
        y = 1 + x @ slopes + noise[:, chosen]
        low, high = cf.exact(linear_regression(x, y))["slopes"][0].ppf(ENDS)
        covered.append(low < slopes[0] < high)
    assert 0.87 <= np.mean(covered) <= 0.91


@pytest.mark.parametrize(
    "build",
    [
        lambda: gaussian_mean(NEAR_THOUSAND[:6]),
        lambda: linear_regression(X, Y),
        lambda: linear_regression(1.7e9 + np.arange(20), NEAR_THOUSAND - 1000),
        lambda: eight_schools(EFFECTS, np.array(ERRORS) / 1e4),
    ],
    ids=["a mean", "four points", "Unix seconds", "tiny errors"],
)
def test_the_sampler_agrees_under_the_defaults(build):
    assert cf.compare(build(), random_seed=1, progressbar=False).verdict == "agree"


@pytest.mark.parametrize("sds", [(1, 1), (0.05, 5)])
def test_a_mixture_keeps_the_variances_of_far_clusters(sds):
    rng = np.random.default_rng(0)
    clusters = [rng.normal(0, sds[0], 40), rng.normal(1000, sds[1], 40)]
    model = gaussian_mixture(np.concatenate(clusters), components=2)
    draws = cf.sample(model, random_seed=1, progressbar=False).posterior.mean(["chain", "draw"])
    variances = draws["covariances"].values.ravel()[np.argsort(draws["means"].values.ravel())]
    assert variances == approx([cluster.var(ddof=1) for cluster in clusters], rel=0.1)


@pytest.mark.parametrize("given", [{"prior_mean": 0}, {"prior_mean": 0, "shape": 2}, {"shape": 50}])
def test_half_a_prior_leaves_the_variance_alone(given):
    for model in (
        gaussian_mean(NEAR_THOUSAND, **given),
        linear_regression(range(20), NEAR_THOUSAND, **given),
    ):
        median = cf.exact(model)["variance"].ppf(0.5)
        assert median == approx(NEAR_THOUSAND.var(ddof=1), rel=0.15)


def test_half_a_prior_leaves_the_estimate_alone():
    assert cf.exact(poisson_rate([3, 1, 4], shape=50))["rate"].mean() == approx(8 / 3)
    assert cf.exact(waiting_times([3, 1, 4], shape=50))["rate"].mean() == approx(3 / 8)
    assert cf.exact(gaussian_mean([1000], sigma=1, prior_mean=0))["mu"].mean() == approx(1000)
    groups = cf.exact(eight_schools(NEAR_THOUSAND[:8], 1, prior_mean=0))
    assert groups["mu"].mean() == approx(NEAR_THOUSAND[:8].mean(), abs=0.01)


@pytest.mark.parametrize(
    ("factory", "data", "given", "remedy"),
    [
        (poisson_rate, [[3, 1, 4]], {"rate": 50}, {"shape": 1}),
        (waiting_times, [[3, 1, 4]], {"rate": 500}, {"shape": 1}),
        (change_point, [[3, 1, 4]], {"rate": 50}, {"shape": 1}),
        (gaussian_mean, [NEAR_THOUSAND], {"scale": 1000}, {"shape": 1}),
        (linear_regression, [range(20), NEAR_THOUSAND], {"prior_scale": 1}, {"prior_mean": 0}),
    ],
)
def test_a_default_that_would_contradict_the_data_is_asked_for(factory, data, given, remedy):
    with pytest.raises(InputError, match=f"contradicts the data.*give {next(iter(remedy))}"):
        factory(*data, **given)
    assert factory(*data, **given, **remedy).free_RVs


@pytest.mark.parametrize(
    ("factory", "data", "message", "remedy"),
    [
        (gaussian_mean, [[3]], "no spread.*give sigma or scale", {"scale": 1}),
        (
            linear_regression,
            [[1, 2], [3, 5]],
            "too few rows.*2, and the least is 3",
            {"prior_scale": 1, "scale": 1},
        ),
        (linear_regression, [[0.1, 0.2, 0.7], [0.3, 0.6, 2.1]], "fitted exactly", {"scale": 1}),
        (linear_regression, [{"a": X, "b": [2] * 4}, Y], "a column, b, that", {"prior_scale": 99}),
        (
            linear_regression,
            [{"a": X, "b": 3 * X + 1}, Y],
            "the other columns",
            {"prior_scale": 99},
        ),
    ],
)
def test_an_improper_posterior_is_refused_with_a_remedy(factory, data, message, remedy):
    with pytest.raises(InputError, match=message):
        factory(*data)
    assert np.isfinite(cf.exact(factory(*data, **remedy))["variance"].ppf(0.5))


@pytest.mark.parametrize(
    ("factory", "data", "prior"),
    [
        (poisson_rate, [[3, 1, 4]], {"rate": 1}),
        (waiting_times, [[3, 1, 4]], {"rate": 1}),
        (change_point, [[3, 1, 4]], {"rate": 1}),
        (gaussian_mean, [Y], {"prior_mean": 0, "kappa": 1, "scale": 1}),
        (linear_regression, [X, Y], {"prior_scale": 20, "scale": 0.1}),
        (eight_schools, [Y, 1], {"prior_mean": 0, "prior_sd": 5, "tau_scale": 5}),
        (gaussian_mixture, [Y], {"prior_mean": 0, "component_sd": 1, "kappa": 1}),
        (gaussian_process, [X, Y], {"length_scale": 1, "amplitude": 1, "noise": 1, "mean": 0}),
    ],
)
def test_there_is_an_evidence_only_once_the_whole_prior_is_given(factory, data, prior):
    assert factory(*data, **prior).no_evidence is None
    for name in prior:
        rest = {other: value for other, value in prior.items() if other != name}
        assert factory(*data, **rest).no_evidence.endswith(f"; give {name}")


def test_a_constant_default_has_an_evidence():
    assert not hasattr(beta_binomial(3, 10), "no_evidence")


def test_the_library_gives_no_evidence_under_a_prior_taken_from_the_data():
    model = poisson_rate([3, 1, 4])
    posterior = cf.exact(model, audit=True)
    assert posterior.log_evidence is None
    assert "taken from the data" in str(posterior) and "taken from the data" in posterior.explain()
    with pytest.raises(ValueError, match="taken from the data"):
        cf.evidence(model)
