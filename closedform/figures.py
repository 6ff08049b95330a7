"""Pieces for drawing a figure of your own, in the colours of `closedform.plots`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy import stats

from closedform.plots.canvas import CLAIM, DATA, DRAWS, INTERVAL, PALETTE, POSTERIOR

if TYPE_CHECKING:
    from xarray import DataTree

    from closedform.engine.marginals.base import Marginal

# Unnamed series keep clear of the colours that mean prior, likelihood and draws.
SERIES = (POSTERIOR, PALETTE[3], CLAIM, DATA)
CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])


def panels(columns: int = 1, rows: int = 1, **options: Any) -> Any:
    """The axes of a new figure; `options` go to `matplotlib.pyplot.subplots`."""
    options.setdefault("figsize", (min(2.6 + 3.6 * columns, 11), 0.6 + 3.1 * rows))
    figure, axes = plt.subplots(rows, columns, layout="constrained", **options)
    for axis in figure.axes:
        axis.set_prop_cycle(color=SERIES)
        axis.spines[["top", "right"]].set_visible(False)
    return axes


def shades(colour: str) -> LinearSegmentedColormap:
    """A colour map from white to `colour`."""
    return LinearSegmentedColormap.from_list("shades", ["white", colour])


def pooled(draws: "DataTree", name: str) -> np.ndarray:
    """One variable's posterior draws, with the chains laid end to end on the first axis."""
    return np.concatenate(np.asarray(draws["posterior"][name]))


def overlay(axis: Axes, exact: "Marginal", draws: ArrayLike, labels: Sequence[str] = ()) -> None:
    """Draws of a scalar as bars, under its exact distribution; `labels` name discrete states."""
    values = np.asarray(draws, dtype=float)
    if exact.discrete:
        states = np.arange(len(labels)) if len(labels) else exact.states()
        shares = (values[:, None] == states).mean(axis=0)
        axis.bar(states, shares, color=DRAWS, alpha=0.5, label="draws")
        axis.plot(states, exact.pmf(states), "o", color=POSTERIOR, label="exact")
        axis.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        if len(labels):
            axis.set_xticks(states, labels)
    else:
        grid = np.linspace(exact.ppf(0.001), exact.ppf(0.999), 201)
        # Divide by all the draws, not those in view, or a stray chain would go unseen.
        weights = np.full(len(values), 1 / (len(values) * (grid[5] - grid[0])))
        axis.hist(
            values, grid[::5].tolist(), weights=weights, color=DRAWS, alpha=0.5, label="draws"
        )
        axis.plot(grid, exact.pdf(grid), color=POSTERIOR, label="exact")
    axis.set_ylabel("probability" if exact.discrete else "density")


def band(axis: Axes, x: ArrayLike, curve: "Marginal", colour: str = POSTERIOR) -> None:
    """The mean and the 89% interval of a vector of function values, against `x`."""
    low, high = map(curve.ppf, INTERVAL)
    axis.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0, label="89% band")
    axis.plot(x, curve.mean(), color=colour, label="mean")


def ellipse(axis: Axes, mean: ArrayLike, covariance: ArrayLike, **style: Any) -> None:
    """The outline of the region that holds 89% of a two-dimensional Gaussian."""
    variances, directions = np.linalg.eigh(np.asarray(covariance, dtype=float))
    width, height = 2 * np.sqrt(stats.chi2(2).ppf(np.ptp(INTERVAL)) * variances)
    angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
    x, y = np.asarray(mean)
    axis.add_patch(Ellipse((x, y), width, height, angle=angle, fill=False, **style))
    axis.autoscale_view()


def simplex(
    axis: Axes, density: Callable[[np.ndarray], np.ndarray], names: Sequence[str], colour: str
) -> None:
    """Shade a density over three shares, given as a function of a (3, points) array.

    The shares `p` are drawn at ``p @ CORNERS``, so each corner is one category's certainty.
    """
    steps = 150
    # Cell centres, because a Dirichlet density may be infinite on the edge.
    cells = np.array(
        [(i, j, steps - i - j) for i in range(steps + 1) for j in range(steps + 1 - i)]
    )
    shares = (cells + 1 / 3) / (steps + 1)
    heights = density(shares.T)
    levels = np.linspace(0, heights.max() * 1.001, 13)
    x, y = (shares @ CORNERS).T
    axis.tricontourf(x, y, heights, levels=levels, cmap=shades(colour))
    axis.fill(*CORNERS.T, fill=False, linewidth=0.8)
    for (x, y), name in zip(CORNERS, names, strict=True):
        axis.text(x, y + (0.05 if y else -0.06), name, ha="center", va="center")
    axis.set(aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.12, 0.98))
    axis.set_axis_off()
