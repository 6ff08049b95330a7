"""Interval arithmetic holds every value that PyTensor gives within the ranges."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from closedform.graph.intervals import Interval
from closedform.sampling.points import Points

x, y = pt.dvectors("x", "y")
EXPRESSIONS = [
    x + y - 2 * x * y,
    x / y,
    pt.reciprocal(abs(x)),
    x // y,
    x % abs(y),
    x**2 - pt.sqr(y),
    x**3,
    x**-2,
    abs(x) ** y,
    pt.exp(x) + pt.log(y) + pt.log1p(x) + pt.sqrt(y),
    pt.gammaln(x),
    pt.sigmoid(x) * pt.tanh(y),
    pt.clip(x, y, 1),
    pt.maximum(x, y) - pt.minimum(-x, y),
    pt.switch(x > y, x, -y) + pt.switch(pt.floor(x), 1, y),
    (x <= y) & ~pt.eq(pt.floor(x), 0) | pt.neq(pt.sign(y), 1),
    x.astype(int) + pt.ceil(y).astype(bool),
    pt.stack([x.sum(), x.prod(), abs(x).prod(), x.max(), y.min(), (x > 0).all(), (y > 0).any()]),
    pt.outer(x, y) @ y,
    x[(y > 0).astype(int)],
    pt.sin(x).cumsum(),
]


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=map(str, range(len(EXPRESSIONS))))
def test_bounds_hold_values_inside_and_at_the_ends(expression):
    compute = pytensor.function([x, y], expression, mode="FAST_COMPILE", on_unused_input="ignore")
    generator = np.random.default_rng(0)
    for _ in range(30):
        low, high = np.sort(generator.integers(-6, 7, size=(2, 2, 1, 2)) / 2, axis=0)
        known = {x: Interval.between(low[0], high[0]), y: Interval.between(low[1], high[1])}
        bounds = Points({}, known)(expression)
        for shares in generator.choice([0, 0.3, 0.5, 1], size=(8, *low.shape)):
            with np.errstate(all="ignore"):
                value = compute(*(low + shares * (high - low))[:, 0]).astype(float)
            inside = (bounds.low - 1e-9 <= value) & (value <= bounds.high + 1e-9)
            assert np.all(inside | ~np.isfinite(value))


def test_a_squared_distance_is_bounded_over_an_infinite_range():
    bounds = Points({}, {x: Interval.between([[5.0]], [[np.inf]])})(-((x - 2) ** 2) - pt.log(x))
    assert bounds.high == pytest.approx(-9 - np.log(5))
