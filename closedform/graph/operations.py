"""PyTensor's operations in NumPy, at many points at once and without compiling.

Every value has one more axis than its tensor: the first, which runs over the points. Numbers are
float64 or int64, whatever narrower type PyTensor chose for a constant.
"""

from collections.abc import Callable
from functools import cache, reduce, singledispatch
from importlib import import_module
from math import prod
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor import scalar
from pytensor.assumptions.specify import SpecifyAssumptions
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.type import tensor

from closedform.errors import NoClosedForm
from closedform.graph import algebra
from closedform.graph.algebra import align, join

type Report = Callable[[np.ndarray], None]

INDEXING = (subtensor.Subtensor, subtensor.AdvancedSubtensor)
WRITING = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
# The names of the comparisons that split the number line in two.
INEQUALITIES = frozenset({"LT", "LE", "GT", "GE"})
UNCHANGED = (ViewOp, DeepCopyOp, SpecifyShape, basic.ScalarFromTensor, basic.TensorFromScalar)


def _switch(condition: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    """`np.where`, without the pass over the branches if one of them is taken throughout.

    That is the usual case for a density's checks of its value and its parameters.
    """
    taken = np.count_nonzero(condition)
    branch = yes if taken else no
    if taken in (0, condition.size) and branch.shape == np.broadcast(condition, yes, no).shape:
        return branch
    return np.where(condition, yes, no)


_WIDE = {"f": np.float64, "i": np.int64, "u": np.int64}
_ELEMENTWISE: dict[str, Any] = {
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "Cast": lambda x: x,
    "Identity": lambda x: x,
    "Second": lambda like, x: np.broadcast_arrays(like, x)[1],
    # Not np.clip, which differs where the bounds cross, as in a Censored with no upper bound.
    "Clip": lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    "Reciprocal": lambda x: 1.0 / x,
    "Softplus": lambda x: np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x))),
    "Switch": _switch,
    # Each form is accurate on its own side of -log 2 (Maechler, 2012).
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


# Arithmetic, comparisons and choices. Their rounding is harmless, so PyTensor has no more accurate
# way to write them, and the fuzzer holds all of them against PyMC.
_BASIC_SCALAR = {
    *("Add", "Sub", "Mul", "TrueDiv", "Neg", "Reciprocal", "Sqr", "Sqrt", "Pow", "Abs", "Sign"),
    *INEQUALITIES,
    *("EQ", "NEQ", "AND", "OR", "XOR", "Invert"),
    *("Switch", "Cast", "Identity", "Second"),
}
_BASIC_ARRAY = {"Sum", "All", "Any", "Dot", "MatrixInverse", "Shape", "Shape_i"}
# Whole numbers are held as floats above this, where 64 bits would soon wrap round.
_LARGEST_INTEGER = 2.0**62
# NumPy is slow to reduce a last axis of up to this length, such as a mixture's components.
_SHORT_AXIS = 8


class VaryingLength(NoClosedForm):
    """The shape of an array is not the same for all values of the unknowns."""

    def __init__(
        self,
        reason: str = "an array's length depends on an unknown variable",
        advice: str = "Keep shapes fixed, and select with pm.math.switch.",
    ) -> None:
        super().__init__(reason, advice)


# As `issubclass`. PyTensor's classes are abstract, which makes the plain test of each operation
# cost more than the arithmetic at a few points.
is_a: Callable[[type, Any], bool] = cache(issubclass)


def is_basic(node: Apply) -> bool:
    """Whether the operation is simple arithmetic, a comparison, or a rearrangement."""
    if name := scalar_name(node.op):
        return name in _BASIC_SCALAR
    return bool(moved_inputs(node)) or core_name(node.op) in _BASIC_ARRAY


def widen(value: Any, dtype: Any = None) -> np.ndarray:
    """The value in 64 bits, as the kind of number that `dtype` is (by default its own)."""
    value = np.asarray(value)
    kind = np.dtype(dtype or value.dtype)
    return value.astype(_WIDE.get(kind.kind, kind), copy=False)


def fixed(value: np.ndarray) -> np.ndarray:
    """The one value of something that sets a shape."""
    if len(value) > 1 and np.any(value != value[:1]):
        raise VaryingLength
    return value[0]


def scalar_name(op: Any) -> str:
    """The name of an elementwise operation, or '' for any other."""
    inner = type(op.scalar_op if is_a(type(op), Elemwise) else op)
    return inner.__name__ if is_a(inner, scalar.ScalarOp) else ""


def core_name(op: Any) -> str:
    """The name of an operation, or of the one that it applies to each matrix of a stack."""
    return type(op.core_op if isinstance(op, Blockwise) else op).__name__


def moved_inputs(node: Apply) -> range:
    """The inputs whose elements the operation only rearranges; empty if it computes anything."""
    op = node.op
    if isinstance(op, (*UNCHANGED, *INDEXING, DimShuffle, Reshape, basic.Alloc, basic.ExtractDiag)):
        return range(1)
    if isinstance(op, (basic.MakeVector, basic.Join)):
        return range(len(node.inputs))
    return range(2 if isinstance(op, WRITING) and op.set_instead_of_inc else 0)


@singledispatch
def perform(op: Any, node: Apply, inputs: list[Any], report: Report) -> Any:
    """The node's value (a list for several outputs); `report` hears of points where it fails."""
    results = []
    op.prepare_node(node, None, None, "py")
    for point in range(max((len(value) for value in inputs if value is not None), default=1)):
        arguments = [
            None if value is None else np.array(value[point % len(value)], variable.type.dtype)
            for value, variable in zip(inputs, node.inputs, strict=True)
        ]
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        try:
            op.perform(node, arguments, storage)
        except Exception as error:
            raise NoClosedForm(f"the operation {op} could not be evaluated ({error})") from error
        results.append([widen(cell[0]) for cell in storage])
    if any(len({value.shape for value in output}) > 1 for output in zip(*results, strict=True)):
        raise VaryingLength
    return [np.stack(output) for output in zip(*results, strict=True)]


def positions_after(node: Apply, inputs: list[Any], count: int, report: Report) -> np.ndarray:
    """Where each output element stood among the first `count` inputs, laid end to end."""
    start, numbered = 0, []
    for value in inputs[:count]:
        size = int(np.prod(value.shape[1:]))
        numbered.append(start + np.arange(size).reshape(1, *value.shape[1:]))
        start += size
    return perform(node.op, node, numbered + inputs[count:], report)


@cache
def _numpy_function(op: scalar.ScalarOp) -> Callable[..., np.ndarray]:
    """The NumPy or SciPy function that does an elementwise operation on whole arrays."""
    if type(op).__name__ in _ELEMENTWISE:
        return _ELEMENTWISE[type(op).__name__]
    if specification := getattr(op, "nfunc_spec", None):
        module, _, name = specification[0].rpartition(".")
        function = getattr(import_module(module or "numpy"), name)
        return lambda *x: function(*x) if len(x) == specification[1] else reduce(function, x)
    return np.vectorize(op.impl, otypes=[float])


@perform.register(Elemwise)
@perform.register(scalar.ScalarOp)
def _elementwise(op: Any, node: Apply, inputs: list[Any], report: Report) -> Any:
    """Apply a scalar operation. Whole numbers too large for 64 bits come back as floats."""
    if len(node.outputs) > 1:
        return perform.dispatch(object)(op, node, inputs, report)
    dtype = node.outputs[0].type.dtype
    if dtype != "bool":
        # NumPy would add booleans as `or`, and take their logarithm in half precision.
        inputs = [x.astype(np.int64) if x.dtype == bool else x for x in inputs]
    name, function = scalar_name(op), _numpy_function(getattr(op, "scalar_op", op))
    if name == "Pow":
        inputs = [widen(inputs[0], float), inputs[1]]
    if "int" in dtype and (name in ("Mul", "Sqr") or any(x.dtype.kind == "f" for x in inputs)):
        roughly = function(*(widen(x, float) for x in inputs))
        if np.abs(roughly).max(initial=0) > _LARGEST_INTEGER:
            return np.trunc(roughly)
    result = function(*inputs)
    return result if result.dtype == float and dtype == "float64" else widen(result, dtype)


for _unchanged in (*UNCHANGED, SpecifyAssumptions):
    perform.register(_unchanged, lambda op, node, inputs, report: inputs[0])


@perform.register
def _check(op: CheckAndRaise, node: Apply, inputs: list[Any], report: Report) -> Any:
    """An invalid parameter gives minus infinity, as in PyMC; any other failed check is reported."""
    value, *conditions = inputs
    holds = reduce(np.logical_and, conditions).astype(bool)
    if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
        return np.where(align(holds, value.ndim - 1), value, -np.inf)
    report(~holds)
    return value


@perform.register
def _shuffle(op: DimShuffle, node: Apply, inputs: list[Any], report: Report) -> Any:
    (x,) = inputs
    shape = [1 if axis == "x" else x.shape[axis + 1] for axis in op.new_order]
    return x.transpose(0, *(axis + 1 for axis in (*op.shuffle, *op.drop))).reshape(len(x), *shape)


def reduced_axes(node: Apply) -> tuple[int, ...]:
    """The axes that a reduction removes, counted from the end."""
    ndim = node.inputs[0].type.ndim
    return tuple(axis - ndim for axis in (range(ndim) if node.op.axis is None else node.op.axis))


@perform.register
def _reduce(op: CAReduce, node: Apply, inputs: list[Any], report: Report) -> Any:
    if type(op).__name__ == "ProdWithoutZeros":
        return perform.dispatch(object)(op, node, inputs, report)
    x = widen(inputs[0], node.outputs[0].type.dtype)
    if x.dtype.kind == "i" and (inputs[0].dtype.kind == "f" or op.ufunc is np.multiply):
        roughly = op.ufunc.reduce(widen(inputs[0], float), axis=reduced_axes(node))
        if np.abs(roughly).max(initial=0) > _LARGEST_INTEGER:
            return roughly
    axes = reduced_axes(node)
    if axes == (-1,) and 1 < x.shape[-1] <= _SHORT_AXIS:
        return reduce(op.ufunc, np.moveaxis(x, -1, 0))
    return op.ufunc.reduce(x, axis=axes, dtype=x.dtype)


@perform.register
def _accumulate(op: CumOp, node: Apply, inputs: list[Any], report: Report) -> Any:
    ndim = node.inputs[0].type.ndim
    return (np.cumsum if op.mode == "add" else np.cumprod)(inputs[0], axis=op.axis % ndim - ndim)


@perform.register
def _dot(op: Dot, node: Apply, inputs: list[Any], report: Report) -> Any:
    left, right = (widen(x, node.outputs[0].type.dtype) for x in inputs)
    return left * right if left.shape[-1] == 1 else left @ right


@perform.register
def _blockwise(op: Blockwise, node: Apply, inputs: list[Any], report: Report) -> Any:
    core, name = op.core_op, core_name(op)
    if name == "Dot":
        return _dot(core, node, inputs, report)
    if isinstance(core, (*INDEXING, *WRITING, basic.Join, basic.MakeVector, basic.ExtractDiag)):
        return _blocks_as_points(node, inputs, report)
    matrix = widen(inputs[0], float)
    if name == "MatrixInverse":
        return algebra.inverse(matrix)
    if name == "Cholesky":
        return algebra.cholesky(matrix) if core.lower else algebra.cholesky(matrix.mT).mT
    if name == "SolveTriangular" and not core.unit_diagonal:
        solve = algebra.solve_lower if core.lower else algebra.solve_upper
    elif name == "Solve" and core.assume_a == "gen":
        solve = lambda left, right: algebra.inverse(left) @ right  # noqa: E731
    else:
        return perform.dispatch(object)(op, node, inputs, report)
    if core.b_ndim == 1:
        return solve(matrix, inputs[1][..., None])[..., 0]
    return solve(matrix, inputs[1])


def _blocks_as_points(node: Apply, inputs: list[Any], report: Report) -> Any:
    """Apply an operation to all blocks of a stack at once, by counting each as a point."""
    ends = 1 + node.op.batch_ndim(node)
    batch = np.broadcast_shapes(*(x.shape[:ends] for x in inputs))
    blocks = [np.broadcast_to(x, batch + x.shape[ends:]) for x in inputs]
    blocks = [x.reshape(prod(batch), *x.shape[ends:]) for x in blocks]
    kinds = [tensor(dtype=x.dtype, shape=x.type.shape[ends - 1 :]) for x in node.inputs]
    core = node.op.core_op.make_node(*kinds)
    result = perform(
        core.op, core, blocks, lambda broken: report(broken.reshape(batch[0], -1).any(axis=1))
    )
    return result.reshape(batch + result.shape[1:])


@perform.register
def _stack(op: basic.MakeVector, node: Apply, inputs: list[Any], report: Report) -> Any:
    return np.stack(np.broadcast_arrays(*inputs), axis=1) if inputs else np.zeros((1, 0), int)


@perform.register
def _join(op: basic.Join, node: Apply, inputs: list[Any], report: Report) -> Any:
    return join(inputs, op.axis % node.outputs[0].type.ndim + 1)


@perform.register
def _reshape(op: Reshape, node: Apply, inputs: list[Any], report: Report) -> Any:
    return inputs[0].reshape(len(inputs[0]), *np.atleast_1d(fixed(inputs[1])))


@perform.register
def _fill(op: basic.Alloc, node: Apply, inputs: list[Any], report: Report) -> Any:
    x, *lengths = inputs
    return np.broadcast_to(align(x, len(lengths)), (len(x), *(int(fixed(n)) for n in lengths)))


@perform.register
def _empty(op: basic.AllocEmpty, node: Apply, inputs: list[Any], report: Report) -> Any:
    return widen(np.zeros((1, *map(fixed, inputs))), op.dtype)


@perform.register
def _diagonal(op: basic.ExtractDiag, node: Apply, inputs: list[Any], report: Report) -> Any:
    return np.diagonal(inputs[0], op.offset, op.axis1 + 1, op.axis2 + 1)


@perform.register(SortOp)
@perform.register(ArgSortOp)
def _sort(op: Any, node: Apply, inputs: list[Any], report: Report) -> Any:
    return (np.sort if isinstance(op, SortOp) else np.argsort)(inputs[0], op.axis + 1, op.kind)


@perform.register
def _argmax(op: Argmax, node: Apply, inputs: list[Any], report: Report) -> Any:
    axes = reduced_axes(node)
    x = np.moveaxis(inputs[0], axes, range(-len(axes), 0))
    return x.reshape(*x.shape[: x.ndim - len(axes)], -1).argmax(axis=-1)
