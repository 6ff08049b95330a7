"""Rows that may sum up the others: totals, subtotals and a footer of statistics."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

TOTAL = r"(?:.* )?(?:sub-?)?totals?:?"
SUMMARY = (
    r"(?:[^\t]*[ -])?(?:(?:sub)?totals?|sum|mean|average|avg|median|std?\.? ?dev\w*|deviation)"
    r"\b[^\t]*|(?:over)?all"
)
# These are also names, states and answers, so one of them alone says nothing.
STATISTIC = r"n|count|sd|sem?|std|standard error|var(?:iance)?|m(?:in|ax)(?:imum)?"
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

    A word that occurs once is enough at an end of the table, and "total" anywhere. Other words may
    be categories, like "average" in a rating, unless most rows with such a word do add up.
    """
    summaries = [row for row, label in labels.items() if re.fullmatch(SUMMARY, label)]
    adding_up = {row for each in ("sum", "mean") for row in equal_to(each, numbers, summaries)}
    times, last = Counter(labels.values()), list(numbers.index[-FOOTER_ROWS:])
    footer = last[max((i + 1 for i, row in enumerate(last) if row not in labels), default=0) :]
    once = {row for row, label in labels.items() if times[label] == 1 or "subtotal" in label}
    suspects = [
        row
        for row in summaries
        if 2 * len(adding_up) > len(summaries)
        or (row in once and (row in (numbers.index[0], *footer) or "total" in labels[row]))
    ]
    is_footer = set(suspects) & set(footer) or (len(once & set(footer)) > 1 and not numbers.empty)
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

    That is so for a sum or a mean in a row that is `set_apart`, for a mean with the standard
    deviation below it, and for a last row that is their sum, or their mean and none of them.
    """
    for start in range(max(len(numbers) - FOOTER_ROWS, 2), len(numbers)):
        above, here = numbers.iloc[:start], numbers.iloc[start].replace(0, np.nan)
        mean, sd = above.mean(), above.std()
        is_sum, is_mean = _close(here, above.sum(), "sum"), _close(here, mean, "mean") & (sd > 0)
        if numbers.index[start] in set_apart:
            suspect = (is_sum | is_mean).any()
        elif start < len(numbers) - 1:
            below = numbers.iloc[start + 1]
            is_sd = _close(below, sd, "std") | _close(below, above.sem(), "sem")
            suspect = (is_mean & is_sd & (below != here)).any()
        else:
            is_new = ~above.eq(here).any() & (numbers.diff().max() != 1)  # not 1, 0, 1 or 1, 2, 3
            is_mean &= (abs(here - mean) < ROUNDING * sd) & (here % 1 != 0) & (start > 2)
            is_sum &= is_sum.all() or len(numbers) >= FEW_ROWS
            suspect = (is_new & (is_sum | is_mean)).any()
        if suspect:
            return list(numbers.index[start:])
    return []


def _close(values: np.ndarray, expected: np.ndarray, statistic: str) -> np.ndarray:
    """Tell which values equal a statistic but for rounding, which a whole-number sum has not."""
    exact = statistic == "sum" and np.mod(expected, 1) == 0
    return abs(values - expected) <= np.where(exact, 0, ROUNDING) * np.abs(expected)
