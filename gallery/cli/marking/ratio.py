"""Whether two models' joint densities are proportional, which is to have the same posterior."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gallery.cli.marking.density import Point
from gallery.cli.marking.entry import Element, Entry
from gallery.cli.marking.matching import Match
from gallery.cli.marking.points import trial_points

# A point this far below every draw, in log density, carries no posterior mass to speak of.
NEGLIGIBLE = 20.0
# The share by which two log densities may change differently. PyTensor holds some constants in
# single precision even in a model of doubles, and one count in 10^9 still shows at this size.
TOLERANCE = {"float64": 1e-5, "float32": 1e-3}
# The rounding error of a log density, in units of its own last place.
ROUNDING = 100
# The step of a central difference, relative to the variable's scale: about eps^(1/3).
STEP = 1e-5
# A Jacobian with a larger condition number is singular, to the accuracy of those differences.
SINGULAR = 1e7


class Trials:
    """One model's points of non-negligible density, with its log prior and likelihood at each."""

    def __init__(self, entry: Entry, unknowns: list[str]) -> None:
        bulk, further = trial_points(entry)
        points = [*bulk, *further]
        parts = np.array([entry.density.log_parts(point, unknowns) for point in points])
        totals = parts.sum(axis=1)
        finite = np.isfinite(totals)
        lowest = totals[: len(bulk)][finite[: len(bulk)]].min()
        kept = np.flatnonzero(finite & (totals > lowest - NEGLIGIBLE))
        self.points, self.parts = [points[i] for i in kept], parts[kept]


@dataclass
class Ratio:
    """The ratio of two models' densities under a match, at the source model's trial points."""

    source: Entry
    target: Entry
    match: Match
    trials: Trials

    @cached_property
    def uses_deterministics(self) -> bool:
        """Whether some unknown of the target is a Deterministic in the source."""
        return any(other.element.name not in self.source.unknowns for other in self.match.values())

    @cached_property
    def source_unknowns(self) -> list[str]:
        """The source's unknowns that take part in the ratio."""
        return self.source.needed_for([other.element.name for other in self.match.values()])

    @cached_property
    def is_one_to_one(self) -> bool:
        """Whether the match is a change of variables, without which densities do not compare."""
        elements = self.source.elements(self.source_unknowns)
        if len(elements) != len(self.match):
            return False
        if not self.uses_deterministics:
            return True
        discrete = {other.element for e, other in self.match.items() if e not in self._continuous}
        if discrete != {each for each in elements if self.source.is_discrete(each.name)}:
            return False
        jacobian = self._jacobian(self.trials.points[0])
        columns = jacobian / np.abs(jacobian).max(axis=0)
        scaled = columns / np.abs(columns).max(axis=1, keepdims=True)
        return bool(np.isfinite(scaled).all() and np.linalg.cond(scaled) < SINGULAR)

    def is_constant(self) -> bool:
        """Return whether the ratio of the joint densities is the same at every point."""
        return self._agree((own.sum(), other.sum()) for own, other in self._pairs())

    def differing_parts(self, most_points: int | None = None) -> tuple[bool, bool]:
        """Return whether the priors differ, and whether the likelihoods do."""
        pairs = list(self._pairs(most_points))
        priors = self._agree((own[0], other[0]) for own, other in pairs)
        # Outside a prior's support the likelihood means nothing.
        inside = [(own[1], other[1]) for own, other in pairs if np.isfinite(other[0])]
        return not priors, not self._agree(iter(inside))

    def has_equal_priors(self) -> bool:
        """Return whether the priors are equal, and not just proportional.

        Both integrate to one, so the source's variables then reach all of the target's prior.
        """
        own, other = next(self._pairs())
        return bool(abs(own[0] - other[0]) <= self._tolerance * (1 + abs(own[0])))

    def translate(self, point: Point) -> Point:
        """Return the target's point that stands for one of the source's."""
        values = (
            self.source.density.with_deterministics(point) if self.uses_deterministics else point
        )
        translated = {name: self.target.draws[name][0].copy() for name in self.target.unknowns}
        for (name, position), ((own, own_position), power) in self.match.items():
            translated[name][position] = values[own][own_position] ** power
        return translated

    def _pairs(self, most_points: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield both models' log prior and log likelihood, on the source's scale, at each point."""
        unknowns = list({element.name for element in self.match})
        for point, own in zip(self.trials.points[:most_points], self.trials.parts, strict=False):
            other = self.target.density.log_parts(self.translate(point), unknowns)
            other[0] += self._log_jacobian(point)
            if not (other == np.inf).any():  # a pole, which a draw has reached by rounding
                yield own, other

    def _agree(self, pairs: Iterator[tuple[float, float]]) -> bool:
        """Return whether two log densities change alike from the first pair to every other."""
        first = None
        for own, other in pairs:
            first = first or (own, other)
            change, other_change = own - first[0], other - first[1]
            rounding = ROUNDING * np.finfo(self._dtype).eps * (abs(own) + abs(other))
            allowed = self._tolerance * (1 + abs(change)) + rounding
            if not (np.isfinite(other) and abs(change - other_change) <= allowed):
                return False
        return True

    @cached_property
    def _dtype(self) -> str:
        variables = [*self.source.model.basic_RVs, *self.target.model.basic_RVs]
        return "float32" if any(each.dtype == "float32" for each in variables) else "float64"

    @property
    def _tolerance(self) -> float:
        return TOLERANCE[self._dtype]

    @cached_property
    def _continuous(self) -> list[Element]:
        return [element for element in self.match if not self.target.is_discrete(element.name)]

    def _log_jacobian(self, point: Point) -> float:
        """Return log |d target / d source|, which carries a density from one scale to the other."""
        if self.uses_deterministics:
            return float(np.linalg.slogdet(self._jacobian(point)).logabsdet)
        return sum(
            np.log(abs(power)) + (power - 1) * np.log(point[name][position])
            for (name, position), power in self.match.values()
            if power != 1
        )

    def _jacobian(self, point: Point) -> np.ndarray:
        """Return the derivatives of the continuous elements, by central differences."""
        columns = []
        for name, position in self.source.elements(self.source_unknowns):
            if not self.source.is_discrete(name):
                spread = self.source.draws[name][:, position].std()
                step = np.zeros_like(point[name])
                step[position] = STEP * min(spread, abs(point[name][position]) or spread)
                above = self.translate(point | {name: point[name] + step})
                below = self.translate(point | {name: point[name] - step})
                rise = np.array([above[n][i] - below[n][i] for n, i in self._continuous])
                columns.append(rise / (2 * step[position]))
        return np.transpose(columns)
