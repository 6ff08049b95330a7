"""What a verdict says is true, and helps."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import closedform as cf


def normal_mean(centre, sd):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), sd, observed=centre)
    return model


def test_a_centre_has_digits_down_to_its_scale():
    assert (
        str(cf.exact(normal_mean(299792.45825, 0.00125))["mu"]) == "Normal(299792.45825, 0.00125)"
    )
    assert str(cf.exact(normal_mean(1 / 3, 2))["mu"]) == "Normal(0.333333, 2)"


def test_a_list_for_a_scalar_is_told_what_to_write():
    with pytest.raises(cf.InvalidClaim, match=r"mu is one number\. Write a distribution"):
        cf.compare(normal_mean(0, 1), claim={"mu": (16, 5)})


def test_only_a_short_number_is_suspected_of_rounding():
    model = normal_mean(174.12, 2.5)
    reason = cf.compare(model, claim={"mu": stats.norm(2956 / 17, 2.5)}).reason
    assert "loc=173.88235," in reason
    assert "rounded" not in reason
    assert "if you rounded" in cf.compare(model, claim={"mu": stats.norm(174.3, 2.5)}).reason


def test_one_run_has_one_r_hat(capsys):
    printed = str(cf.compare(normal_mean(0, 1), random_seed=1)) + capsys.readouterr().err
    assert "NUTS" in printed
    assert printed.count("R-hat") == 1


def test_draws_that_break_a_parity_too_often_are_called_less_probable():
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", 0.5, shape=3)
        pm.Bernoulli("even", pm.math.switch(pm.math.eq(bits.sum() % 2, 0), 0.9, 0.1), observed=1)
    generator = np.random.default_rng(0)
    draws = generator.integers(2, size=(4, 1000, 3))
    draws[..., 2] = (draws[..., :2].sum(axis=-1) + (generator.random((4, 1000)) > 0.8)) % 2
    assert "less probable" in cf.compare(model, az.from_dict({"posterior": {"bits": draws}})).reason


def test_a_claim_about_one_component_is_told_that_labels_swap():
    with pm.Model() as model:
        means = pm.Normal("means", 0, 5, shape=2)
        pm.Normal("y", means[pm.Categorical("z", [0.5, 0.5], shape=2)], 1, observed=[-3, 3])
    assert "labels can swap" in cf.compare(model, claim={"means": [-2.88, 2.88]}).reason
