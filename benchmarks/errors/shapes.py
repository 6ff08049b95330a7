"""Random posteriors in many dimensions whose moments are known, and whose evidence is one.

Each function adds an unknown `x` to the enclosing model, and returns its means and sds.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from scipy import stats

from benchmarks.errors.truth import Shape, Truth

# A density in PyMC, and the same in SciPy.
SOURCES = [
    (lambda: pm.Normal.dist(), stats.norm()),
    (lambda: pm.Logistic.dist(), stats.logistic()),
    (lambda: pm.Gumbel.dist(0, 1), stats.gumbel_r()),
    (lambda: pm.StudentT.dist(nu=9), stats.t(9)),
    (lambda: pm.SkewNormal.dist(alpha=3), stats.skewnorm(3)),
]


def rotation(rng: Generator, size: int) -> np.ndarray:
    """Draw an orthogonal matrix."""
    return stats.ortho_group.rvs(size, random_state=rng)


def log_normal(z: pt.TensorVariable) -> pt.TensorVariable:
    """Give the log density of independent standard Normals along the last axis."""
    return -(z**2 + np.log(2 * np.pi)).sum(axis=-1) / 2


def ridge(rng: Generator, size: int) -> Truth:
    """Independent numbers, some skewed or heavy, mixed into a ridge up to 10,000 times as long."""
    mixing = rotation(rng, size) * 10 ** rng.uniform(-2, 2, size) @ rotation(rng, size)
    centre = rng.normal(0, 10 ** rng.uniform(0, 2), size)
    sources = pt.dot(np.linalg.inv(mixing), pm.Flat("x", shape=size) - centre)
    chosen = [SOURCES[i] for i in rng.integers(len(SOURCES), size=3)]
    terms = [pm.logp(dist(), sources[i]) for i, (dist, _) in enumerate(chosen)]
    pm.Potential("shape", sum(terms) + log_normal(sources[3:]) - np.linalg.slogdet(mixing)[1])
    mean, variance = np.transpose([law.stats() for _, law in chosen] + [(0, 1)] * (size - 3))
    return Truth({"x": (centre + mixing @ mean, np.sqrt(mixing**2 @ variance))})


def funnel(rng: Generator, size: int) -> Truth:
    """Neal's funnel: one element sets the log of the sd of all the others."""
    spread, place = rng.uniform(0.1, 0.9), rng.integers(size)
    x, others = pm.Flat("x", shape=size), np.delete(np.arange(size), place)
    terms = log_normal(x[place, None] / spread) + log_normal(x[others] * pt.exp(-x[place]))
    pm.Potential("shape", terms - np.log(spread) - (size - 1) * x[place])
    return Truth(
        {"x": (np.zeros(size), np.where(np.arange(size) == place, spread, np.exp(spread**2)))}
    )


def banana(rng: Generator, size: int) -> Truth:
    """A Normal distribution that is bent along a parabola, and then turned."""
    bend, turn = rng.uniform(0.05, 0.8), rotation(rng, size) if rng.random() < 0.5 else np.eye(size)
    z = pt.dot(turn.T, pm.Flat("x", shape=size))
    pm.Potential("shape", log_normal(z - np.eye(size)[1] * bend * (z[0] ** 2 - 1)))
    return Truth({"x": (np.zeros(size), np.sqrt(1 + turn[:, 1] ** 2 * 2 * bend**2))})


def peaks(rng: Generator, size: int) -> Truth:
    """Two to four Normal peaks of unequal widths and weights, from overlapping to far apart."""
    count = rng.integers(2, 5)
    centres = rng.normal(0, 10 ** rng.uniform(-0.3, 1.3), (count, size))
    sds = 10 ** (rng.uniform(-0.5, 0, (count, 1)) + rng.uniform(-0.2, 0.2, (count, size)))
    shares = rng.dirichlet(np.full(count, 0.7))
    logs = log_normal((pm.Flat("x", shape=size) - centres) / sds) - np.log(sds).sum(axis=1)
    pm.Potential("shape", pt.logsumexp(logs + np.log(shares)))
    mean = shares @ centres
    return Truth({"x": (mean, np.sqrt(shares @ (sds**2 + (centres - mean) ** 2)))})


def bounded(rng: Generator, size: int) -> Truth:
    """Independent Gamma variables, which a negligible Potential keeps from their closed form."""
    shapes, rates = 10 ** rng.uniform(-0.2, 1.5, size), 10 ** rng.uniform(-3, 3, size)
    pm.Potential("tie", pt.tanh(pm.Gamma("x", shapes, rates).sum()) * 1e-12)
    return Truth({"x": (shapes / rates, np.sqrt(shapes) / rates)})


SHAPES: list[Shape] = [ridge, funnel, banana, peaks, bounded]
