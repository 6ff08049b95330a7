"""Cuts the range of the continuous scalars into boxes, on each of which the density is smooth.

An axis is cut where the density jumps, or has a narrow feature, at a place that does not move with
the other axes. Near a cut, a box's coordinate is the log of the distance from it, so a feature of
any width becomes a wide one. No box is assumed to be empty: each is searched for its own peaks.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from closedform.engine.outer.ascent import LocalMaximum, ascend, climb, distinct, heights
from closedform.engine.outer.axes import Axis, inside, to_coordinates, to_values
from closedform.engine.outer.breakpoints import ABSOLUTE_PRECISION, Lines
from closedform.engine.outer.features import Features, Gauge, candidates, centre_and_sds
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.search import (
    LEAST_EFFORT,
    MANY_PEAKS,
    effort_for,
    exhaust_maxima,
    find_maxima,
    guessed_widths,
    trial_coordinates,
    trial_values,
)
from closedform.engine.outer.signals import Signals
from closedform.errors import NoClosedForm

# The signals are plain functions, so a coarse grid of about this many values brackets them.
_GRID_SIZE = 64
# An operation's breakpoints are first sampled, this many at a time. If the density does something
# at several of them on one line, many more are located, for about so many numbers computed.
_SAMPLE, _SEVERAL, _MOST_BREAKPOINTS, _NUMBERS_FOR_BREAKPOINTS = 48, 3, 2000, 2e7
# A feature is cut at if it is this many times narrower than expected. Refining is cheaper below.
_NARROW = 12
# With one axis there may be this many boxes. Each further axis makes a box ten times as dear.
_MAX_BOXES = 1000
# If there are too many, only jumps with this effect are cut at, and the lattice smooths the rest.
_LARGE_EFFECT = 1e-2
# An undefined density is an error beside an effect of this size, as large as the tolerance allows.
_UNDEFINED_EFFECT = 1e-5
# Lines go through this many peaks, and climbs start from this many of the graph's own places.
_MAX_PEAKS, _MAX_STARTS = 3, 8
# An operation on more numbers than this is taken to work on data, with a root for every datum.
_FEW_NUMBERS = 8
# A place that moves by less than this share of itself is put down to rounding.
_SAME_PLACE = 1e-13


class NoPossibleValue(NoClosedForm):
    """The density was zero or undefined wherever the search looked."""


@dataclass
class Box:
    """The density on one box, with its peaks in the box's coordinates, the heaviest first."""

    integrand: Integrand
    maxima: list[LocalMaximum]


class Partition:
    """The boxes of an integrand.

    Attributes
    ----------
    boxes : list of Box
        Those in which a positive density was found.
    empty : list of list of Axis
        The axes of the others.
    announced : ndarray
        The rows of values of all breakpoints, and of the midpoints between them.
    top : LocalMaximum
        The heaviest peak of the whole density, in the coordinates of the uncut axes.
    narrow : Features
        All the narrow features that were met. A rule must make sure that it resolves them.
    undefined : bool
        Whether the density turns NaN right beside a place where it matters.
    """

    def __init__(self, integrand: Integrand) -> None:
        self.integrand, self._signals = integrand, Signals(integrand)
        axes, description = integrand.axes, integrand.plan.description
        self._effort = effort_for(integrand)
        count = 2 * self._effort if len(axes) == 1 else self._effort // 2
        self._trials = [trial_values(axis, description, count) for axis in axes]
        self._grids = [
            axis.value(trial_coordinates(axis, trial_values(axis, description, _GRID_SIZE), 16))
            for axis in axes
        ]
        self._maxima = find_maxima(integrand, self._trials, self._effort, [])
        lines = self._lines()
        if len(hidden := self._hidden_places(lines)):
            self._maxima = distinct(self._maxima + self._climb_from(hidden, lines))
            lines = self._lines(hidden if len(axes) > 1 else None)
        if not self._maxima:
            raise NoPossibleValue(
                f"no value of {integrand.names} was found under which the data can occur",
                "Check the data against the model.",
            )
        # Every jump can look like a peak, so where there are jumps this is left to the boxes.
        many = len(self._maxima) >= MANY_PEAKS
        if many and not len(Gauge(integrand, self._maxima, lines).jumps()[0]):
            self._maxima = exhaust_maxima(integrand, self._trials, self._effort, self._maxima)
            lines = self._lines(hidden if len(axes) > 1 else None)
        self.top = self._maxima[0]
        jumps = self._measure(lines)
        self.announced = candidates(lines)[0]
        self.empty: list[list[Axis]] = []
        self.boxes = self._boxes(self._cuts(lines, jumps), jumps)

    def _lines(self, extra: np.ndarray | None = None) -> Lines:
        """Scan lines through the main peaks, two points beside the top, and `extra`."""
        axes = self.integrand.axes
        u = [peak.location for peak in self._maxima[:_MAX_PEAKS]]
        if not u:
            u = [
                np.array(
                    [np.median(x.coordinate(y)) for x, y in zip(axes, self._grids, strict=True)]
                )
            ]
        elif len(axes) > 1:
            u += [self._beside_top(side) for side in (-1, 1)]
        bases = to_values(axes, np.array(u))
        if extra is not None:
            bases = np.concatenate([bases, extra[:_MAX_STARTS]])
        lines = Lines(self._signals, bases[inside(axes, bases)], self._grids)
        lines.locate(_SAMPLE if self._maxima else self._thorough_limit)
        return lines

    def _beside_top(self, side: int) -> np.ndarray:
        """Give a point about one sd from the top on every axis, in no special direction."""
        top = self._maxima[0]
        direction = np.random.default_rng(0).uniform(0.7, 1.3, len(top.location))
        triangle = np.linalg.qr(top.scale.T, mode="r").T
        return top.location + side * (triangle * np.sign(np.diag(triangle))) @ direction

    @property
    def _thorough_limit(self) -> int:
        affordable = _NUMBERS_FOR_BREAKPOINTS / (self.integrand.cost * self.integrand.state_count)
        return int(np.clip(affordable, _SAMPLE, _MOST_BREAKPOINTS))

    def _hidden_places(self, lines: Lines) -> np.ndarray:
        """List points that the graph announces, which the peaks and their lines may have missed."""
        axes = self.integrand.axes
        places = [np.zeros((0, len(axes)))]
        if len(axes) > 1:
            places += [_window_crossing(lines, self._signals), _summits(lines, self._signals)]
        if not self._maxima:
            places.append(candidates(lines)[0])
        x = np.concatenate(places)
        x = x[inside(axes, x)]
        if self._maxima:
            return x
        return x[np.argsort(-heights(self.integrand, to_coordinates(axes, x)))[:_MAX_STARTS]]

    def _climb_from(self, x: np.ndarray, lines: Lines) -> list[LocalMaximum]:
        """Climb from rows of values, with widths no larger than the way to the next breakpoint."""
        u = to_coordinates(self.integrand.axes, x)
        widths = guessed_widths(u)
        for column, axis in enumerate(self.integrand.axes):
            places = axis.coordinate(lines.found.value[lines.axis[lines.found.line] == column])
            distance = np.abs(u[:, column, None] - places)
            apart = distance > _SAME_PLACE * (1 + np.abs(places))
            nearest = distance.min(axis=1, initial=np.inf, where=apart)
            widths[:, column] = np.minimum(widths[:, column], nearest)
        return climb(self.integrand, u, widths, by_height=self.integrand.maximised)

    def _measure(self, lines: Lines) -> Features:
        """Set `narrow` and `undefined`, and return the jumps."""
        gauge = Gauge(self.integrand, self._maxima, lines)
        (jumps, undefined), self.narrow = gauge.jumps(), gauge.narrow()
        if busy := _busy_groups(lines, jumps) | _busy_groups(lines, self.narrow):
            lines.locate(self._thorough_limit, busy)
            (jumps, undefined), self.narrow = gauge.jumps(), gauge.narrow()
            spikes = self.narrow[self.narrow.effect > _UNDEFINED_EFFECT]
            if _busy_groups(lines, spikes[spikes.width * _NARROW < spikes.scale]):
                raise NoClosedForm(
                    f"the density of {self.integrand.names} has more narrow spikes or holes than "
                    "can be listed"
                )
        self.undefined = bool(np.any(jumps.effect[undefined] > _UNDEFINED_EFFECT))
        return jumps

    def _cuts(self, lines: Lines, jumps: Features) -> list[np.ndarray]:
        """Choose for each axis the values to cut it at."""
        narrow = self.narrow
        narrow = narrow[(narrow.source >= 0) & (narrow.width * _NARROW < narrow.scale)]
        jumps, narrow = (own[self._stay_put(lines, own)] for own in (jumps, narrow))
        limit = max(_MAX_BOXES // 10 ** (len(self.integrand.axes) - 1), 16)
        for least_effect in (0, _LARGE_EFFECT):
            cuts = [
                _distinct_places(jumps[jumps.effect > least_effect], narrow, column)
                for column in range(len(self.integrand.axes))
            ]
            if math.prod(len(own) + 1 for own in cuts) <= limit:
                return cuts
        raise NoClosedForm(
            f"the density of {self.integrand.names} has more jumps and spikes than can be "
            "integrated one by one"
        )

    def _stay_put(self, lines: Lines, features: Features) -> np.ndarray:
        """Tell which features are at the same place whatever the other axes are."""
        if len(self.integrand.axes) == 1 or not len(features):
            return np.ones(len(features), dtype=bool)
        reach = features.width + _SAME_PLACE * np.abs(features.value) + ABSOLUTE_PRECISION
        elsewhere = to_values(self.integrand.axes, np.array([self._beside_top(x) for x in (-1, 1)]))
        places = lines.found[features.source]
        return np.all([lines.stay_put(places, reach, x) for x in elsewhere], axis=0)

    def _boxes(self, cuts: list[np.ndarray], jumps: Features) -> list[Box]:
        """Find the peaks of each box, helped by the known peaks and by the features' places."""
        whole = self.integrand
        known = [centre_and_sds(whole, peak) for peak in self._maxima]
        starts, widths = [np.array([x for x, _ in known])], [np.array([sd for _, sd in known])]
        for features, width in ((self.narrow, self.narrow.width), (jumps, jumps.scale / _NARROW)):
            own = np.tile(known[0][1], (len(features), 1))
            own[np.arange(len(own)), features.axis] = width
            starts += [features.moved(-width / 2), features.moved(width / 2)]
            widths += [own, own]
        x, width = np.concatenate(starts), np.concatenate(widths)
        if not any(map(len, cuts)):
            announced = _climb_inside(whole, x[len(known) :], width[len(known) :])
            maxima = distinct(self._maxima + announced)
            if len(jumps):
                maxima = exhaust_maxima(whole, self._trials, self._effort, maxima)
            return [Box(whole, maxima)]
        ranges = [
            [replace(axis, low=a, high=b) for a, b in pairwise([axis.low, *own, axis.high])]
            for axis, own in zip(whole.axes, cuts, strict=True)
        ]
        effort = max(self._effort // math.prod(map(len, ranges)), LEAST_EFFORT)
        # The search of the whole range has had the full lists.
        trials = [
            np.append(own[:: self._effort // effort], x[:, i]) for i, own in enumerate(self._trials)
        ]
        boxes = []
        for axes in product(*ranges):
            part = whole.within(list(axes))
            low, high = np.array([(axis.low, axis.high) for axis in axes]).T
            margin = np.minimum(width[0], (high - low) / 2)
            nearest = np.clip(x[0], low + margin, high - margin)
            announced = _climb_inside(part, np.vstack([nearest, x]), np.vstack([margin, width]))
            if maxima := find_maxima(part, trials, effort, announced):
                boxes.append(Box(part, exhaust_maxima(part, trials, effort, maxima)))
            else:
                self.empty.append(part.axes)
        return boxes


def _climb_inside(integrand: Integrand, x: np.ndarray, widths: np.ndarray) -> list[LocalMaximum]:
    """Climb from the heaviest of the rows of values that the axes contain; widths are in values."""
    axes = integrand.axes
    usable = inside(axes, x)
    u, widths = to_coordinates(axes, x[usable]), widths[usable]
    for column, axis in enumerate(axes):
        if axis.ends:
            # A log or a logit varies on a scale of 1 at most.
            widths[:, column] = np.minimum(
                widths[:, column] / np.exp(axis.log_slope(u[:, column])), 1
            )
    best = np.argsort(-heights(integrand, u) - np.log(widths).sum(axis=1))[:_MAX_STARTS]
    return climb(integrand, u[best], widths[best], by_height=integrand.maximised)


def _busy_groups(lines: Lines, features: Features) -> set[int]:
    """Find the operations that were only sampled, yet have several of the features on one line."""
    places = lines.found[features.source[features.source >= 0]]
    pairs = np.stack([lines.signals.group[places.column], places.line], axis=1)
    pairs, counts = np.unique(pairs, axis=0, return_counts=True)
    return set(pairs[counts >= _SEVERAL, 0].tolist()) & lines.sampled


def _distinct_places(jumps: Features, narrow: Features, column: int) -> np.ndarray:
    """List one axis's jumps, and those of its narrow features that no other cut is close to."""
    places = np.sort(jumps.value[jumps.axis == column])
    apart = np.diff(places) > _SAME_PLACE / 10 * np.abs(places[1:]) + 4 * ABSOLUTE_PRECISION
    cuts = places[np.append(True, apart)[: len(places)]]
    own = narrow[narrow.axis == column]
    for index in np.argsort(own.width):
        place = own.x[index, column]
        if not np.any(np.abs(cuts - place) < 4 * own.width[index]):
            cuts = np.append(cuts, place)
    return np.sort(cuts)


def _window_crossing(lines: Lines, signals: Signals) -> np.ndarray:
    """Give the point in the middle of the narrowest window of each axis, if several have one.

    A small box, as made by `(1 < a) & (a < 1.01) & (2 < b) & (b < 2.01)`, lies on no line through a
    peak. Only operations on a few numbers count, since those on data have a root for each datum.
    """
    found = lines.found
    few = np.bincount(signals.group)[signals.group[found.column]] <= _FEW_NUMBERS
    point, windows = lines.base[0].copy(), 0
    for column in range(len(point)):
        roots = np.unique(found.value[few & (found.line == column) & signals.jumps[found.column]])
        gaps = np.diff(roots)
        gaps[gaps < _SAME_PLACE * np.abs(roots[1:]) + 4 * ABSOLUTE_PRECISION] = np.inf
        if np.isfinite(gaps).any():
            point[column], windows = roots[gaps.argmin()] + gaps.min() / 2, windows + 1
    return point[None][: int(windows > 1)]


def _summits(lines: Lines, signals: Signals) -> np.ndarray:
    """Follow extrema of operations on a few numbers over all axes, as to a component's centre."""
    axes, extrema = signals.integrand.axes, lines.extrema
    keys = np.stack([extrema.column, extrema.state, extrema.sign], axis=1)
    keys, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    groups = signals.group[keys[:, 0]]
    summits = [np.zeros((0, len(axes)))]
    for number, (column, state, sign) in enumerate(keys.tolist()):
        along = set(lines.axis[extrema.line[which == number]].tolist())
        crowded = np.count_nonzero(groups == groups[number]) > _FEW_NUMBERS
        if len(along) < 2 or crowded or len(summits) > _MAX_STARTS:
            continue

        def height(u: np.ndarray, key: tuple[int, int, int] = (column, state, sign)) -> np.ndarray:
            columns, states, signs = np.tile(key, (len(u), 1)).T
            return -signs * signals(to_values(axes, u), states, columns)

        start = extrema[first[number : number + 1]]
        u = to_coordinates(axes, lines.points(start.line, start.value))
        for top in ascend(height, u, guessed_widths(u), 1e-12, merge=False):
            summits.append(to_values(axes, top.location[None]))
    return np.concatenate(summits)
