"""Finds the separate peaks of a density, from many scattered positions and few climbs.

A position is worth a climb if it is far from every better one (nearest-better clustering; Preuss,
2010) and a valley parts it from the nearest known peak (the hill-valley test; Ursem, 1999). So a
density with one peak costs hardly any climbs. Finding a peak proves that it is there; not finding
one proves nothing.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from closedform.sampling.backend.kernel import CompiledDensity
from closedform.sampling.nuts.climbing import LocalMaximum, climb
from closedform.sampling.nuts.gaussian import Gaussian
from closedform.sampling.nuts.target import Target
from closedform.sampling.relabel.symmetry import Symmetry

# Positions that are tested from each ranking: at first, and once a second peak has been found.
CANDIDATES = 16
MORE_CANDIDATES = 128
# The search stops past this many peaks, since each needs chains of its own.
MAX_PEAKS = 32
# A peak is dropped if the guess at its mass is below this share of the largest. Even if the guess
# is ten times too low, the peak is owed less than one of 4,000 draws.
NEGLIGIBLE_SHARE = 1e-5
# Chains cross a valley freely if it is less deep than this, in log density, and the volumes of the
# peaks on either side differ by less than this factor.
SHALLOW_VALLEY = 1.0
SIMILAR_VOLUME = 10.0
# Past this logit a probability rounds to 1, so an edge there is the arithmetic's, not the model's.
SATURATION = 30.0
# A log density is noise if it moves by more than this when a position's last digits change. The
# digits are changed this many times, since noise can repeat itself by chance.
NOISE = 1.0
NOISE_TRIALS = 16

# The places along a straight path that are tested, closer together towards its ends.
_PATH = np.r_[0, expit(np.linspace(-7, 7, 29)), 1]
# The distances, in units of the curvature's scale, at which a peak's extent is looked for.
_REACHES = np.geomspace(1e-5, 1e4, 60)


@dataclass
class SeparatePeak:
    """A local maximum, and a Gaussian that covers the bulk around it."""

    top: LocalMaximum
    extent: Gaussian

    @property
    def log_mass(self) -> float:
        """A guess at the log of its mass, up to a constant. It never decides a share of draws."""
        return self.top.logp + self.extent.log_volume


class PeakSearch:
    """Collects the maxima that climbs reach, each once.

    Attributes
    ----------
    tops
        The distinct maxima so far. Those that differ only in a mixture's labels count as one.
    """

    def __init__(
        self, target: Target, symmetry: Symmetry | None, generator: np.random.Generator
    ) -> None:
        self.target, self.symmetry, self.generator = target, symmetry, generator
        self.tops: list[LocalMaximum] = []

    def add(self, top: LocalMaximum) -> bool:
        """Keep the end of a climb if it is a new maximum, and say whether it was."""
        saturated = np.any(np.abs(top.centre[self.target.is_transformed]) > SATURATION)
        if not np.isfinite(top.log_volume) or not (
            top.is_smooth or (top.is_at_edge and not saturated)
        ):
            return False
        if is_rounding_noise(self.target.kernel, top.centre, self.generator):
            return False
        for index, other in enumerate(self.tops):
            if self._is_same(top, other):
                self.tops[index] = max(other, top, key=lambda each: each.logp)
                return False
        self.tops.append(top)
        return True

    def explore(self, groups: Iterable[np.ndarray], patience: int) -> None:
        """Climb from promising rows of the groups, until `patience` climbs in turn find nothing."""
        kernel = self.target.kernel
        rankings = [ranking for group in groups for ranking in _rankings(kernel, group)]
        self._try([ranking[:CANDIDATES] for ranking in rankings], patience)
        known = 1
        while known < len(self.tops) <= MAX_PEAKS:
            known = len(self.tops)
            candidates = [ranking[:MORE_CANDIDATES] for ranking in rankings]
            self._try([*candidates, self._recombined()], patience + known)

    def peaks(self) -> list[SeparatePeak]:
        """Return the peaks that may hold a share of the posterior, the largest first."""
        if len(self.tops) < 2:
            return [SeparatePeak(top, top) for top in self.tops]
        found = [SeparatePeak(top, _extent(self.target.kernel, top)) for top in self.tops]
        found.sort(key=lambda peak: -peak.log_mass)
        kept: list[SeparatePeak] = []
        for peak in found:
            is_negligible = peak.log_mass < found[0].log_mass + np.log(NEGLIGIBLE_SHARE)
            if not is_negligible and not any(self._is_joined(peak, other) for other in kept):
                kept.append(peak)
        return kept

    def _try(self, candidates: list[np.ndarray], patience: int) -> None:
        """Climb the hills that part these positions from the known maxima, the highest first."""
        known, failures = len(self.tops), 0
        rows = np.unique(np.vstack([np.empty((0, self.target.kernel.size)), *candidates]), axis=0)
        hills = filter(None, map(self._hill_on_the_way, rows))
        for _, position in sorted(hills, key=lambda hill: -hill[0]):
            if failures >= patience or len(self.tops) > MAX_PEAKS:
                break
            # A maximum that was found meanwhile may account for this hill.
            if len(self.tops) == known or self._hill_on_the_way(position):
                top = climb(self.target.kernel, position)
                failures = 0 if self.add(top) and self._may_matter(top) else failures + 1
        self.tops = list(filter(self._may_matter, self.tops))

    def _recombined(self) -> np.ndarray:
        """Positions that take each coordinate from some maximum, as when each has a free sign."""
        centres = np.array([top.centre for top in self.tops])
        parents = self.generator.integers(len(centres), size=(MORE_CANDIDATES, centres.shape[1]))
        return np.take_along_axis(centres, parents, axis=0)

    def _may_matter(self, top: LocalMaximum) -> bool:
        """A lenient first cut by Laplace's approximation, which can be far too low at a kink."""
        largest = max((x.logp + x.log_volume for x in self.tops if x.is_smooth), default=-np.inf)
        return top.is_at_edge or top.logp + top.log_volume > largest + 3 * np.log(NEGLIGIBLE_SHARE)

    def _hill_on_the_way(self, position: np.ndarray) -> tuple[float, np.ndarray] | None:
        """The first hilltop on the way to the nearest maximum, or None if it is all uphill."""
        kernel = self.target.kernel
        if not self.tops:
            return kernel(position)[0], position
        nearest = min(
            self.tops, key=lambda top: np.sum(((position - top.centre) / top.spread) ** 2)
        )
        way = nearest.centre - position
        path = position + _PATH[:-1, None] * way
        logps, gradients = kernel.at_rows(path)
        downhill = (gradients @ way < 0) | (np.append(logps[1:], nearest.logp) < logps)
        # A climb stops a little short of its top, so the last stretch may well lead down.
        downhill &= np.any(np.abs(path - nearest.centre) > nearest.spread, axis=1)
        if not downhill.any():
            return None
        best = np.argmax(logps[: np.argmax(downhill) + 1])
        return logps[best], path[best]

    def _is_same(self, first: LocalMaximum, second: LocalMaximum) -> bool:
        """Whether two maxima coincide, but for a mixture's labels or whole turns of an angle."""
        if np.all(np.abs(first.centre - second.centre) <= np.minimum(first.spread, second.spread)):
            return True
        if abs(first.logp - second.logp) > SHALLOW_VALLEY:
            return False
        (here, width), (there, other_width) = self._place(first), self._place(second)
        return bool(np.all(np.abs(here - there) <= 2 * np.minimum(width, other_width)))

    def _place(self, top: LocalMaximum) -> tuple[np.ndarray, np.ndarray]:
        """Where a maximum is and how wide, in the model's variables without their labels."""
        scores = self.generator.normal(size=(30, len(top.centre)))
        values = self.target.continuous(np.vstack([top.centre, top.shifted(scores)]))
        if self.symmetry is None:
            numbers = np.hstack([x.reshape(len(x), -1) for x in values.values()])
        else:
            numbers = self.symmetry.unlabelled(values)
        return numbers[0], np.median(np.abs(numbers[1:] - numbers[0]), axis=0)

    def _is_joined(self, first: SeparatePeak, second: SeparatePeak) -> bool:
        """Whether one chain can serve both peaks."""
        lowest = valley(self.target.kernel, first.top.centre, second.top.centre)[0]
        shallow = lowest > min(first.top.logp, second.top.logp) - SHALLOW_VALLEY
        difference = abs(first.extent.log_volume - second.extent.log_volume)
        return bool(shallow and difference < np.log(SIMILAR_VOLUME))


def is_rounding_noise(
    density: CompiledDensity, position: np.ndarray, generator: np.random.Generator
) -> bool:
    """Say whether the density's value at a position is an accident of rounding.

    A climb seeks such accidents out: at a nearly singular matrix they can dwarf every true peak.
    """
    steps = generator.choice([-2, 2], (NOISE_TRIALS, len(position))) * np.spacing(position)
    logps = density.at_rows(position + steps)[0]
    # Some steps may cross a true edge of the density.
    changes = np.abs(logps[np.isfinite(logps)] - density(position)[0])
    return not len(changes) or bool(changes.max() > NOISE)


def valley(
    density: CompiledDensity, first: np.ndarray, second: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the lowest log density on the straight path between two maxima, and its position."""
    path = first + _PATH[:, None] * (second - first)
    logps = density.at_rows(path)[0]
    lowest = path[logps == logps.min()]
    return logps.min(), (lowest[0] + lowest[-1]) / 2


def _rankings(density: CompiledDensity, positions: np.ndarray) -> Iterator[np.ndarray]:
    """The possible positions in two orders: highest first, and furthest from a higher one first."""
    logps = density.at_rows(positions)[0]
    ranked = positions[np.argsort(-logps)[: np.isfinite(logps).sum()]]
    if not len(ranked):
        return
    yield ranked
    scales = np.median(np.abs(ranked - np.median(ranked, axis=0)), axis=0)
    standard = ranked / np.where(scales > 0, scales, 1)
    is_higher = np.tri(len(ranked), k=-1, dtype=bool)
    gaps = cdist(standard, standard, "sqeuclidean").min(axis=1, where=is_higher, initial=np.inf)
    yield ranked[np.argsort(-gaps)]


def _extent(density: CompiledDensity, top: LocalMaximum) -> Gaussian:
    """Measure a peak by where its density has fallen as much as a Gaussian's does at 2 sd.

    Unlike the curvature, that also suits a peak that is skewed, pointed or cut off by an edge.
    """
    size = len(top.centre)
    reaches = np.empty((2, size))
    for side, sign in enumerate((-1, 1)):
        for index in range(size):
            axis = sign * top.offsets(np.eye(1, size, index))
            logps = density.at_rows(top.centre + _REACHES[:, None] * axis)[0]
            rises_again = logps > np.minimum.accumulate(logps) + SHALLOW_VALLEY
            beyond = (logps < top.logp - 2) | (rises_again & (logps > top.logp))
            reaches[side, index] = _REACHES[np.argmax(beyond) if beyond.any() else -1]
    below, above = reaches
    return Gaussian(top.shifted((above - below) / 4), top.root * (above + below) / 4)
