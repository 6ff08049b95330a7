"""
Channel capacity
================

A wire garbles one bit in ten. How much information can each use of it still carry?
"""

# %%
# Maximise the mutual information
# -------------------------------
# The mutual information is what the output :math:`Y` tells about the input :math:`X`. The sender
# cannot change the noise, but can choose how often to send each symbol:
#
# .. math:: C = \max_{P(x)} I(X; Y) \qquad I(X; Y) = H(Y) - H(Y \mid X)
#
# The binary symmetric channel flips either symbol equally often. The Z-channel never garbles a 0,
# so it pays to send a few more of those.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from IPython.display import display
from scipy.optimize import minimize_scalar
from sklearn.metrics import mutual_info_score

import closedform as cf
from closedform.figures import panels, pooled


def binary_channel(
    ones: float, flips: tuple[float, float], received: int | None = None
) -> pm.Model:
    """Model one bit. `flips` are the chances that a 0 and that a 1 is garbled."""
    with pm.Model() as model:
        sent = pm.Bernoulli("sent", ones)
        pm.Bernoulli("received", pm.math.switch(sent, 1 - flips[1], flips[0]), observed=received)
    return model


def information(ones: float, flips: tuple[float, float]) -> float:
    """Give the bits that one use of the channel carries."""
    return cf.mutual_information(binary_channel(ones=ones, flips=flips), "sent", "received")


channels = {"symmetric": (0.1, 0.1), "Z-channel": (0.0, 0.5)}
capacity, best_input = {}, {}
for name, flips in channels.items():
    best = minimize_scalar(lambda *given: -information(*given), bounds=(0, 1), args=(flips,))
    capacity[name], best_input[name] = -best.fun, best.x
    print(f"{name}: {capacity[name]:.4f} bits a use, sending ones {best.x:.1%} of the time")

# %%
# Sampling the symmetric channel and counting the pairs gives nearly the same number.

model = binary_channel(ones=best_input["symmetric"], flips=channels["symmetric"])
draws = cf.sample(model, draws=10_000, random_seed=1)
counted = mutual_info_score(pooled(draws, "sent"), pooled(draws, "received")) / np.log(2)
comparison = cf.compare(model, draws)
display(comparison)
print(f"Counted from the draws: {counted:.4f} bits")

# %%
# The Gaussian channel
# --------------------
# Now the input is any real number with mean square at most :math:`P`, and noise of variance
# :math:`N` is added. :math:`H(Y \mid X)` is the noise's entropy whatever we send, so the best input
# maximises :math:`H(Y)`. For a given variance the Gaussian does that, which gives
#
# .. math:: C = \tfrac12 \log_2 (1 + P/N)
#
# Inputs with a few evenly spaced levels and the same power come close while the signal is weak.
# When it is strong they stop at :math:`\log_2` of the number of levels.


def gaussian_input(power: float, noise: float = 1, received: float | None = None) -> pm.Model:
    """Model a Gaussian signal with noise added."""
    with pm.Model() as model:
        sent = pm.Normal("sent", 0, power**0.5)
        pm.Normal("received", sent, noise**0.5, observed=received)
    return model


def spaced_input(
    levels: int, power: float, noise: float = 1, received: float | None = None
) -> pm.Model:
    """Model a signal of evenly spaced levels with noise added."""
    values = np.linspace(-1, 1, levels)
    values *= power**0.5 / values.std()
    with pm.Model() as model:
        symbol = pm.Categorical("symbol", np.full(len(values), 1 / len(values)))
        sent = pm.Deterministic("sent", pt.constant(values)[symbol])
        pm.Normal("received", sent, noise**0.5, observed=received)
    return model


noise_entropy = np.log2(2 * np.pi * np.e) / 2  # of a Gaussian with variance 1
powers = np.logspace(-1, 3, 13)
inputs = {
    "Gaussian input": [gaussian_input(power) for power in powers],
    "4 levels": [spaced_input(4, power) for power in powers],
    "2 levels": [spaced_input(2, power) for power in powers],
}
rates = {
    label: [cf.entropy(each, "received") - noise_entropy for each in by_power]
    for label, by_power in inputs.items()
}
for label, rate in rates.items():
    print(f"{label}: {rate[3]:.3f} bits at P/N = {powers[3]:g}, {rate[-1]:.3f} at {powers[-1]:g}")

left, right = panels(2)
shares = np.linspace(0, 1, 31)
for (name, flips), style in zip(channels.items(), ("-", "--"), strict=True):
    (line,) = left.plot(shares, [information(ones, flips) for ones in shares], style, label=name)
    left.plot(best_input[name], capacity[name], "o", color=line.get_color())
left.set(title="Binary channels", xlabel="share of ones sent", ylabel="mutual information (bits)")
for (label, rate), style in zip(rates.items(), ("-", "--", ":"), strict=True):
    right.semilogx(powers, rate, style, label=label)
right.set(title="Gaussian channel", xlabel="signal-to-noise ratio P/N")
right.set_ylabel("mutual information (bits)")
left.legend()
right.legend()
plt.show()

# %%
# What it means
# -------------
# Garbling a tenth of the bits costs nearly half of the capacity, because the receiver does not know
# *which* tenth.
#
# Things to try
# -------------
# - Set both flip rates to 0.5, then to 0.9. Why is 0.9 as good as 0.1?
# - How much does the Z-channel lose if you just send ones half of the time?
