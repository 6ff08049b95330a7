"""``check``: the models and claims that it finds, and what it says of them."""

from pathlib import Path

import arviz as az
import nbformat
import numpy as np
import pytest

import closedform as cf
from tests.gallery.cli.submissions import write

EXACT = "--method exact --json"
COIN = """\
import pymc as pm
from scipy import stats

def coin(heads=3):
    with pm.Model() as made:
        pm.Binomial("heads", 10, pm.Beta("p", 2, 2), observed=heads)
    return made
"""
BLOCK = """\
import arviz as az, numpy as np, pymc as pm
from scipy import stats
with pm.Model() as model:
    p = pm.Beta("p", 2, 2)
    pm.Binomial("heads", 10, p, observed=3)
"""


def notebook(name, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), name)


def forms(outcome):
    return [(each["model"], each["exact"]["posterior"]["p"]) for each in outcome.json]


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
@pytest.mark.parametrize(("a", "status", "answer"), [(5, 0, "right"), (3, 1, "wrong")])
def test_the_files_claim_is_judged(command, method, a, status, answer):
    write("hw1.py", COIN + f"model = coin()\nclaim = {{'p': stats.beta({a}, 9)}}")
    outcome = command(f"check hw1.py --method {method} --seed 1 --json")
    assert (outcome.status, outcome.json[0]["answer"]) == (status, answer)
    assert outcome.json[0]["verdict"] == ("agree" if answer == "right" else "disagree")


@pytest.mark.parametrize(
    "ending",
    [
        "model = coin()\nclaim = stats.beta(A, 9)",
        "model = coin()\nclaims = {'p': stats.beta(A, 9)}",
        "model = coin()\nclaims = stats.beta(A, 9)",
        "model = coin()\nmy_claim = {model['p']: stats.beta(A, 9)}",
        "model = coin()\nclaim = {}\nclaim['p'] = stats.beta(A, 9)",
        "model = coin()\nclaim = {'p': round(A / 14, 3)}",
        "model = coin()\nclaim = round(A / 14, 3)",
        "def main():\n    m = coin()\n    claim = {'p': stats.beta(A, 9)}\nmain()",
        "model = coin()\ndef main():\n    claim = {'p': stats.beta(A, 9)}\nmain()",
        "model = coin()\nclass Mine:\n    claim = {'p': stats.beta(A, 9)}",
        "import closedform as cf\ncf.compare(coin(), claim=stats.beta(A, 9))",
    ],
)
def test_a_claim_is_found_however_it_is_written(command, ending):
    write("right.py", COIN + ending.replace("A", "5"))
    write("wrong.py", COIN + ending.replace("A", "3"))
    assert [each["answer"] for each in command(f"check . {EXACT}").json] == ["right", "wrong"]


@pytest.mark.parametrize(
    "ending",
    [
        "a, b = coin(3), coin(4)\nfor each in (a, b):\n    cf.compare(each, claim=RIGHT)",
        "a, model = coin(3), coin(4)\ncf.compare(a, claim=RIGHT)\nclaim = RIGHT",
        "model_a, model_b = coin(3), coin(4)\nclaim_a = RIGHT\nclaim_b = RIGHT",
        "def part(n):\n    m = coin(n)\n    claim = RIGHT\npart(3)\npart(4)",
        "model = coin(4)\nclaim = RIGHT\nmodel = coin(3)\nclaim = RIGHT",
    ],
)
def test_each_claim_goes_with_its_own_model(command, ending):
    ending = ending.replace("RIGHT", "{'p': stats.beta(5, 9)}")
    write("hw1.py", f"{COIN}import closedform as cf\n{ending}")
    outcome = command(f"check hw1.py {EXACT}")
    answers = {each["exact"]["posterior"]["p"]: each["answer"] for each in outcome.json}
    assert (outcome.status, answers) == (1, {"Beta(5, 9)": "right", "Beta(6, 8)": "wrong"})


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("a, b = coin(3), coin(4)\nclaim = {'p': stats.beta(5, 9)}", "several models"),
        ("m = coin()\ndef main():\n    claim = {'p': stats.beta(5, 9)}", "line 10: claim = "),
        ("m = coin()\nclaim = {'p': beta(5, 9)}", "This claim could not be judged"),
        ("m = coin()\nclaim = {'q': stats.beta(1, 1)}", "'q'"),
        ("m = coin()\nclaim = 'Beta(5, 9)'", "'Beta(5, 9)'"),
        ("with coin() as m:\n    pm.Normal('x')\nclaim = stats.beta(5, 9)", "which unknown"),
    ],
)
def test_a_claim_that_cannot_be_judged_is_an_error(command, ending, message):
    write("hw1.py", COIN + ending)
    outcome = command(f"check hw1.py {EXACT}")
    assert (outcome.status, outcome.json[0]["verdict"]) == (2, "error")
    assert message in outcome.json[0]["reason"]


def test_a_claim_that_another_replaces_is_mentioned(command):
    write("hw1.py", COIN + "m = coin()\nclaim = stats.beta(3, 9)\nclaims = stats.beta(5, 9)")
    (result,) = command(f"check hw1.py {EXACT}").json
    assert result["answer"] == "right" and "several claims for p" in result["notes"][0]


def test_insurance_claims_are_data(command):
    write("hw1.py", COIN + "claims, n_claims, claim_rate = [3, 1], 4, 0.5\nm = coin()")
    assert command(f"check hw1.py {EXACT}").json[0]["answer"] == "none"


def test_an_untouched_template_does_not_look_like_correct_work(command):
    command("new beta-binomial blank.py")
    write("done.py", COIN + "model = coin()\nclaim = {'p': stats.beta(5, 9)}")
    outcome = command("check . --seed 1 --report out.html")
    assert outcome.out.count("No answer given") == 1
    assert outcome.out.partition("Summary\n")[2].splitlines()[:3] == [
        "  no answer     blank.py: model  no answer given; the sampler agrees",
        "  agree         done.py: model   your answer is right",
        "1 agree, 1 no answer",
    ]
    assert Path("out.html").read_text("utf-8").count('class="verdict agree"') == 1


def test_without_an_exact_answer_it_says_why(command, replace_call):
    def refuse(*_, **__):
        raise cf.NoClosedForm("it is too hard")

    replace_call("exact", refuse)
    write("hw1.py", COIN)
    outcome = command("check hw1.py --seed 1 --json")
    (result,) = outcome.json
    assert (outcome.status, result["verdict"]) == (0, "unchecked")
    assert result["no_exact_answer"] == "it is too hard"
    assert command("check hw1.py --seed 1").out.count("too hard") == 1
    assert "too hard" not in result["reason"]
    assert result["variables"]["p"]["mean"] == pytest.approx(5 / 14, abs=0.02)


@pytest.mark.parametrize("method", ["both", "mcmc"])
def test_chains_that_stay_apart_are_inconclusive(command, replace_call, method):
    apart = np.random.default_rng(0).normal([[0.2], [0.4], [0.6], [0.8]], 0.01, (4, 1000))
    replace_call("sample", lambda *_, **__: az.from_dict({"posterior": {"p": apart}}))
    write("hw1.py", COIN)
    assert command(f"check hw1.py --method {method}").status == 3


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\ny = x / 0", "a.py, line 2: y = x / 0\nZeroDivisionError"),
        ("x = 1\ndef (", "a.py, line 2: def (\nSyntaxError"),
        ("x = 1\nreturn", "a.py, line 2: return\nSyntaxError"),
        (COIN + "coin('many')", "a.py, line 6: pm.Binomial("),
        (BLOCK + "    pm.Binomial('more', 10, q, observed=1)", "NameError"),
        (BLOCK + "    n = count\n    pm.Binomial('more', n, p, observed=1)", "NameError"),
        ("import sys\nsys.exit(4)", "a.py, line 2: sys.exit(4)"),
        ("x = 1", "makes no PyMC model"),
        (COIN + "m = coin(11)", "probability zero"),
    ],
)
def test_a_broken_file_does_not_stop_the_rest(command, code, message):
    write("a.py", code)
    write("b.py", COIN)
    outcome = command(f"check a.py absent.py b.py {EXACT}")
    broken, absent, good = outcome.json
    assert (outcome.status, broken["verdict"], absent["verdict"]) == (2, "error", "error")
    assert message in broken["reason"]
    assert good["variables"]["p"]["mean"] == pytest.approx(5 / 14)


@pytest.mark.parametrize(
    "ending",
    [
        "claim = RIGHT\naz.plot_posterior(None)",
        "az.plot_posterior(None)\nclaim = RIGHT",
        "    az.plot_posterior(None)\n    claim = RIGHT",
        "if __name__ == '__main__':\n    az.plot_posterior(None)\n    claim = RIGHT",
        "def main():\n    claim = RIGHT\n    with model:\n        az.plot_posterior(None)\nmain()",
    ],
)
def test_an_error_after_the_model_is_reported_and_the_claim_still_judged(command, ending):
    write("hw1.py", BLOCK + ending.replace("RIGHT", "{'p': stats.beta(5, 9)}"))
    (result,) = command(f"check hw1.py {EXACT}").json
    assert (result["verdict"], result["answer"]) == ("agree", "right")
    assert "az.plot_posterior(None)\nAttributeError" in result["errors"][0]


def test_a_notebook_runs_as_in_jupyter(command):
    write("data.py", "heads = 3")
    notebook(
        "hw.ipynb",
        "%matplotlib inline\nfiles = !ls\n%run data.py\nlen?",
        "%%bash\nnot python at all",
        "%%time\n" + BLOCK.replace("=3", "=heads"),
        "display(model)\nremainder = (7\n  % 4)",
        "\n\ny = 2\nz = w",
        "def (",
        "%time claim = {'p': stats.beta(2 + remainder, 9)}",
    )
    (result,) = command(f"check hw.ipynb {EXACT}").json
    assert result["answer"] == "right"
    assert [error.partition("\n")[0] for error in result["errors"]] == [
        "hw.ipynb, cell 5, line 4: z = w",
        "hw.ipynb, cell 6, line 1: def (",
    ]


@pytest.mark.parametrize("text", ["", "[1]", '{"nbformat": 4}', '{"nbformat": 9}'])
def test_a_damaged_notebook_is_the_files_error(command, text):
    write("hw.ipynb", text)
    assert "hw.ipynb is not a Jupyter notebook" in command("check hw.ipynb").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pm.Binomial('k', 10, p, observed=2.5)", "cut to 2"),
        ("pm.Binomial('k', 100, p, observed=0.29 * 100)", "cut to 28"),
        ("pm.Poisson('k', p, observed=np.array([1, np.nan, 3.5]))", "cut to 3"),
        ("pm.ZeroInflatedPoisson('k', p, 2, observed=[0, 1.5])", "cut to 1"),
        ("pm.Poisson('k', p, observed=pm.Data('d', [1.5]))", "cut to 1"),
        ("pm.Poisson('k', p, observed=pm.Data('d', [1.])); pm.set_data({'d': [2.5]})", "cut to 2"),
        ("pm.Binomial('k', 10.5, p, observed=2)", "Binomial's n must be a whole number"),
        ("pm.Binomial('k', 8e9, p, observed=np.array([5_000_000_000]))", "turn into 705032704"),
        ("pm.Normal('k', p, observed=np.array([3_000_000_000]))", ".astype(float)"),
        ("pm.Binomial('k', pm.Data('n', [3_000_000_000]), p, observed=[1])", ".astype(float)"),
    ],
)
def test_counts_that_pymc_would_change_are_refused_with_their_line(command, line, message):
    write("hw1.py", f"{BLOCK}    {line}")
    (result,) = command(f"check hw1.py {EXACT}").json
    assert result["verdict"] == "error"
    assert f"hw1.py, line 6: {line}" in result["reason"] and message in result["reason"]


def test_large_counts_given_as_floats_are_kept(command):
    write("hw1.py", BLOCK + "    pm.Binomial('k', 8e9, p, observed=np.array([5e9]))")
    assert forms(command(f"check hw1.py {EXACT}")) == [("model", "Beta(5000000005, 3000000009)")]


@pytest.mark.parametrize("bug", [cf.AuditFailed("the density is off"), ValueError("oops")])
def test_a_bug_of_ours_is_reported_as_ours(command, replace_call, bug):
    def broken(*_, **__):
        raise bug

    replace_call("exact", broken)
    write("hw1.py", COIN)
    outcome = command(f"check hw1.py {EXACT}")
    assert (outcome.status, outcome.json[0]["verdict"]) == (4, "not checked")
    assert "a bug in bayes-gallery" in outcome.json[0]["reason"]
    outcome = command("fit beta-binomial --method exact")
    assert outcome.status == 4 and "a bug in bayes-gallery" in outcome.err


def test_a_model_that_pymc_rejects_is_the_students_error(command):
    write("hw1.py", BLOCK + "    pm.Normal('y', pm.Normal('x', shape=2)[[0, 2]], observed=[1, 2])")
    outcome = command("check hw1.py --json")
    assert (outcome.status, outcome.json[0]["verdict"]) == (2, "error")
