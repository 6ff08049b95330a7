"""Mixtures: starts, labels, responsibilities and the choice of K."""

import itertools
import json

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import closedform as cf
from benchmarks import calibrate_mixture
from closedform.sampling.density import Density
from closedform.sampling.diagnostics import diagnose
from closedform.sampling.mixtures import mixture_evidence, responsibilities
from closedform.sampling.nuts.starts import Starts
from closedform.sampling.nuts.target import Target
from closedform.sampling.relabel.labels import exchangeable, find_symmetry
from models.gaussian_mixture import gaussian_mixture
from tests.closedform.sampling.runs import assert_agrees, built, sampled

WEIGHTS = np.array([0.5, 0.3, 0.2])
MEANS = np.array([[-6.0, 0], [0, 5], [6, -1]])
COVARIANCES = np.array([[[1, 0.6], [0.6, 1]], [[0.6, 0], [0, 2]], [[2, -0.8], [-0.8, 1]]])
DATA = np.array([-3.2, -2.5, -2.9, 3.1, 2.4, 3.3, 2.8])


def clusters(count, size, seed=0):
    generator = np.random.default_rng(seed)
    labels = generator.choice(count, size, p=WEIGHTS[:count] / WEIGHTS[:count].sum())
    points = [generator.multivariate_normal(MEANS[k], COVARIANCES[k]) for k in labels]
    return np.array(points), labels


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_recovers_the_generating_parameters_on_any_scale(unit):
    points, labels = clusters(3, 400)
    model = gaussian_mixture((points + 1000) * unit, components=3)
    tree = sampled(model, draws=500, chains=2)
    truths = {
        "weights": WEIGHTS,
        "means": (MEANS + 1000) * unit,
        "covariances": COVARIANCES * unit**2,
    }
    for name, truth in truths.items():
        draws = tree["posterior"][name]
        errors = (draws.mean(("chain", "draw")) - truth) / draws.std(("chain", "draw"))
        assert abs(errors).max() < 3.5, name
    assert json.loads(tree.attrs["exchangeable"]) == dict.fromkeys([*truths, "precisions"], 0)
    shares = responsibilities(model, tree)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert np.mean(shares.argmax(axis=1) == labels) > 0.98


@pytest.mark.parametrize("count", [2, 3])
def test_converges_on_twenty_seeds_of_twenty(count):
    def r_hat(seed):
        generator = np.random.default_rng(seed)
        data = generator.normal(np.repeat(8 * np.arange(count), [40, 30, 20][:count]))
        with pm.Model() as model:
            weights = pm.Dirichlet("weights", np.ones(count))
            means, sds = (
                pm.Normal("means", 0, 10, shape=count),
                pm.HalfNormal("sds", 2, shape=count),
            )
            pm.NormalMixture("x", weights, means, sds, observed=data)
        return diagnose(sampled(model, seed)).r_hat

    assert max(map(r_hat, range(20))) < 1.01


def summed_labels(prior_means=0):
    means = pm.Normal("means", prior_means, 10, shape=2)
    pm.NormalMixture("x", pm.Dirichlet("w", [2, 2]), means, 1, observed=DATA)


def explicit_labels():
    labels = pm.Categorical("labels", pm.Dirichlet("w", [2, 2]), shape=len(DATA))
    pm.Normal("x", pm.Normal("means", 0, 10, shape=2)[labels], 1, observed=DATA)


def a_variable_each():
    p = pm.Beta("p", 2, 2)
    components = [pm.Normal.dist(pm.Normal(f"mu{k}", 0, 10), 1) for k in range(2)]
    pm.Mixture("x", pt.stack([p, 1 - p]), components, observed=DATA)


def ordered_means():
    ordered = pm.distributions.transforms.ordered
    means = pm.Normal("means", 0, 10, shape=2, transform=ordered, initval=[-1, 1])
    pm.NormalMixture("x", [0.5, 0.5], means, 1, observed=DATA)


def uneven_weights():
    pm.NormalMixture("x", [0.4, 0.6], pm.Normal("means", 0, 10, shape=2), 1, observed=DATA)


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (summed_labels, {"means": 0, "w": 0}),
        (explicit_labels, {"means": 0, "w": 0, "labels": None}),
        (a_variable_each, {"p": None, "mu0": None, "mu1": None}),
        (lambda: summed_labels([-0.01, 0.01]), {}),
        (ordered_means, {}),
        (uneven_weights, {}),
        (lambda: pm.Normal("x", shape=2), {}),
    ],
)
def test_exchangeable(write, expected):
    assert exchangeable(built(write)) == expected


@pytest.mark.parametrize("write", [summed_labels, explicit_labels])
def test_a_small_mixture_agrees_with_the_exact_answer(write):
    tree = assert_agrees(built(write), "labels aligned")
    np.testing.assert_allclose(
        tree["posterior"]["means"].mean(("chain", "draw")), [-2.86, 2.89], atol=0.1
    )


def test_a_variable_for_each_component_is_aligned():
    means = sampled(built(a_variable_each))["posterior"].mean()
    np.testing.assert_allclose(
        [means["mu0"], means["mu1"], means["p"]], [-2.86, 2.89, 5 / 11], atol=0.06
    )


def test_the_factory_agrees_with_the_exact_answer():
    assert_agrees(gaussian_mixture(clusters(2, 8)[0], components=2), "labels aligned")


@pytest.mark.parametrize("seed", [2, 4])
def test_rounding_at_a_singular_matrix_is_not_taken_for_a_peak(seed):
    density = Density(gaussian_mixture(clusters(2, 80)[0], components=3))
    target = Target(density, {}, print)
    peaks = Starts(target, find_symmetry(density), np.random.default_rng(seed)).peaks
    centres = np.array([peak.top.centre for peak in peaks])
    by_pymc = density.audit.log_density(target.continuous(centres)) + target.log_jacobian(centres)
    np.testing.assert_allclose([peak.top.logp for peak in peaks], by_pymc, atol=1e-4)


def summed_over_labellings(data, count):
    """The evidence for Normal(0, 10) means, unit noise and Dirichlet(2) weights."""
    terms = []
    for labels in map(np.array, itertools.product(range(count), repeat=len(data))):
        sizes = np.bincount(labels, minlength=count)
        prior = special.gammaln(2 + sizes).sum() + special.gammaln(2 * count)
        covariance = np.eye(len(data)) + 100 * (labels[:, None] == labels)
        terms.append(prior + stats.multivariate_normal.logpdf(data, cov=covariance))
    return special.logsumexp(terms) - special.gammaln(2 * count + len(data))


@pytest.mark.parametrize(
    ("data", "count"),
    [
        ([-8.2, -7.5, 7.9, 8.4], 2),
        ([0.1, -0.3, 0.4], 2),
        ([-9.2, -8.5, 0.3, -0.2, 8.6, 9.1], 3),
        ([-6.2, -5.5, -6.4, 5.9, 6.4], 3),
    ],
    ids=["apart", "overlapping", "three", "a spare component"],
)
def test_evidence_counts_every_labelling_once(data, count):
    with pm.Model() as model:
        weights = pm.Dirichlet("w", np.full(count, 2))
        pm.NormalMixture("x", weights, pm.Normal("means", 0, 10, shape=count), 1, observed=data)
    evidence = mixture_evidence(model, random_seed=1)
    assert evidence.error < 0.05
    assert evidence.log == pytest.approx(
        summed_over_labellings(data, count), abs=4 * evidence.error
    )


def test_evidence_of_the_factory_is_the_exact_one_and_chooses_the_components():
    points = clusters(2, 10)[0]
    priors = {"prior_mean": 0, "component_sd": 1, "kappa": 0.01}
    models = [gaussian_mixture(points, components=count, **priors) for count in (1, 2)]
    evidences = [mixture_evidence(model, random_seed=1) for model in models]
    for model, found in zip(models, evidences, strict=True):
        assert found.log == pytest.approx(cf.exact(model).log_evidence, abs=4 * found.error)
    assert evidences[1].log > evidences[0].log


def test_evidence_is_right_from_draws_that_all_missed_a_peak():
    """Two components for three clusters: the middle one joins the left or the right."""
    data = np.array([-10.2, -9.6, -0.3, 0.4, 9.7, 10.1])
    with pm.Model() as model:
        weights = pm.Dirichlet("w", np.full(2, 2))
        pm.NormalMixture("x", weights, pm.Normal("means", 0, 10, shape=2), 1, observed=data)
    generator = np.random.default_rng(0)
    one_peak = {
        "w": generator.dirichlet([6, 4], (4, 1000)),
        "means": generator.normal([-4.91, 9.85], [0.5, 0.7], (4, 1000, 2)),
    }
    evidence = mixture_evidence(model, az.from_dict({"posterior": one_peak}), random_seed=1)
    assert evidence.error < 0.05
    assert evidence.log == pytest.approx(summed_over_labellings(data, 2), abs=4 * evidence.error)


def test_poor_draws_give_no_evidence():
    model = built(summed_labels)
    tree = sampled(model)
    apart, unweighed = tree.copy(deep=True), tree.copy(deep=True)
    apart["posterior"]["means"].values[0] += 1
    with pytest.raises(ValueError, match="reliably: the chains disagree"):
        mixture_evidence(model, apart, random_seed=1)
    unweighed.attrs.update(peaks_weighed=0, problems="there are 40 peaks")
    with pytest.raises(ValueError, match="reliably: there are 40 peaks"):
        mixture_evidence(model, unweighed, random_seed=1)


def test_evidence_refuses_an_ordered_prior():
    with pytest.raises(ValueError, match="'means' must be continuous"):
        mixture_evidence(built(ordered_means))


def test_quick_simulation_based_calibration():
    places, _ = calibrate_mixture.calibrate(runs=10)
    assert min(map(calibrate_mixture.p_value, places.values())) > 0.001


def test_calibration_notices_draws_that_are_too_narrow():
    truths = np.random.default_rng(0).normal(size=300)
    assert calibrate_mixture.p_value(stats.norm.cdf(truths, scale=0.7)) < 0.001
