"""Quantities of a mixture that do not depend on how its components are labelled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from closedform.verdict.quantities import Quantity, axis_labels, element_labels

EXACT_DRAWS = 40_000


class Sampled:
    """A distribution known through independent draws, whose noise the tests allow for."""

    discrete = False

    def __init__(self, draws: np.ndarray) -> None:
        self.draws = np.sort(draws, axis=0)
        self.sample_size = len(draws)
        self.shape = draws.shape[1:]

    def __getitem__(self, index: Any) -> "Sampled":
        return Sampled(self.draws[(slice(None), *index)])

    def mean(self) -> np.ndarray:
        return self.draws.mean(axis=0)

    def std(self) -> np.ndarray:
        return self.draws.std(axis=0)

    def support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def ppf(self, probability: Any) -> np.ndarray:
        return np.quantile(self.draws, probability, axis=0)

    def cdf(self, points: np.ndarray) -> np.ndarray:
        columns = zip(
            self.draws.reshape(self.sample_size, -1).T,
            points.reshape(len(points), -1).T,
            strict=True,
        )
        counts = [np.searchsorted(draws, at, side="right") for draws, at in columns]
        return np.transpose(counts).reshape(points.shape) / self.sample_size


def ignoring_labels(
    model: pm.Model,
    quantities: list[Quantity],
    axes: Mapping[str, int | None],
    posterior: Any,
    generator: np.random.Generator,
) -> list[Quantity]:
    """Sort the components' values, and set aside whatever else depends on their labels.

    The exact posterior covers every labelling, and a chain rightly keeps to one. Sorted values
    are the same under all of them, and are held against sorted independent exact draws.
    """
    exact = {}
    if posterior is not None:
        exact = posterior.draw(EXACT_DRAWS, random_seed=int(generator.integers(2**32)))["posterior"]

    def in_order(name: str, parts: list[Quantity], positions: list[Any], axis: int) -> Quantity:
        def joined(arrays: list[np.ndarray]) -> np.ndarray:
            return np.sort(np.stack(arrays, 2) if len(parts) > 1 else arrays[0], axis=axis + 2)

        reference = None
        if all(part.name in exact for part in parts):
            reference = Sampled(joined([exact[part.name].values for part in parts])[0])
        values = joined([part.values for part in parts])
        return Quantity(name, element_labels(name, positions), values, False, reference)

    components = {model[name] for name in axes}
    kept = []
    for each in quantities:
        if (axis := axes.get(each.name)) is not None:
            positions = axis_labels(model, each.name, each.shape)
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


def _alike(quantities: list[Quantity]) -> list[list[Quantity]]:
    """Components written as separate scalars, such as mu0 and mu1, share their exact marginal."""
    groups: list[list[Quantity]] = []
    points = np.array([0.2, 0.8])
    for each in quantities:
        if each.reference is None or each.discrete or each.shape:
            continue
        quantiles = each.reference.ppf(points)
        for group in groups:
            if np.allclose(group[0].reference.cdf(quantiles), points, atol=1e-4):
                group.append(each)
                break
        else:
            groups.append([each])
    return [group for group in groups if len(group) > 1]
