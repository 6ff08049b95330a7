"""Simulates variables from their parents, and works out the Deterministics."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import ceil

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort

from closedform.errors import InvalidModel
from closedform.graph.algebra import total
from closedform.graph.symbolic import Ragged
from closedform.sampling.density import Density, Draws, varying_length
from closedform.sampling.patterns import INDEX_ADVICE
from closedform.sampling.points import InvalidParameter, Points, Unsupported, gather

# The draws at which Deterministics are audited. A wrong operation shows at almost any.
AUDITED_DRAWS = 8
# Simulated variables share this many audited draws, but the test needs the second number for each.
AUDITED_SIMULATIONS = 400
MIN_AUDITED_SIMULATIONS = 100
# The prior is simulated in small batches, since one invalid parameter spoils a whole batch.
PRIOR_BATCHES, PRIOR_BATCH = 16, 64


def simulate(density: Density, points: Points, names: Iterable[str]) -> Draws:
    """Draw these variables in turn, each given its parents, and add them to `points`.

    Raises `Unsupported` if a parameter is invalid. PyMC gives such states no density, which makes
    the variable inform its parents.
    """
    drawn = {}
    for name in names:
        try:
            drawn[name] = points.known[density.symbols[name]] = points(density.variables[name])
        except InvalidParameter as error:
            raise Unsupported(f"{name} cannot be simulated: {error}") from error
    return drawn


class ParameterChecks:
    """PyMC's conditions on the parameters of some variables, such as that a row sums to one.

    Where one fails the density is zero, yet many families draw a value all the same.
    """

    def __init__(self, density: Density, names: Iterable[str]) -> None:
        self.density = density
        self.conditions: list[tuple[str, Variable, list[str]]] = []
        for name in names:
            # A variable that PyMC can only simulate has no density, and so no conditions.
            with suppress(InvalidModel):
                for node in toposort([density.log_terms(name)[name]]):
                    is_check = isinstance(node.op, CheckParameterValue)
                    for condition in node.inputs[1:] if is_check else []:
                        if name not in (parents := density.involved(condition)):
                            self.conditions.append((name, condition, parents))

    def require(self, points: Points) -> None:
        """Raise `Unsupported` if a condition fails at a point, and rounding does not explain it."""
        for name, condition, parents in self.conditions:
            failed = np.logical_not(points(condition))
            for parent in parents:
                if failed.any() and not self.density.is_discrete(parent):
                    # A vague prior's draw can round to the end of its range, as a scale to 0.
                    value = points(self.density.symbols[parent])
                    failed = failed & (total(np.isin(value, (0, 1, np.inf))) == 0)
            if failed.any():
                raise Unsupported(f"the parameters of {name} can be invalid")


def prior_runs(
    density: Density, generator: np.random.Generator
) -> Iterator[tuple[Points, Draws, np.ndarray]]:
    """Yield batches of runs of the prior: an evaluator, the values, and their log likelihoods.

    A variable that cannot be drawn stays at its start, and its own term counts as likelihood.
    """
    drawable = list(filter(density.follows_prior, density.informed))
    held = {name: x for name, x in density.start.items() if name not in drawable}
    evidence = [*held, *density.observed, *density.potentials]
    for _ in range(PRIOR_BATCHES):
        points = density.at(held, PRIOR_BATCH, generator)
        try:
            values = held | simulate(density, points, drawable)
        except Unsupported:
            continue
        runs = {name: np.broadcast_to(x, (PRIOR_BATCH, *x.shape[1:])) for name, x in values.items()}
        yield points, runs, density.log_density(points, evidence)


def completed(density: Density, values: Draws, count: int, generator: np.random.Generator) -> Draws:
    """Return all free variables and Deterministics, given `count` draws of the informed variables.

    Raises `AuditFailed` unless what is added follows PyMC.
    """
    shapes: dict[str, tuple[int, ...]] = {}
    checks = ParameterChecks(density, density.forward)

    def rest(points: Points) -> Draws:
        """Simulate the forward variables and work out the Deterministics, at these points."""
        found: Draws = {}
        for name in density.forward:
            found |= simulate(density, points, [name])
            _require_sound(name, points)
        checks.require(points)
        for name, expression in density.deterministics.items():
            found[name] = points(expression)
            _require_sound(name, points)
        for name, value in found.items():
            shape = None if isinstance(value, Ragged) else value.shape[1:]
            if shape is None or shapes.setdefault(name, shape) != shape:
                raise varying_length(name)
        return found

    values = values | gather(density.batches(values, count, generator), rest)
    _audit(density, values, count)
    return values


def _require_sound(name: str, points: Points) -> None:
    """Raise `InvalidModel` if PyMC would have raised an error at one of the points."""
    if points.broken.any():
        raise InvalidModel(
            f"'{name}' cannot be worked out at some draws: an index is out of range, or an "
            "assertion fails",
            INDEX_ADVICE,
        )


def _audit(density: Density, values: Draws, count: int) -> None:
    """Hold the Deterministics and the simulated variables against PyMC, at some of the draws."""

    def spread_out(names: Iterable[str], wanted: int) -> Draws:
        return {name: values[name][:: ceil(count / wanted)] for name in names}

    free = density.informed + density.forward
    claimed = spread_out(density.deterministics, AUDITED_DRAWS)
    density.audit.check_deterministics(spread_out(free, AUDITED_DRAWS), claimed)
    if density.forward:
        wanted = max(MIN_AUDITED_SIMULATIONS, AUDITED_SIMULATIONS // len(density.forward))
        density.audit.check_forward_draws(spread_out(free, wanted), density.forward)
