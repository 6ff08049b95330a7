"""Finds out before an integration, which may take long, that a count's list is too short for it."""

import numpy as np

from closedform.engine.discrete.counts import ListTooShort
from closedform.engine.outer.axes import to_values
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.search import LEAST_EFFORT, find_maxima, trial_values
from closedform.graph.algebra import NamedValues

# A peak's share of the mass is rough, so only this much at the end of a list counts as a sign.
_TOO_MUCH = 1e-11


def inner_list_ends(integrand: Integrand) -> NamedValues:
    """Give the last listed values of the inner counts, unless a peak of the density reaches them.

    Passing this test proves nothing. The posterior itself is checked afterwards.
    """
    if not integrand.plan.summed:
        return {}
    ends = integrand.conditional(integrand.two_points() if integrand.axes else {}).list_ends
    if not ends or not integrand.axes:
        return ends
    trials = [trial_values(x, integrand.plan.description, LEAST_EFFORT) for x in integrand.axes]
    if maxima := find_maxima(integrand, trials, LEAST_EFFORT, []):
        x = to_values(integrand.axes, np.array([peak.location for peak in maxima]))
        shares = np.exp([peak.log_mass - maxima[0].log_mass for peak in maxima])
        for some in integrand.slices(len(x)):
            points = integrand.points(x[some], np.zeros(len(x[some]), dtype=int))
            for name, (values, chances) in integrand.conditional(points).tables().items():
                if name in ends:
                    at_end = chances[:, values == ends[name].ravel()]
                    if np.any(shares[some, None] * at_end > _TOO_MUCH):
                        raise ListTooShort(name)
    return ends
