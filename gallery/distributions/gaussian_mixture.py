"""
Gaussian mixtures
=================

Here are four measurements of 150 irises (Fisher 1936), with their species hidden. Do they fall into
clusters? How many, and which flower belongs to which?
"""

# %%
# The model
# ---------
# Each flower picks one of :math:`K` Gaussians. NUTS cannot move such a label, so it is summed out:
#
# .. math:: p(x) = \sum_{k=1}^K w_k\,\mathcal N(x \mid \mu_k, \Sigma_k)
#
# At this size there is no closed form to use: the posterior is a sum of :math:`3^{150}` terms, one
# for each way of labelling the flowers. So the verdict can speak only for the chains' health. All
# components have one prior, so their names mean nothing, and ``cf.sample`` aligns them.

import textwrap

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score

import closedform as cf
from closedform.figures import SERIES, ellipse, panels, pooled
from closedform.sampling.mixtures import responsibilities
from models.gaussian_mixture import gaussian_mixture

iris = load_iris()
flowers, petals = iris.data, iris.data[:, 2:]
model = gaussian_mixture(pd.DataFrame(flowers, columns=iris.feature_names), components=3)
draws = cf.sample(model, random_seed=1)
comparison = cf.compare(model, draws)
summary = comparison.table.filter(regex="^(weights|means)", axis="index")
print(summary[["mean", "sd", "eti89_lb", "eti89_ub", "r_hat"]].round(3).to_string())
print(textwrap.fill(f"Verdict: {comparison.verdict}. {comparison.reason}", 96))

# %%
# Beside maximum likelihood
# -------------------------
# EM finds one best set of parameters. A component's *responsibility* for a flower is its share of
# the sum above, by Bayes' rule. EM computes it once, and we average it over the draws. The figure
# shows two of the four measurements, with ellipses that hold 89% of each component.

bayes = [pooled(draws, name).mean(axis=0) for name in ("weights", "means", "covariances")]
em = GaussianMixture(3, n_init=5, tol=1e-6, max_iter=1000, random_state=1).fit(flowers)
fits = {
    "Bayes": (*bayes, responsibilities(model, draws)),
    "EM": (em.weights_, em.means_, em.covariances_, em.predict_proba(flowers)),
}

matches = {}
axes = panels(2, sharey=True)
for axis, (name, (weight, mean, covariance, share)) in zip(axes, fits.items(), strict=True):
    order = np.argsort(mean[:, 2])
    cluster, unsure = share[:, order].argmax(axis=1), share.max(axis=1) < 0.9
    matches[name] = np.sum(cluster == iris.target)
    print(f"{name}: weights {weight[order].round(2)}, petal lengths {mean[order, 2].round(2)}")
    print(f"  {matches[name]} flowers in the cluster of their species, {unsure.sum()} unsure")
    for rank, (k, marker) in enumerate(zip(order, "os^", strict=True)):
        axis.plot(*petals[cluster == rank].T, marker, color=SERIES[rank], markersize=3)
        ellipse(axis, mean[k, 2:], covariance[k, 2:, 2:], color=SERIES[rank])
    axis.plot(*petals[unsure].T, "ko", fillstyle="none", label="responsibility below 0.9")
    axis.set(title=name, xlabel="petal length (cm)", ylabel="petal width (cm)")
    axis.legend(loc="upper left")

# %%
# An exact check on a tiny sample
# -------------------------------
# With the petal lengths of eight flowers and two components there are only :math:`2^8` labellings,
# each with a conjugate posterior. Now the sampler can be held against the truth.

few = petals[::20, 0]
prior = {"concentration": 4, "prior_mean": 4, "component_sd": 1, "kappa": 0.01}
tiny = {k: gaussian_mixture(few, components=k, **prior) for k in (1, 2, 3)}
check = cf.compare(tiny[2], random_seed=1, progressbar=False)
print("Lengths:", few)
print(check)

# %%
# Choosing K
# ----------
# The likelihood always favours more components. The evidence charges for them, and as it sums over
# all labellings it counts the :math:`K!` renamings of each clustering. For all 150 flowers, a cheap
# stand-in is how well EM predicts flowers that it has not seen. Two and three components nearly tie
# there, because two of the species overlap.

ranking = cf.rank({f"K = {k}": each for k, each in tiny.items()})
print(ranking.drop(columns="method"))

folds = KFold(5, shuffle=True, random_state=1)
scores = pd.DataFrame(columns=["fitted", "held out"], dtype=float)
for k in range(1, 8):
    # The variance of rounding to 0.1 cm keeps a component from collapsing onto tied values.
    candidate = GaussianMixture(k, reg_covar=0.1**2 / 12, random_state=1)
    held_out = cross_val_score(candidate, flowers, cv=folds).mean()
    scores.loc[k] = candidate.fit(flowers).score(flowers), held_out
print(f"All 150 flowers: the held-out score is highest at K = {scores['held out'].idxmax()}")

axis = panels()
axis.plot(scores["held out"], "o-", label="held-out flowers")
axis.plot(scores["fitted"], "s--", label="fitted flowers")
axis.set(title="Choosing K", xlabel="components", ylabel="log density per flower")
axis.legend()
plt.show()

# %%
# Things to try
# -------------
# - Find the evidence for all 150 flowers with ``mixture_evidence``, from
#   ``closedform.sampling.mixtures``. Does it choose the same K as the held-out score?
# - Widen the prior of the tiny models with ``component_sd=4``. Which K wins then?
