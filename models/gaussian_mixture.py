"""A mixture of Gaussians with full covariances and the conjugate Normal-Wishart prior."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from closedform import checks
from models import priors
from models.fit_plots import plot_clusters

# Beyond these sizes, sampling takes hours.
MAX_COMPONENTS = 20
MAX_FEATURES = 20
MAX_POINTS = 100_000
# Fewer points than this may lie close together by chance, so their spread sets no default.
MIN_CLUSTER = 5
# The default prior adds at most this share to a cluster's sum of squares, or one point's worth.
INFLATION = 0.05


def build_model(
    points: np.ndarray,
    features: list[str],
    components: int,
    concentration: float,
    centre: np.ndarray,
    kappa: float,
    sd: np.ndarray,
    nu: int,
) -> pm.Model:
    """Return the mixture, with a Normal-Wishart prior on each component."""
    coords = {"component": range(components), "feature": features, "other_feature": features}
    matrices = ("component", "feature", "other_feature")
    with pm.Model(coords=coords) as model:
        precisions = pm.Wishart("precisions", nu, scale_chol=np.diag(1 / sd), dims=matrices)
        covariances = pm.Deterministic("covariances", pt.linalg.inv(precisions), dims=matrices)
        means = pm.MvNormal("means", centre, covariances / kappa, dims=("component", "feature"))
        if components == 1:
            # PyMC cannot sample a Dirichlet with one category.
            pm.Deterministic("weights", pt.ones(1), dims="component")
            pm.MvNormal("points", means[0], covariances[0], observed=points)
        else:
            weights = pm.Dirichlet("weights", np.full(components, concentration), dims="component")
            pm.Mixture("points", weights, pm.MvNormal.dist(means, covariances), observed=points)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: the length and the width of the petals of 150 irises
    from sklearn.datasets import load_iris

    points, features = load_iris().data[:, 2:], ["petal length", "petal width"]

    # The prior: where components are expected, and how wide
    components, concentration = 3, 4
    centre, kappa = np.array([4.0, 1.0]), 0.01
    sd, nu = np.array([0.5, 0.25]), 4
    return build_model(points, features, components, concentration, centre, kappa, sd, nu)


def gaussian_mixture(
    data: ArrayLike | Mapping[str, ArrayLike] | None = None,
    *,
    components: int = 3,
    concentration: float = 4,
    prior_mean: ArrayLike | None = None,
    component_sd: ArrayLike | None = None,
    kappa: float | None = None,
    nu: int | None = None,
) -> pm.Model:
    """Clusters: each point comes from one of several Gaussians, with its label summed out.

    weights ~ Dirichlet(concentration). For each component, precision ~ Wishart(nu, V) with
    V = diag(1 / component_sd**2), and mean ~ MvNormal(prior_mean, covariance / kappa). All
    components have the same prior, so their labels mean nothing. With no data: four measurements
    of 150 iris flowers (Fisher 1936, bundled with scikit-learn).

    Parameters
    ----------
    data : array_like, DataFrame or dict
        The points: one or several columns, with a row for each point.
    components : int
        The number of Gaussians.
    concentration : float
        The Dirichlet prior's parameter for each weight. The default keeps components from emptying.
    prior_mean : float or array_like, optional
        Where the components are expected: one number, or one for each column. By default the mean
        of the data.
    component_sd : float or array_like, optional
        The prior's guess of a component's standard deviation, laid out like prior_mean. By default
        that of the clusters in a quick maximum-likelihood fit, or less if one of them is tight.
    kappa : float, optional
        How many points the prior on a component's mean is worth. By default 0.01, or less if
        that is needed for the prior to cover the data.
    nu : int, optional
        The Wishart prior's degrees of freedom. By default the number of columns plus 2, for which
        a component's prior mean variance is the square of component_sd.

    Returns
    -------
    pm.Model
        With `weights`, `means`, `precisions` and `covariances`, each by component.
    """
    if checks.none_given(data):
        from sklearn.datasets import load_iris

        data = load_iris(as_frame=True).data
    points, features = checks.table("data", data)
    width = len(features)
    checks.sized("data", width, "columns", least=1, most=MAX_FEATURES)
    checks.sized("data", len(points), "rows", least=1, most=MAX_POINTS)
    components = checks.integer("components", components, maximum=MAX_COMPONENTS)
    concentration = checks.positive("concentration", concentration)
    nu = checks.integer("nu", width + 2 if nu is None else nu, minimum=width)

    no_evidence = priors.taken_from_data(
        prior_mean=prior_mean, component_sd=component_sd, kappa=kappa
    )
    if prior_mean is None:
        prior_mean = points.mean(axis=0)
    centre = checks.numbers("prior_mean", prior_mean, ndim=1)
    centre = checks.one_each("prior_mean", centre, width, "column", shared=True)
    if component_sd is None:
        component_sd = _cluster_sd(points, components)
    sd = checks.positive("component_sd", component_sd, ndim=1)
    sd = checks.one_each("component_sd", sd, width, "column", shared=True)
    if kappa is None:
        # A component at distance d from the centre has kappa * d**2 added to its sum of squares.
        # This keeps that below what one of its own points adds.
        farthest = np.max(abs(points - centre) / sd)
        kappa = 1 / max(farthest, priors.WIDE) ** 2
    kappa = checks.positive("kappa", kappa)

    model = build_model(points, features, components, concentration, centre, kappa, sd, nu)
    model.no_evidence = no_evidence
    model.auxiliary = ["precisions"]  # reports show the covariances instead
    model.plot_fit = partial(plot_clusters, model, points, features)
    if components > 1:
        model.describe_draws = partial(_clusters_in_order, features)
    return model


def _clusters_in_order(features: list[str], draws: Any) -> list[str]:
    """Describe each cluster, with every draw's components in the order of their first feature."""
    posterior = draws["posterior"]
    weights, means = (np.concatenate(posterior[name].values) for name in ("weights", "means"))
    order = np.argsort(means[:, :, 0], axis=1)
    weights = np.take_along_axis(weights, order, axis=1)
    means = np.take_along_axis(means, order[:, :, None], axis=1)
    lines = [
        "Which cluster is called component 0 is arbitrary, so the exact posterior gives every "
        f"component the same marginal. In order of {features[0]}, from {len(order):,} draws "
        "(mean +/- sd):"
    ]
    for k in range(order.shape[1]):
        columns = zip(["share", *features], [weights[:, k], *means[:, k].T], strict=True)
        cells = (f"{name} {_mean_and_sd(x)}" for name, x in columns)
        lines.append(f"Cluster {k + 1}: {', '.join(cells)}.")
    return lines


def _mean_and_sd(draws: np.ndarray) -> str:
    """Write both to the second digit of the sd."""
    decimals = max(1 - int(np.floor(np.log10(draws.std()))), 0)
    return f"{draws.mean():.{decimals}f} +/- {draws.std():.{decimals}f}"


def _cluster_sd(points: np.ndarray, components: int) -> np.ndarray:
    """Return each column's standard deviation in the widest cluster of an EM fit.

    The prior counts like one more point of this size in every component. So the size is cut to
    what would not swamp the tightest cluster.
    """
    from sklearn.mixture import GaussianMixture

    overall = np.array([checks.spread("data", column, "component_sd") for column in points.T])
    standard = (points - points.mean(axis=0)) / overall
    count = min(components, len(np.unique(standard, axis=0)))
    em = GaussianMixture(count, covariance_type="diag", n_init=3, max_iter=1000, random_state=0)
    labels = em.fit_predict(standard)
    sizes = np.bincount(labels)
    trusted = np.flatnonzero(sizes >= max(2, min(MIN_CLUSTER, int(sizes.max()))))
    limit, widest = overall**2, np.zeros_like(overall)
    for label in trusted:
        cluster = points[labels == label]
        variance = cluster.var(axis=0, ddof=1) * (np.ptp(cluster, axis=0) > 0)
        harmless = variance * max(INFLATION * len(cluster), 1)
        limit = np.where(variance > 0, np.minimum(limit, harmless), limit)
        widest = np.maximum(widest, variance)
    return np.sqrt(np.where(widest > 0, np.minimum(limit, widest), limit))
