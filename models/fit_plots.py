"""The data beside what a model has made of them. A factory keeps one in ``model.plot_fit``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from closedform import figures
from closedform.plots import canvas
from models.predictors import Design

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# More curves in a panel, or more panels, cannot be told apart.
MOST_CURVES, MOST_PANELS = 6, 5
# More points than this only blacken a panel, so evenly spaced rows are shown.
MOST_POINTS = 5_000
# So many draws place a band's edges to the width of a line.
DRAWS = 1_000
# The palette without its yellow, which is faint on white.
COLOURS = (*canvas.PALETTE[:6], canvas.DATA)


@dataclass(frozen=True)
class RegressionPlot:
    """Called with posterior draws, it draws the data with the fitted curves, and the residuals.

    Attributes
    ----------
    design, values, label
        The predictors, the response on the scale of the curve, and its name.
    inverse_link : callable
        Turns intercept + x @ slopes into the expected value.
    variance : callable, optional
        Gives each value's variance from the expected ones, by which residuals are standardised.
    """

    design: Design
    values: np.ndarray
    label: str
    inverse_link: Callable[[np.ndarray], np.ndarray] = np.asarray
    variance: Callable[[np.ndarray], np.ndarray] | None = None

    def __call__(self, draws: xr.DataTree) -> "Figure":
        """Return a panel for each numeric predictor, or one for the categories, and one more."""
        intercept, slopes = (figures.pooled(draws, name) for name in ("intercept", "slopes"))
        step = -(-len(intercept) // DRAWS)

        def expected(rows: np.ndarray) -> np.ndarray:
            return self.inverse_link(intercept[::step, None] + slopes[::step] @ rows.T)

        numeric = [name for name, levels in self.design.levels.items() if levels is None]
        figure, axes = canvas.panels(len(numeric[:MOST_PANELS] or [None]) + 1)
        for each, name in zip(axes[:-1], numeric, strict=False):
            self._curves(each, name, expected)
        if not numeric:
            self._categories(axes[0], expected)
        self._residuals(axes[-1], expected)
        canvas.add_legend(figure)
        if len(self.design.levels) > 1 and numeric:
            rest = f" The first {MOST_PANELS} numeric ones are shown." * (
                len(numeric) > MOST_PANELS
            )
            figure.supxlabel(
                f"A curve holds the other predictors at its points' means.{rest}", size=9
            )
        return figure

    def _groups(self, most: int) -> dict[str, np.ndarray]:
        """Split the rows by as many of the categorical predictors as give at most `most` groups."""
        table, names = self.design.table, list[str]()
        for name, levels in self.design.levels.items():
            if levels and table.groupby([*names, name]).ngroups <= most:
                names.append(name)
        if not names:
            return {"fitted": np.arange(len(table))}
        groups = table.groupby(names).indices
        return {", ".join(np.atleast_1d(key)): rows for key, rows in groups.items()}

    def _curves(self, axes: "Axes", name: str, expected: Callable[..., np.ndarray]) -> None:
        matrix, column = self.design.matrix, self.design.names.index(name)
        for colour, (label, rows) in zip(COLOURS, self._groups(MOST_CURVES).items(), strict=False):
            x, shown = matrix[rows, column], _thinned(rows)
            grid = np.tile(matrix[rows].mean(axis=0), (60, 1))
            grid[:, column] = at = np.linspace(x.min(), x.max(), len(grid))
            curves = expected(grid)
            band = np.quantile(curves, canvas.INTERVAL, axis=0)
            axes.fill_between(at, *band, color=colour, alpha=0.2, linewidth=0)
            axes.plot(at, curves.mean(axis=0), color=colour, label=canvas.plain(f" {label}"))
            axes.plot(matrix[shown, column], self.values[shown], color=colour, **_dots(len(matrix)))
        axes.set(xlabel=canvas.plain(name), ylabel=canvas.plain(self.label))
        axes.set_title("Data, fitted curve and 89% band", size=10)

    def _categories(self, axes: "Axes", expected: Callable[..., np.ndarray]) -> None:
        groups = {label: _thinned(rows) for label, rows in self._groups(canvas.MOST_TICKS).items()}
        means = [expected(self.design.matrix[rows]).mean(axis=1) for rows in groups.values()]
        bounds = np.quantile(means, [canvas.INTERVAL[0], 0.5, canvas.INTERVAL[1]], axis=1)
        canvas.intervals(axes, bounds, canvas.POSTERIOR, "fitted mean (median, 89%)", offset=0.15)
        for place, rows in enumerate(groups.values()):
            beside = place + np.linspace(-0.25, 0, len(rows))
            axes.plot(beside, self.values[rows], color=canvas.DATA, **_dots(len(self.values)))
        canvas.label_positions(axes, list(groups))
        axes.set_ylabel(canvas.plain(self.label))
        axes.set_title("Data and fitted means", size=10)

    def _residuals(self, axes: "Axes", expected: Callable[..., np.ndarray]) -> None:
        """Draw them against the fitted values, with means in bins (Gelman and Hill 2007, 5.6)."""
        rows = _thinned(np.arange(len(self.values)))
        fitted = expected(self.design.matrix[rows]).mean(axis=0)
        residuals = self.values[rows] - fitted
        if self.variance:
            everywhere = np.interp(np.arange(len(self.values)), rows, fitted)
            residuals = residuals / np.sqrt(self.variance(everywhere)[rows])
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.plot(fitted, residuals, color=canvas.DATA, **_dots(len(rows)))
        if (bins := int(len(rows) ** 0.5 / 2)) > 2:
            points = pd.DataFrame({"fitted": fitted, "residual": residuals})
            means = points.groupby(points["fitted"].rank() * bins // (len(rows) + 1)).mean()
            axes.plot(*means.to_numpy().T, "s", color=COLOURS[3], ms=4, label="mean residual")
        axes.set(xlabel="fitted value", ylabel="Pearson residual" if self.variance else "residual")
        axes.set_title("Residuals", size=10)


def plot_clusters(model: pm.Model, points: np.ndarray, names: list[str], draws: Any) -> "Figure":
    """Draw a Gaussian mixture's clusters in the first two columns, and each point's memberships."""
    from scipy import stats

    from closedform.sampling.mixtures import responsibilities

    draws = _in_order(draws)
    weights, means, covariances = (
        figures.pooled(draws, name) for name in ("weights", "means", "covariances")
    )
    # A covariance's mean need not exist, so the median is drawn.
    weights, means, covariances = (
        weights.mean(axis=0),
        *(np.median(x, 0) for x in (means, covariances)),
    )
    shares = responsibilities(model, draws) if len(weights) > 1 else np.ones((len(points), 1))
    rows = _thinned(np.lexsort([shares @ np.arange(len(weights)), shares.argmax(axis=1)]))
    colours = [COLOURS[k % len(COLOURS)] for k in range(len(weights))]

    figure, (left, right) = canvas.panels(2)
    if len(names) == 1:
        edges = left.hist(points[:, 0], 30, density=True, color="lightgrey")[1]
        grid = edges[0] + np.ptp(edges) * np.linspace(-0.1, 1.1, 300)
    for k, colour in enumerate(colours):
        own = points[rows[shares[rows].argmax(axis=1) == k]]
        if len(names) == 1:
            density = stats.norm.pdf(grid, means[k, 0], covariances[k, 0, 0] ** 0.5)
            left.plot(grid, weights[k] * density, color=colour)
            left.plot(own[:, 0], np.zeros(len(own)), "|", color=colour, markersize=12)
        else:
            left.plot(*own[:, :2].T, color=colour, **_dots(len(rows)))
            figures.ellipse(left, means[k, :2], covariances[k, :2, :2], color=colour, linewidth=1.5)
    left.set(xlabel=canvas.plain(names[0]), ylabel=canvas.plain([*names, "density"][1]))
    left.set_title("Clusters" + " and their 89% regions" * (len(names) > 1), size=10)
    labels = [f"component {k} ({weight:.0%})" for k, weight in enumerate(weights)]
    heights = np.vstack([shares[rows], shares[rows[-1]]]).T
    right.stackplot(range(len(rows) + 1), heights, colors=colours, labels=labels, step="post")
    right.set(xlabel="points, sorted by membership", ylabel="probability")
    right.set(xlim=(0, len(rows)), ylim=(0, 1))
    right.set_title("Memberships", size=10)
    canvas.add_legend(figure)
    return figure


def _in_order(draws: xr.DataTree) -> xr.DataTree:
    """Number a mixture's components by their means.

    The sampler's draws are aligned already. Exact ones take every labelling in turn, so each is
    sorted by the feature in which neighbouring components are the most distinct.
    """
    posterior = draws["posterior"].to_dataset().drop_vars("component")
    means, over = posterior["means"].rename(component="rank"), ["chain", "draw"]
    if "sample_stats" in draws.children or means.sizes["rank"] == 1:
        key = means.median(over).isel(feature=0, drop=True)
    else:
        ranked = np.sort(figures.pooled(draws, "means"), axis=1)
        gaps = np.diff(ranked, axis=1).mean(axis=0) / ranked.std(axis=0).mean(axis=0)
        key = means.isel(feature=gaps.min(axis=0).argmax(), drop=True)
    posterior = posterior.isel(component=key.argsort()).rename(rank="component")
    return xr.DataTree.from_dict({"posterior": posterior})


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: -(-len(rows) // MOST_POINTS)]


def _dots(count: int) -> dict[str, Any]:
    """Return a style for so many points: the more, the fainter."""
    size, alpha = (7, 0.8) if count < 100 else (4, 0.4)
    return {"linestyle": "", "marker": ".", "markersize": size, "alpha": alpha}
