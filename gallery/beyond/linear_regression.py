"""
Linear regression
=================

How does the progress of diabetes over a year depend on body mass index? The data are 442 patients
(Efron et al. 2004), bundled with scikit-learn.
"""

# %%
# A line, with its uncertainty
# ----------------------------
# .. math:: y_i \sim \mathcal N(\beta_0 + \beta_1 x_i,\; \sigma^2)
#
# The mean is linear in the coefficients. We take the reference prior, which is
# flat in the coefficients and in :math:`\log\sigma`. The posterior then has a closed form: each
# coefficient follows Student's t, centred on its least-squares value.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display
from sklearn.datasets import load_diabetes

import closedform as cf
from closedform.figures import ellipse, panels, pooled
from closedform.plots import DRAWS, POSTERIOR

patients = load_diabetes(as_frame=True, scaled=False).frame
progress = patients["target"]
names = ["bmi"]
x, y = patients[names].to_numpy(), progress.to_numpy()

# The line's level at the mean of x is independent of its slopes, and so is easy to sample.
x_mean = x.mean(axis=0)
with pm.Model(coords={"predictor": names}) as model:
    level = pm.Flat("level")
    slopes = pm.Flat("slopes", dims="predictor")
    sigma = pm.math.exp(pm.Flat("log_sigma"))
    pm.Deterministic("intercept", level - pm.math.dot(x_mean, slopes))
    pm.Deterministic("variance", sigma**2)
    pm.Normal("y", level + pm.math.dot(x - x_mean, slopes), sigma, observed=y)

post = cf.exact(model)
comparison = cf.compare(model, random_seed=1)
display(comparison)
print(
    "Least squares: slope {:.3f}, intercept {:.1f}".format(*np.polyfit(patients.bmi, progress, 1))
)

# %%
# The line is known well, and a single patient is not. The intercept is the line's height at a body
# mass index of 0, far from any patient, so it is tied tightly to the slope.

draws = post.draw(4000, random_seed=1)
intercept, slope = pooled(draws, "intercept"), pooled(draws, "slopes")[:, 0]
grid = np.linspace(17, 43, 27)
lines = intercept[:, None] + slope[:, None] * grid
noise = np.sqrt(pooled(draws, "variance"))[:, None]
new_patients = np.random.default_rng(1).normal(lines, noise)
correlation = np.corrcoef(intercept, slope)[0, 1]
print(f"Correlation of intercept and slope: {correlation:.3f}")

left, right = panels(2)
left.plot(patients.bmi, progress, "k.", markersize=3, alpha=0.5)
for values, alpha, label in ((new_patients, 0.15, "a new patient"), (lines, 0.7, "the line")):
    low, high = np.quantile(values, [0.055, 0.945], axis=0)
    left.fill_between(grid, low, high, color=POSTERIOR, alpha=alpha, linewidth=0, label=label)
left.set(title="89% bands", xlabel="body mass index", ylabel="progress of the disease")
left.legend(loc="upper left")
sampled = [pooled(comparison.draws, name)[:1000].ravel() for name in ("intercept", "slopes")]
right.plot(*sampled, ".", color=DRAWS, markersize=4, label="MCMC draws")
centre, covariance = (intercept.mean(), slope.mean()), np.cov(intercept, slope)
ellipse(right, centre, covariance, color=POSTERIOR, linewidth=2, zorder=3, label="89% region")
right.set(title="The joint posterior", xlabel="intercept", ylabel="slope")
right.legend()

# %%
# Which predictors earn their place?
# ----------------------------------
# Another predictor never worsens the least-squares fit. The evidence charges for each one, at a
# price that the prior sets, so a flat prior has none. We take the conjugate prior: an inverse
# gamma for :math:`\sigma^2`, and Gaussians of width :math:`10\sigma` for the intercept and
# :math:`0.2\sigma` for each slope. Blood pressure is worth the price, and age on top of it is not.


def regression_on(names: list[str]) -> pm.Model:
    """Model the progress as a linear function of these columns."""
    x = patients[names].to_numpy()
    centre, width = np.zeros(1 + len(names)), np.array([10] + [0.2] * len(names))
    shape, scale = 1, 2500
    with pm.Model(coords={"predictor": names}) as model:
        sigma = pm.math.sqrt(pm.InverseGamma("variance", shape, scale))
        intercept = pm.Normal("intercept", centre[0], width[0] * sigma)
        slopes = pm.Normal("slopes", centre[1:], width[1:] * sigma, dims="predictor")
        pm.Normal("y", intercept + pm.math.dot(x, slopes), sigma, observed=y)
    return model


choices = (["bmi"], ["bmi", "bp"], ["bmi", "bp", "age"])
ranking = cf.rank({" + ".join(names): regression_on(names) for names in choices})
display(ranking.drop(columns="method"))
plt.show()

# %%
# Things to try
# -------------
# - Subtract the mean from ``bmi``. What happens to the correlation, and what does the intercept
#   mean now?
# - Fit only the first ten patients, and watch the two bands.
# - The band for a new patient reaches below zero, which no patient can. Model the logarithm.
