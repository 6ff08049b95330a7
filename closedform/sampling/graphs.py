"""Takes two of Python's overheads out of building and rewriting PyTensor graphs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import pytensor


@contextmanager
def building_graphs() -> Iterator[None]:
    """Enclose a short stretch of work that makes many graph nodes.

    PyTensor would record the call stack for each, and their number would set off garbage
    collections that go over every object of the imported libraries, at a fifth of a second each.
    """
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with pytensor.config.change_flags(traceback__limit=0):
            yield
    finally:
        if was_collecting:
            gc.enable()
