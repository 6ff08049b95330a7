"""The credible interval that a table shows."""

from dataclasses import dataclass
from typing import Any

from closedform.engine.marginals.base import Marginal


@dataclass(frozen=True)
class CredibleInterval:
    """Its probability, and its kind: "eti" has equal tails, and "hdi" is the shortest.

    The defaults are ArviZ's.
    """

    prob: float = 0.89
    kind: str = "eti"

    def __post_init__(self) -> None:
        if self.kind not in ("eti", "hdi"):
            raise ValueError(f"ci_kind must be 'eti' or 'hdi', not {self.kind!r}")
        if not 0 < self.prob < 1:
            raise ValueError(
                f"ci_prob must lie between 0 and 1, as 0.89 does, but it is {self.prob}"
            )

    @property
    def columns(self) -> list[str]:
        """The names of its two ends, such as ``eti89_lb`` and ``eti89_ub``."""
        return [f"{self.kind}{100 * self.prob:g}_{end}" for end in ("lb", "ub")]

    def of(self, marginal: Marginal) -> tuple[Any, Any]:
        """Its two ends for each element of a marginal."""
        return marginal.interval(self.prob) if self.kind == "eti" else marginal.hdi(self.prob)

    def __str__(self) -> str:
        return f"{100 * self.prob:g}% {'highest-density ' * (self.kind == 'hdi')}interval"
