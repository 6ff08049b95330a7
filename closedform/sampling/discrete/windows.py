"""Chooses windows on unbounded counts, and proves that the mass outside them is negligible."""

from collections.abc import Callable

import numpy as np

from closedform.sampling.density import Density, Draws
from closedform.sampling.discrete.reachability import IndexCheck
from closedform.sampling.discrete.summation import MAX_CELLS, Summation
from closedform.sampling.discrete.supports import OutOfReach, Support, supports
from closedform.sampling.discrete.tails import UpperBound
from closedform.sampling.forward import prior_runs
from closedform.sampling.request import Result

# The share of the posterior that windows may leave out. A million draws could hardly show it.
NEGLIGIBLE = 1e-6
# The tail is bounded at every draw, unless that would take more numbers than this.
MAX_CHECK_WORK = 5e7
MIN_CHECKED_DRAWS = 64
MAX_CELLS_AT_A_DRAW = 2_000_000
# Windows must hold each run of the prior whose likelihood is at least this share of the best's.
PLAUSIBLE = 1e-3


def within_windows(
    density: Density,
    attempt: Callable[[dict[str, Support]], Result],
    generator: np.random.Generator,
) -> Result:
    """Sample a model that has continuous variables, over windows that are wide enough.

    `attempt` samples with the discrete variables summed over the given supports. It is called again
    with wider windows unless the mass outside them is proved negligible at its draws. Runs of the
    prior can widen the first windows, so that none hides a peak that no chain would visit.
    """
    indices = IndexCheck(density)
    if not indices.doubtful and not any(map(density.is_discrete, density.informed)):
        return attempt({})
    reach = 1
    if indices.doubtful or _has_window(density):
        runs = _plausible_runs(density, indices, generator)
        while any(x.excludes(runs[name]).any() for name, x in _windows(density, reach).items()):
            reach *= 2
    while True:
        found = supports(density, reach)
        indices.over(found)
        try:
            result = attempt(found)
        except OutOfReach:
            # This ends, because `attempt` refuses a sum with too many terms.
            reach *= 4
            continue
        indices.at_draws(result.values)
        continuous = {name: x for name, x in result.values.items() if name not in found}
        if (needed := sufficient_reach(density, reach, continuous)) == reach:
            return result
        reach = needed


def sufficient_reach(density: Density, reach: int, continuous: Draws) -> int:
    """The least of `reach`, twice that and so on, whose windows hold all but a negligible share.

    The share is an upper bound, averaged over the given draws of the continuous variables. It holds
    over all states of the discrete ones. Raises `Unsupported` if no reach can be shown to suffice.
    """
    if not _has_window(density):
        return reach
    terms = [
        x for x in density.terms.values() if any(map(density.is_discrete, density.involved(x)))
    ]
    count = max(map(len, continuous.values()), default=1)
    totals: dict[int, np.ndarray] = {}
    while True:
        found = supports(density, reach)
        bound = UpperBound(density, terms, found, MAX_CELLS_AT_A_DRAW if continuous else MAX_CELLS)
        if count > max(2 * MIN_CHECKED_DRAWS, MAX_CHECK_WORK / bound.cells):
            continuous = {name: x[::2] for name, x in continuous.items()}
            totals = {each: x[::2] for each, x in totals.items()}
            count = (count + 1) // 2
        totals[reach] = Summation(density, terms, found).log_total(continuous, count)
        upper = bound.log_total(continuous, count)
        # A narrow window can be enough even though it took a wider one to show that.
        for each, inside in totals.items():
            with np.errstate(invalid="ignore", over="ignore"):
                left_out = np.where(upper == inside, 0, np.expm1(upper - inside))
            if abs(left_out.mean()) <= NEGLIGIBLE:
                return each
        reach *= 2


def _windows(density: Density, reach: int) -> dict[str, Support]:
    return {name: each for name, each in supports(density, reach).items() if each.is_open}


def _has_window(density: Density) -> bool:
    return bool(_windows(density, 1))


def _plausible_runs(density: Density, indices: IndexCheck, generator: np.random.Generator) -> Draws:
    """The runs of the prior that explain the data best."""
    runs = {name: [x[:0]] for name, x in density.start.items()}
    likelihoods = [np.zeros(0)]
    for points, values, log_likelihood in prior_runs(density, generator):
        indices.at(points)
        likelihoods.append(log_likelihood)
        for name, x in values.items():
            runs[name].append(x)
    likelihood = np.concatenate(likelihoods)
    best = likelihood[np.isfinite(likelihood)].max(initial=-np.inf)
    plausible = likelihood > best + np.log(PLAUSIBLE)
    return {name: np.concatenate(parts)[plausible] for name, parts in runs.items()}
