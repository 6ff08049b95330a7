"""What the terminal and the report show of an answer."""

import argparse
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from closedform.verdict import display_posterior
from gallery.cli.analysis import Analysis

# A distribution whose parameters take more characters than this is left to the table.
LONGEST_FORM = 200


@dataclass
class Display:
    """An answer, rounded and cut to what a reader wants.

    Attributes
    ----------
    names : list of str
        The variables, without those that the factory lists in ``model.auxiliary``.
    forms : dict
        Texts such as ``Beta(5, 9)``, for the variables that have a short one.
    log_evidence, no_log_evidence
        The log evidence, or else None and the reason.
    exact : list of str
        The lines about the exact posterior; none if there is none.
    cells, remarks
        The table as text cells, and what a reader should know about its rows.
    table_text, text : str
        The table with its remarks for the terminal, and the same followed by any verdict.
    sampled : bool
        Whether the sampler ran.
    """

    names: list[str]
    forms: dict[str, str]
    log_evidence: float | None
    no_log_evidence: str | None
    exact: list[str]
    cells: pd.DataFrame
    remarks: list[str]
    table_text: str
    text: str
    sampled: bool


def arrange(analysis: Analysis, options: argparse.Namespace) -> Display:
    """Lay out the exact posterior, the comparison or both."""
    model, posterior, comparison = analysis.model, analysis.posterior, analysis.comparison
    hidden = getattr(model, "auxiliary", ())
    names = [each.name for each in model.free_RVs + model.deterministics if each.name not in hidden]
    no_log_evidence = _why_no_evidence(model, posterior, options)
    log_evidence = None if no_log_evidence else posterior.log_evidence
    forms, exact = {}, []
    if posterior is not None:
        forms = {name: str(posterior[name]) for name in names if posterior[name].family}
        forms = {name: form for name, form in forms.items() if len(form) < LONGEST_FORM}
        exact = ["Exact posterior" + ("" if comparison else f" ({posterior.method})")]
        exact += [f"  {name} ~ {form}" for name, form in forms.items()]
        if log_evidence is None:
            exact.append(f"  log evidence: none, because {no_log_evidence}")
        else:
            exact.append(f"  log evidence = {_with_accuracy(log_evidence, posterior.error)}")
    table = comparison.display(names) if comparison else display_posterior(posterior, names)
    table_text = _for_command(str(table)) if len(table.cells) else ""
    return Display(
        names=names,
        forms=forms,
        log_evidence=log_evidence,
        no_log_evidence=no_log_evidence,
        exact=exact,
        cells=table.cells,
        remarks=[_for_command(note) for note in table.notes],
        table_text=table_text,
        text=_for_command(comparison.text(names)) if comparison else table_text,
        sampled=analysis.sampled,
    )


def _why_no_evidence(model: Any, posterior: Any, options: argparse.Namespace) -> str | None:
    """Return why no log evidence may be shown, or None if it may."""
    if declared := getattr(model, "no_evidence", None):
        return declared
    if posterior is None:
        is_sought = options.method != "mcmc"
        return "there is no exact answer" if is_sought else "--method mcmc does not compute it"
    return "a prior is improper" if posterior.log_evidence is None else None


def _with_accuracy(value: float, error: float) -> str:
    """Return a number to the digits that its numerical error leaves it, with that error."""
    if not error:
        return f"{value + 0:.10g}"
    decimals = min(max(-math.floor(math.log10(error)), 0), 8)
    return f"{value:.{decimals}f} (numerical, error about {error:.0e})"


def _for_command(text: str) -> str:
    """Point to the command's option where the library's text points to its attribute."""
    return text.replace(".table has", "--json has")
