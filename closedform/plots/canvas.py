"""The colours, the grid of panels, and users' names as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#000000")
POSTERIOR, PRIOR, LIKELIHOOD, _, CLAIM, DRAWS, _, DATA = PALETTE

# More panels, or more named ticks on an axis, are too small to read.
MOST_PANELS = 12
MOST_TICKS = 20
# The quantiles at the ends of ArviZ's default interval, which holds 89%.
INTERVAL = (0.055, 0.945)


def plain(text: Any, longest: int = 40) -> str:
    """Text that Matplotlib shows as it is, cut to a length that fits."""
    text = str(text)
    if len(text) > longest:
        text = f"{text[: longest - 12]}…{text[-11:]}"
    return text.replace("$", r"\$")


def panels(count: int, ax: Any = None) -> tuple["Figure", list["Axes"]]:
    """A figure with room for `count` panels, or for as many as stay legible; or the user's `ax`."""
    import matplotlib.pyplot as plt

    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) < count:
            raise ValueError(
                f"There are {count} panels to draw, but ax has room for {len(axes)}. "
                "Choose among them with names=, or give a list of axes."
            )
        return axes[0].figure, axes[:count]
    shown = min(count, MOST_PANELS)
    columns = 2 if shown == 4 else min(shown, 3)
    rows = -(-shown // columns)
    size = (6.4, 4.0) if shown == 1 else (3.9 * columns, 2.8 * rows + 0.7)
    figure = plt.figure(figsize=size, layout="constrained")
    _show_only_once(figure)
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(shown)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    if shown < count:
        figure.supxlabel(f"The first {shown} of {count} panels; names= chooses others.", size=9)
    return figure, axes


def _show_only_once(figure: "Figure") -> None:
    """Keep Jupyter from showing a figure twice when it is also the value of a cell."""
    import matplotlib.pyplot as plt

    def mime_bundle(**options: Any) -> dict[str, Any]:
        # Jupyter asks for this as it shows the value. A closed figure is not shown again after.
        if "inline" in plt.get_backend():
            plt.close(figure)
        return {}

    figure._repr_mimebundle_ = mime_bundle  # type: ignore[attr-defined]


def add_legend(figure: "Figure", own_axes: Sequence["Axes"] | None = None) -> None:
    """One legend for all the panels, above them; or in the first, if they are the user's own."""
    if own_axes:
        own_axes[0].legend(frameon=False, fontsize=9)
        return
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(),
        entries.keys(),
        loc="outside upper center",
        ncols=min(len(entries), 5 if figure.get_figwidth() > 7 else 4 - (len(entries) > 4)),
        frameon=False,
        fontsize=9,
    )


def label_positions(axes: "Axes", labels: Sequence[Any]) -> None:
    """Name the positions 0, 1, ... along x: all of them, or an evenly spaced few."""
    step = 1 if len(labels) <= MOST_TICKS else -(-len(labels) // 8)
    positions = range(0, len(labels), step)
    texts = [plain(labels[i], 18) for i in positions]
    crowded = max(map(len, texts)) * len(texts) > 36
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xlim(-0.6, len(labels) - 0.4)
    axes.set_xticks(positions, texts, **(slant if crowded else {}))


def intervals(
    axes: "Axes", bounds: Any, colour: str, label: str, offset: float = 0, at: Any = None
) -> None:
    """Draw (low, middle, high) per position: as bars if they are few, else as a band."""
    low, middle, high = bounds
    at = np.arange(len(middle)) if at is None else at
    if len(middle) > 60:
        axes.fill_between(at, low, high, color=colour, alpha=0.35, linewidth=0)
        axes.plot(at, middle, color=colour, linewidth=1, label=label)
    else:
        axes.vlines(at + offset, low, high, color=colour, linewidth=2 if len(at) < 25 else 1)
        axes.plot(at + offset, middle, "o", color=colour, markersize=3.5, label=label)
