"""Looks for the peaks of a density in a few dimensions, however narrow or far away they are.

This is a multistart search, so it finds the peaks that a slope leads to from some trial value.
`partition` adds those that only the model's graph announces.
"""

from itertools import combinations

import numpy as np

from closedform.engine.outer.ascent import LocalMaximum, climb, distinct, heights
from closedform.engine.outer.axes import Axis
from closedform.engine.outer.integrand import Integrand
from closedform.errors import NoClosedForm
from closedform.graph.algebra import flatten
from closedform.graph.description import Description
from closedform.graph.law import Law

# One round of trial points computes about this many numbers, within these bounds on the points.
_NUMBERS_PER_ROUND = 4e6
LEAST_EFFORT, _MOST_EFFORT = 160, 2048
# A round has a climb for every so many points: from maxima along an axis, and from random starts.
_POINTS_PER_CLIMB, _POINTS_PER_RANDOM_CLIMB = 16, 64
# Trial values cover these powers of ten, and coordinates up to this far from zero.
_POWERS_OF_TEN, _COORDINATE_REACH = (-9, 12), 12
# Of each array of numbers in the model, about this many become trial values.
_VALUES_PER_ARRAY = 40
# With this many peaks there may be more, so random starts go on until some rounds in a row find
# nothing new within so many nats of the top (e^-13 is 2e-6). After the last round it is refused.
MANY_PEAKS, _QUIET_ROUNDS, _NEW_PEAK_NATS, _MAX_ROUNDS = 3, 2, 13, 12
# The axes through the best peak are swept again while that finds a better one, up to this often.
_SWEEPS = 3
# A mirror image of the best peak is climbed from if it is within this many nats of it.
_IMAGE_NATS, _MAX_IMAGES = 40, 7


def effort_for(integrand: Integrand) -> int:
    """Choose the number of trial points in a round: the cheaper a point, the more of them."""
    affordable = _NUMBERS_PER_ROUND / (integrand.cost * integrand.state_count)
    return int(np.clip(affordable, LEAST_EFFORT, _MOST_EFFORT))


def trial_values(axis: Axis, description: Description, count: int) -> np.ndarray:
    """List about `count` values to try: at all scales, across the prior, at the data."""
    powers = np.logspace(*_POWERS_OF_TEN, max(count // 8, np.ptp(_POWERS_OF_TEN) + 1))
    values = [powers, -powers, np.linspace(-10, 10, count // 8)]
    if (own := prior_law(axis, description)) is not None:
        values.append(own("ppf", (np.arange(count // 4) + 0.5) / (count // 4)))
    numbers = model_numbers(description)
    midpoints = (numbers[1:] + numbers[:-1]) / 2
    values += [numbers[:: 1 + 4 * len(numbers) // count], midpoints[: count // 8]]
    return np.concatenate(values)


def prior_law(axis: Axis, description: Description) -> Law | None:
    """Give the prior of an axis's values, if it is a listed distribution with known parameters."""
    site = axis.site
    if site.family.law is None or site.parents or site.transform:
        return None
    prior = site.family.law(*site.arguments(description.evaluator()))
    return prior.map(lambda x: flatten(x, site.shape)[0, axis.element])


def model_numbers(description: Description) -> np.ndarray:
    """List, in order, a sample of the model's data and constants, and each array's middle."""
    numbers = [np.zeros(1)]
    for array in description.constants.values():
        if isinstance(array, np.ndarray) and len(x := array[np.isfinite(array)].astype(float)):
            middles = np.array([x.mean(), (x.min() + x.max()) / 2])
            numbers += [x[:: 1 + len(x) // _VALUES_PER_ARRAY], middles]
    return np.unique(np.concatenate(numbers))


def trial_coordinates(axis: Axis, values: np.ndarray, count: int) -> np.ndarray:
    """Sort the coordinates of the values within the axis, and `count` evenly spaced ones."""
    even = np.linspace(-_COORDINATE_REACH, _COORDINATE_REACH, count)
    u = np.append(axis.coordinate(values), even)
    return np.unique(u[axis.contains(axis.value(u))])


def find_maxima(
    integrand: Integrand, values: list[np.ndarray], effort: int, known: list[LocalMaximum]
) -> list[LocalMaximum]:
    """Add to the `known` peaks those found from each axis's trial values, the heaviest first.

    It climbs from random combinations of the values, then from the local maxima along each axis
    through the best peak.
    """
    trials = _trials(integrand, values, effort)
    if len(trials) == 1:
        return distinct(known + along_axes(integrand, trials, known, effort // _POINTS_PER_CLIMB))
    rng = np.random.default_rng(0)
    found = _from_random_starts(
        integrand, trials, effort, max(effort // _POINTS_PER_RANDOM_CLIMB, 4), rng
    )
    maxima = distinct(known + found)
    for _ in range(_SWEEPS if maxima else 0):
        best = maxima[0].log_mass
        maxima = distinct(
            maxima + along_axes(integrand, trials, maxima, effort // _POINTS_PER_CLIMB)
        )
        if maxima[0].log_mass < best + 1:
            break
    return maxima


def _trials(integrand: Integrand, values: list[np.ndarray], effort: int) -> list[np.ndarray]:
    pairs = zip(integrand.axes, values, strict=True)
    return [trial_coordinates(axis, own, effort // 8) for axis, own in pairs]


def exhaust_maxima(
    integrand: Integrand, values: list[np.ndarray], effort: int, maxima: list[LocalMaximum]
) -> list[LocalMaximum]:
    """Where many peaks are known, go on from random starts until no new one turns up, or refuse."""
    if len(maxima) < MANY_PEAKS:
        return maxima
    trials, rng, quiet = _trials(integrand, values, effort), np.random.default_rng(1), 0
    for _ in range(_MAX_ROUNDS):
        found = _from_random_starts(integrand, trials, 16 * effort, effort // 8, rng)
        heavy = [peak for peak in found if peak.log_mass > maxima[0].log_mass - _NEW_PEAK_NATS]
        all_known = all(any(old.covers(peak.location) for old in maxima) for peak in heavy)
        maxima, quiet = distinct(maxima + found), quiet + 1 if all_known else 0
        if quiet == _QUIET_ROUNDS:
            return maxima
    raise NoClosedForm(f"the density of {integrand.names} has more peaks than can be found")


def _from_random_starts(
    integrand: Integrand,
    trials: list[np.ndarray],
    tries: int,
    climbs: int,
    rng: np.random.Generator,
) -> list[LocalMaximum]:
    """Evaluate random combinations of trial coordinates, and climb from some of the better ones."""
    columns = []
    for own in trials:
        # Half come from the middle of the list, or nearly every point has one absurd coordinate.
        anywhere = rng.random(tries) < 0.5
        level = np.where(anywhere, rng.random(tries), rng.uniform(0.25, 0.75, tries))
        columns.append(np.interp(level, np.linspace(0, 1, len(own)), own))
    tried = np.stack(columns, axis=1)
    values = heights(integrand, tried)
    ranked = np.argsort(-values)[: np.isfinite(values).sum()]
    if not len(ranked):
        return []
    # The best points often lead to one peak, so the starts thin out over the best third.
    last = max(len(ranked) // 3, 1)
    ranks = np.maximum(np.geomspace(1, last, climbs).astype(int) - 1, np.arange(climbs))
    starts = tried[ranked[np.unique(np.minimum(ranks, last - 1))]]
    return climb(integrand, starts, guessed_widths(starts), by_height=integrand.maximised)


def guessed_widths(starts: np.ndarray) -> np.ndarray:
    """Guess widths where nothing is known. A climb corrects them within a few steps."""
    return 0.05 + 0.02 * np.abs(starts)


def along_axes(
    integrand: Integrand, trials: list[np.ndarray], known: list[LocalMaximum], climbs: int
) -> list[LocalMaximum]:
    """Climb from the local maxima along each axis through the best peak, and from its images."""
    centre = known[0].location if known else np.zeros(1)
    sds = known[0].sds if known else np.ones(1)
    candidates = []
    for column, own in enumerate(trials):
        line = np.tile(centre, (len(own) + 1, 1))
        line[:, column] = np.sort(np.append(own, centre[column]))
        values = heights(integrand, line)
        widths = np.tile(sds, (len(line), 1))
        least_width = 1e-9 * (1e-3 + np.abs(line[:, column]))
        widths[:, column] = np.maximum(np.gradient(line[:, column]), least_width)
        top = _is_local_maximum(values)
        candidates.append((line[top], values[top], widths[top]))
    if known:
        images = _mirror_images(centre)
        values = heights(integrand, images)
        high = values > known[0].height - _IMAGE_NATS
        candidates.append((images[high], values[high], np.tile(sds, (int(high.sum()), 1))))
    starts, values, widths = map(np.concatenate, zip(*candidates, strict=True))
    new = np.ones(len(starts), dtype=bool)
    for peak in known:
        new &= ~peak.covers(starts)
    chosen = np.flatnonzero(new)[np.argsort(-values[new])[:climbs]]
    return climb(integrand, starts[chosen], widths[chosen], by_height=integrand.maximised)


def _is_local_maximum(values: np.ndarray) -> np.ndarray:
    """Mark the highest value, and those that beat their neighbours by more than rounding."""
    padded = np.pad(values, 1, constant_values=-np.inf)
    top = (values >= padded[:-2]) & (values > padded[2:] + 1e-9 * (1 + np.abs(values)))
    top[np.argmax(values)] = True
    return top & np.isfinite(values)


def _mirror_images(centre: np.ndarray) -> np.ndarray:
    """Flip the signs of two coordinates, swap two, or flip all: the common symmetries of models."""
    flipped, swapped = [], []
    for i, j in combinations(range(len(centre)), 2):
        flipped.append(centre.copy())
        flipped[-1][[i, j]] *= -1
        swapped.append(centre.copy())
        swapped[-1][[i, j]] = centre[[j, i]]
    return np.array([*flipped, *swapped, -centre][:_MAX_IMAGES])
