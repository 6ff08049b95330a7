"""Adds up a marginal from the nodes of a numerical block, over all the outer points.

Moments are weighted sums. For the CDF, the mass between two neighbouring nodes is spread evenly
over the values between theirs, and counted between fixed knots.
"""

from collections.abc import Iterable

import numpy as np
from scipy import special

from closedform.engine.blocks.base import Nodes
from closedform.engine.marginals.interpolated import Interpolated, ScoreCurve
from closedform.engine.marginals.ranges import Range
from closedform.errors import NoClosedForm

# The knots are the quantiles at these Normal scores.
_SCORES = np.linspace(-6, 6, 401)
# A gap between knots is halved, up to so often, while it is this many times as long as the next.
_HALVINGS, _GRADE = 30, 3
# The least error that is claimed. A CDF may be ten times less accurate than a mean.
_LEAST_ERROR = 1e-4
# A moment has converged if the last nodes hold less than the first share of it, and every second
# node gives the same to within the second.
_LAST_SHARE, _HALVING_SHARE = 1e-6, 1e-3
# A function that is constant or undefined on more mass than this has no density.
_ATOM = 1e-6
# Less mass than this between two nodes is left out of the CDF.
_NEGLIGIBLE = 1e-14


class Tabulation:
    """The sums for the flat elements of one expression.

    `pilot` holds the nodes at a few typical outer points, which show where knots are needed.
    `ends` has a row with each element's least and greatest possible value.

    Attributes
    ----------
    centre : ndarray
        About each element's median.
    """

    def __init__(self, pilot: Iterable[Nodes], ends: np.ndarray) -> None:
        self.ranges = [Range(*own) for own in ends]
        parts = [(x.values.reshape(-1, len(ends)), x.chances.reshape(-1, len(ends))) for x in pilot]
        values, chances = (np.concatenate(own).T for own in zip(*parts, strict=True))
        self.knots, centres = [], []
        for own, x, weights in zip(self.ranges, values, chances, strict=True):
            u = own.coordinate(x)
            usable = np.isfinite(u) & (weights > _NEGLIGIBLE)
            if not usable.any():
                raise _no_density()
            order = np.argsort(u[usable])
            u, weights = u[usable][order], weights[usable][order] / weights[usable].sum()
            knots = np.interp(special.ndtr(_SCORES), weights.cumsum() - weights / 2, u)
            centres.append(own.value(np.interp([-0.5, 0, 0.5], _SCORES, knots)))
            self.knots.append(_graded(np.unique(knots)))
        below, self.centre, above = np.array(centres).T
        self._spread = above - below
        self._masses = [np.zeros(len(knots) + 1) for knots in self.knots]
        # For the mean and the variance: the sums, their last terms, and their alternating sums.
        self._sums, self._last, self._alternating = np.zeros((3, 3, len(ends)))
        self._irregular = np.zeros(len(ends))

    def add(self, weights: np.ndarray, parts: Iterable[Nodes]) -> np.ndarray:
        """Count some outer points in, and return each one's own means of four functions.

        These are the distance from the centre, the deviation from it, the square of that, and a
        smooth step at the centre, which stands for the CDF there.
        """
        means = np.zeros((4, len(weights), len(self.centre)))
        for point, values, chances, last in parts:
            axes, weight = tuple(range(1, values.ndim - 1)), weights[point]
            defined = np.isfinite(values)
            self._irregular += weight @ (chances * ~defined).sum(axis=axes)
            away = np.where(defined & (chances > 0), values - self.centre, 0)
            first = chances * away
            signs = 1 - 2 * (np.indices(values.shape[1:-1]).sum(axis=0) % 2)[..., None]
            for k, terms in enumerate((np.abs(first), first, first * away)):
                np.add.at(means[k], point, terms.sum(axis=axes))
                if k:
                    self._last[k] += weight @ np.abs(terms.sum(axis=axes, where=last))
                    self._alternating[k] += weight @ (terms * signs).sum(axis=axes)
            np.add.at(means[3], point, (first / np.hypot(away, self._spread)).sum(axis=axes) / 2)
            masses = chances * weight.reshape(-1, *(1,) * (values.ndim - 1))
            for element, own in enumerate(self.ranges):
                self._count(element, own.coordinate(values[..., element]), masses[..., element])
        self._sums += weights @ means[:3]
        return means

    def _count(self, element: int, u: np.ndarray, masses: np.ndarray) -> None:
        """Spread the nodes' masses along the axis on which the values change most."""
        if u.ndim > 2:
            changes = np.nan_to_num(np.gradient(u, axis=(1, 2)), posinf=0, neginf=0)
            if np.argmax([np.sum(masses * np.abs(x)) for x in changes]) == 0:
                u, masses = u.swapaxes(1, 2), masses.swapaxes(1, 2)
        # Spreading widens a distribution, which taking away a second difference undoes.
        sharp = masses.copy()
        sharp[..., 1:-1] -= np.diff(masses, 2) / 6
        between = (sharp[..., 1:] + sharp[..., :-1]) / 2
        # A straight line between two values cuts across their curve, which is undone likewise.
        gaps = np.diff(u)
        limit = np.minimum(np.abs(gaps[..., 1:]), np.abs(gaps[..., :-1])) / 4
        u = u.copy()
        u[..., 1:-1] -= np.nan_to_num(np.clip(np.diff(gaps) / 12, -limit, limit))
        low, high = np.minimum(u[..., 1:], u[..., :-1]), np.maximum(u[..., 1:], u[..., :-1])
        usable = (np.abs(between) > _NEGLIGIBLE) & np.isfinite(high - low)
        low, high, between = low[usable], high[usable], between[usable]
        if not self.ranges[element].ends:
            # Beside an end, values are equal by rounding alone.
            self._irregular[element] += between[low == high].sum()
        knots, counts = self.knots[element], self._masses[element]
        first, last = np.searchsorted(knots, low), np.searchsorted(knots, high)
        counts += np.bincount(first, between * (first == last), len(counts))
        low, high, between, first, last = (
            x[first < last] for x in (low, high, between, first, last)
        )
        density = between / (high - low)
        counts += np.bincount(first, density * (knots[first] - low), len(counts))
        counts += np.bincount(last, density * (high - knots[last - 1]), len(counts))
        # The intervals that are covered whole get a density, which starts and stops at knots.
        density *= last > first + 1
        changes = np.bincount(first + 1, density, len(counts)) - np.bincount(
            last, density, len(counts)
        )
        counts[1:-1] += changes.cumsum()[1:-1] * np.diff(knots)

    @property
    def moments(self) -> np.ndarray:
        """A row of means and a row of variances, whether they have converged or not."""
        return np.array([self.centre + self._sums[1], self._sums[2] - self._sums[1] ** 2])

    @property
    def _misses(self) -> np.ndarray:
        """The share by which every second node gives other means and variances."""
        return np.abs(self._alternating[1:]) / self._sums[[0, 2]]

    @property
    def _died_away(self) -> np.ndarray:
        return self._last[1:] < _LAST_SHARE * self._sums[[0, 2]]

    def is_too_coarse(self, exist: np.ndarray) -> bool:
        """Tell whether only shorter steps are lacking for one of the moments that `exist`."""
        return bool(np.any(exist & self._died_away & (self._misses >= _HALVING_SHARE)))

    def marginal(self, shape: tuple[int, ...], exist: np.ndarray, error: float) -> Interpolated:
        """Finish. `exist` marks the means and the variances that converge over the outer points."""
        if not np.all(self._irregular < _ATOM):
            raise _no_density()
        misses = self._misses
        exist = exist & self._died_away & (misses < _HALVING_SHARE)
        curves = []
        for own, knots, masses in zip(self.ranges, self.knots, self._masses, strict=True):
            masses = masses / masses.sum()
            below, above = masses.cumsum()[:-1], masses[::-1].cumsum()[::-1][1:]
            scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
            usable = np.isfinite(scores)
            knots, scores = knots[usable], scores[usable]
            rises = scores > np.maximum.accumulate(np.append(-np.inf, scores[:-1]))
            curves.append(ScoreCurve(own, knots[rises], scores[rises]))
        error += max(_LEAST_ERROR, misses[exist].max(initial=0))
        return Interpolated(curves, np.where(exist, self.moments, np.nan), shape, error)


def _graded(knots: np.ndarray) -> np.ndarray:
    """Add knots where quantiles leap, as they do from one peak to another."""
    for _ in range(_HALVINGS):
        gaps = np.diff(knots)
        beside = np.pad(gaps, 1, constant_values=np.inf)
        if not (long := gaps > _GRADE * np.minimum(beside[:-2], beside[2:])).any():
            break
        knots = np.union1d(knots, (knots[:-1] + gaps / 2)[long])
    return knots


def _no_density() -> NoClosedForm:
    return NoClosedForm("this function is undefined or constant over part of its range")
