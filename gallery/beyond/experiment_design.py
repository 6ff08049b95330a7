"""
Choosing an experiment
======================

You want to know what share of a town has had an infection. The budget buys 10 laboratory tests,
which are 99% right, or 30 rapid ones, which miss a fifth of the cases and call a tenth of the
healthy ill. Which will teach you more?
"""

# %%
# The information that an outcome will bring
# ------------------------------------------
# An outcome :math:`y` moves us from the prior to a posterior. We do not know it yet, so we average
# the size of that move over all outcomes (Lindley 1956). That is the mutual information:
#
# .. math:: I(\theta; y) = \sum_y P(y) \, D_{KL}\big(p(\theta \mid y) \,\|\, p(\theta)\big)
#
# In the model, an experiment that is not yet done is a variable without ``observed``.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import closedform as cf
from closedform.figures import panels


def experiment_design(experiments: dict, a: float = 2, b: float = 8) -> pm.Model:
    """Model a share, and each experiment's number of positive tests."""
    with pm.Model() as model:
        share = pm.Beta("share", a, b)
        for name, (tests, sensitivity, specificity) in experiments.items():
            positive = share * sensitivity + (1 - share) * (1 - specificity)
            pm.Binomial(name, tests, positive)
    return model


experiments = {"laboratory": (10, 0.99, 0.99), "rapid": (30, 0.8, 0.9)}
model = experiment_design(experiments)
worth = {name: cf.mutual_information(model, "share", name) for name in experiments}
for name, bits in worth.items():
    print(f"{name}: {bits:.3f} bits")

# %%
# It depends on what you believe
# ------------------------------
# The rapid tests win, as their number makes up for their errors. But if the infection is thought
# to be rare, about 2%, their false alarms drown the few true cases, and the laboratory wins.

rare = experiment_design(experiments, a=1, b=49)
worth_if_rare = {name: cf.mutual_information(rare, "share", name) for name in experiments}

left, right = panels(2)
post, positives = cf.exact(model), np.arange(21)
for place, name in enumerate(experiments):
    left.plot(positives, post[name].pmf(positives), "o-", markersize=4, label=name)
    bars = right.bar(
        np.arange(2) + 0.4 * place, [worth[name], worth_if_rare[name]], 0.38, label=name
    )
    right.bar_label(bars, fmt="%.3f")
left.set(title="What we expect to see", xlabel="positive tests", ylabel="probability")
left.set_xticks(positives[::5])
left.legend()
right.set_xticks([0.2, 1.2], ["about 20%", "about 2%"])
right.set(title="What we expect to learn", xlabel="prior belief about the share", ylabel="bits")
right.margins(y=0.1)
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - How many rapid tests are worth as much as the 10 from the laboratory?
# - Double the number of tests. Why does the information not double?
# - Give a test a sensitivity of 0.3 and a specificity of 0.7. Explain what it is worth.
