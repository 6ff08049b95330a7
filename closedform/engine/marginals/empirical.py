"""A marginal that is known only through independent draws."""

from typing import Any, override

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

from closedform.engine.marginals.table import Tabulated, by_element
from closedform.engine.notation import number
from closedform.errors import NoMode
from closedform.graph.algebra import flatten

# A tail is fitted only if one draw holds this share of the sum of squares. Where the variance is
# infinite, the share falls no faster than 1 / log(draws).
_DOMINANT = 0.01
# Fewer distinct values than this have no tail to fit.
_FEWEST_VALUES = 30
# The largest tail shapes for a mean and for a variance: 1 and 1/2, less the estimate's own noise.
_HEAVIEST = 0.7, 0.45


class Empirical(Tabulated):
    """The distribution of independent draws, which run along the first axis of `draws`.

    Its numbers are estimates: see `standard_error`. A continuous variable's `pdf` is a Gaussian
    kernel estimate, and its `support` is the whole line, since draws cannot show where it ends.
    """

    def __init__(self, draws: np.ndarray, *, discrete: bool = False) -> None:
        shape = draws.shape[1:]
        super().__init__(flatten(draws, shape), np.ones((len(draws), 1)), shape)
        self.discrete, self.sample_size = discrete, len(draws)

    @override
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        if self.discrete or method != "pdf":
            return super().at(method, x, element)
        result = np.empty(len(x))
        for chosen, where in by_element(element):
            values = self._of_element(chosen).values
            if len(values) == 1:
                result[where] = np.where(x[where] == values[0], np.inf, 0)
            else:
                result[where] = stats.gaussian_kde(self.values[:, chosen])(x[where])
        return result

    @property
    @override
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self._extremes if self.discrete else (np.array([-np.inf]), np.array([np.inf]))

    def _unsettled(self) -> np.ndarray:
        """Mark the moments that an average of draws cannot give, because the tail is too heavy.

        That is judged by the shape k of a generalised Pareto distribution fitted to the tail
        (Vehtari and others, Pareto Smoothed Importance Sampling): only moments below 1 / k exist.
        """
        with np.errstate(all="ignore"):
            distances = np.abs(self.values - np.median(self.values, axis=0))
            dominated = distances.max(axis=0) ** 2 > _DOMINANT * (distances**2).sum(axis=0)
        shapes = np.zeros(self.size)
        for element in np.flatnonzero(dominated):
            if len(np.unique(distances[:, element])) > _FEWEST_VALUES:
                shapes[element] = array_stats.pareto_khat(
                    distances[None, :, element], r_eff=1, tail="right"
                )
        return shapes > np.array(_HEAVIEST)[:, None]

    def _single_mode(self) -> Any:
        if not self.discrete:
            raise NoMode("draws do not give the mode of a density")
        states = self.states()
        counts = self.pmf(states) * len(self.values)
        # The difference of two counts has a variance of about their sum.
        rivals = states[counts.max() - counts < 3 * np.sqrt(counts.max() + counts)]
        if len(rivals) > 1:
            raise NoMode(f"the draws cannot tell which of {number(rivals)} is the most probable")
        return rivals[0]

    def _differential_entropy(self) -> float:
        draws = self.values[:, 0]
        # Draws from a density do not repeat, so a repeated one shows a value with mass of its own.
        if len(np.unique(draws)) < len(draws):
            return -np.inf
        return stats.differential_entropy(draws)

    @override
    def take(self, elements: np.ndarray) -> "Empirical":
        taken = Empirical(self.values[:, elements], discrete=self.discrete)
        taken.error = self.error
        return taken
