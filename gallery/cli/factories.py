"""The factories in ``models``, read from their source so that help needs no PyMC."""

import ast
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gallery.cli.errors import choose

# Found by its place beside this package: by name, a user's own models.py might be found instead.
FOLDER = Path(__file__).parents[2] / "models"


@dataclass(frozen=True)
class Parameter:
    """One parameter of a factory; `default` is its source text, or None if it has none."""

    name: str
    is_data: bool
    default: str | None
    help: str

    @property
    def option(self) -> str:
        """The parameter as an option, such as ``--prior-mean``."""
        return "--" + self.name.replace("_", "-")

    @property
    def takes_gaps(self) -> bool:
        """Whether the factory handles missing values itself."""
        return "may be missing" in self.help


@dataclass(frozen=True)
class Factory:
    """A function in ``models`` that has the name of its file."""

    source: str
    definition: ast.FunctionDef

    @property
    def name(self) -> str:
        """What the command calls it, such as ``beta-binomial``."""
        return self.definition.name.replace("_", "-")

    @property
    def description(self) -> str:
        """The docstring down to its first section."""
        return re.split(r"\n\w+\n-{3,}\n", ast.get_docstring(self.definition) or "")[0].strip()

    @property
    def summary(self) -> str:
        """The docstring's first line."""
        return self.description.partition("\n")[0]

    @property
    def parameters(self) -> list[Parameter]:
        """The data (positional) parameters, then the settings (keyword-only)."""
        signature, helps = self.definition.args, self._helps()
        required = [None] * (len(signature.args) - len(signature.defaults))
        defaults = [*required, *signature.defaults, *signature.kw_defaults]
        return [
            Parameter(
                argument.arg,
                argument in signature.args,
                ast.unparse(default) if default else None,
                helps.get(argument.arg, ""),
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

    def _helps(self) -> dict[str, str]:
        """Return the text under each name in the docstring's Parameters section."""
        docstring = ast.get_docstring(self.definition) or ""
        section = re.split(r"\n\w+\n-{3,}\n", docstring.partition("\nParameters\n")[2])[0]
        entries = re.findall(r"^(\w+(?:, \w+)*)(?: :.*)?\n((?: +.*\n?)+)", section, re.MULTILINE)
        return {
            name: " ".join(text.replace("`", "").split())
            for names, text in entries
            for name in names.split(", ")
        }


def factories(*, with_data: bool = False) -> dict[str, Factory]:
    """Return every factory by name, or only those that take data."""
    sources = {path.stem: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.py"))}
    found = [
        Factory(source, node)
        for stem, source in sources.items()
        for node in ast.parse(source).body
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
