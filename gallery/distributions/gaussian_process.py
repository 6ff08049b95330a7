"""
Gaussian processes
==================

We have a few noisy points on a smooth curve, and no formula for it. Where does the curve run
between them, and how sure can we be?
"""

# %%
# A prior over curves
# -------------------
# A Gaussian process says that the curve's values at any inputs are jointly Gaussian, and that near
# inputs have near values:
#
# .. math:: \operatorname{Cov}[f(x), f(x')] = a^2 \exp\Big(-\frac{(x - x')^2}{2\ell^2}\Big)
#
# Prediction is then the conditioning of a multivariate Gaussian. Here is a case small enough to
# work by hand, with two measurements at 0 and one at 1. The curve is ``f``; the model builds it
# from the independent standard Gaussians ``z``.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import band, panels, pooled
from closedform.plots import POSTERIOR, PRIOR
from models.gaussian_process import matrix_root


def gaussian_process(
    x: np.ndarray, y: np.ndarray, x_new: np.ndarray, length_scale: float, noise: float
) -> pm.Model:
    """Model a curve that was measured at `x`, and predict it at `x_new`."""
    mean, amplitude = 0, 1
    points = np.append(x, x_new)
    distance = (points[:, None] - points) / length_scale
    root = matrix_root(amplitude**2 * np.exp(-(distance**2) / 2))
    with pm.Model(coords={"x_new": [float(f"{point:.15g}") for point in x_new]}) as model:
        # With standard Normal z, mean + root @ z has the kernel's matrix as its covariance.
        z = pm.Normal("z", 0, 1, shape=root.shape[1])
        pm.Deterministic("f", mean + pm.math.dot(root[len(x) :], z), dims="x_new")
        pm.Normal("y", mean + pm.math.dot(root[: len(x)], z), noise, observed=y)
    return model


x, y = np.array([0, 0, 1]), np.array([1, 1.2, 0])
small = gaussian_process(x, y, x_new=np.array([0.5]), length_scale=1, noise=0.1)
by_hand = cf.exact(small)
comparison = cf.compare(small, random_seed=1)
display(comparison)

# %%
# From prior to posterior
# -----------------------
# Now take twelve simulated measurements of a sine wave, with a gap in the middle. The data pin the
# curves down where there are points. In the gap and past the ends, the band widens towards the
# prior's.

generator = np.random.default_rng(1)
x = np.concatenate([np.linspace(0.5, 3.5, 7), np.linspace(6.5, 8.5, 5)])
y = np.sin(x) + generator.normal(0, 0.15, len(x))
grid = np.linspace(-1, 11, 121)


def fit(length_scale: float) -> cf.Posterior:
    """Solve the process with this length scale."""
    return cf.exact(gaussian_process(x, y, grid, length_scale, noise=0.15))


post = fit(1.5)
left, right = panels(2, sharey=True)
for axis, belief, colour in ((left, post.prior(), PRIOR), (right, post, POSTERIOR)):
    band(axis, grid, belief["f"], colour)
    axis.plot(grid, pooled(belief.draw(5, random_seed=1), "f").T, color=colour, linewidth=0.6)
right.plot(x, y, "ko", markersize=4, label="data")
right.plot(grid, np.sin(grid), "k:", label="truth")
left.set(title="Five curves from the prior", xlabel="x", ylabel="f(x)")
right.set(title="Five from the posterior", xlabel="x")
right.legend(loc="lower left", ncols=2, fontsize="small")

# %%
# The hyperparameters matter
# --------------------------
# With too short a length scale :math:`\ell` the curve forgets each point at once. With too long a
# one it cannot bend, and is confidently wrong. The evidence says which the data prefer.

fits = {length_scale: fit(length_scale) for length_scale in (0.2, 1.5, 8)}
for axis, (length_scale, belief) in zip(panels(3, sharey=True), fits.items(), strict=True):
    print(f"Length scale {length_scale:3}: log evidence {belief.log_evidence:.1f}")
    band(axis, grid, belief["f"])
    axis.plot(x, y, "ko", markersize=4)
    axis.plot(grid, np.sin(grid), "k:")
    axis.set(title=f"Length scale {length_scale}", xlabel="x", ylabel="f(x)")
    axis.label_outer()
plt.show()

# %%
# Things to try
# -------------
# - Set ``noise`` to 0.01, then to 1. When does the curve chase the points, and when ignore them?
# - The factory in ``models.gaussian_process`` lets the evidence choose all three: see its
#   ``gaussian_process(x, y).settings``. Are twelve points enough to tell noise from wiggles?
# - Double ``y``. The mean changes; does the width of the band?
