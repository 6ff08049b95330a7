"""Recognise the classic slips behind a wrong claim."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from closedform.graph.law import Law, figure
from closedform.verdict.claims.marking import (
    ROUNDING_TOLERANCE,
    counts_off,
    distance,
    paired_parameters,
)

# A slip is named only if undoing it removes all but this share of the discrepancy.
LEFT_OVER = 0.05
# A parameter with more digits than this was worked out, and not rounded by hand.
SHORT = 6


def repairs(claimed: Law) -> Iterator[tuple[str, Law]]:
    """Each slip in filling in a SciPy distribution, with the claim as it was then meant."""
    given, family = claimed.parameters, claimed.distribution.name
    scale, location = given.get("scale", 1), given.get("loc", 0)
    if family in ("gamma", "erlang", "expon"):
        yield (
            f"You gave the rate for the scale: SciPy takes scale = 1 / rate, here 1 / {scale:g}.",
            claimed.changed(scale=1 / scale),
        )
    if family == "invgamma":
        yield (
            "You mixed up rate and scale: SciPy's invgamma takes the second parameter as it is.",
            claimed.changed(scale=1 / scale),
        )
    if family in ("gamma", "erlang", "expon", "invgamma", "pareto") and location > 0:
        advice = "SciPy read your last number as loc, a shift, not as a rate or scale: write"
        yield f"{advice} scale=1/{location:g}.", claimed.changed(loc=0, scale=1 / location)
        yield f"{advice} scale={location:g}.", claimed.changed(loc=0, scale=location)
    if family in ("norm", "t"):
        yield (
            f"You gave the variance for the standard deviation (sd): SciPy takes sqrt({scale:g}).",
            claimed.changed(scale=scale**0.5),
        )
        yield (
            f"You gave the precision for the standard deviation: SciPy takes 1 / sqrt({scale:g}).",
            claimed.changed(scale=scale**-0.5),
        )
    if family == "beta":
        yield (
            "The two parameters are swapped: successes add to the first, failures to the second.",
            claimed.changed(a=given["b"], b=given["a"]),
        )
    if family == "bernoulli":
        yield "That is the probability of 0, not of 1.", claimed.changed(p=1 - given["p"])


def slip_in_parameters(claimed: Law, fits: Callable[[Law], bool]) -> str | None:
    """Name the first slip whose repair fits."""
    return next((text for text, repaired in repairs(claimed) if fits(repaired)), None)


def diagnose_claim(claimed: Law, marginal: Any, prior: Any, categories: int) -> str:
    """Say what went wrong with a claim, given the exact marginal and its prior (or None).

    `categories` is the length of the Dirichlet that the element belongs to, and else 2.
    """
    if claimed.discrete != marginal.discrete:
        kinds = ("continuous", "discrete")
        return f"The variable is {kinds[marginal.discrete]}, the claim {kinds[claimed.discrete]}."
    gap = distance(claimed, marginal)
    allowed = min(2 * ROUNDING_TOLERANCE, LEFT_OVER * gap)
    slip = slip_in_parameters(claimed, lambda repaired: distance(repaired, marginal) <= allowed)
    if slip:
        return slip
    if prior is not None:
        if distance(claimed, prior) <= allowed:
            return "That is the prior: the data were left out."
        if _is_likelihood(claimed, marginal, prior, categories):
            return "The prior was left out: that is what the data alone give."
    pairs = paired_parameters(claimed, marginal)
    if prior is not None and "rate" in pairs and prior.family == "Gamma":
        (written, exact), prior_rate = pairs["rate"], float(prior.parameters[1])
        if written != exact and np.isclose(written - exact, 1 / prior_rate - prior_rate):
            return f"You took the prior's rate, {prior_rate:g}, for a scale: PyMC's beta is a rate."
    differences = [
        f"{name} should be {figure(exact)}, not {figure(written)}"
        for name, (written, exact) in pairs.items()
        if figure(written) != figure(exact) and abs(written - exact) > 1e-12
    ]
    text = f"Its probabilities are off by up to {gap:.2g}."
    if differences:
        text = f"Its {'; its '.join(differences)}."
    wrong = [written for written, exact in pairs.values() if figure(written) != figure(exact)]
    if claimed.discrete:
        wrong = [value for name, value in claimed.parameters.items() if name not in ("n", "loc")]
    may_be_rounded = hasattr(claimed.distribution, "xk") or any(map(_is_short, wrong))
    miscounted = any(counts_off(*pair) for pair in pairs.values())
    if gap < 5 * ROUNDING_TOLERANCE and may_be_rounded and not miscounted:
        text += " It is close: if you rounded, keep more digits or write the fractions."
    return text


def _is_short(written: float) -> bool:
    """Whether a parameter has few digits, perhaps before a root or reciprocal was taken."""
    forms = [written**power for power in (1, 2, -1, -2)] if written else [written]
    return any(np.isclose(float(f"{x:.{SHORT}g}"), x, rtol=1e-12, atol=0) for x in forms)


def _is_likelihood(claimed: Law, marginal: Any, prior: Any, categories: int) -> bool:
    """Whether the claim is posterior / prior, normalised.

    Leaving the prior's counts out of a conjugate update also divides by x, or by x (1 - x).
    """
    points = marginal.states() if claimed.discrete else claimed.ppf(np.linspace(0.1, 0.9, 9))
    with np.errstate(all="ignore"):
        claim, exact, before = (
            np.log(each.pmf(points) if claimed.discrete else each.pdf(points))
            for each in (claimed, marginal, prior)
        )
        usable = np.isfinite(claim + exact + before)
        if usable.sum() < 2:
            return False
        error, before, points = (claim - exact)[usable], before[usable], points[usable]
        # A flat Dirichlet is not flat in one share.
        measures = [special.xlog1py(categories - 2, -points)]
        if marginal.family in ("Gamma", "InverseGamma"):
            measures.append(-np.log(points))
        if marginal.family == "Beta":
            measures.append(-np.log(points * (1 - points)))
        # The prior changes little over a narrow posterior, so its shape must match closely.
        allowed = min(LEFT_OVER * np.ptp(error), 0.05) if np.ptp(error) > 0.2 else 0
        allowed = max(allowed, 1e-3 * np.ptp(error))
        return any(np.ptp(error + before - measure) < allowed for measure in measures)
