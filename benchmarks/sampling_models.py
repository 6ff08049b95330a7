"""The models that the sampling benchmark runs, each built from a seed."""

from collections.abc import Callable
from importlib import import_module

import numpy as np
import pymc as pm

from models.beta_binomial import beta_binomial
from models.gaussian_mixture import gaussian_mixture
from models.linear_regression import linear_regression
from models.poisson_rate import poisson_rate

type Builder = Callable[[int], pm.Model]

MILLION = 1_000_000
GALLERY = (
    "beta_binomial",
    "dirichlet_multinomial",
    "poisson_rate",
    "waiting_times",
    "gaussian_mean",
    "linear_regression",
    "gaussian_process",
    "eight_schools",
    "gaussian_mixture",
)


def example(name: str, seed: int) -> pm.Model:
    """A lesson's own model, which is the same for every seed."""
    return getattr(import_module(f"models.{name}"), name)()


def other_coin(seed: int) -> pm.Model:
    """A coin, with numbers that follow the seed."""
    return beta_binomial(seed % 10, 10 + seed, a=2 + seed / 7, b=3 + seed / 3)


def other_counts(seed: int) -> pm.Model:
    """A Poisson rate, with data and a prior that follow the seed."""
    counts = np.random.default_rng(seed).poisson(3, 50 + seed)
    return poisson_rate(counts, shape=2 + seed / 7, rate=1 + seed / 3)


def other_line(seed: int) -> pm.Model:
    """A regression on two predictors, with data that follow the seed."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(100 + seed, 2))
    return linear_regression(x, generator.normal(x.sum(axis=1)))


def million(family: str, seed: int) -> pm.Model:
    """A million observations from one family."""
    generator = np.random.default_rng(seed)
    with pm.Model() as model:
        if family == "Bernoulli":
            pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=generator.random(MILLION) < 0.3)
        elif family == "Poisson":
            pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=generator.poisson(3, MILLION))
        else:
            data = generator.normal(3, 2, MILLION)
            pm.Normal("y", pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 10), observed=data)
    return model


def _clusters(seed: int) -> np.ndarray:
    generator = np.random.default_rng(seed)
    first = generator.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 180)
    return np.vstack([first, generator.multivariate_normal([5, 3], [[1, -0.3], [-0.3, 0.5]], 120)])


def wishart_mixture(seed: int) -> pm.Model:
    """Two clusters, as the gallery's factory models them."""
    return gaussian_mixture(_clusters(seed), components=2)


def lkj_mixture(seed: int) -> pm.Model:
    """The same clusters, as PyMC's users usually model them."""
    with pm.Model() as model:
        means = pm.Normal("means", 0, 10, shape=(2, 2))
        components = []
        for index in range(2):
            root, _, _ = pm.LKJCholeskyCov(f"root{index}", 2, 2, pm.HalfNormal.dist(3))
            components.append(pm.MvNormal.dist(means[index], chol=root))
        pm.Mixture("points", pm.Dirichlet("weights", [4, 4]), components, observed=_clusters(seed))
    return model
