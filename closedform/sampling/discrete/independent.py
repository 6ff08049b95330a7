"""Independent draws for a model whose informed variables are all discrete."""

import numpy as np

from closedform.audit import Audit
from closedform.errors import ImpossibleData
from closedform.sampling.density import Density, Draws
from closedform.sampling.discrete.summation import Summation
from closedform.sampling.discrete.supports import OutOfReach, Support
from closedform.sampling.points import Unsupported, batches
from closedform.sampling.request import Request, Result

# Bounds on the numbers worked out: while there is still summing to try, and as a last resort.
QUICK_WORK = 3e7
MAX_WORK = 2e9
MAX_CELLS = 20_000_000


def by_counting(density: Density, request: Request, *, last_resort: bool = False) -> Result:
    """Simulate the model, and keep each run with the probability that it gives the data.

    Where the data have a density, or are too rare, the last resort keeps a run in proportion to
    its likelihood, with the highest one met as certainty.
    """
    evidence = [*density.observed, *density.potentials]
    is_probability = not density.potentials and all(map(density.is_discrete, density.observed))
    if not all(map(density.follows_prior, density.informed)) or not (is_probability or last_resort):
        raise Unsupported("the data cannot be simulated and counted")
    budget = MAX_WORK if last_resort else QUICK_WORK
    # A run is kept while its score is above the bound. The bound can only rise.
    bound, work = -np.inf if last_resort else 0.0, 0
    kept: list[Draws] = []
    scores = np.zeros(0)
    for points in batches(density.constants, {}, 2**62, request.generator):
        values = density.draw(points, density.informed)
        likelihood = np.nan_to_num(
            density.log_density(points, evidence), nan=-np.inf, neginf=-np.inf
        )
        bound = max(bound, likelihood.max())
        score = likelihood + request.generator.exponential(size=points.count)
        kept.append({name: x[score > bound] for name, x in values.items()})
        scores = np.append(scores, score[score > bound])
        work += points.cells
        found = np.count_nonzero(scores > bound)
        if found >= request.count:
            break
        if work * request.count > budget * (found + 5):
            raise Unsupported("the data are too rare to simulate and count")
    chosen = np.flatnonzero(scores > bound)[: request.count]
    values = {name: np.concatenate([part[name] for part in kept])[chosen] for name in kept[0]}
    _verify(density, values)
    return Result(values, "independent, by simulating and counting")


def by_summing(density: Density, supports: dict[str, Support], request: Request) -> Result:
    """Sum the variables out one by one, then draw them in the reverse order."""
    terms = {name: term for name, term in density.terms.items() if density.involved(term)}
    summation = Summation(density, [*terms.values()], supports, density.initial(), MAX_CELLS)
    values, log_probability = summation.draw({}, request.count, request.generator)
    first = {name: x[:3] for name, x in values.items()}
    joint = density.log_density(density.at(first, min(3, request.count)))
    if np.all(joint == -np.inf):
        if any(each.is_open for each in supports.values()):
            raise OutOfReach("no state within reach can give the data")
        if np.all(Audit(density.model).log_density(first) == -np.inf):
            raise ImpossibleData("The observed data have probability zero under the model.")
    # The joint over the posterior is the evidence, the same at every draw.
    Audit(density.model).check_density(
        first, log_probability[:3] + (joint - log_probability[:3])[0]
    )
    return Result(values, "independent, by summing out and drawing in turn")


def _verify(density: Density, values: Draws) -> None:
    first = {name: x[:3] for name, x in values.items()}
    count = len(next(iter(first.values())))
    Audit(density.model).check_density(first, density.log_density(density.at(first, count)))
