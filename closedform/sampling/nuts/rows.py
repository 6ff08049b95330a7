"""Proves from the graph that a log density is a weighted sum over the rows of a table of data.

The proof follows the axis of rows through every operation. Each must treat all rows alike and keep
them apart, until they are multiplied by their weights and summed.
"""

from collections.abc import Collection

from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.blockwise import Blockwise

from closedform.graph.operations import INDEXING, core_name, scalar_name
from closedform.sampling.backend.program import Program, used_inputs

# For each array that has a row for each observation, the axis that runs over the rows.
type RowAxes = dict[Variable, int]

_REDUCTIONS = ("Sum", "Prod", "Max", "Min", "All", "Any", "LogSumExp")
# These give the same whether a row comes once or many times.
_IGNORE_REPEATS = ("Max", "Min", "All", "Any")


class _MixesRows(Exception):
    """An operation may treat the rows differently, or let one affect another."""


def is_sum_over_rows(
    program: Program, axes: RowAxes, counts: Collection[Variable], weights: Collection[Variable]
) -> bool:
    """Say whether the program's rows can be reordered, and equal ones merged by adding weights.

    `axes` holds the inputs that have rows, `counts` those that hold the number of rows, and
    `weights` the arrays that say how many times each row counts.
    """
    axes = dict(axes)
    for node in program.nodes:
        if any(x in counts for x in used_inputs(node)) and core_name(node.op) != "Alloc":
            return False
        if not any(x in axes or x in counts for x in used_inputs(node)):
            continue
        try:
            if isinstance(node.op, INDEXING):
                axis: int | None = _indexed_axis(node, axes, [*program.inputs, *program.literals])
            else:
                axis = _output_axis(node, axes, counts, weights)
        except _MixesRows:
            return False
        if axis is not None:
            axes[node.outputs[0]] = axis
    return True


def _output_axis(
    node: Apply, axes: RowAxes, counts: Collection[Variable], weights: Collection[Variable]
) -> int | None:
    """Follow the axis of rows through one operation, and give its place in the output.

    Give None if the operation removes the rows in a way that merging equal ones cannot change, such
    as a weighted sum. Raise `_MixesRows` for whatever is not known to keep the rows apart. The
    arguments are those of `is_sum_over_rows`.
    """
    op, first = node.op, node.inputs[0]
    name = scalar_name(op) or core_name(op)
    if name == "Alloc":
        return _filled_axis(node, axes, counts)
    if len(node.outputs) > 1:
        raise _MixesRows
    if scalar_name(op):
        return _shared_axis(node.inputs, axes)
    if name == "Dot" and node.outputs[0].ndim == 2:
        left, right = (axes.get(x) for x in node.inputs)
        # A matrix product keeps apart the rows of its left factor and the columns of its right.
        if (left, right) in ((0, None), (None, 1)):
            return 0 if right is None else 1
    elif isinstance(op, Blockwise):
        axis = _shared_axis(node.inputs, axes)
        # The leading axes run over a stack of separate problems.
        if axis < op.batch_ndim(node):
            return axis
    elif name == "Join":
        axis = _shared_axis(node.inputs, axes)
        joined_axis = op.axis % first.ndim
        if axis != joined_axis:
            return axis
    elif first not in axes:
        raise _MixesRows
    elif name in ("SpecifyShape", "CheckParameterValue", "ViewOp"):
        return axes[first]
    elif name == "DimShuffle":
        return op.new_order.index(axes[first])
    elif name in (*_REDUCTIONS, "Softmax", "LogSoftmax"):
        return _reduced_axis(node, name, axes[first], weights)
    raise _MixesRows


def _shared_axis(inputs: list[Variable], axes: RowAxes) -> int:
    """The inputs' common axis of rows. Those without one must broadcast along it."""
    axis, *others = {axes[x] for x in inputs if x in axes}
    if others or not all(
        x in axes or x.type.broadcastable[axis : axis + 1] == (True,) for x in inputs
    ):
        raise _MixesRows
    return axis


def _filled_axis(node: Apply, axes: RowAxes, counts: Collection[Variable]) -> int:
    """The axis of rows when a value is broadcast to a shape that holds the number of rows."""
    value, *lengths = node.inputs
    places = [axis for axis, length in enumerate(lengths) if length in counts]
    if len(places) != 1 or value in counts:
        raise _MixesRows
    # Broadcasting lines up the last axes. This is negative if the value has no such axis.
    value_axis = places[0] - (len(lengths) - value.ndim)
    if value in axes:
        lines_up = axes[value] == value_axis
    else:
        lines_up = value_axis < 0 or value.type.broadcastable[value_axis]
    if not lines_up:
        raise _MixesRows
    return places[0]


def _indexed_axis(node: Apply, axes: RowAxes, constants: Collection[Variable]) -> int:
    """The axis of rows in `table[labels]` or in `rows[:, column]`."""
    array, *indices = node.inputs
    entries = node.op.idx_list
    if array in axes:
        axis = axes[array]
        keeps_rows = all(entry == slice(None) for entry in entries[: axis + 1])
        if keeps_rows and all(getattr(x, "ndim", 0) == 0 for x in indices):
            return axis
    elif any(x in axes for x in indices) and all(x.type.dtype != "bool" for x in indices):
        arrays = [x for x in indices if getattr(x, "ndim", 0)]
        places = [place for place, entry in enumerate(entries) if not isinstance(entry, slice)]
        # NumPy puts the indices' axes where the indices stand, unless a slice separates them.
        is_adjacent = places[-1] - places[0] + 1 == len(places)
        if is_adjacent and len({x.ndim for x in arrays}) == 1:
            # A constant with no axis as long as the rows must be broadcast along them.
            unproved = [x for x in arrays if x in axes or x not in constants]
            return places[0] + _shared_axis(unproved, axes)
    raise _MixesRows


def _reduced_axis(node: Apply, name: str, axis: int, weights: Collection[Variable]) -> int | None:
    """The axis of rows after an operation along some axes, or None if it removes the rows."""
    (array,) = node.inputs
    given = node.op.axis
    if given is None:
        given = range(array.ndim)
    elif isinstance(given, int):
        given = [given]
    along = [each % array.ndim for each in given]
    if axis not in along:
        return axis - sum(each < axis for each in along) if name in _REDUCTIONS else axis
    is_product = array.owner is not None and scalar_name(array.owner.op) == "Mul"
    is_weighted = is_product and any(x in weights for x in array.owner.inputs)
    if name in _IGNORE_REPEATS or (name == "Sum" and is_weighted):
        return None
    raise _MixesRows
