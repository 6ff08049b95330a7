"""A text file or a workbook as numbered rows of cells."""

import argparse
import csv
import gzip
import io
import re
import sys
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import webencodings

from gallery.cli.errors import BadInput
from gallery.cli.reading.options import SEPARATORS, ask

# A larger file would not fit in a laptop's memory once it is split into cells.
MAX_BYTES = 250_000_000
MAX_ROWS = 5_000_000
# Starts a cell that a workbook stores as a number, which no decimal mark may reinterpret. It is a
# control character: a workbook's text cannot hold it, and `tidy` takes it off.
STORED_NUMBER = "\x01"
DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)

type Row = tuple[int, list[str]]


def tidy(cell: str) -> str:
    """Return the text with single spaces, no control characters and accents spelled one way."""
    if not cell.isprintable():
        cell = re.sub(r"[\x00-\x1f\x7f-\x9f\u200b\ufeff]", " ", cell)
    return " ".join(unicodedata.normalize("NFC", cell).split())


def key(name: str) -> str:
    """Return what a name is matched by: its tidy text in lower case."""
    return tidy(name).casefold()


class Sheet:
    """A text file's `lines`, or a workbook's `cells`.

    A workbook may also have columns with `merged` numbers, and cells whose formula `sums_up` their
    own column, as (row, column).
    """

    def __init__(self, path: Path, options: argparse.Namespace) -> None:
        self.name, self.options = "standard input" if str(path) == "-" else path.name, options
        self.lines: list[str] = []
        self.cells: list[Row] = []
        self.notes: list[str] = []
        self.merged: set[int] = set()
        self.sums_up: set[tuple[int, int]] = set()
        suffix = path.suffix.lower()
        if suffix in (".xls", ".ods", ".numbers"):
            raise BadInput(
                f"{self.name} is in a format that cannot be read: save it as .xlsx or CSV"
            )
        opener: Any = gzip.open if suffix == ".gz" else open
        try:
            with nullcontext(sys.stdin.buffer) if str(path) == "-" else opener(path, "rb") as file:
                content = file.read(MAX_BYTES + 1)
        except DAMAGE as error:
            raise BadInput(f"{self.name} cannot be unpacked: {error}") from None
        self._limit(len(content), MAX_BYTES, "bytes")
        if suffix in (".xlsx", ".xlsm"):
            try:
                self._read_workbook(content)
            except (*DAMAGE, SyntaxError, KeyError, ValueError) as error:
                raise BadInput(
                    f"{self.name} cannot be read as an .xlsx workbook: {error}"
                ) from None
            return
        self._limit(max(content.count(b"\n"), content.count(b"\r")) - 1, MAX_ROWS, "rows")
        encoding = webencodings.Encoding(options.encoding.name, options.encoding)
        try:
            text, _ = webencodings.decode(content, encoding, errors="strict")
        except UnicodeError:
            usual = "its encoding (--encoding cp1252 is common on Windows)"
            ask(f"{self.name} is not {encoding.name} text", usual, "save it as CSV UTF-8")
        self.lines = io.StringIO(text, newline="").readlines()

    def rows(self, separator: str, *, strict: bool = False) -> Iterator[Row]:
        """Yield the rows from the top. Unless `strict`, a stray quote is no error."""
        yield from self.cells
        mark, quotes = SEPARATORS[separator], self.options.quotes
        lines: Iterable[str] = self.lines
        if separator in ("space", "tabs"):
            run = re.compile(r"[ \t]+" if separator == "space" else r"\t[ \t]*")
            lines = (run.sub(mark, line.strip()) + "\n" for line in lines)
        quoting: Any = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
        reader = csv.reader(
            lines, delimiter=mark, quoting=quoting, skipinitialspace=True, strict=strict
        )
        line = 1
        try:
            for cells in reader:
                if strict and reader.line_num > line and quotes is None:
                    parts = self.lines[line - 1 : reader.line_num]
                    if all(part.count(mark) >= len(cells) - 1 for part in parts):
                        doubt = f"{self.name}, row {line}: a quote joins whole rows into one cell"
                        ask(doubt, "--quotes if that is meant", '--no-quotes if " is a ditto mark')
                if separator == "space" and cells[:1] == ["#"]:  # a comment's sign is no cell
                    cells[:2] = ["# " + "".join(cells[1:2])]
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                doubt = f"{self.name}, row {line}: {error}. Look for a stray quote"
                ask(doubt, '--no-quotes if " encloses nothing')

    def _limit(self, size: int, most: int, unit: str) -> None:
        if size > most:
            raise BadInput(f"{self.name} has more than {most:,} {unit}, which is the limit")

    def _read_workbook(self, content: bytes) -> None:
        from openpyxl import load_workbook
        from openpyxl.utils import get_column_letter

        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            self._limit(sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes")
            xml = b"".join(map(archive.read, archive.namelist()))
        # Only the slow way of loading knows merged cells, and formulas take a second pass.
        has_merges, has_formulas = b"mergeCell" in xml, b"f>" in xml
        book = load_workbook(io.BytesIO(content), read_only=not has_merges, data_only=True)
        titles = {key(sheet.title): sheet.title for sheet in book.worksheets}
        listing, wanted = ", ".join(titles.values()), self.options.sheet
        if not (title := titles.get(key(wanted or next(iter(titles))))):
            raise BadInput(f"{self.name} has no sheet {wanted!r}, only {listing}")
        if not wanted and len(titles) > 1:
            self.notes.append(f"Read the first of the sheets {listing}; --sheet picks another.")
        self.cells = list(_rows_of(book[title]))
        for span in book[title].merged_cells.ranges if has_merges else ():
            column = span.min_col - 1
            top, *below = (cells for _, cells in self.cells[span.min_row - 1 : span.max_row])
            for cells in below:
                if top[column].startswith(STORED_NUMBER):
                    self.merged.add(column)
                else:
                    cells[column] = top[column]
        if has_formulas:
            for row, cells in _rows_of(load_workbook(io.BytesIO(content), read_only=True)[title]):
                for column, cell in enumerate(cells):
                    own = rf"\b{get_column_letter(column + 1)}\$?\d+"
                    if cell.startswith("=") and re.search(rf"{own}:\$?{own}", cell):
                        self.sums_up.add((row, column))


def _rows_of(worksheet: Any) -> Iterator[Row]:
    if worksheet.parent.read_only:
        worksheet.reset_dimensions()  # some writers record too small a size, which hides rows
    for number, cells in enumerate(worksheet.iter_rows(values_only=True), start=1):
        yield number, [*map(_as_text, cells)]


def _as_text(cell: Any) -> str:
    """Return a workbook's cell as text. A number that a spreadsheet shows as whole is whole."""
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return "" if cell is None else str(cell)
    shown = f"{cell:.15g}"
    return STORED_NUMBER + (shown if shown.lstrip("-").isdecimal() else repr(cell))
