"""
The mean of a Gaussian
======================

Ten patients each tried two sleeping drugs (Student, *Biometrika* 6, 1908). How many more hours of
sleep does the second drug give on average, and how sure can we be?
"""

# %%
# Known variance
# --------------
# First pretend that we know the spread :math:`\sigma` between patients. With the prior
# :math:`\mu \sim \mathcal N(\mu_0, \sigma^2/\kappa)`, which is worth :math:`\kappa` patients, the
# posterior is Gaussian too. Precisions add, and the mean is a weighted average:
#
# .. math:: \mu \mid D \sim \mathcal N\Big(\frac{\kappa\mu_0 + n\bar x}{\kappa + n},\;
#           \frac{\sigma^2}{\kappa + n}\Big)

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display
from numpy.typing import ArrayLike

import closedform as cf
from closedform.figures import panels
from models.gaussian_mean import EXTRA_SLEEP


def known_variance(data: ArrayLike, sigma: float, prior_mean: float, kappa: float) -> pm.Model:
    """Model the mean of measurements whose spread is known."""
    with pm.Model() as model:
        mu = pm.Normal("mu", prior_mean, sigma / kappa**0.5)
        pm.Normal("data", mu, sigma, observed=data)
    return model


hours = np.array(EXTRA_SLEEP)
sigma = hours.std(ddof=1)
print(f"{len(hours)} patients, mean {hours.mean():.2f} hours, standard deviation {sigma:.2f}")
known = cf.exact(known_variance(hours, sigma=sigma, prior_mean=0, kappa=0.25))
display(known.explain())

# %%
# Unknown variance
# ----------------
# In truth :math:`\sigma` came from the same ten numbers. Give :math:`\sigma^2` an inverse gamma
# prior. The posterior of :math:`\mu` is then a blend of Gaussians of every width: a Student t.

data, prior_mean, kappa = hours, 0, 0.25
shape, scale = 1, 1.5

with pm.Model() as model:
    sigma = pm.math.sqrt(pm.InverseGamma("variance", shape, scale))
    mu = pm.Normal("mu", prior_mean, sigma / kappa**0.5)
    pm.Normal("data", mu, sigma, observed=data)

unknown = cf.exact(model)
display(unknown.explain())

# %%
# Now sample the same model, and hold the draws against that answer.

comparison = cf.compare(model, random_seed=1)
display(comparison)
figure = comparison.plot()

# %%
# What it means
# -------------
# The two posteriors have one centre and look alike, but their tails differ. Taking the variance as
# known makes it seem far less likely that the second drug is no better.
#
# The next *patient* is another matter than the *mean*: the predictive distribution adds the spread
# between patients, which no amount of data removes.

left, right = panels(2)
grid = np.linspace(-0.5, 3.5, 300)
wide = np.linspace(-3.5, 6.5, 300)
for name, post, style in (("known variance", known, "--"), ("unknown variance", unknown, "-")):
    patient = post.predictive("data")
    print(f"{name}: P(mu < 0) = {post['mu'].cdf(0):.2g}", end=", ")
    print(f"P(the next patient sleeps less) = {patient.cdf(0):.2f}")
    left.semilogy(grid, post["mu"].pdf(grid), style, label=name)
    right.plot(wide, patient.pdf(wide), style, label=name)
right.plot(hours, np.zeros_like(hours), "k|", markersize=14, label="patients")
left.set(title="The mean", xlabel="extra sleep (hours)", ylabel="density (log scale)")
right.set(title="The next patient", xlabel="extra sleep (hours)", ylabel="density")
left.legend()
right.legend(loc="upper left", fontsize="small")
plt.show()

# %%
# Move the sliders
# ----------------
# Let the patients in one by one. The prior is worth ``kappa`` patients who gained nothing.


def first_patients(patients: int, kappa: float) -> pm.Model:
    """Build the model for this many of the patients, with a known sd."""
    return known_variance(EXTRA_SLEEP[:patients], sigma=1.5, prior_mean=0, kappa=kappa)


sliders = cf.explore(first_patients, patients=range(11), kappa=[1, 2, 4, 10])
sliders

# %%
# Things to try
# -------------
# - Be a sceptic, with ``kappa = 10``. Where does the posterior mean land?
# - Leave out the patient who gained 4.6 hours. Why does the case for the drug get *stronger*?
# - Replace ``sigma / kappa**0.5`` by 2. With an unknown variance that prior is not conjugate: what
#   does ``unknown.method`` say now?
