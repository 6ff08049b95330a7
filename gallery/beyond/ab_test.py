"""
An A/B test
===========

Of 1,000 visitors to a shop's old page, 40 bought something. Of 1,000 who saw the new page, 56 did.
Is the new page better, and by how much?
"""

# %%
# Two coins
# ---------
# Each page is a coin with a flat prior, so each rate has a Beta posterior. The question is not
# about either rate, though, but about functions of both:
#
# .. math:: \text{difference} = p_B - p_A \qquad \text{lift} = p_B / p_A - 1
#
# A comparison is 1 where it holds and 0 elsewhere, so the mean of ``better`` is a probability.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import overlay, panels, pooled
from closedform.plots import POSTERIOR

groups, successes, trials = ["A", "B"], [40, 56], [1000, 1000]
a, b = 1, 1

with pm.Model(coords={"group": groups, "variant": groups[1:]}) as model:
    rate = pm.Beta("rate", a, b, dims="group")
    pm.Binomial("successes", trials, rate, observed=successes, dims="group")
    pm.Deterministic("difference", rate[1:] - rate[0], dims="variant")
    pm.Deterministic("lift", rate[1:] / rate[0] - 1, dims="variant")
    pm.Deterministic("better", rate[1:] > rate[0], dims="variant")

post = cf.exact(model)
comparison = cf.compare(model, random_seed=1, ci_prob=0.94, ci_kind="hdi")
display(comparison)

# %%
# What it means
# -------------
# B is probably better, but the size of the gain is very uncertain. To decide, ask what a wrong
# choice would cost: the *expected loss* of a page is the rate that we give up, on average, by
# keeping it.

lift = post["lift"][0]
low, high = lift.hdi(0.94)
print(f"P(B is better) = {post.probability(rate[1] > rate[0]):.3f}")
print(f"The lift is {lift.mean():.0%}, and its 94% HDI is {low:.0%} to {high:.0%}")
losses = post[1000 * (rate.max() - rate)]
for group, loss, error in zip(groups, losses.mean(), losses.standard_error(), strict=True):
    print(f"Keeping {group} is expected to lose {loss:.2f} ± {error:.1g} sales in 1,000 visitors")

left, right = panels(2)
grid = np.linspace(0.01, 0.09, 200)
for place, group in enumerate(groups):
    left.plot(grid, post["rate"][place].pdf(grid), label=f"page {group}")
left.set(title="The two rates", xlabel="share who buy", ylabel="density")
left.legend()
overlay(right, lift, pooled(comparison.draws, "lift")[:, 0])
right.plot(
    [low, high], [0, 0], color=POSTERIOR, linewidth=8, solid_capstyle="butt", label="94% HDI"
)
right.axvline(0, color="grey", linestyle=":")
right.set(title="The lift of B over A", xlabel="lift")
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - The HDI holds 0, and yet B is better with probability 0.95. Why is that no contradiction?
# - Past pages sold to about 4% of visitors. Set ``a, b = 20, 480``. What becomes of the lift?
# - Add a page C with 50 sales, and find the probability that each page is the best:
#   ``post[rate >= rate.max()].mean()``.
