"""How each likelihood is reduced to the statistics of conjugate priors, and how it is predicted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from scipy import stats
from scipy.special import xlog1py, xlogy

from closedform.engine.blocks.base import blame
from closedform.engine.blocks.priors import BetaPrior, DirichletPrior, ParetoPrior
from closedform.engine.blocks.statistics import Statistics
from closedform.engine.pairs import PAIRS, Pair
from closedform.graph.algebra import total
from closedform.graph.description import Site
from closedform.graph.families import log_multinomial_coefficient
from closedform.graph.forms import Form
from closedform.graph.law import Law, WeightedLaws

# PyMC lets known probabilities sum to anything this close to one.
_ROW_TOLERANCE = 1e-5
# A value that is valid for every parameter with a conjugate prior, and so can stand in for it.
_STAND_IN = np.array(0.5)


@dataclass
class Likelihood(ABC):
    """A site with its evaluated parameters, and the table of statistics that it reports to."""

    site: Site
    arguments: list[Any]
    table: Statistics

    @abstractmethod
    def absorb(self, y: np.ndarray, power: float) -> np.ndarray:
        """Add `power` times the statistics of the values y; return the rest of the log density."""

    @abstractmethod
    def predictive(self) -> WeightedLaws:
        """Return the laws of the elements of a new draw, once the table holds the posterior."""

    def _as_probability(self, form: Form, *priors: Any) -> tuple[np.ndarray, ...]:
        """Read each element as x, as 1 - x of a Beta, or as a number: index, is x, is 1 - x."""
        coefficient, index, power = form.single()
        plain = (coefficient == 1) & (form.offset == 0) & form.layout.has_role(index, *priors)
        flipped = (coefficient == -1) & (form.offset == 1) & form.layout.has_role(index, BetaPrior)
        matches = ((plain | flipped) & (power == 1)) | (coefficient == 0)
        form.require(matches, f"is not conjugate to '{self.site.name}' as it is used")
        return index, plain, flipped


class PairLikelihood(Likelihood):
    """A likelihood with one unknown parameter, for which `PAIRS` has a row."""

    def _pair(self) -> tuple[Pair, Form, list[np.ndarray]]:
        """Return the row, the unknown parameter, and the other parameters."""
        unknown = [i for i, x in enumerate(self.arguments) if isinstance(x, Form)]
        rows = [pair for pair in PAIRS if pair.likelihood == self.site.family.name]
        for pair in rows:
            if unknown == [pair.position]:
                others = [x for x in self.arguments if not isinstance(x, Form)]
                return pair, self.arguments[pair.position], others
        served = {pair.position for pair in rows}
        culprits = [self.arguments[i] for i in unknown if i not in served] or self.arguments
        raise blame(culprits, f"has a prior that is not conjugate to '{self.site.name}'")

    @override
    def absorb(self, y: np.ndarray, power: float) -> np.ndarray:
        pair, form, others = self._pair()
        y, repeats = self.site.tallied(y, self.arguments)
        shape = (1, *np.broadcast_shapes(y.shape[1:], *(x.shape[1:] for x in self.arguments)))
        statistics = [x * repeats if np.ndim(repeats) else x for x in pair.statistics(y, *others)]
        first, second, constant = (
            np.broadcast_to(x, np.broadcast_shapes(np.shape(x), shape)) for x in statistics
        )
        if pair.prior == "Beta":
            index, first, second, constant = self._of_probability(form, first, second, constant)
        else:
            index, first, second, constant = self._of_rate(pair, form, first, second, constant)
        self.table.add(index, first, second, power)
        return np.where(total(~self._possible(pair, y, others)), -np.inf, total(constant))

    def _of_probability(self, form: Form, first: Any, second: Any, constant: Any) -> tuple:
        """Restate the statistics of p for the unknown behind it, which may be 1 - p or none."""
        index, plain, flipped = self._as_probability(form, BetaPrior)
        if not np.all(plain | flipped):
            known = xlogy(first, form.offset) + xlog1py(second, -form.offset)
            known = np.where((form.offset >= 0) & (form.offset <= 1), known, -np.inf)
            constant = constant + np.where(plain | flipped, 0, known)
        if not np.all(plain):
            first, second = first * plain + second * flipped, second * plain + first * flipped
        return index, first, second, constant

    def _of_rate(self, pair: Pair, form: Form, first: Any, second: Any, constant: Any) -> tuple:
        """Restate the statistics of a rate for the unknown that it is a multiple of, if any."""
        factor, index, unknown = self.table.as_rate(form, pair.power, self.site)
        if np.any(factor != 1) or not unknown.all():
            multiple = factor**pair.power
            second = second * multiple
            known = xlogy(first, multiple)
            if not unknown.all():
                known, first, second = known - second * ~unknown, first * unknown, second * unknown
            constant = constant + np.where((factor >= 0) & (multiple < np.inf), known, -np.inf)
        return index, first, second, constant

    def _possible(self, pair: Pair, y: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
        """Mark the values that lie in the support, and whose other parameters are valid."""
        if pair.possible is not None:
            return pair.possible(y, *others)
        assert self.site.family.law is not None
        parameters = [*others[: pair.position], _STAND_IN, *others[pair.position :]]
        # Both ends are NaN where a parameter is invalid.
        low, high = self.site.family.law(*parameters)("support")
        return (y >= low) & (y <= high)

    @override
    def predictive(self) -> WeightedLaws:
        return self._predictive(*self._pair(), BetaPrior)

    def _predictive(self, pair: Pair, form: Form, others: list[Any], *priors: Any) -> WeightedLaws:
        form.require(pair.predictive is not None, f"has no known predictive for '{self.site.name}'")
        assert pair.predictive is not None
        if pair.prior == "Beta":
            index, plain, flipped = self._as_probability(form, *priors)
            a, b = self.table.posterior_at(index)
            a, b, unknown = np.where(flipped, b, a), np.where(flipped, a, b), plain | flipped
        else:
            factor, index, unknown = self.table.as_rate(form, pair.power, self.site)
            a, b = self.table.posterior_at(index)
            b = b / np.where(unknown, factor, 1) ** pair.power
        averaged = pair.predictive(a, b, *others)
        form.require(~np.isnan(averaged("support")[0]), "has no predictive that SciPy knows")
        if unknown.all():
            return [(1.0, averaged)]
        parameters = [
            np.where(unknown, _STAND_IN, x.offset) if x is form else x for x in self.arguments
        ]
        known = self.site.family.element_laws(*parameters)
        assert known is not None
        return [(1.0 * unknown, averaged), *((share * ~unknown, law) for share, law in known)]


class CategoricalLikelihood(Likelihood):
    """A choice among outcomes whose probabilities are a Dirichlet row, or p and 1 - p."""

    def rows(self) -> tuple[Form, np.ndarray, np.ndarray, np.ndarray]:
        """Return the probabilities, and for each: its index, is it x, is it 1 - x.

        Each row must sum to one whatever the unknowns are. Its entries are x, 1 - x or known
        numbers that are not negative, so there are just three ways: all are known; p and 1 - p
        stand among zeros; or each element of one Dirichlet row stands once among zeros.
        """
        *others, form = self.arguments
        if any(isinstance(x, Form) for x in others):
            raise blame(others, f"sets the number of trials of '{self.site.name}'")
        index, plain, flipped = self._as_probability(form, BetaPrior, DirichletPrior)
        place, unknown, offset = np.broadcast_arrays(index, plain | flipped, form.offset)
        count, complements = unknown.sum(axis=-1), (flipped & unknown).sum(axis=-1)
        known = np.where(unknown, 0, offset)
        known_sum = known.sum(axis=-1)
        all_known = (count == 0) & (np.abs(known_sum - 1) < _ROW_TOLERANCE)

        ordered = np.sort(np.where(unknown, place, -1), axis=-1)
        first = np.where(unknown, place, form.layout.size).min(axis=-1)
        last = np.maximum(ordered[..., -1], 0)
        complementary = (count == 2) & (complements == 1) & (first == last)
        repeated = ((np.diff(ordered, axis=-1) == 0) & (ordered[..., 1:] >= 0)).any(axis=-1)
        start, length = self.table.dirichlet_rows(last)
        whole_row = (length > 0) & (count == length) & (first == start) & ~repeated

        sums_to_one = all_known | ((complementary | whole_row) & (known_sum == 0))
        valid = sums_to_one & (known.min(axis=-1) >= 0)
        form.require(valid, f"gives '{self.site.name}' a part of a probability row")
        return form, index, plain, flipped

    @override
    def absorb(self, y: np.ndarray, power: float) -> np.ndarray:
        form, index, plain, flipped = self.rows()
        known = np.where(plain | flipped, 1, form.offset)
        inside = (y >= 0) & (y < form.shape[-1])
        chosen = np.where(inside, y, 0).astype(int)[..., None]
        index, plain, flipped, known = (
            np.take_along_axis(np.broadcast_arrays(x, form.offset[:1])[0], chosen, -1)
            for x in (index, plain, flipped, known)
        )
        self.table.add(index, 1.0 * plain, 1.0 * flipped, power)
        return np.where(total(~inside), -np.inf, total(np.log(known)))

    def mean_probabilities(self) -> np.ndarray:
        """Return the posterior mean of the rows."""
        a, b = self.table.posterior
        return self.rows()[0].at(a / (a + b))

    @override
    def predictive(self) -> WeightedLaws:
        chances = self.mean_probabilities()
        return [(chances[..., k], Law(stats.randint, k, k + 1)) for k in range(chances.shape[-1])]


class MultinomialLikelihood(CategoricalLikelihood, PairLikelihood):
    """Counts of outcomes. Each count on its own is Binomial."""

    @override
    def absorb(self, y: np.ndarray, power: float) -> np.ndarray:
        form, index, plain, flipped = self.rows()
        counts = np.broadcast_arrays(y, form.offset[:1])[0]
        self.table.add(index, counts * plain, counts * flipped, power)
        known = xlogy(counts, np.where(plain | flipped, 1, form.offset))
        return total(log_multinomial_coefficient(counts, self.arguments[0])) + total(known)

    @override
    def predictive(self) -> WeightedLaws:
        binomial = next(pair for pair in PAIRS if pair.likelihood == "Binomial")
        trials = self.arguments[0]
        return self._predictive(
            binomial, self.rows()[0], [trials[..., None]], BetaPrior, DirichletPrior
        )


class UniformLikelihood(Likelihood):
    """Uniform(0, factor * x), with a Pareto prior on x."""

    def _upper_end(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the factor, and the index of x."""
        low, form = self.arguments
        if isinstance(low, Form) or np.any(low != 0):
            how = f"sets an end of '{self.site.name}', which does not start at zero"
            raise blame(self.arguments, how)
        factor, index, power = form.monomial()
        matches = form.layout.has_role(index, ParetoPrior) & (power == 1) & (factor > 0)
        form.require(matches, f"has a prior that is not conjugate to '{self.site.name}'")
        return factor, index

    @override
    def absorb(self, y: np.ndarray, power: float) -> np.ndarray:
        factor, index = self._upper_end()
        index, least, _ = np.broadcast_arrays(index, y / factor, self.arguments[1].offset[:1])
        self.table.add_lower_bounds(index, least, power)
        return np.where(total(y < 0), -np.inf, -total(np.log(factor), least.shape[1:]))

    @override
    def predictive(self) -> WeightedLaws:
        factor, index = self._upper_end()
        a, b = self.table.posterior_at(index)
        below, above = Law(stats.uniform, 0, factor * b), Law(stats.pareto, a, 0, factor * b)
        return [(a / (a + 1), below), (1 / (a + 1), above)]


# By family: the likelihoods that are more than a row of `PAIRS`.
LIKELIHOODS: dict[str, type[Likelihood]] = {
    "Categorical": CategoricalLikelihood,
    "Multinomial": MultinomialLikelihood,
    "Uniform": UniformLikelihood,
}
