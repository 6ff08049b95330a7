"""Where the chains begin: at the density's peaks, with a chain on every peak that matters."""

import itertools
from collections.abc import Iterator

import numpy as np

from closedform.sampling.discrete.supports import OutOfReach
from closedform.sampling.nuts.coordinates import Standardised
from closedform.sampling.nuts.peaks import Peak, climb, curvature
from closedform.sampling.nuts.target import Target
from closedform.sampling.points import Points, Unsupported
from closedform.sampling.relabel.components import clusterings
from closedform.sampling.relabel.symmetry import Symmetry

# A peak with less than this share of the highest one's mass gets no chain.
LOG_MINOR = np.log(0.01)
# Numbers worked out for one Hessian, above which fewer and then no searches are made.
CHEAP_SEARCH = 1e5
MAX_SEARCH = 1e9


class Starts:
    """Searches the target from scattered points.

    Attributes
    ----------
    peaks
        The separate peaks that hold a share of the posterior, the largest first. May be empty.
    """

    def __init__(
        self, target: Target, symmetry: Symmetry | None, generator: np.random.Generator
    ) -> None:
        self.target, self.symmetry, self.generator = target, symmetry, generator
        self.centre = self._feasible()
        self.peaks: list[Peak] = []
        effort = target.kernel.size * (target.cost + 2000)
        if effort < MAX_SEARCH:
            with np.errstate(all="ignore"):
                self._standardise()
                self.peaks = self._major(list(self._search(7 if effort < CHEAP_SEARCH else 2)))

    def position(self, chain: int) -> np.ndarray:
        """A random point for this chain to begin from."""
        if self.peaks:
            peak = self.peaks[chain % len(self.peaks)]
            steps = self.generator.normal(size=len(peak.position))
            # Where the density falls off much faster than the Gaussian, stay closer.
            for shrink in 0.5 ** np.arange(20):
                position = peak.shifted(shrink * steps)
                if self._can_begin(position, peak.logp - 2 * len(steps) - 5):
                    return position
        for _ in range(20):
            if self._can_begin(position := self._jittered(1), -np.inf):
                return position
        raise Unsupported("the density is flat in some direction")

    def _can_begin(self, position: np.ndarray, floor: float) -> bool:
        """nutpie takes its first scales from the gradient, and refuses one that holds a zero."""
        logp, gradient = self.target.kernel(position)
        return logp > floor and bool(np.all(np.abs(gradient) > 1e-100))

    def _feasible(self) -> np.ndarray:
        start = self.target.start
        for width in (0, *np.repeat([1, 3, 10], 100)):
            position = start + width * self.generator.uniform(-1, 1, len(start))
            if np.isfinite(self.target.kernel(position)[0]):
                return position
        summation = self.target.summation
        if summation and any(each.is_open for each in summation.supports.values()):
            raise OutOfReach("no state within reach can give the data")
        raise Unsupported("no starting point has a finite density and gradient")

    def _jittered(self, width: float) -> np.ndarray:
        for shrink in 0.7 ** np.arange(40):
            steps = self.generator.uniform(-width, width, len(self.centre))
            if np.isfinite(self.target.kernel(self.centre + shrink * steps)[0]):
                return self.centre + shrink * steps
        return self.centre

    def _standardise(self) -> None:
        """Tell each Normal variable with an unknown scale how much its data say about it."""
        target, kernel = self.target, self.target.kernel
        spans = zip(target.coordinates.values(), itertools.pairwise(kernel.starts), strict=True)
        fitted = [(each, slice(*span)) for each, span in spans if isinstance(each, Standardised)]
        if not fitted or target.assignments:
            return
        for _ in range(3):
            position = climb(kernel, self.centre, rounds=4).position
            points = Points(target.density.constants, target.known(position[None]))
            slope, units = kernel(position)[1], np.eye(1, len(position))[0]
            updates = []
            for each, span in fitted:
                bend = [
                    curvature(kernel, position, np.roll(units, index), slope)[index]
                    for index in range(span.start, span.stop)
                ]
                x, scale = (points(target.lower(graph))[0] for graph in (each.value, each.scale))
                z, *rest = (np.reshape(v, x.shape) for v in (position[span], slope[span], bend))
                updates.append((z, x.copy(), scale.copy(), *rest))
            before = {x: value.copy() for x, value in target.settings.items()}
            for (each, span), update in zip(fitted, updates, strict=True):
                each.refit(*update)
                position[span] = 0
            if not np.isfinite(kernel(position)[0]):
                for x, value in before.items():
                    target.settings[x][...] = value
                return
            self.centre = position

    def _search(self, count: int) -> Iterator[Peak]:
        kernel = self.target.kernel
        for data, offsets in self.target.assignments[:1]:
            clusters = offsets.shape[1]
            # With uneven priors, it matters which component takes which cluster.
            every = itertools.permutations(range(clusters))
            orders = list(itertools.islice(every, 1 if self.symmetry else 6))
            for labels in clusterings(data, clusters, self.generator):
                for order in orders:
                    # With each point tied to a cluster, the components cannot merge or swap.
                    offsets[...] = np.where(labels[:, None] == order, 0, -1e100)
                    tied = climb(kernel, self.centre)
                    offsets[...] = 0
                    yield climb(kernel, tied.position)
        yield climb(kernel, self.centre)
        for attempt in range(count):
            yield climb(kernel, self._jittered(3 if attempt % 2 else 1))

    def _major(self, found: list[Peak]) -> list[Peak]:
        tops = sorted((peak for peak in found if peak.is_top), key=lambda peak: -peak.log_mass)
        tops = [peak for peak in tops if peak.log_mass > tops[0].log_mass + LOG_MINOR]
        kept: list[tuple[Peak, np.ndarray, np.ndarray]] = []
        for peak in tops:
            place, spread = self._place(peak)
            if not any(np.all(abs(place - other) <= spread + own) for _, other, own in kept):
                kept.append((peak, place, spread))
        return [peak for peak, _, _ in kept]

    def _place(self, peak: Peak) -> tuple[np.ndarray, np.ndarray]:
        """Where a peak is and how wide, in numbers that do not depend on a mixture's labels."""
        if self.symmetry is None:
            return peak.position, peak.spread
        steps = self.generator.normal(size=(30, len(peak.position)))
        positions = np.array([peak.position, *map(peak.shifted, steps)])
        numbers = self.symmetry.unlabelled(self.target.continuous(positions))
        return numbers[0], np.median(abs(numbers[1:] - numbers[0]), axis=0)
