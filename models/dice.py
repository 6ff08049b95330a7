"""Several rolls of one die."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks

# Seven rolls have 279,936 outcomes, and each further one multiplies that by six.
MAX_ROLLS = 7


def build_model(rolls: int, loading: np.ndarray) -> pm.Model:
    """Return the model of the rolls, with their total."""
    with pm.Model() as model:
        side = pm.Categorical("side", loading / loading.sum(), shape=rolls)
        faces = pm.Deterministic("faces", side + 1)
        pm.Deterministic("total", faces.sum())
        pm.Deterministic("any_six", pm.math.eq(faces, 6).any())
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The number of rolls, and each face's weight
    rolls = 4
    loading = np.array([1, 1, 1, 1, 1, 1])
    return build_model(rolls, loading)


def dice(*, rolls: int = 4, loading: ArrayLike = 1) -> pm.Model:
    """Independent rolls of a die, which may be loaded.

    Parameters
    ----------
    rolls : int
        The number of rolls.
    loading : float or array_like
        Six numbers in proportion to the probabilities of the faces 1 to 6. By default it is fair.

    Returns
    -------
    pm.Model
        With `side` (each face less one), `faces`, their `total`, and `any_six`.
    """
    rolls = checks.integer("rolls", rolls, maximum=MAX_ROLLS)
    loading = checks.positive("loading", loading, ndim=1)
    loading = checks.one_each("loading", loading, 6, "face", shared=True)
    return build_model(rolls, loading)
