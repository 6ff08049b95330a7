"""``new``: a factory's source as the start of a user's own file."""

import argparse
import ast
import json
import shlex

from gallery.cli import factories
from gallery.cli.errors import BadInput

INTRODUCTION = """\
Started from the {name} model of bayes-gallery.

Edit the model, or give it your data at the end. Then run this file, or `bayes-gallery check` it."""
USE = """\
# Your data and priors go here. With none, this is the lesson's example.
model = {function}()

# To have your pen-and-paper answer checked, give it by variable name as SciPy distributions,
# in the form {{"p": scipy.stats.beta(5, 9)}}, and import scipy.stats.
claim = None

if __name__ == "__main__":
    print(cf.compare(model, claim=claim))"""


def new_command(options: argparse.Namespace) -> int:
    """Write the script or notebook, unless the file exists."""
    factory, path = factories.find(options.name), options.file
    writers = {".py": _script, ".ipynb": _notebook}
    if path.suffix.lower() not in writers:
        raise BadInput(f"{path} must end in .py or .ipynb")
    tree = ast.parse(factory.source)
    start = tree.body[0].end_lineno if ast.get_docstring(tree) else 0
    source = "\n".join(factory.source.splitlines()[start:]).strip()
    parts = (
        INTRODUCTION.format(name=factory.name),
        _with_library(source),
        USE.format(function=factory.definition.name),
    )
    text = writers[path.suffix.lower()](*parts)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise BadInput(f"{path} exists already, and is left as it is: pick another name") from None
    print(f"Wrote {path}. Edit it, then: bayes-gallery check {shlex.quote(str(path))}")
    return 0


def _with_library(source: str) -> str:
    """Add the import of closedform before the factory's last import."""
    imports = [n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
    lines = source.splitlines()
    lines.insert(imports[-1].lineno - 1, "import closedform as cf")
    return "\n".join(lines)


def _script(introduction: str, source: str, use: str) -> str:
    return f'"""{introduction}\n"""\n\n{source}\n\n\n{use}\n'


def _notebook(introduction: str, source: str, use: str) -> str:
    code: dict = {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": []}
    notebook = {
        "cells": [
            {"id": "about", "cell_type": "markdown", "metadata": {}, "source": introduction},
            {"id": "model", **code, "source": source},
            {"id": "use", **code, "source": use},
        ],
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(notebook, indent=1) + "\n"
