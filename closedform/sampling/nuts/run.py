"""Samples a model that has continuous unknowns by NUTS, whether it has one peak or several."""

from scipy.special import softmax

from closedform.graph.labels import listing
from closedform.sampling.density import Density, is_flat
from closedform.sampling.diagnostics import TARGET_DIVERGENT_SHARE, VERDICT_MAX_R_HAT, Diagnostics
from closedform.sampling.discrete.supports import Support
from closedform.sampling.graphs import building_graphs
from closedform.sampling.nuts.attempts import Attempt, best_attempt
from closedform.sampling.nuts.auditing import audit_target, require_floors_harmless
from closedform.sampling.nuts.jumps import rebalanced
from closedform.sampling.nuts.shares import UnknownShares, weighted_attempt
from closedform.sampling.nuts.starts import Starts
from closedform.sampling.nuts.target import Target
from closedform.sampling.relabel.labels import find_symmetry
from closedform.sampling.request import Request, Result

# Where the peaks cannot be weighed, chains must show that they cross between all that seem to hold
# this share of the mass, which is four of 4,000 draws.
NOTICEABLE_SHARE = 1e-3

_PEAKS_ADVICE = "Try pm.sample_smc, or a prior that rules out all but one of the peaks."


def sample_by_nuts(density: Density, supports: dict[str, Support], request: Request) -> Result:
    """Draw the informed variables, with the discrete ones in `supports` summed out.

    Raises `Unsupported` if the density cannot be compiled, and `AuditFailed` if it is not PyMC's.
    """
    with building_graphs():
        symmetry = find_symmetry(density)
        target = Target(density, supports, request.reporter.say)
        starts = Starts(target, symmetry, request.generator)
        audit_target(starts)

    notes = [*target.notes, *(["mixture labels aligned"] if symmetry else [])]
    advice = None
    if len(starts.peaks) < 2:
        attempt = best_attempt(starts, target.kernel, starts.peaks, request)
    else:
        advice = _PEAKS_ADVICE
        attempt, how = _sample_peaks(starts, request)
        if mended := rebalanced(attempt, starts, request):
            attempt, how = mended, [f"jumps between {len(starts.peaks)} separate peaks"]
        notes += how
    require_floors_harmless(target, attempt.chains.rows)
    return Result(
        attempt.values,
        f"NUTS ({'; '.join([*notes, str(attempt.settings)])})",
        attempt.health,
        attempt.chains.statistics,
        symmetry.axes() if symmetry else {},
        advice or _advice(attempt.health, density),
        peaks_weighed=len(starts.peaks) < 2 or not attempt.health.problems,
    )


def _sample_peaks(starts: Starts, request: Request) -> tuple[Attempt, list[str]]:
    """Draw from a posterior with several peaks, and return any note on how they were weighed."""
    try:
        attempt, shares = weighted_attempt(starts, request)
    except UnknownShares as reason:
        return _across_peaks(starts, request, str(reason)), []
    if attempt.health.problems and len(starts.peaks) <= request.chains:
        # Peaks that run into each other are hard to weigh, but ordinary chains cross between them.
        crossing = best_attempt(starts, starts.target.kernel, starts.peaks, request)
        if not crossing.health.problems:
            return crossing, []
    listed = ", ".join(f"{100 * share:.3g}%" for share in sorted(shares, reverse=True))
    return attempt, [f"{len(shares)} separate peaks weighted by their masses, {listed}"]


def _across_peaks(starts: Starts, request: Request, reason: str) -> Attempt:
    """Spread ordinary chains over the peaks. Their shares are right only if they cross freely."""
    guesses = softmax([peak.log_mass for peak in starts.peaks])
    peaks = starts.peaks[: int((guesses > NOTICEABLE_SHARE).sum())]
    attempt = best_attempt(starts, starts.target.kernel, peaks, request)
    if len(peaks) > request.chains or (len(peaks) > 1 and attempt.health.r_hat > VERDICT_MAX_R_HAT):
        attempt.health.problems.append(
            f"the posterior has at least {len(peaks)} separate peaks, which could not be weighed "
            f"because {reason}, so their shares of the draws are not to be trusted"
        )
    return attempt


def _advice(health: Diagnostics, density: Density) -> str:
    """What to try if the draws of a posterior with one peak are poor."""
    flat = [name for name in density.informed if is_flat(density.variables[name].owner)]
    if flat and health.r_hat > VERDICT_MAX_R_HAT:
        return f"With a flat prior on {listing(flat)} there may be no posterior. Try a proper one."
    if health.divergent_share > TARGET_DIVERGENT_SHARE:
        return (
            "Divergences point to a funnel or a hard edge. Try priors that keep scales away from "
            "zero, and bounded distributions in place of a switch or a Potential."
        )
    return "Try more draws, or proper and tighter priors on what the data cannot pin down."
