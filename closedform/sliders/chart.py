"""Describes the figure with Altair, as a Vega-Lite chart that holds all its own data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt

from closedform.plots.canvas import LIKELIHOOD, POSTERIOR, PRIOR
from closedform.sliders.frames import Panel

WIDTH = 440
# The pixels for all the panels together, and the least for each.
_HEIGHT, _LEAST_HEIGHT = 240, 110
# The pixels for one line of text.
LINE = 17
# With more states than this, bars would be too thin, so the states are joined by lines.
_MOST_BARS = 16
_COLOURS = {"prior": PRIOR, "likelihood": LIKELIHOOD, "posterior": POSTERIOR}


def panel_height(count: int) -> int:
    """The height in pixels of each of this many panels."""
    return max(_HEIGHT // count, _LEAST_HEIGHT)


def specification(
    start: Mapping[str, int], lengths: Sequence[int], headings: list[list[str]], panels: list[Panel]
) -> dict[str, Any]:
    """Make the chart. `start` gives each slider's first position by name, `lengths` its range.

    The settings are numbered with the last slider running fastest. `headings` has the lines of
    text for each setting.
    """
    sliders = [
        alt.param(
            name=f"slider{i}",
            value=position,
            bind=alt.binding_range(min=0, max=length - 1, step=1, name=name),
        )
        for i, ((name, position), length) in enumerate(zip(start.items(), lengths, strict=True))
    ]
    terms = (f"slider{i} * {math.prod(lengths[i + 1 :])}" for i in range(len(lengths)))
    chosen = f"datum.setting == {' + '.join(terms)}"
    datasets: dict[str, Any] = {
        "headings": [{"setting": i, "lines": lines} for i, lines in enumerate(headings)]
    }
    heading = (
        alt.Chart(alt.NamedData("headings"), width=WIDTH, height=LINE * max(map(len, headings)))
        .transform_filter(chosen)
        .mark_text(align="left", baseline="top", x=0, y=0, fontSize=14, fontWeight="bold")
        .encode(text="lines:N")
    )
    charts = [heading]
    for i, panel in enumerate(panels):
        datasets[f"panel{i}"] = panel.rows
        data = alt.Chart(alt.NamedData(f"panel{i}")).transform_filter(chosen)
        charts.append(_panel(data, panel).properties(width=WIDTH, height=panel_height(len(panels))))
    chart = (
        alt.vconcat(*charts, spacing=10)
        .add_params(*sliders)
        .resolve_scale(xOffset="independent")
        .configure_view(stroke=None)
        .configure_axis(grid=False, labelFontSize=12, titleFontSize=13, titleFontWeight="normal")
        .configure_legend(orient="bottom", title=None, labelFontSize=13)
    )
    # The data are added afterwards, since checking each number against the schema takes seconds.
    return chart.to_dict() | {"datasets": datasets}


def _panel(data: alt.Chart, panel: Panel) -> Any:
    names = [name for name in _COLOURS if any(name in row for row in panel.rows)]
    curves = data.transform_flatten(["x", *names]).transform_fold([*names], as_=["curve", "height"])
    legend = alt.Legend(labelExpr="datum.label + (datum.label == 'likelihood' ? ' (scaled)' : '')")
    colours = alt.Scale(domain=list(_COLOURS), range=list(_COLOURS.values()))
    curves = curves.encode(
        y=alt.Y("height:Q", scale=alt.Scale(domain=[0, panel.top], nice=False), stack=None).title(
            "probability" if panel.discrete else "density"
        ),
        color=alt.Color("curve:N", scale=colours, legend=legend),
    )
    states = sorted({x for row in panel.rows for x in row["x"]}) if panel.discrete else []
    if 0 < len(states) <= _MOST_BARS:
        marks = curves.mark_bar().encode(
            x=alt.X("x:O", scale=alt.Scale(domain=states)).axis(labelAngle=0).title(panel.label),
            xOffset=alt.XOffset("curve:N", scale=alt.Scale(domain=names)),
        )
    else:
        scale = alt.Scale(domain=list(panel.limits), nice=False, zero=False)
        marks = curves.mark_line(clip=True, point=panel.discrete).encode(
            x=alt.X("x:Q", scale=scale).axis(tickCount=6).title(panel.label),
            strokeWidth=alt.condition("datum.curve == 'posterior'", alt.value(3), alt.value(1.6)),
        )
    caption = data.mark_text(align="left", baseline="bottom", x=0, y=-6, fontSize=13, limit=WIDTH)
    return alt.layer(marks, caption.encode(text="caption:N"))
