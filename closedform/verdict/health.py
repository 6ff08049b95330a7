"""Whether chains are healthy enough for a verdict to mean anything."""

from typing import Any

import numpy as np

from closedform.verdict.quantities import Quantity
from closedform.verdict.statistics import LEVEL, Finding

LARGEST_R_HAT = 1.05
SMALLEST_ESS = 100
LARGEST_DIVERGENT_SHARE = 0.05


def unhealthy(diagnostics: Any) -> list[str]:
    """The diagnostics that are past the verdict's limits, in words."""
    problems = []
    if diagnostics.r_hat > LARGEST_R_HAT:
        problems.append(f"R-hat is {diagnostics.r_hat:.3g}, above {LARGEST_R_HAT}")
    for kind, ess in (("bulk", diagnostics.ess_bulk), ("tail", diagnostics.ess_tail)):
        if ess < SMALLEST_ESS:
            problems.append(f"the {kind} ESS is {int(ess)}, below {SMALLEST_ESS}")
    if diagnostics.divergent_share > LARGEST_DIVERGENT_SHARE:
        problems.append(
            f"{diagnostics.divergent_share:.1%} of the draws diverged, "
            f"more than {LARGEST_DIVERGENT_SHARE:.0%}"
        )
    return problems


def frozen(quantities: list[Quantity], findings: list[Finding], free: set[str]) -> list[str]:
    """Say which chains never moved, where they should have.

    Frozen chains can have a perfect ESS and no R-hat. With a reference, resting counts only where
    it is implausible, since a rare state may rightly never appear.
    """
    labels = [finding.label for finding in findings if finding.stillness < LEVEL / len(findings)]
    judged = [each for each in quantities if each.name in free and not each.needs_labels]
    unknown = [each for each in judged if each.reference is None]
    resting = {
        each.name: np.all(each.values == each.values[:, :1], axis=1).reshape(len(each.values), -1)
        for each in unknown
    }
    nothing_moves = not findings and all(chains.all() for chains in resting.values())
    for each in unknown:
        chains = resting[each.name]
        starts = each.values[:, 0].reshape(chains.shape)
        apart = chains.all(axis=0) & np.any(starts != starts[0], axis=0)
        if nothing_moves or apart.any() or (not each.discrete and chains.all(axis=1).any()):
            labels.append(each.name)
    return [f"chains are frozen: they never move in {listing(labels)}"] if labels else []


def listing(labels: list[str], most: int = 3) -> str:
    """The first few labels, and how many are left out."""
    more = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(labels[:most]) + more
