"""Sums the discrete variables out of a log density, and draws them again afterwards.

The method is variable elimination (Zhang and Poole, 1994), followed by backward sampling. A vector
that is proved to be a plate is summed over element by element. Any other variable is summed over
all of its joint states.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable, clone
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort

from closedform.graph.operations import scalar_name
from closedform.sampling.backend.program import stabilise
from closedform.sampling.density import Density, Draws
from closedform.sampling.discrete.indices import with_clipped_indices
from closedform.sampling.discrete.plates import conjuncts, factors, is_plate
from closedform.sampling.discrete.supports import MAX_STATES, Support
from closedform.sampling.points import (
    Points,
    Unsupported,
    batches,
    choose,
    dependents,
    gather,
    is_shape,
    substitute,
)

# Stands for log(0) in a table, where minus infinity would make the gradient NaN.
IMPOSSIBLE = -1e200
# The most table entries that are summed without a compiler, which take 160 MB.
MAX_CELLS = 20_000_000
# Links that round to 0 or 1, and whose logs PyTensor's rewrites keep accurate.
SATURATING = ("Sigmoid", "Exp", "Erf", "Erfc")


@dataclass
class LogWeights:
    """A table with an axis for each variable in `scope`, and a last one for a plate's elements."""

    scope: tuple[str, ...]
    values: Variable

    def over(self, scope: tuple[str, ...]) -> Variable:
        """The values, with axes that broadcast to those of a table over a larger scope."""
        order = [self.scope.index(name) if name in self.scope else "x" for name in scope]
        return self.values.dimshuffle(*order, len(self.scope))


class Summation:
    """The sum of a density over its discrete variables, as a graph in the continuous ones.

    Parameters
    ----------
    terms
        The terms of the log density that involve a discrete variable.
    max_cells
        `Unsupported` is raised if the tables would hold more numbers than this.

    Attributes
    ----------
    total
        The log of the sum over all the discrete variables.
    offsets
        For each plate, an input that is added to its (state, element) table. Normally zero.
    cells
        How many numbers the tables hold.
    """

    def __init__(
        self,
        density: Density,
        terms: list[Variable],
        supports: dict[str, Support],
        max_cells: float = MAX_CELLS,
    ) -> None:
        self.density, self.supports, self.shapes = density, supports, density.shapes
        self.cells, self.max_cells = 0, max_cells
        self.factors = {x: factors(density, with_clipped_indices(density, x)) for x in terms}
        scopes = {x: self._scope(x) for own in self.factors.values() for x in own}
        self.plates = [
            name
            for name in supports
            if is_plate(density, name, (x for x, scope in scopes.items() if name in scope))
        ]
        self.states = {name: self._states(name) for name in supports}
        self.steps: list[LogWeights] = []
        self.offsets: dict[str, Variable] = {}
        for term in terms:
            size = 1 if density.is_ragged(term) else prod(density.shape(term))
            self._spend(self._scope(term), size)
        tables = [table for term in terms for table in self._tables(term)]
        for name in self.plates:
            shape = (len(self.states[name]), prod(self.shapes[name]))
            self.offsets[name] = pt.tensor(dtype="float64", shape=shape)
            tables.append(LogWeights((name,), self.offsets[name]))
        self.total = self._eliminate(tables)

    def _scope(self, expression: Variable) -> tuple[str, ...]:
        return tuple(filter(self.density.is_discrete, self.density.involved(expression)))

    def _states(self, name: str) -> np.ndarray:
        """The variable's values along the first axis; a plate's elements are equal in each."""
        shape, values = self.shapes[name], self.supports[name].values
        if name in self.plates or prod(shape) == 1:
            return np.broadcast_to(values.reshape(-1, *[1] * len(shape)), (len(values), *shape))
        if prod(shape) * np.log(len(values)) > np.log(MAX_STATES):
            raise Unsupported(f"{name} has too many joint states")
        return np.array(list(itertools.product(values, repeat=prod(shape)))).reshape(-1, *shape)

    def _spend(self, scope: tuple[str, ...], width: int) -> None:
        self.cells += self._state_count(scope) * width
        if self.cells > self.max_cells:
            raise Unsupported("the discrete variables have too many joint states")

    def _state_count(self, scope: tuple[str, ...]) -> int:
        return prod(len(self.states[name]) for name in scope)

    def _plate_size(self, scope: tuple[str, ...]) -> int:
        sizes = {prod(self.shapes[name]) for name in scope if name in self.plates}
        if len(sizes) > 1:
            raise Unsupported("two discrete vectors of different lengths meet in one term")
        return sizes.pop() if sizes else 1

    def _tables(self, term: Variable) -> list[LogWeights]:
        """A table for each factor of the term."""
        return [self._table(factor) for factor in self.factors[term]]

    def _table(self, factor: Variable) -> LogWeights:
        density, scope = self.density, self._scope(factor)
        if density.is_ragged(factor):
            values = self._state_by_state(factor, scope)
        else:
            grids = {}
            for axis, name in enumerate(scope):
                others = tuple(position for position in range(len(scope)) if position != axis)
                states = np.expand_dims(self.states[name], others)
                grids[density.symbols[name]] = density.number(states)
            continuous = [density.symbols[x] for x in density.informed if x not in self.supports]
            factor = _with_shared_shapes(density, factor, scope)
            factor = _stabilised(_checked_by_state(factor, list(grids)), density.unknowns)
            values = vectorize_graph(_guard_logs(factor, list(grids), continuous), grids)
        values = self._by_element(values, scope, len(scope))
        return LogWeights(scope, pt.switch(values > IMPOSSIBLE, values, IMPOSSIBLE))

    def _by_element(self, values: Variable, scope: tuple[str, ...], leading: int) -> Variable:
        """Keep the `leading` axes, and sum the others to one that runs over a plate's elements."""
        plate_axes = max((len(self.shapes[x]) for x in scope if x in self.plates), default=0)
        values = values.sum(axis=tuple(range(leading + plate_axes, values.ndim)))
        return values.flatten(leading + 1) if plate_axes else values[..., None]

    def _state_by_state(self, factor: Variable, scope: tuple[str, ...]) -> Variable:
        """The totals of a factor whose arrays change length, which no one graph can hold."""
        if len(scope) < len(involved := self.density.involved(factor)):
            raise Unsupported(f"the length of an array depends on one of {', '.join(involved)}")
        counts = [len(self.states[name]) for name in scope]
        rows = np.indices(counts).reshape(len(scope), -1)
        values = {name: self.states[name][row] for name, row in zip(scope, rows, strict=True)}
        total = factor.sum()
        parts = self.density.batches(values, prod(counts))
        return self.density.number(gather(parts, lambda at: {0: at(total)})[0].reshape(counts))

    def _eliminate(self, tables: list[LogWeights]) -> Variable:
        def neighbours(name: str) -> tuple[str, ...]:
            met = (other for table in tables if name in table.scope for other in table.scope)
            return tuple(dict.fromkeys([name, *met]))

        def cost(name: str) -> tuple[bool, int]:
            # Plates go first: a variable that all the elements share cannot be summed for each.
            return name not in self.plates, self._state_count(neighbours(name))

        waiting = list(self.supports)
        while waiting:
            name = min(waiting, key=cost)
            waiting.remove(name)
            scope = neighbours(name)
            self._spend(scope, self._plate_size(scope))
            joint = pt.add(*(table.over(scope) for table in tables if name in table.scope), 0.0)
            self.steps.append(LogWeights(scope, joint))
            largest = disconnected_grad(joint.max(axis=0))
            rest = pt.log(pt.exp(joint - largest).sum(axis=0)) + largest
            if not any(other in self.plates for other in scope[1:]):
                rest = rest.sum(axis=-1, keepdims=True)
            tables = [table for table in tables if name not in table.scope]
            tables.append(LogWeights(scope[1:], rest))
        total = pt.add(*(table.values.sum() for table in tables), 0.0)
        return pt.switch(total > IMPOSSIBLE / 2, total, -np.inf)

    def _batches(
        self, values: Draws, count: int, generator: np.random.Generator | None = None
    ) -> Iterator[Points]:
        zeros = {x: np.zeros((1, *x.type.shape)) for x in self.offsets.values()}
        constants = self.density.constants | zeros
        return batches(constants, self.density.by_symbol(values), count, generator)

    def log_total(self, values: Draws, count: int) -> np.ndarray:
        """The value of `total` at each of `count` values of the continuous variables."""
        return gather(self._batches(values, count), lambda points: {0: self._total_at(points)})[0]

    def _total_at(self, points: Points) -> np.ndarray:
        return points(self.total)

    def draw(
        self, values: Draws, count: int, generator: np.random.Generator
    ) -> tuple[Draws, np.ndarray]:
        """The discrete variables given the continuous `values`, and each draw's log probability."""
        drawn = gather(self._batches(values, count, generator), self._draw)
        log_probability = drawn.pop(None)
        return drawn, log_probability

    def _draw(self, points: Points) -> dict[str | None, np.ndarray]:
        """Draw each variable given those that were summed out after it."""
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


def _with_shared_shapes(density: Density, factor: Variable, scope: tuple[str, ...]) -> Variable:
    """Measure each array at one state, which suits a factor whose shapes are proved not to vary.

    PyTensor would give every state its own copy of a shape, and then fail to broadcast them.
    """
    at_start = {density.symbols[name]: density.number(density.start[name][0]) for name in scope}
    varying = dependents([factor], at_start)
    memo = {
        node.outputs[0]: substitute(node.outputs, at_start)[0]
        for node in toposort([factor])
        if is_shape(node) and node.inputs[0] in varying
    }
    return substitute([factor], memo)[0]


def _checked_by_state(factor: Variable, discrete: list[Variable]) -> Variable:
    """Turn PyMC's checks of parameters into switches, so that each state passes or fails alone.

    PyTensor would make one check of them all, and one invalid state would rule out the others.
    """
    varying = dependents([factor], discrete)
    memo: dict[Variable, Variable] = {}
    for node in list(toposort([factor])):
        is_check = isinstance(node.op, CheckParameterValue) and node.op.can_be_replaced_by_ninf
        if is_check and not varying.isdisjoint(node.inputs[1:]):
            value, *conditions = substitute(node.inputs, memo)
            holds = pt.all([part for each in conditions for part in map(pt.all, conjuncts(each))])
            memo[node.outputs[0]] = pt.switch(holds, value, -np.inf)
    return substitute([factor], memo)[0]


def _stabilised(factor: Variable, unknowns: list[Variable]) -> Variable:
    """Apply the rewrites for accuracy now, while they can still see a log(1 - sigmoid(x)).

    The guards and the axes for the states come between its operations. The rewrites are slow, so a
    factor that they cannot improve is left alone.
    """
    varying = dependents([factor], unknowns)
    links = [x for x in varying if x.owner and scalar_name(x.owner.op) in SATURATING]
    linked = dependents([factor], links)
    if not any(x.owner and scalar_name(x.owner.op) in ("Log", "Log1p") for x in linked):
        return factor
    # They work in place, and the factor's nodes are shared with other graphs.
    _, copies = clone([], [factor], copy_orphans=False)
    return stabilise(copies)[0]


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
