"""
Beta and binomial
=================

A coin lands tails ten times out of ten. Is the chance of a head really zero?
"""

# %%
# The Beta distribution
# ---------------------
# A belief about a probability :math:`p` needs a density between 0 and 1:
#
# .. math:: \operatorname{Beta}(p \mid a, b) = \frac{\Gamma(a + b)}{\Gamma(a)\,\Gamma(b)}\,
#           p^{a-1} (1-p)^{b-1} \qquad \Gamma(x) = \int_0^\infty t^{x-1} e^{-t}\,dt
#
# The Gamma function extends the factorial: :math:`\Gamma(n) = (n-1)!`. The Beta's mean is
# :math:`m = a/(a+b)` and its variance :math:`m(1-m)/(a+b+1)`. For :math:`a, b > 1` its mode is
# :math:`(a-1)/(a+b-2)`. With no flips, the model below gives back its prior.

# sphinx_gallery_thumbnail_number = 2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from IPython.display import display
from scipy.special import gamma

import closedform as cf
from closedform.figures import panels, shades
from closedform.plots import POSTERIOR, PRIOR


def beta_binomial(heads: int, flips: int, a: float, b: float) -> pm.Model:
    """Model a coin whose chance of a head, p, has a Beta(a, b) prior."""
    with pm.Model() as model:
        p = pm.Beta("p", a, b)
        pm.Binomial("heads", flips, p, observed=heads)
    return model


print(f"Gamma(5) = {gamma(5):g} = 4!, and Gamma(1/2)^2 = {gamma(0.5) ** 2:.5f} = pi")
grid = np.linspace(0.002, 0.998, 300)
axis = panels()
shapes, moments = {}, pd.DataFrame(columns=["mean", "variance", "mode"])
for a, b, style in ((0.5, 0.5, ":"), (1, 1, "--"), (2, 2, "-"), (2, 8, "-."), (20, 10, "-")):
    belief = shapes[a, b] = cf.exact(beta_binomial(0, 0, a=a, b=b))["p"]
    mode = f"{belief.mode():.3f}" if min(a, b) > 1 else "not unique"
    moments.loc[str(belief)] = f"{belief.mean():.3f}", f"{belief.var():.4f}", mode
    axis.plot(grid, belief.pdf(grid), style, label=str(belief))
axis.set(title="Shapes of the Beta", xlabel="p", ylabel="density", ylim=(0, 6))
axis.legend(loc="upper center", ncols=3, fontsize="small", frameon=False)
display(moments)

# %%
# Ten tails
# ---------
# The likelihood :math:`p^h (1-p)^t` has the Beta's own form, so the update just adds the heads to
# :math:`a` and the tails to :math:`b`.

model = beta_binomial(heads=0, flips=10, a=2, b=2)
post = cf.exact(model)
display(post.explain())

# %%
# Now sample the same model, and hold the draws against that answer.

comparison = cf.compare(model, random_seed=1)
display(comparison)
figure = comparison.plot()

# %%
# Maximum likelihood calls a head impossible. The prior *regularises*: MAP acts as if it had seen
# :math:`a - 1` more heads and :math:`b - 1` more tails, and Bayes :math:`a` and :math:`b` more.

estimates = cf.estimates(model)
display(estimates)

# %%
# Why 1/12, and not 1/11
# ----------------------
# A flat prior is Beta(1, 1), so ten tails give Beta(1, 11). Its mean is :math:`1/(1 + 11)`. You get
# 1/11 by adding the prior's head but not its tail, or by stopping at the evidence, which is only
# the denominator:
#
# .. math:: E[p \mid D] = \frac{\int_0^1 p\,(1-p)^{10}\,dp}{\int_0^1 (1-p)^{10}\,dp}
#           = \frac{1/132}{1/11} = \frac1{12}

flat = beta_binomial(heads=0, flips=10, a=1, b=1)
evidence = np.exp(cf.evidence(flat).log)
succession = cf.exact(flat)["p"]
print(f"{succession}: mean 1/{1 / succession.mean():g}, evidence 1/{1 / evidence:g}")

# %%
# Flip by flip
# ------------
# Each posterior is the prior for the next flip, and ten single updates end where the one big update
# did. The stronger the prior, the longer it holds the estimate near one half.

left, right = panels(2)
belief = post.prior()["p"]
left.plot(grid, belief.pdf(grid), "--", color=PRIOR, label="prior")
for flip in range(1, 11):
    a, b = belief.parameters
    belief = cf.exact(beta_binomial(heads=0, flips=1, a=a, b=b))["p"]
    label = f"after flip {flip}" if flip in (1, 10) else None
    left.plot(grid, belief.pdf(grid), color=shades(POSTERIOR)(0.2 + flip * 0.08), label=label)
left.set(title="One tail at a time", xlabel="p", ylabel="density")

tails = np.array([0, 1, 2, 3, 5, 7, 10, 15, 20, 30])
for strength, marker in ((1, "o"), (2, "s"), (10, "^")):
    means = [cf.exact(beta_binomial(0, n, a=strength, b=strength))["p"].mean() for n in tails]
    right.plot(tails, means, marker=marker, label=f"Bayes, Beta({strength}, {strength})")
right.plot(tails[1:], np.zeros(len(tails) - 1), "k:", label="ML")
right.set(title="The prior regularises", xlabel="tails in a row", ylabel="P(next is a head)")
left.legend()
right.legend()
plt.show()

# %%
# Move the sliders
# ----------------
# Ten flips. Move the heads away from the prior, and see where the posterior settles.

sliders = cf.explore(beta_binomial, heads=range(11), flips=10, a=[1, 2, 10], b=[1, 2, 10])
sliders

# %%
# Things to try
# -------------
# - Check your own algebra: ``cf.compare(model, claim={"p": scipy.stats.beta(2, 12)})``. Then get it
#   wrong by one.
# - With the flat prior, how many tails in a row make you 95% sure that p is below 0.01?
