"""``fit``: a factory's model of the user's data."""

import argparse
import re
from typing import Any

import pandas as pd

from closedform.checks import InputError
from gallery.cli.errors import BadInput
from gallery.cli.factories import Parameter
from gallery.cli.reading.rows import NUMBER, plural
from gallery.cli.reading.table import Table, cell_name, read_table
from gallery.cli.report import output


def fit_command(options: argparse.Namespace) -> int:
    """Read the data, build the model, analyse it and write the results."""
    output.check_targets(options, [options.file] if options.file else [])
    given = {p: vars(options)[p.option] for p in options.factory.parameters}
    given = {parameter: text for parameter, text in given.items() if text is not None}
    data = {parameter: text for parameter, text in given.items() if parameter.is_data}
    table, notes = None, []
    if options.file:
        may_lack = [text for parameter, text in data.items() if parameter.takes_gaps]
        table = read_table(options.file, list(data.values()), options, may_lack)
        notes = [f"Read {plural(len(table.frame), 'row')} of {options.file}.", *table.notes]
    elif not data:
        notes = ["No data were given, so this is the lesson's example."]
    arguments = {
        parameter.name: _value(parameter, text, table) for parameter, text in given.items()
    }

    from gallery.cli.analysis import analyse

    with output.only_json(options):
        print(*notes, sep="\n", end="\n\n" if notes else "", flush=True)
        try:
            model = options.factory.load()(**arguments)
        except InputError as error:
            raise BadInput(_explain(error, options, arguments)) from None
        except ValueError as error:
            raise BadInput(str(error)) from None
        result = analyse(model, options, name=options.factory.name, file=options.file)
        if result.error:
            raise BadInput(result.error)
        result.notes = notes
        output.show(result, options)
    return output.finish([result], options, as_list=False)


def _value(parameter: Parameter, text: str | bool, table: Table | None) -> Any:
    """Return the argument that an option's text stands for."""
    if isinstance(text, bool):
        return text
    if table and parameter.is_data and text in table.columns:
        names = table.columns[text]
        return table.frame[names if len(names) > 1 else names[0]]
    if re.fullmatch(r"[-+]?\d{1,3}(,\d{3})*,0\d\d(,\d{3})*", text):
        raise BadInput(f"{parameter.option} {text}: a comma separates values, so leave it out")
    rows = [[_literal(item.strip()) for item in row.split(",")] for row in text.split(";")]
    return rows if len(rows) > 1 else rows[0] if len(rows[0]) > 1 else rows[0][0]


def _literal(text: str) -> int | float | str:
    """Return a whole number, a decimal, a fraction such as 1/3, or else the text."""
    if re.fullmatch(r"[-+]?\d+", text):
        # 0010 may be four flips, so digits that a number would lose stay text.
        return text if len(text) > 15 or re.match(r"0\d", text) else int(text)
    if fraction := re.fullmatch(r"(\d{1,18})/([1-9]\d{0,17})", text):
        return int(fraction[1]) / int(fraction[2])
    return float(text) if NUMBER.fullmatch(text) else text


def _explain(error: InputError, options: argparse.Namespace, arguments: dict[str, Any]) -> str:
    """Restate a factory's complaint with the option, and the row and column where there is one."""
    spelled = {parameter.name: parameter.option for parameter in options.factory.parameters}

    def as_options(advice: re.Match[str]) -> str:
        return re.sub(r"\w+", lambda word: spelled.get(word[0], word[0]), advice[0])

    problem = re.sub(r"\b(give|together with) [\w, ]+", as_options, error.problem)
    message = f"{spelled.get(error.argument, error.argument)} {problem}"
    value = arguments.get(error.argument)
    if isinstance(value, pd.Series | pd.DataFrame) and len(error.index) >= value.ndim:
        column = value.name if value.ndim == 1 else value.columns[error.index[1]]
        return f"{cell_name(options.file, value.index[error.index[0]], column)}: {message}"
    if error.index and isinstance(value, list | str):
        return f"{message} (value {error.index[-1] + 1})"
    return message
