"""Finds the elements of an array operation that are the same calculation, to do each only once.

In `log(p[group])` there are only as many different elements as groups. Two elements are the same
if they read the same cells and equal constants, so this holds at every position. Compilers call
it value numbering (Cocke and Schwartz, 1970).
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

# A shorter array takes less time than starting its instructions does.
MIN_SIZE = 64
# Spreading the results out again costs about as much as this many plain operations.
MIN_REPEATS = 4


def repeats(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """Number the different elements of arrays that broadcast together, if they are few.

    Returns each element's number, and for each number the flat index of an element that has it.
    """
    size = np.broadcast(*arrays).size
    if size < MIN_SIZE:
        return None
    numbers = np.zeros((), dtype=np.int64)
    for array in sorted(arrays, key=np.size, reverse=True):
        if array.size > 1:
            own, distinct = _numbered(array)
            numbers, count = (
                _numbered(numbers * distinct + own) if numbers.ndim else (own, distinct)
            )
            if count * MIN_REPEATS > size:
                return None
    examples = np.empty(count, dtype=np.int64)
    examples[numbers.ravel()] = np.arange(size)
    return numbers, examples


def once_each(
    function: Callable[[list[np.ndarray]], np.ndarray], arrays: list[np.ndarray]
) -> np.ndarray:
    """Apply an elementwise function, to just one of each kind of element where that saves time."""
    if (found := repeats(arrays)) is None:
        return function(arrays)
    numbers, examples = found
    fewer = [
        x.reshape(1) if x.size == 1 else np.broadcast_to(x, numbers.shape).flat[examples]
        for x in arrays
    ]
    return np.broadcast_to(function(fewer), examples.shape)[numbers]


def _numbered(array: np.ndarray) -> tuple[np.ndarray, int]:
    """Numbers from 0 up that are equal where the elements are, and how many there are."""
    # By their bits, so that 0 differs from -0, and NaN equals NaN.
    flat = array.ravel()
    numbers, distinct = pd.factorize(flat.view(np.int64) if flat.dtype == float else flat)
    return numbers.reshape(array.shape), len(distinct)
