"""
Counting
========

Six students line up at random, and the first three form a team. How likely is one given order?
How likely is one given team? And how jumbled should we expect the line to be?
"""

# %%
# Count the outcomes
# ------------------
# Where all outcomes are equally likely, a probability is a ratio of counts:
#
# .. math:: P(A) = \frac{\text{outcomes in } A}{\text{all outcomes}}
#
# There are :math:`6!` orders. The order within each team is free, so :math:`3!\,3!` of them give
# the same two teams.

from fractions import Fraction
from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import overlay, panels, pooled
from closedform.plots import POSTERIOR

students, team = 6, 3
orders = list(permutations(range(students)))
in_team = [index for index, order in enumerate(orders) if set(order[:team]) == set(range(team))]
counted_order = Fraction(1, len(orders))
counted_team = Fraction(len(in_team), len(orders))
print(f"One given order: {counted_order} = {float(counted_order):.6f}")
print(f"One given team:  {len(in_team)}/{len(orders)} = {counted_team}")

# %%
# The same thing as a model
# -------------------------
# Number the students, and fill the line from the front. Each place goes to one of those still
# waiting, and ``skipped`` counts the waiting students with a lower number. The mean of a yes-or-no
# variable is its probability, so the rows ``in_order`` and ``in_team`` repeat the counts above.

with pm.Model() as model:
    skipped = pm.DiscreteUniform("skipped", 0, np.arange(students - 1, 0, -1))
    pm.Deterministic("in_order", pm.math.eq(skipped, 0).all())
    pm.Deterministic("in_team", (skipped[:team] < np.arange(team, 0, -1)).all())
    pm.Deterministic("inversions", skipped.sum())

post = cf.exact(model)
comparison = cf.compare(model, random_seed=1)
display(comparison)

# %%
# Expectation and variance
# ------------------------
# The sum of the skips is the number of pairs that stand in the wrong order.
#
# .. math:: E[X] = \sum_x x\,P(x) \qquad \operatorname{Var}[X] = E[X^2] - E[X]^2
#
# Expectations always add. Variances add when the terms are independent, as the skips are.

pairs = post["inversions"]
values = pairs.states()
expectation = values @ pairs.pmf(values)
variance = values**2 @ pairs.pmf(values) - expectation**2
skips = post["skipped"]
print(f"From the definition: mean {expectation:.4f}, variance {variance:.4f}")
print(f"Summed over places:  mean {skips.mean().sum():.4f}, variance {skips.var().sum():.4f}")

# %%
# Each dot on the left is one order. Asking only for the team lets many more of them count.

left, right = panels(2)
rows, columns = np.divmod(np.arange(len(orders)), 24)
left.scatter(columns, rows, s=8, color="lightgrey", label="other")
left.scatter(columns[in_team], rows[in_team], s=14, color=POSTERIOR, label="the team")
left.scatter(0, 0, s=90, marker="*", color="black", label="the order")
left.set(title=f"All {len(orders)} orders", xticks=[], yticks=[])
left.set(xlabel="order of the last four", ylabel="the first two in the line")
left.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, handletextpad=0)
overlay(right, pairs, pooled(comparison.draws, "inversions"))
right.set(title="How jumbled is the line?", xlabel="pairs in the wrong order")
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - Set ``team = 2``. Work out the answer with a binomial coefficient first.
# - The draws hold the one given order only a few times. How many draws would it take to know its
#   probability to within 10%?
