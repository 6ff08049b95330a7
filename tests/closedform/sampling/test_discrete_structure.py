"""Plates, windows, lengths and indices: each is proved, so that awkward models get right draws."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import closedform as cf
from closedform.sampling.density import Density
from closedform.sampling.discrete.independent import sample_discrete
from closedform.sampling.discrete.summation import MAX_CELLS, Summation
from closedform.sampling.discrete.supports import supports
from closedform.sampling.discrete.tails import UpperBound
from closedform.sampling.points import Unsupported
from closedform.sampling.report import Reporter
from closedform.sampling.request import Request
from tests.closedform.sampling.runs import built, sampled

Y = np.array([0.3, 1.9, 1.1])
COUNTS = np.arange(3000)


def summation(model):
    density = Density(model)
    terms = [
        x for x in density.terms.values() if any(map(density.is_discrete, density.involved(x)))
    ]
    return Summation(density, terms, supports(density, 1))


def summed_by_pymc(model, states, continuous):
    """The log of PyMC's density of all but the continuous priors, summed over the listed states."""
    terms = [x for x in model.basic_RVs if x.name not in continuous] + model.potentials
    logp = model.compile_fn(
        model.logp(terms), inputs=model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    points = (dict(zip(states, x, strict=True)) for x in itertools.product(*states.values()))
    with np.errstate(all="ignore"):
        return special.logsumexp([logp(point | continuous) for point in points])


def assert_mean(draws, values, weights):
    """The mean of independent draws is within 4.5 standard errors of the weighted mean."""
    mean = np.average(values, weights=weights)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    assert float(draws.mean()) == pytest.approx(mean, abs=4.5 * sd / np.sqrt(draws.size))


LIKELIHOODS = {
    "own element": (True, lambda g, z, a: pm.Normal("y", a * z + g, 1, observed=Y)),
    "own scale": (True, lambda g, z, a: pm.Normal("y", 0, pt.stack([a, 2.0])[z], observed=Y)),
    "invalid for one": (True, lambda g, z, a: pm.Normal("y", 0, z + [0, a, a], observed=Y)),
    "row each": (
        True,
        lambda g, z, a: pm.Categorical(
            "y", pt.as_tensor([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2]])[z], observed=[2, 0, 1]
        ),
    ),
    "zero-inflated": (
        True,
        lambda g, z, a: pm.ZeroInflatedPoisson("y", 0.6, pt.exp(a + z), observed=[2, 0, 5]),
    ),
    "gated sum": (False, lambda g, z, a: pm.Normal("y", g * z.sum(), 1, observed=Y)),
    "all": (False, lambda g, z, a: pm.Normal("y", z + z.all() * g, 1, observed=Y)),
    "reversed": (False, lambda g, z, a: pm.Normal("y", pt.switch(g, z[::-1], z), 1, observed=Y)),
    "past a threshold": (False, lambda g, z, a: pm.Normal("y", z + (a > 1) * z[0], 1, observed=Y)),
    "running sum": (False, lambda g, z, a: pm.Normal("y", g * z.cumsum(), a, observed=Y)),
    "faint": (False, lambda g, z, a: pm.Normal("y", z + 1e-12 * z.sum(), 1, observed=Y)),
    "masked": (False, lambda g, z, a: pm.Normal("y", z[z > g].size, 1, observed=Y)),
}


@pytest.mark.parametrize(("separate", "write"), LIKELIHOODS.values(), ids=LIKELIHOODS)
def test_a_vector_is_summed_by_element_only_if_its_elements_are_separate(separate, write):
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Potential("informed", 0 * a)
        write(pm.Bernoulli("g", 0.1), pm.Bernoulli("z", [0.5, 0.2, 0.7]), a)
    found = summation(model)
    assert found.plates == (["z"] if separate else [])
    states = {"g": [0, 1], "z": list(itertools.product([0, 1], repeat=3))}
    assert found.log_total({"a": np.array([1.5])}, 1) == pytest.approx(
        summed_by_pymc(model, states, {"a": 1.5})
    )


def test_two_long_vectors_in_a_chain_are_both_plates():
    table = np.array([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2]])
    y = np.linspace(-1, 3, 50)
    with pm.Model() as model:
        first = pm.Bernoulli("first", 0.3, shape=50)
        pm.Normal("y", pm.Categorical("second", pt.as_tensor(table)[first]), 1, observed=y)
    each = stats.norm.pdf(y[:, None], [0, 1, 2]) @ ([0.7, 0.3] @ table)
    assert summation(model).log_total({}, 1) == pytest.approx(np.log(each).sum())


def test_a_state_with_an_invalid_parameter_leaves_the_others_their_density():
    with pm.Model() as model:
        p = pm.Uniform("p")
        pm.Bernoulli("y", p * (1 + pm.Bernoulli("doubled", 0.5)), observed=1)
    totals = summation(model).log_total({"p": np.array([0.2, 0.8])}, 2)
    np.testing.assert_allclose(np.exp(totals), [(0.2 + 0.4) / 2, 0.8 / 2])


FAR = {
    "Poisson": (
        lambda z: pm.Poisson("n", pt.switch(z, 900, 1)),
        [stats.poisson(1).pmf, stats.poisson(900).pmf],
    ),
    "Geometric": (
        lambda z: pm.Geometric("n", pt.switch(z, 0.01, 0.9)),
        [stats.geom(0.9).pmf, stats.geom(0.01).pmf],
    ),
    "NegativeBinomial": (
        lambda z: pm.NegativeBinomial("n", n=0.5, p=pt.switch(z, 0.01, 0.9)),
        [stats.nbinom(0.5, 0.9).pmf, stats.nbinom(0.5, 0.01).pmf],
    ),
    "switched off": (
        lambda z: pm.Poisson("n", z * 400),
        [lambda k: k == 0, stats.poisson(400).pmf],
    ),
    "zero-inflated": (
        lambda z: pm.ZeroInflatedPoisson("n", pt.switch(z, 0.3, 0.001), 500),
        [lambda k, p=p: (1 - p) * (k == 0) + p * stats.poisson.pmf(k, 500) for p in (0.001, 0.3)],
    ),
    "mixture": (
        lambda z: pm.Mixture("n", [0.9, 0.1], pm.Poisson.dist(pt.stack([1, 1 + 600 * z]))),
        [
            stats.poisson(1).pmf,
            lambda k: 0.9 * stats.poisson.pmf(k, 1) + 0.1 * stats.poisson.pmf(k, 601),
        ],
    ),
}


@pytest.mark.parametrize(("write", "laws"), FAR.values(), ids=FAR)
def test_a_count_that_one_state_of_its_parent_sends_far_away(write, laws):
    with pm.Model() as model:
        pm.Normal("y", write(pm.Bernoulli("z", 0.2)), 300, observed=500)
    joint = np.array([0.8 * laws[0](COUNTS), 0.2 * laws[1](COUNTS)])
    joint *= stats.norm.pdf(500, COUNTS, 300)
    tree = sampled(model)
    assert "summing" in tree.attrs["method"]
    assert_mean(tree["posterior"]["z"], np.arange(2), joint.sum(axis=1))
    assert_mean(tree["posterior"]["n"], COUNTS, joint.sum(axis=0))


@pytest.mark.parametrize(
    ("write", "log_likelihood"),
    [
        (
            lambda n: pm.Normal("y", pt.abs(n - 100), 1, observed=97),
            lambda n: stats.norm.logpdf(97, abs(n - 100)),
        ),
        (
            lambda n: pm.Potential("y", pt.switch(pt.eq(n, 400), 6.0, 0)),
            lambda n: 6.0 * (n == 400),
        ),
        (lambda n: pm.Gamma("y", n, 1, observed=150), lambda n: stats.gamma.logpdf(150, n)),
        (
            lambda n: pm.Normal("y", n, pt.sqrt(n), observed=[240, 260]),
            lambda n: stats.norm.logpdf([[240], [260]], n, n**0.5).sum(axis=0),
        ),
    ],
    ids=["two solutions", "spike", "gamma", "growing sd"],
)
def test_a_likelihood_that_favours_a_distant_count(write, log_likelihood):
    tree = sampled(built(lambda: write(pm.Geometric("n", 0.02, initval=1))))
    assert "summing" in tree.attrs["method"]
    n = COUNTS[1:]
    assert_mean(tree["posterior"]["n"], n, stats.geom.pmf(n, 0.02) * np.exp(log_likelihood(n)))


def test_a_count_that_inherits_its_range_from_another():
    with pm.Model() as model:
        n = pm.Poisson("n", pt.switch(pm.Bernoulli("z", 0.2), 150, 2))
        pm.Normal("y", pm.Binomial("k", n, 0.5), 40, observed=60)
    # A thinned Poisson count is Poisson.
    chances = [stats.poisson.pmf(COUNTS, x) @ stats.norm.pdf(60, COUNTS, 40) for x in (1, 75)]
    assert_mean(sampled(model)["posterior"]["z"], np.arange(2), np.multiply([0.8, 0.2], chances))


@pytest.mark.parametrize("coupled", [False, True])
def test_the_bound_covers_what_narrow_windows_leave_out(coupled):
    with pm.Model() as model:
        n = pm.Poisson("n", [20, 30], initval=[0, 0])
        pm.Normal("y", n + n[::-1] if coupled else n, 9, observed=[30, 35])
    first, second = np.meshgrid(np.arange(150), np.arange(150))
    joint = stats.poisson.pmf(first, 20) * stats.poisson.pmf(second, 30)
    joint *= stats.norm.pdf(30, first + coupled * second, 9)
    joint *= stats.norm.pdf(35, second + coupled * first, 9)
    density = Density(model)
    terms = list(density.terms.values())
    narrow, wide = (
        UpperBound(density, terms, supports(density, reach), MAX_CELLS).log_total({}, 1)[0]
        for reach in (1, 4)
    )
    assert summation(model).log_total({}, 1) < np.log(joint.sum()) < narrow
    assert wide == pytest.approx(np.log(joint.sum()))


def test_a_count_that_a_continuous_parent_sends_far_away():
    with pm.Model() as model:
        u = pm.Normal("u")
        pm.Normal("y", pm.Poisson("n", 2 + 200 * pt.sigmoid(8 * (u - 0.5))), 100, observed=150)
    u, n = np.linspace(-6, 6, 1201), np.arange(400)
    joint = stats.poisson.pmf(n[:, None], 2 + 200 * special.expit(8 * (u - 0.5))) @ stats.norm.pdf(
        u
    )
    tree = sampled(model, min_ess=1000)
    assert "summed out" in tree.attrs["method"]
    mean = np.average(n, weights=joint * stats.norm.pdf(150, n, 100))
    # The sd is 90, so that 1,000 effective draws have a standard error of 3.
    assert tree["posterior"]["n"].mean() == pytest.approx(mean, abs=12)


def test_counting_does_not_take_the_best_run_so_far_for_the_best_possible():
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", 0.5, shape=30)
        pm.Potential("bonus", pt.switch(bits.sum() >= 28, 17.0, 0))
    request = Request(1000, 4, 0, np.random.default_rng(1), Reporter(False))
    # The bonus has nine tenths of the posterior, and one run in two million earns it.
    with pytest.raises(Unsupported, match="too rare"):
        sample_discrete(Density(model), request)


def test_counting_under_a_density():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("bits", 0.5, shape=30).sum(), 2, observed=[18, 20])
    tree = sampled(model)
    assert "counting" in tree.attrs["method"]
    k = np.arange(31)
    weights = stats.binom.pmf(k, 30, 0.5) * stats.norm.pdf([[18], [20]], k, 2).prod(axis=0)
    assert_mean(tree["posterior"]["bits"].sum("bits_dim_0"), k, weights)


LENGTHS = {
    "mask": (lambda dice: dice[dice > 4].size, lambda dice: (dice > 4).sum(-1)),
    "slice": (
        lambda dice: pt.arange(10)[: dice[0]].sum(),
        lambda dice: dice[..., 0] * (dice[..., 0] - 1) // 2,
    ),
    "range": (lambda dice: pt.arange(dice.max()).size, lambda dice: dice.max(-1)),
    "repeat": (lambda dice: pt.repeat(dice, dice).shape[0], lambda dice: dice.sum(-1)),
    "nonzero": (lambda dice: pt.nonzero(dice % 2)[0].size, lambda dice: (dice % 2).sum(-1)),
}


@pytest.mark.parametrize(("write", "compute"), LENGTHS.values(), ids=LENGTHS)
def test_a_length_that_follows_the_dice(write, compute):
    with pm.Model() as model:
        dice = pm.DiscreteUniform("dice", 1, 6, shape=2)
        pm.Deterministic("length", write(dice))
        pm.Normal("y", write(dice), 1, observed=2)
        pm.Poisson("next", 1 + write(dice))
    draws = sampled(model)["posterior"]
    assert np.array_equal(draws["length"], compute(draws["dice"].values))
    values = compute(np.array(list(itertools.product(range(1, 7), repeat=2))))
    assert_mean(draws["length"], values, stats.norm.pdf(2, values))
    joint = stats.poisson.pmf(COUNTS[:, None], 1 + values) @ stats.norm.pdf(2, values)
    assert_mean(draws["next"], COUNTS, joint)


@pytest.mark.parametrize(
    "write",
    [lambda n: pm.Deterministic("x", pt.arange(n)), lambda n: pm.Normal("x", shape=n)],
    ids=["Deterministic", "variable"],
)
def test_a_result_whose_length_varies_is_refused(write):
    with pytest.raises(cf.InvalidModel, match="'x'"):
        sampled(built(lambda: write(pm.DiscreteUniform("n", 1, 3))))


TABLE = pt.as_tensor([0.2, 0.5, 0.8])
OUT_OF_RANGE = {
    "rare": lambda: pm.Bernoulli("y", TABLE[3 * pm.Bernoulli("k", 1e-9)], observed=1),
    "poor fit": lambda: pm.Normal("y", TABLE[pm.Binomial("k", 3, 0.5)], 0.01, observed=0.2),
    "below": lambda: pm.Normal("y", TABLE[pm.DiscreteUniform("k", -4, 0)], observed=0.2),
    "count": lambda: pm.Normal("y", TABLE[pm.Poisson("k", 1)], observed=0.2),
    "vector": lambda: pm.Normal(
        "y", pm.Normal("m", shape=2)[pm.Categorical("k", TABLE / 1.5, shape=3)], observed=Y
    ),
    "continuous": lambda: pm.Normal("y", TABLE[pm.Uniform("k", 0, 4).astype(int)], observed=0.2),
    "prediction": lambda: pm.Normal("y", TABLE[pm.DiscreteUniform("k", 1, 3)]),
    "written": lambda: pm.Deterministic("y", TABLE[pm.DiscreteUniform("k", 1, 3)].set(0)),
}


@pytest.mark.parametrize("write", OUT_OF_RANGE.values(), ids=OUT_OF_RANGE)
def test_an_index_that_can_leave_its_range_is_refused(write):
    with pytest.raises(cf.InvalidModel, match="'y'.*index"):
        sampled(built(write))


def test_an_index_that_its_prior_keeps_in_range():
    with pm.Model() as model:
        n = pm.DiscreteUniform("n", 0, 2)
        index = 2 - n + pm.Binomial("k", n, 0.5)
        pm.Deterministic("chance", TABLE[index])
        pm.Bernoulli("y", model["chance"], observed=1)
    n, k = np.meshgrid(range(3), range(3))
    chances = np.array([0.2, 0.5, 0.8, 0, 0])[2 - n + k]
    assert_mean(
        sampled(model)["posterior"]["chance"], chances, stats.binom.pmf(k, n, 0.5) * chances
    )


def test_an_index_that_a_constraint_keeps_in_range():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 5)
        pm.Potential("small", pt.switch(k < 3, 0, -np.inf))
        pm.Bernoulli("y", TABLE[k], observed=1)
    assert_mean(sampled(model)["posterior"]["k"], np.arange(3), [0.2, 0.5, 0.8])


def test_a_count_may_index_a_table_that_is_long_enough():
    chances = np.linspace(0.1, 0.9, 30)
    with pm.Model() as model:
        pm.Bernoulli("y", pt.as_tensor(chances)[pm.Poisson("k", 3)], observed=1)
    k = np.arange(30)
    assert_mean(sampled(model)["posterior"]["k"], k, stats.poisson.pmf(k, 3) * chances)


@pytest.mark.parametrize(
    "write",
    [
        lambda name, shared: pm.Censored(name, shared, -1, 1),
        lambda name, shared: pm.Mixture(name, [0.5, 0.5], [shared, pm.Laplace.dist(0, 1)]),
    ],
    ids=["Censored", "Mixture"],
)
def test_variables_built_from_one_dist_are_independent(write):
    with pm.Model() as model:
        shared = pm.Normal.dist(0, 3)
        write("a", shared), write("b", shared)
    draws = sampled(model)["posterior"]
    assert stats.spearmanr(*(draws[name].values.ravel() for name in "ab")).pvalue > 1e-4


def test_small_constants_do_not_wrap_round():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5)
        pm.Normal("y", pt.switch(z, 100, 20) + pt.switch(z, 90, 30), 50, observed=170)
    assert_mean(sampled(model)["posterior"]["z"], np.arange(2), stats.norm.pdf(170, [50, 190], 50))
