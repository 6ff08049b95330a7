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
import pytensor.tensor as pt
from IPython.display import display

import closedform as cf
from closedform.figures import panels

coins = [0.1, 0.5, 0.9]
uniform = [1 / len(coins)] * len(coins)


def coin_choice(flips: list[int], prior: list[float]) -> pm.Model:
    """Model the choice of a coin, and its flips: 1 for a head and 0 for a tail."""
    with pm.Model() as model:
        coin = pm.Categorical("coin", prior)
        p = pm.Deterministic("p", pt.constant(coins)[coin])
        pm.Bernoulli("flips", p, observed=flips)
    return model


after_head = cf.exact(coin_choice([1], uniform))
display(after_head.explain())

# %%
# That was after the head. After the tail as well, the fair coin leads.

after_both = cf.exact(coin_choice([1, 0], uniform))
display(after_both.explain())

# %%
# A prior that favours heads
# --------------------------
# Now suppose that most coins in the bag are of the third kind.

prior = [0.05, 0.25, 0.70]
model = coin_choice([1, 0], prior)
post = cf.exact(model)
display(post.explain())

# %%
# Now sample the same model, and hold the draws against that answer.

comparison = cf.compare(model, random_seed=1)
display(comparison)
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
display(estimates)

# %%
# What it means
# -------------
# MAP stakes everything on the third coin, which leads the second by a hair. Keep flipping heads and
# tails by turns, and all three answers meet at the fair coin. ML and MAP jump from coin to coin on
# the way, while Bayes moves by degrees.

flips = [1, 0] * 5
path = [cf.estimates(coin_choice(flips[:count], prior)) for count in range(1, len(flips) + 1)]
steps = np.arange(1, len(flips) + 1)
axis = panels()
axis.plot(steps, [step.ml["p"] for step in path], "s:", markersize=9, label="ML")
axis.plot(steps, [step.map["p"] for step in path], "^--", label="MAP")
axis.plot(steps, [step.bayes["p"] for step in path], "o-", label="Bayes")
axis.set_xticks(steps, ["H" if flip else "T" for flip in flips])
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
    return coin_choice([1] * heads + [0] * tails, prior=[other, prior_of_fair, other])


sliders = cf.explore(
    three_coins, heads=range(7), tails=range(7), prior_of_fair=[0.1, 0.5, 0.9], var_names="p"
)
sliders

# %%
# Things to try
# -------------
# - Move 0.01 of the prior from the third coin to the second. Which of the three answers changes
#   most?
# - Use 99 coins: ``coins = np.linspace(0.01, 0.99, 99)``, with ``prior = uniform``. Compare the
#   Bayes answer with the rule of succession, (heads + 1) / (flips + 2).
