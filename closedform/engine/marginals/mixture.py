"""A marginal as a weighted sum of SciPy distributions. With one term it is a named distribution."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, override

import numpy as np
from scipy import special

from closedform.engine import limits
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.components import Component, interpolated_cdf, weighted_sum
from closedform.engine.marginals.modes import UNBOUNDED, dirichlet_mode, law_mode, require_mode
from closedform.engine.marginals.table import by_element, columns
from closedform.engine.notation import number
from closedform.graph.algebra import align
from closedform.graph.law import Law, WeightedLaws
from closedform.graph.point_mass import point_mass

# The lightest laws, with this much weight together, are left out of a probability at first...
_LIGHT = 1e-12
# ...and put back where the result is this close to 0 or 1, which keeps eight digits everywhere.
_TAIL = 1e-4
# With no more laws than this, nothing is gained by leaving any out or merging any.
_FEW_LAWS = 16
# With no more than this, a few points are summed over sooner than equal laws are found.
_SEVERAL_LAWS = 20_000
# A CDF is interpolated only at more points than a spline needs knots...
_MANY_POINTS = 400
# ...and where summing would take more evaluations of a law than this, about a tenth of a second.
_MANY_EVALUATIONS = 500_000
# The search for a mode starts at the modes of this many laws: those that rise highest.
_TALLEST = 200
# Below this log, a number is near to underflowing and loses digits.
_LEAST_LOG = -700

# By SciPy's name: PyMC's name, and its parameters from SciPy's arguments.
_NAMES: dict[str, tuple[str, Callable[..., tuple[Any, ...]]]] = {
    "beta": ("Beta", lambda a, b, *_: (a, b)),
    "gamma": ("Gamma", lambda shape, _, scale: (shape, 1 / scale)),
    "invgamma": ("InverseGamma", lambda shape, _, scale: (shape, scale)),
    "pareto": ("Pareto", lambda shape, _, least: (shape, least)),
    "norm": ("Normal", lambda mean, sd: (mean, sd)),
    "t": ("StudentT", lambda *arguments: arguments),
    "lognorm": ("LogNormal", lambda sigma, _, scale: (np.log(scale), sigma)),
    "uniform": ("Uniform", lambda low, width: (low, low + width)),
    "halfnorm": ("HalfNormal", lambda _, sigma: (sigma,)),
    "lomax": ("Lomax", lambda shape, _, scale: (shape, scale)),
    "bernoulli": ("Bernoulli", lambda p, *_: (p,)),
    "binom": ("Binomial", lambda n, p, *_: (n, p)),
    "poisson": ("Poisson", lambda mean, *_: (mean,)),
    "betabinom": ("BetaBinomial", lambda n, a, b, *_: (a, b, n)),
    "nbinom": ("NegativeBinomial", lambda n, p, *_: (n * (1 - p) / p, n)),
}


class Mixture(Marginal):
    """A weighted sum of SciPy's distributions.

    Attributes
    ----------
    rows : int
        The number of laws in the sum.
    law : Law or None
        The law itself, if there is only one.
    unsettled : ndarray
        Two rows, which mark the elements whose mean and whose variance a numerical integration
        could not settle. Those moments are given as NaN.
    """

    def __init__(self, components: list[Component], shape: tuple[int, ...]) -> None:
        self.components, self.shape = components, shape
        self.discrete = components[0].law.discrete
        self.rows = sum(len(component.points) for component in components)
        self.law = components[0].law if self.rows == 1 else None
        if self.law is not None and self.law.distribution.name in _NAMES:
            self.family, translate = _NAMES[self.law.distribution.name]
            parameters = translate(*(x[0] for x in self.law.arguments))
            self.parameters = tuple(self._shaped(x) for x in parameters)
        self.unsettled = np.zeros((2, 1), dtype=bool)
        self._merged: dict[tuple[int, bool], list[Component]] = {}

    @classmethod
    def collect(
        cls, chunks: Iterable[tuple[np.ndarray, WeightedLaws]], shape: tuple[int, ...]
    ) -> "Mixture":
        """Build the mixture from successive chunks of outer points: their weights, and laws."""
        found: dict[Any, list[list[np.ndarray]]] = {}
        start = held = 0
        for weights, laws in chunks:
            count = len(weights)
            for share, law in laws:
                arrays = [align(weights, len(shape)) * share, *law.arguments]
                arrays = [columns(align(np.atleast_1d(x), len(shape)), shape) for x in arrays]
                arrays = [np.broadcast_to(x, (count, x.shape[1])) for x in arrays]
                arrays.append(np.arange(start, start + count)[:, None])
                found.setdefault(law.distribution, []).append(arrays)
                held += max(x.size for x in arrays)
            limits.require(held, limits.TABLE_ENTRIES, "this marginal needs over {} numbers")
            start += count
        components = []
        for distribution, parts in found.items():
            weights, *arguments, points = map(_stacked, zip(*parts, strict=True))
            component = Component(weights, Law(distribution, *arguments), points[:, 0])
            if not (possible := weights.max(axis=1, initial=0) > 0).all():
                component = component.select(possible)
            if len(component.points) > 1 and all(
                np.all(x == x[:1]) for x in component.law.arguments
            ):
                merged = component.select(slice(1))
                component = Component(
                    component.weights.sum(axis=0)[None], merged.law, merged.points
                )
            components += [component] if len(component.points) else []
        return cls(components, shape)

    @cached_property
    def raw_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances of the sum as it stands, whether settled or not."""
        with np.errstate(all="ignore"):
            if self.law is not None:
                mean, variance = self.components[0].moments
                return mean[0], variance[0]
            mean = reduce(np.add, (x.weighted(x.moments[0]).sum(axis=0) for x in self.components))
            spreads = [
                x.weighted(x.moments[1] + (x.moments[0] - mean) ** 2) for x in self.components
            ]
            variance = reduce(np.add, (spread.sum(axis=0) for spread in spreads))
            # With an infinite mean the spreads are NaN; a spread below rounding is none at all.
            variance = np.where(np.isinf(mean), np.inf, variance)
            return mean, np.where(variance < (1e-15 * mean) ** 2, 0, variance)

    @property
    @override
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.raw_moments
        no_mean, no_variance = self.unsettled
        # A law with an infinite moment gives the sum one, however rough the weights are.
        mean = np.where(no_mean & np.isfinite(mean), np.nan, mean)
        return mean, np.where(no_variance & np.isfinite(variance), np.nan, variance)

    @cached_property
    @override
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array([np.inf]), np.array([-np.inf])
        for component in self.components:
            first, last = component.law("support")
            low = np.minimum(low, np.where(component.weights > 0, first, np.inf).min(axis=0))
            high = np.maximum(high, np.where(component.weights > 0, last, -np.inf).max(axis=0))
        return low, high

    @cached_property
    def _heavy(self) -> list[Component]:
        """The laws without the lightest ones."""
        heavy = []
        for component in self.components:
            heaviest = component.weights.max(axis=1)
            order = np.argsort(heaviest)
            heavy.append(component.select(order[heaviest[order].cumsum() > _LIGHT]))
        kept = sum(component.weights.sum(axis=0) for component in heavy)
        return [replace(x, weights=x.weights / kept) for x in heavy if len(x.points)]

    @override
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        if self.rows <= _FEW_LAWS:
            return weighted_sum(self.components, method, x, element)
        if method == "pdf" and not self.discrete:
            # A light law can be narrow enough to dominate a density, though never a probability.
            return self._sum(method, x, element, whole=True)
        result = self._sum(method, x, element, whole=False)
        again = (result < _TAIL) | (result > 1 - _LIGHT / _TAIL)
        if again.any():
            result[again] = self._sum(method, x[again], element[again], whole=True)
        return result

    def _log_at(self, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = super()._log_at(x, element)
        # Only where the density has underflowed is the slower sum of logs needed.
        for i in np.flatnonzero(result < _LEAST_LOG):
            chosen = (own.select(elements=[element[i]]) for own in self.components)
            terms = [(np.log(own.weights) + own.law("logpdf", x[i])).ravel() for own in chosen]
            result[i] = special.logsumexp(np.concatenate(terms))
        return result

    def _sum(self, method: str, x: np.ndarray, element: np.ndarray, *, whole: bool) -> np.ndarray:
        """Sum over all the laws if `whole`, and else over the heavy ones."""
        components = self.components if whole else self._heavy
        if self.rows <= _SEVERAL_LAWS and len(x) <= 8 * self.size:
            return weighted_sum(components, method, x, element)
        result = np.empty(len(x))
        for chosen, where in by_element(element):
            if (chosen, whole) not in self._merged:
                own = [component.select(elements=[chosen]).merged() for component in components]
                self._merged[chosen, whole] = own
            laws = self._merged[chosen, whole]
            distinct, back = np.unique(x[where], return_inverse=True)
            work = len(distinct) * sum(len(component.points) for component in laws)
            costly = len(distinct) > _MANY_POINTS and work > _MANY_EVALUATIONS
            smooth = not self.discrete and not self._has_atoms and np.isfinite(distinct).all()
            if method == "cdf" and costly and smooth and not whole:
                result[where] = interpolated_cdf(laws, distinct)[back]
            else:
                result[where] = weighted_sum(laws, method, distinct)[back]
        return result

    @property
    def _has_atoms(self) -> bool:
        """Whether some element of a continuous variable takes one value with positive mass."""
        return any(x.law.distribution.name == point_mass.name for x in self.components)

    @override
    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        for component in self.components:
            if component.law.distribution.name == point_mass.name:
                places, which = np.unique(component.moments[0].ravel(), return_inverse=True)
                return places, np.bincount(which, component.weights.ravel())
        return super().atoms()

    @override
    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        if self.law is None:
            return super().quantile(q, element)
        return self.components[0].select(elements=element).law("ppf", q[None])[0]

    @override
    def mode(self) -> Any:
        found = None if self.law is None else law_mode(self.law)
        if found is None:
            return super().mode()
        require_mode(found[1], self)
        return self._shaped(found[0][0])

    def _single_mode(self) -> Any:
        if self.law is not None and law_mode(self.law) is not None:
            return self.mode()
        return super()._single_mode()

    def _mode_candidates(self) -> np.ndarray:
        """Add the laws' own modes to the grid, so that no narrow law falls between its points."""
        places, heights = [], []
        for component in self.components:
            found = law_mode(component.law)
            if found is not None:
                unbounded = (found[1] == UNBOUNDED) & (component.weights > 0)
                require_mode(UNBOUNDED * unbounded, "the mixture")
            own = component.law("median") if found is None else found[0]
            with np.errstate(all="ignore"):
                heights.append(component.weighted(component.law("pdf", own)).ravel())
            places.append(own.ravel())
        tallest = np.argsort(-np.concatenate(heights))[:_TALLEST]
        return np.append(super()._mode_candidates(), np.concatenate(places)[tallest])

    @override
    def entropy(self) -> Any:
        if self.law is None or self.discrete:
            return super().entropy()
        return self._shaped(self.law("entropy")[0])

    def _differential_entropy(self) -> float:
        if self._has_atoms:
            return -np.inf
        return super()._differential_entropy() if self.law is None else self.entropy()

    @property
    @override
    def tables(self) -> list[np.ndarray]:
        return [x for own in self.components for x in (own.weights, *own.law.arguments)]

    @override
    def take(self, elements: np.ndarray) -> "Mixture":
        flat = elements.ravel()
        components = [x.select(elements=flat) for x in self.components]
        used = [x for x in components if x.weights.any()]
        taken = Mixture(used or components, elements.shape)
        taken.unsettled = self.unsettled[:, flat % self.unsettled.shape[1]]
        taken.error = self.error
        return taken

    @property
    @override
    def title(self) -> str:
        return super().title if self.rows == 1 else f"A mixture of {self.rows:,} distributions"

    def __repr__(self) -> str:
        if self.shape or self.error or not 1 < self.rows <= 4:
            return super().__repr__()
        terms = [x.select([row]) for x in self.components for row in range(len(x.points))]
        return " + ".join(f"{number(x.weights.item())} {Mixture([x], ())}" for x in terms)


class DirichletMarginal(Mixture):
    """A Dirichlet distribution, made from the Beta laws of its elements."""

    def __init__(self, elements: Mixture) -> None:
        super().__init__(elements.components, elements.shape)
        self.family, self.parameters = "Dirichlet", self.parameters[:1]

    def mode(self) -> Any:
        """Return the most probable vector, or raise `NoMode` where there is no single one."""
        with np.errstate(all="ignore"):
            mode, blocked = dirichlet_mode(self.parameters[0])
        require_mode(blocked, self)
        return mode


def _stacked(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    width = max(x.shape[1] for x in arrays)
    return np.concatenate([np.broadcast_to(x, (len(x), width)) for x in arrays])
