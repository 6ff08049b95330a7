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
# There is no closed form to use: the posterior is a sum of :math:`3^{150}` terms, one for each way
# of labelling the flowers. And 44 unknowns are too many to integrate, so here the verdict can speak
# only for the chains' health. All components have one prior, so their names mean nothing, and
# ``cf.sample`` aligns them.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from IPython.display import display
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score

import closedform as cf
from closedform.figures import SERIES, ellipse, panels, pooled
from closedform.sampling.mixtures import mixture_evidence, responsibilities

iris = load_iris()
flowers, petals = iris.data, iris.data[:, 2:]

# The prior: for each measurement, where a component is expected and how wide, in cm. These are
# the values that the factory would take from the data, rounded.
names = ["sepal length", "sepal width", "petal length", "petal width"]
prior = pd.DataFrame({"centre": [5.84, 3.06, 3.76, 1.2], "sd": [0.56, 0.38, 0.27, 0.17]}, names)
concentration, kappa = 4, 0.008


def gaussian_mixture(features: list[str], components: int) -> pm.Model:
    """Model these measurements of all the flowers."""
    points = flowers[:, prior.index.get_indexer(features)]
    centre, sd = prior.loc[features].to_numpy().T
    nu = len(features) + 2
    coords = {"component": range(components), "feature": features, "other_feature": features}
    matrices = ("component", "feature", "other_feature")
    with pm.Model(coords=coords) as model:
        precisions = pm.Wishart("precisions", nu, scale_chol=np.diag(1 / sd), dims=matrices)
        covariances = pm.Deterministic("covariances", pt.linalg.inv(precisions), dims=matrices)
        means = pm.MvNormal("means", centre, covariances / kappa, dims=("component", "feature"))
        if components == 1:
            # PyMC cannot sample a Dirichlet with one category.
            pm.Deterministic("weights", pt.ones(1), dims="component")
            pm.MvNormal("points", means[0], covariances[0], observed=points)
        else:
            weights = pm.Dirichlet("weights", np.full(components, concentration), dims="component")
            pm.Mixture("points", weights, pm.MvNormal.dist(means, covariances), observed=points)
    return model


model = gaussian_mixture(names, components=3)
draws = cf.sample(model, random_seed=1)
comparison = cf.compare(model, draws)
summary = comparison.table.filter(regex="^(weights|means)", axis="index")
display(summary[["mean", "sd", "eti89_lb", "eti89_ub", "r_hat"]].round(3))
print(f"Verdict: {comparison.verdict}. {comparison.reason}")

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
# An exact check
# --------------
# The petal lengths of all 150 flowers, in two components, leave five unknowns. Those can be
# integrated numerically, so now the sampler can be held against the posterior itself.

lengths = {k: gaussian_mixture(["petal length"], components=k) for k in (1, 2, 3)}
two = cf.exact(lengths[2])
check = cf.compare(lengths[2], exact=two, random_seed=1)
display(check)

# %%
# Choosing K
# ----------
# The likelihood always favours more components. The evidence charges for them, and as it sums over
# all labellings it counts the :math:`K!` renamings of each clustering. For three components we
# estimate it from draws, by bridge sampling.

three, error = mixture_evidence(lengths[3], random_seed=1)
print("The log evidence of the petal lengths:")
print(f"K = 1: {cf.exact(lengths[1]).log_evidence:.2f}")
print(f"K = 2: {two.log_evidence:.2f}")
print(f"K = 3: {three:.2f} ± {error:.2f}")

# %%
# A cheap stand-in is how well EM predicts flowers that it has not seen, here from all four
# measurements. Two and three components nearly tie, because two of the species overlap.

folds = KFold(5, shuffle=True, random_state=1)
scores = pd.DataFrame(columns=["fitted", "held out"], dtype=float)
for k in range(1, 8):
    # The variance of rounding to 0.1 cm keeps a component from collapsing onto tied values.
    candidate = GaussianMixture(k, reg_covar=0.1**2 / 12, random_state=1)
    held_out = cross_val_score(candidate, flowers, cv=folds).mean()
    scores.loc[k] = candidate.fit(flowers).score(flowers), held_out
print(f"The held-out score is highest at K = {scores['held out'].idxmax()}")

axis = panels()
axis.plot(scores["held out"], "o-", label="held-out flowers")
axis.plot(scores["fitted"], "s--", label="fitted flowers")
axis.set(title="Choosing K", xlabel="components", ylabel="log density per flower")
axis.legend()
plt.show()

# %%
# Things to try
# -------------
# - Find the evidence for all four measurements with ``mixture_evidence``. Does it choose the same K
#   as the held-out score?
# - Multiply the prior's ``sd`` by ten. Which K wins then?
