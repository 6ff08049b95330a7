"""Writes the instructions for operations on whole arrays, and lays out the memory.

An array that is only known when the tape runs is an array of cells: at each place it holds the
number of the cell where that element will be. Indexing, reshaping, joining and broadcasting it take
no instruction. Any other array holds constants, and is stored when an instruction first needs it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from closedform.sampling.backend.tape.interpreter import (
    ADDRESSES,
    CELLS,
    STEPS,
    WIDTH,
    Code,
    loop_addresses,
)

# Constants are never of this type, so the type tells cells from constants.
CELL = np.int32
# Starting an instruction takes as long as about this many of its elements.
INSTRUCTION_WORK = 30

type Operation = np.ufunc | Code

_IN_NUMPY: dict[Operation, Any] = {
    Code.COPY: np.asarray,
    Code.WHERE: np.where,
    Code.LESS: np.less,
    Code.LESS_EQUAL: np.less_equal,
    Code.EQUAL: np.equal,
}


class NeedsCompiler(Exception):
    """The graph has an operation that no instruction does, or is so large that compiling pays."""


def is_cells(array: Any) -> bool:
    """Say whether this is an array of cells, and not of constants."""
    return getattr(array, "dtype", None) == CELL


@dataclass
class _Step:
    """The instructions of one operation, the cells it reads and writes, and what they point to."""

    rows: np.ndarray
    reads: Sequence[np.ndarray]
    writes: np.ndarray
    held: np.ndarray | None = None


class Assembler:
    """A tape that is being written. It raises `NeedsCompiler` past `max_work` elements.

    Attributes
    ----------
    size, work
        The number of cells so far, and about how many elements the instructions go over.
    """

    def __init__(self, max_work: float) -> None:
        self.size, self.work, self.max_work = 0, 0.0, max_work
        self._steps: list[_Step] = []
        self._constants: list[tuple[np.ndarray, np.ndarray]] = []
        self._done: dict[Any, np.ndarray] = {}

    def allocate(self, shape: Sequence[int], *, by_rows: bool = False) -> np.ndarray:
        """Return new cells, with neighbours along the longest axis so that loops are long.

        With `by_rows` they are in row-major (C) order, which the matrix instructions need.
        """
        start = self.size
        self.size += prod(shape)
        self._spend(0)
        cells = np.arange(start, self.size, dtype=CELL)
        is_vector = cells.size in shape
        if by_rows or is_vector or not shape:
            return cells.reshape(shape)
        order = _by_length(shape)
        return cells.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))

    def cells(self, array: Any) -> np.ndarray:
        """Return the array's cells, storing it first if it holds constants."""
        if is_cells(array):
            return np.asarray(array)
        array = np.asarray(array, dtype=float)
        if array.size > 1 and (array == array.flat[0]).all():
            return np.broadcast_to(self.cells(array.flat[0]), array.shape)
        key = ("constant", array.shape, array.tobytes())
        if key not in self._done:
            self._done[key] = self.allocate(array.shape)
            self._constants.append((self._done[key], array))
        return self._done[key]

    def stack(self, arrays: Sequence[np.ndarray], axis: int) -> np.ndarray:
        """Join arrays along a new axis. The result holds constants only if they all do."""
        return np.stack([*map(self.cells, arrays)] if any(map(is_cells, arrays)) else arrays, axis)

    def load(self, array: np.ndarray) -> np.ndarray:
        """Return cells that are filled from this array of floats each time that the tape runs."""
        out = self.allocate(array.shape, by_rows=True)
        self._listed(Code.LOAD, out, array, reads=[], writes=out)
        return out

    def apply(self, operation: Operation, *operands: Any) -> np.ndarray:
        """Return the result of an elementwise operation. None is worked out twice."""
        if not any(map(is_cells, operands)):
            floats = (np.asarray(x, dtype=float) for x in operands)
            return np.asarray(_IN_NUMPY.get(operation, operation)(*floats), dtype=float)
        arrays = [self.cells(x) for x in operands]
        key = (operation, *((x.shape, x.tobytes()) for x in arrays))
        if key not in self._done:
            out = self._done[key] = self.allocate(np.broadcast(*arrays).shape)
            self._emit(operation, [*map(self._strided, arrays), out])
        return self._done[key]

    def copy(self, array: Any, *, by_rows: bool = False) -> np.ndarray:
        """Return new cells with the same values, which later instructions may change.

        Evenly spaced cells are copied by a loop with a fixed step. Others are gathered from a list
        of their numbers, as are matrices that are to be stored `by_rows` (see `allocate`).
        """
        cells = self.cells(array)
        out = self.allocate(cells.shape, by_rows=by_rows)
        is_matrix_by_rows = by_rows and cells.ndim > 1
        if cells.size < 2 or (not is_matrix_by_rows and _is_strided(cells)):
            self._emit(Code.COPY, [cells, out])
        else:
            self._listed(Code.GATHER, out, _in_order_of(out, cells), reads=[cells], writes=out)
        return out

    def zeros(self, shape: Sequence[int]) -> np.ndarray:
        """Return new cells that are set to zero."""
        return self.copy(np.broadcast_to(self.cells(0), shape))

    def add_product(
        self, target: np.ndarray, a: Any, b: Any, code: Code = Code.ADD_PRODUCT
    ) -> None:
        """Add `a * b` to the target. A cell that is repeated or broadcast gets all of its terms."""
        factors = [self._strided(self.cells(x)) for x in (a, b)]
        if _is_strided(target):
            self._emit(code, [*factors, target])
        else:
            terms = self.zeros(target.shape)
            self._emit(code, [*factors, terms])
            destinations = _in_order_of(terms, target)
            self._listed(Code.SCATTER, terms, destinations, reads=[terms], writes=target)

    def reduce(self, function: np.ufunc, start: float, x: np.ndarray, axes: Any) -> np.ndarray:
        """Combine the elements along some axes, which are kept with a length of 1."""
        shape = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
        out = self.copy(np.broadcast_to(self.cells(start), shape))
        if function is np.add:
            self.add_product(out, x, 1)
        else:
            self._emit(function, [out, self._strided(x), out])
        return out

    def on_matrices(self, code: Code, *stacks: np.ndarray) -> None:
        """Run an instruction on each matrix of stacks that are stored by rows; the last changes."""
        side, columns = stacks[-1].shape[-2:]
        rows = np.zeros((prod(stacks[-1].shape[:-2]), WIDTH), dtype=np.int64)
        rows[:, :CELLS], rows[:, STEPS] = (code, side), columns
        for place, stack in enumerate(stacks):
            rows[:, CELLS + place] = np.broadcast_to(
                stack[..., 0, 0], stacks[-1].shape[:-2]
            ).ravel()
        self._spend(stacks[-1].size * side / 4)
        self._add(_Step(rows, stacks, stacks[-1]))

    def finish(self, *results: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Return the instructions that the results need, the memory, and the arrays pointed to."""
        needed = np.zeros(self.size, dtype=bool)
        for cells in results:
            needed[cells] = True
        kept = []
        for step in reversed(self._steps):
            if needed[step.writes].any():
                kept.append(step)
                for cells in step.reads:
                    needed[cells] = True
        memory = np.zeros(self.size)
        for cells, values in self._constants:
            memory[cells] = values
        rows = np.concatenate([step.rows for step in reversed(kept)])
        return rows, memory, [step.held for step in kept if step.held is not None]

    def _strided(self, cells: np.ndarray) -> np.ndarray:
        """The cells if they are evenly spaced along each axis, or else a copy that is."""
        if _is_strided(cells):
            return cells
        key = ("gathered", cells.shape, cells.tobytes())
        if key not in self._done:
            self._done[key] = self.copy(cells)
        return self._done[key]

    def _emit(self, operation: Operation, operands: list[np.ndarray]) -> None:
        """Write an instruction for each line along the longest axis. The last operand changes."""
        row = [0] * WIDTH
        if isinstance(operation, Code):
            row[0] = operation
        elif addresses := loop_addresses(operation):
            row[0], row[ADDRESSES:] = Code.LOOP, addresses
        else:
            raise NeedsCompiler
        shape, count = np.broadcast(*operands).shape, len(operands)
        if 0 in shape:
            return
        self._spend(prod(shape))
        *outer, (row[1], row[STEPS : STEPS + count]) = _loops(shape, operands)
        row[CELLS : CELLS + count] = [x.item(0) for x in operands]
        rows = np.array([row], dtype=np.int64)
        for length, steps in reversed(outer):
            rows = np.tile(rows, (length, 1, 1))
            rows[..., CELLS : CELLS + count] += np.arange(length)[:, None, None] * steps
            rows = rows.reshape(-1, WIDTH)
        self._add(_Step(rows, operands[:-1], operands[-1]))

    def _listed(
        self, code: Code, block: np.ndarray, held: np.ndarray, reads: Any, writes: np.ndarray
    ) -> None:
        """Write an instruction on a block of neighbouring cells and an array outside the memory.

        `held` is that array: the cell numbers for GATHER and SCATTER, or the values for LOAD.
        `reads` and `writes` only tell `finish` whether the results need the instruction.
        """
        if block.size:
            rows = np.zeros((1, WIDTH), dtype=np.int64)
            rows[0, : CELLS + 1] = code, block.size, block.item(0)
            rows[0, ADDRESSES] = held.ctypes.data
            self._spend(2 * block.size)
            self._add(_Step(rows, reads, writes, held))

    def _add(self, step: _Step) -> None:
        self._steps.append(step)
        self._spend(INSTRUCTION_WORK * len(step.rows))

    def _spend(self, work: float) -> None:
        """Count some work, and give up if the work or the memory has passed the limit."""
        self.work += work
        if max(self.work, self.size) > self.max_work:
            raise NeedsCompiler


def _by_length(shape: Sequence[int]) -> list[int]:
    """The axes, from the shortest to the longest."""
    return sorted(range(len(shape)), key=shape.__getitem__)


def _in_order_of(block: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The cells as a flat list, in the order in which their partners lie in the block."""
    listed = np.empty(block.size, dtype=np.int64)
    listed[block - block.min(initial=np.iinfo(CELL).max)] = cells
    return listed


def _step(cells: np.ndarray, axis: int) -> int:
    """From the first cell to the next along an axis that is counted from the end."""
    if -axis > cells.ndim or cells.shape[axis] < 2:
        return 0
    return cells.item(prod(cells.shape[axis:][1:])) - cells.item(0)


def _is_strided(cells: np.ndarray) -> bool:
    """Whether the cells are evenly spaced along each axis."""
    if cells.size < 3:
        return True
    expected = cells.item(0)
    for axis in range(-cells.ndim, 0):
        if (length := cells.shape[axis]) > 1:
            expected = np.add.outer(expected, _step(cells, axis) * np.arange(length))
    return bool((cells.squeeze() == expected).all())


def _loops(shape: Sequence[int], operands: list[np.ndarray]) -> list[tuple[int, list[int]]]:
    """The length of each nested loop and the operands' steps in it, joining loops where it can."""
    loops: list[tuple[int, list[int]]] = []
    for axis in _by_length(shape):
        if (length := shape[axis]) > 1:
            steps = [_step(x, axis - len(shape)) for x in operands]
            if loops and loops[-1][1] == [step * length for step in steps]:
                length *= loops.pop()[0]
            loops.append((length, steps))
    return loops or [(1, [1] * len(operands))]
