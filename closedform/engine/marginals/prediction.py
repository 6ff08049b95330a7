"""The distribution of a new draw of a site, at each of a set of points."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from closedform.engine.marginals.table import Tabulated, columns
from closedform.errors import NoClosedForm
from closedform.graph.algebra import align
from closedform.graph.description import Site
from closedform.graph.evaluation import Evaluator
from closedform.graph.law import WeightedLaws


def predict(site: Site, evaluate: Evaluator) -> WeightedLaws:
    """Return the laws of the elements of a new draw, where `evaluate` knows all its parents."""
    if site.mixture:
        label, *components = site.mixture
        return mix(site, probabilities(label, evaluate), [predict(x, evaluate) for x in components])
    laws = site.family.element_laws(*site.arguments(evaluate))
    if laws is None:
        raise NoClosedForm(
            f"the elements of '{site.name}' have no marginal that can be written down"
        )
    return laws


def probabilities(site: Site, evaluate: Evaluator) -> np.ndarray:
    """Return a Categorical site's rows of probabilities."""
    (rows,) = site.arguments(evaluate)
    return rows


def mix(site: Site, weights: np.ndarray, components: list[WeightedLaws]) -> WeightedLaws:
    """Join the laws of a `pm.Mixture`'s components, whose weights run along the last axis."""
    core = (None,) * site.mixture[1].family.value_ndim
    return [
        (weights[..., k, *core] * share, law)
        for k, laws in enumerate(components)
        for share, law in laws
    ]


def categorical(
    chunks: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, ...]
) -> Tabulated:
    """Average rows of probabilities. Each chunk holds some points' weights, and their rows."""
    mean: Any = 0
    for weights, rows in chunks:
        weights = align(weights, len(shape))[..., None]
        mean = mean + np.where(weights > 0, weights * rows, 0).sum(axis=0, keepdims=True)
    count = mean.shape[-1]
    table = columns(np.moveaxis(mean[0], -1, 0), shape)
    return Tabulated(np.arange(count)[:, None], table, shape)
