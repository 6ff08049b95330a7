"""The table of a comparison: in full, and cut and rounded for display."""

import warnings
from typing import Any

import arviz as az
import numpy as np
import pandas as pd

from closedform.verdict.claims.reading import ElementClaim
from closedform.verdict.quantities import Quantity, as_tree
from closedform.verdict.statistics import LEVEL, Finding

MOST_ROWS = 24
LEADING = ["mean", "exact_mean", "claim_mean", "sd", "exact_sd", "claim_sd"]
SHOWN = [*LEADING, "eti89_lb", "eti89_ub", "ess_bulk", "ess_tail", "r_hat"]


def summarise(
    quantities: list[Quantity], claims: list[ElementClaim], findings: list[Finding], posterior: Any
) -> pd.DataFrame:
    """One row per element. `p_value` is the worst test's, times the number of all the tests."""
    parts = [_summary(quantity) for quantity in quantities]
    table = pd.concat(parts) if parts else pd.DataFrame(index=[each.label for each in claims])
    if claims:
        rows = {(each.name, each.index): each for each in claims}
        keys = [(each.name, index) for each in quantities for index in np.ndindex(each.shape)]
        claimed = [rows.get(key) for key in keys] if parts else list(claims)
        for column, moment in (("mean", "mean"), ("sd", "std")):
            table[f"claim_{column}"] = [
                float(getattr(each.claimed, moment)()) if each else np.nan for each in claimed
            ]
            if not parts:
                exact = {
                    name: np.asarray(getattr(posterior[name], moment)())
                    for name in {each.name for each in claims}
                }
                table[f"exact_{column}"] = [float(exact[each.name][each.index]) for each in claims]
    if findings:
        tests = sum(finding.tests for finding in findings)
        adjusted = {finding.label: min(1.0, tests * finding.p_value) for finding in findings}
        table["p_value"] = [adjusted.get(label, np.nan) for label in table.index]
    leading = [column for column in LEADING if column in table]
    return table[leading + [column for column in table if column not in leading]]


def for_display(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The main columns as text, for the rows that fit, and a note on the rows left out."""
    note = []
    if len(table) > MOST_ROWS:
        note = [f"({MOST_ROWS} of {len(table):,} rows; .table has them all)"]
        table = table.iloc[np.sort(_priority(table)[:MOST_ROWS])]
    columns = [column for column in SHOWN if column in table and table[column].notna().any()]
    rows = [_formatted(row[columns]) for _, row in table.iterrows()]
    return pd.DataFrame(rows, index=table.index, columns=columns), note


def _summary(quantity: Quantity) -> pd.DataFrame:
    # Constant draws have no R-hat; the verdict says what that means.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        summary = az.summary(as_tree([quantity]), ci_prob=0.89, ci_kind="eti", round_to="none")
    table = pd.DataFrame(summary.to_numpy(dtype=float), quantity.labels, summary.columns)
    if quantity.reference is not None:
        table["exact_mean"] = np.broadcast_to(quantity.reference.mean(), quantity.shape).ravel()
        table["exact_sd"] = np.broadcast_to(quantity.reference.std(), quantity.shape).ravel()
    return table


def _priority(table: pd.DataFrame) -> np.ndarray:
    """Row numbers: a few that failed or were claimed, then the first rows of every variable."""
    names = table.index.str.split("[").str[0]
    place = pd.Series(0, index=names).groupby(level=0).cumcount().to_numpy().copy()
    if "claim_mean" in table:
        place[table["claim_mean"].isna().to_numpy()] += len(table)
    if "p_value" in table:
        p_values = table["p_value"].to_numpy()
        worst = np.argsort(p_values)[: MOST_ROWS // 2]
        place[worst[p_values[worst] < LEVEL]] = -1
    return np.argsort(place, kind="stable")


def _formatted(row: pd.Series) -> list[str]:
    """Values to the third digit of the row's sd, so that 1e9 with an sd of 0.001 still shows."""
    spreads = [row[name] for name in ("exact_sd", "sd", "claim_sd") if name in row]
    spread = next((value for value in spreads if 0 < value < np.inf), None)
    cells = []
    for column, value in row.items():
        if np.isnan(value):
            cells.append("")
        elif column in ("ess_bulk", "ess_tail", "r_hat"):
            cells.append(f"{value:.2f}" if column == "r_hat" else f"{value:.0f}")
        elif spread is None or not np.isfinite(value):
            cells.append(f"{value:.6g}")
        elif abs(value) < 1e-9 * spread:
            cells.append("0")
        else:
            decimals = 2 - int(np.floor(np.log10(spread)))
            digits = int(np.clip(decimals + np.floor(np.log10(abs(value))) + 1, 3, 17))
            plain = -6 <= decimals <= 7 and 10.0**-decimals <= abs(value) < 1e12
            cells.append(f"{value:.{max(decimals, 0)}f}" if plain else f"{value:.{digits}g}")
    return cells
