"""Two independent bits and their exclusive or."""

import pymc as pm

from closedform import checks


def build_model(z: int | None, p: float) -> pm.Model:
    """Return the model of the two bits and their XOR."""
    with pm.Model() as model:
        x = pm.Bernoulli("x", p)
        y = pm.Bernoulli("y", p)
        # A Deterministic cannot be observed, but a Bernoulli with probability 0 or 1 can.
        pm.Bernoulli("z", pm.math.switch(pm.math.neq(x, y), 1.0, 0.0), observed=z)
        pm.Deterministic("pair", 2 * x + y)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: the XOR, or None if it is not known
    z = None

    # Each bit's probability of being 1
    p = 0.5
    return build_model(z, p)


def xor(z: int | None = None, *, p: float = 0.5) -> pm.Model:
    """Two bits and their XOR: x, y ~ Bernoulli(p), and z is 1 exactly when they differ.

    Parameters
    ----------
    z : int, optional
        The XOR, 0 or 1, where it is known.
    p : float
        Each bit's probability of being 1.

    Returns
    -------
    pm.Model
        With `x`, `y`, `z` and `pair`, the binary number xy.
    """
    if z is not None:
        z = checks.integer("z", z, minimum=0, maximum=1)
    p = float(checks.probabilities("p", p, ndim=0))
    return build_model(z, p)
