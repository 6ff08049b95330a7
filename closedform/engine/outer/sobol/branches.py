"""Finds the places where the model's graph says that another peak may be.

A density that is a sum of terms can have a peak for each term, however narrow or far away, and no
slope need lead there from elsewhere. But each term by itself is plain to climb. Such terms are the
joint states of discrete unknowns, and the components of a mixture that is a prior or a Potential.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from closedform.engine.outer.ascent import LocalMaximum, LogDensity, ascend
from closedform.engine.outer.sobol.coordinates import Coordinates
from closedform.graph.algebra import flatten
from closedform.graph.families import OTHER, POTENTIAL
from closedform.graph.operations import core_name, scalar_name

# At most this many states are climbed, and as many components. A longer array of terms runs over
# data, whose peaks are wide enough for random starts.
_MOST_TERMS = 48
# By PyTensor's names: the operations whose inputs can be the log densities of components.
_MIXING = {"LogSumExp", "LogAddExp", "Exp", "Max", "Maximum"}
# A term is climbed only until a step gains this many nats, since the whole density is climbed next.
_ROUGH_GAIN = 0.01


def branch_tops(coordinates: Coordinates, top: LocalMaximum) -> np.ndarray:
    """Climb each term from the top. A coordinate that hardly moves is NaN in the term's row."""
    states = np.arange(coordinates.state_count if coordinates.state_count > 1 else 0)
    terms = [partial(coordinates.in_state, x) for x in states[:: 1 + len(states) // _MOST_TERMS]]
    start, widths = top.location[None], top.conditional_sds[None]
    ends = [
        end.location
        for term in [*terms, *islice(_components(coordinates), _MOST_TERMS)]
        for end in ascend(term, start, widths, _ROUGH_GAIN, merge=False)
    ]
    rows = np.reshape(ends, (-1, len(top.location)))
    moved = np.abs(rows - start) > widths
    return np.where(moved, rows, np.nan)[moved.any(axis=1)]


def _components(coordinates: Coordinates) -> Iterator[LogDensity]:
    description = coordinates.plan.description
    names = {axis.site.name for axis in coordinates.axes}
    formulas = [
        site.parameters[0]
        for site in coordinates.plan.sites
        if site.family is POTENTIAL or (site.family is OTHER and site.free and not site.transform)
    ]

    def element(expression: Variable, index: int, u: np.ndarray) -> np.ndarray:
        evaluate = description.evaluator(coordinates.named(coordinates.values(u)[0]))
        return flatten(evaluate(expression), description.shape(expression))[:, index]

    for variable in ancestors(formulas, blockers=description.names):
        node = variable.owner
        if node is None or (scalar_name(node.op) or core_name(node.op)) not in _MIXING:
            continue
        for term in node.inputs:
            parents = description.parents([term])
            if parents and parents <= names:
                size = math.prod(description.shape(term))
                yield from (partial(element, term, i) for i in range(size) if size <= _MOST_TERMS)
