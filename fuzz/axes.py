"""The axes of the brute-force grid: lists of states, and cells that gather where the mass is."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special

from fuzz.families import Domain

# The grid ends where PyMC's arithmetic would: at about 1e11 in size, at 1e-87 from zero, and at
# 1e-13 from any other bound. The last three are logarithms.
LARGEST, LOG_LARGEST, LOG_SMALLEST, LOG_GAP = 1e11, 25.0, -200.0, -30.0
# The share of an axis, at each open end, that must hold next to nothing.
OUTER_SHARE = 0.04
# The share of the cells that is spread evenly, so that the tails are never left bare.
EVEN_SHARE = 0.15
# Places where the programs' priors have a narrow peak, each with its width.
LANDMARKS = ((2.0, 0.01), (0.425, 0.005), (1000.0, 1.0), (-155.0, 1.0))
# A landmark is a peak if its middle cells hold this many times as much as its outermost.
PEAK_RATIO = 10


@dataclass(frozen=True)
class States:
    """The states of one discrete scalar, cut off after `count` if they have no upper bound."""

    domain: Domain
    count: int

    @property
    def values(self) -> np.ndarray:
        """The states."""
        return np.arange(self.domain.low, min(self.domain.high + 1, self.domain.low + self.count))

    @property
    def outer(self) -> np.ndarray:
        """Which states lie just before the cut-off."""
        return np.arange(len(self.values)) >= (
            0.75 * self.count if self.domain.high == np.inf else np.inf
        )

    def at(self, cells: np.ndarray, offsets: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The states with these indices, and the logarithm of their volume, which is 1."""
        return self.values[cells], np.zeros(len(cells))

    def refined(self, masses: np.ndarray, count: int) -> "States":
        """The same states, since a sum is exact."""
        return self

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Cells:
    """Cells that cover one continuous scalar, for the midpoint rule.

    A log or a logit takes the domain to the real line, and `edges` are in the inverse hyperbolic
    sine of that, so that a few cells reach far into heavy tails.
    """

    domain: Domain
    edges: np.ndarray
    # For each landmark within the domain, the edges of its fine cells.
    marks: np.ndarray

    @classmethod
    def covering(cls, domain: Domain, count: int) -> "Cells":
        """Even cells over the whole domain, and fine ones at the landmarks."""
        low, high = domain.low, domain.high
        marks = np.array([centre + np.arange(-4, 5) * sd for centre, sd in LANDMARKS])
        marks = marks[(marks[:, 0] > low) & (marks[:, -1] < high)]
        nearest = LOG_SMALLEST if low == 0 else LOG_GAP
        if low == -np.inf:
            ends = -LARGEST, LARGEST
        elif high == np.inf:
            ends, marks = (nearest, LOG_LARGEST), np.log(marks - low)
        else:
            ends, marks = (nearest, -LOG_GAP), special.logit((marks - low) / (high - low))
        marks = np.arcsinh(marks)
        even = np.linspace(np.arcsinh(ends[0]), np.arcsinh(ends[1]), count)
        return cls(domain, np.union1d(even, marks), marks)

    @property
    def outer(self) -> np.ndarray:
        """Which cells reach into the ends of the axis."""
        margin = OUTER_SHARE * np.ptp(self.edges)
        return (self.edges[:-1] < self.edges[0] + margin) | (
            self.edges[1:] > self.edges[-1] - margin
        )

    def at(self, cells: np.ndarray, offsets: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The points this far, from 0 to 1, across these cells, and the cells' log volumes."""
        widths = np.diff(self.edges)[cells]
        position = self.edges[cells] + offsets * widths
        line, log_volume = np.sinh(position), np.log(widths * np.cosh(position))
        low, high = self.domain.low, self.domain.high
        if low == -np.inf:
            return line, log_volume
        if high == np.inf:
            return low + np.exp(line), log_volume + line
        log_slope = np.log(high - low) + special.log_expit(line) + special.log_expit(-line)
        return low + (high - low) * special.expit(line), log_volume + log_slope

    def refined(self, masses: np.ndarray, count: int) -> "Cells":
        """New cells, as dense as the cube root of the density, which suits the midpoint rule.

        A cell counts for as much as its neighbours, since a jump or a peak may hide in it.
        """
        widths = np.diff(self.edges)
        need = ndimage.maximum_filter1d(np.cbrt(masses * widths**2), 3)
        shares = (1 - EVEN_SHARE) * need / need.sum() + EVEN_SHARE * widths / widths.sum()
        levels = np.r_[0, np.cumsum(shares)]
        edges = np.interp(np.linspace(0, levels[-1], count + 1), levels, self.edges)
        # A landmark that turned out to be a peak keeps its cells, or a wide one would swallow it.
        held = np.diff(np.interp(self.marks, self.edges, np.r_[0, np.cumsum(masses)]))
        is_peak = held[:, 3:5].sum(axis=1) > PEAK_RATIO * held[:, [0, -1]].sum(axis=1)
        return replace(self, edges=np.union1d(edges, self.marks[is_peak]))

    def __len__(self) -> int:
        return len(self.edges) - 1
