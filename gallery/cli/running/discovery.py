"""The models that a user's file makes, and the answers that it claims for them."""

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

import closedform as cf
from gallery.cli.errors import BadInput

type Found = dict[str, tuple[pm.Model, dict[str, Any]]]


@dataclass
class Witness:
    """Watches the code run, since a variable may not hold a model or a claim in the end."""

    made: list[tuple[int, pm.Model]] = field(default_factory=list)
    claims: list[tuple[pm.Model, dict[str, Any]]] = field(default_factory=list)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Record each new model with its line, and each claim that is given to `cf.compare`."""
        initialise, compare = pm.Model.__init__, cf.compare

        def record_model(model: pm.Model, /, *arguments: Any, **keywords: Any) -> None:
            initialise(model, *arguments, **keywords)
            stack = traceback.walk_stack(sys._getframe(2))  # above PyMC's own call of __init__
            named = ((frame.f_globals.get("__name__", ""), line) for frame, line in stack)
            callers = list(
                takewhile(lambda caller: caller[0] != "gallery.cli.running.usercode", named)
            )
            # Libraries make copies for their own use, and an imported file's models are its own.
            packages = {module.partition(".")[0] for module, _ in callers}
            if "__main__" in packages and not packages & {"closedform", "pymc", "importlib"}:
                self.made.append((callers[-1][1], model))

        def record_claim(model: Any = None, *arguments: Any, **keywords: Any) -> Any:
            comparison = compare(model, *arguments, **keywords)
            if keywords.get("claim"):
                self.claims.append((comparison.model, keywords["claim"]))
            return comparison

        with (
            patch.object(pm.Model, "__init__", record_model),
            patch.object(cf, "compare", record_claim),
        ):
            yield

    def found(self, names: dict[str, Any]) -> Found:
        """Return each model with its claim, by name, given the file's globals."""
        models = _named(names, self.made) or _from_functions(names)
        claims = list(self.claims)
        if isinstance(claim := names.get("claim"), dict) and claim and models and not claims:
            if len(models) > 1 and "model" not in models:
                raise BadInput("there is a claim and several models: call its own `model`")
            claims = [(models.get("model") or next(iter(models.values())), claim)]
        # Of two claims about one variable, the later counts.
        return {
            name: (model, {k: v for own, each in claims if own is model for k, v in each.items()})
            for name, model in models.items()
        }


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
