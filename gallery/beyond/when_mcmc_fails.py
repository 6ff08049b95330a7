"""
When MCMC fails
===============

Here are three small, innocent models on which a plain ``pm.sample`` returns draws that cannot be
trusted. Would you notice?
"""

# %%
# A hard constraint
# -----------------
# Two fair bits are known to differ. PyMC updates one bit at a time, and flipping either alone
# breaks the constraint, so no chain ever moves.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import overlay, panels, pooled
from closedform.plots import DRAWS

plain: dict[str, cf.Comparison] = {}
careful: dict[str, cf.Comparison] = {}


def try_both(name: str, model: pm.Model, **options: dict) -> None:
    """Sample a model with plain PyMC, and judge those draws."""
    silent = {"quiet": True, "compute_convergence_checks": False}
    draws = pm.sample(model=model, chains=4, cores=1, random_seed=1, **silent, **options)
    plain[name] = cf.compare(model, draws, random_seed=1)
    display(plain[name])
    careful[name] = cf.compare(model, random_seed=1, progressbar=False)
    print(f"\nWith cf.sample instead: {careful[name].verdict}")


z, p = 1, 0.5
with pm.Model() as xor:
    x = pm.Bernoulli("x", p)
    y = pm.Bernoulli("y", p)
    # A Deterministic cannot be observed, but a Bernoulli with probability 0 or 1 can.
    pm.Bernoulli("z", pm.math.switch(pm.math.neq(x, y), 1.0, 0.0), observed=z)
    pm.Deterministic("pair", 2 * x + y)

# The default start, with both bits equal, is impossible.
try_both("XOR", xor, initvals={"x": 1, "y": 0})

# %%
# A prior with tiny parameters
# ----------------------------
# Beta(0.01, 0.01) is often chosen to "let the data speak". After ten tails, the posterior of the
# log-odds is a plateau hundreds of units long that ends in a cliff. No one step size suits both,
# so the sampler falls off the cliff (a divergence) and seldom reaches the large values of p.

heads, flips = 0, 10
a = b = 0.01
with pm.Model() as coin:
    p = pm.Beta("p", a, b)
    pm.Binomial("heads", flips, p, observed=heads)
try_both("Tiny prior", coin)

# %%
# A mixture with two good explanations
# ------------------------------------
# Three clumps of points, and only two components. The middle clump can join either neighbour, and
# a chain that has made its choice cannot cross the valley to the other. This is more than a swap of
# labels, which the verdict ignores. ``cf.sample`` looks for the peaks first, and gives each its
# share of the draws.

points = [-8.5, -8, -7.5, -0.5, 0, 0.5, 7.5, 8, 8.5]
with pm.Model() as mixture:
    means = pm.Normal("means", 0, 10, shape=2)
    pm.NormalMixture("points", w=[0.5, 0.5], mu=means, sigma=1, observed=points)
try_both("Mixture", mixture)

# %%
# What it means
# -------------
# A sampler reports where it has been, and cannot report what it has missed. R-hat and divergences
# are symptoms that are often there, but not always. Test a sampler on a version of your model that
# is small enough to solve exactly.

left, middle, right = panels(3)
overlay(left, plain["XOR"].posterior["x"], pooled(plain["XOR"].draws, "x"))
left.set(xlabel="x")

cuts = np.logspace(-4, -0.6, 40)
above = np.mean(pooled(plain["Tiny prior"].draws, "p")[:, None] > cuts, axis=0)
middle.fill_between(cuts, above, color=DRAWS, alpha=0.5, label="draws")
middle.semilogx(cuts, plain["Tiny prior"].posterior["p"].sf(cuts), label="exact")
middle.set(xlabel="t", ylabel="P(p > t)", ylim=(0, None))

lower = plain["Mixture"].draws["posterior"]["means"].values.min(axis=-1)
exact = pooled(plain["Mixture"].posterior.draw(1000, random_seed=1), "means").min(axis=-1)
right.plot(lower.ravel(), ".", color=DRAWS, markersize=2, label="draws")
right.plot(lower.size + np.arange(1000), exact, ".", markersize=2, label="exact")
right.set_xticks(np.arange(500, 5000, 1000), ["1", "2", "3", "4", "exact"])
right.set(xlabel="chain", ylabel="the lower mean")

for axis, (name, comparison) in zip((left, middle, right), plain.items(), strict=True):
    axis.set_title(f"{name}: {comparison.verdict}")
middle.legend()
plt.show()

# %%
# Things to try
# -------------
# - Soften the XOR so that it is wrong one time in a hundred. How many draws does a chain now need?
# - Pass ``target_accept=0.99`` for the tiny prior. Does the usual advice help?
# - Move the outer clumps to ±4. When do the chains begin to cross?
