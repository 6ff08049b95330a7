"""
Two jars
========

Jar A holds one white ball and three black ones; jar B holds two of each. Someone picks a jar at
random and draws from it, putting each ball back. From the colours alone, which jar is it?
"""

# %%
# One white ball
# --------------
# Bayes' rule multiplies each jar's prior by its chance of giving the data, then rescales the
# products so that they sum to 1:
#
# .. math:: P(A \mid D) = \frac{P(D \mid A)\,P(A)}{P(D \mid A)\,P(A) + P(D \mid B)\,P(B)}

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from IPython.display import display

import closedform as cf
from closedform.figures import overlay, panels, pooled
from closedform.plots import PRIOR

white, black = np.array([1, 2]), np.array([3, 2])  # the balls in A and in B
prior = [0.5, 0.5]


def two_jars(whites: int, draws: int) -> pm.Model:
    """Model the choice of a jar, and the whites among the balls drawn from it."""
    with pm.Model() as model:
        jar = pm.Categorical("jar", prior)
        pm.Binomial("whites", draws, pt.constant(white / (white + black))[jar], observed=whites)
    return model


one_white = cf.exact(two_jars(whites=1, draws=1))
display(one_white.explain())

# %%
# Three whites in six
# -------------------
# The likelihood is now binomial. Its coefficient is the same for both jars and cancels, so the
# order of the colours does not matter.

model = two_jars(whites=3, draws=6)
three_in_six = cf.exact(model)
display(three_in_six.explain())

comparison = cf.compare(model, random_seed=1)
display(comparison)

# %%
# How the evidence mounts
# -----------------------
# Each white ball halves the odds on A, and each black one multiplies them by 3/2. Half whites is
# just what B should give, yet six balls leave A a fair chance: small samples are weak evidence.

left, right = panels(2)
overlay(left, three_in_six["jar"], pooled(comparison.draws, "jar"), labels=["A", "B"])
left.axhline(0.5, color=PRIOR, linestyle="--", label="prior")
left.set(title="After three whites in six", xlabel="jar", ylim=(0, 1))
left.legend(loc="upper left")

chance_of_a = {}
for draws, marker in ((2, "s"), (6, "o"), (24, ".")):
    whites = range(draws + 1)
    chance_of_a[draws] = [cf.exact(two_jars(count, draws))["jar"].pmf(0) for count in whites]
    right.plot(np.divide(whites, draws), chance_of_a[draws], marker=marker, label=f"{draws} draws")
right.set(title="More draws, a sharper answer", xlabel="share of whites", ylabel="P(A | data)")
right.legend()
plt.show()

# %%
# Move the sliders
# ----------------
# Jar 0 is A, and jar 1 is B. Some settings cannot happen, and the figure says so.

sliders = cf.explore(two_jars, whites=range(11), draws=range(11))
sliders

# %%
# Things to try
# -------------
# - The curves cross one half at the same share of whites. Find it from the two odds factors.
# - Set ``prior = [0.9, 0.1]``. How many whites in a row make B the better bet?
# - Add a jar of four black balls to ``white``, ``black`` and ``prior``. What does one white do?
