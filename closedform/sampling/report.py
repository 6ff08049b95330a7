"""What `sample` tells the user while it works. All of it goes to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress

type Callback = Callable[[list[Any]], None] | None


class Reporter:
    """Tells the user how the sampling goes.

    It is silent if `progressbar` is False. With None, a bar shows only in a terminal or notebook.
    """

    def __init__(self, progressbar: bool | None) -> None:
        self.speaks = progressbar is None or bool(progressbar)
        self.console = Console(stderr=True) if self.speaks else None
        watched = self.console is not None and (self.console.is_terminal or self.console.is_jupyter)
        self.shows_bar = watched if progressbar is None else bool(progressbar)

    def say(self, message: str) -> None:
        """Print a line, unless asked to be silent."""
        if self.speaks:
            print(message, file=sys.stderr, flush=True)

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[int], Callback]]:
        """Show one bar for all chains, and yield what makes nutpie's callback for a chain."""
        if not self.shows_bar:
            yield lambda chain: None
            return
        with Progress(console=self.console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Sampling", total=total)
            done: dict[int, int] = {}

            def callback(chain: int) -> Callback:
                def update(states: list[Any]) -> None:
                    done[chain] = states[0].finished_draws
                    bar.update(task, completed=sum(done.copy().values()))

                return update

            yield callback
