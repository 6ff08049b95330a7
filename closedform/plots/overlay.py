"""One panel with several posteriors of the same number, each with its prior."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from closedform.plots import canvas
from closedform.plots.panels import MOST_BARS, peak_height, window
from closedform.plots.subjects import Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A discrete variable shows the states with at least this share of the tallest one's probability.
_VISIBLE = 1e-3


@np.errstate(all="ignore")
def draw_overlay(axes: "Axes", subjects: Mapping[str, Subject], colours: Mapping[str, str]) -> None:
    """Draw each subject in the colour of its key, with its prior dotted."""
    first = next(iter(subjects.values()))
    if any(subject.discrete != first.discrete for subject in subjects.values()):
        raise ValueError(f"{first.name!r} is discrete in one posterior and continuous in another.")
    if first.discrete:
        x = np.unique(np.concatenate([subject.exact.states() for subject in subjects.values()]))
        tallest = np.max([subject.exact.pmf(x) for subject in subjects.values()], axis=0)
        x = x if len(x) <= MOST_BARS else x[tallest > _VISIBLE * tallest.max()]
        axes.locator_params(axis="x", integer=not np.any(x % 1))
    else:
        windows = np.array([window(subject) for subject in subjects.values()])
        x = np.linspace(windows.min(), windows.max(), 801)[1::2]
    method, marker = ("pmf", "o") if first.discrete else ("pdf", "")
    # A line between a few states would suggest values that cannot occur.
    solid, dotted = ("none", "x") if len(x) <= MOST_BARS else ("-", ":")
    peaks = []
    for key, subject in subjects.items():
        heights = getattr(subject.exact, method)(x)
        peaks.append(heights.max() if first.discrete else peak_height(heights))
        axes.plot(
            x, heights, color=colours[key], marker=marker, ls=solid, lw=2.2, label=canvas.plain(key)
        )
        if subject.prior is not None:
            axes.plot(x, getattr(subject.prior, method)(x), dotted, color=colours[key], lw=1.3)
    if any(subject.prior is not None for subject in subjects.values()):
        axes.plot([], [], dotted, color="grey", label="its prior")
    axes.set(
        xlabel=canvas.plain(first.name),
        ylabel="probability" if first.discrete else "density",
        ylim=(0, 1.08 * max(peaks) or 1),
    )
