"""Posteriors with separate peaks: each gets its share of the draws, or there is a warning."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import closedform as cf
from closedform.sampling import SamplingWarning
from closedform.sampling.diagnostics import diagnose
from tests.closedform.sampling.runs import built, sampled


def draws_of(write, *arguments):
    tree = sampled(built(write, *arguments))
    assert "separate peaks weighted" in tree.attrs["method"]
    assert not diagnose(tree).problems
    return tree["posterior"]["x"].values.reshape(4000, -1).squeeze()


def assert_follows(draws, grid, log_density):
    """The draws' CDF is within 0.04 of the grid's, which 1,500 independent draws would be."""
    cdf = np.cumsum(special.softmax(log_density))
    assert stats.kstest(draws, lambda x: np.interp(x, grid, cdf)).statistic < 0.04


def distant(weights, centres, widths, datum):
    pm.Normal("y", pm.NormalMixture("x", weights, centres, widths), 1000, observed=datum)


def test_a_distant_hundredth_of_the_mass():
    x = draws_of(distant, [0.99, 0.01], [0, 1000], [1, 1], 500)
    # One draw more or less on the far peak moves the mean by 0.25 and the sd by 1.2.
    assert x.mean() == pytest.approx(10, abs=0.4)
    assert x.std() == pytest.approx(99.5, abs=1.5)


def test_a_peak_too_small_to_need_long_chains():
    x = draws_of(distant, [0.995, 0.005], [0, 1000], [1, 1], 500)
    assert abs(np.sum(x > 500) - 20) <= 2


def test_a_component_that_the_prior_would_never_draw():
    x = draws_of(distant, [1 - 1e-9, 1e-9], [0, 7000], [1, 1], 6400)
    odds = 1e-9 * np.exp((6400**2 - 600**2) / 2 / (1e6 + 1))
    assert np.mean(x > 3000) == pytest.approx(odds / (1 + odds), abs=0.01)


@pytest.mark.parametrize(("centre", "width"), [(30, 0.001), (30, 3), (5, 0.3), (1.5, 0.01)])
def test_peaks_of_other_widths_near_and_far(centre, width):
    model = built(distant, [0.7, 0.3], [0, centre], [1, width], 0)
    x = sampled(model, min_ess=2000)["posterior"]["x"].values.ravel()
    cdf = lambda x: 0.7 * stats.norm.cdf(x) + 0.3 * stats.norm.cdf(x, centre, width)  # noqa: E731
    assert stats.kstest(x, cdf).statistic < 0.04


def test_a_pointed_peak_beside_a_skewed_one():
    def write():
        parts = [pm.Laplace.dist(-60, 2), pm.Gumbel.dist(40, 0.5)]
        pm.Normal("y", pm.Mixture("x", [0.25, 0.75], parts), 1e6, observed=0)

    x = draws_of(write)
    # Laplace's approximation is 8% low for the Gumbel, and has no value at all for the other.
    assert np.mean(x < 0) == pytest.approx(0.25, abs=0.007)


def test_a_peak_that_the_data_raise_far_outside_the_prior():
    x = draws_of(lambda: pm.StudentT("y", 4, mu=pm.StudentT("x", 4), sigma=1.2, observed=300))
    grid = np.linspace(-100, 400, 100_001)
    assert_follows(x, grid, stats.t.logpdf(grid, 4) + stats.t.logpdf(300, 4, grid, 1.2))


def test_more_peaks_than_chains():
    x = draws_of(lambda: pm.Normal("y", pt.sin(pm.Normal("x", 1, 3)), 0.05, observed=0.3))
    grid = np.linspace(-20, 20, 100_001)
    assert_follows(
        x, grid, stats.norm.logpdf(grid, 1, 3) + stats.norm.logpdf(0.3, np.sin(grid), 0.05)
    )


def test_the_signs_of_several_coordinates():
    x = draws_of(
        lambda: pm.Normal("y", pm.Normal("x", 1, 4, shape=3) ** 2, 1, observed=[25, 16, 64])
    )
    grid = np.linspace(-12, 12, 20_001)
    for column, datum in zip(x.T, (25, 16, 64), strict=True):
        assert_follows(
            column, grid, stats.norm.logpdf(grid, 1, 4) + stats.norm.logpdf(datum, grid**2)
        )


def test_a_hole_is_not_taken_for_an_edge():
    def write():
        x = pm.Normal("x", 0.5, 1)
        pm.Potential("hole", pt.switch(abs(x) > 1, 0, -np.inf))

    # Chains diverge at the sides of the hole, which is said, but the shares are right.
    with pytest.warns(SamplingWarning, match="diverged"):
        tree = cf.sample(built(write), random_seed=1, progressbar=False)
    below, above = stats.norm.cdf(-1.5), stats.norm.sf(0.5)
    assert (tree["posterior"]["x"] < 0).mean() == pytest.approx(below / (below + above), abs=0.02)


def test_whole_turns_of_an_angle_are_one_peak():
    tree = sampled(built(lambda: pm.Normal("y", pm.VonMises("x", 0, 4), 1, observed=0.5)))
    assert "peaks" not in tree.attrs["method"]


@pytest.mark.parametrize("seed", [0, 1, 4])
@pytest.mark.parametrize("form", ["Dirichlet", "Beta"])
def test_a_relabelled_copy_of_a_peak_is_not_weighed_again(form, seed):
    data = np.random.default_rng(0).normal(np.repeat([0, -10, 0, 10], [8, 3, 3, 3]))[8:]
    with pm.Model() as model:
        w = pm.Dirichlet("w", [2, 2]) if form == "Dirichlet" else [p := pm.Beta("p", 2, 2), 1 - p]
        pm.NormalMixture("x", w, pm.Normal("means", 0, 10, shape=2), 1, observed=data)
    labellings = np.array(list(itertools.product([0, 1], repeat=len(data))))
    logs = [
        special.betaln(2 + z.sum(), 2 + len(z) - z.sum())
        + stats.multivariate_normal.logpdf(data, cov=np.eye(len(z)) + 100 * (z[:, None] == z))
        for z in labellings
    ]
    # A component that holds just the lowest three points has a mean of -10.8, with an sd of 0.58.
    alone = (labellings[:, 3:] != labellings[:, :1]).all(axis=1)
    tree = sampled(model, seed)
    assert "separate peaks weighted" in tree.attrs["method"]
    lowest = tree["posterior"]["means"].values.min(axis=-1)
    assert np.mean(lowest < -9.1) == pytest.approx(special.softmax(logs)[alone].sum(), abs=0.025)


def test_peaks_too_many_to_weigh_are_named():
    model = built(lambda: pm.Normal("y", pt.sin(pm.Normal("x", 1, 60)), 0.05, observed=0.3))
    with pytest.warns(SamplingWarning, match="separate peaks.*too many.*sample_smc"):
        tree = cf.sample(model, draws=200, random_seed=1, progressbar=False)
    assert "could not be weighed" in tree.attrs["problems"]


@pytest.mark.parametrize("step", [2.5, 3.0])
def test_a_peak_below_a_step_in_the_density_keeps_its_share(step):
    def write():
        x = pm.Normal("x")
        pm.Bernoulli("y", pm.math.switch(x > step, 0.9, 0.01), observed=[1, 1])

    below, above = stats.norm.cdf(step) * 0.01**2, stats.norm.sf(step) * 0.9**2
    x = sampled(built(write))["posterior"]["x"].values
    assert stats.binomtest(int((x <= step).sum()), x.size, below / (below + above)).pvalue > 1e-3


def test_an_interpolated_prior_with_two_peaks():
    grid = np.linspace(0, 10, 101)
    table = np.exp(-4 * (grid - 2) ** 2) + np.exp(-4 * (grid - 8) ** 2)
    tree = sampled(built(lambda: pm.Normal("y", pm.Interpolated("x", grid, table), 4, observed=3)))
    weights = table * stats.norm.pdf(3, grid, 4)
    share = weights[grid > 5].sum() / weights.sum()
    assert float((tree["posterior"]["x"] > 5).mean()) == pytest.approx(share, abs=0.02)
