"""The trapezoid rule for many small integrals at once.

The nodes are evenly spaced in t, where z = 3 sinh(t / 3), so they spread out in the tails. For a
smooth density the rule converges exponentially as the step is halved (Trefethen and Weideman,
2014, "The exponentially convergent trapezoidal rule").
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from closedform.engine.blocks.groups.frames import ROUGH, Density, Frames, climb, to_coordinates

# Up to about this many scales from the centre, z is much the same as t.
_LINEAR = 3.0
# By the number of scalars: the first step in t, and the number of steps on either side.
FIRST_STEP, FIRST_REACH = (0.5, 1.0), (12, 5)
# By the number of scalars: the estimated error at which halving stops. The estimate is cautious,
# and the true error of a smooth density is nearer to its square.
AIM = (1e-4, 4e-3)
# A lattice is widened while its outermost nodes hold more than this, and up to this t (z = 1e11).
_EDGE, _FURTHEST = 1e-6, 75
# For a marginal, the tails are followed until the outermost nodes hold this share of z's variance.
_DEEP_EDGE = 1e-11
# By the number of scalars: the most nodes for the sake of a large error, and on request.
_MOST_NODES, _MOST_ASKED = (1_600, 7_000), (30_000, 70_000)
# A lattice that follows its tails further needs this many times the nodes for the same step.
_ROOM_FOR_TAILS = 4
# Below this log, a group is too far from its data to matter, and rounding would pass for an error.
_HOPELESS = -1e5
# A bump is resolved if the nodes around it give its log density to within this.
_BUMP_MISS = 0.01
# Nodes that are this many of a peak's sds apart cannot overlook it.
_WIDEST_SPACING = 3
# The envelope for rejection sampling lies this many nats above the highest node nearby.
_ENVELOPE = 0.3


@cache
def _grid(reach: int, width: int) -> np.ndarray:
    """List the nodes in steps from the centre, as (scalars, nodes)."""
    return np.indices((2 * reach + 1,) * width).reshape(width, -1) - reach


@cache
def _waves(reach: int, width: int) -> np.ndarray:
    """Give cosines and sines at about a quarter and a half of the lattice's frequency."""
    directions = np.array([[1]] if width == 1 else [[1, 0], [0, 1], [1, 1], [1, -1]])
    phases = np.multiply.outer(np.array([3, 4, 7, 8]) * np.pi / 8, directions @ _grid(reach, width))
    return np.stack([np.cos(phases), np.sin(phases)]).reshape(-1, phases.shape[-1])


def _stretched(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give z, and the log of the Jacobian from t to it."""
    return _LINEAR * np.sinh(t / _LINEAR), np.log(np.cosh(t / _LINEAR)).sum(axis=0)


def _log_density(density: Density, frames: Frames, t: np.ndarray) -> np.ndarray:
    z, log_jacobian = _stretched(t)
    return frames.log_density(density, z) + log_jacobian


@dataclass
class Lattices:
    """Some rows of frames, with the same nodes in t.

    Attributes
    ----------
    reach : int
        The number of steps on either side of the centre.
    logs : ndarray
        The log density of t, but for the scales, as (rows, nodes, groups).
    bumps, bump_logs : ndarray
        The t of the places that must be resolved, and the same log density there.
    """

    frames: Frames
    step: float
    reach: int
    logs: np.ndarray
    bumps: np.ndarray
    bump_logs: np.ndarray

    @classmethod
    def first(cls, density: Density, frames: Frames, bumps: np.ndarray) -> "Lattices":
        """Make the coarsest lattices. `bumps` holds coordinates u, as (rows, bumps, groups)."""
        width = len(frames.centre)
        step, reach = FIRST_STEP[width - 1], FIRST_REACH[width - 1]
        logs = _log_density(density, frames, step * _grid(reach, width)[:, None, :, None])
        t = _LINEAR * np.arcsinh((bumps - frames.centre[0]) / frames.scale[0] / _LINEAR)
        bump_logs = _log_density(density, frames, t[None]) if t.size else t
        return cls(frames, step, reach, logs, np.nan_to_num(t, posinf=0, neginf=0), bump_logs)

    def __getitem__(self, rows: np.ndarray) -> "Lattices":
        if rows.all():
            return self
        arrays = (x[rows] for x in (self.logs, self.bumps, self.bump_logs))
        return Lattices(self.frames[rows], self.step, self.reach, *arrays)

    @property
    def width(self) -> int:
        """The number of scalars in a group."""
        return len(self.frames.centre)

    @property
    def z(self) -> np.ndarray:
        """The nodes' standard coordinates."""
        return _stretched(self.step * _grid(self.reach, self.width)[:, None, :, None])[0]

    def boxed(self, x: np.ndarray) -> np.ndarray:
        """Give the nodes of a (rows, nodes, columns) array an axis for each scalar."""
        return x.reshape(len(x), *(2 * self.reach + 1,) * self.width, -1)

    @cached_property
    def _summed(self) -> tuple[np.ndarray, np.ndarray]:
        logs = np.fmax(self.logs, -np.inf)
        top = np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0)
        weights = np.exp(logs - top)
        total = weights.sum(axis=1, keepdims=True)
        return weights / np.maximum(total, 1), top + np.log(total)

    @property
    def weights(self) -> np.ndarray:
        """Each node's share of its group's integral."""
        return self._summed[0]

    @property
    def log_mass(self) -> np.ndarray:
        """The log of each integral, as (rows, groups)."""
        return (self._summed[1] + np.log(self.step * self.frames.scale).sum(axis=0))[:, 0]

    @property
    def is_outermost(self) -> np.ndarray:
        """Which nodes are on the lattice's border."""
        return np.abs(_grid(self.reach, self.width)).max(axis=0) == self.reach

    @property
    def beside_unknown(self) -> Any:
        """Which nodes are next to one where the density cannot be computed."""
        if not (unknown := self.boxed(np.isnan(self.logs))).any():
            return False
        return _widened(unknown).reshape(self.logs.shape)

    @cached_property
    def errors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each integral's error from the step, from the border, and from undefined densities.

        The first is read from the Fourier transform, as in `outer.lattice`.
        """
        weights = self.weights
        parts = (_waves(self.reach, self.width) @ weights) ** 2
        parts = parts.reshape(len(weights), 2, 2, 2, -1, weights.shape[-1])
        quarter, half = np.moveaxis(np.sqrt(parts.sum(axis=1).max(axis=2)), 1, 0)
        coarse = (2 * half * np.fmin(half / quarter, 1)).max(axis=1)
        short = weights[:, self.is_outermost].sum(axis=1) / self.step
        blind = np.where(np.isnan(self.logs).all(axis=1), 1.0, 0)
        if (beside := self.beside_unknown) is not False:
            blind += (weights * beside).sum(axis=1) / self.step
        if self.bumps.size:
            within, beyond = self._missed_at_bumps()
            coarse, short = coarse + within, short + beyond
        matters = ~(self.log_mass < _HOPELESS) | (self.log_mass == -np.inf)
        return coarse * matters, short * matters, blind * matters

    def _missed_at_bumps(self) -> tuple[np.ndarray, np.ndarray]:
        """Bound the mass that hides at bumps within the lattice, and beyond it."""
        place = self.bumps / self.step
        nearest = np.clip(np.round(place), 1 - self.reach, self.reach - 1).astype(int)
        left, middle, right = (
            np.take_along_axis(self.logs, self.reach + nearest + k, axis=1) for k in (-1, 0, 1)
        )
        away, within = place - nearest, np.abs(place) <= self.reach
        guess = middle + away * (right - left) / 2 + away**2 * (right + left - 2 * middle) / 2
        miss = self.bump_logs - np.where(within & np.isfinite(guess), guess, -np.inf)
        missed = np.exp(np.minimum(self.bump_logs - self._summed[1], 0)) * -np.expm1(-miss)
        missed = np.where(miss > _BUMP_MISS, missed, 0)
        # A peak may lie on the way to a bump beyond, so even a little density there counts.
        return (missed * within).max(axis=1), np.minimum((missed * ~within).max(axis=1) / _EDGE, 1)

    def unseen(self, density: Density, starts: np.ndarray) -> np.ndarray:
        """Climb from other values, and give the log mass of a peak that the nodes cannot show.

        `starts` has the axes (scalars, rows, starts, groups), and the result (rows, groups).
        """
        rows = np.arange(len(self.logs)).repeat(starts.shape[2])
        own, peaks = self.frames[rows], self.frames[rows]
        u = to_coordinates(starts.reshape(own.centre.shape), own.low, own.high)
        peaks.centre[...] = np.where(np.isfinite(u), u, own.centre)
        arrived = climb(density, peaks, ROUGH)
        t = _LINEAR * np.arcsinh(own.standard(peaks.centre) / _LINEAR)
        spacing = self.step * own.scale * np.cosh(t / _LINEAR)
        seen = (np.abs(t) < self.reach * self.step) & (spacing < _WIDEST_SPACING * peaks.scale)
        # Laplace's approximation.
        logs = peaks.log_density(density, np.zeros(self.width))
        logs += np.log(np.sqrt(2 * np.pi) * peaks.scale).sum(axis=0)
        logs = np.where(arrived & ~seen.all(axis=0), logs, -np.inf)
        return logs.reshape(starts.shape[1:]).max(axis=1)

    def _grown(self, density: Density, division: int, reach: int) -> "Lattices":
        """Divide the step and change the reach, evaluating only the new nodes."""
        grid, step = _grid(reach, self.width), self.step / division
        old = ((grid % division == 0) & (np.abs(grid) <= division * self.reach)).all(axis=0)
        logs = np.empty((len(self.logs), len(old), self.logs.shape[-1]))
        logs[:, old] = self.logs
        logs[:, ~old] = _log_density(density, self.frames, step * grid[:, None, ~old, None])
        return Lattices(self.frames, step, reach, logs, self.bumps, self.bump_logs)

    def refined(self, density: Density, longest: np.ndarray | None) -> Iterator["Lattices"]:
        """Widen each row or halve its step until its errors are small, or it has too many nodes.

        `longest` may give each outer point's longest step. Tails are then followed further, too.
        """
        (coarse, short, _), own = (x.max(axis=1) for x in self.errors), self.width - 1

        def allowed(reach: int, needed: np.ndarray, asked: Any) -> np.ndarray:
            nodes = (2 * reach + 1) ** self.width
            most = _MOST_NODES[own] * (1 if longest is None else _ROOM_FOR_TAILS)
            return needed & (nodes <= most) | asked & (nodes <= _MOST_ASKED[own])

        wider = 2 * self.reach - int(_LINEAR / self.step)
        heavy = longest is not None and short * self.z.max() ** 2 > _DEEP_EDGE
        widen = allowed(wider, short > _EDGE, heavy)
        widen &= wider * self.step <= _FURTHEST
        too_long = longest is not None and self.step > longest[self.frames.point]
        halve = allowed(2 * self.reach, coarse > AIM[own], too_long) & ~widen
        if (done := ~widen & ~halve).any():
            yield self[done]
        if widen.any():
            yield from self[widen]._grown(density, 1, wider).refined(density, longest)
        if halve.any():
            yield from self[halve]._grown(density, 2, 2 * self.reach).refined(density, longest)

    def draw(self, density: Density, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw values as (scalars, draws, groups), by rejection from the cells around the nodes."""
        logs = np.fmax(self.logs - self._summed[1], -np.inf)
        envelope = _widened(self.boxed(logs)).reshape(logs.shape) + _ENVELOPE
        count, nodes, groups = logs.shape
        running = np.moveaxis(np.exp(envelope), 1, -1).cumsum(axis=-1).reshape(-1, nodes)
        # Each group's running shares start at a whole number, so one search serves them all.
        running = np.nan_to_num(running / running[:, -1:]) + np.arange(count * groups)[:, None]
        result = np.zeros((self.width, len(rows), groups))
        waiting = np.isfinite(self.log_mass[rows])
        while len(draws := np.flatnonzero(waiting.any(axis=1))):
            own = rows[draws, None]
            cell = own * groups + np.arange(groups)
            node = np.searchsorted(running.ravel(), cell + rng.random(cell.shape)) - cell * nodes
            node = np.clip(node, 0, nodes - 1)
            steps = _grid(self.reach, self.width)[:, node]
            t = self.step * (steps + rng.uniform(-0.5, 0.5, steps.shape))[:, :, None]
            frames = self.frames[own[:, 0]]
            found = (_log_density(density, frames, t) - self._summed[1][own[:, 0]])[:, 0]
            ratio = np.exp(found - envelope[own, node, np.arange(groups)])
            taken = waiting[draws] & (rng.random(cell.shape) < ratio)
            x = np.array(frames.values(_stretched(t)[0])[0])[:, :, 0]
            result[:, draws] = np.where(taken, x, result[:, draws])
            waiting[draws] &= ~taken
        return result


def _widened(boxed: np.ndarray) -> np.ndarray:
    """Give the greatest entry among each node and its neighbours."""
    return ndimage.maximum_filter(boxed, 3, mode="nearest", axes=range(1, boxed.ndim - 1))
