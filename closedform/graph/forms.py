"""How a parameter depends on the variables that are solved in closed form.

Each element is `offset + sum(coefficient * x[index] ** power)`, where x, the `Layout`, lists
the elements of those variables. That covers `1 - p`, `exposure * rate[group]`, `X @ beta` and
`1 / sqrt(tau)` however they are spelled.
Any operation that leaves this shape raises `NotConjugate`.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, override

import numpy as np
from pytensor.graph.basic import Apply

from closedform.errors import NoClosedForm
from closedform.graph.algebra import align, gather, inverse, join
from closedform.graph.evaluation import Evaluator
from closedform.graph.layout import Layout
from closedform.graph.operations import (
    core_name,
    moved_inputs,
    perform,
    positions_after,
    scalar_name,
)
from closedform.graph.symbolic import NotConjugate, Symbolic

# The most numbers in a dense matrix of coefficients, which then takes 1.6 GB.
MAX_COEFFICIENTS = 200_000_000

_EXPONENTS = {"Sqrt": 0.5, "Sqr": 2.0, "Reciprocal": -1.0}


@dataclass
class Form(Symbolic):
    """A tensor whose elements are `offset + sum(coefficient * x[index] ** power)`.

    `offset` has the tensor's shape, after a first axis of points. The other three broadcast to
    that shape, with a last axis that runs over the terms of the sum.
    """

    layout: Layout
    offset: np.ndarray
    coefficient: np.ndarray
    index: np.ndarray
    power: np.ndarray

    @classmethod
    def variable(cls, layout: Layout, name: str, shape: tuple[int, ...]) -> "Form":
        """Make the form of one of the layout's variables."""
        places = layout.places(name)
        index = np.arange(places.start, places.stop).reshape(1, *shape, 1)
        one = np.ones((1,) * index.ndim)
        return cls(layout, np.zeros((1, *shape)), one, index, one)

    @classmethod
    def of(cls, value: Any, layout: Layout) -> "Form":
        """Make a form of known numbers, or pass on one that already is a form."""
        if isinstance(value, Form):
            return value
        zero = np.zeros((1,) * (value.ndim + 1))
        return cls(layout, value.astype(float, copy=False), zero, zero.astype(int), zero + 1)

    @property
    @override
    def shape(self) -> tuple[int, ...]:
        return self.offset.shape

    @property
    def terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients, the indices and the powers."""
        return self.coefficient, self.index, self.power

    @property
    def width(self) -> int:
        """The number of terms in each element's sum."""
        return max(term.shape[-1] for term in self.terms)

    def names(self) -> list[str]:
        """Name the variables that the form depends on."""
        index, live = np.broadcast_arrays(self.index, self.coefficient != 0)
        owners = np.unique(self.layout.segment_at(index[live] if live.any() else self.index))
        return list(dict.fromkeys(self.layout.segments[owner].name for owner in owners))

    def require(self, holds: Any, how: str) -> None:
        """Raise `NotConjugate` for the form's variables unless `holds` is true everywhere."""
        if not np.all(holds):
            raise NotConjugate(self.names(), how)

    @override
    def spread(self, shape: tuple[int, ...]) -> "Form":
        offset = np.broadcast_to(align(self.offset, len(shape)), (len(self.offset), *shape))
        return Form(self.layout, offset, *(align(term, len(shape) + 1) for term in self.terms))

    def at(self, x: np.ndarray) -> np.ndarray:
        """Return the value, given each point's x."""
        return self.offset + (self.coefficient * gather(x, self.index) ** self.power).sum(axis=-1)

    def single(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return coefficient, index and power, given that no element has two terms."""
        if self.width == 1:
            return self.coefficient[..., 0], self.index[..., 0], self.power[..., 0]
        coefficient, index, power = np.broadcast_arrays(*self.terms)
        first = np.argmax(coefficient != 0, axis=-1)[..., None]
        chosen, exponent = (np.take_along_axis(x, first, -1) for x in (index, power))
        alike = (index == chosen) & (power == exponent)
        self.require(alike | (coefficient == 0), "is added to another unknown")
        return coefficient.sum(axis=-1), chosen[..., 0], exponent[..., 0]

    def monomial(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Read each element as `factor * x[index] ** power`, with power 0 for a known number."""
        coefficient, index, power = self.single()
        live = coefficient != 0
        if not self.offset.any():
            return coefficient, index, power if live.all() else power * live
        self.require(~live | (self.offset == 0), "has a constant added to it")
        return coefficient + self.offset, index, power * live

    def dense(self, columns: np.ndarray, count: int) -> np.ndarray:
        """Gather the coefficients along a last axis of `count` places, chosen by `columns`."""
        # With few columns, the same for all elements, a matrix product is the fastest way.
        shared = columns[..., 0].size == 1 and count <= 64
        coefficient, columns, _ = np.broadcast_arrays(
            self.coefficient, columns, self.offset[:1, ..., None]
        )
        rows = coefficient[..., 0].size
        if rows * count > MAX_COEFFICIENTS:
            raise NoClosedForm(
                f"a linear function of '{self.names()[0]}' needs {rows * count:,} coefficients, "
                f"and the limit is {MAX_COEFFICIENTS:,}"
            )
        if shared:
            return coefficient @ (columns[(0,) * (columns.ndim - 1)][:, None] == np.arange(count))
        keys = columns.reshape(rows, self.width) + count * np.arange(rows)[:, None]
        sums = np.bincount(keys.ravel(), coefficient.ravel(), rows * count)
        return sums.reshape(*coefficient.shape[:-1], count)

    @override
    def apply(self, node: Apply, inputs: list[Any], evaluator: Evaluator) -> Any:
        forms = [value for value in inputs if isinstance(value, Form)]
        name = scalar_name(node.op)
        moved = moved_inputs(node)
        result = None
        if name:
            result = _elementwise(name, node, inputs, self.layout)
        elif moved and not any(isinstance(value, Form) for value in inputs[len(moved) :]):
            result = _move(node, inputs, len(moved), self.layout, evaluator)
        elif len(forms) == 1:
            result = _matrix_operation(node, inputs, self, evaluator)
        if result is None:
            names = [name for form in forms for name in form.names()]
            raise NotConjugate(names, f"passes through {(name or core_name(node.op)).lower()}")
        return result


def _from_monomial(
    like: Form, factor: np.ndarray, index: np.ndarray, power: np.ndarray, shape: tuple[int, ...]
) -> Form:
    live = power != 0
    terms = (np.where(live, factor, 0), index, np.where(live, power, 1))
    constant = np.zeros((1,) * live.ndim) if live.all() else np.where(live, 0, factor)
    return Form(like.layout, constant, *(term[..., None] for term in terms)).spread(shape)


def _padded(form: Form, width: int) -> list[np.ndarray]:
    """The terms, filled up to `width` with terms of coefficient zero."""
    terms = [np.broadcast_to(term, (*term.shape[:-1], form.width)) for term in form.terms]
    if width == form.width:
        return terms
    padding = [(0, 0)] * form.offset.ndim + [(0, width - form.width)]
    return [np.pad(x, padding, constant_values=y) for x, y in zip(terms, (0, 0, 1), strict=True)]


def add(left: Any, right: Any) -> Any:
    """Add two forms or arrays."""
    if not isinstance(left, Form):
        return add(right, left) if isinstance(right, Form) else left + right
    if not isinstance(right, Form):
        return replace(left, offset=left.offset + right)
    pairs = zip(_padded(left, left.width), _padded(right, right.width), strict=True)
    result = Form(left.layout, left.offset + right.offset, *(join([a, b], -1) for a, b in pairs))
    # Repeated terms are merged, or a loop such as x = x + 0.1 * x would double them each time.
    return _linear(result, lambda x: x) if result.width > 2 * left.layout.size + 2 else result


def multiply(left: Any, right: Any) -> Any:
    """Multiply two forms or arrays. Two forms must be powers of the same unknown."""
    if not isinstance(left, Form):
        return multiply(right, left) if isinstance(right, Form) else left * right
    shape = np.broadcast_shapes(left.shape[1:], right.shape[1:])
    if not isinstance(right, Form):
        offset = left.offset * right if left.offset.any() else left.offset[:1]
        coefficient = left.coefficient * right[..., None]
        return replace(left, offset=offset, coefficient=coefficient).spread(shape)
    try:
        (a, i, p), (b, j, q) = left.monomial(), right.monomial()
        left.require((i == j) | (p == 0) | (q == 0), "")
    except NotConjugate:
        raise NotConjugate(left.names() + right.names(), "multiplies another unknown") from None
    return _from_monomial(left, a * b, np.where(p == 0, j, i), p + q, shape)


def raised(base: Any, exponent: Any) -> Any:
    """Raise a form or an array to a known power."""
    if not isinstance(base, Form):
        return np.asarray(base, dtype=float) ** exponent
    if np.all(exponent == 1):
        return multiply(base, np.ones_like(exponent) if np.ndim(exponent) else np.ones(()))
    factor, index, power = _positive_monomial(base)
    base.require((factor >= 0) | (exponent % 1 == 0), "is negative under a root")
    shape = np.broadcast_shapes(base.shape[1:], np.shape(exponent)[1:])
    return _from_monomial(base, factor**exponent, index, power * exponent, shape)


def _positive_monomial(form: Form) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    factor, index, power = form.monomial()
    form.require(form.layout.look_up("positive", index) | (power == 0), "enters nonlinearly")
    return factor, index, power


def _exponential(form: Form, log_base: Any = None) -> Form | None:
    """Write exp(offset + c * x) as exp(offset) * exp(x) ** c, if the layout holds exp(x)."""
    if not any(segment.to_exponential for segment in form.layout.segments):
        return None
    form = form if log_base is None else multiply(form, log_base)
    coefficient, index, power = form.single()
    shift = form.layout.look_up("to_exponential", index)
    if not np.all(((shift != 0) & (power == 1)) | (coefficient == 0)):
        return None
    offset = form.offset if form.offset.any() else np.zeros((1,) * form.offset.ndim)
    return _from_monomial(form, np.exp(offset), index + shift, coefficient, form.shape[1:])


def _elementwise(name: str, node: Apply, inputs: list[Any], layout: Layout) -> Any:
    first, last = inputs[0], inputs[-1]
    minus = np.full((1,) * len(first.shape), -1.0)
    if name == "Identity" or (name == "Cast" and node.outputs[0].type.dtype.startswith("float")):
        return first
    if name in ("Add", "Mul"):
        numbers = [x if isinstance(x, Form) else x.astype(float, copy=False) for x in inputs]
        return reduce(add if name == "Add" else multiply, numbers)
    if name in ("Sub", "Neg"):
        return add(first, multiply(last, minus)) if name == "Sub" else multiply(first, minus)
    if name == "TrueDiv":
        return multiply(first, raised(last, -1.0))
    if name in _EXPONENTS or (name == "Pow" and not isinstance(last, Form)):
        return raised(first, _EXPONENTS.get(name, last))
    if name in ("Exp", "Exp2"):
        return _exponential(first, None if name == "Exp" else np.full(minus.shape, np.log(2)))
    if name == "Pow" and not isinstance(first, Form) and np.all(first > 0):
        return _exponential(last, np.log(first, dtype=float))
    if name in ("Abs", "Sign"):
        factor, index, power = _positive_monomial(first)
        if name == "Sign":
            return np.broadcast_to(np.sign(factor), (len(factor), *first.shape[1:]))
        return _from_monomial(first, np.abs(factor), index, power, first.shape[1:])
    if name == "Switch" and not isinstance(first, Form):
        yes, no = (Form.of(branch, layout) for branch in inputs[1:])
        width = max(yes.width, no.width)
        pairs = zip(_padded(yes, width), _padded(no, width), strict=True)
        terms = (_choose(first[..., None], a, b) for a, b in pairs)
        shape = np.broadcast_shapes(first.shape[1:], yes.shape[1:], no.shape[1:])
        return Form(layout, _choose(first, yes.offset, no.offset), *terms).spread(shape)
    return None


def _choose(condition: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    """Do as `np.where` does, but stay small where both branches are the same."""
    return yes if np.array_equal(yes, no) else np.where(condition, yes, no)


def _move(node: Apply, inputs: list[Any], count: int, layout: Layout, evaluator: Evaluator) -> Form:
    positions = positions_after(node, inputs, count, evaluator.report)
    forms = [Form.of(value, layout) for value in inputs[:count]]
    width = max(form.width for form in forms)
    fields = []
    for field in zip(
        *([form.offset[..., None], *_padded(form, width)] for form in forms), strict=True
    ):
        flat = [
            np.broadcast_to(x, (len(x), *form.shape[1:], x.shape[-1])).reshape(
                len(x), -1, x.shape[-1]
            )
            for x, form in zip(field, forms, strict=True)
        ]
        table = join(flat, 1)
        same = table.size and np.all(table == table[:, :1])
        fields.append(align(table[:, 0], positions.ndim) if same else gather(table, positions))
    return Form(layout, fields[0][..., 0], *fields[1:]).spread(positions.shape[1:])


def _linear(form: Form, function: Any) -> Form:
    """Apply a linear map of the trailing axes to the offset and to each distinct term."""
    keys = form.index + 1j * form.power
    distinct, columns = np.unique(keys, return_inverse=True)
    basis = np.moveaxis(form.dense(columns.reshape(keys.shape), len(distinct)), -1, 1)
    coefficient = np.moveaxis(function(basis), 1, -1)
    labels = (distinct.real.astype(int), distinct.imag)
    index, power = (align(label[None], coefficient.ndim - 1) for label in labels)
    return Form(form.layout, function(form.offset[:, None])[:, 0], coefficient, index, power)


def _matrix_operation(node: Apply, inputs: list[Any], form: Form, evaluator: Evaluator) -> Any:
    name = core_name(node.op)
    if name == "MatrixInverse":
        return _inverse(form)
    if name in ("SolveTriangular", "Solve") and inputs[1] is form:
        core = node.op.core_op
        if getattr(core, "unit_diagonal", False) or getattr(core, "assume_a", "gen") != "gen":
            return None
        # Inverting once is far cheaper than solving once for each term.
        used = inputs[0] if name == "Solve" else (np.tril if core.lower else np.triu)(inputs[0])
        flipped = inverse(used)[:, None]
        if core.b_ndim == 1:
            return _linear(form, lambda x: (flipped @ x[..., None])[..., 0])
        return _linear(form, lambda x: flipped @ x)
    if name in ("Dot", "Sum") or (name == "CumOp" and node.op.mode == "add"):

        def function(x: np.ndarray) -> np.ndarray:
            arguments = [x if value is form else value[:, None] for value in inputs]
            return perform(node.op, node, arguments, evaluator.report)

        return _linear(form, function)
    return None


def whole_matrices(form: Form) -> tuple[np.ndarray, np.ndarray]:
    """Read each matrix as a multiple of one whose inverse the layout also holds.

    Returns the multiple, and the place of the matrix's first entry.
    """
    factor, index, power, _ = np.broadcast_arrays(*form.monomial(), form.offset[:1])
    side = form.shape[-1]
    corner = index[..., :1, :1]
    start = corner - form.layout.starts[form.layout.segment_at(corner)]
    in_order = index == corner + np.arange(side * side).reshape(side, side)
    whole = (
        (form.layout.look_up("to_inverse", corner) != 0) & (start % (side * side) == 0) & in_order
    )
    scaled = (power == 1) & (factor == factor[..., :1, :1]) & (factor > 0)
    form.require(whole & scaled, "is not used as a whole precision matrix")
    return factor[..., 0, 0], corner[..., 0, 0]


def _inverse(form: Form) -> Form:
    factor, index, power, _ = np.broadcast_arrays(*form.monomial(), form.offset[:1])
    shift = form.layout.look_up("to_inverse", index)
    if np.any(shift[power != 0]):
        multiple, other = whole_matrices(form)[0][..., None, None], index + shift
        return _from_monomial(form, 1 / multiple, other, np.ones_like(multiple), form.shape[1:])
    shared_index, shared_power = shared_factor(form, factor, index, power)
    flipped = inverse(factor)
    exponent = -shared_power[..., None, None] * (flipped != 0)
    return _from_monomial(form, flipped, shared_index[..., None, None], exponent, form.shape[1:])


def shared_factor(
    form: Form, factor: np.ndarray, index: np.ndarray, power: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index and power of the one unknown that multiplies each matrix as a whole."""
    first_index, first_power = index[..., :1, :1], power[..., :1, :1]
    alike = (power == first_power) & ((index == first_index) | (power == 0))
    form.require(alike | (factor == 0), "scales only a part of a matrix")
    return first_index[..., 0, 0], first_power[..., 0, 0]
