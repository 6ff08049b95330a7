"""Reduces Gaussian observations to a few least-squares rows that say the same about the unknowns.

The reduction is by QR: the normal equations would square the condition number of a regression on
uncentred data. Each observation's variance may be divided by one unknown g; an array called
`scale` holds the place of that g in the layout.
"""

from dataclasses import dataclass

import numpy as np

from closedform.graph.algebra import flatten, gather, join, scatter
from closedform.graph.forms import Form

# Long data are reduced this many rows at a time, which fit in the processor's cache.
_ROWS_AT_ONCE = 32_768


@dataclass
class Residuals:
    """The rows of `design @ z - target`, with the place of each row's g."""

    design: np.ndarray
    target: np.ndarray
    scale: np.ndarray


def design_matrix(mean: Form, shape: tuple[int, ...]) -> np.ndarray:
    """Return the coefficients of an affine form, with its layout's places along the last axis."""
    if not mean.layout.size:
        return np.zeros((1, *shape, 0))
    return mean.spread(shape).dense(mean.index, mean.layout.size)


def standardised(mean: Form, target: np.ndarray, sd: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the rows [design, target] / sd, already reduced in blocks if they are many."""
    shape, step = target.shape[1:], max(_ROWS_AT_ONCE, 8 * mean.layout.size)
    if scale[0].size > 1 or not shape or shape[0] <= step:
        both = join([design_matrix(mean, shape), target[..., None]], -1) / sd[..., None]
        return both.reshape(len(both), target[0].size, -1)
    triangles = []
    for start in range(0, shape[0], step):
        *form, own_target, own_sd = (
            x if x.shape[1] == 1 else x[:, start : start + step]
            for x in (mean.offset, *mean.terms, target, sd)
        )
        block = standardised(Form(mean.layout, *form), own_target, own_sd, scale)
        triangles.append(np.linalg.qr(block, mode="r"))
    return join(triangles, 1)


def triangle(both: np.ndarray) -> np.ndarray:
    """Return rows [design, target] that say the same as these, and are no more than the columns."""
    return np.linalg.qr(both, mode="r") if both.shape[1] > both.shape[2] else both


def reduce_dense(both: np.ndarray, scale: np.ndarray, shape: tuple[int, ...]) -> Residuals:
    """Reduce the rows [design, target] to a triangle, provided that they share one g."""
    if scale[0].size > 1:
        return Residuals(both[..., :-1], both[..., -1], flatten(scale, shape))
    both = triangle(both)
    return Residuals(both[..., :-1], both[..., -1], flatten(scale.ravel(), both.shape[1:2]))


def reduce_groups(
    mean: Form, target: np.ndarray, sd: np.ndarray, scale: np.ndarray, scale_count: int
) -> tuple[Residuals, np.ndarray] | None:
    """Reduce observations that each see one unknown to a row for each unknown, in linear time.

    Also returns the sum of squares within the groups, for each of the `scale_count` places of g.
    Returns None if the observations of one unknown do not share their g.
    """
    coefficient, index, _ = mean.single()
    groups = max(mean.layout.size, 1)
    slope, target = np.broadcast_arrays(coefficient / sd, target / sd)
    precision = scatter(index, slope**2, groups)
    centre = np.zeros((1, groups))
    for _ in range(2):  # the second pass recovers the digits that a huge mean costs
        pull = scatter(index, slope * (target - slope * gather(centre, index)), groups)
        centre = centre + pull / np.where(precision > 0, precision, 1)
    within = scatter(scale, (target - slope * gather(centre, index)) ** 2, scale_count)
    if scale[0].size == 1:
        shared = flatten(scale.ravel(), (groups,))
    else:
        used = slope != 0
        members = np.maximum(scatter(index, used, groups), 1)
        shared = (scatter(index, used * scale, groups) // members).astype(int)
        if np.any(used & (gather(shared, index) != scale)):
            return None
    length = np.sqrt(precision)
    design = length[..., None] * np.eye(groups, mean.layout.size)
    return Residuals(design, length * centre, shared), within
