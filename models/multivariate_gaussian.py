"""Three jointly Gaussian variables, of which some may be known."""

import warnings

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks


def multivariate_gaussian(
    x: float | None = None,
    y: float | None = None,
    z: float | None = None,
    *,
    means: ArrayLike = 0,
    sds: ArrayLike = (2, 1, 1),
    correlations: ArrayLike = (0.6, 0.8, 0.75),
) -> pm.Model:
    """Three correlated variables: (x, y, z) ~ MvNormal(means, covariance), given the known ones.

    Parameters
    ----------
    x : float, optional
        The first variable's value, where it is known.
    y : float, optional
        The second variable's value, where it is known.
    z : float, optional
        The third variable's value, where it is known.
    means : float or array_like
        The means, one for all or one for each.
    sds : float or array_like
        The standard deviations, one for all or one for each.
    correlations : array_like
        The correlations of x with y, of x with z and of y with z.

    Returns
    -------
    pm.Model
        With the vector `xyz`, and those of `x`, `y` and `z` that are unknown.
    """
    given = {"x": x, "y": y, "z": z}
    values = np.array([np.nan if v is None else checks.number(k, v) for k, v in given.items()])
    means = checks.numbers("means", means, ndim=1)
    means = checks.one_each("means", means, 3, "variable", shared=True)
    sds = checks.one_each("sds", checks.positive("sds", sds, ndim=1), 3, "variable", shared=True)
    correlations = checks.numbers("correlations", correlations, ndim=1)
    xy, xz, yz = checks.one_each("correlations", correlations, 3, "pair")
    matrix = np.array([[1, xy, xz], [xy, 1, yz], [xz, yz, 1]])
    if np.linalg.eigvalsh(matrix)[0] < 1e-12:
        raise checks.InputError("correlations", "must form a positive definite matrix")

    # PyMC warns of a NaN in `observed`, which here marks an unknown on purpose.
    with (
        pm.Model(coords={"component": list(given)}) as model,
        warnings.catch_warnings(action="ignore", category=pm.exceptions.ImputationWarning),
    ):
        observed = None if checks.none_given(x, y, z) else values
        covariance = matrix * np.outer(sds, sds)
        xyz = pm.MvNormal("xyz", means, covariance, observed=observed, dims="component")
        for index in np.flatnonzero(np.isnan(values)):
            pm.Deterministic("xyz"[index], xyz[index])
    return model
