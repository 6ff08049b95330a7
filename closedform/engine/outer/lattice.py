"""The trapezoid rule on a lattice that the posterior's peaks place and its mass fills.

The peaks set a change of variables t -> u: it removes the main peak's correlations, is close to
linear at each peak, and grows exponentially in between and beyond, which tames heavy tails. For a
smooth integrand the rule then converges exponentially as the step is halved.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import special

from closedform.engine.outer.axes import to_values
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.search import Peak
from closedform.errors import NoClosedForm

# In posterior sds: the error that refinement aims at, and the error past which it refuses.
AIM = (1e-8, 2e-6, 2e-5)
TOLERANCE = 5e-5
MAX_NODES = 600_000
# A lattice that serves only for a CDF may be this rough, by the same cautious estimate.
_CDF_TOLERANCE = 1e-3

# The change of variables is close to linear for this many widths around a peak.
_CORE = 3.0
# By dimension: how far below the top a node is still followed, in nats.
_DEPTH = (34.0, 24.0, 17.0)


def invert(
    function: Callable[[np.ndarray], np.ndarray], targets: np.ndarray, low: float, high: float
) -> np.ndarray:
    """Bisect an increasing function."""
    lower, upper = np.full(targets.shape, low), np.full(targets.shape, high)
    for _ in range(64):
        middle = (lower + upper) / 2
        above = function(middle) > targets
        lower, upper = np.where(above, lower, middle), np.where(above, middle, upper)
    return (lower + upper) / 2


class Stretch:
    """One axis's t, as a function of its whitened coordinate z."""

    def __init__(self, centres: np.ndarray, widths: np.ndarray) -> None:
        self.centres, self.widths = centres[:0], widths[:0]
        for peak in np.argsort(widths):
            if self.slope(centres[peak]) * widths[peak] < 0.7:
                self.centres = np.append(self.centres, centres[peak])
                self.widths = np.append(self.widths, _CORE * widths[peak])

    def t(self, z: np.ndarray) -> np.ndarray:
        return _CORE * np.arcsinh((z[..., None] - self.centres) / self.widths).sum(axis=-1)

    def slope(self, z: np.ndarray) -> np.ndarray:
        return _CORE * (1 / np.hypot(z[..., None] - self.centres, self.widths)).sum(axis=-1)

    def z(self, t: np.ndarray) -> np.ndarray:
        if len(self.centres) == 1:
            return self.centres[0] + self.widths[0] * np.sinh(t / _CORE)
        distinct, back = np.unique(t, return_inverse=True)
        z = np.sinh(invert(lambda y: self.t(np.sinh(y)), distinct, -300, 300))
        return (z - (self.t(z) - distinct) / self.slope(z))[back]


class Lattice:
    """`first` is the axis whose u depends on the first t alone, and so has its marginal here."""

    def __init__(self, integrand: Integrand, peaks: list[Peak], first: int = 0) -> None:
        # Only the first lattice gives moments. The others give a CDF, and may be rougher.
        self.for_cdf = first > 0
        self.integrand, main = integrand, peaks[0]
        self.size = size = len(main.place)
        order = np.roll(np.arange(size), -first)
        triangle = np.linalg.qr(main.frame[order].T, mode="r").T
        self.origin, self.frame = (
            main.place,
            (triangle * np.sign(np.diag(triangle)))[np.argsort(order)],
        )
        whiten = np.linalg.inv(self.frame)
        centres = np.array([whiten @ (peak.place - self.origin) for peak in peaks])
        widths = np.array(
            [1 / np.linalg.norm(np.linalg.solve(x.frame, self.frame), axis=0) for x in peaks]
        )
        self.stretches = [Stretch(centres[:, i], widths[:, i]) for i in range(size)]
        self.step = np.full(size, (0.25, 0.5, 0.7)[size - 1])

        sd = np.linalg.norm(main.frame, axis=1)
        below, self._centre, above = to_values(
            integrand.axes, self.origin + np.outer([-1, 0, 1], sd)
        )
        self._width = np.maximum(np.minimum(above - self._centre, self._centre - below), 1e-300)
        reach = (24, 2, 1)[size - 1]
        self._neighbours = np.concatenate(
            [k * np.eye(size, dtype=int) for k in range(-reach, reach + 1) if k]
        )
        self.nodes, self.u = np.zeros((0, size), dtype=np.int64), np.zeros((0, size))
        # The log density of t, not normalised.
        self.logs = np.zeros(0)
        seeds = np.stack([x.t(centres[:, i]) for i, x in enumerate(self.stretches)], axis=1)
        self._fill(np.round(seeds / self.step).astype(np.int64))

    def place(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """u, and the log of the volume du/dt."""
        z = np.stack([x.z(t[:, i]) for i, x in enumerate(self.stretches)], axis=1)
        slopes = sum(np.log(x.slope(z[:, i])) for i, x in enumerate(self.stretches))
        return self.origin + z @ self.frame.T, np.linalg.slogdet(self.frame)[1] - slopes

    def _keys(self, nodes: np.ndarray) -> np.ndarray:
        return nodes @ (2 ** (60 // self.size)) ** np.arange(self.size)

    def _live(self, some: slice) -> np.ndarray:
        """Nodes that matter to the mass or to a variance."""
        logs, top = self.logs[some], np.nanmax(self.logs, initial=-np.inf)
        if self.for_cdf:
            return logs > top - _DEPTH[self.size - 1] * 0.8
        away = (to_values(self.integrand.axes, self.u[some]) - self._centre) / self._width
        importance = np.log1p((away**2).max(axis=1))
        return (logs + importance > top - _DEPTH[self.size - 1]) & (logs > top - 70)

    def _fill(self, wanted: np.ndarray) -> None:
        """Spread from node to node for as long as they matter."""
        known = np.sort(self._keys(self.nodes))
        while True:
            keys, first = np.unique(self._keys(wanted), return_index=True)
            fresh = ~np.isin(keys, known, assume_unique=True, kind="sort")
            if not fresh.any():
                break
            new, known = wanted[first[fresh]], np.append(known, keys[fresh])
            if len(known) > MAX_NODES:
                raise self.refusal(f"does not settle within the limit of {MAX_NODES:,} points")
            u, volume = self.place(new * self.step)
            self.nodes, self.u = np.concatenate([self.nodes, new]), np.concatenate([self.u, u])
            self.logs = np.append(self.logs, self.integrand(u) + volume)
            live = new[self._live(slice(-len(new), None))]
            wanted = (live[:, None] + self._neighbours).reshape(-1, self.size)
        defined = np.where(np.isnan(self.logs), -np.inf, self.logs)
        mass = special.logsumexp(defined)
        self.log_integral = mass + np.log(self.step).sum()
        self.weights = np.exp(defined - mass)
        # The edge: nodes far down, and those with a neighbour unvisited or not computable.
        self.edge = np.isnan(self.beside(self.logs)).any(axis=(0, 1)) | (
            defined < defined.max() - 60
        )

    def beside(self, values: np.ndarray) -> np.ndarray:
        """`values` at each node's neighbours, as (side, axis, node); NaN where there is none."""
        keys = self._keys(self.nodes)
        order = np.argsort(keys)
        shifts = np.outer([-1, 1], self._keys(np.eye(self.size, dtype=np.int64)))
        wanted = keys + shifts[..., None]
        found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
        return np.where(keys[found] == wanted, values[found], np.nan)

    def refusal(self, what: str) -> NoClosedForm:
        names = ", ".join(dict.fromkeys(f"'{axis.site.name}'" for axis in self.integrand.axes))
        return NoClosedForm(f"the integral over {names} {what}")

    def leak(self, terms: np.ndarray) -> np.ndarray:
        """For sums over the nodes, one to a column: roughly what lies beyond the edge."""
        return np.abs(terms[self.edge]).sum(axis=0) / self.step.min()

    def roughness(self, terms: np.ndarray) -> np.ndarray:
        """The error of these sums that is due to each axis's step.

        The rule's error is the integrand's Fourier transform at the lattice's own frequency. That
        is out of sight, so it is extrapolated from a quarter and a half of it as a power law:
        right for a kink or a jump, and too cautious for anything smooth.
        """
        directions = np.array(
            [x for x in product((0, 1, -1), repeat=self.size) if x > (0,) * self.size]
        )
        errors = []
        for direction in directions:
            phase = self.nodes @ direction % 16
            folded = (phase == np.arange(16)[:, None]) @ terms
            spectrum = np.abs(np.fft.rfft(folded, axis=0)).max(axis=1, initial=0)
            low, high = spectrum[3:5].max(), spectrum[7:].max()
            errors.append(2 * high * min(high / max(low, 1e-300), 1))
        along = np.array(
            [
                max(
                    e
                    for e, x in zip(errors, directions, strict=True)
                    if x[i] and np.abs(x).sum() == 1
                )
                for i in range(self.size)
            ]
        )
        for error, direction in zip(errors, directions, strict=True):
            # Halving any one axis that a slanted direction involves takes its error away.
            worst = np.argmax(np.where(direction, along, -1))
            along[worst] = max(along[worst], error)
        return along

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Means and variances, NaN where the tail is too heavy, and the terms of their sums."""
        x = np.where(
            self.weights[:, None] > 0, to_values(self.integrand.axes, self.u), self._centre
        )
        mean = self._centre + self.weights @ (x - self._centre)
        variance = self.weights @ (x - mean) ** 2
        second = self.weights[:, None] * (x - mean) ** 2 / (2 * variance)
        typical = self.weights @ np.abs(x - self._centre)
        relative = self.weights[:, None] * (x - self._centre) / typical
        has_mean, has_variance = (
            self.leak(relative) < TOLERANCE / 2,
            self.leak(second) < TOLERANCE / 2,
        )
        terms = np.hstack([self.weights[:, None], relative[:, has_mean], second[:, has_variance]])
        return np.where(has_mean, mean, np.nan), np.where(has_variance, variance, np.nan), terms

    def refine(self, axes: np.ndarray) -> None:
        self.step = np.where(axes, self.step / 2, self.step)
        self.nodes = self.nodes * np.where(axes, 2, 1)
        live = self.nodes[self._live(slice(None))]
        near = self._neighbours[np.abs(self._neighbours).sum(axis=1) == 1]
        self._fill((live[:, None] + near).reshape(-1, self.size))

    def affordable(self, axes: np.ndarray) -> bool:
        """Whether halving these steps is cheap enough to do for accuracy beyond the tolerance."""
        nodes = len(self.nodes) * 2 ** int(axes.sum())
        return nodes < 60_000 and nodes * self.integrand.state_count * self.integrand.cost < 3e7

    def converge(self, *, patience: float = np.inf) -> bool:
        """Refine until the mass, the means and the variances have settled, and set `error`.

        Returns False if that takes more than `patience` nodes.
        """
        while True:
            if not self.leak(self.weights) < (_CDF_TOLERANCE if self.for_cdf else TOLERANCE) / 2:
                raise self.refusal(
                    "does not converge: the integrand does not die away within the range of "
                    "floating point"
                )
            *_, terms = self.moments()
            errors = self.roughness(terms)
            self.error = float(
                errors.sum() + self.leak(terms).max() + 1e-12 + 1e-15 * abs(self.log_integral)
            )
            rough = errors > AIM[self.size - 1] / self.size
            if self.for_cdf and errors.sum() < _CDF_TOLERANCE:
                return True
            if errors.sum() < TOLERANCE and not (rough.any() and self.affordable(rough)):
                return True
            if len(self.nodes) > patience:
                return False
            self.refine(errors > errors.max() / 10)
