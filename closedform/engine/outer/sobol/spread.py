"""Finds the points of a sample that cause most of its error, so that the proposal can be mended."""

import numpy as np

from closedform.engine.marginals.smoothed import Smoothed
from closedform.engine.outer.ascent import heights
from closedform.engine.outer.sobol.sample import Sample

# A sample is lopsided if its worst few points hold this share of the variance.
_WORST_FEW, _DOMINANT = 16, 0.3
# A mended proposal also aims at where a variance comes from, beyond about this many sds.
_TAIL_SDS = 3
# New flows go to the places whose term is at least this share of the largest.
_WORTH_A_FLOW = 0.2
# A new flow starts with at most this share of the mass.
_LARGEST_SHARE = 0.1


class Spread:
    """How far out each point of a sample lies, and so how much it can move a mean or an sd.

    Attributes
    ----------
    scores : ndarray
        For each element of an outer unknown (rows), each point's distance from the mean in sds.
    terms : ndarray
        About the largest term that each point adds to any sum.
    """

    def __init__(self, sample: Sample) -> None:
        self.sample, self.coordinates = sample, sample.coordinates
        elements = self._elements(sample.x)
        self.means = elements @ sample.weights
        self.sds = np.sqrt((elements - self.means[:, None]) ** 2 @ sample.weights)
        self.varies = ~(self.sds <= Smoothed.CONSTANT * np.abs(self.means))
        self.scores = self._scores(elements)
        self.terms = sample.weights * np.maximum((self.scores**2).max(axis=0, initial=0) / 2, 1)

    def _elements(self, x: np.ndarray) -> np.ndarray:
        return np.vstack([own.reshape(len(x), -1).T for own in self.coordinates.named(x).values()])

    def _scores(self, elements: np.ndarray) -> np.ndarray:
        return ((elements - self.means[:, None]) / self.sds[:, None])[self.varies]

    def _scores_at(self, u: np.ndarray) -> np.ndarray:
        return self._scores(self._elements(self.coordinates.values(u)[0]))

    @property
    def worst(self) -> np.ndarray:
        """The numbers of the few points with the largest terms."""
        return np.argsort(self.terms)[-_WORST_FEW:]

    @property
    def is_lopsided(self) -> bool:
        """Whether a few points cause much of the variance."""
        return bool(np.sum(self.terms[self.worst] ** 2) > _DOMINANT * np.sum(self.terms**2))

    def terms_at(self, u: np.ndarray) -> np.ndarray:
        """Give the term that a point would add, were it at each of these coordinates."""
        return self.contributions(u)[1] if len(u) else np.zeros(0)

    def contributions(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the log of the density whose integral those terms estimate, and the terms."""
        sample = self.sample
        leverage = np.maximum((self._scores_at(u) ** 2).max(axis=0, initial=0) / 2, 1)
        logs = heights(self.coordinates, u) - sample.log_evidence + np.log(leverage)
        return logs, np.exp(logs - sample.proposal.log_density(u)[1]) / sample.count

    def tilted(self, u: np.ndarray) -> np.ndarray:
        """Give the log of a density that is the posterior's, but raised in the far tails."""
        lift = np.log1p(np.square((self._scores_at(u) / _TAIL_SDS) ** 2).sum(axis=0)) / 2
        return self.coordinates(u) + np.where(np.isfinite(lift), lift, -np.inf)

    def places(self, suspects: np.ndarray) -> list[tuple[int, np.ndarray, float]]:
        """Choose where new flows go: at the worst of the suspects that are nearest to each flow."""
        proposal, terms = self.sample.proposal, self.terms_at(suspects)
        nearest = np.argmin(
            [(flow.whitened(suspects) ** 2).sum(axis=0) for flow in proposal.flows], 0
        )
        worst_first = np.argsort(-terms)
        chosen = worst_first[np.unique(nearest[worst_first], return_index=True)[1]]
        return [
            (nearest[i], suspects[i], min(terms[i], _LARGEST_SHARE))
            for i in chosen
            if terms[i] >= _WORTH_A_FLOW * terms.max()
        ]
