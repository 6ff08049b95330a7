"""The probability tables of a naive Bayes classifier, learnt from labelled rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from closedform import checks
from models.columns import Labels, WithGaps

# Each feature is a variable of its own, and more levels than this are measurements, not categories.
MAX_FEATURES = 200
MAX_LEVELS = 100


def build_model(
    class_counts: pd.Series, tallies: dict[str, pd.DataFrame], smoothing: float
) -> pm.Model:
    """Return the model of the classes' counts, and of each feature's counts by class and level."""
    with pm.Model(coords={"class": list(class_counts.index)}) as model:
        shares = pm.Dirichlet("shares", np.full(len(class_counts), smoothing), dims="class")
        pm.Multinomial("labels", class_counts.sum(), shares, observed=class_counts, dims="class")
        for name, tally in tallies.items():
            counts, dims = tally.to_numpy(), ("class", f"{name} level")
            model.add_coord(dims[1], list(tally.columns))
            table = pm.Dirichlet(f"P({name} | class)", np.full(counts.shape, smoothing), dims=dims)
            totals = counts.sum(axis=1)
            pm.Multinomial(f"counts of ({name})", totals, table, observed=counts, dims=dims)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: made-up messages by class, and how many of each class lack or have a word
    class_counts = pd.Series({"mail": 80, "spam": 20})
    tallies = {
        "offer": pd.DataFrame({"absent": [72, 8], "present": [8, 12]}),
        "meeting": pd.DataFrame({"absent": [40, 16], "present": [40, 4]}),
    }

    # The prior, which is added to every count
    smoothing = 1
    return build_model(class_counts, tallies, smoothing)


def naive_bayes(
    features: WithGaps[Labels] | Mapping[str, ArrayLike] | None = None,
    labels: Labels | None = None,
    weights: ArrayLike | None = None,
    *,
    smoothing: float = 1,
    levels: Labels | None = None,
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
        With `shares` (by class) and, for a feature such as colour, `P(colour | class)`. A feature
        that has only one level says nothing about the class, and gets no table.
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
    classes = checks.in_order(labels)
    checks.sized("labels", len(classes), "classes", least=2, most=MAX_LEVELS)
    row_class = pd.Index(classes).get_indexer(labels)
    if levels is not None:
        levels = checks.distinct("levels", levels)
        checks.sized("levels", len(levels), "values", least=2, most=MAX_LEVELS)

    tallies = {}
    for name, (_, column) in zip(names, columns.items(), strict=True):
        # A missing value sums out of the likelihood, so its cell is just not counted.
        seen = column.notna().to_numpy()
        values = checks.labels("features", column[seen])
        known = checks.in_order(values) if levels is None else levels
        checks.sized("features", len(known), f"levels in column {name}", least=1, most=MAX_LEVELS)
        level = pd.Index(known).get_indexer(values)
        if (level < 0).any():
            raise checks.InputError("levels", f"lacks {values[level.argmin()]!r}, in {name}")
        counts = np.zeros((len(classes), len(known)), dtype=int)
        np.add.at(counts, (row_class[seen], level), weights[seen].astype(int))
        tallies[name] = pd.DataFrame(counts, columns=known)

    class_counts = pd.Series(np.bincount(row_class, weights).astype(int), index=classes)
    varying = {name: tally for name, tally in tallies.items() if tally.shape[1] > 1}
    model = build_model(class_counts, varying, smoothing)
    # A feature with one level has it for certain in every class, so there is no table to learn.
    model.settings = {
        f"P({name} = {tally.columns[0]} | class)": 1
        for name, tally in tallies.items()
        if name not in varying
    }
    return model
