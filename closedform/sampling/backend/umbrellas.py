"""Multiplies a compiled density by an umbrella, so that chains stay on one of its peaks.

The umbrella is one component's responsibility in a mixture of Gaussians. It is compiled once, for
all models, and calls the model's own density by its address.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from closedform.sampling.backend.compiler import DENSITY_SIGNATURE, c_function, cache_key
from closedform.sampling.backend.kernel import CompiledDensity

# A whitening matrix with one column holds only its diagonal. A Gaussian is given up once it is
# exp(40) times lower than another, since rounding would lose it. The umbrella's own comes first.
_SOURCE = """
def under_umbrella(size, position, gradient, logp, table_):
    table = carray(table_, 8, np.int64)
    status = call_density(table[0], size, position, gradient, logp, pointer(table[1]))
    if status:
        return status
    rows, count, own, columns = np.int64(size), table[2], table[3], table[4]
    centres = carray(pointer(table[5]), (count, rows), np.float64)
    whitening = carray(pointer(table[6]), (count, rows, columns), np.float64)
    log_heights = carray(pointer(table[7]), count, np.float64)

    logs, scores, highest = np.empty(count), np.empty((count, rows)), -np.inf
    for turn in range(count):
        k = (own + turn) % count
        logs[k] = log_heights[k]
        for row in range(rows):
            first, score = 0 if columns == rows else row, 0.0
            for j in range(columns):
                score += whitening[k, row, j] * (position[first + j] - centres[k, first + j])
            scores[k, row] = score
            logs[k] -= score * score / 2
            if logs[k] < highest - 40:
                logs[k] = -np.inf
                break
        highest = max(highest, logs[k])
    total = 0.0
    for k in range(count):
        total += np.exp(logs[k] - highest)
    logp[0] += logs[own] - highest - np.log(total)
    for k in range(count):
        weight = np.exp(logs[k] - highest) / total - (k == own)
        for row in range(rows if weight else 0):
            first, score = 0 if columns == rows else row, weight * scores[k, row]
            for j in range(columns):
                gradient[first + j] += score * whitening[k, row, j]
    return 0 if np.isfinite(logp[0]) else 4
"""


def under_umbrella(
    density: CompiledDensity,
    centres: np.ndarray,
    whitening: np.ndarray,
    log_heights: np.ndarray,
    own: int,
) -> CompiledDensity:
    """Return the density times the responsibility of the Gaussian numbered `own`.

    Gaussian k has the log density ``log_heights[k] - |whitening[k] @ (x - centres[k])|^2 / 2``.
    Each entry of `whitening` is a matrix, or a vector that stands for a diagonal one.
    """
    whitening = whitening.reshape(*centres.shape, -1)
    arrays = [np.ascontiguousarray(x, dtype=float) for x in (centres, whitening, log_heights)]
    fields = [len(centres), own, whitening.shape[-1], *(x.ctypes.data for x in arrays)]

    def product() -> CompiledDensity:
        inner = density.for_thread()
        table = np.array([inner.function.address, inner.table.ctypes.data, *fields], dtype=np.int64)
        held = [*arrays, inner.table, *inner.arrays]
        return CompiledDensity(_function(), density.size, table, held, product)

    return product()


@cache
def _function() -> Any:
    key = cache_key(_SOURCE)
    return c_function(_SOURCE, "under_umbrella", DENSITY_SIGNATURE, key, call_density=_call_density)


@intrinsic
def _call_density(
    typing: Any, address: Any, size: Any, position: Any, gradient: Any, logp: Any, table: Any
) -> Any:
    """Call the compiled density that lies at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = types.ExternalFunctionPointer(DENSITY_SIGNATURE, get_pointer=int)
        target = builder.inttoptr(arguments[0], context.get_function_pointer_type(function))
        return builder.call(target, arguments[1:])

    return types.int64(types.int64, *DENSITY_SIGNATURE.args), generate
