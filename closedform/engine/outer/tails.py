"""Looks far along the axes for tails that are too heavy, below all that a lattice visits.

What is seen here can only take an answer away: the whole posterior, or a mean or a variance.
"""

from itertools import product

import numpy as np

from closedform.engine.outer.ascent import LocalMaximum, heights
from closedform.engine.outer.features import centre_and_sds
from closedform.engine.outer.integrand import Integrand
from closedform.errors import NoClosedForm
from closedform.graph.families import OTHER, POTENTIAL

# Rays double in length up to 2^40 for a value itself, and up to 2^6 for its log or logit.
_DOUBLINGS, _DOUBLINGS_OF_LOG = 40, 6
# With more axes than this there are too many diagonals, and rays run only along the axes.
_AXES_WITH_DIAGONALS = 3
# Exponents that differ by less than this count as equal.
_SLACK = 1e-3


def require_decay(integrand: Integrand, top: LocalMaximum) -> None:
    """Refuse a density that levels off along a ray: however low, it would hold infinite mass.

    With proper priors and distributions from the table, that cannot happen and is not looked for.
    """
    if not any(x.improper or x.family in (OTHER, POTENTIAL) for x in integrand.plan.sites):
        return
    endless = np.array([not axis.ends for axis in integrand.axes])
    unit = np.where(endless, np.abs(top.location) + top.sds, 1)
    directions = np.vstack([np.eye(len(unit)), -np.eye(len(unit))])
    if len(unit) <= _AXES_WITH_DIAGONALS:
        directions = np.array([x for x in product((-1, 0, 1), repeat=len(unit)) if any(x)])
    # Far along a transform's axes, as in a Cholesky factor, the density is lost in rounding.
    skipped = [bool(axis.site.transform) and not axis.site.improper for axis in integrand.axes]
    for direction in directions[~directions[:, skipped].any(axis=1)]:
        moving = direction != 0
        doublings = _DOUBLINGS if endless[moving].all() else _DOUBLINGS_OF_LOG
        distances = 2.0 ** np.arange(2, doublings + 1)
        ray = _while_finite(
            heights(integrand, top.location + np.outer(distances, direction * unit))
        )
        # Doubling an endless value doubles the room, so the density must more than halve.
        needed_fall = np.log(2) * endless[moving].any() + _SLACK
        if len(ray) > 1 and ray[-2] - ray[-1] <= needed_fall:
            raise NoClosedForm(
                f"the density does not die away as '{integrand.axes[moving.argmax()].site.name}' "
                "runs to the end of its range, so the posterior seems to be improper",
                "Give it a proper prior.",
            )


def finite_moments(integrand: Integrand, top: LocalMaximum) -> np.ndarray:
    """Tell whether each axis (columns) can have a mean and a variance (rows).

    A tail that ends as the power x^-a has moments only of the orders below a - 1.
    """
    centre, sds = centre_and_sds(integrand, top)
    orders = np.array([1, 2])
    result = np.ones((2, len(centre)), dtype=bool)
    for column, axis in enumerate(integrand.axes):
        for end in filter(np.isinf, (axis.low, axis.high)):
            x = np.tile(centre, (_DOUBLINGS // 4, 1))
            lengths = 16.0 ** np.arange(1, len(x) + 1) * (abs(centre[column]) + sds[column])
            x[:, column] = np.sign(end) * lengths
            logs = integrand.at_values(x)
            powers = -np.diff(_while_finite(logs))[-2:] / np.log(16)
            if len(powers) == 2 and np.ptp(powers) < _SLACK and -np.inf not in logs:
                result[:, column] &= orders < powers[-1] - 1 - _SLACK
    return result


def _while_finite(logs: np.ndarray) -> np.ndarray:
    """Keep the start of a ray, up to where the density is zero or the arithmetic gives out."""
    return logs[: np.append(np.isfinite(logs), False).argmin()]
