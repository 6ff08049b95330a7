"""A number as a claim: it says what the posterior mean is, to the digits given."""

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np

from closedform.errors import InvalidClaim, NoMode
from closedform.verdict.reference import unless_refused

# A lone digit is taken at its word only at this decimal place or beyond, as in 0.07.
COARSEST_LONE_DIGIT = 0.01
# In sds: room for the floating-point arithmetic of a closed form, the claim's and ours.
ARITHMETIC = 1e-7
# A numerical error is itself an estimate, so this many times as much is allowed.
ERROR_MARGIN = 10


@dataclass(frozen=True)
class ClaimedMean:
    """A claimed posterior mean: its `value`, the `step` of its last digit, and its `text`."""

    value: float
    step: float
    text: str

    def mean(self) -> float:
        """The number claimed."""
        return self.value

    def std(self) -> float:
        """NaN, as a number claims nothing about the spread."""
        return np.nan

    def half_step(self, sd: float) -> float:
        """How far from the number a mean may be that rounds to it."""
        # Zero has no digits that would tell its scale, so the posterior's own is taken.
        return self.step / 2 * (min(sd, 1.0) if self.value == 0 else 1.0)

    def fits(self, mean: float, sd: float, allowance: float = 0.0) -> bool:
        """Whether the number is this mean rounded, if the mean may be off by `allowance`."""
        if not (np.isfinite(mean) and np.isfinite(self.value)):
            return bool(mean == self.value)
        floating = 64 * np.spacing(abs(mean))
        return bool(abs(self.value - mean) <= self.half_step(sd) + floating + allowance)

    def __str__(self) -> str:
        return self.text


def is_number(claim: Any) -> bool:
    """Whether something is meant as one number: a real, a Decimal or a string of digits."""
    return isinstance(claim, Real | Decimal | str) and not isinstance(claim, bool)


def read_number(key: str, number: Any) -> ClaimedMean:
    """Find the value of a number and the place of its last digit.

    Python forgets trailing zeros, and one digit says too little, so 0.5 is read as 0.50 and 3 as
    3.0. A fraction is exact, and so in effect is 1/3 with its sixteen digits.
    """
    text = str(int(number) if isinstance(number, Integral) else number).strip()
    try:
        if isinstance(number, Fraction) or "/" in text:
            return ClaimedMean(float(Fraction(text)), 0.0, text)
        written = Decimal(text)
    except (InvalidOperation, ValueError, ZeroDivisionError):
        raise InvalidClaim(
            f"The claim for {key}, {text!r}, is not a number. Write a distribution without "
            "quotes, by its name in SciPy, as in scipy.stats.beta(5, 9)."
        ) from None
    if written.is_nan():
        raise InvalidClaim(f"The claim for {key} is NaN, which is not a number.")
    _, digits, exponent = written.as_tuple()
    if not isinstance(exponent, int):
        return ClaimedMean(float(written), 0.0, text)
    # A whole number is given to the unit, however many zeros it ends in.
    step = 10.0 ** min(exponent, 0)
    if written == 0:
        step = min(step, COARSEST_LONE_DIGIT)
    elif len(digits) == 1 and exponent <= 0 and step > COARSEST_LONE_DIGIT:
        step /= 10
    if isinstance(number, np.floating) and number.itemsize < 8:
        step = max(step, 8 * float(np.spacing(abs(number))))
    shown = f"{float(written):.10g}" if len(digits) > 15 else text
    return ClaimedMean(float(written), step, shown)


def accuracy(marginal: Any) -> tuple[float, float]:
    """A scalar marginal's spread, and how far its mean may be from the true one."""
    spread = float(marginal.std())
    if not np.isfinite(spread):
        spread = float(np.ptp(marginal.ppf([0.16, 0.84]))) / 2
    return spread, spread * max(ARITHMETIC, ERROR_MARGIN * marginal.error)


def mean_text(claimed: ClaimedMean, mean: float, error: float) -> str:
    """The true mean with two digits more than the claim has, or as many as its error leaves."""
    step = max(claimed.step / 100, error, np.spacing(abs(mean)))
    digits = int(np.floor(np.log10(abs(mean))) - np.floor(np.log10(step))) + 1 if mean else 1
    return f"{mean:.{int(np.clip(digits, 1 if error >= step else 4, 15))}g}"


def diagnose_number(claimed: ClaimedMean, marginal: Any, prior: Any) -> str:
    """Name what a wrong number is instead of the mean, if that can be told; `prior` may be None."""
    spread, allowance = accuracy(marginal)
    mean = float(marginal.mean())
    if prior is not None and claimed.fits(float(prior.mean()), spread, allowance):
        return "That is the prior's mean: the data were left out."
    if abs(claimed.value - mean) < claimed.step:
        return "The last digit is off: round it, and keep more digits along the way."
    try:
        mode = unless_refused(marginal.mode)
    except NoMode:
        mode = None
    for name, value in (("mode (the MAP estimate)", mode), ("median", marginal.median())):
        if value is not None and claimed.fits(float(value), spread, allowance):
            return f"That is the posterior's {name}, but a number claims its mean."
    if abs(claimed.value - mean) <= 5 * claimed.step < abs(claimed.value):
        return "It is close: if you rounded, keep more digits."
    return ""
