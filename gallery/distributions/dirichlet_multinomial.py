"""
Dirichlet and multinomial
=========================

Shortly before the 1988 US election, a poll found 727 voters for Bush, 583 for Dukakis and 137 for
neither (Gelman et al., *Bayesian Data Analysis*). Was Bush really ahead?
"""

# %%
# The Beta, for more than two outcomes
# ------------------------------------
# The Dirichlet is a density over shares that sum to 1, proportional to
# :math:`\prod_k \theta_k^{\alpha_k - 1}`. As with the Beta, the update adds each count to its
# :math:`\alpha_k`.

# sphinx_gallery_thumbnail_number = 2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from IPython.display import display
from numpy.typing import ArrayLike
from scipy import stats

import closedform as cf
from closedform.figures import CORNERS, panels, pooled, simplex
from closedform.plots import POSTERIOR, PRIOR
from models.dirichlet_multinomial import POLL


def dirichlet_multinomial(poll: dict[str, int], alpha: ArrayLike) -> pm.Model:
    """Model the shares of the categories behind these counts."""
    names, counts = list(poll), list(poll.values())
    alpha = np.full(len(poll), alpha)
    with pm.Model(coords={"category": names}) as model:
        theta = pm.Dirichlet("theta", alpha, dims="category")
        pm.Multinomial("counts", np.int64(np.sum(counts)), theta, observed=counts, dims="category")
    return model


model = dirichlet_multinomial(POLL, alpha=1)
post = cf.exact(model)
display(post.explain())

# %%
# Now sample the same model, and hold the draws against that answer.

comparison = cf.compare(model, random_seed=1)
display(comparison)
figure = comparison.plot()

# %%
# Mean, variance and mode
# -----------------------
# With :math:`\alpha_0 = \sum_k \alpha_k` over :math:`K` categories, and every :math:`\alpha_k > 1`
# for the mode:
#
# .. math:: m_k = \frac{\alpha_k}{\alpha_0} \qquad
#           \operatorname{Var}[\theta_k] = \frac{m_k (1 - m_k)}{\alpha_0 + 1} \qquad
#           \text{mode}_k = \frac{\alpha_k - 1}{\alpha_0 - K}

theta = post["theta"]
moments = pd.DataFrame(
    {"mean": theta.mean(), "variance": theta.var(), "mode": cf.estimates(model).map["theta"]},
    index=list(POLL),
)
display(moments.round(6))

# %%
# Who is ahead?
# -------------
# The shares are not independent: one can rise only if another falls. Joint draws respect that, so
# any question about the shares becomes a count.

shares = pooled(post.draw(200_000, random_seed=1), "theta")
lead = shares[:, 0] - shares[:, 1]
print(f"Bush leads by {lead.mean():.1%} ± {lead.std():.1%}")
print(f"He is behind in {np.sum(lead < 0)} of {len(lead):,} draws")

# %%
# On the simplex
# --------------
# Three shares that sum to 1 are a point in a triangle, and a corner means that one category gets
# every vote. Take a gentle prior, then a hundredth of the poll, then all of it. A hundred times the
# data make the cloud about a tenth as wide.

few = {name: round(count / 100) for name, count in POLL.items()}
small, full = (cf.exact(dirichlet_multinomial(counts, alpha=2)) for counts in (few, POLL))
stages = [
    ("Prior: Dirichlet(2, 2, 2)", small.prior(), PRIOR),
    (f"After {sum(few.values())} voters", small, POSTERIOR),
    (f"After {sum(POLL.values()):,} voters", full, POSTERIOR),
]
for axis, (title, belief, colour) in zip(panels(3), stages, strict=True):
    simplex(axis, stats.dirichlet(*belief["theta"].parameters).pdf, list(POLL), colour)
    axis.plot([0.5, 0.5], [0, CORNERS[2, 1]], ":", color="grey", label="a tie")
    axis.set_title(title)
axis.legend(loc="upper right", frameon=False)
plt.show()

# %%
# Move the sliders
# ----------------
# Poll more voters, who split as the full poll did, and strengthen the prior.


def smaller_poll(voters: int, alpha: float) -> pm.Model:
    """Build the model for about this many voters."""
    share = voters / sum(POLL.values())
    return dirichlet_multinomial({name: round(n * share) for name, n in POLL.items()}, alpha=alpha)


sliders = cf.explore(smaller_poll, voters=[0, 5, 10, 20, 50, 100, 200], alpha=[1, 2, 10])
sliders

# %%
# Things to try
# -------------
# - With the counts in ``few``, what is the probability that Bush is ahead?
# - Draw the prior with ``alpha=0.5``. Where does its mass go, and what has become of its mode?
# - Merge Dukakis and "other" into one category. Which ``alpha`` leaves Bush's posterior unchanged?
