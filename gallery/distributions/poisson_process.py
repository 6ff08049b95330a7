"""
The Poisson process
===================

Events happen at random, at a steady rate. We can count them, or time the waits between them. Which
tells us more about the rate?
"""

# %%
# The binomial's limit
# --------------------
# Cut an hour into :math:`n` slots, each with a chance :math:`\lambda/n` of an event. As the slots
# shrink, the binomial count becomes Poisson, with mean and variance both :math:`\lambda`:
#
# .. math:: \binom nk \Big(\frac\lambda n\Big)^k \Big(1 - \frac\lambda n\Big)^{n-k}
#           \;\to\; \frac{\lambda^k e^{-\lambda}}{k!}

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from IPython.display import display
from numpy.typing import ArrayLike
from scipy import stats

import closedform as cf
from closedform.figures import panels
from closedform.plots import DRAWS, POSTERIOR
from models.known_coin import known_coin
from models.poisson_rate import poisson_rate
from models.waiting_times import HOURS

rate = 3
values = np.arange(11)
binomials = {n: cf.exact(known_coin(flips=n, p=rate / n))["heads"] for n in (5, 20, 1000)}
table = pd.DataFrame(columns=["mean", "variance", "largest gap from the Poisson"])
for slots, count in binomials.items():
    gap = np.abs(count.pmf(values) - stats.poisson(rate).pmf(values)).max()
    table.loc[f"{slots} slots"] = count.mean(), count.var(), gap
display(table.astype(float).round(4))

# %%
# Exponential waits
# -----------------
# A wait is longer than :math:`t` when the count up to :math:`t` is 0, which has probability
# :math:`e^{-\lambda t}`. So waits are exponential, with mean :math:`1/\lambda` and variance
# :math:`1/\lambda^2`. Simulate 4,000 hours of a thousand slots, and look at them both ways.

happened = np.random.default_rng(1).random((4000, 1000)) < rate / 1000
counts = happened.sum(axis=1)
times = np.flatnonzero(happened) / 1000
waits = np.diff(times, prepend=0)
print(f"Counts: mean {counts.mean():.3f}, variance {counts.var():.3f} (theory {rate} and {rate})")
print(f"Waits:  mean {waits.mean():.3f}, variance {waits.var():.3f}", end=" ")
print(f"(theory {1 / rate:.3f} and {1 / rate**2:.3f})")

left, middle, right = panels(3)
first = times[times < 5]
left.step(np.r_[0, first, 5], np.r_[0 : len(first) + 1, len(first)], where="post", color=DRAWS)
left.set(title="The first five hours", xlabel="hours", ylabel="events so far")
middle.bar(values, np.mean(counts[:, None] == values, axis=0), color=DRAWS, alpha=0.5)
middle.plot(values, stats.poisson(rate).pmf(values), "o", color=POSTERIOR, label="Poisson")
middle.plot(values, binomials[5].pmf(values), "k.:", label="5 slots")
middle.set(title="Counts", xlabel="events in an hour", ylabel="probability")
grid = np.linspace(0, 2, 41)
right.hist(waits, grid - 0.0005, density=True, color=DRAWS, alpha=0.5, label="simulated")
right.plot(grid, stats.expon(scale=1 / rate).pdf(grid), color=POSTERIOR, label="exponential")
right.set(title="Waits", xlabel="hours between events", ylabel="density")
middle.legend()
right.legend()

# %%
# One rate, inferred twice
# ------------------------
# An aircraft's air conditioning failed twelve times (Proschan, *Technometrics* 5, 1963). Give one
# model the twelve waits, and the last lesson's only the count and the total time. Both likelihoods
# are proportional to :math:`\lambda^{n} e^{-\lambda T}`, so the posteriors are the same: under this
# model, *when* the events fell says nothing more about the rate.


def waiting_times(waits: ArrayLike, shape: float, rate: float) -> pm.Model:
    """Model the waits between events whose rate has a Gamma prior."""
    with pm.Model() as model:
        events_per_unit = pm.Gamma("rate", shape, rate)
        pm.Exponential("waits", events_per_unit, observed=waits)
    return model


model = waiting_times(HOURS, shape=1, rate=100)
from_waits = cf.exact(model)["rate"]
from_count = cf.exact(poisson_rate([len(HOURS)], exposure=sum(HOURS), shape=1, rate=100))["rate"]
print(f"From the waits: {from_waits}")
print(f"From the count: {from_count}")

comparison = cf.compare(model, random_seed=1)
display(comparison)
figure = comparison.plot()
plt.show()

# %%
# Things to try
# -------------
# - The process has no memory. Compare ``waits[waits > 0.5] - 0.5`` with ``waits``.
# - Pick moments at random, and average the lengths of the waits that they fall in. Why is that
#   twice the mean wait?
