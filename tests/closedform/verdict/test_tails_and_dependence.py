"""Draws with every marginal's bulk right, but a tail missing or the dependence wrong."""

import numpy as np
import pymc as pm
import pytest
from scipy import signal, stats

import closedform as cf
from tests.closedform.verdict import examples
from tests.closedform.verdict.examples import SIZE, tree


@pytest.fixture
def random():
    return np.random.default_rng(0)


def shuffled(values, random):
    return random.permutation(values.ravel()).reshape(values.shape)


def sticky_uniforms(random, correlation=0.4):
    """Uniform draws that are as autocorrelated as NUTS makes them."""
    noise = random.normal(size=(4, 1100)) * np.sqrt(1 - correlation**2)
    return stats.norm.cdf(signal.lfilter([1], [1, -correlation], noise)[:, 100:])


@pytest.mark.parametrize(("low", "high", "words"), [(0, 0.99, "highest"), (0.01, 1, "lowest")])
def test_draws_that_lack_one_percent_at_an_end_disagree(random, low, high, words):
    uniforms = sticky_uniforms(random)
    assert cf.compare(examples.coin(), tree(p=stats.beta(5, 9).ppf(uniforms))).verdict == "agree"
    cut = stats.beta(5, 9).ppf(low + (high - low) * uniforms)
    result = cf.compare(examples.coin(), tree(p=cut))
    assert result.verdict == "disagree"
    assert f"miss the {words} values" in result.reason


def test_draws_that_lack_a_small_peak_between_two_large_ones_disagree(random):
    centres, weights = np.array([-30, 0, 30]), [0.495, 0.01, 0.495]
    with pm.Model() as model:
        pm.NormalMixture("x", weights, centres, 1)
    right = random.normal(random.choice(centres, SIZE, p=weights))
    assert cf.compare(model, tree(x=right)).verdict == "agree"
    result = cf.compare(model, tree(x=random.normal(random.choice([-30, 30], SIZE))))
    assert result.verdict == "disagree"
    assert "0% of the draws lie in the region around x" in result.reason


def test_a_count_that_lacks_its_last_percent_disagrees(random):
    with pm.Model() as model:
        pm.DiscreteUniform("k", 1, 1000)
    assert cf.compare(model, tree(k=random.integers(1, 1001, SIZE))).verdict == "agree"
    assert cf.compare(model, tree(k=random.integers(1, 991, SIZE))).verdict == "disagree"


def test_elements_that_were_shuffled_apart_are_named(random):
    x = random.multivariate_normal([1, 1], np.array([[2, -1], [-1, 2]]) / 3, SIZE)
    assert cf.compare(examples.pair(), tree(x=x)).verdict == "agree"
    x[..., 1] = shuffled(x[..., 1], random)
    result = cf.compare(examples.pair(), tree(x=x))
    assert result.verdict == "disagree"
    assert "x[0] and x[1] do not rise and fall together" in result.reason


def test_independent_elements_that_were_tied_together_disagree(random):
    with pm.Model() as model:
        pm.Normal("x", shape=30)
    x = random.normal(size=(*SIZE, 30))
    x[..., 21] = 0.4 * x[..., 4] + np.sqrt(1 - 0.4**2) * x[..., 21]
    assert "x[4] and x[21]" in cf.compare(model, tree(x=x)).reason


def test_a_scale_shuffled_apart_from_its_uncorrelated_child_disagrees(random):
    with pm.Model() as model:
        pm.Normal("x", 0, tau=pm.Gamma("precision", 3, 1))
    precision = random.gamma(3, size=SIZE)
    x = random.normal(0, precision**-0.5)
    assert cf.compare(model, tree(x=x, precision=precision)).verdict == "agree"
    assert cf.compare(model, tree(x=shuffled(x, random), precision=precision)).verdict == "disagree"


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("concentration", [0.01, 1.0])
def test_many_shares_must_sum_to_one(random, concentration, dtype):
    with pm.Model() as model:
        pm.Dirichlet("w", np.full(40, concentration))
    w = random.dirichlet(np.full(40, concentration), SIZE).astype(dtype)
    if concentration == 1:
        assert cf.compare(model, tree(w=w)).verdict == "agree"
    w[..., 7] = shuffled(w[..., 7], random)
    assert cf.compare(model, tree(w=w)).verdict == "disagree"


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_a_parity_that_no_pair_shows_is_tested(random, noise):
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", 0.5, shape=7)
        pm.Bernoulli("parity", pm.math.switch(bits.sum() % 2, 1 - noise, noise))
    bits = random.integers(2, size=(*SIZE, 7))
    parity = (bits.sum(axis=-1) + (random.uniform(size=SIZE) < noise)) % 2
    assert cf.compare(model, tree(bits=bits, parity=parity)).verdict == "agree"
    assert cf.compare(model, tree(bits=bits, parity=shuffled(parity, random))).verdict == "disagree"


def test_a_discrete_cause_shuffled_apart_from_a_continuous_effect_disagrees(random):
    with pm.Model() as model:
        pm.Normal("x", pm.Bernoulli("z", 0.3), 1)
    z = random.binomial(1, 0.3, SIZE)
    x = random.normal(z)
    assert cf.compare(model, tree(z=z, x=x)).verdict == "agree"
    assert cf.compare(model, tree(z=z, x=shuffled(x, random))).verdict == "disagree"


def test_right_autocorrelated_draws_raise_no_false_alarm(random):
    model = examples.pair()
    posterior = cf.exact(model, audit=True)
    root = np.linalg.cholesky(np.array([[2, -1], [-1, 2]]) / 3)
    for correlation in np.linspace(0, 0.85, 20):
        standard = stats.norm.ppf([sticky_uniforms(random, correlation) for _ in range(2)])
        draws = tree(x=1 + np.moveaxis(standard, 0, -1) @ root.T)
        assert cf.compare(model, draws, exact=posterior).verdict == "agree"


def test_a_symmetry_that_the_exact_marginals_contradict_is_not_used(random, monkeypatch):
    monkeypatch.setattr("closedform.verdict.draws.exchangeable", lambda model: {"x": 0})
    with pm.Model() as model:
        pm.Normal("x", [0, 1], 1)
    swapped = random.normal([1, 0], 1, (*SIZE, 2))
    assert "posterior of x[" in cf.compare(model, tree(x=swapped)).reason


def test_copies_of_one_chain_are_not_four_chains(random):
    chain = stats.beta(5, 9).rvs(1000, random_state=random)
    result = cf.compare(examples.coin(), tree(p=np.tile(chain, (4, 1))))
    assert result.verdict == "inconclusive" and "copies" in result.reason


@pytest.mark.parametrize("function", [np.exp, lambda x: x > 0.5])
def test_a_deterministic_shuffled_apart_from_its_unknown_disagrees(random, function):
    with pm.Model() as model:
        pm.Deterministic("d", function(pm.Normal("x")))
    x = random.normal(size=SIZE)
    rounded = tree(x=x.astype("float32"), d=function(x))
    assert cf.compare(model, rounded).verdict == "agree"
    result = cf.compare(model, tree(x=x, d=shuffled(function(x), random)))
    assert result.verdict == "disagree"
    assert "d is not what the unknowns of the same draw give" in result.reason


def test_rounding_that_a_deterministic_magnifies_is_no_fault(random):
    with pm.Model() as model:
        pm.Deterministic("d", pm.Normal("a", 1e6, 0.1) - pm.Normal("b", 1e6, 0.1))
    a, b = random.normal(1e6, 0.1, (2, *SIZE))
    result = cf.compare(model, tree(a=a.astype("float32"), b=b.astype("float32"), d=a - b))
    assert not any("same draw" in finding.text for finding in result.findings)
    assert result.findings


def test_constant_elements_leave_the_p_value_of_the_others_alone(random):
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Deterministic("padded", x * np.eye(100)[0])
    # A slow chain strays in its shares by more than independent draws would.
    for _ in range(3):
        draws = stats.norm.ppf(sticky_uniforms(random, 0.8))
        table = cf.compare(model, tree(x=draws, padded=draws[..., None] * np.eye(100)[0])).table
        assert table["p_value"]["padded[0]"] == pytest.approx(table["p_value"]["x"])
