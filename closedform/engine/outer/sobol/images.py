"""Lists the mirror images of a point: other labellings of a mixture, and changes of sign.

An image is only a place to look for another peak. No symmetry is assumed: each peak that is found
gets its own points and its own weight. So this also serves components whose priors differ.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, islice, product

import numpy as np

from closedform.engine.outer.sobol.coordinates import Coordinates
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Site

# Labels are swapped only with this many neighbours. The other labellings are images of images.
_MOST_SWAPPED = 3
# For each swap of two labels, this many choices of what moves with them are tried.
_MOST_CHOICES = 256


def images(coordinates: Coordinates, u: np.ndarray) -> np.ndarray:
    """Give the rows of coordinates that are images of one point."""
    sites = list(dict.fromkeys(axis.site for axis in coordinates.axes))
    point = coordinates.named(coordinates.values(u[None])[0])
    changes = list(_relabellings(sites, {name: x[0] for name, x in point.items()}))
    found = [u * _signs(coordinates, sites)]
    if changes:
        values = {
            name: np.array([own.get(name, x[0]) for own in changes]) for name, x in point.items()
        }
        found.append(coordinates.of(values))
    rows = np.unique(np.concatenate(found), axis=0)
    return rows[np.isfinite(rows).all(axis=1)]


def _signs(coordinates: Coordinates, sites: list[Site]) -> np.ndarray:
    """Flip one or two scalars, one or two whole variables, or everything."""
    rows = [np.ones(len(coordinates.axes), dtype=bool)]
    for units in (np.diag(rows[0]), [coordinates.columns(site) for site in sites]):
        rows += [*units, *(a | b for a, b in combinations(units, 2))]
    return np.where(rows, -1, 1)


def _relabellings(sites: list[Site], point: NamedValues) -> Iterator[NamedValues]:
    """Swap two labels, in every choice of the variables that might belong to the components."""
    alike = defaultdict(list)
    for site, by_name in product(sites, (False, True)):
        stem = "".join(x for x in site.name if by_name and not x.isdigit())
        alike[site.family.name, site.shape, stem].append(site.name)
    sets = list(dict.fromkeys(tuple(names) for names in alike.values()))
    lengths = {length for site in sites for length in site.shape} | set(map(len, sets))
    for count in sorted(lengths - {1}):
        for i, j in combinations(range(count), 2):
            if j > i + _MOST_SWAPPED:
                continue
            order = np.arange(count)
            order[[i, j]] = j, i
            options = [
                [{names[i]: point[names[j]], names[j]: point[names[i]]}, {}]
                for names in sets
                if len(names) == count
            ]
            options += [[*_swapped(site, point[site.name], order), {}] for site in sites]
            for choice in islice(product(*options), _MOST_CHOICES):
                yield {name: x for change in choice for name, x in change.items()}


def _swapped(site: Site, value: np.ndarray, order: np.ndarray) -> Iterator[NamedValues]:
    """Give the ways in which one variable could follow a swap of labels."""
    axes = [axis for axis, length in enumerate(site.shape) if length == len(order)]
    for axis in axes:
        yield {site.name: value.take(order, axis)}
    if len(axes) == 2:
        # A table of transitions has the labels along both sides.
        yield {site.name: value.take(order, axes[0]).take(order, axes[1])}
    if len(order) == 2 and np.all((value > 0) & (value < 1)) and site.bounds[1] != np.inf:
        # One of two weights, or a probability of the second label.
        yield {site.name: 1 - value}
        yield from ({site.name: 1 - value.take(order, axis)} for axis in axes)
