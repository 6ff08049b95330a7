"""``fit``: its options, and the text and JSON that it prints."""

import re
from pathlib import Path

import pytest
from scipy import stats

from gallery.cli import factories

COIN = "fit beta-binomial --heads 437 --flips 980 --a 1 --b 1"
POSTERIOR = stats.beta(438, 544)


@pytest.mark.parametrize(
    ("method", "verdict", "source", "sds"),
    [
        ("exact", None, "exact", 1e-9),
        ("both", "agree", "exact", 1e-9),
        ("mcmc", "unchecked", "mcmc", 0.1),
    ],
)
def test_json(command, method, verdict, source, sds):
    outcome = command(f"{COIN} --method {method} --seed 1 --json")
    result, p = outcome.json, outcome.json["variables"]["p"]
    assert (outcome.status, result["verdict"], p["source"]) == (0, verdict, source)
    assert (p["mean"], p["sd"]) == pytest.approx(
        (POSTERIOR.mean(), POSTERIOR.std()), abs=sds * POSTERIOR.std()
    )
    # Under a flat prior every number of heads is equally likely.
    assert result["log_evidence"] == (None if method == "mcmc" else pytest.approx(-6.88857246))


def test_the_printed_seed_repeats_the_run(command):
    first = command(f"{COIN} --method mcmc").out
    seed = re.search(r"Seed: (\d+)", first)[1]
    assert command(f"{COIN} --method mcmc --seed {seed}").out == first


def test_an_sd_that_does_not_exist_is_null(command):
    result = command("fit gaussian-mean --data 3 --scale 1 --method exact --json").json
    assert result["variables"]["variance"]["sd"] is None


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("poisson-rate --counts 2,3 --exposure 100", "rate ~ Gamma(shape=1, rate=4)"),
        ("gaussian-mean --data -1,3 --shape 2", "variance ~ InverseGamma(shape=2, scale=16)"),
        ("gaussian-mean --data -1,3", "mu ~ Flat()"),
        ("gaussian-mean --data -1,3", "none, because the reference prior is improper; give --"),
        ("poisson-rate --counts 2", "none, because the prior was taken from the data; give --rate"),
        ("gaussian-process", "with length_scale = 1, amplitude = 1, noise = 0.1, mean = 0"),
        ("coin-choice --flips HT --coins 1/2,1 --prior 1/4,3/4", "Categorical([0.25, 0.75])"),
        ("eight-schools --centred", "theta ~ Normal(mu=mu, sigma=tau)"),
        ("coin-choice --flips 0001", "observed: [0, 0, 0, 1]"),
        ("coin-choice --flips 1010", "observed: [1, 0, 1, 0]"),
        ("beta_binomial --heads yes,no,yes", "p ~ Beta(4, 3)"),
    ],
)
def test_priors_are_printed_with_their_numbers(command, line, expected):
    assert expected in command(f"fit {line} --method exact").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("beta-binomial --heads 3", "--flips is needed as well"),
        ("beta-binomial --heads 1,000 --flips 2000", "a comma separates values"),
        ("poisson-rate --counts 1,-2", "--counts must be zero or more, not -2 (value 2)"),
        ("gaussian-mean --prior-sd wide", "--prior-sd must be a number, not 'wide'"),
        ("gaussian-mean --data 2,2", "give --sigma or --scale"),
        ("coin-choice --flips HT --coins 0,1", "probability zero"),
        ("beta-binomal", "Did you mean beta-binomial?"),
        ("beta-binomial absent.csv --heads x", "absent.csv"),
        ("beta-binomial --seed -1", "--seed"),
        ("gaussian-mixture --method exact", "no exact answer"),
        ("beta-binomial --report nowhere/out.html", "not a file in a folder"),
    ],
)
def test_bad_input(command, line, message):
    outcome = command(f"fit {line}")
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize("name", factories.factories(with_data=True))
def test_every_parameter_is_a_documented_option(command, name):
    text = command(f"fit {name} --help").out
    for parameter in factories.find(name).parameters:
        assert parameter.help
        assert "".join(parameter.help.split()) in "".join(text.split())


def test_a_new_factory_needs_no_code_in_the_command(command, monkeypatch, tmp_path):
    import models

    Path("tries.py").write_text(
        "import pymc as pm\n"
        "def tries(needed=None, *, b=1):\n"
        "    with pm.Model() as model:\n"
        "        pm.Geometric('needed', pm.Beta('p', 1, b), observed=needed)\n"
        "    return model\n"
    )
    monkeypatch.setattr(factories, "FOLDER", tmp_path)
    monkeypatch.setattr(models, "__path__", [str(tmp_path)])
    assert "p ~ Beta(3, 9)" in command("fit tries --needed 3,4 --b 4 --method exact").out


def test_a_mixture_that_is_not_sampled_names_its_clusters(command):
    out = command(
        "fit gaussian-mixture --data 1,1.2,0.8,9,9.2,8.8 --components 2 --method exact"
    ).out
    low, high = (float(x) for x in re.findall(r"Cluster \d: share .*?, \S+ (\S+) \+/-", out))
    assert (low, high) == pytest.approx((1, 9), abs=0.2)
    assert "labels can swap" in out
