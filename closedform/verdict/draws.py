"""The verdict on a sampler's draws."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr
from scipy.stats import rankdata

from closedform.graph.labels import listing
from closedform.sampling.diagnostics import diagnose
from closedform.sampling.relabel.labels import exchangeable
from closedform.verdict import health
from closedform.verdict.comparison import Comparison
from closedform.verdict.joint_tests import (
    MOST_JOINT_ELEMENTS,
    ROUNDING,
    TOGETHER,
    Samples,
    hold_jointly,
    hold_statistic,
)
from closedform.verdict.judgement import Judgement
from closedform.verdict.marginal_tests import hold
from closedform.verdict.mixtures import ignoring_labels
from closedform.verdict.quantities import Quantity, as_tree
from closedform.verdict.reference import Reference, unless_refused
from closedform.verdict.statistics import Finding, detectable_shift, failures, fixed_generator

# The log density is worked out for about this many numbers in each set of draws, but at no fewer
# points than a test needs to notice a gross fault.
DENSITY_BUDGET, FEWEST_POINTS = 2_000_000, 50
# Where a larger share of exact draws has no finite density, rounding at a bound would decide.
MOST_UNDEFINED = 0.001
# A Deterministic is worked out again at this many draws. It is wrong if more than this share of
# them are this many sds out, beyond what the rounding of the unknowns would cause.
RECOMPUTED, MOST_MISMATCHED, MISMATCH = 200, 0.05, 0.25
NOT_APPROVAL = "This checks the computation, not whether the model suits the data."


def judge_draws(result: Comparison, reference: Reference) -> Comparison:
    """Fill in the verdict on the draws that `result` holds, with their diagnostics."""
    raw = result.quantities
    axes = exchangeable(result.model)
    notes = result.draws.attrs
    aligned = notes.get("exchangeable", "{}") != "{}"
    if axes and (result.posterior is not None or not aligned):
        result = replace(result, quantities=ignoring_labels(result.model, raw, axes, reference))
    claimed = {claim.name for claim in result.claims}
    # Any other Deterministic may rightly be constant, infinite or undefined.
    examined = [
        x for x in result.quantities if x.free or x.reference is not None or x.name in claimed
    ]
    if broken := [each.name for each in examined if np.isnan(each.values).any()]:
        reason = f"The draws of {listing(broken)} hold NaN, so the sampler failed."
        return replace(result, on_draws=Judgement("inconclusive", reason))

    tested = [each for each in examined if each.reference is not None]
    singly = [finding for each in tested for finding in hold(each, fixed_generator())]
    diagnostics = _diagnose(result, [each.name for each in examined if not each.needs_labels])
    result = replace(result, diagnostics=diagnostics, findings=singly)
    problems = health.frozen(result.quantities, singly) or health.unhealthy(diagnostics)
    problems += health.copied(raw)
    # With an exact answer the tests settle the sampler's own doubts; without one, they stand.
    # They say more than the diagnostics do, for instance that there are several peaks.
    if notes.get("problems") and (problems or result.posterior is None):
        problems = [notes["problems"]]
    if problems:
        reason = (
            f"The draws cannot be trusted: {'; '.join(problems)}. "
            "Sample for longer, or reparametrise the model."
        )
        return replace(result, on_draws=Judgement("inconclusive", reason))
    if result.posterior is None:
        return replace(result, on_draws=Judgement("unchecked", _why_unchecked(result)))

    jointly = _hold_unknowns_jointly(result.quantities, reference)
    jointly += _hold_log_density([each for each in raw if each.free], reference)
    jointly += _hold_deterministics(raw, [each.name for each in tested], reference)
    findings = singly + jointly
    result = replace(result, findings=findings, detectable_shift=detectable_shift(findings))
    judgement = _conclude(result, singly, bool(reference.draws))
    if judgement.verdict != "agree" and notes.get("problems"):
        doubts = f"The sampler had doubts of its own: {notes['problems']}."
        judgement = replace(judgement, reason=f"{judgement.reason} {doubts}")
    return replace(result, on_draws=judgement)


def _sensitivity(shift: float | None) -> str:
    if shift is None:
        return ""
    return (
        f" Had they been too high or too low by {shift:.0%} of a standard deviation, the tests "
        "would have noticed."
    )


def _diagnose(result: Comparison, names: list[str]) -> Any:
    tree = as_tree(result.quantities)
    if isinstance(result.draws, xr.DataTree) and "sample_stats" in result.draws.children:
        tree["sample_stats"] = result.draws["sample_stats"].to_dataset()
    return diagnose(tree, names or None)


def _why_unchecked(result: Comparison) -> str:
    if result.refusal is None:
        return "The chains look healthy. No exact answer was asked for to check them against."
    return (
        "The chains look healthy. There is no exact answer to check them against, which is common "
        "and no fault of the model."
    )


def _conclude(result: Comparison, singly: list[Finding], jointly_tested: bool) -> Judgement:
    """Turn the findings into a verdict, which names the plainest fault or what went untested.

    `singly` holds the findings about one element each, which are named before any joint one.
    """
    failed = failures(result.findings)
    if alone := [each for each in failed if each in singly]:
        return Judgement(
            "disagree",
            f"The draws do not follow the exact posterior of {listing(x.label for x in alone)}. "
            f"For {alone[0].label}, {alone[0].text}.",
        )
    if failed:
        # A pair of names tells a reader more than a fault of all the unknowns together.
        clearest = min(failed, key=lambda each: each.label == TOGETHER)
        return Judgement(
            "disagree", f"The draws do not follow the exact posterior: {clearest.text}."
        )
    untested = [each for each in result.quantities if each.reference is None]
    if not result.findings and len(untested) == len(result.quantities):
        names = listing(each.name for each in untested)
        return Judgement("unchecked", f"The chains look healthy, but {names} cannot be tested.")
    reason = f"The draws follow the exact posterior.{_sensitivity(result.detectable_shift)}"
    if swapping := [each.name for each in untested if each.needs_labels]:
        reason += f" Not tested, as the mixture's labels may swap: {listing(swapping)}."
    if inexact := [each.name for each in untested if not each.needs_labels]:
        reason += f" Not tested, for want of an exact form: {listing(inexact)}."
    if not jointly_tested:
        reason += " How the unknowns depend on each other was not tested."
    return Judgement("agree", f"{reason} {NOT_APPROVAL}")


def _hold_unknowns_jointly(quantities: list[Quantity], reference: Reference) -> list[Finding]:
    """The joint tests on the unknowns, of which each gives its first elements if they are many."""
    unknowns = [each for each in quantities if each.free and not each.needs_labels]
    if not unknowns or not reference.draws:
        return []
    sizes = np.array([len(each.labels) for each in unknowns])
    limits = np.arange(1, MOST_JOINT_ELEMENTS + 1)
    fitting = np.minimum(sizes, limits[:, None]).sum(axis=1) <= MOST_JOINT_ELEMENTS
    most = max(fitting.sum(), 1)
    drawn, exact, labels = [], [], []
    for each in unknowns:
        own = reference.draws[each.name] if each.exact_draws is None else each.exact_draws
        drawn.append(each.values.reshape(*each.values.shape[:2], -1)[..., :most])
        exact.append(own.reshape(len(own), -1)[:, :most])
        labels += each.labels[:most]
    # The joint tests allow for the rounding of the least precise draws.
    narrow = any(x.dtype == np.float32 for x in drawn)
    with np.errstate(over="ignore"):
        joined = np.dstack(drawn).astype(np.float32 if narrow else float)
    return hold_jointly(Samples(joined, np.hstack(exact).astype(float)), labels)


def _hold_log_density(unknowns: list[Quantity], reference: Reference) -> list[Finding]:
    """Test the joint log density of the draws, which dependence of any order affects.

    Shuffling dependent variables apart always lowers its mean, by the sum of two Kullback-Leibler
    divergences, even where every pair of them is independent, as under an XOR.
    """
    if sum(len(each.labels) for each in unknowns) < 2 or not reference.draws:
        return []
    affordable = max(DENSITY_BUDGET // reference.density_cost, FEWEST_POINTS)
    chains, length = unknowns[0].values.shape[:2]
    # ArviZ needs a few draws in each chain for an ESS.
    step = max(min(chains * length // affordable, length // 8), 1)
    exact = {name: reference.draws[name][:affordable] for name in reference.posterior.variables}
    kept = chains * len(range(0, length, step))
    # An unknown of no elements is not among the quantities.
    drawn = {name: np.zeros((kept, *values.shape[1:])) for name, values in exact.items()}
    for each in unknowns:
        values = each.values[:, ::step].reshape(kept, *each.shape)
        with np.errstate(invalid="ignore"):
            drawn[each.name] = values.astype(exact[each.name].dtype)
    densities = unless_refused(lambda: [reference.log_density(x) for x in (drawn, exact)])
    if densities is None or np.mean(~np.isfinite(densities[1])) > MOST_UNDEFINED:
        return []
    at_drawn, at_exact = (np.nan_to_num(x, nan=-1e300, neginf=-1e300) for x in densities)
    # Ranks give the direction even where a discrete model's densities are mostly tied.
    ranks = rankdata(np.concatenate([at_drawn, at_exact]).round(6))
    how = "less" if ranks[: len(at_drawn)].mean() < ranks.mean() else "more"
    text = f"the draws combine the values in ways that are {how} probable than they should be"
    return [hold_statistic(Samples(at_drawn.reshape(chains, -1), at_exact), TOGETHER, text)]


def _hold_deterministics(
    quantities: list[Quantity], tested: list[str], reference: Reference
) -> list[Finding]:
    """A finding for each tested Deterministic that is not what the same draw's unknowns give."""
    step = max(prod(quantities[0].values.shape[:2]) // RECOMPUTED, 1)
    drawn = {x.name: np.concatenate(x.values[:, ::step]) for x in quantities}
    unknowns = {x.name: drawn[x.name] for x in quantities if x.free}
    # A difference of two large numbers magnifies their rounding, which this shows.
    nudged, rng = dict(unknowns), fixed_generator()
    for name, x in unknowns.items():
        if x.dtype.kind == "f":
            nudged[name] = np.nextafter(x, rng.choice([-np.inf, np.inf], x.shape).astype(x.dtype))
    findings = []
    for name in (x.name for x in quantities if not x.free and x.name in tested):
        right = unless_refused(partial(reference.deterministic, name, unknowns))
        if right is None:
            continue
        moved = unless_refused(partial(reference.deterministic, name, nudged))
        with np.errstate(all="ignore"):
            allowed = MISMATCH * right.std(axis=0) + ROUNDING * (1 + np.abs(right))
            if moved is not None:
                allowed += np.quantile(np.nan_to_num(np.abs(moved - right)), 1 - MOST_MISMATCHED, 0)
            shares = (np.abs(drawn[name] - right) > allowed).mean(axis=0)
        if np.any(shares > MOST_MISMATCHED):
            text = f"{name} is not what the unknowns of the same draw give"
            findings.append(Finding(name, 0.0, text))
    return findings
