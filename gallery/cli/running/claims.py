"""The answers that a user's file claims, and the model that each is about."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any
from unittest.mock import patch

import pymc as pm

import closedform as cf
from gallery.cli.running.syntax import CLAIM_NAME


@dataclass
class Collected:
    """Each model's claim by variable name, why some claims fit no model, and remarks."""

    by_model: dict[pm.Model, dict[str, Any]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, model: pm.Model, claim: Any) -> None:
        """Add to a model's claim. Of two claims about one variable, the later counts."""
        claim = _by_name(claim, model)
        if isinstance(claim, Mapping):
            known = self.by_model.setdefault(model, {})
            for name in claim:
                if name in known and known[name] is not claim[name]:
                    self.notes.append(f"There are several claims for {name}; the last one counts.")
            known.update(claim)
        else:
            unknowns = [variable.name for variable in model.free_RVs] or ["p"]
            self.problems.append(
                f"The claim does not say which unknown it is about: write "
                f'claim = {{"{unknowns[0]}": ...}}.'
            )


class ClaimLog:
    """Watches the code set claims: in calls of `cf.compare`, in functions, and at the top level."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.passed: list[tuple[pm.Model, Any]] = []
        self.frames: list[FrameType] = []
        # Every value that `claim` has had, with what `model` was when it was set.
        self.history: list[tuple[Any, Any]] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Record each claim that is given to `cf.compare` inside this context."""
        compare = cf.compare

        def record(model: Any = None, *arguments: Any, claim: Any = None, **keywords: Any) -> Any:
            owner = pm.Model.get_context(error_if_none=False) if model is None else model
            if isinstance(owner, pm.Model) and not _is_empty(claim):
                self.passed.append((owner, claim))
                claim = _by_name(claim, owner)
            return compare(model, *arguments, claim=claim, **keywords)

        with patch.object(cf, "compare", record):
            yield

    def keep_scope(self) -> None:
        """Keep the calling function's variables, so that its claim outlives the call."""
        self.frames.append(sys._getframe(1))

    def note_top_level(self) -> None:
        """Remember the present value of `claim`, which a later part of the file may replace."""
        claim = self.namespace.get("claim")
        if _is_claim("claim", claim, []) and all(claim is not seen for seen, _ in self.history):
            self.history.append((claim, self.namespace.get("model")))

    def withdraw(self) -> None:
        """Forget the present model's `claim`, which a line that failed was meant to replace."""
        self.history = [each for each in self.history if each[1] is not self.namespace.get("model")]
        self.namespace["claim"] = None

    def collect(self, models: dict[str, pm.Model]) -> Collected:
        """Return all the claims, each with the one of `models` that it is about."""
        collected = Collected()
        for model, claim in self.passed:
            collected.add(model, claim)
        placed = [claim for _, claim in self.passed]
        for scope in [*(dict(frame.f_locals) for frame in self.frames), self.namespace]:
            own = {name: value for name, value in scope.items() if _is_among(value, models)}
            for name, claim in scope.items():
                if _is_claim(name, claim, models.values()) and not _is_among(claim, placed):
                    placed.append(claim)
                    if (owner := _owner(name, claim, own or models)) is not None:
                        collected.add(owner, claim)
                    else:
                        collected.problems.append(
                            f"There are several models, and `{name}` could be about more than "
                            f"one: call its own `model`, or write cf.compare(MODEL, claim={name})."
                        )
        for claim, model in self.history:
            if _is_among(claim, placed):
                continue
            if _is_among(model, models) and model not in collected.by_model:
                collected.add(model, claim)
            else:
                collected.notes.append("`claim` was set more than once; the last one counts.")
        return collected


def _owner(name: str, claim: Any, models: dict[str, pm.Model]) -> pm.Model | None:
    """Return the model that the claim called `name` is about, or None if that is unclear."""
    # As `claim` goes with `model`, so `claim_b` goes with `model_b`.
    for partner in (name.replace("claims", "claim").replace("claim", "model"), "model"):
        if partner in models:
            return _with_data(models[partner], claim, models)
    candidates = set(models.values())
    if len(candidates) > 1 and isinstance(claim, Mapping):
        candidates = {model for model in candidates if _names_variable(claim, model)}
    return candidates.pop() if len(candidates) == 1 else None


def _with_data(model: pm.Model, claim: Any, models: dict[str, pm.Model]) -> pm.Model:
    """Return the one copy that ``pm.observe`` made of a model without data, or else the model."""
    unknowns = {variable.name for variable in model.free_RVs}
    copies = {
        other
        for other in models.values()
        if other.observed_RVs
        and {variable.name for variable in other.basic_RVs} == unknowns
        and (not isinstance(claim, Mapping) or _names_variable(claim, other))
    }
    return copies.pop() if len(copies) == 1 and not model.observed_RVs else model


def _is_claim(name: str, value: Any, models: Any) -> bool:
    """Return whether a variable holds an answer, and not, say, counts of insurance claims."""
    if not CLAIM_NAME.fullmatch(name) or _is_empty(value):
        return False
    if name.lower() in ("claim", "my_claim"):
        is_model_variable = bool(getattr(value, "owner", None) and value.name)
        return not is_model_variable
    if isinstance(value, Mapping):
        names_one = any(_names_variable(value, model) for model in models)
        return names_one or any(map(_is_distribution, value.values()))
    return _is_distribution(value)


def _is_distribution(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.stats")


def _is_empty(claim: Any) -> bool:
    return claim is None or (isinstance(claim, Mapping) and not claim)


def _is_among(value: Any, others: Any) -> bool:
    """Return whether this very object is in a list, or among a dict's values."""
    return any(value is each for each in (others.values() if isinstance(others, dict) else others))


def _key_name(key: Any) -> str:
    return str(getattr(key, "name", key))


def _names_variable(claim: Mapping[Any, Any], model: pm.Model) -> bool:
    unknowns = {variable.name for variable in model.unobserved_RVs}
    return any(_key_name(key).partition("[")[0] in unknowns for key in claim)


def _by_name(claim: Any, model: pm.Model) -> Any:
    """Key a claim by variable name. A bare one is about the model's unknown, if it has only one."""
    is_table = isinstance(claim, Mapping) and all(isinstance(key, int | float) for key in claim)
    if isinstance(claim, Mapping) and not is_table:
        return {_key_name(key): value for key, value in claim.items()}
    return {model.free_RVs[0].name: claim} if len(model.free_RVs) == 1 else [claim]
