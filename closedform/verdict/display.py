"""A table of results as a reader wants it: few rows, earned digits, and notes on their sources."""

import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from closedform.graph.labels import listing
from closedform.verdict.statistics import LEVEL
from closedform.verdict.tables import LEADING, exact_rows

WIDTH = 96
MOST_ROWS = 24
# A Deterministic of more elements than this gets only the rows that the unknowns leave over.
SHORT = 3
# A discrete variable with more states than this is better read from its interval.
MOST_STATES = 12
BOUNDS = ["eti89_lb", "eti89_ub"]
DIAGNOSTICS = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".2f"}
# The 5.5% quantile of Normal draws has about twice the standard error of their mean.
BOUND_ERROR = 2
ABSENT = "-"
SOURCES = {
    "closed form": "in closed form",
    "numerical": "from numerical integration",
    "draws": "estimated from independent draws of the exact posterior",
}


class TextTable(NamedTuple):
    """A table whose `cells` are text, and the `notes` that a reader needs with it."""

    cells: pd.DataFrame
    notes: list[str]

    def __str__(self) -> str:
        notes = [textwrap.fill(note, WIDTH) for note in self.notes]
        return "\n".join([self.cells.to_string(), *notes]) if len(self.cells) else ""


def display_posterior(posterior: Any, names: Iterable[str] | None = None) -> TextTable:
    """The mean, sd and 89% interval of an exact posterior's variables, ready to print.

    `names` are the variables to show; by default all.
    """
    rows = exact_rows(posterior, list(posterior if names is None else names))
    cells, notes = display_rows(rows, posterior, None)
    return TextTable(cells.rename(columns=lambda column: column.removeprefix("exact_")), notes)


def display_rows(rows: pd.DataFrame, posterior: Any, names: Iterable[str] | None) -> TextTable:
    """Choose, round and annotate the rows that `tables.summarise` gives."""
    if names is not None:
        wanted = {shown for name in names for shown in (name, f"sorted {name}")}
        chosen = rows["variable"].isin(wanted) | rows["variable"].str.startswith("sorted(")
        rows = rows[chosen] if chosen.any() else rows
    if not len(rows):
        return TextTable(pd.DataFrame(), [])
    total = len(rows)
    rows = rows.sort_values("free", ascending=False, kind="stable")
    rows = rows.iloc[np.sort(_priority(rows)[:MOST_ROWS])]
    cells = pd.DataFrame([_cells(row) for _, row in rows.iterrows()], index=rows.index)
    cells = cells[[x for x in (*LEADING, *BOUNDS, *DIAGNOSTICS) if x in cells]].fillna(ABSENT)
    notes = [*_state_probabilities(rows, posterior), _sources(rows)]
    if "exact_sd" in rows and not np.isfinite(rows["exact_sd"][rows["exact_source"].notna()]).all():
        notes.append(
            "(Where a mean or sd is infinite or undefined, the tails are too heavy for it to "
            "exist, and no number of draws will settle it. Use the interval.)"
        )
    if total > len(rows):
        notes.append(f"({len(rows)} of {total:,} rows; .table has them all)")
    return TextTable(cells, notes)


def _priority(rows: pd.DataFrame) -> np.ndarray:
    """Row numbers: a few that failed or were claimed, then the first rows of every variable."""
    place = rows.groupby("variable", sort=False).cumcount().to_numpy().copy()
    lengths = rows.groupby("variable")["free"].transform("size").to_numpy()
    place[~rows["free"].to_numpy(bool) & (lengths > SHORT)] += len(rows)
    if "claim_text" in rows:
        place[rows["claim_text"].isna().to_numpy()] += 2 * len(rows)
    if "p_value" in rows:
        p_values = rows["p_value"].to_numpy()
        worst = np.argsort(p_values)[: MOST_ROWS // 2]
        place[worst[p_values[worst] < LEVEL]] = -1
    return np.argsort(place, kind="stable")


def _cells(row: pd.Series) -> dict[str, str]:
    """The cells that this row has. The interval is the exact one, where there is one."""
    widths = [
        row.get(f"{x}eti89_ub", np.nan) - row.get(f"{x}eti89_lb", np.nan) for x in ("exact_", "")
    ]
    spreads = [row.get("exact_sd"), widths[0], row.get("sd"), widths[1], row.get("claim_sd")]
    spread = next((x for x in spreads if x is not None and 0 < x < np.inf), None)

    def bound(value: float, error: float) -> str:
        # A quantile of a discrete variable is one of its states.
        return f"{value:.10g}" if row["discrete"] else rounded(value, spread, BOUND_ERROR * error)

    cells = {}
    if pd.notna(row.get("mean", np.nan)) or pd.notna(row.get("ess_bulk", np.nan)):
        cells["mean"] = rounded(row["mean"], spread, row["mcse_mean"])
        cells["sd"] = rounded(row["sd"], spread, row["mcse_sd"])
        error = (spread or 0) / np.sqrt(row["ess_tail"]) if row["ess_tail"] > 0 else 0
        cells |= {x: bound(row[x], error) for x in BOUNDS}
        cells |= {x: format(row[x], form) for x, form in DIAGNOSTICS.items() if pd.notna(row[x])}
    if pd.notna(row.get("exact_source")):
        error = row["exact_error"] * (spread or 0)
        cells |= {x: rounded(row[x], spread, error) for x in ("exact_mean", "exact_sd")}
        cells |= {x: bound(row[f"exact_{x}"], error) for x in BOUNDS}
    if isinstance(written := row.get("claim_text"), str):
        cells["claim_mean"] = written or rounded(row["claim_mean"], spread)
        if not written:
            cells["claim_sd"] = rounded(row["claim_sd"], spread)
    return cells


def rounded(value: float, spread: float | None, error: float = 0.0) -> str:
    """A number to the third digit of its `spread`, or to the first digit of a larger `error`.

    So 1e9 with an sd of 0.001 still shows what matters, and no digit is pure noise.
    """
    if not np.isfinite(value):
        return "undefined" if np.isnan(value) else "infinite" if value > 0 else "-infinite"
    if spread is None:
        return f"{value:.6g}"
    decimals = 2 - int(np.floor(np.log10(spread)))
    if 0 < error < np.inf:
        decimals = min(decimals, -int(np.floor(np.log10(error))))
    step = 10.0 ** -min(decimals, 300)
    # A value far below the last digit is noise, unless it is known without error.
    if abs(value) < step / 2 and (error > 0 or abs(value) < 1e-9 * spread):
        return f"{0:.{decimals}f}" if 0 < decimals <= 7 and error > 0 else "0"
    if -6 <= decimals <= 7 and step / 2 <= abs(value) < 1e12:
        return f"{round(value, decimals):.{max(decimals, 0)}f}"
    digits = decimals + int(np.floor(np.log10(abs(value)))) + 1
    return f"{value:.{int(np.clip(digits, 1 if error > 0 else 3, 17))}g}"


def _sources(rows: pd.DataFrame) -> str:
    """A note on which numbers are in closed form, which numerical and which from draws."""
    sources = rows.get("exact_source", pd.Series(None, rows.index))
    kinds = {
        SOURCES[source]: listing(rows["variable"][sources == source].unique())
        for source in sources.dropna().unique()
    }
    if not kinds:
        return "(The posterior's numbers are estimated from the sampler's draws.)"
    how = "; ".join(f"{kind} for {names}" for kind, names in kinds.items())
    how = next(iter(kinds)) if len(kinds) == 1 else how
    if "mean" not in rows:
        return f"(The posterior's numbers are {how}.)"
    note = f"(mean and sd are from the sampler's draws. The exact values and the 89% interval are {how}."
    if sources.isna().any():
        note += " Rows with no exact value show the draws' interval."
    return f"{note})"


def _state_probabilities(rows: pd.DataFrame, posterior: Any) -> list[str]:
    """For each discrete scalar of few states, a line with their exact probabilities."""
    if posterior is None or "exact_source" not in rows:
        return []
    lines = []
    exact = rows["exact_source"].isin(["closed form", "numerical"]) & rows["discrete"].eq(True)
    for name in rows["variable"][exact & (rows["variable"] == rows.index)]:
        marginal = posterior[name]
        if np.ptp(marginal.support()) > 1e4 or len(states := marginal.states()) > MOST_STATES:
            continue
        masses = marginal.pmf(states)
        form = ".3g" if marginal.error < 1e-4 else ".3f"
        pairs = zip(states, masses, strict=True)
        lines.append(", ".join(f"P({name}={state:.10g}) = {mass:{form}}" for state, mass in pairs))
    return lines
