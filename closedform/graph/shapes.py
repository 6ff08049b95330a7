"""Whether the shape of an operation's result can follow the numbers that go into it."""

from collections.abc import Collection

import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import ancestors
from pytensor.tensor import basic
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.exceptions import ShapeError
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Shape, Shape_i

from closedform.graph.operations import INDEXING, UNCHANGED, WRITING, scalar_name

# The shapes of their results follow from the shapes of their inputs alone.
_REGULAR = (
    *UNCHANGED,
    *WRITING,
    Blockwise,
    CAReduce,
    CumOp,
    DimShuffle,
    Dot,
    Shape,
    Shape_i,
    basic.Join,
    basic.MakeVector,
)


def sets_length(node: Apply, positions: Collection[int]) -> bool:
    """Whether the values of the inputs at these positions may decide the shape of an output.

    A mask does, and so does the end of a slice. False is a proof; True may be mere caution.
    """
    op = node.op
    if not positions or scalar_name(op) or isinstance(op, _REGULAR):
        return False
    if not any(None in getattr(output.type, "shape", ()) for output in node.outputs):
        return False
    if isinstance(op, INDEXING):
        return not all(position == 0 or is_integer_index(node, position) for position in positions)
    return _inferred_shape_reads(node, positions)


def is_integer_index(node: Apply, position: int) -> bool:
    """Whether this input of an indexing operation picks elements: no mask, no end of a slice."""
    return position - 1 in node.op.idx_list and node.inputs[position].type.dtype != "bool"


def _inferred_shape_reads(node: Apply, positions: Collection[int]) -> bool:
    """Ask PyTensor for the outputs' shapes as expressions, and see whether they use the inputs."""
    shapes = [
        tuple(pt.lscalar() for _ in range(x.type.ndim)) if hasattr(x.type, "ndim") else None
        for x in node.inputs
    ]
    try:
        inferred = node.op.infer_shape(node, shapes)
    except (AttributeError, NotImplementedError, ShapeError):
        return True
    lengths = [pt.as_tensor(length) for shape in inferred for length in shape or ()]
    used = set(ancestors(lengths))
    return any(node.inputs[position] in used for position in positions)
