"""
The multivariate Gaussian
=========================

Three measurements vary together. What do two of them look like on their own, and what changes when
we learn the third?
"""

# %%
# Marginalising, and the principal axes
# -------------------------------------
# To ignore a variable, delete its row and column from the covariance :math:`\Sigma`: what is left
# is Gaussian. Its contours are ellipses. Their axes are the eigenvectors of :math:`\Sigma`, and the
# variance along each axis is its eigenvalue.

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import ellipse, panels, pooled
from closedform.plots import DRAWS, POSTERIOR, PRIOR

# PyMC warns when it treats a NaN in the data as an unknown, which here is what we want.
warnings.simplefilter("ignore", pm.exceptions.ImputationWarning)
means, sds = np.zeros(3), np.array([2, 1, 1])


def multivariate_gaussian(xy: float, xz: float, yz: float, z: float = np.nan) -> pm.Model:
    """Model x, y and z with these correlations. A NaN is a value that is not known."""
    values = np.array([np.nan, np.nan, z])
    covariance = np.outer(sds, sds) * [[1, xy, xz], [xy, 1, yz], [xz, yz, 1]]
    unknown = np.isnan(values)
    with pm.Model(coords={"component": ["x", "y", "z"]}) as model:
        observed = None if unknown.all() else values
        xyz = pm.MvNormal("xyz", means, covariance, observed=observed, dims="component")
        for index in np.flatnonzero(unknown):
            pm.Deterministic("xyz"[index], xyz[index])
    return model


xy, xz, yz = 0.6, 0.8, 0.75
joint = multivariate_gaussian(xy, xz, yz)
covariance = cf.exact(joint)["xyz"].cov()
variances, directions = np.linalg.eigh(covariance[:2, :2])
display(pd.DataFrame(covariance, list("xyz"), pd.Index(list("xyz"), name="covariance")).round(3))
print("Variances along the principal axes of x and y:", variances.round(3))

# %%
# Conditioning
# ------------
# Split the variables into the unknown :math:`a` and the known :math:`b`. The mean moves in
# proportion to the surprise in :math:`b`. The covariance shrinks to the Schur complement, whatever
# value :math:`b` took:
#
# .. math:: \mu_{a \mid b} = \mu_a + \Sigma_{ab}\Sigma_{bb}^{-1}(b - \mu_b) \qquad
#           \Sigma_{a \mid b} = \Sigma_{aa} - \Sigma_{ab}\Sigma_{bb}^{-1}\Sigma_{ba}

z = 1.5
gain = covariance[:2, 2] / covariance[2, 2]
schur = covariance[:2, :2] - np.outer(gain, covariance[2, :2])
print("By the formula: mean", (gain * z).round(3), "and covariance", (schur.round(3) + 0).tolist())

model = multivariate_gaussian(xy, xz, yz, z)
given_z = cf.exact(model)["xyz_unobserved"]
comparison = cf.compare(model, random_seed=1)
display(comparison)

# %%
# The ellipses hold 89% of each distribution. The arrows are two standard deviations long.

left, right = panels(2, sharex=True, sharey=True)
before = pooled(cf.sample(joint, random_seed=2, progressbar=False), "xyz")[::4, :2]
left.scatter(*before.T, s=4, color=DRAWS, alpha=0.5, label="draws")
for tip in (2 * np.sqrt(variances) * directions).T:
    left.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "->", "linewidth": 1.5})
after = pooled(comparison.draws, "xyz_unobserved")[::4]
right.scatter(*after.T, s=4, color=DRAWS, alpha=0.5, label="draws")
ellipse(right, given_z.mean(), given_z.cov(), color=POSTERIOR, linewidth=2, label="z known")
for axis, title in ((left, "Marginal, with its principal axes"), (right, f"Given z = {z}")):
    ellipse(axis, [0, 0], covariance[:2, :2], color=PRIOR, linewidth=2, label="z unknown")
    axis.set(title=title, xlabel="x", ylabel="y", aspect="equal", xlim=(-7, 7), ylim=(-4.5, 4.5))
    axis.legend(loc="lower right", fontsize="small")

# %%
# Independence
# ------------
# For jointly Gaussian variables, uncorrelated means independent: with a diagonal covariance the
# density factorises. Given :math:`z`, the covariance of :math:`x` and :math:`y` is proportional to
# :math:`\rho_{xy} - \rho_{xz}\rho_{yz}`. So they are independent given :math:`z` exactly when
# :math:`\rho_{xy} = \rho_{xz}\rho_{yz}`. That holds above, which is why the ellipse lost its tilt.

independent = {}
for correlations in ((0, 0.5, 0.5), (xy, xz, yz), (0.9, xz, yz)):
    variant = multivariate_gaussian(*correlations)
    alone, with_z = (cf.independent(variant, "x", "y", given=given) for given in (None, "z"))
    independent[correlations] = alone, with_z
    print(f"Correlations {correlations}: independent? {alone}. Given z? {with_z}.")
plt.show()

# %%
# Things to try
# -------------
# - Change ``z`` to -3. What happens to the small ellipse's place, and to its size?
# - Set ``xy = 0.3``. The variables rise together, yet given ``z`` they pull apart. Why?
# - Set ``xy = 0``. Why can no three variables have these correlations?
