"""The NumPy interpreter, its forms and its dependencies, against PyTensor's own evaluation."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode

from closedform.graph.dependence import Dependence
from closedform.graph.evaluation import Evaluator
from closedform.graph.forms import Form
from closedform.graph.layout import Layout, Segment
from closedform.graph.symbolic import NotConjugate

RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(3, 3)) + 3 * np.eye(3)
CUBE = RNG.normal(size=(3, 3, 3))

x = pt.vector("x", shape=(3,))
k = pt.lvector("k", shape=(3,))

READABLE = {
    "arithmetic": lambda: (2 - x) / 4 + x[0] * 3 - (-x),
    "reversed": lambda: x[::-1],
    "picked": lambda: x[k],
    "picked once": lambda: x[k[0]] * np.arange(4),
    "masked": lambda: x[np.array([True, False, True])],
    "switched": lambda: pt.switch(k > 0, x, 1 - x[2]),
    "switched to a number": lambda: pt.switch(k > 1, 0.5, x),
    "blended": lambda: pt.eq(k, 1) * x[0] + pt.neq(k, 1) * x[1],
    "stacked": lambda: pt.stack([x[0], 1.0, x.sum()]),
    "joined": lambda: pt.concatenate([x, [7.0], 2 * x]).reshape((1, 7)).T,
    "left product": lambda: MATRIX @ x,
    "right product": lambda: pt.dot(x, MATRIX),
    "inner product": lambda: pt.dot(x, MATRIX[0]),
    "stack of products": lambda: CUBE @ x,
    "chosen matrix": lambda: pt.as_tensor(CUBE)[k[1]] @ x,
    "sums": lambda: (MATRIX * x).sum(axis=0) + (MATRIX * x).mean(axis=1),
    "running sum": lambda: pt.cumsum(MATRIX * x, axis=0),
    "differences": lambda: pt.diff(x),
    "written": lambda: pt.set_subtensor(pt.zeros(5)[[0, 3]], x[:2]),
    "tiled": lambda: pt.tile(x, (2, 2)),
    "diagonal": lambda: pt.diag(x),
    "triangular solve": lambda: pt.linalg.solve_triangular(MATRIX, x, lower=True),
    "solve": lambda: pt.linalg.solve(MATRIX, x),
    "root": lambda: 1 / pt.sqrt(3 * x),
    "powers": lambda: abs(x) ** -0.5 * pt.sign(x) * x**2,
    "scaled inverse": lambda: pt.linalg.inv(MATRIX * x[0]),
    "broadcast": lambda: pt.broadcast_to(x, (2, 3)) + pt.zeros_like(pt.exp(x)),
    "doubling loop": lambda: _grown(x),
}
NONLINEAR = {
    "exponential": lambda: pt.exp(x) + pt.sigmoid(x) + pt.softplus(x) + pt.gammaln(x),
    "product": lambda: x[0] * x[1],
    "shifted square": lambda: (x + 1) ** 2,
    "truncated": lambda: pt.cast(3 * x, "int64") // 2,
    "clipped": lambda: pt.clip(x, 0.7, 1.2),
    "compared": lambda: (x > 1).sum() + (x > 1),
    "largest": lambda: pt.maximum(x, 1).max() + pt.argmax(x),
    "softmax": lambda: pt.special.softmax(x),
    "sorted": lambda: pt.sort(x),
    "ranks": lambda: pt.argsort(pt.outer(x, x[::-1] - 1), axis=0),
    "largest of each row": lambda: pt.argmax(pt.outer(x - 1, x), axis=-1),
    "largest of a table": lambda: pt.argmax(pt.outer(x, x[::-1] - 1)),
    "running product": lambda: pt.cumprod(x),
    "factorised": lambda: pt.linalg.cholesky(pt.outer(x, x) + np.eye(3)),
    "determinant": lambda: pt.linalg.det(MATRIX * x),
    "added twice": lambda: pt.inc_subtensor(pt.zeros(3)[k], x),
}
DISCRETE = {
    "table": lambda: pt.as_tensor(CUBE)[k[0], k[1]],
    "rows": lambda: pt.as_tensor(MATRIX)[k],
    "columns": lambda: pt.as_tensor(MATRIX)[:, k],
    "middle": lambda: pt.as_tensor(CUBE)[:, k],
    "apart": lambda: pt.as_tensor(CUBE)[k, :, k[::-1]],
    "number and array apart": lambda: pt.as_tensor(CUBE)[1, :, k],
    "negative": lambda: pt.as_tensor(MATRIX)[k - 2, 0],
    "itself": lambda: k[k],
    "neighbours": lambda: k[1:] ^ k[:-1],
    "reciprocal": lambda: 1 / (k + 3) + pt.reciprocal(pt.as_tensor(3)) + 2.0 ** (-k),
    "logic": lambda: ~((k > 0) & (k < 2)) | pt.eq(k % 2, 0),
    "row sums": lambda: pt.stack([k, k[::-1] * 0 + 1]).sum(axis=0),
    "padded": lambda: pt.concatenate([[5], k]),
    "product": lambda: MATRIX @ k,
}


def _grown(value):
    for _ in range(30):
        value = value + 0.1 * value[::-1]
    return value


POINTS = {"x": RNG.uniform(0.5, 1.5, (5, 3)), "k": RNG.integers(3, size=(5, 3))}


def by_pytensor(expression, points=POINTS):
    mode = Mode(linker="py", optimizer=None)
    function = pytensor.function([x, k], expression, mode=mode, on_unused_input="ignore")
    return np.array([function(*point) for point in zip(points["x"], points["k"], strict=True)])


def interpret(expression, **values):
    return Evaluator({x: "x", k: "k"}, {}, POINTS | values)(expression)


def symbolic_x():
    return Form.variable(Layout([Segment("x", 3, positive=True)]), "x", (3,))


@pytest.mark.parametrize("name", READABLE | NONLINEAR | DISCRETE)
def test_numbers_match_pytensor(name):
    expression = (READABLE | NONLINEAR | DISCRETE)[name]()
    expected, found = by_pytensor(expression), interpret(expression)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("name", READABLE)
def test_forms_match_pytensor(name):
    expression = READABLE[name]()
    expected, form = by_pytensor(expression), interpret(expression, x=symbolic_x())
    assert form.shape[1:] == expected.shape[1:]
    np.testing.assert_allclose(form.at(POINTS["x"]), expected, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("name", NONLINEAR)
def test_anything_else_is_not_conjugate(name):
    with pytest.raises(NotConjugate) as failure:
        interpret(NONLINEAR[name](), x=symbolic_x())
    assert set(failure.value.names) == {"x"}


@pytest.mark.parametrize("name", DISCRETE)
def test_no_dependency_is_missed(name):
    expression = DISCRETE[name]()
    states = np.array(list(np.ndindex(3, 3, 3)))
    values = by_pytensor(expression, {"x": np.ones((27, 3)), "k": states})
    values = values.reshape(3, 3, 3, *values.shape[1:]).astype(float)
    found = interpret(expression, k=Dependence((3,), np.arange(3).reshape(1, 3, 1)))
    assert found.lengths == values.shape[3:]
    for element in range(3):
        moves = np.ptp(values, axis=element).max(axis=(0, 1)) > 0
        assert np.all((found.ids[0] == element).any(axis=-1) | ~moves)


def test_a_lookup_depends_on_its_own_index_alone():
    found = interpret(DISCRETE["rows"](), k=Dependence((3,), np.arange(3).reshape(1, 3, 1)))
    assert [set(row.ravel()) - {-1} for row in found.ids[0]] == [{0}, {1}, {2}]


@pytest.mark.parametrize(
    "build",
    [
        lambda: pt.as_tensor([5.0, 7.0, 11.0])[: k[0]].sum(),
        lambda: k[k > 0].size,
        lambda: pt.unique(k).size,
        lambda: pt.ones_like(k[k > 0]).sum() * np.arange(2),
        lambda: pt.arange(k[0]).sum() + pt.nonzero(k)[0].shape[0],
    ],
)
def test_a_length_that_varies_is_followed_point_by_point(build):
    points = np.array([[1, 0, 0], [2, 0, 1], [2, 2, 2]])
    theirs = pytensor.function([k], build(), mode=Mode(linker="py", optimizer=None))
    np.testing.assert_array_equal(interpret(build(), k=points), [theirs(row) for row in points])
    found = interpret(build(), k=Dependence((3,), np.arange(3).reshape(1, 3, 1)))
    assert 0 in found.ids


def test_a_graph_deeper_than_the_recursion_limit():
    expression = x
    for _ in range(1500):
        expression = expression + x
    np.testing.assert_allclose(interpret(expression), 1501 * POINTS["x"])
