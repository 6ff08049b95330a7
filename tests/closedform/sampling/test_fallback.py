"""PyMC's own samplers, which take what the other ways cannot."""

import signal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import closedform as cf
from closedform.sampling import SamplingWarning, run
from closedform.sampling.points import Unsupported
from tests.closedform.sampling.runs import built, sampled


@pytest.fixture(autouse=True)
def nothing_else_suits(monkeypatch):
    def refuse(*_):
        raise Unsupported("the test says so")

    monkeypatch.setattr(run, "_sample_rewritten", refuse)


def indexed(highest):
    k = pm.Binomial("k", highest, 0.5)
    mean = pm.Deterministic("mean", pt.as_tensor([0.0, 1, 2])[k] + pt.switch(k, 100, 99) * 2)
    pm.Normal("y", mean, 3, observed=200)


def test_small_constants_do_not_wrap_and_proposals_out_of_range_are_rejected():
    tree = sampled(built(indexed, 2))
    assert "untouched model (the test says so)" in tree.attrs["method"]
    assert set(tree["posterior"].data_vars) == {"k", "mean"}
    assert np.unique(tree["posterior"]["mean"]).tolist() == [198, 201, 202]
    weights = stats.binom.pmf([0, 1, 2], 2, 0.5) * stats.norm.pdf(200, [198, 201, 202], 3)
    assert tree["posterior"]["k"].mean() == pytest.approx(
        weights @ [0, 1, 2] / weights.sum(), abs=0.1
    )


def test_an_index_that_the_prior_lets_out_of_range_is_refused():
    with pytest.raises(cf.InvalidModel, match="'y' uses an index"):
        sampled(built(indexed, 3), draws=100)


def test_chains_that_cannot_cross_a_constraint_begin_apart_and_so_disagree():
    with pm.Model() as model:
        first, second = pm.Bernoulli("first", 0.5), pm.Bernoulli("second", 0.5)
        pm.Bernoulli("differ", pt.neq(first, second), observed=1)
    with pytest.warns(SamplingWarning, match="chains disagree"):
        tree = cf.sample(model, draws=50, chains=8, random_seed=1, progressbar=False)
    assert (tree["posterior"]["first"] != tree["posterior"]["second"]).all()


def test_ctrl_c_ends_all_chains_at_once(monkeypatch):
    step, steps = pm.Metropolis.astep, []

    def interrupted(*arguments):
        steps.append(None)
        if len(steps) == 10:
            signal.raise_signal(signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(pm.Metropolis, "astep", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sampled(built(indexed, 2))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(steps) == 10


def test_the_first_element_of_a_reversed_array_is_the_last():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        pm.Normal("y", pt.log(pt.dot(pt.exp(x)[::-1], np.array([1, 0]))), 1, observed=3)
    draws = sampled(model)["posterior"]["x"].values
    assert draws.mean(axis=(0, 1)) == pytest.approx([0, 1.5], abs=0.1)


def test_the_reciprocal_of_a_whole_number_has_all_its_digits():
    with pm.Model() as model:
        pm.Deterministic("share", 1 / (2 + pm.Bernoulli("k", 0.5)))
    assert np.unique(sampled(model)["posterior"]["share"]).tolist() == [1 / 3, 1 / 2]
