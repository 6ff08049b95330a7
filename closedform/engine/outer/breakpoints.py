"""Locates the roots and the extrema of a model's signals along lines parallel to the axes.

A coarse grid brackets them, and Chandrupatla's methods (1997 for roots, 1998 for minima, both in
`scipy.optimize.elementwise`) close in. What is found joins the grid and the scan is repeated, so
that the root of `x - 3` leads on to the two roots of `abs(x - 3) - 0.0001`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import elementwise

from closedform.engine import limits
from closedform.engine.outer.signals import TINY, SignalKind, Signals

_SCANS = 4
# Between two grid points, at most this many steps of a rounding are located in one scan.
_STEPS_PER_INTERVAL = 32
# An exponent that changes by fewer nats than these between grid points hides no peak or step.
_PEAK_NATS, _STEP_NATS = 1.0, 10.0
# Three points show no extremum if one interval is this many times as long as the other.
_MAX_RATIO = 1e6
# A bracket is closed once it is this narrow, relative to its position or absolutely.
RELATIVE_PRECISION, ABSOLUTE_PRECISION = 4 * np.finfo(float).eps, 1e-30


@dataclass
class Breakpoints:
    """Places on lines, as arrays with an entry for each.

    The place is `value`, between `low` and `high`, on line number `line`. There the signal in
    `column`, in the discrete `state`, crosses `level` if `sign` is 0. Otherwise `sign` times the
    signal has a minimum. `steepness` says how quickly the signal changes around it.
    """

    line: np.ndarray
    state: np.ndarray
    column: np.ndarray
    low: np.ndarray
    value: np.ndarray
    high: np.ndarray
    level: np.ndarray
    sign: np.ndarray
    steepness: np.ndarray

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, index: Any) -> "Breakpoints":
        return Breakpoints(*(array[index] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: list["Breakpoints"]) -> "Breakpoints":
        """Put lists of places end to end."""
        whole, real = np.zeros(0, dtype=int), np.zeros(0)
        empty = cls(whole, whole, whole, real, real, real, real, whole, real)
        arrays = (vars(part).values() for part in (empty, *parts))
        return cls(*map(np.concatenate, zip(*arrays, strict=True)))


class Lines:
    """The lines through some points along every axis, and the breakpoints found on them.

    `bases` has a row of values for each point, and `grids` the trial values of each axis.

    Attributes
    ----------
    base, axis : ndarray
        For each line: the point that it goes through, and the axis that it runs along.
    found : Breakpoints
        What has been located so far.
    sampled : set of int
        The groups of signals that have more breakpoints than were located.
    extrema : Breakpoints
        The extrema that the first scan bracketed, whether or not they needed locating.
    """

    def __init__(self, signals: Signals, bases: np.ndarray, grids: list[np.ndarray]) -> None:
        self.signals = signals
        self.base = bases.repeat(len(grids), axis=0)
        self.axis = np.tile(np.arange(len(grids)), len(bases))
        self._grids = [
            _thinned(np.union1d(grids[axis], base[axis]))
            for base, axis in zip(self.base, self.axis, strict=True)
        ]
        self.found, self.extrema = Breakpoints.joined([]), Breakpoints.joined([])
        self.sampled: set[int] = set()

    def points(self, line: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Give the row of values at a place on each of these lines."""
        x = self.base[line]
        x[np.arange(len(x)), self.axis[line]] = value
        return x

    def locate(self, limit: int, groups: set[int] | None = None) -> None:
        """Add to `found`, taking at most `limit` breakpoints of one operation in each scan.

        An operation that has more is scanned only once, unless it is among `groups`.
        """
        if not len(self.signals.kind):
            return
        self.sampled -= groups or set()
        for scan in range(_SCANS):
            brackets = self._scan()
            if not scan and groups is None:
                self.extrema = brackets[brackets.sign != 0]
            brackets = brackets[brackets.steepness > 0]
            group_of = self.signals.group[brackets.column]
            chosen = []
            for group in set(group_of.tolist()) - (self.sampled - (groups or set())):
                own = brackets[group_of == group]
                if len(own) > limit:
                    self.sampled.add(group)
                    own = own[self._sample(own, limit)]
                else:
                    self.sampled.discard(group)
                chosen.append(own)
            if not chosen:
                return
            self._close_in(Breakpoints.joined(chosen))

    def _sample(self, brackets: Breakpoints, limit: int) -> np.ndarray:
        """Choose the nearest to the bases, the steepest, and an even spread with both extremes."""
        base = self.base[brackets.line, self.axis[brackets.line]]
        chosen = []
        lines = np.unique(brackets.line)
        share = max(limit // len(lines) // 4, 2)
        for line in lines:
            own = np.flatnonzero(brackets.line == line)
            nearest = np.argsort(np.abs(brackets.value[own] - base[own]))[: 2 * share]
            steepest = np.argsort(-brackets.steepness[own])[:share]
            spread = np.argsort(brackets.value[own])[
                np.linspace(0, len(own) - 1, share).astype(int)
            ]
            chosen.append(own[np.unique([*nearest, *steepest, *spread])])
        return np.concatenate(chosen)

    def _scan(self) -> Breakpoints:
        """Evaluate the signals on every grid in every discrete state, and list the brackets."""
        integrand = self.signals.integrand
        values = np.concatenate(self._grids)
        lines = np.repeat(np.arange(len(self._grids)), list(map(len, self._grids)))
        integrand.require_work(len(values))
        count = len(values) * integrand.state_count
        # Runs overlap by two points, so that every three neighbours are seen together.
        step = max(limits.CHUNK // (integrand.cost + 4 * len(self.signals.kind)), 16)
        parts = []
        for start in range(0, count, step):
            state, row = np.divmod(np.arange(start, min(start + step + 2, count)), len(values))
            line, value = lines[row], values[row]
            table = self.signals.table(self.points(line, value), state)
            linked = (np.diff(line) == 0) & (np.diff(state) == 0)
            run = _Run(line, state, value, table, linked, self.signals.kind)
            parts += [run.crossings(step), run.extrema()]
        return Breakpoints.joined(parts)

    def _close_in(self, brackets: Breakpoints) -> None:
        """Narrow the brackets, and add their ends to the grids."""

        def signal(value: np.ndarray, index: np.ndarray) -> np.ndarray:
            own = brackets[index.astype(int)]
            values = self.signals(self.points(own.line, value), own.state, own.column)
            return np.where(own.sign, own.sign * values, _signed(values, own.level))

        is_root = brackets.sign == 0
        is_exponent = self.signals.kind[brackets.column] == SignalKind.EXPONENT
        precision = {"xrtol": RELATIVE_PRECISION, "xatol": ABSOLUTE_PRECISION}
        if len(index := np.flatnonzero(is_root)):
            ends = brackets.low[index], brackets.high[index]
            root = elementwise.find_root(
                signal, ends, args=(index,), tolerances=precision | {"fatol": 0}, maxiter=200
            )
            brackets.value[index] = np.where(np.isnan(root.x), brackets.value[index], root.x)
            brackets.low[index], brackets.high[index] = root.bracket
        # An exponent's top is wanted to a hundredth of a nat, and a margin's to a thousandth of it.
        for chosen, enough in ((is_exponent, {"fatol": 1e-2}), (~is_exponent, {"frtol": 1e-3})):
            if len(index := np.flatnonzero(chosen & ~is_root)):
                triple = brackets.low[index], brackets.value[index], brackets.high[index]
                least = elementwise.find_minimum(
                    signal, triple, args=(index,), tolerances=precision | enough
                )
                ordered = np.sort(least.bracket, axis=0)
                brackets.low[index], brackets.value[index], brackets.high[index] = ordered
        self.found = Breakpoints.joined([self.found, brackets])
        for line in np.unique(brackets.line):
            own = brackets[brackets.line == line]
            self._grids[line] = np.unique([*self._grids[line], *own.low, *own.value, *own.high])

    def stay_put(self, places: Breakpoints, reach: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Tell which places move by less than `reach` when the other axes are at `others`."""
        x = np.tile(others, (len(places), 1))
        readings = []
        for value in (places.low - reach, places.value, places.high + reach):
            x[np.arange(len(x)), self.axis[places.line]] = value
            readings.append(self.signals(x, places.state, places.column))
        before, middle, after = readings
        crosses = _signed(before, places.level) * np.sign(_signed(after, places.level)) < 0
        lowest = places.sign * middle < np.minimum(places.sign * before, places.sign * after)
        return np.where(places.sign, lowest, crosses)


def _thinned(grid: np.ndarray) -> np.ndarray:
    """Drop near repeats, between which a signal differs only by rounding."""
    gaps = np.diff(grid)
    around = np.pad(gaps, 1)
    return grid[np.append(True, gaps * _MAX_RATIO > np.maximum(around[:-2], around[2:]))]


def _signed(values: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Subtract the level, and count zero as positive, so that a root is an end of a stretch."""
    return np.where(values == level, np.finfo(float).tiny, values - level)


@dataclass
class _Run:
    """Signals (columns of `table`) at successive grid points; `linked` marks true neighbours."""

    line: np.ndarray
    state: np.ndarray
    value: np.ndarray
    table: np.ndarray
    linked: np.ndarray
    kind: np.ndarray

    def _open(self, span: int) -> np.ndarray:
        """Mark the stretches of `span` intervals that are still wider than the precision."""
        width = self.value[span:] - self.value[:-span]
        return width > 4 * (RELATIVE_PRECISION * np.abs(self.value[span:]) + ABSOLUTE_PRECISION)

    def crossings(self, intervals: int) -> Breakpoints:
        """Bracket the changes of sign and the whole numbers passed, in the first `intervals`."""
        rounds = self.kind == SignalKind.ROUNDING
        side = self.table >= 0
        if rounds.any():
            side = np.where(rounds, np.floor(self.table), side)
        changes = (side[1:] != side[:-1]) & (self.linked & self._open(1))[:, None]
        # A signal that stays at zero has underflowed, or follows one of its own, as floor(x).
        tied = (np.abs(self.table) <= TINY) & ~rounds
        stays = np.pad(tied[1:] & tied[:-1], [(1, 1), (0, 0)])
        row, column = np.nonzero((changes & ~stays[:-2] & ~stays[2:])[:intervals])
        before, after = self.table[row, column], self.table[row + 1, column]
        least_change = np.where(self.kind[column] == SignalKind.EXPONENT, _STEP_NATS, 0)
        passed = np.where(rounds[column], np.abs(np.floor(after) - np.floor(before)), 1)
        wanted = np.abs(after - before) > least_change
        taken = np.where(wanted, np.minimum(passed, _STEPS_PER_INTERVAL), 0).astype(int)
        position = np.arange(taken.sum()) - np.repeat(taken.cumsum() - taken, taken)
        row, column, before, after, passed, taken = (
            np.repeat(x, taken) for x in (row, column, before, after, passed, taken)
        )
        whole = np.floor(np.minimum(before, after)) + 1 + np.floor(position * passed / taken)
        level = np.where(rounds[column], whole, 0)
        low, high = self.value[row], self.value[row + 1]
        secant = low + (high - low) * ((level - before) / (after - before))
        steepness = np.abs(after - before) / (high - low)
        line, state = self.line[row], self.state[row]
        return Breakpoints(line, state, column, low, secant, high, level, 0 * row, steepness)

    def extrema(self) -> Breakpoints:
        """Bracket the extrema. Those that can hide nothing get a steepness of zero."""
        rise = np.diff(self.table, axis=0)
        turns = ((rise[:-1] > 0) & (rise[1:] <= 0)) | ((rise[:-1] < 0) & (rise[1:] >= 0))
        gaps = np.diff(self.value)
        even = np.maximum(gaps[1:], gaps[:-1]) < _MAX_RATIO * np.minimum(gaps[1:], gaps[:-1])
        turns &= (self.linked[:-1] & self.linked[1:] & self._open(2) & even)[:, None]
        row, column = np.nonzero(turns)
        middle, kind = self.table[row + 1, column], self.kind[column]
        sign = -np.sign(rise[row, column]).astype(int)
        low, value, high = self.value[row], self.value[row + 1], self.value[row + 2]
        # How much further a convex signal could go: either side's slope, kept up across the other.
        before, after = np.abs(rise[row, column]), np.abs(rise[row + 1, column])
        ratio = (high - value) / (value - low)
        further = np.maximum(before * ratio, after / ratio)
        further[np.maximum(before, after) < 1e-9 * np.abs(middle)] = 0
        to_next_level = np.where(kind == SignalKind.ROUNDING, sign * middle % 1, sign * middle)
        may_cross = (to_next_level > TINY) & (further > to_next_level)
        may_peak = np.maximum(before, after) > _PEAK_NATS
        matters = np.where(kind == SignalKind.EXPONENT, may_peak & (further > 0), may_cross)
        steepness = np.where(matters, np.sqrt(before + after) / (high - low), 0)
        line, state = self.line[row], self.state[row]
        real = (further > 0) & (after > 0) | matters
        return Breakpoints(line, state, column, low, value, high, 0.0 * row, sign, steepness)[real]
