"""The exit statuses, and the line between the user's mistakes and ours."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches

BAD_INPUT = 2
OUR_BUG = 4
# The verdict of a model that a bug of ours kept from being checked.
NOT_CHECKED = "not checked"
# In order of what most needs attention: the first that occurs is the status of the whole run.
STATUS = {NOT_CHECKED: OUR_BUG, "error": BAD_INPUT, "disagree": 1, "inconclusive": 3}


class BadInput(Exception):
    """A mistake that is the user's to put right. It is shown as a message, without a traceback."""


def exit_status(verdicts: Iterable[str | None]) -> int:
    """Return the status for a run that ended in these verdicts."""
    seen = set(verdicts)
    return next((status for verdict, status in STATUS.items() if verdict in seen), 0)


def own_up(error: Exception) -> str:
    """Print the traceback of a bug of ours, and return words that say whose fault it is."""
    traceback.print_exception(error)
    cause = getattr(error, "reason", error)
    return (
        "This is a bug in bayes-gallery, not a mistake of yours; please report it. "
        f"({type(error).__name__}: {cause})"
    )


def choose(name: str, known: Iterable[str], kind: str) -> str:
    """Return the known name that `name` spells, with hyphens or underscores, in any case."""
    known, spelled = list(known), name.lower().replace("_", "-")
    if spelled in known:
        return spelled
    close = get_close_matches(spelled, known, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise BadInput(f"there is no {kind} called {name!r}.{hint} Choose from: {', '.join(known)}")
