"""Finds a model's mixtures, and clusters their data to start the chains from."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pytensor.graph.basic import Variable

from closedform.sampling.density import Density

EM_RUNS = 6
MAX_CLUSTERS = 20


def mixtures(density: Density) -> list[str]:
    """The observed variables that are a list of points from components of one family."""
    found = []
    for name in density.observed:
        variable = density.variables[name]
        node = variable.owner
        is_list = isinstance(node.op, MixtureRV) and variable.ndim == node.op.ndim_supp + 1
        if is_list and len({type(component.owner.op) for component in node.inputs[2:]}) == 1:
            found.append(name)
    return found


def log_shares(density: Density, name: str) -> Variable:
    """log(weight * density) of each point under each component."""
    _, weights, *components = density.variables[name].owner.inputs
    data = density.symbols[name]
    if len(components) == 1:
        return pt.log(weights) + pm.logp(components[0], pt.expand_dims(data, 1))
    return pt.log(weights) + pt.stack([pm.logp(each, data) for each in components], axis=-1)


def clusterings(data: np.ndarray, count: int, generator: np.random.Generator) -> list[np.ndarray]:
    """The different labellings that EM finds, each numbered in the order of the clusters' means."""
    data = data.reshape(len(data), -1).astype(float)
    if not 1 < count <= min(len(data), MAX_CLUSTERS):
        return []
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    standard = (data - data.mean(axis=0)) / np.where(np.ptp(data, axis=0), data.std(axis=0), 1)
    found = {}
    for run, seed in enumerate(generator.integers(2**31, size=EM_RUNS)):
        start = "kmeans" if run % 2 else "k-means++"
        em = GaussianMixture(count, reg_covar=1e-4, init_params=start, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            labels = em.fit_predict(standard)
        labels = np.argsort(np.argsort(em.means_[:, 0]))[labels]
        found[labels.tobytes()] = labels
    return list(found.values())
