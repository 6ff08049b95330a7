"""PyTensor's linear algebra as instructions, with its slopes, for stacks of matrices.

The slopes are from Giles (2008), "Collected matrix derivative results for forward and reverse mode
algorithmic differentiation".
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from closedform.sampling.backend.tape.assembler import NeedsCompiler
from closedform.sampling.backend.tape.elementwise import differentiable
from closedform.sampling.backend.tape.interpreter import Code
from closedform.sampling.backend.tape.recorder import Recorder


def lower_matrices(tape: Recorder, op: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """Apply an operation to each matrix of a stack, and return its outputs."""
    name, first = type(op).__name__, inputs[0]
    if name == "Dot":
        return [tape.matmul(*inputs)]
    if not first.size:
        raise NeedsCompiler
    matrix = tape.cells(first)
    if name == "Cholesky":
        return [_cholesky(tape, matrix) if op.lower else _cholesky(tape, matrix.mT).mT]
    if name in _SOLVERS:
        right = tape.cells(inputs[1])
        solution = _SOLVERS[name](tape, op, matrix, right[..., None] if op.b_ndim == 1 else right)
        return [solution[..., 0] if op.b_ndim == 1 else solution]
    inverse, sign, log = _inverse(tape, matrix)
    if name == "Det":
        return [differentiable(tape, np.multiply, sign, differentiable(tape, np.exp, log))]
    return [sign, log] if name == "SLogDet" else [inverse]


def _cholesky(tape: Recorder, matrix: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor, from the lower triangle."""
    factor = tape.copy(matrix, by_rows=True)
    tape.on_matrices(Code.CHOLESKY, factor)

    def pullback(_: int, adjoint: np.ndarray) -> tuple[Any, Any]:
        slopes = tape.copy(adjoint, by_rows=True)
        tape.on_matrices(Code.CHOLESKY_SLOPE, factor, slopes)
        return slopes, 1

    return tape.record(factor, [matrix], pullback)


def _inverse(tape: Recorder, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inverse, and the sign and the log of the size of the determinant."""
    side = matrix.shape[-1]
    identity = np.broadcast_to(tape.cells(np.eye(side)), matrix.shape)
    both = tape.copy(np.concatenate([matrix, identity], axis=-1), by_rows=True)
    tape.on_matrices(Code.INVERT, both)
    inverse, pivots = both[..., side:], np.diagonal(both, 0, -2, -1)[..., None]
    last = [matrix.ndim - 2]
    sign = tape.reduce(np.multiply, 1, tape.apply(np.sign, pivots), last)
    log = tape.reduce(np.add, 0, tape.apply(np.log, tape.apply(np.absolute, pivots)), last)
    tape.record(log, [matrix], lambda _, adjoint: (adjoint, inverse.mT))
    tape.record(
        inverse,
        [matrix],
        lambda _, adjoint: (tape.matmul(tape.matmul(inverse.mT, adjoint), inverse.mT), -1),
    )
    return inverse, sign[..., 0, 0], log[..., 0, 0]


def _substitute(tape: Recorder, lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve with the lower triangle. Right-hand sides that share a matrix are solved together."""
    *batch, side, columns = np.broadcast_shapes((*lower.shape[:-1], 1), right.shape)
    shared = [axis for axis in range(len(batch)) if lower.shape[axis] == 1]
    ends = range(-len(shared), 0)
    moved = np.moveaxis(np.broadcast_to(right, (*batch, side, columns)), shared, ends)
    matrices = tape.copy(lower.squeeze(tuple(shared)), by_rows=True)
    solution = tape.copy(moved.reshape(*matrices.shape[:-1], -1), by_rows=True)
    tape.on_matrices(Code.SOLVE, matrices, solution)
    return np.moveaxis(solution.reshape(moved.shape), ends, shared)


def _solve_triangular(
    tape: Recorder, matrix: np.ndarray, right: np.ndarray, lower: bool
) -> np.ndarray:
    """Solve with one triangle of a matrix. Turned half round, an upper one is a lower one."""
    if not lower:
        turned = _solve_triangular(tape, matrix[..., ::-1, ::-1], right[..., ::-1, :], True)
        return turned[..., ::-1, :]
    solution = _substitute(tape, matrix, right)
    adjoints: list[np.ndarray] = []

    def pullback(number: int, adjoint: np.ndarray) -> tuple[Any, Any]:
        if not adjoints:
            turned = _substitute(tape, matrix.mT[..., ::-1, ::-1], adjoint[..., ::-1, :])
            adjoints.append(turned[..., ::-1, :])
        if number:
            return adjoints[0], 1
        return tape.matmul(adjoints[0], solution.mT), -np.tri(matrix.shape[-1])

    return tape.record(solution, [matrix, right], pullback)


def _triangular(tape: Recorder, op: Any, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    if op.unit_diagonal:
        matrix = np.where(np.eye(matrix.shape[-1], dtype=bool), tape.cells(1), matrix)
    return _solve_triangular(tape, matrix, right, op.lower)


def _from_factor(tape: Recorder, op: Any, factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    lower = factor if op.lower else factor.mT
    return _solve_triangular(tape, lower.mT, _solve_triangular(tape, lower, right, True), False)


def _general(tape: Recorder, op: Any, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    if op.assume_a != "gen":
        raise NeedsCompiler
    return tape.matmul(_inverse(tape, matrix)[0], right)


_SOLVERS: dict[str, Callable[..., np.ndarray]] = {
    "SolveTriangular": _triangular,
    "CholeskySolve": _from_factor,
    "Solve": _general,
}
MATRIX_OPERATIONS = ("Dot", "Cholesky", "MatrixInverse", "Det", "SLogDet", *_SOLVERS)
