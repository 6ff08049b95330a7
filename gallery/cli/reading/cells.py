"""One column of cells as numbers, dates or names."""

import argparse
import re
from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pandas as pd

from gallery.cli.errors import BadInput
from gallery.cli.reading.options import DATE_ORDERS, ask
from gallery.cli.reading.sheets import STORED_NUMBER, key, tidy

# "None", "-" and "?" are in neither list: they are ordinary names of categories.
MISSING = {"", "#n/a", "<na>"}
# Among numbers these are missing values too. Among names, NA may be Namibia.
PERHAPS_MISSING = {"na", "nan", "n/a", "null"}
# Each decimal mark, and the other one. That, a space or a ' may set off thousands.
MARKS = {"point": (".", ","), "comma": (",", ".")}
NUMBERS = {
    name: re.compile(
        rf"[-+\N{{MINUS SIGN}}]?((\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?"
        rf"|[1-9]\d{{0,2}}([{other} ']\d{{3}})+([{mark}]\d*)?)( ?%)?"
    )
    for name, (mark, other) in MARKS.items()
}
TO_PYTHON = {
    name: str.maketrans(f"{mark}\N{MINUS SIGN}", ".-", f"{other} '%")
    for name, (mark, other) in MARKS.items()
}
# Lines that are each empty or a number as programs write it, and one that may be 1.200 for 1200.
PLAIN = re.compile(r"(?:(?:-?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+)?+\n)*+")
PROVES_POINT = re.compile(r"\.(?![0-9]{3}\n)")
# How else dates are written, once the marks between their parts are all spaces.
NAMED_MONTHS = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"]
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
# Dates that look like numbers: 31.01 and 20240131.
NO_YEAR, NO_MARKS = re.compile(r"[0-3]\d[./][0-3]\d\.?"), re.compile(r"(19|20)\d{6}")
# A year of two digits that Python would put later than this is as likely a century earlier.
LAST_SHORT_YEAR = 2049


def is_number(text: str) -> bool:
    """Tell whether a tidy text spells a number, with either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in NUMBERS.values())


class Column:
    """The cells of one column, of which each different one is converted only once.

    `where` names the cell in a row. `decimal_commas` says that the file comes from where a
    thousand is written 1.000. After a conversion, `unit` says what the numbers count if the cells
    were percentages or dates, and `as_date` turns such a number back into a date, counted from
    `first_day`. `is_names` says that they were read as names.
    """

    def __init__(
        self,
        cells: pd.Series,
        options: argparse.Namespace,
        where: Callable[[int], str],
        decimal_commas: bool,
    ) -> None:
        self.cells, self.options = cells, options
        self.where, self.decimal_commas = where, decimal_commas
        self.declared = set(map(key, options.missing))
        self.gaps = (MISSING | PERHAPS_MISSING | self.declared) - set(map(key, options.not_missing))
        self.codes, self.distinct = pd.factorize(cells.to_numpy())
        self.unit, self.is_names = "", False
        self.first_day: Any = None
        self.as_date: Callable[[float], str] | None = None

    @cached_property
    def every(self) -> dict[str, str]:
        """The tidy text of each different cell."""
        return {cell: tidy(cell) for cell in self.distinct}

    @cached_property
    def texts(self) -> dict[str, str]:
        """The same, without the cells that stand for a missing value."""
        return {cell: text for cell, text in self.every.items() if text.casefold() not in self.gaps}

    def _plain_numbers(self) -> pd.Series | None:
        """Convert a column that leaves nothing to ask all at once; None for any other."""
        lines, options = "\n".join(self.distinct) + "\n", self.options
        if (
            options.decimal == "comma"
            or options.missing
            or options.not_missing
            or lines.count("\n") != len(self.distinct)
            or not PLAIN.fullmatch(lines)
            or ("." in lines and not PROVES_POINT.search(lines))
        ):
            return None
        values = np.where(self.distinct == "", "nan", self.distinct).astype(float)
        return pd.Series(values[self.codes], self.cells.index)

    def labels(self) -> pd.Series:
        """Return the names as they were typed, and NaN where one is missing."""
        self.is_names = True
        self._ask_about_missing()
        names, spellings, choice = {}, dict[str, str](), self.options.similar_names
        for cell, text in self.texts.items():
            plain = re.sub(r"(?<=\d)\.0+$|\.$", "", normalize("NFKC", text).casefold())
            first = spellings.setdefault(plain, text)
            if first != text and choice is None:
                answers = "--similar-names merge", "--similar-names keep"
                self._ask(cell, f"may be the same as {first!r}", *answers)
            names[cell] = first if choice == "merge" else text
        return self._by_row(names)

    def outcomes(self) -> pd.Series:
        """Return counts as numbers, and single outcomes as their words."""
        values = self.numbers(truth_values=False)
        if values.dtype == float and (values % 1 > 0).any():  # codes, of which 1.10 is not 1.1
            return self._by_row(self.texts)
        if values.dtype == object and len(set(map(key, self.texts))) < 2:
            self._ask_about_missing()  # NA may be the other outcome
        return values

    def predictors(self) -> pd.Series:
        """Return names if no cell is a number or a date, and else what `times` does."""
        values = self.times()
        is_words = values.dtype == object and set(map(type, values.dropna().unique())) == {str}
        return self.labels() if is_words else values

    def times(self) -> pd.Series:
        """Return numbers as they are, and dates as the days since the earliest one."""
        options, top = self.options, next(filter(None, self.distinct), "")
        may_be_date = NO_YEAR.fullmatch(top) or NO_MARKS.fullmatch(top)
        if not may_be_date and (plain := self._plain_numbers()) is not None:
            return plain
        texts, first = [*self.texts.values()], next(iter(self.texts), "")
        no_year = all(NO_YEAR.fullmatch(cell.strip()) for cell in self.texts)
        no_marks = all(map(NO_MARKS.fullmatch, texts))
        if no_year and (options.year or not options.decimal):
            texts = [f"{text} {options.year or 2000}" for text in texts]  # 2000 has a 29 February
        if no_marks and (options.dates or not options.decimal):
            texts = [f"{text[:4]}-{text[4:6]}-{text[6:]}" for text in texts]
        if not texts or any(map(is_number, texts)) or not (ways := _dates(texts, options.dates)):
            return self.numbers()
        if (no_year and not options.year) or (no_marks and not options.dates):
            answer = "--year with its year" if no_year else "--dates year-first"
            self._ask(first, "may be a date", f"{answer} if so", "--decimal point for a number")
        dates, *others = ways.values()
        if not all(map(dates.equals, others)):
            self._ask(first, "may be one of several dates", *(f"--dates {each}" for each in ways))
        if no_year and not dates.is_monotonic_increasing:
            self._stop(first, "has no year, and the dates are not in order: add the year to each")
        start, day = dates.min().normalize(), pd.Timedelta(days=1)
        style = "%Y-%m-%d" + " %H:%M:%S" * any(dates != dates.normalize())
        self.as_date = lambda days: f"{(start + days * day).round('s'):{style}}"
        self.unit, self.first_day = f"days since {self.as_date(0)}", start
        return self._by_row(dict(zip(self.texts, (dates - start) / day, strict=True)))

    def numbers(self, *, truth_values: bool = True) -> pd.Series:
        """Return floats, with NaN for gaps. Other text stays, for the model to refuse."""
        if (plain := self._plain_numbers()) is not None:
            return plain
        texts = self.texts
        if truth_values and all(text.casefold() in ("true", "false") for text in texts.values()):
            return self._by_row({cell: float(key(cell) == "true") for cell in texts})
        mark = self.options.decimal or self._decimal_mark()
        values = {cell: _number(cell, text, mark) for cell, text in texts.items()}
        signs = {"%" in cell: cell for cell, value in values.items() if isinstance(value, float)}
        if len(signs) == 2:
            self._stop(signs[False], "has no % sign, unlike others in its column: make them alike")
        self.unit = "percent" if True in signs else ""
        gaps = {_number(text, text, mark) for text in self.declared}  # -999 is also -999.0
        return self._by_row({cell: value for cell, value in values.items() if value not in gaps})

    def _decimal_mark(self) -> str:
        """Return the mark that the column's numbers prove, and stop if they leave it open."""
        fits: dict[tuple[bool, bool], list[str]] = {(True, True): [], (False, True): []}
        point, comma = (pattern.fullmatch for pattern in NUMBERS.values())
        for cell, text in self.texts.items():
            if not cell.startswith(STORED_NUMBER):
                fits.setdefault((bool(point(text)), bool(comma(text))), []).append(cell)
        points, commas, either = fits.get((True, False), []), fits[False, True], fits[True, True]
        mark = "comma" if commas and not points else "point"
        decimal, thousands = MARKS[mark]
        # 1,200 is a thousand only beside the like of 2,300.50.
        is_proved = any(thousands in cell for cell in points or commas)
        unclear = [] if is_proved else [cell for cell in either if thousands in cell]
        # 1.200 is an ordinary decimal, unless it stands beside 900 or the file has decimal commas.
        has_whole_numbers = any(re.fullmatch(r"\d\d+", self.texts[cell]) for cell in either)
        if not (points or commas) and (has_whole_numbers or self.decimal_commas):
            unclear += [cell for cell in either if decimal in cell]
        for cell in unclear:
            answers = (f"--decimal {name}" for name in MARKS)
            self._ask(cell, "may have a decimal mark or a thousands mark", *answers)
        return mark

    def _ask_about_missing(self) -> None:
        unclear = (PERHAPS_MISSING & self.gaps) - self.declared
        for cell, text in self.every.items():
            if text.casefold() in unclear:
                answers = f"--not-missing {text}", f"--missing {text}"
                self._ask(cell, "may be a name or a missing value", *answers)

    def _by_row(self, values: dict[str, Any]) -> pd.Series:
        """Return each row's value from that of its cell, or NaN if the cell has none."""
        kind = object if str in map(type, values.values()) else float
        distinct = np.array([values.get(cell, np.nan) for cell in self.every], dtype=kind)
        return pd.Series(distinct[self.codes], self.cells.index, dtype=kind)

    def _named(self, cell: str) -> str:
        return f"{self.where((self.cells == cell).idxmax())}: {self.every[cell]!r}"

    def _ask(self, cell: str, doubt: str, *answers: str) -> NoReturn:
        ask(f"{self._named(cell)} {doubt}", *answers)

    def _stop(self, cell: str, problem: str) -> NoReturn:
        raise BadInput(f"{self._named(cell)} {problem}")


def _number(cell: str, text: str, mark: str) -> float | str:
    """Return the number that a cell's tidy text spells with this decimal mark, or else the text."""
    mark = "point" if cell.startswith(STORED_NUMBER) else mark
    return float(text.translate(TO_PYTHON[mark])) if NUMBERS[mark].fullmatch(text) else text


def _dates(texts: list[str], order: str | None) -> dict[str, pd.DatetimeIndex]:
    """Return the texts as dates, under each order of day, month and year that fits all of them."""
    styles = {"ISO8601": "year-first"}
    if not all(re.match(r"\d{4}-\d\d", text) for text in texts):
        texts = [re.sub(r"[-./, ]+", " ", text) for text in texts]
        days = {day: name for name, day in DATE_ORDERS.items() if order in (None, name)}
        days |= dict.fromkeys(NAMED_MONTHS, "")
        days |= {day.replace("Y", "y"): name for day, name in days.items() if "%d" in day}
        styles = {day + clock: days[day] for day, clock in product(days, CLOCKS)}
    ways = {}
    for style, name in styles.items():
        if pd.notna(pd.to_datetime(texts[0], format=style, errors="coerce")):
            dates = pd.to_datetime(texts, format=style, errors="coerce", utc=True)
            if not dates.hasnans and not ("%y" in style and dates.year.max() > LAST_SHORT_YEAR):
                ways[name] = dates
    return ways
