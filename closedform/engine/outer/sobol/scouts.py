"""Looks for posterior mass that the proposal all but never reaches, such as a thin curved ridge.

The scramblings agree when all of them miss such a region, so their spread cannot show it. But the
points with the largest terms lie at its edge. Scouts start from those, and walk by Metropolis steps
wherever a point's term would be as large. The time that they spend out of the sample's reach
measures what it lacks. This is one level of subset simulation (Au and Beck, 2001), with steps by
differential evolution (ter Braak, 2006).
"""

import numpy as np
from scipy.spatial.distance import cdist

from closedform.engine.outer.sobol.sample import TOLERANCE
from closedform.engine.outer.sobol.spread import Spread

# So many scouts start from each point.
_TEAM = 8
# They walk until so many numbers are computed, but take a number of steps between these two.
_NUMBERS, _STEPS = 3e8, (12, 48)
# A step follows the line between two team mates, or two of so many heavy points near the start.
_NEIGHBOURS, _HEAVY_QUANTILE = 24, 0.9
# Its length is a multiple of their distance, evenly spread in its log between these.
_SHORTEST, _LONGEST = 0.3, 2
# A place is out of reach if a single point there would break the promised accuracy.
_OUT_OF_REACH = 3 * TOLERANCE


def unreached(spread: Spread, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Estimate what a sum over the sample lacks, and give the coordinates where that was found."""
    sample, starts = spread.sample, spread.worst
    heavy = sample.u[sample.weights >= np.quantile(sample.weights, _HEAVY_QUANTILE)]
    whitened = sample.proposal.flows[0].whitened
    distances = cdist(whitened(sample.u[starts]).T, whitened(heavy).T)
    neighbours = np.argsort(distances)[:, :_NEIGHBOURS].repeat(_TEAM, axis=0)
    u = sample.u[starts].repeat(_TEAM, axis=0)
    mates = np.arange(len(u)).reshape(-1, _TEAM).repeat(_TEAM, axis=0)
    logs, terms = spread.contributions(u)
    least, away, found = terms.copy(), np.zeros(len(u)), u[:0]
    steps = int(np.clip(_NUMBERS / (len(u) * sample.proposal.cost), *_STEPS))
    for step in range(steps):
        ends, choices = (u, mates) if step % 2 else (heavy, neighbours)
        one, other = ends[rng.permuted(choices, axis=1).T[:2]]
        lengths = np.exp(rng.uniform(np.log(_SHORTEST), np.log(_LONGEST), (len(u), 1)))
        moved = u + lengths * (one - other)
        new_logs, new_terms = spread.contributions(moved)
        taken = (new_terms >= least) & (new_logs - logs > -rng.exponential(size=len(u)))
        u[taken], logs[taken], terms[taken] = moved[taken], new_logs[taken], new_terms[taken]
        away += terms > _OUT_OF_REACH
        found = np.concatenate([found, u[taken & (terms > _OUT_OF_REACH)]])
    # A start's own term stands for the time that its team spent within reach, if only at the start.
    away = away.reshape(-1, _TEAM).mean(axis=1)
    return float(spread.terms[starts] @ (away / (steps + 1 - away))), found
