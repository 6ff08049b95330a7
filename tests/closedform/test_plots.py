"""What the figures show, read back from their artists."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import closedform as cf
from closedform import plots
from tests.closedform.verdict import examples
from tests.closedform.verdict.examples import SIZE, tree


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def artists(axes):
    handles, labels = axes.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def test_the_curves_are_the_prior_the_likelihood_and_the_posterior():
    draws = tree(p=np.random.default_rng(0).beta(5, 9, SIZE))
    (axes,) = cf.compare(examples.coin(), draws, claim={"p": stats.beta(4, 8)}).plot().axes
    shown = artists(axes)
    x = shown["prior"].get_xdata()
    np.testing.assert_allclose(shown["prior"].get_ydata(), stats.beta(2, 2).pdf(x))
    np.testing.assert_allclose(shown["exact posterior"].get_ydata(), stats.beta(5, 9).pdf(x))
    np.testing.assert_allclose(shown["claim"].get_ydata(), stats.beta(4, 8).pdf(x))
    ratio = shown["likelihood (scaled)"].get_ydata() / stats.binom(10, x).pmf(3)
    np.testing.assert_allclose(ratio, ratio[0])
    assert shown["prior"].get_color() == plots.PRIOR
    assert shown["exact posterior"].get_color() == plots.POSTERIOR
    tallest = shown["draws"].get_paths()[0].vertices[:, 1].max()
    assert tallest == pytest.approx(stats.beta(5, 9).pdf(1 / 3), rel=0.15)
    assert axes.get_ylim()[1] > tallest
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("p", "density")


def test_discrete_states_are_bars():
    (axes,) = plots.plot_posterior(cf.exact(examples.three_coins())).axes
    heights = {label: bars.datavalues for label, bars in artists(axes).items()}
    np.testing.assert_allclose(heights["prior"], 1 / 3)
    np.testing.assert_allclose(heights["exact posterior"], np.array([1, 5, 9]) / 15)


def test_a_long_vector_is_one_panel_and_its_elements_can_be_chosen():
    posterior = cf.exact(examples.long_vector())
    vector, element = plots.plot_posterior(posterior, ["x", "x[10]"]).axes
    np.testing.assert_allclose(artists(vector)["exact posterior"].get_ydata(), np.arange(1000) / 2)
    x, density = artists(element)["exact posterior"].get_data()
    np.testing.assert_allclose(density, stats.norm(5, 0.5**0.5).pdf(x))
    with pytest.raises(ValueError, match="no 'mu' to plot. The variables are x"):
        plots.plot_posterior(posterior, "mu")


def test_names_with_dollar_signs_stay_text():
    model = examples.poll([r"$\bad{$", "$5 to $10", "_x^"])
    posterior = cf.exact(model)
    figures = (
        plots.plot_posterior(posterior),
        plots.plot_predictive_check(model, posterior.draw(50)),
    )
    for figure in figures:
        figure.canvas.draw()
    assert figures[0].axes[1].get_xlabel() == r"theta[\$5 to \$10]"


def test_the_predictive_check_simulates_from_the_draws():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 100) + np.arange(3), 1, observed=[7, 9, 8])
    (axes,) = plots.plot_predictive_check(model, tree(mu=np.full(SIZE, 50.0))).axes
    observed, replicated = (artists(axes)[key] for key in ("observed", plots.predictive.REPLICATED))
    np.testing.assert_array_equal(observed.get_ydata(), [7, 9, 8])
    np.testing.assert_allclose(replicated.get_ydata(), [50, 51, 52], atol=0.15)


def test_the_predictive_check_counts_many_observations():
    counts = np.repeat(np.arange(5), [109, 65, 22, 3, 1])
    with pm.Model() as model:
        pm.Poisson("deaths", pm.Gamma("rate", 1, 1), observed=counts)
    (axes,) = plots.plot_predictive_check(model, tree(rate=np.full(SIZE, 0.61))).axes
    observed, replicated = (artists(axes)[key] for key in ("observed", plots.predictive.REPLICATED))
    np.testing.assert_array_equal(observed.get_ydata()[:5], [109, 65, 22, 3, 1])
    expected = 200 * stats.poisson(0.61).pmf(range(5))
    np.testing.assert_allclose(replicated.get_ydata()[:5], expected, atol=2)


def test_a_spike_at_zero_is_drawn_as_its_logarithm():
    (axes,) = plots.plot_posterior(cf.exact(examples.coin(0, 10, 0.01, 0.01))).axes
    x, density = artists(axes)["exact posterior"].get_data()
    assert axes.get_xlabel() == "log10(p)"
    mass = np.diff(stats.beta(0.01, 10.01).cdf(10 ** x[[0, -1]]))
    assert np.trapezoid(density, x) == pytest.approx(mass[0], rel=0.01)


def test_a_claimed_mean_is_in_view_however_wrong():
    with pm.Model() as model:
        pm.Normal("x")
    low, high = cf.compare(model, claim={"x": 12.5}).plot().axes[0].get_xlim()
    assert low < -2 and high > 12.5
