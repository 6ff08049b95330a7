"""Exit statuses, and the error that is the user's to put right."""

from collections.abc import Iterable
from difflib import get_close_matches

BAD_INPUT = 2
# By what most needs attention: the first that occurs is the status of the whole run.
STATUS = {"error": BAD_INPUT, "disagree": 1, "inconclusive": 3}


class BadInput(Exception):
    """Shown as a message, without a traceback."""


def exit_status(verdicts: Iterable[str | None]) -> int:
    """Return the status for a run that ended in these verdicts."""
    seen = set(verdicts)
    return next((status for verdict, status in STATUS.items() if verdict in seen), 0)


def choose(name: str, known: Iterable[str], kind: str) -> str:
    """Return the known name that `name` spells, with hyphens or underscores, in any case."""
    known, spelled = list(known), name.lower().replace("_", "-")
    if spelled in known:
        return spelled
    close = get_close_matches(spelled, known, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise BadInput(f"there is no {kind} called {name!r}.{hint} Choose from: {', '.join(known)}")
