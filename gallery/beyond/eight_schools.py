"""
Eight schools
=============

Eight schools each tested a coaching programme (Rubin 1981). School A measured a gain of 28 points,
with a standard error of 15. Should it believe that, when the others found much less?
"""

# %%
# Partial pooling
# ---------------
# Let the true effects come from one population, whose spread :math:`\tau` is unknown:
#
# .. math:: \theta_j \sim \mathcal N(\mu, \tau^2) \qquad y_j \sim \mathcal N(\theta_j, \sigma_j^2)
#
# With :math:`\tau = 0` all schools are the same, and with a huge :math:`\tau` each stands alone.
# Given :math:`\tau` everything is Gaussian, so the exact answer needs one numerical integral. The
# model writes :math:`\theta_j = \mu + \tau z_j`, which is easier to sample.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import overlay, panels, pooled
from closedform.plots import LIKELIHOOD, POSTERIOR, PRIOR
from models.eight_schools import EFFECTS, ERRORS

names, effects, errors = list("ABCDEFGH"), np.array(EFFECTS), np.array(ERRORS)
prior_mean, prior_sd, tau_scale = 0, 5, 5

with pm.Model(coords={"group": names}) as model:
    mu = pm.Normal("mu", prior_mean, prior_sd)
    tau = pm.HalfCauchy("tau", tau_scale)
    z = pm.Normal("z", 0, 1, dims="group")
    theta = pm.Deterministic("theta", mu + tau * z, dims="group")
    pm.Normal("effects", theta, errors, observed=effects, dims="group")

post = cf.exact(model)
comparison = cf.compare(model, random_seed=1)
display(comparison)

# %%
# What it means
# -------------
# The estimates differ no more than their errors would explain, so the data favour a small
# :math:`\tau`, and every school is pulled most of the way to the common mean.

theta = post["theta"]
drawn = pooled(post.draw(20_000, random_seed=1), "theta")
a_is_best = np.mean(drawn.argmax(axis=1) == 0)
print(f"School A: {theta.mean()[0]:.1f} ± {theta.std()[0]:.1f} points")
print(f"P(its effect is 28 or more) = {theta[0].sf(28):.3f}")
print(f"P(it is the best of the eight) = {a_is_best:.2f}")

left, right = panels(2)
places = np.arange(len(names))
left.errorbar(places - 0.15, effects, errors, fmt="s", color=LIKELIHOOD, label="alone")
left.errorbar(places + 0.15, theta.mean(), theta.std(), fmt="o", color=POSTERIOR, label="pooled")
left.axhline(post["mu"].mean(), color="grey", linestyle=":", label="common mean")
left.set_xticks(places, names)
left.set(title="Effects, ± one standard deviation", xlabel="school", ylabel="gain (points)")
left.legend(loc="upper center", ncols=3, fontsize="small", frameon=False)
left.margins(y=0.15)
overlay(right, post["tau"], pooled(comparison.draws, "tau"))
grid = np.linspace(0, 25, 100)
right.plot(grid, post.prior()["tau"].pdf(grid), "--", color=PRIOR, label="prior")
right.set(title="The spread between schools", xlabel="tau (points)", xlim=(0, 25))
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - Divide the errors by 5. How much pooling is left?
# - The prior on the common mean is fairly tight. Set ``prior_sd = 50``: what moves?
# - Drop ``z``, write ``theta = pm.Normal("theta", mu, tau, dims="group")``, and give ``cf.compare``
#   the draws of a plain ``pm.sample``. The posterior is the same; is the verdict?
