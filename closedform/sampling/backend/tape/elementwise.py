"""PyTensor's elementwise operations as instructions, with their slopes. True is 1 and False 0."""

from collections.abc import Callable
from functools import cache, partial, reduce
from importlib import import_module
from typing import Any

import numpy as np
from scipy import special

from closedform.sampling.backend.tape.assembler import NeedsCompiler, is_cells
from closedform.sampling.backend.tape.interpreter import Code
from closedform.sampling.backend.tape.recorder import Recorder

# In each formula, `f` applies an operation to its operands.
type Formula = Callable[..., Any]

# A central difference is most accurate with a relative step near the cube root of 2^-52.
DIFFERENCE_STEP = 6e-6


def _not(f: Formula, x: Any) -> Any:
    return f(Code.EQUAL, x, 0)


def _sigmoid(f: Formula, x: Any) -> Any:
    return f(np.divide, 1, f(np.add, 1, f(np.exp, f(np.negative, x))))


def _softplus(f: Formula, x: Any) -> Any:
    small = f(np.log1p, f(np.exp, f(np.negative, f(np.absolute, x))))
    return f(np.add, f(np.maximum, x, 0), small)


def _log1mexp(f: Formula, x: Any) -> Any:
    """Each form is accurate on its own side of -log 2 (Maechler, 2012)."""
    far, near = f(np.log1p, f(np.negative, f(np.exp, x))), f(np.log, f(np.negative, f(np.expm1, x)))
    return f(Code.WHERE, f(Code.LESS, x, -np.log(2)), far, near)


def _bell(f: Formula, x: Any) -> Any:
    return f(np.exp, f(np.negative, f(np.square, x)))


# Operations that give only 0 or 1, and so have no slope.
_TESTS: dict[str, Formula] = {
    "LT": lambda f, a, b: f(Code.LESS, a, b),
    "GT": lambda f, a, b: f(Code.LESS, b, a),
    "LE": lambda f, a, b: f(Code.LESS_EQUAL, a, b),
    "GE": lambda f, a, b: f(Code.LESS_EQUAL, b, a),
    "EQ": lambda f, a, b: f(Code.EQUAL, a, b),
    "NEQ": lambda f, a, b: _not(f, f(Code.EQUAL, a, b)),
    "IsNan": lambda f, x: _not(f, f(Code.EQUAL, x, x)),
    "IsInf": lambda f, x: f(Code.EQUAL, f(np.absolute, x), np.inf),
    "Invert": _not,
    "XOR": lambda f, a, b: _not(f, f(Code.EQUAL, a, b)),
}
_FORMULAS: dict[Any, Formula] = {
    "Sigmoid": _sigmoid,
    "Softplus": _softplus,
    "Log1mexp": _log1mexp,
}
_POWERS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
_STAIRCASES = (np.sign, np.floor, np.ceil, np.trunc, np.rint, np.floor_divide)
_ERF = 2 / np.sqrt(np.pi)
# For each operand, the slope as a formula in the result y and the operands.
_SLOPES: dict[Any, list[Formula]] = {
    np.add: [lambda f, y, a, b: 1] * 2,
    np.subtract: [lambda f, y, a, b: 1, lambda f, y, a, b: -1],
    np.multiply: [lambda f, y, a, b: b, lambda f, y, a, b: a],
    np.divide: [
        lambda f, y, a, b: f(np.divide, 1, b),
        lambda f, y, a, b: f(np.multiply, y, f(np.divide, -1, b)),
    ],
    np.power: [
        lambda f, y, a, b: f(np.multiply, b, f(np.power, a, f(np.subtract, b, 1))),
        lambda f, y, a, b: f(np.multiply, y, f(np.log, a)),
    ],
    np.maximum: [
        lambda f, y, a, b: f(Code.LESS_EQUAL, b, a),
        lambda f, y, a, b: f(Code.LESS, a, b),
    ],
    np.minimum: [
        lambda f, y, a, b: f(Code.LESS_EQUAL, a, b),
        lambda f, y, a, b: f(Code.LESS, b, a),
    ],
    np.negative: [lambda f, y, x: -1],
    np.absolute: [lambda f, y, x: f(np.sign, x)],
    np.square: [lambda f, y, x: f(np.add, x, x)],
    np.sqrt: [lambda f, y, x: f(np.divide, 0.5, y)],
    np.reciprocal: [lambda f, y, x: f(np.negative, f(np.square, y))],
    np.exp: [lambda f, y, x: y],
    np.expm1: [lambda f, y, x: f(np.exp, x)],
    np.log: [lambda f, y, x: f(np.divide, 1, x)],
    np.log1p: [lambda f, y, x: f(np.divide, 1, f(np.add, 1, x))],
    np.sin: [lambda f, y, x: f(np.cos, x)],
    np.cos: [lambda f, y, x: f(np.negative, f(np.sin, x))],
    np.tanh: [lambda f, y, x: f(np.subtract, 1, f(np.square, y))],
    special.gammaln: [lambda f, y, x: f(special.psi, x)],
    special.erf: [lambda f, y, x: f(np.multiply, _ERF, _bell(f, x))],
    special.erfc: [lambda f, y, x: f(np.multiply, -_ERF, _bell(f, x))],
    special.erfcx: [lambda f, y, x: f(np.subtract, f(np.multiply, f(np.add, x, x), y), _ERF)],
    Code.WHERE: [
        lambda f, y, test, a, b: 0,
        lambda f, y, test, a, b: test,
        lambda f, y, test, a, b: _not(f, test),
    ],
    "Sigmoid": [lambda f, y, x: f(np.divide, y, f(np.add, 1, f(np.exp, x)))],
    "Softplus": [lambda f, y, x: _sigmoid(f, x)],
    "Log1mexp": [lambda f, y, x: f(np.divide, -1, f(np.expm1, f(np.negative, x)))],
}


def differentiable(tape: Recorder, operation: Any, *operands: Any) -> np.ndarray:
    """Apply a ufunc, an instruction or a named formula, and record its slopes."""
    f = tape.apply
    out = _FORMULAS[operation](f, *operands) if operation in _FORMULAS else f(operation, *operands)
    if operation in _STAIRCASES:
        return out

    def pullback(number: int, adjoint: np.ndarray) -> tuple[Any, Any]:
        if operation in _SLOPES:
            return adjoint, _SLOPES[operation][number](f, out, *operands)
        return adjoint, _difference(f, operation, operands, number)

    return tape.record(out, operands, pullback)


def _difference(f: Formula, function: np.ufunc, operands: tuple[Any, ...], number: int) -> Any:
    """The slope of a rarer function by a central difference, good to about ten digits.

    NUTS needs no more: its draws are right with any slope, and only its speed depends on it.
    """
    x = operands[number]
    # The step shrinks with x, so that it does not cross zero, where many functions end.
    step = f(np.multiply, DIFFERENCE_STEP, f(Code.WHERE, x, f(np.absolute, x), 1))
    above, below = (
        f(function, *operands[:number], f(move, x, step), *operands[number + 1 :])
        for move in (np.add, np.subtract)
    )
    return f(np.divide, f(np.subtract, above, below), f(np.add, step, step))


def where(tape: Recorder, test: Any, yes: Any, no: Any) -> np.ndarray:
    """Choose between two arrays, by a test that is 0 or 1."""
    if not is_cells(test) and (np.all(test) or not np.any(test)):
        return np.broadcast_to(yes if np.all(test) else no, np.broadcast(test, yes, no).shape)
    return differentiable(tape, Code.WHERE, test, yes, no)


def truth(tape: Recorder, x: np.ndarray, dtype: str) -> np.ndarray:
    """Return 1 where an array of this type is not zero, and 0 where it is."""
    return x if dtype == "bool" else _TESTS["NEQ"](tape.apply, x, 0)


def combined(tape: Recorder, function: np.ufunc, operands: list[Any]) -> np.ndarray:
    """Add or multiply several arrays: the constants first, and then from small to large."""
    constant = reduce(function, (x for x in operands if not is_cells(x)), float(function.identity))
    parts = [x for x in operands if is_cells(x)]
    if not parts or np.any(constant != function.identity):
        parts.insert(0, constant)
    out = reduce(partial(differentiable, tape, function), sorted(parts, key=np.size))
    return np.broadcast_to(out, np.broadcast_shapes(*(np.shape(x) for x in operands)))


def lower_elementwise(tape: Recorder, op: Any, types: list[str], operands: list[Any]) -> Any:
    """Apply one of PyTensor's scalar operations; `types` are those of its inputs and its output."""
    name, apply = type(op).__name__, partial(differentiable, tape)
    first, is_logical = operands[0], types[-1] == "bool"
    if name in ("AND", "OR", "XOR", "Invert") and not is_logical:
        raise NeedsCompiler
    if name in _TESTS:
        return _TESTS[name](tape.apply, *operands)
    if name in _FORMULAS:
        return apply(name, first)
    if name == "OR" or (name == "Add" and is_logical):
        parts = [x for x in operands if is_cells(x) or x.any()]
        out = reduce(partial(tape.apply, np.maximum), parts)
        return np.broadcast_to(out, np.broadcast_shapes(*(x.shape for x in operands)))
    if name in ("Add", "Mul", "AND"):
        return combined(tape, np.add if name == "Add" else np.multiply, operands)
    if name == "Switch":
        return where(tape, truth(tape, first, types[0]), *operands[1:])
    if name in ("Cast", "Identity"):
        return _as_type(tape, first, *types)
    if name == "Clip":
        return apply(np.minimum, apply(np.maximum, first, operands[1]), operands[2])
    if name == "Pow" and not is_cells(power := operands[1]) and power.size == 1:
        return (
            apply(_POWERS[power.item()], first)
            if power.item() in _POWERS
            else apply(np.power, *operands)
        )
    if name in ("Maximum", "Minimum"):
        return reduce(partial(apply, _ufunc(op)), operands)
    return apply(_ufunc(op), *operands)


def _as_type(tape: Recorder, x: np.ndarray, before: str, after: str) -> np.ndarray:
    """Convert to another kind of number. Every kind is held as a 64-bit float."""
    if after == "bool":
        return truth(tape, x, before)
    if after.startswith("complex"):
        raise NeedsCompiler
    return tape.apply(np.trunc, x) if "int" in after and "float" in before else x


@cache
def _ufunc(op: Any) -> np.ufunc:
    """The NumPy or SciPy ufunc that PyTensor names for a scalar operation."""
    module, _, name = (getattr(op, "nfunc_spec", None) or [""])[0].rpartition(".")
    function = getattr(import_module(module or "numpy"), name.replace("around", "rint"), None)
    if not isinstance(function, np.ufunc):
        raise NeedsCompiler
    return function
