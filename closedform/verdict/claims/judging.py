"""The verdict on a claim."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, islice
from typing import Any

import numpy as np
from pytensor.tensor.random.basic import DirichletRV
from scipy import stats

import closedform as cf
from closedform.verdict import health
from closedform.verdict.claims import marking, slips
from closedform.verdict.claims.reading import Claimed, Claims, ElementClaim
from closedform.verdict.comparison import Comparison
from closedform.verdict.quantities import Quantity
from closedform.verdict.sampled import examine, failures, fixed_generator, labels_of, sensitivity
from closedform.verdict.statistics import hold

MOST_PAIRS = 200


def mark_claims(
    result: Comparison, elements: list[ElementClaim], claims: Claims, marginal: Callable[[str], Any]
) -> Comparison:
    """Fill in the verdict on claims about variables whose exact marginals are known."""
    posterior = result.posterior
    tolerance = marking.CLOSED_FORM_TOLERANCE
    if posterior.error:
        tolerance = max(marking.NUMERICAL_TOLERANCE, 10 * posterior.error)
    exact = [each.pick(marginal(each.name)) for each in elements]
    marks = [
        marking.mark(each.claimed, truth, tolerance)
        for each, truth in zip(elements, exact, strict=True)
    ]
    wrong = [i for i, mark in enumerate(marks) if not mark.right]
    if wrong:
        worst = max(wrong, key=lambda i: marks[i].distance)
        claim, truth = elements[worst], exact[worst]
        operation = result.model[claim.name].owner.op
        categories = marginal(claim.name).shape[-1] if isinstance(operation, DirichletRV) else 2
        slip = slips.diagnose_claim(claim.claimed, truth, _prior(posterior, claim), categories)
        reason = f"You claim {claim.claimed} for {claim.label}, but it is {_named(truth)}. {slip}"
        if len(wrong) > 1:
            reason += f" Also wrong: {labels_of([elements[i] for i in wrong if i != worst])}."
        return replace(result, verdict="disagree", reason=reason)
    for name, covariance in claims.covariances.items():
        if marginal(name) is not None and (fault := _covariance_fault(covariance, marginal(name))):
            reason = f"Your claim for {name} has the right means and variances, but {fault}."
            return replace(result, verdict="disagree", reason=reason)
    names = health.listing(list(dict.fromkeys(each.name for each in elements)))
    reason = f"Your claim for {names} is the exact posterior"
    if rounded := [i for i, mark in enumerate(marks) if mark.rounded]:
        first = rounded[0]
        reason += f", rounded: with more digits, {elements[first].label} is {_named(exact[first])}"
    elif posterior.error:
        reason += f", to within {tolerance:.1g} in every probability"
    return replace(result, verdict="agree", reason=f"{reason}.")


def hold_claims(result: Comparison, elements: list[ElementClaim], claims: Claims) -> Comparison:
    """Fill in the verdict on claims that can only be held against draws."""
    drawn = {quantity.name: quantity for quantity in result.quantities}
    tested = {}
    for each in elements:
        if each.name not in drawn:
            raise ValueError(f"The draws lack {each.name!r}, which the claim is about.")
        values = drawn[each.name].values[(..., *each.index)]
        claimed = each.claimed
        tested[each.label] = Quantity(each.name, [each.label], values, claimed.discrete, claimed)
    sums = [
        quantity
        for name in claims.covariances
        for quantity in _pair_sums(drawn[name], [e for e in elements if e.name == name], claims)
    ]
    result, findings = examine(result, [*tested.values(), *sums])
    if result.verdict:
        return result
    failed = failures(findings)
    if not failed:
        reason = (
            f"Your claim for {labels_of(elements)} fits the draws; there is no exact answer to "
            f"hold it against.{sensitivity(result)}"
        )
        return replace(result, verdict="agree", reason=reason)
    worst = next((each for each in failed if each.label in tested), None)
    if worst is None:
        reason = f"Your claimed covariance does not fit the draws of {labels_of(failed)}."
        return replace(result, verdict="disagree", reason=reason)
    quantity = tested[worst.label]

    def fits(repaired: Claimed) -> bool:
        return not failures(hold(replace(quantity, reference=repaired), fixed_generator()))

    slip = slips.slip_in_parameters(quantity.reference, fits)
    reason = f"You claim {quantity.reference} for {worst.label}, but for that {worst.text}."
    return replace(result, verdict="disagree", reason=f"{reason} {slip}" if slip else reason)


def _named(marginal: Any) -> str:
    """A marginal's description, to stand inside a sentence."""
    return re.sub("^A ", "a ", str(marginal))


def _prior(posterior: Any, claim: ElementClaim) -> Any:
    try:
        marginal = posterior.prior()[claim.name]
    except (KeyError, cf.NoClosedForm):
        return None
    return claim.pick(marginal) if marginal.exact else None


def _covariance_fault(claimed: np.ndarray, marginal: Any) -> str | None:
    """Describe the worst entry of a claimed covariance matrix, unless all are right or rounded."""
    if marginal.covariance is None:
        return "the posterior is not a multivariate normal"
    exact = np.reshape(marginal.cov(), claimed.shape)
    scale = np.sqrt(np.outer(np.diag(exact), np.diag(exact)))
    errors = np.abs(claimed - exact) / np.where(scale > 0, scale, 1)
    np.fill_diagonal(errors, 0)
    for i, j in np.argwhere(errors > 1e-6):
        if errors[i, j] > 2 * marking.ROUNDING_TOLERANCE or not marking.rounds(
            claimed[i, j], exact[i, j]
        ):
            return f"the covariance [{i}, {j}] should be {exact[i, j]:.6g}, not {claimed[i, j]:.6g}"
    return None


def _pair_sums(drawn: Quantity, elements: list[ElementClaim], claims: Claims) -> list[Quantity]:
    """Sums of two standardised elements, whose variances show the claimed correlations."""
    if not elements:
        return []
    covariance = claims.covariances[drawn.name]
    scale = np.sqrt(np.diag(covariance))
    standard = [
        (drawn.values[(..., *each.index)] - each.claimed.mean()) / sd
        for each, sd in zip(elements, scale, strict=True)
    ]
    sums = []
    for i, j in islice(combinations(range(len(scale)), 2), MOST_PAIRS):
        variance = 2 + 2 * covariance[i, j] / (scale[i] * scale[j])
        claimed = Claimed(stats.norm, {"loc": 0, "scale": np.sqrt(max(variance, 1e-12))})
        label = f"{elements[i].label} with {elements[j].label}"
        sums.append(Quantity(drawn.name, [label], standard[i] + standard[j], False, claimed))
    return sums
