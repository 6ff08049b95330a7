"""Three jointly Gaussian variables, of which some may be known."""

import warnings

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks

# An eigenvalue of a correlation matrix below this is zero but for rounding.
SINGULAR = 1e-12

# PyMC warns of a NaN in `observed`, which in this one variable marks an unknown on purpose.
warnings.filterwarnings("ignore", "Data in xyz contains", pm.exceptions.ImputationWarning)


def build_model(values: np.ndarray, means: np.ndarray, covariance: np.ndarray) -> pm.Model:
    """Return the model of three jointly Gaussian variables, whose unknown values are NaN."""
    unknown = np.isnan(values)
    with pm.Model(coords={"component": ["x", "y", "z"]}) as model:
        observed = None if unknown.all() else values
        xyz = pm.MvNormal("xyz", means, covariance, observed=observed, dims="component")
        for index in np.flatnonzero(unknown):
            pm.Deterministic("xyz"[index], xyz[index])
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: NaN marks a value that is unknown, which PyMC then imputes
    values = np.array([np.nan, np.nan, 1.0])

    # The joint distribution of x, y and z
    means = np.array([0, 0, 0])
    covariance = np.array([[4, 1.2, 1.6], [1.2, 1, 0.75], [1.6, 0.75, 1]])
    return build_model(values, means, covariance)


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
    if np.linalg.eigvalsh(matrix)[0] < SINGULAR:
        raise checks.InputError("correlations", "must form a positive definite matrix")
    model = build_model(values, means, matrix * np.outer(sds, sds))
    model.auxiliary = ["xyz", "xyz_unobserved"]  # x, y and z say the same
    return model
