"""A coin whose bias is known: by default, a fair one."""

import pymc as pm

from closedform import checks


def build_model(heads: int | None, flips: int, p: float) -> pm.Model:
    """Return the model of the number of heads."""
    with pm.Model() as model:
        pm.Binomial("heads", flips, p, observed=heads)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data
    heads, flips = 60, 100

    # The probability of heads
    p = 0.5
    return build_model(heads, flips, p)


def known_coin(heads: int | None = None, flips: int | None = None, *, p: float = 0.5) -> pm.Model:
    """A coin of known bias, with nothing to estimate: heads ~ Binomial(flips, p).

    With no data: 60 heads in 100 flips.

    Parameters
    ----------
    heads : int, optional
        The number of heads. Without it, the flips are still to come.
    flips : int
        The number of flips.
    p : float
        The probability of heads.

    Returns
    -------
    pm.Model
        With `heads`, which is free if it was left out.
    """
    if checks.none_given(heads, flips):
        heads, flips = 60, 100
    flips = checks.integer("flips", flips, minimum=0, maximum=checks.MAX_OBSERVATIONS)
    if heads is not None:
        heads = checks.integer("heads", heads, minimum=0, maximum=flips)
    p = float(checks.probabilities("p", p, ndim=0))
    return build_model(heads, flips, p)
