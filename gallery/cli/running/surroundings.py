"""The surroundings that ``python file.py`` would give a user's code, with no keyboard or screen."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import matplotlib
import numpy as np
import pytensor

from gallery.cli import factories


@contextmanager
def as_main(file: Path) -> Iterator[dict[str, Any]]:
    """Make the file ``__main__``, in its own folder, and yield its empty namespace.

    This is for a process that runs no other file. The settings that are put back afterwards are
    those that would disturb the checking of the file's own models.
    """
    main = ModuleType("__main__")
    main.__file__ = str(file)
    sys.modules["__main__"] = main
    sys.argv, sys.dont_write_bytecode = [file.name], True
    for name in [name for name in sys.modules if name.partition(".")[0] == "models"]:
        del sys.modules[name]
    sys.meta_path.insert(0, _OwnModels(file.parent))
    with ExitStack() as stack:
        stack.enter_context(chdir(file.parent))
        stack.enter_context(patch.object(sys, "path", [str(file.parent), *sys.path]))
        stack.enter_context(_silence())
        stack.enter_context(warnings.catch_warnings())
        stack.enter_context(np.errstate())
        stack.enter_context(matplotlib.rc_context())
        stack.enter_context(pytensor.config.change_flags(floatX=pytensor.config.floatX))
        yield vars(main)


@contextmanager
def _silence() -> Iterator[None]:
    """Give the code no input and discard its output; only standard error comes back afterwards."""
    errors = os.dup(2)
    # At the descriptors too, which child processes and compiled code use.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    streams = {
        name: open(os.devnull, mode, encoding="utf-8")  # noqa: SIM115 (the code may keep them)
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w"))
    }
    try:
        with patch.multiple(sys, **streams):  # type: ignore[call-overload]
            yield
    finally:
        os.dup2(errors, 2)


def neighbours_imported(folder: Path) -> dict[Path, ModuleType]:
    """Return the modules that have been imported from the folder, or from a package in it."""
    # Other modules are not touched: asking a lazy one for its file would import it.
    stems = {entry.stem for entry in folder.iterdir()}
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] in stems]
    files = {Path(getattr(module, "__file__", None) or ""): module for module in modules}
    return {file: module for file, module in files.items() if file.is_relative_to(folder)}


class _OwnModels:
    """Imports a user's models.py as ``models``, with this package's factories below it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "models":
            return None
        places = (self.folder / "models/__init__.py", self.folder / "models.py")
        file = next(filter(Path.is_file, places), factories.FOLDER / "__init__.py")
        below = [str(self.folder / "models"), str(factories.FOLDER)]
        return importlib.util.spec_from_file_location(name, file, submodule_search_locations=below)
