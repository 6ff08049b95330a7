"""The integral over all boxes: a lattice for each, refined together until the error is small."""

from collections.abc import Callable

import numpy as np
from scipy import special

from closedform.engine.outer.axes import inside, to_coordinates
from closedform.engine.outer.features import Features
from closedform.engine.outer.lattice import MAX_NODES, Lattice, too_many_nodes
from closedform.engine.outer.partition import Partition
from closedform.errors import NoClosedForm

# The largest error accepted: in the log evidence, and in means and sds as a share of the sd.
TOLERANCE = 5e-5
# By the number of axes: the error that is aimed at, as long as refining is cheap.
_AIM = (1e-8, 2e-6, 2e-5)
# Refining is cheap up to this many nodes, and this many numbers computed.
_CHEAP_NODES, _CHEAP_NUMBERS = 60_000, 3e7
# The error estimate is cautious, so a CDF is still good to about 1e-4 when it says this.
_CDF_TOLERANCE = 1e-3
# Steps are halved where their error is at least this share of the largest.
_SHARE_WORTH_REFINING = 0.1
# A box whose peak is this many nats lighter than the heaviest holds nothing, even for a variance.
_EMPTY_BOX_NATS = 60
# A narrow feature is seen by a lattice that takes at least this many steps across its width.
_STEPS_ACROSS_FEATURE = 0.5


class Integral:
    """The lattices of a partition, with their nodes in one list.

    With `for_cdf`, they serve only the distribution function of axis number `first`.

    Attributes
    ----------
    values, weights : ndarray
        Each node's row of values, and its probability.
    shares : ndarray
        Each lattice's probability.
    log_integral, error : float
        The log of the integral, and its error as `OuterRule.error` defines it.
    """

    def __init__(self, partition: Partition, first: int = 0, *, for_cdf: bool = False) -> None:
        self.partition, self.integrand, self.for_cdf = partition, partition.integrand, for_cdf
        heaviest = max(box.maxima[0].log_mass for box in partition.boxes)
        self.lattices = [
            Lattice(box, first, for_cdf=for_cdf)
            for box in partition.boxes
            if box.maxima[0].log_mass > heaviest - _EMPTY_BOX_NATS
        ]
        self._gather()
        self._converge()
        overlooked = self._resolve_features()
        self.error += overlooked

    def _gather(self) -> None:
        logs = np.array([lattice.log_integral for lattice in self.lattices])
        self.log_integral = float(special.logsumexp(logs))
        self.shares = np.exp(logs - self.log_integral)
        self.values = np.concatenate([lattice.values for lattice in self.lattices])
        self.weights = np.concatenate(
            [
                share * lattice.weights
                for share, lattice in zip(self.shares, self.lattices, strict=True)
            ]
        )
        if len(self.weights) > MAX_NODES:
            raise too_many_nodes(self.integrand.names)

    def _each(
        self, method: Callable[[Lattice, np.ndarray], np.ndarray], terms: np.ndarray
    ) -> np.ndarray:
        parts = np.split(terms, np.cumsum([len(lattice.weights) for lattice in self.lattices[:-1]]))
        return np.array([method(*own) for own in zip(self.lattices, parts, strict=True)])

    def truncation_error(self, terms: np.ndarray) -> np.ndarray:
        """Estimate what lies beyond the last nodes, for sums over the nodes (one to a column)."""
        return self._each(Lattice.truncation_error, terms).sum(axis=0)

    def discretisation_errors(self, terms: np.ndarray) -> np.ndarray:
        """Estimate these sums' largest error from each step (columns) of each lattice (rows)."""
        return self._each(Lattice.discretisation_error, terms)

    def refine(self, errors: np.ndarray) -> None:
        """Halve the steps that cause the most of these errors."""
        if not _worst(errors).any():
            raise NoClosedForm(f"the integral over {self.integrand.names} does not settle")
        for lattice, axes in zip(self.lattices, _worst(errors), strict=True):
            if axes.any():
                lattice.refine(axes)
        self._gather()

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each axis's mean and variance, and the terms of the sums that must converge.

        A moment is NaN if its sum has not died away at the last nodes.
        """
        weights, centre = self.weights[:, None], self.values[self.weights.argmax()]
        deviation = np.where(weights > 0, self.values - centre, 0)
        shift = self.weights @ deviation
        variance = self.weights @ (deviation - shift) ** 2
        # The mean's unit is the mean absolute deviation, which exists whenever the mean does.
        first = weights * deviation / (self.weights @ np.abs(deviation))
        # An error in the variance counts half in the sd.
        second = weights * (deviation - shift) ** 2 / (2 * variance)
        has_mean, has_variance = (self.truncation_error(x) < TOLERANCE / 2 for x in (first, second))
        terms = np.hstack([weights, first[:, has_mean], second[:, has_variance]])
        mean = np.where(has_mean, centre + shift, np.nan)
        return mean, np.where(has_variance, variance, np.nan), terms

    def _converge(self) -> None:
        """Refine until the mass, the means and the variances have settled, and set `error`."""
        tolerance = _CDF_TOLERANCE if self.for_cdf else TOLERANCE
        while True:
            if not self.truncation_error(self.weights) < tolerance / 2:
                raise NoClosedForm(
                    f"the integral over {self.integrand.names} does not converge: the density has "
                    "not died away where it can no longer be computed"
                )
            *_, terms = self.moments()
            errors = self.discretisation_errors(terms)
            if errors.sum() < tolerance and (self.for_cdf or not self._worth_refining(errors)):
                break
            self.refine(errors)
        rounding = 1e-12 + 1e-15 * abs(self.log_integral)
        self.error = float(errors.sum() + self.truncation_error(terms).max() + rounding)

    def _worth_refining(self, errors: np.ndarray) -> bool:
        """Tell whether the error is above the aim, and the next refinement is cheap."""
        size = errors.shape[1]
        growth = 2 ** _worst(errors).sum(axis=1)
        nodes = growth @ [len(lattice.weights) for lattice in self.lattices]
        numbers = float(nodes) * self.integrand.state_count * self.integrand.cost
        return (
            errors.max() > _AIM[size - 1] / size
            and nodes < _CHEAP_NODES
            and numbers < _CHEAP_NUMBERS
        )

    def _resolve_features(self) -> float:
        """Refine until the nodes see the narrow features, and return the effect of any that remain.

        A feature that falls between the nodes leaves no trace in the estimate of the error.
        """
        narrow = self.partition.narrow
        tolerance = (_CDF_TOLERANCE if self.for_cdf else TOLERANCE) / 2
        sides = np.concatenate([narrow.moved(side * narrow.width / 2) for side in (-1, 1)])
        changed = False
        for lattice in self.lattices:
            if len(own := sides[inside(lattice.integrand.axes, sides)]):
                before = len(lattice.weights)
                lattice.include(to_coordinates(lattice.integrand.axes, own))
                changed |= len(lattice.weights) > before
        if changed:
            self._gather()
            self._converge()
        while True:
            effects = np.array(
                [self._overlooked(lattice, narrow, tolerance) for lattice in self.lattices]
            )
            if (total := effects.max(axis=1).sum()) < tolerance:
                return float(total)
            self.refine(effects)
            self._converge()

    def _overlooked(self, lattice: Lattice, narrow: Features, tolerance: float) -> np.ndarray:
        """Add up the effects of a box's unseen features, by the t that crosses each fastest."""
        axes = lattice.integrand.axes
        ends = [narrow.moved(side * narrow.width / 2) for side in (-1, 1)]
        # A feature that touches a cut is resolved by the logarithmic coordinate there.
        contained = inside(axes, ends[0]) & inside(axes, ends[1])
        before, after = (lattice.change.t(to_coordinates(axes, x[contained])) for x in ends)
        steps, effect = np.abs(after - before) / lattice.step, narrow.effect[contained]
        shortfall = _STEPS_ACROSS_FEATURE / steps.max(axis=1)
        if np.any((effect > tolerance) & (len(lattice.weights) * shortfall > MAX_NODES)):
            raise NoClosedForm(
                f"the density of {self.integrand.names} has a ridge or a gap that is too narrow "
                "to integrate over"
            )
        # An effect can overflow where the peak, by which it is measured, lies on a jump.
        unseen = np.where(shortfall > 1, np.minimum(effect, 1), 0)
        return np.bincount(steps.argmax(axis=1), unseen, lattice.size)


def _worst(errors: np.ndarray) -> np.ndarray:
    return errors > errors.max() * _SHARE_WORTH_REFINING
