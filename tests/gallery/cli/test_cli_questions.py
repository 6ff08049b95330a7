"""``fit``'s predictions, intervals, rankings and figures of the fit."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

LINE = "fit linear-regression --x 0,1,2,3,4 --y 1.1,2.9,5.2,6.8,9.1 --method exact"
SALES = "day,shop,sold\n" + "".join(
    f"2024-03-{day:02},{shop},{10 + 2 * day + 5 * (shop == 'west') + noise}\n"
    for day in (11, 12, 14)
    for shop in ("west", "east")
    for noise in (-1, 1)
)
BY_SHOP = "fit linear-regression sales.csv --x day,shop --y sold --method exact"


def test_a_line_predicts(command):
    found = command(f"{LINE} --sigma 1 --prior-mean 0 --prior-scale 10 --predict 5,6 --json").json
    new = [found["variables"][f"y_new[{x}]"][key] for x in (5, 6) for key in ("mean", "sd")]
    assert new == approx([10.988181, 1.448280, 12.978266, 1.671775], abs=1e-6)


@pytest.mark.parametrize("rows", ["new.csv", "'Shop=west,day=2024-03-20;day=2024-03-15,shop=east'"])
def test_new_dates_and_categories_are_read_as_the_data_were(command, rows):
    Path("sales.csv").write_text(SALES)
    Path("new.csv").write_text("shop,day\nwest,2024-03-20\neast,2024-03-15\n")
    found = command(f"{BY_SHOP} --predict {rows} --json").json["variables"]
    assert found["slopes[shop=west]"]["mean"] == approx(5)
    assert found["y_new[2024-03-20, west]"]["mean"] == approx(55)
    assert found["y_new[2024-03-15, east]"]["mean"] == approx(40)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("day=2024-03-20,shop=north", "in the data (east, west), not 'north'"),
        ("day=9,shop=west", "must have dates for day"),
        ("shop=west", "one value for each of day, shop"),
        ("lost.csv", "there is no file lost.csv"),
    ],
)
def test_bad_rows_to_predict(command, rows, message):
    Path("sales.csv").write_text(SALES)
    outcome = command(f"{BY_SHOP} --predict {rows}")
    assert outcome.status == 2 and message in outcome.err


def test_new_rows_have_the_units_of_the_data(command):
    Path("a.csv").write_text("share,percent,y\n0.1,10%,1\n0.2,20%,3\n0.3,30%,2\n0.4,40%,4\n")
    line = "fit linear-regression a.csv --y y --method exact --json"
    assert "no % sign for share" in command(f"{line} --x share --predict 50%").err
    assert "a % sign for percent" in command(f"{line} --x percent --predict 0.5").err
    found = command(f"{line} --x percent --predict 50%").json["variables"]
    assert found["mean_new[50]"]["mean"] == approx(4.5)


def test_new_dates_claim_no_origin_of_their_own(command):
    Path("sales.csv").write_text(SALES)
    Path("new.csv").write_text("shop,day\nwest,2024-03-20\n")
    text = command(f"{BY_SHOP} --predict new.csv").out
    assert text.count("days since") == text.count("days since 2024-03-11") == 1


def test_a_gap_in_a_chain_is_a_step(command):
    Path("a.csv").write_text("day,seen\n1,H\n2,\n3,T\n")
    tables = "--transition '0.9,0.1;0.2,0.8' --emission '1,0;0,1'"
    found = command(f"fit hidden-markov a.csv --seen seen {tables} --method exact --json").json
    assert found["variables"]["state[1]"]["mean"] == approx(0.1 * 0.8 / (0.1 * 0.8 + 0.9 * 0.1))


def test_a_typo_makes_no_category_but_factors_does(command):
    Path("a.csv").write_text("rooms,price\n1,10\n1,12\n2,20\n2,22\n3+,41\n3+,39\n")
    line = "fit linear-regression a.csv --y price --method exact --json"
    assert "row 6, column rooms" in command(f"{line} --x rooms").err
    found = command(f"{line} --factors rooms --predict 2").json["variables"]
    assert (found["slopes[rooms=3+]"]["mean"], found["y_new[2]"]["mean"]) == approx((29, 21))


def test_a_curve_predicts_with_its_noise(command):
    kernel = "--length-scale 1 --amplitude 1 --noise 1 --mean 0"
    found = command(f"fit gaussian-process --x 0 --y 2 {kernel} --predict 0 --method exact --json")
    (new,) = [row for name, row in found.json["variables"].items() if name.startswith("y_new")]
    assert (new["mean"], new["sd"]) == approx((1, 1.5**0.5))


def test_the_interval_is_the_one_asked_for(command):
    # The posterior is exponential with mean 100.
    line = "fit poisson-rate --counts 0 --exposure 0.005 --shape 1 --rate 0.005 --seed 1"
    rate = command(f"{line} --ci-prob 0.94 --ci-kind hdi --json").json["variables"]["rate"]
    assert (rate["hdi94_lb"], rate["hdi94_ub"]) == approx((0, 281.341), abs=1e-3)
    assert rate["mcmc"]["hdi94_ub"] == approx(281, rel=0.1)
    text = command(f"{line} --ci-prob 0.995 --method exact").out
    assert "eti99.5_ub" in text and f"{stats.expon(0, 100).ppf(0.9975):.0f}" in text
    assert command(f"{line} --ci-prob 94").status == 2


def test_a_regressions_report_shows_the_fit(command):
    Path("sales.csv").write_text(SALES)
    assert command(f"{BY_SHOP} --ci-prob 0.5 --report out.html").status == 0
    page = Path("out.html").read_text()
    assert 'alt="The data beside the fitted model"' in page and "between eti50_lb" in page


@pytest.mark.parametrize("rows", ["a", "a,b"])
def test_a_predicted_count_with_a_vast_prior_is_drawn(command, rows):
    line = "fit poisson-regression --x a,a,b,b --y 3,4,7,9 --method exact"
    command(f"{line} --predict {rows} --report a.html")
    assert "Not available" not in Path("a.html").read_text()


def test_mixtures_are_ranked(command):
    points = np.random.default_rng(0).normal([0] * 30 + [8] * 30)
    Path("a.csv").write_text("x\n" + "\n".join(map(str, points)))
    line = "fit gaussian-mixture a.csv --data x --components 1,2 --method mcmc --seed 1"
    found = command(f"{line} --json").json
    assert list(found["ranking"]) == ["2", "1"] and "weights[1]" in found["variables"]
    single = stats.norm(points.mean(), points.std()).logpdf(points).sum()
    assert single - 3 < found["ranking"]["1"]["elpd"] < single
