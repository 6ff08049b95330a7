"""The model as ``fit`` and ``check`` print it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from gallery.cli.report.notation import describe


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda a, b, k: a - (b - a), "a - (b - a)"),
        (lambda a, b, k: a / (2 * b), "a / (2 * b)"),
        (lambda a, b, k: (a**b) ** 2, "(a ** b) ** 2"),
        (lambda a, b, k: (-2) ** k, "(-2) ** k"),
        (lambda a, b, k: (a + b).sum(), "sum(a + b)"),
        (lambda a, b, k: b.prod(), "f(b)"),
        (lambda a, b, k: (a + b)[k], "(a + b)[k]"),
        (lambda a, b, k: b[1:], "b[1:]"),
        (lambda a, b, k: b[:, 1], "f(b)"),
        (lambda a, b, k: b @ b.T, "b @ b.T"),
        (lambda a, b, k: pt.constant([0.1, 0.9])[k], "[0.1, 0.9][k]"),
        (lambda a, b, k: a.astype("int64"), "f(a)"),
        (lambda a, b, k: pm.Data("x", np.arange(20.0)) * a, "[20 values] * a"),
    ],
)
def test_expressions_mean_what_the_graph_does(build, expected):
    with pm.Model() as model:
        a, b, k = pm.Normal("a"), pm.Normal("b", shape=(2, 2)), pm.Bernoulli("k", 0.5)
        pm.Deterministic("d", build(a, b, k))
    assert describe(model)[-1] == f"d = {expected}"


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: pm.Gamma("x", 2, 4), "Gamma(shape=2, rate=4)"),
        (lambda: pm.Exponential("x", scale=4), "Exponential(rate=0.25)"),
        (lambda: pm.Normal("x", 1, tau=4), "Normal(mu=1, sigma=0.5)"),
        (lambda: pm.Normal("x", 1e9 + 0.25, 0.5), "Normal(mu=1000000000.25, sigma=0.5)"),
        (lambda: pm.HalfNormal("x", 3), "HalfNormal(3)"),
        (lambda: pm.Flat("x"), "Flat()"),
        (lambda: pm.Truncated("x", pm.Gamma.dist(2, 4), upper=3), "TruncatedGamma(...)"),
    ],
)
def test_parameters_are_named_as_they_are_meant(build, expected):
    with pm.Model() as model:
        build()
    assert describe(model) == [f"x ~ {expected}"]


def test_a_mask_does_not_read_as_positions():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=2)[np.array([True, False])], observed=[1.0])
    assert "x[[True, False]]" in describe(model)[1]
