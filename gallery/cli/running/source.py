"""The code of a script or a notebook, as pieces to run in turn."""

import linecache
import re
import runpy
import shlex
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from gallery.cli.errors import BadInput

# These magics only time or silence the Python that follows them, so that Python must still run.
WRAPPING_MAGIC = re.compile(r"\A\s*%%(time|capture)\b.*|^(?P<indent>[ \t]*)%time +", re.MULTILINE)


@dataclass(frozen=True)
class Piece:
    """A whole script or one cell of a notebook, with the name that tracebacks give it."""

    name: str
    code: str


def is_notebook(path: Path) -> bool:
    """Return whether the file is named as a Jupyter notebook."""
    return path.suffix.lower() == ".ipynb"


def read_pieces(path: Path) -> list[Piece]:
    """Return the file's code. Raises `BadInput` if it cannot be read."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if is_notebook(path):
        return _cells(path, content)
    try:
        return [Piece(str(path.resolve()), decode_source(content))]
    except (SyntaxError, UnicodeError):
        raise BadInput(f"{path} is not text in UTF-8, so Python cannot read it") from None


def _cells(path: Path, content: bytes) -> list[Piece]:
    """Return a notebook's code cells, turned into plain Python by IPython's own transformer."""
    import nbformat
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        cells = nbformat.reads(content.decode("utf-8-sig"), as_version=4).cells
        sources = {n: cell.source for n, cell in enumerate(cells, 1) if cell.cell_type == "code"}
    except (ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(f"{path} is not a Jupyter notebook: {cause}") from None
    pieces = []
    for number, source in sources.items():
        name = f"{path.resolve()}, cell {number}"
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        unwrapped = WRAPPING_MAGIC.sub(lambda m: m["indent"] or "\n" * m[0].count("\n"), source)
        # The transformer drops blank lines at the start, which would shift the line numbers.
        blank_lines = unwrapped.removesuffix(unwrapped.lstrip()).count("\n")
        code = "\n" * blank_lines + TransformerManager().transform_cell(unwrapped)
        pieces.append(Piece(name, code))
    return pieces


def notebook_names(namespace: dict[str, Any]) -> dict[str, Any]:
    """Return the names that Jupyter gives every notebook, for one that runs in `namespace`."""
    from IPython.display import display

    shell = _SilentShell(namespace)
    return {"display": display, "get_ipython": lambda: shell}


class _SilentShell:
    """Stands in for IPython: ``%run`` runs a script, and other magics and commands do nothing."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace

    def run_line_magic(self, magic: str, line: str) -> None:
        if magic == "run":
            script = next(word for word in shlex.split(line) if not word.startswith("-"))
            self.namespace.update(runpy.run_path(script, self.namespace, "__main__"))

    def __getattr__(self, name: str) -> Any:
        return lambda *arguments, **keywords: []
