"""The columns that a fit asks for, with an account of every row that was left out."""

import argparse
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from gallery.cli.errors import BadInput
from gallery.cli.reading import totals
from gallery.cli.reading.cells import Column, is_number
from gallery.cli.reading.header import Header, is_comment
from gallery.cli.reading.sheets import Row, Sheet, key, tidy


@dataclass(frozen=True)
class Request:
    """What a data option asks for.

    `text` is a column's name, several with commas between, or one number for all rows. `kind` is
    the method of `Column` that converts it. Rows with a gap in it stay only if it `takes_gaps`.
    """

    text: str
    kind: str = "numbers"
    takes_gaps: bool = False


class DataFile:
    """The requested columns of a file.

    Attributes
    ----------
    values : dict
        For each request that named columns, a DataFrame with the file's row numbers as its index.
    columns : dict
        The `Column` behind each (position, kind).
    notes : list of str
        How many rows were read and used, why each of the others was left out, and any units.
    """

    def __init__(
        self, path: Path, requests: Sequence[Request], options: argparse.Namespace
    ) -> None:
        self.options, self.sheet = options, Sheet(path, options)
        self.header = header = Header(self.sheet, [request.text for request in requests])
        places = {each: found for each in requests if (found := header.columns(each.text))}
        if not places:
            raise header.refusal(
                f"has no column {requests[0].text!r}"
                if requests
                else "needs its data columns named"
            )
        self._kept = set(options.keep_rows)
        self._left_out: dict[str, list[int]] = defaultdict(list)
        wanted = {(place, each.kind) for each, found in places.items() for place in found}
        cells = self._read_rows(sorted({place for place, _ in wanted}))
        frame = self._convert(cells, wanted)
        if summaries := self._summary_rows(frame):
            self._left_out["of totals, which --totals keep counts as data"] = summaries
            frame = self._convert(cells.drop(summaries), wanted)
        for each, found in places.items():
            for place in () if each.takes_gaps else found:
                if (gaps := frame[place, each.kind].isna()).any():
                    self._left_out[f"with no value for {header.names[place]}"] += list(
                        frame.index[gaps]
                    )
                    frame = frame[~gaps]
        self.values = {
            each: frame[[(place, each.kind) for place in found]].set_axis(
                [header.names[place] for place in found], axis=1
            )
            for each, found in places.items()
        }
        self.notes = self._account(frame)
        if frame.empty:
            raise BadInput(" ".join([f"{self.sheet.name} has no rows of data.", *self.notes[1:]]))

    def cell_name(self, row: int, column: str) -> str:
        """Name a cell as the user's editor or spreadsheet numbers it."""
        return f"{self.sheet.name}, row {row}, column {column}"

    def _read_rows(self, used: list[int]) -> pd.DataFrame:
        """Return the used cells of the rows that may be data, and note what `totals` will need."""
        names, skipped = self.header.names, set(self.options.skip_rows)
        width, first_name = len(names), names[0]
        self._ask(
            "may be more of the header",
            [
                row
                for row in self.header.further_rows()
                if not self._repeats_header(dict(self.header.sample)[row])
            ],
        )
        numbers: list[int] = []
        columns: list[list[str]] = [[] for _ in used]
        blank: list[int] = []
        self._hinted: dict[int, list[str]] = {}
        self._last: deque[Row] = deque(maxlen=totals.FOOTER_ROWS)
        rows = self.sheet.rows(self.header.separator, strict=True)
        for number, row in rows:
            if number <= self.header.row:
                continue
            line = "".join(row).strip().lower()
            if not line:
                blank.append(number)
                continue
            if number in skipped:
                self._left_out["as asked"].append(number)
                continue
            if len(row) != width or line[0] in "#`" or row[0] == first_name:
                if reason := self._why_not_data(number, row):
                    self._left_out[reason].append(number)
                    continue
                row = row + [""] * (width - len(row))
            if totals.HINT.search(line):
                self._hinted[number] = row
            self._last.append((number, row))
            numbers.append(number)
            for column, place in zip(columns, used, strict=True):
                column.append(row[place])
        self._blank = [number for number in blank if numbers and number < numbers[-1]]
        self._left_out["of empty cells"] = self._blank
        return pd.DataFrame(
            dict(zip(used, columns, strict=True)), np.array(numbers, dtype=int), dtype=object
        )

    def _why_not_data(self, number: int, row: list[str]) -> str | None:
        """Return why an unusual row is left out, or None if it is data. Stop if that is unclear."""
        width = len(self.header.names)
        # In a text file the cells may have slipped sideways. In a workbook they cannot.
        is_short = len(row) < width and bool(self.sheet.text)
        is_long = any(map(tidy, row[width:])) and bool(self.sheet.text)
        if number not in self._kept:
            if is_comment(row) or (is_short and row[0].startswith("#")):
                if not is_short and not is_long and any(map(is_number, row[1:])):
                    self._ask("may be a comment", [number])
                return "of comment"
            if self._repeats_header(row):
                return "with the header again"
            if width > 1 and list(map(tidy, row)) == self.header.names:
                self._ask("may be the header again", [number])
            if is_short or is_long:
                remedy = (
                    "--row-names if each row starts with a name"
                    if is_long
                    else f"--keep-rows {number} if its last cells are empty"
                )
                raise BadInput(
                    f"{self.sheet.name}, row {number} has {plural(len(row), 'cell')}, but the table "
                    f"has {width}. Look for a lost separator or a decimal comma. Give --skip-rows "
                    f"{number} if it is a note, {remedy}, or --separator if that was mistaken"
                )
        return None

    def _repeats_header(self, row: list[str]) -> bool:
        """Tell whether a row is the header's names where the other rows have numbers."""
        names = self.header.names
        return list(map(tidy, row[: len(names)])) == names and any(
            is_number(cell) and not is_number(name)
            for _, cells in self.header.sample
            for cell, name in zip(cells, names, strict=False)
        )

    def _ask(self, doubt: str, rows: list[int]) -> None:
        if rows := [row for row in rows if row not in self._kept]:
            spans = _spans(rows)
            raise BadInput(
                f"{self.sheet.name}, {_at(rows)} {doubt}. Give --skip-rows {spans} to leave that "
                f"out, or --keep-rows {spans} if it is data"
            )

    def _convert(self, cells: pd.DataFrame, wanted: set[tuple[int, str]]) -> pd.DataFrame:
        """Return a column of values for each (position, kind)."""
        header = self.header
        filled = {place for name in self.options.fill_down for place in header.columns(name)}
        decimal_commas = header.separator == "semicolon" or any(
            "," in cell and is_number(cell) for _, row in header.sample for cell in row
        )
        self.columns: dict[tuple[int, str], Column] = {}
        converted = {}
        for place, kind in sorted(wanted):
            name, texts = header.names[place], cells[place]
            if place in filled:
                texts = texts.where(texts.str.strip() != "").ffill().fillna("")
            elif "" not in self.options.missing and (
                place in self.sheet.merged or (kind == "labels" and _heads_groups(texts))
            ):
                raise BadInput(
                    f"{self.sheet.name}, column {name}: its empty cells may repeat the cell above. "
                    f'Give --fill-down "{name}" if they do, or --missing "" if they are missing'
                )

            def where(position: int, name: str = name) -> str:
                return self.cell_name(cells.index[position], name)

            column = self.columns[place, kind] = Column(
                texts.to_numpy(), self.options, where, decimal_commas
            )
            values = getattr(column, kind)()
            converted[place, kind] = pd.Series(values, cells.index, dtype=values.dtype)
        return pd.DataFrame(converted)

    def _summary_rows(self, frame: pd.DataFrame) -> list[int]:
        """Return the rows of totals to leave out. Stop unless that was asked for, or is proved."""
        if self.options.totals == "keep" or frame.empty:
            return []
        summed = [
            each
            for each, column in self.columns.items()
            if each[1] != "labels" and not column.as_date
        ]
        numbers = (
            frame[summed]
            .apply(pd.to_numeric, errors="coerce")
            .dropna(axis=1, how="all")
            .astype(float)
        )
        named = {place for place, kind in self.columns if kind == "labels"}
        labels = {}
        for row, cells in sorted((self._hinted | dict(self._last)).items()):
            # With no numbers in use, a word in an unused column cannot make a row a total.
            for word in map(key, cells if numbers.shape[1] else [cells[place] for place in named]):
                if totals.SUMMARY.fullmatch(word) or (
                    row not in labels and totals.STATISTIC.fullmatch(word)
                ):
                    labels[row] = word
        numbered = (
            any(map(str.isdigit, self.header.sample[0][1][0])) if self.header.sample else False
        )
        set_apart = [
            row
            for row, cells in self._last
            if row - 1 in self._blank
            or row in labels
            or not tidy(cells[0])
            or (numbered and not any(map(str.isdigit, cells[0])))
        ]
        computed = [
            row for row, place in self.sheet.formulas if any(place == each for each, _ in summed)
        ]
        suspects = {*totals.by_label(numbers, labels), *totals.by_value(numbers, set_apart)}
        suspects |= set(computed) & {row for row, _ in self._last}
        rows = [row for row in sorted(suspects - self._kept) if frame.loc[row].notna().any()]
        if not rows or self.options.totals == "drop":
            return rows
        # Proof is a table that ends in rows which are headed "Total", unused, and do add up.
        headed = [
            row
            for row in rows
            if row in self._hinted and totals.TOTAL.fullmatch(key(self._hinted[row][0]))
        ]
        if (
            0 not in named
            and rows[-1] == frame.index[-1]
            and totals.adding_up(numbers, headed, means=False) == rows
        ):
            return rows
        raise BadInput(
            f"{self.sheet.name}, {_at(rows)} may sum up other rows. Give --totals drop to leave "
            "that out, or --totals keep if it is data; --skip-rows and --keep-rows take single rows"
        )

    def _account(self, frame: pd.DataFrame) -> list[str]:
        left_out = {reason: rows for reason, rows in self._left_out.items() if rows}
        total = len(frame) + sum(map(len, left_out.values()))
        used = f", and used {len(frame):,}" if left_out else ""
        notes = [f"Read {plural(total, 'row')} of {self.sheet.name}{used}."]
        for reason, rows in left_out.items():
            notes.append(f"Left out {plural(len(rows), 'row')} {reason} ({_at(rows)}).")
        if not self.header.row:
            notes.append("There is no header, so the columns are called 1, 2 and so on.")
        if above := self.header.above:
            notes.append(
                f"The header is in row {self.header.row}; skipped {plural(len(above), 'row')} above it."
            )
        for (place, kind), column in self.columns.items():
            name = self.header.names[place]
            if column.unit:
                notes.append(f"Column {name} is in {column.unit}.")
            if gaps := frame[place, kind].isna().sum():
                notes.append(
                    f"Column {name} has {plural(gaps, 'missing value')}, in rows that are used."
                )
        return notes + self.sheet.notes


def plural(count: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _heads_groups(names: pd.Series) -> bool:
    """Tell whether each name occurs once with empty cells below it, as a pivot table writes them."""
    filled = names[names != ""]
    return len(names) - len(filled) > 1 and names.iloc[0] != "" and filled.is_unique


def _spans(rows: Sequence[int]) -> str:
    """Write rows' numbers as the options take them, such as 2,7-9."""
    runs = [[row for _, row in run] for _, run in groupby(enumerate(rows), lambda x: x[1] - x[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _at(rows: Sequence[int]) -> str:
    shown = ", ".join(map(str, rows[:10])) + (", ..." if len(rows) > 10 else "")
    return f"row{'s' if len(rows) > 1 else ''} {shown}"
