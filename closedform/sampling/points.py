"""Evaluates and rewrites PyTensor graphs without compiling them.

Every value has one more axis than its tensor. The first runs over points, and has length 1 where
the value is the same at all of them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i

from closedform.graph.evaluation import Evaluator, is_random
from closedform.graph.operations import widen
from closedform.graph.shapes import sets_length
from closedform.graph.symbolic import Ragged

type Values = dict[Variable, np.ndarray]

# Intermediate numbers held at once, which bounds the memory of a batch.
BATCH_CELLS = 8_000_000


class Unsupported(Exception):
    """This way of sampling does not suit the model, so the next one is tried."""


class InvalidParameter(Exception):
    """NumPy or SciPy refuses to draw with these parameters, such as a negative scale."""


class Points(Evaluator):
    """The graph's evaluator, for the sampler: it takes values by graph variable, and can draw.

    Parameters
    ----------
    constants
        Values that are the same at every point, now and later. Added to, so that work is shared.
    known
        The values of the other inputs.
    count, generator
        A random variable that is not known is drawn afresh for each of `count` points.
    """

    def __init__(
        self,
        constants: Values,
        known: Mapping[Variable, np.ndarray],
        count: int = 1,
        generator: np.random.Generator | None = None,
    ) -> None:
        super().__init__({}, constants, {})
        self.known = self.memo
        self.known.update(known)
        self.count, self._held = count, 0
        self.generator = generator or np.random.default_rng(0)

    def __call__(self, target: Variable) -> Any:
        """The expression's value, with the points along its first axis."""
        with np.errstate(all="ignore"):
            return super().__call__(target)

    @property
    def cells(self) -> int:
        """How many numbers the work so far has taken, constants aside."""
        return self._held + sum(x.size for x in self.known.values() if isinstance(x, np.ndarray))

    def hold(self, cells: int) -> None:
        """Count numbers that the caller works out for these points."""
        self._held += cells

    def inner(self, constants: Values) -> "Points":
        """An evaluator for a graph inside an operation, which draws from the same generator."""
        return Points(constants, {}, self.count, self.generator)

    def draw(self, node: Apply) -> list[Any]:
        """A fresh draw for each point."""
        inputs = [self(x) for x in node.inputs]
        if not isinstance(node.op, RandomVariable):
            return self.inline(node.op, inputs, {})
        inputs = inputs[1:]
        size = inputs[0]
        is_ragged = any(isinstance(x, Ragged) for x in inputs)
        if not is_ragged and (size is None or np.all(size == size[0])):
            # An error here may be the model's, or that of a family that takes no batch of points.
            with suppress(ValueError):
                return [None, self._draw_together(node, *inputs)]
        return [None, self._draw_in_turn(node, inputs)]

    def _draw_together(self, node: Apply, size: np.ndarray | None, *parameters: np.ndarray) -> Any:
        """Draw for all points in one call, which needs the same shape at each."""
        op = node.op
        batches = [
            x.shape[1 : x.ndim - core] for x, core in zip(parameters, op.ndims_params, strict=True)
        ]
        batch = np.broadcast_shapes(*batches) if size is None else size[0].tolist()
        shape = (self.count, *batch)
        if isinstance(op, CategoricalRV):
            # PyTensor's own loops over the draws in Python.
            return choose(parameters[0], shape, self.generator)
        return widen(op.rng_fn(self.generator, *parameters, shape), node.outputs[1].dtype)

    def _draw_in_turn(self, node: Apply, inputs: list[Any]) -> Any:
        """Draw at one point after another, just as PyMC would. Raises `InvalidParameter`."""
        columns = [x.rows if isinstance(x, Ragged) else [None] if x is None else x for x in inputs]
        rows = []
        for point in range(self.count):
            size, *parameters = (column[point % len(column)] for column in columns)
            try:
                row = node.op.rng_fn(
                    self.generator, *parameters, size if size is None else (*size,)
                )
            except ValueError as error:
                raise InvalidParameter(error) from error
            rows.append(widen(np.asarray(row), node.outputs[1].dtype))
        return np.stack(rows) if len({row.shape for row in rows}) == 1 else Ragged(rows)


def is_shape(node: Apply) -> bool:
    """Whether the node measures its input."""
    return isinstance(node.op, Shape | Shape_i)


def choose(weights: np.ndarray, shape: Sequence[int], generator: np.random.Generator) -> np.ndarray:
    """Indices into the last axis of `weights`, each drawn in proportion to its weight."""
    ends = np.cumsum(weights, axis=-1)
    levels = generator.random((*shape, 1)) * ends[..., -1:]
    if ends.size == ends.shape[-1]:
        return np.searchsorted(ends.ravel()[:-1], levels[..., 0], side="right")
    return (ends[..., :-1] <= levels).sum(axis=-1)


def batches(
    constants: Values,
    known: Mapping[Variable, np.ndarray],
    count: int,
    generator: np.random.Generator | None = None,
) -> Iterator[Points]:
    """Split the points into batches, each sized by the memory that the one before took."""
    start, step = 0, 1
    while start < count:
        size = min(step, count - start)
        part = {x: v if len(v) == 1 else v[start : start + size] for x, v in known.items()}
        points = Points(constants, part, size, generator)
        yield points
        start += size
        step = max(1, min(BATCH_CELLS * size // max(points.cells, size), max(4096, 4 * size)))


def gather(
    parts: Iterable[Points], compute: Callable[[Points], Mapping[Any, np.ndarray]]
) -> dict[Any, np.ndarray]:
    """Apply `compute` to each batch, and join the results along the axis of points."""
    results: dict[Any, list[np.ndarray]] = {}
    for points in parts:
        for key, value in compute(points).items():
            whole = np.broadcast_to(value, (points.count, *value.shape[1:]))
            results.setdefault(key, []).append(whole)
    return {key: np.concatenate(values) for key, values in results.items()}


def substitute(outputs: Sequence[Variable], memo: dict[Variable, Variable]) -> list[Variable]:
    """The outputs, with each key of `memo` replaced by its value. `memo` learns every new node."""
    for node in list(toposort(outputs, blockers=memo)):
        if any(x in memo for x in node.inputs):
            new = rebuilt(node, [memo.get(x, x) for x in node.inputs])
            for before, after in zip(node.outputs, new, strict=True):
                memo.setdefault(before, after)
    return [memo.get(output, output) for output in outputs]


def rebuilt(node: Apply, inputs: Sequence[Variable]) -> list[Variable]:
    """The node's outputs for other inputs, whose types may differ."""
    outputs = node.clone_with_new_inputs(inputs, strict=False).outputs
    for before, after in zip(node.outputs, outputs, strict=True):
        # A tag can mark a matrix as triangular, which spares a Cholesky decomposition.
        after.tag = copy(before.tag)
    return outputs


def dependents(outputs: Sequence[Variable], inputs: Iterable[Variable]) -> set[Variable]:
    """The inputs, and all on the way to the outputs whose value follows theirs.

    A shape counts only where it can itself follow them, as that of `dice[dice > 3]` does.
    """
    found = set(inputs)
    ragged: set[Variable] = set()
    for node in list(toposort(outputs, blockers=found)):
        following = [position for position, x in enumerate(node.inputs) if x in found]
        varies = not ragged.isdisjoint(node.inputs)
        if following and (varies or not is_shape(node)):
            found.update(node.outputs)
            if varies or (not is_random(node) and sets_length(node, following)):
                ragged.update(x for x in node.outputs if None in getattr(x.type, "shape", ()))
    return found
