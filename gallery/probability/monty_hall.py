"""
Monty Hall
==========

A prize is behind one of three doors. You pick one. The host, who knows where the prize is, opens
another door with nothing behind it and offers you the third. Should you switch?
"""

# %%
# Step by step
# ------------
# The chance of a win :math:`W` is hard to write down at once, and easy once we know where the prize
# is (:math:`Z`) and which door is opened (:math:`H`). So **add** these helper variables,
# **marginalise** over them, **expand** by the product rule, and **sum**:
#
# .. math:: P(W) = \sum_{z,h} P(W, z, h) = \sum_{z,h} P(z)\,P(h \mid z)\,P(W \mid z, h)
#
# The doors are 0, 1 and 2, and you pick door 2.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from IPython.display import display
from numpy.typing import ArrayLike

import closedform as cf
from closedform.figures import panels, pooled
from closedform.plots import DRAWS, POSTERIOR

terms = pd.DataFrame(
    [(0, 1, 1.0), (1, 0, 1.0), (2, 0, 0.5), (2, 1, 0.5)], columns=["z", "h", "P(h|z)"]
)
terms.insert(2, "P(z)", 1 / 3)
terms["P(W|z,h)"] = (terms["z"] != 2).astype(float)
terms["product"] = terms["P(z)"] * terms["P(h|z)"] * terms["P(W|z,h)"]
display(terms.set_index(["z", "h"]).round(3))
print(f"Sum: {terms['product'].sum():.4f}")

# %%
# The model gives the same answer after the host has opened door 1. ``host[prize]`` is the row of
# :math:`P(h \mid z)`, and ``guest[opened]`` spreads your switch over the doors that are left.


def monty_hall(picked: int, opened: int | None, liking: ArrayLike = (1, 1, 1)) -> pm.Model:
    """Model one game. `liking` is how much the host likes to open each door."""
    doors = np.size(liking)
    # Row i marks the doors that are neither door i nor the guest's.
    others = (1 - np.eye(doors)) * (np.arange(doors) != picked)
    host = pt.constant(others * liking / (others @ liking)[:, None])
    guest = pt.constant(others / others.sum(axis=1, keepdims=True))

    with pm.Model() as model:
        prize = pm.Categorical("prize", np.full(doors, 1 / doors))
        shown = pm.Categorical("opened", host[prize], observed=opened)
        switched = pm.Categorical("switched", guest[shown if opened is None else opened])
        pm.Deterministic("switch_wins", pm.math.eq(switched, prize))
    return model


model = monty_hall(picked=2, opened=1)
post = cf.exact(model)
print("P(prize at 0, 1, 2):", post["prize"].pmf([0, 1, 2]).round(4))
comparison = cf.compare(model, random_seed=1)
display(comparison)

# %%
# By simulation
# -------------
# Play many games and count. The error of a share :math:`p` estimated from :math:`n` games is
# :math:`\sqrt{p(1-p)/n}`: each further digit costs a hundred times as many games.

unplayed = monty_hall(picked=2, opened=None)
games = pooled(cf.sample(unplayed, draws=50_000, random_seed=2), "switch_wins")
chance = float(post["switch_wins"].mean())
sizes = np.array([4, 10, 40, 100, 400, 1000, 4000])
batches = [games[: len(games) // size * size].reshape(-1, size) for size in sizes]
errors = [np.sqrt(np.mean((batch.mean(axis=1) - chance) ** 2)) for batch in batches]
slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
print(f"Switching won {games.mean():.4f} of {len(games):,} games; the error goes as n^{slope:.2f}")

# %%
# More doors, and a host with a preference
# ----------------------------------------
# With more doors the host still opens one, and you switch to one of the rest at random. That always
# beats staying, by less and less. A host who likes door 1 tells you less by opening it, but even
# then switching never does worse than staying.

doors = np.arange(3, 11)
by_doors = [cf.exact(monty_hall(2, 1, np.ones(count)))["switch_wins"].mean() for count in doors]
likings = np.linspace(0.01, 0.99, 15)
by_liking = [cf.exact(monty_hall(2, 1, [1 - q, q, 1]))["switch_wins"].mean() for q in likings]

left, middle, right = panels(3)
left.loglog(sizes, np.sqrt(chance * (1 - chance) / sizes), color=POSTERIOR, label="theory")
left.loglog(sizes, errors, "o", color=DRAWS, label="simulated")
left.set(title="Simulation error", xlabel="games", ylabel="root mean square error")
middle.plot(doors, by_doors, "o-", label="switch")
middle.plot(doors, 1 / doors, "s--", label="stay")
middle.set(title="More doors", xlabel="doors", ylabel="chance of winning", ylim=(0, 1))
right.plot(likings, by_liking, label="switch")
right.plot(likings, 1 - np.array(by_liking), "--", label="stay")
right.set(title="The host opened door 1", ylabel="chance of winning", ylim=(0, 1))
right.set_xlabel("P(opens door 1 | free to choose)")
for axis in (left, middle, right):
    axis.legend()

# %%
# The three prisoners
# -------------------
# Two of the prisoners A, B and C will be released. A asks the guard to name one of the others who
# will be, and hears "B". Has A's chance dropped to one half? This is the same model: the "prize" is
# staying in prison, A is the door picked, and the guard is the host. A has learnt nothing about A,
# and a good deal about C.

release = 1 - cf.exact(monty_hall(picked=0, opened=1))["prize"].pmf([0, 1, 2])
for prisoner, probability in zip("ABC", release, strict=True):
    print(f"P({prisoner} is released) = {probability:.4f}")
plt.show()

# %%
# Things to try
# -------------
# - Give the guard a liking for naming B. When does A's chance really fall to one half?
# - Change ``host`` so that he opens either other door blindly. If he happens to miss the
#   prize, does switching still help?
