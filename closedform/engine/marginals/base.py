"""The distribution of one variable, with SciPy's methods, element by element."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.integrate import tanhsinh
from scipy.optimize import elementwise

from closedform.engine import limits
from closedform.engine.marginals.intervals import shortest_interval, shortest_run
from closedform.engine.marginals.modes import search_mode
from closedform.engine.notation import number
from closedform.errors import NoClosedForm, NoMode

# A range of whole numbers longer than this is listed only where its probability lies.
_MAX_STATES_LISTED = 10_000
# The probability that such a list may leave out: about what a sum of masses can still resolve.
_UNLISTED = 1e-12
# Masses or heights of a closed form that differ by less than this share are equal but for rounding.
_TIE = 1e-10
# A numerically integrated density is interpolated, and its heights are good to about this share.
_NUMERICAL_TIE = 1e-4


class Marginal(ABC):
    """One variable's distribution. An array's methods work on each element's own marginal.

    Attributes
    ----------
    shape : tuple of int
        The variable's shape. Arguments broadcast against it, as in SciPy.
    discrete : bool
        Whether it has a `pmf`, not a `pdf`.
    error : float
        The error of a numerical integration, as a share of the sd. It is 0 for a closed form.
    sample_size : int or None
        The number of independent draws that the numbers come from, if they do.
    family : str or None
        The distribution's name, if it has one.
    parameters : tuple
        In PyMC's order: Gamma takes a rate, and Normal a standard deviation.
    """

    shape: tuple[int, ...]
    discrete: bool = False
    error: float = 0.0
    sample_size: int | None = None
    family: str | None = None
    parameters: tuple[Any, ...] = ()
    covariance: Callable[[], np.ndarray] | None = None

    @abstractmethod
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        """Compute "cdf", "sf" or "pdf" at each x, for the element whose flat index is beside it.

        "pdf" also stands for the mass of a discrete variable. At an end of the support it is the
        density's limit, which may be infinite.
        """

    @property
    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and the variances of the elements, as two flat arrays."""

    @property
    @abstractmethod
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest values of the elements, as two flat arrays."""

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def exact(self) -> bool:
        """Whether the numbers are computed, in closed form or numerically, and not from draws."""
        return self.sample_size is None

    @property
    def source(self) -> str:
        """Where the numbers come from: "closed form", "numerical" or "draws"."""
        if self.sample_size is not None:
            return "draws"
        return "numerical" if self.error else "closed form"

    def standard_error(self) -> Any:
        """Return how far off each element's mean may be, in the variable's own units.

        That is 0 for a closed form, the error of a numerical integration, or the standard error
        of an average of draws.
        """
        share = math.hypot(self.error, self.sample_size**-0.5 if self.sample_size else 0)
        if not share:
            return self._shaped(np.zeros(1))
        spread = self.std()
        if not np.isfinite(spread).all():
            spread = np.where(np.isfinite(spread), spread, self.ppf(0.75) - self.ppf(0.25))[()]
        return share * spread

    def _shaped(self, flat: np.ndarray) -> Any:
        return np.broadcast_to(flat, self.size).reshape(self.shape).copy()[()]

    def _each(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray], x: ArrayLike) -> Any:
        elements = np.arange(self.size).reshape(self.shape)
        values, elements = np.broadcast_arrays(np.asarray(x, dtype=float), elements)
        with np.errstate(all="ignore"):
            return function(values.ravel(), elements.ravel()).reshape(values.shape)[()]

    def mean(self) -> Any:
        """Return the mean, which is infinite or NaN where it does not exist."""
        return self._shaped(self.moments[0])

    def var(self) -> Any:
        """Return the variance, which is infinite or NaN where it does not exist."""
        return self._shaped(self.moments[1])

    def std(self) -> Any:
        """Return the standard deviation."""
        return np.sqrt(self.var())

    def cov(self) -> np.ndarray:
        """Return the covariance matrix of a Gaussian variable's flattened elements."""
        if self.covariance is None:
            raise NoClosedForm("this has no exact covariance", "Use the posterior's draw().")
        return self.covariance()

    def support(self) -> tuple[Any, Any]:
        """Return the least and the greatest value."""
        return self._shaped(self.ends[0]), self._shaped(self.ends[1])

    def cdf(self, x: ArrayLike) -> Any:
        """Return the probability of a value up to and including x."""
        return self._each(lambda x, element: np.clip(self.at("cdf", x, element), 0, 1), x)

    def sf(self, x: ArrayLike) -> Any:
        """Return the probability of a value above x."""
        return self._each(lambda x, element: np.clip(self.at("sf", x, element), 0, 1), x)

    def pdf(self, x: ArrayLike) -> Any:
        """Return the density of a continuous variable at x."""
        if self.discrete:
            raise TypeError("a discrete variable has no density: use pmf()")
        return self._each(lambda x, element: self.at("pdf", x, element), x)

    def pmf(self, x: ArrayLike) -> Any:
        """Return the probability that a discrete variable equals x."""
        if not self.discrete:
            raise TypeError("a continuous variable has no masses: use pdf()")
        return self._each(lambda x, element: self.at("pdf", x, element), x)

    def logpdf(self, x: ArrayLike) -> Any:
        """Return the natural log of the density at x, or of a discrete variable's probability."""
        return self._each(self._log_at, x)

    def _log_at(self, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        return np.log(self.at("pdf", x, element))

    def ppf(self, q: ArrayLike) -> Any:
        """Return the quantile: the least x with cdf(x) >= q."""
        return self._each(self.quantile, q)

    def median(self) -> Any:
        """Return the quantile at one half."""
        return self.ppf(0.5)

    def interval(self, confidence: float) -> tuple[Any, Any]:
        """Return the equal-tailed interval that holds this much probability."""
        if np.any(np.abs(np.asarray(confidence) - 0.5) > 0.5):
            raise ValueError(f"confidence must lie between 0 and 1, as 0.89 does, not {confidence}")
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def hdi(self, prob: float = 0.94) -> tuple[Any, Any]:
        """Return the highest-density interval: the shortest that holds this much probability.

        Like ArviZ's, it is one interval even where the density has several peaks.
        """
        if not 0 < prob < 1:
            raise ValueError(f"prob must lie between 0 and 1, as 0.94 does, but it is {prob}")
        if not self.discrete:
            return shortest_interval(self, prob)
        ends = [shortest_run(self.take(np.array(i)), prob) for i in range(self.size)]
        low, high = np.reshape(ends, (-1, 2)).T
        return self._shaped(low), self._shaped(high)

    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        """Compute the quantile at each q, for the element whose flat index is beside it."""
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
        """Invert the CDF by Chandrupatla's method, or by bisection among whole numbers."""

        def excess(x: np.ndarray, q: np.ndarray, element: np.ndarray) -> np.ndarray:
            x, q, element = np.broadcast_arrays(x, q, element)
            below = self.at("cdf", x.ravel(), element.ravel().astype(int)).reshape(x.shape)
            if not self.discrete:
                # As a normal score, a bell-shaped CDF is nearly straight, and few steps find q.
                return np.clip(special.ndtri(np.clip(below, 0, 1)), -40, 40) - special.ndtri(q)
            # The small addition lets a step that equals q but for rounding count as reaching it.
            return (below - q) / np.minimum(q, 1 - q) + 1e-12

        # The search starts around a Normal's quantile, and widens until it holds the true one.
        mean, sd = np.where(np.isfinite(mean), mean, 0), np.where(np.isfinite(sd), sd, 1)
        sd = np.maximum(sd, 8 * np.spacing(np.abs(mean)))  # or both ends round to one number
        start = (mean + sd * (special.ndtri(q) + side) for side in (-0.5, 0.5))
        bracket = elementwise.bracket_root(excess, *start, args=(q, element)).bracket
        if not self.discrete:
            found = elementwise.find_root(
                excess, bracket, args=(q, element), tolerances={"fatol": 1e-10}
            )
            return found.x
        low, high = np.floor(bracket[0]), np.floor(bracket[1])
        while np.any(high - low > np.maximum(1, 1e-15 * high)):
            middle = np.floor((low + high) / 2)
            reached = excess(middle, q, element) >= 0
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return high

    def states(self, unlisted: float = _UNLISTED) -> np.ndarray:
        """List a discrete variable's values.

        Of an endless or very long range, the list holds those with all but `unlisted` of the
        probability; `support` gives the true ends.
        """
        if not self.discrete:
            raise TypeError("a continuous variable has no list of states")
        low, high = float(self.ends[0].min()), float(self.ends[1].max())
        if high - low > _MAX_STATES_LISTED:
            # A CDF resolves small values better than values near one.
            low = float(np.min(self.ppf(0.1 * unlisted)))
            high = float(np.max(self.ppf(1 - 0.9 * unlisted)))
        limits.require(high - low, limits.TABLE_ENTRIES, "this variable has {} plausible values")
        return np.arange(int(low), int(high) + 1)

    def mode(self) -> Any:
        """Return the most probable value, or raise `NoMode` where there is no single one."""
        modes = [self.take(np.array(element))._single_mode() for element in range(self.size)]
        return self._shaped(np.array(modes))

    def _single_mode(self) -> Any:
        if self.discrete:
            # The unlisted states together hold less than the median alone, so none can win.
            states = self.states(max(self.pmf(self.median()) / 2, _UNLISTED))
            masses = self.pmf(states)
            best = states[masses >= masses.max() * (1 - max(_TIE, self.error))]
            if len(best) > 1:
                raise NoMode(f"there is no single mode: {number(best)} are equally probable")
            return best[0]
        if self.var() == 0:
            return self.mean()
        tolerance = max(_NUMERICAL_TIE, self.error) if self.error else _TIE
        return search_mode(self, self._mode_candidates(), tolerance)

    def _mode_candidates(self) -> np.ndarray:
        """Return the places from which a scalar's mode is sought: a fine grid of quantiles."""
        return self.ppf(special.ndtr(np.linspace(-5.5, 5.5, 221)))

    def entropy(self) -> Any:
        """Return each element's entropy in nats, as SciPy does; `cf.entropy` gives bits.

        A continuous variable that takes one value with positive probability has minus infinity.
        """
        beside = (slice(None),) + (None,) * len(self.shape)
        if self.discrete:
            return special.entr(self.pmf(self.states()[beside])).sum(axis=0)
        entropies = [
            self.take(np.array(element))._differential_entropy() for element in range(self.size)
        ]
        return self._shaped(np.array(entropies))

    def _differential_entropy(self) -> float:
        """Integrate -p log p for a scalar by the tanh-sinh rule."""
        # Quantiles put the cells where the density is, however it is shaped.
        edges = self.ppf(special.ndtr(np.linspace(-6.5, 6.5, 40)))
        cells = tanhsinh(
            lambda x: special.entr(self.pdf(x)), edges[:-1], edges[1:], atol=1e-9, maxlevel=6
        )
        return cells.integral.sum()

    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """List the values at which a continuous scalar has mass of its own, and those masses."""
        return np.zeros(0), np.zeros(0)

    @property
    def tables(self) -> list[np.ndarray]:
        """The arrays that define the distribution, with a column for each element or one for all.

        Elements whose columns are equal have the same distribution.
        """
        return [np.arange(self.size)[None]]

    def take(self, elements: np.ndarray) -> "Marginal":
        """Return the marginal of the elements with these flat indices, in the indices' shape."""
        return Rescaled(self, elements, np.ones(elements.shape), np.zeros(elements.shape))

    def __getitem__(self, index: Any) -> "Marginal":
        return self.take(np.asarray(np.arange(self.size).reshape(self.shape)[index]))

    def _no_arithmetic(self, other: object) -> NoReturn:
        raise TypeError(
            "marginals do not know how they depend on each other. Use the model's own variables, "
            "as in post[b - a] or post.probability(b > a)."
        )

    __lt__ = __le__ = __gt__ = __ge__ = __add__ = __sub__ = __mul__ = __truediv__ = _no_arithmetic

    def __repr__(self) -> str:
        if self.family is not None:
            written = [number(each) for each in self.parameters]
            if self.family in ("Normal", "StudentT"):
                # Their last two parameters are a centre and a scale.
                written[-2] = number(self.parameters[-2], spread=self.parameters[-1])
            return f"{self.family}({', '.join(written)})"
        error, spread = self.standard_error(), self.std()
        mean, sd = _moment("mean", self.mean(), error, spread), _moment("sd", spread, error)
        text = f"{self.title}, with {mean} and {sd}"
        if self.sample_size is not None:
            return f"{text} (standard error {np.max(error, initial=0):.1g})"
        return text + self._numerical_remark

    @property
    def _numerical_remark(self) -> str:
        return f" (numerical, error about {self.error:.0e} sd)" if self.error else ""

    @property
    def title(self) -> str:
        """The words that open the marginal's text, where it has no name."""
        if self.sample_size is None:
            return "A distribution"
        return f"An estimate from {self.sample_size:,} independent draws"


def _moment(name: str, value: Any, error: Any, spread: Any = np.inf) -> str:
    if np.size(value) and np.all(np.isnan(value)):
        return f"no {name} that can be given"
    if np.size(value) and np.all(np.isinf(value)):
        return f"an infinite {name}"
    return f"{name} {number(value, error, spread)}"


class Rescaled(Marginal):
    """The marginal of `offset + slope * original[elements]`.

    An element of slope zero is a known number. The slopes of a discrete variable are 0 or 1.
    """

    def __init__(
        self, original: Marginal, elements: np.ndarray, slope: np.ndarray, offset: np.ndarray
    ) -> None:
        self.original, self.shape = original, elements.shape
        self.elements, self.slope, self.offset = elements.ravel(), slope.ravel(), offset.ravel()
        self.discrete = original.discrete
        self.error, self.sample_size = original.error, original.sample_size

    @override
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        slope, offset = self.slope[element], self.offset[element]
        known = {"cdf": x >= offset, "sf": x < offset, "pdf": x == offset}[method]
        result = np.where(known, np.inf if method == "pdf" and not self.discrete else 1.0, 0.0)
        opposite = {"cdf": "sf", "sf": "cdf", "pdf": "pdf"}[method]
        for name, chosen in ((method, slope > 0), (opposite, slope < 0)):
            if chosen.any():
                inner = ((x - offset) / slope)[chosen]
                result[chosen] = self.original.at(name, inner, self.elements[element[chosen]])
        return result / np.where(slope == 0, 1, np.abs(slope)) if method == "pdf" else result

    def _mapped(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        picked = np.broadcast_to(values, self.original.size)[self.elements]
        return np.where(self.slope == 0, 0, picked) * self.slope**power

    @override
    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        slope, result = self.slope[element], self.offset[element].astype(float)
        live = slope != 0
        turned = np.where(slope < 0, 1 - q, q)[live]
        result[live] += slope[live] * self.original.quantile(turned, self.elements[element[live]])
        return result

    @cached_property
    @override
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.original.moments
        return self.offset + self._mapped(mean), self._mapped(variance, 2)

    @cached_property
    @override
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = (self.offset + self._mapped(end) for end in self.original.ends)
        return np.minimum(first, second), np.maximum(first, second)

    @override
    def take(self, elements: np.ndarray) -> "Rescaled":
        chosen = (x[elements] for x in (self.elements, self.slope, self.offset))
        return Rescaled(self.original, *map(np.asarray, chosen))

    def _original_element(self) -> Marginal | None:
        """Return a scalar's marginal before rescaling, if that has methods of its own."""
        element = self.original.take(self.elements.reshape(()))
        return None if isinstance(element, Rescaled) else element

    @override
    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        if self.slope[0] == 0:
            return self.offset, np.ones(1)
        element = self._original_element()
        places, masses = super().atoms() if element is None else element.atoms()
        return self.offset + self.slope * places, masses

    def _single_mode(self) -> Any:
        if self.slope[0] == 0:
            return self.offset[0]
        element = self._original_element()
        if element is None:
            return super()._single_mode()
        return self.offset[0] + self.slope[0] * element.mode()

    def _differential_entropy(self) -> float:
        if self.slope[0] == 0:
            return -np.inf
        element = self._original_element()
        if element is None:
            return super()._differential_entropy()
        return element.entropy() + np.log(abs(self.slope[0]))
