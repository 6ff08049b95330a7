"""Which jar were the balls drawn from?"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from closedform import checks


def build_model(
    whites: int, draws: int, white: np.ndarray, black: np.ndarray, prior: ArrayLike
) -> pm.Model:
    """Return the model in which one jar is picked and then drawn from."""
    with pm.Model() as model:
        jar = pm.Categorical("jar", prior)
        pm.Binomial("whites", draws, pt.constant(white / (white + black))[jar], observed=whites)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data
    whites, draws = 3, 6

    # The balls in each jar, and each jar's prior probability
    white, black = np.array([1, 2]), np.array([3, 2])
    prior = [0.5, 0.5]
    return build_model(whites, draws, white, black, prior)


def two_jars(
    whites: int | None = None,
    draws: int | None = None,
    *,
    white: ArrayLike = (1, 2),
    black: ArrayLike = (3, 2),
    prior: ArrayLike | None = None,
) -> pm.Model:
    """Draws with replacement: jar ~ Categorical(prior), whites ~ Binomial(draws, its white share).

    With no data: three whites in six draws.

    Parameters
    ----------
    whites : int
        How many of the drawn balls were white.
    draws : int
        How many balls were drawn.
    white : array_like
        The number of white balls in each jar. There may be more than two jars.
    black : array_like
        The number of black balls in each jar.
    prior : array_like, optional
        Each jar's prior probability. By default all are equally likely.

    Returns
    -------
    pm.Model
        With `jar`, numbered from 0.
    """
    if checks.none_given(whites, draws):
        whites, draws = 3, 6
    draws = checks.integer("draws", draws, minimum=0, maximum=checks.MAX_OBSERVATIONS)
    whites = checks.integer("whites", whites, minimum=0, maximum=draws)
    white = checks.counts("white", white, ndim=1)
    checks.sized("white", len(white), "jars", least=2)
    black = checks.one_each("black", checks.counts("black", black, ndim=1), len(white), "jar")
    checks.require("black", black, white + black > 0, "must be positive where white is zero")
    if prior is None:
        prior = np.full(len(white), 1 / len(white))
    prior = checks.one_each("prior", checks.distribution("prior", prior), len(white), "jar")
    return build_model(whites, draws, white, black, prior)
