"""The rewrites for NUTS are used only where the graph proves them, and are audited."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import closedform as cf
from closedform.sampling.density import Density
from closedform.sampling.nuts import edges, target
from closedform.sampling.nuts.coordinates import coordinates
from tests.closedform.sampling.runs import built, sampled

INF = np.inf


def bounds(write):
    density = Density(built(write))
    plain = coordinates(density, "x", density.initial(transformed=True)["x"][0])
    found = edges.find_edges(density, "x", plain, edges.orderings(density).get("x", []))
    return found and [found.low.tolist(), found.high.tolist()]


def allowed(condition):
    pm.Potential("allowed", pt.switch(condition, 0, -INF))


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (lambda: pm.Uniform("y", 0, pm.Exponential("x", 1), observed=[2, 7]), [7, INF]),
        (lambda: pm.Uniform("y", (x := pm.Flat("x")) - 1, x + 1, observed=[2, 2.5]), [1.5, 3]),
        (lambda: pm.Uniform("y", 0, pt.exp(pm.Normal("x")), observed=[2, 7]), [np.log(7), INF]),
        (lambda: pm.Pareto("y", 2, pm.Uniform("x", 1, 9), observed=[4, 5]), [1, 4]),
        (lambda: pm.Binomial("y", pm.Uniform("x", 1, 500), 0.2, observed=16), [16, 500]),
        (lambda: allowed(~(2 * pm.Normal("x") > 3)), [-INF, 1.5]),
        (
            lambda: pm.Uniform("y", 0, pm.Normal("x", shape=3)[[0, 0, 2]], observed=[1, 3, 2]),
            [[3, -INF, 2], [INF] * 3],
        ),
    ],
)
def test_an_edge_is_read_from_the_graph(write, expected):
    np.testing.assert_allclose(bounds(write), expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda: allowed(((x := pm.Normal("x")) < -5) | (x > 0)),
        lambda: allowed(pm.Normal("x") ** 2 > 1),
        lambda: allowed(pm.Normal("x") > pm.Normal("other")),
        lambda: allowed(pm.Normal("x", shape=2).sum() > 0),
        lambda: allowed((pm.Normal("x", shape=2) > 0).any()),
        lambda: pm.Potential("penalty", pt.switch(pm.Normal("x") > 0, 0, -30)),
        lambda: pm.Normal("y", 0, pm.HalfNormal("x"), observed=1),
    ],
)
def test_what_is_no_fixed_edge_is_left_alone(write):
    assert bounds(write) is None


class Uncompiled(Exception):
    pass


def rows_kept(monkeypatch, write):
    """The longest array that the kernel would be given."""

    def stop(program, arrays, announce):
        raise Uncompiled(max(max(x.shape, default=1) for x in arrays))

    monkeypatch.setattr(target, "Kernel", stop)
    with pytest.raises(Uncompiled) as stopped:
        target.Target(Density(built(write)), {}, print)
    return stopped.value.args[0]


BITS = np.tile([0.0, 1, 1, 0, 1], 100)
POINTS = np.random.default_rng(0).normal(size=(500, 2))


@pytest.mark.parametrize(
    "write",
    [
        lambda: pm.Bernoulli("y", logit_p=pm.Normal("b") * BITS[::-1], observed=BITS),
        lambda: pm.Categorical("y", pm.Dirichlet("p", [1, 1]), observed=BITS),
        lambda: pm.Binomial("y", 3, pm.Beta("p", 1, 1), observed=BITS),
        lambda: pm.Exponential("y", pm.Gamma("rate", 2, 1), observed=BITS + 1),
        lambda: pm.MvNormal("y", pm.Normal("mu", shape=2), np.eye(2), observed=POINTS),
        lambda: pm.MvNormal("y", 0, pm.Wishart("cov", 4, np.eye(2)), observed=POINTS),
        lambda: pm.Normal("y", POINTS @ pm.Normal("b", shape=2), pm.HalfNormal("s"), observed=BITS),
        lambda: pm.Normal("y", pm.Normal("mu", shape=2), observed=POINTS),
    ],
)
def test_exchangeable_rows_are_collapsed(monkeypatch, write):
    assert rows_kept(monkeypatch, write) < 20


@pytest.mark.parametrize(
    "mean",
    [
        lambda steps: steps + 1e-9 * steps[::-1],
        lambda steps: pt.cumsum(steps),
        lambda steps: steps - steps.mean(),
        lambda steps: steps + steps[3],
        lambda steps: pt.special.softmax(steps, axis=0),
        lambda steps: steps + pt.switch(steps[0] > 50, steps.sum(), 0),
    ],
)
def test_rows_that_affect_each_other_are_kept(monkeypatch, mean):
    def write():
        pm.Normal("y", mean(pm.Normal("drift") * BITS), observed=BITS)

    assert rows_kept(monkeypatch, write) == len(BITS)


def test_a_gradient_of_nan_does_not_wall_off_a_region():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Normal("y", pt.switch(x > 0, pt.sqrt(x) ** 4, 0), 1e3, observed=0)
    draws = sampled(model, min_ess=1500)["posterior"]["x"].values.ravel()
    assert stats.kstest(draws, stats.norm.cdf).statistic < 0.05


def test_values_below_the_floor_are_not_cut_off_where_that_matters():
    with pm.Model() as model:
        pm.Normal("y", pt.log(pm.Gamma("x", 0.01, 1)), 20, observed=-260)
    tree = sampled(model)
    # The prior's slope in log x is 0.01, which moves the mean by 0.01 times the variance.
    assert np.log(tree["posterior"]["x"]).mean() == pytest.approx(-256, abs=3)


def test_an_edge_that_is_not_there_fails_the_audit(monkeypatch):
    monkeypatch.setattr(target, "find_edges", lambda *_: edges.Edges(np.array(8.0), np.array(INF)))
    with pytest.raises(cf.AuditFailed, match="top = 7.99.*is -inf"):
        sampled(built(lambda: pm.Uniform("y", 0, pm.Pareto("top", 1, 2), observed=[1.5, 2, 7])))


def test_a_density_that_is_wrongly_zero_is_not_left_to_the_fallback(monkeypatch):
    def nowhere(self, positions):
        return np.full(len(positions), -INF), np.zeros(positions.shape)

    monkeypatch.setattr(target.Kernel, "at_rows", nowhere)
    with pytest.raises(cf.AuditFailed, match="is -inf"):
        sampled(built(lambda: pm.Normal("y", pm.Normal("x"), observed=1)))


def test_a_bug_is_not_hidden_by_the_fallback(monkeypatch):
    monkeypatch.setattr(target, "collapsed", lambda *_: {}["a slip"])
    with pytest.raises(KeyError, match="a slip"):
        sampled(built(lambda: pm.Normal("y", pm.Normal("x"), observed=1)))
