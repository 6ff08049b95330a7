"""The list of unknown numbers that a `Form` is written in, and what is known about each."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Segment:
    """A run of places in the list: one variable's elements, or one function of them.

    Attributes
    ----------
    name : str
        The variable's name.
    size : int
        The number of places.
    role : object
        A mark by which the solver of this variable recognises it in a form.
    positive : bool
        Whether the numbers are positive, so that any power of them can be taken.
    to_inverse : int
        For square matrices, how many places further on their inverses stand; otherwise 0.
    to_exponential : int
        How many places further on the exponential of each number stands, or 0 if nowhere.
    """

    name: str
    size: int
    role: Any = None
    positive: bool = False
    to_inverse: int = 0
    to_exponential: int = 0


class Layout:
    """Segments laid end to end. A variable's own elements are the first of its segments."""

    def __init__(self, segments: list[Segment]) -> None:
        self.segments = segments
        self.starts = np.cumsum([0, *(segment.size for segment in segments)])
        self.size = int(self.starts[-1])
        self._places: dict[str, list[slice]] = {}
        for segment, start in zip(segments, self.starts.tolist(), strict=False):
            self._places.setdefault(segment.name, []).append(slice(start, start + segment.size))

    def places(self, name: str, segment: int = 0) -> slice:
        """Return the places of a variable's elements, or of a later one of its segments."""
        return self._places[name][segment]

    def segment_at(self, index: np.ndarray) -> np.ndarray:
        """Return the number of the segment in which each place lies."""
        return np.searchsorted(self.starts, index, side="right") - 1

    def look_up(self, field: str, index: np.ndarray) -> np.ndarray:
        """Return this field of the `Segment` in which each place lies."""
        return self._by_place([getattr(segment, field) for segment in self.segments], index)

    def has_role(self, index: np.ndarray, *roles: Any) -> np.ndarray:
        """Tell for each place whether its segment has one of these roles."""
        return self._by_place([segment.role in roles for segment in self.segments], index)

    def _by_place(self, values: list[Any], index: np.ndarray) -> np.ndarray:
        if len(set(values)) == 1:
            return np.full(index.shape, values[0])
        return np.array(values)[self.segment_at(index)]
