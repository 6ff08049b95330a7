"""
Independence
============

If two things are independent, do they stay so when we learn a third? If they are dependent, must
they stay dependent? The answer is no both times.
"""

# %%
# Independent, until you know their XOR
# -------------------------------------
# :math:`X` and :math:`Y` are independent if :math:`P(x, y) = P(x)\,P(y)` for all values, and
# independent given :math:`Z` if
#
# .. math:: P(x, y \mid z) = P(x \mid z)\,P(y \mid z)
#
# Their mutual information measures the gap between the two sides, and is 0 only where there is
# none. Take two fair bits, and let :math:`Z` be 1 when they differ.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import closedform as cf
from closedform.figures import panels, pooled, shades
from closedform.plots import POSTERIOR


def xor(z: int | None = None, p: float = 0.5) -> pm.Model:
    """Model two bits and their XOR, z. With `z=None` it is not seen."""
    with pm.Model() as model:
        x = pm.Bernoulli("x", p)
        y = pm.Bernoulli("y", p)
        # A Deterministic cannot be observed, but a Bernoulli with probability 0 or 1 can.
        pm.Bernoulli("z", pm.math.switch(pm.math.neq(x, y), 1.0, 0.0), observed=z)
        pm.Deterministic("pair", 2 * x + y)
    return model


def shared_bits(model: pm.Model) -> list[float]:
    """Say whether x and y are independent, alone and given z, and return what they share."""
    bits = []
    for given in (None, "z"):
        bits.append(cf.mutual_information(model, "x", "y", given=given))
        word = "independent" if cf.independent(model, "x", "y", given=given) else "dependent"
        print(f"Given {given or 'nothing'}: {word} ({bits[-1]:.4f} bits)")
    return bits


xor_bits = shared_bits(xor())

# %%
# Dependent, until you know their source
# --------------------------------------
# Now take another model: :math:`Z` is a fair bit, and :math:`X` and :math:`Y` are
# copies of it, each flipped one time in ten. One copy is a good guess at the other, but only
# because it hints at :math:`Z`. Once :math:`Z` is known, what is left is unrelated noise.


def noisy_copies(z: int | None = None, flip: float = 0.1) -> pm.Model:
    """Model a fair bit, z, and two noisy copies of it."""
    with pm.Model() as model:
        original = pm.Bernoulli("z", 0.5, observed=z)
        x = pm.Bernoulli("x", pm.math.switch(original, 1 - flip, flip))
        y = pm.Bernoulli("y", pm.math.switch(original, 1 - flip, flip))
        pm.Deterministic("pair", 2 * x + y)
    return model


copy_bits = shared_bits(noisy_copies())

# %%
# Here are the four joint tables, exact and sampled. A table shows independence when its rows are
# proportional to each other.

cases = {
    "XOR": xor(),
    "XOR, given z = 1": xor(z=1),
    "Copies": noisy_copies(),
    "Copies, given z = 1": noisy_copies(z=1),
}
tables, comparisons = {}, {}
axes = panels(2, 2, figsize=(7, 6))
for axis, (title, model) in zip(axes.flat, cases.items(), strict=True):
    comparisons[title] = cf.compare(model, random_seed=1, progressbar=False)
    print(f"{title}: {comparisons[title].verdict}")
    # The pair is the binary number xy.
    tables[title] = cf.exact(model)["pair"].pmf(np.arange(4)).reshape(2, 2)
    pairs = pooled(comparisons[title].draws, "pair")
    axis.imshow(tables[title], cmap=shades(POSTERIOR), vmin=0, vmax=1.3)
    for (x, y), exact in np.ndenumerate(tables[title]):
        text = f"{exact:.2f}\n(drawn {np.mean(pairs == 2 * x + y):.2f})"
        axis.text(y, x, text, ha="center", va="center")
    axis.set(title=title, xlabel="y", ylabel="x", xticks=[0, 1], yticks=[0, 1])
plt.show()

# %%
# What it means
# -------------
# Knowing a common *effect* ties its causes together. Knowing a common *cause* sets its effects
# apart. Neither kind of independence implies the other.
#
# Things to try
# -------------
# - In the XOR model, is ``x`` independent of ``z``? Is every pair independent? Are all three?
# - Raise ``flip`` to 0.5, then to 0.9. What happens to the copies' mutual information?
