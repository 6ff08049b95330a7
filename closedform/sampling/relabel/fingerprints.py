"""Fingerprints of formulas, which show that two expressions compute the same thing.

Each element of a tensor gets a 64-bit hash of the formula that computes it. The hash ignores the
order of the terms of a sum, of the factors of a product and the like. So equal fingerprints mean
equal values whatever the unknowns are, and no number is ever tried. This is value numbering, as in
optimising compilers. Unequal fingerprints mean only that no proof was found.

The fingerprint of a sum is the sum of the fingerprints, and those of 0 and 1 are 0 and 1. That is
how `1 - (1 - p)` is recognised as `p`. A label is followed case by case, one for each component.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from pandas.util import hash_array
from pytensor.graph.basic import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce

from closedform.graph.algebra import align
from closedform.graph.indexing import index_entries
from closedform.graph.operations import (
    INDEXING,
    INEQUALITIES,
    VaryingLength,
    core_name,
    moved_inputs,
    perform,
    reduced_axes,
    scalar_name,
)
from closedform.graph.symbolic import Blank, Listener, Symbolic, output_shapes

_COMMUTATIVE = {"Add", "Mul", "AND", "OR", "XOR", "EQ", "NEQ", "Maximum", "Minimum"}


@dataclass
class Fingerprint(Blank):
    """The fingerprints of a tensor's elements.

    Attributes
    ----------
    codes
        The hashes. The first axis runs over the cases of a label, and has length 1 without one.
    operations
        A number for each operation met so far, shared by all that are to be compared.
    cases
        For an element that follows one label: the hashes of "the label is 0", "the label is 1"...
    numbers
        The value in each case, where it depends on nothing but that label.
    """

    codes: np.ndarray
    operations: dict[Any, int]
    cases: np.ndarray | None = None
    numbers: np.ndarray | None = None

    def like(self, codes: np.ndarray, cases: np.ndarray | None = None) -> "Fingerprint":
        """Another tensor, with these hashes."""
        if cases is not None:
            codes, cases = np.broadcast_arrays(codes, align(cases, codes.ndim - 1))
        return Fingerprint(codes.shape[1:], codes, self.operations, cases)

    def spread(self, shape: tuple[int, ...]) -> "Fingerprint":
        """Broadcast to a tensor of this shape."""
        return self._map(lambda x: np.broadcast_to(align(x, len(shape)), (len(x), *shape)))

    def _map(self, move: Callable[[np.ndarray], np.ndarray]) -> "Fingerprint":
        codes = move(self.codes)
        cases, numbers = (x if x is None else move(x) for x in (self.cases, self.numbers))
        return Fingerprint(codes.shape[1:], codes, self.operations, cases, numbers)

    def apply(self, node: Apply, inputs: list[Any], evaluator: Listener) -> Any:
        """The fingerprints of the node's outputs."""
        if any(isinstance(x, Symbolic) and not isinstance(x, Fingerprint) for x in inputs):
            raise VaryingLength
        op, count = node.op, len(moved_inputs(node))
        if isinstance(op, CheckAndRaise) or (scalar_name(op) and len(node.outputs) == 1):
            return self._elementwise(node, inputs)
        if count and not any(isinstance(x, Fingerprint) for x in inputs[count:]):
            if count == 1:
                return self._map(lambda x: _run(node, [x, *inputs[1:]]))
            return self.like(_run(node, [*map(codes_of, inputs[:count]), *inputs[count:]]))
        if isinstance(op, INDEXING) and (picked := self._picked(node, inputs)):
            return picked
        if isinstance(op, CAReduce):
            codes, axes = codes_of(self), reduced_axes(node)
            if core_name(op) == "Sum":
                return self.like(codes.sum(axis=axes))
            return self.like(self._hash(op.scalar_op, _mix(codes).sum(axis=axes)))
        if core_name(op) == "Dot":
            return self.like(_mix(codes_of(inputs[0])) @ _mix(codes_of(inputs[1])))
        return self._opaque(node, inputs)

    def _hash(self, operation: Any, *arguments: np.ndarray) -> np.ndarray:
        """The fingerprint of a function about which nothing is known, at these arguments."""
        number = self.operations.setdefault(operation, len(self.operations))
        codes = _mix(np.array([number], dtype=np.uint64))
        for argument in arguments:
            codes = _mix(_mix(codes) + argument)
        return codes

    def _elementwise(self, node: Apply, inputs: list[Any]) -> Any:
        cases = _shared_cases(inputs)
        if cases is not None and (numbers := _numbers(inputs)) is not None:
            values = _run(node, numbers)
            if np.all(values == values[:1]):
                return values[:1]
            return replace(self.like(codes_of(values), cases), numbers=values)
        ndim = len(inputs[0].shape) - 1
        codes = [align(codes_of(x, by_case=cases is not None), ndim) for x in inputs]
        return self.like(self._combine(node, codes), cases)

    def _combine(self, node: Apply, codes: list[np.ndarray]) -> np.ndarray:
        """One elementwise operation, with the laws of algebra that mixtures are written with."""
        name, dtype = scalar_name(node.op), node.outputs[0].type.dtype
        first, last = codes[0], codes[-1]
        if name == "Add" and dtype != "bool":
            return reduce(np.add, codes)
        if name in ("Sub", "Neg"):
            return first - last if name == "Sub" else -first
        if name == "Identity" or (name == "Cast" and dtype == "float64"):
            return first
        if name == "Mul":
            return reduce(_product, codes)
        if name in _COMMUTATIVE:
            return self._hash(name, reduce(np.add, map(_mix, codes)))
        if name in INEQUALITIES:
            margin = first - last if name.startswith("G") else last - first
            return self._hash("GE" if name.endswith("E") else "GT", margin)
        if name in ("Log", "Log1p"):
            return self._hash("Log", first if name == "Log" else first + 1)
        if name in ("Abs", "Sqr"):
            return self._hash(name, np.minimum(first, -first))
        if name == "Pow" and np.all(last == codes_of(np.array([2]))):
            return self._hash("Sqr", np.minimum(first, -first + 0 * last))
        general = self._hash(getattr(node.op, "scalar_op", node.op), *codes)
        if name == "Switch":
            return np.select([first == 1, first == 0], codes[1:], general)
        return general

    def _picked(self, node: Apply, inputs: list[Any]) -> "Fingerprint | None":
        """An array indexed by a label, as in `means[z]`."""
        indices, cases = _numbers(inputs[1:]), _shared_cases(inputs[1:])
        if indices is None or cases is None:
            return None
        entries, start = index_entries(node.op, indices)
        ndim = max((x.ndim - 1 for x in entries if not isinstance(x, slice)), default=0)
        codes = _run(node, [codes_of(inputs[0]), *indices])
        sliced_after = codes.ndim - 1 - start - ndim
        return self.like(codes, cases.reshape(*cases.shape, *[1] * sliced_after))

    def _opaque(self, node: Apply, inputs: list[Any]) -> list["Fingerprint"]:
        """Any other operation: a function of whole arrays, or of each matrix in a stack."""
        op = node.op
        arrays = [codes_of(x) for x in inputs if x is not None]
        stacked = op.batch_ndim(node) if isinstance(op, Blockwise) else 0
        if core_name(op) == "SortOp" and arrays[0].ndim == 2:
            arrays[0] = np.sort(arrays[0])
        wholes = []
        for codes in arrays:
            rows = codes.reshape(*codes.shape[: stacked + 1], -1)
            whole = _mix(_mix(rows) + _positions(rows.shape[-1:])).sum(axis=-1)
            wholes.append(self._hash(codes.shape[stacked + 1 :], whole))
        results = []
        for index, shape in enumerate(output_shapes(node, inputs)):
            if shape is None:
                raise VaryingLength
            own = shape[stacked:]
            whole = self._hash((op, index), *wholes)
            whole = whole.reshape(*whole.shape, *[1] * len(own))
            results.append(self.like(_mix(whole + _positions(own))).spread(shape))
        return results


def unknown(
    name: str, shape: tuple[int, ...], operations: dict[Any, int], states: int = 0
) -> Fingerprint:
    """The fingerprints of a variable's own elements. A label has a number of `states`."""
    number = operations.setdefault(("variable", name), len(operations))
    codes = _mix(_positions((states or 1, *shape)) + _mix(np.array([number], dtype=np.uint64))[0])
    if not states:
        return Fingerprint(shape, codes, operations)
    numbers = np.broadcast_to(align(np.arange(states), len(shape)), codes.shape)
    return Fingerprint(shape, codes_of(numbers), operations, codes, numbers)


def codes_of(value: Any, *, by_case: bool = False) -> np.ndarray:
    """The hashes of a `Fingerprint` or of known numbers; by default with the cases merged."""
    if isinstance(value, Fingerprint):
        if by_case or value.cases is None:
            return value.codes
        return (value.cases * _mix(value.codes)).sum(axis=0, keepdims=True)
    if isinstance(value, Symbolic):
        raise VaryingLength
    bits = np.ascontiguousarray(value, dtype=float).view(np.uint64)
    return np.select([value == 0, value == 1], [np.uint64(0), np.uint64(1)], _mix(bits))


def _mix(codes: np.ndarray) -> np.ndarray:
    """Scramble the bits. The result is odd, so that a product of results loses none of them."""
    # The hash of 0 is 0, which would otherwise come out as the fingerprint of the number 1.
    return hash_array(~codes.ravel()).reshape(codes.shape) | np.uint64(1)


def _positions(shape: tuple[int, ...]) -> np.ndarray:
    """A hash of each position in an array, unlike that of any number."""
    return _mix(_mix(np.arange(prod(shape), dtype=np.uint64))).reshape(shape)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    # With a factor of 0 or 1, the fingerprints multiply just as the numbers do.
    return np.where((left <= 1) | (right <= 1), left * right, _mix(left) * _mix(right))


def _run(node: Apply, inputs: list[Any]) -> np.ndarray:
    result = perform(node.op, node, inputs, lambda broken: None)
    return result[0] if isinstance(result, list) else result


def _shared_cases(inputs: list[Any]) -> np.ndarray | None:
    """The cases of the one label that the inputs follow; None if they follow none, or several."""
    found = [x.cases for x in inputs if isinstance(x, Fingerprint) and x.cases is not None]
    if found and all(np.array_equal(found[0], other) for other in found[1:]):
        return found[0]
    return None


def _numbers(inputs: list[Any]) -> list[np.ndarray] | None:
    """Each input's value in each case, if all are known."""
    numbers: list[Any] = [x.numbers if isinstance(x, Fingerprint) else x for x in inputs]
    return None if any(x is None for x in numbers) else numbers
