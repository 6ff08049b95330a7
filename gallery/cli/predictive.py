"""Says in words where the posterior predictive check plainly fails.

A verdict is about arithmetic, and a model can be solved rightly and still not suit its data. The
check follows Gelman, Meng and Stern (1996): a few statistics of the data are held against the same
statistics of data simulated from the fitted model. It is meant to miss slight faults sooner than
to raise false alarms.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gallery.cli.analysis import Analysis

# The ends of the 89% interval that every summary shows.
INTERVAL = (0.055, 0.945)
# The data's statistic must lie this many times as far from the replicates' median as the furthest
# replicate does, and this many of their standard deviations from it. The first suits many
# replicates of a skewed statistic, and the second the few that a large data set allows.
BEYOND_FURTHEST, STANDARD_DEVIATIONS = 1.25, 4.0
# A statistic must differ by more than this, in predictive sds, for the fault to matter in practice.
SMALLEST_FAULT = 0.05
# Residuals are worked out about this many at a time, which bounds the memory.
BLOCK = 1_000_000


def _largest(residuals: np.ndarray) -> np.ndarray:
    return np.abs(residuals).max(axis=1)


def _root_mean_square(residuals: np.ndarray) -> np.ndarray:
    return np.sqrt((residuals**2).mean(axis=1))


def _average(residuals: np.ndarray) -> np.ndarray:
    return residuals.mean(axis=1)


def _flatness(residuals: np.ndarray) -> np.ndarray:
    """Return Geary's ratio, which is low for heavy tails and high for two separate groups."""
    scale = _root_mean_square(residuals)
    return np.abs(residuals).mean(axis=1) / np.where(scale > 0, scale, 1)


class Fault(NamedTuple):
    """A way in which data can stand out from their replicates.

    Attributes
    ----------
    statistic, side
        A function of rows of standardised residuals, and whether it is too high (1) or low (-1).
    words : str or None
        What to say of the values; None where the most surprising observation shows it best.
    comes_of_fitting : bool
        Whether a right model shows it too when it has many unknowns. Each unknown draws the
        predictions towards the data, so that the data lie nearer to them than a replicate does.
    """

    statistic: Callable[[np.ndarray], np.ndarray]
    side: int
    words: str | None = None
    comes_of_fitting: bool = False


FAULTS = [
    Fault(_largest, 1),
    Fault(_average, 1, "lie above what the model expects"),
    Fault(_average, -1, "lie below what the model expects"),
    Fault(_root_mean_square, 1, "vary more than the model expects"),
    Fault(_root_mean_square, -1, "vary much less than the model expects", True),
    Fault(_largest, -1, "have no values as extreme as the model expects", True),
    Fault(_flatness, 1, "are too seldom near their centre, as if they formed groups", True),
    Fault(_flatness, -1, None, True),
]


def predictive_warning(analysis: Analysis) -> str | None:
    """Return the words for a model that plainly does not suit its data, and else None."""
    is_unhealthy = analysis.sampled and analysis.comparison.on_draws.verdict == "inconclusive"
    # A Potential may belong to the likelihood, which the replicates then lack.
    if analysis.model.potentials or is_unhealthy or not analysis.replicates:
        return None
    draws = analysis.draws["posterior"]
    unknowns = sum(draws[each.name][0, 0].size for each in analysis.model.free_RVs)
    for name, (observed, replicates) in analysis.replicates.items():
        if fault := find_fault(name, observed, replicates, unknowns):
            return (
                f"The model does not suit these data: {fault}. Even with the arithmetic right, its "
                "posterior may mislead: consider another model or prior."
            )
    return None


def find_fault(
    name: str, observed: np.ndarray, replicates: np.ndarray, unknowns: int
) -> str | None:
    """Describe how the data stand out from their replicates, which lie along the first axis.

    `unknowns` is the number of scalars that were fitted to the data.
    """
    values = np.vstack([np.ravel(observed), replicates.reshape(len(replicates), -1)], dtype=float)
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        values = values[is_finite]
    # One yes or no cannot contradict a model: rare events are what many models are about.
    is_one_event = values.shape[1] == 1 and np.isin(values, (0, 1)).all()
    if is_one_event or not values.shape[1] or len(values) < len(replicates) / 2:
        return None
    # The data help to set the centre and scale, so that they and a replicate are treated alike.
    blocks = np.array_split(values, min(1 + values.size // BLOCK, len(values)))
    with np.errstate(over="ignore", invalid="ignore"):
        centre = values.mean(axis=0)
        spread = np.sqrt(sum(((x - centre) ** 2).sum(axis=0) for x in blocks) / len(values))
        spread = np.where(spread > 0, spread, 1)
        kinds = list({fault.statistic for fault in FAULTS})
        residuals = ((block - centre) / spread for block in blocks)
        table = np.hstack([[each(block) for each in kinds] for block in residuals])
    statistics = dict(zip(kinds, table, strict=True))
    for fault in FAULTS:
        # Fitting k unknowns to n values shrinks their residuals by a share of at most about k / n.
        allowance = unknowns / values.shape[1] if fault.comes_of_fitting else 0
        if not _stands_out(fault.side * statistics[fault.statistic], allowance):
            continue
        if fault.words:
            return f"the values of {name} {fault.words}"
        position = int(np.abs((values[0] - centre) / spread).argmax())
        index = ", ".join(map(str, np.unravel_index(position, np.shape(observed))))
        return _most_surprising(f"{name}[{index}]" if index else name, values, position)
    return None


def _stands_out(statistics: np.ndarray, allowance: float) -> bool:
    """Return whether the first lies far above the rest, beyond this share of their median."""
    own, others = statistics[0], statistics[1:]
    centre = np.median(others)
    furthest = others.max() - centre
    limit = max(BEYOND_FURTHEST * furthest, STANDARD_DEVIATIONS * others.std(), SMALLEST_FAULT)
    return bool(own - centre > limit + allowance * abs(centre))


def _most_surprising(label: str, values: np.ndarray, position: int) -> str:
    """Describe one observation beside its predictive interval. Row 0 of `values` is the data."""
    low, high = np.quantile(values[1:], INTERVAL, axis=0, method="nearest")
    seen, width = values[0, position], high[position] - low[position]
    # Enough digits to tell the interval's ends apart, even far from zero.
    digits = 3 + max(0, int(np.log10(max(abs(seen), abs(high[position])) / width))) if width else 6
    shown = [
        f"{x:.0f}" if x == round(x) and abs(x) < 1e15 else f"{x:.{digits}g}"
        for x in (low[position], high[position], seen)
    ]
    count = values.shape[1]
    text = f"for {label} it predicts {shown[0]} to {shown[1]}, but {shown[2]} was seen"
    outside = int(((values[0] < low) | (values[0] > high)).sum())
    if outside > max(1, count / 4):  # far more than the 11% that is expected
        text += f", and {outside:,} of the {count:,} values lie outside their 89% intervals"
    return text
