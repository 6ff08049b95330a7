"""Fits the proposal to the posterior, by adaptive importance sampling for a mixture.

In each round every flow draws points, and is fitted to its own part of the posterior (Cappe and
others, 2008). Where the weights later show a neglected region, a new flow is put there (Raftery and
Bao, Incremental Mixture Importance Sampling, 2010).
"""

import numpy as np
from scipy import optimize, special

from closedform.engine.outer.ascent import LocalMaximum, LogDensity, heights
from closedform.engine.outer.sobol.coordinates import Coordinates
from closedform.engine.outer.sobol.flow import Flow
from closedform.engine.outer.sobol.latent import LatentCoordinates, scale_axes
from closedform.engine.outer.sobol.proposal import Proposal, Sequence, log_densities
from closedform.errors import or_else

# A round has at least so many points for each flow, and so many for each of its coefficients.
_FEWEST_POINTS, _POINTS_PER_PARAMETER = 1024, 2
# Where points are cheap it has more: up to so many, or so many numbers computed.
_CHEAP_POINTS, _CHEAP_NUMBERS = 4096, 4e6
_MAX_ROUNDS = 14
_LOG_TINY = np.log(np.finfo(float).tiny)
# Weights are evened out until their effective sample is this share of the points.
_LEAST_EFFICIENCY = 0.15
# A flow is left as it is unless that sample has this many points for each coordinate.
_POINTS_PER_COORDINATE = 2
# The fit ends at this divergence, in nats.
_CLOSE_ENOUGH = 0.04
# It also ends when more rounds in a row than this fail to cut it to this share of the best.
_PATIENCE, _PROGRESS = 1, 0.85
# A flow is begun afresh if the weighted points' centre or log sd is this far from its own.
_MISPLACED = 0.7
# A new flow starts this many times as wide as the one that it helps.
_PATCH_WIDTH = 0.7
# Mending takes some rounds. The last shares out this many of the points that are thought needed.
_MENDING_ROUNDS, _MENDING_SHARE, _MOST_MENDING_POINTS = 4, 1 / 32, 2**15
# Laplace's approximation is poor if the posterior is this many nats from it.
_POOR_START = 0.5
# Fitting takes about as long as this many numbers for each coefficient at each point.
_FITTING_COST = 8
# The first fit ends after so many numbers, and needs room for three rounds.
_MOST_NUMBERS = 2e9
# As many peaks as a mixture of four components has labellings, and a few lesser ones.
_MOST_PEAKS = 32


def most_peaks(coordinates: Coordinates) -> int:
    """Count the peaks to which flows can be fitted in time."""
    size = len(coordinates.axes)
    flow = Flow(np.zeros(size), np.eye(size), coordinates.order)
    for count in range(_MOST_PEAKS, 1, -1):
        proposal = Proposal(coordinates, [flow] * count, np.full(count, 1 / count))
        if _round_cost(proposal, _round_points(proposal)) <= _MOST_NUMBERS / 3:
            return count
    return 1


def first_proposal(
    coordinates: Coordinates, peaks: list[LocalMaximum], rng: np.random.Generator
) -> Proposal:
    """Start from Laplace's approximation at each peak. If that is poor, try it given the scales."""
    flows = [Flow(peak.location, peak.scale, coordinates.order) for peak in peaks]
    shares = special.softmax([peak.log_mass for peak in peaks])
    plain = _improved(Proposal(coordinates, flows, shares), coordinates, rng)
    is_poor = len(peaks) == 1 and plain.divergence > _POOR_START
    if is_poor and (scales := scale_axes(coordinates, peaks[0])) is not None:
        with or_else():
            latent = LatentCoordinates(coordinates, scales, peaks[0])
            other = _improved(Proposal(latent, [latent.first_flow], shares), latent, rng)
            if other.divergence < plain.divergence:
                return _settled(other, rng)
    return _settled(plain, rng)


def _settled(proposal: Proposal, rng: np.random.Generator) -> Proposal:
    """Improve a proposal for as long as that pays."""
    best, idle = proposal, 0
    for _ in range(_MAX_ROUNDS):
        # Far from the target the divergence is measured badly, so there is one more chance.
        if best.divergence < _CLOSE_ENOUGH or idle > _PATIENCE + (best.divergence > 1):
            break
        if proposal.coordinates.work.spent > _MOST_NUMBERS:
            break
        proposal = _improved(proposal, proposal.coordinates, rng)
        idle = 0 if proposal.divergence < _PROGRESS * best.divergence else idle + 1
        best = proposal if proposal.divergence < best.divergence else best
    return best


def mended(
    proposal: Proposal,
    places: list[tuple[int, np.ndarray, float]],
    target: LogDensity,
    needed: float,
    rng: np.random.Generator,
) -> Proposal:
    """Add flows, and fit them all to `target`: more closely, the more points are `needed`.

    A place is the number of the flow that neglects it, its coordinates, and a guess at its mass.
    """
    flows, shares = list(proposal.flows), list(proposal.shares)
    for index, u, mass in places:
        parent = flows[index]
        scale = _PATCH_WIDTH * parent.root[np.argsort(parent.order)]
        flows.append(Flow(u, scale, parent.order))
        shares.append(mass)
    proposal = Proposal(proposal.coordinates, flows, np.array(shares) / sum(shares))
    for count in _mending_points(proposal, needed):
        proposal = _improved(proposal, target, rng, count)
    return proposal


def mending_cost(proposal: Proposal, needed: float) -> int:
    """Give about the least that `mended` will compute, in numbers."""
    return sum(_round_cost(proposal, count) for count in _mending_points(proposal, needed))


def _mending_points(proposal: Proposal, needed: float) -> list[int]:
    """Choose how many points each flow draws in each round. They double from round to round."""
    last = min(_MENDING_SHARE * needed, _MOST_MENDING_POINTS) / len(proposal.flows)
    powers = int(np.log2(last)) - np.arange(_MENDING_ROUNDS)[::-1]
    return [max(int(2.0**power), _round_points(proposal)) for power in powers]


def _round_points(proposal: Proposal) -> int:
    """Choose how many points each flow draws in a round: a power of two."""
    cheap = min(_CHEAP_NUMBERS / (proposal.cost * len(proposal.flows)), _CHEAP_POINTS)
    needed = _POINTS_PER_PARAMETER * proposal.flows[0].parameter_count
    return 2 ** int(np.ceil(np.log2(max(_FEWEST_POINTS, needed, cheap))))


def _round_cost(proposal: Proposal, count: int) -> int:
    each = proposal.cost + _FITTING_COST * proposal.flows[0].parameter_count
    return count * len(proposal.flows) * each


def _improved(
    proposal: Proposal, target: LogDensity, rng: np.random.Generator, count: int = 0
) -> Proposal:
    """Take one round. The result's divergence is the one that was measured before the round."""
    coordinates, flows = proposal.coordinates, proposal.flows
    count = count or _round_points(proposal)
    spent = coordinates.work.spent + _round_cost(proposal, count)
    trials = [_Trial(proposal, index, target, count, rng) for index in range(len(flows))]
    coordinates.work.spent = spent
    shares = special.softmax([trial.log_mass for trial in trials])
    if np.isnan(shares).any():
        return proposal
    divergence = float(shares @ [trial.divergence for trial in trials])
    return Proposal(coordinates, [trial.improved() for trial in trials], shares, divergence)


class _Trial:
    """Points from one flow of a proposal, weighted towards that flow's part of the target.

    Attributes
    ----------
    u, log_source
        The points, a row for each, and the log density of the distribution that drew them.
    log_weights
        The log of the target over the whole proposal, at each point.
    log_mass, divergence
        The log mass of this flow's part, and its Kullback-Leibler divergence from `log_source`,
        less what the widening alone causes.
    """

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
        narrow, logs = np.stack([log_densities(each, self.u) for each in proposal.flows], axis=1)
        # A few wide points can lie beyond what floating point holds.
        usable = np.isfinite(logs[index])
        self.u, logs, self.log_source = self.u[usable], logs[:, usable], logs[index, usable]
        # These log weights would turn the points into a sample of the flow as it is, unwidened.
        self.base = np.maximum(narrow[index, usable] - self.log_source, _LOG_TINY)
        log_shares = np.maximum(np.log(proposal.shares), _LOG_TINY)
        self.log_weights = heights(target, self.u) - np.logaddexp.reduce(logs + log_shares[:, None])
        log_sum = np.logaddexp.reduce(self.log_weights)
        self.log_mass = log_sum - np.log(count) + log_shares[index]
        weights = np.nan_to_num(np.exp(self.log_weights - log_sum))
        self.divergence = (special.entr(special.softmax(self.base)) - special.entr(weights)).sum()

    def _tempered(self) -> np.ndarray:
        """Give weights that go as far from the flow to the target as leaves enough points to fit.

        They are the importance weights raised to a power of at most 1, and they sum to 1.
        """
        possible = np.isfinite(self.log_weights)

        def at(log_power: float) -> np.ndarray:
            logs = np.exp(log_power) * self.log_weights - np.expm1(log_power) * self.base
            return special.softmax(np.where(possible, logs, -np.inf))

        def spare(log_power: float) -> float:
            return 1 / np.sum(at(log_power) ** 2) - _LEAST_EFFICIENCY * possible.sum()

        # At this log power, any weights that floating point can hold are all but equal.
        even = _LOG_TINY
        return at(optimize.brentq(spare, even, 0, xtol=0.02) if spare(0) < 0 < spare(even) else 0)

    def improved(self) -> Flow:
        """Return the flow refitted to the weighted points, or unchanged if they are too few.

        The fit takes only a few steps. So a flow that is far from the points is first replaced by
        the Normal distribution with their mean and covariance.
        """
        flow = self.flow
        effective_points = np.isfinite(self.log_weights).sum() * _LEAST_EFFICIENCY
        if effective_points < _POINTS_PER_COORDINATE * flow.size:
            return flow
        weights = self._tempered()
        centre = weights @ self.u
        fresh = Flow(centre, ((self.u - centre) * np.sqrt(weights[:, None])).T, flow.order)
        shift_in_sds = flow.whitened(centre[None])[:, 0]
        # A Cholesky factor's diagonal holds each coordinate's sd given the earlier ones.
        log_sd_ratios = np.log(np.diag(fresh.root) / np.diag(flow.root))
        if _MISPLACED < np.abs([shift_in_sds, log_sd_ratios]).max() < np.inf:
            flow = fresh
        return flow.fitted(self.u, weights, self.log_source)
