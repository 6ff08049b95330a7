"""Independent draws for a model whose informed variables are all discrete."""

import logging

import numpy as np

from closedform.errors import ImpossibleData
from closedform.graph.algebra import total
from closedform.sampling.density import Density, Draws
from closedform.sampling.discrete.reachability import IndexCheck
from closedform.sampling.discrete.summation import Summation
from closedform.sampling.discrete.supports import supports
from closedform.sampling.discrete.windows import sufficient_reach
from closedform.sampling.forward import ParameterChecks, simulate
from closedform.sampling.points import Unsupported
from closedform.sampling.request import Request, Result

# Bounds on the numbers worked out by simulation: while there is still summing to try (under a
# second), and as a last resort (under a minute).
QUICK_WORK = 3e7
MAX_WORK = 2e9
# Simulation is given up as if it had kept this many more runs, so that bad luck does not end it.
BENEFIT_OF_DOUBT = 5
# How many draws, and as many other states, are held against PyMC's own density.
AUDITED = 4

logger = logging.getLogger("closedform.sampling")


def sample_discrete(density: Density, request: Request) -> Result:
    """Simulate and count if that is quick, or else sum out. `Unsupported` if neither works."""
    indices = IndexCheck(density)
    evidence = [*density.observed, *density.potentials]
    if not indices.doubtful and all(map(density.is_probability, evidence)):
        try:
            return by_counting(density, request, QUICK_WORK, indices)
        except Unsupported:
            logger.debug("Summing instead of counting", exc_info=True)
    try:
        return by_summing(density, request, indices)
    except Unsupported:
        return by_counting(density, request, MAX_WORK, indices)


def by_counting(density: Density, request: Request, budget: float, indices: IndexCheck) -> Result:
    """Simulate the model, and keep each run with the probability that it gives the data.

    This is rejection sampling. Where the data have a density, a run is kept with the ratio of its
    likelihood to a bound on the likelihood that is proved from the graph.
    """
    evidence = [*density.observed, *density.potentials]
    if not all(map(density.follows_prior, density.informed)):
        raise Unsupported("the prior cannot be simulated")
    ceiling = sum(total(density.log_ceiling(name, density.ranges))[0] for name in evidence)
    if not np.isfinite(ceiling):
        raise Unsupported("the likelihood has no known bound")
    checks = ParameterChecks(density, density.informed)
    kept: list[Draws] = []
    found = work = 0
    for points in density.batches({}, 2**62, request.generator):
        values = simulate(density, points, density.informed)
        indices.at(points)
        checks.require(points)
        log_uniform = -request.generator.exponential(size=points.count)
        keep = log_uniform < density.log_density(points, evidence) - ceiling
        if np.any(keep & points.broken):
            raise Unsupported("an operation fails at a run that gives the data")
        kept.append({name: x[keep] for name, x in values.items()})
        found, work = found + int(keep.sum()), work + points.cells
        if found >= request.count:
            break
        if work / (found + BENEFIT_OF_DOUBT) * request.count > budget:
            raise Unsupported("the data are too rare to simulate and count")
    draws = {name: np.concatenate([x[name] for x in kept])[: request.count] for name in kept[0]}
    # The last batch holds runs that were rejected, which tests the density away from the draws.
    tested = {
        name: np.concatenate([x[:AUDITED], values[name][:AUDITED]]) for name, x in draws.items()
    }
    count = max(map(len, tested.values()))
    density.audit.check_density(tested, density.log_density(density.at(tested, count)))
    return Result(draws, "independent, by simulating and counting")


def by_summing(density: Density, request: Request, indices: IndexCheck) -> Result:
    """Sum the variables out one by one, then draw them in the reverse order."""
    found = supports(density, sufficient_reach(density, 1, {}))
    indices.over(found)
    summation = Summation(density, list(density.terms.values()), found)
    values, log_probability = summation.draw({}, request.count, request.generator)
    log_evidence = summation.log_total({}, 1)[0]
    tested = {name: x[:AUDITED] for name, x in values.items()}
    density.audit.check_density(tested, log_probability[:AUDITED] + log_evidence)
    if log_evidence == -np.inf:
        raise ImpossibleData("The observed data have probability zero under the model.")
    return Result(values, "independent, by summing out and drawing in turn")
