"""What every way of sampling is asked for, and what it gives back."""

from dataclasses import dataclass, field

import numpy as np

from closedform.sampling.density import Draws
from closedform.sampling.diagnostics import (
    MAX_R_HAT,
    TARGET_DIVERGENT_SHARE,
    Diagnostics,
    diagnose_arrays,
)
from closedform.sampling.report import Reporter

# A tail holds few draws, so its ESS is the noisier figure, and need reach only this share.
TAIL_ESS_SHARE = 2 / 3
# How much too short chains are taken to be if only R-hat is amiss, which longer ones soon mend.
R_HAT_SHORTFALL = 1.5


@dataclass(frozen=True)
class Request:
    """The arguments of `sample`, checked.

    Attributes
    ----------
    draws, chains, min_ess
        As for `sample`.
    generator, reporter
        The source of all randomness, and the way to tell the user what is going on.
    """

    draws: int
    chains: int
    min_ess: float
    generator: np.random.Generator
    reporter: Reporter

    @property
    def count(self) -> int:
        """The number of draws in all chains together."""
        return self.chains * self.draws

    def by_chain(self, values: Draws) -> Draws:
        """Split the first axis of each array into the axes chain and draw."""
        return {
            name: x.reshape(self.chains, self.draws, *x.shape[1:]) for name, x in values.items()
        }

    def diagnose(self, values: Draws, diverging: np.ndarray) -> Diagnostics:
        """Check draws that lie chain after chain along one axis."""
        return diagnose_arrays(self.by_chain(values), float(diverging.mean()))

    def shortfall(self, health: Diagnostics) -> float:
        """Say how many times longer the chains should run; at most 1 if they are long enough."""
        ess = max(min(health.ess_bulk, health.ess_tail / TAIL_ESS_SHARE), 1)
        return max(self.min_ess / ess, R_HAT_SHORTFALL if health.r_hat > MAX_R_HAT else 0)

    def is_met(self, health: Diagnostics) -> bool:
        """Say whether the draws are good enough not to be made again."""
        return self.shortfall(health) <= 1 and health.divergent_share <= TARGET_DIVERGENT_SHARE


@dataclass
class Result:
    """Draws of the informed variables, chain after chain along one axis.

    Attributes
    ----------
    values, method
        The draws, and how they were made, in words.
    health, advice
        The diagnostics, and what to try if they are poor. Independent draws have none.
    statistics
        What the sampler recorded about each draw, as (chain, draw).
    exchangeable
        The variables whose mixture labels were aligned, each with its axis of components.
    peaks_weighed
        Whether separate peaks were looked for, and each that was found has its right share.
    """

    values: Draws
    method: str
    health: Diagnostics | None = None
    statistics: dict[str, np.ndarray] = field(default_factory=dict)
    exchangeable: dict[str, int | None] = field(default_factory=dict)
    advice: str = ""
    peaks_weighed: bool = False
