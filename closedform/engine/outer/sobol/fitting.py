"""Fits the proposal to the posterior, by adaptive importance sampling for a mixture.

In each round every flow draws points, and is fitted to its own part of the posterior (Cappe and
others, 2008). Where the weights later show a neglected region, a new flow is put there (Raftery and
Bao, Incremental Mixture Importance Sampling, 2010).
"""

import numpy as np
from scipy import optimize, special

from closedform.engine.outer import tails
from closedform.engine.outer.ascent import LocalMaximum, LogDensity, heights
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.sobol.coordinates import Coordinates, hierarchical
from closedform.engine.outer.sobol.flow import Flow
from closedform.engine.outer.sobol.peaks import find_peaks
from closedform.engine.outer.sobol.proposal import Proposal, Sequence, log_densities
from closedform.errors import or_else

# A round has at least so many points for each flow, and so many for each of its coefficients.
_FEWEST_POINTS, _POINTS_PER_PARAMETER = 1024, 2
# Where points are cheap it has more: up to so many, or so many numbers computed.
_CHEAP_POINTS, _CHEAP_NUMBERS = 4096, 4e6
_MAX_ROUNDS = 14
# Weights are evened out until their effective sample is this share of the points.
_LEAST_EFFICIENCY = 0.15
# The fit ends at this divergence, in nats; the stretched points alone cause about half of it.
_CLOSE_ENOUGH = 0.07
# It also ends when more rounds in a row than this fail to cut it to this share of the best.
_PATIENCE, _PROGRESS = 1, 0.85
# A flow is begun afresh if the weighted points' centre or log sd is this far from its own.
_MISPLACED = 0.7
# A new flow starts this many times as wide as the one that it helps, and is fitted for some rounds.
_PATCH_WIDTH, _PATCH_ROUNDS = 0.7, 4
# A proposal this close to the posterior, in nats, is not worth a try in other coordinates.
_GOOD_DIVERGENCE = 0.25
# The data say little about a group if they leave it this share of its prior's sd, all else fixed.
_VAGUE = 0.5
# A proposal neglects the points whose weight is this many times the mean. They may hold this much.
_NEGLECTED_WEIGHT, _NEGLECTED_MASS = 100, 1e-4


def first_proposal(integrand: Integrand, rng: np.random.Generator) -> tuple[Proposal, LocalMaximum]:
    """Fit a proposal, and give it with the heaviest peak.

    The non-centred form is tried first. The model's own form does better where the data say much
    about each group, but it cannot see into a funnel's neck, so it must cover what the other saw.
    """
    coordinates = Coordinates(integrand, hierarchical(integrand))
    first = _from_peaks(coordinates, rng)
    if not coordinates.standardised or first[0].divergence < _GOOD_DIVERGENCE:
        return first
    flow = first[0].flows[0]
    widths = 1 / np.linalg.norm(flow.whitened(flow.centre + np.eye(flow.size)), axis=0)
    vague = [
        x for x in coordinates.standardised if np.median(widths[coordinates.columns(x)]) > _VAGUE
    ]
    if vague != coordinates.standardised:
        with or_else():
            second = _from_peaks(Coordinates(integrand, vague), rng)
            if second[0].divergence < first[0].divergence and _covers(second[0], first[0], rng):
                return second
    return first


def _from_peaks(
    coordinates: Coordinates, rng: np.random.Generator
) -> tuple[Proposal, LocalMaximum]:
    """Start from Laplace's approximation at each peak, and improve it for as long as that pays."""
    peaks = find_peaks(coordinates, rng)
    tails.require_decay(coordinates, peaks[0])
    flows = [Flow(peak.location, peak.scale, coordinates.order) for peak in peaks]
    best = current = Proposal(coordinates, flows, special.softmax([x.log_mass for x in peaks]))
    idle = 0
    for _ in range(_MAX_ROUNDS):
        improved = _improved(current, coordinates, rng)
        if improved.divergence < _CLOSE_ENOUGH:
            return improved, peaks[0]
        idle = 0 if improved.divergence < _PROGRESS * best.divergence else idle + 1
        best = improved if improved.divergence < best.divergence else best
        if idle > _PATIENCE + (best.divergence > 1):
            break
        current = improved
    return best, peaks[0]


def _covers(proposal: Proposal, other: Proposal, rng: np.random.Generator) -> bool:
    """Tell whether a proposal reaches the mass that one in other coordinates finds."""
    u = other.draw(4 * _CHEAP_POINTS, rng)
    logs = heights(other.coordinates, u) - other.log_density(u)[1]
    own = proposal.coordinates.of(other.coordinates.named(other.coordinates.values(u)[0]))
    ratios = heights(proposal.coordinates, own) - proposal.log_density(own)[1]
    neglected = ratios > special.logsumexp(logs) + np.log(_NEGLECTED_WEIGHT / len(u))
    return bool(special.softmax(logs)[neglected].sum() < _NEGLECTED_MASS)


def patched(
    proposal: Proposal,
    places: list[tuple[int, np.ndarray, float]],
    target: LogDensity,
    rng: np.random.Generator,
) -> Proposal:
    """Add flows, and fit the whole mixture to `target`.

    A place is the number of the flow that neglects it, its coordinates, and a guess at its mass.
    """
    flows, shares = list(proposal.flows), list(proposal.shares)
    for index, u, mass in places:
        parent = flows[index]
        scale = _PATCH_WIDTH * parent.root[np.argsort(parent.order)]
        flows.append(Flow(u, scale, parent.order))
        shares.append(mass)
    proposal = Proposal(proposal.coordinates, flows, np.array(shares) / sum(shares))
    for _ in range(_PATCH_ROUNDS):
        proposal = _improved(proposal, target, rng)
    return proposal


def _improved(proposal: Proposal, target: LogDensity, rng: np.random.Generator) -> Proposal:
    """Take one round. The result's divergence is the one that was measured before the round."""
    coordinates, flows = proposal.coordinates, proposal.flows
    cheap = _CHEAP_NUMBERS / (coordinates.cost * coordinates.state_count * len(flows))
    needed = _POINTS_PER_PARAMETER * flows[0].parameter_count
    count = 2 ** int(np.ceil(np.log2(max(_FEWEST_POINTS, needed, min(cheap / 2, _CHEAP_POINTS)))))
    trials = [_Trial(proposal, index, target, count, rng) for index in range(len(flows))]
    shares = special.softmax([trial.log_mass for trial in trials])
    if np.isnan(shares).any():
        return proposal
    divergence = float(shares @ [trial.divergence for trial in trials])
    return Proposal(coordinates, [trial.improved() for trial in trials], shares, divergence)


class _Trial:
    """Points from one flow of a proposal, weighted towards that flow's part of the target."""

    def __init__(
        self,
        proposal: Proposal,
        index: int,
        target: LogDensity,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.flow = flow = proposal.flows[index]
        self.u = flow.from_normal(Sequence(flow.size, rng).next(count))
        logs = np.array([log_densities(each, self.u)[1] for each in proposal.flows])
        # A few wide points can lie beyond what floating point holds.
        usable = np.isfinite(logs[index])
        self.u, logs, self.log_source = self.u[usable], logs[:, usable], logs[index, usable]
        log_shares = np.log(np.maximum(proposal.shares, np.finfo(float).tiny))
        self.logs = heights(target, self.u) - np.logaddexp.reduce(logs + log_shares[:, None])
        log_sum = np.logaddexp.reduce(self.logs)
        self.log_mass = log_sum - np.log(count) + log_shares[index]
        weights = np.nan_to_num(np.exp(self.logs - log_sum))
        self.divergence = np.log(count) - special.entr(weights).sum()

    def _tempered(self) -> np.ndarray:
        """Raise the weights to the highest power, up to one, that leaves enough points to fit."""
        possible = np.isfinite(self.logs)

        def at(log_power: float) -> np.ndarray:
            return special.softmax(np.where(possible, np.exp(log_power) * self.logs, -np.inf))

        def spare(log_power: float) -> float:
            return 1 / np.sum(at(log_power) ** 2) - _LEAST_EFFICIENCY * possible.sum()

        # At this log power, any weights that floating point can hold are all but equal.
        even = np.log(np.finfo(float).tiny)
        return at(0 if spare(0) >= 0 else optimize.brentq(spare, even, 0, xtol=0.02))

    def improved(self) -> Flow:
        """Fit the flow to these points."""
        flow = self.flow
        if np.isfinite(self.logs).sum() * _LEAST_EFFICIENCY < 2 * flow.size:
            return flow
        weights = self._tempered()
        centre = weights @ self.u
        fresh = Flow(centre, ((self.u - centre) * np.sqrt(weights[:, None])).T, flow.order)
        shift = flow.whitened(centre[None])[:, 0]
        change = np.log(np.diag(fresh.root) / np.diag(flow.root))
        if _MISPLACED < np.abs([shift, change]).max() < np.inf:
            flow = fresh
        return flow.fitted(self.u, weights, self.log_source)
