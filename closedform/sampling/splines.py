"""Writes the density of `pm.Interpolated` in operations that the sampler can run."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import SplineWrapper
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import apply_ancestors

from closedform.sampling.points import substitute


def without_splines(term: Variable) -> Variable:
    """The term with SciPy's spline, which PyMC calls for `pm.Interpolated`, as straight lines."""
    memo = {}
    for node in apply_ancestors([term]):
        if isinstance(node.op, SplineWrapper):
            knots, heights = node.op.spline.get_knots(), node.op.spline.get_coeffs()
            # Only a spline of straight lines has one coefficient for each knot.
            if len(knots) == len(heights) and node.op.spline.ext == 1:
                x, ends = node.inputs[0][..., None], np.append(knots[1:-1], np.inf)
                along = (x - knots[:-1]) / np.diff(knots)
                lines = heights[:-1] * (1 - along) + heights[1:] * along
                inside = (x >= knots[:-1]) & (x < ends) & (x <= knots[-1])
                memo[node.outputs[0]] = pt.switch(inside, lines, 0).sum(axis=-1)
    return substitute([term], memo)[0]
