"""The block of conjugate pairs, which it applies to whole arrays at every outer point."""

from collections.abc import Mapping
from typing import Any, override

import numpy as np
from pytensor.graph.basic import Variable
from scipy import stats

from closedform.engine.blocks.base import Block, Context, blame, varies
from closedform.engine.blocks.likelihoods import (
    LIKELIHOODS,
    CategoricalLikelihood,
    Likelihood,
    PairLikelihood,
)
from closedform.engine.blocks.priors import (
    SPELLINGS,
    BetaPrior,
    DirichletPrior,
    LogFlatPrior,
    Prior,
)
from closedform.engine.blocks.statistics import Statistics
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.distributions import beta_power, gamma_power
from closedform.engine.marginals.mixture import DirichletMarginal, Mixture
from closedform.engine.marginals.modes import FOUND
from closedform.engine.notation import Step, equation, fraction, number, symbol
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, align, flatten, total
from closedform.graph.description import Description, Site
from closedform.graph.forms import Form
from closedform.graph.law import Law, WeightedLaws
from closedform.graph.layout import Segment


def _prior_of(site: Site) -> type[Prior]:
    return SPELLINGS[site.family.name][0]


class ConjugateBlock(Block):
    """Variables whose elements are independent a posteriori, each in its prior's own family."""

    method = "conjugate update"
    independent = True

    def __init__(self, sites: dict[str, Site], context: Context) -> None:
        super().__init__(sites, context)
        self.statistics = Statistics(context.layout)
        self.priors: dict[str, Prior] = {}
        # The part of the log likelihood that involves none of the block's variables.
        self._constant: np.ndarray = np.zeros(1)

    @classmethod
    @override
    def accepts(cls, site: Site, description: Description) -> bool:
        if site.family.name not in SPELLINGS:
            return False
        if _prior_of(site) is not BetaPrior:
            return True
        # A Uniform is a Beta only if it runs from 0 to 1.
        ends = site.family.support(*site.parameters)
        if description.parents(end for end in ends if isinstance(end, Variable)):
            return False
        evaluate = description.evaluator()
        low, high = (evaluate(end) if isinstance(end, Variable) else end for end in ends)
        return bool(np.all(low == 0) and np.all(high == 1))

    @classmethod
    @override
    def segments(cls, site: Site) -> list[Segment]:
        positive = Segment(site.name, site.size, _prior_of(site), positive=True)
        if positive.role is LogFlatPrior:
            return [Segment(site.name, site.size, to_exponential=site.size), positive]
        return [positive]

    @classmethod
    @override
    def specialise(cls, site: Site, marginal: Mixture) -> Marginal:
        whole = _prior_of(site) is DirichletPrior and marginal.rows == 1
        return DirichletMarginal(marginal) if whole else marginal

    @classmethod
    @override
    def widen(cls, site: Site, draws: np.ndarray) -> np.ndarray:
        return _prior_of(site).widen(draws)

    def _places(self, name: str) -> slice:
        """Return the places of a variable's statistics, which are those of its positive form."""
        return self.context.layout.places(name, -1)

    def _own(self, table: np.ndarray, name: str) -> np.ndarray:
        """Cut one variable's part, in its shape, out of an array of (points, places)."""
        return table[:, self._places(name)].reshape(len(table), *self.sites[name].shape)

    @override
    def add_prior(self, site: Site) -> None:
        arguments = site.arguments(self.context.evaluate)
        if any(isinstance(x, Form) for x in arguments):
            raise blame(arguments, f"sets the prior of the unknown '{site.name}'")
        prior, parameters = SPELLINGS[site.family.name]
        numbers = prior.flat if self.context.flat else parameters(*arguments)
        a, b = (align(np.atleast_1d(x).astype(float), len(site.shape)) for x in numbers)
        self.priors[site.name] = prior(*(np.broadcast_to(x, (len(x), *site.shape)) for x in (a, b)))
        places = self._places(site.name)
        self.statistics.exponents[places] = prior.exponent
        if prior is DirichletPrior:
            length = site.shape[-1]
            self.statistics.row_lengths[places] = length
            self.statistics.row_starts[places] = (
                places.start + np.arange(site.size) // length * length
            )

    def _likelihood(self, site: Site) -> Likelihood:
        kind = LIKELIHOODS.get(site.family.name, PairLikelihood)
        return kind(site, site.arguments(self.context.evaluate), self.statistics)

    @override
    def add_likelihood(self, site: Site, power: float) -> None:
        likelihood, value = self._likelihood(site), site.value(self.context.evaluate)
        self._constant = self._constant + power * likelihood.absorb(value, power)
        if any(map(varies, (value, *likelihood.arguments))):
            self.cost += 8 * site.size

    @override
    def solve(self) -> np.ndarray:
        table, result = self.statistics, self._constant
        excluded = self._constant == -np.inf
        for name, prior in self.priors.items():
            first, second = self._own(table.first, name), self._own(table.second, name)
            if isinstance(prior, LogFlatPrior):
                # An element that no likelihood uses has no exponent yet, and any will do.
                prior.exponent = np.nan_to_num(self._own(table.exponents[None], name), nan=1)
                second = np.where(second <= self._own(table.resolution, name), 0, second)
                if not self.context.flat and not excluded.all():
                    self._require_proper(name, first, second)
            result = result + total(prior.update(first, second))
            excluded = excluded | (total(prior.invalid()) > 0)
        a, b = (
            self._by_place({name: getattr(x, side) for name, x in self.priors.items()})
            for side in "ab"
        )
        table.posterior = a, b
        return np.where(excluded, -np.inf, result)

    def _require_proper(self, name: str, shape: np.ndarray, rate: np.ndarray) -> None:
        """Refuse a Gamma(0, 0) prior that stays improper whatever the outer variables are.

        Where it does so at some outer points only, their weight is infinite, which the outer rule
        refuses in its turn if it needs them.
        """
        count = max(map(len, self.context.points.values()), default=None)
        reasons = (
            (shape, "the data are too few to determine it"),
            (rate, "the model fits the data perfectly, which leaves no spread to measure"),
        )
        for statistic, reason in reasons:
            everywhere = count is None or len(statistic) < count
            if everywhere and np.any(statistic <= 0):
                raise NoClosedForm(
                    f"'{name}' has a flat prior and {reason}, so the posterior is improper",
                    "Give it a proper prior.",
                )

    def _by_place(self, arrays: NamedValues) -> np.ndarray:
        """Lay out the variables' arrays as (points, places), with 1 elsewhere and at the end."""
        table = np.ones((max(map(len, arrays.values()), default=1), self.statistics.size + 1))
        for name, array in arrays.items():
            table[:, self._places(name)] = flatten(array, self.sites[name].shape)
        return table

    def gamma_variates(self, values: NamedValues) -> np.ndarray:
        """From values of the variables, give by place those powers that have Gamma priors."""
        return self._by_place({x: own.gamma_variate(values[x]) for x, own in self.priors.items()})

    @override
    def marginal(self, site: Site) -> WeightedLaws:
        return [(1.0, self.priors[site.name].law())]

    @override
    def function(self, expression: Variable) -> WeightedLaws:
        """Give the law of `offset + coefficient * x ** power`, for a probability or a rate x."""
        form = Form.of(self.context.evaluate(expression), self.context.layout)
        coefficient, index, power = form.single()
        form.require(coefficient != 0, "is sometimes replaced by a constant")
        a, b = self.statistics.posterior_at(index)
        sign, size = np.sign(coefficient), np.abs(coefficient)
        if np.all(form.layout.has_role(index, BetaPrior, DirichletPrior)):
            plain = (coefficient == 1) & (form.offset == 0)
            flipped = (coefficient == -1) & (form.offset == 1)
            if np.all((power == 1) & (plain | flipped)):
                return [(1.0, Law(stats.beta, np.where(plain, a, b), np.where(plain, b, a)))]
            return [(1.0, Law(beta_power, power, sign, a, b, form.offset, size))]
        own = self.statistics.exponents[index]
        form.require(own != 0, "has no known law here")
        exponent = power / own
        scale = size * b**-exponent
        form.require((scale > 0) & (scale < np.inf), "is raised to too high a power")
        if np.all(sign > 0) and not form.offset.any():
            for named, wanted in ((stats.gamma, 1), (stats.invgamma, -1)):
                if np.all(exponent == wanted):
                    return [(1.0, Law(named, a, 0, scale))]
        return [(1.0, Law(gamma_power, exponent, sign, a, form.offset, scale))]

    @override
    def predictive(self, site: Site) -> WeightedLaws:
        return self._likelihood(site).predictive()

    @override
    def mean_probabilities(self, site: Site) -> np.ndarray:
        arguments = site.arguments(self.context.evaluate)
        return CategoricalLikelihood(site, arguments, self.statistics).mean_probabilities()

    @override
    def draw(self, rng: np.random.Generator, rows: np.ndarray, given: NamedValues) -> NamedValues:
        return {name: prior.draw(rng, rows) for name, prior in self.priors.items()}

    @override
    def log_density(self, values: NamedValues) -> np.ndarray:
        terms = (total(prior.log_density(values[name])) for name, prior in self.priors.items())
        return sum(terms, np.zeros(1))

    @override
    def mode(self) -> tuple[NamedValues, NamedValues]:
        values: dict[str, Any] = {}
        obstacles = {}
        for name, prior in self.priors.items():
            values[name], blocked = prior.mode(self._own(self.statistics.held, name))
            obstacles[name] = flatten(blocked, self.sites[name].shape).max(axis=1, initial=FOUND)
        return values, obstacles

    @override
    def steps(self, marginals: Mapping[str, Marginal]) -> list[Step]:
        steps: list[Step] = []
        for name, prior in self.priors.items():
            mean = marginals[name].mean()
            simple = fraction(float(mean), 10**4) if np.ndim(mean) == 0 else None
            value = f"{simple} = " * bool(simple and simple.denominator > 1) + number(mean)
            steps += prior.steps(name)
            steps.append(
                equation(f"E[{name} | data]", rf"E[{symbol(name)} \mid \text{{data}}]", value)
            )
        return steps
