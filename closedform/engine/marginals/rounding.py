"""Which computed values are one and the same state, although floating point tells them apart.

`3/10 - 4/10 + 0.1` comes out as -3e-17, not 0, while `0.5**60` is truly different from `0.5**61`.
The values alone cannot say which case is which, but the operations that made them can. So a bound
on the rounding error is carried through the graph: this is running error analysis (Higham,
Accuracy and Stability of Numerical Algorithms).
"""

from functools import reduce
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable

from closedform.graph.evaluation import Evaluator
from closedform.graph.operations import core_name, moved_inputs, perform, scalar_name

# The relative error of one operation, with room for a library function that is a few steps off.
_STEP = 4 * np.finfo(float).eps
# The relative error allowed to an operation that has no rule here, such as a matrix inverse.
DEFAULT_ERROR = 1e-13

# Operations whose result moves by no more than their inputs do.
_ADDITIVE = {"Add", "Sub", "Neg", "Abs", "Maximum", "Minimum", "Clip", "Cast", "Identity"}


def rounding_error(expression: Variable, evaluate: Evaluator) -> np.ndarray:
    """Bound how far each computed value of the expression is from what exact arithmetic gives."""
    bounds: dict[Variable, np.ndarray] = {}
    # A stack, because a model built in a loop can be deeper than Python's recursion limit.
    stack = [expression]
    while stack:
        variable = stack.pop()
        if variable in bounds:
            continue
        value = evaluate(variable)
        if value.dtype.kind != "f":
            bounds[variable] = np.zeros((1, *value.shape[1:]))
        elif variable.owner is None or variable in evaluate.names:
            bounds[variable] = _STEP * np.abs(value)
        elif not (sources := _sources(variable.owner)):
            bounds[variable] = DEFAULT_ERROR * np.abs(value)
        elif waiting := [x for x in sources if x not in bounds]:
            stack += [variable, *waiting]
        else:
            inherited = _inherited(variable.owner, value, [bounds[x] for x in sources], evaluate)
            bound = np.nan_to_num(inherited + _STEP * np.abs(value), nan=0, posinf=0)
            bounds[variable] = np.broadcast_to(bound, (len(bound), *value.shape[1:]))
    return np.nan_to_num(bounds[expression], nan=0, posinf=0)


def _is_sum(node: Apply) -> bool:
    name = core_name(node.op)
    return name == "Sum" or (name == "CumOp" and node.op.mode == "add")


def _sources(node: Apply) -> list[Variable]:
    """Return the inputs whose errors reach the result, or nothing if there is no rule."""
    name = scalar_name(node.op)
    if name in ("Switch", "Second"):
        return node.inputs[1:]
    if name in _ADDITIVE or name in ("Mul", "TrueDiv", "Sqr", "Pow", "Exp", "Log", "Sqrt"):
        return node.inputs
    if _is_sum(node) or core_name(node.op) == "Dot":
        return node.inputs
    return node.inputs[: len(moved_inputs(node))]


def _inherited(node: Apply, value: np.ndarray, errors: list[Any], evaluate: Evaluator) -> Any:
    """Return the error that the node's result takes over from its inputs, to first order."""
    name = scalar_name(node.op)
    if name in _ADDITIVE or name == "Second":
        return reduce(np.add, errors)
    inputs = [evaluate(x) for x in node.inputs]
    if name == "Switch":
        return np.where(inputs[0], *errors)
    if not name and core_name(node.op) != "Dot":
        return perform(node.op, node, errors + inputs[len(errors) :], evaluate.report)
    sizes = [np.abs(x.astype(float)) for x in inputs]
    if name in ("Mul", "Sqr", ""):
        # The product rule: each factor's error in turn, times the sizes of the others.
        if name == "Sqr":
            return 2 * sizes[0] * errors[0]
        terms = ([*sizes[:i], error, *sizes[i + 1 :]] for i, error in enumerate(errors))
        return reduce(np.add, (perform(node.op, node, x, evaluate.report) for x in terms))
    # An input that is nothing but rounding has no relative error to speak of.
    relative = [np.where(x > error, error / x, 0) for x, error in zip(sizes, errors, strict=True)]
    if name == "TrueDiv":
        return errors[0] / sizes[1] + np.abs(value) * relative[1]
    if name == "Exp":
        return value * errors[0]
    if name == "Log":
        return relative[0]
    exponent = 0.5 if name == "Sqrt" else inputs[1]
    of_noise = np.where((sizes[0] <= errors[0]) & (exponent > 0), errors[0] ** exponent, 0)
    return np.abs(value * exponent) * relative[0] + of_noise


def merge(values: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group sorted values whose rounding errors overlap.

    Returns the position at which each group starts, the value that stands for it (zero, if that
    is within reach), and how far from that value a number can be and still belong to the group.
    """
    gaps = np.diff(values)
    same = (gaps <= errors[1:] + errors[:-1]) | (values[1:] == values[:-1])
    # Floating point holds whole numbers exactly, so two different ones are never one state.
    whole = values == np.floor(values)
    same &= ~(whole[1:] & whole[:-1] & (gaps > 0))
    starts = np.flatnonzero(np.append(True, ~same))
    low, high = values[starts], np.maximum.reduceat(values, starts)
    if values.dtype.kind != "f":
        return starts, low, np.zeros(len(starts))
    width = np.nan_to_num(high - low)
    error = np.maximum.reduceat(errors, starts)
    middle = values[(starts + np.append(starts[1:], len(values))) // 2]
    states = np.where(np.abs(middle) <= error + width, 0.0, middle)
    # No state reaches past the middle of the way to its neighbour.
    room = np.nan_to_num(np.diff(states, prepend=-np.inf, append=np.inf), nan=np.inf) / 2
    # PyMC may reach the same state by other steps, and so with other rounding.
    reach = np.maximum(error + width, np.nan_to_num(DEFAULT_ERROR * np.abs(states), posinf=0))
    return starts, states, np.minimum(reach, np.minimum(room[:-1], room[1:]))
