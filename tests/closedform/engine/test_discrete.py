"""Discrete networks, and discrete variables outside conjugate ones."""

from itertools import combinations, product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import special, stats

import closedform as cf


@pytest.mark.parametrize(("tests", "expected"), [(1, 0.0194346), (2, 0.281832)])
def test_a_rare_disease(tests, expected):
    with pm.Model():
        ill = pm.Bernoulli("ill", 0.001)
        pm.Bernoulli("positive", pt.switch(ill, 0.99, 0.05), observed=[1] * tests)
        assert cf.exact()["ill"].pmf(1) == approx(expected, rel=3e-6)


def test_monty_hall():
    with pm.Model():
        prize = pm.DiscreteUniform("prize", 0, 2)
        allowed = pt.neq(np.arange(3), prize) & (np.arange(3) != 2)
        pm.Categorical("opened", allowed / allowed.sum(), observed=1)
        np.testing.assert_allclose(cf.exact()["prize"].pmf([0, 1, 2]), [2 / 3, 0, 1 / 3])


def test_a_boolean_parameter():
    with pm.Model():
        x, y = pm.Bernoulli("x", 0.5), pm.Bernoulli("y", 0.2)
        pm.Bernoulli("differ", pm.math.neq(x, y), observed=1)
        assert cf.exact()["x"].mean() == approx(0.8)


def test_a_chain_of_1e38_states_is_the_forward_algorithm():
    rng = np.random.default_rng(0)
    step, means, data = rng.dirichlet(np.ones(3), 3), np.arange(3.0), rng.normal(1, 1, 80)
    with pm.Model():
        states = [pm.Categorical("s0", step[0])]
        for time in range(1, 80):
            states.append(pm.Categorical(f"s{time}", pt.as_tensor(step)[states[-1]]))
        pm.Normal("y", pt.as_tensor(means)[pt.stack(states)], 1, observed=data)
        posterior = cf.exact()
    belief, evidence = np.eye(3)[0], 0
    for y in data:
        belief = belief @ step * stats.norm.pdf(y, means)
        belief, evidence = belief / belief.sum(), evidence + np.log(belief.sum())
    np.testing.assert_allclose(posterior["s79"].pmf([0, 1, 2]), belief)
    assert posterior.log_evidence == approx(evidence)
    draws = posterior.draw(20_000, random_seed=0)["posterior"]["s79"].values.ravel()
    np.testing.assert_allclose(np.bincount(draws) / 20_000, belief, atol=0.015)


@pytest.mark.parametrize("seen", [None, 1])
def test_a_network_whose_unobserved_leaves_link_all_its_roots(seen):
    rng = np.random.default_rng(0)
    priors, table = rng.dirichlet(np.ones(3), 12), rng.dirichlet(np.ones(3), (3, 3))
    with pm.Model():
        roots = [pm.Categorical(f"root {i}", p) for i, p in enumerate(priors)]
        rows = pt.as_tensor(table)
        pairs = {
            (i, j): pm.Categorical(f"pair {i} {j}", rows[roots[i], roots[j]])
            for i, j in combinations(range(12), 2)
        }
        pm.Categorical("loop", rows[pairs[0, 1], pairs[1, 2]])
        pm.Categorical("seen", rows[roots[0], roots[1]], observed=seen)
        posterior = cf.exact(audit=True)
    assert posterior.solved.parts[0].ancestry
    joint = np.einsum("a,b,c,ab->abc", *priors[:3], table[..., 1] if seen else np.ones((3, 3)))
    assert posterior.log_evidence == approx(np.log(joint.sum()), abs=1e-12)
    expected = {
        "root 1": joint.sum(axis=(0, 2)),
        "pair 0 1": np.einsum("abc,abx->x", joint, table),
        "pair 1 5": np.einsum("abc,d,bdx->x", joint, priors[5], table),
        "loop": np.einsum("abc,abx,bcy,xyz->z", joint, table, table, table),
    }
    for name, weights in expected.items():
        assert posterior[name].pmf([-1, 0, 1, 2, 3]) == approx([0, *weights / joint.sum(), 0])


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (lambda a, seen: (a, a), [0.1, 0.4]),
        (lambda a, seen: (seen, a), [0.3, 0.4]),
        (lambda a, seen: (a, -seen), [0.2, 0.4]),
    ],
)
def test_ways_to_index_a_table(index, expected):
    chance = np.array([[0.1, 0.2], [0.3, 0.4]])
    with pm.Model():
        a, seen = pm.Bernoulli("a", 0.5), pm.Bernoulli("seen", 0.5, observed=1)
        table = pm.Data("table", np.stack([chance, 1 - chance], axis=-1))
        pm.Categorical("y", table[index(a, seen)], observed=0)
        assert cf.exact()["a"].pmf([0, 1]) == approx(np.divide(expected, sum(expected)))


def test_potentials_that_count_truths_or_add_up_a_varying_number_of_terms():
    with pm.Model():
        z = pm.DiscreteUniform("z", 0, 2, shape=3)
        pm.Potential("alike", pt.eq(z[1:], z[:-1]).sum() + (z[1:] >= z[:-1]).sum())
        pm.Potential("large", z[z > 1].sum())
        posterior = cf.exact()
    z = np.array(list(product(range(3), repeat=3)))
    logs = (np.diff(z) == 0).sum(1) + (np.diff(z) >= 0).sum(1) + (z * (z > 1)).sum(1)
    assert posterior["z"].mean() == approx(special.softmax(logs) @ z)


@pytest.mark.filterwarnings("ignore")
def test_a_missing_category_beside_observed_ones_with_rows_of_their_own():
    x, cuts = np.array([1.0, 0.25, 0.5, -2]), np.array([-1.0, 1.5])
    with pm.Model():
        slope = pm.DiscreteUniform("slope", 0, 2)
        pm.OrderedProbit(
            "y", slope * x, cuts, compute_p=False, observed=np.array([np.nan, 2, 2, 0])
        )
        posterior = cf.exact()
    eta = np.outer(range(3), x)
    weights = stats.norm.sf(1.5 - eta[:, 1:3]).prod(axis=1) * stats.norm.cdf(-1 - eta[:, 3])
    assert posterior["slope"].pmf(range(3)) == approx(weights / weights.sum())


def test_a_hundred_indicators_with_a_shared_discrete_parent():
    data = np.random.default_rng(0).normal(1, 2, 100)
    with pm.Model():
        share = pt.switch(pm.Bernoulli("high", 0.3), 0.45, 0.35)
        level = pm.Deterministic("level", 2.5 * pm.Bernoulli("z", share, shape=100))
        pm.Normal("y", level, 1, observed=data)
        posterior = cf.exact()
    on = np.array([[0.35], [0.45]]) * stats.norm.pdf(data, 2.5)
    either = on + np.array([[0.65], [0.55]]) * stats.norm.pdf(data)
    high = special.softmax(np.log([0.7, 0.3]) + np.log(either).sum(axis=1))
    assert posterior["level"].exact
    np.testing.assert_allclose(posterior["level"].pmf(2.5), high @ (on / either))


def test_a_support_that_depends_on_a_parent_and_an_index_that_is_safe_only_there():
    with pm.Model():
        n = pm.DiscreteUniform("n", 1, 3)
        k = pm.Binomial("k", n, 0.5)
        pm.Bernoulli("y", pt.as_tensor([0.9, 0.5, 0.2, 0.1])[(n - k) + 7 * (k > n)], observed=1)
        posterior = cf.exact()
    joint = np.array(
        [
            [stats.binom.pmf(k, n, 0.5) * [0.9, 0.5, 0.2, 0.1][n - k] for k in range(4)]
            for n in (1, 2, 3)
        ]
    )
    np.testing.assert_allclose(posterior["k"].pmf(range(4)), joint.sum(axis=0) / joint.sum())


def test_a_poisson_number_of_trials():
    with pm.Model():
        pm.Binomial("seen", pm.Poisson("n", 10), 0.3, observed=4)
        posterior = cf.exact()
    np.testing.assert_allclose(
        posterior["n"].pmf(np.arange(30)), stats.poisson(7, 4).pmf(np.arange(30))
    )
    assert posterior.log_evidence == approx(stats.poisson.logpmf(4, 3))


def test_evidence_far_below_the_smallest_float():
    with pm.Model():
        bias = pt.as_tensor([0.5, 0.50001])[pm.Bernoulli("coin", 0.5)]
        pm.Bernoulli("y", bias, observed=np.arange(100_000) < 51_000)
        odds = 51_000 * np.log(1.00002) + 49_000 * np.log(0.99998)
        assert cf.exact()["coin"].mean() == approx(special.expit(odds))


def test_a_model_without_unknowns_has_an_evidence():
    with pm.Model():
        pm.Binomial("heads", 100, 0.5, observed=60)
        assert cf.exact().log_evidence == approx(stats.binom.logpmf(60, 100, 0.5))


def test_a_change_point():
    counts = np.array([4, 5, 3, 6, 1, 0, 2, 1])
    with pm.Model():
        last = pm.DiscreteUniform("last", 0, 6)
        early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
        pm.Poisson("y", pt.switch(last >= np.arange(8), early, late), observed=counts)
        posterior = cf.exact()
    shapes = 1 + np.array([counts.cumsum()[:7], counts.sum() - counts.cumsum()[:7]])
    rates = 1 + np.array([np.arange(1, 8), np.arange(7, 0, -1)])
    weights = special.softmax((special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0))
    np.testing.assert_allclose(posterior["last"].pmf(np.arange(7)), weights)
    upper = posterior["late"].ppf(0.9)
    assert weights @ stats.gamma.cdf(upper, shapes[1], 0, 1 / rates[1]) == approx(0.9)


@pytest.mark.parametrize("spelling", ["mixture", "choice"])
def test_a_mixture_of_beta_priors(spelling):
    with pm.Model():
        if spelling == "mixture":
            p = pm.Mixture("p", [0.3, 0.7], [pm.Beta.dist(1, 2), pm.Beta.dist(30, 4)])
        else:
            second = pm.Bernoulli("second", 0.7)
            p = pm.Beta("p", pt.switch(second, 30, 1), 2 + 2 * second)
        pm.Binomial("y", 10, p, observed=7)
        posterior = cf.exact()
    weights = [0.3, 0.7] * stats.betabinom.pmf(7, 10, [1, 30], [2, 4])
    assert posterior.log_evidence == approx(np.log(weights.sum()))
    assert posterior["p"].pdf(0.7) == approx(
        weights @ stats.beta.pdf(0.7, [8, 37], [5, 7]) / weights.sum()
    )


def test_a_fair_coin_or_an_unknown_one():
    with pm.Model():
        bias = pt.switch(pm.Bernoulli("fair", 0.5), 0.5, pm.Beta("p", 1, 1))
        pm.Binomial("y", 100, bias, observed=60)
        posterior = cf.exact()
    fair = stats.binom.pmf(60, 100, 0.5)
    share = fair / (fair + 1 / 101)
    assert posterior["fair"].mean() == approx(share)
    assert posterior.predictive("y").mean() == approx(share * 50 + (1 - share) * 100 * 61 / 102)


def test_a_gaussian_mixture_by_listing_its_labelings():
    def evidence(data):
        def cluster(y):
            if not len(y):
                return 1
            return stats.multivariate_t(np.zeros(len(y)), (np.eye(len(y)) + 10) * 3 / 2, 4).pdf(y)

        return sum(
            special.beta(1 + z.sum(), 1 + (~z).sum()) * cluster(data[z]) * cluster(data[~z])
            for z in map(np.array, product([False, True], repeat=len(data)))
        )

    data = np.array([-2.1, -1.7, 0.4, 3.0, 3.6])
    with pm.Model():
        tau = pm.Gamma("tau", 2, 3, shape=2)
        mu = pm.Normal("mu", 0, tau=tau / 10, shape=2)
        pm.NormalMixture("y", pm.Dirichlet("w", np.ones(2)), mu=mu, tau=tau, observed=data)
        posterior = cf.exact()
    assert posterior.log_evidence == approx(np.log(evidence(data)))
    assert posterior.predictive("y").pdf(1.0) == approx(
        evidence(np.append(data, 1)) / evidence(data)
    )
    assert posterior.variables == ["tau", "mu", "w"]
