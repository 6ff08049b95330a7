"""Sums the discrete variables out of a log density, and draws them again afterwards.

A vector whose elements each meet only their own element of every term, such as the labels of a
mixture, is a plate: it is summed over element by element. Any other variable is summed over all
of its joint states.
"""

import itertools
from dataclasses import dataclass
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort

from closedform.graph.operations import scalar_name
from closedform.sampling.density import Density, Draws
from closedform.sampling.discrete.supports import MAX_STATES, Support
from closedform.sampling.points import (
    Points,
    Unsupported,
    batches,
    choose,
    dependents,
    gather,
    substitute,
)

# Stands for log(0) in a table, where minus infinity would make the gradient NaN.
IMPOSSIBLE = -1e200


@dataclass
class Table:
    """Log weights, with an axis for each variable in `scope` and a last one for a plate."""

    scope: tuple[str, ...]
    values: Variable

    def over(self, scope: tuple[str, ...]) -> Variable:
        order = [self.scope.index(name) if name in self.scope else "x" for name in scope]
        return self.values.dimshuffle(*order, len(self.scope))


class Summation:
    """Variable elimination, as a graph.

    Parameters
    ----------
    terms
        The terms of the log density that involve a discrete variable.
    start
        A value for every informed variable. Equal components would hide how states are coupled.
    max_cells
        `Unsupported` is raised if the tables would hold more numbers than this.

    Attributes
    ----------
    total
        The log of the sum over all the discrete variables.
    offsets
        For each plate, an input that is added to its (state, element) table. Normally zero.
    """

    def __init__(
        self,
        density: Density,
        terms: list[Variable],
        supports: dict[str, Support],
        start: Draws,
        max_cells: float,
    ) -> None:
        self.density, self.supports, self.start, self.spare = density, supports, start, max_cells
        self.shapes = {name: start[name].shape[1:] for name in supports}
        self.scopes = {
            term: tuple(filter(density.is_discrete, density.involved(term))) for term in terms
        }
        self.plates = [name for name in supports if self._is_plate(name)]
        self.states = {name: self._states(name) for name in supports}
        self.steps: list[Table] = []
        self.offsets: dict[str, Variable] = {}
        tables = [self._table(term) for term in terms]
        for name in self.plates:
            shape = (len(self.states[name]), prod(self.shapes[name]))
            self.offsets[name] = pt.tensor(dtype="float64", shape=shape)
            tables.append(Table((name,), self.offsets[name]))
        self.total = self._eliminate(tables)

    def _is_plate(self, name: str) -> bool:
        """Whether mixed states give, element by element, what all-equal states give."""
        shape, values = self.shapes[name], self.supports[name].values
        if prod(shape) < 2:
            return False
        generator = np.random.default_rng(0)
        tried = values if len(values) <= 8 else generator.choice(values, 8, replace=False)
        picks = generator.integers(len(tried), size=(8, prod(shape)))
        uniform = np.repeat(np.arange(len(tried))[:, None], prod(shape), axis=1)
        own = tried[np.vstack([uniform, picks])].reshape(-1, *shape)
        points = self.density.at(self.start | {name: own}, len(own))
        for term in (term for term, scope in self.scopes.items() if name in scope):
            logp = points(term)
            if logp.shape[1 : 1 + len(shape)] != shape:
                return False
            logp = logp.reshape(len(own), prod(shape), -1).sum(axis=-1)
            expected = np.take_along_axis(logp[: len(tried)], picks, axis=0)
            if not np.allclose(logp[len(tried) :], expected, rtol=1e-10, atol=1e-10):
                return False
        return True

    def _states(self, name: str) -> np.ndarray:
        shape, values = self.shapes[name], self.supports[name].values
        if name in self.plates or prod(shape) == 1:
            return np.broadcast_to(values.reshape(-1, *[1] * len(shape)), (len(values), *shape))
        if prod(shape) * np.log(len(values)) > np.log(MAX_STATES):
            raise Unsupported(f"{name} has too many joint states")
        return np.array(list(itertools.product(values, repeat=prod(shape)))).reshape(-1, *shape)

    def _spend(self, scope: tuple[str, ...], width: int) -> None:
        self.spare -= self._cells(scope) * width
        if self.spare < 0:
            raise Unsupported("the discrete variables have too many joint states")

    def _cells(self, scope: tuple[str, ...]) -> int:
        return prod(len(self.states[name]) for name in scope)

    def _plate_size(self, scope: tuple[str, ...]) -> int:
        sizes = {prod(self.shapes[name]) for name in scope if name in self.plates}
        if len(sizes) > 1:
            raise Unsupported("two discrete vectors of different lengths meet in one term")
        return sizes.pop() if sizes else 1

    def _table(self, term: Variable) -> Table:
        density, scope = self.density, self.scopes[term]
        self._spend(scope, density.at(self.start)(term).size)
        grids = {}
        for axis, name in enumerate(scope):
            others = [position for position in range(len(scope)) if position != axis]
            grids[density.symbols[name]] = density.number(
                np.expand_dims(self.states[name], tuple(others))
            )
        continuous = [density.symbols[name] for name in self.start if name not in self.supports]
        values = vectorize_graph(_guard_logs(term, list(grids), continuous), grids)
        plate_axes = max((len(self.shapes[x]) for x in scope if x in self.plates), default=0)
        values = values.sum(axis=tuple(range(len(scope) + plate_axes, values.ndim)))
        values = values.flatten(len(scope) + 1) if plate_axes else values[..., None]
        return Table(scope, pt.switch(values > IMPOSSIBLE, values, IMPOSSIBLE))

    def _eliminate(self, tables: list[Table]) -> Variable:
        def neighbours(name: str) -> tuple[str, ...]:
            met = (other for table in tables if name in table.scope for other in table.scope)
            return tuple(dict.fromkeys([name, *met]))

        waiting = list(self.supports)
        while waiting:
            name = min(waiting, key=lambda x: (x not in self.plates, self._cells(neighbours(x))))
            waiting.remove(name)
            scope = neighbours(name)
            self._spend(scope, self._plate_size(scope))
            joint = pt.add(*(table.over(scope) for table in tables if name in table.scope), 0.0)
            self.steps.append(Table(scope, joint))
            peak = disconnected_grad(joint.max(axis=0))
            rest = pt.log(pt.exp(joint - peak).sum(axis=0)) + peak
            if not any(other in self.plates for other in scope[1:]):
                rest = rest.sum(axis=-1, keepdims=True)
            tables = [table for table in tables if name not in table.scope]
            tables.append(Table(scope[1:], rest))
        total = pt.add(*(table.values.sum() for table in tables), 0.0)
        return pt.switch(total > IMPOSSIBLE / 2, total, -np.inf)

    def draw(
        self, values: Draws, count: int, generator: np.random.Generator
    ) -> tuple[Draws, np.ndarray]:
        """The discrete variables given the continuous `values`, and each draw's log probability."""
        zeros = {x: np.zeros((1, *x.type.shape)) for x in self.offsets.values()}
        known = self.density.by_symbol(values)
        drawn = gather(batches(self.density.constants | zeros, known, count, generator), self._draw)
        log_probability = drawn.pop(None)
        return drawn, log_probability

    def _draw(self, points: Points) -> dict[str | None, np.ndarray]:
        indices: dict[str, np.ndarray] = {}
        log_probability = np.zeros(points.count)
        for step in reversed(self.steps):
            table = np.moveaxis(points(step.values), 1, -1)
            rows = np.arange(len(table))[:, None]
            elements = np.arange(table.shape[-2])
            logs = table[rows, *(indices[name] for name in step.scope[1:]), elements]
            points.hold(logs.size)
            weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
            chosen = choose(weights, (points.count, len(elements)), points.generator)
            share = np.take_along_axis(weights, chosen[..., None], -1)[..., 0] / weights.sum(-1)
            log_probability += np.log(share).sum(axis=1)
            indices[step.scope[0]] = chosen
        drawn: dict[str | None, np.ndarray] = {None: log_probability}
        for name, chosen in indices.items():
            states = self.supports[name].values if name in self.plates else self.states[name]
            drawn[name] = states[chosen].reshape(-1, *self.shapes[name])
        return drawn


def _guard_logs(term: Variable, discrete: list[Variable], continuous: list[Variable]) -> Variable:
    """Keep the gradient of log(state * p) from being 0 / 0 where the state makes it impossible."""
    mixed = dependents([term], discrete) & dependents([term], continuous)
    memo: dict[Variable, Variable] = {}
    for node in list(toposort([term])):
        name = scalar_name(node.op)
        if name in ("Log", "Log1p") and node.inputs[0] in mixed:
            (x,) = substitute(node.inputs, memo)
            zero = pt.eq(x, 0 if name == "Log" else -1)
            memo[node.outputs[0]] = pt.switch(zero, -np.inf, node.op(pt.switch(zero, 1, x)))
    return substitute([term], memo)[0]
