"""Which of several groups has the highest rate of success?"""

import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models.columns import Labels, Outcomes
from models.groups import tally

# More groups than this want a hierarchical model, which guards against the luckiest one winning.
MAX_GROUPS = 100


def build_model(
    successes: ArrayLike, trials: ArrayLike, groups: list[str], a: float, b: float
) -> pm.Model:
    """Return the model of each group's rate, and of how it compares with the first group's."""
    with pm.Model(coords={"group": groups, "variant": groups[1:]}) as model:
        rate = pm.Beta("rate", a, b, dims="group")
        pm.Binomial("successes", trials, rate, observed=successes, dims="group")
        pm.Deterministic("difference", rate[1:] - rate[0], dims="variant")
        pm.Deterministic("lift", rate[1:] / rate[0] - 1, dims="variant")
        pm.Deterministic("better", rate[1:] > rate[0], dims="variant")
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data, with the control group first
    groups, successes, trials = ["A", "B"], [40, 56], [1000, 1000]

    # The prior of each rate
    a, b = 1, 1
    return build_model(successes, trials, groups, a, b)


def ab_test(
    successes: Outcomes | None = None,
    trials: ArrayLike | None = None,
    groups: Labels | None = None,
    weights: ArrayLike | None = None,
    *,
    a: float = 1,
    b: float = 1,
    control: str | None = None,
    success: str | None = None,
) -> pm.Model:
    """An A/B test: each group's rate ~ Beta(a, b), successes ~ Binomial(trials, rate).

    Each other group is held against the control: its difference, its lift (the ratio of the rates
    minus 1), and whether it is better. The mean of `better` is the probability of that, and so is
    that of `best`. The rows of one group are added up. With no data: 40 and 56 of 1,000 each.

    Parameters
    ----------
    successes : array_like
        The number of successes in each row. Without trials, single outcomes such as yes/no or 1/0.
    trials : int or array_like, optional
        The number of trials, for all rows or for each.
    groups : array_like, optional
        Each row's group. By default each row is a group, and they are numbered from 1.
    weights : array_like, optional
        How often each row was seen, for a frequency table.
    a : float
        The Beta prior's first parameter, which counts like successes seen before.
    b : float
        The Beta prior's second parameter, which counts like failures seen before.
    control : str, optional
        The group that the others are held against. By default the first row's, or the first in
        sorted order if a group has several rows.
    success : str, optional
        The word that counts as a success, where the single outcomes are other words.

    Returns
    -------
    pm.Model
        With `rate` (by group), and `difference`, `lift` and `better` for all but the control.
        With more than two groups, also `best`, which is 1 for the group with the highest rate.
    """
    if checks.none_given(successes, trials, groups, weights):
        successes, trials, groups = [40, 56], 1000, ["A", "B"]
    table = tally(successes, trials, groups, weights, success)
    names = list(table.index)
    named_by = "successes" if groups is None else "groups"
    checks.sized(named_by, len(names), "groups", least=2, most=MAX_GROUPS)
    control = names[0] if control is None else checks.labels("control", control)[0]
    checks.require("control", control, control in names, f"must be one of {', '.join(names)}")
    names.sort(key=lambda name: name != control)
    heads, sizes = table.loc[names].to_numpy().T
    a, b = checks.positive("a", a), checks.positive("b", b)

    model = build_model(heads, sizes.astype(int), names, a, b)
    if len(names) > 2:
        rate = model["rate"]
        pm.Deterministic("best", rate >= rate.max(), model=model, dims="group")
    model.settings = {"control": control}
    return model
