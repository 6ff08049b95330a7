"""``new``: the files that it writes, and those that earlier versions wrote."""

import importlib
import runpy
from pathlib import Path

import nbformat
import pytest

import closedform as cf
from gallery.cli import factories
from gallery.cli.report.notation import describe

EARLIER = Path(__file__).parent / "earlier_files"


@pytest.mark.filterwarnings("ignore:Data in xyz")
@pytest.mark.parametrize("name", factories.factories())
def test_a_new_file_is_the_example_with_no_answer_and_no_input_checks(command, name):
    assert command(f"new {name} hw1.py").status == 0
    text, names = Path("hw1.py").read_text(), runpy.run_path("hw1.py")
    example = importlib.import_module(f"models.{name.replace('-', '_')}").example()
    assert describe(names["model"]) == describe(example)
    assert names["claim"] is None
    assert "checks" not in text and "from models" not in text


def test_the_coin_is_short_and_can_be_edited(command):
    command("new beta-binomial hw1.py")
    text = Path("hw1.py").read_text()
    assert len(text.splitlines()) <= 30
    Path("hw1.py").write_text(text.replace("heads, flips = 0, 10", "heads, flips = 3, 10"))
    assert str(cf.exact(runpy.run_path("hw1.py")["model"])["p"]) == "Beta(5, 9)"


def test_the_notebook_is_valid_and_runs(command):
    command("new waiting-times hw1.ipynb")
    notebook, names = nbformat.read("hw1.ipynb", as_version=4), {"__name__": "notebook"}
    nbformat.validate(notebook)
    for cell in notebook.cells[1:]:
        exec(cell.source, names)
    assert str(cf.exact(names["model"])["rate"]) == "Gamma(13, 1397)"


def test_new_never_overwrites(command):
    Path("hw1.py").write_text("mine")
    outcome = command("new beta-binomial hw1.py")
    assert (outcome.status, Path("hw1.py").read_text()) == (2, "mine")
    assert "must end in .py or .ipynb" in command("new beta-binomial hw1.txt").err


@pytest.mark.parametrize(
    ("file", "name", "mean"),
    [
        ("beta_binomial", "p", 2 / 14),
        ("naive_bayes", "shares", [1 / 3] * 3),
        ("linear_regression", "slopes", [8.519, 1.385]),  # least squares
    ],
)
def test_files_that_an_earlier_version_wrote_still_run(file, name, mean):
    model = runpy.run_path(str(EARLIER / f"{file}.txt"))["model"]
    assert cf.exact(model)[name].mean() == pytest.approx(mean, rel=1e-3)
