"""Array helpers for values whose first axis runs over points, and has length 1 if all agree."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, special

# For each variable's name, its values at a number of points.
type NamedValues = dict[str, np.ndarray]

# An eigenvalue this far below zero, as a share of the largest, is only rounding.
_ROUNDED_EIGENVALUE = 1e-8
# Up to this many rows, a loop over the rows of a stack of systems beats a call to LAPACK for each.
_SMALL_SYSTEM = 12
# From here on, one term of Stirling's series is more accurate than a difference of log Gammas.
_STIRLING_FROM = 1e5


def align(value: np.ndarray, ndim: int) -> np.ndarray:
    """Pad `value` to `ndim` axes after the first, so that it broadcasts as its tensor would."""
    missing = ndim + 1 - value.ndim
    return value.reshape(value.shape[:1] + (1,) * missing + value.shape[1:]) if missing else value


def flatten(value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Broadcast to `shape`, as (points, elements)."""
    full = np.broadcast_to(align(value, len(shape)), (len(value), *shape))
    return full.reshape(len(value), -1)


def total(value: np.ndarray, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Sum at each point, counting an element as often as it repeats when broadcast to `shape`."""
    sums = value.reshape(len(value), -1).sum(axis=1)
    if shape is None:
        return sums
    size = int(np.prod(shape))
    return sums * (size // value[0].size) if size else np.zeros(len(value))


def scatter(index: np.ndarray, amounts: np.ndarray, slots: int) -> np.ndarray:
    """Add each amount into the slot that `index` names: (points, slots)."""
    if index[0].size == 1:
        return total(amounts)[:, None] * (index.reshape(-1, 1) == np.arange(slots))
    index, amounts = np.broadcast_arrays(index, amounts)
    points = len(index)
    keys = index.reshape(points, -1) + slots * np.arange(points)[:, None]
    return np.bincount(keys.ravel(), amounts.ravel(), points * slots).reshape(points, slots)


def gather(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Look `index` up in each point's own row of `table`."""
    rows = np.arange(len(table)).reshape((-1,) + (1,) * (index.ndim - 1))
    return table[rows, index]


def join(values: list[np.ndarray], axis: int) -> np.ndarray:
    """Concatenate along `axis`, broadcasting the other axes."""
    shapes = [list(value.shape) for value in values]
    for shape in shapes:
        shape[axis] = 1
    common = list(np.broadcast_shapes(*map(tuple, shapes)))
    pieces = []
    for value in values:
        common[axis] = value.shape[axis]
        pieces.append(np.broadcast_to(value, common))
    return np.concatenate(pieces, axis=axis)


def each_matrix(function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> np.ndarray:
    """Apply a factorisation to a stack; a matrix that it rejects gives NaN, and spares the rest."""
    try:
        return function(matrices)
    except np.linalg.LinAlgError:
        stack = matrices.reshape(-1, *matrices.shape[-2:])
        if len(stack) == 1:
            return np.full(matrices.shape, np.nan)
        halves = [each_matrix(function, half) for half in np.array_split(stack, 2)]
        return np.concatenate(halves).reshape(matrices.shape)


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor of each matrix; NaN for one that is not positive definite."""
    return each_matrix(np.linalg.cholesky, matrices)


def inverse(matrices: np.ndarray) -> np.ndarray:
    """The inverse of each matrix; NaN for a singular one."""
    return each_matrix(np.linalg.inv, matrices)


def square_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix S with S S' = covariance, which may be singular; NaN if it is no covariance."""
    root = cholesky(covariance)
    singular = np.isnan(root).any(axis=(-2, -1)) & np.isfinite(covariance).all(axis=(-2, -1))
    if singular.any():
        values, vectors = np.linalg.eigh(covariance[singular])
        rounding = values > -_ROUNDED_EIGENVALUE * np.abs(values).max(axis=-1, keepdims=True)
        spread = np.where(rounding, np.sqrt(np.maximum(values, 0)), np.nan)
        root[singular] = vectors * spread[..., None, :]
    return root


def solve_lower(lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve stacks of lower-triangular systems."""
    size = lower.shape[-1]
    stack = np.broadcast_shapes(lower.shape[:-2], right.shape[:-2])
    if size > _SMALL_SYSTEM and np.prod(stack) < size**2 and np.all(diagonal(lower) != 0):
        return linalg.solve_triangular(lower, right, lower=True, check_finite=False)
    # SciPy loops over the stack in Python; with many small systems, loop over the rows instead.
    solved = np.empty(stack + right.shape[-2:])
    for row in range(size):
        known = np.einsum("...k,...kc->...c", lower[..., row, :row], solved[..., :row, :])
        solved[..., row, :] = (right[..., row, :] - known) / lower[..., row, row, None]
    return solved


def solve_upper(upper: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve stacks of upper-triangular systems."""
    return solve_lower(upper[..., ::-1, ::-1], right[..., ::-1, :])[..., ::-1, :]


def diagonal(matrices: np.ndarray) -> np.ndarray:
    """The diagonal of each matrix."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def log_determinant(triangular: np.ndarray) -> np.ndarray:
    """The log of the absolute determinant of each triangular matrix."""
    return np.log(np.abs(diagonal(triangular))).sum(axis=-1)


def log_rising(start: np.ndarray, count: np.ndarray) -> np.ndarray:
    """log Gamma(start + count) - log Gamma(start), the log of the rising factorial.

    At a huge start the two terms cancel, so there Stirling's series gives their difference.
    """
    plain = special.gammaln(start + count) - special.gammaln(start)
    if not np.any(start > _STIRLING_FROM):
        return plain
    end = start + count
    stirling = (
        (start - 0.5) * np.log1p(count / start)
        + count * (np.log(end) - 1)
        + (1 / end - 1 / start) / 12
    )
    return np.where((start > _STIRLING_FROM) & (end > _STIRLING_FROM / 10), stirling, plain)
