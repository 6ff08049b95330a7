"""A verdict with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Judgement:
    """The `verdict` on one thing, the draws or the claim, and its `reason` in a few sentences."""

    verdict: str
    reason: str
