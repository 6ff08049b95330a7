"""The values that each discrete variable is summed over."""

from dataclasses import dataclass

import numpy as np

from closedform.graph.intervals import Interval
from closedform.sampling.density import Density
from closedform.sampling.points import Unsupported

MAX_STATES = 1_000_000
# The first window on an unbounded count reaches this far past twice its starting value. This only
# saves time, since the mass outside a window is bounded before any draw is returned.
FIRST_MARGIN = 24


class OutOfReach(Unsupported):
    """No state within the windows can give the data, so the windows have to be wider."""


@dataclass(frozen=True)
class Support:
    """The whole numbers from `low` to `high`. An open end is only the edge of a window.

    The window is `inherited` if the variable stays inside it whenever its parents stay inside
    theirs, as a Binomial does whose number of trials is an unbounded count.
    """

    low: int
    high: int
    open_below: bool = False
    open_above: bool = False
    inherited: bool = False

    @property
    def is_open(self) -> bool:
        """Whether the variable can take values outside."""
        return self.open_below or self.open_above

    @property
    def values(self) -> np.ndarray:
        """All the numbers, in order. Raises `Unsupported` if they are too many to list."""
        if self.high - self.low >= MAX_STATES:
            raise Unsupported(f"a variable has more than {MAX_STATES:,} values")
        return np.arange(self.low, self.high + 1)

    def excludes(self, values: np.ndarray) -> np.ndarray:
        """For each point along the first axis, whether any of its elements lies outside."""
        return ((values < self.low) | (values > self.high)).reshape(len(values), -1).any(axis=1)


def supports(density: Density, reach: int) -> dict[str, Support]:
    """The support of each informed discrete variable; windows grow in proportion to `reach`."""
    found: dict[str, Support] = {}
    ranges = dict(density.ranges)
    for name in filter(density.is_discrete, density.informed):
        low, high = _outermost(ranges[name])
        open_ends = bool(np.isinf(low)), bool(np.isinf(high))
        inherited = False
        if any(open_ends):
            low, high = _outermost(density.range_of(name, ranges))
            inherited = bool(np.isfinite(high - low))
            width = reach * (2 * np.abs(density.start[name]).max(initial=0) + FIRST_MARGIN)
            low = min(high, 0) - width if np.isinf(low) else low
            high = max(low, 0) + width if np.isinf(high) else high
            ranges[name] = Interval.between([low], [high]).spread(density.shapes[name])
        found[name] = Support(int(low), int(high), *open_ends, inherited)
    return found


def _outermost(interval: Interval) -> tuple[float, float]:
    return np.floor(interval.low.min()), np.ceil(interval.high.max())
