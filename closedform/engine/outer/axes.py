"""The continuous outer scalars, each with a coordinate that runs over the whole real line.

Throughout this package, x is a scalar's own value and u is its coordinate. An array of either has
a row for each point and a column for each axis.
"""

from dataclasses import dataclass

import numpy as np
from pytensor.graph.basic import Variable
from scipy import special

from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Description, Site

# Nearer to an end than this, floating point loses digits.
_SMALLEST_DISTANCE = 1e-300
# Up to this size, a value's square and cube do not overflow.
_LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class Axis:
    """One element x of an unknown, between `low` and `high`.

    Its coordinate u is x itself if the range has no end, the log of the distance from the end if
    it has one, and a logit if it has two. In every case u grows with x.
    """

    site: Site
    element: int
    low: float
    high: float

    @property
    def ends(self) -> int:
        """The number of finite ends."""
        return int(np.isfinite(self.low)) + int(np.isfinite(self.high))

    def value(self, u: np.ndarray) -> np.ndarray:
        """Turn coordinates into values."""
        if self.ends == 2:
            # Measured from the nearer end, which keeps the digits there.
            distance = (self.high - self.low) * special.expit(-np.abs(u))
            return np.where(u < 0, self.low + distance, self.high - distance)
        if self.ends == 1:
            return self.low + np.exp(u) if np.isfinite(self.low) else self.high - np.exp(-u)
        return u

    def coordinate(self, x: np.ndarray) -> np.ndarray:
        """Turn values into coordinates, which are infinite at the ends and beyond them."""
        if not self.ends:
            return x
        u = np.zeros(np.shape(x))
        if np.isfinite(self.low):
            u = u + np.log(np.maximum(x - self.low, 0))
        if np.isfinite(self.high):
            u = u - np.log(np.maximum(self.high - x, 0))
        return u

    def log_slope(self, u: np.ndarray) -> np.ndarray:
        """Give the log of dx/du."""
        if self.ends == 2:
            return np.log(self.high - self.low) + special.log_expit(u) + special.log_expit(-u)
        if self.ends == 1:
            return u if np.isfinite(self.low) else -u
        return np.zeros(u.shape)

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Tell whether values are inside the range, as far as floating point can show."""
        clear = (x - self.low > _SMALLEST_DISTANCE) & (self.high - x > _SMALLEST_DISTANCE)
        return clear & (np.abs(x) < _LARGEST_VALUE)


def is_simplex(site: Site) -> bool:
    """Tell whether the site's rows sum to one.

    Such a row of K elements has K - 1 axes, by stick breaking: each is the share that one element
    takes of what the earlier elements have left.
    """
    return site.family.name == "Dirichlet"


def scalars(site: Site) -> float:
    """Count the axes that the site takes. The count is infinite if it cannot be put on axes."""
    if is_simplex(site):
        return site.size - site.size // site.shape[-1]
    return np.inf if site.family.name == "Wishart" else site.size


def axes_of(site: Site, description: Description) -> list[Axis]:
    """List the site's axes. An end that moves with another unknown is left open."""
    if is_simplex(site):
        return [Axis(site, i, 0.0, 1.0) for i in range(site.size) if (i + 1) % site.shape[-1]]
    ends = []
    for bound, open_end in zip(site.bounds, (-np.inf, np.inf), strict=True):
        if isinstance(bound, Variable):
            moves = description.parents([bound])
            bound = np.array([open_end]) if moves else description.evaluator()(bound)
        ends.append(flatten(np.atleast_1d(bound).astype(float), site.shape)[0])
    if np.isnan(ends).any():
        raise NoClosedForm(f"'{site.name}' does not have a plain density on an interval")
    return [Axis(site, i, ends[0][i], ends[1][i]) for i in range(site.size)]


def named_values(axes: list[Axis], x: np.ndarray, first_element: int) -> NamedValues:
    """Gather the axes' values into whole unknowns. Stick breaking starts at `first_element`."""
    values = {}
    for site in dict.fromkeys(axis.site for axis in axes):
        own = x[:, [axis.site is site for axis in axes]]
        if is_simplex(site):
            shares = own.reshape(len(x), -1, site.shape[-1] - 1)
            one = np.ones((*shares.shape[:-1], 1))
            remaining = np.concatenate([one, np.cumprod(1 - shares, axis=-1)], axis=-1)
            elements = remaining * np.concatenate([shares, one], axis=-1)
            own = np.roll(elements, first_element, axis=-1)
        values[site.name] = own.reshape(len(x), *site.shape)
    return values


def log_stick_jacobian(axes: list[Axis], x: np.ndarray) -> np.ndarray:
    """Give the log Jacobian of stick breaking: each share shrinks all the later elements."""
    result = np.zeros(len(x))
    for column, axis in enumerate(axes):
        if is_simplex(axis.site):
            length = axis.site.shape[-1]
            later_axes = length - 2 - axis.element % length
            result += special.xlog1py(later_axes, -x[:, column])
    return result


def to_values(axes: list[Axis], u: np.ndarray) -> np.ndarray:
    """Turn rows of coordinates into rows of values."""
    return np.stack([axis.value(u[..., i]) for i, axis in enumerate(axes)], axis=-1)


def to_coordinates(axes: list[Axis], x: np.ndarray) -> np.ndarray:
    """Turn rows of values into rows of coordinates."""
    return np.stack([axis.coordinate(x[..., i]) for i, axis in enumerate(axes)], axis=-1)


def inside(axes: list[Axis], x: np.ndarray) -> np.ndarray:
    """Tell for each row of values whether every axis contains its own."""
    return np.all([axis.contains(x[..., i]) for i, axis in enumerate(axes)], axis=0)
