"""The probability tables of a naive Bayes classifier, learnt from labelled rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks

MAX_FEATURES = 200
MAX_LEVELS = 100


def naive_bayes(
    features: ArrayLike | Mapping[str, ArrayLike] | None = None,
    labels: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    smoothing: float = 1,
    levels: ArrayLike | None = None,
) -> pm.Model:
    """Naive Bayes: given a row's class, each feature ~ Categorical(that class's table).

    The classes' shares and each table ~ Dirichlet(smoothing). Classes and levels are sorted.
    The model observes the tallies, so its evidence is theirs and not that of the single rows.
    With no data: the species of 150 irises, with each measurement cut into three equal ranges.

    Parameters
    ----------
    features : array_like, DataFrame or dict
        One column of categories for each feature. Values may be missing.
    labels : array_like
        Each row's class.
    weights : array_like, optional
        How often each row was seen, for a frequency table.
    smoothing : float
        The Dirichlet priors' parameter, which is added to every count.
    levels : array_like, optional
        The values that every feature can take, in order. By default each has those that occur.

    Returns
    -------
    pm.Model
        With `shares` (by class) and, for a feature such as colour, `P(colour | class)`.
    """
    if checks.none_given(features, labels, weights):
        from sklearn.datasets import load_iris

        iris = load_iris(as_frame=True)
        features = iris.data.apply(pd.cut, bins=3, labels=False)
        labels = iris.target_names[iris.target]
    if features is None:
        raise checks.InputError("features", "is needed as well as labels")
    columns = pd.DataFrame(features)
    checks.sized("features", columns.shape[1], "columns", least=1, most=MAX_FEATURES)
    # PyMC allows no slash in a variable's name.
    names = checks.distinct("features", [str(name).replace("/", "_") for name in columns])
    labels = checks.one_each("labels", checks.labels("labels", labels), len(columns), "row")
    weights = checks.counts("weights", 1 if weights is None else weights, ndim=1)
    weights = checks.one_each("weights", weights, len(columns), "row", shared=True)
    checks.sized("weights", int(weights.sum()), "observations in all")
    smoothing = checks.positive("smoothing", smoothing)
    classes = in_order("labels", labels, "classes")
    row_class = pd.Index(classes).get_indexer(labels)

    with pm.Model(coords={"class": classes}) as model:
        counts = np.bincount(row_class, weights, len(classes))
        shares = pm.Dirichlet("shares", np.full(len(classes), smoothing), dims="class")
        pm.Multinomial("labels", int(counts.sum()), shares, observed=counts, dims="class")
        for name, (_, column) in zip(names, columns.items(), strict=True):
            # A missing value sums out of the likelihood, so its cell is just not counted.
            seen = column.notna().to_numpy()
            values = checks.labels("features", column[seen])
            if levels is None:
                known = in_order("features", values, f"levels in column {name}")
            else:
                known = checks.distinct("levels", levels)
                checks.sized("levels", len(known), "values", least=2, most=MAX_LEVELS)
            level = pd.Index(known).get_indexer(values)
            if (level < 0).any():
                raise checks.InputError("levels", f"lacks {values[level.argmin()]!r}, in {name}")
            counts = np.zeros((len(classes), len(known)))
            np.add.at(counts, (row_class[seen], level), weights[seen])

            dims = ("class", f"{name} level")
            model.add_coord(dims[1], known)
            table = pm.Dirichlet(f"P({name} | class)", np.full(counts.shape, smoothing), dims=dims)
            totals = counts.sum(axis=1).astype(int)
            pm.Multinomial(f"counts of ({name})", totals, table, observed=counts, dims=dims)
    return model


def in_order(name: str, values: np.ndarray, what: str) -> list[str]:
    """Return the distinct values: numbers by size, then words by the alphabet."""
    distinct = np.sort(pd.unique(values))
    checks.sized(name, len(distinct), what, least=2, most=MAX_LEVELS)
    return list(distinct[np.argsort(pd.to_numeric(distinct, errors="coerce"), kind="stable")])
