"""Run a user's script or notebook, and collect the PyMC models that it makes."""

import _thread
import importlib.util
import inspect
import io
import json
import linecache
import os
import re
import sys
import threading
import traceback
import types
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from importlib.machinery import ModuleSpec
from itertools import takewhile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pymc as pm

from gallery.cli import factories
from gallery.cli.errors import BadInput


def run(path: Path, timeout: int) -> tuple[dict[str, pm.Model], dict[str, Any]]:
    """Run the file as ``__main__`` in its own folder; return its models by name, and its globals.

    Raises
    ------
    BadInput
        If the code fails. The message points at the user's line.
    """
    full, main = path.resolve(), types.ModuleType("__main__")
    main.__file__ = str(full)
    pieces = _pieces(full, path)
    try:
        with _own_imports(full.parent), _as_script(main), _time_limit(timeout), _made() as made:
            try:
                for name, source in pieces.items():
                    exec(compile(source, name, "exec"), vars(main))
            except SystemExit as stop:
                if stop.code:
                    raise
            models = _named(vars(main), made) or _from_functions(vars(main))
    except (Exception, SystemExit) as error:
        raise BadInput(_point_at(error, path, full)) from None
    return models, vars(main)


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


def _named(names: dict[str, Any], made: list[tuple[int, pm.Model]]) -> dict[str, pm.Model]:
    """Name the models by their variables, and the others by the line that made them."""
    candidates = list(names.items())
    for name, value in names.items():
        if isinstance(value, dict | list | tuple) and not name.startswith("__"):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            candidates += [(f"{name}[{k!r}]", v) for k, v in items if isinstance(v, pm.Model)]
    for count, (line, model) in enumerate(made, start=1):
        candidates.append((f"model {count} (line {line})", model))
    found: dict[int, tuple[str, pm.Model]] = {}
    for name, value in candidates:
        if isinstance(value, pm.Model) and value.parent is None and value.basic_RVs:
            found.setdefault(id(value), (name, value))
    return dict(found.values())


def _from_functions(names: dict[str, Any]) -> dict[str, pm.Model]:
    """Call the file's own factories: functions that need no argument and mention ``Model``."""
    models = {}
    for name, value in list(names.items()):
        if inspect.isfunction(value) and value.__globals__ is names:
            parameters = inspect.signature(value).parameters.values()
            needs_none = all(each.default is not each.empty for each in parameters)
            if needs_none and "Model" in value.__code__.co_names:
                models[f"{name}()"] = value()
    return _named(models, [])


@contextmanager
def _made() -> Iterator[list[tuple[int, pm.Model]]]:
    """Record the models that the user's code makes, which a variable may not hold in the end."""
    made: list[tuple[int, pm.Model]] = []
    original = pm.Model.__init__

    def record(model: pm.Model, /, *arguments: Any, **keywords: Any) -> None:
        original(model, *arguments, **keywords)
        stack = traceback.walk_stack(sys._getframe(2))  # above PyMC's own call of __init__
        named = ((frame.f_globals.get("__name__", ""), line) for frame, line in stack)
        callers = list(takewhile(lambda caller: caller[0] != __name__, named))
        # Libraries make copies for their own use, and an imported file's models are its own.
        packages = {module.partition(".")[0] for module, _ in callers}
        if "__main__" in packages and not packages & {"closedform", "pymc", "importlib"}:
            made.append((callers[-1][1], model))

    with patch.object(pm.Model, "__init__", record):
        yield made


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


@contextmanager
def _time_limit(seconds: int) -> Iterator[None]:
    """Interrupt the code after `seconds`, so that an endless loop does not hold up a folder."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        _thread.interrupt_main()

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        yield
    except KeyboardInterrupt as stop:
        if not expired.is_set():
            raise
        error = TimeoutError(f"still running after {seconds} s; --timeout allows more")
        raise error.with_traceback(stop.__traceback__) from None
    finally:
        timer.cancel()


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
