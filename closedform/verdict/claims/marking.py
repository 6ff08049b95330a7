"""Hold a claimed distribution directly against an exact marginal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from closedform.verdict.claims.reading import Claimed

QUANTILES = np.concatenate([[1e-6, 1e-3], np.linspace(0.02, 0.98, 25), [1 - 1e-3, 1 - 1e-6]])
# Room for the claim's own floating-point arithmetic, and for the error of a quadrature.
CLOSED_FORM_TOLERANCE = 1e-7
NUMERICAL_TOLERANCE = 2e-4
# No rounding excuses a probability that is off by more than this.
ROUNDING_TOLERANCE = 0.01
# In these families the data enter the parameters as counts.
COUNTING_FAMILIES = {"Beta", "Gamma", "InverseGamma"}


@dataclass(frozen=True)
class Mark:
    """How a claim fared. `distance` is the largest gap between its CDF and the exact one."""

    right: bool
    distance: float
    rounded: bool = False


def mark(claimed: Claimed, marginal: Any, tolerance: float) -> Mark:
    """Say whether a claim is the exact scalar marginal, or that marginal rounded."""
    if claimed.discrete != marginal.discrete:
        return Mark(False, 1.0)
    gap = distance(claimed, marginal)
    if claimed.discrete:
        written, exact = _masses(claimed, marginal)
        # Relative, or a rare disease could be claimed ten times too common.
        equal = np.isclose(written, exact, rtol=tolerance, atol=2e-12)
        if equal.all():
            return Mark(True, gap)
        if hasattr(claimed.family, "written"):
            written = written * claimed.family.written.sum()
        rounded = gap <= ROUNDING_TOLERANCE and all(
            _shows(mass, truth) for mass, truth in zip(written[~equal], exact[~equal], strict=True)
        )
        return Mark(rounded, gap, rounded)
    pairs = list(paired_parameters(claimed, marginal).values())
    if marginal.family in COUNTING_FAMILIES and any(counts_off(*pair) for pair in pairs):
        return Mark(False, gap)
    # Far from zero, the floats themselves are too coarse for the tolerance.
    coarseness = np.nan_to_num(4 * np.spacing(abs(claimed.ppf(0.5))) / claimed.std())
    if gap <= tolerance + min(coarseness, ROUNDING_TOLERANCE):
        return Mark(True, gap)
    rounded = bool(pairs) and gap <= ROUNDING_TOLERANCE and all(rounds(*pair) for pair in pairs)
    return Mark(rounded, gap, rounded)


def distance(claimed: Claimed, marginal: Any) -> float:
    """The largest gap between the two CDFs."""
    if claimed.discrete:
        written, exact = _masses(claimed, marginal)
        return float(np.abs(np.cumsum(written - exact)).max())
    points = claimed.ppf(QUANTILES)
    gap = np.abs(claimed.cdf(points) - marginal.cdf(points)).max()
    return 1.0 if np.isnan(gap) else float(gap)


def paired_parameters(claimed: Claimed, marginal: Any) -> dict[str, tuple[float, float]]:
    """Claimed and exact parameters by their textbook names, if both are of one family."""
    given = claimed.parameters
    unshifted = given.get("loc") == 0
    match marginal.family, claimed.family.name:
        case "Beta", "beta" if unshifted and given["scale"] == 1:
            written = {"a": given["a"], "b": given["b"]}
        case "Gamma", "gamma" | "erlang" | "expon" if unshifted:
            written = {"shape": given.get("a", 1), "rate": 1 / given["scale"]}
        case "InverseGamma", "invgamma" if unshifted:
            written = {"shape": given["a"], "scale": given["scale"]}
        case "Normal", "norm":
            written = {"mean": given["loc"], "sd": given["scale"]}
        case "StudentT", "t":
            written = {"df": given["df"], "location": given["loc"], "scale": given["scale"]}
        case "Pareto", "pareto" if unshifted:
            written = {"shape": given["b"], "minimum": given["scale"]}
        case _:
            return {}
    return {
        name: (value, float(exact))
        for (name, value), exact in zip(written.items(), marginal.parameters, strict=True)
    }


def _masses(*distributions: Any) -> list[np.ndarray]:
    """Each distribution's masses over all their states, where 3 * 0.1 is the state 0.3."""
    own = [np.asarray(each.states(), dtype=float) for each in distributions]
    states = np.unique(np.concatenate(own).round(10))
    return [
        np.bincount(np.searchsorted(states, values.round(10)), each.pmf(values), len(states))
        for each, values in zip(distributions, own, strict=True)
    ]


def counts_off(written: float, exact: float) -> bool:
    """Whether a parameter is off by whole counts, which large counts hide from the CDF."""
    difference = abs(written - exact)
    slack = 1e-9 + 8 * np.spacing(exact)
    return difference > 0.5 and abs(difference - round(difference)) <= slack


def rounds(written: float, exact: float) -> bool:
    """Whether a parameter is exact or rounded, perhaps before a root or reciprocal was taken."""
    if np.isclose(written, exact, rtol=1e-9, atol=1e-12):
        return True
    powers = (1, 2, -1, -2) if written and exact else (1,)
    return written * exact >= 0 and any(_shows(written**each, exact**each) for each in powers)


def _shows(written: float, exact: float) -> bool:
    """Whether `written` is `exact`, rounded or cut off after the point."""
    mantissa, exponent = f"{abs(written):.11e}".split("e")
    digits = len(mantissa.replace(".", "").rstrip("0"))
    last_place = 10.0 ** (int(exponent) - digits + 1)
    # A single digit passes only as rounded to two decimals or more: 0.07, or 0.5 for 0.50.
    step = last_place if digits > 1 else min(last_place, 0.01)
    short = (abs(exact) - abs(written)) / step
    return written != 0 and last_place < 1 and -0.500001 < short < (0.999999 if digits > 1 else 0.5)
