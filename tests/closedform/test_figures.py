import matplotlib.pyplot as plt
import numpy as np
import pytest
from pytest import approx
from scipy import stats

import closedform as cf
from closedform.figures import CORNERS, ellipse, overlay, panels, simplex
from models.beta_binomial import beta_binomial


@pytest.fixture
def axis():
    plt.switch_backend("agg")
    axis = panels()
    yield axis
    plt.close(axis.figure)


def test_an_ellipse_holds_89_percent_of_a_tilted_gaussian(axis):
    mean, covariance = [1, -2], [[4, -1.7], [-1.7, 1]]
    ellipse(axis, mean, covariance)
    points = np.random.default_rng(0).multivariate_normal(mean, covariance, 20_000)
    inside = axis.patches[0].contains_points(axis.transData.transform(points), radius=0)
    assert inside.mean() == approx(0.89, abs=0.01)


def test_draws_out_of_view_are_missing_from_the_bars(axis):
    exact = cf.exact(beta_binomial(50, 100))["p"]
    overlay(axis, exact, [0.5, 0.52, 0.48, 0.99])
    assert sum(bar.get_height() * bar.get_width() for bar in axis.patches) == approx(0.75)


def test_a_simplex_is_darkest_at_the_mode(axis):
    simplex(axis, stats.dirichlet([61, 31, 11]).pdf, "ABC", "blue")
    darkest = axis.collections[0].get_paths()[-1]
    assert darkest.contains_point(np.array([0.6, 0.3, 0.1]) @ CORNERS)
    assert [text.get_text() for text in axis.texts] == list("ABC")
