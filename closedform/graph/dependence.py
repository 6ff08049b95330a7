"""Which elements of the discrete variables each element of an expression depends on.

With this, a vector of a hundred indicators makes a hundred small tables instead of one of 2**100.
Listing too many dependencies is safe; so an operation without a rule depends on everything.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.elemwise import CAReduce

from closedform.graph.algebra import align, join
from closedform.graph.evaluation import Evaluator, Symbolic
from closedform.graph.forms import positions_after
from closedform.graph.operations import (
    INDEXING,
    index_entries,
    moved_inputs,
    reduced_axes,
    scalar_name,
)


@dataclass
class Dependence(Symbolic):
    """`ids` broadcasts to (1, *lengths, slots); -1 marks an empty slot."""

    lengths: tuple[int, ...]
    ids: np.ndarray

    @classmethod
    def of(cls, value: Any) -> "Dependence":
        if isinstance(value, Dependence):
            return value
        return cls(value.shape[1:], np.full((1,) * (value.ndim + 1), -1))

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, *self.lengths)

    def spread(self, shape: tuple[int, ...]) -> "Dependence":
        return Dependence(shape, align(self.ids, len(shape) + 1))

    def pooled(self, axes: tuple[int, ...]) -> "Dependence":
        """Merge the dependencies along these axes, which count from the end."""
        kept = [axis for axis in range(-len(self.lengths), 0) if axis not in axes]
        ids = np.moveaxis(self.ids, [axis - 1 for axis in kept], range(1, len(kept) + 1))
        lengths = tuple(self.lengths[axis] for axis in kept)
        return Dependence(lengths, _distinct(ids.reshape(*ids.shape[: len(kept) + 1], -1)))

    def everything(self) -> "Dependence":
        return self.pooled(tuple(range(-len(self.lengths), 0)))

    def apply(self, node: Apply, inputs: list[Any], evaluator: Evaluator) -> Any:
        count = len(moved_inputs(node))
        symbolic = [value for value in inputs if isinstance(value, Dependence)]
        if scalar_name(node.op) and len(node.outputs) == 1:
            return union(symbolic, np.broadcast_shapes(*(value.shape[1:] for value in inputs)))
        if isinstance(node.op, CAReduce):
            return self.pooled(reduced_axes(node))
        if count and not any(isinstance(value, Dependence) for value in inputs[count:]):
            return _move(node, inputs, count, evaluator)
        shapes = Evaluator(evaluator.names, evaluator.constants, {}, shapes_only=True)
        for variable, value in zip(node.inputs, inputs, strict=True):
            if isinstance(value, Dependence):
                shapes.memo[variable] = np.ones(value.shape, dtype=variable.type.dtype)
            else:
                shapes.memo[variable] = value
        if isinstance(node.op, INDEXING) and _picks_elements(node, inputs):
            return _picked(node, inputs, shapes)
        pooled = [value.everything() for value in symbolic]
        return [union(pooled, shapes.shape(output)) for output in node.outputs]


def union(parts: list[Dependence], shape: tuple[int, ...]) -> Dependence:
    ids = [part.spread(shape).ids for part in parts]
    return Dependence(shape, ids[0] if len(ids) == 1 else _distinct(join(ids, -1)))


def _distinct(ids: np.ndarray) -> np.ndarray:
    if ids.size == 0:
        return np.full((*ids.shape[:-1], 1), -1)
    ids = np.sort(ids, axis=-1)
    ids[..., :-1][ids[..., :-1] == ids[..., 1:]] = -1
    ids.sort(axis=-1)
    return ids[..., -max(1, int((ids >= 0).sum(axis=-1).max())) :]


def _move(node: Apply, inputs: list[Any], count: int, evaluator: Evaluator) -> Dependence:
    positions = positions_after(node, inputs, count, evaluator)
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
    return all(
        position in node.op.idx_list and variable.type.dtype != "bool"
        for position, variable in enumerate(node.inputs[1:])
        if isinstance(inputs[position + 1], Dependence)
    )


def _picked(node: Apply, inputs: list[Any], shapes: Evaluator) -> Dependence:
    shape = shapes.shape(node.outputs[0])
    entries, start = index_entries(node.op, [shapes(index) for index in node.inputs[1:]])
    ndim = max(entry.ndim - 1 for entry in entries if not isinstance(entry, slice))
    after = len(shape) - start - ndim
    parts = [Dependence.of(inputs[0]).everything()]
    for index in inputs[1:]:
        if isinstance(index, Dependence):
            ids = np.expand_dims(index.ids, tuple(range(-after - 1, -1)))
            parts.append(Dependence(index.lengths + (1,) * after, ids))
    return union(parts, shape)
