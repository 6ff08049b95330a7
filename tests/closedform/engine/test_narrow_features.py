"""Jumps, spikes and holes that the graph announces, against SciPy's quadrature between them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import special, stats

import closedform as cf

normal = stats.norm.pdf


def gauss_rule(edges, cells=40):
    """Gauss-Legendre nodes and weights on equal cells between each pair of edges."""
    nodes, weights = special.roots_legendre(8)
    edges = np.unique(edges)
    fine = np.unique(np.linspace(edges[:-1], edges[1:], cells + 1))
    half = np.diff(fine)[:, None] / 2
    return (fine[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def around(centre, width):
    return centre + width * np.array([-1000, -100, -10, -1, 0, 1, 10, 100, 1000])


def assert_matches(posterior, density, **edges):
    rules = [gauss_rule(own, 40 // len(edges) ** 2) for own in edges.values()]
    grids = np.meshgrid(*(x for x, _ in rules), indexing="ij", sparse=True)
    mass = density(*grids)
    for weights in np.meshgrid(*(w for _, w in rules), indexing="ij", sparse=True):
        mass = mass * weights
    assert posterior.log_evidence == approx(np.log(mass.sum()), abs=1e-4)
    mass = mass / mass.sum()
    for (name, own), grid in zip(edges.items(), grids, strict=True):
        mean = (mass * grid).sum()
        sd = np.sqrt((mass * (grid - mean) ** 2).sum())
        assert (posterior[name].mean(), posterior[name].std()) == approx((mean, sd), abs=1e-4 * sd)
        cuts = np.unique(own)[1:-1][:12]
        below = [(mass * (grid < cut)).sum() for cut in cuts]
        assert posterior[name].cdf(cuts) == approx(below, abs=5e-4)


# Each is a log factor, written once for PyTensor and for NumPy, with the places where it acts.
FACTORS = {
    "window": (lambda m, x: 9.0 * ((x > 0.7311) & (x < 0.7312)), [0.7311, 0.7312]),
    "abs": (lambda m, x: m.where(abs(x - 1.234) < 1e-6, 14.0, 0.0), around(1.234, 1e-6)),
    "square": (lambda m, x: 12.0 * ((x + 0.417) ** 2 < 1e-10), around(-0.417, 1e-5)),
    "polynomial": (lambda m, x: 7.0 * (x * (x - 1.3) < -0.422499), [0.649, 0.651]),
    "far": (lambda m, x: 206.0 * (abs(2 * x - 40.2) < 1e-3), [20.0995, 20.1005]),
    "curved": (lambda m, x: 8.0 * (abs(m.exp(x) - 2.5) < 1e-3), np.log([2.499, 2.501])),
    "hole": (lambda m, x: m.where(abs(x - 0.3137) < 2e-3, -np.inf, 0.0), [0.3117, 0.3157]),
    "tent": (lambda m, x: m.maximum(0, 10 - abs(x - 0.577) * 1e5), around(0.577, 1e-4)),
    "floor": (lambda m, x: 8.0 * (abs(m.floor(x * 1e4) - 4321) < 0.5), [0.4321, 0.4322]),
    "stairs": (lambda m, x: -0.4 * m.floor(3 * x), np.arange(-24, 25) / 3),
    "bump": (lambda m, x: 10 * m.exp(-(((x - 0.8123) / 1e-4) ** 2)), around(0.8123, 1e-4)),
    "dip": (lambda m, x: -9 * m.exp(-(((x - 0.2123) / 1e-3) ** 2)), around(0.2123, 1e-3)),
    "lorentzian": (
        lambda m, x: m.log(1 + 1e5 / (1 + ((x - 1.618) / 1e-6) ** 2)),
        [*around(1.618, 1e-6), *around(1.618, 1e-3)],
    ),
    "steep steps": (
        lambda m, x: 4 * (m.tanh((x - 0.511) * 1e6) - m.tanh((x - 0.5113) * 1e6)),
        [*around(0.511, 1e-6), *around(0.5113, 1e-6)],
    ),
}


@pytest.mark.parametrize("name", FACTORS)
def test_a_potential_with_a_narrow_feature(name):
    factor, places = FACTORS[name]
    with pm.Model():
        pm.Potential("factor", factor(pt, pm.Normal("x")))
        posterior = cf.exact()
    assert_matches(posterior, lambda x: normal(x) * np.exp(factor(np, x)), x=[-9, *places, 9])


@pytest.mark.parametrize("name", ["window", "hole", "bump"])
def test_the_same_beside_a_correlated_unknown(name):
    factor, places = FACTORS[name]
    with pm.Model():
        a, x = pm.Logistic("a", 0, 0.4), pm.Normal("x")
        pm.Potential("factor", factor(pt, x))
        pm.Normal("y", a + x, 0.6, observed=0.5)
        posterior = cf.exact()

    def density(a, x):
        prior = stats.logistic.pdf(a, 0, 0.4) * normal(x) * np.exp(factor(np, x))
        return prior * normal(0.5, a + x, 0.6)

    assert_matches(posterior, density, a=[-8, -1, 0, 1, 8], x=[-7, -2, *places, 2, 7])


COMPONENTS = {
    "normal": (lambda: pm.Normal.dist(2.3456, 1e-5), stats.norm(2.3456, 1e-5)),
    "far normal": (lambda: pm.Normal.dist(23.456, 1e-3), stats.norm(23.456, 1e-3)),
    "gamma": (lambda: pm.Gamma.dist(1e7, 1e7 / 1.77), stats.gamma(1e7, 0, 1.77e-7)),
    "logistic": (lambda: pm.Logistic.dist(-0.731, 1e-5), stats.logistic(-0.731, 1e-5)),
    "uniform": (lambda: pm.Uniform.dist(1.1111, 1.1112), stats.uniform(1.1111, 1e-4)),
}


@pytest.mark.filterwarnings("ignore:No safe default transform")
@pytest.mark.parametrize("name", COMPONENTS)
def test_a_prior_with_a_narrow_component(name):
    build, law = COMPONENTS[name]
    with pm.Model():
        x = pm.Mixture("x", [0.98, 0.02], [pm.Normal.dist(), build()])
        pm.Cauchy("y", x, 30, observed=1)
        posterior = cf.exact()

    def density(x):
        return (0.98 * normal(x) + 0.02 * law.pdf(x)) * stats.cauchy.pdf(1, x, 30)

    places = [*around(law.mean(), law.std()), *law.ppf([1e-15, 1 - 1e-15])]
    assert_matches(posterior, density, x=[-9, *places, 9])


def test_a_narrow_component_chosen_by_an_indicator():
    with pm.Model():
        z = pm.Bernoulli("z", 0.1)
        x = pm.Logistic("x", pt.switch(z, 0.37 * 1.91, 0), pt.switch(z, 1e-6, 1))
        pm.Normal("y", x, 1, observed=1)
        posterior = cf.exact()
    x, weights = gauss_rule([-12, 12])
    slab, spike = 0.9 * weights @ (stats.logistic.pdf(x) * normal(1, x)), 0.1 * normal(1, 0.7067)
    assert posterior["z"].mean() == approx(spike / (spike + slab), abs=1e-5)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_likelihood_with_a_narrow_component(by_hand):
    data = np.random.default_rng(0).normal(1, 1, 25)
    with pm.Model():
        x = pm.Normal("x", 0, 3)
        if by_hand:
            wide, narrow = (pm.logp(pm.Normal.dist(2 * x, sd), data) for sd in (1.0, 1e-5))
            pm.Potential("y", pt.log(0.95 * pt.exp(wide) + 0.05 * pt.exp(narrow)))
        else:
            pm.NormalMixture("y", [0.95, 0.05], 2 * x, [1, 1e-5], observed=data)
        posterior = cf.exact()

    def density(x):
        fit = 0.95 * normal(data, 2 * x[:, None]) + 0.05 * normal(data, 2 * x[:, None], 1e-5)
        return normal(x, 0, 3) * fit.prod(axis=1)

    assert_matches(posterior, density, x=[-2, *data / 2 - 5e-5, *data / 2 + 5e-5, 3])


def test_a_narrow_bivariate_component():
    centre, narrow = np.array([0.83, -1.27]), 1e-8 * np.array([[1, 0.6], [0.6, 1]])
    with pm.Model():
        x = pm.Normal("x", shape=2)
        spike = pm.logp(pm.MvNormal.dist(centre, narrow), x)
        pm.Potential("factor", pt.logaddexp(0, spike))
        posterior = cf.exact()
    share = normal(centre).prod()
    assert posterior.log_evidence == approx(np.log1p(share), abs=1e-4)
    assert posterior["x"].mean() == approx(centre * share / (1 + share), abs=1e-4)


def test_a_small_box_that_no_line_through_the_peak_meets():
    with pm.Model():
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Potential("factor", 14.0 * ((a > 1.5) & (a < 1.502) & (b > -0.703) & (b < -0.7)))
        posterior = cf.exact()
    box = np.diff(special.ndtr([[1.5, 1.502], [-0.703, -0.7]])).prod() * np.expm1(14)
    assert posterior.log_evidence == approx(np.log1p(box), abs=1e-4)
    assert posterior["a"].mean() == approx(1.501 * box / (1 + box), abs=1e-4)


SLANTED = {
    "strip": lambda a, b: 10.0 * (abs(a - 0.7 * b - 0.31) < 1e-5),
    "ridge": lambda a, b: 10 * pt.exp(-(((a * b - 0.31) / 1e-5) ** 2)),
    "disc": lambda a, b: 18.0 * ((a - 1.3) ** 2 + (b - 0.7) ** 2 < 1e-7),
}


@pytest.mark.parametrize("name", SLANTED)
def test_a_narrow_feature_across_the_axes_is_refused(name):
    with pm.Model():
        pm.Potential("factor", SLANTED[name](pm.Normal("a"), pm.Normal("b")))
        with pytest.raises(cf.NoClosedForm, match="'a', 'b'"):
            cf.exact()


def test_data_that_leave_only_a_sliver():
    with pm.Model():
        x = pm.Normal("x", 0, 10)
        pm.Uniform("y", 3 * x - 0.5, 3 * x + 0.5, observed=[7.3, 6.30003, 6.9])
        x = cf.exact()["x"]
    assert x.support() == approx((6.8 / 3, 6.80003 / 3), abs=1e-12)
    assert x.std() == approx(1e-5 / np.sqrt(12), rel=1e-4)


def test_mass_beyond_a_gap_is_not_taken_for_an_edge():
    with pm.Model():
        x = pm.Normal("x")
        pm.Potential("factor", pt.switch((x < 0.5) | (abs(x - 1.777) < 0.004), 0, -np.inf))
        posterior = cf.exact()
    assert posterior["x"].support() == approx((-np.inf, 1.781))
    allowed = special.ndtr([0.5, 1.781]).sum() - special.ndtr(1.773)
    assert posterior.log_evidence == approx(np.log(allowed), abs=1e-6)


def test_both_ends_of_a_uniform_are_unknown():
    with pm.Model():
        low, high = pm.Normal("low", 0, 1), pm.Normal("high", 5, 1)
        pm.Uniform("y", low, high, observed=[1.2, 3.9, 2.5, 3.0])
        posterior = cf.exact()

    def density(low, high):
        return normal(low) * normal(high, 5) / (high - low) ** 4

    assert_matches(posterior, density, low=[-7, -1, 0, 1.2], high=[3.9, 5, 6, 12])
    x, weights = gauss_rule([-7, 1.2])
    at_edge = weights @ density(x, 3.9) / np.exp(posterior.log_evidence)
    assert posterior["high"].pdf([3.8, 3.9]) == approx([0, at_edge], rel=2e-3)


def test_a_density_that_turns_undefined_is_refused():
    with pm.Model():
        x = pm.Normal("x")
        pm.Potential("factor", pt.switch(abs(x - 0.4) < 1e-3, pt.sqrt(-x), 0))
        with pytest.raises(cf.NoClosedForm, match="undefined at values of 'x'"):
            cf.exact()


def test_draws_land_in_a_spike_as_often_as_they_should():
    with pm.Model():
        pm.Potential("factor", FACTORS["window"][0](pt, pm.Normal("x")))
        draws = cf.exact().draw(20_000, random_seed=0)["posterior"]["x"].values
    window = special.ndtr(0.7312) - special.ndtr(0.7311)
    share = window * np.exp(9) / (1 + window * np.expm1(9))
    hits = int(np.sum((draws > 0.7311) & (draws < 0.7312)))
    assert stats.binomtest(hits, draws.size, share).pvalue > 1e-3


def test_a_heavy_tail_far_below_the_peak_leaves_no_mean():
    with pm.Model():
        x = pm.HalfCauchy("x", 1)
        pm.Binomial("y", 400, x / (1 + x) / 2, observed=40)
        x = cf.exact()["x"]
    assert np.isnan(x.mean()) and x.median() == approx(0.25, abs=0.01)


@pytest.mark.parametrize(("shape", "limit"), [(0.5, np.inf), (1, 2), (2, 0)])
def test_the_density_at_an_end_is_its_limit(shape, limit):
    with pm.Model():
        pm.Potential("factor", -pm.Gamma("x", shape, 1))
        assert cf.exact()["x"].pdf([-1, 0]) == approx([0, limit])


def test_a_switchpoint_in_continuous_time():
    counts = np.random.default_rng(0).poisson(np.where(np.arange(40) < 15, 3, 1))
    with pm.Model():
        early = np.arange(40) < pm.Uniform("x", 0, 40)
        rate = pt.switch(early, pm.Exponential("a", 1), pm.Exponential("b", 1))
        pm.Poisson("y", rate, observed=counts)
        x = cf.exact()["x"]

    def log_marginal(y):
        return special.gammaln(1 + y.sum()) - (1 + y.sum()) * np.log(1 + len(y))

    days = special.softmax([sum(map(log_marginal, np.split(counts, [k]))) for k in range(1, 41)])
    assert x.mean() == approx(days @ (np.arange(40) + 0.5), abs=1e-4)


def test_a_window_on_every_crest_of_a_wave():
    with pm.Model():
        pm.Potential("factor", 10.0 * (pt.sin(3 * pm.Uniform("x", 0, 100)) > 1 - 1e-8))
        posterior = cf.exact()
    share = 48 * 2 * np.arccos(1 - 1e-8) / 300
    assert posterior.log_evidence == approx(np.log1p(share * np.expm1(10)), abs=1e-5)


@pytest.mark.parametrize(("weight", "mu", "sigma"), [(1e-12, 0, 1e8), (1e-17, 1e10, 1)])
def test_a_rare_component_that_only_the_variance_feels(weight, mu, sigma):
    with pm.Model():
        x = pm.NormalMixture("x", [1 - weight, weight], [0, mu], [1, sigma])
        pm.Potential("factor", 0 * x)
        assert cf.exact()["x"].var() == approx(1 + weight * (mu**2 + sigma**2), rel=1e-4)


def test_an_edge_that_the_graph_does_not_prove_is_not_reported():
    with pm.Model():
        x = pm.Normal("x")
        # The density is zero above 0.5 only because the exponential underflows.
        pm.Potential("factor", pt.log(pt.switch(x < 0.5, 1, pt.exp(-2000 - x**2)) + 0 * pt.sin(x)))
        x = cf.exact()["x"]
    assert x.support() == (-np.inf, np.inf)
    assert x.mean() == approx(stats.truncnorm.mean(-np.inf, 0.5), abs=1e-5)


def test_an_edge_beside_discrete_and_conjugate_unknowns():
    with pm.Model():
        x, z = pm.Normal("x", 0, 3), pm.Categorical("z", [0.2, 0.8])
        pm.Uniform("y", 0, x, observed=[0.4, 1.5])
        pm.Poisson("w", pm.Gamma("rate", 2, 1) * pt.as_tensor([1.0, 2.0])[z] * abs(x), observed=3)
        assert cf.exact()["x"].support() == approx((1.5, np.inf))


def test_a_step_of_fifty_nats_under_a_flat_prior():
    with pm.Model():
        a = pm.Uniform("a", 0, 1)
        weights = np.array([10, 5, 5, 2, 0.5, 5, 0.8, 1])
        y = np.array([-2.6, -1.94, 1.44, 0.45, -2.38, -0.22, 1.0, 3.4])
        pm.Normal("y", -0.5, tau=pm.math.switch(a < 0.613, 2, 0.8) * weights, observed=y)
        assert cf.exact()["a"].mean() == pytest.approx((0.613 + 1) / 2, abs=1e-5)


def test_a_prediction_that_has_a_window_of_its_own():
    with pm.Model():
        p = pm.Beta("p", 3, 4)
        pm.Binomial("y", 5, p, observed=2)
        pm.Normal("later", pm.math.switch((p > 0.413) & (p < 0.437), 10, 0), 0.1)
        later = cf.exact()["later"]
    truth = 10 * np.diff(stats.beta.cdf([0.413, 0.437], 5, 7))[0]
    assert abs(later.mean() - truth) < 4 * later.standard_error() < 0.1


def test_a_function_that_has_a_window_of_its_own():
    with pm.Model():
        p, x = pm.Beta("p", 1, 2), pm.Normal("x")
        pm.Binomial("y", 3, p, observed=1)
        pm.Normal("z", x, 1, observed=0)
        function = cf.exact()[pt.exp(x) * pt.switch((p > 0.413) & (p < 0.437), 5, 1)]
    truth = np.exp(1 / 4) * (1 + 4 * np.diff(stats.beta.cdf([0.413, 0.437], 2, 4))[0])
    assert abs(function.mean() - truth) < 4 * function.standard_error() < 0.03


def test_quantiles_of_a_posterior_about_as_narrow_as_rounding():
    with pm.Model():
        pm.Normal("x", 1e9, pt.switch(pm.Bernoulli("wide", 0.5), 3e-8, 2e-8))
        found = cf.exact(audit=False)["x"]
    assert found.ppf([1e-6, 0.055, 0.5, 0.945]) - 1e9 == approx(0, abs=1e-6)
