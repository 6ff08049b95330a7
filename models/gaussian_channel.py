"""A signal with Gaussian noise added."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from closedform import checks

# One byte a symbol: more levels are as good as a continuous signal.
MAX_LEVELS = 256


def gaussian_signal_model(received: float | None, power: float, noise: float) -> pm.Model:
    """Return the model in which the signal is Gaussian, like the noise."""
    with pm.Model() as model:
        sent = pm.Normal("sent", 0, power**0.5)
        pm.Normal("received", sent, noise**0.5, observed=received)
    return model


def symbol_model(received: float | None, values: np.ndarray, noise: float) -> pm.Model:
    """Return the model in which the signal is one of several equally likely values."""
    with pm.Model() as model:
        symbol = pm.Categorical("symbol", np.full(len(values), 1 / len(values)))
        sent = pm.Deterministic("sent", pt.constant(values)[symbol])
        pm.Normal("received", sent, noise**0.5, observed=received)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: the value that arrived, or None if it is not known
    received = None

    # The variances of the signal and of the noise
    power, noise = 1, 1
    return gaussian_signal_model(received, power, noise)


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
    if levels is None:
        return gaussian_signal_model(received, power, noise)
    values = np.linspace(-1, 1, checks.integer("levels", levels, minimum=2, maximum=MAX_LEVELS))
    return symbol_model(received, values * power**0.5 / values.std(), noise)
