"""``new``: a factory's example, written out as a student would write it."""

import argparse
import json
import shlex

from gallery.cli import factories
from gallery.cli.errors import BadInput

INTRODUCTION = """\
{title}

Put in your own data, priors and model. Then run this file, or `bayes-gallery check` it."""
CHECK = """\
# Your answer. To have it checked, replace None by a dict that gives a SciPy distribution
# for each variable's name, in the form {"name": scipy.stats.norm(mean, sd)}.
# That needs the line `import scipy.stats` above it.
claim = None

if __name__ == "__main__":
    print(cf.compare(model, claim=claim))"""


def new_command(options: argparse.Namespace) -> int:
    """Write the script or notebook, unless the file exists."""
    factory, path = factories.find(options.name), options.file
    writers = {".py": _script, ".ipynb": _notebook}
    if path.suffix.lower() not in writers:
        raise BadInput(f"{path} must end in .py or .ipynb")
    example = factory.example()
    cells = {
        "imports": "\n".join([*example.imports, "", "import closedform as cf"]),
        "definitions": example.definitions,
        "data": example.data,
        "model": f"# The model\n{example.model}",
        "check": CHECK,
    }
    introduction = INTRODUCTION.format(title=example.title)
    text = writers[path.suffix.lower()](introduction, {k: v for k, v in cells.items() if v})
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise BadInput(f"{path} exists already, and is left as it is: pick another name") from None
    print(f"Wrote {path}. Edit it, then: bayes-gallery check {shlex.quote(str(path))}")
    return 0


def _script(introduction: str, cells: dict[str, str]) -> str:
    return "\n\n".join([f'"""{introduction}\n"""', *cells.values()]) + "\n"


def _notebook(introduction: str, cells: dict[str, str]) -> str:
    code: dict = {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": []}
    notebook = {
        "cells": [
            {"id": "about", "cell_type": "markdown", "metadata": {}, "source": introduction},
            *({"id": name, **code, "source": source} for name, source in cells.items()),
        ],
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(notebook, indent=1) + "\n"
