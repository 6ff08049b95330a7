"""Solves a factory at every setting of some sliders, and holds the figure that results."""

import html
import math
import textwrap
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import islice, product
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import pymc as pm
import vl_convert

from closedform.counts import refusing_changed_counts
from closedform.engine.notation import number
from closedform.engine.posterior import exact, quietly
from closedform.errors import AuditFailed, NoClosedForm
from closedform.plots.subjects import Subject
from closedform.sliders import chart, frames

# Each setting adds about 2 kB a panel to the page, and takes a hundredth of a second at least.
MAX_SETTINGS = 2_000
# A figure that would take longer than this to solve is refused, once a few settings show it.
_MAX_SECONDS, _SETTINGS_TIMED = 600, 4
# The letters that fit on one line of the figure, and the lines allowed for a message.
_LINE_LENGTH, _MESSAGE_LINES = 58, 3
# The pixels around each panel, for each slider, and for the legend and margins.
_PANEL_MARGIN, _SLIDER_HEIGHT, _MARGIN = 75, 30, 90


class Explorer:
    """A figure with sliders. It shows in Jupyter, and needs no server, kernel or network.

    Attributes
    ----------
    chart : dict
        The Vega-Lite specification, with all its data.
    """

    def __init__(self, title: str, specification: dict[str, Any], height: int) -> None:
        self._title, self.chart, self._height = title, specification, height

    def to_html(self) -> str:
        """Return a whole page, which includes the charting library."""
        source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        environment = jinja2.Environment(autoescape=True)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        # The package's type hints ask for an argument that is optional.
        library = vl_convert.javascript_bundle()  # type: ignore[call-arg]
        return environment.from_string(source).render(
            title=self._title, library=library, chart=self.chart
        )

    def save(self, path: str | Path) -> None:
        """Write the page to a file whose name ends in .html."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"the figure is a web page, so give a name ending .html, not {path}")
        Path(path).write_text(self.to_html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        style = f"width: 100%; max-width: 560px; height: {self._height}px; border: 0"
        page = html.escape(self.to_html())
        return f'<iframe title="A figure with sliders" style="{style}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        return "A figure with sliders: show it in Jupyter, or write it with .save('figure.html')."


@quietly
def explore(
    factory: Callable[..., pm.Model],
    /,
    *,
    var_names: str | Sequence[str] | None = None,
    **settings: Any,
) -> Explorer:
    """Draw the prior, the likelihood and the exact posterior, with a slider for each list.

    Parameters
    ----------
    factory : callable
        Any function that returns a `pm.Model`. It is called at every setting, up to 2,000.
    var_names : str or list of str, optional
        Up to four variables or elements to draw. By default the first four unknown numbers.
    **settings
        The factory's arguments. A list, range or array is a slider's values; anything else is
        fixed. To fix an argument at a list, wrap it in another: ``data=[[1, 2, 3]]``.

    Examples
    --------
    >>> cf.explore(beta_binomial, heads=range(11), flips=10, a=[1, 2, 5]).save("coin.html")
    """
    choices = {name: _values(name, given) for name, given in settings.items()}
    sliders = {name: values for name, values in choices.items() if len(values) > 1}
    lengths = [len(values) for values in sliders.values()]
    if not sliders:
        raise ValueError("give some argument several values, as in heads=range(11), for a slider")
    if math.prod(lengths) > MAX_SETTINGS:
        raise ValueError(
            f"the sliders {list(sliders)} have more than {MAX_SETTINGS:,} settings together: "
            "give them fewer values, or fix one"
        )
    names = [var_names] if isinstance(var_names, str) else var_names
    every = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    outcomes = _solve_all(factory, every, names)
    solved = {i: subjects for i, subjects in enumerate(outcomes) if isinstance(subjects, list)}
    by_label: dict[str, dict[int, Subject]] = {}
    for i, subjects in solved.items():
        for subject in subjects:
            by_label.setdefault(subject.name, {})[i] = subject
    panels = [frames.panel(subjects) for subjects in by_label.values()]
    headings = [
        _heading({name: setting[name] for name in sliders}, outcome)
        for setting, outcome in zip(every, outcomes, strict=True)
    ]
    # The sliders start as near to their middles as gives an answer.
    positions = np.transpose(np.unravel_index(list(solved), lengths))
    start = positions[np.abs(positions - np.array(lengths) // 2).sum(axis=1).argmin()].tolist()
    specification = chart.specification(
        dict(zip(sliders, start, strict=True)), lengths, headings, panels
    )
    height = len(panels) * (chart.panel_height(len(panels)) + _PANEL_MARGIN) + _MARGIN
    height += _SLIDER_HEIGHT * len(sliders) + chart.LINE * max(map(len, headings))
    return Explorer(", ".join(by_label), specification, height)


def _values(name: str, given: Any) -> list[Any]:
    """The values that one argument takes. Past the limit, the rest are not even listed."""
    is_single = isinstance(given, str | Mapping | pd.DataFrame) or getattr(given, "ndim", 1) == 0
    if is_single or not isinstance(given, Iterable):
        return [given]
    values = list(islice(given, MAX_SETTINGS + 1))
    if not values:
        raise ValueError(f"{name} has no values")
    return values


def _solve_all(
    factory: Callable[..., pm.Model], every: list[dict[str, Any]], names: Sequence[str] | None
) -> list[list[Subject] | Exception]:
    """For each setting, what is to be drawn, or why nothing can be."""
    outcomes: list[list[Subject] | Exception] = []
    seconds = []
    for setting in every:
        start = time.perf_counter()
        try:
            with refusing_changed_counts():
                model = factory(**setting)
            if not isinstance(model, pm.Model):
                raise TypeError(f"the function must return a pm.Model, not {type(model).__name__}")
            outcomes.append(frames.subjects_of(exact(model), names))
            seconds.append(time.perf_counter() - start)
        except AuditFailed:
            raise
        except (NoClosedForm, ValueError, ArithmeticError) as error:
            outcomes.append(error)
        if len(seconds) == _SETTINGS_TIMED and min(seconds) * len(every) > _MAX_SECONDS:
            raise ValueError(
                f"each setting takes {min(seconds):.1f} seconds to solve, which is too long for "
                f"{len(every):,} of them: give the sliders fewer values"
            )
    if not seconds and isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes


def _heading(setting: Mapping[str, Any], outcome: list[Subject] | Exception) -> list[str]:
    """The lines above the curves: the sliders' values, and why they have no answer if so."""
    values = (number(x) if isinstance(x, float) else str(x) for x in setting.values())
    text = ", ".join(f"{name} = {value}" for name, value in zip(setting, values, strict=True))
    lines = textwrap.wrap(text, _LINE_LENGTH, max_lines=_MESSAGE_LINES)
    if isinstance(outcome, Exception):
        message = f"No answer: {getattr(outcome, 'reason', outcome)}"
        lines += textwrap.wrap(message, _LINE_LENGTH, max_lines=_MESSAGE_LINES)
    return lines
