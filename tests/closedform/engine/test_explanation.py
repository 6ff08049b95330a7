"""Worked steps as HTML."""

from xml.etree import ElementTree

import pymc as pm

import closedform as cf
from closedform.engine.explain.explanation import Explanation
from closedform.engine.notation import Formula, TextTable


def parsed(steps):
    return ElementTree.fromstring(steps.to_html())


def test_formulas_are_mathml_with_the_users_numbers():
    with pm.Model() as model:
        pm.Binomial("heads", 10, pm.Beta("p", 2, 2), observed=3)
    page = parsed(cf.exact(model).explain())
    formulas = ["".join(each.itertext()) for each in page.findall("{*}math")]
    assert any(each.endswith("Beta(2+3,2+7)=Beta(5,9)") for each in formulas)
    assert page.find(".//{*}msup") is not None
    assert "\\" not in "".join(formulas)


def test_markup_stays_text_in_every_kind_of_step():
    name = "<b>&amp;</b>"
    steps = [name, TextTable([name], [[name]]), Formula(name, r"\text{<b>x</b>}")]
    page = parsed(Explanation(steps))
    assert [page.findtext(place) for place in ("p", ".//th", ".//td")] == [name] * 3
    assert page.find(".//{*}b") is None


def test_a_small_number_is_a_power_of_ten():
    page = parsed(Explanation([Formula("", "x = 2.5e-07")]))
    assert "".join(page.itertext()) == "x=2.5×10−7"
