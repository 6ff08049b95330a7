"""Bounds on an expression that hold for all values of the unknowns within given ranges.

This is interval arithmetic (Moore, Interval Analysis, 1966). Bounds that are too wide are safe, so
an operation without a rule is unbounded.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce
from scipy import special

from closedform.graph.algebra import align
from closedform.graph.operations import (
    INDEXING,
    INEQUALITIES,
    core_name,
    moved_inputs,
    perform,
    reduced_axes,
    scalar_name,
)
from closedform.graph.symbolic import Blank, Listener, Symbolic, output_shapes

type Ends = tuple[np.ndarray, np.ndarray]

# Where log Gamma(x) is least, for positive x.
_GAMMALN_MINIMUM = 1.4616321449683623


@dataclass
class Interval(Blank):
    """Each element lies from `low` to `high`, which have a first axis for the points."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def between(cls, low: Any, high: Any) -> "Interval":
        """The interval with these ends. An end that is NaN is taken to be infinite."""
        low, high = np.broadcast_arrays(
            np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
        )
        return cls(low.shape[1:], low, high)

    @classmethod
    def of(cls, value: Any) -> "Interval":
        """The interval that holds a value: known numbers, an interval, or anything at all."""
        if isinstance(value, Interval):
            return value
        if isinstance(value, Symbolic):
            return _unbounded(getattr(value, "lengths", None), "float64")
        return cls.between(value, value)

    def spread(self, shape: tuple[int, ...]) -> "Interval":
        """Broadcast to a tensor of this shape."""
        low, high = self.low, self.high
        if not shape and low.ndim > 1:
            # One length of a shape that varies is bounded by all of them.
            low, high = low.min(axis=1), high.max(axis=1)
        low, high = align(low, len(shape)), align(high, len(shape))
        return Interval.between(np.broadcast_to(low, (len(low), *shape)), high)

    def measure(self, ndim: int) -> Any:
        """The lengths. One that varies may be any number, whatever the elements' bounds."""
        return _unbounded((ndim,), "int64") if self.lengths is None else super().measure(ndim)

    def apply(self, node: Apply, inputs: list[Any], evaluator: Listener) -> Any:
        """Bounds on the node's outputs."""
        if all(x is not None and getattr(x, "lengths", ()) is not None for x in inputs):
            with np.errstate(all="ignore"):
                if (ends := _ends(node, inputs)) is not None:
                    return Interval.between(*ends)
        pairs = zip(output_shapes(node, inputs), node.outputs, strict=True)
        return [_unbounded(shape, getattr(x.type, "dtype", "")) for shape, x in pairs]


def _unbounded(shape: tuple[int, ...] | None, dtype: str) -> Interval:
    low, high = (0.0, 1.0) if dtype == "bool" else (-np.inf, np.inf)
    if shape is None:
        return Interval(None, np.array([low]), np.array([high]))
    return Interval.between(np.full((1, *shape), low), high)


def _ends(node: Apply, inputs: list[Any]) -> Ends | None:
    """The ends of the node's output, or None if there is no rule for it."""
    op, count = node.op, len(moved_inputs(node))
    intervals = [Interval.of(x) for x in inputs]
    ends = [(x.low, x.high) for x in intervals]
    low, high = ends[0]
    if scalar_name(op) and len(node.outputs) == 1:
        return _elementwise(scalar_name(op), node.outputs[0].type.dtype, ends)
    if isinstance(op, CheckAndRaise):
        holds = reduce(np.logical_and, (least > 0 for least, _ in ends[1:]))
        return np.where(align(holds, low.ndim - 1), low, -np.inf), high
    if count and not any(isinstance(x, Symbolic) for x in inputs[count:]):
        lows, highs = (
            perform(op, node, [*side, *inputs[count:]], lambda broken: None)
            for side in zip(*ends[:count], strict=True)
        )
        return lows, highs
    if isinstance(op, INDEXING) and (shape := output_shapes(node, inputs)[0]) is not None:
        least, most = low.reshape(len(low), -1).min(1), high.reshape(len(high), -1).max(1)
        hull = Interval.between(least, most).spread(shape)
        return hull.low, hull.high
    if isinstance(op, CAReduce):
        name, axes = core_name(op), reduced_axes(node)
        # All and Any are a minimum and a maximum of truth values, and the product of those is too.
        low, high = _truth(ends[0]) if name in ("All", "Any") else ends[0]
        rules = {"Sum": np.sum, "Max": np.max, "Min": np.min, "Any": np.max, "All": np.min}
        rule: Any = rules.get(name)
        rule = np.prod if name == "Prod" and np.all(low >= 0) else rule
        return (rule(low, axis=axes), rule(high, axis=axes)) if rule and low.size else None
    if core_name(op) == "Dot":
        columns = (ends[1][0][..., None, :, :], ends[1][1][..., None, :, :])
        low, high = _times((low[..., None], high[..., None]), columns)
        return low.sum(axis=-2), high.sum(axis=-2)
    return None


# Functions that never fall as any of their arguments rises.
_RISING: dict[str, Callable[..., np.ndarray]] = {
    "Add": lambda *terms: reduce(np.add, terms),
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Identity": np.positive,
    "Exp": lambda x: np.maximum(np.exp(x), np.finfo(float).smallest_subnormal),
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sqrt": lambda x: np.sqrt(np.maximum(x, 0)),
    "Sigmoid": special.expit,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Tanh": np.tanh,
    "Erf": special.erf,
    "Sign": np.sign,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "RoundHalfToEven": np.round,
}


def _elementwise(name: str, dtype: str, ends: list[Ends]) -> Ends | None:
    first, last = ends[0], ends[-1]
    if dtype == "bool":
        return _logic(name, ends)
    if name in _RISING:
        lows, highs = zip(*ends, strict=True)
        return _RISING[name](*lows), _RISING[name](*highs)
    match name:
        case "Cast":
            return first if dtype.startswith("float") else (np.trunc(first[0]), np.trunc(first[1]))
        case "Neg":
            return -first[1], -first[0]
        case "Erfc":
            return special.erfc(first[1]), special.erfc(first[0])
        case "Sub":
            return first[0] - last[1], first[1] - last[0]
        case "Mul":
            return reduce(_times, ends)
        case "Reciprocal":
            return _reciprocal(first)
        case "TrueDiv" | "IntDiv":
            low, high = _times(first, _reciprocal(last))
            # A quotient that is a whole number can come out just below it, and so is rounded up.
            return (low, high) if name == "TrueDiv" else (np.floor(low), np.ceil(high))
        case "Mod" if np.all(last[0] > 0):
            below_divisor = last[1] if dtype.startswith("float") else last[1] - 1
            return np.zeros(np.broadcast_shapes(first[0].shape, last[0].shape)), below_divisor
        case "Abs":
            return _magnitude(first)
        case "Sqr":
            return _power(first, (np.array(2.0), np.array(2.0)))
        case "Pow":
            return _power(first, last)
        case "Clip":
            low, high = (np.clip(*side) for side in zip(*ends, strict=True))
            return (low, high) if np.all(ends[1][1] <= last[0]) else None
        case "GammaLn":
            least = special.gammaln(np.clip(_GAMMALN_MINIMUM, *first))
            most = np.maximum(*map(special.gammaln, first))
            return np.where(first[0] >= 0, least, -np.inf), np.where(first[0] >= 0, most, np.inf)
        case "Switch":
            always, sometimes = (x > 0 for x in _truth(first))
            (low, high), either = ends[1], sometimes & ~always
            low = np.where(either, np.minimum(low, last[0]), np.where(always, low, last[0]))
            return low, np.where(either, np.maximum(high, last[1]), np.where(always, high, last[1]))
    return None


def _logic(name: str, ends: list[Ends]) -> Ends | None:
    """Whether a condition holds always, and whether it can hold at all, each as 0 or 1."""
    if name in ("AND", "OR"):
        join = np.minimum if name == "AND" else np.maximum
        lows, highs = zip(*ends, strict=True)
        return reduce(join, lows), reduce(join, highs)
    if name in ("Invert", "Cast"):
        always, sometimes = _truth(ends[0])
        return (1 - sometimes, 1 - always) if name == "Invert" else (always, sometimes)
    if name not in (*INEQUALITIES, "EQ", "NEQ"):
        return None
    (low, high), (other_low, other_high) = ends[::-1] if name in ("LT", "LE") else ends
    if name in ("EQ", "NEQ"):
        always = (low == other_high) & (high == other_low)
        sometimes = (low <= other_high) & (high >= other_low)
        always, sometimes = (always, sometimes) if name == "EQ" else (~sometimes, ~always)
    else:
        exceeds = np.greater if name.endswith("T") else np.greater_equal
        always, sometimes = exceeds(low, other_high), exceeds(high, other_low)
    return always.astype(float), sometimes.astype(float)


def _truth(ends: Ends) -> Ends:
    least, most = _magnitude(ends)
    return (least > 0).astype(float), (most > 0).astype(float)


def _magnitude(ends: Ends) -> Ends:
    return np.abs(np.clip(0, *ends)), np.maximum(*map(np.abs, ends))


def _times(left: Ends, right: Ends) -> Ends:
    # An infinite end is only approached, so its product with zero is zero.
    corners = [np.where((x == 0) | (y == 0), 0, x * y) for x in left for y in right]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _reciprocal(ends: Ends) -> Ends:
    low, high = ends
    one_sided = (low >= 0) | (high < 0)
    return np.where(one_sided, 1 / high, -np.inf), np.where(one_sided, 1 / (low + 0.0), np.inf)


def _power(base: Ends, exponent: Ends) -> Ends:
    even = (exponent[0] == exponent[1]) & (exponent[0] % 2 == 0)
    low, high = (np.where(even, x, y) for x, y in zip(_magnitude(base), base, strict=True))
    corners = [x**y for x in (low, high) for y in exponent]
    least, most = reduce(np.minimum, corners), reduce(np.maximum, corners)
    return np.where(low >= 0, least, -np.inf), np.where(low >= 0, most, np.inf)
