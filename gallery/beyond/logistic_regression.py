"""
Logistic regression
===================

In 7 of the 23 shuttle launches before Challenger's last, an O-ring was damaged (Dalal, Fowlkes and
Hoadley 1989). The coldest of them was at 53 °F. What was the risk at 31 °F, the forecast for that
morning?
"""

# %%
# A line in the log odds
# ----------------------
# A probability cannot follow a line for long, but its log odds can:
#
# .. math:: \log\frac{p}{1 - p} = \text{level} + \text{slope} \cdot (x - \bar x)
#
# No prior is conjugate to this likelihood, so the exact answer is a numerical integral over the two
# unknowns. The slope's prior lets the log odds move by about 2.5 when the temperature moves by its
# standard deviation.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display
from scipy.special import expit

import closedform as cf
from closedform.figures import overlay, panels, pooled
from closedform.plots import POSTERIOR
from models.logistic_regression import DAMAGED, TEMPERATURES

x, names = np.column_stack([TEMPERATURES]), ["temperature"]
y, trials = DAMAGED, 1
centre = x.mean(axis=0)
mean, sd = np.array([0, 0]), np.array([2.5, 2.5 / x.std()])

with pm.Model(coords={"predictor": names}) as model:
    level = pm.Normal("level", mean[0], sd[0])
    slopes = pm.Normal("slopes", mean[1:], sd[1:], dims="predictor")
    pm.Deterministic("intercept", level - pm.math.dot(centre, slopes))
    log_odds = level + pm.math.dot(x - centre, slopes)
    pm.Binomial("y", trials, pm.math.sigmoid(log_odds), observed=y)

post = cf.exact(model)
comparison = cf.compare(model, exact=post, random_seed=1)
display(comparison)

# %%
# A prediction
# ------------
# The probability of damage is the curve's height, averaged over the posterior. At 31 °F it is far
# from all the data, and so rests on our belief that the line goes on.

colder_is_worse = post.probability(slopes[0] < 0)
risk = post[pm.math.sigmoid(level + slopes[0] * (31 - centre[0]))]
print(f"P(cold raises the risk) = {colder_is_worse:.3f}")
print(f"P(damage at 31 °F) = {risk.mean():.2f}")

draws, grid = post.draw(4000, random_seed=1), np.linspace(28, 85, 58)
curves = expit(pooled(draws, "intercept")[:, None] + pooled(draws, "slopes") * grid)
left, right = panels(2)
band = np.quantile(curves, [0.055, 0.945], axis=0)
left.fill_between(grid, *band, color=POSTERIOR, alpha=0.25, linewidth=0, label="89% band")
left.plot(grid, curves.mean(axis=0), color=POSTERIOR, label="mean")
left.plot(TEMPERATURES, y, "ko", alpha=0.4, label="launches")
left.axvline(31, color="grey", linestyle=":")
left.set(title="The probability of damage", xlabel="temperature (°F)")
left.legend(loc=(0.1, 0.1))
overlay(right, post["slopes"][0], pooled(comparison.draws, "slopes")[:, 0])
right.set(title="The slope", xlabel="change in log odds for each °F")
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - On the night before, only the launches with damage were looked at. Plot those seven alone. Can
#   you still see a trend?
# - Make the slope's prior ten times as wide, and then a tenth as wide. What happens to the risk,
#   and to ``post.log_evidence``?
# - Put the posterior means into the curve, in place of averaging it. Why is that risk higher?
