"""The continuous outer scalars, each stretched to the whole real line."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from scipy import special

from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Description, Site


@dataclass(frozen=True)
class Axis:
    """One element x between `low` and `high`, by a coordinate u: x itself, a log or a logit."""

    site: Site
    element: int
    low: float
    high: float

    @property
    def ends(self) -> int:
        return int(np.isfinite(self.low)) + int(np.isfinite(self.high))

    def value(self, u: np.ndarray) -> np.ndarray:
        if self.ends == 2:
            step = (self.high - self.low) * special.expit(-np.abs(u))
            return np.where(u < 0, self.low + step, self.high - step)
        if self.ends == 1:
            return self.low + np.exp(u) if np.isfinite(self.low) else self.high - np.exp(-u)
        return u

    def coordinate(self, x: np.ndarray) -> Any:
        if not self.ends:
            return x
        above = np.log(np.maximum(x - self.low, 0)) if np.isfinite(self.low) else 0
        return above - (np.log(np.maximum(self.high - x, 0)) if np.isfinite(self.high) else 0)

    def log_slope(self, u: np.ndarray) -> np.ndarray:
        """log dx/du."""
        if self.ends == 2:
            return np.log(self.high - self.low) + special.log_expit(u) + special.log_expit(-u)
        return np.zeros(u.shape) if not self.ends else u if np.isfinite(self.low) else -u

    def log_volume(self, u: np.ndarray) -> np.ndarray:
        """As `log_slope`, and for a Dirichlet also how much the later shares shrink."""
        if self.site.family.name != "Dirichlet":
            return self.log_slope(u)
        later = self.site.shape[-1] - 2 - self.element % self.site.shape[-1]
        return self.log_slope(u) + later * np.log1p(-self.value(u))

    def resolves(self, u: np.ndarray) -> np.ndarray:
        """Whether floating point can still tell x from the ends."""
        x = self.value(u)
        return (x - self.low > 1e-300) & (self.high - x > 1e-300) & (np.abs(x) < 1e100)


def scalars(site: Site) -> float:
    """How many axes the site takes; infinite if it cannot be laid out on axes."""
    if site.family.name == "Dirichlet":
        return site.size - site.size // site.shape[-1]
    return np.inf if site.family.name == "Wishart" else site.size


def axes_of(site: Site, description: Description) -> list[Axis]:
    ends = []
    for bound, widest in zip(site.bounds, (-np.inf, np.inf), strict=True):
        if isinstance(bound, Variable):
            moves = description.parents([bound])
            bound = np.array([widest]) if moves else description.evaluator()(bound)
        ends.append(flatten(np.atleast_1d(bound).astype(float), site.shape)[0])
    if np.isnan(ends).any():
        raise NoClosedForm(f"'{site.name}' does not have a plain density on an interval")
    if site.family.name == "Dirichlet":
        side = site.shape[-1]
        return [Axis(site, i, 0.0, 1.0) for i in range(site.size) if (i + 1) % side]
    return [Axis(site, i, ends[0][i], ends[1][i]) for i in range(site.size)]


def values_at(axes: list[Axis], x: np.ndarray, lead: int) -> NamedValues:
    """By name, from a column of values for each axis.

    A Dirichlet's axes are the shares of what is left of a stick, from its element `lead` on.
    """
    values = {}
    for site in dict.fromkeys(axis.site for axis in axes):
        own = x[:, [axis.site is site for axis in axes]]
        if site.family.name == "Dirichlet":
            shares = own.reshape(len(x), -1, site.shape[-1] - 1)
            left = np.insert(np.cumprod(1 - shares, axis=-1), 0, 1, axis=-1)
            own = np.roll(left * np.insert(shares, shares.shape[-1], 1, axis=-1), lead, axis=-1)
        values[site.name] = own.reshape(len(x), *site.shape)
    return values


def to_values(axes: list[Axis], u: np.ndarray) -> np.ndarray:
    x = np.empty(u.shape)
    for column, axis in enumerate(axes):
        x[:, column] = axis.value(u[:, column])
    return x
