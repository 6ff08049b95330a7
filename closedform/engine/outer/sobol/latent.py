"""Coordinates for a model in which a few scales shape many other unknowns.

Given the scales, the effects of a hierarchical model or the values of a Gaussian process are nearly
Normal, but with a mean and a covariance that change greatly with the scales. So Laplace's
approximation is worked out on a grid of scales, as in INLA (Rue, Martino and Chopin, 2009), and
interpolated. Here it only changes the coordinates: the weights correct whatever it gets wrong.
"""

import heapq
from typing import override

import numpy as np
from scipy import special
from scipy.interpolate import RBFInterpolator

from closedform.engine import limits
from closedform.engine.outer.ascent import LocalMaximum, ascend, heights
from closedform.engine.outer.sobol.coordinates import Coordinates
from closedform.engine.outer.sobol.flow import Flow, triangular
from closedform.errors import NoClosedForm
from closedform.graph.algebra import diagonal, log_determinant

# A grid is affordable for up to so many scales, and is of use for at least so many other unknowns.
_MOST_SCALES, _FEWEST_OTHERS = 3, 3
# An axis acts as a scale if it changes the log curvature along the others by this much.
_INFLUENTIAL = 0.3
# The grid's step is so many sds of a scale, but at most so much on its log or logit.
_STEP_SDS, _LARGEST_STEP = 1.5, 0.8
# The grid grows from its heaviest points, until these lie so many nats down, or are so many.
_DEPTH, _MOST_POINTS = 9, 150
# It also ends after so many numbers, which take a few seconds.
_MOST_NUMBERS = 5e8
# A climb at one grid point ends when a step gains this many nats.
_ROUGH_GAIN = 1e-2


def scale_axes(coordinates: Coordinates, top: LocalMaximum) -> np.ndarray | None:
    """Mark the axes that are bounded or set an sd, or failing that, those that act as if they did.

    Returns None if a grid over them would be of no use.
    """
    sds = (site.parameters[1] for site in coordinates.standardised)
    names = coordinates.plan.description.parents(sds)
    scales = np.array([bool(axis.ends) or axis.site.name in names for axis in coordinates.axes])
    if not 0 < scales.sum() <= _MOST_SCALES:
        scales = _influence(coordinates, top) > _INFLUENTIAL
    useful = 0 < scales.sum() <= _MOST_SCALES and (~scales).sum() >= _FEWEST_OTHERS
    return scales if useful else None


def _influence(coordinates: Coordinates, top: LocalMaximum) -> np.ndarray:
    """Measure how much two sds along each axis change the log curvature along a typical axis."""
    steps = np.diag(top.conditional_sds)
    bases = top.location + np.array([steps, -steps])
    around = bases[:, :, None] + np.array([steps, 0 * steps, -steps])[:, None, None]
    ahead, centre, behind = heights(coordinates, around)
    above, below = np.log(np.abs(ahead - 2 * centre + behind))
    return np.median(np.abs(above - below), axis=1)


class LatentCoordinates(Coordinates):
    """The `scales` keep their coordinates. The others are standardised, given the scales.

    Attributes
    ----------
    first_flow : Flow
        A Normal distribution that fits the posterior in these coordinates.
    """

    def __init__(self, plain: Coordinates, scales: np.ndarray, top: LocalMaximum) -> None:
        super().__init__(plain, plain.standardised)
        self.scales = scales
        self.order = self.order[np.argsort(~scales[self.order], kind="stable")]
        self.origin = top.location[scales]
        self.step = np.minimum(_STEP_SDS * top.sds[scales], _LARGEST_STEP)
        found = self._explore(plain, top)
        grid, size = np.array(list(found), dtype=float), int((~scales).sum())
        if len(grid) <= scales.sum() or np.linalg.matrix_rank(grid - grid[0]) < scales.sum():
            raise NoClosedForm(f"no grid of scales can be laid over {self.names}")
        self.corners = grid.min(axis=0), grid.max(axis=0)
        # Each row holds a mean and a Cholesky factor, whose diagonal is kept positive by a log.
        roots = np.array([triangular(peak.scale) for peak in found.values()])
        roots[:, range(size), range(size)] = np.log(diagonal(roots))
        means = np.array([peak.location for peak in found.values()])
        self.rows = np.hstack([means, roots.reshape(len(grid), -1)])
        self.shares = RBFInterpolator(grid, np.eye(len(grid)), kernel="cubic")
        masses = special.softmax([peak.log_mass for peak in found.values()])
        centre, scale = np.zeros(len(scales)), np.eye(len(scales))
        centre[scales] = self.origin + self.step * (masses @ grid)
        # A point stands for its whole cell, which has the variance of a uniform distribution.
        spread = np.cov(grid.T, aweights=masses, ddof=0) + np.eye(grid.shape[1]) / 12
        scale[np.ix_(scales, scales)] = self.step[:, None] * np.linalg.cholesky(spread)
        self.first_flow = Flow(centre, scale, self.order)

    def _explore(
        self, plain: Coordinates, top: LocalMaximum
    ) -> dict[tuple[int, ...], LocalMaximum]:
        """Climb the other unknowns at each grid point, starting from a neighbour's peak."""
        others, count = ~self.scales, int(self.scales.sum())
        moves = np.vstack([np.eye(count, dtype=int), -np.eye(count, dtype=int)])

        def peak_at(index: tuple[int, ...], near: LocalMaximum) -> list[LocalMaximum]:
            def density(free: np.ndarray) -> np.ndarray:
                u = np.empty((len(free), len(others)))
                u[:, self.scales] = self.origin + self.step * index
                u[:, others] = near.location + free @ near.scale.T
                return plain(u)

            start = np.zeros((1, others.sum()))
            return [
                LocalMaximum(
                    near.location + near.scale @ x.location, x.height, near.scale @ x.scale
                )
                for x in ascend(density, start, start + 1, _ROUGH_GAIN, merge=False)
            ]

        guess = LocalMaximum(top.location[others], 0, np.diag(top.conditional_sds[others]))
        tried: set[tuple[int, ...]] = set()
        # An entry holds minus a neighbour's log mass, a grid point, and that neighbour's number.
        queue, found = [(-np.inf, (0,) * count, 0)], {}
        peaks, limit, best = [guess], self.work.spent + _MOST_NUMBERS, -np.inf
        while queue and len(tried) < _MOST_POINTS and self.work.spent < limit:
            depth, index, source = heapq.heappop(queue)
            if index in tried or -depth < best - _DEPTH:
                continue
            tried.add(index)
            for peak in peak_at(index, peaks[source]):
                if np.isfinite(peak.log_mass):
                    found[index], best = peak, max(best, peak.log_mass)
                    for move in moves:
                        heapq.heappush(queue, (-peak.log_mass, tuple(index + move), len(peaks)))
                    peaks.append(peak)
        return found

    def _given_scales(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate the other unknowns' mean and Cholesky factor at each point's scales."""
        size = int((~self.scales).sum())
        place = np.nan_to_num((u[:, self.scales] - self.origin) / self.step)
        rows = self.shares(np.clip(place, *self.corners)) @ self.rows
        root = rows[:, size:].reshape(-1, size, size)
        root[:, range(size), range(size)] = np.exp(diagonal(root))
        return rows[:, :size], root

    @override
    def from_plain(self, u: np.ndarray) -> np.ndarray:
        (mean, root), own = self._given_scales(u), u.copy()
        away = u[:, ~self.scales] - mean
        own[:, ~self.scales] = np.linalg.solve(root, away[..., None])[..., 0]
        return own

    @override
    def values(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        others, plain, log_jacobian = ~self.scales, u.copy(), np.empty(len(u))
        batch = limits.CHUNK // self.rows.shape[1] + 1
        for start in range(0, len(u), batch):
            some = slice(start, start + batch)
            mean, root = self._given_scales(u[some])
            plain[some, others] = mean + np.einsum("pij,pj->pi", root, u[some, others])
            log_jacobian[some] = log_determinant(root)
        x, rest = super().values(plain)
        return x, log_jacobian + rest
