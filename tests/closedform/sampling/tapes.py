"""Makes a tape of a graph, and holds it against PyTensor's own value and gradient."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from closedform.sampling.backend.kernel import Kernel
from closedform.sampling.backend.program import Program
from closedform.sampling.points import Points

UNCOMPILED = pytensor.Mode("py", None)


def never(message):
    raise AssertionError(f"the graph did not go on a tape: {message}")


def kernel_of(output, inputs, announce=never):
    points = Points({}, {x: np.zeros((1, *x.type.shape)) for x in inputs})
    program = Program(output, inputs, [], points)
    return Kernel(program, program.arrays, announce)


# With no C compiler, so that not even the graph inside a LogSumExp is compiled.
@pytensor.config.change_flags(cxx="")
def assert_matches_pytensor(output, inputs):
    kernel = kernel_of(output, inputs)
    assert kernel.for_thread() is not kernel, "only a tape has working memory"
    theirs = pm.compile(inputs, [output, *pt.grad(output, inputs)], mode=UNCOMPILED)
    for position in np.random.default_rng(0).normal(0, 0.7, (3, kernel.size)):
        with np.errstate(all="ignore"):
            value, *slopes = theirs(*(x[0] for x in kernel.split(position[None])))
        logp, gradient = kernel(position)
        assert np.isfinite(value)
        # PyMC holds some constants in 32 bits, which the tape widens before it works with them.
        np.testing.assert_allclose(logp, value, rtol=1e-7)
        expected = np.concatenate([np.ravel(x) for x in slopes])
        np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7)
