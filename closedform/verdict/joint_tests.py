"""Tests of how the elements go together, against independent draws of the right distribution.

Each test picks an event from a pilot part of the reference draws, and compares its share among
the draws under test with its share among the rest of the reference. Any event gives a valid test,
so the choices below affect only which faults are noticed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

from closedform.verdict.statistics import Finding, fixed_generator, hold_events

# Callers pass no more elements than this, since the pairs cost its square.
MOST_JOINT_ELEMENTS = 200
# The share of the reference draws that chooses the events.
PILOT_SHARE = 0.2
# Enough regions for a distant cluster to get its own, and few enough for all to be well visited.
REGIONS = 12
# Of all pairs, so many are tested: those whose correlation differs most from the reference's.
PAIRS = 3
# The quantiles of a statistic that define its events.
PAIR_CUTS = (0.25, 0.75)
SCORE_CUTS = (0.01, 0.1, 0.5, 0.9, 0.99)
# All statistics are of order one, so a difference below this is rounding, also in 32 bits.
ROUNDING = 1e-4
# Standardised values are cut off here, so that an infinite draw leaves the sums finite.
FARTHEST = 1e6
TOGETHER = "the unknowns together"


@dataclass(frozen=True)
class Samples:
    """One statistic, or several along the last axis, at the two sets of draws.

    `drawn` has the leading axes (chain, draw), and `reference` the leading axis (draw,).
    """

    drawn: np.ndarray
    reference: np.ndarray

    @property
    def pilot(self) -> np.ndarray:
        """The reference draws that choose the events."""
        return self.reference[: int(PILOT_SHARE * len(self.reference))]

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Samples":
        """Apply one function to both sets of draws."""
        return Samples(function(self.drawn), function(self.reference))


def hold_jointly(values: Samples, labels: list[str]) -> list[Finding]:
    """Test the regions that the draws visit, pairs of elements, and all elements at once."""
    standard, kept = _standardised(values)
    labels = [labels[i] for i in kept]
    if not labels:
        return []
    findings = [_hold_regions(standard, labels, values.pilot[:, kept])]
    if len(labels) > 1:
        bounded = standard.map(np.tanh)
        findings += _hold_pairs(bounded, labels, "do not rise and fall together as they should")
        sizes = bounded.map(np.square)
        findings += _hold_pairs(sizes, labels, "do not take extreme values together as they should")
        text = "the draws combine the values in a way that is unlike the right one"
        findings.append(hold_statistic(_mahalanobis_distance(standard), TOGETHER, text))
    return findings


def hold_statistic(
    statistic: Samples, label: str, text: str, cuts: tuple[float, ...] = SCORE_CUTS
) -> Finding:
    """Test the share of the draws at which a statistic is below each of these quantiles."""
    pilot = statistic.pilot
    quantiles = np.quantile(pilot, cuts, method="nearest")
    # A statistic of discrete variables has ties. Each cut goes just above its quantile, or just
    # below if nothing would be left above it.
    margin = ROUNDING + 1e-12 * np.abs(quantiles)
    edges = np.unique(quantiles + np.where(quantiles + margin < pilot.max(), margin, -margin))
    # A tie at the top would hide draws that lie above all of the reference.
    if quantiles[-1] + margin[-1] >= pilot.max():
        edges = np.append(edges, quantiles[-1] + margin[-1])
    below = statistic.map(lambda x: x[..., None] < edges)
    tests = hold_events(*_counted(below))
    return Finding(label, float(tests.p_values.min()), text, len(edges))


def _counted(events: Samples) -> tuple[np.ndarray, np.ndarray, int]:
    """The arguments of `hold_events`, with the expected shares counted outside the pilot."""
    rest = events.reference[len(events.pilot) :]
    return np.moveaxis(events.drawn, -1, 0), rest.mean(axis=0), len(rest)


def _standardised(values: Samples) -> tuple[Samples, np.ndarray]:
    """The elements that vary, about their medians and in units of their spread, and their places.

    This is continuous in the values, as ranks are not, so it does not matter how a sampler rounds
    the draws that pile up at a bound.
    """
    pilot = values.pilot
    with np.errstate(all="ignore"):
        low, median, high = np.quantile(pilot, [0.05, 0.5, 0.95], axis=0)
        # A Normal's central 90% spans 3.3 sds.
        spread = np.where(high > low, (high - low) / 3.3, pilot.std(axis=0))
        precision = np.finfo(np.result_type(values.drawn.dtype, np.float32))
        resolution = 1e3 * float(precision.eps) * np.abs(median) + float(precision.tiny) ** 0.5
        kept = np.flatnonzero(np.isfinite(spread) & (spread > 0))
        centre, scale = median[kept], np.maximum(spread, resolution)[kept]
        standard = values.map(lambda x: ((x[..., kept] - centre) / scale).clip(-FARTHEST, FARTHEST))
    return standard, kept


def _hold_regions(standard: Samples, labels: list[str], pilot_values: np.ndarray) -> Finding:
    """Split the space around centres chosen by k-means++ (Arthur and Vassilvitskii, 2007).

    That rule favours outlying points, so a small and distant peak gets a region of its own.
    """
    compressed = standard.map(np.arcsinh)
    pilot = compressed.pilot.round(3)
    # Any generic projection tells distinct rows apart, at less cost than comparing them.
    distinct = len(np.unique((pilot * np.sqrt(np.arange(pilot.shape[1]) + np.pi)).sum(axis=1)))
    generator = fixed_generator()
    centres, members = kmeans2(pilot, min(REGIONS, distinct), 1, minit="++", rng=generator)

    def inside(points: np.ndarray) -> np.ndarray:
        nearest = cdist(points.reshape(-1, points.shape[-1]), centres).argmin(axis=1)
        return nearest.reshape(*points.shape[:-1], 1) == np.arange(len(centres))

    tests = hold_events(*_counted(compressed.map(inside)))
    typical = np.quantile(pilot_values[members == tests.worst], 0.5, axis=0, method="nearest")
    telling = np.sort(np.argsort(-np.abs(centres[tests.worst]))[:3])
    place = " and ".join(f"{labels[i]} = {typical[i]:.4g}" for i in telling)
    text = tests.describe(f"lie in the region around {place}")
    label = TOGETHER if len(labels) > 1 else f"the range of {labels[0]}"
    return Finding(label, float(tests.p_values.min()), text, len(centres))


def _hold_pairs(features: Samples, labels: list[str], fault: str) -> list[Finding]:
    """Test the products of the pairs whose correlation is furthest from the reference's."""
    pilot = features.pilot
    centre, scale = pilot.mean(axis=0), np.maximum(pilot.std(axis=0), ROUNDING**0.5)
    scores = features.map(lambda x: (x - centre) / scale)
    drawn, reference = scores.drawn.reshape(-1, len(labels)), scores.reference
    difference = drawn.T @ drawn / len(drawn) - reference.T @ reference / len(reference)
    firsts, seconds = np.triu_indices(len(labels), 1)
    chosen = np.argsort(-np.abs(difference[firsts, seconds]))[:PAIRS]
    findings = []
    for i, j in zip(firsts[chosen], seconds[chosen], strict=True):
        product = scores.map(lambda x, i=i, j=j: x[..., i] * x[..., j])  # type: ignore[misc]
        found = hold_statistic(product, "", "", PAIR_CUTS)
        # The pair was chosen from all by looking at the draws, so Bonferroni's rule counts all.
        p_value = min(1.0, found.p_value * len(firsts) / len(chosen))
        text = f"{labels[i]} and {labels[j]} {fault}"
        findings.append(Finding(f"{labels[i]} with {labels[j]}", p_value, text, found.tests))
    return findings


def _mahalanobis_distance(standard: Samples) -> Samples:
    """The distance from the centre, allowing for correlations.

    It is huge for draws that break a linear constraint, such as shares that do not sum to one.
    """
    pilot = standard.pilot
    variances, directions = np.linalg.eigh(np.cov(pilot, rowvar=False))
    whitening = directions / np.sqrt(np.maximum(variances, ROUNDING))
    centre = pilot.mean(axis=0)
    return standard.map(lambda x: np.linalg.norm((x - centre) @ whitening, axis=-1))
