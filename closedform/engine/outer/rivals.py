"""Looks beyond the list of an unbounded count for a value that does as well as the best listed one.

This is branch and bound (Land and Doig, 1960) with interval arithmetic. A stretch of values is set
aside only where the graph proves that none of them can do as well, and is halved otherwise.
"""

import numpy as np

from closedform.engine import limits
from closedform.engine.outer.profile import LISTED_SLACK, Optimum
from closedform.graph.algebra import total
from closedform.graph.description import Description, Site
from closedform.graph.intervals import Interval

# Counts are followed up to 2^33. Beyond that, PyMC's log Gamma terms round by more than 1e-5.
_DOUBLINGS = 33
# If more stretches than this stay open, only those whose middles do best are halved.
_MAX_STRETCHES = 512


def has_rival(
    description: Description, sites: list[Site], best: Optimum, name: str, *, likelihood: bool
) -> bool:
    """Tell whether a greater value of one element of a count does as well, all else staying put.

    With `likelihood`, the priors of discrete unknowns only say which values are allowed.
    """
    count = description.sites[name]
    sites = [x for x in sites if name in {x.name, *x.parents}]
    # An unknown that has no estimate has no value to stay put at.
    sites = [x for x in sites if x.parents <= best.values.keys()]
    sites = [x for x in sites if not x.free or x.name in best.values]
    scored = [x for x in sites if not (likelihood and x.free)]
    restricting = [x for x in sites if x.discrete and x not in scored]

    def placed(element: np.ndarray, value: np.ndarray) -> np.ndarray:
        rows = np.where(element[:, None] == np.arange(count.size), value[:, None], own.ravel())
        return rows.reshape(-1, *count.shape)

    def score(value: np.ndarray) -> np.ndarray:
        evaluate = description.evaluator(best.values | {name: value})
        logs = sum((x.total_log_density(evaluate) for x in scored), np.zeros(len(value)))
        for site in restricting:
            logs = np.where(site.total_log_density(evaluate) > -np.inf, logs, -np.inf)
        return np.where(evaluate.broken | np.isnan(logs), -np.inf, logs)

    def ceiling(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        evaluate = description.evaluator(best.values | {name: Interval.between(1.0 * low, high)})
        return sum((total(x.log_density_bounds(evaluate).high) for x in scored), np.zeros(len(low)))

    own = best.values[name]
    bar = score(own)[0] - LISTED_SLACK
    room = np.clip(limits.CHUNK // sum(x.size for x in sites) // 8, 1, _MAX_STRETCHES)
    # The stretches start just above the best value, each twice as long as the one before.
    element, doubling = np.divmod(np.arange(count.size * _DOUBLINGS), _DOUBLINGS)
    low = best.greatest[name].ravel()[element] + 2**doubling
    stretches = np.stack([element, low, low + 2**doubling - 1], axis=1)
    while len(stretches):
        scores, is_open = [], []
        for element, low, high in np.array_split(stretches.T, 1 + len(stretches) // room, axis=1):
            scores.append(score(placed(element, (low + high) // 2)))
            is_open.append(~(ceiling(placed(element, low), placed(element, high)) < bar))
        middles = np.concatenate(scores)
        if middles.max() >= bar:
            return True
        kept = np.flatnonzero(np.concatenate(is_open) & (stretches[:, 1] < stretches[:, 2]))
        element, low, high = stretches[kept[np.argsort(-middles[kept])[:room]]].T
        middle = (low + high) // 2
        stretches = np.hstack([[element, low, middle], [element, middle + 1, high]]).T
    return False
