"""The factories of the probability lessons, away from the lessons' own numbers."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import closedform as cf
from closedform.checks import InputError
from models.binary_channel import binary_channel
from models.dice import dice
from models.gaussian_channel import gaussian_channel
from models.known_coin import known_coin
from models.line_up import line_up
from models.monty_hall import monty_hall
from models.multivariate_gaussian import multivariate_gaussian
from models.naive_bayes import naive_bayes
from models.naive_bayes_query import naive_bayes_query
from models.noisy_copies import noisy_copies
from models.two_jars import two_jars
from models.xor import xor


@pytest.mark.parametrize(
    ("factory", "arguments", "name", "mean"),
    [
        (line_up, {"students": 5, "team": 2}, "in_team", 1 / 10),
        (line_up, {"students": 2, "team": 1}, "in_order", 1 / 2),
        (two_jars, {}, "jar", 320 / 455),
        (two_jars, {"whites": 1, "draws": 1, "white": [1, 2, 0], "black": [3, 2, 4]}, "jar", 2 / 3),
        (two_jars, {"whites": 0, "draws": 0, "prior": [0.9, 0.1]}, "jar", 0.1),
        (monty_hall, {"picked": 0, "doors": 100}, "switch_wins", 99 / 9800),
        (monty_hall, {"picked": 0, "opened": 2, "liking": [1, 1, 3]}, "switch_wins", 4 / 7),
        (xor, {"z": 0, "p": 0.25}, "x", 1 / 10),
        (noisy_copies, {"z": 0, "flip": 0.3}, "y", 0.3),
        (dice, {"rolls": 2, "loading": [1, 1, 1, 1, 1, 5]}, "any_six", 3 / 4),
        (known_coin, {"flips": 7, "p": 0.3}, "heads", 2.1),
        (binary_channel, {"received": 0, "flips": [0, 0.5]}, "sent", 1 / 3),
        (gaussian_channel, {"received": 2, "power": 3, "noise": 2}, "sent", 6 / 5),
        (gaussian_channel, {"received": 0.5, "levels": 2}, "sent", np.tanh(0.5)),
        (multivariate_gaussian, {"x": 3, "means": 1}, "y", 1 + 0.6 * (3 - 1) / 2),
        (naive_bayes_query, {}, "label", 0.2 * 0.6 * 0.9 / (0.2 * 0.6 * 0.9 + 0.8 * 0.1 * 0.7)),
        (naive_bayes_query, {"features": [None] * 3}, "label", 0.2),
    ],
)
def test_posterior_means(factory, arguments, name, mean):
    assert cf.exact(factory(**arguments))[name].mean() == approx(mean)


def test_naive_bayes_counts_weights_and_skips_gaps():
    features = pd.DataFrame({"size": [10, 9, np.nan, 9], "wet/dry": ["wet", "dry", "dry", None]})
    model = naive_bayes(features, list("baab"), [2, 1, 4, 1], smoothing=0.5)
    post = cf.exact(model)
    assert model.coords["size level"] == ("9", "10")
    assert post["shares"].mean() == approx([5.5 / 9, 3.5 / 9])
    assert post["P(size | class)"].mean()[:, 0] == approx([1.5 / 2, 1.5 / 4])
    assert post["P(wet_dry | class)"].mean()[:, 0] == approx([5.5 / 6, 0.5 / 3])


def test_naive_bayes_example_is_the_irises():
    post = cf.exact(naive_bayes())
    # Every setosa has a short petal.
    assert post["P(petal length (cm) | class)"].mean()[0] == approx(np.array([51, 1, 1]) / 53)


@pytest.mark.parametrize(
    ("factory", "arguments", "at_fault"),
    [
        (line_up, {"students": 30}, "students"),
        (line_up, {"team": 6}, "team"),
        (two_jars, {"whites": 7, "draws": 6}, "whites"),
        (two_jars, {"whites": 1.5, "draws": 6}, "whites"),
        (two_jars, {"whites": 1}, "draws"),
        (two_jars, {"white": [0, 1], "black": [0, 1]}, "black"),
        (two_jars, {"prior": [0.5, 0.6]}, "prior"),
        (monty_hall, {"picked": 1, "opened": 1}, "opened"),
        (monty_hall, {"picked": 3}, "picked"),
        (monty_hall, {"opened": 0}, "picked"),
        (monty_hall, {"doors": 2}, "doors"),
        (monty_hall, {"liking": [1, 2]}, "liking"),
        (xor, {"z": 2}, "z"),
        (noisy_copies, {"flip": 1.1}, "flip"),
        (dice, {"rolls": 100}, "rolls"),
        (dice, {"loading": [1, 2, 3]}, "loading"),
        (known_coin, {"heads": -1, "flips": 3}, "heads"),
        (binary_channel, {"flips": [0.1, 0.2, 0.3]}, "flips"),
        (gaussian_channel, {"noise": 0}, "noise"),
        (gaussian_channel, {"levels": 1}, "levels"),
        (multivariate_gaussian, {"correlations": [0, 0.8, 0.75]}, "correlations"),
        (multivariate_gaussian, {"x": np.inf}, "x"),
        (naive_bayes, {"labels": "ab"}, "features"),
        (naive_bayes, {"features": [0, 1], "labels": ["a"]}, "labels"),
        (naive_bayes, {"features": np.arange(200) / 7, "labels": ["a", "b"] * 100}, "features"),
        (naive_bayes, {"features": [0, 2], "labels": ["a", "b"], "levels": [0, 1]}, "levels"),
        (naive_bayes, {"smoothing": 0}, "smoothing"),
        (naive_bayes_query, {"features": [0, 2, 0]}, "features"),
        (naive_bayes_query, {"features": [0, 1]}, "features"),
        (naive_bayes_query, {"tables": [[0.5, 0.5]]}, "tables"),
    ],
)
def test_bad_input_names_the_argument(factory, arguments, at_fault):
    with pytest.raises(InputError) as raised:
        factory(**arguments)
    assert raised.value.argument == at_fault
