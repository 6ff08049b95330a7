"""Whether chains are healthy enough for a verdict to mean anything."""

import numpy as np

from closedform.graph.labels import listing
from closedform.sampling.diagnostics import (
    MAX_DIVERGENT_SHARE,
    MIN_ESS,
    VERDICT_MAX_R_HAT,
    Diagnostics,
)
from closedform.verdict.quantities import Quantity
from closedform.verdict.statistics import LEVEL, Finding


def unhealthy(diagnostics: Diagnostics) -> list[str]:
    """The diagnostics that are past the verdict's limits, in words."""
    problems = []
    if diagnostics.r_hat > VERDICT_MAX_R_HAT:
        problems.append(f"R-hat is {diagnostics.r_hat:.3g}, above {VERDICT_MAX_R_HAT}")
    for kind, ess in (("bulk", diagnostics.ess_bulk), ("tail", diagnostics.ess_tail)):
        if ess < MIN_ESS:
            problems.append(f"the {kind} ESS is {int(ess)}, below {MIN_ESS}")
    if diagnostics.divergent_share > MAX_DIVERGENT_SHARE:
        problems.append(
            f"{diagnostics.divergent_share:.1%} of the draws diverged, "
            f"more than {MAX_DIVERGENT_SHARE:.0%}"
        )
    return problems


def copied(quantities: list[Quantity]) -> list[str]:
    """Say if two moving chains hold the same draws, which R-hat would take for agreement."""
    chains = zip(*(each.values for each in quantities if each.free), strict=True)
    moving = [chain for chain in chains if any(np.any(x != x[:1]) for x in chain)]
    distinct = {b"".join(x.tobytes() for x in chain) for chain in moving}
    # A discrete unknown that rarely moves can give two equal chains by chance.
    is_continuous = any(each.free and not each.discrete for each in quantities)
    if is_continuous and len(distinct) < len(moving):
        return ["some chains are copies of each other, as when they share a seed"]
    return []


def frozen(quantities: list[Quantity], findings: list[Finding]) -> list[str]:
    """Say which chains never moved, where they should have.

    Frozen chains can have a perfect ESS and no R-hat. With a reference, resting counts only where
    it is implausible, since a rare state may rightly never appear.
    """
    labels = [each.label for each in findings if each.chance_of_resting < LEVEL / len(findings)]
    unknown = [x for x in quantities if x.free and not x.needs_labels and x.reference is None]
    # For each variable, whether each chain (row) keeps each element (column) at its first value.
    resting = {
        each.name: np.all(each.values == each.values[:, :1], axis=1).reshape(len(each.values), -1)
        for each in unknown
    }
    nothing_moves = not findings and all(chains.all() for chains in resting.values())
    for each in unknown:
        chains = resting[each.name]
        starts = each.values[:, 0].reshape(chains.shape)
        resting_apart = chains.all(axis=0) & np.any(starts != starts[0], axis=0)
        continuous_rests = not each.discrete and chains.all(axis=1).any()
        if nothing_moves or resting_apart.any() or continuous_rests:
            labels.append(each.name)
    return [f"chains are frozen: they never move in {listing(labels)}"] if labels else []
