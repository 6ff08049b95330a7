"""Compiles a `Program` and its gradient into a C function for nutpie, once for each structure.

The function finds its arrays through a table of addresses and lengths. It is kept in memory, and
by Numba on disk in PyTensor's cache, under the program's fingerprint.
"""

import ctypes
import hashlib
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import types
from numba.core.errors import NumbaWarning, TypingError
from nutpie.compile_pymc import address_as_void_pointer
from pytensor.graph.basic import Variable
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.tensor.basic import AllocDiag

from closedform.sampling.backend.matrices import register_with_numba
from closedform.sampling.backend.program import Program
from closedform.sampling.points import Unsupported, substitute

_NUMBERS = types.CPointer(types.float64)
DENSITY_SIGNATURE = types.int64(types.uint64, _NUMBERS, _NUMBERS, _NUMBERS, types.voidptr)
COPY_SIGNATURE = types.int64(types.uint64, types.uint64, _NUMBERS, _NUMBERS, types.voidptr)
_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)

# Only sizes and positions are written into this source, never a name from the model.
_DENSITY = """
def density(size, position_, gradient_, logp_, table_):
    logp_[0] = np.nan
    table = carray(table_, {entries}, np.int64)
    position = carray(position_, size)
    gradient = carray(gradient_, size)
{arrays}
    arguments = ({arguments},)
    try:
        logp, {gradients} = inner(*arguments)
    except Exception:
        return 1
    logp_[0] = np.asarray(logp)[()]
{copies}
    for index in range(size):
        if not np.isfinite(gradient[index]):
            return 3
    return 0 if np.isfinite(logp_[0]) else 4
"""
# By index, since Numba's `flat` never ends on a strided array with no axes.
_COPY_GRADIENT = """
    place = table[{entry}]
    {loops}
    {indent}gradient[place] = np.asarray(gradient{number})[({indices})]
    {indent}place += 1
"""
_COPY_POSITION = """
def copy(size, expanded, position, out, table):
    for index in range(size):
        out[index] = position[index]
    return 0
"""

# Each entry keeps its graph alive, so that no other operation can take the id of one in a key.
_compiled: dict[str, tuple[Any, Any]] = {}


class Kernel:
    """A compiled log density and gradient, bound to the arrays of one model."""

    def __init__(self, program: Program, announce: Callable[[str], None]) -> None:
        self.function = _density_function(program, announce)
        self.shapes, self.signatures = program.shapes, program.signatures()
        self.starts = np.cumsum([0] + [int(np.prod(shape)) for shape in self.shapes])
        self.size = int(self.starts[-1])
        self._call = _CALL(self.function.address)
        self.bind(program.arrays)

    def bind(self, arrays: Sequence[np.ndarray]) -> None:
        """Use these values of the program's inputs. Settings are read in place, not copied."""
        kinds = [kind for kind, _ in self.signatures[len(self.shapes) :]]
        self.arrays = [np.require(x, kind, "C") for x, kind in zip(arrays, kinds, strict=True)]
        entries = [(start, *shape) for start, shape in zip(self.starts, self.shapes, strict=False)]
        entries += [(array.ctypes.data, *array.shape) for array in self.arrays]
        self.table = np.array([number for entry in entries for number in entry], dtype=np.int64)

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient; minus infinity and zeros where either is not finite."""
        position, out = np.ascontiguousarray(position, dtype=float), np.zeros(self.size + 1)
        address = out.ctypes.data
        if self._call(
            self.size, position.ctypes.data, address + 8, address, self.table.ctypes.data
        ):
            return -np.inf, np.zeros(self.size)
        return out[0], out[1:]

    def split(self, positions: np.ndarray) -> list[np.ndarray]:
        """Rows of positions as one array for each free input."""
        parts = np.split(positions, self.starts[1:-1], axis=1)
        return [x.reshape(len(x), *shape) for x, shape in zip(parts, self.shapes, strict=True)]


@cache
def copy_function() -> Any:
    """What nutpie calls to record a draw. The model's variables are worked out later, in bulk."""
    return _c_function(_COPY_POSITION, "copy", COPY_SIGNATURE, _cache_key("copy"))


def _density_function(program: Program, announce: Callable[[str], None]) -> Any:
    fingerprint, portable = program.fingerprint()
    key = _cache_key(fingerprint)
    if key not in _compiled:
        source = _source(program.signatures(), len(program.free))
        disk_key = key if portable else None
        function = None
        # This succeeds only from the disk, since `inner` is not there to be compiled.
        with suppress(TypingError):
            function = _c_function(source, "density", DENSITY_SIGNATURE, disk_key)
        if function is None:
            announce("Compiling the model. Later runs of a model of this form will skip this.")
            inner = _with_gradient(program)
            function = _c_function(source, "density", DENSITY_SIGNATURE, disk_key, inner=inner)
        _compiled[key] = function, [node.op for node in program.nodes]
    return _compiled[key][0]


def _cache_key(fingerprint: str) -> str:
    text = f"{fingerprint} {_own_source()} {pytensor.__version__} {pm.__version__}"
    return hashlib.sha256(f"{text} {pytensor.config.numba__fastmath}".encode()).hexdigest()


@cache
def _own_source() -> str:
    """A hash of the code that turns a fingerprint into a function."""
    paths = [Path(__file__).with_name(f"{name}.py") for name in ("kernel", "program", "matrices")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _c_function(source: str, name: str, signature: Any, key: str | None, **names: Any) -> Any:
    names |= {"np": np, "carray": numba.carray, "pointer": address_as_void_pointer}
    function = compile_numba_function_src(source, name, globals() | names, cache_key=key)
    on_disk = key is not None and pytensor.config.numba__cache
    options: dict[str, Any] = {"cache": on_disk, "no_cpython_wrapper": True}
    with warnings.catch_warnings(action="ignore", category=NumbaWarning):
        compiled = numba.njit(signature, **options)(function)
    # Unlike numba.cfunc, a dispatcher keeps alive the Python objects that its code points to.
    (result,) = compiled.overloads.values()
    wrapper: Any = types.CompileResultWAP(result)
    wrapper.dispatcher = compiled
    return wrapper


def _source(signatures: list[tuple[str, int]], free_count: int) -> str:
    arrays, copies, entry = [], [], 0
    for number, (dtype, ndim) in enumerate(signatures):
        shape = "".join(f"table[{entry + 1 + axis}], " for axis in range(ndim))
        address = f"table[{entry}]"
        if number < free_count:
            address = f"np.int64(position.ctypes.data) + 8 * {address}"
            copies.append(_copy_source(number, entry, ndim))
        kind = dtype.replace("bool", "bool_")
        arrays.append(f"    input{number} = carray(pointer({address}), ({shape}), np.{kind})")
        entry += 1 + ndim
    return _DENSITY.format(
        entries=entry,
        gradients=", ".join(f"gradient{number}" for number in range(free_count)),
        arrays="\n".join(arrays),
        arguments=", ".join(f"input{number}" for number in range(len(signatures))),
        copies="".join(copies),
    )


def _copy_source(number: int, entry: int, ndim: int) -> str:
    loops = [
        f"{'    ' * axis}for axis{axis} in range(table[{entry + 1 + axis}]):"
        for axis in range(ndim)
    ]
    return _COPY_GRADIENT.format(
        number=number,
        entry=entry,
        loops="\n    ".join(loops),
        indent="    " * ndim,
        indices="".join(f"axis{axis}, " for axis in range(ndim)),
    )


def _with_gradient(program: Program) -> Any:
    from pytensor.link.numba.dispatch import numba_funcify

    register_with_numba(int(_own_source(), 16))
    free, inputs, logp = program.general()
    # Stabilised first, or the gradient of log(sigmoid(x)) would be taken of the unstable form.
    logp = rewrite_graph(logp, include=["canonicalize", "stabilize"])
    outputs = _without_stacked_diag([logp, *pt.grad(logp, free, disconnected_inputs="ignore")])
    with pm.Model(model=None), warnings.catch_warnings(action="always", record=True) as notes:
        function = pm.compile(free + inputs, outputs, mode="NUMBA", on_unused_input="ignore")
        jitted = numba_funcify(function.maker.fgraph)
    # Calls back into Python are slow, and with its fixed shapes PyMC can often avoid them.
    if any("object mode" in str(note.message) for note in notes):
        raise Unsupported("it has an operation that Numba cannot compile")
    return jitted


def _without_stacked_diag(outputs: list[Variable]) -> list[Variable]:
    """The gradient of a stack of Cholesky factors has an operation that Numba leaves to Python."""
    memo: dict[Variable, Variable] = {}
    for node in list(toposort(outputs)):
        core = getattr(node.op, "core_op", None)
        if isinstance(core, AllocDiag) and core.offset == 0 and node.op.inputs_sig[0][1:] == ():
            (diagonal,) = substitute(node.inputs, memo)
            memo[node.outputs[0]] = diagonal[..., None] * pt.eye(diagonal.shape[-1])
    return substitute(outputs, memo)
