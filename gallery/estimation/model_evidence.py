"""
Model evidence
==============

A coin shows 60 heads in 100 flips. Is it a fair coin, or one of unknown bias?
"""

# %%
# The evidence for each model
# ---------------------------
# A model's evidence is the probability that it gave the data before seeing them: the likelihood
# *averaged* over the prior, not maximised.
#
# .. math:: P(D \mid M) = \int P(D \mid \theta, M)\,p(\theta \mid M)\,d\theta
#
# The fair coin has nothing to average over. For the other, every bias is equally likely.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import panels


def known_coin(heads: int | None = None, flips: int = 1, p: float = 0.5) -> pm.Model:
    """Model the heads of a coin whose bias is known. With `heads=None` they are not yet seen."""
    with pm.Model() as model:
        pm.Binomial("heads", flips, p, observed=heads)
    return model


def beta_binomial(heads: int, flips: int, a: float, b: float) -> pm.Model:
    """Model a coin whose chance of a head, p, has a Beta(a, b) prior."""
    with pm.Model() as model:
        p = pm.Beta("p", a, b)
        pm.Binomial("heads", flips, p, observed=heads)
    return model


def rivals(heads: int, flips: int) -> dict:
    """Make the two models of a coin for these data."""
    return {"fair": known_coin(heads, flips), "unknown bias": beta_binomial(heads, flips, a=1, b=1)}


heads, flips = 60, 100
models = rivals(heads, flips)
log_evidence = {name: cf.evidence(model).log for name, model in models.items()}
ranking = cf.rank(models)
display(ranking.drop(columns="method"))

# %%
# By sampling
# -----------
# Most models have no exact evidence, and ordinary MCMC does not give one. Sequential Monte Carlo
# (SMC) does: it moves a cloud of draws from the prior to the posterior in stages, and multiplies up
# the average weight of each stage.

sampled = cf.evidence(models["unknown bias"], method="smc", random_seed=1)
print(f"Log evidence by SMC: {sampled.log:.3f} ± {sampled.error:.3f}")
print(f"Exact:               {log_evidence['unknown bias']:.3f}")

# %%
# Occam's razor
# -------------
# The flexible model can fit these data better than the fair coin, and still it loses, narrowly.

best_bias = float(cf.estimates(models["unknown bias"]).ml["p"])
best_fit = cf.evidence(known_coin(heads, flips, p=best_bias)).log
ratio = np.exp(best_fit - log_evidence["fair"])
print(f"At its best bias, {best_bias:.2f}, its likelihood is {ratio:.1f} times the fair coin's")

# %%
# Each model has a total probability of 1 to spread over all possible data. One that can explain
# anything spreads it thin, and that is the whole penalty for complexity. It is not a fixed bias
# towards the simple model: if the share of heads stays at 60%, more flips overturn it.

outcomes = np.arange(flips + 1)
spread = {
    name: np.exp([cf.evidence(rivals(count, flips)[name]).log for count in range(flips + 1)])
    for name in models
}
fair_wins = outcomes[spread["fair"] > spread["unknown bias"]]
print(f"The fair coin wins from {fair_wins.min()} to {fair_wins.max()} heads")

left, right = panels(2)
for (name, probabilities), style in zip(spread.items(), ("-", "--"), strict=True):
    left.plot(outcomes, probabilities, style, label=name)
left.axvline(heads, color="grey", linestyle=":", label="seen")
left.set(title="What each model expected", xlabel=f"heads in {flips} flips", ylabel="probability")
left.legend()

lengths = range(10, 401, 30)
for share, marker in ((0.5, "o"), (0.6, "s")):
    pairs = [rivals(round(share * n), n).values() for n in lengths]
    log_factors = [cf.evidence(fair).log - cf.evidence(other).log for fair, other in pairs]
    right.semilogy(lengths, np.exp(log_factors), marker=marker, label=f"{share:.0%} heads")
right.axhline(1, color="grey", linewidth=0.8)
right.set(title="More flips", xlabel="flips", ylabel="Bayes factor for the fair coin")
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - Add a third model of a nearly fair coin, with ``a=20, b=20``. Why does it beat both?
# - Make the prior vaguer with ``a=0.01, b=0.01``. The posterior hardly moves. Does the evidence?
