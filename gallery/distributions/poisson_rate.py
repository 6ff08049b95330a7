"""
A Poisson rate
==============

Horses kicked 122 Prussian cavalrymen to death in ten corps over twenty years (von Bortkiewicz,
1898). What was the rate? And was a year with four deaths in one corps more than bad luck?
"""

# %%
# Gamma prior, Poisson counts
# ---------------------------
# Rare, independent events at a rate :math:`\lambda` give a Poisson count over an exposure
# :math:`t`. The Gamma prior is conjugate: its shape collects events, and its rate exposure.
#
# .. math:: P(k \mid \lambda) = \frac{(\lambda t)^k e^{-\lambda t}}{k!} \qquad
#           \lambda \mid D \sim \operatorname{Gamma}(\alpha + \sum k_i,\; \beta + \sum t_i)

# sphinx_gallery_thumbnail_number = 2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from IPython.display import display
from numpy.typing import ArrayLike

import closedform as cf
from closedform.figures import panels
from closedform.plots import LIKELIHOOD, POSTERIOR
from models.poisson_rate import CORPS_YEARS, DEATHS


def poisson_rate(counts: ArrayLike, exposure: float, shape: float, rate: float) -> pm.Model:
    """Model counts of events whose rate has a Gamma prior."""
    with pm.Model() as model:
        events_per_unit = pm.Gamma("rate", shape, rate)
        pm.Poisson("counts", events_per_unit * exposure, observed=counts)
    return model


# One count for each of the 200 corps-years.
model = poisson_rate(np.repeat(DEATHS, CORPS_YEARS), exposure=1, shape=1, rate=1)
post = cf.exact(model)
display(post.explain())
estimates = cf.estimates(model)
display(estimates)

# %%
# Now sample the same model, and hold the draws against that answer.

comparison = cf.compare(model, random_seed=1)
display(comparison)
figure = comparison.plot()

# %%
# Exposure
# --------
# Only the totals enter the update. One count with an exposure of 200 corps-years gives the same
# posterior as 200 counts with an exposure of one each.

deaths, years = np.dot(DEATHS, CORPS_YEARS), sum(CORPS_YEARS)
from_totals = cf.exact(poisson_rate([deaths], exposure=years, shape=1, rate=1))
print(f"{deaths} deaths in {years} corps-years: {from_totals['rate']}")

# %%
# Does the model fit?
# -------------------
# The predictive distribution of one more count averages the Poisson over the posterior. It matches
# the records closely. Four deaths are rare in any one corps-year, but no surprise somewhere in 200.

next_count = post.predictive("counts")
expected = years * next_count.pmf(DEATHS)
display(pd.DataFrame({"seen": CORPS_YEARS, "expected": expected.round(1)}).rename_axis("deaths"))
bad_years = years * next_count.sf(3)
print(f"Expected corps-years with four deaths or more: {bad_years:.2f}")

left, right = panels(2)
left.bar(DEATHS, CORPS_YEARS, color=LIKELIHOOD, alpha=0.6, label="seen")
left.plot(DEATHS, expected, "o", color=POSTERIOR, label="expected")
left.set(title="Deaths by horse kick", xlabel="deaths in a corps-year", ylabel="corps-years")
grid = np.linspace(0, 1.6, 300)
for exposure, style in ((5, ":"), (20, "--"), (200, "-")):
    count = round(deaths * exposure / years)
    belief = cf.exact(poisson_rate([count], exposure=exposure, shape=1, rate=1))["rate"]
    right.plot(grid, belief.pdf(grid), style, color=POSTERIOR, label=f"{count} in {exposure}")
right.set(title="More exposure, more certainty", xlabel="deaths per corps-year", ylabel="density")
left.legend()
right.legend(title="deaths in corps-years")
plt.show()

# %%
# Move the sliders
# ----------------
# Change the deaths and the corps-years, under a Gamma(``shape``, 1) prior.

sliders = cf.explore(
    poisson_rate, counts=range(1, 9), exposure=[4, 6, 8, 10, 15], shape=[1, 2], rate=1
)
sliders

# %%
# Things to try
# -------------
# - A new corps has no deaths in five years. What do ML, MAP and Bayes say about its rate?
# - SciPy's Gamma takes a scale, not a rate. See what ``cf.compare`` makes of the slip in
#   ``claim={"rate": scipy.stats.gamma(123, scale=201)}``.
