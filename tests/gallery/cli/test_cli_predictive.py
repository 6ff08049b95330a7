"""The warning that a model does not suit its data."""

from pathlib import Path

import numpy as np
import pytest

from gallery.cli.predictive import find_fault

UNEVEN = "fit poisson-rate --counts 4,2,30,3,25,1 --exposure 90,40,10,70,5,20 --shape 1 --rate 1"
EVEN = "fit poisson-rate --counts 19,7,2,13,0,5 --exposure 90,40,10,70,5,20 --shape 1 --rate 1"


def test_the_warning_is_in_the_terminal_the_json_and_the_report(command):
    outcome = command(f"{UNEVEN} --seed 1 --report out.html")
    warning = command(f"{UNEVEN} --seed 1 --json").json["predictive_warning"]
    assert outcome.status == 0 and "counts[4]" in warning and "25 was seen" in warning
    assert warning in " ".join(outcome.out.partition("Verdict: agree")[2].split())
    page = Path("out.html").read_text("utf-8")
    assert warning in page and 'class="verdict agree"' not in page


def test_a_model_that_suits_its_data_gets_none(command):
    assert "predictive_warning" not in command(f"{EVEN} --method exact --seed 1 --json").json


def poisson_replicates(generator, y, count):
    rate = generator.gamma(1 + y.sum(), 1 / (1 + len(y)), (count, 1))
    return generator.poisson(rate, (count, len(y)))


def normal_replicates(generator, y, count):
    variance = ((y - y.mean()) ** 2).sum() / generator.chisquare(len(y) - 1, (count, 1))
    mean = generator.normal(y.mean(), np.sqrt(variance / len(y)))
    return generator.normal(mean, np.sqrt(variance), (count, len(y)))


@pytest.mark.parametrize(("size", "count"), [(5, 2000), (100, 400), (1000, 20)])
def test_false_alarms_are_rare(size, count):
    generator, alarms = np.random.default_rng(0), 0
    for _ in range(150):
        counts = generator.poisson(generator.gamma(1), size)
        alarms += bool(find_fault("y", counts, poisson_replicates(generator, counts, count), 1))
        y = generator.normal(3, 2, size)
        alarms += bool(find_fault("y", y, normal_replicates(generator, y, count), 2))
    assert alarms <= 3  # 1%


@pytest.mark.parametrize(
    ("make", "replicate", "words"),
    [
        (lambda g: np.append(g.normal(25, 5, 60), -44), normal_replicates, "but -44 was seen"),
        (lambda g: g.normal(np.repeat([0, 8], 100)), normal_replicates, "formed groups"),
        (lambda g: g.binomial(22, 0.9, 60), poisson_replicates, "vary much less"),
        (lambda g: g.poisson(np.repeat([0, 6], 40)), poisson_replicates, "vary more"),
    ],
)
def test_plain_faults_are_named(make, replicate, words):
    generator = np.random.default_rng(0)
    y = make(generator)
    assert words in find_fault("y", y, replicate(generator, y, 400), 2)


@pytest.mark.parametrize("size", [1, 3, 25])
def test_a_right_model_with_an_unknown_for_each_group_gets_none(size):
    generator = np.random.default_rng(0)
    y = generator.normal(generator.normal(0, 3, (300, 1)), 1, (300, size))
    precision = size + 1 / 9
    means = generator.normal(y.sum(axis=1) / precision, precision**-0.5, (400, 300))
    assert find_fault("y", y, generator.normal(means[..., None], 1, (400, 300, size)), 300) is None


def test_many_categories_get_none(command):
    counts = ",".join(map(str, np.random.default_rng(0).poisson(20, 200)))
    outcome = command(f"fit dirichlet-multinomial --counts {counts} --method exact --seed 1")
    assert outcome.status == 0 and "Warning" not in outcome.out


def test_one_rare_event_is_no_fault():
    assert find_fault("earthquake", np.array(1), np.zeros(2000), 1) is None
