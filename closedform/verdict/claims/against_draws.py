"""Hold a claim against draws, where there is no exact marginal to mark it by."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from closedform.graph.labels import listing
from closedform.graph.law import Law
from closedform.verdict.claims import slips
from closedform.verdict.claims.numbers import ClaimedMean, mean_text
from closedform.verdict.claims.reading import Claims, ElementClaim
from closedform.verdict.joint_tests import MOST_JOINT_ELEMENTS, Samples, hold_jointly
from closedform.verdict.judgement import Judgement
from closedform.verdict.marginal_tests import hold
from closedform.verdict.quantities import Quantity
from closedform.verdict.reference import MOST_DRAWS
from closedform.verdict.statistics import (
    Finding,
    critical_score,
    detectable_shift,
    effective_size,
    failures,
    fixed_generator,
)

# Exact draws are many and independent, so a right answer need all but never be marked wrong.
EXACT_LEVEL = 1e-6


def hold_claims(
    elements: list[ElementClaim],
    claims: Claims,
    draws: dict[str, np.ndarray],
    source: str,
    level: float,
) -> tuple[Judgement, list[Finding]]:
    """The verdict on claims, from draws with the axes (chain, draw, ...), and its findings.

    `source` says in words what the draws are, and `level` is the chance of a false alarm.
    """
    quantities, findings, errors = {}, [], []
    for each in elements:
        values = draws[each.name][(..., *each.index)]
        if isinstance(each.claimed, Law):
            quantity = Quantity(
                each.name, [each.label], values, each.claimed.discrete, each.claimed
            )
            quantities[each.label] = quantity
            findings += hold(quantity, fixed_generator())
        else:
            finding, error = _hold_mean(each.label, each.claimed, values.astype(float))
            findings.append(finding)
            errors.append(error)
    singly = list(findings)
    for name, joint in claims.joint.items():
        if own := [each for each in elements if each.name == name]:
            findings += hold_dependence(joint, own, draws[name])

    failed = failures(findings, level)
    if not failed:
        reason = f"Your claim for {listing(each.label for each in elements)} fits {source}."
        if errors:
            within = critical_score(findings, level) * max(errors)
            reason += f" Draws can check a mean only to within {within:.1g}."
        elif shift := detectable_shift(findings, level):
            reason += f" An error of less than {shift:.0%} of a standard deviation could pass."
        return Judgement("agree", reason), findings
    worst = next((each for each in failed if each in singly), None)
    if worst is None:
        reason = (
            "Your claim fits each element alone, but not their dependence, such as their "
            f"covariance: against it, {failed[0].text}."
        )
    elif worst.label in quantities:
        reason = _why_wrong(quantities[worst.label], worst, level)
    else:
        reason = worst.text
    return Judgement("disagree", reason), findings


def hold_dependence(joint: Any, elements: list[ElementClaim], values: np.ndarray) -> list[Finding]:
    """Test a vector's draws against draws of the multivariate SciPy distribution claimed for it."""
    # The exact draws come from the fixed generator itself, so these take another.
    generator = fixed_generator().spawn(1)[0]
    claimed = np.reshape(joint.rvs(MOST_DRAWS, random_state=generator), (MOST_DRAWS, -1))
    vectors = values.reshape(*values.shape[:2], -1, claimed.shape[1])
    labels = np.reshape([each.label for each in elements], vectors.shape[2:])
    first = slice(MOST_JOINT_ELEMENTS)
    return [
        finding
        for row, own in enumerate(labels.tolist())
        for finding in hold_jointly(
            Samples(vectors[:, :, row, first], claimed[:, first].astype(float)), own[first]
        )
    ]


def _hold_mean(label: str, claimed: ClaimedMean, values: np.ndarray) -> tuple[Finding, float]:
    """A z-test of the distance that rounding does not explain, and the mean's standard error."""
    opening = f"You claim {claimed} for the posterior mean of {label}, but"
    if not (np.isfinite(values).all() and np.isfinite(claimed.value)):
        return Finding(label, 0.0, f"{opening} draws cannot confirm an infinite mean."), 0.0
    mean, sd = float(values.mean()), float(values.std())
    error = sd / float(np.sqrt(effective_size(values)))
    p_value = 1.0
    if not claimed.fits(mean, sd):
        unexplained = abs(claimed.value - mean) - claimed.half_step(sd)
        p_value = float(2 * special.ndtr(-unexplained / error)) if error else 0.0
    estimate = f"{mean_text(claimed, mean, error)} with a standard error of {error:.1g}"
    return Finding(label, p_value, f"{opening} the draws give {estimate}."), error


def _why_wrong(quantity: Quantity, finding: Finding, level: float) -> str:
    def fits(repaired: Law) -> bool:
        return not failures(hold(replace(quantity, reference=repaired), fixed_generator()), level)

    slip = slips.slip_in_parameters(quantity.reference, fits)
    reason = f"You claim {quantity.reference} for {finding.label}, but for that {finding.text}."
    return f"{reason} {slip}" if slip else reason
