"""What must be refused, and what the refusal must say."""

import importlib
import tracemalloc

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms

import closedform as cf


def grid(side):
    cells = {}
    for i, j in np.ndindex(side, side):
        above, left = cells.get((i - 1, j), 0), cells.get((i, j - 1), 0)
        cells[i, j] = pm.Bernoulli(f"cell {i} {j}", 0.1 + 0.3 * above + 0.3 * left)


def hierarchy_flat_on_the_log_scale():
    theta = pm.Normal("theta", 0, pt.exp(pm.Flat("log_tau")), shape=4)
    pm.Normal("y", theta, 1, observed=[30, -25, 18, -40])


def wide_process():
    process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, pm.Gamma("length", 2, 1)))
    x = np.arange(3000.0)
    process.marginal_likelihood("y", x[:, None], np.sin(x), sigma=pm.HalfNormal("noise"))


def with_named_dimensions():
    pm.modelcontext(None).add_coord("group", ["a", "b"])
    importlib.import_module("pymc.dims").Normal("x", dims=("group",))


REFUSED = {
    "'x' comes from pymc.dims": with_named_dimensions,
    "'x' is ordered between ends that are unknown": lambda: pm.Uniform(
        "x", 0, pm.HalfNormal("top"), shape=2, transform=transforms.ordered
    ),
    "'x' has the transform 'log'": lambda: pm.Normal("x", transform=transforms.log),
    "'x' has the transform 'interval'": lambda: pm.Uniform(
        "x", 0, 1, default_transform=transforms.Interval(0.2, 0.4)
    ),
    "'y' has a total_size": lambda: pm.Normal("y", pm.Normal("x"), observed=[1, 2], total_size=10),
    "'x' passes through exp on its way to 'y'.*limit is 40": lambda: pm.Poisson(
        "y", pt.exp(pm.Normal("x", shape=41).cumsum()), observed=np.ones(41)
    ),
    "'x'.*improper": lambda: pm.Flat("x"),
    "as 'x' runs.*improper": lambda: pm.Bernoulli("y", logit_p=pm.Flat("x"), observed=[1, 1]),
    "'log_tau'.*improper": hierarchy_flat_on_the_log_scale,
    "'a' has a flat prior": lambda: pm.Normal(
        "y", pm.Flat("a") + pm.Flat("b"), observed=np.arange(9.0)
    ),
    "'y' is undefined.*index out of range": lambda: pm.Bernoulli(
        "y", pt.as_tensor([0.1, 0.2])[pm.DiscreteUniform("k", 0, 2)], observed=1
    ),
    "'y' is undefined.*do not sum to 1": lambda: pm.Categorical(
        "y", pt.as_tensor([[0.5, 0.5], [0.5, 0.4]])[pm.Bernoulli("k", 0.5)], observed=1
    ),
    "parameters of 'new' are invalid for some values of 'sd'": lambda: pm.Normal(
        "new", 0, pm.Normal("sd", 3, 1)
    ),
    "'x' does not have a plain density": lambda: pm.Censored(
        "x", pm.Normal.dist(), lower=0, upper=None
    ),
    "the data put 'n' beyond": lambda: pm.Normal("y", pm.Poisson("n", 2), 0.01, observed=50_000),
}

TOO_LARGE = {
    "table entries, and the limit is 67,108,864": lambda: grid(30),
    "table of 'y' has about 1e24 entries": lambda: pm.Normal(
        "y", pm.Bernoulli("z", 0.5, shape=80) @ np.sqrt(np.arange(80)), observed=3
    ),
    "'mu' is linked to the discrete 'z'.*at least 50 continuous unknowns": lambda: pm.Normal(
        "y",
        pm.Normal("mu", shape=50)[pm.DiscreteUniform("z", 0, 49, shape=60)],
        observed=np.ones(60),
    ),
    "Gaussian block has 50,000 unknowns, and the limit is 3,000": lambda: pm.Normal(
        "y", pm.Normal("x", shape=50_000).cumsum(), observed=np.ones(50_000)
    ),
    "table of 'n' has 10,000,000,000 entries": lambda: pm.DiscreteUniform(
        "y", 1, pm.DiscreteUniform("n", 1, 10**10), observed=60
    ),
    "steps or more, and the limit is": wide_process,
}

IMPOSSIBLE = [
    lambda: pm.Bernoulli("y", pm.Bernoulli("x", 0.5), observed=[0, 1]),
    lambda: pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=11),
    lambda: pm.Poisson("y", 0 * pm.Gamma("rate", 1, 1), observed=1),
    lambda: pm.Exponential("y", pm.Gamma("rate", 1, 1), observed=[3, -1]),
    lambda: pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=3),
    lambda: pm.Multinomial("y", 5, pm.Dirichlet("p", np.ones(2)), observed=[1, 1]),
    lambda: pm.Uniform("y", 0, 1, observed=2),
]


@pytest.mark.parametrize("words", REFUSED)
def test_the_refusal_names_the_cause(words):
    with pm.Model():
        REFUSED[words]()
        with pytest.raises(cf.NoClosedForm, match=words):
            cf.exact()


@pytest.mark.parametrize("words", TOO_LARGE)
def test_too_large_is_refused_before_memory_is_taken(words):
    with pm.Model() as model:
        TOO_LARGE[words]()
    solve = cf.exact
    tracemalloc.start()
    try:
        with pytest.raises(cf.NoClosedForm, match=words):
            solve(model)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("build", IMPOSSIBLE)
def test_data_of_probability_zero(build):
    with pm.Model():
        build()
        with pytest.raises(cf.ImpossibleData, match="'y'"):
            cf.exact()


def test_fractional_counts_are_not_cut_silently():
    with pm.Model():
        pm.Poisson("y", pm.Gamma("rate", 1, 1), observed=pm.Data("counts", [1.5, 2.0]))
        with pytest.raises(ValueError, match="'y' takes whole numbers"):
            cf.exact()
