"""A quick slice of the fuzzer, and proof that it knows right answers from wrong ones."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from closedform.engine import posterior
from fuzz.families import REAL, whole
from fuzz.outcomes import FAILURES, Outcome
from fuzz.programs import Program, Unknown, write
from fuzz.trial import judged, trial
from fuzz.truth import Truth

SLICES = {"exact": 40, "sample": 4, "estimates": 5, "evidence": 3, "verdict": 4}


def groups(count):
    """A mean and some groups' effects, which are jointly Normal with the data."""
    data = np.arange(count) * 1.5
    lines = [
        'm = pm.Normal("m", 0, 2)',
        f'x = pm.Normal("x", m, 1, shape={count})',
        f'pm.Normal("y", x, 1, observed={data.tolist()})',
    ]
    return Program(lines, [Unknown("m", REAL), Unknown("x", REAL, count)]), data


@pytest.mark.parametrize(("route", "count"), SLICES.items())
def test_the_first_programs_show_no_bug(route, count):
    results = [trial(route, seed) for seed in range(count)]
    assert [result for result in results if result.outcome in FAILURES] == []
    assert Counter(result.outcome for result in results)[Outcome.RIGHT] >= count / 2


def test_a_seed_always_writes_the_same_program():
    assert write(7).source == write(7).source != write(8).source


@pytest.mark.parametrize("count", [1, 4], ids=["all cells", "random cells"])
def test_brute_force_finds_a_normal_posterior_within_its_own_tolerance(count):
    program, data = groups(count)
    with np.errstate(all="ignore"):
        truth = Truth(program)
    precision = 1 / 4 + count / 2
    evidence = stats.multivariate_normal(np.zeros(count), 4 + 2 * np.eye(count)).logpdf(data)
    rights = data.sum() / 2 / precision, precision**-0.5, evidence
    for found, right in zip([*truth.moments("m", 0), truth.log_evidence], rights, strict=True):
        assert found.settled
        assert abs(found.value - right) <= found.tolerance < 0.3


def test_brute_force_sums_an_unbounded_count():
    lines = ['pm.Binomial("seen", pm.Poisson("n", 5), 0.5, observed=3)']
    mean, sd = Truth(Program(lines, [Unknown("n", whole(0, np.inf))])).moments("n", 0)
    # Thinning a Poisson count leaves the unseen part Poisson(2.5).
    assert (mean.value, sd.value) == pytest.approx((5.5, 2.5**0.5))


@pytest.mark.parametrize("count", [1, 4])
def test_the_answer_to_slightly_other_data_is_called_wrong(monkeypatch, count):
    program, data = groups(count)
    assert judged("exact", program)[0] == Outcome.RIGHT
    lines = [x.replace(str(data.tolist()), str((data + 0.5).tolist())) for x in program.lines]
    other = posterior._solve(Program(lines).build())
    monkeypatch.setattr(posterior, "_solve", lambda model: other)
    assert judged("exact", program)[0] == Outcome.AUDIT_FAILED
    monkeypatch.setattr(posterior.Posterior, "audit", lambda self, model: None)
    assert judged("exact", program)[0] == Outcome.WRONG
