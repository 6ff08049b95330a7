"""Refuses a model in which an index can really leave its range, where PyMC raises `IndexError`.

A state counts if the prior allows it and no other term rules it out. How well it would have
explained the data is unknown, so it is never given a weight.
"""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from closedform.errors import InvalidModel
from closedform.graph.algebra import total
from closedform.graph.labels import listing
from closedform.sampling.density import Density, Draws
from closedform.sampling.discrete.indices import DoubtfulIndex, doubtful_indices
from closedform.sampling.discrete.plates import factors
from closedform.sampling.discrete.summation import Summation
from closedform.sampling.discrete.supports import Support
from closedform.sampling.patterns import INDEX_ADVICE
from closedform.sampling.points import Points

# A state with a smaller prior probability would never be met by PyMC's samplers either. This lets
# a Poisson count index a table that is long enough for all practical purposes.
RAREST = 1e-12


class IndexCheck:
    """The indices in a model's density that are not proved to stay in range."""

    def __init__(self, density: Density) -> None:
        self.density = density

    @cached_property
    def doubtful(self) -> dict[DoubtfulIndex, list[str]]:
        """Each such index, with the names of the terms that use it."""
        found: dict[DoubtfulIndex, list[str]] = {}
        for name, term in self.density.terms.items():
            for index in doubtful_indices(self.density, term):
                found.setdefault(index, []).append(name)
        return found

    def at(self, points: Points) -> None:
        """Raise `InvalidModel` if an index is out of range at one of these points."""
        density = self.density
        for index, users in self.doubtful.items():
            if (outside := total(points(index.outside)) > 0).any():
                others = [name for name in density.terms if name not in users]
                if np.any(outside & (density.log_density(points, others) > -np.inf)):
                    raise self._refusal(index)

    def at_draws(self, values: Draws) -> None:
        """The same, for any number of draws."""
        if self.doubtful:
            for points in self.density.batches(values, max(map(len, values.values()))):
                self.at(points)

    def over(self, supports: dict[str, Support]) -> None:
        """The same for all states of the discrete variables, with the others at their start."""
        density = self.density
        start = {name: x for name, x in density.start.items() if name not in supports}
        for index, users in self.doubtful.items():
            terms = [density.terms[name] for name in supports]
            for name, term in density.terms.items():
                if name not in users and name not in supports:
                    terms += map(_possible, factors(density, term))
            # A reward for being out of range doubles the sum if such states are not too rare.
            reward = pt.switch(index.outside, -np.log(RAREST), 0.0)
            plain, rewarded = (
                Summation(density, each, supports).log_total(start, 1)[0]
                for each in (terms, [*terms, reward])
            )
            if rewarded > plain + np.log(2):
                raise self._refusal(index)

    def _refusal(self, index: DoubtfulIndex) -> InvalidModel:
        sources = listing([f"'{name}'" for name in self.density.involved(index.outside)])
        return InvalidModel(
            f"'{self.doubtful[index][0]}' uses an index, worked out from {sources}, that can be "
            f"out of range for an array of length {index.length}",
            INDEX_ADVICE,
        )


def _possible(factor: Variable) -> Variable:
    return pt.switch(pt.isneginf(factor), -np.inf, 0.0)
