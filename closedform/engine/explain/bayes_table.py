"""The Bayes table of a few discrete unknowns, in fractions where the inputs are simple ones."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from closedform.engine.discrete.scopes import States
from closedform.engine.notation import TextTable, fraction, number

# A longer table would not fit on a screen.
MAX_ROWS = 40
# Most joint states may have prior zero, so this many are looked through for the rows.
_MAX_STATES = 4096
# A product of more factors than this, or of one with a larger log, is not tried as a fraction.
_MAX_FACTORS, _MAX_LOG = 200, 50
# Past this denominator a decimal is easier to read.
_READABLE = 10**7


def all_states(states: States) -> dict[str, np.ndarray] | None:
    """List every joint state by name, if there are few enough to look through."""
    if math.prod(states.sizes) > _MAX_STATES:
        return None
    return states.values(np.array(list(np.ndindex(*states.sizes)), dtype=int))


def products(log_terms: list[np.ndarray], count: int) -> list[Any]:
    """Multiply each row's probabilities: as exact fractions if all are simple, else as logs."""
    logs = np.hstack(
        [
            np.zeros((count, 1)),
            *(np.broadcast_to(x.reshape(len(x), -1), (count, x[0].size)) for x in log_terms),
        ]
    )
    if logs.shape[1] <= _MAX_FACTORS:
        simple = {
            x: fraction(math.exp(x), 10**5) for x in np.unique(logs[logs < _MAX_LOG]).tolist()
        }
        if logs.max() < _MAX_LOG and all(
            x is not None and (x or log == -np.inf) for log, x in simple.items()
        ):
            return [math.prod(simple[x] for x in row) for row in logs.tolist()]  # type: ignore[misc]
    return logs.sum(axis=1).tolist()


def _log(value: Any) -> float:
    if not isinstance(value, Fraction):
        return value
    return math.log(value.numerator) - math.log(value.denominator) if value else -np.inf


def _decimal(log: float) -> str:
    return number(math.exp(log)) if log == -np.inf or abs(log) < 600 else f"exp({log:.6g})"


def _column(values: list[Any]) -> list[str]:
    """Write fractions over one denominator, so that they can be compared at a glance."""
    if all(isinstance(x, Fraction) for x in values):
        common = math.lcm(*(x.denominator for x in values))
        if common <= _READABLE:
            return [f"{x * common}/{common}" if x and common > 1 else str(x) for x in values]
    return [_decimal(_log(x)) for x in values]


def bayes_table(
    labels: dict[str, np.ndarray], prior: list[Any], likelihood: list[Any]
) -> TextTable | None:
    """Make the table, or return None if it has too many rows.

    `prior` and `likelihood` hold fractions or logs. States of prior zero are left out.
    """
    rows = [row for row, value in enumerate(prior) if _log(value) > -np.inf]
    if len(rows) > MAX_ROWS:
        return None
    prior, likelihood = ([column[row] for row in rows] for column in (prior, likelihood))
    pairs = list(zip(prior, likelihood, strict=True))
    if isinstance(prior[0], Fraction) and isinstance(likelihood[0], Fraction):
        product = [a * b for a, b in pairs]
        evidence = sum(product)
        posterior = [x / evidence for x in product]
    else:
        product = [_log(a) + _log(b) for a, b in pairs]
        evidence = float(np.logaddexp.reduce(product))
        posterior = [x - evidence for x in product]
    *products_shown, evidence_shown = _column([*product, evidence])
    shown = _column(posterior)
    if any("/" in x for x in shown):
        shown = [
            f"{x} = {float(y):.4f}" if "/" in x else x
            for x, y in zip(shown, posterior, strict=True)
        ]
    columns = [[number(values[row]) for row in rows] for values in labels.values()]
    columns += [_column(prior), _column(likelihood), products_shown, shown]
    last = ["sum", *[""] * (len(labels) - 1), "", "", evidence_shown, "1"]
    header = [*labels, "prior", "likelihood", "product", "posterior"]
    return TextTable(header, [*map(list, zip(*columns, strict=True)), last])
