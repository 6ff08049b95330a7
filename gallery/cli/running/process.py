"""Work done in a child process, so that a user's code can neither change nor end ours."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import psutil

from gallery.cli.errors import own_up
from gallery.cli.report.output import say

# A fork inherits PyMC already imported, which saves seconds for each file. Windows cannot fork,
# and macOS's system libraries do not survive it.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
# A child's own children keep its pipe open, so its death is noticed by asking this often.
POLL_SECONDS = 0.1
# Our own work on a file gets at least this long: several times the engine's and sampler's limits.
CHECKING_SECONDS = 1800


@dataclass
class Stopped(Exception):
    """The child process gave no result.

    `place` is the line of the user's code that was running, or None if ours was.
    """

    reason: str
    place: str | None = None


class Progress:
    """The child's line to the parent: what to print, and whose code runs under the time limit."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._process = connection, os.getpid()

    def at(self, place: str | None) -> None:
        """Say which line of the user's code runs next, or with None that their code is done."""
        self.send("place", place)

    def say(self, text: str) -> None:
        """Have the parent print this now. The child's own standard output goes nowhere."""
        self.send("text", text)

    def send(self, kind: str, content: Any) -> None:
        """Send the parent a message, unless this is a copy that the user's code has forked."""
        if os.getpid() == self._process:
            self._connection.send((kind, content))


def isolated[T](work: Callable[..., T], *arguments: Any, timeout: int) -> T:
    """Return ``work(progress, *arguments)``, computed in a process of its own.

    The user's code may run for `timeout` seconds. No process that it started is left running.

    Raises
    ------
    Stopped
        If the process ran out of time, died, or met a bug of ours.
    """
    context: Any = multiprocessing.get_context(START_METHOD)
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(sender, work, arguments))
    with receiver, sender:
        child.start()
        try:
            return _await_result(child, receiver, timeout)
        finally:
            _kill_family(child.pid)
            child.join()


def _await_result(child: Any, receiver: Connection, timeout: int) -> Any:
    """Follow the child's messages until it gives a result, dies or runs out of time."""
    place = None
    limit = own_limit = max(timeout, CHECKING_SECONDS)
    started = time.monotonic()
    while time.monotonic() - started < limit:
        alive = child.is_alive()  # asked first, so that a last message is still read
        if not receiver.poll(POLL_SECONDS if alive else 0):
            if alive:
                continue
            raise Stopped(_cause_of_death(child.exitcode), place)
        kind, content = receiver.recv()
        if kind == "result":
            return content
        if kind == "bug":
            raise Stopped(content)
        if kind == "text":
            say(content)
            continue
        if (place is None) != (content is None):
            started, limit = time.monotonic(), own_limit if content is None else timeout
        place = content
    raise Stopped(f"It was still running after {limit} s; --timeout allows more.", place)


def _cause_of_death(exit_code: int) -> str:
    if exit_code < 0:
        return f"Python crashed or was killed ({signal.strsignal(-exit_code)})."
    return f"Python was ended (exit status {exit_code}) before anything could be checked."


def _serve(sender: Connection, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    """Do the work in the child, send back the outcome, and wait to be killed."""
    if sys.platform != "win32":
        os.setsid()  # a process group of its own, which holds orphans too
    watcher = threading.Thread(target=_die_with_parent, daemon=True)
    watcher.start()
    progress = Progress(sender)
    try:
        result = work(progress, *arguments)
        sys.stderr.flush()
        progress.send("result", result)
    except Exception as error:
        progress.send("bug", own_up(error))
    # While this process lives, the parent can find the processes that it started.
    watcher.join()


def _die_with_parent() -> None:
    """End this process when the command is gone, even if that was killed without warning."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    _kill_family(os.getpid())


def _kill_family(pid: int) -> None:
    """Kill a process, its descendants and the rest of its process group."""
    family = []
    with suppress(psutil.NoSuchProcess):
        head = psutil.Process(pid)
        family = [*head.children(recursive=True), head]
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
            os.killpg(pid, signal.SIGKILL)
