"""Ranking by leave-one-out cross-validation, against posteriors that really leave one out."""

import numpy as np
import pymc as pm
import pytest
from pytest import approx
from scipy import stats

import closedform as cf

COUNTS = np.array([3, 1, 4, 2, 2, 5, 0, 3])


def poisson(rate, counts=COUNTS):
    with pm.Model() as model:
        pm.Poisson("counts", rate() if callable(rate) else rate, observed=counts)
    return model


def test_the_elpd_of_a_conjugate_a_discrete_and_a_fixed_model():
    rates = np.array([1.0, 3.0])
    models = {
        "gamma": poisson(lambda: pm.Gamma("rate", 2, 1)),
        "either": poisson(lambda: 1 + 2 * pm.Bernoulli("high", 0.5)),
        "fixed": poisson(6.0),
    }
    table = cf.rank(models, by="loo", random_seed=1)
    each = stats.poisson.pmf(COUNTS[:, None], rates)
    either = np.log(each.prod(0).sum() / (each.prod(0) / each).sum(1)).sum()
    for name, elpd in {"gamma": -15.57624, "either": either}.items():
        assert table.elpd[name] == approx(elpd, abs=3 * table.error[name])
        assert 0 < table.error[name] < 0.03
    assert table.elpd["fixed"] == approx(stats.poisson.logpmf(COUNTS, 6).sum())
    assert table.index[-1] == "fixed" and table.reliable.all()
    assert table.elpd_diff.to_numpy() == approx(table.elpd - table.elpd.max())


def test_a_model_without_an_exact_answer_is_sampled():
    cut = pm.distributions.transforms.Interval(0, 50)
    model = poisson(lambda: pm.Gamma("rate", 2, 1, default_transform=cut))
    (row,) = cf.rank({"cut": model}, by="loo", random_seed=1).itertuples()
    assert row.method == "MCMC" and row.elpd == approx(-15.57624, abs=3 * row.error)


def test_an_observation_with_its_own_unknown_is_not_trusted():
    model = poisson(lambda: pm.Gamma("rate", 1, 0.01, shape=8))
    with pytest.warns(UserWarning, match="elpd of model 'own' is unreliable"):
        (row,) = cf.rank({"own": model}, by="loo", random_seed=1).itertuples()
    assert not row.reliable and np.isnan(row.error)


def test_refusals():
    with pytest.raises(ValueError, match="same order"):
        cf.rank({"a": poisson(2.0), "b": poisson(3.0, COUNTS[::-1])}, by="loo")
    with pytest.raises(ValueError, match="Model 'a': LOO needs from 2"):
        cf.rank({"a": poisson(2.0, 3)}, by="loo")
    with pytest.raises(ValueError, match="by must be"):
        cf.rank({"a": poisson(2.0)}, by="waic")


def uniform(data):
    pm.Uniform("y", 0, pm.Pareto("top", 1, 1), observed=data)


def serial_numbers(data):
    pm.DiscreteUniform("y", 1, pm.DiscreteUniform("top", 1, 200), observed=data)


def two_dice(data):
    faces = pm.math.constant(np.array([[1 / 4] * 4 + [0] * 3, [1 / 7] * 7]))
    pm.Categorical("y", faces[pm.Categorical("die", [0.5, 0.5])], observed=data)


def rank_twice(build, data):
    with pm.Model() as model:
        build(data)
    return cf.rank({"one": model, "same": model}, by="loo", random_seed=1)


@pytest.mark.parametrize("build", [uniform, serial_numbers, two_dice])
def test_an_observation_that_alone_rules_out_some_values_is_refused(build):
    with pytest.raises(ValueError, match=r"y\[1\] alone rules out"):
        rank_twice(build, [1, 6, 3, 2])


def test_a_largest_value_that_was_seen_twice_can_be_left_out():
    # Without any one of them top ~ Pareto(4, 6), under which the mean of 1 / top is 4 / 30.
    row = rank_twice(uniform, [1, 6, 6, 2]).loc["one"]
    assert row["elpd"] == approx(4 * np.log(4 / 30), abs=4 * row["error"])
