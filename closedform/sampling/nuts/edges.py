"""Reads from the graph the hard edges that no prior declares, as top >= max(y) in Uniform(0, top).

NUTS diverges whenever it runs into an edge, so the variable gets coordinates that move its edges to
infinity. That would lose any mass beyond them, so an edge is used only where a comparison in the
log density proves that there is none.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import DimShuffle

from closedform.graph.algebra import align
from closedform.graph.operations import INEQUALITIES, core_name, scalar_name
from closedform.sampling.density import Density
from closedform.sampling.nuts.coordinates import Coordinates, transform_of
from closedform.sampling.nuts.polynomials import degree
from closedform.sampling.patterns import is_constant
from closedform.sampling.points import Points

# A comparison is worked out once for each element of its variable, up to this many numbers in all.
MAX_CELLS = 5_000_000
# PyMC's transforms that take each element by itself to an interval.
_ELEMENTWISE_TRANSFORMS = ("log", "logodds", "interval")
# Increasing functions that a comparison with a number can be taken through, and their inverses.
_INVERSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Exp": lambda bound: np.log(np.maximum(bound, 0)),
    "Log": np.exp,
    "Sqrt": lambda bound: np.maximum(bound, 0) ** 2,
}

# A smaller and a larger expression. The density is zero if any of their elements are out of order.
type Ordering = tuple[Variable, Variable]


@dataclass
class Edges:
    """A lower and an upper bound on each element of a variable; infinite where there is none."""

    low: np.ndarray
    high: np.ndarray


def orderings(density: Density) -> dict[str, list[Ordering]]:
    """Find the comparisons that the density requires of each single variable, by its name."""
    found: dict[str, list[Ordering]] = {}
    for own, term in density.terms.items():
        for pair in _required_by(term):
            names = {name for side in pair for name in density.involved(side)}
            # A variable's own range is its transform's business, if it has one.
            if len(names) == 1 and not (own in names and transform_of(density, own)):
                found.setdefault(names.pop(), []).append(pair)
    return found


def find_edges(
    density: Density, name: str, plain: Coordinates, required: list[Ordering]
) -> Edges | None:
    """Return the variable's bounds if they are tighter than those of its `plain` coordinates."""
    transform, shape = transform_of(density, name), plain.start.shape
    is_elementwise = transform is None or transform.name in _ELEMENTWISE_TRANSFORMS
    if not required or not is_elementwise or plain.prior is not None:
        return None
    if density.involved(plain.value):
        return None
    far = np.multiply.outer([-1e300, 1e300], np.ones(shape))
    ends = (
        Points(density.constants, {plain.free: far}, 2)(plain.value) if transform else far * np.inf
    )
    declared = np.sort(ends.reshape(2, -1), axis=0)
    low, high = declared.copy()
    with np.errstate(all="ignore"):
        for pair in required:
            _tighten(density, name, shape, pair, low, high)
    if np.array_equal([low, high], declared) or not np.all(low < high):
        return None
    return Edges(low.reshape(shape), high.reshape(shape))


def within(density: Density, name: str, edges: Edges) -> Coordinates:
    """Return coordinates that are a logit between two edges, and a log distance from a lone one."""
    has_low, has_high = np.isfinite(edges.low), np.isfinite(edges.high)
    with np.errstate(invalid="ignore"):
        width = np.where(has_low & has_high, edges.high - edges.low, np.where(has_high, -1.0, 1.0))
    edge = np.where(has_low, edges.low, np.where(has_high, edges.high, 0.0))
    between, bounded, edge, width = map(
        density.number, (has_low & has_high, has_low | has_high, edge, width)
    )
    free = pt.tensor(dtype="float64", shape=edges.low.shape)
    inner = pt.switch(bounded, free, 0)
    fraction = pt.switch(between, pt.sigmoid(inner), pt.exp(inner))
    log_slope = pt.log(abs(width)) + inner - pt.switch(between, 2 * pt.softplus(inner), 0)

    symbol = density.symbols[name]
    given = (symbol - edge) / width
    inverse = pt.log(given) - pt.switch(between, pt.log1p(-given), 0)
    return Coordinates(
        free=free,
        start=np.zeros(edges.low.shape),
        value=pt.switch(bounded, edge + width * fraction, free),
        log_jacobian=log_slope.sum(),
        inverse=pt.switch(bounded, inverse, symbol),
    )


def _required_by(term: Variable) -> Iterator[Ordering]:
    """The orderings without which an element of this log density is minus infinity."""
    node = term.owner
    if node is None:
        return
    name = scalar_name(node.op) or core_name(node.op)
    parts: list[Variable] = []
    if isinstance(node.op, CheckParameterValue) and node.op.can_be_replaced_by_ninf:
        parts = node.inputs[:1]
        for condition in node.inputs[1:]:
            yield from _implied_by(condition, True)
    elif name == "Switch":
        condition, if_true, if_false = node.inputs
        for branch, other, truth in ((if_true, if_false, True), (if_false, if_true, False)):
            if is_constant(other, -np.inf):
                parts = [branch]
                yield from _implied_by(condition, truth)
    elif name == "Log":
        yield from _implied_by(node.inputs[0], True)
    elif name in ("Add", "Sum", "DimShuffle", "ViewOp"):
        parts = node.inputs
    elif name in ("Alloc", "SpecifyShape"):
        parts = node.inputs[:1]
    for part in parts:
        yield from _required_by(part)


def _implied_by(condition: Variable, truth: bool) -> Iterator[Ordering]:
    """The orderings that hold if every element of the condition has this truth value."""
    node = condition.owner
    if node is None or (condition.type.dtype != "bool" and scalar_name(node.op) != "Cast"):
        return
    name = scalar_name(node.op) or core_name(node.op)
    each_part = ("AND", "All") if truth else ("OR", "Any")
    if name in INEQUALITIES:
        left, right = node.inputs
        yield (left, right) if name.startswith("L") == truth else (right, left)
    elif name in (*each_part, "Invert", "MakeVector", "DimShuffle", "ScalarFromTensor", "Cast"):
        for part in (x for x in node.inputs if x.type.dtype == "bool"):
            yield from _implied_by(part, truth != (name == "Invert"))


def _unpadded(variable: Variable) -> Variable:
    """The variable without the axes of length 1 that PyTensor put in front for broadcasting."""
    while variable.owner and isinstance(op := variable.owner.op, DimShuffle):
        if not op.is_left_expand_dims:
            break
        variable = variable.owner.inputs[0]
    return variable


def _tighten(
    density: Density,
    name: str,
    shape: tuple[int, ...],
    pair: Ordering,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """Narrow the flat arrays `low` and `high` by one ordering, if it is linear in the variable."""
    symbol, size = density.symbols[name], len(low)
    sides, inverses = list(map(_unpadded, pair)), []
    moving = [index for index, side in enumerate(sides) if density.involved(side)]
    while len(moving) == 1 and (node := sides[moving[0]].owner):
        if scalar_name(node.op) not in _INVERSES:
            break
        inverses.append(_INVERSES[scalar_name(node.op)])
        sides[moving[0]] = _unpadded(node.inputs[0])
    if max(degree(side, [symbol]) for side in sides) > 1:
        return

    # A linear function is fixed by its values at zero and at each unit vector.
    ndim = max(side.ndim for side in sides)
    at_zero = density.at({name: np.zeros((1, *shape))})
    offsets = [align(at_zero(side), ndim).astype(float) for side in sides]
    if size * max(size, np.broadcast(*offsets).size) > MAX_CELLS:
        return
    at_units = density.at({name: np.eye(size).reshape(size, *shape)}, size)
    smaller, larger = (align(at_units(x), ndim) - y for x, y in zip(sides, offsets, strict=True))
    for inverse in inverses:
        offsets[1 - moving[0]] = inverse(offsets[1 - moving[0]])
    slopes, margins = np.broadcast_arrays(larger - smaller, offsets[1] - offsets[0])
    slopes, margins = slopes.reshape(len(slopes), -1), margins[0].ravel()

    # Each comparison says slopes @ x + margin >= 0, and bounds an element if it has no other.
    elements, rows = np.nonzero((slopes != 0) & (np.count_nonzero(slopes, axis=0) == 1))
    slopes = slopes[elements, rows]
    bounds = -margins[rows] / slopes
    np.fmax.at(low, elements[slopes > 0], bounds[slopes > 0])
    np.fmin.at(high, elements[slopes < 0], bounds[slopes < 0])
