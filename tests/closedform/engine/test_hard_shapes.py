"""Posteriors on which importance sampling can fail unseen: each is right, or is refused."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import special, stats

import closedform as cf
from benchmarks.errors import layers, shapes
from benchmarks.errors.truth import errors
from tests.closedform.engine.test_many_scalars import (
    assert_evidence,
    assert_moments,
    weighted_moments,
)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        *product(shapes.SHAPES + layers.LAYERS, [4]),
        (shapes.funnel, 14),
        (shapes.peaks, 8),
        (shapes.peaks, 20),
        (layers.groups, 12),
    ],
)
def test_the_stated_error_is_honest(shape, size):
    true, stated = errors(shape, size, seed=size - 4)
    assert true <= 3 * stated <= 0.005


def test_a_narrow_far_peak_of_a_discrete_state_is_found():
    centres, sds = np.array([[0, 0, 0, 0], [31, -17, 8, 44]]), np.array([1, 0.01])
    with pm.Model():
        z = pm.Bernoulli("z", 0.3)
        pm.Logistic("x", pt.as_tensor(centres)[z], pt.as_tensor(sds)[z], shape=4)
        pm.Potential("tie", pt.tanh(pm.modelcontext(None)["x"].sum()) * 1e-12)
        post = cf.exact()
    variance = np.pi**2 / 3 * (sds**2 @ [0.7, 0.3]) + 0.21 * centres[1] ** 2
    assert_moments(post, "x", 0.3 * centres[1], np.sqrt(variance))
    assert post["z"].pmf(1) == approx(0.3, abs=3 * post.error)
    assert post["x"][0].cdf(15) == approx(0.7, abs=0.005)


CENTRE = np.array([2.0, -1, 1.5, 0.5])
# A region of four standard Normals, and its prior probability.
REGIONS = {
    "ball": (
        lambda x: ((x - CENTRE) ** 2).sum() < 0.05**2,
        stats.ncx2.cdf(0.05**2, 4, CENTRE @ CENTRE),
    ),
    "strip": (lambda x: abs(x.sum() - 1) < 1e-5, 2e-5 * stats.norm.pdf(1, 0, 2)),
    "box": (
        lambda x: pt.all((x > CENTRE) & (x < CENTRE + 0.01)),
        np.prod(special.ndtr(CENTRE + 0.01) - special.ndtr(CENTRE)),
    ),
}


@pytest.mark.parametrize("name", REGIONS)
def test_a_tiny_region_with_half_of_the_mass_is_counted_or_refused(name):
    contains, probability = REGIONS[name]
    with pm.Model():
        pm.Potential("region", np.log1p(1 / probability) * contains(pm.Normal("x", shape=4)))
        try:
            post = cf.exact()
        except cf.NoClosedForm as refusal:
            reason = refusal.reason
        else:
            return assert_evidence(post, np.log(2))
    assert "'x'" in reason


def test_every_change_of_sign_is_counted():
    line = np.linspace(-6, 6, 4001)
    with pm.Model():
        x = pm.Normal("x", 0.3, 1, shape=4)
        pm.Normal("y", x**2, 0.5, observed=np.full(4, 4.0))
        pm.Potential("tie", pt.tanh(x.sum()) * 1e-12)
        post = cf.exact()
    logs = stats.norm.logpdf(line, 0.3) + stats.norm.logpdf(4, line**2, 0.5)
    assert_moments(post, "x", *weighted_moments(line, special.softmax(logs)))
    assert_evidence(post, 4 * (special.logsumexp(logs) + np.log(line[1] - line[0])))


@pytest.mark.parametrize("prior_means", [[0, 0, 0], [-1, 0, 2]])
def test_every_labelling_of_a_mixture_is_counted(prior_means):
    """The clusters are so far apart that only their 3! namings count, each in closed form."""
    rng, sizes = np.random.default_rng(0), np.array([8, 10, 14])
    clusters = [rng.normal(centre, 0.2, n) for centre, n in zip([-6, 0, 7], sizes, strict=True)]
    with pm.Model():
        weights, means = pm.Dirichlet("w", np.full(3, 5)), pm.Normal("mu", prior_means, 5)
        pm.NormalMixture("y", weights, means, sigma=0.2, observed=np.concatenate(clusters))
        post = cf.exact()
    precision = 1 / 25 + sizes / 0.04
    logs, first, second = [], [], []
    for order in (list(x) for x in product(range(3), repeat=3) if len(set(x)) == 3):
        own = [clusters[k] for k in order]
        laws = [
            stats.multivariate_normal(np.full(len(y), m), 25 + 0.04 * np.eye(len(y)))
            for y, m in zip(own, prior_means, strict=True)
        ]
        logs.append(sum(law.logpdf(y) for law, y in zip(laws, own, strict=True)))
        sums = np.array([y.sum() for y in own])
        first.append((np.divide(prior_means, 25) + sums / 0.04) / precision[order])
        second.append(first[-1] ** 2 + 1 / precision[order])
    shares = special.softmax(logs)
    assert_moments(post, "mu", shares @ first, np.sqrt(shares @ second - (shares @ first) ** 2))
    of_labels = (special.gammaln(5 + sizes) - special.gammaln(5)).sum()
    of_labels += special.gammaln(15) - special.gammaln(15 + sizes.sum())
    assert_evidence(post, special.logsumexp(logs) + of_labels)


@pytest.mark.parametrize("centred", [True, False])
def test_the_funnel_of_crossed_effects(centred):
    """Normal data, which a Potential hides from the closed form. Given tau, they have one."""
    design = np.array([np.eye(6)[i] + np.eye(6)[3 + j] for i, j in product(range(3), repeat=2)])
    y = np.random.default_rng(0).normal(design @ [1, -1, 0, 0.5, 0, -0.5])
    with pm.Model():
        tau = pm.HalfNormal("tau", 1)
        x = pm.Normal("x", 0, tau, shape=6) if centred else tau * pm.Normal("x", shape=6)
        pm.Potential("y", pt.log(pt.exp(pm.logp(pm.Normal.dist(design @ x), y)) + 1e-300))
        post = cf.exact()
    taus = (np.arange(1200) + 0.5) / 200
    laws = [stats.multivariate_normal(cov=np.eye(9) + t**2 * design @ design.T) for t in taus]
    logs = stats.halfnorm.logpdf(taus) + [law.logpdf(y) for law in laws]
    assert "Sobol" in post.method
    assert_moments(post, "tau", *weighted_moments(taus, special.softmax(logs)))
    assert_evidence(post, special.logsumexp(logs) - np.log(200))


def separated(prior):
    x = np.random.default_rng(0).normal(size=(12, 4))
    pm.Bernoulli("y", logit_p=x @ prior, observed=x[:, 0] > 0)
    return x * np.sign(x[:, :1])


def test_separated_data_under_a_proper_prior():
    with pm.Model():
        signed = separated(pm.Normal("b", 0, 3, shape=4))
        post = cf.exact()
    line = np.linspace(-15, 15, 37)
    b = np.stack(np.meshgrid(*[line] * 4), axis=-1).reshape(-1, 4)
    logs = -(b**2).sum(axis=1) / 18 + sum(special.log_expit(b @ row) for row in signed)
    assert_moments(post, "b", *weighted_moments(b, special.softmax(logs)))


REFUSED = {
    "'b'.*improper": lambda: separated(pm.Flat("b", shape=4)),
    "'b'.*heavy tail": lambda: separated(pm.Cauchy("b", 0, 2.5, shape=4)),
    "'x' has more peaks": lambda: pm.Normal(
        "y", (pm.Normal("x", shape=8) ** 2).cumsum(), 0.1, observed=4 * np.arange(1, 9)
    ),
    "cannot be computed at values of 'x'": lambda: pm.Potential(
        "root", pt.sqrt(pm.Normal("x", 1, 1, shape=4).sum())
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_vouched_for_is_refused(words):
    with pm.Model():
        REFUSED[words]()
        with pytest.raises(cf.NoClosedForm, match=words):
            cf.exact()


def test_sobol_points_take_over_where_a_lattice_runs_out_of_nodes(monkeypatch):
    monkeypatch.setattr("closedform.engine.outer.lattice.MAX_NODES", 100)
    with pm.Model():
        pm.Potential("tie", pt.tanh(pm.Logistic("x", shape=3).sum()) * 1e-12)
        post = cf.exact()
    assert "Sobol" in post.method
    assert_moments(post, "x", 0, np.pi / np.sqrt(3))
