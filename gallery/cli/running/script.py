"""Runs a user's script or notebook, and returns its models, its claims and its errors."""

import ast
import linecache
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pymc as pm
from pytensor.graph.traversal import ancestors

from closedform.counts import CountChanged, refusing_changed_counts
from gallery.cli.errors import BadInput
from gallery.cli.running import source, syntax
from gallery.cli.running.claims import ClaimLog
from gallery.cli.running.discovery import ModelLog, call_factories
from gallery.cli.running.fitted import FitLog
from gallery.cli.running.keywords import refusing_ignored_keywords
from gallery.cli.running.process import Progress
from gallery.cli.running.surroundings import as_main, neighbours_imported

# An error is shown with at most this many of the user's lines that led to it.
MOST_LINES = 5


@dataclass
class Submission:
    """What a user's file left behind.

    Attributes
    ----------
    models : dict
        The finished models, by name.
    claims : dict
        For each model's name, the answers claimed for it by variable; empty if there are none.
    failures : list of str
        The errors that kept a model or a claim from being judged.
    errors : list of str
        The errors that did not, such as a plot that failed after the model was built.
    notes : list of str
        What else the user should know.
    imported : set of Path
        The neighbouring files that it imported.
    """

    models: dict[str, pm.Model] = field(default_factory=dict)
    claims: dict[str, dict[str, Any]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    imported: set[Path] = field(default_factory=set)


def run(path: Path, progress: Progress) -> Submission:
    """Run the file as ``__main__``. Call this only in a process that will run no other file."""
    try:
        pieces = source.read_pieces(path)
    except BadInput as error:
        return Submission(failures=[str(error)])
    full = path.resolve()
    with as_main(full) as namespace:
        if source.is_notebook(path):
            namespace |= source.notebook_names(namespace)
        execution = _Execution(path, full.parent, namespace, progress)
        execution.run(pieces)
    progress.at(None)
    return execution.submission()


def _idle_data(model: pm.Model) -> list[str]:
    """Return a note if the data depend on no unknown, as after ``a if x == 1 else b``."""
    if model.potentials or not (model.observed_RVs and model.free_RVs):
        return []
    if set(model.free_RVs) & set(ancestors(model.observed_RVs)):
        return []
    return [
        "The data depend on no unknown, so the posterior is just the prior. Python's `if` and "
        "`==` do not work on a model's variables: write pm.math.switch and pm.math.eq."
    ]


class _GiveUp(BaseException):
    """Ends the run after an error that leaves no model to judge."""


class _Execution:
    """One run of a file. Once a model is finished, an error skips only the failing statement."""

    def __init__(
        self, path: Path, folder: Path, namespace: dict[str, Any], progress: Progress
    ) -> None:
        self.path, self.folder, self.namespace, self.progress = path, folder, namespace, progress
        self.model_log, self.claim_log = ModelLog(), ClaimLog(namespace)
        self.fit_log = FitLog()
        # The error of each line that should have set `claim` or an entry, until a later line does.
        self.failed_claims: dict[str, str] = {}
        self.trees: dict[str, ast.Module] = {}
        self.claim_targets: dict[tuple[str, int], str] = {}
        self.unfinished: set[pm.Model] = set()
        self.outcome = Submission()
        namespace[syntax.STATEMENT_HOOK] = self._statement
        namespace[syntax.SCOPE_HOOK] = self.claim_log.keep_scope

    def run(self, pieces: list[source.Piece]) -> None:
        """Run the pieces in turn, and then the file's factories if it has made no model."""
        with (
            self.model_log.watching(),
            self.claim_log.watching(),
            self.fit_log.watching(),
            refusing_changed_counts(),
            refusing_ignored_keywords(),
            suppress(_GiveUp),
        ):
            with suppress(SystemExit):
                for piece in pieces:
                    self._run_piece(piece)
            if not self._finished_models() and not self.outcome.failures:
                with suppress(SystemExit), self._statement(str(self.folder / self.path.name), 1):
                    self.namespace |= call_factories(self.namespace)

    def submission(self) -> Submission:
        """Return the finished models with their claims, and account for every other claim."""
        outcome = self.outcome
        outcome.imported = set(neighbours_imported(self.folder))
        outcome.models = self._finished_models()
        if not outcome.models:
            return outcome
        collected = self.claim_log.collect(self.model_log.models(self.namespace))
        # A claim may be passed with a model that a library made, as `pm.observe` does.
        for count, model in enumerate(collected.by_model, start=1):
            if model not in self.unfinished and model not in outcome.models.values():
                outcome.models[f"model of claim {count}"] = model
        outcome.claims = {n: collected.by_model.get(m, {}) for n, m in outcome.models.items()}
        outcome.failures += collected.problems
        for error in self.failed_claims.values():
            outcome.errors.remove(error)
            outcome.failures.append(f"{error}\nThis claim could not be judged: its line failed.")
        outcome.notes += dict.fromkeys(collected.notes)
        if not (collected.by_model or collected.problems or collected.notes):
            self._account_for_no_claim()
        for model in outcome.models.values():
            if changed := self.fit_log.restore(model):
                outcome.notes.append(
                    f"The model is judged with the data that it was last fitted to: what was "
                    f"put in {', '.join(changed)} afterwards is taken to be for a prediction."
                )
            outcome.notes += _idle_data(model)
        return outcome

    def _account_for_no_claim(self) -> None:
        """Say why there is no claim, if the file looks as if it makes one."""
        written = [(p, n) for p, tree in self.trees.items() for n in syntax.claim_lines(tree)]
        if written and not self.failed_claims:
            self.outcome.failures.append(
                f"{self._place(*written[-1])}\nThis claim could not be judged: its line failed "
                "or never ran, or the claim was replaced by None."
            )
        self.outcome.notes += [
            f"`{name}` is not taken for your answer. If it is one, call it `claim`."
            for name, value in self.namespace.items()
            if syntax.CLAIM_NAME.fullmatch(name) and isinstance(value, float)
        ]

    def _run_piece(self, piece: source.Piece) -> None:
        with self._statement(piece.name, 1):
            compile(piece.code, piece.name, "exec")  # finds errors that parsing alone does not
            self.trees[piece.name] = ast.parse(piece.code)
        if piece.name in self.trees:
            for line, target in syntax.claim_targets(self.trees[piece.name]).items():
                self.claim_targets[piece.name, line] = target
            tree = syntax.instrument(ast.parse(piece.code), piece.name)
            exec(compile(tree, piece.name, "exec"), self.namespace)

    @contextmanager
    def _statement(self, piece: str, line: int, inside_with: bool = False) -> Iterator[None]:
        """Run one statement, and decide whether the file goes on if it fails."""
        self.progress.at(self._place(piece, line))
        target = self.claim_targets.get((piece, line))
        try:
            yield
        except _GiveUp:
            raise
        except SystemExit as stop:
            if stop.code:
                self._record(stop)
                raise _GiveUp from None
            raise
        except BaseException as error:
            if inside_with and pm.Model.get_context(error_if_none=False) is None:
                raise  # the user's own context manager may be expecting it
            self._record(error)
            if not self._finished_models():
                raise _GiveUp from None
            if target and (text := self._describe(error)) in self.outcome.errors:
                self.failed_claims[target] = text
                if target == "claim":
                    self.claim_log.withdraw()
        else:
            for failed in [each for each in self.failed_claims if target in (each, "claim")]:
                del self.failed_claims[failed]
        self.claim_log.note_top_level()

    def _record(self, error: BaseException) -> None:
        """Note the error, and set aside each model that it has left unfinished."""
        interrupted = {model for cause, model in self.model_log.interrupted if cause is error}
        if (current := pm.Model.get_context(error_if_none=False)) is not None:
            interrupted.add(current.root)
        if isinstance(error, CountChanged) and not interrupted:  # from model.set_data
            interrupted = set(self._finished_models().values())
        broken = {model for model in interrupted if not self._was_complete(model, error)}
        self.unfinished |= broken
        is_fatal = broken or not self._finished_models()
        (self.outcome.failures if is_fatal else self.outcome.errors).append(self._describe(error))

    def _was_complete(self, model: pm.Model, error: BaseException) -> bool:
        """Return whether the model had its data, and nothing in its block was left to add."""
        rest = [
            statement
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename in self.trees and frame.lineno
            for statement in syntax.rest_of_block(self.trees[frame.filename], frame.lineno)
        ]
        if isinstance(error, CountChanged) or not rest or any(map(syntax.adds_variable, rest)):
            return False
        return bool(model.observed_RVs or model.potentials)

    def _finished_models(self) -> dict[str, pm.Model]:
        models = self.model_log.models(self.namespace)
        return {name: model for name, model in models.items() if model not in self.unfinished}

    def _describe(self, error: BaseException) -> str:
        """Describe the error by the lines of the user's own files that led to it."""
        places = [
            (each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)
        ]
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
            message = f"{type(error).__name__}: {error.msg}"
        elif isinstance(error, CountChanged):
            message = f"{error}."
        own = [self._place(file, n) for file, n in places if n and Path(file).parent == self.folder]
        return "\n".join([*(own[-MOST_LINES:] or [f"{self.path}:"]), message])

    def _place(self, file: str, line: int) -> str:
        text = linecache.getline(file, line).strip()
        return f"{self.path.parent / Path(file).name}, line {line}: {text}"
