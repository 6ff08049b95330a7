"""The worked steps of a solution, as a tutor would write them."""

import re

from closedform.engine.notation import Step, TextTable


class Explanation:
    """The worked steps. They print as text, and Jupyter shows them as Markdown with LaTeX."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps

    def __repr__(self) -> str:
        return "\n".join(map(_text, self.steps))

    def __contains__(self, words: str) -> bool:
        return words in repr(self)

    def _repr_markdown_(self) -> str:
        return "\n\n".join(map(_markdown, self.steps))


def _text(step: Step) -> str:
    if isinstance(step, TextTable):
        widths = [max(map(len, column)) for column in zip(step.header, *step.rows, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths)) for row in (step.header, *step.rows))
        return "\n".join(f"    {line}".rstrip() for line in lines)
    return step if isinstance(step, str) else f"    {step.text}"


def _markdown(step: Step) -> str:
    if isinstance(step, TextTable):
        rows = [list(map(_escaped, row)) for row in (step.header, *step.rows)]
        rows.insert(1, ["--:"] * len(step.header))
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return _escaped(step.strip()) if isinstance(step, str) else f"$${step.latex}$$"


def _escaped(words: str) -> str:
    """Keep users' names as text: neither Markdown, nor HTML, nor the start of a formula."""
    return re.sub(r"[\\`*_\[\]<>|#&]", lambda x: f"&#{ord(x[0])};", words).replace("$", "\\$")
