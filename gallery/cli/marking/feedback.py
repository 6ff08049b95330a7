"""The mark for one of a student's models, with the words that tell the student why."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from gallery.cli.marking.entry import Detail, Entry
from gallery.cli.marking.equivalence import Equivalence, compare_models
from gallery.cli.report.notation import distribution_lines

# The most names, or lines of a model, that one sentence lists.
MOST_LISTED = 4


@dataclass
class Mark:
    """A verdict against the solution, with its reason.

    `differs` lists what is wrong: "prior", "data", "model", "algebra" or "no answer".
    """

    verdict: str
    differs: list[str]
    reason: str


def mark(student: Entry, on_claim: Any, solution: Entry) -> Mark:
    """Mark a model, given the library's judgement of its claim, or None if it has none."""
    equivalence = compare_models(student, solution)
    differs = list(equivalence.differs)
    sentences = [_DIFFERENCES[part](student, solution) for part in differs]
    if equivalence.same:
        sentences.append("Your model has the solution's posterior.")
    elif equivalence.same is None:
        sentences.append(
            f"Your model's unknowns ({_listed(student.unknowns)}) could not be compared with the "
            f"solution's ({_listed(solution.unknowns)}), so it must be marked by hand."
        )
    answer = on_claim.verdict if on_claim else None
    if answer == "disagree":
        differs.append("algebra")
        model = "" if equivalence.same else " for your own model"
        sentences.append(f"The algebra is wrong{model}. {on_claim.reason}")
    elif answer == "agree" and not equivalence.same:
        sentences.append("Your answer is right for your own model.")
    elif on_claim:
        sentences.append(on_claim.reason)
    # Which claims stand for which is certain only between models that are the same.
    if (equivalence.same or not on_claim) and (gaps := _unanswered(student, solution, equivalence)):
        differs.append("no answer")
        sentences += gaps
        if not on_claim:
            sentences.append("An answer goes in a variable called `claim`.")
    is_settled = equivalence.same and answer in (None, "agree")
    verdict = "disagree" if differs else "agree" if is_settled else "inconclusive"
    return Mark(verdict, differs, " ".join(sentences))


def _unanswered(student: Entry, solution: Entry, equivalence: Equivalence) -> list[str]:
    """Return a sentence for each kind of claim that the solution makes and the student does not."""
    wanted: dict[str, list[str]] = {}
    for element, detail in solution.claimed.items():
        given = 0
        for other, power in equivalence.counterparts.get(element, []):
            claimed = student.claimed.get(other, 0)
            if claimed == Detail.MEAN and student.is_yes_or_no(other):
                claimed = Detail.DISTRIBUTION  # its mean is the probability of a 1
            # A variance's distribution gives the precision's, but its mean does not give the mean.
            if power == 1 or claimed != Detail.MEAN:
                given = max(given, claimed)
        if given < detail:
            what = f"the {detail.name.lower()} of " if given else ""
            wanted.setdefault(what, []).append(solution.label(element))
    return [f"No answer is given for {what}{_listed(labels)}." for what, labels in wanted.items()]


def _prior_differs(student: Entry, solution: Entry) -> str:
    own, expected = (distribution_lines(e.model, e.model.free_RVs) for e in (student, solution))
    return f"The prior differs{_contrast(own, expected)}."


def _data_differ(student: Entry, solution: Entry) -> str:
    own, expected = (distribution_lines(e.model, e.model.observed_RVs) for e in (student, solution))
    values, wanted = (_observed(entry) for entry in (student, solution))
    if not values.size:
        return "The data are missing: your model observes nothing."
    if np.array_equal(values, wanted):
        return (
            f"The data are the solution's, but their likelihood differs{_contrast(own, expected)}."
        )
    sentence = f"The data differ{_contrast(own, expected)}."
    is_too_long_to_show = any(re.search(r"\d values\b", line) for line in own + expected)
    if is_too_long_to_show or not _contrast(own, expected):
        sentence += (
            f" You observe {values.size:,} values with the sum {values.sum():.10g}, and the "
            f"solution {wanted.size:,} with the sum {wanted.sum():.10g}."
        )
    return sentence


def _model_differs(student: Entry, solution: Entry) -> str:
    own, expected = (distribution_lines(e.model, e.model.basic_RVs) for e in (student, solution))
    return f"The model does not give the solution's posterior{_contrast(own, expected)}."


_DIFFERENCES = {"prior": _prior_differs, "data": _data_differ, "model": _model_differs}


def _observed(entry: Entry) -> np.ndarray:
    return np.concatenate([[], *map(np.ravel, entry.density.data.values())])


def _contrast(own: list[str], expected: list[str]) -> str:
    """Quote the lines that only one of two models has, to end a sentence."""
    only_own = [line for line in own if line not in expected]
    only_expected = [line for line in expected if line not in own]
    if not only_own or not only_expected:
        return ""
    return f": you have {_listed(only_own, '; ')}; the solution has {_listed(only_expected, '; ')}"


def _listed(items: list[str], separator: str = ", ") -> str:
    more = f" and {len(items) - MOST_LISTED:,} more" if len(items) > MOST_LISTED else ""
    return separator.join(items[:MOST_LISTED]) + more
