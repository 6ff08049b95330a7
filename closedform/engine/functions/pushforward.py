"""The distribution of a smooth function of a few continuous unknowns, by integration on a grid."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import override

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from scipy import special, stats
from scipy.interpolate import CubicHermiteSpline, CubicSpline

from closedform.engine.functions.bounds import expression_bounds
from closedform.engine.functions.grid import REACH, Grid, Joint, MarginalOf, joints_behind
from closedform.engine.functions.probes import PROBES, surprises
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.table import by_element
from closedform.engine.solved import Solved
from closedform.errors import NoClosedForm
from closedform.graph.operations import scalar_name

# By the number of axes, the nodes along each. The last axis is interpolated, so it needs the most.
_LENGTHS = {1: (2001,), 2: (101, 801), 3: (45, 45, 201)}
# A grid with this many nodes a side shows along which axis a function changes most.
_SURVEY = 9
# The CDF is worked out at these normal scores of the function itself, and interpolated between.
_KNOTS = np.linspace(-6.5, 6.5, 261)
# The largest error in a CDF, and in a mean or an sd as a share of the sd. Draws do about as well.
TOLERANCE = 2e-3
# A moment has converged if the nodes from this normal score outwards hold less than this share of
# it. The quantiles of a numerical marginal cannot be trusted as far out as a closed form's.
_EXACT_TAIL, _NUMERICAL_TAIL = (REACH, 1e-6), (4.5, 5e-3)
# Where a function is constant over more mass than this, its value there has no density.
_ATOM = 1e-9
# A spline cubes the distances between its knots, which must not overflow or underflow.
_LARGEST = 1e100


@dataclass
class _Curve:
    """One element's distribution: the normal score of its CDF at some values, and its moments."""

    values: np.ndarray
    scores: np.ndarray
    mean: float
    variance: float

    @cached_property
    def spline(self) -> CubicHermiteSpline:
        return CubicHermiteSpline(self.values, self.scores, self._slopes, extrapolate=False)

    @cached_property
    def inverse(self) -> CubicHermiteSpline:
        return CubicHermiteSpline(self.scores, self.values, 1 / self._slopes)

    @cached_property
    def _slopes(self) -> np.ndarray:
        """A cubic spline's slopes, held within a factor of 3 of the chords on either side.

        That keeps the curve and its inverse rising (Hyman, Accurate Monotonicity Preserving Cubic
        Interpolation, 1983).
        """
        chords = np.pad(np.diff(self.values) / np.diff(self.scores), 1, mode="edge")
        least, most = np.minimum(chords[1:], chords[:-1]), np.maximum(chords[1:], chords[:-1])
        slopes = CubicSpline(self.scores, self.values)(self.scores, 1)
        return 1 / np.minimum(np.maximum(slopes, most / 3), 3 * least)

    def at(self, method: str, x: np.ndarray) -> np.ndarray:
        beyond = np.where(x < self.values[0], -np.inf, np.where(x > self.values[-1], np.inf, x))
        score = np.where(np.isinf(beyond), beyond, self.spline(x))
        if method == "pdf":
            return stats.norm.pdf(score) * np.nan_to_num(self.spline(x, 1))
        return special.ndtr(score if method == "cdf" else -score)


class Pushforward(Marginal):
    """The marginal of a function of a few unknowns, interpolated from a table of its CDF."""

    def __init__(
        self, curves: list[_Curve], shape: tuple[int, ...], error: float, bounds: np.ndarray
    ) -> None:
        self._curves, self.shape, self.error, self._bounds = curves, shape, error, bounds

    @override
    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(x))
        for chosen, where in by_element(element):
            result[where] = self._curves[chosen].at(method, x[where])
        return result

    @override
    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(q))
        for chosen, where in by_element(element):
            curve = self._curves[chosen]
            scores = np.clip(special.ndtri(q[where]), curve.scores[0], curve.scores[-1])
            result[where] = curve.inverse(scores)
        low, high = (end[element] for end in self.ends)
        return np.select([q == 0, q == 1, (q > 0) & (q < 1)], [low, high, result], np.nan)

    @property
    @override
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        means, variances = np.array([(curve.mean, curve.variance) for curve in self._curves]).T
        return means, variances

    @property
    @override
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self._bounds[0], self._bounds[1]

    @override
    def take(self, elements: np.ndarray) -> "Pushforward":
        curves = [self._curves[i] for i in elements.ravel()]
        return Pushforward(curves, elements.shape, self.error, self._bounds[:, elements.ravel()])


def function_marginal(solved: Solved, marginal_of: MarginalOf, expression: Variable) -> Marginal:
    """Integrate each element of an expression, or raise `NoClosedForm` if that is not accurate."""
    description = solved.description
    shape = description.shape(expression)
    joints = joints_behind(solved, marginal_of, expression)
    curves, errors = zip(*(_curve(x, expression, i) for i, x in enumerate(joints)), strict=True)
    return Pushforward(list(curves), shape, max(errors), expression_bounds(description, expression))


def steepest_axis(joint: Joint, expression: Variable, element: int) -> int:
    """Find the number along which the function changes most. Its axis should be the last."""
    axes = len(joint.elements)
    if axes == 1:
        return 0
    grid = joint.grid((_SURVEY,) * axes, axes - 1)
    slopes = np.nan_to_num(
        np.gradient(joint.evaluate(expression, element, grid)), posinf=0, neginf=0
    )
    return int(np.argmax([np.sum(grid.weights * np.abs(slope)) for slope in slopes]))


def _curve(joint: Joint, expression: Variable, element: int) -> tuple[_Curve, float]:
    """Tabulate one element. Its error is how much changes when every second node is left out."""
    grid = joint.grid(_LENGTHS[len(joint.elements)], steepest_axis(joint, expression, element))
    heights = joint.evaluate(expression, element, grid)
    usable = np.isfinite(heights)
    flat = heights[..., 1:] == heights[..., :-1]
    if not grid.weights[~usable].sum() + grid.masses[flat].sum() < _ATOM:
        raise NoClosedForm("this function is undefined or constant over part of its range")
    heights = np.where(usable, heights, np.median(heights[usable]))
    order = np.argsort(heights, axis=None)
    shares = grid.weights.ravel()[order]
    levels = np.interp(special.ndtr(_KNOTS), shares.cumsum() - shares / 2, heights.ravel()[order])
    levels = np.unique(levels)
    below, above = grid.split(heights, levels)
    scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    # Rounding can leave two neighbouring scores out of order, which a spline cannot take.
    rises = np.isfinite(scores) & (scores > np.fmax.accumulate(np.append(-np.inf, scores[:-1])))
    rises &= (np.abs(levels) < _LARGEST) & (np.diff(levels, prepend=-np.inf) > 1 / _LARGEST)
    if rises.sum() < 2:
        raise NoClosedForm("this function's values are too extreme to tabulate")
    moments = _moments(grid, heights, bool(joint.error))
    if _has_pole(joint, expression, grid):
        moments[:] = np.nan
    curve = _Curve(levels[rises], scores[rises], moments[0], moments[1] ** 2)

    coarse, every_second = grid.halved()
    between = (levels[1:] + levels[:-1]) / 2
    misses = np.abs(curve.at("cdf", between) - coarse.split(heights[every_second], between)[0])
    unit = np.fmin(moments[1], np.ptp(np.interp([-1, 1], curve.scores, curve.values)))
    shifts = np.nan_to_num(np.abs(moments - _moments(coarse, heights[every_second], False)) / unit)
    found, _ = surprises(grid, heights, partial(joint.at, expression, element))
    error = max(misses.max(), shifts.max(), abs(grid.total - 1), len(found) / PROBES)
    # However narrow a feature is, it may be tall enough to move the mean.
    if not error < TOLERANCE or (len(found) and np.isfinite(moments).any()):
        raise NoClosedForm("a grid does not resolve this function")
    return curve, float(error + joint.error)


def _moments(grid: Grid, heights: np.ndarray, rough_tails: bool) -> np.ndarray:
    """The mean and the sd, or NaN for one to which the outermost nodes still contribute."""
    mean = np.sum(grid.weights * heights)
    reach, share = _NUMERICAL_TAIL if rough_tails else _EXACT_TAIL
    inner = np.ix_(*(np.abs(z) < reach for z in grid.scores))
    terms = [grid.weights * np.abs(heights - mean) ** power for power in (1, 2)]
    settled = [x[inner].sum() > (1 - share) * x.sum() for x in terms]
    return np.where(settled, [mean, np.sqrt(terms[1].sum())], np.nan)


def _has_pole(joint: Joint, expression: Variable, grid: Grid) -> bool:
    """Whether the function divides by something that passes through zero, and so has no mean."""
    description = joint.solved.description
    for variable in ancestors([expression], blockers=description.names):
        node = variable.owner
        name = "" if node is None or variable in description.names else scalar_name(node.op)
        if name == "Pow" and not description.parents([node.inputs[1]]):
            divides = bool(np.any(description.evaluator()(node.inputs[1]) < 0))
        else:
            divides = name in ("TrueDiv", "Reciprocal")
        divisor = node.inputs[name == "TrueDiv"] if divides else None
        if divisor is not None and description.parents([divisor]):
            for element in range(math.prod(description.shape(divisor))):
                values = joint.evaluate(divisor, element, grid)[grid.weights > 0]
                if np.any(values < 0) and np.any(values > 0):
                    return True
    return False
