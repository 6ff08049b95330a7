"""Which of several known coins was flipped?"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from closedform import checks
from models.columns import Outcomes


def build_model(flips: ArrayLike, coins: ArrayLike, prior: ArrayLike) -> pm.Model:
    """Return the model in which one coin is picked and then flipped."""
    with pm.Model() as model:
        coin = pm.Categorical("coin", prior)
        p = pm.Deterministic("p", pt.constant(coins)[coin])
        pm.Bernoulli("flips", p, observed=flips)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: 1 for a head and 0 for a tail
    flips = [1, 0]

    # Each coin's probability of heads, and its prior probability
    coins = [0.1, 0.5, 0.9]
    prior = [1 / 3, 1 / 3, 1 / 3]
    return build_model(flips, coins, prior)


def coin_choice(
    flips: Outcomes | None = None,
    weights: ArrayLike | None = None,
    *,
    coins: ArrayLike = (0.1, 0.5, 0.9),
    prior: ArrayLike | None = None,
    success: str | None = None,
) -> pm.Model:
    """One of several known coins: coin ~ Categorical(prior), flips ~ Bernoulli(coins[coin]).

    With no data: a head, then a tail.

    Parameters
    ----------
    flips : str or array_like
        The outcomes: a string such as HTH, or a list of H/T, yes/no or 1/0.
    weights : array_like, optional
        How often each outcome was seen, for a frequency table.
    coins : array_like
        Each coin's probability of heads.
    prior : array_like, optional
        Each coin's prior probability. By default all are equally likely.
    success : str, optional
        The word that counts as heads, where the outcomes are other words.

    Returns
    -------
    pm.Model
        With `coin`, numbered from 0, and `p`, the probability that the next flip is a head.
    """
    if checks.none_given(flips, weights):
        flips = "HT"
    (flips,) = checks.repeated(weights, checks.outcomes("flips", flips, success))
    coins = checks.probabilities("coins", coins)
    checks.sized("coins", len(coins), "values", least=1)
    if prior is None:
        prior = np.full(len(coins), 1 / len(coins))
    prior = checks.one_each("prior", checks.distribution("prior", prior), len(coins), "coin")
    return build_model(flips, coins, prior)
