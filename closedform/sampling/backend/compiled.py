"""Compiles a `Program` and its gradient into a C function for nutpie, once for each structure.

This takes seconds, so it is only for what the tape cannot do, or does too slowly. The function
finds its arrays through a table of addresses and lengths. It is kept in memory, and by Numba on
disk in PyTensor's cache, under the program's fingerprint.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba.core.errors import TypingError
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import AllocDiag

from closedform.sampling.backend.compiler import (
    DENSITY_SIGNATURE,
    c_function,
    cache_key,
    compiling,
    source_hash,
)
from closedform.sampling.backend.program import Program
from closedform.sampling.points import Unsupported, substitute

# Only sizes and positions are written into this source, never a name from the model.
# A slope can be NaN where the density is fine, as when the unused branch of a switch takes the root
# of a negative number. Failing there would wall that region off. A tiny slope stands in, since a
# wrong one slows NUTS down but leaves its draws right.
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
        if not np.isfinite(gradient[index]) or gradient[index] == 0:
            gradient[index] = LEAST_SLOPE
    return 0 if np.isfinite(logp_[0]) else 4
"""
# By index, since Numba's `flat` never ends on a strided array with no axes.
_COPY_GRADIENT = """
    place = table[{entry}]
    {loops}
    {indent}gradient[place] = np.asarray(gradient{number})[({indices})]
    {indent}place += 1
"""

# Each entry keeps its graph alive, so that no other operation can take the id of one in a key.
_compiled: dict[str, tuple[Any, Any]] = {}


def compile_program(
    program: Program, arrays: list[np.ndarray], announce: Callable[[str], None]
) -> tuple[Any, np.ndarray]:
    """Return the program's C function, and the table that binds it to these arrays."""
    starts = [span.start for span in program.spans]
    entries = [(start, *shape) for start, shape in zip(starts, program.shapes, strict=True)]
    entries += [(array.ctypes.data, *array.shape) for array in arrays]
    table = np.array([number for entry in entries for number in entry], dtype=np.int64)
    return _density_function(program, announce), table


def _density_function(program: Program, announce: Callable[[str], None]) -> Any:
    """The program's function: from memory, from the disk, or newly compiled."""
    fingerprint, portable = program.fingerprint
    key = cache_key(f"{fingerprint} {source_hash()}")
    if key not in _compiled:
        source = _source(program.signatures(), len(program.free))
        disk_key = key if portable else None
        function = None
        # This succeeds only from the disk, since `inner` is not there to be compiled.
        with suppress(TypingError):
            function = c_function(source, "density", DENSITY_SIGNATURE, disk_key)
        if function is None:
            announce("Compiling the model. Later runs of a model of this form will skip this.")
            inner = _with_gradient(program)
            function = c_function(source, "density", DENSITY_SIGNATURE, disk_key, inner=inner)
        _compiled[key] = function, [node.op for node in program.nodes]
    return _compiled[key][0]


def _source(signatures: list[tuple[str, int]], free_count: int) -> str:
    """The source of the C function, for inputs with these dtypes and numbers of axes."""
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
    """The source that copies one free input's gradient to its place in the whole gradient."""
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
    """PyTensor's Numba function for the program's value and gradient."""
    free, inputs, logp = program.stabilised()
    with pm.Model(model=None), compiling() as notes:
        # Imported here because it takes a second, and adds warnings filters.
        from pytensor.link.numba.dispatch import numba_funcify

        try:
            gradients = pt.grad(logp, free, disconnected_inputs="ignore")
        except (NotImplementedError, NullTypeGradError) as error:
            raise Unsupported("it has an operation without a gradient") from error
        outputs = _without_stacked_diag([logp, *gradients])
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
