"""Tests of each element's draws against its own distribution, from the centre to the tails."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from closedform.graph.law import Law
from closedform.verdict.quantities import Quantity
from closedform.verdict.reference import error_in_sds, unless_refused
from closedform.verdict.statistics import Finding, effective_size, hold_events

# The quantiles that are tested. Draws that lack 1% of the mass at one end never pass the second.
PROBABILITIES = np.array([0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999])
# States beyond the likeliest ones are tested together.
MOST_STATES = 20
# With up to so many states, a tail is one state or all but one, so it has been tested already.
FEW_STATES = 3
# A sum of masses counts as reaching a probability if rounding leaves it short by this share.
SUM_ROUNDING = 1e-9
# Another order of the same arithmetic moves a result by at most about this many last digits.
ROUNDING_STEPS = 64
# The CDF is worked out at so many evenly spaced ranks at least, and at so many more in each tail.
CENTRAL_KNOTS, TAIL_KNOTS = 65, 12
# Ties in a smaller share of the draws are a sampler's rejections, and too few to matter.
TIED_SHARE = 0.002
# A score beyond this many standard errors is named as the way in which the draws are off.
CLEAR_SCORE = 3
# In sds: a reference this accurate is as good as 1e12 draws, beside which any sampler's are few.
NEGLIGIBLE_ERROR = 1e-6


def hold(quantity: Quantity, generator: np.random.Generator) -> list[Finding]:
    """Test each element of a quantity against its reference distribution."""
    # A count with too many states to list is tested through its CDF.
    states = unless_refused(quantity.reference.states) if quantity.discrete else None
    if states is not None:
        return _hold_discrete(quantity, np.asarray(states, dtype=float))
    return _hold_continuous(quantity, generator)


def _reference_size(reference: Any) -> float:
    """The number of independent draws that would be as accurate as the reference is."""
    error = 0.0 if isinstance(reference, Law) else error_in_sds(reference)
    return error**-2 if error > NEGLIGIBLE_ERROR else np.inf


def _precision(draws: np.ndarray) -> np.finfo:
    return np.finfo(draws.dtype if draws.dtype.kind == "f" else float)


def _flat(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(np.asarray(value, dtype=float), shape).ravel()


def _chance_of_resting(masses: ArrayLike, ess: float, chains: int) -> float:
    """The chance that some chains stay at values of these masses for all their effective draws."""
    return float(np.prod(np.asarray(masses)) ** (ess / chains))


def _impossible(label: str, draws: np.ndarray, outside: np.ndarray) -> Finding:
    text = (
        f"{100 * outside.mean():.3g}% of the draws take impossible values, "
        f"such as {draws[outside][0]:.6g}"
    )
    return Finding(label, 0.0, text)


def _hold_continuous(quantity: Quantity, generator: np.random.Generator) -> list[Finding]:
    """Test that each element's draws are in its support, and that their CDF values are uniform."""
    reference, draws = quantity.reference, quantity.by_element
    # The ends of a sample are not those of its distribution.
    ends = (-np.inf, np.inf) if getattr(reference, "sample_size", None) else reference.support()
    low, high, spread = (_flat(value, quantity.shape) for value in (*ends, reference.std()))
    # Rounding piles draws up at a bound: 71% of perfect Beta(10, 0.01) draws are exactly 1.
    precision = _precision(draws)
    magnitude = np.abs(np.nan_to_num([low, high], posinf=0, neginf=0)).max(axis=0)
    underflow = 1e8 * float(precision.tiny)
    margin = ROUNDING_STEPS * float(precision.eps) * magnitude + underflow
    uniforms = _uniforms(quantity, low + margin, high - margin, generator)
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
            size, tested = _reference_size(reference), np.count_nonzero(spread)
            findings.append(_hold_uniform(label, uniforms[i], draws[i], size, int(tested)))
    return findings


def _knot_ranks(count: int) -> np.ndarray:
    """The ranks at which the CDF is worked out: evenly spaced, and ever closer near the ends."""
    central = np.linspace(0, count - 1, max(CENTRAL_KNOTS, int(count**0.5)))
    tail = np.geomspace(1, max(central[1], 1), TAIL_KNOTS)
    return np.unique(np.concatenate([central, tail, count - 1 - tail]).round().astype(int))


def _uniforms(
    quantity: Quantity, low: np.ndarray, high: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """The probability integral transform u = CDF(draw), with the axes (element, chain, draw).

    A CDF can be costly, so it is evaluated at some ranks and interpolated by rank, which works on
    any scale. Tied draws are spread, in random order, over the CDF interval that rounds to them;
    all draws beyond `low` or `high` count as tied.
    """
    draws = quantity.by_element
    flat = np.clip(draws.reshape(len(draws), -1).astype(float), low[:, None], high[:, None])
    count = flat.shape[1]
    shuffle = generator.permutation(count)
    order = shuffle[np.argsort(flat[:, shuffle], axis=1, kind="stable")]
    ranked = np.take_along_axis(flat, order, axis=1)
    ranks = _knot_ranks(count)
    knots = ranked[:, ranks]
    pairs = list(zip(ranked, knots, strict=True))
    first = np.array([np.searchsorted(row, at, side="left") for row, at in pairs])
    ties = np.array([np.searchsorted(row, at, side="right") for row, at in pairs]) - first

    def cdf(points: np.ndarray) -> np.ndarray:
        values = quantity.reference.cdf(points.T.reshape(-1, *quantity.shape))
        return np.array(values, dtype=float).reshape(-1, len(points)).T

    half_step = np.zeros_like(knots)
    if _precision(draws).bits < 64:
        half_step = np.abs(np.spacing(knots.astype(draws.dtype))) / 2
    upper = cdf(knots + half_step)
    lower = upper.copy()
    tied = (ties > TIED_SHARE * count).any(axis=0)
    if tied.any():
        lower[:, tied] = cdf(np.nextafter(knots - half_step, -np.inf)[:, tied])
    lower[knots <= low[:, None]] = 0
    upper[knots >= high[:, None]] = 1
    at_knots = lower + (upper - lower) * (ranks - first + 0.5) / ties
    uniforms = np.empty_like(flat)
    for row, positions, values in zip(uniforms, order, at_knots, strict=True):
        row[positions] = np.interp(np.arange(count), ranks, values)
    return uniforms.reshape(draws.shape)


def _hold_uniform(
    label: str, uniforms: np.ndarray, draws: np.ndarray, reference_size: float, elements: int
) -> Finding:
    """Test the quantiles, the location and the width of one of so many `elements`."""
    if np.isnan(uniforms).any():
        raise ValueError(f"The CDF of {label} is NaN at some of the draws.")
    # For uniform u, the mean and variance of u are 1/2 and 1/12; of (2u - 1)^2, 1/3 and 4/45.
    series = np.array([uniforms, (2 * uniforms - 1) ** 2])
    excess = series.mean(axis=(1, 2)) - [1 / 2, 1 / 3]
    ess = 1 / (1 / effective_size(series) + 1 / reference_size)
    location, width = scores = excess * np.sqrt(ess / [1 / 12, 4 / 45])
    p_values = 2 * special.ndtr(-np.abs(scores))

    # Bonferroni's rule turns any p-value above this into 1.
    harmless = 1 / (elements * (len(PROBABILITIES) + len(scores)))
    occurs, sides = uniforms <= PROBABILITIES[:, None, None], np.sign(PROBABILITIES - 0.5)
    enough = harmless if p_values.min() > harmless else np.inf
    below = hold_events(occurs, PROBABILITIES, reference_size, sides, enough)
    p_values = np.append(below.p_values, p_values)

    quantile, share = PROBABILITIES[below.worst], below.shares[below.worst]
    side = "below"
    if quantile > 0.5:
        quantile, share, side = 1 - quantile, 1 - share, "above"
    # Draws far to one side are also far from the middle, which is not "too spread out".
    if abs(location) > max(CLEAR_SCORE, abs(width)) or abs(excess[0]) > 0.25:
        how = f"the draws lie too {'high' if location > 0 else 'low'}"
    elif share < quantile / 10 and abs(width) < 2 * CLEAR_SCORE:
        how = f"the draws miss the {'highest' if side == 'above' else 'lowest'} values"
    elif abs(width) > CLEAR_SCORE:
        how = f"the draws are too {'spread out' if width > 0 else 'concentrated'}"
    else:
        how = "the draws have another shape"
    text = f"{how} ({share:.1%} of them lie {side} the point where {100 * quantile:.3g}% should)"

    # A chain may rest at a value that holds mass, by rounding or as an atom.
    masses = [np.ptp(uniforms[draws == chain[0]]) for chain in draws if np.all(chain == chain[0])]
    resting = _chance_of_resting(masses, ess[0], chains=len(draws))
    return Finding(label, float(p_values.min()), text, len(p_values), float(ess[0]), resting)


def _hold_discrete(quantity: Quantity, states: np.ndarray) -> list[Finding]:
    """Match each draw to one of the sorted `states`, and test how often each element takes them."""
    reference, draws = quantity.reference, quantity.by_element
    masses = reference.pmf(states.reshape(-1, *[1] * len(quantity.shape)))
    masses = np.broadcast_to(masses, (len(states), *quantity.shape)).reshape(len(states), -1)
    # A Deterministic's states are computed in floating point, perhaps in another order, so a
    # draw counts as the state that is far nearer to it than any other state is.
    nearest = np.searchsorted((states[1:] + states[:-1]) / 2, draws)
    gaps = np.diff(states, prepend=-np.inf, append=np.inf)
    room = np.minimum(gaps[:-1], gaps[1:]) if len(states) > 1 else np.maximum(abs(states), 1)
    rounding = ROUNDING_STEPS * float(_precision(draws).eps) * np.abs(states)
    listed = np.abs(draws - states[nearest]) <= (1e-5 * room + rounding)[nearest]
    listed |= draws == states[nearest]
    findings = []
    for i, label in enumerate(quantity.labels):
        outside = ~listed[i] | (masses[nearest[i], i] == 0)
        if outside.any():
            findings.append(_impossible(label, draws[i], outside))
        elif np.count_nonzero(masses[:, i]) > 1:
            size = _reference_size(reference)
            findings.append(_hold_states(label, nearest[i], states, masses[:, i], size))
    return findings


def _hold_states(
    label: str, visits: np.ndarray, states: np.ndarray, masses: np.ndarray, reference_size: float
) -> Finding:
    """Test each likely state, and the quantiles, where a shift or a missing tail shows best.

    `states` are one element's values in rising order, and `masses` their exact probabilities.
    `visits` has the axes (chain, draw), and holds each draw's position among the states.
    """
    possible = np.count_nonzero(masses)
    # Of two states, a test of one is a test of the other.
    tested = 1 if possible == 2 else min(possible, MOST_STATES)
    likeliest = np.argsort(-masses)[:tested]
    positions = np.arange(len(states))
    # Each event is a mask over the states, under the words that describe it.
    events = {f"equal {states[i]:.10g}": positions == i for i in likeliest}
    if possible > MOST_STATES:
        events["are in its rarer states"] = ~np.isin(positions, likeliest)
    if possible > FEW_STATES:
        # Each tail reaches just as far as it must to hold its probability.
        from_below, from_above = masses.cumsum(), masses[::-1].cumsum()[::-1]
        for probability in PROBABILITIES[PROBABILITIES <= 0.5] * (1 - SUM_ROUNDING):
            last = np.flatnonzero(from_below >= probability)[0]
            first = np.flatnonzero(from_above >= probability)[-1]
            events[f"are at most {states[last]:.10g}"] = positions <= last
            events[f"are at least {states[first]:.10g}"] = positions >= first
    members = np.array(list(events.values()))
    tests = hold_events(members[:, visits], members @ masses, reference_size)
    text = tests.describe(list(events)[tests.worst])
    ess = float(tests.ess.min())
    never_moved = np.all(visits == visits[:, :1], axis=1)
    resting = _chance_of_resting(masses[visits[never_moved, 0]], ess, chains=len(visits))
    return Finding(label, float(tests.p_values.min()), text, len(events), ess, resting)
