"""The ways in which one program's trial can end."""

from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    """How a trial ended. A program is unjudged where brute force cannot vouch for itself."""

    RIGHT = "right"
    REFUSED = "refused"
    UNJUDGED = "unjudged"
    WRONG = "wrong"
    TRACEBACK = "raw traceback"
    AUDIT_FAILED = "audit failed"
    TIMED_OUT = "timed out"


# Each of these is a bug in the library. A failed audit is one that the library caught itself.
FAILURES = (Outcome.WRONG, Outcome.TRACEBACK, Outcome.AUDIT_FAILED)


@dataclass(frozen=True)
class Result:
    """One trial's outcome, with its reason and the CPU seconds that it took."""

    route: str
    seed: int
    outcome: Outcome
    detail: str = ""
    seconds: float = 0.0
