"""Small patterns in a PyTensor graph that several of the sampler's proofs look for."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.elemwise import DimShuffle

from closedform.graph.operations import INDEXING, WRITING

INDEX_ADVICE = "Indices count from 0: check the range of the variable that is used as one."


def is_constant(variable: Variable, value: float) -> bool:
    """Whether the variable is written in the graph as this number, or as an array full of it."""
    while variable.owner and isinstance(variable.owner.op, DimShuffle):
        variable = variable.owner.inputs[0]
    return isinstance(variable, Constant) and bool(np.all(variable.data == value))


def integer_indices(node: Apply) -> Iterator[tuple[int, int]]:
    """The position among the node's inputs, and the axis, of each index that picks elements."""
    if not isinstance(node.op, (*INDEXING, *WRITING)):
        return
    first, axis = 2 if isinstance(node.op, WRITING) else 1, 0
    for entry in node.op.idx_list:
        if isinstance(entry, slice):
            axis += 1
        elif node.inputs[first + entry].type.dtype == "bool":
            axis += node.inputs[first + entry].type.ndim
        else:
            yield first + entry, axis
            axis += 1


def clipped_index(index: Variable, length: int | Variable) -> Variable:
    """The nearest index that lies within an axis of this length, in the same type."""
    clipped = pt.clip(pt.as_tensor(index), -length, length - 1)
    return clipped if isinstance(index.type, pt.TensorType) else pt.scalar_from_tensor(clipped)
