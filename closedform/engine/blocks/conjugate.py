"""Applies the conjugate pairs to whole arrays, at every outer point."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import xlog1py, xlogy

from closedform.engine.blocks.priors import PRIORS, SPELLINGS, Prior
from closedform.engine.pairs import PAIRS, Pair
from closedform.graph.algebra import align, flatten, gather, join, scatter, total
from closedform.graph.description import Site
from closedform.graph.families import Law, log_multinomial_coefficient
from closedform.graph.forms import Form, Space
from closedform.graph.symbolic import NotConjugate

# A marginal at each outer point: laws, each with its share of every element.
type WeightedLaws = list[tuple[Any, Law]]


@dataclass
class Update:
    """One variable's prior and posterior, as (a, b), and the statistics between them."""

    prior: Prior
    before: tuple[np.ndarray, np.ndarray]
    statistics: tuple[np.ndarray, np.ndarray]
    after: tuple[np.ndarray, np.ndarray]


def blame(forms: list[Any], how: str) -> NotConjugate:
    return NotConjugate([name for x in forms if isinstance(x, Form) for name in x.names()], how)


def kinds_at(space: Space, index: np.ndarray, *kinds: str) -> np.ndarray:
    wanted = np.array([kind in kinds for kind in space.kinds])
    return np.full(index.shape, True) if wanted.all() else wanted[space.owner(index)]


def is_rate(space: Space, index: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Whether x[index] ** power has a Gamma prior."""
    gamma, inverse = kinds_at(space, index, "gamma"), kinds_at(space, index, "inverse_gamma")
    return (gamma & (np.abs(power - 1) < 1e-12)) | (inverse & (np.abs(power + 1) < 1e-12))


def as_rate(form: Form, power: float, site: Site) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read form ** power as factor ** power * g, with g of Gamma prior: factor, index, used."""
    factor, index, exponent = form.monomial()
    live = exponent != 0
    matches = is_rate(form.space, index, exponent * power) & (factor > 0)
    form.require(matches | ~live, f"has a prior that is not conjugate to '{site.name}'")
    return factor, index, live


def as_probability(form: Form, site: Site, *kinds: str) -> tuple[np.ndarray, ...]:
    """Read each element as x, as 1 - x of a Beta, or as a number: index, is x, is 1 - x."""
    coefficient, index, power = form.single()
    plain = (coefficient == 1) & (form.offset == 0) & kinds_at(form.space, index, *kinds)
    flipped = (coefficient == -1) & (form.offset == 1) & kinds_at(form.space, index, "beta")
    matches = (plain | flipped) & (power == 1)
    form.require(matches | (coefficient == 0), f"is not conjugate to '{site.name}' as it is used")
    return index, plain, flipped


class ConjugateBlock:
    """Collects the statistics of every element that has a prior in `PRIORS`."""

    def __init__(self, space: Space, *, flat: bool) -> None:
        self.space, self.flat = space, flat
        self.first: np.ndarray = np.zeros((1, space.size))
        self.second: np.ndarray = np.zeros((1, space.size))
        self.constant: np.ndarray = np.zeros(1)
        self.priors: dict[str, tuple[Site, Prior, np.ndarray, np.ndarray]] = {}
        self.updates: dict[str, Update] = {}

    def add_prior(self, site: Site, arguments: list[Any]) -> None:
        if any(isinstance(x, Form) for x in arguments):
            raise blame(arguments, f"sets the prior of the unknown '{site.name}'")
        kind, spelling = SPELLINGS[site.family.name]
        numbers = PRIORS[kind].flat if self.flat else spelling(*arguments)
        a, b = (align(np.atleast_1d(x).astype(float), len(site.shape)) for x in numbers)
        a, b = (np.broadcast_to(x, (len(x), *site.shape)) for x in (a, b))
        self.priors[site.name] = site, PRIORS[kind], a, b

    def add_statistics(self, index: np.ndarray, first: Any, second: Any, heat: float) -> None:
        self.first = self.first + heat * scatter(index, first, self.space.size)
        self.second = self.second + heat * scatter(index, second, self.space.size)

    def add_likelihood(self, site: Site, y: np.ndarray, arguments: list[Any], heat: float) -> None:
        name = site.family.name
        if name in ("Categorical", "Multinomial"):
            constant = self._add_counts(site, y, arguments, heat)
        elif name == "Uniform":
            constant = self._add_maximum(site, y, arguments, heat)
        else:
            constant = self._add_pair(site, y, arguments, heat)
        self.constant = self.constant + heat * constant

    def _add_pair(self, site: Site, y: np.ndarray, arguments: list[Any], heat: float) -> np.ndarray:
        pair, form, others = _pair_for(site, arguments)
        y, repeats = site.tallied(y, arguments)
        shape = np.broadcast_shapes(y.shape[1:], *(x.shape[1:] for x in arguments))
        first, second, constant = (
            np.broadcast_to(x, np.broadcast_shapes(np.shape(x), (1, *shape)))
            for statistic in pair.statistics(y, *others)
            for x in [statistic * repeats if np.ndim(repeats) else statistic]
        )
        if pair.prior == "Beta":
            index, plain, flipped = as_probability(form, site, "beta")
            if not np.all(plain | flipped):
                known = xlogy(first, form.offset) + xlog1py(second, -form.offset)
                known = np.where((form.offset >= 0) & (form.offset <= 1), known, -np.inf)
                constant = constant + np.where(plain | flipped, 0, known)
            if not np.all(plain):
                first, second = first * plain + second * flipped, second * plain + first * flipped
        else:
            factor, index, live = as_rate(form, pair.power, site)
            if np.any(factor != 1) or not live.all():
                rate = factor**pair.power
                second = second * rate
                known = xlogy(first, rate)
                if not live.all():
                    known, first, second = known - second * ~live, first * live, second * live
                constant = constant + np.where((factor >= 0) & (rate < np.inf), known, -np.inf)
        self.add_statistics(index, first, second, heat)
        assert site.family.law is not None
        others.insert(pair.position, np.array(0.5))
        low, high = site.family.law(*others)("support")
        return np.where(total(~((y >= low) & (y <= high))), -np.inf, total(constant))

    def _add_counts(self, site: Site, y: np.ndarray, arguments: list[Any], heat: float) -> Any:
        form = self._probability_rows(site, arguments)
        index, plain, flipped = as_probability(form, site, "beta", "dirichlet")
        known = np.where(plain | flipped, 1, form.offset)
        if site.family.name == "Multinomial":
            counts = np.broadcast_arrays(y, form.offset[:1])[0]
            constant = total(log_multinomial_coefficient(counts, arguments[0]))
        else:
            inside = (y >= 0) & (y < form.shape[-1])
            chosen = np.where(inside, y, 0).astype(int)[..., None]
            index, plain, flipped, known = (
                np.take_along_axis(np.broadcast_arrays(x, form.offset[:1])[0], chosen, -1)
                for x in (index, plain, flipped, known)
            )
            counts, constant = np.ones(1), np.where(total(~inside), -np.inf, 0)
        self.add_statistics(index, counts * plain, counts * flipped, heat)
        return constant + total(xlogy(counts, known))

    def _probability_rows(self, site: Site, arguments: list[Any]) -> Form:
        """The probabilities, if each row sums to one whatever the unknowns are."""
        form = arguments[-1]
        if any(isinstance(x, Form) for x in arguments[:-1]):
            raise blame(arguments[:-1], f"sets the number of trials of '{site.name}'")
        as_probability(form, site, "beta", "dirichlet")
        # A linear identity that holds at a generic point holds everywhere.
        generic = np.random.default_rng(0).uniform(0.2, 0.4, (1, self.space.size))
        for name, (other, prior, _, _) in self.priors.items():
            if prior is PRIORS["dirichlet"]:
                rows = generic[0, self.space.stretch(name)].reshape(-1, other.shape[-1])
                rows /= rows.sum(axis=-1, keepdims=True)
        tolerance = np.where((form.coefficient != 0).any(axis=(-2, -1)), 1e-10, 1e-5)
        sums = form.at(generic).sum(axis=-1)
        form.require(
            np.abs(sums - 1) < tolerance, f"gives '{site.name}' a part of a probability row"
        )
        return form

    def _add_maximum(self, site: Site, y: np.ndarray, arguments: list[Any], heat: float) -> Any:
        factor, index = _upper_end(site, arguments)
        index, ratio = np.broadcast_arrays(index, y / factor)
        self.first = self.first + scatter(index, np.full(index.shape, heat), self.space.size)
        largest = np.zeros((len(index), self.space.size))
        np.maximum.at(largest, (align(np.arange(len(index)), index.ndim - 1), index), ratio)
        self.second = np.maximum(
            self.second, largest, where=largest > 0, out=self.second + 0 * largest
        )
        return np.where(total(y < 0), -np.inf, -total(np.log(factor), ratio.shape[1:]))

    def solve(self) -> np.ndarray:
        """Update every prior, and return this block's share of the log evidence."""
        result = self.constant
        for name, (site, prior, a, b) in self.priors.items():
            first, second = (
                x[:, self.space.stretch(name)].reshape(len(x), *site.shape)
                for x in (self.first, self.second)
            )
            new_a, new_b, ratio = prior.update(a, b, first, second)
            self.updates[name] = Update(prior, (a, b), (first, second), (new_a, new_b))
            result = np.where(total((a <= 0) | (b <= 0)), -np.inf, result + total(ratio))
        return np.where(self.constant == -np.inf, -np.inf, result)

    @cached_property
    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior's a and b by position in the space; 1 for what lies in another block."""
        columns: list[list[np.ndarray]] = [[], []]
        for name, size in zip(self.space.names, np.diff(self.space.starts), strict=True):
            for side, column in enumerate(columns):
                if name in self.updates:
                    column.append(
                        flatten(self.updates[name].after[side], self.priors[name][0].shape)
                    )
                else:
                    column.append(np.ones((1, size)))
        a, b = (join([*column, np.ones((1, 1))], 1) for column in columns)
        return a, b

    def at(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return gather(self.table[0], index), gather(self.table[1], index)

    def own_law(self, name: str) -> Law:
        update = self.updates[name]
        if update.prior.family.law is None:
            return Law(stats.beta, *update.after)
        return update.prior.family.law(*update.prior.parameters(*update.after))

    def marginal(self, form: Form) -> WeightedLaws:
        """A probability or its complement, or a power of a rate."""
        coefficient, index, power = form.single()
        form.require(coefficient != 0, "is sometimes replaced by a constant")
        a, b = self.at(index)
        plain = (coefficient == 1) & (form.offset == 0)
        flipped = (coefficient == -1) & (form.offset == 1)
        if np.all(
            kinds_at(self.space, index, "beta", "dirichlet") & (power == 1) & (plain | flipped)
        ):
            return [(1.0, Law(stats.beta, np.where(plain, a, b), np.where(plain, b, a)))]
        exponent = np.where(kinds_at(self.space, index, "gamma"), power, -power)
        rate = kinds_at(self.space, index, "gamma", "inverse_gamma") & (coefficient > 0)
        # SciPy's generalised Gamma reports moments even where they do not exist.
        form.require(rate & (form.offset == 0) & (a + 2 * exponent > 0), "has no known law here")
        scale = coefficient * b**-exponent
        if np.all(np.abs(exponent) == 1) and np.ptp(exponent) == 0:
            return [
                (1.0, Law(stats.gamma if exponent.flat[0] > 0 else stats.invgamma, a, 0, scale))
            ]
        return [(1.0, Law(stats.gengamma, a, 1 / exponent, 0, scale))]

    def predictive(self, site: Site, arguments: list[Any]) -> WeightedLaws:
        if site.family.name == "Uniform":
            factor, index = _upper_end(site, arguments)
            a, b = self.at(index)
            below, above = Law(stats.uniform, 0, factor * b), Law(stats.pareto, a, 0, factor * b)
            return [(a / (a + 1), below), (1 / (a + 1), above)]
        if site.family.name == "Multinomial":
            form = self._probability_rows(site, arguments)
            pair, others = (
                next(p for p in PAIRS if p.likelihood == "Binomial"),
                [arguments[0][..., None]],
            )
        else:
            pair, form, others = _pair_for(site, arguments)
        form.require(pair.predictive is not None, f"has no known predictive for '{site.name}'")
        assert pair.predictive is not None
        if pair.prior == "Beta":
            kinds = ("beta", "dirichlet") if site.family.value_ndim else ("beta",)
            index, plain, flipped = as_probability(form, site, *kinds)
            a, b = self.at(index)
            a, b, live = np.where(flipped, b, a), np.where(flipped, a, b), plain | flipped
        else:
            factor, index, live = as_rate(form, pair.power, site)
            a, b = self.at(index)
            b = b / np.where(live, factor, 1) ** pair.power
        pieces: WeightedLaws = [(1.0 * live, pair.predictive(a, b, *others))]
        form.require(~np.isnan(pieces[0][1]("support")[0]), "has no predictive that SciPy knows")
        if not live.all():
            others.insert(pair.position, np.where(live, 0.5, form.offset))
            known = site.family.law or (lambda *x: Law(stats.binom, *x))
            pieces.append((1.0 * ~live, known(*others)))
        return pieces

    def mean_probabilities(self, site: Site, arguments: list[Any]) -> np.ndarray:
        a, b = self.table
        return self._probability_rows(site, arguments).at(a / (a + b))


def _pair_for(site: Site, arguments: list[Any]) -> tuple[Pair, Form, list[np.ndarray]]:
    unknown = [position for position, x in enumerate(arguments) if isinstance(x, Form)]
    rows = [pair for pair in PAIRS if pair.likelihood == site.family.name]
    for pair in rows:
        if unknown == [pair.position]:
            others = [x for x in arguments if not isinstance(x, Form)]
            return pair, arguments[pair.position], others
    served = {pair.position for pair in rows}
    culprits = [arguments[position] for position in unknown if position not in served]
    raise blame(culprits or arguments, f"has a prior that is not conjugate to '{site.name}'")


def _upper_end(site: Site, arguments: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """For Uniform(0, factor * x[index]) with a Pareto prior on x: factor and index."""
    low, form = arguments
    if isinstance(low, Form) or np.any(low != 0):
        raise blame(arguments, f"sets an end of '{site.name}', which does not start at zero")
    factor, index, power = form.monomial()
    matches = kinds_at(form.space, index, "pareto") & (power == 1) & (factor > 0)
    form.require(matches, f"has a prior that is not conjugate to '{site.name}'")
    return factor, index
