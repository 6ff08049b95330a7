"""Averages the probabilities of the discrete inner variables over the outer points."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine.blocks.base import Listed
from closedform.engine.blocks.conditional import Conditional

type Chunks = Iterable[tuple[np.ndarray, Conditional]]

# The outer rule is held against the means of at most this many elements, evenly spaced.
_ELEMENTS_CHECKED = 64
# An element that is all but certain counts as having this relative sd, which rounding cannot upset.
_LEAST_SD = 1e-6


def averaged_list(chunks: Chunks, about: Variable | frozenset[str]) -> Listed:
    """Average `Conditional.listed`, so that its probabilities have no axis of points."""
    chances: Any = 0
    for weights, conditional in chunks:
        evaluate, own = conditional.listed(about)
        chances = chances + np.tensordot(weights, own, 1)
    return Listed(evaluate, chances)


def averaged_tables(
    chunks: Chunks, node: np.ndarray, nodes: int
) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Give each variable's values and probabilities, and the terms for `OuterRule.refine_for`.

    `node` gives the rule's node, one of `nodes`, for each point of the chunks in turn.
    """
    tables: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    all_weights, all_means = [], []
    for weights, conditional in chunks:
        means = []
        for name, (values, chances) in conditional.tables().items():
            before = tables[name][1] if name in tables else 0
            tables[name] = values, before + np.einsum("p,pse->se", weights, chances)
            means.append(np.einsum("pse,se->pe", chances, values.astype(float)))
        every = 1 + sum(x.shape[1] for x in means) // _ELEMENTS_CHECKED
        all_means.append(np.hstack(means)[:, ::every].copy())
        all_weights.append(weights[:, None])
    centres = [(values * chances).sum(axis=0) for values, chances in tables.values()]
    variances = [
        ((values - centre) ** 2 * chances).sum(axis=0)
        for centre, (values, chances) in zip(centres, tables.values(), strict=True)
    ]
    centre, variance = (np.concatenate(x)[::every] for x in (centres, variances))
    sd = np.maximum(np.sqrt(variance), _LEAST_SD * (1 + np.abs(centre)))
    terms = np.zeros((nodes, len(centre)))
    np.add.at(terms, node, np.vstack(all_weights) * (np.vstack(all_means) - centre) / sd)
    return tables, terms
