"""Rows that may sum up the others: totals, subtotals and a footer of statistics."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

TOTAL = r"(?:[^\t]* )?(?:sub-?)?totals?"
SUMMARY = rf"{TOTAL}\b[^\t]*|sum|mean|average|median|(?:over)?all"
# These are also names, states and answers, so one of them alone says nothing.
STATISTIC = (
    r"n|count|avg|sd|sem?|std?\.? ?(?:dev\w*)?|standard \w+|var(?:iance)?|m(?:in|ax)(?:imum)?"
)
# Finds any of these as a whole cell, in a row whose cells stand between tabs.
LABEL = re.compile(rf"\t *({SUMMARY}|{STATISTIC})[.: ]*\t")
# A footer has at most a row for each of the usual statistics.
FOOTER_ROWS = 10
# How far a statistic that was rounded to three digits may be from its true value.
ROUNDING = 0.005
# In fewer rows than this, one column of small numbers adds up by chance too often.
FEW_ROWS = 6


def by_label(numbers: pd.DataFrame, labels: dict[int, str]) -> list[int]:
    """Return the rows that their labels make suspect.

    At the end of the table a word that occurs once is enough. Elsewhere it may be a category, like
    "average" in a rating, unless most rows with such a word do add up.
    """
    summaries = [row for row, label in labels.items() if re.fullmatch(SUMMARY, label)]
    adding_up = {row for each in ("sum", "mean") for row in equal_to(each, numbers, summaries)}
    suspects = summaries if 2 * len(adding_up) > len(summaries) else []
    last, times = list(numbers.index[-FOOTER_ROWS:]), Counter(labels.values())
    footer = last[max((i + 1 for i, row in enumerate(last) if row not in labels), default=0) :]
    once = {row for row in footer if times[labels[row]] == 1}
    is_footer = once & set(summaries) or (len(once) > 1 and not numbers.empty)
    return suspects + footer if is_footer else suspects


def equal_to(statistic: str, numbers: pd.DataFrame, labelled: Collection[int]) -> list[int]:
    """Return the labelled rows whose numbers are this statistic of other rows.

    The others are the rows since the last labelled one, those up to the next, or all unlabelled.
    """
    is_labelled = numbers.index.isin(list(labelled))
    others, values = numbers[~is_labelled], numbers[is_labelled].to_numpy()
    groups = others.groupby(np.cumsum(is_labelled)[~is_labelled]).agg(statistic)
    groups = groups.reindex(range(len(values) + 1)).to_numpy()
    found = np.zeros(len(values), dtype=bool)
    for expected in (groups[:-1], groups[1:], others.agg(statistic).to_numpy()):
        equal = _close(values, expected, statistic)
        found |= (equal | np.isnan(values)).all(axis=1) & (equal & (values != 0)).any(axis=1)
    return list(numbers.index[is_labelled][found])


def by_value(numbers: pd.DataFrame, set_apart: Collection[int]) -> list[int]:
    """Return the last rows if they start with statistics of the rows above, and hardly by chance.

    That is so for a sum in the last row, for a sum or a mean in a row that is `set_apart`, and for
    a mean with the standard deviation below it.
    """
    for start in range(max(len(numbers) - FOOTER_ROWS, 2), len(numbers)):
        above, here = numbers.iloc[:start], numbers.iloc[start]
        varies = ((above.fillna(0) != 0).sum() > 1) & (here != 0)
        counts_up = (numbers.iloc[: start + 1].diff()[1:] == 1).all() if start == 2 else False
        is_sum = _close(here, above.sum(), "sum") & varies & ~np.asarray(counts_up)
        is_mean = _close(here, above.mean(), "mean") & varies
        if numbers.index[start] in set_apart:
            suspect = (is_sum | is_mean).any()
        elif start == len(numbers) - 1:
            suspect = is_sum.any() and (is_sum.all() or len(numbers) >= FEW_ROWS)
        else:
            below = numbers.iloc[start + 1]
            is_sd = _close(below, above.std(), "std") | _close(below, above.sem(), "sem")
            suspect = (is_mean & is_sd & (below != here) & (below != 0)).any()
        if suspect:
            return list(numbers.index[start:])
    return []


def _close(values: np.ndarray, expected: np.ndarray, statistic: str) -> np.ndarray:
    """Tell which values equal a statistic but for rounding, which a whole-number sum has not."""
    exact = statistic == "sum" and np.mod(expected, 1) == 0
    return abs(values - expected) <= np.where(exact, 0, ROUNDING) * np.abs(expected)
