"""
Poisson regression
==================

Doll and Hill (1966) followed British doctors for ten years, and counted the deaths from coronary
disease. Smokers died at 1.7 times the rate of the others, but they were also older. How much is
left once age is allowed for?
"""

# %%
# A line in the log of the rate
# -----------------------------
# Each group was watched for a different time :math:`t`, its *exposure*:
#
# .. math:: y \sim \text{Poisson}(t \lambda) \qquad \log\lambda = \text{level} + \beta \cdot
#    (x - \bar x)
#
# So a predictor multiplies the rate, by :math:`e^\beta` for each unit. A category such as smoking
# is a predictor that is 0 or 1.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import SERIES, panels, pooled
from models.poisson_regression import AGES, DEATHS, SMOKER, YEARS

y, exposure = np.array(DEATHS), np.array(YEARS)


def poisson_regression(predictors: pd.DataFrame) -> pm.Model:
    """Model the deaths in a thousand years of life, with a wide prior on each slope."""
    x, names = predictors.to_numpy(), list(predictors)
    centre = x.mean(axis=0)
    mean, sd = np.zeros(1 + len(names)), np.append(10, 2.5 / x.std(axis=0))
    with pm.Model(coords={"predictor": names}) as model:
        level = pm.Normal("level", mean[0], sd[0])
        slopes = pm.Normal("slopes", mean[1:], sd[1:], dims="predictor")
        pm.Deterministic("intercept", level - pm.math.dot(centre, slopes))
        rate = pm.math.exp(level + pm.math.dot(x - centre, slopes))
        pm.Poisson("y", rate * exposure, observed=y)
    return model


doctors = pd.DataFrame({"smoker": SMOKER, "age": AGES})
model = poisson_regression(doctors)
post = cf.exact(model)
comparison = cf.compare(model, exact=post, random_seed=1)
display(comparison)
low, middle, high = np.exp(post["slopes"][0].ppf([0.055, 0.5, 0.945]))
print(f"At the same age, smokers die at {middle:.2f} times the rate ({low:.2f} to {high:.2f})")

# %%
# Right arithmetic, wrong model
# -----------------------------
# The verdict is "agree", but the lines on the left miss the data: the rate levels off with age, and
# smoking multiplies it most in the young. Two more predictors say so, the square of age and the
# product of age and smoking. The evidence charges for both, and still prefers them.

decades = (doctors["age"] - 60) / 10
richer = doctors.assign(bend=decades**2, interaction=decades * doctors["smoker"])
curves = poisson_regression(richer)
log_factor = cf.evidence(curves).log - cf.evidence(model).log
print(f"The curves have e^{log_factor:.0f} times the evidence of the lines")

fits = {"Lines": (doctors, post), "Curves": (richer, cf.exact(curves))}
for axis, (title, (table, fit)) in zip(panels(2, sharey=True), fits.items(), strict=True):
    draws = fit.draw(2000, random_seed=1)
    rates = np.exp(
        pooled(draws, "intercept")[:, None] + pooled(draws, "slopes") @ table.to_numpy().T
    )
    for smoker, label in enumerate(["non-smokers", "smokers"]):
        rows, colour = doctors["smoker"] == smoker, SERIES[smoker]
        band = np.quantile(rates[:, rows], [0.055, 0.945], axis=0)
        axis.fill_between(doctors["age"][rows], *band, color=colour, alpha=0.3, linewidth=0)
        axis.plot(doctors["age"][rows], (y / exposure)[rows], "o", color=colour, label=label)
    axis.set(title=f"{title}, with 89% bands", xlabel="age", yscale="log")
    axis.set_ylabel("deaths in 1,000 years of life")
    axis.legend(loc="lower right")
plt.show()

# %%
# Things to try
# -------------
# - Leave out age. Do you get back the 1.7? Why is it too high?
# - Add only one of the two new predictors. Which of them earns more evidence?
# - Treat age as a category, with ``pd.get_dummies(doctors, columns=["age"], drop_first=True,
#   dtype=float)``. On the command line that is ``--factors age``.
