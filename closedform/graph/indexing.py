"""Reading and writing an array's elements by index, as rules of `operations.perform`."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Apply

from closedform.graph import algebra
from closedform.graph.algebra import align
from closedform.graph.operations import INDEXING, WRITING, Report, fixed, perform


def index_entries(op: Any, indices: list[np.ndarray]) -> tuple[list[Any], int]:
    """One slice or integer array per indexed axis, and where the arrays' axes go in the result."""
    entries: list[Any] = []
    for entry in op.idx_list:
        if isinstance(entry, slice):
            ends = (entry.start, entry.stop, entry.step)
            entries.append(slice(*(None if end is None else fixed(indices[end]) for end in ends)))
        elif indices[entry].dtype == bool:
            entries.extend(found[None] for found in np.nonzero(fixed(indices[entry])))
        else:
            entries.append(indices[entry])
    axes = [axis for axis, entry in enumerate(entries) if not isinstance(entry, slice)]
    together = axes and axes[-1] - axes[0] + 1 == len(axes)
    return entries, axes[0] if together else 0


def _take(op: Any, x: np.ndarray, indices: list[np.ndarray], report: Report) -> np.ndarray:
    """Index each point's array. An index out of range is reported, and its result means nothing."""
    entries, start = index_entries(op, indices)
    ndim = max((entry.ndim - 1 for entry in entries if not isinstance(entry, slice)), default=0)
    for axis, entry in enumerate(entries):
        if not isinstance(entry, slice):
            length = x.shape[axis + 1]
            if entry.size and (entry.max() >= length or entry.min() < -length):
                report(algebra.total((entry >= length) | (entry < -length)) > 0)
                entry = np.clip(entry, -length, length - 1)
            entries[axis] = align(entry, ndim)
    taken = x[align(np.arange(len(x)), ndim), *entries]
    if start and ndim:
        return np.moveaxis(taken, range(1, 1 + ndim), range(1 + start, 1 + start + ndim))
    return taken


def _index(op: Any, node: Apply, inputs: list[Any], report: Report) -> Any:
    return _take(op, inputs[0], inputs[1:], report)


def _write(op: Any, node: Apply, inputs: list[Any], report: Report) -> Any:
    """`set_subtensor` and `inc_subtensor`: a copy of the array with some elements changed."""
    x, new, *indices = inputs
    positions = _take(op, np.arange(x[0].size).reshape(1, *x.shape[1:]), indices, report)
    points = max(len(x), len(new), len(positions))
    result = np.broadcast_to(x, (points, *x.shape[1:])).reshape(points, -1).copy()
    where = (align(np.arange(points), positions.ndim - 1), positions)
    new = align(new, positions.ndim - 1).astype(result.dtype)
    if op.set_instead_of_inc:
        result[where] = new
    elif getattr(op, "ignore_duplicates", False):
        result[where] += new
    else:
        np.add.at(result, where, new)
    return result.reshape(points, *x.shape[1:])


for _indexing, _writing in zip(INDEXING, WRITING, strict=True):
    perform.register(_indexing, _index)
    perform.register(_writing, _write)
