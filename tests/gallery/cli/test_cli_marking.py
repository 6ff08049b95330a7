"""``check --against``: a class is marked rightly, in any order."""

import csv
from pathlib import Path

import pytest

from tests.gallery.cli.submissions import CLASS, FROM_HELPER, RIGHT, coin, write, write_class


def rows(path="grades.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_class_is_marked_rightly_in_any_order(command):
    write_class(".")
    write("solution.py", coin() + RIGHT)
    options = "--against solution.py --grades grades.csv --timeout 5 --seed 1"
    assert command(f"check . {options}").status == 2
    marked = {Path(row["file"]).as_posix(): row for row in rows()}
    assert {name: (row["verdict"], row["differs"]) for name, row in marked.items()} == {
        name: (verdict, differs) for name, (_, verdict, differs, _) in CLASS.items()
    }
    assert all(words in marked[name]["feedback"] for name, (*_, words) in CLASS.items())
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


@pytest.mark.parametrize("name", ["=1+1.py", "@SUM(A1).py", "+1.py"])
def test_text_stays_text_in_the_sheet(command, name):
    write(name, "1 / 0")
    command("check . --grades grades.csv")
    (row,) = rows()
    assert row["file"] == f"'{name}" and row["feedback"].startswith(f"'{name}, line 1")


def test_a_file_whose_claim_failed_has_one_outcome(command):
    write("solution.py", coin() + RIGHT)
    write("a.py", coin() + "claim = {'p': beta(4, 8)}")
    (result,) = command("check a.py --against solution.py --json").json
    assert result["verdict"] == "error" and "a.py, line 6" in result["reason"]
    assert "Your model has the solution's posterior" in result["notes"][0]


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
