"""The continuous outer scalars, each with a coordinate that runs over the whole real line.

Throughout this package, x is a scalar's own value and u is its coordinate. An array of either has
a row for each point and a column for each axis.
"""

from dataclasses import dataclass

import numpy as np
from pytensor.graph.basic import Variable
from scipy import special

from closedform.engine.marginals.ranges import Range
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Description, Site


@dataclass(frozen=True)
class Axis(Range):
    """One element of an unknown, or one of the free numbers of an unknown with a transform."""

    site: Site
    element: int


def is_simplex(site: Site) -> bool:
    """Tell whether the site's rows sum to one.

    Such a row of K elements has K - 1 axes, by stick breaking: each is the share that one element
    takes of what the earlier elements have left.
    """
    return site.family.name == "Dirichlet" and site.transform is None


def scalars(site: Site) -> float:
    """Count the axes that the site takes. The count is infinite if it cannot be put on axes."""
    if site.transform:
        return site.transform.size
    if is_simplex(site):
        return site.size - site.size // site.shape[-1]
    return np.inf if site.family.name == "Wishart" else site.size


def axes_of(site: Site, description: Description) -> list[Axis]:
    """List the site's axes."""
    if site.transform:
        return [Axis(-np.inf, np.inf, site, i) for i in range(site.transform.size)]
    if is_simplex(site):
        return [Axis(0.0, 1.0, site, i) for i in range(site.size) if (i + 1) % site.shape[-1]]
    ranges = element_ranges(site, description)
    if np.isnan(ranges).any():
        raise NoClosedForm(f"'{site.name}' does not have a plain density on an interval")
    return [Axis(low, high, site, i) for i, (low, high) in enumerate(ranges)]


def element_ranges(site: Site, description: Description) -> np.ndarray:
    """Give a row with each element's two ends. One that moves with another unknown is left open."""
    ends = []
    for bound, open_end in zip(site.bounds, (-np.inf, np.inf), strict=True):
        if isinstance(bound, Variable):
            moves = description.parents([bound])
            bound = np.array([open_end]) if moves else description.evaluator()(bound)
        ends.append(flatten(np.atleast_1d(bound).astype(float), site.shape)[0])
    ranges = np.transpose(ends)
    return np.where(np.isnan(ranges), [-np.inf, np.inf], ranges) if site.transform else ranges


def named_values(axes: list[Axis], x: np.ndarray, first_element: int) -> NamedValues:
    """Gather the axes' values into whole unknowns. Stick breaking starts at `first_element`."""
    values = {}
    for site in dict.fromkeys(axis.site for axis in axes):
        own = x[:, [axis.site is site for axis in axes]]
        if site.transform:
            own = site.transform.backward(own)
        elif is_simplex(site):
            shares = own.reshape(len(x), -1, site.shape[-1] - 1)
            one = np.ones((*shares.shape[:-1], 1))
            remaining = np.concatenate([one, np.cumprod(1 - shares, axis=-1)], axis=-1)
            elements = remaining * np.concatenate([shares, one], axis=-1)
            own = np.roll(elements, first_element, axis=-1)
        values[site.name] = own.reshape(len(x), *site.shape)
    return values


def axis_values(axes: list[Axis], values: NamedValues) -> np.ndarray:
    """Take whole unknowns apart into the axes' values. Stick breaking starts at element 0."""
    columns = []
    for site in dict.fromkeys(axis.site for axis in axes):
        own = values[site.name]
        if site.transform:
            own = site.transform.forward(own)
        elif is_simplex(site):
            own = (own / np.cumsum(own[..., ::-1], axis=-1)[..., ::-1])[..., :-1]
        columns.append(own.reshape(len(own), -1))
    return np.hstack(columns)


def log_gathering_jacobian(axes: list[Axis], x: np.ndarray) -> np.ndarray:
    """Give the log Jacobian of `named_values`. Each share of a stick shrinks the later elements."""
    result = np.zeros(len(x))
    for site in dict.fromkeys(axis.site for axis in axes):
        if site.transform:
            result += site.transform.log_jacobian(x[:, [axis.site is site for axis in axes]])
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
