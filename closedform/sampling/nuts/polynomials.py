"""Proves from the graph that an expression is a polynomial in some of its inputs."""

from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort

from closedform.graph.operations import core_name, scalar_name
from closedform.sampling.patterns import is_constant
from closedform.sampling.points import is_shape

# Linear in all their inputs together, or in their first input if the others are held fixed.
_LINEAR = ("Add", "Sub", "Neg", "Sum", "DimShuffle", "ViewOp", "MakeVector")
_LINEAR_IN_FIRST = (
    "TrueDiv",
    "CheckParameterValue",
    "SpecifyShape",
    "Alloc",
    "Subtensor",
    "AdvancedSubtensor",
)
# Linear in their other inputs if the first is held fixed.
_LINEAR_IN_REST = ("Switch", "Second", "SolveTriangular")


def degree(
    expression: Variable, inputs: Sequence[Variable], fixed: Sequence[Variable] = ()
) -> float:
    """Return a bound on the expression's degree in `inputs`; infinite if it is no polynomial.

    Those in `fixed` count as constants, even if they were worked out from the inputs.
    """
    degrees: dict[Variable, float] = dict.fromkeys(inputs, 1)
    for node in toposort([expression], blockers=[*inputs, *fixed]):
        given = [degrees.get(x, 0) for x in node.inputs]
        if any(given) and not is_shape(node):
            degrees.update(dict.fromkeys(node.outputs, _node_degree(node, given)))
    return degrees.get(expression, 0)


def _node_degree(node: Apply, given: list[float]) -> float:
    """The degree of a node's output, given those of its inputs."""
    name = scalar_name(node.op) or core_name(node.op)
    if name in _LINEAR or (name in _LINEAR_IN_REST and not given[0]):
        return max(given)
    if name in _LINEAR_IN_FIRST and not any(given[1:]):
        return given[0]
    if name in ("Mul", "Dot"):
        return sum(given)
    if name == "Sqr" or (name == "Pow" and is_constant(node.inputs[1], 2)):
        return 2 * given[0]
    return np.inf
