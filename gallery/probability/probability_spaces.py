"""
Probability spaces
==================

Which sets of outcomes may be given a probability? And what is the probability that at least one of
several events happens, when they overlap?
"""

# %%
# Sigma-fields
# ------------
# A collection of events is a :math:`\sigma`-field if it holds the whole space :math:`\Omega`, the
# complement of each member, and every countable union of members. Then "not", "or" and "and" never
# lead to a question that has no probability.

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.events import generated_field, missing_events
from closedform.figures import panels, pooled
from closedform.plots import DRAWS, POSTERIOR

space = {1, 2, 3, 4}
halves = [set(), {1, 2}, {3, 4}, space]
extended = [*halves, {1}]
for events in (halves, extended):
    lacking = missing_events(space, events)
    print(events, f"lacks {sorted(map(set, lacking), key=str)}" if lacking else "is a sigma-field")

# %%
# Adding what is lacking, again and again, ends in the smallest field that holds the collection.
# It still cannot tell 3 from 4.

field = generated_field(space, extended)
print(f"{len(field)} events:", [set(event) for event in sorted(field, key=len)])

# %%
# The union bound
# ---------------
# What is the chance of at least one six in four rolls? Adding the four chances counts a game with
# several sixes several times, so the sum is only a bound:
#
# .. math:: P\Big(\bigcup_i A_i\Big) \le \sum_i P(A_i)


def dice(rolls: int, loading: np.ndarray) -> pm.Model:
    """Model some rolls of a die whose faces have these weights."""
    with pm.Model() as model:
        side = pm.Categorical("side", loading / loading.sum(), shape=rolls)
        faces = pm.Deterministic("faces", side + 1)
        pm.Deterministic("total", faces.sum())
        pm.Deterministic("any_six", pm.math.eq(faces, 6).any())
    return model


rolls, loading = 4, np.ones(6)
model = dice(rolls, loading)
post = cf.exact(model)
at_least_one = float(post["any_six"].mean())
bound = post["faces"].pmf(6).sum()
print(f"Exact {at_least_one:.4f}, union bound {bound:.4f}")
comparison = cf.compare(model, random_seed=1)
display(comparison)

# %%
# Inclusion-exclusion
# -------------------
# Take away the overlaps of pairs, put back those of triples, and so on:
#
# .. math:: P\Big(\bigcup_i A_i\Big) = \sum_{k \ge 1} (-1)^{k+1} \sum_{|S| = k}
#           P\Big(\bigcap_{i \in S} A_i\Big)
#
# The rolls are independent, so each overlap is a product. Stopping early gives an upper bound and a
# lower bound by turns.

sizes = range(1, rolls + 1)
overlaps = [sum(map(np.prod, combinations(post["faces"].pmf(6), size))) for size in sizes]
partial_sums = np.cumsum([(-1) ** skipped * overlap for skipped, overlap in enumerate(overlaps)])
print("Partial sums:", partial_sums.round(4))

left, right = panels(2)
counts = np.arange(1, 8)
left.plot(counts, counts / 6, "ks--", label="union bound")
by_rolls = [cf.exact(dice(count, loading))["any_six"].mean() for count in counts.tolist()]
left.plot(counts, by_rolls, "o-", color=POSTERIOR, label="exact")
left.axhline(1, color="grey", linewidth=0.8)
left.set(title="The bound is good for rare unions", xlabel="rolls", ylabel="P(at least one six)")
right.plot(sizes, partial_sums, "ks--", label="partial sum")
right.axhline(at_least_one, color=POSTERIOR, label="exact")
right.axhline(pooled(comparison.draws, "any_six").mean(), color=DRAWS, ls=":", label="draws")
right.set(title=f"Inclusion-exclusion, {rolls} rolls", xlabel="terms kept", xticks=sizes)
right.set_ylabel("P(at least one six)")
left.legend()
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - Which one event must you add to ``extended`` to generate all 16 subsets?
# - Is the union of two sigma-fields always one? Try ``halves`` with the odd and the even numbers.
# - Make sixes rare with ``loading = np.array([20, 20, 20, 20, 19, 1])``. How tight is the bound?
