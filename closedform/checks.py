"""Input checks for model factories.

Each check takes the argument's name and its value, returns the value in the form that a model
needs, and raises `InputError` otherwise. PyMC itself cuts fractional counts to integers, wraps
integers above 2**31 round and reads NaN as a parameter to estimate, all without an error.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

# A model holds several arrays of this length, which must fit in a laptop's memory.
MAX_OBSERVATIONS = 10_000_000
# Above this a float64 no longer holds every whole number.
MAX_COUNT = 2**53
# Probabilities that were typed with a few digits may miss a sum of 1 by this much.
SUM_TOLERANCE = 1e-6
# (success, failure). Heads and tails come first, so the string "TT" is tails and not "true".
OUTCOME_WORDS = (
    ("h", "t"),
    ("heads", "tails"),
    ("head", "tail"),
    ("yes", "no"),
    ("y", "n"),
    ("true", "false"),
    ("t", "f"),
    ("success", "failure"),
    ("1", "0"),
)


class InputError(ValueError):
    """An argument that no model can be built from.

    `argument` is its name, `problem` what is wrong, and `index` the position of the first bad
    element, or ``()`` where the argument is at fault as a whole.
    """

    def __init__(self, argument: str, problem: str, index: tuple[int, ...] = ()) -> None:
        super().__init__(argument, problem, index)
        self.argument = argument
        self.problem = problem
        self.index = index

    def __str__(self) -> str:
        position = f" (at index {', '.join(map(str, self.index))})" if self.index else ""
        return f"{self.argument} {self.problem}{position}"


def require(name: str, values: Any, holds: Any, rule: str) -> None:
    """Raise "`name` `rule`, not <value>" for the first element where `holds` is false."""
    if not np.all(holds):
        index = tuple(int(i) for i in np.unravel_index(np.argmin(holds), np.shape(holds)))
        value = np.broadcast_to(values, np.shape(holds))[index]
        shown = f"{value:.15g}" if isinstance(value, float) else repr(str(value))
        raise InputError(name, f"{rule}, not {shown}", index)


def none_given(*data: Any) -> bool:
    """Tell whether all data were left out: only then may a factory use its example."""
    return all(value is None for value in data)


def left_out(reason: str, **arguments: Any) -> None:
    """Refuse arguments that would have no effect, with `reason` ending the message."""
    for name, value in arguments.items():
        if value is not None:
            raise InputError(name, f"cannot be given {reason}")


def numbers(name: str, values: Any, *, ndim: int | None = None) -> np.ndarray:
    """Return finite numbers as float64: one if `ndim` is 0, a list if 1, any shape if None."""
    given = cells(name, values)
    if given.dtype.kind in "OU":
        array = pd.to_numeric(given.ravel(), errors="coerce").reshape(given.shape)
        require(name, given, ~pd.isna(array), "must be a number")
        given = array
    if given.dtype.kind not in "biuf":
        raise InputError(name, f"must be real numbers, not {given.dtype.name}")
    array = given.astype(float)
    require(name, array, np.isfinite(array), "must be finite")
    if ndim is not None and array.ndim > ndim:
        wanted = ("one number", "one list of numbers", "a table of numbers")[ndim]
        raise InputError(name, f"must be {wanted}, not an array of shape {array.shape}")
    return np.atleast_1d(array) if ndim else array


def number(name: str, value: Any) -> float:
    """Return one finite number."""
    return float(numbers(name, value, ndim=0))


def positive(name: str, values: Any, *, ndim: int | None = 0) -> Any:
    """Return one number above zero, or with `ndim` an array of them."""
    array = numbers(name, values, ndim=ndim)
    require(name, array, array > 0, "must be positive")
    return float(array) if ndim == 0 else array


def counts(name: str, values: Any, *, ndim: int | None = None) -> np.ndarray:
    """Return whole numbers from zero up, as floats, which PyMC does not wrap round."""
    array = numbers(name, values, ndim=ndim)
    require(name, array, array >= 0, "must be zero or more")
    require(name, array, array == np.floor(array), "must be a whole number")
    require(name, array, array < MAX_COUNT, "must be below 2**53")
    return array


def integer(name: str, value: Any, *, minimum: int = 1, maximum: int = MAX_COUNT) -> int:
    """Return one whole number between `minimum` and `maximum`, such as a size."""
    count = counts(name, value, ndim=0)
    require(name, count, count >= minimum, f"must be at least {minimum:,}")
    require(name, count, count <= maximum, f"must be at most {maximum:,}")
    return int(count)


def probabilities(name: str, values: Any, *, ndim: int | None = 1) -> np.ndarray:
    """Return numbers between 0 and 1."""
    array = numbers(name, values, ndim=ndim)
    require(name, array, (array >= 0) & (array <= 1), "must be between 0 and 1")
    return array


def distribution(name: str, values: Any, *, ndim: int = 1) -> np.ndarray:
    """Return probabilities that sum to 1 along the last axis."""
    array = probabilities(name, values, ndim=ndim)
    total = array.sum(axis=-1)
    require(name, total, abs(total - 1) < SUM_TOLERANCE, "must sum to 1")
    return array / total[..., None]


def one_each(name: str, values: Any, size: int, what: str, *, shared: bool = False) -> np.ndarray:
    """Return one value for each of `size` things called `what`; if `shared`, one may serve all."""
    array = np.atleast_1d(values)
    if shared and array.shape == (1,):
        return np.full(size, array[0])
    if len(array) != size:
        raise InputError(name, f"must have one value per {what} ({size:,}), not {len(array):,}")
    return array


def sized(name: str, size: int, what: str, *, least: int = 0, most: int = MAX_OBSERVATIONS) -> None:
    """Refuse an argument with fewer than `least` or more than `most` things called `what`."""
    if size < least:
        raise InputError(name, f"has too few {what}: {size:,}, and the least is {least:,}")
    if size > most:
        raise InputError(name, f"has too many {what}: {size:,}, and the limit is {most:,}")


def successes(heads: Any, flips: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return counts of heads and of flips, of one shape, with no more heads than flips."""
    heads, flips = counts("heads", heads), counts("flips", flips)
    if heads.ndim or flips.ndim:
        heads = counts("heads", heads, ndim=1)
        flips = one_each("flips", flips, len(heads), "count of heads", shared=True)
    require("heads", heads, heads <= flips, "must be at most the number of flips")
    return heads, flips


def binomial(name: str, values: Any, trials: Any, success: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's successes and trials: from counts, or without `trials` from outcomes."""
    if trials is None:
        values = outcomes(name, values, success, unless="trials")
        return values, np.ones(len(values))
    left_out("together with trials", success=success)
    values = counts(name, values, ndim=1)
    trials = one_each("trials", counts("trials", trials, ndim=1), len(values), "row", shared=True)
    require(name, values, values <= trials, "must be at most the number of trials")
    return values, trials


def in_order(names: np.ndarray) -> list[str]:
    """Return the distinct names: numbers by size, then words by the alphabet."""
    each = np.sort(pd.unique(names))
    return list(each[np.argsort(pd.to_numeric(each, errors="coerce"), kind="stable")])


def labels(name: str, values: Any) -> np.ndarray:
    """Return a list of names as text; the number 2.0 becomes "2"."""
    given = np.atleast_1d(cells(name, values))
    if given.ndim > 1:
        raise InputError(name, f"must be one list, not an array of shape {given.shape}")
    codes, distinct = pd.factorize(given)
    texts = [f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip() for cell in distinct]
    return np.array(texts, dtype=object)[codes]


def outcomes(name: str, values: Any, success: Any = None, *, unless: str = "") -> np.ndarray:
    """Return 1 for each success and 0 for each failure.

    `values` is a string such as "HTH", or a list of 1/0, H/T, yes/no or true/false in any case.
    Any other pair of words needs `success` to say which of the two counts. `unless` names the
    argument that would make `values` counts instead, for the error message.
    """
    is_column = isinstance(values, pd.Series)
    if isinstance(values, str) or type(values) is int:
        values = list("".join(str(values).split()))
    words = labels(name, values)
    codes, distinct = pd.factorize(words)
    lowered = np.array([word.casefold() for word in distinct], dtype=object)
    frequency = pd.Series(np.bincount(codes), index=lowered).groupby(level=0).sum()
    if success is None:
        if is_column and list(frequency.index) == ["t"]:
            raise InputError(
                name,
                "is all T, which may be TRUE or tails. If TRUE, give success T; "
                "if tails, give success H",
            )
        pair = max(OUTCOME_WORDS, key=lambda pair: frequency.reindex(pair).sum())
        known = " or ".join(pair) if frequency.index.isin(pair).any() else "H/T, yes/no or 1/0"
        for_counts = f"; for counts, give {unless}" if unless else ""
        rule = f"must be {known} (for other words, give success{for_counts})"
    else:
        wanted = labels("success", success)[0].casefold()
        others = frequency.drop(wanted, errors="ignore").nlargest(2).index
        if len(words) and wanted not in frequency.index and not _all_fail(wanted, list(others)):
            raise InputError("success", f"must occur in {name}, like {others[0]!r}")
        pair = (wanted, others[0] if len(others) else wanted)
        rule = f"must be one of two outcomes, {pair[0]!r} or {pair[1]!r}"
    require(name, words, np.isin(lowered, pair)[codes], rule)
    return (lowered == pair[0])[codes].astype(float)


def _all_fail(success: str, words: list[str]) -> bool:
    """Tell whether outcomes that lack the word `success` can be read as nothing but failures.

    They cannot if there are two other words, or if the one word may be another spelling of success:
    passed for pass, 1 for 01, or TRUE for yes.
    """
    if len(words) != 1:
        return False
    first, second = sorted([success, words[0]], key=len)
    if second.startswith(first) or np.ptp(pd.to_numeric([first, second], errors="coerce")) == 0:
        return False
    known = {word for pair in OUTCOME_WORDS for word in pair}
    return not {first, second} <= known or {first, second} in map(set, OUTCOME_WORDS)


def table(name: str, values: Any) -> tuple[np.ndarray, list[str]]:
    """Return numbers with a row per observation, and the names of the columns.

    A DataFrame, a named Series or a dict of columns brings its own names.
    """
    if isinstance(values, Mapping):
        if len({np.size(column) for column in values.values()}) > 1:
            raise InputError(name, "must have columns of one length")
        values = pd.DataFrame(dict(values))
    if isinstance(values, pd.Series) and values.name is not None:
        values = values.to_frame()
    array = numbers(name, values, ndim=2)
    array = array[:, None] if array.ndim == 1 else array
    if isinstance(values, pd.DataFrame):
        return array, distinct(name, values.columns)
    width = array.shape[1]
    return array, [name] if width == 1 else [f"{name}{column + 1}" for column in range(width)]


def distinct(name: str, values: Any) -> list[str]:
    """Return names of which none occurs twice."""
    names = labels(name, values)
    require(name, names, ~pd.Index(names).duplicated(), "must have names that differ")
    return list(names)


def repeated(weights: Any, *columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the columns of a frequency table with each row as often as its weight says.

    The model is then that of the raw data, with the same evidence and the same predictions.
    """
    if weights is None:
        return columns
    columns = tuple(np.atleast_1d(column) for column in columns)
    weights = one_each("weights", counts("weights", weights, ndim=1), len(columns[0]), "row")
    sized("weights", int(weights.sum()), "observations in all")
    return tuple(np.repeat(column, weights.astype(int), axis=0) for column in columns)


def spread(name: str, values: np.ndarray, instead: str) -> float:
    """Return the standard deviation that a default prior takes its scale from."""
    if len(values) < 2 or np.ptp(values) == 0:
        raise InputError(name, f"has no spread to scale the default prior by: give {instead}")
    return float(np.std(values, ddof=1))


def cells(name: str, values: Any) -> np.ndarray:
    """Return any input as an array that has no gaps."""
    if values is None:
        raise InputError(name, "is needed as well: your data are never mixed with the example's")
    if np.ma.is_masked(values):
        values = np.where(np.ma.getmaskarray(values), None, values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(name, "must have rows of one length") from None
    sized(name, len(array) if array.ndim else 1, "rows")
    require(name, array, ~np.asarray(pd.isna(array)), "must have a value (leave out gaps)")
    return array
