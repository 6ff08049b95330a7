"""``check`` on what students learn from PyMC's tutorials, and on their usual slips."""

import numpy as np
import pytest

from tests.gallery.cli.submissions import write

EXACT = "--method exact --json"
IMPORTS = "import closedform as cf, numpy as np, pymc as pm\nfrom scipy import stats\n"
COIN = f"""{IMPORTS}with pm.Model() as model:
    p = pm.Beta("p", 1, 1)
    pm.Binomial("heads", 10, p, observed=3)
"""
LINE = f"""{IMPORTS}with pm.Model(coords={{"row": ["a", "b"]}}) as model:
    x, y = pm.Data("x", [1.0, 2.0], dims="row"), pm.Data("y", [2.0, 5.0], dims="row")
    pm.Normal("seen", pm.Normal("b", 0, 1) * x, 1, observed=y, dims="row")
"""


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("pm.Normal('mu', mu=170, sd=10)", "Its parameters are mu, sigma, tau."),
        ("pm.Binomial('more', 10, p, obs=3)", "Did you mean observed?"),
        ("pm.Truncated('t', pm.Normal.dist(0, std=3), lower=0)", "no parameter std"),
    ],
)
def test_a_keyword_that_pymc_would_ignore_is_refused_with_its_line(command, line, advice):
    write("hw.py", f"{COIN}    {line}")
    (result,) = command(f"check hw.py {EXACT}").json
    assert result["verdict"] == "error"
    assert f"line 6: {line}" in result["reason"] and advice in result["reason"]


def test_the_keywords_that_pymc_uses_are_kept(command):
    more = "pm.MvNormal('v', [0, 0], np.eye(2), size=2, dtype='float64', initval=np.eye(2))"
    write("hw.py", f"{COIN}    {more}\nclaim = {{'p': stats.beta(4, 8)}}")
    assert command(f"check hw.py {EXACT}").json[0]["verdict"] == "agree"


FIT = "cf.exact(model)\n"
LONGER = "with model: pm.set_data({'x': [3, 4, 5], 'y': [0, 0, 0]}, coords={'row': [0, 1, 2]})\n"
AS_LONG = "with model: pm.set_data({'x': [3, 4]})\n"


@pytest.mark.parametrize(
    ("ending", "x"),
    [(FIT + LONGER, [1, 2]), (FIT + AS_LONG, [1, 2]), (AS_LONG, [3, 4]), (AS_LONG + FIT, [3, 4])],
)
def test_a_model_is_judged_with_the_data_that_it_was_fitted_to(command, ending, x):
    write("hw.py", LINE + ending)
    (result,) = command(f"check hw.py {EXACT}").json
    assert result["variables"]["b"]["mean"] == pytest.approx(np.dot(x, [2, 5]) / (1 + np.dot(x, x)))
    assert ("last fitted" in str(result.get("notes"))) == (x == [1, 2])


@pytest.mark.parametrize("claim", ["{'p': stats.beta(4, 8)}", "1 / 3"])
def test_a_claim_is_about_the_copy_that_has_the_data(command, claim):
    write("solution.py", COIN + f"claim = {claim}")
    unobserved = COIN.replace(", observed=3", "")
    write("hw.py", f"{unobserved}seen = pm.observe(model, {{'heads': 3}})\nclaim = {claim}")
    (result,) = command(f"check hw.py --against solution.py {EXACT}").json
    assert (result["model"], result["verdict"]) == ("seen", "agree")


@pytest.mark.parametrize(
    "ending",
    [
        "claim = stats.beta(4, 8)\nclaim = stats.beta(4, tails)",
        "claim = {}\nclaim['p'] = stats.beta(4, tails)",
        "claim = heads / 10",
        "claim: {'p': stats.beta(4, 8)}",
    ],
)
def test_a_claim_whose_line_did_nothing_is_an_error(command, ending):
    write("hw.py", COIN + ending)
    outcome = command(f"check hw.py {EXACT}")
    assert outcome.status == 2 and "claim could not be judged" in outcome.json[0]["reason"]


def test_a_failed_claim_may_be_put_right_further_down(command):
    write("hw.py", COIN + "claim = stats.beta(4, tails)\nclaim = stats.beta(4, 8)")
    (result,) = command(f"check hw.py {EXACT}").json
    assert result["verdict"] == "agree" and "NameError" in result["errors"][0]


@pytest.mark.parametrize(
    ("text", "verdict", "words"),
    [
        (COIN + "claim = stats.beta(4, 8)\nclaim = stats.beta(4, t)", "error", "its line failed"),
        (COIN + "    pm.Binomial('again', 10, p, observed=3)", "disagree", "with the sum 6"),
        (
            COIN.replace("as model", "as post")
            + "with pm.Model() as model: pm.Beta('p', 1, 1)\nclaim = stats.beta(4, 8)",
            "disagree",
            "taken to be about `model`",
        ),
    ],
)
def test_a_lost_mark_is_explained(command, text, verdict, words):
    write("solution.py", COIN + "claim = stats.beta(4, 8)")
    write("hw.py", text)
    (result,) = command(f"check hw.py --against solution.py {EXACT}").json
    assert result["verdict"] == verdict and words in str(result)


def test_a_number_under_another_name_is_judged_or_mentioned(command):
    write("mine.py", COIN + "my_claim = 0.5")
    write("other.py", COIN + "claim_p = 0.5")
    mine, other = command(f"check mine.py other.py {EXACT}").json
    assert mine["answer"] == "wrong"
    assert other["answer"] == "none" and "`claim_p` is not taken" in other["notes"][0]


def test_data_that_depend_on_no_unknown_are_pointed_out(command):
    write("hw.py", COIN.replace("10, p,", "10, 0.9 if p == 1 else 0.2,"))
    assert "posterior is just the prior" in command(f"check hw.py {EXACT}").json[0]["notes"][0]
