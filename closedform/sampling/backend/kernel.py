"""A `Program` and its gradient as a C function for nutpie: a tape, or else compiled code."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from closedform.sampling.backend.compiled import compile_program
from closedform.sampling.backend.program import Program
from closedform.sampling.backend.tape.assembler import NeedsCompiler
from closedform.sampling.backend.tape.interpreter import TABLE_LENGTH, density_function
from closedform.sampling.backend.tape.lowering import lower
from closedform.sampling.backend.tape.recorder import Recorder

# Past this many elements in a gradient, compiled code saves more time than compiling takes.
MAX_TAPE_WORK = 10_000_000

_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)


class CompiledDensity:
    """A log density and its gradient, as a C function that nutpie can call.

    One that has working memory is given `twin`, which makes a copy with memory of its own.

    Attributes
    ----------
    function, size
        The compiled function, and the length of a position.
    table, arrays
        The addresses and lengths that the function is given, and the arrays that they point to.
    """

    def __init__(
        self,
        function: Any,
        size: int,
        table: np.ndarray,
        arrays: list[np.ndarray],
        twin: Callable[[], "CompiledDensity"] | None = None,
    ) -> None:
        self.function, self.size, self.table, self.arrays = function, size, table, arrays
        self._twin, self._call = twin, _CALL(function.address)

    def for_thread(self) -> "CompiledDensity":
        """Return the same density, in a form that another thread can call at the same time."""
        return self._twin() if self._twin else self

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density and its gradient; minus infinity and zeros where it has none."""
        logps, gradients = self.at_rows(np.reshape(position, (1, self.size)))
        return logps[0], gradients[0]

    def at_rows(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density and its gradient at each row of `positions`."""
        positions = np.ascontiguousarray(positions, dtype=float)
        results = np.zeros((len(positions), 1 + self.size))
        source, target, table = positions.ctypes.data, results.ctypes.data, self.table.ctypes.data
        for row in range(len(positions)):
            logp = target + row * results.strides[0]
            position = source + row * self.size * positions.itemsize
            if self._call(self.size, position, logp + results.itemsize, logp, table):
                results[row], results[row, 0] = 0, -np.inf
        return results[:, 0], results[:, 1:]


class Kernel(CompiledDensity):
    """The density of one program, bound to the arrays of one model.

    Attributes
    ----------
    shapes, spans
        For each free input of the program, its shape and its part of a position.
    """

    def __init__(
        self, program: Program, arrays: Sequence[np.ndarray], announce: Callable[[str], None]
    ) -> None:
        """Use `arrays` as the program's inputs. Settings are read in place, and not copied."""
        self.shapes, self.spans = program.shapes, program.spans
        size = self.spans[-1].stop
        dtypes = [dtype for dtype, _ in program.signatures()[len(self.shapes) :]]
        arrays = [np.require(x, dtype, "C") for x, dtype in zip(arrays, dtypes, strict=True)]
        try:
            twin = _taped(program, arrays)
        except NeedsCompiler:
            function, table = compile_program(program, arrays, announce)
            super().__init__(function, size, table, arrays)
        else:
            own = twin()
            super().__init__(own.function, size, own.table, own.arrays, twin)

    def split(self, positions: np.ndarray) -> list[np.ndarray]:
        """Cut rows of positions into one array for each free input."""
        pairs = zip(self.spans, self.shapes, strict=True)
        return [positions[:, span].reshape(len(positions), *shape) for span, shape in pairs]


def _taped(program: Program, arrays: list[np.ndarray]) -> Callable[[], CompiledDensity]:
    """Write the program's tape, and return what makes a density that runs it in a new memory."""
    free, inputs, logp = program.stabilised()
    tape = Recorder(MAX_TAPE_WORK)
    position = tape.allocate([program.spans[-1].stop])
    parts = zip(free, program.spans, program.shapes, strict=True)
    values = {x: position[span].reshape(1, *shape) for x, span, shape in parts}
    for number, (x, array) in enumerate(zip(inputs, arrays, strict=True)):
        values[x] = tape.load(array[None]) if number < program.setting_count else array[None]
    with np.errstate(all="ignore"):
        result = tape.cells(lower(tape, [logp], values)[0])
        gradient = tape.gradient(result, position)
    instructions, constants, held = tape.finish(result, gradient)

    def density() -> CompiledDensity:
        memory, table = constants.copy(), np.zeros(TABLE_LENGTH, dtype=np.int64)
        fields = [instructions.ctypes.data, memory.ctypes.data, len(instructions)]
        fields += [position[0], result.item(), gradient[0]]
        table[: len(fields)] = fields
        held_too = [instructions, memory, *held]
        return CompiledDensity(density_function(), len(position), table, held_too, density)

    return density
