"""The probability of an event that is made of comparisons, such as `(b > a) & (b > 0.5)`.

An event is rewritten as a margin: a continuous function that is positive exactly where the event
holds. `b > a` has the margin `b - a`; "and" takes the smaller of two margins, "or" the larger.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import CAReduce, DimShuffle

from closedform.engine.functions.grid import OFF_GRID, Grid, Joint, MarginalOf, joints_behind
from closedform.engine.functions.probes import PROBES, surprises
from closedform.engine.functions.pushforward import TOLERANCE
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.table import Tabulated
from closedform.engine.solved import Solved
from closedform.errors import NoClosedForm, or_else
from closedform.graph.operations import INEQUALITIES, core_name, scalar_name
from closedform.graph.symbolic import NotConjugate

# By the number of axes, the nodes along each. A margin has corners, so every axis needs many.
_LENGTHS = {1: (4001,), 2: (201, 2001), 3: (61, 61, 241)}
# An error below this needs no try with the axes in another order.
_GOOD_ENOUGH = 1e-5
_JOINS = {"AND": pt.minimum, "OR": pt.maximum}
_POOLS = {"All": pt.min, "Any": pt.max}


def event_marginal(
    solved: Solved,
    marginal_of: MarginalOf,
    exactly: Callable[[Variable], Marginal],
    event: Variable,
) -> Marginal:
    """The table of an event's two outcomes, or `NoClosedForm` if it cannot be integrated.

    `exactly` gives the marginal of an expression that has a closed form, and declines any other.
    """
    margin, shape = _margin(event), solved.description.shape(event)
    with or_else(NotConjugate):
        marginal = exactly(margin)
        fails, holds = marginal.cdf(0), marginal.sf(0)
        # Where the margin can be exactly zero, it cannot tell > from >=.
        can_tie = marginal.discrete or np.any(marginal.pdf(0) == np.inf)
        if marginal.exact and not can_tie:
            return _table(np.reshape([fails, holds], (2, -1)), shape, marginal.error)
    joints = joints_behind(solved, marginal_of, margin)
    errors, chances = zip(*(_chances(x, margin, i) for i, x in enumerate(joints)), strict=True)
    return _table(np.transpose(chances), shape, max(errors))


def _table(chances: np.ndarray, shape: tuple[int, ...], error: float) -> Tabulated:
    table = Tabulated(np.array([[0], [1]]), chances, shape)
    table.error = error
    return table


def _margin(event: Variable) -> Variable:
    node = event.owner
    name = "" if node is None else scalar_name(node.op)
    if name in INEQUALITIES:
        left, right = (x.astype("float64") for x in node.inputs)
        return left - right if name in ("GT", "GE") else right - left
    if name in ("Cast", "Identity") or (node is not None and isinstance(node.op, ViewOp)):
        return _margin(node.inputs[0])
    if node is not None and event.type.dtype == "bool":
        if name in _JOINS:
            return _JOINS[name](*map(_margin, node.inputs))
        if name == "Invert":
            return -_margin(node.inputs[0])
        if isinstance(node.op, DimShuffle):
            return node.op(_margin(node.inputs[0]))
        if isinstance(node.op, CAReduce) and core_name(node.op) in _POOLS:
            return _POOLS[core_name(node.op)](_margin(node.inputs[0]), axis=node.op.axis)
    raise NoClosedForm("this is not made of comparisons alone")


def _chances(joint: Joint, margin: Variable, element: int) -> tuple[float, tuple[float, float]]:
    """The error as a share of the event's sd, and the probabilities that it fails and holds."""
    axes, tries = len(joint.elements), []
    for last in range(axes):
        grid = joint.grid(_LENGTHS[axes], last)
        heights = joint.evaluate(margin, element, grid)
        ties = (heights[..., 1:] == 0) & (heights[..., :-1] == 0)
        if grid.weights[np.isnan(heights)].sum() + grid.masses[ties].sum() > OFF_GRID:
            raise NoClosedForm("the sides of this comparison can be undefined or equal")
        coarse, every_second = grid.halved()
        fine = np.ravel(grid.split(heights, np.zeros(1)))
        rough = np.ravel(coarse.split(heights[every_second], np.zeros(1)))
        miss = np.abs(fine - rough)[fine.argmin()] + _hidden(grid, heights) + OFF_GRID
        found, expected = surprises(grid, heights, partial(joint.at, margin, element))
        miss += abs(grid.total - 1) * fine.min() + np.sum(found * expected < 0) / PROBES
        tries.append((miss / math.sqrt(max(fine.prod(), miss)), (fine[0], fine[1])))
        if tries[-1][0] < _GOOD_ENOUGH:
            break
    error, chances = min(tries)
    if not error < TOLERANCE:
        raise NoClosedForm("a grid does not resolve this event")
    return error + joint.error, chances


def _hidden(grid: Grid, heights: np.ndarray) -> float:
    """The mass beside nodes where the margin turns back so near zero that it may have crossed."""
    mass = 0.0
    for axis in range(heights.ndim):
        along = np.moveaxis(heights, axis, 0)
        middle, before, after = along[1:-1], along[:-2] - along[1:-1], along[2:] - along[1:-1]
        turns = (before * middle >= 0) & (after * middle >= 0)
        near = np.abs(middle) < np.maximum(np.abs(before), np.abs(after))
        # A stretch that holds a single node is not resolved either.
        alone = (along[:-2] * middle < 0) & (along[2:] * middle < 0)
        mass += np.moveaxis(grid.weights, axis, 0)[1:-1][(turns & near) | alone].sum()
    return mass
