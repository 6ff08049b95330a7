"""A mixture of Gaussians with full covariances and the conjugate Normal-Wishart prior."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from closedform import checks

MAX_COMPONENTS = 20
MAX_FEATURES = 20
MAX_POINTS = 100_000


def gaussian_mixture(
    data: ArrayLike | Mapping[str, ArrayLike] | None = None,
    *,
    components: int = 3,
    concentration: float = 4,
    prior_mean: ArrayLike | None = None,
    component_sd: ArrayLike | None = None,
    kappa: float = 0.01,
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
        half the standard deviation of the data.
    kappa : float
        How many points the prior on a component's mean is worth.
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
    kappa = checks.positive("kappa", kappa)
    nu = checks.integer("nu", width + 2 if nu is None else nu, minimum=width)
    if prior_mean is None:
        prior_mean = points.mean(axis=0)
    centre = checks.numbers("prior_mean", prior_mean, ndim=1)
    centre = checks.one_each("prior_mean", centre, width, "column", shared=True)
    if component_sd is None:
        component_sd = [checks.spread("data", column, "component_sd") / 2 for column in points.T]
    sd = checks.positive("component_sd", component_sd, ndim=1)
    sd = checks.one_each("component_sd", sd, width, "column", shared=True)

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
    model.auxiliary = ["precisions"]  # reports show the covariances instead
    return model
