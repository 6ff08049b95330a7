"""``check --against``: a class is marked rightly, in any order."""

import csv
from pathlib import Path

import nbformat
import pytest

HEAD = "import arviz as az, numpy as np, pymc as pm\nfrom scipy import stats\n"
RIGHT = "claim = {'p': stats.beta(4, 8)}\n"


def coin(prior="pm.Beta('p', 1, 1)", data="pm.Binomial('heads', 10, p, observed=3)"):
    return f"{HEAD}with pm.Model() as model:\n    p = {prior}\n    {data}\n"


def as_notebook(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells))


FLIPS = "pm.Bernoulli('flips', p, observed=[1, 0, 0, 1, 0, 0, 0, 1, 0, 0])"
FROM_HELPER = "from helper import HEADS\n" + coin(data="pm.Binomial('k', 10, p, observed=HEADS)")
# File: (its text, the verdict, what differs, words of the feedback).
CLASS = {
    "same.py": (coin() + RIGHT, "agree", "", "has the solution's posterior"),
    "respelled.py": (
        coin("pm.Uniform('bias', 0, 1)", f"{FLIPS}; pm.Deterministic('odds', p / (1 - p))")
        + "claims = stats.beta(4, 8)",
        *("agree", "", "bias"),
    ),
    "in_function.py": (coin() + f"def main():\n    {RIGHT}main()", "agree", "", ""),
    "stale_plot.ipynb": (
        as_notebook("%matplotlib inline", coin(), "display(p)\naz.plot_posterior(0)", RIGHT),
        *("agree", "", "cell 3, line 2: az.plot_posterior(0)"),
    ),
    "float32.py": (
        "import pytensor\npytensor.config.floatX = 'float32'\n" + coin() + RIGHT,
        *("agree", "", ""),
    ),
    "ann/hw.py": (FROM_HELPER + RIGHT, "agree", "", ""),
    "bob/hw.py": (FROM_HELPER + "claim = stats.beta(8, 4)", "disagree", "data", "observed: 7"),
    "own_prior.py": (
        coin("pm.Beta('p', 2, 2)") + "claim = {'p': stats.beta(5, 9)}",
        *("disagree", "prior", "you have p ~ Beta(2, 2); the solution has p ~ Beta(1, 1)"),
    ),
    "swapped.py": (coin() + "claim = stats.beta(8, 4)", "disagree", "algebra", "swapped"),
    "silent.py": (coin(), "disagree", "no answer", "No answer is given for p."),
    "mean_only.py": (coin() + "claim = {'p': 0.333}", "disagree", "no answer", "distribution of p"),
    "template.py": (
        coin("pm.Beta('p', 2, 2)", "pm.Binomial('heads', 10, p, observed=0)") + "claim = None",
        *("disagree", "prior, data, no answer", ""),
    ),
    "fraction.py": (
        coin(data="pm.Binomial('heads', 10, p, observed=3.5)") + RIGHT,
        *("error", "", "line 5"),
    ),
    "exits.py": ("import os\nos._exit(0)", "error", "", "Python was ended"),
    "endless.py": (
        "while True:\n    try: int(input())\n    except: pass",
        *("error", "", "still running"),
    ),
    "=empty.py": ("", "error", "", "makes no PyMC model"),
}


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def rows(path="grades.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_class_is_marked_rightly_in_any_order(command):
    for name, (text, *_) in CLASS.items():
        write(name, text)
    write("ann/helper.py", "HEADS = 3")
    write("bob/helper.py", "HEADS = 7")
    write("solution.py", coin() + RIGHT)
    options = "--against solution.py --grades grades.csv --timeout 5 --seed 1"
    assert command(f"check . {options}").status == 2
    marked = {Path(row["file"].removeprefix("'")).as_posix(): row for row in rows()}
    assert {name: (row["verdict"], row["differs"]) for name, row in marked.items()} == {
        name: (verdict, differs) for name, (_, verdict, differs, _) in CLASS.items()
    }
    assert all(words in marked[name]["feedback"] for name, (*_, words) in CLASS.items())
    assert not any(cell.startswith("=") for row in rows() for cell in row.values())
    forwards = rows()
    command(f"check {' '.join(sorted(CLASS, reverse=True))} {options}")
    assert rows() == forwards[::-1]


@pytest.mark.parametrize(
    ("answer", "differs"),
    [("0.333", []), ("stats.beta(4, 8)", []), ("0.3", ["algebra"])],
)
def test_a_number_is_a_claim_too(command, answer, differs):
    write("solution.py", coin() + "claim = {'p': 0.3333}")
    write("a.py", coin() + f"claim = {{'p': {answer}}}")
    assert command("check a.py --against solution.py --json").json[0]["differs"] == differs


def test_each_of_the_solutions_models_must_be_there(command):
    first = coin().replace("model", "model_a") + "claim_a = stats.beta(4, 8)\n"
    second = coin("pm.Beta('p', 2, 2)").replace("model", "model_b") + "claim_b = stats.beta(5, 9)\n"
    write("solution.py", first + second)
    write("both.py", second.replace("_b", "_2") + coin("pm.Beta('p', 9, 9)") + first)
    write("half.py", first)
    command("check . --against solution.py --grades grades.csv")
    assert [row["verdict"] for row in rows()] == ["agree", "disagree"]
    assert "For the solution's model_b: The prior differs" in rows()[1]["feedback"]


def test_the_solutions_helper_is_not_the_students(command):
    logp = "def logp(k, p):\n    return k * p.log() + (10 - k) * (1 - p).log()"
    write("key/helper.py", logp)
    custom = coin(data="pm.CustomDist('k', p, logp=logp, observed=3)")
    write("key/solution.py", "from helper import logp\n" + custom)
    write("ann/helper.py", "HEADS = 3")
    write("ann/hw.py", FROM_HELPER)
    outcome = command("check . --against key/solution.py --json")
    assert [each["verdict"] for each in outcome.json] == ["agree"]


def test_an_exact_solution_needs_no_sampler_and_the_report_opens_with_the_summary(
    command, replace_call, tmp_path
):
    replace_call("sample", None)
    write("class/solution.py", coin() + RIGHT)
    write("class/ann.py", coin() + RIGHT)
    write("class/<b>ob.py", "1 / 0")
    command(f"check {tmp_path}/class --against {tmp_path}/class/solution.py --report out.html")
    page = Path("out.html").read_text("utf-8")
    assert page.index("<h1>Summary") < page.index("1 agree, 1 error") < page.index("<article")
    assert tmp_path.name not in page and "<b>" not in page and "bug" not in page.split("base64")[0]


def test_a_bug_of_ours_costs_no_marks_silently(command, monkeypatch):
    from gallery.cli import checking

    monkeypatch.setattr(checking, "mark", lambda *_: 1 / 0)
    write("solution.py", coin() + RIGHT)
    write("a.py", coin() + RIGHT)
    assert command("check a.py --against solution.py --grades grades.csv").status == 4
    assert rows()[0]["verdict"] == "not checked" and "bug in bayes-gallery" in rows()[0]["feedback"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coin() + "claim = stats.beta(3, 7)", "its own claim does not hold"),
        (coin() + "1 / 0", "ZeroDivisionError"),
        ("", "makes no PyMC model"),
    ],
)
def test_a_faulty_solution_marks_nobody(command, text, message):
    write("solution.py", text)
    write("a.py", coin())
    outcome = command("check a.py --against solution.py --grades grades.csv")
    assert outcome.status == 2 and message in outcome.err and not Path("grades.csv").exists()


@pytest.mark.parametrize("target", ["a.py", "solution.py", "data.csv", "edited.csv"])
def test_the_sheet_overwrites_no_input(command, target):
    write("solution.py", coin())
    write("a.py", coin())
    write("data.csv", "heads\n3\n")
    write("edited.csv", "file,verdict,differs,feedback,points\n")
    before = Path(target).read_text()
    outcome = command(f"check a.py --against solution.py --grades {target}")
    assert "would overwrite" in outcome.err and Path(target).read_text() == before
