"""The test that most of the verdict rests on: does an event occur as often as it should?

Draws of a Markov chain are correlated, so each event is tested with its own effective sample size
(ESS), as in Vehtari et al. (2021), "Rank-normalization, folding, and localization".
"""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

# The chance of "disagree" on right draws, shared among all the tests by Bonferroni's rule.
LEVEL = 0.001
# The chance of catching a shift of the size that is reported as detectable.
POWER = 0.99
# An event with fewer effective visits than this says little about how fast the chains move.
FEW_VISITS = 10


@dataclass(frozen=True)
class Finding:
    """What a group of tests on one element, or on several together, found.

    Attributes
    ----------
    label : str
        What was tested.
    p_value, text
        The smallest p-value in the group, and what it means in words.
    tests : int
        The number of tests in the group.
    ess : float
        The effective sample size behind the test of the element's centre.
    chance_of_resting : float
        How probable it is, under the reference, that the chains which never moved would do so.
    """

    label: str
    p_value: float
    text: str
    tests: int = 1
    ess: float = np.inf
    chance_of_resting: float = 1.0


@dataclass(frozen=True)
class EventTests:
    """For each event: its share of the draws, the share expected, the p-value and the ESS."""

    shares: np.ndarray
    expected: np.ndarray
    p_values: np.ndarray
    ess: np.ndarray

    @property
    def worst(self) -> int:
        """The position of the event with the smallest p-value."""
        return int(np.argmin(self.p_values))

    def describe(self, event: str) -> str:
        """The worst event's counts in words, given what its draws do, such as "equal 3"."""
        share, expected = 100 * self.shares[self.worst], 100 * self.expected[self.worst]
        return f"{share:.3g}% of the draws {event}, where {expected:.3g}% should"


def fixed_generator() -> np.random.Generator:
    """The source of the tests' own randomness: the same draws always get the same verdict.

    The seed is an unusual one, or draws that a user made could be held against themselves.
    """
    return np.random.default_rng([7, 11, 13])


def threshold(findings: list[Finding], level: float = LEVEL) -> float:
    """The p-value below which one test among all these is a disagreement."""
    return level / max(sum(finding.tests for finding in findings), 1)


def failures(findings: list[Finding], level: float = LEVEL) -> list[Finding]:
    """The findings that are disagreements, the clearest first."""
    smallest = threshold(findings, level)
    failed = [finding for finding in findings if finding.p_value < smallest]
    return sorted(failed, key=lambda finding: finding.p_value)


def critical_score(findings: list[Finding], level: float = LEVEL) -> float:
    """How many standard errors from its expectation an estimate must lie to be a disagreement."""
    return float(-special.ndtri(threshold(findings, level) / 2))


def detectable_shift(findings: list[Finding], level: float = LEVEL) -> float | None:
    """The smallest shift, in sds, that would be caught in the worst-sampled element.

    With u = CDF(draw), shifting a bell-shaped posterior by d sds moves mean(u) by
    d / (2 sqrt(pi)), and the standard error of mean(u) is 1 / sqrt(12 ESS).
    """
    ess = min((finding.ess for finding in findings), default=np.inf)
    if not np.isfinite(ess):
        return None
    standard_errors = special.ndtri(POWER) + critical_score(findings, level)
    return float(standard_errors * np.sqrt(np.pi / (3 * ess)))


def effective_size(series: np.ndarray) -> np.ndarray:
    """The ESS of the mean of each (chain, draw) series, never more than the number of draws."""
    size = series.shape[-2] * series.shape[-1]
    return np.fmin(array_stats.ess(series.astype(float), method="mean"), size)


def hold_events(
    occurs: np.ndarray,
    expected: np.ndarray,
    reference_size: float = np.inf,
    sides: np.ndarray | None = None,
    enough: float = np.inf,
) -> EventTests:
    """Test how often each event occurs, by a binomial test on its effective number of visits.

    `occurs` has the axes (event, chain, draw). If the `expected` shares were themselves counted
    in a sample, `reference_size` is its size. `sides` is -1 for an event about a lower tail, 1 for
    one about an upper tail and otherwise 0, since how a chain moves in one tail says little about
    the other.

    An ESS is slow to find, and only raises a p-value. So it is left out if the p-values of
    independent draws are all above `enough`.
    """
    shares, expected = occurs.mean(axis=(1, 2)), np.clip(expected, 0, 1)
    ess = np.full(len(shares), float(occurs[0].size))
    if enough < 1 and (least := _test(shares, ess, expected, reference_size)).min() > enough:
        return EventTests(shares, expected, least, ess)
    ess = effective_size(occurs)
    rarer_share = np.minimum(shares, 1 - shares)
    visits = rarer_share * ess
    # An ESS that is estimated from v visits has a relative error of about 1 / sqrt(v).
    cautious = ess / (1 + 2 / np.sqrt(np.maximum(visits, 1)))
    seldom = visits < FEW_VISITS
    # A region that the chains missed has no ESS of its own, so it takes the slowest other's.
    sides = np.zeros(len(shares)) if sides is None else sides
    lenders = ~seldom & (np.outer(sides, sides) >= 0)
    slowest = np.where(lenders, cautious, np.inf).min(axis=1)
    missed = rarer_share < np.minimum(expected, 1 - expected)
    borrowed = np.minimum(np.where(missed, ess, cautious), slowest)
    cautious = np.where(seldom & lenders.any(axis=1), borrowed, cautious)
    return EventTests(shares, expected, _test(shares, cautious, expected, reference_size), ess)


def _test(
    shares: np.ndarray, size: np.ndarray, expected: np.ndarray, reference_size: float
) -> np.ndarray:
    """The p-values of these shares among so many independent draws."""
    if np.isfinite(reference_size):
        return _two_sample_test(shares, size, expected, reference_size)
    return _binomial_test(shares * size, (1 - shares) * size, expected)


def _binomial_test(hits: np.ndarray, misses: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Two-sided p-values of these counts, which need not be whole numbers."""
    at_least = np.where(hits > 0, special.betainc(hits, misses + 1, chance), 1)
    at_most = np.where(misses > 0, special.betainc(misses, hits + 1, 1 - chance), 1)
    return np.minimum(2 * np.minimum(at_least, at_most), 1)


def _two_sample_test(
    share: np.ndarray, size: np.ndarray, other_share: np.ndarray, other_size: float
) -> np.ndarray:
    """Fisher's exact test, with a binomial of the same variance for its hypergeometric.

    If the two shares estimate one probability, the visits fall to the two samples in proportion
    to their sizes.
    """
    pooled = (share * size + other_share * other_size) / (size + other_size)
    common = pooled > 0.5
    share, other_share, pooled = (np.where(common, 1 - x, x) for x in (share, other_share, pooled))
    own_visits, other_visits = share * size, other_share * other_size
    return _binomial_test(
        own_visits / (1 - pooled), other_visits / (1 - pooled), size / (size + other_size)
    )
