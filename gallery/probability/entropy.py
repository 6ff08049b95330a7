"""
Entropy
=======

How many bits does it take to record a coin flip? And how many bits does the flip tell us about the
coin?
"""

# %%
# Surprise and entropy
# --------------------
# An outcome of probability :math:`p` carries :math:`-\log_2 p` bits of surprise, so the surprises
# of independent outcomes add. Entropy is the expected surprise:
#
# .. math:: H(X) = -\sum_x P(x) \log_2 P(x)

import bz2
import zlib

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import panels, pooled
from closedform.plots import POSTERIOR


def known_coin(heads: int | None = None, flips: int = 1, p: float = 0.5) -> pm.Model:
    """Model the heads of a coin whose bias is known. With `heads=None` they are not yet seen."""
    with pm.Model() as model:
        pm.Binomial("heads", flips, p, observed=heads)
    return model


coin = known_coin(flips=1, p=0.1)
surprise = -np.log2(cf.exact(coin)["heads"].pmf([0, 1]))
entropy = cf.entropy(coin, "heads")
flips = pooled(cf.sample(coin, draws=25_000, random_seed=1), "heads").astype(int)
print(f"Surprise: {surprise[0]:.3f} bits for tails, {surprise[1]:.3f} for heads")
print(f"Entropy: {entropy:.4f} bits")
print(f"Average surprise in {len(flips):,} sampled flips: {surprise[flips].mean():.4f} bits")

# %%
# The floor under compression
# ---------------------------
# No lossless code can average fewer bits a flip than the entropy (Shannon's source coding theorem).
# Pack 400,000 flips eight to a byte, and hand them to two real compressors.

generator = np.random.default_rng(1)
biases = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5])
floor = np.array([cf.entropy(known_coin(flips=1, p=p), "heads") for p in biases])
records = [np.packbits(generator.random(400_000) < p).tobytes() for p in biases]
rates = {
    "zlib": [len(zlib.compress(record, 9)) / len(record) for record in records],
    "bzip2": [len(bz2.compress(record, 9)) / len(record) for record in records],
}
bits = pd.DataFrame({"entropy": floor, **rates}, pd.Index(biases, name="P(heads)"))
display(bits.rename_axis(columns="bits a flip").round(3))

# %%
# What data tell about a parameter
# --------------------------------
# The information gained is the Kullback-Leibler divergence from prior to posterior:
#
# .. math:: \int p(\theta \mid D) \log_2 \frac{p(\theta \mid D)}{p(\theta)} \, d\theta
#
# Four times the flips halve the posterior's width, which is worth one more bit. So recording flips
# costs bits in proportion to their number, but what they teach grows only as its logarithm.


def beta_binomial(heads: int, flips: int, a: float, b: float) -> pm.Model:
    """Model a coin whose chance of a head, p, has a Beta(a, b) prior."""
    with pm.Model() as model:
        p = pm.Beta("p", a, b)
        pm.Binomial("heads", flips, p, observed=heads)
    return model


lengths = 10 * 4 ** np.arange(6)
gains = [cf.information_gain(beta_binomial(n // 10, n, a=1, b=1)) for n in lengths.tolist()]
learnt = pd.DataFrame({"heads": lengths // 10, "bits gained": gains}, lengths)
display(learnt.rename_axis("flips").round(2))

left, right = panels(2)
grid = np.linspace(0.002, 0.5, 40)
curve = [cf.entropy(known_coin(flips=1, p=p), "heads") for p in grid]
left.fill_between(grid, curve, color=POSTERIOR, alpha=0.2, label="below the entropy: impossible")
for (name, rate), marker in zip(rates.items(), "os", strict=True):
    left.plot(biases, rate, marker, label=name)
left.set(title="Compressing coin flips", xlabel="P(heads)", ylabel="bits a flip", ylim=(0, None))
left.legend(loc="lower right")
right.semilogx(lengths, gains, "o-", color=POSTERIOR)
right.set(title="Learning the bias", xlabel="flips, one in ten heads", ylabel="bits gained")
plt.show()

# %%
# Things to try
# -------------
# - Sort the flips before packing them. Why does beating the floor not break the theorem?
# - Start from ``a=10, b=90``, then from ``a=90, b=10``. Which prior learns more from the same data?
