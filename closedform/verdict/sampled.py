"""The verdict on draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from closedform.sampling.diagnostics import diagnose
from closedform.sampling.relabel.labels import exchangeable
from closedform.verdict import health
from closedform.verdict.comparison import Comparison
from closedform.verdict.mixtures import ignoring_labels
from closedform.verdict.quantities import Quantity, as_tree
from closedform.verdict.statistics import Finding, detectable_shift, hold, threshold


def judge_draws(result: Comparison) -> Comparison:
    """Fill in the verdict on the draws that `result` holds."""
    axes = exchangeable(result.model)
    aligned = getattr(result.draws, "attrs", {}).get("exchangeable", "{}") != "{}"
    if axes and (result.posterior is not None or not aligned):
        quantities = ignoring_labels(
            result.model, result.quantities, axes, result.posterior, fixed_generator()
        )
        result = replace(result, quantities=quantities)
    tested = [each for each in result.quantities if each.reference is not None]
    result, findings = examine(result, tested)
    if result.verdict:
        return result
    if result.refusal is not None:
        reason = (
            "The chains look healthy, but there is no exact answer to hold them against: "
            f"{result.refusal.reason}."
        )
        return replace(result, verdict="unchecked", reason=reason)
    if failed := failures(findings):
        reason = (
            f"The draws do not follow the exact posterior of {labels_of(failed)}. "
            f"For {failed[0].label}, {failed[0].text}."
        )
        return replace(result, verdict="disagree", reason=reason)
    aside = health.listing([each.name for each in result.quantities if each.needs_labels])
    if not tested:
        reason = (
            f"The chains look healthy, but {aside} can only be tested with the mixture's labels."
        )
        return replace(result, verdict="unchecked", reason=reason)
    reason = f"The draws follow the exact posterior.{sensitivity(result)}"
    if aside:
        reason += f" Not tested, as the mixture's labels may swap: {aside}."
    return replace(result, verdict="agree", reason=reason)


def fixed_generator() -> np.random.Generator:
    # The same draws always get the same verdict.
    return np.random.default_rng(0)


def diagnose_draws(result: Comparison) -> Any:
    tree = as_tree(result.quantities)
    if isinstance(result.draws, xr.DataTree) and "sample_stats" in result.draws.children:
        tree["sample_stats"] = result.draws["sample_stats"].to_dataset()
    # An unchecked Deterministic may rightly be constant, infinite or undefined.
    optional = {variable.name for variable in result.model.deterministics}
    optional -= {each.name for each in result.claims}
    names = [
        each.name
        for each in result.quantities
        if (each.name not in optional or each.reference is not None) and not each.needs_labels
    ]
    return diagnose(tree, names or None)


def examine(result: Comparison, tested: list[Quantity]) -> tuple[Comparison, list[Finding]]:
    """Run the tests and the health checks; the verdict is set only if it is "inconclusive"."""
    free = {variable.name for variable in result.model.free_RVs}
    broken = [each.name for each in result.quantities if each.name in free and _has_nan(each)]
    broken += [each.name for each in tested if each.name not in free and _has_nan(each)]
    if broken:
        reason = f"The draws of {health.listing(broken)} hold NaN, so the sampler failed."
        return replace(result, verdict="inconclusive", reason=reason), []
    generator = fixed_generator()
    findings = [finding for each in tested for finding in hold(each, generator)]
    diagnostics = diagnose_draws(result)
    result = replace(result, diagnostics=diagnostics, findings=findings)
    # A claim cannot say whether chains should have moved: it may be the one at fault.
    trusted = [] if result.claims else findings
    problems = health.frozen(result.quantities, trusted, free) or health.unhealthy(diagnostics)
    if problems:
        reason = (
            f"The draws cannot be trusted: {'; '.join(problems)}. "
            "Sample for longer, or reparametrise the model."
        )
        return replace(result, verdict="inconclusive", reason=reason), findings
    return replace(result, detectable_shift=detectable_shift(findings)), findings


def _has_nan(quantity: Quantity) -> bool:
    return bool(np.isnan(quantity.values).any())


def failures(findings: list[Finding]) -> list[Finding]:
    level = threshold(findings)
    return sorted((each for each in findings if each.p_value < level), key=lambda x: x.p_value)


def labels_of(items: list[Any]) -> str:
    return health.listing([each.label for each in items])


def sensitivity(result: Comparison) -> str:
    if result.detectable_shift is None:
        return ""
    return f" A shift of {result.detectable_shift:.2g} sd would have been seen."
