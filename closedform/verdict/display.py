"""A table of results as a reader wants it: few rows, earned digits, and notes on their sources."""

import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.credible import CredibleInterval
from closedform.graph.labels import listing
from closedform.verdict.digits import rounded
from closedform.verdict.reference import error_in_sds, unless_refused
from closedform.verdict.statistics import LEVEL
from closedform.verdict.tables import LEADING, Table, posterior_table

WIDTH = 96
MOST_ROWS = 24
# A Deterministic of more elements than this gets only the rows that the unknowns leave over, and
# a discrete vector gets no lines of probabilities.
SHORT = 4
# So many discrete elements get a line of probabilities. Past MOST_STATES only the LIKELIEST states
# are in it, and past an interquartile range of WIDEST_LISTED even those hold too little to tell.
MOST_LISTED, MOST_STATES, LIKELIEST, WIDEST_LISTED = 8, 12, 5, 12
# Means that differ by less than this many sds look the same in a table.
ALIKE = 0.02
DIAGNOSTICS = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".2f"}
# The 5.5% quantile of Normal draws has about twice the standard error of their mean.
BOUND_ERROR = 2
ABSENT = "-"
# Stands for a moment that draws cannot give, though it may exist.
UNSETTLED = "unsettled"
SOURCES = {
    "closed form": "in closed form",
    "numerical": "from numerical integration, with an error of about {:.1g} sd",
    "draws": "from independent draws of the exact posterior, with an error of about {:.1g} sd",
}


class TextTable(NamedTuple):
    """A table whose `cells` are text, and the `notes` that a reader needs with it."""

    cells: pd.DataFrame
    notes: list[str]

    def __str__(self) -> str:
        # A line never breaks inside an equation, whose spaces are hidden while it is wrapped.
        held = [note.replace(" = ", "\0=\0") for note in self.notes]
        notes = [textwrap.fill(note, WIDTH).replace("\0", " ") for note in held]
        return "\n".join([self.cells.to_string(), *notes]) if len(self.cells) else ""


def display_posterior(
    posterior: Any,
    names: Iterable[str] | None = None,
    *,
    ci_prob: float = 0.89,
    ci_kind: str = "eti",
) -> TextTable:
    """The mean, sd and interval of an exact posterior's variables, ready to print.

    `names` are the variables to show; by default all. `ci_prob` and `ci_kind` are as in `compare`.
    """
    names = list(posterior if names is None else names)
    interval = CredibleInterval(ci_prob, ci_kind)
    cells, notes = display_table(posterior_table(posterior, names, interval))
    if _has_alike_components(posterior, names):
        notes.append(
            "(A mixture's components look alike where their labels can swap, since each row then "
            "averages over all of them. Their sorted values tell them apart.)"
        )
    return TextTable(cells.rename(columns=lambda column: column.removeprefix("exact_")), notes)


def _has_alike_components(posterior: Any, names: list[str]) -> bool:
    """Whether an array behind a mixture has the same means for each of its components."""
    sites = posterior.solved.description.sites.values()
    behind = {name for site in sites if site.mixture for name in site.parents}
    arrays = (posterior[name] for name in names if name in behind)
    return any(
        len(x.mean()) > 1 and np.all(np.ptp(x.mean(), axis=0) <= ALIKE * x.std())
        for x in arrays
        if x.shape
    )


def display_table(table: Table, names: Iterable[str] | None = None) -> TextTable:
    """Choose, round and annotate a table's rows; `names` are the variables to show."""
    rows = table.outline
    if names is not None:
        wanted = {shown for name in names for shown in (name, f"sorted {name}")}
        chosen = rows["variable"].isin(wanted) | rows["variable"].str.startswith("sorted(")
        rows = rows[chosen] if chosen.any() else rows
    if not len(rows):
        return TextTable(pd.DataFrame(), [])
    total = len(rows)
    rows = rows.sort_values("free", ascending=False, kind="stable")
    is_short = rows.groupby("variable")["free"].transform("size").to_numpy() <= SHORT
    rows = rows.assign(short=is_short)
    rows = table.filled(rows.iloc[np.sort(_priority(rows)[:MOST_ROWS])])
    cells = pd.DataFrame([_cells(row, table) for _, row in rows.iterrows()], index=rows.index)
    cells = cells[
        [x for x in (*LEADING, *table.interval.columns, *DIAGNOSTICS) if x in cells]
    ].fillna(ABSENT)
    notes = [
        *_discrete_notes(rows, table),
        _sources(rows, table.interval),
        *_missing_moments(cells),
    ]
    if total > len(rows):
        notes.append(f"({len(rows)} of {total:,} rows; .table has them all)")
    return TextTable(cells, notes)


def _priority(rows: pd.DataFrame) -> np.ndarray:
    """Row numbers: a few that failed or were claimed, then the first rows of every variable."""
    place = rows.groupby("variable", sort=False).cumcount().to_numpy().copy()
    place[~(rows["free"] | rows["short"]).to_numpy(bool)] += len(rows)
    if "claim_text" in rows:
        place[rows["claim_text"].isna().to_numpy()] += 2 * len(rows)
    if "p_value" in rows:
        p_values = rows["p_value"].to_numpy()
        worst = np.argsort(p_values)[: MOST_ROWS // 2]
        place[worst[p_values[worst] < LEVEL]] = -1
    return np.argsort(place, kind="stable")


def _discrete_notes(rows: pd.DataFrame, table: Table) -> list[str]:
    """Lines of probabilities for the first discrete scalars and elements of short vectors."""
    listed = rows[rows["discrete"] & rows["short"]]
    lines = []
    for label, row in listed[:MOST_LISTED].iterrows():
        if (marginal := table.element(row["variable"], row["position"])) is not None:
            lines.append(_state_probabilities(str(label), marginal))
    return [line for line in lines if line]


def _cells(row: pd.Series, table: Table) -> dict[str, str]:
    """The cells that this row has. The interval is the exact one, where there is one."""
    source = row.get("exact_source")
    prefix = "exact_" if pd.notna(source) else ""
    bounds = table.interval.columns
    width = row.get(prefix + bounds[1], np.nan) - row.get(prefix + bounds[0], np.nan)
    # Heavy tails can make the sd far larger than the interval, whose digits must still show.
    spreads = [x for x in (row.get(f"{prefix}sd", np.nan), width) if 0 < x < np.inf]
    others = [x for x in (row.get("sd", np.nan), row.get("claim_sd", np.nan)) if 0 < x < np.inf]
    spread = min(spreads or others, default=None)

    def bound(value: float, error: float) -> str:
        # A quantile of a discrete variable is one of its states.
        return f"{value:.10g}" if row["discrete"] else rounded(value, spread, BOUND_ERROR * error)

    cells: dict[str, str] = {}
    if pd.notna(row.get("mean", np.nan)) or pd.notna(row.get("ess_bulk", np.nan)):
        cells |= {x: rounded(row[x], spread, row[f"mcse_{x}"]) for x in ("mean", "sd")}
        error = (spread or 0) / np.sqrt(row["ess_tail"]) if row["ess_tail"] > 0 else 0
        cells |= {x: bound(row[x], error) for x in bounds}
        cells |= {x: format(row[x], form) for x, form in DIAGNOSTICS.items() if pd.notna(row[x])}
        if not prefix and (drawn := table.element(row["variable"], row["position"])) is not None:
            moments = {"mean": drawn.mean(), "sd": drawn.std()}
            cells |= {x: UNSETTLED for x, value in moments.items() if np.isnan(value)}
    if prefix:
        error = row["exact_error"] * (spread or 0)
        for column in ("exact_mean", "exact_sd"):
            unsettled = np.isnan(row[column]) and source != "closed form"
            cells[column] = UNSETTLED if unsettled else rounded(row[column], spread, error)
        cells |= {x: bound(row[f"exact_{x}"], error) for x in bounds}
    if isinstance(written := row.get("claim_text"), str):
        cells["claim_mean"] = written or rounded(row["claim_mean"], spread)
        if not written:
            cells["claim_sd"] = rounded(row["claim_sd"], spread)
    return cells


def _sources(rows: pd.DataFrame, interval: CredibleInterval) -> str:
    """A note on which numbers are in closed form, which numerical and which from draws."""
    sources = rows.get("exact_source", pd.Series(None, rows.index))
    kinds = {}
    for source in sources.dropna().unique():
        own = rows[sources == source]
        kinds[SOURCES[source].format(own["exact_error"].max())] = listing(own["variable"].unique())
    if not kinds:
        return "(The posterior's numbers are estimated from the sampler's draws.)"
    how = "; ".join(f"for {names}, {kind}" for kind, names in kinds.items())
    how = next(iter(kinds)) if len(kinds) == 1 else f"as follows: {how}"
    if "mean" not in rows:
        return f"(The posterior's numbers are {how}.)"
    rest = " Rows with no exact value show the draws' interval." * bool(sources.isna().any())
    return (
        "(mean and sd are from the sampler's draws. "
        f"The exact values and the {interval} are {how}.{rest})"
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
    if (possible := np.count_nonzero(masses)) < 2:
        return None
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
