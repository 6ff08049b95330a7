"""A CSV, TSV or .xlsx file as numbered rows of text, and the header among them."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from gallery.cli.errors import BadInput

MAX_BYTES = 250_000_000
MAX_ROWS = 5_000_000
HEADER_WITHIN = 100
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

type Row = tuple[int, list[str]]


@dataclass
class Sheet:
    """A table: its header, the rows below that, and the separator ("" in a workbook)."""

    header: list[str]
    header_row: int
    rows: Iterator[Row]
    separator: str
    notes: list[str]


def tidy(cell: str) -> str:
    """Return the text with single spaces, no control characters and accents spelled one way."""
    if not cell.isprintable():
        cell = re.sub(r"[\x00-\x1f\x7f-\x9f\u200b\ufeff]", " ", cell)
    return " ".join(unicodedata.normalize("NFC", cell).split())


def key(name: str) -> str:
    """Return what a column's name is matched by. NumPy writes a header after a ``#``."""
    return tidy(name).removeprefix("# ").casefold()


def open_sheet(path: Path, wanted: list[str], encoding: str, sheet: str | None) -> Sheet:
    """Open the table whose header has the most of the `wanted` column names.

    As the user names the columns, neither the separator nor the header's row has to be guessed.
    """
    content = b""
    if path.stat().st_size <= MAX_BYTES:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)  # a pipe has no size to ask for
    _limit(path, max(path.stat().st_size, len(content)), MAX_BYTES, "bytes")
    notes: list[str] = []
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise BadInput(f"{path} is in a format that cannot be read: save it as .xlsx or CSV")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        rows = _workbook_rows(path, content, sheet, notes)
        heads = {"": list(islice(rows, HEADER_WITHIN))}
    else:
        _limit(path, max(content.count(b"\n"), content.count(b"\r")) - 1, MAX_ROWS, "rows")
        # The tab comes first, so that a lone column is not split at its decimal commas.
        heads = {
            separator: list(islice(_text_rows(path, content, encoding, separator), HEADER_WITHIN))
            for separator in "\t;,"
        }
    keys = {key(name) for name in wanted}
    candidates = [
        (_score(head, place, keys), separator, place)
        for separator, head in heads.items()
        for place in range(len(head))
        if _filled(head[place][1])
    ]
    if not candidates:
        raise BadInput(f"{path} is empty, at least in its first {HEADER_WITHIN} rows")
    _, separator, place = max(candidates, key=lambda candidate: candidate[0])
    number, header = heads[separator][place]
    if above := sum(_filled(cells) > 0 for _, cells in heads[separator][:place]):
        notes.append(f"The header is in row {number}; skipped {plural(above, 'row')} above it.")
    if separator:
        rows = _text_rows(path, content, encoding, separator, strict=True)
    else:
        rows = chain(heads[""], rows)
    names = [tidy(cell) for cell in header]
    return Sheet(names, number, islice(rows, place + 1, None), separator, notes)


def plural(count: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _score(head: list[Row], place: int, keys: set[str]) -> tuple[int, bool, int, bool]:
    """Rate a row as the header: by wanted names, then by not being a comment, then by width."""
    cells = head[place][1]
    matches = {column: key(cell) for column, cell in enumerate(cells) if key(cell) in keys}
    # A value mistaken for a column's name (--heads yes) must not make its row the header.
    if matches and place and _filled(head[place - 1][1]) >= _filled(cells):
        others = [row for _, row in head[:place] + head[place + 1 :]]
        recurs = any(row[c : c + 1] == cells[c : c + 1] for row in others for c in matches)
        has_numbers = any(NUMBER.fullmatch(cell.strip()) for cell in cells)
        if (recurs or has_numbers) and not _is_comment(head[place - 1][1]):
            matches = {}
    # Without a match, a data row that a wrong separator happens to split must not win.
    words = sum(any(map(str.isalpha, cell)) for cell in cells)
    return len(set(matches.values())), not _is_comment(cells), words, len(cells) > 1 and not place


def _filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#")


def _limit(path: Path, size: int, most: int, unit: str) -> None:
    if size > most:
        raise BadInput(f"{path} has {size:,} {unit}, and the limit is {most:,}")


def _text_rows(
    path: Path, content: bytes, encoding: str, separator: str, *, strict: bool = False
) -> Iterator[Row]:
    line = 1
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except LookupError:
        raise BadInput(f"--encoding {encoding} is not a text encoding that Python knows") from None
    except UnicodeError:
        raise BadInput(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or name "
            "its encoding: --encoding cp1252 and --encoding utf-16 are common on Windows"
        ) from None
    except csv.Error as error:
        if strict:
            raise BadInput(f"{path}, row {line}: {error}; look for a stray quote") from None


def _workbook_rows(path: Path, content: bytes, name: str | None, notes: list[str]) -> Iterator[Row]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        _limit(path, unpacked, MAX_BYTES, "bytes when unpacked")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {key(sheet.title): sheet for sheet in book.worksheets}
        titles = ", ".join(sheet.title for sheet in book.worksheets)
        if name is not None and key(name) not in sheets:
            raise BadInput(f"{path} has no sheet {name!r}. Its sheets are: {titles}")
        sheet = book.worksheets[0] if name is None else sheets[key(name)]
        if name is None and len(sheets) > 1:
            notes.append(f"Read the first of the sheets {titles}; --sheet picks another.")
        sheet.reset_dimensions()  # some writers record too small a size, which would hide rows
        for number, cells in enumerate(sheet.iter_rows(values_only=True), start=1):
            yield number, ["" if cell is None else str(cell) for cell in cells]
    except BadInput:
        raise
    except Exception as error:  # a damaged workbook fails in any of the zip, XML and cell layers
        raise BadInput(f"{path} cannot be read as an .xlsx workbook: {error}") from None
