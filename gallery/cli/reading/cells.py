"""One column of cells as numbers, dates or names."""

import argparse
import re
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from gallery.cli.errors import BadInput
from gallery.cli.reading.sheets import STORED_NUMBER, key, tidy

# "None", "-" and "?" are in neither list: they are ordinary names of categories.
MISSING = frozenset(["", "nan", "#n/a", "<na>"])
# Among numbers these are missing values too. Among names, NA may be Namibia.
PERHAPS_MISSING = frozenset(["na", "n/a", "null"])
# A number, by its decimal mark. Thousands may be set off by the other mark, a space or a '.
NUMBERS = {
    name: re.compile(
        rf"[-+\N{{MINUS SIGN}}]?((\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?"
        rf"|[1-9]\d{{0,2}}([{other} ']\d{{3}})+([{mark}]\d*)?)( ?%)?"
    )
    for name, (mark, other) in {"point": ".,", "comma": ",."}.items()
}
TO_PYTHON = {
    name: str.maketrans(f"{mark}\N{MINUS SIGN}", ".-", f"{other} '%")
    for name, (mark, other) in {"point": ".,", "comma": ",."}.items()
}
# How dates are written, once the marks between their parts are all spaces.
DATES = {
    "day-first": ("%d %m %Y", "%d %m %y"),
    "month-first": ("%m %d %Y", "%m %d %y"),
    "plain": ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %Y"),
}
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
# A leap year, for dates that name no year and include 29 February. Others get the year after.
LEAP_YEAR = 2000


def is_number(cell: str) -> bool:
    """Tell whether the cell spells a number, with either decimal mark."""
    text = tidy(cell)
    return any(pattern.fullmatch(text) for pattern in NUMBERS.values())


def is_missing(cell: str) -> bool:
    """Tell whether the cell would be a missing value among numbers."""
    return key(cell) in MISSING | PERHAPS_MISSING


class Column:
    """The cells of one column, of which each different text is converted only once.

    `where` names the cell at a position. `decimal_commas` says that the file comes from where a
    thousand is written 1.000. After a conversion, `unit` says what the numbers count if the cells
    were percentages or dates, and `as_date` turns such a number back into a date.
    """

    def __init__(
        self,
        cells: Sequence[str],
        options: argparse.Namespace,
        where: Callable[[int], str],
        decimal_commas: bool,
    ) -> None:
        self.options, self.where, self.decimal_commas = options, where, decimal_commas
        self.codes, self.cells = pd.factorize(np.array(cells, dtype=object))
        self.texts = [tidy(cell) for cell in self.cells]
        self.declared = set(map(key, options.missing))
        self.gaps = (MISSING | PERHAPS_MISSING | self.declared) - set(map(key, options.not_missing))
        # Positions among the different texts: of those that are not missing.
        self.present = [i for i, text in enumerate(self.texts) if text.casefold() not in self.gaps]
        self.unit = ""
        self.as_date: Callable[[float], str] | None = None

    def labels(self) -> np.ndarray:
        """Return the names as they were typed, and NaN where one is missing."""
        self._ask_about_missing()
        names = [self.texts[place] for place in self.present]
        spellings: dict[str, str] = {}
        for position, (place, name) in enumerate(zip(self.present, names, strict=True)):
            plain = re.sub(r"(?<=\d)\.0+$|\.$", "", normalize("NFKC", name).casefold())
            first = spellings.setdefault(plain, name)
            if first != name and self.options.similar_names is None:
                self._stop(
                    place,
                    f"may be the same as {first!r}. Give --similar-names merge or --similar-names keep",
                )
            names[position] = first if self.options.similar_names == "merge" else name
        return self._spread(names)

    def outcomes(self) -> np.ndarray:
        """Return counts as numbers, and single outcomes as their words."""
        values = self.numbers(truth_values=False)
        words = {self.texts[place].casefold() for place in self.present}
        if len(words) < 2 and values.dtype == object:  # then NA may be the other outcome
            self._ask_about_missing()
        return values

    def times(self) -> np.ndarray:
        """Return numbers as they are, and dates as the days since the earliest one."""
        texts, order = [self.texts[place] for place in self.present], self.options.dates
        stored = any(self.cells[place].startswith(STORED_NUMBER) for place in self.present)
        no_year = not stored and all(re.fullmatch(r"[0-3]\d[./][0-3]\d\.?", text) for text in texts)
        if no_year and (order or not self.options.decimal):
            year = (
                LEAP_YEAR
                if any(re.match(r"29.02|02.29", text) for text in texts)
                else LEAP_YEAR + 1
            )
            texts = [f"{text} {year}" for text in texts]
        elif any(map(is_number, texts)):
            return self.numbers()
        readings = _date_readings(texts, order) if texts else []
        if not readings:
            return self.numbers()
        if not order and (no_year or not readings[0].equals(readings[-1])):
            number = ", or --decimal point if these are numbers" * no_year
            self._stop(
                self.present[0],
                f"may be a date in either order. Give --dates day-first or --dates month-first{number}",
            )
        dates = readings[0]
        if no_year and not dates.is_monotonic_increasing:
            self._stop(self.present[0], "has no year, and the dates are not in order: add the year")
        start = dates.min().normalize()
        style = ("%d %b" if no_year else "%Y-%m-%d") + " %H:%M:%S" * any(dates != dates.normalize())
        self.as_date = lambda days: f"{(start + pd.Timedelta(days=days)).round('s'):{style}}"
        self.unit = f"days since {self.as_date(0)}"
        return self._spread(list((dates - start) / pd.Timedelta(days=1)))

    def numbers(self, *, truth_values: bool = True) -> np.ndarray:
        """Return floats, with NaN where one is missing. Other text stays, for the model to refuse."""
        texts = [self.texts[place] for place in self.present]
        if truth_values and all(text.casefold() in ("true", "false") for text in texts):
            return self._spread([float(text.casefold() == "true") for text in texts])
        everything = "".join(texts)
        mark = self.options.decimal or self._decimal_mark(everything)
        values = [
            _number(self.cells[place], text, mark)
            for place, text in zip(self.present, texts, strict=True)
        ]
        if "%" in everything:
            signs = {
                text.endswith("%"): place
                for place, text in zip(self.present, texts, strict=True)
                if is_number(text)
            }
            if len(signs) == 2:
                self._stop(
                    signs[False], "has no % sign, unlike others in its column: make them alike"
                )
            self.unit = "percent" if True in signs else ""
        if self.declared:  # -999 marks a gap also where it is written -999.0
            gaps = {_number(text, text, mark) for text in self.declared}
            values = [np.nan if value in gaps else value for value in values]
        return self._spread(values)

    def _decimal_mark(self, everything: str) -> str:
        """Return the mark with which all numbers can be read, and stop if either mark would do."""
        unclear, has_whole_numbers = None, False
        for place in self.present if "," in everything or "." in everything else ():
            text = self.texts[place]
            if self.cells[place].startswith(STORED_NUMBER):
                continue
            marks = [mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(text)]
            if len(marks) == 1:
                return marks[0]
            if marks and ("," in text or "." in text):
                unclear = place if unclear is None or "," in text else unclear
            elif marks:
                has_whole_numbers |= len(text) > 1
        # 1.200 is an ordinary decimal, unless it stands beside 900 or the file has decimal commas.
        if unclear is not None and (
            "," in self.texts[unclear] or has_whole_numbers or self.decimal_commas
        ):
            self._stop(
                unclear,
                "may have a decimal mark or a thousands mark. Give --decimal point or --decimal comma",
            )
        return "point"

    def _ask_about_missing(self) -> None:
        unclear = (PERHAPS_MISSING & self.gaps) - self.declared
        for place, text in enumerate(self.texts):
            if text.casefold() in unclear:
                self._stop(
                    place,
                    f"may be a name or a missing value. Give --not-missing {text} or --missing {text}",
                )

    def _spread(self, values: list[Any]) -> np.ndarray:
        """Return a value for every row, from one for each different text that is not missing."""
        kind = object if any(isinstance(value, str) for value in values) else float
        distinct = np.full(len(self.texts), np.nan, dtype=kind)
        distinct[self.present] = np.array(values, dtype=kind)
        return distinct[self.codes]

    def _stop(self, place: int, problem: str) -> None:
        cell = self.where(int(np.argmax(self.codes == place)))
        raise BadInput(f"{cell}: {self.texts[place]!r} {problem}")


def _number(cell: str, text: str, mark: str) -> float | str:
    """Return the number that a cell's tidy text spells with this decimal mark, or else the text."""
    mark = "point" if cell.startswith(STORED_NUMBER) else mark
    return float(text.translate(TO_PYTHON[mark])) if NUMBERS[mark].fullmatch(text) else text


def _date_readings(texts: list[str], order: str | None) -> list[pd.DatetimeIndex]:
    """Return the texts as dates, once for each way of writing them that fits all of them."""
    if all(re.match(r"\d{4}-\d\d", text) for text in texts):
        readings = [pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)]
    else:
        spaced = [re.sub(r"[-./, ]+", " ", text) for text in texts]
        days = [
            day for name in DATES if name == "plain" or order in (None, name) for day in DATES[name]
        ]
        readings = [
            pd.to_datetime(spaced, format=day + clock, errors="coerce")
            for day, clock in product(days, CLOCKS)
            if pd.notna(pd.to_datetime(spaced[0], format=day + clock, errors="coerce"))
        ]
    return [dates for dates in readings if not dates.hasnans]
