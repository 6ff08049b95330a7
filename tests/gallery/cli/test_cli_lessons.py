"""``list``, ``run``, and the command as a process of its own."""

import subprocess
import sys
from pathlib import Path

import matplotlib.image
import pytest

from gallery.catalogue import Lesson
from gallery.cli import lessons


def process(*words):
    arguments = [sys.executable, "-X", "importtime", "-m", "gallery.cli", *words]
    return subprocess.run(arguments, capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--help", "check"),
        ("list", "when-mcmc-fails"),
        ("fit poisson-rate --help", "--exposure"),
        ("new poisson-rate hw1.py", "Wrote hw1.py"),
    ],
)
def test_quick_commands_import_nothing_heavy(command, line, expected):
    done = process(*line.split())
    assert expected in done.stdout
    assert not {"pymc", "numpy"} & set(done.stderr.split())


def test_an_exact_fit_works_beside_a_models_py_and_loads_no_sampler(command):
    Path("models.py").write_text("raise RuntimeError('not this one')")
    done = process("fit", "beta-binomial", "--method", "exact")
    assert "p ~ Beta(2, 12)" in done.stdout
    assert "nutpie" not in done.stderr


def test_run_prints_the_lesson_and_saves_its_figures(command):
    outcome = command("run coin_choice --out out/figures")
    assert outcome.status == 0
    assert "[1/1] coin-choice" in outcome.out and "Verdict: agree" in outcome.out
    assert matplotlib.image.imread("out/figures/coin-choice-1.png").std() > 0


def test_a_failing_lesson_does_not_stop_the_rest(command, monkeypatch):
    Path("bad.py").write_text("import matplotlib.pyplot as plt\nplt.figure()\n1 / 0")
    Path("good.py").write_text("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()")
    course = [Lesson(name, "Lecture", Path(f"{name}.py")) for name in ("bad", "good")]
    monkeypatch.setattr(lessons, "lessons", lambda: course)
    outcome = command("run --all")
    assert outcome.status == 1
    assert "these lessons failed: bad" in outcome.err
    assert [path.name for path in Path("figures").iterdir()] == ["good-1.png"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run", "--all"),
        ("run entropy monty-hal", "Did you mean monty-hall?"),
        ("", "name a command"),
    ],
)
def test_a_wrong_name_is_refused_before_anything_runs(command, line, message):
    outcome = command(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
