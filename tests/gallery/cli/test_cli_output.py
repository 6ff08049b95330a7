"""What ``fit`` and ``check`` print and write: its order, the JSON, the report and the draws."""

import errno
import os
from html.parser import HTMLParser
from pathlib import Path

import arviz as az
import pytest
from scipy import stats

from tests.gallery.cli.submissions import HEAD, RIGHT, coin, write

COIN = "fit beta-binomial --heads 437 --flips 980 --a 1 --b 1"
POSTERIOR = stats.beta(438, 544)


@pytest.mark.parametrize(
    ("line", "answer"),
    [(COIN, "p ~ Beta(438, 544)"), ("check a.py", "p ~ Beta(4, 8)"), ("check b.py", "0.565")],
)
def test_the_exact_answer_is_out_before_the_sampler_starts(command, replace_call, line, answer):
    def never_finishes(*_, **__):
        raise RuntimeError

    replace_call("sample", never_finishes)
    write("a.py", coin() + RIGHT)
    # No formula: the mean of p^4 (1 - p) (1 - p / 2)^7 on (0, 1) is 0.5646.
    write("b.py", coin("pm.Beta('p', 2, 2)", "pm.Binomial('k', 10, p / 2, observed=3)"))
    outcome = command(line)
    assert outcome.status == 4 and outcome.out.count(answer) == 1


def test_the_json_keeps_its_keys(command):
    write("a.py", coin() + RIGHT)
    summary = {"mean", "sd", "eti89_lb", "eti89_ub"}
    for record in (command(f"{COIN} --json").json, *command("check a.py --json").json):
        assert record.keys() >= {"file", "model", "log_evidence", "verdict", "reason", "seed"}
        assert record.keys() >= {"notation", "diagnostics"}
        assert record["exact"].keys() >= {"method", "error", "posterior"}
        assert record["variables"]["p"].keys() >= summary | {"source"}
        assert record["variables"]["p"]["mcmc"].keys() >= summary | {"ess_bulk", "r_hat"}


def test_a_sampled_model_shows_its_exact_interval(command):
    write("a.py", coin())
    row = next(x for x in command("check a.py --seed 1").out.splitlines() if x.startswith("p "))
    assert all(f" {end:.3f} " in row for end in stats.beta(4, 8).interval(0.89))


def test_a_moment_that_does_not_exist_says_so_and_the_unknowns_come_first(command):
    write(
        "a.py",
        f"{HEAD}with pm.Model() as model:\n"
        "    pm.Deterministic('curve', pm.Normal('level') * np.arange(1, 200))\n"
        "    pm.Cauchy('wide', 0, 1)\n    pm.InverseGamma('tall', 1.5, 1)",
    )
    lines = command("check a.py --method exact").out.splitlines()
    first = next(i for i, line in enumerate(lines) if "eti89_lb" in line) + 1
    level, wide, tall, curve = (line.split() for line in lines[first : first + 4])
    assert (level[0], wide[:2], curve[0]) == ("level", ["wide", "undefined"], "curve[0]")
    assert (float(tall[1]), tall[2]) == (2, "infinite")
    variables = command("check a.py --method exact --json").json[0]["variables"]
    assert variables["tall"]["no_value"] == {"sd": "infinite"}


def test_a_discrete_variable_shows_the_probabilities_of_its_states(command):
    write("a.py", coin("pm.Bernoulli('z', 0.5)", "pm.Bernoulli('y', 0.2 + 0.4 * p, observed=1)"))
    assert "P(z=0) = 0.25, P(z=1) = 0.75" in command("check a.py --method exact").out
    z = command("check a.py --method exact --json").json[0]["variables"]["z"]
    assert z["states"] == pytest.approx({"0": 0.25, "1": 0.75})


def test_a_report_names_no_folder(command, tmp_path):
    write("flips.csv", "heads\n1\n0\n")
    files = f"{tmp_path}/flips.csv --report {tmp_path}/out.html"
    command(f"fit beta-binomial {files} --heads heads --method exact")
    assert "flips.csv" in Page("out.html").text and tmp_path.name not in Page("out.html").text


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("method", ["exact", "both"])
def test_the_report_is_whole_and_names_stay_text(command, method):
    names = ["<script>alert(1)</script>", r"$\broken{$ & co", "{{ 7 * 7 }}"]
    Path("<b>.csv").write_text(f"<i>,n\n{names[0]},5\n{names[1]},3\n{names[2]},1\n<u>,\n")
    outcome = command(
        "fit dirichlet-multinomial <b>.csv --categories <i> --counts n --alpha 2 --seed 31 "
        f"--method {method} --report out.html"
    )
    page = Page("out.html")
    assert outcome.status == 0
    assert not {"script", "b", "i", "u"} & set(page.tags)
    assert "math" in page.tags
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 2
    parts = ["Dirichlet([7, 5, 3])", "Worked steps", "MAP", "Seed: 31", "pymc 6", "no value for n"]
    assert all(part in page.text for part in [*names, *parts])
    assert "Not available" not in page.text
    assert ("Largest R-hat" in page.text) == (method == "both")


@pytest.mark.parametrize("method", ["exact", "both"])
def test_saved_draws_open_in_arviz(command, method):
    command(f"{COIN} --method {method} --seed 1 --save out.nc")
    draws = az.from_netcdf("out.nc").posterior["p"]
    assert float(draws.mean()) == pytest.approx(POSTERIOR.mean(), abs=0.1 * POSTERIOR.std())


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 2, "out.nc could not be written: No"),
    ],
)
def test_a_failed_write_leaves_the_earlier_file(command, monkeypatch, failure, status, message):
    def fail(path, content):
        path.write_text("half")
        raise failure

    Path("out.nc").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fail)
    outcome = command(f"{COIN} --method exact --save out.nc")
    (line,) = outcome.err.strip().splitlines()
    assert outcome.status == status and message in line
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out.nc": "earlier"}


@pytest.mark.parametrize("option", ["--report", "--save"])
def test_other_files_are_not_overwritten(command, option):
    Path("hw1.py").write_text("mine")
    assert "would overwrite hw1.py" in command(f"{COIN} {option} hw1.py").err
    assert Path("hw1.py").read_text() == "mine"


@pytest.mark.parametrize("method", ["exact", "both"])
def test_auxiliary_variables_are_only_in_the_json(command, method):
    line = f"fit gaussian-process --method {method} --seed 1"
    text = command(f"{line} --report out.html").out
    for shown in (text, Page("out.html").text):
        assert "f[1.0]" in shown and "z[0]" not in shown and "Not available" not in shown
    assert "z[0]" in command(f"{line} --json").json["variables"]
