"""Looks between the nodes of a grid for what they miss: a narrow bump, a pole or a fast wave.

Halving a grid cannot show a feature that falls between the nodes of both. So the function is also
worked out at many points in between, and is held against the straight line from node to node.
"""

from collections.abc import Callable

import numpy as np

from closedform.engine.functions.grid import Grid
from closedform.graph.algebra import NamedValues

# Points along each axis. A feature that holds a ten-thousandth of the mass gets four of them.
PROBES = 40_000
# A smaller departure than this share of the function's typical size may be rounding.
_ROUNDING = 1e-7
# Multiples of this number, less their whole parts, are spread evenly and never repeat.
_GOLDEN = (5**0.5 - 1) / 2


def surprises(
    grid: Grid, heights: np.ndarray, function: Callable[[NamedValues], np.ndarray]
) -> np.ndarray:
    """A row of the heights found and a row of those expected, at the probes where they differ.

    The probes follow the grid's weights, so each stands for 1 / `PROBES` of the mass. A curve may
    leave the straight line by as much as its bends at the two nodes explain.
    """
    turns = np.arange(PROBES)
    chosen = np.searchsorted(grid.weights.cumsum(), (turns + 0.5) / PROBES)
    node, fraction = np.unravel_index(chosen, heights.shape), turns * _GOLDEN % 1
    rounding = _ROUNDING * np.median(np.abs(heights[node]))
    pairs = []
    for axis, (name, index) in enumerate(grid.elements):
        # The two nodes before each probe and the two after it.
        along = np.clip(node[axis], 1, heights.shape[axis] - 3) + np.arange(-1, 3)[:, None]
        around = np.ravel_multi_index((*node[:axis], along, *node[axis + 1 :]), heights.shape)
        x, y = grid.values[name].reshape(heights.size, -1)[around, index], heights.ravel()[around]
        width, slopes = x[2] - x[1], np.diff(y, axis=0) / np.diff(x, axis=0)
        values = {each: own[around[1]] for each, own in grid.values.items()}
        values[name].reshape(PROBES, -1)[:, index] += fraction * width
        found, expected = function(values), y[1] + fraction * (y[2] - y[1])
        allowed = np.abs(np.diff(slopes, axis=0)).sum(axis=0) * width + rounding
        odd = np.abs(found - expected) > allowed + _ROUNDING * np.abs(expected)
        pairs.append([found[odd], expected[odd]])
    return np.hstack(pairs)
