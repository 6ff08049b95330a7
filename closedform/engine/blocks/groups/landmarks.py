"""Reads from the graph where a group's density has a jump, a kink or a narrow peak.

Each happens where a plain function of the unknown, a signal, passes through zero: the margin of a
comparison, or the argument of an absolute value or of a square. A jump or a kink becomes a cut,
which ends one piece of the range and starts the next. A square that is merely added to the log
density, as a Normal's is, has a slope that leads to it from anywhere. Any other, as in a Student t,
can make a peak that does not show from afar: a bump. The rule is then checked at every square's
root, and made to reach from the first to the last.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors

from closedform.engine.blocks.groups.structure import Groups, Places
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.dependence import Dependence
from closedform.graph.description import Description, Site
from closedform.graph.evaluation import Evaluator
from closedform.graph.intervals import Interval
from closedform.graph.operations import is_basic, scalar_name
from closedform.graph.symbolic import NotConjugate

# A group may have this many cuts, and this many bumps.
MOST_CUTS, _MOST_BUMPS = 16, 100
# The secant method stops after this many steps, or at steps of this share of the value.
_SECANT_STEPS, _PRECISION = 16, 1e-11

_COMPARISONS = {"LT", "LE", "GT", "GE"}
_KINKS = {"Abs", "Sign", "Maximum", "Minimum", "Clip"}
_SQUARES = {"Sqr", "Pow"}
_NOT_LINEAR = _COMPARISONS | _KINKS | _SQUARES | {"Sqrt", "Reciprocal"}
_ENDLESS = {"Floor", "Ceil", "Trunc", "IntDiv", "Mod", "Sin", "Cos", "Tan"}
_ENDLESS |= {"RoundHalfToEven", "RoundHalfAwayFromZero"}

# An operation, and how often it came up before in the same factor.
type Call = tuple[Apply, int]
type Record = dict[Call, tuple[list[Any], Any]]
# A factor, one of its operations, and which pair of `_sides` is meant.
type Signal = tuple[Site, Call, int]


class _Role(IntEnum):
    """What happens at a signal's root."""

    CUT = 0
    BUMP = 1
    PARABOLA = 2


class _Recorder(Evaluator):
    """An evaluator that notes the inputs and the result of every operation on unknowns."""

    def __init__(self, *arguments: Any, record: Record, seen: Counter) -> None:
        super().__init__(*arguments)
        self.record, self.seen = record, seen

    def inner(self, constants: dict[Variable, Any]) -> "_Recorder":
        return _Recorder({}, constants, {}, record=self.record, seen=self.seen)

    def _compute(self, node: Apply, inputs: list[Any]) -> Any:
        result = super()._compute(node, inputs)
        self.record[node, self.seen[node]] = inputs, result[0] if type(result) is list else result
        self.seen[node] += 1
        return result


def _record(description: Description, site: Site, values: Mapping[str, Any]) -> Record:
    recorder = _Recorder(
        description.names, description.constants, values, record={}, seen=Counter()
    )
    site.formula(recorder)
    return recorder.record


def _sides(node: Apply, inputs: list[Any]) -> list[tuple[Any, Any]]:
    """List the pairs whose difference is a signal of this operation."""
    name = scalar_name(node.op)
    if name not in _COMPARISONS | _KINKS | _SQUARES:
        return []
    alone = len(inputs) == 1 or name == "Pow"
    return [(inputs[0], other) for other in ([np.zeros(1)] if alone else inputs[1:])]


def _involves_groups(value: Any) -> bool:
    return isinstance(value, Dependence) and bool((value.ids >= 0).any())


def _roles(site: Site, record: Record, names: list[str]) -> dict[Call, _Role]:
    """Follow each signal's result through a factor, to see what happens at its root."""
    written = any(
        x.owner and scalar_name(x.owner.op) in _COMPARISONS for x in ancestors(site.parameters)
    )
    roles: dict[Call, _Role] = {}
    upstream: dict[int, set[Call]] = {}
    for call, (inputs, result) in record.items():
        if not any(map(_involves_groups, inputs)):
            continue
        node, name = call[0], scalar_name(call[0].op)
        rounds = name == "Cast" and node.inputs[0].type.dtype.startswith("float")
        if name in _ENDLESS or (rounds and "int" in node.outputs[0].type.dtype):
            raise NotConjugate(names, f"is rounded or makes a wave on its way to '{site.name}'")
        sources = set().union(*(upstream.get(id(x), ()) for x in inputs))
        rules_out = name == "Switch" and any(
            isinstance(x, np.ndarray) and np.all(x == -np.inf) for x in inputs[1:]
        )
        for source in sources:
            if scalar_name(source[0].op) in _COMPARISONS:
                # PyMC's other comparisons only choose between two ways to write one function.
                if rules_out:
                    roles[source] = _Role.CUT
            elif name in _NOT_LINEAR or not is_basic(node):
                # Beyond a square, a signal has a root on either side.
                roles[source] = (
                    _Role.CUT if _sides(node, inputs) else min(roles[source], _Role.BUMP)
                )
        if name in _KINKS or (name in _COMPARISONS and written):
            roles[call] = _Role.CUT
        elif name in _COMPARISONS | _SQUARES:
            sources.add(call)
            if name in _SQUARES:
                roles[call] = _Role.PARABOLA
        upstream[id(result)] = sources
    return roles


class Landmarks:
    """The signals of all groups. `ranges` holds an `Interval` for each unknown.

    Attributes
    ----------
    cuts, bumps : int
        The most that any group has of each.
    """

    def __init__(self, groups: Groups, ranges: Mapping[str, Interval]) -> None:
        self.groups = groups
        self._signals: dict[Signal, tuple[int, ...]] = {}
        # For cuts and for bumps: each group's columns among all the signals' elements.
        columns: list[list[list[int]]] = [[[] for _ in range(groups.count)] for _ in range(2)]
        start, found = 0, list(self._read(ranges))
        if all(role is not _Role.BUMP for _, role, _ in found):
            found = [x for x in found if x[1] is _Role.CUT]
        for signal, role, group in found:
            self._signals[signal] = group.shape
            for column in np.flatnonzero(group >= 0).tolist():
                columns[role is not _Role.CUT][group.flat[column]].append(start + column)
            start += group.size
        self.cuts, self.bumps = (max(map(len, own)) for own in columns)
        most = (MOST_CUTS, _MOST_BUMPS) if groups.width == 1 else (0, 0)
        if self.cuts > most[0] or self.bumps > most[1]:
            how = "has more edges, kinks or peaks in one group than can be followed"
            raise NotConjugate(list(groups.sites), how)
        # A row for each landmark and a column for each group; -1 where a group has fewer.
        self._columns = np.hstack(
            [
                np.array([x + [-1] * (most - len(x)) for x in own], dtype=int)
                for own, most in zip(columns, (self.cuts, self.bumps), strict=True)
            ]
        ).T

    def _read(self, ranges: Mapping[str, Interval]) -> Iterator[tuple[Signal, _Role, np.ndarray]]:
        """List the signals, each with its elements' groups: -1 for one that never changes sign."""
        groups, description = self.groups, self.groups.description
        symbols = {
            name: Dependence(x.lengths, np.full((1,) * (len(x.shape) + 1), -1))
            for name, x in ranges.items()
        }
        for name, site in groups.sites.items():
            symbols[name] = Dependence(
                site.shape, np.reshape(groups.ids(name), (1, *site.shape, 1))
            )
        for site in groups.factors:
            record, bounds = _record(description, site, symbols), _record(description, site, ranges)
            for call, role in _roles(site, record, list(groups.sites)).items():
                shape, ids = record[call][1].shape[1:], record[call][1].ids.max(axis=-1)
                for number, sides in enumerate(_sides(call[0], bounds[call][0])):
                    left, right = map(Interval.of, sides)
                    crosses = (left.low < right.high) & (left.high > right.low) & (ids >= 0)
                    if crosses.any():
                        group = flatten(np.where(crosses, groups.group_of[ids], -1), shape)
                        yield (site, call, number), role, group.reshape(shape)

    def _evaluate(self, points: NamedValues, x: Places) -> np.ndarray:
        """Give each landmark's signal at its own node of `x`, or all of them at a single node."""
        count, nodes = x[0].shape[:2]
        columns = self._columns[None] if nodes == 1 else self._columns[:, None]
        node, found = np.tile(np.arange(nodes), count), []
        for some, values in self.groups.batches(points, np.arange(count), x):
            sites = {site for site, _, _ in self._signals}
            records = {site: _record(self.groups.description, site, values) for site in sites}
            table = [
                flatten(
                    np.subtract(*_sides(call[0], records[site][call][0])[k], dtype=float), shape
                )
                for (site, call, k), shape in self._signals.items()
            ]
            row = np.arange(len(node[some]))[:, None, None]
            found.append(np.hstack(table)[row, columns[node[some]]])
        signals = np.concatenate(found).reshape(count, *self._columns.shape)
        return np.where(self._columns >= 0, signals, np.nan)

    def locate(
        self, points: NamedValues, first: np.ndarray, second: np.ndarray, ends: Places
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the cuts and the bumps at each outer point, by the secant method from two starts.

        Both have the axes (points, landmarks, groups), and NaN for one that is not within `ends`.
        """
        if not len(self._columns):
            return first[:, :0], first[:, :0]
        (low, high), size = ends, np.abs(second - first)
        before, signal = (self._evaluate(points, [x]) for x in (first, second))
        last, x = np.broadcast_arrays(first, second, signal)[:2]
        moving, beyond = np.ones(x.shape, dtype=bool), np.zeros(x.shape, dtype=int)
        for _ in range(_SECANT_STEPS):
            step = -signal * (x - last) / (signal - before)
            # Where the signal overflowed, go half way back.
            step = np.where(np.isinf(signal), (last - x) / 2, step)
            inside = (x + step > low) & (x + step < high)
            beyond = np.where(moving, np.where(inside, 0, beyond + 1), beyond)
            moving &= np.abs(step) > _PRECISION * (size + np.abs(x))
            if not moving.any():
                break
            target = np.where(inside, x + step, (9 * np.where(step < 0, low, high) + x) / 10)
            last, x = x, np.where(moving, target, x)
            before, signal = signal, self._evaluate(points, [x])
        x = np.where(np.isnan(signal) | (beyond > 2), np.nan, x)
        return x[:, : self.cuts], x[:, self.cuts :]
