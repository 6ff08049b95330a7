"""The columns that a fit asks for, without the rows that are not data."""

import argparse
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gallery.cli.errors import BadInput
from gallery.cli.reading import cells
from gallery.cli.reading.rows import NUMBER, Sheet, key, open_sheet, plural, tidy

SUMMARY_HINT = re.compile("total|sum|mean|average|median|overall")
TOTAL = re.compile(r"(.* )?(sub-?)?totals?:?")
# These may as well be a category ("average") or a name, so they are asked about, not dropped.
PERHAPS_TOTAL = re.compile(r"totals?\b.*|(sum|mean|average|median|overall):?")


@dataclass
class Table:
    """What was read.

    `frame` has the file's row numbers as its index. `columns` maps each request that named
    columns to their names in the file, and `notes` says what was left out.
    """

    frame: pd.DataFrame
    columns: dict[str, list[str]]
    notes: list[str]


def read_table(
    path: Path, requests: Sequence[str], options: argparse.Namespace, may_lack: Collection[str] = ()
) -> Table:
    """Read the columns named by `requests`: each is a name, names with commas, or a number.

    Rows with a gap are dropped, unless its column was asked for by a request in `may_lack`.
    """
    wanted = [name for request in requests for name in (request, *request.split(","))]
    words = [name for name in wanted if not NUMBER.fullmatch(name)]
    sheet = open_sheet(path, words or wanted, options.encoding, options.sheet)
    places = {request: _places(path, sheet, request) for request in requests}
    used = list(dict.fromkeys(place for group in places.values() for place in group))
    if not used:
        fault = f"has no column {requests[0]!r}" if requests else "needs its data columns named"
        raise BadInput(f"{path} {fault}. {_listing(sheet)}")
    if all(NUMBER.fullmatch(name) for name in sheet.header):
        sheet.notes.append(f"Row {sheet.header_row} holds only numbers, but is read as the header.")
    numbers, texts = _data_rows(path, sheet, used, options.totals)

    converted = {}
    for place, column in zip(used, texts, strict=True):
        name = sheet.header[place]
        converted[name] = cells.convert(
            column,
            missing=options.missing,
            decimal=options.decimal,
            semicolons=sheet.separator == ";",
            where=lambda row, name=name: cell_name(path, numbers[row], name),  # type: ignore[misc]
        )
        if alike := cells.lookalikes(converted[name]):
            spellings = " and ".join(map(repr, alike))
            sheet.notes.append(f"Column {name} has {spellings}: check that these are as meant.")
    frame = pd.DataFrame(converted, index=np.array(numbers, dtype=int))
    columns = {text: [sheet.header[p] for p in group] for text, group in places.items() if group}
    needed = [name for text in columns if text not in may_lack for name in columns[text]]
    frame = _without_sum(path, frame, options.totals, sheet.notes)
    frame = _without_gaps(frame, needed, sheet.notes)
    if frame.empty:
        raise BadInput(" ".join([f"{path} has no rows of data.", *sheet.notes]))
    return Table(frame, columns, sheet.notes)


def cell_name(path: Path, row: int, column: str) -> str:
    """Name a cell as the user's editor or spreadsheet numbers it."""
    return f"{path}, row {row}, column {column}"


def _places(path: Path, sheet: Sheet, request: str) -> list[int]:
    """Return the positions of the requested columns; none if the request is a plain number."""
    keys = [key(name) for name in sheet.header]
    if key(request) not in keys and NUMBER.fullmatch(request):
        return []
    places = []
    for name in [request] if key(request) in keys else request.split(","):
        found = [place for place, each in enumerate(keys) if each == key(name)]
        if len(found) > 1:  # n and N may both be there
            found = [place for place in found if sheet.header[place] == tidy(name)] or found
        if len(found) != 1:
            count = "no column" if not found else "several columns called"
            raise BadInput(f"{path} has {count} {name!r}. {_listing(sheet)}")
        places += found
    return places


def _listing(sheet: Sheet) -> str:
    names = ", ".join(name[:60] for name in sheet.header[:200] if name)
    return " ".join([f"Its columns (row {sheet.header_row}) are: {names}.", *sheet.notes[:1]])


def _data_rows(
    path: Path, sheet: Sheet, used: list[int], totals: str | None
) -> tuple[list[int], list[list[str]]]:
    """Return the numbers of the rows that hold data, and the text of the used columns."""
    width = max(place for place, name in enumerate(sheet.header) if name) + 1
    numbers: list[int] = []
    columns: list[list[str]] = [[] for _ in used]
    skipped: dict[str, list[int]] = {"blank": [], "comment": [], "header": [], "totals": []}
    suspects: list[tuple[int, str]] = []
    for number, row in sheet.rows:
        line = "".join(row).strip().lower()
        if not line:
            skipped["blank"].append(number)
            continue
        # "#N/A" and "#1" also start with the sign, but in a row of full width.
        is_short = len(row) < width and bool(sheet.separator)
        if row[0].startswith(("# ", "##", "```") + (("#",) if is_short else ())):
            skipped["comment"].append(number)
            continue
        if row[0] == sheet.header[0] and [tidy(cell) for cell in row] == sheet.header:
            skipped["header"].append(number)
            continue
        if totals != "keep" and SUMMARY_HINT.search(line):
            labels = [key(cell) for cell in row]
            if any(map(TOTAL.fullmatch, labels)):
                skipped["totals"].append(number)
                continue
            suspects += [(number, label) for label in labels if PERHAPS_TOTAL.fullmatch(label)]
        # In a text file the cells may have slipped sideways. In a workbook they cannot.
        if is_short or (sheet.separator and "".join(row[width:]).strip()):
            raise BadInput(
                f"{path}, row {number} has {plural(len(row), 'cell')}, but the header has {width}. "
                "Look for a note, a lost separator or a decimal comma; a row that starts with "
                "'# ' is skipped"
            )
        numbers.append(number)
        for column, place in zip(columns, used, strict=True):
            column.append(row[place] if place < len(row) else "")

    # A label that occurs only once, at an end of the table, is no ordinary category.
    times, ends = Counter(label for _, label in suspects), numbers[:1] + numbers[-3:]
    for number, label in suspects:
        if times[label] == 1 and number in ends and number in numbers:
            _ask_about_totals(path, number, f"it is labelled {label!r}", totals)
            skipped["totals"].append(number)
            position = numbers.index(number)
            for kept in (numbers, *columns):
                del kept[position]  # type: ignore[attr-defined]
    skipped["blank"] = [number for number in skipped["blank"] if numbers and number < numbers[-1]]
    for kind, rows in skipped.items():
        if rows:
            advice = "; --totals keep counts such rows as data" if kind == "totals" else ""
            sheet.notes.append(f"Skipped {plural(len(rows), kind + ' row')} {_at(rows)}{advice}.")
    return numbers, columns


def _without_sum(
    path: Path, frame: pd.DataFrame, totals: str | None, notes: list[str]
) -> pd.DataFrame:
    """Deal with a last row that adds up a column, whatever its label."""
    columns = frame.select_dtypes(float)
    sums = [name for name, column in columns.items() if _ends_in_sum(column)]
    # Among a few small numbers, one column adds up by chance too often.
    by_chance = len(frame) < 6 and len(sums) < columns.iloc[-1:].count().sum()
    if totals == "keep" or not sums or by_chance:
        return frame
    number = frame.index[-1]
    _ask_about_totals(path, number, f"its {sums[0]} is the sum of the rows above", totals)
    notes.append(f"Skipped 1 totals row {_at([number])}.")
    return frame.iloc[:-1]


def _ends_in_sum(column: pd.Series) -> bool:
    above = column.iloc[:-1].dropna()
    counts_up = (column.diff().iloc[1:] == 1).all()  # 1, 2, 3
    if np.count_nonzero(above) < 2 or column.iloc[-1] == 0 or counts_up:
        return False
    rounding = 0 if (above % 1 == 0).all() else 1e-3
    return bool(np.isclose(column.iloc[-1], above.sum(), rtol=rounding, atol=0))


def _ask_about_totals(path: Path, number: int, reason: str, totals: str | None) -> None:
    if totals is None:
        raise BadInput(
            f"{path}, row {number} looks like a totals row: {reason}. "
            "Give --totals drop to leave it out, or --totals keep if it is data"
        )


def _without_gaps(frame: pd.DataFrame, needed: list[str], notes: list[str]) -> pd.DataFrame:
    """Drop the rows that lack a needed value, and count every column's gaps."""
    gaps = frame.isna()
    for name, column in gaps.items():
        if column.any():
            rows = frame.index[column]
            notes.append(f"Column {name} has {plural(len(rows), 'missing value')} {_at(rows)}.")
    dropped = gaps[needed].any(axis=1)
    if dropped.any():
        notes.append(f"Left out {plural(dropped.sum(), 'row')} with missing values.")
    return frame[~dropped]


def _at(rows: Sequence[int]) -> str:
    shown = ", ".join(map(str, rows[:5])) + (", ..." if len(rows) > 5 else "")
    return f"(row{'s' if len(rows) > 1 else ''} {shown})"
