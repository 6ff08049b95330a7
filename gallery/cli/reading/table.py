"""The columns that a fit asks for, with an account of every row that was left out."""

import argparse
import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gallery.cli.errors import BadInput
from gallery.cli.reading import totals
from gallery.cli.reading.cells import MISSING, PERHAPS_MISSING, Column, is_number
from gallery.cli.reading.header import COMMENT_SIGNS, TOP_ROWS, find_header
from gallery.cli.reading.options import ask
from gallery.cli.reading.sheets import Sheet, key, tidy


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

    def __init__(self, path: Path, requests: list[Request], options: argparse.Namespace) -> None:
        self.options, self.sheet = options, Sheet(path, options)
        self.header = header = find_header(self.sheet, [request.text for request in requests])
        places = {each: found for each in requests if (found := header.columns(each.text))}
        if not places:
            unknown = [f"has no column {request.text!r}" for request in requests]
            raise header.refusal([*unknown, "needs its data columns named"][0])
        self._kept = set(options.keep_rows)
        self._left_out: dict[str, list[int]] = defaultdict(list)
        wanted = sorted({(place, each.kind) for each, found in places.items() for place in found})
        cells, labels = self._read_rows(sorted({0, *(place for place, _ in wanted)}))
        self.sheet.lines = []  # frees the memory of a long file
        frame = self._convert(cells, wanted)
        if summaries := self._summary_rows(frame, cells[0], labels):
            self._left_out["of totals, which --totals keep counts as data"] = summaries
            frame = self._convert(cells.drop(summaries), wanted)
        for each, found in places.items():
            for place in () if each.takes_gaps else found:
                gaps = frame[place, each.kind].isna()
                self._left_out[f"with no value for {header.names[place]}"] += [*frame.index[gaps]]
                frame = frame[~gaps]
        self.values = {}
        for each, found in places.items():
            chosen = frame[[(place, each.kind) for place in found]]
            self.values[each] = chosen.set_axis([header.names[place] for place in found], axis=1)
        self.notes = self._account(frame)
        if frame.empty:
            raise BadInput(" ".join([f"{self.sheet.name} has no rows of data.", *self.notes[1:]]))

    def cell_name(self, row: int, column: str) -> str:
        """Name a cell as the user's editor or spreadsheet numbers it."""
        return f"{self.sheet.name}, row {row}, column {column}"

    def _read_rows(self, used: list[int]) -> tuple[pd.DataFrame, dict[int, str]]:
        """Return the used cells of the rows that may be data, and any labels such as "mean"."""
        header, skipped = self.header, set(self.options.skip_rows)
        width, numbers, labels, blank = len(header.names), array("q"), {}, []
        columns: dict[int, list[str]] = {place: [] for place in used}
        self._ask_about_more_header()
        for number, row in self.sheet.rows(header.separator, strict=True):
            if number <= header.row:
                continue
            line = "\t".join(row).strip().lower()
            if not line:
                blank.append(number)
                continue
            if (
                number in skipped
                or len(row) != width
                or line[0] in "#`"
                or row[0] == header.names[0]
            ):
                if reason := "as asked" if number in skipped else self._why_not_data(number, row):
                    self._left_out[reason].append(number)
                    continue
                row = row + [""] * (width - len(row))
            if line.islower() and (label := totals.LABEL.search(f"\t{line}\t")):  # has letters
                labels[number] = label[1]
            numbers.append(number)
            for place, column in columns.items():
                column.append(row[place])
        last = numbers[-1] if numbers else 0
        self._left_out["of empty cells"] = [number for number in blank if number < last]
        return pd.DataFrame(columns, np.array(numbers, int), dtype=object), labels

    def _lacks_numbers(self, row: list[str]) -> bool:
        """Tell whether a row cannot be data, as it has no number where most rows have one."""
        sample = [cells for cells in self.header.sample.values() if cells != row]
        numeric = [
            cell
            for place, cell in enumerate(row)
            if 2 * sum(is_number("".join(each[place : place + 1])) for each in sample) > len(sample)
        ]
        return bool(numeric) and not any(map(is_number, numeric))

    def _ask_about_more_header(self) -> None:
        """Stop if the header may go on, with units or with the codes that survey tools write."""
        rows, suspects = [], []
        for number, row in [*self.header.sample.items()][:2]:
            words = [cell for cell in row if key(cell) not in MISSING | PERHAPS_MISSING]
            if any(map(is_number, row)) or row[: len(self.header.names)] == self.header.names:
                break
            rows.append(number)
            is_code = all(cell.startswith('{"') for cell in row)
            # Only a word above numbers counts here: an empty cell may be a gap in the data.
            if is_code or self._lacks_numbers([cell if cell in words else "0" for cell in row]):
                suspects = rows.copy()
        self._ask("may be more of the header", suspects)

    def _why_not_data(self, number: int, row: list[str]) -> str | None:
        """Return why an unusual row is left out, or None if it is data. Stop if that is unclear."""
        names, row = self.header.names, [*map(tidy, row)]
        # In a text file the cells may have slipped sideways. In a workbook they cannot.
        is_short = len(row) < len(names) and bool(self.sheet.lines)
        is_long = any(row[len(names) :]) and bool(self.sheet.lines)
        is_comment = row[0].startswith(COMMENT_SIGNS) or (is_short and row[0].startswith("#"))
        if number in self._kept:
            return None
        if is_comment or row[: len(names)] == names:
            if is_short or is_long or self._lacks_numbers(row):
                return "of comment" if is_comment else "with the header again"
            if is_comment or len(names) > 1:
                self._ask(f"may be {'a comment' if is_comment else 'the header again'}", [number])
        if is_short or is_long:
            ask(
                f"{self.sheet.name}, row {number} has {plural(len(row), 'cell')}, but the table "
                f"has {len(names)}. Look for a lost separator or a decimal comma",
                f"--skip-rows {number} if it is a note",
                f"--keep-rows {number} if its last cells are empty"
                if is_short
                else "--row-names if each row starts with a name",
                "--separator if that was mistaken",
            )
        return None

    def _ask(self, doubt: str, rows: list[int]) -> None:
        if rows := [row for row in rows if row not in self._kept]:
            listed = ",".join(map(str, rows))
            answers = (
                f"--skip-rows {listed} to leave that out",
                f"--keep-rows {listed} if it is data",
            )
            ask(f"{self.sheet.name}, {_at(rows)} {doubt}", *answers)

    def _convert(self, cells: pd.DataFrame, wanted: list[tuple[int, str]]) -> pd.DataFrame:
        """Return a column of values for each (position, kind)."""
        header = self.header
        filled = {place for name in self.options.fill_down for place in header.columns(name)}
        decimal_commas = header.separator == "semicolon" or any(
            "," in cell and is_number(cell) for row in header.sample.values() for cell in row
        )
        self.columns: dict[tuple[int, str], Column] = {}
        values = {}
        for place, kind in wanted:
            name, texts = header.names[place], cells[place]
            if place in filled:
                texts = texts.where(texts != "").ffill().fillna("")
            where = partial(self.cell_name, column=name)
            column = self.columns[place, kind] = Column(texts, self.options, where, decimal_commas)
            values[place, kind] = getattr(column, kind)()
            if not (place in filled or "" in self.options.missing) and (
                place in self.sheet.merged or (column.is_names and _heads_groups(texts))
            ):
                doubt = f"{self.sheet.name}, column {name}: an empty cell may repeat the one above"
                ask(doubt, f'--fill-down "{name}" if it does', '--missing "" if it is missing')
        return pd.DataFrame(values)

    def _summary_rows(
        self, frame: pd.DataFrame, firsts: pd.Series, labels: dict[int, str]
    ) -> list[int]:
        """Return the rows of totals to leave out. Stop unless that was asked for, or is proved."""
        if self.options.totals == "keep" or frame.empty:
            return []
        named = [at for at, column in self.columns.items() if column.is_names]
        summed = [at for at, column in self.columns.items() if not (at in named or column.as_date)]
        numbers = frame[summed].apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
        numbers = numbers.astype(float).replace([np.inf, -np.inf], np.nan)
        names = {key(text) for at in named for text in self.columns[at].texts}
        if numbers.empty:  # then a word in an unused column cannot make a row a total
            labels = {row: label for row, label in labels.items() if label in names}
        # A row stands apart below a blank one, or if its first cell is of a new sort.
        sorts = firsts.tail(TOP_ROWS).map(lambda x: (x == "", any(map(str.isdigit, x))))
        set_apart = {*sorts.drop_duplicates().index, *np.add(self._left_out["of empty cells"], 1)}
        computed = {row for row, place in self.sheet.sums_up if place in dict(summed)}
        suspects = {*totals.by_label(numbers, labels), *totals.by_value(numbers, set_apart)}
        suspects |= computed & set(frame.index[-totals.FOOTER_ROWS :])
        rows = [row for row in sorted(suspects - self._kept) if frame.loc[row].notna().any()]
        if not rows or self.options.totals == "drop":
            return rows
        # Proof is a table that ends in sums which are headed "Total", in a column that is not used.
        headed = [row for row in rows if re.fullmatch(totals.TOTAL, key(firsts[row]))]
        ends_in_sum = rows[-1] == frame.index[-1] and numbers.iloc[-1].gt(numbers.drop(rows).max())
        if (
            0 in dict(named)
            or not np.any(ends_in_sum)
            or totals.equal_to("sum", numbers, headed) != rows
        ):
            answers = "--totals drop to leave that out", "--totals keep if it is data"
            ask(f"{self.sheet.name}, {_at(rows)} may sum up other rows", *answers)
        return rows

    def _account(self, frame: pd.DataFrame) -> list[str]:
        header = self.header
        left_out = {reason: rows for reason, rows in self._left_out.items() if rows}
        total = len(frame) + sum(map(len, left_out.values()))
        used = f", and used {len(frame):,}" if left_out else ""
        notes = [f"Read {plural(total, 'row')} of {self.sheet.name}{used}."]
        for reason, rows in left_out.items():
            notes.append(f"Left out {plural(len(rows), 'row')} {reason} ({_at(rows)}).")
        if not header.row:
            notes.append("There is no header, so the columns are called 1, 2 and so on.")
            if (width := len({place for place, _ in self.columns})) < len(header.names):
                notes.append(f"Used {width:,} of the {len(header.names):,} columns.")
        if above := sum(row < header.row for row in header.top):
            notes.append(
                f"The header is in row {header.row}; skipped {plural(above, 'row')} above."
            )
        for (place, kind), column in self.columns.items():
            if column.unit:
                notes.append(f"Column {header.names[place]} is in {column.unit}.")
            if gaps := frame[place, kind].isna().sum():
                notes.append(f"Column {header.names[place]} has {plural(gaps, 'missing value')}.")
        return notes + self.sheet.notes


def plural(count: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _heads_groups(names: pd.Series) -> bool:
    """Tell whether each name occurs once, with empty cells below it, as in a pivot table."""
    filled = names[names != ""]
    return len(names) - len(filled) > 1 and names.iloc[0] != "" and filled.is_unique


def _at(rows: Sequence[int]) -> str:
    shown = ", ".join(map(str, rows[:10])) + (", ..." if len(rows) > 10 else "")
    return f"row{'s' if len(rows) > 1 else ''} {shown}"
