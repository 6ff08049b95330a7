"""A table of results as a reader wants it: few rows, earned digits, and notes on their sources."""

import textwrap
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from closedform.engine.marginals.base import Marginal
from closedform.graph.labels import listing
from closedform.verdict.reference import error_in_sds, unless_refused
from closedform.verdict.statistics import LEVEL
from closedform.verdict.tables import LEADING, exact_rows

WIDTH = 96
MOST_ROWS = 24
# A Deterministic of more elements than this gets only the rows that the unknowns leave over.
SHORT = 3
# So many discrete elements get a line of probabilities. Past MOST_STATES only the LIKELIEST states
# are in it, and past an interquartile range of WIDEST_LISTED even those hold too little to tell.
MOST_LISTED, MOST_STATES, LIKELIEST, WIDEST_LISTED = 8, 12, 5, 12
BOUNDS = ["eti89_lb", "eti89_ub"]
DIAGNOSTICS = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".2f"}
# The 5.5% quantile of Normal draws has about twice the standard error of their mean.
BOUND_ERROR = 2
ABSENT = "-"
# Stands for a moment that draws or a cut-off sum cannot give, though it may exist.
UNSETTLED = "unsettled"
SOURCES = {
    "closed form": "in closed form",
    "numerical": "from numerical integration, with an error of about {:.1g} sd",
    "draws": "from independent draws of the exact posterior, with an error of about {:.1g} sd",
}

# Gives the distribution of a variable's element at a flat position, if anything is known of it.
type Elements = Callable[[str, int], Marginal | None]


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
    cells, notes = display_rows(rows, lambda name, at: posterior[name].take(np.array(at)), None)
    return TextTable(cells.rename(columns=lambda column: column.removeprefix("exact_")), notes)


def display_rows(rows: pd.DataFrame, element: Elements, names: Iterable[str] | None) -> TextTable:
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
    cells = pd.DataFrame([_cells(row, element) for _, row in rows.iterrows()], index=rows.index)
    cells = cells[[x for x in (*LEADING, *BOUNDS, *DIAGNOSTICS) if x in cells]].fillna(ABSENT)
    notes = [*_discrete_notes(rows, element), _sources(rows), *_missing_moments(cells)]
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


def _discrete_notes(rows: pd.DataFrame, element: Elements) -> list[str]:
    """Lines of probabilities for the first discrete scalars and elements of short vectors."""
    if "discrete" not in rows:
        return []
    sizes = rows.groupby("variable")["free"].transform("size")
    listed = rows[rows["discrete"].eq(True) & (sizes <= SHORT) & rows["position"].notna()]
    lines = []
    for label, row in listed[:MOST_LISTED].iterrows():
        if (marginal := element(row["variable"], int(row["position"]))) is not None:
            lines.append(_state_probabilities(str(label), marginal))
    return [line for line in lines if line]


def _cells(row: pd.Series, element: Elements) -> dict[str, str]:
    """The cells that this row has. The interval is the exact one, where there is one."""
    source = row.get("exact_source")
    prefix = "exact_" if pd.notna(source) else ""
    width = row.get(f"{prefix}eti89_ub", np.nan) - row.get(f"{prefix}eti89_lb", np.nan)
    # Heavy tails can make the sd far larger than the interval, whose digits must still show.
    spreads = [x for x in (row.get(f"{prefix}sd", np.nan), width) if 0 < x < np.inf]
    others = [x for x in (row.get("sd", np.nan), row.get("claim_sd", np.nan)) if 0 < x < np.inf]
    spread = min(spreads or others, default=None)

    def bound(value: float, error: float) -> str:
        # A quantile of a discrete variable is one of its states.
        return f"{value:.10g}" if row["discrete"] else rounded(value, spread, BOUND_ERROR * error)

    cells = {}
    if pd.notna(row.get("mean", np.nan)) or pd.notna(row.get("ess_bulk", np.nan)):
        cells |= {x: rounded(row[x], spread, row[f"mcse_{x}"]) for x in ("mean", "sd")}
        error = (spread or 0) / np.sqrt(row["ess_tail"]) if row["ess_tail"] > 0 else 0
        cells |= {x: bound(row[x], error) for x in BOUNDS}
        cells |= {x: format(row[x], form) for x, form in DIAGNOSTICS.items() if pd.notna(row[x])}
        if not prefix and (drawn := element(row["variable"], int(row["position"]))) is not None:
            moments = {"mean": drawn.mean(), "sd": drawn.std()}
            cells |= {x: UNSETTLED for x, value in moments.items() if np.isnan(value)}
    if prefix:
        error = row["exact_error"] * (spread or 0)
        for column in ("exact_mean", "exact_sd"):
            unsettled = np.isnan(row[column]) and source != "closed form"
            cells[column] = UNSETTLED if unsettled else rounded(row[column], spread, error)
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
    kinds = {}
    for source in sources.dropna().unique():
        own = rows[sources == source]
        kinds[SOURCES[source].format(own["exact_error"].max())] = listing(own["variable"].unique())
    if not kinds:
        return "(The posterior's numbers are estimated from the sampler's draws.)"
    how = "; ".join(f"for {names} {kind}" for kind, names in kinds.items())
    how = next(iter(kinds)) if len(kinds) == 1 else how
    if "mean" not in rows:
        return f"(The posterior's numbers are {how}.)"
    rest = " Rows with no exact value show the draws' interval." * bool(sources.isna().any())
    return (
        "(mean and sd are from the sampler's draws. "
        f"The exact values and the 89% interval are {how}.{rest})"
    )


def _missing_moments(cells: pd.DataFrame) -> list[str]:
    """A note for each kind of word that stands in place of a mean or an sd."""
    words = set(cells[[x for x in LEADING if x in cells]].to_numpy().ravel())
    notes = []
    if words & {"infinite", "-infinite", "undefined"}:
        notes.append(
            "(Where a mean or sd is infinite or undefined, it does not exist, and no number of "
            "draws will settle it. Use the interval.)"
        )
    if UNSETTLED in words:
        notes.append(
            f"(Where a mean or sd is {UNSETTLED}, a few extreme values decide it, and it may not "
            "exist. Use the interval.)"
        )
    return notes


def _state_probabilities(label: str, marginal: Marginal) -> str | None:
    """A discrete scalar's probabilities: of all its states, or of the likeliest if they are many.

    A variable that is spread over very many states is better read from its interval.
    """
    if not np.ptp(marginal.ppf([0.25, 0.75])) <= WIDEST_LISTED:
        return None
    if (states := unless_refused(marginal.states)) is None:
        return None
    masses = marginal.pmf(states)
    possible = np.count_nonzero(masses)
    count = possible if possible <= MOST_STATES else LIKELIEST
    shown = np.sort(np.argsort(-masses, kind="stable")[:count])
    # A probability's error is at most half the error in sds.
    error = error_in_sds(marginal) / 2
    decimals = int(-np.floor(np.log10(error))) if error else np.inf

    def probability(mass: float) -> str:
        if mass >= 10.0 ** (2 - decimals):
            return f"{mass:.3g}" if mass < 0.999 else f"{mass:.{min(decimals, 8)}g}"
        return f"{mass:.{decimals}f}"

    parts = [f"P({label}={states[i]:.10g}) = {probability(masses[i])}" for i in shown]
    if count < possible:
        parts.append(f"all others {probability(np.delete(masses, shown).sum())}")
    return ", ".join(parts) + " (estimated from draws)" * (not marginal.exact)
