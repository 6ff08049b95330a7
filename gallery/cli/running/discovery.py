"""The models that a user's file makes."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from unittest.mock import patch

import pymc as pm


@dataclass
class ModelLog:
    """Watches the code make models, since a variable may not hold each of them in the end.

    Attributes
    ----------
    made : list of (int, pm.Model)
        Each model with the line that made it.
    interrupted : list of (BaseException, pm.Model)
        Each model whose ``with`` block was left by an error, with that error.
    """

    made: list[tuple[int, pm.Model]] = field(default_factory=list)
    interrupted: list[tuple[BaseException, pm.Model]] = field(default_factory=list)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Record the models that are made, or interrupted, inside this context."""
        initialise, leave = pm.Model.__init__, pm.Model.__exit__

        def record_model(model: pm.Model, /, *arguments: Any, **keywords: Any) -> None:
            initialise(model, *arguments, **keywords)
            stack = traceback.walk_stack(sys._getframe(2))  # above PyMC's own call of __init__
            named = ((frame.f_globals.get("__name__", ""), line) for frame, line in stack)
            callers = list(takewhile(lambda caller: not caller[0].startswith("gallery."), named))
            # Libraries make copies for their own use, and an imported file's models are its own.
            packages = {module.partition(".")[0] for module, _ in callers}
            if "__main__" in packages and not packages & {"closedform", "pymc", "importlib"}:
                self.made.append((callers[-1][1], model))

        def record_exit(model: pm.Model, kind: Any, error: Any, trace: Any) -> None:
            if error is not None:
                self.interrupted.append((error, model.root))
            leave(model, kind, error, trace)

        with patch.multiple(pm.Model, __init__=record_model, __exit__=record_exit):
            yield

    def models(self, namespace: dict[str, Any]) -> dict[str, pm.Model]:
        """Name the models by the variables that hold them, and the others by their line."""
        candidates = list(namespace.items())
        for name, value in namespace.items():
            if isinstance(value, dict | list | tuple) and not name.startswith("__"):
                items = value.items() if isinstance(value, dict) else enumerate(value)
                candidates += [(f"{name}[{k!r}]", v) for k, v in items if isinstance(v, pm.Model)]
        for count, (line, model) in enumerate(self.made, start=1):
            candidates.append((f"model {count} (line {line})", model))
        found: dict[int, tuple[str, pm.Model]] = {}
        for name, value in candidates:
            if isinstance(value, pm.Model) and value.parent is None and value.basic_RVs:
                found.setdefault(id(value), (name, value))
        return dict(found.values())


def call_factories(namespace: dict[str, Any]) -> dict[str, Any]:
    """Return the results of the file's functions that need no argument and mention ``Model``."""
    results = {}
    for name, value in list(namespace.items()):
        if inspect.isfunction(value) and value.__globals__ is namespace:
            parameters = inspect.signature(value).parameters.values()
            needs_none = all(each.default is not each.empty for each in parameters)
            if needs_none and "Model" in value.__code__.co_names:
                results[f"{name}()"] = value()
    return results
