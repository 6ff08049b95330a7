"""
Which coin?
===========

Three coins land heads with probability 0.1, 0.5 and 0.9. One is picked and flipped twice: a head,
then a tail. Which coin is it, and what is the chance that the next flip is a head?
"""

# %%
# The Bayes table
# ---------------
# Multiply each coin's prior by its likelihood, and divide by the sum:
#
# .. math:: P(c \mid D) = \frac{P(D \mid c)\,P(c)}{\sum_k P(D \mid k)\,P(k)}
#
# With a uniform prior, the posterior is the likelihood rescaled.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import closedform as cf
from closedform.figures import panels
from models.coin_choice import coin_choice

coins = [0.1, 0.5, 0.9]
after_head = cf.exact(coin_choice("H", coins=coins))
after_both = cf.exact(coin_choice("HT", coins=coins))
print("After H:", after_head.explain(), "", "After HT:", after_both.explain(), sep="\n")

# %%
# A prior that favours heads
# --------------------------
# Now suppose that most coins in the bag are of the third kind.

prior = [0.05, 0.25, 0.70]
model = coin_choice("HT", coins=coins, prior=prior)
post = cf.exact(model)
print(post.explain())

comparison = cf.compare(model, random_seed=1)
print(comparison)
figure = comparison.plot(["coin"])

# %%
# Three answers to one question
# -----------------------------
# For the next flip, **maximum likelihood** (ML) takes the coin that best explains the data.
# **Maximum a posteriori** (MAP) takes the most probable coin. **Bayes** takes no single coin, and
# averages over all three:
#
# .. math:: P(\text{head} \mid D) = \sum_c P(\text{head} \mid c)\,P(c \mid D)

estimates = cf.estimates(model)
print(estimates)

# %%
# What it means
# -------------
# MAP stakes everything on the third coin, which leads the second by a hair. Keep flipping heads and
# tails by turns, and all three answers meet at the fair coin. ML and MAP jump from coin to coin on
# the way, while Bayes moves by degrees.

flips = "HT" * 5
path = [
    cf.estimates(coin_choice(flips[:count], coins=coins, prior=prior))
    for count in range(1, len(flips) + 1)
]
steps = np.arange(1, len(flips) + 1)
axis = panels()
axis.plot(steps, [step.ml["p"] for step in path], "s:", markersize=9, label="ML")
axis.plot(steps, [step.map["p"] for step in path], "^--", label="MAP")
axis.plot(steps, [step.bayes["p"] for step in path], "o-", label="Bayes")
axis.set_xticks(steps, list(flips))
axis.set(title="Predicting the next flip", xlabel="latest flip", ylabel="P(next is a head)")
axis.legend()
plt.show()

# %%
# Move the sliders
# ----------------
# Change the flips, and how sure you were that the coin is the fair one.


def three_coins(heads: int, tails: int, prior_of_fair: float) -> pm.Model:
    """Build the model for these counts, with the other two coins equally likely."""
    other = (1 - prior_of_fair) / 2
    return coin_choice("H" * heads + "T" * tails, prior=[other, prior_of_fair, other])


sliders = cf.explore(
    three_coins, heads=range(7), tails=range(7), prior_of_fair=[0.1, 0.5, 0.9], var_names="p"
)
sliders

# %%
# Things to try
# -------------
# - Move 0.01 of the prior from the third coin to the second. Which of the three answers changes
#   most?
# - Use 99 coins: ``coins = np.linspace(0.01, 0.99, 99)``, with no ``prior``. Compare the Bayes
#   answer with the rule of succession, (heads + 1) / (flips + 2).
