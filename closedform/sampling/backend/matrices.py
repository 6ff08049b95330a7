"""Linear algebra for stacks of small matrices, such as a mixture's covariances.

At this size a call to LAPACK costs far more than the arithmetic, and finding LAPACK takes a new
process longer than sampling does. So these stacks get plain loops.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise

from closedform.graph import algebra
from closedform.graph.operations import core_name
from closedform.sampling.points import Points, substitute

# Up to this many rows, loops are faster than a call to LAPACK.
MAX_SIDE = 8


class _Stacked(Op):
    """An operation that turns each matrix of a stack into another of the same shape."""

    __props__ = ()

    def make_node(self, matrices: Variable) -> Apply:
        return Apply(self, [matrices], [pt.tensor(dtype="float64", shape=matrices.type.shape)])

    def infer_shape(self, *arguments: Any) -> Any:
        return arguments[-1]


class Inverse(_Stacked):
    """The inverse of each matrix of a stack."""

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        """Work the result out in NumPy, for use without compiling."""
        outputs[0][0] = algebra.inverse(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Variable]:
        """Pass a gradient back, by d(A^-1) = -A^-1 dA A^-1."""
        return [-product(product(outputs[0].mT, gradients[0]), outputs[0].mT)]

    @staticmethod
    def loops(matrices: np.ndarray) -> np.ndarray:
        """Invert by Gauss-Jordan elimination with partial pivoting; Numba compiles this."""
        side = matrices.shape[-1]
        left = matrices.copy().reshape(-1, side, side)
        right = np.zeros(left.shape)
        for index in range(len(left)):
            a, b = left[index], right[index]
            for row in range(side):
                b[row, row] = 1
            for step in range(side):
                best = step
                for row in range(step + 1, side):
                    best = row if abs(a[row, step]) > abs(a[best, step]) else best
                pivot = a[best, step]
                for at in range(side):
                    a[best, at], a[step, at] = a[step, at], a[best, at] / pivot
                    b[best, at], b[step, at] = b[step, at], b[best, at] / pivot
                for row in range(side):
                    factor = a[row, step] if row != step else 0
                    for at in range(side):
                        a[row, at] -= factor * a[step, at]
                        b[row, at] -= factor * b[step, at]
        return right.reshape(matrices.shape)


class Cholesky(_Stacked):
    """The lower Cholesky factor of each matrix of a stack."""

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        """Work the result out in NumPy, for use without compiling."""
        outputs[0][0] = algebra.cholesky(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Variable]:
        """Pass a gradient back (Murray 2016, "Differentiation of the Cholesky decomposition")."""
        root, side = outputs[0], outputs[0].shape[-1]
        inverse = Inverse()(root)
        inner = product(root.mT, gradients[0]) * (pt.tri(side) - pt.eye(side) / 2)
        whole = product(product(inverse.mT, inner), inverse)
        return [(whole + whole.mT) / 2]

    @staticmethod
    def loops(matrices: np.ndarray) -> np.ndarray:
        """Factor row by row, by the Cholesky-Banachiewicz method; Numba compiles this."""
        side = matrices.shape[-1]
        roots = matrices.copy().reshape(-1, side, side)
        for index in range(len(roots)):
            a = roots[index]
            for row in range(side):
                for column in range(row + 1):
                    rest = a[row, column]
                    for at in range(column):
                        rest -= a[row, at] * a[column, at]
                    a[column, row] = 0
                    a[row, column] = np.sqrt(rest) if row == column else rest / a[column, column]
        return roots.reshape(matrices.shape)


def product(left: Variable, right: Variable) -> Variable:
    """Multiply two stacks of matrices by elementwise operations, which compile to loops."""
    return (left[..., None] * right[..., None, :, :]).sum(axis=-2)


def with_loops(expression: Variable, points: Points) -> Variable:
    """Put loops in for each stack of small matrices; `points` is used to find their sizes."""
    memo: dict[Variable, Variable] = {}
    for node in list(toposort([expression])):
        if not isinstance(node.op, Blockwise) or node.inputs[0].ndim < 3:
            continue
        rule = _rule(core_name(node.op), node.op.core_op)
        if rule and points(node.inputs[0]).shape[-1] <= MAX_SIDE:
            memo[node.outputs[0]] = rule(*substitute(node.inputs, memo))
    return substitute([expression], memo)[0]


def _rule(name: str, op: Op) -> Callable[..., Variable] | None:
    """What replaces the operation of this name, or None if it stays."""
    if name == "SolveTriangular" and op.lower and not op.unit_diagonal:
        if op.b_ndim == 1:
            return lambda root, vector: (_lower_inverse(root) * vector[..., None, :]).sum(axis=-1)
        return lambda root, matrix: product(_lower_inverse(root), matrix)
    if name == "Cholesky":
        return Cholesky() if op.lower else None
    if name == "MatrixInverse":
        return Inverse()
    return product if name == "Dot" else None


def _lower_inverse(matrices: Variable) -> Variable:
    """Invert the lower triangles. A triangular solve ignores whatever lies above them."""
    is_factor = matrices.owner is not None and isinstance(matrices.owner.op, Cholesky)
    return Inverse()(matrices if is_factor else pt.tril(matrices))


@cache
def register_with_numba(version: int) -> None:
    """Tell PyTensor how to compile these operations. This imports all of its Numba backend."""
    from pytensor.link.numba.dispatch import basic

    for kind in (Inverse, Cholesky):
        basic.register_funcify_default_op_cache_key(kind)(
            lambda op, *_, **__: (basic.numba_njit(op.loops), version)
        )
