"""Evaluates and rewrites PyTensor graphs without compiling them.

Every value has one more axis than its tensor. The first runs over points, and has length 1 where
the value is the same at all of them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i
from scipy import special

from closedform.graph.operations import perform, scalar_name, widen

type Values = dict[Variable, np.ndarray]

# Intermediate numbers held at once, which bounds the memory of a batch.
BATCH_CELLS = 8_000_000

_ALONG_AXIS = {
    # SciPy's logsumexp would import JAX, where it is installed.
    "LogSumExp": np.logaddexp.reduce,
    "LogSoftmax": special.log_softmax,
    "Softmax": special.softmax,
}


class Unsupported(Exception):
    """This way of sampling does not suit the model, so the next one is tried."""


class Points:
    """The values of expressions at `count` points.

    Parameters
    ----------
    constants
        Values that are the same at every point, now and later. Added to, so that work is shared.
    known
        The values of the other inputs.
    count, generator
        A random variable that is not known is drawn afresh for each point.
    """

    def __init__(
        self,
        constants: Values,
        known: Mapping[Variable, np.ndarray],
        count: int = 1,
        generator: np.random.Generator | None = None,
    ) -> None:
        self.constants, self.known, self.count = constants, dict(known), count
        self._held = 0
        self.generator = generator or np.random.default_rng(0)

    def __call__(self, target: Variable) -> np.ndarray:
        # A stack, because a model built in a loop can be deeper than Python's recursion limit.
        stack = [target]
        with np.errstate(all="ignore"):
            while stack:
                variable = stack.pop()
                if self._has(variable):
                    continue
                if variable.owner is None:
                    self.constants[variable] = _leaf(variable)
                elif waiting := [x for x in _needed(variable.owner) if not self._has(x)]:
                    stack += [variable, *waiting]
                else:
                    self._run(variable.owner)
        return self._get(target)

    @property
    def cells(self) -> int:
        """How many numbers the work so far has taken, constants aside."""
        return self._held + sum(value.size for value in self.known.values() if value is not None)

    def hold(self, cells: int) -> None:
        """Count numbers that the caller works out for these points."""
        self._held += cells

    def _has(self, variable: Variable) -> bool:
        return variable in self.known or variable in self.constants

    def _get(self, variable: Variable) -> Any:
        return self.known[variable] if variable in self.known else self.constants[variable]

    def _run(self, node: Apply) -> None:
        needed = _needed(node)
        skipped = node.inputs[: len(node.inputs) - len(needed)]
        blanks = [np.broadcast_to(0, (1, *x.type.shape)) for x in skipped]
        result = self._apply(node, blanks + [self._get(x) for x in needed])
        varies = any(x in self.known or isinstance(x.type, RandomType) for x in needed)
        home = self.known if varies and not is_shape(node) else self.constants
        results = result if isinstance(result, list) else [result]
        for output, value in zip(node.outputs, results, strict=True):
            if not self._has(output):
                home[output] = value

    def _apply(self, node: Apply, inputs: list[Any]) -> Any:
        op = node.op
        if is_shape(node):
            lengths = np.array([inputs[0].shape[1:]], dtype=np.int64)
            return lengths[:, op.i] if isinstance(op, Shape_i) else lengths
        if isinstance(op, RandomVariable):
            return [None, self._draw(node, inputs[1], inputs[2:])]
        if function := _ALONG_AXIS.get(type(op).__name__):
            axes = range(node.inputs[0].ndim) if op.axis is None else np.atleast_1d(op.axis)
            return function(inputs[0], axis=tuple(a % node.inputs[0].ndim + 1 for a in axes))
        if isinstance(op, OpFromGraph):
            known = dict(zip(op.inner_inputs, inputs, strict=True))
            return list(map(Points({}, known, self.count, self.generator), op.inner_outputs))
        if scalar_name(op) == "Second":
            return np.broadcast_arrays(*inputs)[1]
        return perform(op, node, inputs, lambda broken: None)

    def _draw(self, node: Apply, size: np.ndarray | None, parameters: list[np.ndarray]) -> Any:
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


def _leaf(variable: Variable) -> Any:
    if isinstance(variable.type, RandomType):
        return None
    if isinstance(variable, SharedVariable):
        return widen(variable.get_value())[None]
    if isinstance(variable, Constant):
        return None if variable.data is None else widen(variable.data)[None]
    raise Unsupported(f"{variable} has no value")


def _needed(node: Apply) -> list[Variable]:
    """The inputs to evaluate: not one that gives only its shape, if that is known anyway."""
    shape_only = is_shape(node) or scalar_name(node.op) == "Second"
    is_known = shape_only and None not in getattr(node.inputs[0].type, "shape", (None,))
    return node.inputs[1:] if is_known else node.inputs


def is_shape(node: Apply) -> bool:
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
    """The inputs, and all on the way to the outputs whose value (not only shape) follows them."""
    found = set(inputs)
    for node in list(toposort(outputs, blockers=found)):
        if not is_shape(node) and not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found
