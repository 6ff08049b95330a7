"""Finds the indices that follow an unknown and are not proved to stay within their arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort

from closedform.graph.intervals import Interval
from closedform.sampling.density import Density
from closedform.sampling.patterns import clipped_index, integer_indices
from closedform.sampling.points import dependents, rebuilt, substitute


@dataclass(frozen=True)
class DoubtfulIndex:
    """The input of `node` at `position`, which picks from an axis of this `length`."""

    node: Apply
    position: int
    length: int

    @property
    def outside(self) -> Variable:
        """An expression that is true for each element of the index that is out of range."""
        index = pt.as_tensor(self.node.inputs[self.position])
        return (index < -self.length) | (index >= self.length)


def doubtful_indices(density: Density, term: Variable) -> Iterator[DoubtfulIndex]:
    """The indices in a term that interval arithmetic cannot keep in range, inner ones first."""
    varying = dependents([term], density.unknowns)
    for node in toposort([term]):
        for position, axis in integer_indices(node):
            if node.inputs[position] in varying and not density.is_ragged(node.inputs[0]):
                bounds = Interval.of(density.bounds(node.inputs[position]))
                length = density.shape(node.inputs[0])[axis]
                if (bounds.low < -length).any() or (bounds.high >= length).any():
                    yield DoubtfulIndex(node, position, length)


def with_clipped_indices(density: Density, term: Variable) -> Variable:
    """The term, safe to evaluate at all states, even at those that the prior rules out."""
    doubtful = list(doubtful_indices(density, term))
    memo: dict[Variable, Variable] = {}
    for node in dict.fromkeys(each.node for each in doubtful):
        inputs = substitute(node.inputs, memo)
        for each in (each for each in doubtful if each.node is node):
            inputs[each.position] = clipped_index(inputs[each.position], each.length)
        memo.update(zip(node.outputs, rebuilt(node, inputs), strict=True))
    return substitute([term], memo)[0]
