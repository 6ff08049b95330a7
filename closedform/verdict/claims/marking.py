"""Hold a claim directly against an exact marginal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from closedform.errors import NoClosedForm
from closedform.graph.law import MOST_STATES_LISTED, Law
from closedform.verdict.claims import numbers
from closedform.verdict.claims.numbers import ClaimedMean

# Where two continuous CDFs are compared: at these quantiles of the claim.
TAIL = np.geomspace(1e-9, 1e-2, 8)
QUANTILES = np.concatenate([TAIL, np.linspace(0.02, 0.98, 49), 1 - TAIL])
# Room for the claim's own floating-point arithmetic, and for the error of a quadrature.
CLOSED_FORM_TOLERANCE = 1e-7
NUMERICAL_TOLERANCE = 2e-4
# No rounding excuses a probability that is off by more than this.
ROUNDING_TOLERANCE = 0.01
# A claim whose CDF passes at every point tried must also have the mean and sd to this many sds.
MOMENT_TOLERANCE = 0.05
# In these families the data enter the parameters as counts.
COUNTING_FAMILIES = {"Beta", "Gamma", "InverseGamma"}


@dataclass(frozen=True)
class Mark:
    """How a claim fared. `distance` is the largest gap between its CDF and the exact one."""

    right: bool
    distance: float
    rounded: bool = False


def tolerance(marginal: Any) -> float:
    """By how much a right claim's probabilities may differ from this marginal's."""
    if not marginal.error:
        return CLOSED_FORM_TOLERANCE
    return max(NUMERICAL_TOLERANCE, numbers.ERROR_MARGIN * marginal.error)


def mark(claimed: Law | ClaimedMean, marginal: Any) -> Mark:
    """Say whether a claim is the exact scalar marginal or its mean, perhaps rounded."""
    if isinstance(claimed, ClaimedMean):
        right = claimed.fits(float(marginal.mean()), *numbers.accuracy(marginal))
        return Mark(right, float(not right))
    if claimed.discrete != marginal.discrete:
        return Mark(False, 1.0)
    gap = distance(claimed, marginal)
    if claimed.discrete:
        return _mark_discrete(claimed, marginal, gap)
    pairs = list(paired_parameters(claimed, marginal).values())
    if marginal.family in COUNTING_FAMILIES and any(counts_off(*pair) for pair in pairs):
        return Mark(False, gap)
    # Far from zero, the floats themselves are too coarse for the tolerance.
    coarseness = np.nan_to_num(4 * np.spacing(abs(claimed.ppf(0.5))) / claimed.std())
    if gap <= tolerance(marginal) + min(coarseness, ROUNDING_TOLERANCE):
        return Mark(bool(pairs) or _same_moments(claimed, marginal), gap)
    rounded = bool(pairs) and gap <= ROUNDING_TOLERANCE and all(rounds(*pair) for pair in pairs)
    return Mark(rounded, gap, rounded)


def _mark_discrete(claimed: Law, marginal: Any, gap: float) -> Mark:
    written, exact = _masses(claimed, marginal)
    # Relative, or a rare disease could be claimed ten times too common.
    # A long list of states may have been cut off, so its rarest masses are not compared.
    is_long = len(exact) > MOST_STATES_LISTED or np.isinf(claimed.support()).any()
    negligible = 2e-12 if is_long else 1e-15
    equal = np.isclose(written, exact, rtol=tolerance(marginal), atol=negligible)
    if equal.all():
        return Mark(True, gap)
    if hasattr(claimed.distribution, "written"):
        written = written * claimed.distribution.written.sum()
    rounded = gap <= ROUNDING_TOLERANCE and all(
        _shows(mass, truth) for mass, truth in zip(written[~equal], exact[~equal], strict=True)
    )
    return Mark(rounded, gap, rounded)


def _same_moments(claimed: Law, marginal: Any) -> bool:
    """False if the mean or the sd shows a distant mass that is too small for the CDF to show."""
    written, exact = (np.array([each.mean(), each.std()]) for each in (claimed, marginal))
    if not np.isfinite([written, exact]).all():
        return True
    return bool(np.all(np.abs(written - exact) <= MOMENT_TOLERANCE * exact[1]))


def covariance_fault(joint: Any, marginal: Any) -> str | None:
    """Describe a wrong entry of a claimed covariance matrix, unless all are right or rounded.

    `joint` is SciPy's multivariate Normal or Student t. Raises `NoClosedForm` if the two
    covariances cannot be compared.
    """
    kind = type(joint).__name__
    if kind == "multivariate_normal_frozen":
        written, factor, name = joint.cov, 1.0, "covariance"
    elif kind == "multivariate_t_frozen" and joint.df > 2:
        written, factor, name = joint.shape, 1 - 2 / joint.df, "shape"
    else:
        raise NoClosedForm("the claim states no covariance")
    if marginal.size != len(written):
        raise NoClosedForm("the claim is about each of several vectors")
    exact = factor * np.reshape(marginal.cov(), written.shape)
    scale = np.sqrt(np.outer(np.diag(exact), np.diag(exact)))
    errors = np.abs(written - exact) / np.where(scale > 0, scale, 1)
    np.fill_diagonal(errors, 0)
    for i, j in np.argwhere(errors > max(1e-6, numbers.ERROR_MARGIN * marginal.error)):
        if errors[i, j] > 2 * ROUNDING_TOLERANCE or not rounds(written[i, j], exact[i, j]):
            return f"the {name} [{i}, {j}] should be {exact[i, j]:.6g}, not {written[i, j]:.6g}"
    return None


def distance(claimed: Law, marginal: Any) -> float:
    """The largest gap between the two CDFs."""
    if claimed.discrete:
        written, exact = _masses(claimed, marginal)
        return float(np.abs(np.cumsum(written - exact)).max())
    points = claimed.ppf(QUANTILES)
    gap = np.abs(claimed.cdf(points) - marginal.cdf(points)).max()
    return 1.0 if np.isnan(gap) else float(gap)


def paired_parameters(claimed: Law, marginal: Any) -> dict[str, tuple[float, float]]:
    """The claimed and the exact parameters by textbook name, if both are of one family."""
    given = claimed.parameters
    unshifted = given.get("loc") == 0
    match marginal.family, claimed.distribution.name:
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
    unit = min(np.abs(np.concatenate(own)).max(), 1.0) or 1.0
    keys = [(values / unit).round(10) for values in own]
    states = np.unique(np.concatenate(keys))
    return [
        np.bincount(np.searchsorted(states, key), each.pmf(values), len(states))
        for each, values, key in zip(distributions, own, keys, strict=True)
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
