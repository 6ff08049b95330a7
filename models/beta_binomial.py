"""A coin of unknown bias."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models.columns import Outcomes


def build_model(heads: ArrayLike, flips: ArrayLike, a: float, b: float) -> pm.Model:
    """Return the Beta-Binomial model of a coin."""
    with pm.Model() as model:
        p = pm.Beta("p", a, b)
        pm.Binomial("heads", flips, p, observed=heads)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data
    heads, flips = 0, 10

    # The prior
    a, b = 2, 2
    return build_model(heads, flips, a, b)


def beta_binomial(
    heads: Outcomes | None = None,
    flips: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    tails: ArrayLike | None = None,
    *,
    a: float = 2,
    b: float = 2,
    success: str | None = None,
) -> pm.Model:
    """A coin of unknown bias: p ~ Beta(a, b), heads ~ Binomial(flips, p).

    With no data: 0 heads in 10 flips.

    Parameters
    ----------
    heads : int, str or array_like
        The number of heads, or one number a row. Without flips or tails, the single outcomes:
        a string such as HTH, or a list of H/T, yes/no or 1/0.
    flips : int or array_like, optional
        The number of flips, for all rows or for each.
    weights : array_like, optional
        How often each row was seen, for a frequency table.
    tails : int or array_like, optional
        The number of tails, in place of flips.
    a : float
        The Beta prior's first parameter, which counts like heads seen before.
    b : float
        The Beta prior's second parameter, which counts like tails seen before.
    success : str, optional
        The word that counts as heads, where the single outcomes are other words.

    Returns
    -------
    pm.Model
        With `p`, the probability of heads.
    """
    if checks.none_given(heads, flips, weights, tails):
        heads, flips = 0, 10
    if tails is not None:
        checks.left_out("together with tails", flips=flips)
        heads, tails = checks.counts("heads", heads), checks.counts("tails", tails)
        checks.one_each("tails", tails, heads.size, "count of heads")
        flips = heads + tails
    if flips is None and (isinstance(heads, str) or np.asarray(heads).ndim):
        heads, flips = checks.outcomes("heads", heads, success, unless="flips"), 1
    else:
        checks.left_out("with counts of heads", success=success)
    heads, flips = checks.repeated(weights, *checks.successes(heads, flips))
    a, b = checks.positive("a", a), checks.positive("b", b)
    return build_model(heads, flips.astype(int), a, b)
