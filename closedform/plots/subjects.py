"""What a panel is about."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from closedform.plots.likelihood import Likelihood


@dataclass(frozen=True)
class Subject:
    """All that is known of one variable or element. `draws` has the axes (chain, draw, *shape)."""

    name: str
    labels: list[str]
    shape: tuple[int, ...]
    discrete: bool
    draws: np.ndarray | None = None
    exact: Any = None
    prior: Any = None
    claims: dict[tuple[int, ...], Any] = field(default_factory=dict)
    # The elements of which only the mean is claimed.
    claimed_means: dict[tuple[int, ...], float] = field(default_factory=dict)
    # Values below this have underflowed, and are left out of view.
    floor: float = -np.inf

    def element(self, position: int) -> "Subject":
        """The subject of the element at this flat position."""
        if not self.shape:
            return self
        index: Any = tuple(map(int, np.unravel_index(position, self.shape)))
        return Subject(
            self.labels[position],
            [self.labels[position]],
            (),
            self.discrete,
            None if self.draws is None else self.draws[(..., *index)],
            None if self.exact is None else self.exact[index],
            None if self.prior is None else self.prior[index],
            {(): self.claims[index]} if index in self.claims else {},
            {(): self.claimed_means[index]} if index in self.claimed_means else {},
        )

    @cached_property
    def likelihood(self) -> Likelihood | None:
        """A continuous scalar's likelihood, if there is one to draw."""
        if self.prior is None or self.exact is None or not self.exact.exact or not self.exact.std():
            return None
        likelihood = Likelihood(self.exact, self.prior)
        return likelihood if likelihood.is_known else None

    def legible(self) -> "Subject":
        """A continuous scalar as it is, or its logarithm if it is a spike at zero."""
        if self.exact is not None and self.exact.exact:
            least, middle, high = self.exact.ppf(np.array([0, 0.5, 0.95]))
        elif self.draws is not None and self.exact is None:
            least, middle, high = np.quantile(self.draws.astype(float), [0, 0.5, 0.95])
        else:
            return self
        if not (least >= 0 and 0 < middle < high / 1000):
            return self
        return replace(
            self,
            name=f"log10({self.name})",
            draws=None if self.draws is None else np.log10(np.maximum(self.draws, _SMALLEST)),
            exact=self.exact and _Logarithm(self.exact),
            prior=self.prior and _Logarithm(self.prior),
            claims={index: _Logarithm(claim) for index, claim in self.claims.items()},
            claimed_means={i: np.log10(x) for i, x in self.claimed_means.items() if x > 0},
            floor=np.log10(_SMALLEST) + 1,
        )


# Draws that underflowed to zero are drawn here, just out of view.
_SMALLEST = np.float64(1e-300)


class _Logarithm:
    """The distribution of log10(x), as far as a plot needs it."""

    exact = True

    def __init__(self, source: Any) -> None:
        self.source, self.discrete, self.std = source, source.discrete, source.std
        self.error = source.error

    def pdf(self, x: np.ndarray) -> np.ndarray:
        return self.source.pdf(10**x) * 10**x * np.log(10)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self.source.logpdf(10**x) + x * np.log(10) + np.log(np.log(10))

    def ppf(self, probability: np.ndarray) -> np.ndarray:
        return np.log10(np.maximum(self.source.ppf(probability), _SMALLEST))

    def support(self) -> np.ndarray:
        return np.log10(np.maximum(self.source.support(), _SMALLEST))
