"""A signal with Gaussian noise added."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from closedform import checks

MAX_LEVELS = 256


def gaussian_channel(
    received: float | None = None, *, power: float = 1, noise: float = 1, levels: int | None = None
) -> pm.Model:
    """A Gaussian channel: sent ~ Normal(0, sqrt(power)), received ~ Normal(sent, sqrt(noise)).

    Parameters
    ----------
    received : float, optional
        The value that arrived, where it is known.
    power : float
        The mean square of the signal.
    noise : float
        The variance (not the standard deviation) of the noise.
    levels : int, optional
        Send one of so many evenly spaced, equally likely values, in place of a Gaussian signal.

    Returns
    -------
    pm.Model
        With `sent`, `received` and, if there are levels, the `symbol` that picks one.
    """
    if received is not None:
        received = checks.number("received", received)
    power, noise = checks.positive("power", power), checks.positive("noise", noise)
    if levels is not None:
        levels = checks.integer("levels", levels, minimum=2, maximum=MAX_LEVELS)

    with pm.Model() as model:
        if levels is None:
            sent = pm.Normal("sent", 0, power**0.5)
        else:
            values = np.linspace(-1, 1, levels)
            symbol = pm.Categorical("symbol", np.full(levels, 1 / levels))
            sent = pm.Deterministic("sent", pt.constant(values * power**0.5 / values.std())[symbol])
        pm.Normal("received", sent, noise**0.5, observed=received)
    return model
