"""The trapezoid rule on one box, with nodes only where the density matters.

For a smooth integrand the rule converges exponentially as the step is halved (Trefethen and
Weideman, 2014, "The exponentially convergent trapezoidal rule").
"""

from itertools import product

import numpy as np
from scipy import special

from closedform.engine.outer.axes import to_values
from closedform.engine.outer.features import centre_and_sds
from closedform.engine.outer.partition import Box
from closedform.engine.outer.rule import TooManyNodes
from closedform.engine.outer.stretch import LINEAR_WIDTHS, ChangeOfVariables
from closedform.errors import NoClosedForm

MAX_NODES = 600_000
# By the number of axes. The first step, in posterior sds: a Normal density is then exact.
_FIRST_STEP = (0.25, 0.5, 0.7)
# How many nats below the top a node still has its neighbours added. More axes make do with less.
_DEPTH = (34.0, 24.0, 17.0)
# How many steps away those neighbours reach, so that the lattice crosses a narrow gap.
_REACH = (24, 2, 1)
# A CDF needs less of the tails than a variance does.
_DEPTH_SHARE_FOR_CDF = 0.8
# A heavy tail is followed to this many nats below the top; what is so far down counts as the edge.
_TAIL_DEPTH, _EDGE_DEPTH = 70, 60
# Far tails are looked for at these t, each e times as far out as the last, up to 1e13 widths. In a
# log or a logit they end sooner: beyond e^28, differences of log Gamma functions are only noise.
_FAR_T, _FAR_LOG = LINEAR_WIDTHS * np.arange(2, 30), 28
# The sums are folded onto this many phases to get their Fourier transform.
_PHASES = 16


class Lattice:
    """Nodes at whole multiples of a step in t, spread from a box's peaks by a flood fill.

    A lattice `for_cdf` serves only the distribution function of axis number `first`.

    Attributes
    ----------
    indices : ndarray
        Each node's t, in steps.
    values : ndarray
        Each node's row of values.
    logs : ndarray
        The log density of t at each node, not normalised, and NaN where it cannot be computed.
    weights : ndarray
        Each node's share of the box's mass.
    log_integral : float
        The log of the box's mass.
    """

    def __init__(self, box: Box, first: int = 0, *, for_cdf: bool = False) -> None:
        self.box, self.integrand, self.for_cdf = box, box.integrand, for_cdf
        self.size = size = len(box.integrand.axes)
        self.change = ChangeOfVariables(box.maxima, first)
        self.step = np.full(size, _FIRST_STEP[size - 1])
        self._centre, self._sds = centre_and_sds(box.integrand, box.maxima[0])
        self._unit = unit = np.eye(size, dtype=np.int64)
        reach = _REACH[size - 1]
        self._neighbours = np.concatenate([k * unit for k in range(-reach, reach + 1) if k])
        self.indices, self.values = np.zeros((0, size), dtype=np.int64), np.zeros((0, size))
        self.logs = np.zeros(0)
        self.include(np.array([peak.location for peak in box.maxima]))
        self._include_far_tails()

    def _include_far_tails(self) -> None:
        """Look outwards along each t, since a tail may sink out of sight and then matter again.

        A rare and very wide component of a mixture does so, for the variance.
        """
        origin = np.round(self.change.t(self.box.maxima[0].location[None]) / self.step)
        rays = np.concatenate([self._unit, -self._unit]) * _FAR_T[:, None, None] / self.step
        indices = (origin + rays.reshape(-1, self.size)).astype(np.int64)
        u, log_jacobian = self.change.coordinates(indices * self.step)
        near = np.all((np.abs(u) < _FAR_LOG) | [not x.ends for x in self.integrand.axes], axis=1)
        indices, u, log_jacobian = indices[near], u[near], log_jacobian[near]
        matter = self._matter(to_values(self.integrand.axes, u), self.integrand(u) + log_jacobian)
        if not np.isin(self._keys(indices[matter]), self._keys(self.indices)).all():
            self._fill(indices[matter])

    def include(self, u: np.ndarray) -> None:
        """Add the nodes around these coordinates, and all that matter beyond them."""
        nearest = np.round(self.change.t(u) / self.step).astype(np.int64)
        self._fill(np.concatenate([nearest, self._around(nearest, self._neighbours)]))

    def refine(self, axes: np.ndarray) -> None:
        """Halve the step of each t that is marked."""
        self.step = np.where(axes, self.step / 2, self.step)
        self.indices = self.indices * np.where(axes, 2, 1)
        adjacent = np.concatenate([self._unit, -self._unit])
        self._fill(self._around(self.indices[self._matter(self.values, self.logs)], adjacent))

    def _around(self, indices: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return (indices[:, None] + shifts).reshape(-1, self.size)

    def _keys(self, indices: np.ndarray) -> np.ndarray:
        """Pack each node's indices into one 64-bit number."""
        return indices @ (2 ** (60 // self.size)) ** np.arange(self.size)

    def _matter(self, values: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """Tell which nodes of these values and log densities matter to the mass or a variance."""
        depth = np.nanmax(self.logs, initial=-np.inf) - logs
        if self.for_cdf:
            return depth < _DEPTH[self.size - 1] * _DEPTH_SHARE_FOR_CDF
        squared_distance = (((values - self._centre) / self._sds) ** 2).max(axis=1)
        return (depth - np.log1p(squared_distance) < _DEPTH[self.size - 1]) & (depth < _TAIL_DEPTH)

    def _fill(self, wanted: np.ndarray) -> None:
        """Spread from node to node for as long as they matter, then work out the weights."""
        known = self._keys(self.indices)
        while True:
            keys, first = np.unique(self._keys(wanted), return_index=True)
            fresh = ~np.isin(keys, known, assume_unique=True, kind="sort")
            if not fresh.any():
                break
            new, known = wanted[first[fresh]], np.append(known, keys[fresh])
            if len(known) > MAX_NODES:
                raise too_many_nodes(self.integrand.names)
            u, log_jacobian = self.change.coordinates(new * self.step)
            self.indices = np.concatenate([self.indices, new])
            self.values = np.concatenate([self.values, to_values(self.integrand.axes, u)])
            self.logs = np.append(self.logs, self.integrand(u) + log_jacobian)
            matter = self._matter(self.values[-len(new) :], self.logs[-len(new) :])
            wanted = self._around(new[matter], self._neighbours)
        defined = np.where(np.isnan(self.logs), -np.inf, self.logs)
        log_sum = special.logsumexp(defined)
        self.log_integral = log_sum + np.log(self.step).sum()
        self.weights = np.nan_to_num(np.exp(defined - log_sum))
        has_unknown_neighbour = np.isnan(self.beside(self.logs)).any(axis=(0, 1))
        self._edge = has_unknown_neighbour | (defined < defined.max() - _EDGE_DEPTH)

    def beside(self, values: np.ndarray) -> np.ndarray:
        """Give `values` at each node's neighbours, as (side, axis, node); NaN for one missing."""
        keys = self._keys(self.indices)
        order = np.argsort(keys)
        wanted = keys + np.outer([-1, 1], self._keys(self._unit))[..., None]
        found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
        return np.where(keys[found] == wanted, values[found], np.nan)

    def truncation_error(self, terms: np.ndarray) -> np.ndarray:
        """Estimate what lies beyond the last nodes, for sums over the nodes (one to a column).

        The terms at the edge are taken to go on for one more unit of t. A node beside one where the
        density cannot be computed is at the edge too, so NaN never hides mass next to it.
        """
        return np.abs(terms[self._edge]).sum(axis=0) / self.step.min()

    def discretisation_error(self, terms: np.ndarray) -> np.ndarray:
        """Estimate the largest error in these sums that is due to the step of each t.

        By Poisson's summation formula, the error is the integrand's Fourier transform at the
        frequency of the lattice. The nodes only show the transform up to half of that frequency, so
        it is extrapolated from a quarter and a half as a power law. That is right for a kink or a
        jump, and cautious for a smooth integrand.
        """
        origin = (0,) * self.size
        directions = [x for x in product((0, 1, -1), repeat=self.size) if x > origin]
        errors = {x: self._error_along(np.array(x), terms) for x in directions}
        result = np.array([errors[tuple(x)] for x in self._unit.tolist()])
        for direction, error in errors.items():
            # Halving any one step that a slanted direction involves takes its error away.
            worst = np.argmax(np.where(direction, result, -1))
            result[worst] = max(result[worst], error)
        return result

    def _error_along(self, direction: np.ndarray, terms: np.ndarray) -> float:
        phase = self.indices @ direction % _PHASES
        folded = (phase == np.arange(_PHASES)[:, None]) @ terms
        spectrum = np.abs(np.fft.rfft(folded, axis=0)).max(axis=1, initial=0)
        # Two frequencies are taken at each place, in case one falls on a zero of the transform.
        quarter, half = (spectrum[k - 1 : k + 1].max() for k in (_PHASES // 4, _PHASES // 2))
        return 2 * half * (half / quarter if half < quarter else 1)


def too_many_nodes(names: str) -> NoClosedForm:
    """Make the refusal for an integral that refinement does not settle."""
    return TooManyNodes(
        f"the integral over {names} does not settle within the limit of {MAX_NODES:,} points"
    )
