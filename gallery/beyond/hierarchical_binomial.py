"""
Tumours in rats
===============

In an experiment's control group, 4 of 14 rats got a tumour. Seventy earlier control groups had far
lower rates (Tarone 1982). What should we believe of this one?
"""

# %%
# A prior that is learnt
# ----------------------
# The groups are alike but not the same, so let their rates come from one Beta distribution:
#
# .. math:: \theta_j \sim \text{Beta}(\alpha, \beta) \qquad y_j \sim \text{Binomial}(n_j, \theta_j)
#
# We do not know :math:`\alpha` and :math:`\beta`. It is easier to state a prior for the mean
# :math:`\alpha / (\alpha + \beta)` and the spread :math:`1 / \sqrt{\alpha + \beta}`. Given those
# two, each group is a coin with a conjugate prior, so the exact answer to a problem in 73 unknowns
# takes an integral over only two.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display
from scipy import stats

import closedform as cf
from closedform.figures import panels
from closedform.plots import LIKELIHOOD, POSTERIOR, PRIOR
from models.hierarchical_binomial import RATS, TUMOURS

successes, trials = np.array(TUMOURS), np.array(RATS)
groups = range(1, len(trials) + 1)
a, b, spread_scale = 1, 1, 1

with pm.Model(coords={"group": groups}) as model:
    mean = pm.Beta("mean", a, b)
    spread = pm.HalfNormal("spread", spread_scale)
    alpha, beta = mean / spread**2, (1 - mean) / spread**2
    rate = pm.Beta("rate", alpha, beta, dims="group")
    pm.Binomial("successes", trials, rate, observed=successes, dims="group")
    pm.Beta("new_rate", alpha, beta)

post = cf.exact(model)
display(cf.display_posterior(post, ["mean", "spread", "new_rate"]).cells)

# %%
# Shrinkage
# ---------
# Every group is pulled towards the common mean, and a small group further than a large one. No
# group with no tumours is believed to have a rate of 0. The other groups count like
# :math:`\alpha + \beta` more rats.

ours, worth = post["rate"][-1], post["spread"].median() ** -2
print(f"Our group: {4 / 14:.3f} alone, and {ours.mean():.3f} ± {ours.std():.3f} with the others")
print(f"The other groups count like {worth:.0f} rats")

left, right = panels(2)
left.axline((0, 0), slope=1, color="grey", linewidth=0.8, label="no pooling")
left.axhline(post["mean"].mean(), color="grey", linestyle=":", label="complete pooling")
left.scatter(successes / trials, post["rate"].mean(), trials, POSTERIOR, alpha=0.5, label="a group")
left.set(title="Larger groups move less", xlabel="share with a tumour", ylabel="posterior mean")
left.legend()
grid = np.linspace(0.002, 0.7, 150)
right.plot(grid, post["new_rate"].pdf(grid), "--", color=PRIOR, label="a new group")
right.plot(grid, stats.beta(5, 11).pdf(grid), color=LIKELIHOOD, label="4 of 14 alone")
right.plot(grid, ours.pdf(grid), color=POSTERIOR, label="4 of 14, with the others")
right.set(title="Our group's rate", xlabel="rate", ylabel="density")
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - Hold a sampler against this answer, with ``cf.compare(model)``.
# - Keep only the last ten groups. What happens to the spread, and to the shrinkage?
# - Build a model with one rate for all groups, and rank the two with ``cf.rank``.
