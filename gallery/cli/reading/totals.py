"""Rows that may sum up the others: totals, subtotals and a footer of statistics."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

# Only a row in which this is found can have one of the labels below.
HINT = re.compile("total|sum|mean|average|median|all")
TOTAL = re.compile(r"(.* )?(sub-?)?totals?:?")
SUMMARY = re.compile(r".*\b(sub-?)?totals?\b.*|(sum|mean|average|median|(over)?all):?")
# These are also names, states and answers, so one of them alone says nothing.
STATISTIC = re.compile(
    r"(n|count|avg|sd|sem?|std?\.? ?(dev\w*)?|standard \w+|var(iance)?|(min|max)(imum)?)[.:]?"
)
# A footer has at most a row for each of the usual statistics.
FOOTER_ROWS = 10
# How far a statistic that was rounded to three digits may be from its true value.
ROUNDING = 0.005
# In fewer rows than this, one column of small numbers adds up by chance too often.
FEW_ROWS = 6


def adding_up(numbers: pd.DataFrame, labelled: Collection[int], *, means: bool) -> list[int]:
    """Return the labelled rows whose numbers are sums, or with `means` perhaps means, of others.

    The others are the rows since the last labelled one, those up to the next, or all unlabelled.
    """
    is_labelled = numbers.index.isin(list(labelled))
    group = np.cumsum(is_labelled)
    others, values = numbers[~is_labelled], numbers[is_labelled].to_numpy()
    found = np.zeros(len(values), dtype=bool)
    for statistic in ("sum", "mean") if means else ("sum",):
        groups = others.groupby(group[~is_labelled]).agg(statistic)
        groups = groups.reindex(range(len(values) + 1)).to_numpy()
        for expected in (groups[:-1], groups[1:], others.agg(statistic).to_numpy()):
            equal = _close(values, expected, statistic)
            found |= (equal | np.isnan(values)).all(axis=1) & (equal & (values != 0)).any(axis=1)
    return list(numbers.index[is_labelled][found])


def by_label(numbers: pd.DataFrame, labels: dict[int, str]) -> list[int]:
    """Return the rows that their labels make suspect, given each row's summary word if it has one.

    At the end of the table a word that occurs once is enough. Elsewhere it may be a category, like
    "average" in a rating, unless most rows with such a word do add up.
    """
    summaries = [row for row, label in labels.items() if SUMMARY.fullmatch(label)]
    suspects = (
        summaries if 2 * len(adding_up(numbers, summaries, means=True)) > len(summaries) else []
    )
    last = list(numbers.index[-FOOTER_ROWS:])
    footer = last[max((i + 1 for i, row in enumerate(last) if row not in labels), default=0) :]
    times = Counter(labels.values())
    once = [row for row in footer if times[labels[row]] == 1]
    is_footer = set(once) & set(summaries) or (len(once) > 1 and numbers.shape[1])
    return suspects + footer if is_footer else suspects


def by_value(numbers: pd.DataFrame, set_apart: Collection[int]) -> list[int]:
    """Return the last rows if they hold statistics of the rows above, and chance is unlikely.

    That is so for a sum, for a mean with a standard deviation, and for a mean that is `set_apart`.
    """
    for start in range(max(len(numbers) - FOOTER_ROWS, 2), len(numbers)):
        columns = [_statistics(column.to_numpy(), start) for _, column in numbers.items()]
        if numbers.index[start] in set_apart:
            suspect = any(names & {"sum", "mean"} for names in columns)
        else:
            sums = ["sum" in names for names in columns if start == len(numbers) - 1]
            is_sum = any(sums) and (all(sums) or len(numbers) >= FEW_ROWS)
            suspect = is_sum or any({"mean", "std"} <= names for names in columns)
        if suspect:
            return list(numbers.index[start:])
    return []


def _statistics(column: np.ndarray, start: int) -> set[str]:
    """Return the statistics of the values above `start` that those from there on equal, if all do."""
    above, below = (part[~np.isnan(part)] for part in np.split(column, [start]))
    counts_up = len(above) > 1 and (np.diff(column) == 1).all()  # 1, 2, 3
    if np.count_nonzero(above) < 2 or not below.any() or counts_up:
        return set()
    sd = above.std(ddof=1)
    known = {"sum": above.sum(), "mean": above.mean(), "std": sd, "variance": sd**2}
    known |= {
        "error": sd / len(above) ** 0.5,
        "count": len(above),
        "min": above.min(),
        "max": above.max(),
    }
    equal = {name: _close(below, value, name) for name, value in known.items()}
    if not np.any(list(equal.values()), axis=0).all() or (equal["mean"] & equal["std"]).any():
        return set()
    return {name for name, rows in equal.items() if rows.any()}


def _close(values: np.ndarray, expected: np.ndarray | float, statistic: str) -> np.ndarray:
    """Tell which values equal a statistic but for rounding, of which a whole-number sum has none."""
    exact = statistic == "sum" and np.mod(expected, 1) == 0
    return abs(values - expected) <= np.where(exact, 0, ROUNDING) * np.abs(expected)
