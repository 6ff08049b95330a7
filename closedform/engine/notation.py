"""How numbers, formulas and tables are written, in a posterior's text and its worked steps."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

# A step names at most this many variables, so that it stays a few lines long.
MAX_LISTED = 12
# Significant digits shown for a closed form.
_DIGITS = 6
# An array longer than this is shown by its first three entries and its last.
_MAX_ENTRIES = 8
# A relative difference this small is floating-point rounding, some hundreds of steps of it.
_ROUNDING = 1e-13


@dataclass
class Formula:
    """A line of mathematics, as plain text and as LaTeX."""

    text: str
    latex: str


@dataclass
class TextTable:
    """A table whose cells are already written out."""

    header: list[str]
    rows: list[list[str]]


# One of the worked steps: a sentence, a formula or a table.
type Step = str | Formula | TextTable


def number(value: ArrayLike, error: ArrayLike = 0.0, spread: ArrayLike = math.inf) -> str:
    """Write a number or an array on one line, to six digits or to the first that `error` blurs.

    The centre of a distribution gets more digits where it needs them to show its `spread`.
    """
    value = np.asarray(value, dtype=float)
    if value.ndim:
        errors, spreads = (np.broadcast_to(x, value.shape) for x in (error, spread))
        if len(value) <= _MAX_ENTRIES:
            return f"[{', '.join(map(number, value, errors, spreads))}]"
        first = ", ".join(map(number, value[:3], errors[:3], spreads[:3]))
        return f"[{first}, ..., {number(value[-1], errors[-1], spreads[-1])}]"
    x, blur, width = (float(np.asarray(each)) for each in (value, error, spread))
    if not math.isfinite(x):
        return str(x)
    digits = _DIGITS
    if _ROUNDING * abs(x) < width < abs(x):
        # Down to the third digit of the spread.
        digits = max(digits, math.floor(math.log10(abs(x))) - math.floor(math.log10(width)) + 3)
    if abs(x) * 10.0**-digits < blur < math.inf:
        decimals = -math.floor(math.log10(blur))
        x = round(x, decimals) + 0.0
        if 0 <= decimals <= digits:
            return f"{x:.{decimals}f}"
    elif abs(x) < 1e15 and abs(x - round(x)) <= min(_ROUNDING * abs(x), width / 1000):
        return str(round(x))
    return f"{x:.{digits}g}"


def fraction(value: float, largest: int = 1000) -> Fraction | None:
    """Return the fraction with a denominator up to `largest` that this number is, if it is one."""
    guess = Fraction(value).limit_denominator(largest) if np.isfinite(value) else None
    if guess is None or abs(guess.numerator) > 100 * largest:
        return None
    return guess if abs(guess - value) <= _ROUNDING * abs(value) else None


def symbol(name: str) -> str:
    """Write a variable's name in LaTeX."""
    if re.fullmatch("[A-Za-z]", name):
        return name
    return r"\mathrm{" + re.sub(r"[^\w]", ".", name).replace("_", r"\_") + "}"


def equation(text: str, latex: str, value: str) -> Formula:
    """Make the formula that sets a left-hand side, given both ways, equal to `value`."""
    return Formula(f"{text} = {value}", f"{latex} = {value}")


def results(names: Iterable[str], marginals: Mapping[str, object]) -> list[Step]:
    """Give a line to the marginal of each of these variables that the posterior shows."""
    shown = [name for name in names if name in marginals][:MAX_LISTED]
    return [f"    {name}: {marginals[name]}" for name in shown]
