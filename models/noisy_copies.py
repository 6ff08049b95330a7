"""Two noisy copies of one bit."""

import pymc as pm

from closedform import checks


def build_model(z: int | None, flip: float) -> pm.Model:
    """Return the model of the bit and its two copies."""
    with pm.Model() as model:
        original = pm.Bernoulli("z", 0.5, observed=z)
        x = pm.Bernoulli("x", pm.math.switch(original, 1 - flip, flip))
        y = pm.Bernoulli("y", pm.math.switch(original, 1 - flip, flip))
        pm.Deterministic("pair", 2 * x + y)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: the original bit, or None if it is not known
    z = None

    # The probability that a copy is wrong
    flip = 0.1
    return build_model(z, flip)


def noisy_copies(z: int | None = None, *, flip: float = 0.1) -> pm.Model:
    """Copies of a fair bit z: each of x and y equals z, but is flipped with probability `flip`.

    Parameters
    ----------
    z : int, optional
        The original bit, 0 or 1, where it is known.
    flip : float
        The probability that a copy is wrong.

    Returns
    -------
    pm.Model
        With `x`, `y`, `z` and `pair`, the binary number xy.
    """
    if z is not None:
        z = checks.integer("z", z, minimum=0, maximum=1)
    flip = float(checks.probabilities("flip", flip, ndim=0))
    return build_model(z, flip)
