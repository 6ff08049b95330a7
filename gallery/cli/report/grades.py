"""The sheet of ``--grades``: a CSV file with a row for each file that was checked."""

import csv
import io
from itertools import groupby
from pathlib import Path

from gallery.cli.errors import STATUS
from gallery.cli.report.result import Result

COLUMNS = ["file", "verdict", "differs", "feedback"]
# With the byte-order mark, Excel reads the file as UTF-8.
ENCODING = "utf-8-sig"
# A spreadsheet takes a cell that starts with one of these for a formula.
FORMULA_SIGNS = ("=", "+", "-", "@")
# A file with several models gets the first of these outcomes that any of them has.
WORST_FIRST = [*STATUS, "no answer", "agree"]


def sheet(results: list[Result]) -> bytes:
    """Return the sheet. The results of one file must be next to each other."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    for file, group in groupby(results, lambda result: result.file):
        own = list(group)
        verdict = min((result.outcome for result in own), key=WORST_FIRST.index)
        differs = dict.fromkeys(part for result in own for part in result.differs or ())
        feedback = " ".join(_feedback(result) for result in own)
        writer.writerow(map(_as_text, [str(file), verdict, ", ".join(differs), feedback]))
    return text.getvalue().encode(ENCODING, "backslashreplace")


def is_sheet(path: Path) -> bool:
    """Return whether the file is an earlier sheet of ours, with no column added to it."""
    with path.open(encoding=ENCODING, errors="replace", newline="") as file:
        return file.readline().strip().replace('"', "") == ",".join(COLUMNS)


def _feedback(result: Result) -> str:
    reason = f"{result.remark.capitalize()}." if result.lacks_answer else result.reason
    errors = [f"Error in the file: {error}" for error in result.errors]
    return " ".join(filter(None, [reason, *errors, *result.notes]))


def _as_text(cell: str) -> str:
    """Put a cell on one line, and keep a spreadsheet from running it as a formula."""
    line = " ".join(cell.splitlines())
    return f"'{line}" if line.lstrip().startswith(FORMULA_SIGNS) else line
