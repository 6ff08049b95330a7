"""Random regressions and hierarchical models whose answers are sums on plain grids.

Each has coefficients `b` with independent Normal priors of one sd. The data fall into sets, and
each set sees one element of a rotation of `b`. Those elements are independent in the posterior too,
so the truth takes one sum for each, while the solver meets a problem that couples them all.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy import special, stats

from benchmarks.errors.shapes import rotation
from benchmarks.errors.truth import Shape, Truth

# The grids, in sds of the prior. The trapezoid rule on them is good to about ten digits.
GRID = np.linspace(-9, 9, 721)
LOG_MASSES = stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])
# A model with groups has more unknowns than the Sobol rule takes, so that they must be inner.
GROUPS = 42
# How many scalars the groups share, as the size grows. A lattice over three takes half a minute.
_SHARED = (1, 1, 2, 2, 4, 5)


class Sets:
    """Declares `b`. `centres` is its rotation, and `grid` lists the values of one centre."""

    def __init__(self, rng: Generator, count: int, sd: float) -> None:
        self.turn = rotation(rng, count) if count > 1 else np.eye(1)
        self.centres = pt.dot(self.turn, pm.Normal("b", 0, sd, shape=count))
        self.grid = sd * GRID

    def truth(self, logs: np.ndarray, **powers: tuple[np.ndarray, np.ndarray]) -> Truth:
        """Sum the log likelihoods, whose axes are (grid, sets, members).

        `powers` gives other unknowns' first two moments at each value of their set's centre.
        """
        joint = logs.sum(axis=2) + LOG_MASSES[:, None]
        weights = special.softmax(joint, axis=0)
        mean = self.grid @ weights
        variance = self.grid**2 @ weights - mean**2
        moments = {"b": (mean @ self.turn, np.sqrt(variance @ self.turn**2))}
        for name, own in powers.items():
            first, second = ((weights[..., None] * x).sum(axis=0) for x in own)
            moments[name] = first, np.sqrt(second - first**2)
        return Truth(moments, special.logsumexp(joint, axis=0).sum())


def separation(rng: Generator, size: int) -> Truth:
    """A logistic regression in which a few of the directions separate the data completely."""
    sets, x = Sets(rng, size, rng.uniform(1, 4)), rng.uniform(-1.5, 1.5, (size, 8))
    y = np.where(np.arange(size)[:, None] < 3, x > 0, rng.random(x.shape) < 0.5)
    pm.Bernoulli("y", logit_p=sets.centres[:, None] * x, observed=y)
    return sets.truth(special.log_expit(sets.grid[:, None, None] * np.where(y, x, -x)))


def indicators(rng: Generator, size: int) -> Truth:
    """Each of 40 or so observations is either its set's centre or zero, plus noise."""
    count, share = size // 3, rng.uniform(0.4, 0.8)
    sets, shape = Sets(rng, count, 1.5), (count, GROUPS // count)
    y = rng.normal((rng.random(shape) < share) * rng.normal(0, 1.5, (count, 1)))
    pm.Normal("y", pm.Bernoulli("z", share, shape=shape) * sets.centres[:, None], observed=y)
    on = np.log(share) + stats.norm.logpdf(y, sets.grid[:, None, None])
    logs = np.logaddexp(on, np.log1p(-share) + stats.norm.logpdf(y))
    return sets.truth(logs, z=(np.exp(on - logs),) * 2)


def _effects(rng: Generator, count: int, share: float) -> Truth:
    """Binomial counts with a logit for each group. All but a `share` of the groups only guess."""
    sets, shape, spread = Sets(rng, count, 1), (count, -(-GROUPS // count)), rng.uniform(0.3, 1.5)
    trials, knows = rng.integers(1, 30, shape), rng.random(shape) < share
    logits = rng.normal(rng.normal(size=(count, 1)), spread, shape)
    y = rng.binomial(trials, special.expit(knows * logits))
    effect = pm.Normal("effect", sets.centres[:, None], spread, shape=shape)
    z = pm.Bernoulli("z", share, shape=shape) if share < 1 else 1
    pm.Binomial("y", trials, logit_p=z * effect, observed=y)

    line, centre = np.linspace(-22, 22, 881), sets.grid[:, None, None]
    prior = stats.norm.pdf(line, sets.grid[:, None], spread) * (line[1] - line[0])
    likelihood = share * stats.binom.pmf(y[..., None], trials[..., None], special.expit(line))
    on, first, second = (np.inner(prior * line**power, likelihood) for power in range(3))
    off = (1 - share) * stats.binom.pmf(y, trials, 0.5)
    first, second, total = first + off * centre, second + off * (centre**2 + spread**2), on + off
    powers = {"z": (on / total,) * 2} if share < 1 else {}
    return sets.truth(np.log(total), effect=(first / total, second / total), **powers)


def groups(rng: Generator, size: int) -> Truth:
    """An effect for each group, under one to five shared scalars."""
    return _effects(rng, _SHARED[size // 4], 1)


def groups_with_indicators(rng: Generator, size: int) -> Truth:
    """An effect and an indicator for each group, under one to four shared scalars."""
    return _effects(rng, _SHARED[(size + 1) // 5], rng.uniform(0.4, 0.8))


LAYERS: list[Shape] = [separation, indicators, groups, groups_with_indicators]
