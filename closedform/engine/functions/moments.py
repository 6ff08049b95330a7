"""Withholds a mean or a variance that is infinite because of a tail too thin for a grid to see.

If b has a density that stays above zero as b nears 0, then 1 / b has no mean, however small that
density is. So the average's integrand is followed along rays to the ends of each unknown's range.
What is seen there can only take a number away.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import override

import numpy as np
import pytensor.tensor as pt

from closedform.engine.marginals.base import Marginal, Rescaled
from closedform.engine.simulation import simulate
from closedform.engine.solved import Solved
from closedform.errors import or_else
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Site
from closedform.graph.evaluation import Evaluator

# At each point, the logs of lower bounds on the averages of |x| and of x^2, for each element of x.
type LogSizes = Callable[[Evaluator], tuple[np.ndarray, np.ndarray]]

# Rays begin at this many points of the posterior. Each step goes 16 times further out, or 16 times
# nearer to a bound.
_STARTS = 3
_FACTORS = 16.0 ** np.arange(1, 11)
# Nearly all draws of a Gamma(0.001, 0.001) are tiny, and yet a ray must get past its scale.
_LEAST_SCALE = 1e-3
# An integrand whose log falls by less than this over a step does not fall at all.
_SLACK = 1e-3
# A size that grows more slowly than this power of a log is taken for a log or its square.
_LOG_POWER = 3
# The numbers worked out for all of an unknown's rays, which is a few hundredths of a second's work.
_WORK = 2e6


class WithoutMoments(Rescaled):
    """Another marginal, less the means (first row of `missing`) and variances that it lacks."""

    def __init__(self, original: Marginal, missing: np.ndarray) -> None:
        elements = np.arange(original.size).reshape(original.shape)
        super().__init__(original, elements, np.ones_like(elements), np.zeros_like(elements))
        self.missing = missing

    @cached_property
    @override
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.original.moments
        no_mean, no_variance = self.missing
        return np.where(no_mean, np.nan, mean), np.where(no_mean | no_variance, np.nan, variance)

    @override
    def states(self, *unlisted: float) -> np.ndarray:  # type: ignore[override]
        return self.original.states(*unlisted)

    @override
    def take(self, elements: np.ndarray) -> "WithoutMoments":
        return WithoutMoments(self.original.take(elements), self.missing[:, elements.ravel()])


def with_checked_moments(
    marginal: Marginal, solved: Solved, names: frozenset[str], log_sizes: LogSizes
) -> Marginal:
    """The marginal of something that follows these unknowns, without any moment that diverges."""
    sites = [solved.description.sites[name] for name in sorted(names)]
    # The elements of a simplex or of an ordered vector cannot move one at a time.
    movable = [x for x in sites if not (x.discrete or x.family.value_ndim or x.transform)]
    if marginal.source == "closed form" or not movable or np.isfinite(marginal.ends).all():
        return marginal
    missing = np.zeros((2, marginal.size), dtype=bool)
    with or_else():
        starts, factors = _starts(solved, names)
        cost = marginal.size + sum(site.size for site in factors)
        for site in movable:
            for values, log_widths in _rays(solved, site, starts, cost):
                evaluate = solved.description.evaluator(values)
                log_masses = log_widths + sum(x.total_log_density(evaluate) for x in factors)
                for order, sizes in enumerate(log_sizes(evaluate)):
                    flat = flatten(sizes, marginal.shape)
                    missing[order] |= _never_fall(log_masses, flat, log_widths)
    given = np.isfinite(np.broadcast_arrays(*marginal.moments, missing[0])[:2])
    return WithoutMoments(marginal, missing) if np.any(missing & given) else marginal


def _starts(solved: Solved, names: frozenset[str]) -> tuple[NamedValues, list[Site]]:
    """A few points of the posterior behind these unknowns, and the factors of its density."""
    values: NamedValues = {}
    rng, factors = np.random.default_rng(0), []
    for part in solved.parts_behind(names):
        values |= part.probe(_STARTS, rng)
        factors += part.sites
    for site in (site for name, site in solved.predictions.items() if name in names):
        values[site.name] = simulate(solved.description, site, values, _STARTS, rng)
        factors.append(site)
    return values, factors


def _rays(
    solved: Solved, site: Site, starts: NamedValues, cost: int
) -> Iterator[tuple[NamedValues, np.ndarray]]:
    """For each end of the site's range, the points of all rays, and the log of each step's width.

    A ray moves one element away from one start. Of a long array, evenly spaced elements serve.
    """
    affordable = int(_WORK // (2 * _STARTS * len(_FACTORS) * cost))
    elements = np.linspace(0, site.size - 1, min(site.size, max(affordable, 1))).astype(int)
    start, element, factor = (
        x.ravel() for x in np.meshgrid(np.arange(_STARTS), elements, _FACTORS, indexing="ij")
    )
    own, evaluate = flatten(starts[site.name], site.shape), solved.description.evaluator(starts)
    for bound in site.bounds:
        end = np.broadcast_to(flatten(evaluate(pt.as_tensor(bound)), site.shape), own.shape)
        end, begin = end[start, element], own[start, element]
        scale = np.abs(own).max(axis=0) + np.ptp(own, axis=0)
        outwards = np.maximum(scale, _LEAST_SCALE)[element] * factor
        moved = np.where(np.isinf(end), np.sign(end) * outwards, end + (begin - end) / factor)
        changed = np.where(np.arange(site.size) == element[:, None], moved[:, None], own[start])
        values = {name: x[start] for name, x in starts.items()}
        values[site.name] = changed.reshape(-1, *site.shape)
        # Close to a bound the steps are lost in rounding, and such a point does not count.
        widths = np.where(np.isinf(end), outwards, np.abs(moved - end))
        yield values, np.log(np.where(widths < 1e-9 * np.abs(moved), math.nan, widths))


def _never_fall(log_masses: np.ndarray, sizes: np.ndarray, log_widths: np.ndarray) -> np.ndarray:
    """For each column of sizes, whether some ray ends level or uphill, as far as it is computed."""
    terms, sizes, log_widths = (
        x.reshape(-1, len(_FACTORS), x.shape[1])
        for x in np.broadcast_arrays(log_masses[:, None] + sizes, sizes, log_widths[:, None])
    )
    computed = np.logical_and.accumulate(terms < np.inf, axis=1).sum(axis=1, keepdims=True)

    def back(x: np.ndarray, steps: int) -> np.ndarray:
        return np.take_along_axis(x, np.maximum(computed - steps, 0), axis=1)

    growth = back(sizes, 1) - back(sizes, 2)
    # The masses have a finite sum, so the size must grow as fast as a power. A log is
    # overtaken by any falling power, if only beyond the ray's end.
    of_a_log = _LOG_POWER * np.log(_FACTORS[0]) / np.maximum(np.abs(back(log_widths, 2)), 1)
    rises = (back(terms, 1) > back(terms, 2) - _SLACK) & (growth > np.minimum(of_a_log, 1))
    return (np.isfinite(back(terms, 2)) & rises).any(axis=(0, 1))
