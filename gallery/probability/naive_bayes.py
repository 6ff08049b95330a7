"""
Naive Bayes
===========

Which digit is this, if half of the picture is missing? A naive Bayes classifier assumes that the
features are independent given the class. That is false for pixels, and works well all the same.
"""

# %%
# Learn one table per class and pixel
# -----------------------------------
# The data are scikit-learn's 8 by 8 handwritten digits (Alpaydin and Kaynak, UCI), with each pixel
# cut to three levels. Each table has a Dirichlet prior, so its posterior mean adds
# :math:`\alpha` to every count, and a level never seen in training cannot veto a class.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from IPython.display import display
from sklearn.datasets import load_digits
from sklearn.naive_bayes import CategoricalNB

import closedform as cf
from closedform.figures import overlay, panels, pooled

digits = load_digits()
pixels, labels = (digits.data // 6).astype(int), digits.target
train, test = slice(0, 1200), slice(1200, None)

# For each pixel, a table of how often each class has each level.
class_counts = pd.Series(np.bincount(labels[train]))
in_class, at_level = np.eye(10, dtype=int)[labels[train]], np.eye(3, dtype=int)[pixels[train]]
tallies = {pixel: pd.DataFrame(in_class.T @ at_level[:, pixel]) for pixel in range(64)}
smoothing = 1

with pm.Model(coords={"class": list(class_counts.index)}) as model:
    shares = pm.Dirichlet("shares", np.full(len(class_counts), smoothing), dims="class")
    pm.Multinomial("labels", class_counts.sum(), shares, observed=class_counts, dims="class")
    for name, tally in tallies.items():
        counts, dims = tally.to_numpy(), ("class", f"{name} level")
        model.add_coord(dims[1], list(tally.columns))
        table = pm.Dirichlet(f"P({name} | class)", np.full(counts.shape, smoothing), dims=dims)
        totals = counts.sum(axis=1)
        pm.Multinomial(f"counts of ({name})", totals, table, observed=counts, dims=dims)

learnt = cf.exact(model)
shares = learnt["shares"].mean()
tables = np.array([learnt[f"P({pixel} | class)"].mean() for pixel in range(64)])

axes = panels(10, figsize=(10, 1.7))
for digit, axis in enumerate(axes):
    axis.imshow((tables[:, digit] @ [0, 1, 2]).reshape(8, 8), cmap="gray_r", vmin=0, vmax=2)
    axis.set_title(str(digit))
    axis.set_axis_off()
axes[0].figure.suptitle("The ink that each class expects")

# %%
# Classify
# --------
# .. math:: P(c \mid x) = \frac{P(c) \prod_j P(x_j \mid c)}{\sum_k P(k) \prod_j P(x_j \mid k)}

joint = shares * tables[np.arange(64), :, pixels[test]].prod(axis=1)
probabilities = joint / joint.sum(axis=1, keepdims=True)
accuracy = np.mean(probabilities.argmax(axis=1) == labels[test])

reference = CategoricalNB(alpha=1, min_categories=3, class_prior=shares)
reference.fit(pixels[train], labels[train])
gap = np.abs(probabilities - reference.predict_proba(pixels[test])).max()
print(f"Right on {accuracy:.1%} of {len(joint)} new digits")
print(f"Largest difference from scikit-learn's probabilities: {gap:.0e}")

# %%
# It is tempting to divide by :math:`\prod_j P(x_j)` instead. But the pixels are independent only
# *given the class*, so that product is not :math:`P(x)`, and the results do not sum to 1.

marginals = shares @ tables
wrong_sums = joint.sum(axis=1) / marginals[np.arange(64), pixels[test]].prod(axis=-1)
print(f"Those sums run from {wrong_sums.min():.2g} to {wrong_sums.max():.2g}")

# %%
# Missing features
# ----------------
# Summing over the values of a missing pixel gives 1, so its factor just drops out. Hide the lower
# half of the first test digit, a 7, and the classifier leans towards a 3 but keeps its doubts.


def naive_bayes_query(levels: np.ndarray, shares: np.ndarray, tables: np.ndarray) -> pm.Model:
    """Model the class of one picture, from the pixels that are seen and their tables."""
    with pm.Model() as model:
        label = pm.Categorical("label", shares)
        if len(levels):
            pm.Categorical("features", pt.constant(tables)[:, label], observed=levels)
    return model


picture = pixels[test][0]
model = naive_bayes_query(picture[:32], shares, tables[:32])
half_seen = cf.exact(model)["label"]
comparison = cf.compare(model, random_seed=1)
display(comparison)

left, right = panels(2, width_ratios=[1, 2])
top = np.where(np.arange(64) < 32, picture, np.nan)
left.imshow(top.reshape(8, 8), cmap="gray_r", vmin=0, vmax=2)
left.axhspan(3.5, 7.5, hatch="//", fill=False, edgecolor="grey")
left.set(title=f"The top of a {labels[test][0]}", xlabel="column", ylabel="row")
overlay(right, half_seen, pooled(comparison.draws, "label"), labels=list("0123456789"))
right.set(title="Which digit?", xlabel="digit")
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - Set ``smoothing`` (and scikit-learn's ``alpha``) to 1e-9, then to 100. Which hurts more?
# - Compare ``probabilities.max(axis=1).mean()`` with the accuracy. Why is the classifier too sure?
# - Training data may have gaps too: leave a random third of the pixels out of ``at_level``.
