"""The figure with sliders, as data and in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from playwright.sync_api import expect, sync_playwright
from scipy import stats

import closedform as cf
from closedform.plots import plot_posterior
from gallery.cli import main

needs_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")


def coin(heads, flips=10, a=2, b=2, name="p"):
    with pm.Model() as model:
        pm.Binomial("heads", flips, pm.Beta(name, a, b), observed=heads)
    return model


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_context(offline=True).new_page()
        browser.close()


def test_each_setting_has_its_own_curves():
    rows = cf.explore(coin, heads=range(4), a=[1, 5], b=3).chart["datasets"]["panel0"]
    (row,) = (row for row in rows if row["setting"] == 2 * 2 + 1)
    x = np.array(row["x"])
    assert row["posterior"] == pytest.approx(stats.beta.pdf(x, 7, 11), rel=6e-3)
    assert row["prior"] == pytest.approx(stats.beta.pdf(x, 5, 3), rel=6e-3)
    assert x[np.argmax(row["likelihood"])] == pytest.approx(0.2, abs=0.02)


def test_a_fraction_of_a_count_has_no_answer():
    data = cf.explore(coin, heads=np.linspace(0, 10, 5)).chart["datasets"]
    assert [row["setting"] for row in data["panel0"]] == [0, 2, 4]
    assert "whole number" in data["headings"][1]["lines"][1]


def test_a_table_is_fixed_and_a_mean_far_from_zero_keeps_its_digits():
    def light(table, sd):
        with pm.Model() as model:
            pm.Normal("speed", pm.Normal("c", 299792458, sd), sd, observed=table["speed"])
        return model

    chart = cf.explore(light, table=pd.DataFrame({"speed": [299792459.0]}), sd=[1, 2]).chart
    row = chart["datasets"]["panel0"][0]
    assert "mean 299792458.50," in row["caption"]
    assert row["posterior"] == pytest.approx(
        stats.norm.pdf(row["x"], 299792458.5, 0.5**0.5), rel=6e-3
    )


def test_too_many_settings_are_refused_before_any_is_solved():
    with pytest.raises(ValueError, match="more than 2,000"):
        cf.explore(pytest.fail, heads=range(10**12))


def test_a_mistake_at_every_setting_is_raised():
    with pytest.raises(TypeError, match="tails"):
        cf.explore(coin, heads=3, tails=range(3))
    with pytest.raises(cf.ImpossibleData):
        cf.explore(coin, heads=[11, 12])


@needs_browser
def test_a_slider_moves_the_posterior_offline(page, tmp_path):
    name = "<!--<script>p"
    cf.explore(coin, heads=range(13), a=[1, 2, 5], name=name).save(tmp_path / "coin.html")
    page.goto((tmp_path / "coin.html").as_uri())
    heads, a = page.locator("input[type=range]").nth(0), page.locator("input[type=range]").nth(1)
    heads.fill("3")
    a.fill("2")
    expect(page.locator("svg")).to_contain_text(f"{name} ~ Beta(8, 9): mean {8 / 17:.4f}")
    heads.fill("12")
    expect(page.locator("svg")).to_contain_text("No answer")


@needs_browser
def test_the_command_saves_a_lessons_figure(page, tmp_path):
    assert main(["explore", "two-jars", str(tmp_path / "jars.html")]) == 0
    assert (tmp_path / "jars.html").stat().st_size < 2e6
    page.goto((tmp_path / "jars.html").as_uri())
    page.locator("input[type=range]").nth(0).fill("3")
    page.locator("input[type=range]").nth(1).fill("6")
    expect(page.locator("svg")).to_contain_text(f"mean {64 / 91:.4f}")


def test_a_likelihood_far_from_the_prior_is_drawn_with_its_own_peak():
    (axes,) = plot_posterior(cf.exact(coin(90, 100, 5, 50))).axes
    peaks = {x.get_label(): x.get_xdata()[np.argmax(x.get_ydata())] for x in axes.lines}
    truth = {"prior": 4 / 53, "likelihood (scaled)": 0.9, "exact posterior": 94 / 153}
    assert peaks == pytest.approx(truth, abs=0.003)


def test_several_posteriors_share_the_users_axes():
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots()
    assert plot_posterior({a: cf.exact(coin(7, a=a)) for a in (1, 9)}, ax=axes) is figure
    (line,) = (line for line in axes.lines if line.get_label() == "9")
    assert line.get_ydata() == pytest.approx(stats.beta.pdf(line.get_xdata(), 16, 5))
