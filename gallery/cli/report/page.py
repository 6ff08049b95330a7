"""One self-contained HTML page to hand in."""

import argparse
import os
import platform
import re
import shlex
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from gallery.cli.report.result import Result

PACKAGES = ("bayes-gallery", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")


def render(results: list[Result], tally: str, options: argparse.Namespace) -> str:
    """Return the page. The template escapes every text, so names in the data stay text."""
    shorten = _path_shortener(results, options)

    def finalize(value: Any) -> Any:
        is_plain_text = type(value) is str and not value.startswith("data:image/")
        return shorten(value) if is_plain_text else value

    source = Path(__file__).with_name("report.html").read_text("utf-8")
    template = jinja2.Template(
        source, autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=finalize
    )
    has_seed = any(word.partition("=")[0] == "--seed" for word in options.words)
    seed = [] if has_seed else ["--seed", str(options.seed)]
    return template.render(
        results=results,
        tally=tally,
        command=shlex.join(["bayes-gallery", *map(shorten, options.words), *seed]),
        versions={"Python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    )


def _path_shortener(results: list[Result], options: argparse.Namespace) -> Callable[[str], str]:
    """Return a function that takes the user's folders out of a text: the page goes to others.

    Several files keep as much of their paths as tells them apart.
    """
    files = [result.file for result in results if result.file]
    values = [each for value in vars(options).values() for each in _as_list(value)]
    short = {str(path): path.absolute().name for path in values if isinstance(path, Path)}
    folders = {file.absolute().parent for file in files}
    if len({folder.anchor for folder in folders}) == 1:  # on Windows, on one drive
        common = os.path.commonpath(folders)
        short |= {str(file): str(file.absolute().relative_to(common)) for file in files}
    # An error in the user's code may name any other file in these folders.
    for folder in [*(file.parent for file in files), *(f.resolve() for f in folders), Path.home()]:
        if folder.name:
            short[f"{folder}{os.sep}"] = ""
    paths = sorted((path for path in short if os.sep in path), key=len, reverse=True)
    if not paths:
        return str
    pattern = re.compile(rf"(?<![\w.{re.escape(os.sep)}])({'|'.join(map(re.escape, paths))})")
    return lambda text: pattern.sub(lambda found: short[found[0]], text)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
