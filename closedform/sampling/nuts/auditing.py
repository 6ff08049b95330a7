"""Holds the compiled density, with every rewrite undone, against PyMC's own."""

import numpy as np

from closedform.sampling.density import Draws
from closedform.sampling.nuts.peaks import is_rounding_noise
from closedform.sampling.nuts.starts import Starts
from closedform.sampling.nuts.target import Target
from closedform.sampling.points import Unsupported

# Positions of each kind that are audited; just one where PyMC's density takes over COSTLY numbers.
POSITIONS = 3
COSTLY = 1e6
# The tails are audited this many standard deviations out, and down to this far below the top.
TAIL_DISTANCE = 4.0
MAX_DEPTH = 1000.0
# Prior draws that are searched for a density of zero, and draws that are tested against the floors.
SEARCHED = 100
# A value must pin its coordinates down this closely, or PyMC would see another point than we do.
RESOLUTION = 1e-7
# The floors are moved by a tenth, and must then change no log density by more than this.
FLOOR_TOLERANCE = 1e-3


def audit_target(starts: Starts) -> None:
    """Raise `AuditFailed` unless the density is PyMC's: in the bulk, the tails, and where zero."""
    target = starts.target
    with np.errstate(all="ignore"):
        positions = _chosen_positions(starts)
        if not len(positions):
            return
        logps = target.kernel.at_rows(positions)[0]
        values = target.continuous(positions)
        states, log_probability = target.discrete(values, starts.generator)
        undone = logps - target.log_jacobian(positions) + log_probability
    values, claimed = values | states, np.where(np.isfinite(logps), undone, -np.inf)
    for beyond in _beyond_edges(target, values):
        values = {name: np.concatenate([x, beyond.get(name, x[:1])]) for name, x in values.items()}
        claimed = np.append(claimed, -np.inf)
    target.density.audit.check_density(values, claimed)


def require_floors_harmless(target: Target, draws: np.ndarray) -> None:
    """Raise `Unsupported` if the density depends on just where tiny values are cut off."""
    draws = draws[:: max(1, len(draws) // SEARCHED)]
    for name, coordinates in target.coordinates.items():
        if coordinates.floor is None:
            continue
        before = target.kernel.at_rows(draws)[0]
        coordinates.floor[...] = 0.9
        after = target.kernel.at_rows(draws)[0]
        coordinates.floor[...] = 1.0
        if not np.allclose(before, after, rtol=0, atol=FLOOR_TOLERANCE):
            raise Unsupported(f"it depends on values of '{name}' too near its bound to be held")


def _chosen_positions(starts: Starts) -> np.ndarray:
    """A few positions of each kind: near the peaks, in their tails, in the prior, and at zero."""
    target, drawn = starts.target, starts.prior_draws[:SEARCHED]
    count = POSITIONS if target.full_cost < COSTLY else 1
    bulk, tails = [starts.centre], [target.start]
    for peak in starts.peaks[:POSITIONS]:
        scores = starts.generator.normal(size=(2, target.kernel.size))
        bulk.insert(0, peak.extent.shifted(scores[0]))
        tails.insert(0, peak.extent.shifted(TAIL_DISTANCE * scores[1]))
    positions = np.vstack([bulk, tails, drawn])
    kinds = np.repeat(["bulk", "tail", "prior"], [len(bulk), len(tails), len(drawn)])
    logps = target.kernel.at_rows(positions)[0]
    kinds[logps == -np.inf] = "zero"
    is_outlying = (kinds == "tail") | (kinds == "prior")
    in_reach = ~is_outlying | (logps > logps[: len(bulk)].max() - MAX_DEPTH)
    usable = in_reach & _is_resolved(target, positions, starts.generator)
    return positions[
        [
            row
            for kind in ("bulk", "tail", "prior", "zero")
            for row in np.flatnonzero(usable & (kinds == kind))[:count]
            if not is_outlying[row]
            or not is_rounding_noise(target.kernel, positions[row], starts.generator)
        ]
    ]


def _is_resolved(
    target: Target, positions: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Whether floats can hold the variables at each position, unlike a logit of 40 as a p of 1."""
    step = 1e-3
    moved = positions + step * generator.uniform(0.5, 1.5, positions.shape) * target.is_transformed
    before, after = (target.continuous(x, floored=True) for x in (positions, moved))
    resolved = np.ones(len(positions), dtype=bool)
    for name in before:
        if target.coordinates[name].is_transformed:
            values = before[name].reshape(len(positions), -1)
            slopes = np.abs(after[name].reshape(values.shape) - values) / step
            # Some elements, such as the zeros of a Cholesky factor, never change.
            is_fixed = np.all(values == values[0], axis=0)
            resolved &= np.all(
                (np.spacing(np.abs(values)) < RESOLUTION * slopes) | is_fixed, axis=1
            )
    return resolved


def _beyond_edges(target: Target, values: Draws) -> list[Draws]:
    """For each edge that was transformed away, the first point with one element just past it."""
    points = []
    for name, edges in target.edges.items():
        for sign, bounds in ((-1, edges.low), (1, edges.high)):
            for index in np.flatnonzero(np.isfinite(bounds))[:1]:
                value, bound = values[name][:1].copy(), bounds.flat[index]
                value.flat[index] = bound + sign * 1e-9 * (1 + abs(bound))
                points.append({name: value})
    return points
