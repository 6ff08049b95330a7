"""Runs a PyTensor graph without compiling it, fast enough for a grid of points."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from scipy import special

# PyTensor's Python versions of these take one element at a time, which is too slow for a grid.
_FASTER: dict[str, Callable[..., np.ndarray]] = {
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Log1mexp": lambda x: np.log(-np.expm1(x)),
    # Densities subtract these from each other, which past this size leaves only rounding.
    "GammaLn": lambda x: np.where(x > 1e11, np.nan, special.gammaln(x)),
    "Reciprocal": lambda x: 1.0 / x,
    "Second": lambda x, y: np.broadcast_arrays(x, y)[1],
    "Identity": lambda x: x,
    "Clip": np.clip,
    "Add": lambda *terms: reduce(np.add, terms),
}


def run(output: Variable, inputs: Mapping[Variable, Any]) -> np.ndarray:
    """The value of a graph, by the Python implementation of each operation."""
    known = dict(inputs)

    def value(variable: Variable) -> Any:
        if variable in known:
            return known[variable]
        return variable.data if isinstance(variable, Constant) else variable.get_value()

    for node in toposort([output]):
        results = _results(node, [value(x) for x in node.inputs])
        known.update(zip(node.outputs, results, strict=True))
    return np.asarray(value(output))


def _results(node: Apply, operands: list[Any]) -> list[Any]:
    op = node.op
    if isinstance(op, OpFromGraph):
        inner = dict(zip(op.inner_inputs, operands, strict=True))
        return [run(x, inner) for x in op.inner_outputs]
    if isinstance(op, Elemwise) and (faster := _FASTER.get(type(op.scalar_op).__name__)):
        return [np.asarray(faster(*operands), node.outputs[0].dtype)]
    # PyTensor applies these to one point at a time.
    if isinstance(op, Blockwise) and op.batch_ndim(node) == 1:
        if isinstance(op.core_op, Subtensor | AdvancedSubtensor):
            return [_indexed(node, *operands)]
        if isinstance(op.core_op, Join):
            count = max(len(x) for x in operands)
            parts = [np.broadcast_to(x, (count, *x.shape[1:])) for x in operands]
            return [np.concatenate(parts, axis=op.core_op.axis + 1)]
    return _performed(node, operands)


def _performed(node: Apply, operands: list[Any]) -> list[Any]:
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.prepare_node(node, None, None, "py")
    node.op.perform(node, operands, cells)
    return [cell[0] for cell in cells]


def _indexed(node: Apply, array: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    """Index an array at each point, asking PyTensor only once for each distinct index."""
    key = np.zeros(1, dtype=np.int64)
    for index in indices:
        for column in index.reshape(len(index), -1).T.astype(np.int64):
            key = key * (np.ptp(column) + 1) + column - column.min()
    _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
    distinct = [index if len(index) == 1 else index[first] for index in indices]
    positions = np.arange(array[0].size).reshape(1, *array.shape[1:])
    on_positions = node.op.make_node(pt.as_tensor(positions), *node.inputs[1:])
    (chosen,) = _performed(on_positions, [positions, *distinct])
    chosen = np.broadcast_to(chosen, (len(first), *chosen.shape[1:]))[inverse]
    rows = np.arange(len(array)).reshape(-1, *[1] * (chosen.ndim - 1))
    return array.reshape(len(array), -1)[rows, chosen]
