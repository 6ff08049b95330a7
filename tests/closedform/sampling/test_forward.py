"""Variables that no data bear on are simulated from their parents, whatever their family."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import closedform as cf
from closedform.sampling import forward
from closedform.sampling.density import Density
from closedform.sampling.points import Unsupported
from tests.closedform.sampling.runs import built, sampled


def simulated(write):
    tree = sampled(built(write))
    assert "simulated from the prior" in tree.attrs["method"]
    return {name: x.values.reshape(4000, -1).squeeze() for name, x in tree["posterior"].items()}


@pytest.mark.parametrize(
    "terms",
    [
        lambda n: pm.Exponential.dist(1, size=n),
        lambda n: pm.Exponential.dist(pt.ones(n)),
    ],
    ids=["size", "parameter"],
)
def test_a_sum_of_a_random_number_of_terms(terms):
    draws = simulated(lambda: pm.Deterministic("sum", terms(pm.DiscreteUniform("n", 1, 6)).sum()))
    assert stats.kstest(stats.gamma(draws["n"]).cdf(draws["sum"]), "uniform").pvalue > 0.001


def test_a_car_is_not_left_to_pymcs_draws_which_miss_its_density():
    model = built(lambda: pm.CAR("x", np.zeros(2), np.array([[0, 1], [1, 0]]), 0.5, 4))
    draws = sampled(model, min_ess=1500)["posterior"]["x"].values[..., 0].ravel()
    # The precision matrix is [[4, -2], [-2, 4]], so each variance is 1 / 3.
    assert stats.kstest(draws, stats.norm(0, 3**-0.5).cdf).statistic < 0.05


def test_a_state_with_an_invalid_row_has_no_density():
    def write():
        rows = pt.as_tensor([[0.5, 0.5], [0.2, 0.3]])
        outcome = pm.Categorical("outcome", rows[pm.Bernoulli("z", 0.5)])
        pm.Bernoulli("y", 0.3 + 0.4 * outcome, observed=1)

    assert not sampled(built(write))["posterior"]["z"].any()


def test_a_simulated_variable_with_an_invalid_parameter_informs_its_parent():
    density = Density(built(lambda: pm.Kumaraswamy("x", pm.Normal("a", 1, 1), 2)))
    with pytest.raises(Unsupported, match="parameters of x"):
        forward.completed(density, {}, 400, np.random.default_rng(0))


def test_a_scale_that_rounds_to_zero_is_still_simulated():
    assert (simulated(lambda: pm.Normal("x", 0, pm.Gamma("sd", 0.001, 1)))["sd"] == 0).any()


def test_a_variable_that_is_censored_on_one_side():
    draws = simulated(lambda: pm.Censored("x", pm.Normal.dist(), lower=0, upper=None))["x"]
    assert draws.min() == 0
    assert stats.binomtest(int((draws == 0).sum()), 4000, 0.5).pvalue > 0.001


@pytest.mark.parametrize("shape", [(), (3,)])
def test_an_interpolated_prior_keeps_its_table(shape):
    grid = np.linspace(0, 1, 5)
    model = built(
        lambda: pm.Normal("y", pm.Interpolated("x", grid, grid, shape=shape).sum(), observed=0)
    )
    density, values = Density(model), {"x": np.full((1, *shape), 0.25)}
    expected = np.prod(shape) * np.log(0.5) + stats.norm.logpdf(np.prod(shape) / 4)
    assert density.log_density(density.at(values)) == pytest.approx(expected)
    assert density.audit.log_density(values) == pytest.approx(expected)


def test_the_length_of_an_autoregression_is_read_without_running_it():
    def write():
        x = pm.AR("x", [0.5], pm.HalfNormal("sd"), init_dist=pm.Normal.dist(), steps=3)
        pm.Normal("y", x, observed=np.zeros(4))

    assert Density(built(write)).shapes == {"sd": (), "x": (4,)}


@pytest.mark.parametrize("name", ["twice", "x"])
def test_a_wrong_deterministic_or_simulated_variable_fails_the_audit(monkeypatch, name):
    gather = forward.gather

    def spoilt(*arguments):
        x = gather(*arguments)["x"]
        return {"x": x + 2 * (name == "x"), "twice": 2 * x + 4}

    monkeypatch.setattr(forward, "gather", spoilt)
    with pytest.raises(cf.AuditFailed, match=f"'{name}'"):
        sampled(built(lambda: pm.Deterministic("twice", 2 * pm.Normal("x"))))
