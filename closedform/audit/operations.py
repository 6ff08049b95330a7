"""Runs one PyTensor operation by its Python implementation, so that nothing is compiled."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable


class IntegerOverflow(ArithmeticError):
    """A whole number outgrew 64 bits, so PyTensor's result is not the one that was meant."""


def _log1mexp(x: np.ndarray) -> np.ndarray:
    """Compute log(1 - exp(x)) as in Maechler, "Accurately computing log(1 - exp(-|a|))" (2012)."""
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


# PyTensor runs these one element at a time in Python, which takes seconds on a large data set.
_WHOLE_ARRAY: dict[str, Callable[..., np.ndarray]] = {
    "Softplus": lambda x: np.logaddexp(0.0, x),
    "Log1mexp": _log1mexp,
    "Reciprocal": lambda x: np.true_divide(1.0, x),
    "Identity": lambda x: x,
    "Second": lambda first, second: np.broadcast_arrays(first, second)[1],
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
}
# PyTensor's Python implementation takes at most 31 operands; a sum built in a loop has more.
_ANY_NUMBER_OF_OPERANDS = {"Add": np.add, "Mul": np.multiply}
_CAN_OVERFLOW = {"Mul": np.multiply, "Pow": np.power}


def run(node: Apply, inputs: list[Any]) -> list[Any]:
    """The values of a node's outputs. The node must have been through `prepare_node`."""
    op = node.op
    if isinstance(op, Elemwise):
        name, dtype = type(op.scalar_op).__name__, node.outputs[0].dtype
        if dtype == "int64" and name in _CAN_OVERFLOW:
            in_floats = reduce(_CAN_OVERFLOW[name], [np.asarray(x, float) for x in inputs])
            if np.any(np.abs(in_floats) >= 2.0**63):
                raise IntegerOverflow
        if name in _WHOLE_ARRAY:
            op._check_runtime_broadcast(node, inputs)
            return [np.asarray(_WHOLE_ARRAY[name](*inputs), dtype)]
        if name in _ANY_NUMBER_OF_OPERANDS:
            op._check_runtime_broadcast(node, inputs)
            return [np.asarray(reduce(_ANY_NUMBER_OF_OPERANDS[name], inputs), dtype)]
    if isinstance(op, RandomVariable):
        # Its `perform` would draw from a copy of the generator, and so repeat itself.
        generator, size, *parameters = inputs
        drawn = op.rng_fn(generator, *parameters, None if size is None else tuple(size))
        return [generator, np.asarray(drawn, op.dtype)]
    if isinstance(op, IfElse):
        condition, *branches = inputs
        return branches[: op.n_outs] if condition else branches[op.n_outs :]
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, inputs, cells)
    return [cell[0] for cell in cells]
