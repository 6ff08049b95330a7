"""Rebuilds a PyTensor graph in 64-bit arithmetic.

PyTensor stores a small constant in the narrowest type that holds it, so that
``switch(z, 100, 20) * 2`` comes out as -56. The user meant 200.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.scalar import Cast
from pytensor.tensor.basic import ARange, MakeVector
from pytensor.tensor.elemwise import CAReduce, Elemwise


def widened(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    """Copy the graph with 64-bit numbers throughout, and with its subgraph operations unpacked."""
    copies = dict(replacements)

    def copy_of(variable: Variable) -> Variable:
        if variable not in copies:
            copies[variable] = _wide(variable)
        return copies[variable]

    for node in toposort(outputs, blockers=replacements):
        results = _rebuilt(node, [copy_of(x) for x in node.inputs])
        copies.update(zip(node.outputs, map(_wide, results), strict=True))
    return [copy_of(output) for output in outputs]


def _wide_dtype(dtype: str) -> str:
    if dtype.startswith("float"):
        return "float64"
    return "int64" if "int" in dtype else dtype


def _wide(variable: Variable) -> Variable:
    if not isinstance(variable.type, pt.TensorType):
        return variable
    dtype = _wide_dtype(variable.dtype)
    if dtype == variable.dtype:
        return variable
    if isinstance(variable, Constant):
        return variable.type.clone(dtype=dtype).make_constant(np.asarray(variable.data, dtype))
    return variable.astype(dtype)


def _rebuilt(node: Apply, inputs: list[Variable]) -> list[Variable]:
    """Apply the node's operation to wider inputs, replacing one that fixes a narrow result."""
    op = node.op
    if isinstance(op, OpFromGraph):
        return widened(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
    if isinstance(op, HasInnerGraph) or getattr(op, "itypes", None):
        # A loop, or a user's own operation, accepts only the types that it was made for.
        inputs = [
            new if new.type == old.type else new.astype(old.dtype)
            for old, new in zip(node.inputs, inputs, strict=True)
        ]
    dtype = getattr(node.outputs[0].type, "dtype", "")
    if _wide_dtype(dtype) != dtype:
        dtype = _wide_dtype(dtype)
        if isinstance(op, MakeVector | ARange):
            return type(op)(dtype).make_node(*inputs).outputs
        if isinstance(op, CAReduce) and op.dtype is not None:
            return op.clone(dtype=dtype, acc_dtype=dtype).make_node(*inputs).outputs
        if isinstance(op, Elemwise) and isinstance(op.scalar_op, Cast):
            return [inputs[0].astype(dtype)]
        if isinstance(op, Elemwise) and all(x.dtype == "bool" for x in inputs):
            inputs = [x.astype("int64") for x in inputs]
    if all(new.type == old.type for old, new in zip(node.inputs, inputs, strict=True)):
        return Apply(op, inputs, [output.type() for output in node.outputs]).outputs
    return op.make_node(*inputs).outputs
