"""The predictors of a regression, numbers or categories, as a matrix of numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

from closedform import checks

# More than this were given by mistake, or want a sparse prior.
MAX_PREDICTORS = 200
# A column with more different words than this is more likely names, or numbers with a unit.
MAX_WORDS = 20
# Each prediction is solved, sampled and tested like any other unknown.
MAX_PREDICTIONS = 1_000


class Design:
    """The design matrix, in treatment coding.

    A numeric predictor is one column. A categorical one has a column of 0 and 1 for each level but
    the first, so that its slopes are differences from that baseline. Levels are sorted, unless a
    pandas Categorical orders them.

    Attributes
    ----------
    matrix, names
        A row for each observation, and the columns' names, such as ``age`` and ``sex=male``.
    levels : dict
        For each predictor its levels, or None if it is numeric.
    table : DataFrame
        The predictors as they were given, with floats for numbers and text for categories.
    """

    def __init__(self, x: Any, factors: Any = None) -> None:
        named = {} if factors is None else _columns("factors", factors)
        given = {} if x is None and named else _columns("x", x)
        self.levels: dict[str, list[str] | None] = {}
        table: dict[str, np.ndarray] = {}
        for name, column in (given | named).items():
            argument, columns = ("factors", named) if name in named else ("x", given)
            if table:
                checks.one_each(argument, column, len(next(iter(table.values()))), "row of x")
            is_declared = name in named or isinstance(column.dtype, pd.CategoricalDtype)
            is_category = is_declared or _holds_words(column)
            table[name] = _converted(argument, columns, name, is_category)
            self.levels[name] = _levels(column, table[name]) if is_category else None
            if is_category:
                most = MAX_PREDICTORS if is_declared else MAX_WORDS
                _require_few_levels(argument, name, self.levels[name] or [], most)
        self.table = pd.DataFrame(table)
        names = [
            label
            for name, levels in self.levels.items()
            for label in ([name] if levels is None else [f"{name}={each}" for each in levels[1:]])
        ]
        checks.sized("x", len(names), "predictors", least=1, most=MAX_PREDICTORS)
        self.names, self.matrix = checks.distinct("x", names), self._encoded(self.table)

    @property
    def baselines(self) -> dict[str, str]:
        """The level that each category's slopes are measured from, for ``model.settings``."""
        return {f"baseline {name}": levels[0] for name, levels in self.levels.items() if levels}

    def repeat(self, weights: Any, *columns: np.ndarray) -> list[np.ndarray]:
        """Repeat each row of a frequency table as its weight says: here, and in other columns."""
        rows, *others = checks.repeated(weights, np.arange(len(self.matrix)), *columns)
        if weights is not None:
            self.matrix, self.table = self.matrix[rows], self.table.iloc[rows]
        return others

    def new_rows(self, predict: Any) -> tuple[np.ndarray, list[str]]:
        """Return the matrix of the cases to predict, and a label for each."""
        columns = _columns("predict", predict)
        if not (
            isinstance(predict, Mapping | pd.DataFrame) or columns.keys() >= self.levels.keys()
        ):
            if len(columns) != len(self.levels):
                raise checks.InputError(
                    "predict", f"must have the columns {', '.join(self.levels)}"
                )
            columns = dict(zip(self.levels, columns.values(), strict=True))
        table = {}
        for name, levels in self.levels.items():
            if name not in columns:
                raise checks.InputError("predict", f"has no value for {name}")
            table[name] = values = _converted("predict", columns, name, levels is not None)
            if levels is not None:
                rule = f"must have a {name} that is in the data ({', '.join(levels)})"
                checks.require("predict", values, np.isin(values, levels), rule)
        rows = pd.DataFrame(table)
        checks.sized("predict", len(rows), "rows", least=1, most=MAX_PREDICTIONS)
        shown = getattr(predict, "attrs", {}).get("labels") or [
            ", ".join(cells)
            for cells in zip(*(checks.labels("predict", rows[x]) for x in rows), strict=True)
        ]
        if len(set(shown)) < len(shown):
            shown = [f"{number}: {label}" for number, label in enumerate(shown, 1)]
        return self._encoded(rows), shown

    def _encoded(self, table: pd.DataFrame) -> np.ndarray:
        parts = [
            table[[name]].to_numpy() if levels is None else table[[name]].to_numpy() == levels[1:]
            for name, levels in self.levels.items()
        ]
        return np.hstack(parts).astype(float)


def line_at(model: pm.Model, design: Design, predict: Any, centre: np.ndarray) -> TensorVariable:
    """Add the dimension `new` to a regression, and return intercept + x @ slopes along it.

    If the model has a `level`, that is the line's height at `centre`. Starting there loses no
    digits where x is far from zero.
    """
    rows, labels = design.new_rows(predict)
    model.add_coord("new", labels)
    if "level" in model.named_vars:
        return model["level"] + pm.math.dot(rows - centre, model["slopes"])
    return model["intercept"] + pm.math.dot(rows, model["slopes"])


def _columns(argument: str, values: Any) -> dict[str, pd.Series]:
    """Return the columns of a table, a dict, an array or a single list, by name."""
    if values is None:
        checks.numbers(argument, values)
    if isinstance(values, pd.Series):
        values = values.to_frame(argument if values.name is None else values.name)
    elif isinstance(values, Mapping):
        lists = {name: each if np.ndim(each) else [each] for name, each in values.items()}
        if len({len(each) for each in lists.values()}) > 1:
            raise checks.InputError(argument, "must have columns of one length")
        values = pd.DataFrame({k: pd.Series(v).reset_index(drop=True) for k, v in lists.items()})
    elif not isinstance(values, pd.DataFrame):
        cells = np.atleast_1d(checks.cells(argument, values))
        if cells.ndim > 2:
            raise checks.InputError(
                argument, f"must be a table, not an array of shape {cells.shape}"
            )
        values = pd.DataFrame(cells)
        numbered = [f"{argument}{place + 1}" for place in range(values.shape[1])]
        values.columns = numbered if len(numbered) != 1 else [argument]
    names = checks.distinct(argument, values.columns)
    return {name: values.iloc[:, place] for place, name in enumerate(names)}


def _holds_words(column: pd.Series) -> bool:
    """Tell whether all values are text and none is a number: a typo makes no category."""
    distinct = pd.Series(column.dropna().unique(), dtype=object)
    is_text = len(distinct) > 0 and all(isinstance(each, str) for each in distinct)
    return is_text and bool(pd.to_numeric(distinct, errors="coerce").isna().all())


def _converted(
    argument: str, columns: dict[str, pd.Series], name: str, as_text: bool
) -> np.ndarray:
    """Return one column as text or as numbers. An error gives the cell's place in the table."""
    try:
        return (checks.labels if as_text else checks.numbers)(argument, columns[name])
    except checks.InputError as error:
        is_word = argument == "x" and error.problem.startswith("must be a number")
        advice = "; for a column of categories, give factors" if is_word else ""
        index = error.index and (*error.index, list(columns).index(name))
        raise checks.InputError(argument, error.problem + advice, index) from None


def _levels(column: pd.Series, texts: np.ndarray) -> list[str]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(checks.labels("x", column.cat.remove_unused_categories().cat.categories))
    return checks.in_order(texts)


def _require_few_levels(argument: str, name: str, levels: list[str], most: int) -> None:
    if len(levels) < 2:
        raise checks.InputError(
            argument, f"has a column, {name}, with only one category: leave it out"
        )
    if len(levels) > most:
        problem = (
            f"has a column, {name}, with {len(levels):,} different words such as {levels[0]!r}"
        )
        advice = (
            "if they are categories, give factors" if most == MAX_WORDS else f"the limit is {most}"
        )
        raise checks.InputError(argument, f"{problem}: {advice}")
