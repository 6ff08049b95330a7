"""The audit passes right results, at awkward scales too, and refuses wrong ones."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from closedform.audit import Audit
from closedform.errors import AuditFailed, InvalidModel

P = np.array([1e-3, 0.3, 0.6, 0.9, 1.2])
LOG_Q = stats.beta.logpdf(P, 9, 6)
LOG_EVIDENCE = stats.betabinom.logpmf(7, 10, 2, 3)


@pytest.fixture(scope="module")
def coin():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 2, 3), observed=7)
    return Audit(model)


def test_the_right_posterior_passes(coin):
    coin.check_posterior({"p": P}, LOG_Q, LOG_EVIDENCE)
    coin.check_posterior({"p": P}, LOG_Q + 5, None)
    coin.check_density({"p": P}, LOG_Q + LOG_EVIDENCE)


def test_a_negligible_tail_may_be_cut_off(coin):
    coin.check_posterior({"p": P}, np.where(P < 0.01, -np.inf, LOG_Q), LOG_EVIDENCE)


@pytest.mark.parametrize(
    ("log_q", "log_evidence"),
    [
        (stats.beta.logpdf(P, 9, 6.01), None),
        (LOG_Q, LOG_EVIDENCE + 0.001),
        (LOG_Q, np.nan),
        (np.where(P == 0.9, -np.inf, LOG_Q), LOG_EVIDENCE),
        (np.where(P == 0.9, np.nan, LOG_Q), LOG_EVIDENCE),
        (np.where(P > 1, -3, LOG_Q), LOG_EVIDENCE),
        (np.where(P < 0.01, LOG_Q + 1, LOG_Q), LOG_EVIDENCE),
        (np.full(5, -np.inf), None),
    ],
    ids=["shape", "evidence", "no evidence", "hole", "nan", "outside", "tail", "nothing"],
)
def test_a_wrong_posterior_is_refused(coin, log_q, log_evidence):
    with pytest.raises(AuditFailed, match="at p = "):
        coin.check_posterior({"p": P}, log_q, log_evidence)


def test_a_density_off_by_a_constant_is_refused(coin):
    with pytest.raises(AuditFailed):
        coin.check_density({"p": P}, LOG_Q)


def test_rounding_at_huge_counts_is_allowed_for():
    trials, heads = 10**13, 2 * 10**9
    with pm.Model() as model:
        pm.Binomial("y", trials, pm.Beta("p", 1, 1), observed=heads)
    right = stats.beta(heads + 1.0, trials - heads + 1.0)
    p = right.mean() + right.std() * np.arange(-4, 5)
    Audit(model).check_posterior({"p": p}, right.logpdf(p), -np.log(trials + 1))
    with pytest.raises(AuditFailed):
        Audit(model).check_posterior({"p": p}, right.logpdf(p + 3 * right.std()), None)


def test_rounding_of_data_far_from_zero_is_allowed_for():
    y = 1e9 + np.random.default_rng(0).normal(0, 1e-3, 100)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 1e-3, observed=y)
    mu = y.mean() + 1e-4 * np.arange(-4, 5)
    Audit(model).check_posterior({"mu": mu}, stats.norm.logpdf(mu, y.mean(), 1e-4), None)
    with pytest.raises(AuditFailed):
        Audit(model).check_posterior({"mu": mu}, stats.norm.logpdf(mu, y.mean(), 2e-4), None)


def test_deterministics():
    with pm.Model() as model:
        dice = pm.DiscreteUniform("dice", 1, 6, shape=3)
        pm.Deterministic("sixes", dice[pt.eq(dice, 6)].size)
        pm.Deterministic("pay", pt.switch(dice > 3, 100, 20) * 2)
        pm.Deterministic("huge", 10 ** dice.prod())
        pm.Deterministic("prize", pt.arange(6)[dice[0]])
    audit, values = Audit(model), {"dice": np.array([[6, 6, 1], [1, 2, 3]])}
    pay = np.array([[200, 200, 40], [40, 40, 40]])
    right = {"sixes": np.array([2, 0]), "pay": pay, "huge": np.array([1e36, 1e6])}
    audit.check_deterministics(values, right)
    with pytest.raises(AuditFailed, match="'sixes'.* is 2, but PyTensor's is 0"):
        audit.check_deterministics(values, {"sixes": np.array([2])})
    with pytest.raises(InvalidModel, match="'prize'.*out of bounds"):
        audit.check_deterministics(values, {"prize": np.array([5, 1])})


@pytest.fixture(scope="module")
def chain():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        pm.Normal("a", mu, 2)
        pm.Normal("b", mu, 2)
        pm.Gamma("g", 0.001, 1)
        pm.NormalMixture("m", [0.5, 0.5], [-1, 1], 1, shape=6)
        pm.Binomial("k", 5, 0.5)
    return Audit(model)


def forward_draws():
    generator = np.random.default_rng(1)
    mu = generator.normal(0, 10, 400)
    return {
        "mu": mu,
        "a": generator.normal(mu, 2),
        "b": generator.normal(mu, 2),
        "g": generator.gamma(0.001, 1, 400),
        "m": generator.normal(generator.choice([-1, 1], (400, 6))),
        "k": generator.binomial(5, 0.5, 400),
    }


def test_right_forward_draws_pass(chain):
    chain.check_forward_draws(forward_draws(), ["mu", "a", "b", "g", "m", "k"])


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("a", lambda d: d["a"] + 3, "location"),
        ("a", lambda d: d["a"][::-1], "spread"),
        ("b", lambda d: d["a"], "follow those of 'a'"),
        ("m", lambda d: np.repeat(d["m"][:, :1], 6, axis=1), "correlation"),
        ("m", lambda d: d["m"][:, :2], "shape"),
        ("k", lambda d: np.r_[6, d["k"][1:]], "density zero"),
    ],
)
def test_wrong_forward_draws_are_refused(chain, name, spoil, message):
    draws = forward_draws()
    with pytest.raises(AuditFailed, match=message):
        chain.check_forward_draws(draws | {name: spoil(draws)}, ["a", "b", "m", "k"])
