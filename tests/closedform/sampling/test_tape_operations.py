"""Each kind of operation on the tape against PyTensor, and what is left to the compiler."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse
from scipy import special, stats

import closedform as cf
from closedform.sampling.backend import kernel as kernels
from closedform.sampling.density import Density
from closedform.sampling.nuts.target import Target
from closedform.sampling.points import Points
from tests.closedform.sampling.runs import built, sampled
from tests.closedform.sampling.tapes import assert_matches_pytensor, kernel_of, never

RANDOM = np.random.default_rng(0)
GROUP, FLAG = RANDOM.integers(0, 3, 200), RANDOM.integers(0, 2, 200)
DATA, WIDE = RANDOM.normal(size=200), RANDOM.normal(size=(3, 40))
solve_triangular = pt.linalg.solve_triangular


def square(x):
    """Two positive definite matrices of side 3."""
    return x @ x.mT + np.eye(3)


# Each takes an array of shape (2, 3, 4).
OPERATIONS = {
    "slices": lambda x: x[::-1, 1:, ::2] * x[0, :2, 1::2],
    "repeated indices": lambda x: x[[0, 1, 1, 0], :, [3, 3, 3, 0]] ** 2,
    "transposing": lambda x: x.transpose(2, 0, 1).reshape((4, 6)) * x.reshape((4, 6)),
    "broadcasting": lambda x: x[:, :, :1] * x[:1, :1] / (2 + x[0, :, 0, None] ** 2),
    "joining constants": lambda x: pt.exp(pt.concatenate([x[0], np.ones((2, 4)), x[1, ::-1]])),
    "setting": lambda x: x[0, [2, 0]].set(x[1, :2] ** 2) ** 2,
    "adding at repeated places": lambda x: pt.ones(5)[[1, 1, 4, 1]].inc(x[0, 0]) ** 2,
    "adding to a slice": lambda x: x[:, 1:].inc(x[0, 0]) ** 2,
    "splitting": lambda x: pt.split(x, [1, 3], n_splits=2, axis=2)[1] ** 2,
    "repeating": lambda x: pt.repeat(x, [2, 0, 3], axis=1) ** 2,
    "an empty array": lambda x: x[0, 0] + pt.exp(x[:, 3:]).sum(),
    "sums": lambda x: x.sum(axis=(0, 2)) * x.sum(axis=1).mean(),
    "products": lambda x: x.prod(axis=0) + x.prod(axis=2).sum(),
    "extremes": lambda x: x.max(axis=1) * x.min(axis=(0, 1)),
    "running sums": lambda x: x.cumsum(axis=1) * x.ravel()[:23].cumsum()[-4:],
    "running products": lambda x: x.cumprod(axis=2),
    "logsumexp": lambda x: pt.logsumexp(x, axis=0) + pt.special.log_softmax(x[0], axis=1),
    "logic": lambda x: x * ((x > 0) & (x < 1) | ~(x[0] >= -1) ^ (x[1] <= 0)),
    "all and any": lambda x: x[0] * (x > -0.5).all(axis=0) + x[1] * (x > 0.5).any(axis=0),
    "clipping": lambda x: pt.clip(x, -0.5, pt.abs(x[0])) + pt.maximum(x[0], pt.minimum(x[1], 0.3)),
    "rounding": lambda x: x * (pt.floor(x) + pt.ceil(x) + pt.round(x) + (3 * x).astype("int64")),
    "powers": lambda x: pt.exp(x) ** x[0] + x**3 + pt.abs(x) ** -0.5,
    "angles": lambda x: pt.sin(x) * pt.cos(x[0]) + pt.tanh(x) + pt.arctan2(x[0], x[1]),
    "rarer functions": lambda x: pt.arcsinh(x) + pt.psi(pt.exp(x)) + pt.erfinv(pt.tanh(x) / 2),
    "near one and zero": lambda x: pt.log1mexp(-pt.exp(x)) + pt.expm1(x) + pt.erf(x),
    "ifelse": lambda x: ifelse(x.sum() > 0, x[0] ** 2, pt.exp(x[1])),
    "few different elements": lambda x: pt.switch(FLAG, pt.exp(x[0, GROUP, 0]), x[1, GROUP, FLAG]),
    "a sum of repeats": lambda x: (FLAG * x[0, GROUP, 1] ** 2).sum() + x[1, GROUP, 0].sum(),
    "repeats beside data": lambda x: (pt.exp(x[0, GROUP, FLAG]) - DATA) ** 2,
    "matrix products": lambda x: (x.mT @ WIDE).sum(axis=0) * (x[0, 0] @ x[1, 0]),
    "diagonals": lambda x: pt.diag(x[0, 0]) @ x[1].T + pt.diagonal(x, 0, 1, 2).sum(axis=0),
    "Cholesky": lambda x: pt.linalg.cholesky(square(x)),
    "upper Cholesky": lambda x: pt.linalg.cholesky(square(x)[0], lower=False),
    "inverse": lambda x: pt.linalg.inv(x[..., :3]),
    "determinant": lambda x: pt.linalg.det(x[..., 1:]) + pt.linalg.slogdet(x[0, :, :3])[1],
    "solve": lambda x: pt.linalg.solve(x[..., :3], x[..., 3], b_ndim=1),
    "solve, positive": lambda x: pt.linalg.solve(square(x), x, assume_a="pos", b_ndim=2),
    "lower solve": lambda x: solve_triangular(square(x), x, lower=True, b_ndim=2),
    "upper solve": lambda x: solve_triangular(square(x)[0], WIDE.T, lower=False, b_ndim=1),
    "unit solve": lambda x: solve_triangular(x[0, :, :3], x[1], lower=True, unit_diagonal=True),
    "stacked indexing": lambda x: pt.vectorize(lambda v: v[1:].inc(v[0]) ** 2, "(n)->(n)")(x),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation(name):
    x = pt.tensor(shape=(2, 3, 4))
    result = OPERATIONS[name](x)
    # Unequal weights, so that an element in the wrong place shows.
    assert_matches_pytensor((result.ravel() * pt.cos(pt.arange(result.size) * np.e)).sum(), [x])


def test_the_branch_not_taken_leaves_no_nan_in_the_gradient():
    x = pt.tensor(shape=(3,))
    kernel = kernel_of(pt.switch(x > 0, pt.sqrt(x) + pt.log(x), 3 * x).sum(), [x])
    logp, gradient = kernel(np.array([4.0, -1.0, 0.0]))
    assert logp == pytest.approx(2 + np.log(4) - 3)
    np.testing.assert_allclose(gradient, [0.5, 3, 3])


@pytest.mark.parametrize(
    "link", [pt.sigmoid, lambda x: 1 / (1 + pt.exp(-x)), lambda x: pt.exp(x) / (1 + pt.exp(x))]
)
def test_the_far_tails_of_a_logit_keep_their_digits(link):
    x = pt.tensor(shape=(2,))
    kernel = kernel_of(pm.logp(pm.Bernoulli.dist(link(x)), np.array([0, 1])).sum(), [x])
    logp, gradient = kernel(np.array([800.0, -900.0]))
    assert logp == pytest.approx(-1700)
    np.testing.assert_allclose(gradient, [-1, 1])


def test_an_invalid_parameter_has_no_density_and_spoils_no_later_call():
    x = pt.tensor(shape=(2,))
    covariance = pt.stack([[1, x[0]], [x[0], 1]])
    logp = pm.logp(pm.MvNormal.dist(0, covariance), [1, 2]) + pm.logp(pm.Poisson.dist(x[1]), 2)
    logps, _ = kernel_of(logp, [x]).at_rows(np.array([[1.5, 1], [0.5, -1], [0.5, 1]]))
    valid = stats.multivariate_normal.logpdf([1, 2], cov=[[1, 0.5], [0.5, 1]]) - 1 - np.log(2)
    np.testing.assert_allclose(logps, [-np.inf, -np.inf, valid])


def test_threads_do_not_share_working_memory():
    x = pt.tensor(shape=(1,))
    data = np.linspace(0, 1, 5000)
    kernel, positions = kernel_of(pt.gammaln(pt.exp(x) + data).sum(), [x]), DATA[:, None]
    with ThreadPoolExecutor(4) as pool:
        logps = pool.map(lambda rows: kernel.for_thread().at_rows(rows)[0], np.split(positions, 4))
    expected = special.gammaln(np.exp(positions) + data).sum(axis=1)
    np.testing.assert_allclose(np.concatenate(list(logps)), expected)


def test_look_alike_variables_need_no_compiler(monkeypatch):
    monkeypatch.setattr(kernels, "compile_program", lambda *_: never("compiled"))
    with pm.Model() as model:
        means, state = pm.Normal("means", [-2, 2], 0.3), pm.Bernoulli("state0", 0.5)
        for step in range(1, 9):
            state = pm.Bernoulli(f"state{step}", pt.switch(state, 0.8, 0.2))
            pm.Normal(f"y{step}", means[state], 0.5, observed=2.0 if step % 3 else -2.0)
    posterior = sampled(model)["posterior"]
    assert [round(float(posterior[f"state{step}"].mean())) for step in (1, 2, 3)] == [1, 1, 0]


def test_a_loop_is_written_out():
    def step(shock, before, last, total, rate):
        new = pt.tanh(rate * last - 0.5 * before + shock)
        return new, total + pt.log(pt.sigmoid(rate * new - 900)), new**2

    def by_hand(position):
        series, totals = [0.0, position[0]], [0.0]
        for shock in DATA[:6]:
            series.append(np.tanh(position[1] * series[-1] - 0.5 * series[-2] + shock))
            totals.append(totals[-1] + special.log_expit(position[1] * series[-1] - 900))
        return series[-1] + totals[-2] + np.square(series[2:]) @ DATA[6:12]

    x = pt.tensor(shape=(2,))
    starts = [{"initial": pt.stack([0, x[0]]), "taps": [-2, -1]}, pt.zeros(()), None]
    series, totals, squares = pytensor.scan(
        step, pt.as_tensor(DATA[:6]), starts, x[1], return_updates=False
    )
    position = np.array([0.4, -0.7])
    logp, gradient = kernel_of(series[-1] + totals[-2] + squares @ DATA[6:12], [x])(position)
    assert logp == pytest.approx(by_hand(position), rel=1e-12)
    slopes = [(by_hand(position + h) - by_hand(position - h)) / 2e-5 for h in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-5)


def test_an_index_that_follows_the_position_goes_to_the_compiler():
    x = pt.tensor(shape=(2,))
    kernel = kernel_of(x[(x[0] > 0).astype("int64")] ** 2, [x], print)
    logps, _ = kernel.at_rows(np.array([[2.0, 3.0], [-2.0, 3.0]]))
    assert logps.tolist() == [9, 4]


def test_much_data_go_to_the_compiler_with_the_same_result(monkeypatch):
    model = built(lambda: pm.Cauchy("y", pm.Normal("mu"), 1, observed=DATA))
    monkeypatch.setattr(kernels, "MAX_TAPE_WORK", 100)
    kernel = Target(Density(model), {}, print).kernel
    assert kernel.for_thread() is kernel
    logp, gradient = kernel(np.array([0.3]))
    assert logp == pytest.approx(stats.norm.logpdf(0.3) + stats.cauchy.logpdf(DATA, 0.3).sum())
    assert gradient[0] == pytest.approx((2 * (DATA - 0.3) / (1 + (DATA - 0.3) ** 2)).sum() - 0.3)


def test_more_chains_than_run_at_once():
    model = built(lambda: pm.Normal("y", pm.Normal("mu"), observed=2.0))
    draws = cf.sample(model, draws=200, chains=11, random_seed=0)["posterior"]["mu"].values
    assert len(np.unique(draws[:, 0])) == 11
    assert stats.kstest(draws[:, ::2].ravel(), stats.norm(1, 0.5**0.5).cdf).pvalue > 0.001


def test_a_stack_is_indexed_at_many_points_at_once():
    x, picks = pt.tensor(shape=(2, 3)), pt.tensor(shape=(4, 1), dtype="int64")
    picked = pt.vectorize(lambda row, pick: row[pick], "(n),()->()")(x, picks)
    values, indices = DATA[:30].reshape(5, 2, 3), GROUP[:20].reshape(5, 4, 1).copy()
    points = Points({}, {x: values, picks: indices}, 5)
    expected = [each.T[at[:, 0]] for each, at in zip(values, indices, strict=True)]
    np.testing.assert_array_equal(points(picked), expected)
    indices[3, 1] = 3
    points = Points({}, {x: values, picks: indices}, 5)
    points(picked)
    assert points.broken.tolist() == [False, False, False, True, False]
