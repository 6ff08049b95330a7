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
from gallery.cli.reading.options import SEPARATORS

# A larger file would not fit in a laptop's memory once it is split into cells.
MAX_BYTES = 250_000_000
MAX_ROWS = 5_000_000
# Starts a cell that a workbook stores as a number, which no decimal mark may reinterpret. It is a
# control character: a workbook's text cannot hold it, and `tidy` takes it off.
STORED_NUMBER = "\x01"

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
    """The cells of a file. Only a workbook has `merged` numbers (by column) and `formulas`."""

    def __init__(self, path: Path, options: argparse.Namespace) -> None:
        self.name = "standard input" if str(path) == "-" else path.name
        self.options = options
        self.notes: list[str] = []
        self.merged: set[int] = set()
        self.formulas: set[tuple[int, int]] = set()
        self.text = ""
        self.cells: list[Row] | None = None
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise BadInput(f"{path} is in a format that cannot be read: save it as .xlsx or CSV")
        content = self._read_bytes(path)
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            try:
                self.cells = self._read_workbook(content)
            except (zipfile.BadZipFile, zlib.error, SyntaxError, KeyError, ValueError) as error:
                raise BadInput(f"{path} cannot be read as an .xlsx workbook: {error}") from None
            return
        encoding = webencodings.Encoding(options.encoding.name, options.encoding)
        try:
            self.text, _ = webencodings.decode(content, encoding, errors="strict")
        except UnicodeError:
            raise BadInput(
                f"{self.name} is not {encoding.name} text. Save it as CSV UTF-8, or name its "
                "encoding: --encoding cp1252 is common on Windows"
            ) from None
        self._limit(max(self.text.count("\n"), self.text.count("\r")) - 1, MAX_ROWS, "rows")
        self._lines = io.StringIO(self.text, newline="")

    def rows(self, separator: str, *, strict: bool = False) -> Iterator[Row]:
        """Yield the rows from the top. Unless `strict`, a stray quote is no error."""
        if self.cells is not None:
            yield from self.cells
            return
        self._lines.seek(0)
        mark = SEPARATORS[separator]
        lines: Iterable[str] = self._lines
        if separator in ("space", "tabs"):
            run = re.compile(r"[ \t]+" if separator == "space" else r"\t[ \t]*")
            lines = (run.sub(mark, line.strip()) + "\n" for line in lines)
        quoting = csv.QUOTE_NONE if self.options.quotes is False else csv.QUOTE_MINIMAL
        reader = csv.reader(
            lines, delimiter=mark, quoting=quoting, skipinitialspace=True, strict=strict
        )
        line = 1
        try:
            for cells in reader:
                if strict and reader.line_num > line and self.options.quotes is None:
                    self._ask_about_ditto_marks(line, cells, mark)
                if separator == "space" and cells[:1] == ["#"]:  # a comment's sign is no cell
                    cells[:2] = ["# " + "".join(cells[1:2])]
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise BadInput(
                    f"{self.name}, row {line}: {error}. Look for a stray quote, or give "
                    '--no-quotes if " encloses nothing'
                ) from None

    def _ask_about_ditto_marks(self, line: int, cells: list[str], mark: str) -> None:
        """Stop if each line of a row that spans several would be a whole row without the quotes."""
        if all(part.count(mark) >= len(cells) - 1 for part in mark.join(cells).splitlines()):
            raise BadInput(
                f"{self.name}, row {line}: a quote joins several lines into one cell. Give "
                '--quotes if that is meant, or --no-quotes if " is a ditto mark'
            )

    def _limit(self, size: int, most: int, unit: str) -> None:
        if size > most:
            raise BadInput(f"{self.name} has more than {most:,} {unit}, which is the limit")

    def _read_bytes(self, path: Path) -> bytes:
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with nullcontext(sys.stdin.buffer) if str(path) == "-" else opener(path, "rb") as file:
                content = file.read(MAX_BYTES + 1)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise BadInput(f"{path} cannot be unpacked: {error}") from None
        self._limit(len(content), MAX_BYTES, "bytes")
        return content

    def _read_workbook(self, content: bytes) -> list[Row]:
        from openpyxl import load_workbook
        from openpyxl.utils import get_column_letter

        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            self._limit(sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes")
            xml = b"".join(map(archive.read, archive.namelist()))
        # Only the slow way of loading knows merged cells, and formulas take a second pass.
        has_merges, has_formulas = b"mergeCell" in xml, b"f>" in xml
        book = load_workbook(io.BytesIO(content), read_only=not has_merges, data_only=True)
        titles = [sheet.title for sheet in book.worksheets]
        wanted = key(self.options.sheet or titles[0])
        if not (title := next((title for title in titles if key(title) == wanted), None)):
            raise BadInput(f"{self.name} has no sheet {wanted!r}, only {', '.join(titles)}")
        if self.options.sheet is None and len(titles) > 1:
            self.notes.append(
                f"Read the first of the sheets {', '.join(titles)}; --sheet picks another."
            )

        def values(sheet: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
            if sheet.parent.read_only:
                sheet.reset_dimensions()  # some writers record too small a size, hiding rows
            return enumerate(sheet.iter_rows(values_only=True), start=1)

        rows = [(number, list(map(_as_text, cells))) for number, cells in values(book[title])]
        for span in book[title].merged_cells.ranges if has_merges else ():
            column = span.min_col - 1
            top, *below = (cells for _, cells in rows[span.min_row - 1 : span.max_row])
            for cells in below:
                if top[column].startswith(STORED_NUMBER):
                    self.merged.add(column)
                else:
                    cells[column] = top[column]
        if has_formulas:
            for number, cells in values(load_workbook(io.BytesIO(content), read_only=True)[title]):
                for column, cell in enumerate(cells):
                    if isinstance(cell, str) and cell.startswith("="):
                        own = rf"\b{get_column_letter(column + 1)}\$?\d+"
                        if re.search(rf"{own}:\$?{own}", cell):
                            self.formulas.add((number, column))
        return rows


def _as_text(cell: Any) -> str:
    """Return a workbook's cell as text. A number that a spreadsheet shows as whole is whole."""
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return "" if cell is None else str(cell)
    shown = f"{cell:.15g}"
    return STORED_NUMBER + (shown if shown.lstrip("-").isdecimal() else repr(cell))
