"""Weighted points from one proposal, and the error of sums over them.

The points come from Sobol sequences, which fill space more evenly than random numbers. Each is
scrambled at random, so each gives an independent answer, and their spread gives the error (Owen,
Practical Quasi-Monte Carlo Integration, 2023).
"""

import copy
from typing import Self

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from closedform.engine.outer.sobol.proposal import Proposal, Sequence
from closedform.errors import NoClosedForm

# The largest error that is accepted. Three times this is within the promised 0.005 sd.
TOLERANCE = 1.6e-3
# The error that is given to a sum which looks accurate, but whose terms have a heavy tail.
HEAVY = 2 * TOLERANCE
# The number of independent scramblings, and about how many points each starts with.
SCRAMBLINGS, _FIRST_POINTS = 16, 128
# An error is this multiple of the standard error, which is itself only an estimate.
_MARGIN = 1.25
# Above this Pareto k, an average cannot be trusted (Vehtari and others, 2024).
_LARGEST_K = 0.7
# A tail is fitted to a sum's terms only if one of them exceeds this. Terms that are all tiny and
# nearly equal can show any k.
_NOTICEABLE_TERM = 3e-4
# The density may be undefined on this share of the proposal, as where arithmetic overflows.
_UNDEFINED_SHARE = 1e-5
# Points that are lighter than this are dropped.
_LEAST_WEIGHT = 1e-20
# The envelope for rejection sampling leaves this share of the mass above it.
_SHARE_ABOVE = 0.01
# For draws, so many points are proposed at a time.
_PROPOSED_AT_ONCE = 2**14


class Sample:
    """Points from a proposal, each weighted by posterior over proposal.

    Attributes
    ----------
    count : int
        The number of points that were tried. Those without weight are not kept.
    u, x : ndarray
        Each point's coordinates, and the axes' values there.
    table, weights : ndarray
        Each point's probability: in each discrete state (columns), and in all.
    flow, scrambling : ndarray
        For each point, the numbers of the flow and of the scrambling that it came from.
    log_evidence : float
        The log of the mean weight, before the weights were made to sum to one.
    """

    def __init__(self, proposal: Proposal, rng: np.random.Generator) -> None:
        self.proposal, self.coordinates = proposal, proposal.coordinates
        self._sequences = [
            [Sequence(flow.size, rng) for _ in range(SCRAMBLINGS)] for flow in proposal.flows
        ]
        self._batches: list[tuple[np.ndarray, ...]] = []
        self._used = 0
        self.double()

    def double(self) -> None:
        """Take the first points, or as many again."""
        self._used += 1
        if self._used > len(self._batches):
            self._add_batch()
        self._weigh()

    def first(self, count: float) -> Self:
        """Give the sample as it was on reaching `count` points. The two share their points."""
        shorter = copy.copy(self)
        sizes = np.cumsum([len(batch[0]) for batch in self._batches])
        shorter._used = min(int(np.searchsorted(sizes, count)) + 1, self._used)
        shorter._weigh()
        return shorter

    def _add_batch(self) -> None:
        proposal, portions = self.proposal, self.proposal.portions
        first = max(_FIRST_POINTS / 2 ** np.floor(np.log2(portions.sum())), 1 / portions.min())
        counts = (first * portions * 2 ** max(len(self._batches) - 1, 0)).astype(int)
        u = np.concatenate(
            [
                flow.from_normal(np.concatenate([each.next(count) for each in own]))
                for flow, own, count in zip(proposal.flows, self._sequences, counts, strict=True)
            ]
        )
        (x, logs), (narrow, log_source) = self.coordinates.table(u), proposal.log_density(u)
        undefined = np.isnan(logs).any(axis=1)
        if np.nansum(np.exp(narrow - log_source)[undefined]) > _UNDEFINED_SHARE * len(u):
            raise self._undefined()
        logs = np.where(np.isfinite(log_source)[:, None], logs - log_source[:, None], -np.inf)
        flow = np.arange(len(counts)).repeat(SCRAMBLINGS * counts)
        scrambling = np.concatenate([np.arange(SCRAMBLINGS).repeat(count) for count in counts])
        self._batches.append((np.fmax(logs, -np.inf), u, x, flow, scrambling))

    def _undefined(self) -> NoClosedForm:
        return NoClosedForm(
            f"the density cannot be computed at values of {self.coordinates.names} that can occur",
            "Look for an index out of range, or the log or the root of a negative number.",
        )

    def _weigh(self) -> None:
        logs, *others = map(np.concatenate, zip(*self._batches[: self._used], strict=True))
        self.count, log_sum = len(logs), special.logsumexp(logs)
        if not np.isfinite(log_sum):
            raise self._undefined()
        self.log_evidence = float(log_sum - np.log(self.count))
        table = np.exp(logs - log_sum)
        table[table < _LEAST_WEIGHT] = 0
        kept = table.any(axis=1)
        self.table, self.weights = table[kept], table[kept].sum(axis=1)
        self.u, self.x, self.flow, self.scrambling = (own[kept] for own in others)

    def error(self, terms: np.ndarray) -> float:
        """Estimate the error of a sum with one term for each point.

        It is never less than the largest term, and is beyond the tolerance if their tail is heavy.
        """
        sums = np.bincount(self.scrambling, terms, SCRAMBLINGS)
        largest = np.abs(terms).max()
        error = np.max([_MARGIN * np.sqrt(SCRAMBLINGS) * sums.std(ddof=1), largest])
        if largest > _NOTICEABLE_TERM and error <= TOLERANCE and is_heavy(terms):
            return HEAVY
        return float(np.nan_to_num(error, nan=np.inf))

    def average_error(self, terms: np.ndarray) -> float:
        """Do the same for a posterior average, in which a part of the weights' error cancels."""
        return self.error(terms - self.weights * terms.sum())

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows of values, and their states, by rejection from the proposal.

        The little mass that lies above the envelope is drawn from among the points.
        """
        ratios = self.weights * self.count
        ordered = np.sort(ratios)[::-1]
        above = np.cumsum(ordered) - ordered * np.arange(1, len(ordered) + 1)
        envelope = ordered[np.searchsorted(above, _SHARE_ABOVE * self.count) - 1]
        excess = np.maximum(ratios - envelope, 0)
        chosen = np.zeros(0, dtype=int)
        if from_points := rng.binomial(count, excess.sum() / self.count):
            chosen = rng.choice(len(ratios), from_points, p=excess / excess.sum())
        rows, tables = [self.x[chosen]], [np.log(self.table[chosen])]
        while (missing := count - sum(map(len, rows))) > 0:
            self.coordinates.work.spent = 0
            # A few spare proposals usually save another round.
            u = self.proposal.draw(min(int(1.1 * missing * envelope) + 16, _PROPOSED_AT_ONCE), rng)
            x, logs = self.coordinates.table(u)
            log_ratios = self.coordinates.over_states(logs) - self.proposal.log_density(u)[1]
            accepted = np.log(envelope * rng.random(len(u))) < log_ratios - self.log_evidence
            rows.append(x[accepted][:missing])
            tables.append(logs[accepted][:missing])
        order = rng.permutation(count)
        logs = np.concatenate(tables)[order]
        # The Gumbel-max trick picks each state in proportion to its weight.
        return np.concatenate(rows)[order], (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)


def is_heavy(terms: np.ndarray) -> bool:
    """Tell whether a generalised Pareto distribution fitted to the largest terms has a high k."""
    return bool(array_stats.pareto_khat(np.abs(terms)[None], r_eff=1, tail="right") > _LARGEST_K)
