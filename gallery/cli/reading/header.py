"""The separator, the header and the columns of a table, found from the names asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from gallery.cli.errors import BadInput
from gallery.cli.reading.cells import is_number
from gallery.cli.reading.options import SEPARATORS, ask
from gallery.cli.reading.sheets import Sheet, key, tidy

# Titles and notes above a table are shorter than this, so only these rows are searched.
TOP_ROWS = 100
COMMENT_SIGNS = ("# ", "##", "```")

type Rows = dict[int, list[str]]


@dataclass
class Header:
    """The `names` in one `row` of a sheet, whose first rows are `top` under this `separator`.

    With no header, the row is 0 and the columns are called 1, 2 and so on.
    """

    sheet: Sheet
    separator: str
    top: Rows
    row: int
    names: list[str]

    @property
    def sample(self) -> Rows:
        """The first rows below the header, without comments."""
        return {row: cells for row, cells in _uncommented(self.top).items() if row > self.row}

    def columns(self, request: str) -> list[int]:
        """Return the positions of a name, or of names with commas between; none for a number."""
        keys, request = [key(name) or None for name in self.names], request.removeprefix("# ")
        if key(request) not in keys and "," not in request and is_number(request):
            return []
        places, pieces = [], request.split(",")
        while pieces:
            # A name may hold commas itself, so the longest run of pieces that is a name wins.
            sizes = range(len(pieces), 0, -1)
            size = next((size for size in sizes if key(",".join(pieces[:size])) in keys), 1)
            name, pieces = tidy(",".join(pieces[:size])), pieces[size:]
            found = [place for place, each in enumerate(keys) if each == key(name)]
            found = [place for place in found if self.names[place] == name] or found  # n and N
            if len(found) != 1:
                count = "several columns called" if found else "no column"
                raise self.refusal(f"has {count} {name!r}")
            places += found
        return places

    def refusal(self, fault: str) -> BadInput:
        """Return the error for a fault in the choice of columns, which lists them."""
        listing = ", ".join(filter(None, self.names))[:2000]
        advice = " With no header, give --header none and call them 1, 2 and so on."
        columns = f"(row {self.row}) are: {listing}.{advice}" if self.row else f"are: {listing}."
        message = f"{self.sheet.name} {fault}. Its columns {columns}"
        return BadInput(" ".join([message, *self.sheet.notes]))

    def has_row_names(self) -> bool | None:
        """Tell whether each row starts with a name that has no header, or None if it may.

        R writes such names in quotes, and pandas numbers its rows.
        """
        sample, sheet = self.sample, self.sheet
        if not sheet.lines or {len(cells) for cells in sample.values()} != {len(self.names) + 1}:
            return False
        if sheet.options.row_names is not None:
            return sheet.options.row_names
        line, firsts = sheet.lines[min(sample) - 1].rstrip("\r\n"), [r[0] for r in sample.values()]
        quoted = line.startswith('"')
        numbered = any(firsts == [str(i + start) for i in range(len(firsts))] for start in (0, 1))
        if quoted and numbered and not line.endswith('"' + SEPARATORS[self.separator]):
            return True
        # Between commas, one cell too many is more often a decimal comma.
        if self.separator == "comma" or not (quoted or numbered):
            return False
        is_trailing_separator = not any(cells[-1] for cells in sample.values())
        return None if is_trailing_separator or not (quoted or self.names[1:]) else True


def find_header(sheet: Sheet, requests: Sequence[str]) -> Header:
    """Return the header that has the requested columns, and stop if another is plausible."""
    options, tops = sheet.options, {}
    # The tab comes first, so that a lone column is not split at its decimal commas.
    for separator in [options.separator] if options.separator else list(SEPARATORS)[:-1]:
        rows = islice(sheet.rows(separator), TOP_ROWS + (options.header or 0))
        tidied = {row: [*map(tidy, cells)] for row, cells in rows if row not in options.skip_rows}
        tops[separator] = {row: cells for row, cells in tidied.items() if any(cells)}
    if not all(map(_uncommented, tops.values())):
        raise BadInput(f"{sheet.name} is empty, at least in its first {TOP_ROWS} rows")
    header = _numbered(sheet, tops, requests) or _named(sheet, tops, requests)
    if (row_names := header.has_row_names()) is None:
        doubt = f"{sheet.name}: each row may start with a name that has no header"
        ask(doubt, "--row-names if so", "--no-row-names")
    if header.separator == "tab" and sheet.lines and not options.separator:
        gaps = [place for place, name in enumerate(header.names) if place and not name]
        if any(any(cells[i : i + 1]) for cells in header.sample.values() for i in gaps):
            doubt = f"{sheet.name} has values under an empty cell of its header"
            ask(doubt, "--separator tabs if tabs were repeated to align it", "--separator tab")
    header.names[:0] = [""] * row_names
    return header


def _numbered(sheet: Sheet, tops: dict[str, Rows], requests: Sequence[str]) -> Header | None:
    """Return the header of a table that has none, or None if it has one."""
    options, pieces = sheet.options, set(",".join(requests).split(","))
    if options.header or (options.header is None and not all(map(is_number, pieces))):
        return None
    row = min(_uncommented(next(iter(tops.values()))))
    firsts = {separator: top.get(row, [""]) for separator, top in tops.items()}
    names = {each: [str(place + 1) for place in range(len(firsts[each]))] for each in tops}
    numeric = [each for each in tops if all(map(is_number, filter(None, firsts[each])))]
    splitting = [each for each in tops if firsts[each][1:] and each != "space"]
    choices = numeric or splitting or list(tops)
    separator = max(choices, key=lambda each: len(pieces & set(names[each])))
    first, are_places = firsts[separator], pieces & set(names[separator])
    if options.header is None:
        are_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in first)
        if not any(map(is_number, first)) or not (are_places or (numeric and not are_years)):
            return None
        if are_years or pieces & set(first) or not numeric:
            doubt = f"{sheet.name}, row {row} has numbers in it"
            ask(doubt, "--header none if they are data", f"--header {row} if they are names")
    if separator == "tab" and "comma" in numeric and "," in first[0] and not options.decimal:
        doubt = f"{sheet.name}: {first[0]!r} may be one number or two"
        ask(doubt, "--separator tab for one", "--separator comma for two")
    return Header(sheet, separator, tops[separator], 0, names[separator])


def _named(sheet: Sheet, tops: dict[str, Rows], requests: Sequence[str]) -> Header:
    """Return the row and the separator that give the most of the requested names."""
    words = [request for request in requests if not is_number(request)] or requests
    asked = [_between_commas(request.removeprefix("# ")) for request in words]

    def matches(names: list[str]) -> list[int]:
        return [i for i, name in enumerate(names) if any(_between_commas(name) in a for a in asked)]

    def rank(header: Header) -> tuple[int, ...]:
        is_comment = header.top[header.row][0].startswith(COMMENT_SIGNS)
        return (
            len({key(header.names[place]) for place in matches(header.names)}),
            not is_comment,
            header.separator != "space" or len(header.names) == 1,
            not any(map(is_number, header.names)),
            len(header.names) > 1,
            header.row if is_comment else -header.row,  # NumPy's header is the last comment
            header.has_row_names() is not False,
        )

    candidates = []
    for separator, top in tops.items():
        for row, cells in top.items():
            if sheet.options.header in (None, row):
                width = max(place for place, cell in enumerate(cells) if cell) + 1
                names = [cells[0].removeprefix("# "), *cells[1:width]]
                candidates.append(Header(sheet, separator, top, row, names))
    if not candidates:
        raise BadInput(f"{sheet.name} has no names of columns in row {sheet.options.header}")
    header = max(candidates, key=rank)
    row, rows, found = header.row, _uncommented(header.top), matches(header.names)
    if sheet.options.header is None and found and row in rows:
        next_row, below = min(header.sample.items(), default=(0, []))
        over_numbers = any(is_number(below[i]) for i in found if i < len(below))
        # A value mistaken for a name (--heads yes) must not make its row the header.
        under_names = sum(map(bool, rows.get(row - 1, []))) >= sum(map(bool, header.names))
        is_title = len(header.names) == 1 and next_row > row + 1 and matches(below)
        if is_title or (under_names and (not over_numbers or any(map(is_number, header.names)))):
            both = (row, next_row) if is_title else (row - 1, row)
            shown = " or in ".join(f"row {each} ({', '.join(rows[each])[:200]})" for each in both)
            doubt = f"{sheet.name}: the columns' names may be in {shown}"
            ask(doubt, *(f"--header {each}" for each in both))
    return header


def _uncommented(rows: Rows) -> Rows:
    return {row: cells for row, cells in rows.items() if not cells[0].startswith(COMMENT_SIGNS)}


def _between_commas(name: str) -> str:
    """Return a name in the form in which it is part of any list of names that holds it."""
    return re.sub(" ?, ?", ",", f",{key(name)},")
