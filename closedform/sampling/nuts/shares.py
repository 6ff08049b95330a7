"""Samples each separate peak by itself, and joins the draws in proportion to the peaks' masses.

This is umbrella sampling (Torrie and Valleau, 1977). Umbrellas are smooth weights that sum to one
everywhere. They cut the density into pieces that sum to it, however they are placed. NUTS samples
each piece, and bridge sampling gives its mass with a standard error.

A mixture's peak has a copy for each order of its components. The copies get umbrellas too, but only
one piece of each set is sampled, since by symmetry the others are the same.
"""

import itertools
from dataclasses import dataclass, replace
from functools import partial
from math import factorial

import numpy as np
from scipy.special import softmax

from closedform.sampling.backend.chains import Chains
from closedform.sampling.backend.kernel import CompiledDensity
from closedform.sampling.backend.umbrellas import under_umbrella
from closedform.sampling.bridge import bridge
from closedform.sampling.diagnostics import TARGET_DIVERGENT_SHARE, VERDICT_MAX_R_HAT
from closedform.sampling.nuts.attempts import MAX_WORK, Attempt, best_attempt
from closedform.sampling.nuts.coordinates import Standardised
from closedform.sampling.nuts.gaussian import Gaussian
from closedform.sampling.nuts.peaks import MAX_PEAKS, valley
from closedform.sampling.nuts.starts import Starts
from closedform.sampling.nuts.target import Target
from closedform.sampling.relabel.symmetry import ComponentParameter
from closedform.sampling.request import Request

# An umbrella is widened until its nearest valley is this many of its standard deviations away. It
# then covers its own peak's tails, and is a millionth as high at the next peak.
VALLEY_DISTANCE = 5.0
# Every gradient works out all the umbrellas, and more than these would cost too much.
MAX_UMBRELLAS = 64
# Draws of each piece, however few were asked for, so that its mass can be estimated.
MIN_PIECE_DRAWS = 2000
# A share of the posterior this small is owed less than one of 4,000 draws.
TINY_SHARE = 2e-4
# A piece with a smaller share gives so few draws that its chains need not be as long as the others.
SMALL_SHARE = 0.01
# Two estimates of one overlap may differ by this many standard errors.
OVERLAP_ERRORS = 5


class UnknownShares(Exception):
    """The peaks' masses cannot be estimated honestly. The message says why."""


@dataclass
class _Piece:
    """The draws under one umbrella, and the log of the mass there with its standard error."""

    attempt: Attempt
    log_mass: float
    error: float

    def serves(self, share: float, count: int) -> bool:
        """Whether its share is small, and its chains worth more than that share of all draws."""
        health = self.attempt.health
        return (
            share < SMALL_SHARE
            and min(health.ess_bulk, health.ess_tail) >= share * count
            and health.r_hat <= VERDICT_MAX_R_HAT
            and health.divergent_share <= TARGET_DIVERGENT_SHARE
        )


class _Umbrellas:
    """An umbrella for each peak: its responsibility in a mixture of Gaussians, one on each peak.

    The Gaussians' widths and heights put the borders between the umbrellas in the valleys. Those
    of the peaks themselves come first, and then those of their relabelled copies.
    """

    def __init__(self, starts: Starts) -> None:
        self.density, self.count = starts.target.kernel, len(starts.peaks)
        relabellings = _relabellings(starts)
        tops = np.vstack([[x.top.centre for x in starts.peaks] @ each for each in relabellings])
        logps = self.density.at_rows(tops)[0].reshape(-1, self.count)
        if not np.allclose(logps, logps[0]):
            raise UnknownShares("the mixture's components are not transformed alike")
        own, heights = [], []
        for peak in starts.peaks:
            others = (top for top in tops if not np.array_equal(top, peak.top.centre))
            valleys = [valley(self.density, peak.top.centre, top)[1] for top in others]
            distance = peak.extent.distance(np.array(valleys)).min()
            widening = max(1.0, distance / VALLEY_DISTANCE)
            own.append(Gaussian(peak.extent.centre, widening * peak.extent.root))
            # Each log density is 0 in the valley, for a draw with typical other coordinates.
            heights.append((distance**2 + self.density.size - 1) / widening**2 / 2)
        self.gaussians = [x.reordered(each) for each in relabellings for x in own]
        self.log_heights = np.tile(heights, len(relabellings))

    def piece(self, index: int) -> CompiledDensity:
        """The density times the umbrella of one peak."""
        centres = np.array([each.centre for each in self.gaussians])
        whitening = np.array([each.whitening for each in self.gaussians])
        return under_umbrella(self.density, centres, whitening, self.log_heights, index)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """Each peak's umbrella, with its copies', at each position, as (position, peak)."""
        distances = np.transpose([each.distance(positions) for each in self.gaussians])
        values = softmax(self.log_heights - distances**2 / 2, axis=1)
        return values.reshape(len(positions), -1, self.count).sum(axis=1)


def _relabellings(starts: Starts) -> list[np.ndarray]:
    """For each order of a mixture's components, the matrix that puts a position in that order.

    The first leaves it as it is. Raises `UnknownShares`.
    """
    target, symmetry, identity = starts.target, starts.symmetry, np.eye(starts.target.kernel.size)
    if symmetry is None:
        return [identity]
    if len(starts.peaks) * factorial(symmetry.count) > MAX_UMBRELLAS:
        raise UnknownShares("there are too many")
    if not all(_has_own_coordinates(target, each) for each in symmetry.parameters):
        raise UnknownShares("a transform ties the mixture's components together")
    # Measured from a half, because a weight that becomes 1 - p has its logit negated.
    units = dict(zip(target.coordinates, target.kernel.split(identity + 0.5), strict=True))
    orders = map(np.array, itertools.permutations(range(symmetry.count)))
    moved = (symmetry.permuted(units, order).values() for order in orders)
    return [np.hstack([x.reshape(len(x), -1) for x in parts]) - 0.5 for parts in moved]


def _has_own_coordinates(target: Target, parameter: ComponentParameter) -> bool:
    """Whether each component has coordinates of its own, which can move with it."""
    for name in parameter.names:
        coordinates = target.coordinates[name]
        if isinstance(coordinates, Standardised) and not target.assignments:
            # Each element has been standardised by the data of its own component.
            return False
        if parameter.axis is not None:
            # A simplex has one coordinate too few, and a Cholesky factor is packed into a row.
            lengths = target.density.shapes[name][: parameter.axis + 1]
            if coordinates.start.shape[: parameter.axis + 1] != lengths:
                return False
    return True


def weighted_attempt(starts: Starts, request: Request) -> tuple[Attempt, np.ndarray]:
    """Return draws from all the peaks, and the peaks' shares. Raises `UnknownShares`."""
    peaks, kernel = starts.peaks, starts.target.kernel
    if len(peaks) > MAX_PEAKS:
        raise UnknownShares("there are too many")
    umbrellas = _Umbrellas(starts)
    each = replace(request, draws=max(request.draws, MIN_PIECE_DRAWS // request.chains))
    pieces: list[_Piece] = []

    def suffices(density: CompiledDensity, attempt: Attempt) -> bool:
        if not pieces or not attempt.health.r_hat <= VERDICT_MAX_R_HAT:
            return False
        piece = _Piece(attempt, *_log_mass(density, attempt.chains, request.generator))
        # The pieces still to come can only lower its share.
        return piece.serves(softmax([x.log_mass for x in [*pieces, piece]])[-1], request.count)

    for index, peak in enumerate(peaks):
        density, budget = umbrellas.piece(index), MAX_WORK / len(peaks)
        attempt = best_attempt(starts, density, [peak], each, budget, partial(suffices, density))
        pieces.append(_Piece(attempt, *_log_mass(density, attempt.chains, request.generator)))
        # Checked as they come, largest first, so that a hopeless case costs little.
        matters = softmax([piece.log_mass for piece in pieces])[-1] > TINY_SHARE
        if matters and not attempt.health.r_hat <= VERDICT_MAX_R_HAT:
            raise UnknownShares("even the chains on one of them disagree")
    shares = softmax([piece.log_mass for piece in pieces])
    _require_overlaps_agree(pieces, shares, umbrellas)

    chains = _joined([piece.attempt.chains for piece in pieces], shares, request)
    chains.statistics["logp"] = kernel.at_rows(chains.rows)[0].reshape(request.chains, -1)
    joined = Attempt.of(chains, pieces[np.argmax(shares)].attempt.settings, starts, request)
    # Joining spreads every chain over every peak, which would hide a fault within one of them.
    within = [
        piece.attempt.health
        for piece, share in zip(pieces, shares, strict=True)
        if share > TINY_SHARE and not piece.serves(share, request.count)
    ]
    problems = [f"within one peak, {text}" for health in within for text in health.problems][:1]
    problems += _rough_shares(pieces, shares, request.count)
    joined.health = replace(
        joined.health,
        r_hat=max(health.r_hat for health in [joined.health, *within]),
        problems=joined.health.problems + problems,
    )
    return joined, shares


def _log_mass(
    density: CompiledDensity, chains: Chains, generator: np.random.Generator
) -> tuple[float, float]:
    """Bridge from a Gaussian fitted to the first half of each chain to the second half."""
    count, length, size = chains.positions.shape
    early, late = (x.reshape(-1, size) for x in np.split(chains.positions, [length // 2], axis=1))
    proposal = Gaussian.fitted(early)
    if not np.all(proposal.spread > 0):
        raise UnknownShares("the chains on one of them do not move")
    proposed = proposal.shifted(generator.normal(size=(count * length, size)))
    held, drawn = (density.at_rows(x)[0] - proposal.logpdf(x) for x in (late, proposed))
    log_mass, error = bridge(held.reshape(count, -1), drawn)
    if not np.isfinite([log_mass, error]).all():
        raise UnknownShares("one of them is too unlike a Gaussian")
    return log_mass, error


def _require_overlaps_agree(
    pieces: list[_Piece], shares: np.ndarray, umbrellas: _Umbrellas
) -> None:
    """Raise `UnknownShares` if an umbrella holds mass that its own chains never reached.

    The integral of the density times two umbrellas can be estimated from the draws of either piece
    (Thiede, Van Koten, Weare and Dinner, 2016), and the two estimates must agree.
    """
    overlaps, variances = np.zeros((2, len(pieces), len(pieces)))
    for index, (piece, share) in enumerate(zip(pieces, shares, strict=True)):
        values, health = share * umbrellas(piece.attempt.chains.rows), piece.attempt.health
        overlaps[index] = values.mean(axis=0)
        variances[index] = values.var(axis=0) / max(1, min(health.ess_bulk, health.ess_tail))
        variances[index] += (piece.error * overlaps[index]) ** 2
    allowed = OVERLAP_ERRORS * np.sqrt(variances + variances.T) + TINY_SHARE
    if np.any(np.abs(overlaps - overlaps.T) > allowed):
        raise UnknownShares("no clear border runs between them")


def _rough_shares(pieces: list[_Piece], shares: np.ndarray, count: int) -> list[str]:
    """The problem, if a share is less certain than `count` independent draws would make it."""
    # The delta method, with the softmax's Jacobian.
    jacobian = np.diag(shares) - np.outer(shares, shares)
    errors = np.sqrt(jacobian**2 @ np.square([piece.error for piece in pieces]))
    if np.all(errors <= np.sqrt(shares * (1 - shares) / count) + TINY_SHARE):
        return []
    return [f"the shares of the separate peaks are known only to about {errors.max():.1%}"]


def _joined(pieces: list[Chains], shares: np.ndarray, request: Request) -> Chains:
    """Give each draw to a piece, and fill it from the same chain of that piece.

    The numbers of draws come from systematic sampling, so they are the shares' to within one.
    """
    generator = request.generator
    levels = (np.arange(request.count) + generator.random()) / request.count
    owners = np.searchsorted(np.cumsum(shares)[:-1], levels)
    owners = generator.permuted(owners.reshape(request.draws, request.chains).T, axis=1)
    places = np.zeros(owners.shape, dtype=int)
    for chain, row in enumerate(owners):
        for owner in np.unique(row):
            wanted, held = np.sum(row == owner), pieces[owner].positions.shape[1]
            places[chain, row == owner] = np.arange(wanted) * held // wanted
    chosen = owners, np.arange(request.chains)[:, None], places
    statistics = {
        name: np.stack([piece.statistics[name] for piece in pieces])[chosen]
        for name in pieces[0].statistics
    }
    positions = np.stack([piece.positions for piece in pieces])[chosen]
    return Chains(positions, statistics, sum(piece.gradients for piece in pieces))
