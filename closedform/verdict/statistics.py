"""Statistical tests of draws against a known distribution, each with its own ESS."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from closedform.verdict.quantities import Quantity

# The chance of "disagree" on right draws, shared among all the tests by Bonferroni's rule.
LEVEL = 0.001
# The chance of catching a shift of the size that is reported as detectable.
POWER = 0.99
PROBABILITIES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# States beyond the likeliest ones are tested together.
MOST_STATES = 20


@dataclass(frozen=True)
class Finding:
    """What the tests on one element found; `p_value` and `text` are the worst test's."""

    label: str
    p_value: float
    text: str
    tests: int = 1
    ess: float = np.inf
    # The chance, under the reference, that the chains which never moved would do so.
    stillness: float = 1.0


def hold(quantity: Quantity, generator: np.random.Generator) -> list[Finding]:
    """Test each element of a quantity against its reference."""
    if quantity.discrete:
        return _hold_discrete(quantity)
    reference = quantity.reference
    draws = quantity.by_element
    low, high, spread = (
        _flat(value, quantity.shape) for value in (*reference.support(), reference.std())
    )
    # Rounding piles draws up at a bound: 71% of perfect Beta(10, 0.01) draws are exactly 1.
    precision = np.finfo(draws.dtype if draws.dtype.kind == "f" else float)
    size = np.abs(np.nan_to_num([low, high], posinf=0, neginf=0)).max(axis=0)
    margin = 64 * float(precision.eps) * size + 1e8 * float(precision.tiny)
    uniforms = _uniforms(quantity, low + margin, high - margin, generator)
    sample_size = getattr(reference, "sample_size", None) or np.inf
    centre = _flat(reference.mean(), quantity.shape) if (spread == 0).any() else low
    findings = []
    for i, label in enumerate(quantity.labels):
        if spread[i] == 0:
            outside = ~np.isclose(draws[i], centre[i], rtol=1e-6, atol=1e-9)
        else:
            outside = (draws[i] < low[i] - margin[i]) | (draws[i] > high[i] + margin[i])
        if outside.any():
            findings.append(_impossible(label, draws[i], outside))
        elif spread[i] != 0:
            findings.append(_hold_uniform(label, uniforms[i], draws[i], sample_size))
    return findings


def threshold(findings: list[Finding]) -> float:
    """The p-value below which one test among all these is a disagreement."""
    return LEVEL / max(sum(finding.tests for finding in findings), 1)


def detectable_shift(findings: list[Finding]) -> float | None:
    """The smallest shift, in sds, that would be caught in the worst-sampled element.

    Shifting a bell-shaped posterior by d sds moves mean(u) by d / (2 sqrt(pi)), and the
    standard error of mean(u) is 1 / sqrt(12 ESS).
    """
    ess = min((finding.ess for finding in findings), default=np.inf)
    if not np.isfinite(ess):
        return None
    distance = special.ndtri(POWER) - special.ndtri(threshold(findings) / 2)
    return float(distance * np.sqrt(np.pi / (3 * ess)))


def _flat(value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(np.asarray(value, dtype=float), shape).ravel()


def _impossible(label: str, draws: np.ndarray, outside: np.ndarray) -> Finding:
    text = (
        f"{100 * outside.mean():.3g}% of the draws take impossible values, "
        f"such as {draws[outside][0]:.6g}"
    )
    return Finding(label, 0.0, text)


def _uniforms(
    quantity: Quantity, low: np.ndarray, high: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """u = CDF(draw), with the axes (element, chain, draw).

    A CDF can be costly, so it is evaluated at evenly spaced ranks and interpolated by rank, which
    works on any scale. Tied draws are spread, in random order, over the CDF interval that rounds
    to them; all draws beyond `low` or `high` count as tied.
    """
    draws = quantity.by_element
    flat = np.clip(draws.reshape(len(draws), -1).astype(float), low[:, None], high[:, None])
    count = flat.shape[1]
    shuffle = generator.permutation(count)
    order = shuffle[np.argsort(flat[:, shuffle], axis=1, kind="stable")]
    ranked = np.take_along_axis(flat, order, axis=1)
    ranks = np.unique(np.linspace(0, count - 1, max(65, int(count**0.5))).round().astype(int))
    knots = ranked[:, ranks]
    pairs = list(zip(ranked, knots, strict=True))
    first = np.array([np.searchsorted(row, at, side="left") for row, at in pairs])
    ties = np.array([np.searchsorted(row, at, side="right") for row, at in pairs]) - first

    def cdf(points: np.ndarray) -> np.ndarray:
        values = quantity.reference.cdf(points.T.reshape(-1, *quantity.shape))
        return np.array(values, dtype=float).reshape(-1, len(points)).T

    narrow = draws.dtype.kind == "f" and draws.dtype.itemsize < 8
    half_step = np.abs(np.spacing(knots.astype(draws.dtype))) / 2 if narrow else 0 * knots
    upper = cdf(knots + half_step)
    lower = upper.copy()
    # A few repeats are a sampler's rejections, and too few to matter.
    tied = (ties > count / 500).any(axis=0)
    if tied.any():
        lower[:, tied] = cdf(np.nextafter(knots - half_step, -np.inf)[:, tied])
    lower[knots <= low[:, None]] = 0
    upper[knots >= high[:, None]] = 1
    at_knots = lower + (upper - lower) * (ranks - first + 0.5) / ties
    uniforms = np.empty_like(flat)
    for row, positions, values in zip(uniforms, order, at_knots, strict=True):
        row[positions] = np.interp(np.arange(count), ranks, values)
    return uniforms.reshape(draws.shape)


def _ess(series: np.ndarray) -> np.ndarray:
    """The ESS of the mean of each series, never trusted beyond the number of draws."""
    size = series.shape[-2] * series.shape[-1]
    return np.minimum(array_stats.ess(series.astype(float), method="mean"), size)


def _binomial_test(share: np.ndarray, expected: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Two-sided p-values of a share among `size` trials, which need not be a whole number."""
    # An ESS estimated from few visits is often too high, just when the visits are too few.
    size = size / (1 + 2 / np.sqrt(np.maximum(np.minimum(share, 1 - share) * size, 1)))
    hits, misses = share * size, (1 - share) * size
    expected = np.clip(expected, 0, 1)
    at_least = np.where(hits > 0, special.betainc(hits, misses + 1, expected), 1)
    at_most = np.where(misses > 0, special.betainc(misses, hits + 1, 1 - expected), 1)
    return np.minimum(2 * np.minimum(at_least, at_most), 1)


def _hold_uniform(
    label: str, uniforms: np.ndarray, draws: np.ndarray, sample_size: float
) -> Finding:
    """Test five quantiles, the location and the width of draws that should be uniform."""
    if np.isnan(uniforms).any():
        raise ValueError(f"The CDF of {label} is NaN at some of the draws.")
    series = np.concatenate(
        [uniforms <= PROBABILITIES[:, None, None], [uniforms, (2 * uniforms - 1) ** 2]]
    )
    # A reference that is itself a sample adds its own noise.
    ess = 1 / (1 / _ess(series) + 1 / sample_size)
    means = series.mean(axis=(1, 2))
    scores = (means[-2:] - [1 / 2, 1 / 3]) * np.sqrt(ess[-2:] / [1 / 12, 4 / 45])
    p_values = np.append(
        _binomial_test(means[:-2], PROBABILITIES, ess[:-2]), 2 * special.ndtr(-np.abs(scores))
    )
    # Draws far to one side are also far from the middle, which is not "too spread out".
    if abs(scores[0]) > max(3, abs(scores[1])) or abs(means[-2] - 0.5) > 0.25:
        text = f"the draws lie too {'high' if scores[0] > 0 else 'low'}"
    elif abs(scores[1]) > 3:
        text = f"the draws are too {'spread out' if scores[1] > 0 else 'concentrated'}"
    else:
        text = "the draws have another shape"
    worst = int(np.argmin(p_values[:-2]))
    text += f" ({means[worst]:.1%} of them are below its {PROBABILITIES[worst]:.0%} quantile)"
    # A chain may rest at a value that holds mass, by rounding or as an atom.
    masses = [
        np.ptp(uniforms[draws == chain[0]]) if np.all(chain == chain[0]) else 1 for chain in draws
    ]
    stillness = float(np.prod(masses) ** (ess[-2] / len(draws)))
    return Finding(label, float(p_values.min()), text, len(p_values), float(ess[-2]), stillness)


def _hold_discrete(quantity: Quantity) -> list[Finding]:
    reference, draws = quantity.reference, quantity.by_element.astype(float)
    known = np.asarray(reference.states(), dtype=float)
    masses = reference.pmf(known.reshape(-1, *[1] * len(quantity.shape)))
    masses = np.broadcast_to(masses, (len(known), *quantity.shape)).reshape(len(known), -1)
    # A Deterministic's states are computed in floating point, perhaps in another order.
    nearest = np.searchsorted((known[1:] + known[:-1]) / 2, draws)
    listed = np.isclose(draws, known[nearest], rtol=1e-9 if np.any(known % 1) else 0, atol=1e-12)
    findings = []
    for i, label in enumerate(quantity.labels):
        outside = ~listed[i] | (masses[nearest[i], i] == 0)
        if outside.any():
            findings.append(_impossible(label, draws[i], outside))
        elif np.count_nonzero(masses[:, i]) > 1:
            findings.append(_hold_states(label, nearest[i], known, masses[:, i]))
    return findings


def _hold_states(label: str, visits: np.ndarray, states: np.ndarray, masses: np.ndarray) -> Finding:
    """A binomial test per state, and at five quantiles, where a shift shows best."""
    possible = np.count_nonzero(masses)
    likeliest = np.argsort(-masses)[: 1 if possible == 2 else min(possible, MOST_STATES)]
    positions = np.arange(len(states))
    events = {f"equal {states[i]:.10g}": positions == i for i in likeliest}
    if possible > MOST_STATES:
        events["are in its rarer states"] = ~np.isin(positions, likeliest)
    if possible > 3:
        for i in np.searchsorted(masses.cumsum(), PROBABILITIES):
            if masses[i + 1 :].any():
                events[f"are at most {states[i]:.10g}"] = positions <= i
    members = np.array(list(events.values()))
    series = members[:, visits]
    shares, expected, ess = series.mean(axis=(1, 2)), members @ masses, _ess(series)
    # A state seen seldom or never says nothing about how slowly the chains move.
    seldom = np.minimum(shares, 1 - shares) * ess < 10
    ess[seldom] = ess.min()
    p_values = _binomial_test(shares, expected, ess)
    worst = int(np.argmin(p_values))
    text = (
        f"{100 * shares[worst]:.3g}% of the draws {list(events)[worst]}, "
        f"where {100 * expected[worst]:.3g}% should"
    )
    resting = visits[np.all(visits == visits[:, :1], axis=1), 0]
    stillness = float(np.prod(masses[resting]) ** (ess.min() / len(visits)))
    return Finding(label, float(p_values[worst]), text, len(events), float(ess.min()), stillness)
