"""Proves from the graph that a discrete vector can be summed over one element at a time.

Such a vector is a plate: element i of every factor of the density depends on element i of the
vector, and on no other. The labels of a mixture are the usual example.
"""

from collections.abc import Iterable, Iterator
from math import prod

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All, Sum
from pytensor.tensor.subtensor import AdvancedSubtensor

from closedform.graph.dependence import Dependence
from closedform.graph.intervals import Interval
from closedform.graph.operations import UNCHANGED, scalar_name
from closedform.sampling.density import Density
from closedform.sampling.patterns import integer_indices, is_constant
from closedform.sampling.points import dependents, substitute


def factors(density: Density, term: Variable) -> list[Variable]:
    """Expressions whose elements add up to the same total as the term's, the main one first.

    PyMC makes a whole term minus infinity if any one element has an invalid parameter, which ties
    all the elements together. Such a check is dropped if it is proved always to pass. Otherwise it
    becomes a factor of its own, which is minus infinity for the invalid elements alone.
    """
    vectors = [
        density.symbols[name]
        for name in filter(density.is_discrete, density.involved(term))
        if prod(density.shapes[name]) > 1
    ]
    if not vectors or density.is_ragged(term):
        return [term]
    varying, decisive = dependents([term], vectors), set(_decisive(term))
    memo: dict[Variable, Variable] = {}
    conditions: list[Variable] = []
    for node in toposort([term]):
        if isinstance(node.op, CheckParameterValue) and not varying.isdisjoint(node.inputs[1:]):
            parts = [part for each in node.inputs[1:] for part in conjuncts(each)]
            doubtful = [x for x in parts if not np.all(Interval.of(density.bounds(x)).low > 0)]
            if not doubtful or node.outputs[0] in decisive:
                conditions += substitute(doubtful, memo)
                (memo[node.outputs[0]],) = substitute(node.inputs[:1], memo)
    return [*substitute([term], memo), *(pt.switch(x, 0.0, -np.inf) for x in conditions)]


def conjuncts(condition: Variable) -> list[Variable]:
    """Arrays whose elements are all true just when the condition's are."""
    node = condition.owner
    if node is not None and isinstance(node.op, (All, MakeVector, *UNCHANGED)):
        inputs = node.inputs if isinstance(node.op, MakeVector) else node.inputs[:1]
        return [part for each in inputs for part in conjuncts(each)]
    return [pt.as_tensor(condition)]


def _decisive(term: Variable) -> Iterator[Variable]:
    """The parts of a term that make it minus infinity whenever they are so throughout."""
    stack = [term]
    while stack:
        yield (variable := stack.pop())
        stack += _decisive_inputs(variable.owner) if variable.owner else []


def _decisive_inputs(node: Apply) -> list[Variable]:
    name = scalar_name(node.op)
    if name == "Sub" or isinstance(
        node.op, (Alloc, CheckParameterValue, DimShuffle, Sum, *UNCHANGED)
    ):
        return node.inputs[:1]
    if name == "Switch" and any(is_constant(x, -np.inf) for x in node.inputs[1:]):
        return node.inputs[1:]
    return node.inputs if name == "Add" else []


def is_plate(density: Density, name: str, expressions: Iterable[Variable]) -> bool:
    """Whether each expression starts with the variable's axes, and follows it elementwise."""
    shape = density.shapes[name]
    if prod(shape) < 2:
        return False
    # Only this variable's elements are numbered. The others are unknown too, but not of interest.
    numbers = np.arange(prod(shape))
    values = {
        other: Dependence(lengths, np.full((1,) * (len(lengths) + 2), -1))
        for other, lengths in density.shapes.items()
    }
    values[name] = Dependence(shape, numbers.reshape(1, *shape, 1))
    evaluate = density.symbolic(values)
    for original in expressions:
        if density.is_ragged(original):
            return False
        expression = _simplified(original, density.unknowns)
        # Stopping at the first step that joins two elements keeps the lists of elements short.
        varying = dependents([expression], [density.symbols[name]])
        steps = (
            evaluate(x) for node in toposort([expression]) for x in node.outputs if x in varying
        )
        if any(isinstance(step, Dependence) and step.ids.shape[-1] > 1 for step in steps):
            return False
        found = evaluate(expression)
        if not isinstance(found, Dependence) or found.shape[1 : 1 + len(shape)] != shape:
            return False
        own = numbers.reshape(*shape, *[1] * (len(found.shape) - len(shape)))
        if not np.all((found.ids < 0) | (found.ids == own)):
            return False
    return True


def _simplified(expression: Variable, unknowns: list[Variable]) -> Variable:
    """An expression with at least the same dependencies, in operations that show them by element.

    A check becomes a sum of its inputs. `table[row, k]` with an unknown k becomes the sum of that
    row and of k: it does not depend on the other rows.
    """
    varying = dependents([expression], unknowns)
    memo: dict[Variable, Variable] = {}
    for node in toposort([expression]):
        picks = {at: axis for at, axis in integer_indices(node) if node.inputs[at] in varying}
        if isinstance(node.op, CheckAndRaise):
            memo[node.outputs[0]] = pt.add(*substitute(node.inputs, memo))
        elif picks and isinstance(node.op, AdvancedSubtensor) and node.inputs[0] in varying:
            table, *indices = inputs = substitute(node.inputs, memo)
            zeros = pt.zeros(table.shape)
            rows = zeros + table.sum(axis=list(picks.values()), keepdims=True)
            firsts = [
                pt.zeros(x.shape, x.dtype) if at in picks else x for at, x in enumerate(inputs)
            ]
            memo[node.outputs[0]] = node.op(rows, *firsts[1:]) + node.op(zeros, *indices)
    return substitute([expression], memo)[0]
