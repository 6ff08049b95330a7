"""Small models whose posteriors the textbook gives, and draws made without a sampler."""

import arviz as az
import numpy as np
import pymc as pm

SIZE = (4, 1000)


def tree(**draws):
    return az.from_dict({"posterior": draws})


def coin(heads=3, flips=10, a=2, b=2, name="p"):
    """Beta(5, 9) by default."""
    with pm.Model() as model:
        pm.Binomial("heads", flips, pm.Beta(name, a, b), observed=heads)
    return model


def rate():
    """Gamma(11, rate 3.5)."""
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", 2, 0.5), observed=[2, 3, 4])
    return model


def normal():
    """Mean 12/13, variance 36/13."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2), 3, observed=3)
    return model


def poll(names=("Bush", "Dukakis", "other")):
    """Dirichlet(8, 6, 3)."""
    with pm.Model(coords={"choice": names}) as model:
        theta = pm.Dirichlet("theta", np.full(3, 2.0), dims="choice")
        pm.Multinomial("counts", 11, theta, observed=[6, 4, 1], dims="choice")
    return model


def three_coins():
    """1/15, 5/15, 9/15."""
    with pm.Model() as model:
        chosen = pm.Categorical("coin", np.ones(3) / 3)
        pm.Bernoulli("flip", pm.math.constant([0.1, 0.5, 0.9])[chosen], observed=1)
    return model


def pair():
    """Means (1, 1), covariance [[2, -1], [-1, 2]] / 3."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=2).sum(), 1, observed=3)
    return model


def unsolved():
    """x is standard Normal in five dimensions, by a route that no solver follows."""
    with pm.Model() as model:
        x = pm.Flat("x", shape=5, transform=pm.distributions.transforms.Interval(-40, 40))
        pm.Potential("density", -pm.math.sqrt((x**2).sum() ** 2) / 2)
    return model


def long_vector():
    """Element i is Normal(i / 2, sqrt(1 / 2))."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=1000), 1, observed=np.arange(1000.0))
    return model


def two_clusters():
    """Up to the labels, the means are Normal(-+ 12 / 3.04, sqrt(1 / 3.04))."""
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5, shape=2)
        pm.NormalMixture("y", [0.5, 0.5], mu, 1, observed=[-4.5, -4, -3.5, 3.5, 4, 4.5])
    return model
