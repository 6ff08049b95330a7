"""The one function that is compiled: it carries out a tape's instructions, whatever the model.

All numbers lie in one array of floats, the memory, and a place in it is a cell. An instruction is a
row of `WIDTH` whole numbers: its code, a length, the first cells of up to four operands, their
steps from one element to the next, and two addresses. The last operand is the one that is written.

Arithmetic and special functions are not written here. An instruction holds the address of NumPy's
or SciPy's own loop, which uses the processor's vector instructions.
"""

import ctypes
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from closedform.sampling.backend.compiler import DENSITY_SIGNATURE, NUMBERS, c_function, cache_key

LENGTH, CELLS, STEPS, ADDRESSES, WIDTH = 1, 2, 6, 10, 12
MAX_OPERANDS = STEPS - CELLS
# The function's table has the addresses of the instructions and of the memory, the number of
# instructions, and the cells of the position, the density and the gradient. Then comes room for
# the arguments of a loop, which may write over them.
SCRATCH = 6
TABLE_LENGTH = SCRATCH + 2 * MAX_OPERANDS


class Code(IntEnum):
    """What an instruction does, with its operands called a, b, c and d."""

    LOOP = 0  # call the loop of a ufunc
    ADD_PRODUCT = 1  # c += a * b
    ADD_SLOPE = 2  # the same, with 0 for a product that is NaN
    COPY = 3  # b = a
    WHERE = 4  # d = b if a else c
    LESS = 5  # c = a < b
    LESS_EQUAL = 6  # c = a <= b
    EQUAL = 7  # c = a == b
    GATHER = 8  # a = the cells listed at the address
    SCATTER = 9  # the cells listed at the address += a
    LOAD = 10  # a = the floats at the address
    # These work in place on whole matrices, stored row by row. The length is the side.
    CHOLESKY = 11
    CHOLESKY_SLOPE = 12
    SOLVE = 13  # the first step is the number of columns of b
    INVERT = 14


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, which is part of NumPy's public C interface."""

    _fields_ = [
        ("header", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
    ]


@cache
def loop_addresses(function: Any) -> tuple[int, int] | None:
    """Return the addresses of a ufunc's loop over floats and of its data, if it has such a loop."""
    if not isinstance(function, np.ufunc) or function.nargs > MAX_OPERANDS:
        return None
    if (floats := "d" * function.nin + "->d") not in function.types:
        return None
    fields, index = _Ufunc.from_address(id(function)), function.types.index(floats)
    return fields.functions[index], fields.data[index] if fields.data else 0


def _pointer_to(kind: Any) -> Any:
    """Make the function that turns an address into a pointer. Pointers index faster than arrays."""

    def typed(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(kind))

        return kind(types.int64), generate

    return intrinsic(typed)


_floats, _integers = _pointer_to(NUMBERS), _pointer_to(types.CPointer(types.int64))


def _typed_loop(typing: Any, address: Any, cells: Any, length: Any, steps: Any, data: Any) -> Any:
    """Call the ufunc's loop that lies at an address. All four of its arguments are addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loop = types.ExternalFunctionPointer(types.void(*[types.int64] * 4), get_pointer=int)
        target = builder.inttoptr(arguments[0], context.get_function_pointer_type(loop))
        builder.call(target, arguments[1:])
        return context.get_dummy_value()

    return types.void(*[types.int64] * 5), generate


_call_loop: Any = intrinsic(_typed_loop)

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_compiled = numba.njit(**_OPTIONS)
# These may change the order of a sum, and nothing else.
_summing = numba.njit(forceinline=True, fastmath={"reassoc", "contract"}, **_OPTIONS)
# A loop gets vector instructions only where its steps are known. So each of these is copied in
# several times, with the usual steps as constants.
_inlined = numba.njit(inline="always", **_OPTIONS)


@_inlined
def _add_products(n: int, a: Any, i: int, b: Any, j: int, c: Any, k: int, strict: bool) -> None:
    if k == 0:
        total = 0.0
        for at in range(n):
            term = a[at * i] * b[at * j]
            total += term if strict | (term == term) else 0.0
        c[0] += total
    else:
        for at in range(n):
            term = a[at * i] * b[at * j]
            c[at * k] += term if strict | (term == term) else 0.0


@_summing
def _accumulate(n: int, a: Any, i: int, b: Any, j: int, c: Any, k: int, strict: bool) -> None:
    if i < j:
        a, i, b, j = b, j, a, i
    if k == 1 and i == 1 and j == 1:
        _add_products(n, a, 1, b, 1, c, 1, strict)
    elif k == 1 and i == 1 and j == 0:
        _add_products(n, a, 1, b, 0, c, 1, strict)
    elif k == 1 and i == 0 and j == 0:
        _add_products(n, a, 0, b, 0, c, 1, strict)
    elif k == 0 and i == 1 and j == 1:
        _add_products(n, a, 1, b, 1, c, 0, strict)
    elif k == 0 and i == 1 and j == 0:
        _add_products(n, a, 1, b, 0, c, 0, strict)
    else:
        _add_products(n, a, i, b, j, c, k, strict)


@_inlined
def _compare(code: int, n: int, a: Any, i: int, b: Any, j: int, out: Any) -> None:
    less, equal = code != Code.EQUAL, code != Code.LESS
    for at in range(n):
        left, right = a[at * i], b[at * j]
        out[at] = 1.0 if (less & (left < right)) | (equal & (left == right)) else 0.0


@_inlined
def _choose(n: int, test: Any, step: int, a: Any, i: int, b: Any, j: int, out: Any) -> None:
    for at in range(n):
        yes, no = a[at * i], b[at * j]
        out[at] = yes if test[at * step] != 0 else no


@_compiled
def _copy(n: int, a: Any, i: int, out: Any) -> None:
    if i == 0:
        value = a[0]
        for at in range(n):
            out[at] = value
    else:
        for at in range(n):
            out[at] = a[at * i]


@_summing
def _dot(n: int, a: int, b: int) -> float:
    """The dot product of the vectors at two addresses."""
    total = 0.0
    for at in range(n):
        total += _floats(a)[at] * _floats(b)[at]
    return total


@_summing
def _subtract(n: int, target: int, factor: float, source: int) -> None:
    """Take a multiple of the vector at one address from that at another."""
    for at in range(n):
        _floats(target)[at] -= factor * _floats(source)[at]


@_compiled
def _cholesky(n: int, matrix: int) -> None:
    """The Cholesky-Banachiewicz method. It gives all NaN unless the matrix is positive definite."""
    a = _floats(matrix)
    for row in range(n):
        for column in range(row + 1):
            rest = a[row * n + column] - _dot(column, matrix + 8 * n * row, matrix + 8 * n * column)
            if row == column and not rest > 0:
                for at in range(n * n):
                    a[at] = np.nan
                return
            a[column * n + row] = 0
            a[row * n + column] = np.sqrt(rest) if row == column else rest / a[column * (n + 1)]


@_compiled
def _cholesky_slope(n: int, factor: int, slopes: int) -> None:
    """`_cholesky` backwards (Murray 2016, "Differentiation of the Cholesky decomposition")."""
    root, g = _floats(factor), _floats(slopes)
    for row in range(n - 1, -1, -1):
        for column in range(row, -1, -1):
            slope = g[row * n + column] / root[column * (n + 1)]
            if row == column:
                slope /= 2
            else:
                g[column * (n + 1)] -= slope * root[row * n + column]
            _subtract(column, slopes + 8 * n * row, slope, factor + 8 * n * column)
            _subtract(column, slopes + 8 * n * column, slope, factor + 8 * n * row)
            g[column * n + row] = 0
            g[row * n + column] = slope


@_compiled
def _solve(n: int, lower: int, columns: int, right: int) -> None:
    """Forward substitution."""
    a, x = _floats(lower), _floats(right)
    for row in range(n):
        if columns == 1:
            x[row] -= _dot(row, lower + 8 * n * row, right)
        else:
            for at in range(row):
                _subtract(
                    columns, right + 8 * columns * row, a[row * n + at], right + 8 * columns * at
                )
        pivot = a[row * (n + 1)]
        for at in range(columns):
            x[row * columns + at] /= pivot


@_compiled
def _invert(n: int, matrix: int) -> None:
    """Gauss-Jordan elimination with partial pivoting, which turns rows [A, I] into [., inverse].

    The diagonal of the left half is left with numbers whose product is the determinant.
    """
    a, width = _floats(matrix), 2 * n
    for step in range(n):
        best = step
        for row in range(step + 1, n):
            if abs(a[row * width + step]) > abs(a[best * width + step]):
                best = row
        pivot = a[best * width + step]
        for at in range(step, width):
            value = a[best * width + at]
            a[best * width + at] = a[step * width + at]
            a[step * width + at] = value / pivot if pivot != 0 or at >= n else 0.0
        for row in range(n):
            if row != step:
                target, source = matrix + 8 * (row * width + step), matrix + 8 * step * (width + 1)
                _subtract(width - step, target, a[row * width + step], source)
        a[step * (width + 1)] = pivot if best == step else -pivot


@_compiled
def _run(table: int) -> None:
    """Carry out every instruction in turn."""
    fields = _integers(table)
    memory, scratch = fields[1], table + 8 * SCRATCH
    for place in range(fields[0], fields[0] + 8 * WIDTH * fields[2], 8 * WIDTH):
        row = _integers(place)
        code, n, i, j, k = row[0], row[LENGTH], row[STEPS], row[STEPS + 1], row[STEPS + 2]
        first, second = memory + 8 * row[CELLS], memory + 8 * row[CELLS + 1]
        a, b, c = _floats(first), _floats(second), _floats(memory + 8 * row[CELLS + 2])
        if code == Code.LOOP:
            for at in range(MAX_OPERANDS):
                fields[SCRATCH + at] = memory + 8 * row[CELLS + at]
                fields[SCRATCH + MAX_OPERANDS + at] = 8 * row[STEPS + at]
            steps = scratch + 8 * MAX_OPERANDS
            _call_loop(row[ADDRESSES], scratch, place + 8 * LENGTH, steps, row[ADDRESSES + 1])
        elif code == Code.ADD_PRODUCT or code == Code.ADD_SLOPE:
            _accumulate(n, a, i, b, j, c, k, code == Code.ADD_PRODUCT)
        elif code == Code.COPY:
            _copy(n, a, i, b)
        elif code == Code.WHERE:
            d = _floats(memory + 8 * row[CELLS + 3])
            if i == 0:
                _copy(n, b if a[0] != 0 else c, j if a[0] != 0 else k, d)
            elif i == 1 and j == 0 and k == 1:
                _choose(n, a, 1, b, 0, c, 1, d)
            elif i == 1 and j == 1 and k == 0:
                _choose(n, a, 1, b, 1, c, 0, d)
            else:
                _choose(n, a, i, b, j, c, k, d)
        elif code == Code.LESS or code == Code.LESS_EQUAL or code == Code.EQUAL:
            if i == 0 and j == 1:
                _compare(code, n, a, 0, b, 1, c)
            elif i == 1 and j == 0:
                _compare(code, n, a, 1, b, 0, c)
            else:
                _compare(code, n, a, i, b, j, c)
        elif code == Code.GATHER:
            listed, cells = _integers(row[ADDRESSES]), _floats(memory)
            for at in range(n):
                a[at] = cells[listed[at]]
        elif code == Code.SCATTER:
            listed, cells = _integers(row[ADDRESSES]), _floats(memory)
            for at in range(n):
                cells[listed[at]] += a[at]
        elif code == Code.LOAD:
            _copy(n, _floats(row[ADDRESSES]), np.int64(1), a)
        elif code == Code.CHOLESKY:
            _cholesky(n, first)
        elif code == Code.CHOLESKY_SLOPE:
            _cholesky_slope(n, first, second)
        elif code == Code.SOLVE:
            _solve(n, first, i, second)
        else:
            _invert(n, first)


# A wrong slope slows NUTS down but leaves its draws right, so zero stands in for one not finite.
_DENSITY = """
def interpret(size, position, gradient, logp, table_):
    table = carray(table_, 6, np.int64)
    memory = floats(table[1])
    for index in range(np.int64(size)):
        memory[table[3] + index] = position[index]
    run(np.int64(table.ctypes.data))
    for index in range(np.int64(size)):
        slope = memory[table[5] + index]
        gradient[index] = slope if np.isfinite(slope) and slope != 0 else LEAST_SLOPE
    logp[0] = memory[table[4]]
    return 0 if np.isfinite(logp[0]) else 4
"""


@cache
def density_function() -> Any:
    """Return the interpreter as the C function that nutpie calls, from the disk if it is there."""
    key = cache_key(Path(__file__).read_text(encoding="utf-8"))
    return c_function(_DENSITY, "interpret", DENSITY_SIGNATURE, key, run=_run, floats=_floats)
