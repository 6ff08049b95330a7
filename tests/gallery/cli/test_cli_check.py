"""``new`` and ``check``."""

import json
import sys
from pathlib import Path

import arviz as az
import nbformat
import numpy as np
import pytest

import closedform as cf
from gallery.cli import factories
from gallery.cli.running import usercode

EXACT = "--method exact --json"
COIN = """\
import pymc as pm
from scipy import stats

def coin(heads=3):
    with pm.Model() as made:
        pm.Binomial("heads", 10, pm.Beta("p", 2, 2), observed=heads)
    return made
"""


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def forms(outcome):
    return [(each["model"], each["exact"]["posterior"]["p"]) for each in outcome.json]


@pytest.mark.parametrize("file", ["hw1.py", "hw1.ipynb"])
def test_a_new_file_can_be_edited_and_checked(command, file):
    assert command(f"new beta-binomial {file}").status == 0
    write(file, Path(file).read_text().replace("beta_binomial()", "beta_binomial(3, 10)"))
    outcome = command(f"check {file} --seed 1")
    assert outcome.status == 0
    assert "p ~ Beta(5, 9)" in outcome.out
    assert outcome.out.count("Verdict: agree") == 1


def test_the_notebook_is_valid(command):
    command("new poisson-rate hw1.ipynb")
    notebook = nbformat.read("hw1.ipynb", as_version=4)
    nbformat.validate(notebook)
    assert "def poisson_rate(" in notebook.cells[1].source


@pytest.mark.parametrize("name", factories.factories())
def test_every_new_file_builds_its_model_beside_a_models_py(command, name):
    write("models.py", "raise RuntimeError('not this one')")
    command(f"new {name} hw1.py")
    write(
        "hw1.py", Path("hw1.py").read_text().replace("print(cf.compare(model, claim=claim))", "1")
    )
    models = usercode.run(Path("hw1.py"), timeout=600)
    assert list(models["model"][0].named_vars) == list(factories.find(name).load()().named_vars)


def test_new_never_overwrites(command):
    write("hw1.py", "mine")
    outcome = command("new beta-binomial hw1.py")
    assert (outcome.status, Path("hw1.py").read_text()) == (2, "mine")
    assert "must end in .py or .ipynb" in command("new beta-binomial hw1.txt").err


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("a = coin(1)\nb = a\nc = coin(2)", [("a", "Beta(3, 11)"), ("c", "Beta(4, 10)")]),
        ("all_of = {'one': coin(1)}", [("all_of['one']", "Beta(3, 11)")]),
        ("m = coin(1)\nm = coin(2)", [("m", "Beta(4, 10)"), ("model 1 (line 8)", "Beta(3, 11)")]),
        ("if __name__ == '__main__':\n    m = coin()\n    raise SystemExit", [("m", "Beta(5, 9)")]),
        ("import os\nprint('noise')\nos.system('echo noise')\nm = coin()", [("m", "Beta(5, 9)")]),
        ("m = coin()\npm.do(m, {'p': 0.5})", [("m", "Beta(5, 9)")]),
        ("", [("coin()", "Beta(5, 9)")]),
    ],
)
def test_models_are_found(command, ending, expected):
    write("hw1.py", COIN + ending)
    assert forms(command(f"check hw1.py {EXACT}")) == expected


@pytest.mark.parametrize("method", ["exact", "both", "mcmc"])
@pytest.mark.parametrize(("a", "status", "verdict"), [(5, 0, "agree"), (3, 1, "disagree")])
def test_the_files_claim_is_judged(command, method, a, status, verdict):
    write("hw1.py", COIN + f"model = coin()\nclaim = {{'p': stats.beta({a}, 9)}}")
    outcome = command(f"check hw1.py --method {method} --seed 1 --json")
    assert (outcome.status, outcome.json[0]["verdict"]) == (status, verdict)


def test_without_an_exact_answer_it_says_why(command):
    write(
        "hw1.py",
        "import pymc as pm\nwith pm.Model():\n    pm.Laplace('x', 2, 1, shape=4)\n"
        "    pm.Potential('tilt', -(pm.modelcontext(None)['x'].sum() - 8) ** 2)",
    )
    outcome = command("check hw1.py --seed 1 --json")
    (result,) = outcome.json
    assert (outcome.status, result["verdict"]) == (0, "unchecked")
    assert result["no_exact_answer"]
    assert result["diagnostics"]["r_hat"] < 1.05
    assert result["variables"]["x[0]"]["mean"] == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("method", ["both", "mcmc"])
def test_chains_that_stay_apart_are_inconclusive(command, monkeypatch, method):
    apart = np.random.default_rng(0).normal([[0.2], [0.4], [0.6], [0.8]], 0.01, (4, 1000))
    monkeypatch.setattr(cf, "sample", lambda *_, **__: az.from_dict({"posterior": {"p": apart}}))
    write("hw1.py", COIN)
    assert command(f"check hw1.py --method {method}").status == 3


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\ny = x / 0", "a.py, line 2: y = x / 0\nZeroDivisionError"),
        ("x = 1\ndef (", "a.py, line 2: def (\nSyntaxError"),
        (COIN + "coin('many')", "a.py, line 6: pm.Binomial("),
        ("import sys\nsys.exit(4)", "a.py, line 2: sys.exit(4)"),
        ("input()", "EOFError"),
        ("import time\nwhile True:\n    time.sleep(100)", "still running after 2 s"),
        ("x = 1", "makes no PyMC model"),
        (COIN + "model = coin()\nclaim = {'q': stats.beta(1, 1)}", "q"),
    ],
)
def test_a_broken_file_does_not_stop_the_rest(command, code, message):
    write("a.py", code)
    write("b.py", COIN)
    timeout = 2 if "while" in code else 600
    outcome = command(f"check a.py absent.py b.py {EXACT} --timeout {timeout}")
    broken, absent, good = outcome.json
    assert (outcome.status, broken["verdict"], absent["verdict"]) == (2, "error", "error")
    assert message in broken["reason"]
    assert good["variables"]["p"]["mean"] == pytest.approx(5 / 14)


def test_a_notebooks_error_names_the_cell(command):
    sources = ["%matplotlib inline\n!echo hello\nx = 1", "y = 2\nz = w"]
    write("hw.ipynb", json.dumps({"cells": [{"cell_type": "code", "source": s} for s in sources]}))
    assert "hw.ipynb, cell 2, line 2: z = w\nNameError" in command("check hw.ipynb").out


def test_each_student_has_their_own_modules_and_files(command):
    for student, heads in (("first", 1), ("second", 2)):
        write(f"{student}/models.py", f"FLIPS = {10 * heads}")
        write(f"{student}/helpers.py", f"A = {heads}")
        write(f"{student}/heads.txt", str(heads))
        write(
            f"{student}/hw.py",
            "from helpers import A\nfrom models import FLIPS\n"
            "from models.beta_binomial import beta_binomial\n"
            "m = beta_binomial(int(open('heads.txt').read()), FLIPS, a=A)",
        )
    path = sys.path[:]
    outcome = command(f"check . {EXACT} --save all.nc --seed 1")
    assert forms(outcome) == [("m", "Beta(2, 11)"), ("m", "Beta(4, 20)")]
    assert sys.path == path and "helpers" not in sys.modules
    second = az.from_netcdf("all.nc")["model_2"]
    assert second.attrs["model"] == f"{Path('second/hw.py')}: m"
    assert float(second.posterior["p"].mean()) == pytest.approx(4 / 24, abs=0.005)


def test_values_from_draws_are_not_called_exact(command):
    write(
        "hw1.py", COIN + "with coin() as m:\n    pm.Deterministic('wave', pm.math.sin(9 * m['p']))"
    )
    variables = command(f"check hw1.py {EXACT}").json[0]["variables"]
    assert [row["source"] for row in variables.values()] == ["exact", "independent draws"]
    assert "not exact: wave" in command("check hw1.py --method exact").out


def test_a_claim_inside_a_call_is_judged_too(command):
    write(
        "hw1.py",
        COIN + "import closedform as cf\na, b = coin(3), coin(4)\n"
        "for each in (a, b):\n    cf.compare(each, claim={'p': stats.beta(5, 9)})",
    )
    outcome = command(f"check hw1.py {EXACT}")
    assert [result["verdict"] for result in outcome.json] == ["agree", "disagree"]
    assert outcome.status == 1


def test_a_claim_that_could_be_about_two_models_is_refused(command):
    write("hw1.py", COIN + "a, b = coin(3), coin(4)\nclaim = {'p': stats.beta(5, 9)}")
    assert "several models" in command(f"check hw1.py {EXACT}").json[0]["reason"]
