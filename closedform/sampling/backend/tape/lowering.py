"""Turns a PyTensor graph into a tape. What follows only from constants is worked out at once.

As in `closedform.graph.operations`, each array has one more axis than its tensor, of length 1.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.gradient import DisconnectedGrad
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Split
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import tensor

from closedform.errors import NoClosedForm
from closedform.graph.algebra import align
from closedform.graph.operations import (
    INDEXING,
    WRITING,
    moved_inputs,
    perform,
    reduced_axes,
    scalar_name,
    widen,
)
from closedform.sampling.backend.tape.assembler import NeedsCompiler, is_cells
from closedform.sampling.backend.tape.elementwise import (
    combined,
    differentiable,
    lower_elementwise,
    truth,
    where,
)
from closedform.sampling.backend.tape.interpreter import Code
from closedform.sampling.backend.tape.loops import unrolled
from closedform.sampling.backend.tape.matrices import MATRIX_OPERATIONS, lower_matrices
from closedform.sampling.backend.tape.recorder import Recorder
from closedform.sampling.backend.tape.repeats import once_each, repeats

# A loop in Python over more blocks than this would take as long as compiling.
MAX_BLOCKS = 50_000
# The ufunc of each reduction other than a sum, and the value that it starts from.
_REDUCTIONS: dict[str, tuple[np.ufunc, float]] = {
    "Prod": (np.multiply, 1),
    "Max": (np.maximum, -np.inf),
    "Min": (np.minimum, np.inf),
    "All": (np.minimum, 1),
    "Any": (np.maximum, 0),
}


def lower(tape: Recorder, outputs: Sequence[Variable], inputs: dict[Variable, Any]) -> list[Any]:
    """Write the instructions for a graph, given its inputs as cells or constants.

    Raises `NeedsCompiler` if there is an operation that they cannot do.
    """
    values = dict(inputs)

    def value(variable: Variable) -> Any:
        if isinstance(variable, Constant):
            return None if variable.data is None else widen(np.array(variable.data))[None]
        if variable not in values:
            raise NeedsCompiler
        return values[variable]

    for node in toposort(outputs, blockers=inputs):
        results = _lower_node(tape, node, [value(x) for x in node.inputs])
        results = results if isinstance(results, list) else [results]
        values.update(zip(node.outputs, results, strict=True))
    return [value(x) for x in outputs]


def _lower_node(tape: Recorder, node: Apply, inputs: list[Any]) -> Any:
    """Write one operation on the tape and return its result, or raise `NeedsCompiler`.

    Shapes, broadcasts and operations on constants are worked out now, and take no instruction.
    """
    op = node.op
    if isinstance(op, Shape | Shape_i):
        lengths = np.array([inputs[0].shape[1:]], dtype=np.int64)
        return lengths[:, op.i] if isinstance(op, Shape_i) else lengths
    if scalar_name(op) == "Second":
        return np.broadcast_to(inputs[1], np.broadcast(*inputs).shape)
    if isinstance(op, OpFromGraph):
        return lower(tape, op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
    if not any(map(is_cells, inputs)):
        return _in_numpy(node, inputs)
    if scalar_name(op):
        types = [x.type.dtype for x in (*node.inputs, *node.outputs)]
        scalar_op = getattr(op, "scalar_op", op)
        return once_each(partial(lower_elementwise, tape, scalar_op, types), inputs)
    if isinstance(op, DisconnectedGrad):
        return tape.copy(inputs[0])
    if moved := len(moved_inputs(node)):
        return _moved(tape, node, inputs, moved)
    for kind, rule in _RULES:
        if isinstance(op, kind):
            return rule(tape, node, inputs)
    core = op.core_op if isinstance(op, Blockwise) else op
    if type(core).__name__ in MATRIX_OPERATIONS:
        return lower_matrices(tape, core, inputs)
    if isinstance(op, Blockwise):
        return _block_by_block(tape, node, inputs)
    raise NeedsCompiler


def _block_by_block(tape: Recorder, node: Apply, inputs: list[Any]) -> list[np.ndarray]:
    """Apply an operation to each block of a stack in turn."""
    ends = 1 + node.op.batch_ndim(node)
    batch = np.broadcast_shapes(*(x.shape[:ends] for x in inputs))
    if not 0 < prod(batch) <= MAX_BLOCKS:
        raise NeedsCompiler
    kinds = [tensor(dtype=x.dtype, shape=x.type.shape[ends - 1 :]) for x in node.inputs]
    core = node.op.core_op.make_node(*kinds)
    stacks = [np.broadcast_to(x, batch + x.shape[ends:]) for x in inputs]
    blocks = [
        lower(tape, core.outputs, {k: x[at][None] for k, x in zip(kinds, stacks, strict=True)})
        for at in np.ndindex(batch)
    ]
    outputs = (tape.stack(output, axis=0) for output in zip(*blocks, strict=True))
    return [x.reshape(batch + x.shape[2:]) for x in outputs]


def _in_numpy(node: Apply, inputs: list[Any], rule: Any = perform) -> Any:
    """The node's value. One that fails is left to the compiler, which fails just as PyMC does."""

    def report(broken: np.ndarray) -> None:
        if broken.any():
            raise NeedsCompiler

    try:
        return rule(node.op, node, inputs, report)
    except NoClosedForm as error:
        raise NeedsCompiler from error


def _moved(tape: Recorder, node: Apply, inputs: list[Any], count: int) -> Any:
    """Rearrange the cells of the first `count` inputs. The others must be constants."""
    if any(map(is_cells, inputs[count:])):
        raise NeedsCompiler
    return _in_numpy(node, [*map(tape.cells, inputs[:count]), *inputs[count:]])


def _increment(tape: Recorder, node: Apply, inputs: list[Any]) -> np.ndarray:
    x, terms, *indices = inputs
    if any(map(is_cells, indices)) or getattr(node.op, "ignore_duplicates", False):
        raise NeedsCompiler
    numbers = np.arange(x.size).reshape(x.shape)
    places = _in_numpy(node, [numbers, *indices], perform.dispatch(INDEXING[0]))
    return tape.add_at(x, places, align(terms, places.ndim - 1))


def _split(tape: Recorder, node: Apply, inputs: list[Any]) -> list[np.ndarray]:
    if is_cells(inputs[-1]):
        raise NeedsCompiler
    axis = node.op.axis % node.inputs[0].ndim + 1
    return np.split(inputs[0], np.cumsum(inputs[-1][0])[:-1], axis=axis)


def _repeat(tape: Recorder, node: Apply, inputs: list[Any]) -> np.ndarray:
    if is_cells(inputs[1]):
        raise NeedsCompiler
    return np.repeat(inputs[0], inputs[1][0], axis=node.op.axis + 1)


def _reduce(tape: Recorder, node: Apply, inputs: list[Any]) -> np.ndarray:
    """Write a sum, product, extreme or truth test along some axes, and record its gradient."""
    (x,), name = inputs, type(node.op).__name__
    axes = tuple(axis % x.ndim for axis in reduced_axes(node))
    if name != "Sum" and name not in _REDUCTIONS:
        raise NeedsCompiler
    if len(axes) == x.ndim - 1 and name != "Prod" and (found := repeats([x])):
        numbers, examples = found
        x, axes = x.flat[examples][None], (1,)
        if name == "Sum":
            x = differentiable(tape, np.multiply, x, np.bincount(numbers.ravel()))
    if name == "Sum":
        return tape.total(x, axes).squeeze(axes)
    if name in ("All", "Any"):
        x = truth(tape, x, node.inputs[0].type.dtype)
    if all(x.shape[axis] == 1 for axis in axes):
        return x.squeeze(axes)
    out = tape.reduce(*_REDUCTIONS[name], x, axes)

    def pullback(_: int, adjoint: np.ndarray) -> tuple[Any, Any]:
        if name == "Prod":
            return adjoint, tape.apply(np.divide, out, x)
        return adjoint, tape.apply(Code.EQUAL, out, x)

    return (out if name in ("All", "Any") else tape.record(out, [x], pullback)).squeeze(axes)


def _cumulate(tape: Recorder, node: Apply, inputs: list[Any]) -> np.ndarray:
    """Running sums or products, in steps that double (Hillis and Steele, 1986)."""
    axis = node.op.axis % node.inputs[0].ndim + 1
    x, function = np.moveaxis(inputs[0], axis, 0), np.add if node.op.mode == "add" else np.multiply
    for power in range(max(len(x) - 1, 0).bit_length()):
        step = 2**power
        x = np.concatenate([x[:step], differentiable(tape, function, x[step:], x[:-step])])
    return np.moveaxis(x, 0, axis)


def _check(tape: Recorder, node: Apply, inputs: list[Any]) -> np.ndarray:
    """An invalid parameter gives minus infinity, as in PyMC, and any other failed check NaN."""
    tests = [truth(tape, x, y.type.dtype) for x, y in zip(inputs[1:], node.inputs[1:], strict=True)]
    holds = combined(tape, np.multiply, tests)
    is_parameter = isinstance(node.op, CheckParameterValue) and node.op.can_be_replaced_by_ninf
    failed = np.array(-np.inf if is_parameter else np.nan)
    return once_each(lambda operands: where(tape, *operands), [holds, inputs[0], failed])


def _if_else(tape: Recorder, node: Apply, inputs: list[Any]) -> list[np.ndarray]:
    test, count = truth(tape, inputs[0], node.inputs[0].type.dtype), len(node.outputs)
    pairs = list(zip(inputs[1 : 1 + count], inputs[1 + count :], strict=True))
    if any(yes.shape != no.shape for yes, no in pairs):
        raise NeedsCompiler
    return [where(tape, test, yes, no) for yes, no in pairs]


_RULES: list[tuple[Any, Callable[..., Any]]] = [
    (WRITING, _increment),
    (Split, _split),
    (Repeat, _repeat),
    (Scan, lambda tape, node, inputs: unrolled(tape, node.op, inputs, lower)),
    (CAReduce, _reduce),
    (CumOp, _cumulate),
    (CheckAndRaise, _check),
    (IfElse, _if_else),
]
