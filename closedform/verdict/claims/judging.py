"""The verdict on a claim: against the exact marginals where they are known, else against draws."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from closedform.graph.labels import listing
from closedform.graph.law import Law
from closedform.sampling.relabel.labels import exchangeable
from closedform.verdict.claims import marking, numbers, slips
from closedform.verdict.claims.against_draws import EXACT_LEVEL, hold_claims, hold_dependence
from closedform.verdict.claims.numbers import ClaimedMean
from closedform.verdict.claims.reading import Claims, ElementClaim
from closedform.verdict.digits import rounded
from closedform.verdict.judgement import Judgement
from closedform.verdict.quantities import Quantity
from closedform.verdict.reference import Reference, unless_refused
from closedform.verdict.statistics import LEVEL, Finding, failures

# Exact draws are laid out as so many chains, as the tests expect of a sampler's.
CHAINS = 4


def judge_claims(
    claims: Claims, reference: Reference, sampled: list[Quantity], on_draws: Judgement | None
) -> tuple[Judgement, list[Finding]]:
    """The verdict on the claims, and the findings of any tests against the sampler's draws.

    `sampled` holds those draws and `on_draws` their own verdict, if there are any.
    """
    direct = [each for each in claims.elements if reference.marginal(each.name) is not None]
    rest = [each for each in claims.elements if reference.marginal(each.name) is None]
    judgements = []
    findings: list[Finding] = []
    if direct:
        judgements.append(_mark(direct, claims, reference))
    if rest and reference.draws:
        draws = {each.name: _as_chains(reference.draws[each.name]) for each in rest}
        source = "independent draws of the exact posterior"
        judgements.append(hold_claims(rest, claims, draws, source, EXACT_LEVEL)[0])
    elif rest:
        draws = {each.name: each.values for each in sampled}
        if missing := [each.name for each in rest if each.name not in draws]:
            raise ValueError(f"The draws lack {missing[0]!r}, which the claim is about.")
        assert on_draws is not None
        if on_draws.verdict in ("inconclusive", "disagree"):
            judgements.append(replace(on_draws, verdict="inconclusive"))
        else:
            source = "the sampler's draws, with no exact answer to hold it against"
            judgement, findings = hold_claims(rest, claims, draws, source, LEVEL)
            judgements.append(judgement)
    for verdict in ("disagree", "inconclusive"):
        if found := [each for each in judgements if each.verdict == verdict]:
            return found[0], findings
    return Judgement("agree", " ".join(each.reason for each in judgements)), findings


def _as_chains(values: np.ndarray) -> np.ndarray:
    return values[: len(values) // CHAINS * CHAINS].reshape(CHAINS, -1, *values.shape[1:])


def _mark(elements: list[ElementClaim], claims: Claims, reference: Reference) -> Judgement:
    """The verdict on claims about variables whose exact marginals are known."""
    exact = [each.pick(reference.marginal(each.name)) for each in elements]
    marks = [marking.mark(each.claimed, truth) for each, truth in zip(elements, exact, strict=True)]
    if wrong := [i for i, mark in enumerate(marks) if not mark.right]:
        worst = max(wrong, key=lambda i: marks[i].distance)
        reason = _why_wrong(elements[worst], exact[worst], reference)
        if (name := elements[worst].name) in exchangeable(reference.model):
            reason += (
                f" The mixture's labels can swap, so the posterior of {name} averages over all the "
                "components. To claim one of them, make it a Deterministic, such as the smallest."
            )
        if len(wrong) > 1:
            reason += f" Also wrong: {listing(elements[i].label for i in wrong if i != worst)}."
        return Judgement("disagree", reason)
    for name, joint in claims.joint.items():
        own = [each for each in elements if each.name == name]
        if own and (fault := _dependence_fault(joint, own, reference)):
            reason = f"Your claim for {name} is right for each element alone, but {fault}."
            return Judgement("disagree", reason)

    sentences = []
    if whole := [i for i, each in enumerate(elements) if not each.is_number]:
        names = listing(dict.fromkeys(elements[i].name for i in whole))
        sentence = f"Your claim for {names} is the exact posterior"
        if shortened := [i for i in whole if marks[i].rounded]:
            label, truth = elements[shortened[0]].label, exact[shortened[0]]
            sentence += f", rounded: with more digits, {label} is {_named(truth)}"
        elif numerical := [marking.tolerance(exact[i]) for i in whole if exact[i].error]:
            sentence += f", to within {max(numerical):.1g} in every probability tried"
        sentences.append(f"{sentence}.")
    if means := [i for i, each in enumerate(elements) if each.is_number]:
        names = listing(dict.fromkeys(elements[i].name for i in means))
        sentence = f"Your number for {names} is the posterior mean, to the digits given"
        errors = [(numbers.accuracy(exact[i])[1], i) for i in means if exact[i].error]
        if unsure := [error for error, i in errors if error > elements[i].claimed.step / 2]:
            sentence += f" or to within {max(unsure):.1g}, the limit of the numerical integration"
        sentences.append(f"{sentence}.")
    return Judgement("agree", " ".join(sentences))


def _why_wrong(claim: ElementClaim, truth: Any, reference: Reference) -> str:
    """Say what is right instead of a claim, and name the slip behind it if it is a known one."""
    prior, claimed = _prior(reference.posterior, claim), claim.claimed
    if isinstance(claimed, Law):
        marginal = reference.marginal(claim.name)
        is_dirichlet = type(reference.model[claim.name].owner.op).__name__ == "DirichletRV"
        slip = slips.diagnose_claim(
            claimed, truth, prior, marginal.shape[-1] if is_dirichlet else 2
        )
        return f"You claim {claimed} for {claim.label}, but it is {_named(truth)}. {slip}"
    assert isinstance(claimed, ClaimedMean)
    opening = f"You claim {claimed} for the posterior mean of {claim.label}"
    mean = float(truth.mean())
    if not np.isfinite(mean):
        how = "undefined" if np.isnan(mean) else "infinite"
        return f"{opening}, but that is {how}: the posterior's tails are too heavy."
    shown = numbers.mean_text(claimed, mean, truth.error * numbers.accuracy(truth)[0])
    slip = numbers.diagnose_number(claimed, truth, prior)
    return f"{opening}, but it is {shown}. {slip}".rstrip()


def _named(marginal: Any) -> str:
    """A marginal's description, to stand inside a sentence."""
    if marginal.family is not None or marginal.discrete:
        return re.sub("^A ", "a ", str(marginal))
    spread = numbers.accuracy(marginal)[0]
    mean, sd = (
        rounded(float(x), spread or None, marginal.error * spread)
        for x in (marginal.mean(), marginal.std())
    )
    return f"a distribution with mean {mean} and sd {sd}"


def _prior(posterior: Any, claim: ElementClaim) -> Any:
    """The element's prior, if it is exact."""
    prior = unless_refused(posterior.prior)
    if prior is None or claim.name not in prior:
        return None
    marginal = unless_refused(lambda: prior[claim.name])
    return claim.pick(marginal) if marginal is not None and marginal.exact else None


def _dependence_fault(joint: Any, elements: list[ElementClaim], reference: Reference) -> str | None:
    """What is wrong with how a claimed vector's elements go together, if anything is."""
    name = elements[0].name
    marginal = reference.marginal(name)
    if marginal.family == "Dirichlet" and hasattr(joint, "alpha"):
        # Its marginals determine a Dirichlet.
        return None
    if compared := unless_refused(lambda: [marking.covariance_fault(joint, marginal)]):
        return compared[0]
    if name not in reference.draws:
        return None
    findings = hold_dependence(joint, elements, _as_chains(reference.draws[name]))
    if failures(findings, EXACT_LEVEL):
        return "in the exact posterior the elements depend on each other in another way"
    return None
