"""The factories in ``models``, read from their source so that help needs no PyMC."""

import ast
import importlib
import importlib.util
import sys
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import docstring_parser

from gallery.cli.errors import BadInput, choose

# Found by its place beside this package: by name, a user's own models.py might be found instead.
FOLDER = Path(__file__).parents[2] / "models"
# The annotations of ``models.columns``, and the kind of column that each asks the reader for.
KINDS = {"Labels": "labels", "Outcomes": "outcomes", "Times": "times", "Predictors": "predictors"}


@dataclass(frozen=True)
class Parameter:
    """One parameter of a factory.

    `default` is its source text, or None if it has none. `types` are the names in its annotation.
    """

    name: str
    is_data: bool
    default: str | None
    help: str
    types: frozenset[str]

    @property
    def option(self) -> str:
        """The parameter as an option, such as ``--prior-mean``."""
        return "--" + self.name.replace("_", "-")

    @property
    def is_flag(self) -> bool:
        """Whether the option is on or off, and takes no value."""
        return "bool" in self.types or self.default in ("True", "False")

    @property
    def kind(self) -> str:
        """What a column is converted to: numbers, labels, outcomes, times or predictors."""
        return next((kind for name, kind in KINDS.items() if name in self.types), "numbers")

    @property
    def takes_gaps(self) -> bool:
        """Whether the factory handles missing values itself."""
        return "WithGaps" in self.types


@dataclass(frozen=True)
class Example:
    """A factory's example as pieces of source text, which in this order make a script."""

    title: str
    imports: list[str]
    definitions: str
    data: str
    model: str


@dataclass(frozen=True)
class Factory:
    """A function in ``models`` that has the name of its file."""

    source: str
    module: ast.Module
    definition: ast.FunctionDef

    @property
    def name(self) -> str:
        """What the command calls it, such as ``beta-binomial``."""
        return self.definition.name.replace("_", "-")

    @cached_property
    def _docstring(self) -> docstring_parser.Docstring:
        text = ast.get_docstring(self.definition) or ""
        return docstring_parser.parse(text, docstring_parser.DocstringStyle.NUMPYDOC)

    @property
    def summary(self) -> str:
        """The docstring's first line."""
        return self._docstring.short_description or ""

    @property
    def description(self) -> str:
        """The docstring down to its first section."""
        return f"{self.summary}\n\n{self._docstring.long_description or ''}".strip()

    @property
    def parameters(self) -> list[Parameter]:
        """The data (positional) parameters, then the settings (keyword-only)."""
        helps = {
            name: " ".join((entry.description or "").replace("`", "").split())
            for entry in self._docstring.params
            for name in entry.arg_name.split(", ")
        }
        signature = self.definition.args
        required = [None] * (len(signature.args) - len(signature.defaults))
        defaults = [*required, *signature.defaults, *signature.kw_defaults]
        return [
            Parameter(
                argument.arg,
                argument in signature.args,
                ast.unparse(default) if default else None,
                helps.get(argument.arg, ""),
                frozenset(_names_in([argument])),
            )
            for argument, default in zip(
                signature.args + signature.kwonlyargs, defaults, strict=True
            )
        ]

    def load(self) -> Callable[..., Any]:
        """Import the function, and with it PyMC."""
        import_package()
        module = importlib.import_module(f"models.{self.definition.name}")
        return getattr(module, self.definition.name)

    def example(self) -> Example:
        """Return the file's ``example`` and the model that it calls, with all that they need.

        ``example`` must end by passing its variables to that function under their own names.
        """
        data, model = self._example_functions()
        # Each is taken without its docstring and its return statement.
        statements = [*data.body[1:-1], *model.body[1:-1]]
        local_imports = [node for node in statements if isinstance(node, ast.ImportFrom)]
        needed: list[ast.stmt] = []
        while more := [
            node
            for node in self.module.body
            if node not in needed and _defined_by(node) & _names_in([*statements, *needed])
        ]:
            needed += more
        imports, definitions = [], []
        for node in [*sorted(needed, key=lambda node: node.lineno), *local_imports]:
            if isinstance(node, ast.Import | ast.ImportFrom):
                imports.append(ast.unparse(node))
            else:
                definitions.append(self._with_comment(node))
        data_text, model_text = (
            self._lines((node.body[0].end_lineno or 0) + 1, node.body[-1].lineno - 1)
            for node in (data, model)
        )
        for node in local_imports:
            data_text = data_text.replace(ast.unparse(node) + "\n\n", "")
        title = ast.get_docstring(self.module) or self.summary
        return Example(title, imports, "\n".join(definitions), data_text, model_text)

    def _example_functions(self) -> tuple[ast.FunctionDef, ast.FunctionDef]:
        """Return the file's ``example``, and the function whose model it returns."""
        example = self._function("example")
        call = next(node for node in ast.walk(example.body[-1]) if isinstance(node, ast.Call))
        return example, self._function(ast.unparse(call.func))

    def _function(self, name: str) -> ast.FunctionDef:
        for node in self.module.body:
            if isinstance(node, ast.FunctionDef) and node.name == name:
                return node
        raise BadInput(f"models/{self.definition.name}.py has no function called {name}")

    def _lines(self, first: int, last: int | None) -> str:
        """Return the source from one line to another, counted from 1, without its indentation."""
        return textwrap.dedent("\n".join(self.source.splitlines()[first - 1 : last]))

    def _with_comment(self, node: ast.stmt) -> str:
        """Return a statement's source with the comment above it, and space around a function."""
        first = node.lineno
        while self._lines(first - 1, first - 1).startswith("#"):
            first -= 1
        text = self._lines(first, node.end_lineno)
        return f"\n{text}\n" if isinstance(node, ast.FunctionDef) else text


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _defined_by(node: ast.stmt) -> set[str]:
    """Return the names that a statement at the top of a file defines."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name for alias in node.names}
    if isinstance(node, ast.Assign):
        return _names_in(node.targets)
    return {node.name} if isinstance(node, ast.FunctionDef) else set()


def factories(*, with_data: bool = False) -> dict[str, Factory]:
    """Return every factory by name, or only those that take data."""
    sources = {path.stem: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.py"))}
    modules = {stem: ast.parse(source) for stem, source in sources.items()}
    found = [
        Factory(sources[stem], module, node)
        for stem, module in modules.items()
        for node in module.body
        if isinstance(node, ast.FunctionDef) and node.name == stem
    ]
    return {each.name: each for each in found if each.definition.args.args or not with_data}


def find(name: str, *, with_data: bool = False) -> Factory:
    """Return the factory of that name, or say which there are."""
    known = factories(with_data=with_data)
    return known[choose(name, known, "model that takes data" if with_data else "model")]


def import_package() -> None:
    """Make ``models`` mean this package's, whatever comes first on the import path."""
    if "models" not in sys.modules:
        spec = importlib.util.spec_from_file_location("models", FOLDER / "__init__.py")
        assert spec and spec.loader
        sys.modules["models"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["models"])
