"""What became of one model, as plain data that can pass from one process to another."""

from dataclasses import dataclass, field
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from gallery.cli.errors import NOT_CHECKED

if TYPE_CHECKING:
    from gallery.cli.ranking import Ranking
    from gallery.cli.report.display import ExactAnswer, SummaryTable

# What a verdict on a claim says about the user's answer.
ANSWERS = {"agree": "right", "disagree": "wrong", "inconclusive": "undecided"}
# What each verdict means for a model that came with no answer.
WITHOUT_ANSWER = {
    "agree": "the sampler agrees",
    "disagree": "the sampler disagrees",
    "inconclusive": "the sampler's chains are unhealthy",
    "unchecked": "the model was only sampled",
    None: "the model was solved exactly",
}
# What each entry of `Result.differs` means, in a summary.
DIFFERENCES = {
    "prior": "the prior differs",
    "data": "the data or likelihood differ",
    "model": "the model differs",
    "algebra": "the algebra is wrong",
    "no answer": "an answer is missing",
}
# An error is cut to this many characters in a summary. Its whole text stands with the file.
LONGEST_REMARK = 80


@dataclass
class Result:
    """All that the terminal, the JSON, the report and the grades say of one model.

    Attributes
    ----------
    verdict : str or None
        The library's verdict, or the mark against a solution. It is "error" for a mistake of the
        user's, "not checked" for a bug of ours, and None where nothing was compared.
    answer : str or None
        Under ``check``, whether the file's claim is "right", "wrong" or "undecided" for its own
        model, or "none" if it makes no claim.
    differs : list of str or None
        What differs from the solution; None if there is no solution.
    conclusions : list of str
        What the factory says of the answer in words.
    ranking : Ranking or None
        How several numbers of components compare, if they were tried.
    errors : list of str
        The errors in the file that did not keep this model from being judged.
    exact, table, comparison
        The exact answer, the table of the posterior, and the library's text of any comparison.
    is_announced : bool
        Whether the model and its exact answer have been printed already.
    record, page, draws
        The further parts that ``--json``, ``--report`` and ``--save`` need.
    """

    name: str | None
    file: Path | None
    verdict: str | None = None
    reason: str | None = None
    answer: str | None = None
    differs: list[str] | None = None
    predictive_warning: str | None = None
    seed: int | None = None
    notation: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    conclusions: list[str] = field(default_factory=list)
    ranking: "Ranking | None" = None
    errors: list[str] = field(default_factory=list)
    exact: "ExactAnswer | None" = None
    table: "SummaryTable | None" = None
    comparison: str | None = None
    sampled: bool = False
    is_announced: bool = False
    record: dict[str, Any] = field(default_factory=dict)
    page: dict[str, Any] = field(default_factory=dict)
    draws: Any = None

    @property
    def title(self) -> str:
        """The file and the model's name."""
        return ": ".join(str(part) for part in (self.file, self.name) if part)

    @property
    def error(self) -> str | None:
        """Why there is no verdict on the model, or None if nothing went wrong."""
        return self.reason if self.verdict in ("error", NOT_CHECKED) else None

    @property
    def lacks_answer(self) -> bool:
        """Whether the verdict is about the sampler alone, where a reader may expect a mark."""
        return self.answer == "none" and self.differs is None

    @property
    def outcome(self) -> str:
        """The word for a summary. It is "agree" only where the user's own work is right."""
        return "no answer" if self.lacks_answer else self.verdict or "solved"

    @property
    def remark(self) -> str:
        """A few words that explain the outcome in a summary."""
        if self.verdict == NOT_CHECKED:
            words = "a bug in bayes-gallery, not a mistake in the file"
        elif self.error:
            words = shorten(self.error.splitlines()[-1], LONGEST_REMARK, placeholder=" ...")
        elif self.lacks_answer:
            words = f"no answer given; {WITHOUT_ANSWER[self.verdict]}"
        elif self.differs is None:
            words = f"your answer is {self.answer}"
        elif self.verdict == "agree":
            words = "the model is right" if self.answer == "none" else "your answer is right"
        else:
            words = "; ".join(map(DIFFERENCES.__getitem__, self.differs)) or "to be marked by hand"
        asides = {
            "the file also has an error": self.errors and not self.error,
            "the model does not suit the data": self.predictive_warning,
        }
        return "; ".join([words, *(text for text, applies in asides.items() if applies)])
