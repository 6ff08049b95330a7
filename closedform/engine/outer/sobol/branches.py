"""Finds the places where the model's graph says that another peak may be.

A density that is a sum of terms can have a peak for each term, however narrow or far away, and no
slope need lead there from elsewhere. But each term by itself is plain to climb. Such terms are the
joint states of discrete unknowns, the components of a mixture that is a prior or a Potential, and
the regions that a Potential marks out by comparisons.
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
# The sign that left minus right has where each comparison holds.
_COMPARISONS = {"LT": -1, "LE": -1, "GT": 1, "GE": 1}
# The far side of a comparison is tried this share of the way further than where it turns.
_OVERSHOOT = 1e-4
# A term may be level in some directions, so each squared sd from the top costs this many nats.
_TETHER = 0.02
# A term is climbed only until a step gains this many nats, since the whole density is climbed next.
_ROUGH_GAIN = 0.01


def branch_tops(coordinates: Coordinates, top: LocalMaximum) -> np.ndarray:
    """Climb each term from the top, and give the rows of coordinates where the climbs end."""
    states = np.arange(coordinates.state_count if coordinates.state_count > 1 else 0)
    terms = [partial(coordinates.in_state, x) for x in states[:: 1 + len(states) // _MOST_TERMS]]
    start, widths = top.location[None], top.conditional_sds[None]

    def tethered(term: LogDensity, u: np.ndarray) -> np.ndarray:
        return term(u) - _TETHER * (((u - start) / top.sds) ** 2).sum(axis=1)

    in_graph = islice(_terms_in_graph(coordinates, top.location), _MOST_TERMS)
    terms += [partial(tethered, term) for term in in_graph]
    ends = [
        end.location
        for term in terms
        for end in ascend(term, start, widths, _ROUGH_GAIN, merge=False)
    ]
    return np.reshape(ends, (-1, len(top.location)))


def _terms_in_graph(coordinates: Coordinates, top: np.ndarray) -> Iterator[LogDensity]:
    """Give the components of mixtures, and a hill just beyond where each comparison turns."""
    description = coordinates.plan.description
    names = {axis.site.name for axis in coordinates.axes}
    sites = coordinates.plan.sites
    potentials = [x.parameters[0] for x in sites if x.family is POTENTIAL]
    priors = [x.parameters[0] for x in sites if x.family is OTHER and x.free and not x.transform]

    def inputs(formulas: list[Variable], operations: set[str]) -> Iterator[list[Variable]]:
        for node in (x.owner for x in ancestors(formulas, blockers=description.names) if x.owner):
            if (scalar_name(node.op) or core_name(node.op)) in operations:
                yield node.inputs

    def element(expression: Variable, index: int, u: np.ndarray) -> np.ndarray:
        evaluate = description.evaluator(coordinates.named(coordinates.values(u)[0]))
        return flatten(evaluate(expression), description.shape(expression))[:, index]

    def elements(expression: Variable) -> list[LogDensity]:
        parents = description.parents([expression])
        size = math.prod(description.shape(expression)) if parents and parents <= names else 0
        return [partial(element, expression, i) for i in range(size) if size <= _MOST_TERMS]

    def beyond(margin: LogDensity, at_top: float, u: np.ndarray) -> np.ndarray:
        return -((margin(u) / (_OVERSHOOT * at_top) + 1) ** 2) / _ROUGH_GAIN

    for terms in inputs(potentials + priors, _MIXING):
        for term in terms:
            yield from elements(term)
    failing = []
    for name, sign in _COMPARISONS.items():
        for left, right in inputs(potentials, {name}):
            for margin in elements(1.0 * left - right):
                at_top = margin(top[None])[0]
                yield (hill := partial(beyond, margin, at_top))
                failing += [hill] if sign * at_top < 0 else []
    if len(failing) > 1:
        # A box is entered only where all its comparisons hold at once.
        yield lambda u: np.sum([hill(u) for hill in failing], axis=0)
