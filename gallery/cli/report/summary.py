"""Analyses a model, and turns that into the plain data that every kind of output is made from."""

import argparse
from collections.abc import Callable
from typing import Any

from gallery.cli.analysis import Analysis, analyse
from gallery.cli.predictive import predictive_warning
from gallery.cli.report import display, output
from gallery.cli.report.notation import describe
from gallery.cli.report.record import answer_record
from gallery.cli.report.result import Result


def examine(
    model: Any,
    result: Result,
    options: argparse.Namespace,
    claim: dict[str, Any] | None = None,
    say: Callable[[str], None] = output.say,
) -> Analysis:
    """Analyse the model and fill in `result`. The exact answer is said before the sampler starts.

    `output.text` then gives the rest. Raises `BadInput` if the model or the claim is at fault.
    """

    def announce(solved: Analysis) -> None:
        """Say the exact answer now, so that the user can read it while the sampler runs."""
        result.exact = display.exact_answer(solved, options)
        unknowns = {each.name for each in model.free_RVs} & {*display.shown_names(model)}
        # An answer that has no formula is given by its table.
        needs_table = solved.posterior is not None and not unknowns <= result.exact.forms.keys()
        table = display.summary_table(solved).text if needs_table else ""
        say(output.opening(result, table))
        # This keeps `output.text` from saying the opening again.
        result.is_announced = True

    result.notation = describe(model)
    analysis = analyse(model, options, claim, before_sampling=None if options.json else announce)
    summarise(analysis, result, options)
    return analysis


def summarise(analysis: Analysis, result: Result, options: argparse.Namespace) -> None:
    """Fill in the result, with the parts that the options will need."""
    names = display.shown_names(analysis.model)
    result.seed, result.sampled = analysis.seed, analysis.sampled
    result.notation = result.notation or describe(analysis.model)
    result.exact = result.exact or display.exact_answer(analysis, options)
    result.table = display.summary_table(analysis)
    if (comparison := analysis.comparison) is not None:
        result.verdict, result.reason = comparison.verdict, comparison.reason
        result.comparison = display.comparison_text(comparison, names)
    result.predictive_warning = predictive_warning(analysis)
    if options.json:
        result.record = answer_record(analysis, result.exact)
    if options.save and analysis.model.free_RVs:
        result.draws = analysis.draws
    if options.report:
        from gallery.cli.report.parts import page_parts  # only a report needs the figures

        result.page = page_parts(analysis, names)
