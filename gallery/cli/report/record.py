"""The object that ``--json`` prints for a model."""

import math
from typing import TYPE_CHECKING, Any

from gallery.cli.report.result import Result

if TYPE_CHECKING:
    from gallery.cli.analysis import Analysis
    from gallery.cli.report.display import ExactAnswer

DIAGNOSTICS = ["ess_bulk", "ess_tail", "r_hat"]
# A discrete variable's states are listed if its table has at most this many probabilities.
MOST_PROBABILITIES = 10_000


def answer_record(analysis: "Analysis", exact: "ExactAnswer") -> dict[str, Any]:
    """Return the keys that hold the model's answer: exact where it is known, and else sampled."""
    posterior, comparison = analysis.posterior, analysis.comparison
    variables: dict[str, Any] = {}
    record: dict[str, Any] = {"variables": variables, "log_evidence": exact.log_evidence}
    if posterior is not None:
        for name in posterior:
            variables |= _exact_rows(analysis, name)
        record["exact"] = {
            "method": posterior.method,
            "error": posterior.error,
            "posterior": exact.forms,
        }
    elif analysis.refusal:
        record["no_exact_answer"] = analysis.refusal.reason
    if exact.log_evidence is None:
        record["no_log_evidence"] = exact.no_log_evidence
    if analysis.sampled:
        summary = ["mean", "sd", *analysis.bounds]
        for label, row in comparison.table[summary + DIAGNOSTICS].iterrows():
            variables.setdefault(label, {**row[summary], "source": "mcmc"})["mcmc"] = dict(row)
        if comparison.diagnostics is not None:
            record["diagnostics"] = dict(vars(comparison.diagnostics))
    return record | {"seed": analysis.seed}


def whole_record(result: Result) -> dict[str, Any]:
    """Return all of a result's keys, in JSON's own types."""
    record: dict[str, Any] = {
        "file": result.file and str(result.file),
        "model": result.name,
        "variables": {},
        "log_evidence": None,
        "verdict": result.verdict,
        "reason": result.reason,
    }
    if result.differs is not None:
        record["differs"] = result.differs
    optional = {
        "answer": result.answer,
        "predictive_warning": result.predictive_warning,
        "errors": result.errors,
        "notation": result.notation,
        "notes": result.notes,
        "conclusions": result.conclusions,
        "ranking": result.ranking and result.ranking.table.to_dict("index"),
    }
    return _plain(record | result.record | {key: value for key, value in optional.items() if value})


def _exact_rows(analysis: "Analysis", name: str) -> dict[str, dict[str, Any]]:
    """Return the entries of one variable's elements, by label."""
    marginal = analysis.posterior[name]
    table = analysis.posterior.summary(name, analysis.ci_prob, analysis.ci_kind)
    source = "exact" if marginal.exact else "independent draws"
    rows = {label: {**row, "source": source} for label, row in table.iterrows()}
    for row in rows.values():
        for moment in ("mean", "sd"):
            if not math.isfinite(row[moment]):
                missing = "undefined" if marginal.source == "closed form" else "unsettled"
                reason = missing if math.isnan(row[moment]) else "infinite"
                row.setdefault("no_value", {})[moment] = reason
    if marginal.discrete and _has_few_states(marginal):
        states = marginal.states()
        masses = marginal.pmf(states.reshape(-1, *[1] * len(marginal.shape)))
        for row, column in zip(rows.values(), masses.reshape(len(states), -1).T, strict=True):
            row["states"] = {f"{x:.15g}": p for x, p in zip(states, column, strict=True) if p > 0}
    return rows


def _has_few_states(marginal: Any) -> bool:
    """Return whether the states can be listed, judged without listing what may be millions."""
    width = (marginal.ppf(1 - 1e-12) - marginal.ppf(1e-12)).max(initial=0)
    return bool(0 < (width + 1) * marginal.size <= MOST_PROBABILITIES)


def _plain(value: Any) -> Any:
    """Return the value in JSON's types, which have no infinity and no NaN."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
