"""What the factories that take data accept, what they refuse, and their default priors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import closedform as cf
from closedform.checks import InputError
from models.beta_binomial import beta_binomial
from models.change_point import change_point
from models.coin_choice import coin_choice
from models.dirichlet_multinomial import dirichlet_multinomial
from models.eight_schools import eight_schools
from models.gaussian_mean import gaussian_mean
from models.gaussian_process import gaussian_process
from models.linear_regression import linear_regression
from models.poisson_rate import poisson_rate
from models.waiting_times import waiting_times


def observed(model):
    return model.rvs_to_values[model.observed_RVs[0]].data.tolist()


@pytest.mark.parametrize(
    ("factory", "arguments", "message"),
    [
        (beta_binomial, {"heads": -1, "flips": 3}, "heads must be zero or more, not -1"),
        (beta_binomial, {"heads": 1.5, "flips": 3}, "heads must be a whole number, not 1.5"),
        (beta_binomial, {"heads": [1, 4], "flips": 3}, r"heads must be at most .*4 \(at index 1"),
        (beta_binomial, {"heads": [1, 2], "flips": [3, 3, 3]}, "flips must have one value per"),
        (beta_binomial, {"heads": [0, 1, 5]}, "heads must be 1 or 0.*give flips"),
        (beta_binomial, {"heads": 1, "flips": 3, "tails": 2}, "flips cannot be given"),
        (beta_binomial, {"heads": 1, "flips": 2.0**60}, "flips must be below"),
        (beta_binomial, {"a": 0}, "a must be positive"),
        (beta_binomial, {"b": np.nan}, "b must have a value"),
        (coin_choice, {"flips": "HTX"}, "flips must be h or t.*'X'"),
        (coin_choice, {"flips": ["yes", "H", "no"]}, "flips must be yes or no.*'H'"),
        (coin_choice, {"flips": ["a", "b", "b", "c"], "success": "a"}, "flips must be one of two"),
        (coin_choice, {"flips": ["won", "lost"], "success": "win"}, "success must occur"),
        (coin_choice, {"prior": [0.5, 0.3, 0.3]}, "prior must sum to 1, not 1.1"),
        (coin_choice, {"prior": [0.5, 0.5]}, r"prior must have one value per coin \(3\)"),
        (coin_choice, {"coins": [0.5, 1.5]}, "coins must be between 0 and 1"),
        (dirichlet_multinomial, {"counts": [3]}, "counts has too few categories"),
        (dirichlet_multinomial, {"counts": [1, 2], "weights": [1, 2]}, "counts cannot be given"),
        (dirichlet_multinomial, {"categories": range(10_001)}, "the limit is 10,000"),
        (dirichlet_multinomial, {"alpha": [1, 0, 1]}, "alpha must be positive"),
        (poisson_rate, {"counts": [1, np.nan]}, "counts must have a value"),
        (poisson_rate, {"counts": np.ma.array([1, 2], mask=[0, 1])}, "counts must have a value"),
        (poisson_rate, {"counts": pd.array([1, None], "Int64")}, "counts must have a value"),
        (poisson_rate, {"counts": [[1, 2], [3, 4]]}, "counts must be one list"),
        (poisson_rate, {"counts": [1, 2], "exposure": [1, 0]}, "exposure must be positive"),
        (poisson_rate, {"counts": [1, 2], "weights": [1, 0.5]}, "weights must be a whole"),
        (poisson_rate, {"counts": [1], "weights": [1e12]}, "weights has too many"),
        (waiting_times, {"waits": [1, -2]}, "waits must be zero or more"),
        (waiting_times, {"waits": [1, np.inf]}, "waits must be finite"),
        (gaussian_mean, {"data": [1, "two"]}, "data must be a number, not 'two'"),
        (gaussian_mean, {"data": [2, 2]}, "data has no spread.*give sigma or scale"),
        (gaussian_mean, {"sigma": 0}, "sigma must be positive"),
        (gaussian_mean, {"sigma": 1, "shape": 2}, "shape cannot be given"),
        (linear_regression, {"x": [1, 2, 3], "y": [1, 2]}, "y must have one value per row"),
        (linear_regression, {"x": {"a": [1, 2], "b": [1]}, "y": [1, 2]}, "x must have columns"),
        (gaussian_process, {"x": range(2001), "y": range(2001)}, "x has too many points"),
        (gaussian_process, {"noise": -1}, "noise must be positive"),
        (change_point, {"events": [0, 1e12]}, "events has too many"),
        (eight_schools, {"effects": [1, 2], "errors": [1, 0]}, "errors must be positive"),
    ],
)
def test_bad_input_is_refused_by_name(factory, arguments, message):
    with pytest.raises(InputError, match=message):
        factory(**arguments)


@pytest.mark.parametrize(
    ("factory", "given", "lacking"),
    [
        (beta_binomial, {"heads": 3}, "flips"),
        (beta_binomial, {"flips": 20}, "heads"),
        (coin_choice, {"weights": [2, 3]}, "flips"),
        (dirichlet_multinomial, {"categories": ["a"] * 3}, "categories"),
        (poisson_rate, {"exposure": 2}, "counts"),
        (waiting_times, {"weights": [1] * 12}, "waits"),
        (gaussian_mean, {"weights": [1] * 10}, "data"),
        (linear_regression, {"y": range(442)}, "x"),
        (gaussian_process, {"x": [0, 1, 2]}, "y"),
        (change_point, {"times": range(112)}, "counts"),
        (eight_schools, {"effects": range(8)}, "errors"),
    ],
)
def test_data_never_mix_with_the_example(factory, given, lacking):
    with pytest.raises(InputError) as refusal:
        factory(**given)
    assert refusal.value.argument == lacking


@pytest.mark.parametrize(
    "flips",
    ["HTH", "h t h", "101", [1, 0, 1], [True, False, True], ["Yes", "no", "YES"], ["T", "F", "T"]],
)
def test_spellings_of_outcomes(flips):
    assert observed(coin_choice(flips)) == observed(beta_binomial(flips)) == [1, 0, 1]


def test_other_forms_of_data():
    assert observed(coin_choice("TT")) == [0, 0]
    assert observed(beta_binomial(["died", "lived"], success="Lived")) == [0, 1]
    assert str(cf.exact(beta_binomial([3, 1], tails=[2, 5]))["p"]) == "Beta(6, 9)"
    assert observed(change_point(events=[1853.9, 1851.2, 1851.6])) == [2, 0, 1]
    tallied = dirichlet_multinomial(categories=["red", "blue", "red"], weights=[2, 3, 4])
    assert (tallied.coords["category"], observed(tallied)) == (("red", "blue"), [6, 3])


@pytest.mark.parametrize(
    ("factory", "columns"),
    [
        (coin_choice, {"flips": ["H", "T", "T"]}),
        (beta_binomial, {"heads": [1, 2, 0], "flips": [4, 5, 6]}),
        (dirichlet_multinomial, {"categories": ["a", "a", "b"]}),
        (poisson_rate, {"counts": [1, 2, 0], "exposure": [4, 5, 6]}),
        (waiting_times, {"waits": [1, 2, 7]}),
        (gaussian_mean, {"data": [1, 2, 7]}),
        (linear_regression, {"x": [1, 2, 7], "y": [0, 3, 1]}),
    ],
)
def test_a_frequency_table_is_its_rows_written_out(factory, columns):
    table = cf.exact(factory(**columns, weights=[3, 1, 2]))
    rows = cf.exact(factory(**{k: [a, a, a, b, c, c] for k, (a, b, c) in columns.items()}))
    pd.testing.assert_frame_equal(table.summary(), rows.summary())
    assert table.log_evidence == pytest.approx(rows.log_evidence)


X = np.array([1.0, 2, 3, 5, 6, 8, 9, 11])
Y = np.array([1.1, 2.9, 3.8, 3.1, 1.7, 0.6, 1.2, 4.0])


@pytest.mark.parametrize("unit", [1e-6, 1e9])
@pytest.mark.parametrize(
    ("build", "name", "power"),
    [
        (lambda unit: poisson_rate(X, Y * unit), "rate", -1),
        (lambda unit: waiting_times(Y * unit), "rate", -1),
        (lambda unit: gaussian_mean(Y * unit), "mu", 1),
        (lambda unit: linear_regression(X, Y * unit), "intercept", 1),
        (lambda unit: linear_regression(X * unit, Y), "slopes", -1),
        (lambda unit: gaussian_process(X * unit, Y * unit), "f", 1),
        (lambda unit: eight_schools(Y * unit, unit), "mu", 1),
    ],
)
def test_default_priors_give_one_answer_in_any_unit(build, name, power, unit):
    plain, scaled = cf.exact(build(1))[name], cf.exact(build(unit))[name]
    np.testing.assert_allclose(scaled.mean() / unit**power, plain.mean(), rtol=1e-4)
    np.testing.assert_allclose(scaled.std() / unit**power, plain.std(), rtol=1e-4)


def test_default_priors_leave_precise_data_alone():
    noise = np.random.default_rng(0).normal(0, 1e-3, 200)
    mu = cf.exact(gaussian_mean(1e9 + noise))["mu"]
    assert mu.mean() - 1e9 == pytest.approx(noise.mean(), abs=1e-6)
    assert mu.std() == pytest.approx(stats.sem(noise), rel=0.01)

    years = np.linspace(1900, 2000, 200)
    line = stats.linregress(years, 50 * years + noise)
    slope = cf.exact(linear_regression(years, 50 * years + noise))["slopes"][0]
    assert slope.mean() == pytest.approx(line.slope, abs=0.01 * line.stderr)
    assert slope.std() == pytest.approx(line.stderr, rel=0.01)


def test_gaussian_process_finds_the_noise_and_the_curve():
    x = np.linspace(0, 1000, 120)
    y = 500 + 30 * np.sin(x / 40) + np.random.default_rng(0).normal(0, 2, 120)
    model = gaussian_process(x, y, x_new=[200, 500])
    assert model.settings["noise"] == pytest.approx(2, rel=0.2)
    assert cf.exact(model)["f"].mean() == pytest.approx(500 + 30 * np.sin([5, 12.5]), abs=2.5)
