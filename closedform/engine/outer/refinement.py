"""Holds an outer rule against the sums that make an inner unknown's marginal.

The rule was fitted to the outer unknowns, so its nodes may be too few for another marginal.
"""

from typing import Any

import numpy as np

from closedform.engine.marginals.mixture import Mixture
from closedform.engine.outer.rule import OuterRule

# A CDF may be this many times less accurate than a mean or an sd.
_CDF_ALLOWANCE = 10


def refine_for_mixture(rule: OuterRule, node: np.ndarray, mixture: Mixture) -> bool:
    """Mark the moments that do not converge, and tell whether the rule added nodes for the rest.

    `node` gives the rule's node for each outer point.
    """

    def by_node(component: Any, values: np.ndarray) -> np.ndarray:
        terms = component.weighted(values)
        sums = np.zeros((len(rule.nodes), terms.shape[1]))
        np.add.at(sums, node[component.points], terms)
        return sums

    mean, variance = mixture.raw_moments
    heaviest = max(mixture.components, key=lambda x: x.weights.max())
    centre = heaviest.select([heaviest.weights.max(axis=1).argmax()]).law("median")
    distance = first = second = below = np.zeros(1)
    for component in mixture.components:
        own_mean, own_variance = component.moments
        own_sd = np.sqrt(np.where(own_variance < np.inf, own_variance, 0))
        distance = distance + by_node(component, np.abs(own_mean - centre) + own_sd)
        first = first + by_node(component, own_mean - centre)
        second = second + by_node(component, own_variance + (own_mean - mean) ** 2)
        below = below + by_node(component, component.law("cdf", centre) * (variance != 0))
    # The mean's unit is a typical distance from the centre. The variance counts half in the sd.
    unit = distance.sum(axis=0)
    scaled = np.broadcast_arrays(distance / unit, first / unit, second / (2 * variance), below)
    exist, refined = refine_for_terms(rule, scaled)
    mixture.unsettled = ~exist
    return refined


def refine_for_terms(rule: OuterRule, scaled: Any) -> tuple[np.ndarray, bool]:
    """Tell which means and variances converge, and whether the rule added nodes for them.

    `scaled` holds each node's terms in the mean distance, the mean, the variance and a CDF.
    """
    distance, first, second, below = np.nan_to_num(scaled, nan=0, posinf=0, neginf=0)
    has_mean, has_variance = rule.converges(distance), rule.converges(second)
    terms = [first[:, has_mean], second[:, has_variance], below / _CDF_ALLOWANCE]
    return np.array([has_mean, has_variance]), rule.refine_for(np.hstack(terms))
