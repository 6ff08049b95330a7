"""The conjugate priors. Each describes every element of a variable by two numbers, (a, b).

The likelihood reaches a prior as two statistics for each element, `first` and `second`, which
`engine/pairs.py` defines.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, override

import numpy as np
from scipy import special, stats

from closedform.engine.blocks.base import at_rows, spread_out
from closedform.engine.marginals.distributions import gamma_logarithm
from closedform.engine.marginals.modes import beta_mode, dirichlet_mode, obstacle
from closedform.engine.notation import Formula, Step, number, symbol
from closedform.graph.algebra import log_rising
from closedform.graph.families import BY_NAME
from closedform.graph.law import Law


class Prior(ABC):
    """One variable's conjugate prior and, after `update`, its posterior (`a`, `b`).

    Attributes
    ----------
    family : str
        The distribution's name in the worked steps.
    flat : tuple
        The (a, b) that make the density constant.
    exponent : float or ndarray
        The power of the variable that has a Gamma(a, b) distribution, or 0 if none has.
    kernel : tuple of str
        The likelihood as a function of the variable, as text and in LaTeX.
    added : str
        What the update adds, in words.
    """

    family: ClassVar[str]
    flat: ClassVar[tuple[float, float]]
    kernel: ClassVar[tuple[str, str]]
    added: ClassVar[str]
    exponent: Any = 0.0

    def __init__(self, a: np.ndarray, b: np.ndarray) -> None:
        self.before = self.a, self.b = a, b

    def update(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Apply the statistics, and return the log of the likelihood's mean under the prior."""
        self.statistics = first, second
        self.a, self.b, log_mean = self._updated(*self.before, first, second)
        return log_mean

    @abstractmethod
    def _updated(self, a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
        """Return the posterior's a and b, and the log of its normaliser over the prior's."""

    def invalid(self) -> np.ndarray:
        """Mark the elements whose prior has parameters that PyMC rules out."""
        return (self.before[0] <= 0) | (self.before[1] <= 0)

    @abstractmethod
    def law(self) -> Law:
        """Return the posterior of each element."""

    @abstractmethod
    def mode(self, extra: Any) -> tuple[Any, Any]:
        """Return the posterior's mode and its obstacle, with `extra` added to `a`."""

    def draw(self, rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
        """Draw from the posterior at each of the outer points `rows`."""
        law = self.law().map(lambda x: at_rows(x, rows))
        return law("rvs", size=(len(rows), *self.a.shape[1:]), random_state=rng)

    def log_density(self, value: np.ndarray) -> np.ndarray:
        """Return the posterior's log density, for each element or row."""
        return self.law()("logpdf", value)

    def gamma_variate(self, value: np.ndarray) -> np.ndarray:
        """Turn a value into that of its power with a Gamma distribution; 1 if there is none."""
        return value**self.exponent

    @staticmethod
    def widen(draws: np.ndarray) -> np.ndarray:
        """Move draws further into the tails, without leaving the support."""
        return draws

    def steps(self, name: str) -> list[Step]:
        """Write out the update with the model's own numbers."""
        return self._update_steps(name, symbol(name))

    def _sums(self, before: list[str], statistics: list[str]) -> list[str]:
        return [f"{a} + {b}" for a, b in zip(before, statistics, strict=True)]

    def _shown(self, pair: tuple[np.ndarray, np.ndarray]) -> list[str]:
        return [number(x[0]) for x in pair]

    def _update_steps(self, name: str, x: str) -> list[Step]:
        before, statistics, after = map(
            self._shown, (self.before, self.statistics, (self.a, self.b))
        )
        stages = [f"({', '.join(x)})" for x in (before, self._sums(before, statistics), after)]
        text = [self.family + stage for stage in stages]
        latex = [rf"\mathrm{{{self.family}}}{stage}" for stage in stages]
        kernel = self.kernel[0].format(*statistics, x=name), self.kernel[1].format(*statistics, x=x)
        return [
            f"The prior of {name}, and the likelihood as a function of it:",
            Formula(f"{name} ~ {text[0]}", rf"{x} \sim {latex[0]}"),
            Formula(
                f"P(data | {name}) is proportional to {kernel[0]}",
                rf"P(\text{{data}} \mid {x}) \propto {kernel[1]}",
            ),
            f"Their product is {self.family} again. The update adds {self.added}:",
            Formula(
                f"{name} | data ~ {text[1]} = {text[2]}",
                rf"{x} \mid \text{{data}} \sim {latex[1]} = {latex[2]}",
            ),
        ]


class BetaPrior(Prior):
    """Beta(a, b), on a probability."""

    family, flat = "Beta", (1, 1)
    kernel = "{x}^{0} (1 - {x})^{1}", "{x}^{{{0}}} (1 - {x})^{{{1}}}"
    added = "the successes and the failures"

    def _updated(self, a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
        ratio = log_rising(a, first) + log_rising(b, second) - log_rising(a + b, first + second)
        return a + first, b + second, ratio

    @override
    def law(self) -> Law:
        return Law(stats.beta, self.a, self.b)

    @override
    def mode(self, extra: Any) -> tuple[Any, Any]:
        return beta_mode(self.a, self.b)

    @staticmethod
    @override
    def widen(draws: np.ndarray) -> np.ndarray:
        # Past a logit of about 36, a probability rounds to 1.
        return special.expit(spread_out(special.logit(draws), 30))


class DirichletPrior(Prior):
    """Dirichlet(a), on rows of probabilities. The posterior's b is the rest of each row's sum."""

    family, flat = "Dirichlet", (1, 1)
    kernel = "product of {x}[k]^n[k], n = {0}", r"\prod_k {x}_k^{{n_k}}, \quad n = {0}"
    added = "the counts"

    def _updated(self, a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
        whole = log_rising(a.sum(axis=-1), first.sum(axis=-1))
        new = a + first
        return new, new.sum(axis=-1, keepdims=True) - new, log_rising(a, first).sum(axis=-1) - whole

    @override
    def law(self) -> Law:
        return Law(stats.beta, self.a, self.b)

    @override
    def mode(self, extra: Any) -> tuple[Any, Any]:
        return dirichlet_mode(self.a)

    @override
    def draw(self, rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
        a = at_rows(self.a, rows)
        return BY_NAME["Dirichlet"].sample(rng, a.shape, a)

    @override
    def log_density(self, value: np.ndarray) -> np.ndarray:
        return BY_NAME["Dirichlet"].log_density(value, self.a)

    def _shown(self, pair: tuple[np.ndarray, np.ndarray]) -> list[str]:
        return super()._shown(pair)[:1]


class GammaPrior(Prior):
    """Gamma with shape a and rate b, on a rate or a precision."""

    family, flat, exponent = "Gamma", (1, 0), 1.0
    kernel = "{x}^{0} exp(-{1} {x})", r"{x}^{{{0}}} e^{{-{1} \, {x}}}"
    added = "the two exponents to its shape and rate"

    def _updated(self, a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
        ratio = log_rising(a, first) - a * np.log1p(second / b) - special.xlogy(first, b + second)
        return a + first, b + second, ratio

    @override
    def law(self) -> Law:
        return Law(stats.gamma, self.a, 0, 1 / self.b)

    @override
    def mode(self, extra: Any) -> tuple[Any, Any]:
        a, b = self.a + extra, self.b
        blocked = obstacle((a < 1) | ((b == 0) & (a > 1)), b == 0)
        return np.where(blocked, 1, (a - 1) / b), blocked

    @staticmethod
    @override
    def widen(draws: np.ndarray) -> np.ndarray:
        # Within exp(60), the powers that models take of a scale do not overflow.
        return np.exp(spread_out(np.log(draws), 60))


class InverseGammaPrior(GammaPrior):
    """InverseGamma with shape a and scale b, on a variance or a scale."""

    family, flat, exponent = "InverseGamma", (-1, 0), -1.0
    kernel = "{x}^-{0} exp(-{1} / {x})", r"{x}^{{-{0}}} e^{{-{1} / {x}}}"
    added = "the two exponents to its shape and scale"

    @override
    def law(self) -> Law:
        return Law(stats.invgamma, self.a, 0, self.b)

    @override
    def mode(self, extra: Any) -> tuple[Any, Any]:
        a = self.a + extra
        return _decreasing_mode(self.b / (a + 1), a, self.b)


class LogFlatPrior(Prior):
    """A flat prior on a logarithm, the usual reference prior for a scale or a rate.

    For any k, g = exp(k * variable) then has the improper density 1 / g, which is Gamma(0, 0).
    The first likelihood that uses an element settles its k, which is kept as `exponent`.
    """

    family, flat, exponent = "Gamma", (0, 0), np.nan
    kernel, added = GammaPrior.kernel, GammaPrior.added

    def _updated(self, a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
        integral = special.gammaln(first) - first * np.log(second) - np.log(np.abs(self.exponent))
        return first, second, np.where((first <= 0) | (second <= 0), np.inf, integral)

    @override
    def invalid(self) -> np.ndarray:
        return np.zeros(1, dtype=bool)

    @override
    def law(self) -> Law:
        return Law(gamma_logarithm, 1 / self.exponent, self.a, -np.log(self.b) / self.exponent)

    @override
    def mode(self, extra: Any) -> tuple[Any, Any]:
        a, b = self.a + extra, self.b
        blocked = obstacle((a > 0) != (b > 0), (a <= 0) & (b <= 0))
        return np.where(blocked, 0, np.log(a / b) / self.exponent), blocked

    @override
    def gamma_variate(self, value: np.ndarray) -> np.ndarray:
        return np.exp(self.exponent * value)

    @staticmethod
    @override
    def widen(draws: np.ndarray) -> np.ndarray:
        return spread_out(draws, 60)

    @override
    def steps(self, name: str) -> list[Step]:
        g = "h" if name == "g" else "g"
        return [
            f"A flat prior on {name} gives {g} = exp({number(np.max(self.exponent))} {name}) the "
            f"improper density 1 / {g}, which is a Gamma with both parameters zero.",
            *self._update_steps(g, g),
        ]


class ParetoPrior(Prior):
    """Pareto with shape a and least value b, on the upper end of a Uniform."""

    family, flat = "Pareto", (-1, 0)
    kernel = "{x}^-{0} for {x} >= {1}", r"{x}^{{-{0}}} \text{{ for }} {x} \ge {1}"
    added = "the number of observations, and keeps the larger bound"

    def _updated(self, a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
        least = np.maximum(b, second)
        ratio = np.log(a / (a + first)) + a * np.log(b / least) - first * np.log(least)
        return a + first, least, ratio

    @override
    def law(self) -> Law:
        return Law(stats.pareto, self.a, 0, self.b)

    @override
    def mode(self, extra: Any) -> tuple[Any, Any]:
        return _decreasing_mode(self.b, self.a, self.b)

    def _sums(self, before: list[str], statistics: list[str]) -> list[str]:
        return [f"{before[0]} + {statistics[0]}", f"max({before[1]}, {statistics[1]})"]


def _decreasing_mode(mode: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Add the obstacle for a density with the factor x ** -(a + 1), which b keeps from zero."""
    blocked = obstacle((b == 0) & (a > -1), a <= -1)
    return np.where(blocked, 1, mode), blocked


# PyMC's families that are one of these priors, with (a, b) from the parameters in the graph.
SPELLINGS: dict[str, tuple[type[Prior], Callable[..., tuple[Any, Any]]]] = {
    "Beta": (BetaPrior, lambda a, b: (a, b)),
    "Uniform": (BetaPrior, lambda low, high: (1, 1)),  # only between 0 and 1
    "Dirichlet": (DirichletPrior, lambda a: (a, a)),
    "Gamma": (GammaPrior, lambda shape, scale: (shape, 1 / scale)),
    "Exponential": (GammaPrior, lambda scale: (1, 1 / scale)),
    "InverseGamma": (InverseGammaPrior, lambda shape, scale: (shape, scale)),
    "Pareto": (ParetoPrior, lambda shape, least: (shape, least)),
    "Flat": (LogFlatPrior, lambda: (0, 0)),
}
