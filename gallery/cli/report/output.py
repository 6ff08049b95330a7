"""Prints results as text or JSON, and writes the files that were asked for."""

import argparse
import json
import sys
import textwrap
from collections import Counter
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from gallery.cli.errors import NOT_CHECKED, BadInput, exit_status
from gallery.cli.report.record import whole_record
from gallery.cli.report.result import Result
from gallery.cli.report.targets import replace_whole

# As wide as the library's own text.
WIDTH = 96
NO_ANSWER = (
    "No answer given: the file makes no claim, so no work of yours has been judged. To have your "
    'answer checked, set it in the file, as in claim = {"p": scipy.stats.beta(5, 9)}.'
)


def only_json(options: argparse.Namespace) -> AbstractContextManager[Any]:
    """Under ``--json``, send whatever else gets printed to standard error."""
    return redirect_stdout(sys.stderr if options.json else sys.stdout)


def say(text: str) -> None:
    """Print some paragraphs at once, even where the output is not a terminal."""
    print(text, end="\n\n", flush=True)


def show(result: Result, options: argparse.Namespace) -> None:
    """Print what has not yet been printed of a result, unless only JSON is wanted."""
    if not options.json:
        say(text(result))


def opening(result: Result, table: str = "") -> str:
    """Return the title, the model and its exact answer, which are known before any sampling."""
    model = [f"== {result.title} ==", *(f"  {line}" for line in result.notation)]
    exact = [_fill(line, indent="    ") for line in result.exact.lines] if result.exact else []
    return _paragraphs([model, exact, [table]])


def text(result: Result) -> str:
    """Return the opening unless it was announced, then the table, the verdict and any errors."""
    sections = [[] if result.is_announced else [opening(result)]]
    if result.error or result.table is None:
        heading = "Not checked" if result.verdict == NOT_CHECKED else "Error"
        sections.append([f"{heading}: {result.reason}"])
    else:
        if result.differs is None:
            sections.append([result.comparison or result.table.text])
        else:
            sections.append([result.table.text])
            sections.append([_fill(f"Verdict: {result.verdict}. {result.reason}")])
        if result.lacks_answer:
            sections[-1].append(_fill(NO_ANSWER))
        if result.predictive_warning:
            sections[-1].append(_fill(f"Warning: {result.predictive_warning}"))
        if result.sampled:
            sections[-1].append(f"Seed: {result.seed}")
    sections.append([_fill(line) for line in result.conclusions])
    sections += [[f"Error in the file, which was still judged: {each}"] for each in result.errors]
    if result.answer is not None:  # `fit` prints its notes before it starts work
        sections.append([_fill(note) for note in result.notes])
    return _paragraphs(sections)


def show_summary(results: list[Result]) -> None:
    """Print a line for each result, and how many had each outcome."""
    width = max(len(result.title) for result in results)
    print("Summary")
    for result in results:
        print(f"  {result.outcome:<13} {result.title:<{width}}  {result.remark}")
    print(tally(results))


def tally(results: list[Result]) -> str:
    """Return how many results had each outcome, such as "3 agree, 1 error"."""
    counts = Counter(result.outcome for result in results)
    return ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))


def finish(results: list[Result], options: argparse.Namespace, *, as_list: bool) -> int:
    """Print the JSON, write the draws and the report if asked to, and return the exit status."""
    if options.json:
        records = [whole_record(result) for result in results]
        print(json.dumps(records if as_list else records[0], indent=2, allow_nan=False), flush=True)
    with only_json(options):
        if options.report:
            from gallery.cli.report.page import render

            page = render(results, tally(results), options)
            replace_whole(options.report, page.encode("utf-8", "replace"))
        if options.save:
            replace_whole(options.save, _netcdf(results))
    return exit_status(result.verdict for result in results)


def _paragraphs(sections: list[list[str]]) -> str:
    return "\n\n".join("\n".join(filter(None, lines)) for lines in sections if any(lines))


def _fill(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def _netcdf(results: list[Result]) -> memoryview:
    """Return one model's draws as NetCDF, or those of several in groups model_1, model_2, ...

    The file is built in memory, because the HDF5 library crashes when a disk fills up under it.
    """
    import xarray as xr

    trees: dict[str, xr.DataTree] = {}
    for result in results:
        if result.draws is not None:
            tree = trees[f"model_{len(trees) + 1}"] = result.draws.copy()
            tree.attrs |= {"model": result.title, "seed": result.seed}
    if not trees:
        raise BadInput("--save has no draws to write")
    try:
        whole = trees["model_1"] if len(trees) == 1 else xr.DataTree.from_dict(trees)
        return whole.to_netcdf(engine="h5netcdf")
    except (ValueError, TypeError) as error:  # a name or a coordinate that the format cannot hold
        raise BadInput(f"the draws cannot be written as NetCDF: {error}") from None
