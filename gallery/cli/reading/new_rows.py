"""The cases of ``fit --predict``: a file, or values that were typed, read like the data."""

import argparse
import copy
import re
from pathlib import Path

import pandas as pd

from gallery.cli.errors import BadInput
from gallery.cli.reading.cells import Column, is_number
from gallery.cli.reading.sheets import key
from gallery.cli.reading.table import DataFile, Request

FORMS = (
    'a file, values such as 5,6 for one predictor, or rows such as "age=30,sex=male;age=8,sex=male"'
)


def read_new_rows(
    text: str, names: list[str], data: DataFile | None, options: argparse.Namespace
) -> tuple[pd.DataFrame, list[str]]:
    """Return a table with these columns, and notes on any rows of its file that were left out.

    Dates are counted from the same day as those of `data`, and ``attrs["labels"]`` then holds
    the rows as they were written.
    """
    old = {data.header.names[at]: x for (at, _), x in data.columns.items()} if data else {}
    kinds = {x: "labels" if x in old and old[x].is_names else "predictors" for x in names}
    if Path(text[:255]).is_file():
        # These options point at places in the data's own file.
        own = copy.copy(options)
        vars(own).update(header=None, sheet=None, skip_rows=[], keep_rows=[], fill_down=[])
        requests = [Request(name, kind) for name, kind in kinds.items()]
        file = DataFile(Path(text), requests, own)
        places = {each.text: file.header.columns(each.text) for each in requests}
        if lacking := [name for name in names if len(places[name]) != 1]:
            raise BadInput(f"--predict {text} has no column {lacking[0]!r}")
        new = {x: file.columns[places[x][0], kinds[x]] for x in names}
        table = pd.DataFrame({each.text: file.values[each].iloc[:, 0] for each in requests})
        # The units are those of the data, which have been reported.
        notes = [note for note in file.notes if not re.match("Column .* is in ", note)]
    else:
        cells = _typed_rows(text, names)
        new = {x: Column(cells[x], options, lambda _: "--predict", False) for x in names}
        table, notes = pd.DataFrame({x: getattr(new[x], kinds[x])() for x in names}), []
    for name, column in new.items():
        first_day = old[name].first_day if name in old else None
        if (first_day is None) != (column.first_day is None):
            sort = "no dates" if first_day is None else "dates"
            raise BadInput(f"--predict must have {sort} for {name}, since the data have {sort}")
        is_percent = name in old and old[name].unit == "percent"
        if is_percent != (column.unit == "percent"):
            sort = "a % sign" if is_percent else "no % sign"
            raise BadInput(f"--predict must have {sort} for {name}, since the data have {sort}")
        if first_day is not None:
            table[name] += (column.first_day - first_day) / pd.Timedelta(days=1)
            written = pd.DataFrame({x: new[x].cells.map(new[x].every) for x in names})
            table.attrs["labels"] = list(map(", ".join, written.loc[table.index].to_numpy()))
    return table, notes


def _typed_rows(text: str, names: list[str]) -> pd.DataFrame:
    """Return the cells of rows such as ``age=30,sex=male;age=8,sex=male``, or of a list."""
    if "=" not in text:
        is_path = re.fullmatch(r".*\.(csv|tsv|txt|gz|xlsx)", text, re.IGNORECASE)
        if is_path or len(names) > 1:
            cause = f"there is no file {text}" if is_path else f"name each of {', '.join(names)}"
            raise BadInput(f"--predict takes {FORMS}: {cause}")
        cells = re.split("[,;]", text)
        if any(is_number(cell) and re.fullmatch(r"0\d\d", cell) for cell in cells[1:]):
            raise BadInput(f"--predict {text}: a comma separates values, so leave it out")
        return pd.DataFrame({names[0]: cells}, dtype=object)
    spelled, rows = {key(name): name for name in names}, []
    for row in filter(str.strip, text.split(";")):
        # A comma ends a value only where another name follows it.
        pairs = [part.partition("=") for part in re.split(r",(?=[^,=]*=)", row)]
        rows.append({spelled.get(key(name), name): value for name, _, value in pairs})
        if len(pairs) != len(names) or rows[-1].keys() != set(names):
            raise BadInput(f"--predict {row!r} must give one value for each of {', '.join(names)}")
        if any(map(_is_list, rows[-1].values())):
            raise BadInput(f"--predict {row!r} has a comma in a number; put ; between the rows")
    return pd.DataFrame(rows, dtype=object)


def _is_list(value: str) -> bool:
    return "," in value and all(map(is_number, value.split(",")))
