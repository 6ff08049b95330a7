"""The numbers of a comparison, in a table with one row for each element."""

from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

from closedform.verdict.claims.reading import ElementClaim
from closedform.verdict.quantities import Quantity, as_tree
from closedform.verdict.reference import error_in_sds, unless_refused
from closedform.verdict.statistics import Finding

# ArviZ's default interval, with equal tails.
INTERVAL = 0.89
LEADING = ["mean", "exact_mean", "claim_mean", "sd", "exact_sd", "claim_sd"]
# What only the display needs: the row's variable and its flat position there, whether that is an
# unknown and whether it is discrete, and a number claimed, as it was written.
FOR_DISPLAY = ["variable", "position", "free", "discrete", "claim_text"]


def summarise(
    model: pm.Model,
    quantities: list[Quantity],
    claims: list[ElementClaim],
    findings: list[Finding],
    posterior: Any,
) -> pd.DataFrame:
    """One row per element. `p_value` is the worst test's, times the number of all the tests."""
    parts = [_drawn_rows(quantity) for quantity in quantities]
    keys = [(each.name, index) for each in quantities for index in np.ndindex(each.shape)]
    by_key = {(each.name, each.index): each for each in claims}
    free = {variable.name for variable in model.free_RVs}
    drawn = {each.name for each in quantities}
    for name in dict.fromkeys(each.name for each in claims if each.name not in drawn):
        own = [each for each in by_key.values() if each.name == name]
        rows = pd.DataFrame({"variable": name, "free": name in free}, [x.label for x in own])
        if posterior is not None and (marginal := _marginal(posterior, name)) is not None:
            positions = np.arange(marginal.size).reshape(marginal.shape)
            picked = np.array([positions[each.index] for each in own])
            rows = rows.assign(position=picked, **exact_columns(marginal.take(picked)))
        parts.append(rows)
        keys += [(name, each.index) for each in own]
    table = pd.concat(parts)
    if claims:
        claimed = [by_key[key].claimed if key in by_key else None for key in keys]
        table["claim_mean"] = [np.nan if x is None else float(x.mean()) for x in claimed]
        table["claim_sd"] = [np.nan if x is None else float(x.std()) for x in claimed]
        table["claim_text"] = [None if x is None else getattr(x, "text", "") for x in claimed]
    if findings:
        tests = sum(finding.tests for finding in findings)
        adjusted = {finding.label: min(1.0, tests * finding.p_value) for finding in findings}
        table["p_value"] = [adjusted.get(label, np.nan) for label in table.index]
    return table


def public(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that a user sees, with the means and sds side by side at the front."""
    leading = [column for column in LEADING if column in table]
    return table[leading + [x for x in table if x not in leading and x not in FOR_DISPLAY]]


def exact_rows(posterior: Any, names: list[str]) -> pd.DataFrame:
    """The rows of these variables of an exact posterior, with no draws beside them."""
    parts = []
    for name in names:
        marginal = posterior[name]
        labels = posterior.solved.description.labels(name, marginal.shape)
        own = {
            "variable": name,
            "position": range(len(labels)),
            "free": name in posterior.variables,
        }
        parts.append(pd.DataFrame(own | exact_columns(marginal), labels))
    return pd.concat(parts) if parts else pd.DataFrame(columns=FOR_DISPLAY)


def exact_columns(marginal: Any) -> dict[str, Any]:
    """Each element's mean, sd and interval, with where they come from and how accurate they are."""
    tails = np.reshape([1 - INTERVAL, 1 + INTERVAL], (2, *(1,) * len(marginal.shape))) / 2
    lower, upper = marginal.ppf(tails)
    return {
        "exact_mean": np.ravel(marginal.mean()).astype(float),
        "exact_sd": np.ravel(marginal.std()).astype(float),
        "exact_eti89_lb": np.ravel(lower).astype(float),
        "exact_eti89_ub": np.ravel(upper).astype(float),
        "exact_source": marginal.source,
        "exact_error": error_in_sds(marginal),
        "discrete": bool(marginal.discrete),
    }


def _marginal(posterior: Any, name: str) -> Any:
    return unless_refused(lambda: posterior[name])


def _drawn_rows(quantity: Quantity) -> pd.DataFrame:
    # Constant draws have no R-hat; the verdict says what that means.
    with np.errstate(all="ignore"):
        summary = az.summary(as_tree([quantity]), ci_prob=INTERVAL, ci_kind="eti", round_to="none")
    table = pd.DataFrame(summary.to_numpy(dtype=float), quantity.labels, summary.columns)
    table = table.assign(variable=quantity.name, free=quantity.free, discrete=quantity.discrete)
    table["position"] = range(len(table))
    if quantity.reference is not None:
        table = table.assign(**exact_columns(quantity.reference))
    return table
