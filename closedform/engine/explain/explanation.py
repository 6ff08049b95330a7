"""The worked steps of a solution, as a tutor would write them."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from closedform.engine.marginals.base import number

if TYPE_CHECKING:
    from closedform.engine.posterior import Posterior

_MAX_STEPS = 60


@dataclass
class Formula:
    text: str
    latex: str


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]


type Step = str | Formula | Table


class Explanation:
    """Prints as text; Jupyter shows it as Markdown with LaTeX."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps

    def __repr__(self) -> str:
        return "\n".join(map(_text, self.steps))

    def __contains__(self, words: str) -> bool:
        return words in repr(self)

    def _repr_markdown_(self) -> str:
        return "\n\n".join(map(_markdown, self.steps))


def _text(step: Step) -> str:
    if isinstance(step, Table):
        widths = [max(map(len, column)) for column in zip(step.header, *step.rows, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths)) for row in (step.header, *step.rows))
        return "\n".join(f"    {line}".rstrip() for line in lines)
    return step if isinstance(step, str) else f"    {step.text}"


def _markdown(step: Step) -> str:
    if isinstance(step, Table):
        rows = [list(map(_escaped, row)) for row in (step.header, *step.rows)]
        rows.insert(1, ["--:"] * len(step.header))
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return _escaped(step.strip()) if isinstance(step, str) else f"$${step.latex}$$"


def _escaped(words: str) -> str:
    """Users' names stay text: neither Markdown, nor HTML, nor the start of a formula."""
    return re.sub(r"[\\`*_\[\]<>|#&]", lambda x: f"&#{ord(x[0])};", words).replace("$", "\\$")


def symbol(name: str) -> str:
    """A variable's name in LaTeX."""
    if re.fullmatch("[A-Za-z]", name):
        return name
    return r"\mathrm{" + re.sub(r"[^\w]", ".", name).replace("_", r"\_") + "}"


def fraction(value: float, largest: int = 1000) -> Fraction | None:
    """The simple fraction that this number is, if it is one."""
    guess = Fraction(value).limit_denominator(largest) if np.isfinite(value) else None
    if guess is None or abs(guess.numerator) > 100 * largest:
        return None
    return guess if abs(guess - value) <= 1e-13 * abs(value) else None


def explain(posterior: "Posterior") -> Explanation:
    from closedform.engine.explain.steps import steps_for

    steps: list[Step] = []
    parts = [part for part in posterior.solved.parts if part.unknowns]
    if len(parts) > 1:
        steps.append(f"The model falls into {len(parts)} independent parts.")
    for done, part in enumerate(parts):
        if len(steps) > _MAX_STEPS:
            steps.append(f"The other {len(parts) - done} parts are solved likewise.")
            break
        steps += steps_for(part, posterior)
    for name, site in list(posterior.solved.predictions.items())[:_MAX_STEPS]:
        if site.parents:
            parents = ", ".join(sorted(site.parents))
            steps.append(
                f"No data depend on {name}: average its {site.family.name} over {parents}."
            )
        else:
            steps.append(f"No data depend on {name}, so it keeps its prior: {posterior[name]}.")
    if posterior.log_evidence is None:
        steps.append("A prior is improper, so the evidence is not defined.")
    elif any(not site.free for site in posterior.solved.description.sites.values()):
        log = number(posterior.log_evidence)
        steps += [
            "The evidence:",
            Formula(f"log P(data) = {log}", rf"\log P(\text{{data}}) = {log}"),
        ]
    return Explanation(steps)
