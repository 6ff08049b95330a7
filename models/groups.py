"""Successes and trials, added up by group."""

from typing import Any

import numpy as np
import pandas as pd

from closedform import checks


def tally(successes: Any, trials: Any, groups: Any, weights: Any, success: Any) -> pd.DataFrame:
    """Return the `successes` and `trials` of each group, with its name as the index.

    A table with one row for each group keeps its order, and else the groups are sorted. Without
    `groups`, each row is a group, and they are numbered from 1.
    """
    if trials is None and groups is None:
        raise checks.InputError("successes", "needs more: give trials for counts, or groups")
    successes, trials = checks.binomial("successes", successes, trials, success)
    names = checks.labels("groups", np.arange(1, len(trials) + 1) if groups is None else groups)
    checks.one_each("groups", names, len(trials), "row")
    weights = checks.counts("weights", 1 if weights is None else weights, ndim=1)
    weights = checks.one_each("weights", weights, len(trials), "row", shared=True)
    rows = pd.DataFrame({"successes": successes * weights, "trials": trials * weights}, names)
    if not rows.index.is_unique:
        rows = rows.groupby(level=0).sum().loc[checks.in_order(names)]
    checks.counts("trials", rows["trials"].sum())
    return rows
