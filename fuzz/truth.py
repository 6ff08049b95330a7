"""A program's posterior by brute force: a sum over its states, and a grid over its scalars.

The grid is refined a few times, and the last two versions are kept. Their difference is the error
of each number, and a number whose error is large, or that leans on the grid's ends, is not used.
Beyond three scalars a grid has too many cells, so random ones stand for all, as in VEGAS (Lepage,
1978).
"""

from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy import special

from fuzz.axes import Cells, States
from fuzz.density import Density, Untrusted, Values
from fuzz.programs import COUNT_STATES, Program

# By the number of continuous scalars: the cells on each axis in the successive grids, and an error
# (in sds, probability or nats) that is assumed however well the last two grids agree.
CELLS = {0: (0,), 1: (300, 150, 330, 500), 2: (50, 50, 80, 110), 3: (20, 24, 30, 38)}
LEAST_ERROR = {0: 1e-7, 1: 2e-3, 2: 1e-2, 3: 4e-2}
# A thorough run has this many times the cells on each axis, or the states of a count.
THOROUGH = {0: 4, 1: 8, 2: 5, 3: 2.5}
# With many discrete states the cells are fewer, to keep one grid near this many points.
POINTS = 40_000
MAX_COUNT_STATES = 2000
# Beyond three scalars: the cells on each axis, and the random points of the successive grids.
RANDOM_CELLS = 60
RANDOM_POINTS = (*[20_000] * 7, 60_000, 200_000, 200_000)
# Their error is this many standard errors of their weighted mean, and may be at most so large.
STANDARD_ERRORS, MAX_RANDOM_ERROR = 6, 0.15
# The difference between two grids is multiplied by this to make a tolerance.
SAFETY = 4
# Grids that differ by more than this, in nats or sds, have not settled.
MAX_DIFFERENCE = 0.03
# The share of the mass, or of a moment, that may lie at the ends of a grid or of a count.
MAX_OUTER_SHARE = {0: 1e-10, 1: 1e-5, 2: 1e-4, 3: 1e-3}


class Impossible(Exception):
    """No state of the unknowns can give the data."""


@dataclass
class Grid:
    """The points of one grid that have positive density, and what is known at each."""

    axes: list[States | Cells]
    cells: np.ndarray
    values: Values
    log_prior: np.ndarray
    log_likelihood: np.ndarray
    log_evidence: float
    weights: np.ndarray
    outer: np.ndarray

    def column(self, name: str, element: int) -> np.ndarray:
        """One element of a variable, at every point."""
        return self.values[name].reshape(len(self.weights), -1)[:, element]


@dataclass(frozen=True)
class Moment:
    """A mean or an sd. If it has not `settled`, it may be infinite, and `value` is a truncation."""

    value: float
    tolerance: float
    settled: bool


class Truth:
    """The posterior of a program, or else one of `Untrusted`, `Impossible` and `Rejected`."""

    def __init__(self, program: Program, thorough: bool = False) -> None:
        self.program, self.density = program, Density(program)
        self._max_outer = MAX_OUTER_SHARE[min(program.dimension, 3)]
        if program.dimension > 3:
            self._visit_random_cells(thorough)
        else:
            self._visit_all_cells(thorough)
        self._require_settled()
        for grid in {id(grid): grid for grid in (self.coarse, self.fine)}.values():
            grid.values = self.density.completed(grid.values)

    def _visit_all_cells(self, thorough: bool) -> None:
        program, dimension = self.program, self.program.dimension
        self.least_error = LEAST_ERROR[dimension]
        scale = THOROUGH[dimension] if thorough else 1
        states = prod(x.states for x in program.unknowns)
        counts = [int(size * scale) for size in CELLS[dimension]]
        room = POINTS / (states * max(CELLS[dimension][-1], 1) ** dimension)
        if dimension == 1 and room < 1:
            shrink = max(room, 0.3) ** (0.5 if thorough else 1) * (0.4 if thorough else 1)
            counts = [int(count * shrink) for count in counts]
            self.least_error /= max(room, 0.3)
        reach = np.clip(COUNT_STATES * room, COUNT_STATES, MAX_COUNT_STATES)
        reach = int(reach * (THOROUGH[0] if thorough else 1))
        self.coarse = self.fine = self._grid(self._covering(counts[0], reach))
        for count in counts[1:]:
            self.coarse, self.fine = self.fine, self._grid(self._refined(self.fine, count))

    def _visit_random_cells(self, thorough: bool) -> None:
        generator, scale = np.random.default_rng(thorough), 5 if thorough else 1
        axes = self._covering(RANDOM_CELLS, COUNT_STATES)
        grids = []
        for count in RANDOM_POINTS:
            grids.append(self._grid(axes, (scale * count, generator)))
            axes = self._refined(replace(grids[-1], weights=_evened(grids[-1])), RANDOM_CELLS)
        self.coarse, self.fine = grids[-2:]
        self.least_error = STANDARD_ERRORS * float(np.linalg.norm(self.fine.weights))
        # A state whose weight rests on one or two points may hold far more than they show. That
        # is a doubt only once an answer has been found to differ.
        largest_share = _evened(self.fine).max() if thorough else 0
        if max(self.least_error, largest_share) > MAX_RANDOM_ERROR:
            raise Untrusted("a few random cells hold all the weight")

    def _covering(self, cells: int, states: int) -> list[States | Cells]:
        return [
            States(x.domain, states) if x.domain.discrete else Cells.covering(x.domain, cells)
            for x in self.program.unknowns
            for _ in range(x.axes)
        ]

    @property
    def log_evidence(self) -> Moment:
        """The logarithm of the density's total."""
        difference = abs(self.fine.log_evidence - self.coarse.log_evidence)
        rounding = 1e-8 * abs(self.fine.log_evidence)
        tolerance = self.least_error + SAFETY * difference + rounding
        return Moment(self.fine.log_evidence, tolerance, True)

    def size(self, name: str) -> int:
        """The number of elements of a variable."""
        return self.fine.values[name][0].size

    def moments(self, name: str, element: int) -> tuple[Moment, Moment]:
        """The mean and the sd of one element."""
        (mean, sd, outer), (other_mean, other_sd, _) = (
            _moments(grid.column(name, element), grid) for grid in (self.fine, self.coarse)
        )
        sd_settled = outer[1] <= self._max_outer and abs(sd - other_sd) <= (
            MAX_DIFFERENCE * sd + 1e-9 * abs(mean)
        )
        # An element that is the same in all cells may differ in a sliver between their points.
        sd_settled &= sd > 0 or self.program.dimension == 0
        low, high = self.quantiles(name, element, [0.1, 0.9])
        scale = sd if sd_settled else high - low
        mean_settled = outer[0] <= self._max_outer and abs(mean - other_mean) <= (
            MAX_DIFFERENCE * scale + 1e-9 * abs(mean)
        )
        least = self.least_error * scale + 1e-7 * abs(mean) + 1e-9
        return (
            Moment(mean, least + SAFETY * abs(mean - other_mean), bool(mean_settled)),
            Moment(sd, 2 * least + SAFETY * abs(sd - other_sd), bool(sd_settled)),
        )

    def grows_at_the_ends(self, name: str, element: int) -> np.ndarray:
        """For the mean and for the variance: whether the grid's ends add as if it were infinite."""
        return _moments(self.fine.column(name, element), self.fine)[2] > 0.03

    def quantiles(self, name: str, element: int, levels: list[float]) -> np.ndarray:
        """The smallest values of one element at which its CDF reaches these levels."""
        values, weights = self.fine.column(name, element), self.fine.weights
        return np.quantile(values, levels, weights=weights, method="inverted_cdf")

    def probability(self, name: str, element: int, low: float, high: float) -> Moment:
        """The probability that one element lies above `low` and at or below `high`."""
        fine, coarse = (
            grid.weights @ ((x > low) & (x <= high))
            for grid in (self.fine, self.coarse)
            for x in [grid.column(name, element)]
        )
        # The boundary may cut through a whole layer of cells.
        layers = [
            np.bincount(cells, self.fine.weights).max()
            for axis, cells in zip(self.fine.axes, self.fine.cells, strict=True)
            if isinstance(axis, Cells)
        ]
        tolerance = self.least_error + SAFETY * abs(fine - coarse) + max(layers, default=0)
        return Moment(float(fine), float(tolerance), True)

    def draw(self, count: int, generator: np.random.Generator) -> Values:
        """Independent draws of the unknowns, by rejection from points spread over the cells."""
        grid, envelope = self.fine, 3
        if self.program.dimension > 3:
            raise Untrusted("random cells are too few to draw from")
        chosen = generator.choice(len(grid.weights), 2 * envelope * count, p=grid.weights)
        if self.program.dimension == 0:
            return {name: x[chosen[:count]] for name, x in grid.values.items()}
        cells = grid.cells[:, chosen]
        values, log_volume = self._points(grid.axes, cells, generator.random(cells.shape))
        log_weight = sum(self.density.log_terms(values)) + log_volume - grid.log_evidence
        ratio = np.exp(log_weight) / grid.weights[chosen]
        kept = np.flatnonzero(envelope * generator.random(len(chosen)) < ratio)[:count]
        if len(kept) < count or np.mean(np.maximum(ratio - envelope, 0)) > 0.003:
            raise Untrusted("the cells are too coarse to draw from")
        return self.density.completed({name: x[kept] for name, x in values.items()})

    def _points(
        self, axes: list[States | Cells], cells: np.ndarray, offsets: np.ndarray | None = None
    ) -> tuple[Values, np.ndarray]:
        """The unknowns at a point in each cell, by default its middle, and the log volumes."""
        columns, log_volume = [], np.zeros(cells.shape[1])
        for index, axis in enumerate(axes):
            if offsets is None:
                column, volume = (x[cells[index]] for x in axis.at(np.arange(len(axis)), 0.5))
            else:
                column, volume = axis.at(cells[index], offsets[index])
            columns.append(column)
            log_volume += volume
        values = {}
        for unknown in self.program.unknowns:
            own, columns = columns[: unknown.axes], columns[unknown.axes :]
            if unknown.simplex:
                # Each axis breaks off its share of what is left of a stick.
                shares, left = [], np.ones(len(log_volume))
                for share in own:
                    log_volume += np.log(left)
                    shares.append(left * share)
                    left = left * (1 - share)
                own = [*shares, left]
            stacked = np.stack(own, axis=1) if unknown.length else own[0]
            values[unknown.name] = stacked.astype(int if unknown.domain.discrete else float)
        return values, log_volume

    def _grid(
        self, axes: list[States | Cells], chance: tuple[int, np.random.Generator] | None = None
    ) -> Grid:
        """The middles of all cells, or as many random points as `chance` says."""
        lengths = [len(axis) for axis in axes]
        if chance is None:
            cells = np.indices(lengths).reshape(len(axes), -1)
            values, log_volume = self._points(axes, cells)
        else:
            count, generator = chance
            cells = generator.integers(lengths, size=(count, len(axes))).T
            values, log_volume = self._points(axes, cells, generator.random(cells.shape))
            log_volume += np.log(prod(lengths) / count)
        prior, likelihood = self.density.log_terms(values)
        log_weight = np.where(likelihood == -np.inf, -np.inf, prior + likelihood + log_volume)
        outer = np.any([axis.outer[own] for axis, own in zip(axes, cells, strict=True)], axis=0)

        # PyMC's arithmetic overflows far out, which matters only if the prior reaches there.
        undefined = np.isnan(log_weight) | (log_weight == np.inf)
        if np.exp((prior + log_volume)[undefined & np.isfinite(prior)]).sum() > 1e-6:
            raise Untrusted("PyMC's density is undefined in places")
        kept = np.isfinite(log_weight)
        if not kept.any():
            if outer.any():
                raise Untrusted("no point of the grid can give the data")
            raise Impossible
        total = float(special.logsumexp(log_weight[kept]))
        weights = np.exp(log_weight[kept] - total)
        values = {name: x[kept] for name, x in values.items()}
        terms = prior[kept], likelihood[kept]
        return Grid(
            axes, cells[:, kept], values, *terms, total, weights / weights.sum(), outer[kept]
        )

    def _refined(self, grid: Grid, count: int) -> list[States | Cells]:
        return [
            axis.refined(np.bincount(cells, grid.weights, len(axis)), count)
            for axis, cells in zip(grid.axes, grid.cells, strict=True)
        ]

    def _require_settled(self) -> None:
        grid = self.fine
        if grid.weights @ grid.outer > self._max_outer:
            raise Untrusted("there is mass at the end of the grid")
        if abs(grid.log_evidence - self.coarse.log_evidence) > MAX_DIFFERENCE:
            raise Untrusted("the grid has not settled")
        for axis, cells in zip(grid.axes, grid.cells, strict=True):
            masses = np.bincount(cells, grid.weights, len(axis))
            if isinstance(axis, States) and axis.outer.any() and masses[-1] > masses[-2]:
                raise Untrusted("a count's probability is still rising at the cut-off")
        if grid.log_likelihood.max() < -1e9:
            raise Untrusted("the density is too small for its digits to mean anything")


def _evened(grid: Grid) -> np.ndarray:
    """The weights with the discrete states on an equal footing.

    Each state may have its own peak, and the cells would otherwise gather at the first one found.
    """
    listed = grid.cells[[isinstance(axis, States) for axis in grid.axes]]
    _, state = np.unique(np.sqrt(np.arange(len(listed)) + np.pi) @ listed, return_inverse=True)
    return np.nan_to_num(grid.weights / np.bincount(state, grid.weights)[state])


def _moments(values: np.ndarray, grid: Grid) -> tuple[float, float, np.ndarray]:
    """The mean, the sd, and the share of each one's integral that the grid's ends hold."""
    weights = grid.weights
    values = np.where(weights > 0, values, 0.0)
    mean = weights @ values
    terms = np.array([weights * np.abs(values), (np.sqrt(weights) * (values - mean)) ** 2])
    totals = terms.sum(axis=1)
    shares = np.where(totals == 0, 0, terms[:, grid.outer].sum(axis=1) / totals)
    return float(mean), float(np.sqrt(totals[1])), shares
