"""What the terminal and the report show of an answer."""

import argparse
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

import closedform as cf
from gallery.cli.analysis import Analysis

# A distribution whose parameters take more characters than this is left to the table.
LONGEST_FORM = 200


@dataclass
class ExactAnswer:
    """What can be said of a model before it is sampled.

    Attributes
    ----------
    forms : dict
        Texts such as ``Beta(5, 9)``, for the variables that have a short one.
    log_evidence, no_log_evidence
        The log evidence, or else None and the reason.
    lines : list of str
        The same for a reader, or why there is no exact posterior.
    """

    forms: dict[str, str]
    log_evidence: float | None
    no_log_evidence: str | None
    lines: list[str]


@dataclass
class SummaryTable:
    """The posterior's means, sds and intervals, rounded and cut to what a reader wants.

    Attributes
    ----------
    cells, remarks
        The table as text cells, and what a reader should know about its rows.
    text : str
        Both, laid out for the terminal.
    """

    cells: pd.DataFrame
    remarks: list[str]
    text: str


def shown_names(model: Any) -> list[str]:
    """Return the unknowns and then the Deterministics, without those in ``model.auxiliary``."""
    hidden = getattr(model, "auxiliary", ())
    return [each.name for each in model.free_RVs + model.deterministics if each.name not in hidden]


def exact_answer(analysis: Analysis, options: argparse.Namespace) -> ExactAnswer:
    """Return the exact posterior's closed forms and its log evidence."""
    model, posterior = analysis.model, analysis.posterior
    no_log_evidence = _why_no_evidence(model, posterior, options)
    if posterior is None:
        why = [f"No exact answer: {analysis.refusal.reason}."] if analysis.refusal else []
        return ExactAnswer({}, None, no_log_evidence, why)
    forms = {name: str(posterior[name]) for name in shown_names(model) if posterior[name].family}
    forms = {name: form for name, form in forms.items() if len(form) < LONGEST_FORM}
    lines = [f"Exact posterior ({posterior.method})"]
    lines += [f"  {name} ~ {form}" for name, form in forms.items()]
    if no_log_evidence:
        lines.append(f"  log evidence: none, because {no_log_evidence}")
        return ExactAnswer(forms, None, no_log_evidence, lines)
    lines.append(f"  log evidence = {_with_accuracy(posterior.log_evidence, posterior.error)}")
    return ExactAnswer(forms, posterior.log_evidence, None, lines)


def summary_table(analysis: Analysis) -> SummaryTable:
    """Return the comparison's table, or the exact posterior's if nothing has been compared."""
    names = shown_names(analysis.model)
    if analysis.comparison is None:
        table = cf.display_posterior(
            analysis.posterior, names, ci_prob=analysis.ci_prob, ci_kind=analysis.ci_kind
        )
    else:
        table = analysis.comparison.display(names)
    return SummaryTable(
        table.cells, [_for_command(note) for note in table.notes], _for_command(str(table))
    )


def comparison_text(comparison: Any, names: list[str]) -> str:
    """Return the table, the sampler's health and the verdicts, to follow the exact answer."""
    text = _for_command(comparison.text(names))
    if comparison.posterior is None:
        return text
    return text.replace(f"Exact: {comparison.posterior.method}\n", "")  # said already


def _for_command(text: str) -> str:
    """Point to the command's option where the library's text points to its attribute."""
    return text.replace(".table has", "--json has")


def _why_no_evidence(model: Any, posterior: Any, options: argparse.Namespace) -> str | None:
    """Return why no log evidence may be shown, or None if it may."""
    if declared := getattr(model, "no_evidence", None):
        return declared
    if posterior is None:
        is_sought = options.method != "mcmc"
        return "there is no exact answer" if is_sought else "--method mcmc does not compute it"
    return posterior.no_evidence


def _with_accuracy(value: float, error: float) -> str:
    """Return a number to the digits that its numerical error leaves it, with that error."""
    if not error:
        return f"{value + 0:.10g}"
    decimals = min(max(-math.floor(math.log10(error)), 0), 8)
    return f"{value:.{decimals}f} (numerical, error about {error:.0e})"
