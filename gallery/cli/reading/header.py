"""The separator, the header and the columns of a table, found from the names that were asked for."""

import re
from collections.abc import Sequence
from itertools import islice

from gallery.cli.errors import BadInput
from gallery.cli.reading.cells import is_missing, is_number
from gallery.cli.reading.options import SEPARATORS
from gallery.cli.reading.sheets import Row, Sheet, key, tidy

# Titles and notes above a table are shorter than this, so only these rows are searched.
TOP_ROWS = 100


class Header:
    """Where a sheet's table is.

    Attributes
    ----------
    separator : str
        A key of `SEPARATORS`.
    row : int
        The header's row, or 0 if there is none. The columns are then called 1, 2 and so on.
    names : list of str
        The name above each cell of a row, down to the last cell that has one.
    sample : list
        The first rows below it, without blank ones and comments.
    """

    def __init__(self, sheet: Sheet, requests: Sequence[str]) -> None:
        self.sheet, options = sheet, sheet.options
        # The tab comes first, so that a lone column is not split at its decimal commas.
        separators = [options.separator] if options.separator else list(SEPARATORS)[:-1]
        count = TOP_ROWS + (options.header or 0)
        skipped = set(options.skip_rows)
        self._tops = {
            separator: [
                row
                for row in islice(sheet.rows(separator), count)
                if _filled(row[1]) and row[0] not in skipped
            ]
            for separator in separators
        }
        if not any(self._tops.values()):
            raise BadInput(f"{sheet.name} is empty, at least in its first {TOP_ROWS} rows")
        self.separator, self.row, self.names = self._without_names(requests) or self._by_names(
            requests
        )
        top = self._tops[self.separator]
        self.above = [number for number, _ in top if number < self.row]
        self.sample = [row for row in top if row[0] > self.row and not is_comment(row[1])]
        self.names = self.names[: max(i for i, name in enumerate(self.names) if name) + 1]
        if options.row_names or (options.row_names is None and self._has_row_names()):
            self.names.insert(0, "")
        self._ask_about_aligning_tabs()

    def columns(self, request: str) -> list[int]:
        """Return the positions of a name, or of names with commas between; none for a number."""
        keys = [key(name) or None for name in self.names]
        request = request.removeprefix("# ")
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
                raise self.refusal(
                    f"has {'several columns called' if found else 'no column'} {name!r}"
                )
            places += found
        return places

    def refusal(self, fault: str) -> BadInput:
        """Return the error for a fault in the choice of columns, which lists them."""
        names = ", ".join(name for name in self.names if name)[:2000]
        where = f" (row {self.row})" if self.row else ""
        advice = " With no header, give --header none and call them 1, 2 and so on." * bool(
            self.row
        )
        listing = f"{self.sheet.name} {fault}. Its columns{where} are: {names}.{advice}"
        return BadInput(" ".join([listing, *self.sheet.notes]))

    def further_rows(self) -> list[int]:
        """Return the first rows of the sample if they look like more header: units, or codes."""
        rows = [[tidy(cell) for cell in cells] for _, cells in self.sample]
        first_data = next((i for i, cells in enumerate(rows) if any(map(is_number, cells))), 0)
        count = 0
        for place, cells in enumerate(rows[:2]):
            below = zip(cells, *rows[first_data:], strict=False)
            over_numbers = any(
                not is_missing(top) and all(map(is_number, rest)) for top, *rest in below
            )
            is_code = all(cell.startswith('{"') for cell in cells)  # as survey tools write
            if is_code or (place < first_data and over_numbers):
                count = place + 1
        return [number for number, _ in self.sample[:count]]

    def _without_names(self, requests: Sequence[str]) -> tuple[str, int, list[str]] | None:
        """Return the layout of a table that has no header, or None if it has one."""
        options, name = self.sheet.options, self.sheet.name
        pieces = [piece for request in requests for piece in request.split(",")]
        if options.header or (options.header is None and not all(map(is_number, pieces))):
            return None
        firsts = {
            separator: next(([*map(tidy, row)] for _, row in top if not is_comment(row)), [""])
            for separator, top in self._tops.items()
        }
        numeric = [
            each
            for each, cells in firsts.items()
            if all(map(is_number, filter(None, cells))) and any(cells)
        ]
        if options.header is None:
            if not numeric:
                return None
            cells = max((firsts[each] for each in numeric), key=len)
            if not any(piece in map(str, range(1, len(cells) + 1)) for piece in pieces):
                return None
            if set(pieces) & set(cells) or all(re.fullmatch(r"(19|20)\d\d", x) for x in cells):
                row = next(n for n, row in self._tops[numeric[0]] if not is_comment(row))
                raise BadInput(
                    f"{name}, row {row} holds only numbers. Give --header none if they are data, "
                    f"or --header {row} if they are the columns' names"
                )
        if {"tab", "comma"} <= set(numeric) and firsts["tab"] != firsts["comma"]:
            if options.decimal != "comma":
                raise BadInput(
                    f"{name}: {firsts['tab'][0]!r} may be one number or two. "
                    "Give --separator tab for one, or --separator comma for two"
                )
            numeric = ["tab"]
        splitting = [
            each
            for each in numeric or firsts
            if len(firsts[each]) > 1 and (numeric or each != "space")
        ]
        separator = (splitting or list(firsts))[0]
        return separator, 0, [str(place + 1) for place in range(len(firsts[separator]))]

    def _by_names(self, requests: Sequence[str]) -> tuple[str, int, list[str]]:
        """Return the layout whose header holds the most of the requested names."""
        words = [request for request in requests if not is_number(request)] or requests
        asked = [re.sub(" ?, ?", ",", f",{key(request).removeprefix('# ')},") for request in words]

        def matches(cells: list[str]) -> list[int]:
            spelled = (re.sub(" ?, ?", ",", f",{key(cell)},") for cell in cells)
            return [i for i, name in enumerate(spelled) if any(name in each for each in asked)]

        def rank(candidate: tuple[str, Row]) -> tuple[int, ...]:
            separator, (number, cells) = candidate
            names = _uncommented(cells)
            is_title = _filled(names[1:]) == 0
            return (
                len({key(names[place]) for place in matches(names)}),
                not is_comment(cells),
                separator != "space",
                not any(map(is_number, names)),
                not is_title,
                number if is_comment(cells) else -number,
            )

        chosen = self.sheet.options.header
        candidates = [
            (separator, row)
            for separator, top in self._tops.items()
            for row in top
            if chosen in (None, row[0]) and _filled(_uncommented(row[1]))
        ]
        if not candidates:
            raise BadInput(f"{self.sheet.name} has no names of columns in row {chosen or 1}")
        separator, header = max(candidates, key=rank)
        top, (number, cells) = self._tops[separator], header
        found, place = matches(_uncommented(cells)), top.index(header)
        rows = None
        if chosen is None and found and not is_comment(cells):
            next_number, below = top[min(place + 1, len(top) - 1)]
            over_numbers = any(
                is_number(below[i]) and not is_number(cells[i]) for i in found if i < len(below)
            )
            last_number, above = top[place - 1]
            # A value mistaken for a name (--heads yes) must not make its row the header.
            if place and not over_numbers and not is_comment(above):
                if last_number == number - 1 and _filled(above) >= _filled(cells):
                    rows = last_number, number
            elif next_number > number + 1 and matches(below) and _filled(cells) == 1:
                rows = number, next_number
        if rows:
            shown = [", ".join(map(tidy, dict(top)[row]))[:200] for row in rows]
            raise BadInput(
                f"{self.sheet.name}: the columns' names may be in row {rows[0]} ({shown[0]}) or in "
                f"row {rows[1]} ({shown[1]}). Give --header {rows[0]} or --header {rows[1]}"
            )
        return separator, number, _uncommented(cells)

    def _has_row_names(self) -> bool:
        """Tell whether R or pandas wrote the table, with a name before each row and none above."""
        rows = [cells for _, cells in self.sample]
        if (
            not self.row
            or not self.sheet.text
            or {len(cells) for cells in rows} != {len(self.names) + 1}
        ):
            return False
        # R quotes the names of rows, and no numbers.
        name = re.escape(f'"{rows[0][0]}"{SEPARATORS[self.separator]}')
        quoted = re.search(rf"^{name}(.)", self.sheet.text[:100_000], re.MULTILINE)
        if not any(cells[-1].strip() for cells in rows):  # as after a trailing separator
            return bool(quoted and rows[0][0].isdecimal() and quoted[1] != '"')
        numbered = any(
            all(cells[0] == str(i) for i, cells in enumerate(rows, start)) for start in (0, 1)
        )
        # Between commas, one cell too many is more often a decimal comma.
        return self.separator != "comma" and (numbered or bool(quoted))

    def _ask_about_aligning_tabs(self) -> None:
        """Stop if values stand under a gap in the header, and runs of tabs would explain it."""
        if self.separator != "tab" or self.sheet.options.separator or not self.sheet.text:
            return
        gaps = [place for place, name in enumerate(self.names) if place and not name]
        rows = [cells for _, cells in self.sample]
        if any(_filled(cells[place : place + 1]) for cells in rows for place in gaps):
            raise BadInput(
                f"{self.sheet.name} has values under an empty cell of its header. Give --separator "
                "tabs if tabs were repeated to align the columns, or --separator tab if not"
            )


def is_comment(cells: list[str]) -> bool:
    """Tell whether a row starts with a comment's sign or a code fence."""
    return cells[0].startswith(("# ", "##", "```"))


def _uncommented(cells: list[str]) -> list[str]:
    """Return the names in a row, without the sign that NumPy writes before a header."""
    return [tidy(cells[0]).removeprefix("# "), *map(tidy, cells[1:])]


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(tidy(cell)) for cell in cells)
