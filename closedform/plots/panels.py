"""One panel: a density, the probabilities of states, or the intervals of a vector."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from closedform.errors import NoClosedForm
from closedform.plots import canvas
from closedform.plots.canvas import CLAIM, DRAWS, INTERVAL, LIKELIHOOD, POSTERIOR, PRIOR
from closedform.plots.subjects import Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More states than this are drawn as lines, not as groups of bars.
MOST_BARS = 12
# A few thousand draws give a smooth enough histogram with this many bins.
BINS = 40
SCALED_LIKELIHOOD = "likelihood (scaled)"
# In widths of the posterior: a curve that would dwarf it, and an axis on which it would be a line.
_DWARFS, _TOO_FAR = 3, 25


def draw_panel(axes: "Axes", subject: Subject) -> None:
    """Draw a subject in the way that suits it."""
    # Densities are rightly zero or infinite at the edge of their support.
    with np.errstate(all="ignore"):
        if subject.shape:
            _vector(axes, subject)
            return
        if subject.discrete:
            _states(axes, subject)
        else:
            subject = subject.legible()
            _density(axes, subject)
        axes.set_xlabel(canvas.plain(subject.name))


def window(subject: Subject) -> tuple[float, float]:
    """The posterior's bulk, with the claim, and the likelihood and prior unless they dwarf it."""

    def bulk(quantile: Any) -> np.ndarray:
        far_low, low, high, far_high = quantile(np.array([0.0005, 0.05, 0.95, 0.9995]))
        reach = 0.8 * (high - low)
        return np.array([max(far_low, low - reach), min(far_high, high + reach)])

    quantiles = [each.ppf for each in (subject.exact, subject.claims.get(())) if each is not None]
    if subject.draws is not None and np.isfinite(subject.draws).any():
        finite = subject.draws[np.isfinite(subject.draws)].astype(float)
        quantiles.append(lambda q: np.quantile(finite, q))
    ends = np.array([bulk(quantile) for quantile in quantiles] or [np.array([0, 1])])
    ends = np.append(ends, [x for x in subject.claimed_means.values() if np.isfinite(x)])
    low, high = ends.min(), ends.max()
    width = high - low
    others = [] if subject.likelihood is None else [subject.likelihood.bulk]
    others += [] if subject.prior is None else [subject.prior.ppf(np.array([0.01, 0.99]))]
    for other in filter(len, others):
        # A curve as narrow as the posterior is shown wherever it lies, since that is a conflict.
        wider = np.array([low, high, *other])
        if np.ptp(other) < _DWARFS * width and np.ptp(wider) < _TOO_FAR * width:
            low, high = wider.min(), wider.max()
    padding = 0.08 * (high - low) or 0.05 * abs(low) or 0.5
    bounds = subject.exact.support() if subject.exact is not None else (-np.inf, np.inf)
    if bounds[0] >= bounds[1]:
        bounds = (-np.inf, np.inf)
    return max(low - padding, min(bounds[0], low)), min(high + padding, max(bounds[1], high))


def _histogram(axes: "Axes", draws: np.ndarray, edges: np.ndarray, **style: Any) -> float:
    """Draw ArviZ's histogram on our axes, and return its height."""
    import arviz as az
    import xarray as xr

    draws = draws[np.isfinite(draws)].astype(float)
    # Two outer bins, out of sight, keep the density right.
    step = edges[1] - edges[0]
    edges = np.array([edges[0] - step, *edges, edges[-1] + step])
    draws = np.clip(draws, edges[0], edges[-1])
    data = xr.Dataset({"x": (("chain", "draw"), draws[None])})
    targets = {
        "/": xr.Dataset({"figure": np.array(axes.figure, dtype=object)}),
        "plot": xr.Dataset({"x": np.array(axes, dtype=object)}),
    }
    hidden = [
        "dist",
        "point_estimate",
        "point_estimate_text",
        "credible_interval",
        "title",
        "remove_axis",
    ]
    az.plot_dist(
        data,
        plot_collection=az.PlotCollection(
            data, xr.DataTree.from_dict(targets), backend="matplotlib"
        ),
        sample_dims=["chain", "draw"],
        kind="hist",
        stats={"dist": {"bins": edges}},
        visuals={"face": {"alpha": 0.55, **style}} | dict.fromkeys(hidden, False),
    )
    return float(np.histogram(draws, edges, density=True)[0][1:-1].max())


def _density(axes: "Axes", subject: Subject) -> None:
    low, high = window(subject)
    low = max(low, subject.floor)
    # Midpoints, since a density may be infinite at a bound.
    grid = np.linspace(low, high, 801)[1::2]
    edges = np.unique(np.linspace(low, high, BINS + 1))
    peaks = []
    if subject.draws is not None and np.isfinite(subject.draws).any():
        peaks.append(_histogram(axes, subject.draws, edges, color=DRAWS, label="draws"))
    exact = subject.exact
    if exact is not None and exact.std() == 0:
        axes.axvline(float(exact.mean()), color=POSTERIOR, label="exact posterior")
    elif exact is not None and not exact.exact:
        # Known only through independent draws, so there is no curve to draw.
        heights = np.diff(exact.cdf(edges)) / np.diff(edges)
        axes.stairs(heights, edges, color=POSTERIOR, linewidth=2, label="exact posterior's draws")
        peaks.append(heights.max())
    elif exact is not None:
        density = exact.pdf(grid)
        peaks.append(peak_height(density))
        if subject.prior is not None:
            prior = subject.prior.pdf(grid)
            axes.plot(grid, prior, color=PRIOR, linewidth=2, label="prior")
            peaks.append(min(peak_height(prior), 3 * peaks[-1]))
        if subject.likelihood is not None:
            heights = peak_height(density) * subject.likelihood(grid)
            axes.plot(
                grid, heights, "--", color=LIKELIHOOD, lw=1.2, label=SCALED_LIKELIHOOD, zorder=3
            )
        axes.plot(grid, density, color=POSTERIOR, linewidth=2.6, label="exact posterior")
    if (claim := subject.claims.get(())) is not None and not claim.discrete:
        axes.plot(grid, claim.pdf(grid), ":", color=CLAIM, linewidth=3, label="claim", zorder=4)
        peaks.append(min(peak_height(claim.pdf(grid)), 3 * max(peaks, default=np.inf)))
    if np.isfinite(mean := subject.claimed_means.get((), np.nan)):
        axes.axvline(mean, color=CLAIM, linestyle=":", linewidth=3, label="claimed mean")
    axes.set(xlim=(low, high), ylim=(0, 1.08 * max(peaks, default=0) or 1), ylabel="density")
    axes.locator_params(axis="x", nbins=5)


def peak_height(density: np.ndarray) -> float:
    """The height to make room for: the highest, unless the curve runs off to infinity."""
    heights = np.sort(density[np.isfinite(density)])
    if len(heights) < 5:
        return 0.0
    at_edge = np.nanargmax(density) in (0, len(density) - 1)
    return float(min(heights[-1], 1.5 * heights[-5]) if at_edge else heights[-1])


def _states(axes: "Axes", subject: Subject) -> None:
    claim = subject.claims.get(())
    claim = claim if claim is not None and claim.discrete else None
    known = [each for each in (subject.exact, claim) if each is not None]
    seen = np.array([]) if subject.draws is None else subject.draws.ravel().astype(float).round(10)
    states = np.unique(np.concatenate([seen, *(each.states() for each in known)]).round(10))
    try:
        if subject.prior is not None and len(subject.prior.states()) <= MOST_BARS:
            states = np.union1d(states, np.round(subject.prior.states(), 10))
    except NoClosedForm:  # a prior over too many states to list would not show beside the rest
        subject = replace(subject, prior=None)

    def masses(distribution: Any) -> np.ndarray:
        own = np.asarray(distribution.states(), dtype=float)
        weights = distribution.pmf(own) * np.isin(own.round(10), states)
        places = np.searchsorted(states, own.round(10)).clip(max=len(states) - 1)
        return np.bincount(places, weights, minlength=len(states))

    series = {}
    if subject.exact is not None and subject.prior is not None:
        prior = masses(subject.prior)
        likelihood = np.where(prior > 0, masses(subject.exact) / prior, 0)
        series["prior"] = (PRIOR, prior)
        series[SCALED_LIKELIHOOD] = (LIKELIHOOD, likelihood / likelihood.sum())
    if len(seen):
        counts = np.bincount(np.searchsorted(states, seen), minlength=len(states))
        series["draws"] = (DRAWS, counts / len(seen))
    if subject.exact is not None:
        series["exact posterior"] = (POSTERIOR, masses(subject.exact))
    if claim is not None:
        series["claim"] = (CLAIM, masses(claim))
    axes.set_ylabel("probability")
    if len(states) <= MOST_BARS:
        width = 0.8 / len(series)
        for i, (label, (colour, heights)) in enumerate(series.items()):
            at = np.arange(len(states)) - 0.4 + (i + 0.5) * width
            axes.bar(at, heights, width, color=colour, label=label)
        canvas.label_positions(
            axes, [f"{state:.3g}" if state % 1 else f"{state:.0f}" for state in states]
        )
        return
    main = [series[label][1] for label in ("draws", "exact posterior", "claim") if label in series]
    tallest = np.max(main, axis=0)
    first, last = np.flatnonzero(tallest > 1e-3 * tallest.max())[[0, -1]]
    shown = slice(max(first - 2, 0), last + 3)
    for label, (colour, heights) in series.items():
        at, heights = states[shown], heights[shown]
        if label == "draws":
            width = 0.9 * np.diff(at).min()
            axes.bar(at, heights, width, color=colour, alpha=0.55, label=label)
        elif label == SCALED_LIKELIHOOD:
            heights = heights * tallest.max() / heights.max()
            axes.plot(at, heights, "--", color=colour, linewidth=1, label=label, zorder=3)
        else:
            axes.plot(at, heights, "o-", color=colour, markersize=3, linewidth=1, label=label)
    axes.set_ylim(bottom=0)
    axes.locator_params(axis="x", nbins=6, integer=not np.any(states % 1))


def _vector(axes: "Axes", subject: Subject) -> None:
    """Each element's median and interval; for discrete elements, whose quantiles jump, its mean."""
    levels = np.array([INTERVAL[0], 0.5, INTERVAL[1]])
    if subject.draws is not None:
        draws = subject.draws.reshape(-1, len(subject.labels)).astype(float)
        bounds = [draws.mean(axis=0)] * 3 if subject.discrete else np.quantile(draws, levels, 0)
        canvas.intervals(axes, bounds, DRAWS, "draws", -0.15 * (subject.exact is not None))
    if (exact := subject.exact) is not None:
        bounds = [np.ravel(exact.mean() if subject.discrete else exact.ppf(q)) for q in levels]
        offset = 0.15 * (subject.draws is not None)
        canvas.intervals(axes, bounds, POSTERIOR, "exact posterior", offset)
    if subject.claims:
        at = np.array([np.ravel_multi_index(index, subject.shape) for index in subject.claims])
        claims = subject.claims.values()
        rows = [[each.mean()] * 3 if subject.discrete else each.ppf(levels) for each in claims]
        canvas.intervals(axes, np.transpose(rows), CLAIM, "claim", 0.35, at)
    if subject.claimed_means:
        at = np.array([np.ravel_multi_index(x, subject.shape) for x in subject.claimed_means])
        axes.plot(
            at + 0.35, list(subject.claimed_means.values()), "D", color=CLAIM, label="claimed mean"
        )
    labels = [label[len(subject.name) + 1 : -1] for label in subject.labels]
    if len(subject.shape) > 1 and max(map(len, labels)) > 18:
        # Cut short, several joined coordinates would no longer tell the elements apart.
        labels = [", ".join(map(str, index)) for index in np.ndindex(subject.shape)]
    canvas.label_positions(axes, labels)
    axes.set_xlabel(f"element of {canvas.plain(subject.name, 30)}")
    axes.set_ylabel("mean" if subject.discrete else "median and 89% interval")
