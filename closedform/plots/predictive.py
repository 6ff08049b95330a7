"""The posterior predictive check: the data beside data simulated from the fitted model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
from pytensor.graph.replace import graph_replace

from closedform.plots import canvas
from closedform.plots.canvas import DATA, INTERVAL, POSTERIOR
from closedform.sampling.intended import intended_model
from closedform.selection.observations import INTERPRETED, observed_values
from closedform.verdict.quantities import model_axes, read_quantities

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Up to this many observations are shown one by one, and more as a histogram.
MOST_POINTS = 30
# Observed vectors of up to this length get a panel for each position.
MOST_COLUMNS = 6
# Large data get fewer replicates, to simulate about this many numbers in all.
MOST_SIMULATED = 5_000_000
REPLICATED = "replicated data (median, 89%)"


def plot_predictive_check(
    model: Any, draws: Any, *, random_seed: int | None = 0, simulated: dict[str, Any] | None = None
) -> "Figure":
    """Draw each observed variable beside replicates simulated from the posterior.

    Parameters
    ----------
    model : pymc.Model
    draws : xarray.DataTree
        Posterior draws, from a sampler or from `Posterior.draw`.
    random_seed : int, optional
        Seeds the simulation.
    simulated : dict, optional
        What `replicate` has already returned, to save simulating again.

    Returns
    -------
    matplotlib.figure.Figure
    """
    model = pm.modelcontext(model)
    if not model.observed_RVs:
        raise ValueError("The model observes no data, so there is nothing to check.")
    subjects, simulated = [], simulated or replicate(model, draws, random_seed)
    for name, (observed, replicates) in simulated.items():
        variable = model[name]
        discrete = np.dtype(variable.dtype).kind != "f"
        positions = model_axes(model, name, observed.shape)
        vectors = getattr(variable.owner.op, "ndim_supp", 0) > 0
        if vectors and observed.ndim == 2 and len(observed) > 1 and len(observed.T) <= MOST_COLUMNS:
            subjects += [
                (f"{name}[{label}]", observed[:, i], replicates[..., i], positions[0], discrete)
                for i, label in enumerate(positions[1])
            ]
        elif observed.size:
            labels = positions[0] if observed.ndim == 1 else range(observed.size)
            flat = replicates.reshape(len(replicates), -1)
            subjects.append((name, observed.ravel(), flat, labels, discrete))
    if not subjects:
        raise ValueError("The model's data are empty, so there is nothing to check.")
    figure, axes = canvas.panels(len(subjects))
    for each, (name, observed, replicates, labels, discrete) in zip(axes, subjects, strict=False):
        few_values = discrete and len(observed) > 1 and len(np.unique(replicates)) <= 2
        if len(observed) == 1:
            _single(each, name, observed[0], replicates.ravel(), discrete)
        elif len(observed) <= MOST_POINTS and not few_values:
            _pointwise(each, name, observed, replicates, labels)
        else:
            _counted(each, name, observed, replicates, discrete)
    canvas.add_legend(figure)
    return figure


def replicate(model: Any, draws: Any, random_seed: int | None = 0) -> dict[str, tuple[Any, Any]]:
    """By name, each observed variable's data, and replicates of them along a new first axis.

    Each replicate is simulated at one of the posterior `draws`. Raises `ValueError` if PyMC
    cannot simulate the data.
    """
    model = intended_model(model)
    data = observed_values(model)
    values = {each.name: each.values for each in read_quantities(model, draws)}
    unknowns = [variable for variable in model.free_RVs if variable.name in values]
    inputs = [variable.type() for variable in unknowns]
    outputs = graph_replace(
        model.observed_RVs, dict(zip(unknowns, inputs, strict=True)), strict=False
    )
    simulate = pm.compile(
        inputs, outputs, mode=INTERPRETED, random_seed=random_seed, on_unused_input="ignore"
    )
    size = max(sum(np.size(each) for each in data), 1)
    count = int(np.clip(MOST_SIMULATED // size, 20, 2000 if size <= MOST_POINTS else 400))
    chains, length = next(iter(values.values())).shape[:2] if values else (1, 1)
    generator = np.random.default_rng(random_seed)
    picks = zip(*generator.integers([chains, length], size=(count, 2)).T, strict=True)
    try:
        replicates = [
            simulate(*(np.asarray(values[each.name][pick], dtype=each.dtype) for each in unknowns))
            for pick in picks
        ]
    except NotImplementedError as error:
        raise ValueError(
            "PyMC cannot simulate this model's data, so they cannot be checked."
        ) from error
    return {
        variable.name: (np.asarray(observed, dtype=float), np.array(simulated, dtype=float))
        for variable, observed, *simulated in zip(
            model.observed_RVs, data, *replicates, strict=True
        )
    }


def _edges(observed: Any, replicates: np.ndarray, discrete: bool, bins: int) -> np.ndarray:
    """Bins that cover the data and most replicates; for counts, whole numbers to a bin."""
    tails = np.quantile(replicates[np.isfinite(replicates)], [0.002, 0.998], method="nearest")
    low, high = min(np.min(observed), tails[0]), max(np.max(observed), tails[1])
    if discrete:
        step = np.ceil((high - low + 1) / bins)
        return np.arange(low - 0.5, high + step, step)
    return np.histogram_bin_edges([low, high], bins)


def _single(
    axes: "Axes", name: str, observed: float, replicates: np.ndarray, discrete: bool
) -> None:
    edges = _edges(observed, replicates, discrete, 40)
    shares = np.histogram(replicates, edges)[0] / len(replicates)
    widths = np.diff(edges) * (0.85 if discrete else 1)
    centres = (edges[1:] + edges[:-1]) / 2
    axes.bar(centres, shares, widths, color=POSTERIOR, alpha=0.6, label="replicated data")
    axes.axvline(observed, color=DATA, linewidth=2, label="observed")
    axes.set(xlabel=canvas.plain(name), ylabel="share of replicates")
    axes.locator_params(axis="x", nbins=6, integer=discrete)


def _pointwise(
    axes: "Axes", name: str, observed: np.ndarray, replicates: np.ndarray, labels: Any
) -> None:
    _overlay(axes, np.arange(len(observed)), observed, replicates)
    canvas.label_positions(axes, labels)
    axes.set(xlabel="observation", ylabel=canvas.plain(name, 30))


def _counted(
    axes: "Axes", name: str, observed: np.ndarray, replicates: np.ndarray, discrete: bool
) -> None:
    bins = 30 if discrete else int(np.clip(np.sqrt(len(observed)) * 1.5, 8, 30))
    edges = _edges(observed, replicates, discrete, bins)
    counts = np.array([np.histogram(each, edges)[0] for each in (observed, *replicates)])
    _overlay(axes, (edges[1:] + edges[:-1]) / 2, counts[0], counts[1:])
    axes.set(xlabel=canvas.plain(name), ylabel="number of observations")
    axes.set_xlim(edges[0], edges[-1])
    axes.locator_params(axis="y", integer=True)
    axes.locator_params(axis="x", nbins=6, integer=discrete)


def _overlay(axes: "Axes", at: np.ndarray, observed: np.ndarray, replicates: np.ndarray) -> None:
    bounds = np.quantile(replicates, [INTERVAL[0], 0.5, INTERVAL[1]], axis=0)
    canvas.intervals(axes, bounds, POSTERIOR, REPLICATED, at=at)
    axes.plot(at, observed, "x", color=DATA, markersize=7, markeredgewidth=1.5, label="observed")
