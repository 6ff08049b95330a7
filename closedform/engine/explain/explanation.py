"""The worked steps of a solution, as a tutor would write them."""

import html
import re
from xml.etree import ElementTree

from latex2mathml.converter import convert_to_element

from closedform.engine.notation import Step, TextTable


class Explanation:
    """The worked steps. They print as text, and Jupyter shows them as Markdown with LaTeX."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps

    def __repr__(self) -> str:
        return "\n".join(map(_text, self.steps))

    def __contains__(self, words: str) -> bool:
        return words in repr(self)

    def to_html(self) -> str:
        """Return the steps as HTML, with formulas in MathML, which a browser typesets unaided."""
        steps = "\n".join(map(_html, self.steps))
        # The classes keep MathJax from reading a name between dollar signs as a formula.
        return f'<div class="steps tex2jax_ignore mathjax_ignore">{steps}</div>'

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
    if isinstance(step, str):
        return _escaped(step.strip())
    return f"$${_with_powers_of_ten(step.latex)}$$"


def _html(step: Step) -> str:
    if isinstance(step, TextTable):
        header = "".join(f"<th>{html.escape(cell)}</th>" for cell in step.header)
        rows = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in step.rows)
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    if isinstance(step, str):
        return f"<p>{html.escape(step.strip())}</p>"
    formula = convert_to_element(_with_powers_of_ten(step.latex), display="block")
    # The library's own writer undoes all escaping, to keep the entities that it puts in the text.
    for element in formula.iter():
        element.text = element.text and html.unescape(element.text)
        if element.text == "~":  # it writes "is distributed as" like a letter, with no space around
            element.tag, element.text = "mo", "\N{TILDE OPERATOR}"
    return ElementTree.tostring(formula, encoding="unicode")


def _with_powers_of_ten(latex: str) -> str:
    """Rewrite numbers such as 1e-05, which would be typeset as a subtraction."""
    return re.sub(
        r"(?<![\w.])(\d+(?:\.\d+)?)e([+-]\d+)",
        lambda found: rf"{{{found[1]} \times 10^{{{int(found[2])}}}}}",
        latex,
    )


def _escaped(words: str) -> str:
    """Keep users' names as text: neither Markdown, nor HTML, nor the start of a formula."""
    return re.sub(r"[\\`*_\[\]<>|#&]", lambda x: f"&#{ord(x[0])};", words).replace("$", "\\$")
