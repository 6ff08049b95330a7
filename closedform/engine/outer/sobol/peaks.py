"""Looks for all the peaks of a density in many dimensions.

It climbs from random starts, from the hills along each axis through the best peak, from the
places that the graph announces, and from the mirror images of every peak. While new starts keep
finding new peaks, the search goes on.
"""

import numpy as np
from scipy import special

from closedform.engine.outer.ascent import LocalMaximum, climb, distinct, heights
from closedform.engine.outer.search import (
    along_axes,
    guessed_widths,
    model_numbers,
    prior_law,
    trial_coordinates,
    trial_values,
)
from closedform.engine.outer.sobol.branches import branch_tops
from closedform.engine.outer.sobol.coordinates import Coordinates
from closedform.engine.outer.sobol.images import images
from closedform.errors import NoClosedForm

# A round picks its starts among this many random points.
_CANDIDATES = 512
# A point near zero lies within one of these distances, or within 2 on a log or logit scale.
_REACHES = (2, 2, 10, 50)
# A climb takes about this many steps, and one round of climbs computes about so many numbers.
_STEPS, _NUMBERS_PER_ROUND = 12, 5e7
_FEWEST_CLIMBS, _MOST_CLIMBS = 4, 32
# A scan along an axis has about this many points.
_SCAN = 128
# Where there are several peaks, the search ends after so many rounds in a row without a new one.
_QUIET_ROUNDS, _MAX_ROUNDS = 2, 8
# A peak is left out if its share of the mass, and of each variance, is below this. That leaves room
# for Laplace's approximation to be wrong by a factor of a thousand.
_LEAST_EFFECT = 1e-6
# The search is given up after so many numbers, which take some seconds.
_MAX_NUMBERS = 6e8
# A peak that is this narrow beside its own place is lost in rounding.
_ROUNDING = 1e-14
# An image is climbed from if it is within this many nats of the peak that it mirrors.
_IMAGE_NATS = 50
# A place is high if it is within this many nats of the heaviest peak.
_HIGH_NATS = 5
# A valley between a start and a peak is looked for at these shares of the way.
_BETWEEN = np.array([0.1, 0.5, 0.9])[:, None, None]


def find_peaks(
    coordinates: Coordinates, most: int, rng: np.random.Generator
) -> tuple[list[LocalMaximum], np.ndarray]:
    """Find the peaks that matter, the heaviest first, and the high places that the graph announces.

    Such a place may lie on a thin ridge or in a small box, where a climb does not see its mass.
    More than `most` peaks are refused.
    """
    size = len(coordinates.axes)
    one_climb = _STEPS * (size + 3) ** 2 * coordinates.cost * coordinates.state_count
    climbs = int(np.clip(_NUMBERS_PER_ROUND / one_climb, _FEWEST_CLIMBS, _MOST_CLIMBS))
    description = coordinates.plan.description
    scans = [
        trial_coordinates(axis, trial_values(axis, description, _SCAN), _SCAN // 8)
        for axis in coordinates.axes
    ]
    found: list[LocalMaximum] = []
    known: list[LocalMaximum] = []
    quiet, coordinates.work.spent = 0, 0
    for _ in range(_MAX_ROUNDS):
        if coordinates.work.spent > _MAX_NUMBERS:
            break
        starts = _starts(coordinates, known, climbs, rng)
        new = climb(coordinates, starts, guessed_widths(starts))
        found = _joined(coordinates, found, new)
        if not found:
            continue
        if not known or found[0].log_mass > known[0].log_mass + 1:
            found = _joined(coordinates, found, along_axes(coordinates, scans, found, climbs))
            tops = branch_tops(coordinates, top := found[0])
            found = _with_new_hills(coordinates, found, tops, top.conditional_sds)
            # A coordinate that hardly moved is none of that branch's concern.
            moves = np.where(np.abs(tops - top.location) > top.conditional_sds, tops, np.nan)
        found = _with_images(coordinates, found, known, moves, most)
        before, known = known, _that_matter(found)
        quiet = 0 if _unknown(known, before) else quiet + 1
        if quiet == _QUIET_ROUNDS or (len(found) == 1 and _one_hill(coordinates, found[0], starts)):
            return known, tops[heights(coordinates, tops) > known[0].height - _HIGH_NATS]
    if not found:
        raise NoClosedForm(
            f"no value of {coordinates.names} was found under which the data can occur",
            "Check the data against the model.",
        )
    raise _too_many_peaks(coordinates)


def _joined(
    coordinates: Coordinates, found: list[LocalMaximum], new: list[LocalMaximum]
) -> list[LocalMaximum]:
    """Add new peaks. A climb that ran into a spike is dropped, or refused if it got the highest."""
    spikes = [peak for peak in new if _is_spike(peak)]
    found = distinct(found + [peak for peak in new if not _is_spike(peak)])
    if any(all(spike.height > peak.height for peak in found) for spike in spikes):
        raise NoClosedForm(
            f"the density of {coordinates.names} rises to a spike that is too narrow to integrate "
            "over, as it does when an sd can shrink to zero around equal data or equal unknowns"
        )
    return found


def _is_spike(peak: LocalMaximum) -> bool:
    shape = np.nan_to_num(peak.scale / peak.sds[:, None])
    narrowest = np.linalg.svd(shape, compute_uv=False)[-1]
    return bool(np.any(narrowest * peak.sds <= _ROUNDING * (np.abs(peak.location) + peak.sds)))


def _too_many_peaks(coordinates: Coordinates) -> NoClosedForm:
    return NoClosedForm(
        f"the density of {coordinates.names} has more peaks than can be integrated over in time, "
        "as when a mixture has many labellings or more components than the data have clusters"
    )


def _unknown(peaks: list[LocalMaximum], known: list[LocalMaximum]) -> list[LocalMaximum]:
    return [peak for peak in peaks if not any(old.covers(peak.location) for old in known)]


def _that_matter(peaks: list[LocalMaximum]) -> list[LocalMaximum]:
    shares = special.softmax([peak.log_mass for peak in peaks])
    places, sds = np.array([(peak.location, peak.sds) for peak in peaks]).swapaxes(0, 1)
    spreads = (places - shares @ places) ** 2 + sds**2
    effects = shares * (spreads / (shares @ spreads)).max(axis=1, initial=1)
    return [peak for peak, effect in zip(peaks, effects, strict=True) if effect > _LEAST_EFFECT]


def _one_hill(coordinates: Coordinates, peak: LocalMaximum, starts: np.ndarray) -> bool:
    """Tell whether the density rises all the way along the straight line from each start."""
    shares = np.linspace(0, 1, 16)[:, None, None]
    lines = heights(coordinates, starts + shares * (peak.location - starts))
    return bool(np.all(lines[1:] > lines[:-1] - 1))


def _starts(
    coordinates: Coordinates, known: list[LocalMaximum], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Pick starts among random points, from the best of them down to middling ones.

    Each variable of a point lies near zero, in its prior, among the model's numbers, or at a peak.
    """
    description = coordinates.plan.description
    numbers = model_numbers(description)
    sources = {axis.site: rng.integers(4, size=_CANDIDATES) for axis in coordinates.axes}
    reach = np.where(
        [axis.ends for axis in coordinates.axes], 2, rng.choice(_REACHES, (_CANDIDATES, 1))
    )
    u = rng.uniform(-reach, reach)
    for column, axis in enumerate(coordinates.axes):
        site = axis.site
        options = [u[:, column]] * 4
        if (own := prior_law(axis, description)) is not None:
            options[1] = axis.coordinate(own("ppf", rng.random(_CANDIDATES)))
        if site not in coordinates.standardised:
            options[2] = axis.coordinate(rng.choice(numbers, _CANDIDATES))
        if known:
            options[3] = rng.choice([peak.location[column] for peak in known], _CANDIDATES)
        chosen = np.choose(sources[site], options)
        u[:, column] = np.where(np.isfinite(chosen), chosen, u[:, column])
    values = heights(coordinates, u)
    ranked = np.argsort(-values)[: np.isfinite(values).sum()]
    ranks = np.geomspace(1, max(3 * len(ranked) // 4, 1), count).astype(int) - 1
    ranks = np.maximum(ranks, np.arange(count))
    return u[ranked[ranks[ranks < len(ranked)]]]


def _with_images(
    coordinates: Coordinates,
    found: list[LocalMaximum],
    done: list[LocalMaximum],
    moves: np.ndarray,
    most: int,
) -> list[LocalMaximum]:
    """Climb from the images of each peak that matters and is not `done`, and from theirs.

    Each row of `moves` gives another image: it replaces the coordinates for which it is not NaN.
    """
    done = list(done)
    while waiting := _unknown(_that_matter(found), done):
        if len(done) + len(waiting) > most:
            raise _too_many_peaks(coordinates)
        peak = waiting[0]
        done.append(peak)
        moved = np.where(np.isnan(moves), peak.location, moves)
        starts = np.vstack([images(coordinates, peak.location), moved])
        high = heights(coordinates, starts) > peak.height - _IMAGE_NATS
        found = _with_new_hills(coordinates, found, starts[high], peak.conditional_sds)
    return found


def _with_new_hills(
    coordinates: Coordinates, found: list[LocalMaximum], starts: np.ndarray, widths: np.ndarray
) -> list[LocalMaximum]:
    """Climb from the starts that a valley parts from every known peak, the highest first."""
    values = heights(coordinates, starts)
    order = np.argsort(-values)[: np.isfinite(values).sum()]
    starts, values = starts[order], values[order]
    tested: list[LocalMaximum] = []
    while len(starts):
        if coordinates.work.spent > _MAX_NUMBERS:
            raise _too_many_peaks(coordinates)
        for peak in _unknown(found, tested):
            between = heights(coordinates, starts + _BETWEEN * (peak.location - starts))
            apart = (between.min(axis=0) < np.minimum(values, peak.height)) & ~peak.covers(starts)
            starts, values = starts[apart], values[apart]
        tested, now = found, starts[:_FEWEST_CLIMBS]
        found = _joined(coordinates, found, climb(coordinates, now, np.tile(widths, (len(now), 1))))
        starts, values = starts[_FEWEST_CLIMBS:], values[_FEWEST_CLIMBS:]
    return found
