"""Every group's integral at every outer point: cut into pieces, centred, and summed."""

from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from pytensor.graph.basic import Variable
from scipy import special

from closedform.engine.blocks.groups.frames import (
    FINE,
    ROUGH,
    Density,
    Frames,
    climb,
    to_coordinates,
    to_values,
)
from closedform.engine.blocks.groups.landmarks import MOST_CUTS, Landmarks
from closedform.engine.blocks.groups.lattices import AIM, Lattices
from closedform.graph.algebra import NamedValues, align
from closedform.graph.description import Site

# An integral has settled if its estimated error is within this many times the aim.
_LEEWAY = 2
# The search starts between these quantiles of the prior, one sd either way for a Normal.
_QUANTILES = (0.16, 0.84)
# Other peaks are sought from these places, in the prior's sds from its middle.
_OTHER_STARTS = (-4, -1.5, -0.3, 0.3, 1.5, 4)
# By the number of scalars: a second attempt makes its central steps this many times shorter.
_ZOOM = (200, 4)
# Cuts that agree to this share differ by rounding alone.
_SAME_CUT = 1e-10
# Two peaks are equally high within this many nats, and are the same within this many scales.
_TIED, _SAME_PEAK = 1e-7, 1e-3
# Multiples of this, the golden ratio's fraction, are spread most evenly between whole numbers.
_GOLDEN = (5**0.5 - 1) / 2


class Problem:
    """The groups' densities at some outer points, with their ranges, cuts and bumps.

    `low`, `high` and the two `starts` have the axes (scalars, points, 1, groups).
    """

    def __init__(self, landmarks: Landmarks, density: Density, points: NamedValues) -> None:
        self.groups, self.density, self.points = landmarks.groups, density, points
        self.count = max(map(len, points.values()), default=1)
        self._evaluate = self.groups.description.evaluator(points)
        known = {name: self._ends_and_starts(site) for name, site in self.groups.sites.items()}
        shape = self.groups.width, self.count, 1, self.groups.count
        self.low, self.high, *starts = (
            np.broadcast_to(self.groups.arranged({x: own[k] for x, own in known.items()}, y), shape)
            for k, y in enumerate((-np.inf, np.inf, -1, 1))
        )
        usable = (self.low < starts[0]) & (starts[0] < starts[1]) & (starts[1] < self.high)
        if not usable.all():
            plain = (to_values(np.full(shape, u), self.low, self.high)[0] for u in (-1.0, 1.0))
            starts = [np.where(usable, *pair) for pair in zip(starts, plain, strict=True)]
        self.starts = starts
        ends = [self.low[0], self.high[0]]
        self.cuts, self.bumps = landmarks.locate(points, starts[0][0], starts[1][0], ends)

    def _ends_and_starts(self, site: Site) -> list[np.ndarray]:
        """Give what the outer point tells of an unknown's two ends, and of its prior's bulk."""
        found = []
        for end, default in zip(site.bounds, (-np.inf, np.inf), strict=True):
            if isinstance(end, Variable):
                fixed = self.groups.description.parents([end]) <= self.points.keys()
                end = self._evaluate(end) if fixed else default
            found.append(np.atleast_1d(end))
        if site.family.law is None or not site.parents <= self.points.keys():
            return [*found, *np.full((2, 1), np.nan)]
        law = site.family.law(*site.arguments(self._evaluate))
        return found + [align(np.atleast_1d(law.ppf(q)), len(site.shape)) for q in _QUANTILES]

    def frames(self, point: np.ndarray, cuts: np.ndarray) -> tuple[Frames, np.ndarray]:
        """Give these points' pieces between the cuts, framed by the prior, and their bumps' u."""
        low, high = self.low[:, point], self.high[:, point]
        pieces = cuts.shape[1] + 1
        if pieces > 1:
            inner = np.sort(np.fmin(np.maximum(cuts, low), high), axis=2)
            for k in range(1, pieces - 1):
                same = np.isclose(inner[:, :, k], inner[:, :, k - 1], _SAME_CUT, 0)
                inner[:, :, k] = np.where(same, inner[:, :, k - 1], inner[:, :, k])
            ends = np.concatenate([low, inner], axis=2), np.concatenate([inner, high], axis=2)
            low, high = (x.reshape(1, -1, 1, self.groups.count) for x in ends)
        point, piece = point.repeat(pieces), np.tile(np.arange(pieces), len(point))
        starts = [x[:, point] for x in self.starts]
        first, second = (to_coordinates(x, low, high) for x in starts)
        # A piece that lacks the prior's bulk starts in its middle, or a prior sd from its one end.
        direction = np.isfinite(low) * 1 - np.isfinite(high)
        usable = np.isfinite(second - first) & (second > first)
        centre = np.where(usable, (first + second) / 2, direction * np.log(starts[1] - starts[0]))
        scale = np.where(usable, (second - first) / 2, 1)
        frames = Frames(point, piece, low, high, centre, scale, np.zeros_like(centre[:1]))
        bumps = to_coordinates(self.bumps[point], low[0], high[0])
        return frames, np.where(np.isfinite(bumps), bumps, np.nan)

    def centred(self, point: np.ndarray, cuts: np.ndarray) -> tuple[Frames, np.ndarray]:
        """Give the same frames, moved to the peak that lies above the prior or the highest bump."""
        frames, bumps = self.frames(point, cuts)
        if bumps.size:
            u = np.concatenate([frames.centre[0], bumps], axis=1)
            logs = frames.log_density(self.density, (u - frames.centre) / frames.scale)
            highest = np.fmax(logs, -np.inf).argmax(axis=1, keepdims=True)
            frames.centre[0] = np.take_along_axis(u, highest, axis=1)
        climb(self.density, frames, ROUGH)
        return frames, bumps

    def modes(self) -> np.ndarray:
        """Climb from the prior and from every bump. NaN marks a group with no single smooth top."""
        frames, bumps = self.frames(np.arange(self.count), self.cuts)
        u = np.concatenate(
            [frames.centre[0], np.where(np.isnan(bumps), frames.centre[0], bumps)], 1
        )
        frames = frames[np.arange(len(u)).repeat(u.shape[1])]
        frames.centre[0] = u.reshape(frames.centre[0].shape)
        climb(self.density, frames, ROUGH, of_values=True)
        arrived = climb(self.density, frames, FINE, of_values=True)
        origin, shape = np.zeros(self.groups.width), (self.count, -1, self.groups.count)
        heights = np.fmax(frames.log_density(self.density, origin, of_values=True), -np.inf)
        x, beside = (np.array(frames.values(z)[0]) for z in (origin, origin + _SAME_PEAK))
        x, beside = (own.reshape(len(origin), *shape) for own in (x, beside))
        heights, arrived = heights.reshape(shape), arrived.reshape(shape)
        best = np.where(arrived, heights, -np.inf).argmax(axis=1, keepdims=True)
        top, near = (np.take_along_axis(own, best[None], axis=2) for own in (x, beside))
        as_high = heights > np.take_along_axis(heights, best, axis=1) - _TIED
        rivals = as_high & ~(np.abs(x - top) <= np.abs(near - top)).all(axis=0)
        return np.where((arrived.any(axis=1) & ~rivals.any(axis=1))[:, None], top, np.nan)


class Integrals:
    """The lattices of a problem. `longest` is as for `Lattices.refined`.

    Attributes
    ----------
    log_mass, error : ndarray
        The log of each integral and its estimated error, as (points, groups).
    """

    def __init__(self, problem: Problem, longest: np.ndarray | None = None) -> None:
        self.problem, self._longest = problem, longest
        self.lattices: list[Lattices] = []
        self._integrate(*problem.centred(np.arange(problem.count), problem.cuts))
        if not len(again := np.flatnonzero(~self.settled.all(axis=1))):
            return
        kept = [(x, ~np.isin(x.frames.point, again)) for x in self.lattices]
        self.lattices = [x[rows] for x, rows in kept if rows.any()]
        places = np.concatenate([problem.cuts, problem.bumps], axis=1)
        if problem.bumps.size and places.shape[1] <= MOST_CUTS:
            # No one centre serves two narrow peaks, but a cut at each makes it a wide one.
            frames, bumps = problem.centred(again, places[again])
            bumps = bumps[:, :0]
        else:
            # A wide density that ends at a steep wall has its very top beside that wall.
            frames, bumps = problem.centred(again, problem.cuts[again])
            rough = frames.scale.copy()
            climb(problem.density, frames, FINE)
            frames.scale = np.fmin(frames.scale, rough) / _ZOOM[problem.groups.width - 1]
        self._integrate(frames, bumps)

    def _integrate(self, frames: Frames, bumps: np.ndarray) -> None:
        """Add the lattices of these frames, and sum over the pieces."""
        problem, longest = self.problem, self._longest
        if longest is not None:
            # The points' nodes are staggered, so that their errors in a CDF cancel.
            shift = (longest[frames.point] * ((frames.point + 1) * _GOLDEN % 1 - 0.5))[
                :, None, None
            ]
            frames = replace(frames, centre=frames.centre + shift * frames.scale)
        first = Lattices.first(problem.density, frames, bumps)
        self.lattices += first.refined(problem.density, longest)
        shape = problem.count, frames.piece.max() + 1, problem.groups.count
        self._pieces, errors = np.full(shape, -np.inf), np.zeros(shape)
        for lattices in self.lattices:
            where = lattices.frames.point, lattices.frames.piece
            self._pieces[where], errors[where] = lattices.log_mass, sum(lattices.errors)
        self.log_mass = np.logaddexp.reduce(self._pieces, axis=1)
        shares = np.exp(self._pieces - self.log_mass[:, None])
        # A piece of no mass has an error only if its density is undefined throughout.
        self.error = (errors * np.where(self._pieces == -np.inf, 1, shares)).sum(axis=1)

    @property
    def settled(self) -> np.ndarray:
        """Which integrals can be relied on."""
        return self.error < _LEEWAY * AIM[self.problem.groups.width - 1]

    @cached_property
    def steps(self) -> np.ndarray:
        """The shortest step at each outer point."""
        steps = np.full(self.problem.count, np.inf)
        for lattices in self.lattices:
            np.minimum.at(steps, lattices.frames.point, lattices.step)
        return steps

    def unseen(self) -> np.ndarray:
        """Search all over the prior for peaks that the lattices miss, and give their share."""
        problem, share = self.problem, np.zeros(self.log_mass.shape)
        first, second = (to_coordinates(x, problem.low, problem.high) for x in problem.starts)
        z = np.array(list(product(_OTHER_STARTS, repeat=len(first)))).T[:, None, :, None]
        u = (first + second) / 2 + z * (second - first) / 2
        starts = to_values(u, problem.low, problem.high)[0]
        for lattices in self.lattices:
            point = lattices.frames.point
            logs = lattices.unseen(problem.density, starts[:, point])
            np.add.at(share, point, np.nan_to_num(np.exp(logs - self.log_mass[point])))
        return share

    def draw(self, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw every group's values once at each of these points, as (scalars, draws, groups)."""
        groups, pieces = self.problem.groups, self._pieces.shape[1]
        running = special.softmax(self._pieces, axis=1).cumsum(axis=1)[:, :-1]
        chosen = (running[point] < rng.random((len(point), 1, groups.count))).sum(axis=1)
        result = np.full((groups.width, len(point), groups.count), np.nan)
        for lattices in self.lattices:
            row = np.full((self.problem.count, pieces), -1)
            row[lattices.frames.point, lattices.frames.piece] = np.arange(len(lattices.logs))
            for piece in np.unique(lattices.frames.piece):
                wanted = (chosen == piece) & (row[point, piece] >= 0)[:, None]
                if len(draws := np.flatnonzero(wanted.any(axis=1))):
                    x = lattices.draw(self.problem.density, row[point[draws], piece], rng)
                    result[:, draws] = np.where(wanted[draws], x, result[:, draws])
        return result
