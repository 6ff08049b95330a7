"""Which elements of the discrete variables each element of an expression depends on.

With this, a vector of a hundred indicators makes a hundred small tables instead of one of 2**100.
Listing too many dependencies is safe; so an operation without a rule depends on everything.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce

from closedform.graph.algebra import align, join
from closedform.graph.indexing import index_entries
from closedform.graph.operations import (
    INDEXING,
    core_name,
    moved_inputs,
    positions_after,
    reduced_axes,
    scalar_name,
)
from closedform.graph.shapes import is_integer_index
from closedform.graph.symbolic import Blank, Listener, output_shapes


@dataclass
class Dependence(Blank):
    """For each element of a tensor, the numbers of the elements of variables that it depends on.

    `ids` broadcasts to (1, *lengths, slots), and -1 marks an empty slot. A tensor whose shape
    varies has one list for all its elements, which covers what the shape depends on too.
    """

    ids: np.ndarray

    @classmethod
    def of(cls, value: Any) -> "Dependence":
        """The value itself, or for known numbers a dependence on nothing."""
        if isinstance(value, Dependence):
            return value
        return cls(value.shape[1:], np.full((1,) * (value.ndim + 1), -1))

    def spread(self, shape: tuple[int, ...]) -> "Dependence":
        """Broadcast to a tensor of this shape."""
        return Dependence(shape, align(self.ids, len(shape) + 1))

    def pooled(self, axes: tuple[int, ...]) -> "Dependence":
        """Merge the dependencies along these axes, which count from the end."""
        own = self.shape[1:]
        kept = [axis for axis in range(-len(own), 0) if axis not in axes]
        ids = np.moveaxis(self.ids, [axis - 1 for axis in kept], range(1, len(kept) + 1))
        lengths = tuple(own[axis] for axis in kept)
        return Dependence(lengths, _distinct(ids.reshape(*ids.shape[: len(kept) + 1], -1)))

    def everything(self) -> "Dependence":
        """A scalar that depends on all that any element does."""
        return Dependence((), _distinct(self.ids.reshape(1, -1)))

    def apply(self, node: Apply, inputs: list[Any], evaluator: Listener) -> Any:
        """The dependencies of the node's outputs."""
        symbolic = [value for value in inputs if isinstance(value, Dependence)]
        if all(value.lengths is not None for value in symbolic):
            count = len(moved_inputs(node))
            if scalar_name(node.op) and len(node.outputs) == 1:
                return union(symbolic, np.broadcast_shapes(*(x.shape[1:] for x in inputs)))
            if isinstance(node.op, CheckAndRaise):
                value, *conditions = map(Dependence.of, inputs)
                return union([value, *(x.everything() for x in conditions)], value.shape[1:])
            if isinstance(node.op, CAReduce):
                return self.pooled(reduced_axes(node))
            if core_name(node.op) == "Dot":
                left, right = map(Dependence.of, inputs)
                return _product(left, right, output_shapes(node, inputs)[0])
            if count and not any(isinstance(value, Dependence) for value in inputs[count:]):
                return _move(node, inputs, count, evaluator)
            if isinstance(node.op, INDEXING) and _picks_elements(node, inputs):
                return _picked(node, inputs, evaluator)
        whole = union([value.everything() for value in symbolic], ())
        return [
            Dependence(None, whole.ids) if shape is None else whole.spread(shape)
            for shape in output_shapes(node, inputs)
        ]


def union(parts: list[Dependence], shape: tuple[int, ...]) -> Dependence:
    """A tensor of this shape whose elements depend on all that those of the parts do."""
    ids = [part.spread(shape).ids for part in parts]
    return Dependence(shape, ids[0] if len(ids) == 1 else _distinct(join(ids, -1)))


def _product(left: Dependence, right: Dependence, shape: tuple[int, ...]) -> Dependence:
    """Each element of a matrix product depends on one row and on one column."""
    rows, columns = left.pooled((-1,)).ids[..., None, :], right.pooled((-2,)).ids[..., None, :, :]
    return union([Dependence(shape, rows), Dependence(shape, columns)], shape)


def _distinct(ids: np.ndarray) -> np.ndarray:
    if ids.size == 0:
        return np.full((*ids.shape[:-1], 1), -1)
    ids = np.sort(ids, axis=-1)
    ids[..., :-1][ids[..., :-1] == ids[..., 1:]] = -1
    ids.sort(axis=-1)
    return ids[..., -max(1, int((ids >= 0).sum(axis=-1).max())) :]


def _move(node: Apply, inputs: list[Any], count: int, evaluator: Listener) -> Dependence:
    positions = positions_after(node, inputs, count, evaluator.report)
    parts = [Dependence.of(value) for value in inputs[:count]]
    if count == 1 and parts[0].ids[..., 0].size == 1:
        return parts[0].everything().spread(positions.shape[1:])
    slots = max(part.ids.shape[-1] for part in parts)
    rows = []
    for part in parts:
        width = part.ids.shape[-1]
        flat = np.broadcast_to(part.ids, (*part.shape, width)).reshape(-1, width)
        rows.append(np.pad(flat, [(0, 0), (slots - width, 0)], constant_values=-1))
    return Dependence(positions.shape[1:], np.concatenate(rows)[positions])


def _picks_elements(node: Apply, inputs: list[Any]) -> bool:
    """Whether every unknown index is a plain integer index, not a mask or the end of a slice."""
    unknown = (i for i, value in enumerate(inputs) if i and isinstance(value, Dependence))
    return all(is_integer_index(node, position) for position in unknown)


def _picked(node: Apply, inputs: list[Any], evaluator: Listener) -> Dependence:
    """Each picked element depends on its own index, and on all that this index could pick."""
    (shape,) = output_shapes(node, inputs)
    indices = [np.zeros(x.shape, int) if isinstance(x, Dependence) else x for x in inputs[1:]]
    entries, start = index_entries(node.op, indices)
    ndim = max(entry.ndim - 1 for entry in entries if not isinstance(entry, slice))
    after = len(shape) - start - ndim
    unknown = [x for x, y in zip(indices, inputs[1:], strict=True) if x is not y]
    axes = [axis for axis, entry in enumerate(entries) if any(entry is x for x in unknown)]
    source = Dependence.of(inputs[0])
    pooled = source.pooled(tuple(axis + 1 - len(source.shape) for axis in axes))
    source = Dependence(source.lengths, np.expand_dims(pooled.ids, tuple(x + 1 for x in axes)))
    parts = [_move(node, [source, *indices], 1, evaluator)]
    for index in inputs[1:]:
        if isinstance(index, Dependence):
            ids = np.expand_dims(index.ids, tuple(range(-after - 1, -1)))
            parts.append(Dependence(index.lengths + (1,) * after, ids))
    return union(parts, shape)
