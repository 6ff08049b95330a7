"""A Sphinx extension for the lessons: what they `display` as HTML, and their thumbnails.

Sphinx-Gallery keeps only what a cell prints. So here `display` prints its HTML on one marked line,
which keeps its place among the other lines, and the page's output is later cut at the marks.
"""

import json
from itertools import groupby
from typing import Any

import IPython.display
from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from gallery.catalogue import lessons

MARK = "<displayed>"


def display(*shown: Any) -> None:
    """Print each object's HTML on a marked line, or else its text."""
    for each in shown:
        write = getattr(each, "_repr_html_", None) or getattr(each, "to_html", None)
        print(MARK + json.dumps(write()) if write else each)


def cut_at_marks(app: Any, page: nodes.document) -> None:
    """Turn each marked line of a cell's output back into HTML."""
    for block in list(page.findall(nodes.literal_block)):
        if MARK not in block.astext():
            continue
        pieces: list[nodes.Node] = []
        for is_html, lines in groupby(block.astext().splitlines(), lambda x: x.startswith(MARK)):
            if is_html:
                for line in lines:
                    html = f'<div class="displayed">{json.loads(line.removeprefix(MARK))}</div>'
                    pieces.append(nodes.raw("", html, format="html"))
            elif text := "\n".join(lines).strip("\n"):
                pieces.append(nodes.literal_block(text, text, **block.attributes))
        block.parent.replace(block, pieces)


class Thumbnails(SphinxDirective):
    """A thumbnail of every lesson, in course order."""

    def run(self) -> list[nodes.Node]:
        """Return the cards, which site.css lays out as a grid."""
        cards = []
        for lesson in lessons():
            folder, stem = f"/lessons/{lesson.path.parent.name}", lesson.path.stem
            cards.append(
                f"```{{container}} lesson-card\n"
                f"![]({folder}/images/thumb/sphx_glr_{stem}_thumb.png)\n"
                f"{{doc}}`{folder}/{stem}`\n```\n"
            )
        text = "\n".join(cards)
        return [nodes.container("", *self.parse_text_to_nodes(text), classes=["lesson-cards"])]


def setup(app: Any) -> dict[str, bool]:
    """Register the extension with Sphinx."""
    IPython.display.display = display
    app.connect("doctree-read", cut_at_marks)
    app.add_directive("lesson-thumbnails", Thumbnails)
    return {"parallel_read_safe": True}
