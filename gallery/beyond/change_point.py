"""
A change point
==============

Explosions in British coal mines became rarer at some time between 1851 and 1962 (Jarrett 1979).
When, and by how much?
"""

# %%
# Discrete outside, conjugate inside
# ----------------------------------
# Each year's count is Poisson, with one rate before the year :math:`s` and another from then on.
# For any one :math:`s` these are two Gamma-Poisson problems, each with an exact evidence. So try
# every year, and weigh it by that evidence:
#
# .. math:: P(s \mid D) \propto P(s)\,P(D_{<s})\,P(D_{\ge s}) \qquad
#           p(\lambda \mid D) = \sum_s P(s \mid D)\,p(\lambda \mid s, D)

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from IPython.display import display

import closedform as cf
from closedform.figures import overlay, panels, pooled
from closedform.plots import LIKELIHOOD, POSTERIOR
from models.change_point import DISASTERS, YEARS
from models.poisson_rate import poisson_rate

counts, times = np.array(DISASTERS), np.array(YEARS)
period = np.arange(len(times))
shape, rate = 1, 0.5  # the prior of both rates

with pm.Model() as model:
    switch = pm.DiscreteUniform("switch", 1, len(times) - 1)
    early = pm.Gamma("early_rate", shape, rate)
    late = pm.Gamma("late_rate", shape, rate)
    pm.Poisson("counts", pm.math.switch(period < switch, early, late), observed=counts)
    pm.Deterministic("change_time", pt.constant(times)[switch])

post = cf.exact(model)
comparison = cf.compare(model, random_seed=1)
display(comparison)

year = post["change_time"]
print(f"The likeliest first year of the new rate is {year.mode():.0f}", end=", ")
print(f"with probability {year.pmf(year.mode()):.2f}")

# %%
# Every single history has a sharp step. Their average is a slope, because the year is uncertain.

draws = post.draw(4000, random_seed=1)
early, late = pooled(draws, "early_rate")[:, None], pooled(draws, "late_rate")[:, None]
histories = np.where(times < pooled(draws, "change_time")[:, None], early, late)
print(f"The rate fell to {np.mean(late / early):.0%} ± {np.std(late / early):.0%} of what it was")

left, right = panels(2, width_ratios=[3, 2])
left.bar(times, counts, color=LIKELIHOOD, alpha=0.6, label="seen")
low, high = np.quantile(histories, [0.055, 0.945], axis=0)
left.fill_between(times, low, high, color=POSTERIOR, alpha=0.3, linewidth=0, label="89% band")
left.plot(times, histories.mean(axis=0), color=POSTERIOR, label="mean rate")
left.set(title="Coal-mining disasters", xlabel="year", ylabel="disasters a year")
overlay(right, year, pooled(comparison.draws, "change_time"))
right.set(title="When did it change?", xlabel="first year of the new rate", xlim=(1882, 1901))
left.legend()
right.legend()

# %%
# Was there a change at all?
# --------------------------
# The model assumes one, so its posterior cannot say. Hold it against a single steady rate with the
# same prior.

steady = poisson_rate(counts, shape=shape, rate=rate)
ranking = cf.rank({"one change": model, "steady": steady})
display(ranking.drop(columns="method"))
plt.show()

# %%
# Things to try
# -------------
# - Shuffle the counts. What becomes of the year's posterior, and of the ranking?
# - Fit only the years from 1900. Is there a second change?
