"""Run a user's script or notebook as Python would, and leave no trace of it."""

import importlib.util
import io
import json
import linecache
import os
import re
import signal
import sys
import traceback
import types
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from gallery.cli import factories
from gallery.cli.errors import BadInput
from gallery.cli.running.discovery import Found, Witness


def run(path: Path, timeout: int) -> Found:
    """Run the file as ``__main__`` in its own folder; return its models and claims by name.

    Raises
    ------
    BadInput
        If the code fails. The message points at the user's line.
    """
    full, main = path.resolve(), types.ModuleType("__main__")
    main.__file__ = str(full)
    pieces, witness = _pieces(full, path), Witness()
    try:
        with _own_imports(full.parent), _as_script(main), _time_limit(timeout), witness.watching():
            try:
                for name, source in pieces.items():
                    exec(compile(source, name, "exec"), vars(main))
            except SystemExit as stop:
                if stop.code:
                    raise
            return witness.found(vars(main))
    except BadInput:
        raise
    except (Exception, SystemExit, OutOfTime) as error:
        raise BadInput(_point_at(error, path, full)) from None


def _pieces(full: Path, path: Path) -> dict[str, str | bytes]:
    """Return the code to run in turn, by the name that a traceback gives it."""
    try:
        content = full.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if full.suffix.lower() != ".ipynb":
        return {str(full): content}
    try:
        cells = {
            f"{full}, cell {number}": "".join(cell["source"])
            for number, cell in enumerate(json.loads(content)["cells"], start=1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path} is not a Jupyter notebook: {error}") from None
    pieces: dict[str, str | bytes] = {}
    for name, source in cells.items():
        # IPython's %magics and !commands are skipped, keeping the line numbers.
        source = re.sub(r"^([ \t]*)%time ", r"\1", source, flags=re.MULTILINE)
        pieces[name] = re.sub(r"^([ \t]*)(%%?|!)[a-z].*", r"\1pass", source, flags=re.MULTILINE)
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return pieces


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


@contextmanager
def _own_imports(folder: Path) -> Iterator[None]:
    """Let the file import its neighbours, and forget them after: the next folder has others."""

    def take_out(tops: set[str]) -> dict[str, types.ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in tops]
        return {name: sys.modules.pop(name) for name in names}

    ours = take_out({"models"})
    neighbours = {entry.stem for entry in folder.iterdir()} - set(sys.modules)
    path, finder = sys.path[:], _OwnModels(folder)
    sys.path.insert(0, str(folder))
    sys.meta_path.insert(0, finder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        take_out({"models"} | {name for name in neighbours if _is_from(name, folder)})
        sys.path[:] = path
        sys.modules.update(ours)


def _is_from(name: str, folder: Path) -> bool:
    module = sys.modules.get(name)
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", [])]
    return any(place and Path(place).parent == folder for place in places)


@contextmanager
def _as_script(main: types.ModuleType) -> Iterator[None]:
    """Give the file what ``python file.py`` would, but no keyboard and no screen."""
    file = Path(str(main.__file__))
    sys.stdout.flush()
    with ExitStack() as stack:
        stack.enter_context(chdir(file.parent))
        stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = main
        stack.enter_context(
            patch.multiple(sys, argv=[file.name], stdin=io.StringIO(), dont_write_bytecode=True)
        )
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", message=".*non-interactive")  # from plt.show()
        stack.callback(_close_figures)
        # Silenced at the descriptor too, where child processes and compiled code write.
        nowhere = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))
        screen = os.dup(1)
        stack.callback(os.close, screen)
        stack.callback(os.dup2, screen, 1)
        os.dup2(nowhere.fileno(), 1)
        stack.enter_context(redirect_stdout(nowhere))
        yield


def _close_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


class OutOfTime(BaseException):
    """Not an Exception, so that the user's own ``except Exception`` does not swallow it."""


@contextmanager
def _time_limit(seconds: int) -> Iterator[None]:
    """Interrupt the code after `seconds`, so that an endless loop does not hold up a folder."""
    if sys.platform == "win32":  # it has no alarm signal
        yield
        return

    def expire(*_: Any) -> None:
        raise OutOfTime(f"still running after {seconds} s; --timeout allows more")

    before = signal.signal(signal.SIGALRM, expire)
    signal.alarm(min(seconds, 2**31 - 1))
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


def _point_at(error: BaseException, path: Path, full: Path) -> str:
    """Describe the error by the lines of the user's own files that led to it."""
    places = [(f.filename, f.lineno, f.line) for f in traceback.extract_tb(error.__traceback__)]
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno, error.text))
        message = f"{type(error).__name__}: {error.msg}"
    lines = [
        f"{path.parent / Path(file).name}, line {number}: {(text or '').strip()}"
        for file, number, text in places
        if Path(file).parent == full.parent
    ]
    return "\n".join([*(lines[-5:] or [f"{path}:"]), message])
