"""`diagnose`, on draws whose health is known."""

import arviz as az
import numpy as np
import pytest
from scipy import signal as filters

from closedform.sampling.diagnostics import diagnose


def tree_of(values, **statistics):
    return az.from_dict(
        {"posterior": {"x": values}} | ({"sample_stats": statistics} if statistics else {})
    )


def test_diagnose_gives_the_ess_of_an_autoregression():
    noise = np.random.default_rng(0).normal(size=(4, 20_000))
    health = diagnose(tree_of(filters.lfilter([1], [1, -0.8], noise)))
    assert health.ess_bulk == pytest.approx(80_000 * 0.2 / 1.8, rel=0.1)
    assert not health.problems


@pytest.mark.parametrize("elements", [1, 500])
def test_diagnose_finds_one_stray_chain(elements):
    values = np.random.default_rng(0).normal(size=(4, 500, elements))
    values[0, :, -1] += 2
    health = diagnose(tree_of(values))
    assert health.r_hat > 1.2
    assert "disagree on x" in health.problems[0]


def test_diagnose_frozen_chains_constants_and_divergences():
    assert diagnose(tree_of(np.repeat([[0], [1], [0], [1]], 100, axis=1))).r_hat > 10
    assert not diagnose(tree_of(np.ones((4, 100)))).problems
    values = np.random.default_rng(0).normal(size=(1, 1000))
    health = diagnose(tree_of(values, diverging=np.arange(1000)[None] < 100))
    assert health.problems == ["10% of the draws diverged"]


@pytest.mark.parametrize("rounded", [False, True])
def test_the_figures_are_arvizs_worst_over_all_elements(rounded):
    noise = np.random.default_rng(0).standard_t(3, size=(4, 101, 150))
    values = filters.lfilter([1], [1, -0.3], noise, axis=1)
    tree = tree_of(values.round() if rounded else values)
    health = diagnose(tree)
    assert health.r_hat == pytest.approx(float(az.rhat(tree)["x"].max()))
    assert health.ess_bulk == pytest.approx(float(az.ess(tree)["x"].min()))
    tails = az.ess(tree, method="tail", prob=0.05)["x"]
    assert health.ess_tail == pytest.approx(float(tails.min()))
