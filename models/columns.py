"""Annotations that tell the command how to read an argument from a file.

In Python each of them is any list or array. An argument with none of them is read as numbers, and
rows that lack its value are left out.
"""

from collections.abc import Mapping

from numpy.typing import ArrayLike

type Labels = ArrayLike
"""Names of categories or groups, which stay as they were typed: 1.10 is not 1.1."""

type Outcomes = ArrayLike
"""Either counts, or single outcomes in words such as yes and no."""

type Times = ArrayLike
"""Numbers, or dates, which arrive as the days since the earliest of them."""

type Predictors = ArrayLike | Mapping[str, ArrayLike]
"""Columns of which each holds either `Times` or, if it is all words, `Labels`."""

type NewRows = ArrayLike | Mapping[str, ArrayLike]
"""Marks a setting that holds new values for the columns of `x` and `factors`."""

type WithGaps[Values] = Values
"""Marks values of which some may be missing. Their rows stay, and the gaps arrive as NaN."""
