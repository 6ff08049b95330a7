"""Ends that a quantity cannot pass, proved from the graph. Neither a grid nor draws show them."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from closedform.graph.description import Description, Site
from closedform.graph.intervals import Interval
from closedform.graph.support import Bound, support


def expression_bounds(description: Description, expression: Variable) -> np.ndarray:
    """A row with each element's lower bound, and a row with its upper one."""
    return _rows(_interval(description, expression).spread(description.shape(expression)))


def prediction_bounds(description: Description, site: Site) -> np.ndarray:
    """The same for a new draw of a site."""
    assert site.variable is not None
    return _rows(_between(description, support(site.variable), site.shape))


def _rows(interval: Interval) -> np.ndarray:
    rows = np.stack([interval.low.ravel(), interval.high.ravel()]).astype(float)
    # The bound on an exponential is the least positive number.
    return np.where(np.abs(rows) < np.finfo(float).tiny, 0, rows)


def _interval(description: Description, expression: Variable) -> Interval:
    sites = [description.sites[name] for name in description.parents([expression])]
    ranges = {site.name: _between(description, site.bounds, site.shape) for site in sites}
    return Interval.of(description.evaluator(ranges)(expression))


def _between(
    description: Description, bounds: tuple[Bound, Bound], shape: tuple[int, ...]
) -> Interval:
    lower, upper = (_interval(description, pt.as_tensor(x)).spread(shape) for x in bounds)
    return Interval.between(lower.low, upper.high)
