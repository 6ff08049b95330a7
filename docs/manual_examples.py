"""A Sphinx extension that runs the Python blocks of each manual page, and warns if one fails."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script(page: str) -> str:
    """The page's Python blocks, each on the lines that it has in the page."""
    code = ""
    for block in BLOCK.finditer(page):
        code += "\n" * (page.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


def run(page: Path) -> subprocess.CompletedProcess[str]:
    """Run a page as a reader would: in a new process, in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{page.stem}-page.py")
        path.write_text(script(page.read_text(encoding="utf-8")), encoding="utf-8")
        return subprocess.run(
            [sys.executable, "-X", "utf8", path],
            cwd=folder,
            env=os.environ | {"MPLBACKEND": "Agg"},
            capture_output=True,
            encoding="utf-8",
        )


def check_page(app: Any, name: str, source: list[str]) -> None:
    """Run a page that Sphinx is reading, and warn if its examples fail."""
    from sphinx.util import logging

    page = Path(app.env.doc2path(name))
    if page.suffix == ".md" and script(source[0]) and (result := run(page)).returncode:
        logging.getLogger(__name__).warning("an example fails:\n%s", result.stderr, location=name)


def pages_with_examples(app: Any, environment: Any, *changes: set[str]) -> list[str]:
    """Have these read again in every build: the library may have changed under them."""
    pages = Path(app.srcdir).glob("*.md")
    return [page.stem for page in pages if script(page.read_text(encoding="utf-8"))]


def setup(app: Any) -> dict[str, bool]:
    """Register the extension with Sphinx."""
    app.connect("source-read", check_page)
    app.connect("env-get-outdated", pages_with_examples)
    return {"parallel_read_safe": True}
