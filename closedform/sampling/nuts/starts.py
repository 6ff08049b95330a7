"""Finds where the chains begin: near the density's peaks, or failing that near PyMC's start."""

import itertools
from collections.abc import Iterator

import numpy as np

from closedform.sampling.backend.kernel import CompiledDensity
from closedform.sampling.discrete.supports import OutOfReach
from closedform.sampling.nuts.climbing import LocalMaximum, climb, curvature
from closedform.sampling.nuts.coordinates import Standardised
from closedform.sampling.nuts.peaks import PeakSearch, SeparatePeak
from closedform.sampling.nuts.scatter import scattered
from closedform.sampling.nuts.target import Target
from closedform.sampling.points import Points, Unsupported
from closedform.sampling.relabel.components import clusterings
from closedform.sampling.relabel.symmetry import Symmetry

# The search gives up after so many fruitless climbs in turn. Where one Hessian takes more than
# CHEAP_HESSIAN numbers it allows fewer, and past MAX_HESSIAN a climb would outlast the chains.
PATIENCE = 7
SHORT_PATIENCE = 2
CHEAP_HESSIAN = 1e5
MAX_HESSIAN = 1e9
# What a call of the density from Python costs, in numbers worked out.
CALL_COST = 2000
# With uneven priors it matters which component takes which cluster. This covers three components.
MAX_ORDERS = 6
# Each round of standardising moves the peak that it is fitted to, by less each time.
STANDARDISING_ROUNDS = 3


class Starts:
    """Searches a target for its peaks, and gives each chain a place to begin.

    Attributes
    ----------
    centre
        A position with a positive density.
    prior_draws
        Positions drawn from the prior.
    peaks
        The separate peaks that may hold a share of the posterior, the largest first. There may be
        none, as in a funnel.
    """

    def __init__(
        self, target: Target, symmetry: Symmetry | None, generator: np.random.Generator
    ) -> None:
        self.target, self.symmetry, self.generator = target, symmetry, generator
        self.peaks: list[SeparatePeak] = []
        effort = target.kernel.size * (target.cost + CALL_COST)
        with np.errstate(all="ignore"):
            self.centre = self._feasible()
            if effort < MAX_HESSIAN:
                self._standardise()
            self.prior_draws, further_out = scattered(target, self.centre, generator)
            if effort < MAX_HESSIAN:
                search = PeakSearch(target, symmetry, generator)
                for top in [*self._from_clusters(), climb(target.kernel, self.centre)]:
                    search.add(top)
                patience = PATIENCE if effort < CHEAP_HESSIAN else SHORT_PATIENCE
                search.explore([self.prior_draws, further_out], patience)
                self.peaks = search.peaks()

    def position(self, density: CompiledDensity, peak: SeparatePeak | None) -> np.ndarray:
        """Return a random position near the peak, or the centre, at which a chain can begin."""
        if peak is not None:
            scores = self.generator.normal(size=density.size)
            # A Gaussian's log density falls by about half the size. Where this one falls by far
            # more, stay closer.
            floor = density(peak.top.centre)[0] - 2 * density.size - 5
            for shrink, sign in itertools.product(0.5 ** np.arange(20), (1, -1)):
                position = peak.top.centre + peak.extent.offsets(sign * shrink * scores)
                if _can_begin(density, position, floor):
                    return position
        for _ in range(20):
            if _can_begin(density, position := self._jittered(), -np.inf):
                return position
        raise Unsupported("its density is flat in some direction")

    def _feasible(self) -> np.ndarray:
        """PyMC's start, or else any position with a positive density."""
        start, kernel = self.target.start, self.target.kernel
        if np.isfinite(kernel(start)[0]):
            return start
        widths = np.repeat([1, 3, 10], 100)[:, None]
        nearby = start + widths * self.generator.uniform(-1, 1, (len(widths), len(start)))
        for position in np.vstack([nearby, *scattered(self.target, start, self.generator)]):
            if np.isfinite(kernel(position)[0]):
                return position
        # If the fault is ours, the fallback must not hide it.
        density = self.target.density
        density.audit.check_density(density.start | self.target.continuous(start[None]), -np.inf)
        summation = self.target.summation
        if summation and any(each.is_open for each in summation.supports.values()):
            raise OutOfReach("no state within reach can give the data")
        raise Unsupported("no starting point with a positive density was found")

    def _jittered(self) -> np.ndarray:
        """A random position with a positive density, within 1 of the centre in each coordinate."""
        for shrink in 0.7 ** np.arange(40):
            position = self.centre + shrink * self.generator.uniform(-1, 1, len(self.centre))
            if np.isfinite(self.target.kernel(position)[0]):
                return position
        return self.centre

    def _standardise(self) -> None:
        """Tell each Normal variable with an unknown scale how much its data say about it.

        Any setting gives the same posterior, so only the speed rests on this fit.
        """
        target, kernel = self.target, self.target.kernel
        fitted = [
            (each, target.spans[name])
            for name, each in target.coordinates.items()
            if isinstance(each, Standardised)
        ]
        if not fitted or target.assignments:
            return
        for _ in range(STANDARDISING_ROUNDS):
            position = climb(kernel, self.centre, rounds=4).centre.copy()
            measurements = [self._measure(each, span, position) for each, span in fitted]
            before = {x: value.copy() for x, value in target.settings.items()}
            for (each, span), measured in zip(fitted, measurements, strict=True):
                each.refit(*measured)
                position[span] = 0
            if not np.isfinite(kernel(position)[0]):
                for x, value in before.items():
                    target.settings[x][...] = value
                return
            self.centre = position

    def _measure(self, each: Standardised, span: slice, position: np.ndarray) -> list[np.ndarray]:
        """What `Standardised.refit` needs to know about one variable at a position."""
        target, kernel = self.target, self.target.kernel
        points = Points(target.density.constants, target.known(position[None]))
        value, scale = (points(target.lower(graph))[0] for graph in (each.value, each.scale))
        slope = kernel(position)[1]
        curvatures = [
            curvature(kernel, position, np.eye(1, kernel.size, index)[0], slope)[index]
            for index in range(span.start, span.stop)
        ]
        by_element = (np.reshape(x, value.shape) for x in (position[span], slope[span], curvatures))
        return [np.array(x) for x in (value, scale, *by_element)]

    def _from_clusters(self) -> Iterator[LocalMaximum]:
        """Climb from each way in which EM clusters the data of the model's first mixture."""
        kernel = self.target.kernel
        for data, offsets in self.target.assignments[:1]:
            clusters = offsets.shape[1]
            every = itertools.permutations(range(clusters))
            orders = list(itertools.islice(every, 1 if self.symmetry else MAX_ORDERS))
            for labels in clusterings(data, clusters, self.generator):
                for order in orders:
                    # With each point tied to a cluster, the components cannot merge or swap.
                    offsets[...] = np.where(labels[:, None] == order, 0, -1e100)
                    tied = climb(kernel, self.centre)
                    offsets[...] = 0
                    yield climb(kernel, tied.centre)


def _can_begin(density: CompiledDensity, position: np.ndarray, floor: float) -> bool:
    """nutpie takes its first scales from the gradient, and refuses one that holds a zero."""
    logp, gradient = density(position)
    return logp > floor and bool(np.all(np.abs(gradient) > 1e-100))
