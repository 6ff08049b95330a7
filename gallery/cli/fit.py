"""``fit``: a factory's model of the user's data."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from closedform import AuditFailed, NoClosedForm
from closedform.checks import InputError
from gallery.cli.errors import BadInput
from gallery.cli.factories import Parameter
from gallery.cli.reading.new_rows import read_new_rows
from gallery.cli.reading.table import DataFile, Request
from gallery.cli.report import output, targets
from gallery.cli.report.result import Result

DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Such as 1,200 or 12,345,678. The like of 120,130,125 is far more often a list.
THOUSANDS = r"[-+]?[1-9](\d?,\d{3}|\d{0,2}),\d{3}"
# A float holds every whole number of up to this many digits.
MAX_DIGITS = 15


def fit_command(options: argparse.Namespace) -> int:
    """Read the data, build the model, analyse it and write the results."""
    predict = vars(options).get("--predict")
    targets.check_targets(
        options, [Path(x) for x in (options.file, predict and predict[:255]) if x]
    )
    arguments, file = read_arguments(options)
    notes = file.notes if file else []
    if not any(each.is_data and each.name in arguments for each in options.factory.parameters):
        notes = ["No data were given, so this is the lesson's example."]
    notes = [*notes, *_read_as_lists(options, arguments)]
    if predict is not None:
        names = _predictor_names(arguments)
        arguments["predict"], more = read_new_rows(predict, names, file, options)
        notes = [*notes, *more]

    from gallery.cli.report.summary import examine  # imports PyMC, so only once the file is read

    with output.only_json(options):
        print(*notes, sep="\n", end="\n\n" if notes else "", flush=True)
        result = Result(options.factory.name, options.file, notes=notes)
        if isinstance(arguments.get("components"), list):
            model = _best_mixture(result, options, arguments, file)
        else:
            model = _build(options, arguments, file)
        analysis = examine(model, result, options)
        if result.predictive_warning:
            result.predictive_warning = _with_row(result.predictive_warning, analysis, arguments)
        if hasattr(model, "conclusions"):
            result.conclusions = _conclusions(model)
        if hasattr(model, "describe_draws") and not analysis.sampled:
            result.conclusions = model.describe_draws(analysis.draws)
        output.show(result, options)
        calendars = [column.as_date for column in file.columns.values()] if file else []
        if hasattr(model, "time_variable") and (as_date := next(filter(None, calendars), None)):
            result.notes = [*notes, _as_dates(model.time_variable, analysis, as_date)]
            print(result.notes[-1])
    return output.finish([result], options, as_list=False)


def _build(options: argparse.Namespace, arguments: dict[str, Any], file: DataFile | None) -> Any:
    """Return the factory's model, with its complaints and advice in the command's words."""
    try:
        model = options.factory.load()(**arguments)
    except InputError as error:
        raise BadInput(_explain(error, options, arguments, file)) from None
    if reason := getattr(model, "no_evidence", None):
        model.no_evidence = _with_options(reason, options)
    return model


def _best_mixture(
    result: Result, options: argparse.Namespace, arguments: dict[str, Any], file: DataFile | None
) -> Any:
    """Rank a model for each number of components, note that in `result`, and return the best."""
    from gallery.cli.ranking import choose

    counts = arguments["components"]
    built = [_build(options, arguments | {"components": count}, file) for count in counts]
    models = dict(zip(map(int, counts), built, strict=True))
    result.ranking = choose(models, options.seed)
    output.say(str(result.ranking))
    return models[result.ranking.best]


def _conclusions(model: Any) -> list[str]:
    """Return what the factory says of its answer, or why that cannot be worked out."""
    try:
        return model.conclusions()
    except AuditFailed:
        raise
    except NoClosedForm as refusal:
        return [f"No conclusion: {refusal.reason}."]


def _predictor_names(arguments: dict[str, Any]) -> list[str]:
    """Return the names that a regression gives to the columns of `x` and `factors`."""
    names = []
    for argument in ("x", "factors"):
        values = arguments.get(argument)
        if isinstance(values, pd.Series | pd.DataFrame):
            names += list(pd.DataFrame(values))
        elif isinstance(values, list) and isinstance(values[0], list) and len(values[0]) > 1:
            names += [f"{argument}{place + 1}" for place in range(len(values[0]))]
        elif values is not None:
            names.append(argument)
    if not names:
        raise BadInput("--predict needs data of your own: give --x and --y as well")
    return list(dict.fromkeys(names))


def read_arguments(options: argparse.Namespace) -> tuple[dict[str, Any], DataFile | None]:
    """Return the factory's arguments by name, and the file that its data came from, if any."""
    given = {each: vars(options)[each.option] for each in options.factory.parameters}
    # New rows are read once the data's own columns are known.
    given = {x: text for x, text in given.items() if text is not None and "NewRows" not in x.types}
    requests = {
        parameter: Request(text, parameter.kind, parameter.takes_gaps)
        for parameter, text in given.items()
        if parameter.is_data
    }
    file = DataFile(options.file, list(requests.values()), options) if options.file else None
    arguments = {}
    for parameter, text in given.items():
        if file and requests.get(parameter) in file.values:
            arguments[parameter.name] = file.values[requests[parameter]].squeeze(axis=1)
        else:
            arguments[parameter.name] = text if parameter.is_flag else _typed(parameter, text)
    return arguments, file


def _typed(parameter: Parameter, text: str) -> Any:
    """Return the value, the list (1,0,2) or the table (1,2;3,4) that was typed for an option."""
    if parameter.types == {"str"}:
        return text
    is_names = parameter.kind == "labels"
    if not is_names and re.search(r"(^|[,;] ?)[-+]?[1-9]\d{0,2}(,\d{3})*,0\d\d\b", text):
        raise BadInput(f"{parameter.option} {text}: a comma separates values, so leave it out")
    convert = str if is_names else _literal
    rows = [[convert(item.strip()) for item in row.split(",")] for row in text.split(";")]
    if len(rows) > 1:
        return rows
    return rows[0] if len(rows[0]) > 1 else rows[0][0]


def _read_as_lists(options: argparse.Namespace, arguments: dict[str, Any]) -> list[str]:
    """Return a note for each list, such as 1,200, that may have been meant as one number."""
    return [
        f"{each.option} {text} is read as {len(arguments[each.name])} values. "
        f"For one number, write {text.replace(',', '')}."
        for each in options.factory.parameters
        if isinstance(arguments.get(each.name), list)
        and re.fullmatch(THOUSANDS, text := vars(options)[each.option])
    ]


def _with_row(warning: str, analysis: Any, arguments: dict[str, Any]) -> str:
    """Name an observation such as counts[9] by its row of the file, if it came from one."""

    def row(element: re.Match[str]) -> str:
        column, weights = arguments.get(element[1]), arguments.get("weights")
        if not isinstance(column, pd.Series) or element[1] not in analysis.replicates:
            return element[0]
        if weights is not None:
            column = column.repeat(np.asarray(weights, dtype=int))
        is_unchanged = np.array_equal(column, analysis.replicates[element[1]][0])
        return f"row {column.index[int(element[2])]}" if is_unchanged else element[0]

    return re.sub(r"(\w+)\[(\d+)\]", row, warning)


def _literal(text: str) -> int | float | str:
    """Return a whole number, a decimal, a fraction such as 1/3, or else the text."""
    if re.fullmatch(r"[-+]?\d+", text):
        # 0010 may be four flips, so digits that a number would lose stay text.
        return text if len(text) > MAX_DIGITS or re.match(r"0\d", text) else int(text)
    if fraction := re.fullmatch(r"(\d{1,18})/([1-9]\d{0,17})", text):
        return int(fraction[1]) / int(fraction[2])
    return float(text) if DECIMAL.fullmatch(text) else text


def _as_dates(name: str, analysis: Any, as_date: Callable[[float], str]) -> str:
    """Say in dates where a discrete variable lies that counts days."""
    if analysis.posterior is not None:
        likeliest = analysis.posterior[name].mode()
        table = analysis.posterior.summary(name, analysis.ci_prob, analysis.ci_kind)
    else:
        likeliest = analysis.draws.posterior[name].to_series().mode()[0]
        table = analysis.comparison.table
    first, last = table.loc[name, analysis.bounds]
    return (
        f"As a date, {name} is most probably {as_date(likeliest)}, "
        f"and its {100 * analysis.ci_prob:g}% interval is {as_date(first)} to {as_date(last)}."
    )


def _with_options(message: str, options: argparse.Namespace) -> str:
    """Spell the arguments that a factory's message advises ("give prior_sd") as options."""
    spelled = {parameter.name: parameter.option for parameter in options.factory.parameters}

    def respell(advice: re.Match[str]) -> str:
        return re.sub(r"\w+", lambda word: spelled.get(word[0], word[0]), advice[0])

    return re.sub(r"\b(give|together with) [\w, ]+", respell, message)


def _explain(
    error: InputError, options: argparse.Namespace, arguments: dict[str, Any], file: DataFile | None
) -> str:
    """Restate a factory's complaint with the option, and the row and column where there is one."""
    option = "--" + error.argument.replace("_", "-")
    message = f"{option} {_with_options(error.problem, options)}"
    value = arguments.get(error.argument)
    if error.argument == "predict":
        return message
    if file and isinstance(value, pd.Series | pd.DataFrame) and len(error.index) >= value.ndim:
        column = value.name if value.ndim == 1 else value.columns[error.index[1]]
        return f"{file.cell_name(value.index[error.index[0]], column)}: {message}"
    is_data = any(each.is_data and each.option == option for each in options.factory.parameters)
    if is_data and not file and isinstance(value, str) and "must be a number" in error.problem:
        message += f". For data in a file, write: {options.factory.name} FILE {option} COLUMN"
    if error.index and isinstance(value, list | str):
        return f"{message} (value {error.index[-1] + 1})"
    return message
