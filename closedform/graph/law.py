"""A SciPy distribution together with its arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

# A longer list of states than this is cut where this much probability is left on either side.
MOST_STATES_LISTED, UNLISTED_MASS = 20, 1e-13
MOST_STATES_SHOWN = 8


class Law:
    """A SciPy distribution with its arguments: like a frozen one, but a hundred times cheaper.

    The arguments are in SciPy's order: the shape parameters, then `loc`, then `scale`. Calling it
    runs any of SciPy's methods by name, as in ``law("logpdf", x)``.
    """

    def __init__(self, distribution: Any, *arguments: Any) -> None:
        self.distribution = distribution
        self.arguments = [np.asarray(argument) for argument in arguments]
        self.discrete = isinstance(distribution, stats.rv_discrete)

    def __call__(self, method: str, *x: Any, **options: Any) -> Any:
        """Run SciPy's method of this name; for a discrete distribution "pdf" means "pmf"."""
        if self.discrete:
            method = method.replace("pdf", "pmf")
            # SciPy's hypergeometric gives NaN between the whole numbers.
            x = tuple(map(np.floor, x)) if method in ("cdf", "sf") else x
        return getattr(self.distribution, method)(*x, *self.arguments, **options)

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Law":
        """Reshape or index the arguments that are arrays."""
        return Law(self.distribution, *(function(x) if x.ndim else x for x in self.arguments))

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments under SciPy's names, with the defaults of `loc` and `scale` filled in."""
        shapes = (self.distribution.shapes or "").replace(",", " ").split()
        defaults = {"loc": 0} if self.discrete else {"loc": 0, "scale": 1}
        named = dict.fromkeys(shapes) | defaults
        return named | {name: x[()] for name, x in zip(named, self.arguments, strict=False)}

    def changed(self, **parameters: Any) -> "Law":
        """The same distribution with some of its `parameters` replaced."""
        return Law(self.distribution, *(self.parameters | parameters).values())

    def mean(self) -> Any:
        """The mean, which is infinite or NaN where it does not exist."""
        return self("mean")

    def std(self) -> Any:
        """The standard deviation, which is infinite or NaN where it does not exist."""
        return self("std")

    def support(self) -> tuple[Any, Any]:
        """The least and the greatest value; both are NaN if the arguments are invalid."""
        return self("support")

    def cdf(self, x: Any) -> Any:
        """The probability of a value of at most x."""
        return self("cdf", x)

    def ppf(self, probability: Any) -> Any:
        """The quantile: the least value at which the CDF reaches this probability."""
        return self("ppf", probability)

    def pdf(self, x: Any) -> Any:
        """The density of a continuous distribution at x."""
        return self("pdf", x)

    def pmf(self, x: Any) -> Any:
        """The probability that a discrete distribution gives to x."""
        return self("pmf", x)

    def states(self) -> np.ndarray:
        """The values of one discrete scalar, without the far ends of a long list."""
        if hasattr(self.distribution, "xk"):
            return self.distribution.xk + self.parameters["loc"]
        low, high = self.support()
        if not high - low < MOST_STATES_LISTED:
            low, high = self.ppf([UNLISTED_MASS, 1 - UNLISTED_MASS])
        return np.arange(low, high + 1)

    def __str__(self) -> str:
        """One scalar's distribution as it is written in Python, such as ``beta(5, 9)``."""
        if hasattr(self.distribution, "xk"):
            masses = zip(self.states(), self.distribution.pk, strict=True)
            pairs = [f"{state:g}: {mass:.6g}" for state, mass in masses]
            rest = ["..."] if len(pairs) > MOST_STATES_SHOWN else []
            return "{" + ", ".join(pairs[:MOST_STATES_SHOWN] + rest) + "}"
        unsaid = {"loc": 0, "scale": 1} if self.distribution.shapes else {}
        arguments = [
            f"{name}={figure(value)}" if name in ("loc", "scale") else figure(value)
            for name, value in self.parameters.items()
            if np.any(unsaid.get(name) != value)
        ]
        return f"{self.distribution.name}({', '.join(arguments)})"


# A mixture of laws, each with its weight. A weight is a number, or broadcasts as an argument does.
type WeightedLaws = list[tuple[Any, Law]]


def figure(value: Any) -> str:
    """A parameter with enough digits to show a difference that matters, also in a large one."""
    if np.ndim(value):
        return str(value)
    return f"{round(float(value), 5):.15g}" if abs(value) > 100 else f"{value:.8g}"
