"""Makes calls from several threads take turns.

PyTensor, Numba and ArviZ change Python's warnings filters for a moment and then restore them, even
in a call as plain as `x.sum()`. If two threads do so at once, one restores the other's change, and
the program's warnings stay switched off. Only taking turns prevents that.
"""

import threading
from collections.abc import Callable
from functools import wraps

_turn = threading.RLock()


def one_at_a_time[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Wrap a function so that it waits while another thread is in any function so wrapped."""

    @wraps(function)
    def in_turn(*arguments: P.args, **options: P.kwargs) -> R:
        with _turn:
            return function(*arguments, **options)

    return in_turn
