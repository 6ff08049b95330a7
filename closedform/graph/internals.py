"""The private names of PyMC and PyTensor that the library needs, each behind one function.

Either project may move such a name in any release. Then this file is the one to mend, and
`tests/closedform/graph/test_internals.py` says which name it was.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.rewriting.uncanonicalize import local_dimshuffle_subtensor
from pytensor.tensor.type_other import NoneConst

# In PyTensor 3.4 this takes the wrong element of a reversed array, as in dot(x[::-1], [1, 0]).
FAULTY_REWRITES = ("local_dimshuffle_subtensor",)


@contextmanager
def without_faulty_rewrites() -> Iterator[None]:
    """Switch `FAULTY_REWRITES` off, for a call such as `pm.sample` that chooses its own mode."""
    rewrite = local_dimshuffle_subtensor.fn
    local_dimshuffle_subtensor.fn = lambda graph, node: None
    try:
        yield
    finally:
        local_dimshuffle_subtensor.fn = rewrite


def default_transform(variable: Variable) -> Any:
    """The transform that PyMC gives this random variable unasked, or None."""
    return _default_transform(variable.owner.op, variable)


def log_density_formula(node: Apply, value: Variable, parameters: Sequence[Variable]) -> Variable:
    """PyMC's log density of the distribution that `node` draws from, with other parameters."""
    # The inputs before the parameters are the random generator and the size, which is left open.
    unused = [NoneConst] * (len(node.inputs) - len(parameters))
    return _logprob(node.op, (value,), *unused, *parameters)


def shape_of_one_draw(node: Apply, parameter_shapes: Sequence[tuple[int, ...]]) -> Sequence[Any]:
    """The shape of one draw of a multivariate distribution, given its parameters' shapes."""
    return node.op._supp_shape_from_params(node.op.dist_params(node), parameter_shapes)
