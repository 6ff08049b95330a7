"""Solves a model at one setting of the sliders, and lays out the curves that are drawn for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from closedform.engine.notation import number
from closedform.plots.panels import peak_height, window
from closedform.plots.posteriors import scalar_subjects
from closedform.plots.subjects import Subject

# A taller figure would not fit on a screen together with its sliders.
MOST_PANELS = 4
# A curve is worked out at these quantiles of the posterior and the prior, and at even steps too.
_LEVELS, _EVEN_STEPS = special.ndtr(np.linspace(-3.6, 3.6, 37)), 40
# A discrete variable shows the states between these quantiles, if it has more than a few.
_FEW_STATES, _SHOWN = 20, np.array([0.0005, 0.9995])
# The axis is at most this many times as high as most curves need, so that a few spikes cannot
# flatten all the rest.
_TALLEST, _MOST = 1.5, 0.85


@dataclass
class Panel:
    """One number's curves at every setting that has an answer, on axes that serve them all."""

    label: str
    discrete: bool
    limits: tuple[float, float]
    top: float
    rows: list[dict[str, Any]]


def subjects_of(posterior: Any, names: Sequence[str] | None) -> list[Subject]:
    """The numbers to draw: those named, or else the first few unknowns."""
    return scalar_subjects(posterior, names, MOST_PANELS)


def panel(subjects: dict[int, Subject]) -> Panel:
    """Lay out one number's subjects, which come by the number of their setting."""
    first = next(iter(subjects.values()))
    rows: list[dict[str, Any]]
    if first.discrete:
        rows = [_bars(subject) | {"setting": i} for i, subject in subjects.items()]
        places = np.concatenate([row["x"] for row in rows])
        limits = float(places.min()), float(places.max())
    else:
        windows = np.array([window(subject) for subject in subjects.values()])
        limits = float(windows.min()), float(windows.max())
        rows = [_curves(subject, limits) | {"setting": i} for i, subject in subjects.items()]
    peaks = [row.pop("peak") for row in rows]
    top = 1.05 * min(max(peaks), _TALLEST * np.quantile(peaks, _MOST)) or 1.0
    # Places far from zero need more digits to stay apart.
    digits = 7 + int(np.log10(max(np.abs(limits).max() / (np.ptp(limits) or 1), 1)))
    for row, subject in zip(rows, subjects.values(), strict=True):
        row["caption"] = _caption(subject)
        row["x"] = _rounded(row["x"], digits)
        for curve in {"prior", "likelihood", "posterior"} & row.keys():
            # A density that runs off to infinity leaves the figure through its top.
            row[curve] = _rounded(np.minimum(row[curve], 2 * top), 3)
    return Panel(first.name, first.discrete, limits, top, rows)


def _curves(subject: Subject, limits: tuple[float, float]) -> dict[str, Any]:
    posterior, prior = subject.exact, subject.prior
    # Just inside the ends, where a density may be infinite.
    places: list[Any] = [np.interp(np.linspace(0.001, 0.999, _EVEN_STEPS), (0, 1), limits)]
    places += [posterior.ppf(_LEVELS), [] if prior is None else prior.ppf(_LEVELS[::2])]
    if subject.likelihood is not None and len(subject.likelihood.bulk):
        low, high = subject.likelihood.bulk
        places.append(np.linspace(low, high, _EVEN_STEPS // 2))
    x = np.unique(np.concatenate(places))
    x = x[(x >= limits[0]) & (x <= limits[1])]
    low, high = posterior.interval(0.999)
    peak = peak_height(posterior.pdf(np.linspace(low, high, 201)[1::2]))
    row = {"x": x, "posterior": posterior.pdf(x), "peak": peak}
    if prior is not None:
        row["prior"] = prior.pdf(x)
    if subject.likelihood is not None:
        row["likelihood"] = peak * subject.likelihood(x)
    return row


def _bars(subject: Subject) -> dict[str, Any]:
    posterior, prior = subject.exact, subject.prior
    x = np.union1d(posterior.states(), [] if prior is None else prior.states())
    if len(x) > _FEW_STATES:
        low, high = posterior.ppf(_SHOWN)
        x = x[(x >= low) & (x <= high)]
    row = {"x": x, "posterior": posterior.pmf(x)}
    if prior is not None:
        row["prior"] = prior.pmf(x)
        ratio = np.where(row["prior"] > 0, row["posterior"] / row["prior"], 0)
        row["likelihood"] = ratio / ratio.sum()
    return row | {"peak": max(values.max() for name, values in row.items() if name != "x")}


def _caption(subject: Subject) -> str:
    posterior = subject.exact
    error, spread = posterior.standard_error(), posterior.std()
    # Four digits are shown, and more for a mean that is far from zero beside its sd.
    mean, sd = (
        number(x, max(error, min(1e-3 * abs(x), 0.1 * spread)), spread)
        if np.isfinite(x)
        else "none"
        for x in (posterior.mean(), spread)
    )
    law = f" ~ {posterior}" if posterior.family else ""
    source = "" if posterior.source == "closed form" else f" ({posterior.source})"
    return f"{subject.name}{law}: mean {mean}, sd {sd}{source}"


def _rounded(values: np.ndarray, digits: int) -> list[float | None]:
    """The values with few digits, which keeps the page small. A gap in a curve is None."""
    return [float(f"{x:.{digits}g}") if np.isfinite(x) else None for x in values]
