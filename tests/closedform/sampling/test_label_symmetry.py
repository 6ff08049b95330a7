"""Labels are called exchangeable when the graph proves it, and never otherwise."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from closedform.sampling.relabel.labels import exchangeable
from tests.closedform.sampling.runs import built

Y = np.array([-3.2, -2.5, -2.9, 3.1, 2.4, 3.3, 2.8])
POINTS = np.c_[Y, Y[::-1]]


def weights(count=2):
    return pm.Dirichlet("w", np.ones(count))


def means(count=2, **options):
    return pm.Normal("mu", 0, 5, shape=count, **options)


def labels(count=2):
    return pm.Categorical("z", weights(count), shape=len(Y))


def coins():
    return pm.Bernoulli("z", pm.Uniform("p"), shape=len(Y))


def observe(mean, sd=1):
    pm.Normal("y", mean, sd, observed=Y)


def mixture(count=2):
    w, mu = weights(count), means(count)
    pm.NormalMixture("y", w, mu, 1, observed=Y)
    return w, mu


def lkj_components():
    mu = means((2, 2))
    roots = [
        pm.LKJCholeskyCov(f"root{k}", 2, 2, pm.HalfNormal.dist(3), compute_corr=False)
        for k in range(2)
    ]
    components = [
        pm.MvNormal.dist(mu[k], chol=pm.expand_packed_triangular(2, root))
        for k, root in enumerate(roots)
    ]
    pm.Mixture("y", weights(), components, observed=POINTS)


def stacked_precisions():
    tau = pm.Wishart("tau", 4, np.eye(2), shape=(3, 2, 2))
    mu = pm.MvNormal("mu", np.zeros(2), tau=0.1 * tau)
    z = labels(3)
    pm.MvNormal("y", mu[z], tau=tau[z], observed=POINTS)


def regression():
    slopes = means((2, 3))
    pm.NormalMixture("y", weights(3), POINTS @ slopes, 1, observed=Y)


def nested_switches():
    z, mu = labels(3), means(3)
    observe(pt.switch(pt.eq(z, 0), mu[0], pt.switch(pt.eq(z, 1), mu[1], mu[2])))


def arithmetic_on_coins():
    z, mu = coins(), means()
    observe(mu[0] + z * (mu[1] - mu[0]))


def two_data_sets():
    w, mu = mixture()
    pm.Normal("more", mu[pm.Categorical("z", w, shape=3)], 1, observed=Y[:3])


def hierarchical():
    mu = pm.Normal("mu", pm.Normal("centre"), pm.HalfNormal("spread"), shape=3)
    sd = pm.Gamma("sd", 2, 1, shape=3)
    pm.Mixture("y", weights(3), pm.StudentT.dist(4, mu=mu, sigma=sd), observed=Y)


def beside_an_unrelated_pair():
    mixture()
    pm.Normal("other", pm.Normal("pair", shape=2).sum(), observed=1)


W_MU = {"w": 0, "mu": 0}
SYMMETRIC = {
    "LKJ": (lkj_components, W_MU | {"root0": None, "root1": None}),
    "Wishart": (stacked_precisions, W_MU | {"tau": 0, "z": None}),
    "regression": (regression, {"w": 0, "mu": 1}),
    "switches": (nested_switches, W_MU | {"z": None}),
    "arithmetic": (arithmetic_on_coins, {"p": None, "mu": 0, "z": None}),
    "switch": (
        lambda: observe(pt.switch(coins(), pm.Normal("a"), pm.Normal("b"))),
        dict.fromkeys("pabz"),
    ),
    "two data sets": (two_data_sets, W_MU | {"z": None}),
    "hierarchical": (hierarchical, W_MU | {"sd": 0}),
    "unrelated pair": (beside_an_unrelated_pair, W_MU),
    "softmax": (
        lambda: pm.NormalMixture(
            "y", pm.math.softmax(pm.Normal("w", shape=3)), means(3), 1, observed=Y
        ),
        W_MU,
    ),
    "Poisson": (
        lambda: pm.Mixture(
            "y", [1 / 3] * 3, pm.Poisson.dist(pt.exp(means(3))), observed=[0, 1, 7, 9]
        ),
        {"mu": 0},
    ),
    "repelling": (
        lambda: pm.Potential("apart", pt.log(abs((mu := mixture()[1])[0] - mu[1]))),
        W_MU,
    ),
}


@pytest.mark.parametrize(("write", "expected"), SYMMETRIC.values(), ids=SYMMETRIC)
def test_ordinary_mixtures_are_exchangeable(write, expected):
    assert exchangeable(built(write)) == expected


def with_potential(term, count=2):
    return lambda: pm.Potential("extra", term(*mixture(count)))


def with_labels(term):
    def write():
        z = labels()
        observe(means()[z])
        pm.Potential("extra", term(z))

    return write


ASYMMETRIC = {
    "all": lambda: pm.Bernoulli("y", pt.switch(coins().all(), 0.9, 0.1), observed=1),
    "at least two": lambda: pm.Bernoulli("y", 0.1 + 0.8 * (labels().sum() > 1), observed=1),
    "none empty": with_labels(lambda z: pt.switch(z.max() > 0, 0, -np.inf)),
    "one known label": with_labels(lambda z: pt.switch(pt.eq(z[0], 0), 0, -np.inf)),
    "far bound": with_potential(lambda w, mu: pt.switch(mu[0] > -40, 0, -np.inf)),
    "faint": with_potential(lambda w, mu: 1e-14 * mu[0]),
    "least weight": with_potential(lambda w, mu: pt.switch(w[1] > 1e-6, 0, -np.inf)),
    "two of three": with_potential(lambda w, mu: -((mu[0] - mu[1]) ** 2), 3),
    "rotations only": with_potential(lambda w, mu: -((mu * pt.roll(mu, 1) ** 2).sum()), 3),
    "running sum": lambda: pm.NormalMixture("y", weights(), means().cumsum(), 1, observed=Y),
    "label as a number": lambda: observe(means()[(z := labels())] + z),
    "stick-breaking": lambda: pm.NormalMixture(
        "y", pm.StickBreakingWeights("w", 2.0, K=2), means(3), 1, observed=Y
    ),
    "uneven coin": lambda: observe(means()[pm.Bernoulli("z", pm.Beta("p", 2, 3), shape=7)]),
    "uneven sds": lambda: pm.NormalMixture("y", weights(), means(), [1, 1 + 1e-12], observed=Y),
    "symmetric offset": lambda: pm.NormalMixture(
        "y", [0.5, 0.5], means().sum() + np.array([-1, 1]), 1, observed=Y
    ),
}


@pytest.mark.parametrize("write", ASYMMETRIC.values(), ids=ASYMMETRIC)
def test_a_slight_or_rare_asymmetry_is_noticed(write):
    assert exchangeable(built(write)) == {}


def test_deterministics_and_predictions_are_followed():
    with pm.Model() as model:
        w, mu = mixture(3)
        pm.Deterministic("mean", w @ mu)
        pm.Deterministic("sorted", pt.sort(mu))
        pm.Deterministic("range", mu.max() - mu.min())
        pm.Deterministic("distances", abs(Y[:, None] - mu))
        pm.Deterministic("first", mu[0])
        pm.Deterministic("rarely first", pt.switch(mu[0] > 99, 1, 0))
        pm.NormalMixture("next", w, mu, 1)
        pm.Deterministic("double", 2 * pm.Normal("one each", mu))
        pm.Categorical("next label", w)
    assert exchangeable(model) == W_MU | {
        "distances": 1,
        "first": None,
        "rarely first": None,
        "one each": 0,
        "double": 0,
        "next label": None,
    }
