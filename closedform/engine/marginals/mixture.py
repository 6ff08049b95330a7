"""A marginal as a weighted sum of SciPy distributions. With one term it is a named distribution."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import stats
from scipy.interpolate import CubicHermiteSpline

from closedform.engine import limits
from closedform.engine.blocks.conjugate import WeightedLaws
from closedform.engine.blocks.priors import FLAT, PRIORS
from closedform.engine.marginals.base import Marginal, number
from closedform.engine.marginals.table import by_element, columns
from closedform.errors import NoMode
from closedform.graph.algebra import align
from closedform.graph.families import Law

# By SciPy's name: PyMC's name, and its parameters from SciPy's arguments.
_NAMES: dict[str, tuple[str, Callable[..., tuple[Any, ...]]]] = {
    "beta": ("Beta", lambda a, b: (a, b)),
    "gamma": ("Gamma", lambda shape, _, scale: (shape, 1 / scale)),
    "invgamma": ("InverseGamma", lambda shape, _, scale: (shape, scale)),
    "pareto": ("Pareto", lambda shape, _, least: (shape, least)),
    "norm": ("Normal", lambda mean, sd: (mean, sd)),
    "t": ("StudentT", lambda *arguments: arguments),
    "lognorm": ("LogNormal", lambda sigma, _, scale: (np.log(scale), sigma)),
    "uniform": ("Uniform", lambda low, width: (low, low + width)),
    "halfnorm": ("HalfNormal", lambda _, sigma: (sigma,)),
    "lomax": ("Lomax", lambda shape, _, scale: (shape, scale)),
    "bernoulli": ("Bernoulli", lambda p: (p,)),
    "binom": ("Binomial", lambda n, p: (n, p)),
    "poisson": ("Poisson", lambda mean: (mean,)),
    "betabinom": ("BetaBinomial", lambda n, a, b: (a, b, n)),
    "nbinom": ("NegativeBinomial", lambda n, p: (n * (1 - p) / p, n)),
}
_KINDS = {
    "Beta": "beta",
    "Gamma": "gamma",
    "InverseGamma": "inverse_gamma",
    "Dirichlet": "dirichlet",
}


@dataclass
class Component:
    """Laws of one kind. Arrays have a row for each, and a column for each element or for all."""

    weights: np.ndarray
    law: Law
    # The outer point that each row came from.
    points: np.ndarray

    def select(self, rows: Any = slice(None), elements: Any = None) -> "Component":
        def cut(x: np.ndarray) -> np.ndarray:
            x = x[rows]
            return x if elements is None or x.shape[1] == 1 else x[:, elements]

        return Component(cut(self.weights), self.law.map(cut), self.points[rows])

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.weights > 0, self.weights * values, 0)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.law("stats", moments="mv")
        # SciPy gives a Student t without a mean an infinite one.
        return np.where(np.isinf(mean) & (self.law.distribution is stats.t), np.nan, mean), variance


class Mixture(Marginal):
    def __init__(self, components: list[Component], shape: tuple[int, ...]) -> None:
        self.components, self.shape = components, shape
        self.discrete = components[0].law.discrete
        self.rows = sum(len(component.points) for component in components)
        self.law = components[0].law if self.rows == 1 else None
        if self.law is not None and self.law.distribution.name in _NAMES:
            self.family, translate = _NAMES[self.law.distribution.name]
            parameters = translate(*(x[0] for x in self.law.arguments))
            self.parameters = tuple(self._shaped(x) for x in parameters)
        # Which elements' mean and variance the quadrature could not settle.
        self.unsettled = np.zeros((2, 1), dtype=bool)
        self._distinct: dict[int, list[Component]] = {}

    @classmethod
    def collect(
        cls, chunks: Iterable[tuple[np.ndarray, WeightedLaws]], shape: tuple[int, ...]
    ) -> "Mixture":
        """From the weights of successive outer points, each with its pieces."""
        found: dict[Any, list[list[np.ndarray]]] = {}
        start = held = 0
        for weights, pieces in chunks:
            count = len(weights)
            for share, law in pieces:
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
        with np.errstate(all="ignore"):
            if self.law is not None:
                mean, variance = self.components[0].moments
                return mean[0], variance[0]
            mean = reduce(np.add, (x.weighted(x.moments[0]).sum(axis=0) for x in self.components))
            spreads = [
                x.weighted(x.moments[1] + (x.moments[0] - mean) ** 2) for x in self.components
            ]
            variance = reduce(np.add, (spread.sum(axis=0) for spread in spreads))
            return mean, np.where(variance < (1e-15 * mean) ** 2, 0, variance)

    @property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.raw_moments
        return np.where(self.unsettled[0], np.nan, mean), np.where(
            self.unsettled[1], np.nan, variance
        )

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array([np.inf]), np.array([-np.inf])
        for component in self.components:
            first, last = component.law("support")
            low = np.minimum(low, np.where(component.weights > 0, first, np.inf).min(axis=0))
            high = np.maximum(high, np.where(component.weights > 0, last, -np.inf).max(axis=0))
        return low, high

    @cached_property
    def _body(self) -> list[Component]:
        """Without the lightest rows, which together hold under 1e-12."""
        body = []
        for component in self.components:
            heaviest = component.weights.max(axis=1)
            order = np.argsort(heaviest)
            body.append(component.select(order[heaviest[order].cumsum() > 1e-12]))
        kept = sum(component.weights.sum(axis=0) for component in body)
        return [replace(component, weights=component.weights / kept) for component in body]

    def _distinct_rows(self, element: int) -> list[Component]:
        """One element's laws, with equal ones merged: most labelings share a cluster's members."""
        if element not in self._distinct:
            self._distinct[element] = []
            for component in (x.select(elements=[element]) for x in self._body if len(x.points)):
                keys = np.hstack(component.law.arguments).astype(float)
                order = np.lexsort(keys.T)
                keys = keys[order]
                differs = ~np.isclose(keys[1:], keys[:-1], rtol=1e-13, atol=0).all(axis=1)
                starts = np.flatnonzero(np.append(True, differs))
                merged = component.select(order[starts])
                merged.weights = np.add.reduceat(component.weights[order], starts)
                self._distinct[element].append(merged)
        return self._distinct[element]

    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        if self.rows <= 16 or (self.rows <= 20_000 and len(x) <= 8 * self.size):
            return _average(self.components if self.rows <= 16 else self._body, method, x, element)
        result = np.empty(len(x))
        for chosen, where in by_element(element):
            components = self._distinct_rows(chosen)
            distinct, back = np.unique(x[where], return_inverse=True)
            if (
                method == "cdf"
                and not self.discrete
                and len(distinct) > 400
                and np.isfinite(distinct).all()
            ):
                result[where] = _interpolated_cdf(components, distinct)[back]
            else:
                result[where] = _average(components, method, distinct)[back]
        return result

    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        if self.law is None:
            return super().quantile(q, element)
        return self.components[0].select(elements=element).law("ppf", q[None])[0]

    def mode(self) -> Any:
        """The most probable value; for a Dirichlet, the most probable vector."""
        if self.family in ("Normal", "StudentT"):
            return self.parameters[self.family == "StudentT"]
        if self.family not in _KINDS:
            return super().mode()
        with np.errstate(all="ignore"):
            mode, obstacle = PRIORS[_KINDS[self.family]].mode(
                self.parameters[0], self.parameters[-1]
            )
        if np.any(obstacle):
            why = "flat" if np.max(obstacle) == FLAT else "unbounded at the edge"
            raise NoMode(f"{self} has no interior mode: its density is {why}")
        return mode[()]

    def entropy(self) -> Any:
        if self.law is None or self.discrete:
            return super().entropy()
        return self._shaped(self.law("entropy")[0])

    @property
    def tables(self) -> list[np.ndarray]:
        return [x for own in self.components for x in (own.weights, *own.law.arguments)]

    def take(self, elements: np.ndarray) -> "Mixture":
        flat = elements.ravel()
        components = [x.select(elements=flat) for x in self.components]
        used = [x for x in components if x.weights.any()]
        taken = Mixture(used or components, elements.shape)
        taken.unsettled = self.unsettled[:, flat % self.unsettled.shape[1]]
        return taken

    @property
    def title(self) -> str:
        return super().title if self.rows == 1 else f"A mixture of {self.rows:,} distributions"

    def __repr__(self) -> str:
        if self.shape or not 1 < self.rows <= 4:
            return super().__repr__()
        terms = [x.select([row]) for x in self.components for row in range(len(x.points))]
        return " + ".join(f"{number(x.weights.item())} {Mixture([x], ())}" for x in terms)


def _stacked(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    width = max(x.shape[1] for x in arrays)
    return np.concatenate([np.broadcast_to(x, (len(x), width)) for x in arrays])


def _average(
    components: list[Component], method: str, x: np.ndarray, element: Any = None
) -> np.ndarray:
    result = np.zeros(len(x))
    for component in components:
        step = max(limits.CHUNK // max(len(component.points), 1), 1)
        for start in range(0, len(x), step):
            some = slice(start, start + step)
            chosen = component.select(elements=None if element is None else element[some])
            result[some] += chosen.weighted(chosen.law(method, x[None, some])).sum(axis=0)
    return result


def _interpolated_cdf(components: list[Component], x: np.ndarray) -> np.ndarray:
    """At many sorted x: exact at knots, which are added until a spline through them is too."""
    values, slopes = np.full(len(x), np.nan), np.zeros(len(x))

    def compute(where: np.ndarray) -> None:
        values[where] = _average(components, "cdf", x[where])
        slopes[where] = np.nan_to_num(_average(components, "pdf", x[where]), posinf=0)

    def spline(where: np.ndarray) -> np.ndarray:
        known = ~np.isnan(values)
        return CubicHermiteSpline(x[known], values[known], slopes[known])(x[where])

    knots = np.linspace(0, len(x) - 1, 33).astype(int)
    compute(knots)
    left, right = knots[:-1], knots[1:]
    while (wide := right - left > 1).any():
        left, right = left[wide], right[wide]
        middle = (left + right) // 2
        guess = spline(middle)
        compute(middle)
        off = ~(np.abs(guess - values[middle]) < 1e-7)
        left, right = np.append(left[off], middle[off]), np.append(middle[off], right[off])
    return np.where(np.isnan(values), spline(np.arange(len(x))), values)
