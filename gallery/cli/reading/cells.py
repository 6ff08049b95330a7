"""A column of text as numbers, names and gaps."""

import re
from collections.abc import Callable, Collection, Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd

from gallery.cli.errors import BadInput
from gallery.cli.reading.rows import NUMBER, tidy

# "None", "-" and "?" are left out: they are also names of categories.
MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>")
# By the mark between the groups of three digits.
GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def convert(
    cells: Sequence[str],
    *,
    missing: Collection[str],
    decimal: str | None,
    semicolons: bool,
    where: Callable[[int], str],
) -> np.ndarray:
    """Return floats where cells are numbers, NaN where they are missing, and else their text.

    Whether text is allowed is the factory's to say. `where` names the cell at a position.
    """
    codes, distinct = pd.factorize(np.array(cells, dtype=object))
    texts = [tidy(cell) for cell in distinct]
    if decimal is None:
        decimal, unclear = _decimal_mark(texts, semicolons)
        if unclear is not None:
            raise BadInput(
                f"{where(int(np.argmax(codes == unclear)))}: {texts[unclear]!r} may have a decimal "
                "mark or a thousands mark. Give --decimal point or --decimal comma"
            )
    gaps = {*MISSING, *(tidy(word).casefold() for word in missing)}
    values = [np.nan if text.casefold() in gaps else _number(text, decimal) for text in texts]
    # -999 marks a gap also where it is written -999.0.
    marks = [_number(word, decimal) for word in missing]
    values = [np.nan if value in marks else value for value in values] if marks else values
    kind = object if any(isinstance(value, str) for value in values) else float
    return np.array(values, dtype=kind)[codes]


def lookalikes(values: np.ndarray) -> list[str]:
    """Return names that differ only in case, width or a full stop, like Male and male."""
    if values.dtype != object:
        return []
    groups: dict[str, list[str]] = {}
    for value in pd.unique(values):
        if isinstance(value, str):
            groups.setdefault(normalize("NFKC", value).casefold().strip("."), []).append(value)
    return next((names for names in groups.values() if len(names) > 1), [])


def _decimal_mark(texts: list[str], semicolons: bool) -> tuple[str, int | None]:
    """Return the column's decimal mark, and the position of a text that leaves it unclear."""

    def marked(mark: str) -> list[int]:
        return [
            place
            for place, text in enumerate(texts)
            if mark in text and (NUMBER.fullmatch(text.replace(mark, ".")) or _grouped(text))
        ]

    commas = marked(",")
    if commas:
        unclear = marked(".") or all(_grouped(texts[place]) for place in commas)
        return "comma", commas[0] if unclear else None
    # Semicolons come from countries that write a thousand as 1.000.
    points = marked(".") if semicolons else []
    unclear = bool(points) and all(_grouped(texts[place]) for place in points)
    return "point", points[0] if unclear else None


def _grouped(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in GROUPED.values())


def _number(text: str, decimal: str) -> float | str:
    """Return the number that the text spells with this decimal mark, or else the text."""
    mark, thousands = ".," if decimal == "point" else ",."
    plain = text.replace("\N{MINUS SIGN}", "-")
    if thousands in plain:
        if not GROUPED[thousands].fullmatch(plain):
            return text
        plain = plain.replace(thousands, "")
    plain = plain.replace(mark, ".")
    return float(plain) if NUMBER.fullmatch(plain) else text
