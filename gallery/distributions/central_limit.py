"""
The central limit
=================

Why is the Gaussian everywhere? Because a sum of many small independent effects looks Gaussian,
almost whatever the effects look like.
"""

# %%
# Sums of a lopsided die
# ----------------------
# If each term has mean :math:`\mu` and a finite variance :math:`\sigma^2`, then for large :math:`n`
#
# .. math:: X_1 + \dots + X_n \;\approx\; \mathcal N(n\mu,\; n\sigma^2)
#
# This die is nothing like a bell. The sum of six rolls already is.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from IPython.display import display
from scipy import stats

import closedform as cf
from closedform.figures import overlay, panels, pooled


def dice(rolls: int, loading: np.ndarray) -> pm.Model:
    """Model some rolls of a die whose faces have these weights."""
    with pm.Model() as model:
        side = pm.Categorical("side", loading / loading.sum(), shape=rolls)
        faces = pm.Deterministic("faces", side + 1)
        pm.Deterministic("total", faces.sum())
        pm.Deterministic("any_six", pm.math.eq(faces, 6).any())
    return model


totals = {}
for axis, rolls in zip(panels(3), (1, 2, 6), strict=True):
    model = dice(rolls=rolls, loading=np.array([5, 2, 1, 1, 2, 3]))
    total = totals[rolls] = cf.exact(model)["total"]
    draws = cf.sample(model, random_seed=rolls, progressbar=False)
    overlay(axis, total, pooled(draws, "total"))
    grid = np.linspace(rolls - 1, 6 * rolls + 1, 200)
    axis.plot(grid, stats.norm(total.mean(), total.std()).pdf(grid), "k--", label="Gaussian")
    axis.set(title=f"n = {rolls}", xlabel="sum of n rolls")
    print(f"n = {rolls}: mean {total.mean():.3f}, variance {total.var():.3f}")
axis.figure.axes[0].legend()

# %%
# Bernoulli and binomial
# ----------------------
# One flip is 0 or 1, so :math:`E[X] = E[X^2] = p` and the variance is :math:`p(1-p)`. A binomial
# count is a sum of :math:`n` such flips, with mean :math:`np` and variance :math:`np(1-p)`.


def known_coin(heads: int | None = None, flips: int = 1, p: float = 0.5) -> pm.Model:
    """Model the heads of a coin whose bias is known. With `heads=None` they are not yet seen."""
    with pm.Model() as model:
        pm.Binomial("heads", flips, p, observed=heads)
    return model


p = 0.2
counts = {n: cf.exact(known_coin(flips=n, p=p))["heads"] for n in (1, 5, 25, 100, 400, 1600)}
moments = [(count.mean(), count.var()) for count in counts.values()]
display(pd.DataFrame(moments, pd.Index(counts, name="n"), ["mean", "variance"], dtype=float))
comparison = cf.compare(known_coin(flips=25, p=p), random_seed=1)
display(comparison)

# %%
# The normal approximation
# ------------------------
# To approximate :math:`P(X \le k)`, evaluate the Gaussian's CDF at :math:`k + \tfrac12`, where the
# bar for :math:`k` ends. Here the worst error falls as :math:`1/\sqrt n` with or without that half,
# but is several times smaller with it.

errors = {}
for shift in (0, 0.5):
    errors[shift] = [
        np.abs(x.cdf(x.states()) - stats.norm(x.mean(), x.std()).cdf(x.states() + shift)).max()
        for x in counts.values()
    ]
worst = pd.DataFrame(errors, pd.Index(counts, name="n")).add_prefix("worst error at k + ")
display(worst.round(4))

left, right = panels(2)
overlay(left, counts[25], pooled(comparison.draws, "heads"))
grid = np.linspace(-2, 14, 200)
left.plot(grid, stats.norm(counts[25].mean(), counts[25].std()).pdf(grid), "k--", label="Gaussian")
left.set(title=f"Binomial(25, {p})", xlabel="heads", xlim=(-2, 14))
right.loglog(list(counts), errors[0], "s--", label="at k")
right.loglog(list(counts), errors[0.5], "o-", label="at k + ½")
right.set(title="Error of the approximation", xlabel="flips", ylabel="worst error in P(X ≤ k)")
left.legend()
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - Set ``p = 0.5``, where the binomial has no skew. How fast does the error at k + ½ fall now?
# - Compare ``counts[100].sf(40)`` with the Gaussian's tail. A small error is not a small ratio.
# - Average many draws of ``stats.cauchy``. Which condition of the theorem fails?
