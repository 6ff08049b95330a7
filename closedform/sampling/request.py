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


@dataclass(frozen=True)
class Request:
    draws: int
    chains: int
    min_ess: float
    generator: np.random.Generator
    reporter: Reporter

    @property
    def count(self) -> int:
        return self.chains * self.draws

    def by_chain(self, values: Draws) -> Draws:
        return {
            name: x.reshape(self.chains, self.draws, *x.shape[1:]) for name, x in values.items()
        }

    def diagnose(self, values: Draws, diverging: np.ndarray) -> Diagnostics:
        return diagnose_arrays(self.by_chain(values), float(diverging.mean()))

    def shortfall(self, health: Diagnostics) -> float:
        """How many times longer the chains should run; at most 1 if they are long enough."""
        # A tail holds few draws, so its ESS is the noisier figure, and is held to a lower bar.
        ess = max(min(health.ess_bulk, 1.5 * health.ess_tail), 1)
        return max(self.min_ess / ess, 1.5 if health.r_hat > MAX_R_HAT else 0)

    def is_met(self, health: Diagnostics) -> bool:
        return self.shortfall(health) <= 1 and health.divergent_share <= TARGET_DIVERGENT_SHARE


@dataclass
class Result:
    """Draws of the informed variables, chain after chain along one axis.

    `health` is None for independent draws, which cannot fail to converge.
    """

    values: Draws
    method: str
    health: Diagnostics | None = None
    statistics: dict[str, np.ndarray] = field(default_factory=dict)
    exchangeable: dict[str, int | None] = field(default_factory=dict)
    advice: str = ""
