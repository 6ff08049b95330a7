"""The lessons in course order, read without running or importing any of them."""

import ast
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent

# Folder: (the lecture's title, its lessons in teaching order).
COURSE = {
    "probability": (
        "Lecture 1: probability and information",
        (
            "counting",
            "two-jars",
            "monty-hall",
            "independence",
            "naive-bayes",
            "probability-spaces",
            "entropy",
            "channel-capacity",
            "hamming-code",
        ),
    ),
    "estimation": ("Lecture 2: estimation", ("coin-choice", "model-evidence")),
    "distributions": (
        "Lecture 3: distributions",
        (
            "central-limit",
            "gaussian-mean",
            "multivariate-gaussian",
            "gaussian-process",
            "gaussian-mixture",
            "beta-binomial",
            "dirichlet-multinomial",
            "poisson-rate",
            "poisson-process",
        ),
    ),
    "beyond": (
        "Beyond the lectures",
        (
            "ab-test",
            "experiment-design",
            "linear-regression",
            "logistic-regression",
            "poisson-regression",
            "change-point",
            "hidden-markov",
            "eight-schools",
            "hierarchical-binomial",
            "when-mcmc-fails",
        ),
    ),
}


@dataclass(frozen=True)
class Lesson:
    """One runnable script.

    Attributes
    ----------
    name : str
        What the command calls it, such as ``beta-binomial``.
    lecture : str
        The title of its lecture.
    path : Path
        The script.
    """

    name: str
    lecture: str
    path: Path

    @property
    def title(self) -> str:
        """The heading of the script's docstring."""
        docstring = ast.get_docstring(ast.parse(self.path.read_bytes())) or ""
        return docstring.partition("\n")[0]


def lessons() -> list[Lesson]:
    """Return every lesson, in course order."""
    return [
        Lesson(name, lecture, ROOT / folder / f"{name.replace('-', '_')}.py")
        for folder, (lecture, names) in COURSE.items()
        for name in names
    ]
