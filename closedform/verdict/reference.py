"""What the exact posterior offers to hold draws and claims against."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from closedform.engine.marginals.empirical import Empirical
from closedform.errors import InvalidModel, or_else
from closedform.graph.description import Description
from closedform.graph.reader import read
from closedform.verdict.quantities import variable_shapes
from closedform.verdict.statistics import fixed_generator

# Ten times a sampler's usual ESS, so that the reference adds little noise of its own.
MOST_DRAWS = 20_000
# A large model gets fewer draws: for the time, about this many values of unknowns in all, and for
# the memory this many numbers with the Deterministics. But no fewer than the tests need.
UNKNOWNS_DRAWN, NUMBERS_HELD, FEWEST_DRAWS = 500_000, 2_000_000, 2_000
# The log density is worked out for about this many numbers at a time.
CHUNK = 500_000


def unless_refused[T](attempt: Callable[[], T]) -> T | None:
    """The result of `attempt`, or None if it has no exact answer.

    A model that PyMC rejects, and an answer that fails its audit, are errors and still raise.
    """
    with or_else():
        return attempt()
    return None


def error_in_sds(marginal: Any) -> float:
    """How far off a marginal's mean may be, in sds: from integration, from draws, or from both."""
    return math.hypot(marginal.error, (marginal.sample_size or math.inf) ** -0.5)


class Reference:
    """A model's exact posterior, which may be None, with its parts worked out when first needed."""

    def __init__(self, model: pm.Model, posterior: Any) -> None:
        self.model, self.posterior = model, posterior
        self._marginals: dict[str, Any] = {}

    def marginal(self, name: str) -> Any:
        """A variable's marginal if it is exact, and None if there is none or it rests on draws."""
        if self.posterior is None or name not in self.posterior:
            return None
        if name not in self._marginals:
            marginal = unless_refused(lambda: self.posterior[name])
            self._marginals[name] = marginal if marginal is not None and marginal.exact else None
        return self._marginals[name]

    def empirical(self, draws: np.ndarray) -> Empirical:
        """The distribution of some continuous exact draws, with the error of the posterior."""
        marginal = Empirical(draws.astype(float))
        marginal.error = self.posterior.error
        return marginal

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """Independent joint draws by name, along the first axis; empty if there are none."""
        if self.posterior is None:
            return {}
        shapes = variable_shapes([*self.model.free_RVs, *self.model.deterministics])
        sizes = {name: max(math.prod(shape), 1) for name, shape in shapes.items()}
        unknowns = sum(sizes[variable.name] for variable in self.model.free_RVs)
        affordable = min(UNKNOWNS_DRAWN // unknowns, NUMBERS_HELD // sum(sizes.values()))
        count = int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS))
        tree = unless_refused(lambda: self.posterior.draw(count, random_seed=fixed_generator()))
        if tree is None:
            return {}
        return {str(name): array.values[0] for name, array in tree["posterior"].data_vars.items()}

    def deterministic(self, name: str, values: dict[str, np.ndarray]) -> np.ndarray | None:
        """A Deterministic at these draws of the unknowns, or None if it needs more than those."""
        solved, count = self.posterior.solved, len(next(iter(values.values())))
        expression = solved.expression(name)
        parents = solved.description.parents([expression])
        if not parents <= values.keys():
            return None
        kinds = {x: int if solved.description.sites[x].discrete else float for x in parents}
        # Draws that are out of range or undefined are for the other tests to find.
        with np.errstate(all="ignore"), suppress(InvalidModel):
            given = {x: values[x].astype(kind) for x, kind in kinds.items()}
            return solved.evaluate(expression, given, count).astype(float)
        return None

    @cached_property
    def _description(self) -> Description:
        return read(self.model)

    @cached_property
    def density_cost(self) -> int:
        """How many numbers the log density involves at one point."""
        return sum(site.size for site in self._description.sites.values())

    def log_density(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """The log density of unknowns and data together, at points along the values' first axis."""
        count = len(next(iter(values.values())))
        step = max(CHUNK // self.density_cost, 1)
        totals = np.zeros(count)
        with np.errstate(all="ignore"):
            for start in range(0, count, step):
                chunk = slice(start, start + step)
                evaluate = self._description.evaluator({x: values[x][chunk] for x in values})
                for site in self._description.sites.values():
                    totals[chunk] += site.total_log_density(evaluate)
        return totals
