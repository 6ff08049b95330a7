"""A wire that garbles some of the bits sent down it."""

from typing import Any

import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks


def build_model(received: int | None, ones: float, flips: Any) -> pm.Model:
    """Return the model of one bit sent down the channel."""
    with pm.Model() as model:
        sent = pm.Bernoulli("sent", ones)
        pm.Bernoulli("received", pm.math.switch(sent, 1 - flips[1], flips[0]), observed=received)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: the bit that arrived, or None if it is not known
    received = None

    # The probability of sending a 1, and those of flipping a 0 and a 1
    ones = 0.5
    flips = [0.1, 0.1]
    return build_model(received, ones, flips)


def binary_channel(
    received: int | None = None, *, ones: float = 0.5, flips: ArrayLike = 0.1
) -> pm.Model:
    """A binary channel: sent ~ Bernoulli(ones), and received differs with probability flips[sent].

    Parameters
    ----------
    received : int, optional
        The bit that arrived, 0 or 1, where it is known.
    ones : float
        The probability of sending a 1.
    flips : float or array_like
        The probability that a bit is flipped: one number for a symmetric channel, or one for a 0
        and one for a 1. A Z-channel never flips a 0.

    Returns
    -------
    pm.Model
        With `sent` and `received`.
    """
    if received is not None:
        received = checks.integer("received", received, minimum=0, maximum=1)
    ones = float(checks.probabilities("ones", ones, ndim=0))
    flips = checks.one_each("flips", checks.probabilities("flips", flips), 2, "symbol", shared=True)
    return build_model(received, ones, flips)
