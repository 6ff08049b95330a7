"""The figures of a fit show the numbers that they claim to."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from pytest import approx

import closedform as cf
from models.gaussian_mixture import gaussian_mixture
from models.linear_regression import linear_regression
from models.poisson_regression import poisson_regression


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def known(**values):
    return az.from_dict({"posterior": {k: np.array(v, float)[None] for k, v in values.items()}})


def test_each_category_has_its_curve_and_residuals_are_standardised():
    model = poisson_regression({"dose": [0, 1, 0, 1], "site": list("aabb")}, [2, 8, 6, 3], 2)
    curves, residuals = model.plot_fit(known(intercept=[0], slopes=[np.log([2, 3])])).axes
    ends = {line.get_label().strip(): line.get_ydata()[[0, -1]] for line in curves.lines[::2]}
    assert ends == {"a": approx([1, 2]), "b": approx([3, 6])}
    expected = np.array([2, 4, 6, 12])
    assert residuals.lines[1].get_ydata() == approx(([2, 8, 6, 3] - expected) / expected**0.5)


def test_categories_alone_get_their_means():
    model = linear_regression(list("aaabbb"), [1, 2, 3, 7, 8, 9])
    means, _ = model.plot_fit(cf.exact(model).draw(1000, random_seed=1)).axes
    assert [label.get_text() for label in means.get_xticklabels()] == ["a", "b"]
    assert means.lines[0].get_ydata() == approx([2, 8], abs=0.1)


def test_clusters_are_found_under_switched_labels():
    # The clusters differ only in the second column.
    model = gaussian_mixture([[0, 0], [1, 1], [0.5, -1], [0, 9], [1, 10]], components=2)
    rng = np.random.default_rng(0)
    order = np.tile([[0, 1], [1, 0]], (20, 1))
    means = np.array([[0.5, 0], [0.5, 9.5]])[order] + rng.normal(0, 0.1, (40, 2, 2))
    unit = np.broadcast_to(np.eye(2), (40, 2, 2, 2))
    values = {
        "weights": np.array([0.6, 0.4])[order],
        "means": means,
        "precisions": unit,
        "covariances": unit,
    }
    draws = az.from_dict(
        {"posterior": {name: each[None] for name, each in values.items()}},
        dims={name: list(model.named_vars_to_dims[name]) for name in values},
    )
    figure = model.plot_fit(draws)
    assert [sorted(line.get_ydata()) for line in figure.axes[0].lines] == [[-1, 0, 1], [9, 10]]
    assert figure.legends[0].get_texts()[0].get_text() == "component 0 (60%)"
