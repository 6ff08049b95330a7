"""``fit`` on command lines as people type them, and on what it says back."""

import numpy as np
import pytest

import closedform as cf
from models.gaussian_process import gaussian_process
from tests.gallery.cli.submissions import write

EXACT = "--method exact --seed 1"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("linear-regression t.csv --x a --x b --y c", "as in --x a,b"),
        ("gaussian-mean --data 1,200,1,350,1,050", "a comma separates values"),
        ("gaussian-mean --data 1 2 3", "commas and no spaces"),
        ("gaussian-mean --data t.csv", "gaussian-mean FILE --data COLUMN"),
        ("gaussian-mean none.csv --data a", "error: none.csv: No such file"),
        ("poisson-rate --counts 3 --scale 2", "This model takes --counts, --exposure"),
        ("waiting-times --waits 0,0", "give --rate"),
    ],
)
def test_a_slip_is_refused_with_advice(command, line, message):
    outcome = command(f"fit {line} {EXACT}")
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("beta-binomial --heads 1,200 --flips 2,500", "--heads 1,200 is read as 2 values"),
        ("gaussian-mean --data 299792.458,299792.461", "observed: [299792.458, 299792.461]"),
        ("beta-binomial --heads HTHTHTHTHTHTH", "Binomial([13 values, all 1], p)"),
        ("dirichlet-multinomial --categories 3,1,3 --alpha 2,5", "alpha[3] = 2, alpha[1] = 5"),
        ("multivariate-gaussian --x 1", "xyz_observed ~ part of MultivariateNormal("),
        ("multivariate-gaussian --x 1 --y 1 --z 1", "log evidence"),
        ("gaussian-mean rows.txt --data 1", "Used 1 of the 3 columns."),
    ],
)
def test_the_output_shows_how_the_input_was_read(command, line, shown):
    write("rows.txt", "12.1 13.4 11.8\n12.9 13.0 11.1\n")
    outcome = command(f"fit {line} {EXACT}")
    assert outcome.status == 0 and shown in outcome.out


@pytest.mark.parametrize("weights", ["", "--weights seen"])
def test_a_warning_names_the_files_row(command, weights):
    write("t.csv", "k,seen\n1,5\n,1\n2,7\n0,3\n40,1\n1,2\n")
    assert (
        "for row 6 it predicts"
        in command(f"fit poisson-rate t.csv --counts k {weights} {EXACT}").out
    )


@pytest.mark.parametrize("height", [1, 0])
def test_a_curves_intervals_mostly_cover_it_with_five_noisy_points(height):
    rng, x, covered = np.random.default_rng(0), np.linspace(0, 5, 5), []
    for _ in range(15):
        curve = height * np.sin(x)
        f = cf.exact(gaussian_process(x, curve + rng.normal(0, 0.3, 5), x_new=x))["f"]
        covered.append((f.ppf(0.055) < curve) & (curve < f.ppf(0.945)))
    assert np.mean(covered) > 0.6  # below 89%, as the hyperparameters are held fixed


def test_many_exact_points_are_taken_to_have_little_noise():
    x = np.linspace(0, 5, 15)
    assert gaussian_process(x, np.sin(x)).settings["noise"] < 0.01
