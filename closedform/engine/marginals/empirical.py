"""A marginal that is known only through independent draws."""

from functools import cached_property
from typing import Any, override

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

from closedform.engine.marginals.smoothed import Smoothed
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
# A function of evenly spaced quantiles repeats a value once for each turn, as x**2 does twice.
_MOST_REPEATS = 20
# The draws are dealt into this many groups, whose differences show how much to smooth a density.
_GROUPS = 16


class Empirical(Tabulated):
    """The distribution of independent draws, which run along the first axis of `draws`.

    Its numbers are estimates: see `standard_error`. A continuous variable's `pdf` is the slope of
    a smooth curve through the CDF. Draws cannot show where the `support` ends, so it is `bounds`: a
    row of each element's lower bound, and a row of its upper one.
    """

    def __init__(
        self, draws: np.ndarray, *, discrete: bool = False, bounds: np.ndarray | None = None
    ) -> None:
        shape = draws.shape[1:]
        super().__init__(flatten(draws, shape), np.ones((len(draws), 1)), shape)
        self.discrete, self.sample_size = discrete, len(draws)
        self.bounds = np.tile([[-np.inf], [np.inf]], self.size) if bounds is None else bounds

    @override
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        if self.discrete or method != "pdf":
            return np.where(self._undefined[element], np.nan, super().at(method, x, element))
        result = np.empty(len(x))
        for chosen, where in by_element(element):
            result[where] = self._density(chosen, x[where])
        return np.where(self._undefined[element], np.nan, result)

    def _density(self, element: int, x: np.ndarray) -> np.ndarray:
        draws = self.values[:, element]
        atoms = _repeated(draws)
        rest = draws[np.isfinite(draws) & ~np.isin(draws, atoms)]
        density = np.zeros(len(x))
        if len(rest) > _FEWEST_VALUES:
            groups, ranges = np.arange(len(rest)) % _GROUPS, self.bounds.T[[element]]
            smooth = Smoothed(rest[:, None], np.ones(len(rest)), groups, (), ranges, 0)
            density = smooth.pdf(x) * len(rest) / len(draws)
        return np.where(np.isin(x, atoms), np.inf, density)

    @override
    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        return np.where(self._undefined[element], np.nan, super().quantile(q, element))

    @cached_property
    def _undefined(self) -> np.ndarray:
        """Mark the elements that are NaN too often to ignore, as the log of a Normal is."""
        return np.isnan(self.values).sum(axis=0) ** 2 > len(self.values)

    @property
    @override
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self.bounds[0], self.bounds[1]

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
        if self._undefined[0]:
            return np.nan
        if len(_repeated(draws)):
            return -np.inf
        return stats.differential_entropy(draws[np.isfinite(draws)])

    @override
    def take(self, elements: np.ndarray) -> "Empirical":
        bounds = self.bounds[:, elements.ravel()]
        taken = Empirical(self.values[:, elements], discrete=self.discrete, bounds=bounds)
        taken.error = self.error
        return taken


def _repeated(draws: np.ndarray) -> np.ndarray:
    """Find the values that have mass of their own."""
    values, counts = np.unique(draws, return_counts=True, equal_nan=False)
    return values[counts > min(_MOST_REPEATS, len(draws) - 1)]
