"""Records the operations on a tape, and then writes the instructions for the gradient.

The method is reverse-mode differentiation (Griewank and Walther 2008, "Evaluating Derivatives").
Each cell gets an adjoint, the slope of the result with respect to that cell. Going backwards
through the operations, each adds its share to the adjoints of its inputs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from closedform.sampling.backend.tape.assembler import CELL, Assembler, is_cells
from closedform.sampling.backend.tape.interpreter import Code

# Given an input's number and the output's adjoint, two factors of that input's share.
type Pullback = Callable[[int, np.ndarray], tuple[Any, Any]]


class Recorder(Assembler):
    """An assembler that remembers how to differentiate. What is not recorded has no slope."""

    def __init__(self, max_work: float) -> None:
        super().__init__(max_work)
        self._records: dict[int, tuple[np.ndarray, Sequence[Any], Pullback]] = {}

    def record(self, out: np.ndarray, inputs: Sequence[Any], pullback: Pullback) -> np.ndarray:
        """Note how slopes pass from the new cells `out` to the inputs, and return those cells."""
        if is_cells(out) and out.size:
            # Cells that are asked for twice must pass their adjoint on only once.
            self._records.setdefault(out.item(0), (out, inputs, pullback))
        return out

    def gradient(self, result: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Return the cells of the slopes of one cell, with respect to a block of cells."""
        records = list(self._records.values())
        varying = np.zeros(self.size, dtype=bool)
        varying[position] = True
        for out, inputs, _ in records:
            varying[out] = any(is_cells(x) and varying[x].any() for x in inputs)
        # What is added to the adjoint of any other cell goes to one that nothing reads.
        adjoints = np.full(len(varying), self.allocate(()), dtype=CELL)
        adjoints[varying] = self.zeros([int(varying.sum())])
        reached = np.zeros(len(varying), dtype=bool)
        reached[result] = True
        self.add_product(adjoints[result], 1, 1)
        for out, inputs, pullback in reversed(records):
            if not reached[out].any():
                continue
            for number, x in enumerate(inputs):
                if is_cells(x) and varying[x].any():
                    reached[x] = True
                    # The branch of a switch that is not taken has an adjoint of 0, but may have a
                    # slope of NaN, as the root of a negative number does. Its share must be 0.
                    first, second = pullback(number, adjoints[out])
                    self.add_product(adjoints[x], first, second, Code.ADD_SLOPE)
        return adjoints[position]

    def total(self, x: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        """Sum along some axes, which are kept with a length of 1."""
        if all(x.shape[axis] == 1 for axis in axes):
            return x
        return self.record(self.reduce(np.add, 0, x, axes), [x], lambda _, slope: (slope, 1))

    def matmul(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Multiply two stacks of matrices."""
        if not is_cells(a) and not is_cells(b):
            return a @ b
        factors = a[..., None], b[..., None, :, :]
        *batch, rows, _, columns = np.broadcast(*factors).shape
        out = self.zeros([*batch, rows, 1, columns])
        self.add_product(out, *factors)
        self.record(out, factors, lambda number, slope: (slope, factors[1 - number]))
        return out[..., 0, :]

    def add_at(self, x: np.ndarray, places: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Return a copy of `x` with terms added at places that are counted row by row."""
        out = self.copy(x)
        self.add_product(out.ravel()[places], terms, 1)
        return self.record(
            out, [x, terms], lambda number, slope: (slope.ravel()[places] if number else slope, 1)
        )
