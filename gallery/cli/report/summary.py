"""Turns an analysis into the plain data that every kind of output is made from."""

import argparse
from pathlib import Path

from gallery.cli.analysis import Analysis
from gallery.cli.predictive import predictive_warning
from gallery.cli.report.display import arrange
from gallery.cli.report.notation import describe
from gallery.cli.report.record import answer_record
from gallery.cli.report.result import Result


def summarise(
    analysis: Analysis, options: argparse.Namespace, *, name: str, file: Path | None
) -> Result:
    """Return the result, with the parts that the options will need."""
    result = Result(name, file, seed=analysis.seed, notation=describe(analysis.model))
    if analysis.comparison is not None:
        result.verdict, result.reason = analysis.comparison.verdict, analysis.comparison.reason
    result.display = arrange(analysis, options)
    result.predictive_warning = predictive_warning(analysis)
    if options.json:
        result.record = answer_record(analysis, result.display, options)
    if options.save and analysis.model.free_RVs:
        result.draws = analysis.draws
    if options.report:
        from gallery.cli.report.parts import page_parts  # Matplotlib is slow to import

        result.page = page_parts(analysis, result.display.names)
    return result
