"""Checks the shares of separate peaks by jumps between them, and mends them where they are off.

Where the density has a step, as from a `switch`, a chain that climbs it may never come down, and no
diagnostic shows that. An independence Metropolis-Hastings jump (Tierney, 1994) ignores what lies
between two points. From right draws as many jumps enter each peak as leave it, and from wrong ones
repeated jumps lead to the posterior.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from closedform.sampling.nuts.attempts import Attempt
from closedform.sampling.nuts.gaussian import Gaussian
from closedform.sampling.nuts.starts import Starts
from closedform.sampling.request import Request

# Each peak proposes at its own width, and at this many times that to cover its tails.
WIDE = 3.0
# The net flow into a peak may be this many standard errors, and this many draws besides.
FLOW_ERRORS = 5
FLOW_DRAWS = 2
# Each draw is offered this many jumps. If one in twenty succeeds, under 1% of an error is left.
JUMPS = 100


class Jumps:
    """Proposes jumps to a mixture of Gaussians, two on each peak."""

    def __init__(self, starts: Starts, generator: np.random.Generator) -> None:
        self.density, self.generator = starts.target.kernel, generator
        self.extents = [peak.extent for peak in starts.peaks]
        self.gaussians = [*self.extents, *(Gaussian(x.centre, WIDE * x.root) for x in self.extents)]

    def after(self, rows: np.ndarray, jumps: int) -> np.ndarray:
        """Where the positions are after each has been offered so many jumps."""
        rows, weights = rows.copy(), self._log_weights(rows)
        for _ in range(jumps):
            proposed = self._proposed(len(rows))
            offered = self._log_weights(proposed)
            moves = offered - weights > -self.generator.exponential(size=len(rows))
            rows[moves], weights[moves] = proposed[moves], offered[moves]
        return rows

    def are_balanced(self, rows: np.ndarray, ess: float) -> bool:
        """Whether as many of these positions would jump into each peak as out of it."""
        proposed = self._proposed(len(rows))
        chances = np.exp(np.minimum(self._log_weights(proposed) - self._log_weights(rows), 0))
        flows = np.nan_to_num(chances) * (self._in_cores(proposed) - self._in_cores(rows))
        errors = flows.std(axis=1) / np.sqrt(np.clip(ess, 1, len(rows)))
        allowed = FLOW_ERRORS * errors + FLOW_DRAWS / len(rows)
        return bool(np.all(np.abs(flows.mean(axis=1)) <= allowed))

    def log_mass(self, count: int) -> float:
        """The log of an unbiased estimate of the density's integral, from so many proposals."""
        return float(logsumexp(self._log_weights(self._proposed(count))) - np.log(count))

    def _proposed(self, count: int) -> np.ndarray:
        rows = self.generator.normal(size=(count, self.density.size))
        choices = self.generator.integers(len(self.gaussians), size=count)
        for index, gaussian in enumerate(self.gaussians):
            rows[choices == index] = gaussian.shifted(rows[choices == index])
        return rows

    def _log_weights(self, rows: np.ndarray) -> np.ndarray:
        """The log of the density over the proposal's."""
        proposal = logsumexp([each.logpdf(rows) for each in self.gaussians], axis=0)
        return self.density.at_rows(rows)[0] - proposal + np.log(len(self.gaussians))

    def _in_cores(self, rows: np.ndarray) -> np.ndarray:
        """A 1 where a position is in a peak's core, as (peak, position).

        The tails are left out, since they can reach over a step and so add much noise.
        """
        distances = np.array([each.distance(rows) for each in self.extents])
        return (distances**2 < self.density.size).astype(float)


def rebalanced(attempt: Attempt, starts: Starts, request: Request) -> Attempt | None:
    """Return better draws if the peaks' shares of these are wrong, and otherwise None."""
    # A mixture's draws stand for one order of its labels, which a jump would not keep to.
    if starts.symmetry:
        return None
    jumps, chains = Jumps(starts, request.generator), attempt.chains
    with np.errstate(all="ignore"):
        if jumps.are_balanced(chains.rows, attempt.health.ess_bulk):
            return None
        rows = jumps.after(chains.rows, JUMPS)
        logps = starts.target.kernel.at_rows(rows)[0].reshape(request.chains, -1)
        chains = replace(
            chains,
            positions=rows.reshape(chains.positions.shape),
            statistics=chains.statistics | {"logp": logps},
        )
        mended = Attempt.of(chains, attempt.settings, starts, request)
        if not jumps.are_balanced(rows, mended.health.ess_bulk):
            mended.health.problems.append(
                "the separate peaks' shares of the draws do not match their masses"
            )
    return mended
