"""The prior is the model without its data, also for an unknown that lies below an observation."""

import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import closedform as cf


@pytest.fixture
def wet_grass():
    with pm.Model() as model:
        rain = pm.Bernoulli("rain", 0.2, observed=1)
        pm.Bernoulli("wet", pt.switch(rain, 0.9, 0.1))
    return model


def test_the_prior_of_an_unknown_below_an_observation(wet_grass):
    assert cf.exact(wet_grass).prior()["wet"].mean() == pytest.approx(0.2 * 0.9 + 0.8 * 0.1)


def test_the_information_gained_about_an_unknown_below_an_observation(wet_grass):
    right = stats.entropy([0.9, 0.1], [0.26, 0.74], base=2)
    assert cf.information_gain(wet_grass) == pytest.approx(right)
