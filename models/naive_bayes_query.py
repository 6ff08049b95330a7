"""The class of one new row, under a naive Bayes classifier with known tables."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from closedform import checks
from models.columns import WithGaps

# A made-up spam filter: whether each of three words is absent or present, in mail and in spam.
SHARES = (0.8, 0.2)
TABLES = (((0.9, 0.1), (0.4, 0.6)), ((0.5, 0.5), (0.8, 0.2)), ((0.7, 0.3), (0.9, 0.1)))


def build_model(levels: np.ndarray, shares: ArrayLike, tables: np.ndarray) -> pm.Model:
    """Return the model of one row, with a table for each feature that is known."""
    with pm.Model() as model:
        label = pm.Categorical("label", shares)
        if len(levels):
            pm.Categorical("features", pt.constant(tables)[:, label], observed=levels)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: the level of each feature, here whether each word is present
    levels = np.array([1, 0, 0])

    # Each class's prior probability, and the probabilities by feature, class and level
    shares, tables = SHARES, np.array(TABLES)
    return build_model(levels, shares, tables)


def naive_bayes_query(
    features: WithGaps[ArrayLike] | None = None,
    *,
    shares: ArrayLike = SHARES,
    tables: ArrayLike = TABLES,
) -> pm.Model:
    """One row to classify: label ~ Categorical(shares), feature j ~ Categorical(tables[j, label]).

    With no data: a message that has the first of three words and lacks the third.

    Parameters
    ----------
    features : array_like
        Each feature's level, numbered from 0. Values may be missing.
    shares : array_like
        Each class's prior probability.
    tables : array_like
        The probabilities, by feature, class and level.

    Returns
    -------
    pm.Model
        With `label`, numbered from 0.
    """
    row = pd.Series((1, None, 0) if features is None else features)
    shares = checks.distribution("shares", shares)
    if np.ndim(checks.numbers("tables", tables)) != 3:
        raise checks.InputError("tables", "must have three axes: feature, class and level")
    tables = checks.distribution("tables", tables, ndim=3)
    checks.one_each("shares", shares, tables.shape[1], "class")
    levels = checks.counts("features", row.fillna(0), ndim=1)
    checks.one_each("features", levels, len(tables), "table")
    checks.require("features", levels, levels < tables.shape[2], f"must be below {tables.shape[2]}")
    # A missing feature sums out of the likelihood, so its table is left out.
    seen = row.notna().to_numpy()
    return build_model(levels[seen], shares, tables[seen])
