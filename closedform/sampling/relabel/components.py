"""Finds a model's mixtures, and clusters their data to start the chains from."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import MvNormalRV

from closedform.sampling.density import Density

# EM ends at a local optimum, so it is run from several starts, half of them refined by k-means.
EM_RUNS = 6
# Far more steps than EM needs to settle, so that scikit-learn has nothing to warn about.
EM_STEPS = 100_000
# Added to each cluster's variance, on the standardised scale, so that none collapses to a point.
LEAST_CLUSTER_VARIANCE = 1e-4
# More states than this are taken for categories, not for the components of a mixture.
MAX_CLUSTERS = 20
# With more coordinates than this, the products of each pair would fill too much memory.
MAX_SIDE = 8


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
    """log(weight * density), with a row for each component and a column for each point."""
    _, weights, *components = density.variables[name].owner.inputs
    data = density.symbols[name]
    if len(components) > 1:
        logps = pt.stack([pm.logp(each, data) for each in components])
    elif (logps := _gaussians(density, components[0], data)) is None:
        logps = pm.logp(components[0], pt.expand_dims(data, 1)).T
    return pt.atleast_2d(pt.log(weights)).T + logps


def _gaussians(density: Density, components: Variable, data: Variable) -> Variable | None:
    """The log density of each point under each MvNormal component; None for another family.

    With x a point and P a precision matrix, log N(x) = log N(0) + x'P mean - x'P x / 2. The
    products of each point's coordinates are then worked out once, and not at every step of NUTS.
    """
    node, points = components.owner, density.constants[data][0]
    if not isinstance(node.op, MvNormalRV) or points.shape[1] > MAX_SIDE:
        return None
    means, covariances = node.op.dist_params(node)
    if not (means.type.broadcastable[0] and covariances.type.broadcastable[0]):
        return None
    # Measured from their centre, so that the products lose no digits far from zero.
    centre = points.mean(axis=0)
    shifted, means = (points - centre).T.copy(), means[0] - density.number(centre)
    precisions = pt.linalg.inv(covariances[0])
    precision_means = (precisions * means[:, None, :]).sum(axis=-1)
    at_centre = pm.logp(pm.MvNormal.dist(means, covariances[0]), density.number(0 * centre[None]))
    linear = (precision_means[..., None] * density.number(shifted)).sum(axis=1)
    products = density.number(-shifted[:, None] * shifted / 2)
    return at_centre[:, None] + linear + (precisions[..., None] * products).sum(axis=(1, 2))


def clusterings(data: np.ndarray, count: int, generator: np.random.Generator) -> list[np.ndarray]:
    """The different labellings that EM finds, each numbered in the order of the clusters' means."""
    data = data.reshape(len(data), -1).astype(float)
    if not 1 < count <= MAX_CLUSTERS or count > len(np.unique(data, axis=0)):
        return []
    from sklearn.mixture import GaussianMixture

    standard = (data - data.mean(axis=0)) / np.where(np.ptp(data, axis=0), data.std(axis=0), 1)
    found = {}
    for run, seed in enumerate(generator.integers(2**31, size=EM_RUNS)):
        start = "kmeans" if run % 2 else "k-means++"
        em = GaussianMixture(
            count,
            reg_covar=LEAST_CLUSTER_VARIANCE,
            max_iter=EM_STEPS,
            init_params=start,
            random_state=seed,
        )
        labels = em.fit_predict(standard)
        labels = np.argsort(np.argsort(em.means_[:, 0]))[labels]
        found[labels.tobytes()] = labels
    return list(found.values())
