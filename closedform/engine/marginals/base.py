"""The distribution of one variable, with SciPy's methods, element by element."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.integrate import tanhsinh
from scipy.optimize import elementwise, minimize_scalar

from closedform.engine import limits
from closedform.errors import NoClosedForm, NoMode


def number(value: ArrayLike) -> str:
    """A number or an array, to six digits and on one line."""
    value = np.asarray(value, dtype=float)
    if value.ndim:
        shown = [number(x) for x in value[: 3 if len(value) > 8 else None]]
        return f"[{', '.join(shown + ['...', number(value[-1])] * (len(value) > 8))}]"
    whole = abs(value) < 1e15 and abs(value - np.round(value)) <= 1e-13 * abs(value)
    return f"{np.round(value) + 0:.0f}" if whole else f"{value:.6g}"


class Marginal(ABC):
    """One variable's distribution. An array's methods work on each element's own marginal.

    Attributes
    ----------
    shape : tuple of int
        The variable's shape. Arguments broadcast against it, as in SciPy.
    discrete : bool
        Whether it has a `pmf`, not a `pdf`.
    exact : bool
        False where the numbers come from independent draws of the exact posterior.
    family : str or None
        The distribution's name, if it has one.
    parameters : tuple
        In PyMC's order: Gamma takes a rate, and Normal a standard deviation.
    """

    shape: tuple[int, ...]
    discrete: bool = False
    exact: bool = True
    family: str | None = None
    parameters: tuple[Any, ...] = ()
    covariance: Callable[[], np.ndarray] | None = None

    @abstractmethod
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        """`cdf`, `sf` or `pdf` (also for masses) at each x, for the flat element beside it."""

    @property
    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each flat element's mean and variance."""

    @property
    @abstractmethod
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each flat element's support."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _shaped(self, flat: np.ndarray) -> Any:
        return np.broadcast_to(flat, self.size).reshape(self.shape).copy()[()]

    def _each(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray], x: ArrayLike) -> Any:
        elements = np.arange(self.size).reshape(self.shape)
        values, elements = np.broadcast_arrays(np.asarray(x, dtype=float), elements)
        with np.errstate(all="ignore"):
            return function(values.ravel(), elements.ravel()).reshape(values.shape)[()]

    def mean(self) -> Any:
        """The mean; infinite or NaN where it does not exist."""
        return self._shaped(self.moments[0])

    def var(self) -> Any:
        """The variance; infinite or NaN where it does not exist."""
        return self._shaped(self.moments[1])

    def std(self) -> Any:
        """The standard deviation."""
        return np.sqrt(self.var())

    def cov(self) -> np.ndarray:
        """The covariance matrix of a Gaussian variable's flattened elements."""
        if self.covariance is None:
            raise NoClosedForm("this has no exact covariance", "Use the posterior's draw().")
        return self.covariance()

    def support(self) -> tuple[Any, Any]:
        """The least and the greatest value."""
        return self._shaped(self.ends[0]), self._shaped(self.ends[1])

    def cdf(self, x: ArrayLike) -> Any:
        """P(X <= x)."""
        return self._each(lambda x, element: np.clip(self.at("cdf", x, element), 0, 1), x)

    def sf(self, x: ArrayLike) -> Any:
        """P(X > x)."""
        return self._each(lambda x, element: np.clip(self.at("sf", x, element), 0, 1), x)

    def pdf(self, x: ArrayLike) -> Any:
        """The density of a continuous variable."""
        if self.discrete:
            raise TypeError("a discrete variable has no density: use pmf()")
        return self._each(lambda x, element: self.at("pdf", x, element), x)

    def pmf(self, x: ArrayLike) -> Any:
        """P(X = x) for a discrete variable."""
        if not self.discrete:
            raise TypeError("a continuous variable has no masses: use pdf()")
        return self._each(lambda x, element: self.at("pdf", x, element), x)

    def ppf(self, q: ArrayLike) -> Any:
        """The quantile: the least x with cdf(x) >= q."""
        return self._each(self.quantile, q)

    def median(self) -> Any:
        """The quantile at one half."""
        return self.ppf(0.5)

    def interval(self, confidence: float) -> tuple[Any, Any]:
        """The equal-tailed interval that holds this much probability."""
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        low, high = (np.broadcast_to(end, self.size)[element] for end in self.ends)
        mean, variance = (np.broadcast_to(x, self.size)[element] for x in self.moments)
        result = np.where(q == 0, low, np.where(q == 1, high, np.nan))
        result = np.where((variance == 0) & (q >= 0) & (q <= 1), mean, result)
        todo = (q > 0) & (q < 1) & (variance != 0)
        if todo.any():
            known = [x[todo] for x in (q, element, mean, np.sqrt(variance))]
            result[todo] = self._search(*known)
        return result

    def _search(self, q: np.ndarray, element: np.ndarray, mean: Any, sd: Any) -> np.ndarray:
        def excess(x: np.ndarray, q: np.ndarray, element: np.ndarray) -> np.ndarray:
            x, q, element = np.broadcast_arrays(x, q, element)
            below = self.at("cdf", x.ravel(), element.ravel().astype(int)).reshape(x.shape)
            return (below - q) / np.minimum(q, 1 - q) + 1e-12 * self.discrete

        # Cantelli's inequality brackets the quantile wherever the variance exists.
        mean, sd = np.where(np.isfinite(mean), mean, 0), np.where(np.isfinite(sd), sd, 1)
        start = mean - 1.001 * sd * np.sqrt((1 - q) / q), mean + 1.001 * sd * np.sqrt(q / (1 - q))
        bracket = elementwise.bracket_root(excess, *start, args=(q, element)).bracket
        if not self.discrete:
            found = elementwise.find_root(
                excess, bracket, args=(q, element), tolerances={"fatol": 1e-9}
            )
            return found.x
        low, high = np.floor(bracket[0]), np.floor(bracket[1])
        while np.any(high - low > np.maximum(1, 1e-15 * high)):
            middle = np.floor((low + high) / 2)
            reached = excess(middle, q, element) >= 0
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return high

    def states(self) -> np.ndarray:
        """A discrete variable's values; where they are endless, those with all but 1e-12."""
        if not self.discrete:
            raise TypeError("a continuous variable has no list of states")
        low, high = float(self.ends[0].min()), float(self.ends[1].max())
        if high - low > 10_000:
            low, high = float(np.min(self.ppf(1e-13))), float(np.max(self.ppf(1 - 9e-13)))
        limits.require(high - low, limits.TABLE_ENTRIES, "this variable has {} plausible values")
        return np.arange(int(low), int(high) + 1)

    def mode(self) -> Any:
        """The most probable value. Raises `NoMode` where there is no single one."""
        modes = [self.take(np.array(element))._single_mode() for element in range(self.size)]
        return self._shaped(np.array(modes))

    def _single_mode(self) -> Any:
        if self.discrete:
            states = self.states()
            masses = self.pmf(states)
            best = states[masses >= masses.max() * (1 - 1e-10)]
            if len(best) > 1:
                raise NoMode(f"there is no single mode: {number(best)} are equally probable")
            return best[0]
        if self.var() == 0:
            return self.mean()
        x = self.ppf(special.ndtr(np.linspace(-5.5, 5.5, 221)))
        density = self.pdf(x)
        if np.ptp(density) <= 1e-6 * density.max() < np.inf:
            raise NoMode("there is no mode: the density is flat")
        for end, inward, bound in zip((0, -1), (10, -11), self.support(), strict=True):
            if density[end] >= density.max() * (1 - 1e-7):
                if not density[end] < 1.01 * density[inward]:
                    raise NoMode(f"there is no mode: the density is unbounded at {number(bound)}")
                return bound
        inner = density[1:-1]
        tops = 1 + np.flatnonzero((inner >= density[:-2]) & (inner > density[2:]))
        peaks = sorted(self._peak(x[top - 1], x[top + 1]) for top in tops)
        if len(peaks) > 1 and peaks[-2][0] > peaks[-1][0] * (1 - 1e-6):
            where = number(sorted([peaks[-2][1], peaks[-1][1]]))
            raise NoMode(f"there is no single mode: the density is equally high at {where}")
        return peaks[-1][1]

    def _peak(self, low: float, high: float) -> tuple[float, float]:
        found = minimize_scalar(
            lambda share: -self.pdf(low + share * (high - low)),
            bounds=(0, 1),
            options={"xatol": 1e-8},
        )
        return -found.fun, low + found.x * (high - low)

    def entropy(self) -> Any:
        """Each element's entropy in nats, as in SciPy; `cf.entropy` gives bits."""
        beside = (slice(None),) + (None,) * len(self.shape)
        if self.discrete:
            return special.entr(self.pmf(self.states()[beside])).sum(axis=0)
        entropies = [self.take(np.array(element))._spread_out() for element in range(self.size)]
        return self._shaped(np.array(entropies))

    def _spread_out(self) -> float:
        # Quantiles put the cells where the density is, however it is shaped.
        edges = self.ppf(special.ndtr(np.linspace(-6.5, 6.5, 40)))
        cells = tanhsinh(
            lambda x: special.entr(self.pdf(x)), edges[:-1], edges[1:], atol=1e-9, maxlevel=6
        )
        return cells.integral.sum()

    @property
    def tables(self) -> list[np.ndarray]:
        """Arrays with a column for each element (or one for all) that define the distribution."""
        return [np.arange(self.size)[None]]

    def take(self, elements: np.ndarray) -> "Marginal":
        """The marginal of these flat elements, in their array's shape."""
        return Rescaled(self, elements, np.ones(elements.shape), np.zeros(elements.shape))

    def __getitem__(self, index: Any) -> "Marginal":
        return self.take(np.asarray(np.arange(self.size).reshape(self.shape)[index]))

    def __repr__(self) -> str:
        if self.family is not None:
            return f"{self.family}({', '.join(map(number, self.parameters))})"
        return f"{self.title}, with mean {number(self.mean())} and sd {number(self.std())}"

    @property
    def title(self) -> str:
        return "A distribution" if self.exact else "An estimate from independent draws"


class Rescaled(Marginal):
    """`offset + slope * source[elements]`; an element of slope zero is a known number."""

    def __init__(
        self, source: Marginal, elements: np.ndarray, slope: np.ndarray, offset: np.ndarray
    ) -> None:
        self.source, self.shape = source, elements.shape
        self.elements, self.slope, self.offset = elements.ravel(), slope.ravel(), offset.ravel()
        self.discrete, self.exact = source.discrete, source.exact

    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        slope, offset = self.slope[element], self.offset[element]
        known = {"cdf": x >= offset, "sf": x < offset, "pdf": x == offset}[method]
        result = np.where(known, np.inf if method == "pdf" and not self.discrete else 1.0, 0.0)
        opposite = {"cdf": "sf", "sf": "cdf", "pdf": "pdf"}[method]
        for name, chosen in ((method, slope > 0), (opposite, slope < 0)):
            if chosen.any():
                inner = ((x - offset) / slope)[chosen]
                result[chosen] = self.source.at(name, inner, self.elements[element[chosen]])
        return result / np.where(slope == 0, 1, np.abs(slope)) if method == "pdf" else result

    def _mapped(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        picked = np.broadcast_to(values, self.source.size)[self.elements]
        return np.where(self.slope == 0, 0, picked) * self.slope**power

    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        slope, result = self.slope[element], self.offset[element].astype(float)
        live = slope != 0
        turned = np.where(slope < 0, 1 - q, q)[live]
        result[live] += slope[live] * self.source.quantile(turned, self.elements[element[live]])
        return result

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.source.moments
        return self.offset + self._mapped(mean), self._mapped(variance, 2)

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = (self.offset + self._mapped(end) for end in self.source.ends)
        return np.minimum(first, second), np.maximum(first, second)
