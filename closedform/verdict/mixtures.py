"""Quantities of a mixture that do not depend on how its components are labelled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from closedform.graph.labels import element_labels
from closedform.verdict.quantities import Quantity, model_axes
from closedform.verdict.reference import Reference, error_in_sds

# Exchangeable components have one marginal, so their CDFs are compared at these quantiles.
PROBABILITIES = np.array([0.2, 0.5, 0.8])
# They may differ by the interpolation in a numerical CDF, and by so many times its stated error.
INTERPOLATION_ERROR, ERROR_MARGIN = 5e-3, 5


def ignoring_labels(
    model: pm.Model,
    quantities: list[Quantity],
    axes: Mapping[str, int | None],
    reference: Reference,
) -> list[Quantity]:
    """Sort the components' values, and set aside whatever else depends on their labels.

    The exact posterior covers every labelling, and a chain rightly keeps to one. Sorted values
    are the same under all of them, and are held against sorted independent exact draws. `axes`
    is what `exchangeable` returns. The sampler relies on that too, so where the exact marginals
    contradict it, the quantities are left as they are.
    """
    if not all(_is_symmetric(each, axes.get(each.name)) for each in quantities):
        return quantities

    def in_order(name: str, parts: list[Quantity], positions: list[Any], axis: int) -> Quantity:
        def joined(arrays: list[np.ndarray]) -> np.ndarray:
            return np.sort(np.stack(arrays, 2) if len(parts) > 1 else arrays[0], axis=axis + 2)

        values = joined([part.values for part in parts])
        result = Quantity(name, element_labels(name, positions), values, False, free=parts[0].free)
        if not reference.draws:
            return result
        exact = joined([reference.draws[part.name][None] for part in parts])[0]
        return replace(result, reference=reference.empirical(exact), exact_draws=exact)

    components = {model[name] for name in axes}
    kept = []
    for each in quantities:
        if (axis := axes.get(each.name)) is not None:
            positions = model_axes(model, each.name, each.shape)
            positions[axis] = range(each.shape[axis])
            kept.append(in_order(f"sorted {each.name}", [each], positions, axis % len(each.shape)))
        elif components.isdisjoint(ancestors([model[each.name]])):
            kept.append(each)
        else:
            kept.append(replace(each, reference=None, needs_labels=True))
    apart = [each for each in quantities if each.name in axes and axes[each.name] is None]
    for parts in _alike(apart):
        name = f"sorted({', '.join(part.name for part in parts)})"
        kept.append(in_order(name, parts, [range(len(parts))], 0))
    return kept


def _is_symmetric(quantity: Quantity, axis: int | None) -> bool:
    """False if the exact marginals differ along the axis that should run over the components."""
    if axis is None or quantity.reference is None:
        return True
    centres = np.broadcast_to(quantity.reference.mean(), quantity.shape)
    first = np.nan_to_num(centres.take([0], axis), posinf=0, neginf=0)
    below = quantity.reference.cdf(np.broadcast_to(first, quantity.shape))
    return bool(np.ptp(below, axis=axis).max() <= _tolerance(quantity))


def _tolerance(quantity: Quantity) -> float:
    return INTERPOLATION_ERROR + ERROR_MARGIN * error_in_sds(quantity.reference)


def _alike(quantities: list[Quantity]) -> list[list[Quantity]]:
    """Group components that are written as separate scalars, such as mu0 and mu1.

    Variables that swap with each other have one marginal, so they always share a group. Others
    may join it by chance, which does no harm: its sorted values still ignore the labels.
    """
    groups: list[list[Quantity]] = []
    for each in quantities:
        if each.reference is None or each.discrete or each.shape:
            continue
        quantiles = each.reference.ppf(PROBABILITIES)
        own = each.reference.cdf(quantiles)
        for group in groups:
            gap = np.abs(group[0].reference.cdf(quantiles) - own).max()
            if gap <= _tolerance(each) and group[0].free == each.free:
                group.append(each)
                break
        else:
            groups.append([each])
    return [group for group in groups if len(group) > 1]
