"""PyMC's own log density of the untouched model: the standard that every shortcut must meet.

Nothing here is shared with the shortcuts or with the exact engine. PyMC derives the graph, and
PyTensor's Python implementation of each operation runs it.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.logprob.basic import conditional_logp
from pymc.logprob.rewriting import logprob_rewrites_basic_query, logprob_rewrites_db
from pymc.logprob.utils import ParameterValueError
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import toposort

from closedform.sampling.points import Unsupported

# PyMC keeps some constants in single precision.
RELATIVE_TOLERANCE = 1e-6
ABSOLUTE_TOLERANCE = 1e-4


def verify(model: pm.Model, values: Mapping[str, np.ndarray], claimed: np.ndarray) -> None:
    """Raise `Unsupported` unless PyMC's log density at these points is the claimed one.

    Free variables that are left out of `values` must have no descendant among the others.
    """
    expected = log_density(model, values, len(claimed))
    finite = np.isfinite(expected)
    error = np.abs(expected[finite] - claimed[finite])
    allowed = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * np.abs(expected[finite])
    if not finite.any() or not np.all(error <= allowed):
        raise Unsupported(f"the log density is {claimed}, where PyMC has {expected}")


def log_terms(values: dict[Variable, Variable]) -> dict[Variable, Variable]:
    """PyMC's graph of each random variable's log density, by the variable that holds its value."""
    # In PyMC 6.5 this rewrite gives a wrong density to an MvNormal with a stack of precisions.
    query = logprob_rewrites_basic_query.excluding("mv_normal_to_precision_mv_normal")
    return conditional_logp(values, ir_rewriter=logprob_rewrites_db.query(query))


def log_density(model: pm.Model, values: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """The joint log density of the data and the given variables, at each of `count` points."""
    free = {model[name]: model[name].type() for name in values}
    given = free | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    terms = [*log_terms(given).values(), *clone_replace(model.potentials, given)]
    totals = np.full(count, -np.inf)
    for point in range(count):
        inputs = {x: np.array(values[rv.name][point], dtype=x.dtype) for rv, x in free.items()}
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                totals[point] = sum(np.sum(term, dtype=float) for term in _run(terms, inputs))
        except ParameterValueError:
            continue
    return totals


def _run(outputs: Sequence[Variable], inputs: dict[Variable, Any]) -> list[Any]:
    def value(variable: Variable) -> Any:
        if isinstance(variable, SharedVariable):
            return variable.get_value()
        return variable.data if isinstance(variable, Constant) else inputs[variable]

    for node in toposort(outputs):
        arguments = [value(x) for x in node.inputs]
        if isinstance(node.op, OpFromGraph):
            # Its own `perform` would compile the inner graph.
            inner = dict(zip(node.op.inner_inputs, arguments, strict=True))
            results = _run(node.op.inner_outputs, inner)
        else:
            cells: list[list[Any]] = [[None] for _ in node.outputs]
            node.op.prepare_node(node, None, None, "py")
            node.op.perform(node, arguments, cells)
            results = [cell[0] for cell in cells]
        inputs.update(zip(node.outputs, results, strict=True))
    return [value(output) for output in outputs]
