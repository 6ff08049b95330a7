"""Hard edges of the posterior that no prior declares, such as top >= max(y) for Uniform(0, top).

NUTS diverges whenever it runs into one. Where an edge lies at a fixed value of one coordinate, a
further transform moves it to infinity.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt

from closedform.sampling.density import Density
from closedform.sampling.nuts.coordinates import Coordinates
from closedform.sampling.nuts.peaks import LogDensity
from closedform.sampling.points import substitute

MAX_SIZE = 200
WITNESSES = 50
# At about this logit a probability rounds to 1, and the density can become infinite or NaN.
SATURATION = 30


@dataclass
class Edges:
    """For each coordinate: the bounds, NaN where there is none, and a value between them."""

    low: np.ndarray
    high: np.ndarray
    inside: np.ndarray

    def __getitem__(self, span: slice) -> "Edges":
        return Edges(self.low[span], self.high[span], self.inside[span])

    def suit(self, plain: Coordinates) -> bool:
        """Whether there are edges here, and they are the model's and not the arithmetic's."""
        rounding = plain.value is not plain.free and np.any(
            np.abs([self.low, self.high]) > SATURATION
        )
        return bool(self) and not rounding and not plain.settings and plain.prior is None

    def __bool__(self) -> bool:
        return bool(np.isfinite([self.low, self.high]).any())


def find_edges(density: LogDensity, draws: np.ndarray) -> Edges:
    """The edges just beyond the draws that are in the same place for all of them."""
    witnesses = draws[:: max(1, len(draws) // WITNESSES)]
    bounds = np.full((2, draws.shape[1]), np.nan)
    for index, column in enumerate(draws.T if draws.shape[1] <= MAX_SIZE else []):
        for side, beyond in enumerate((column.min() - column.std(), column.max() + column.std())):
            bounds[side, index] = _edge(density, witnesses, index, beyond)
    return Edges(bounds[0], bounds[1], np.median(draws, axis=0))


def _edge(density: LogDensity, witnesses: np.ndarray, index: int, outside: float) -> float:
    def allowed(position: np.ndarray, value: float) -> bool:
        moved = position.copy()
        moved[index] = value
        return bool(np.isfinite(density(moved)[0]))

    inside = witnesses[0, index]
    if allowed(witnesses[0], outside):
        return np.nan
    for _ in range(45):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if allowed(witnesses[0], middle) else (inside, middle)
    fixed = all(allowed(each, inside) and not allowed(each, outside) for each in witnesses)
    return inside if fixed else np.nan


def within(density: Density, plain: Coordinates, edges: Edges) -> Coordinates:
    """The same coordinates, behind a transform that keeps them inside the edges."""
    low, high, inside = (
        x.reshape(plain.start.shape) for x in (edges.low, edges.high, edges.inside)
    )
    above, below = np.isfinite(low), np.isfinite(high)
    kinds = (above & below, above ^ below)
    anchor, span = (
        np.where(above, low, high),
        np.where(kinds[0], high - low, np.where(above, 1, -1)),
    )
    with np.errstate(all="ignore"):
        start = np.select(kinds, [0, np.log(np.abs(inside - anchor))], inside)
    both, one, anchor, span = (density.number(np.nan_to_num(x)) for x in (*kinds, anchor, span))

    free = plain.free.type()
    bounded = pt.switch(both | one, free, 0)
    inner = pt.switch(
        both | one, anchor + span * pt.switch(both, pt.sigmoid(bounded), pt.exp(bounded)), free
    )
    log_slope = pt.log(abs(span)) + bounded - pt.switch(both, 2 * pt.softplus(bounded), 0)
    memo = {plain.free: inner}
    graphs = {
        name: substitute([graph], memo)[0]
        for name in ("value", "log_jacobian", "prior", "reported")
        if (graph := getattr(plain, name)) is not None
    }
    graphs["log_jacobian"] += log_slope.sum()
    return replace(plain, free=free, start=start, **graphs)
