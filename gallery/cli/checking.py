"""The work of ``check`` on one file: run it, solve its models, and mark them against a solution.

The functions that take a `Progress` run in the file's own process.
"""

import argparse
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cloudpickle

import closedform as cf
from gallery.cli.analysis import Analysis, analyse
from gallery.cli.errors import NOT_CHECKED, BadInput, own_up
from gallery.cli.marking.entry import Entry
from gallery.cli.marking.feedback import Mark, mark
from gallery.cli.report import output
from gallery.cli.report.notation import describe
from gallery.cli.report.result import ANSWERS, Result
from gallery.cli.report.summary import examine, summarise
from gallery.cli.running import script
from gallery.cli.running.process import Progress, Stopped, isolated
from gallery.cli.running.surroundings import neighbours_imported

# The library loads its parts on first use. Loaded here, they are inherited by each file's process.
PRELOADED = (cf.exact, cf.compare, cf.sample)
# From the best mark to the worst.
VERDICT_ORDER = ("agree", "inconclusive", "disagree")


@dataclass
class Checked:
    """A file's results, of which there are none if it makes no model, and the files it imported."""

    results: list[Result]
    imported: set[Path] = field(default_factory=set)


@dataclass
class Solution:
    """The solution's entries, pickled for the students' processes, and the files it imported."""

    entries: bytes
    imported: set[Path]


def check_file(file: Path, options: argparse.Namespace, solution: Solution | None) -> Checked:
    """Check the file in a process of its own, printing each result as it comes.

    Whatever happens to that process is a result too.
    """
    try:
        return isolated(_check, file, _portable(options), solution, timeout=options.timeout)
    except Stopped as stop:
        if stop.place is None:
            reason = f"bayes-gallery failed while checking this file. {stop.reason}"
            result = Result(None, file, NOT_CHECKED, reason)
        else:
            result = Result(None, file, "error", f"{stop.place}\n{stop.reason}")
        output.show(result, options)
        return Checked([result])


def read_solution(options: argparse.Namespace) -> Solution:
    """Run and solve the file of ``--against``. Raises `BadInput` unless it is without fault."""
    try:
        outcome = isolated(_prepare, options.against, _portable(options), timeout=options.timeout)
    except Stopped as stop:
        if stop.place is None:
            raise
        outcome = f"{stop.place}\n{stop.reason}"
    if isinstance(outcome, str):
        raise BadInput(f"nothing was marked, because of the solution: {outcome}")
    return outcome


def _portable(options: argparse.Namespace) -> argparse.Namespace:
    """Return the options without the command's function, which cannot be pickled."""
    return argparse.Namespace(**vars(options) | {"command": None})


def _prepare(progress: Progress, file: Path, options: argparse.Namespace) -> Solution | str:
    """Return the solution, or what is wrong with it."""
    submission = script.run(file, progress)
    if faults := submission.failures + submission.errors:
        return faults[0]
    # A solution that claims answers sets only the models that they are about.
    names = [name for name, claim in submission.claims.items() if claim]
    names = names or [name for name, model in submission.models.items() if model.free_RVs]
    if not names:
        return f"{file} makes no PyMC model with an unknown"
    entries = []
    for name in names:
        try:
            analysis = _analyse(submission, name, options)
        except BadInput as error:
            return f"{file}: {error}"
        if analysis.on_claim and analysis.on_claim.verdict != "agree":
            return f"{file}: its own claim does not hold. {analysis.on_claim.reason}"
        entries.append(Entry.of(name, analysis))
    # A student's process has no way to import the solution's helpers, and may have its own.
    for module in neighbours_imported(file.resolve().parent).values():
        cloudpickle.register_pickle_by_value(module)
    return Solution(cloudpickle.dumps(entries), submission.imported)


def _check(
    progress: Progress, file: Path, options: argparse.Namespace, solution: Solution | None
) -> Checked:
    """Return a result for each model of the file, or with a solution for each of the solution's."""
    # Unpickled first, as the file's code may replace the modules that this needs.
    expected: list[Entry] = pickle.loads(solution.entries) if solution else []
    submission = script.run(file, progress)
    results = []
    for result in _results(submission, expected, file, options, progress):
        results.append(result)
        if not options.json:
            progress.say(output.text(result))
    return Checked(results, submission.imported)


def _results(
    submission: script.Submission,
    expected: list[Entry],
    file: Path,
    options: argparse.Namespace,
    progress: Progress,
) -> Iterator[Result]:
    """Yield the file's results. The last one carries the errors and notes of the whole file."""
    failures = []
    if submission.failures:
        failures.append(Result(None, file, "error", "\n".join(submission.failures)))
    if expected:
        results = _marked(submission, failures, expected, file, options)
        if results:
            _add_remarks(results[-1], submission)
        yield from results
        return
    yield from failures
    for count, (name, model) in enumerate(submission.models.items(), start=1):
        result = Result(name, file)
        with _recording_faults(result):
            analysis = examine(model, result, options, submission.claims[name], progress.say)
            result.answer = _answer(analysis)
        if count == len(submission.models):
            _add_remarks(result, submission)
        yield result


@contextmanager
def _recording_faults(result: Result) -> Iterator[None]:
    """Make an exception this result's verdict, so that the file's other models are still judged."""
    try:
        yield
    except BadInput as error:
        result.verdict, result.reason = "error", str(error)
    except Exception as error:
        result.verdict, result.reason = NOT_CHECKED, own_up(error)


def _add_remarks(result: Result, submission: script.Submission) -> None:
    result.errors += submission.errors
    result.notes += submission.notes


def _analyse(submission: script.Submission, name: str, options: argparse.Namespace) -> Analysis:
    """Analyse a model for marking, which needs the sampler only where there is no exact answer."""
    return analyse(submission.models[name], options, submission.claims[name], spare_sampler=True)


def _answer(analysis: Analysis) -> str:
    return ANSWERS[analysis.on_claim.verdict] if analysis.on_claim else "none"


def _marked(
    submission: script.Submission,
    failures: list[Result],
    expected: list[Entry],
    file: Path,
    options: argparse.Namespace,
) -> list[Result]:
    """Return, for each of the solution's models, the result of the file's model that does best.

    `failures` are the parts of the file that could not be judged.
    """
    analyses, entries = {}, {}
    for name, model in submission.models.items():
        attempt = Result(name, file)
        with _recording_faults(attempt):
            attempt.notation = describe(model)
            analysis = _analyse(submission, name, options)
            entries[name], analyses[name] = Entry.of(name, analysis), analysis
        if attempt.error:
            failures = [*failures, attempt]
    if not entries:
        return failures
    results = []
    for solution in expected:
        marks = {name: mark(entries[name], analyses[name].on_claim, solution) for name in entries}
        name = min(marks, key=lambda own: _rank(marks[own], entries[own], solution))
        result = Result(name, file, answer=_answer(analyses[name]), differs=marks[name].differs)
        summarise(analyses[name], result, options)
        part = f"For the solution's {solution.name}: " if len(expected) > 1 else ""
        result.verdict, result.reason = marks[name].verdict, part + marks[name].reason
        results.append(result)
    for name, analysis in analyses.items():
        if all(result.name != name for result in results):
            remark = f"The model `{name}` is not marked."
            if analysis.on_claim:
                remark += f" {analysis.on_claim.reason}"
            elif (marked := results[-1]).answer == "wrong":
                remark += f" Your claim was taken to be about `{marked.name}`."
            results[-1].notes.append(remark)
    _add_failures(results, failures)
    return results


def _add_failures(results: list[Result], failures: list[Result]) -> None:
    """Mention the parts of a file that could not be judged, beside the marks for the rest.

    Where a mark is not full, the missing work may be among those parts, and so their error stands.
    """
    reasons = [str(failure.reason) for failure in failures]
    lacking = [result for result in results if result.verdict != "agree"]
    if not lacking:
        results[-1].errors += reasons
    elif failures:
        is_our_bug = any(failure.verdict == NOT_CHECKED for failure in failures)
        for result in lacking:
            result.verdict = NOT_CHECKED if is_our_bug else "error"
            result.notes.append(f"Of the part that could be judged: {result.reason}")
            result.reason = "\n".join(reasons)


def _rank(given: Mark, own: Entry, solution: Entry) -> tuple[int, bool, bool, int]:
    """Order marks by verdict; among equals, prefer the solution's name, a claim, few faults."""
    verdict = VERDICT_ORDER.index(given.verdict)
    return verdict, own.name != solution.name, not own.claimed, len(given.differs)
