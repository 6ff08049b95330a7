"""What `sample` tells the user while it works."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.display import HTML, display
from rich.console import Console
from rich.progress import Progress

type Callback = Callable[[list[Any]], None] | None


class Reporter:
    """Tells the user how the sampling goes.

    It is silent if `progressbar` is False. With None, a bar shows only in a terminal or notebook.
    It writes to standard error, except in a notebook, which would colour that as a failure.
    """

    def __init__(self, progressbar: bool | None) -> None:
        self.speaks = progressbar is None or bool(progressbar)
        self.console = Console(stderr=True)
        self.in_notebook = self.console.is_jupyter
        watched = self.console.is_terminal or self.in_notebook
        self.shows_bar = watched if progressbar is None else bool(progressbar)

    def say(self, message: str) -> None:
        """Print a line, unless asked to be silent."""
        if self.speaks:
            print(message, file=sys.stdout if self.in_notebook else sys.stderr, flush=True)

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[int], Callback]]:
        """Show one bar for all chains, and yield what makes nutpie's callback for a chain."""
        if not self.shows_bar:
            yield lambda chain: None
            return
        with (_notebook_bar if self.in_notebook else self._terminal_bar)(total) as show:
            done: dict[int, int] = {}

            def callback(chain: int) -> Callback:
                def update(states: list[Any]) -> None:
                    done[chain] = states[0].finished_draws
                    show(sum(done.copy().values()))

                return update

            yield callback

    @contextmanager
    def _terminal_bar(self, total: int) -> Iterator[Callable[[int], None]]:
        with Progress(console=self.console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Sampling", total=total)
            yield lambda done: bar.update(task, completed=done)


@contextmanager
def _notebook_bar(total: int) -> Iterator[Callable[[int], None]]:
    """Show the browser's own bar. Rich's needs ipywidgets, and warns where that is missing."""

    def bar(done: int) -> HTML:
        return HTML(f'Sampling <progress value="{done}" max="{total}"></progress>')

    handle = display(bar(0), display_id=True)
    try:
        yield lambda done: handle.update(bar(done))
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)
