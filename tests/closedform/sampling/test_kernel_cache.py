"""A cached kernel must never stand in for another model."""

import os
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy import stats

from closedform.errors import AuditFailed
from closedform.sampling.backend.program import Program
from closedform.sampling.density import Density
from closedform.sampling.nuts.target import Target
from tests.closedform.sampling.runs import built, sampled


def kernel(model):
    return Target(Density(model), {}, print).kernel


def gaussian(data=(1.0, 2.0, 4.0), mean=0.0, sd=3.0, noise=1.5, link=lambda x: x):
    return built(lambda: pm.Normal("y", link(pm.Normal("mu", mean, sd)), noise, observed=data))


@pytest.mark.parametrize(
    "change",
    [
        {"mean": 1, "sd": 2, "noise": 1},
        {"sd": 2.5, "noise": np.float32(0.25)},
        {"data": [5.0, 6.0, 7.0]},
        {"data": np.arange(17)},
        {"data": np.array([1, 2], dtype="float32")},
    ],
)
def test_other_numbers_reuse_the_kernel_and_give_their_own_density(change):
    first, second = kernel(gaussian()), kernel(gaussian(**change))
    assert second.function is first.function
    given = {"data": (1, 2, 4), "mean": 0, "sd": 3, "noise": 1.5} | change
    data = np.array(given["data"], dtype=float)
    logp, gradient = second(np.array([0.7]))
    prior = stats.norm.logpdf(0.7, given["mean"], given["sd"])
    assert logp == pytest.approx(prior + stats.norm.logpdf(data, 0.7, given["noise"]).sum())
    slope = (given["mean"] - 0.7) / given["sd"] ** 2 + (data - 0.7).sum() / given["noise"] ** 2
    assert gradient[0] == pytest.approx(slope)
    # The first model's numbers are still its own.
    assert first(np.array([0.7]))[0] == kernel(gaussian())(np.array([0.7]))[0] != logp


@pytest.mark.parametrize(
    "link",
    [
        lambda x: x**2,
        lambda x: x**3,
        lambda x: x**4,
        lambda x: 2 * x,
        lambda x: 2 - x,
        lambda x: x - 2,
    ],
)
def test_another_expression_gives_its_own_density(link):
    expected = stats.norm.logpdf(0.7, 0, 3) + stats.norm.logpdf([1, 2, 4], link(0.7), 1.5).sum()
    assert kernel(gaussian(link=link))(np.array([0.7]))[0] == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(), (1,), (2,), (3,), (2, 3)])
def test_another_shape_gives_its_own_density(shape):
    data = np.arange(6.0).reshape(2, 3)[:, : shape[-1] if shape else 3]
    model = built(lambda: pm.Normal("y", pm.Normal("mu", shape=shape), observed=data))
    position = np.linspace(0.5, 1, int(np.prod(shape)))
    logp = (
        stats.norm.logpdf(position).sum() + stats.norm.logpdf(data, position.reshape(shape)).sum()
    )
    assert kernel(model)(position)[0] == pytest.approx(logp)


def test_another_transform_gives_its_own_density():
    def model(**options):
        return built(lambda: pm.Poisson("y", pm.Gamma("rate", 2, 1, **options), observed=3))

    def joint(rate):
        return stats.gamma.logpdf(rate, 2) + stats.poisson.logpmf(3, rate)

    assert kernel(model())(np.array([0.7]))[0] == pytest.approx(joint(np.exp(0.7)) + 0.7)
    softplus = kernel(model(default_transform=pm.distributions.transforms.log_exp_m1))
    expected = joint(np.logaddexp(0, 0.7)) - np.logaddexp(0, -0.7)
    assert softplus(np.array([0.7]))[0] == pytest.approx(expected)


def test_set_data():
    with pm.Model() as model:
        data, noise = pm.Data("data", [1.0, 3.0]), pm.Data("noise", 1.0)
        pm.Normal("y", pm.Flat("mu"), noise, observed=data)
        before = sampled(model)
        pm.set_data({"data": np.full(16, 50.0), "noise": 8.0})
        after = sampled(model)
    for tree, mean, sd in ((before, 2, 0.5**0.5), (after, 50, 2)):
        draws = tree["posterior"]["mu"].values.ravel()[::4]
        assert stats.kstest(draws, stats.norm(mean, sd).cdf).pvalue > 0.001


def test_a_wrong_kernel_is_caught(monkeypatch):
    monkeypatch.setattr(Program, "fingerprint", ("one for all", False))
    assert "NUTS" in sampled(gaussian(link=pt.exp)).attrs["method"]
    with pytest.raises(AuditFailed, match="but PyMC's is"):
        sampled(gaussian(link=pt.neg))


class Doubled(Op):
    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0])

    def pullback(self, inputs, outputs, gradients):
        return [2 * gradients[0]]


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_a_users_own_operation():
    tree = sampled(gaussian(link=Doubled()))
    assert tree["posterior"]["mu"].mean() == pytest.approx(14 / 12.25, abs=0.05)


SCRIPT = """
import sys, pymc as pm, closedform as cf
with pm.Model():
    pm.Binomial("heads", 100, pm.Beta("p", 2, 2), observed=int(sys.argv[1]))
    tree = cf.sample(random_seed=1)
print(float(tree["posterior"]["p"].mean()))
"""


def test_two_processes_fill_an_empty_cache_and_a_third_uses_it(tmp_path):
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}

    def start(heads):
        command = [sys.executable, "-c", SCRIPT, str(heads)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=environment, text=True, **pipes)

    def finish(process, heads):
        mean, messages = process.communicate(timeout=300)
        assert "NUTS" in messages
        assert float(mean) == pytest.approx((heads + 2) / 104, abs=0.005)

    together = {heads: start(heads) for heads in (10, 80)}
    for heads, process in together.items():
        finish(process, heads)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    finish(start(45), 45)
    assert written
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
