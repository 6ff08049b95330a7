"""Reads from a model's graph the quantities that announce jumps, kinks, spikes and holes.

A density can only jump where a comparison changes its answer or a rounding changes its result. It
has a narrow spike or hole where the argument of a square, an absolute value or an exponential
passes quickly through zero or through an extremum. Such a feature is hidden in the density, but the
argument itself is a plain function that shows from far away where it will happen. We call these
arguments signals, and record them while the density is evaluated.
"""

from collections import Counter
from collections.abc import Container, Iterator
from enum import IntEnum
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors

from closedform.engine.outer.integrand import Integrand
from closedform.graph.evaluation import Evaluator
from closedform.graph.operations import scalar_name

# Signals are kept between these sizes, so that their signs and their differences can be trusted.
TINY, _HUGE = 1e-200, 1e200


class SignalKind(IntEnum):
    """What the density may do, and where."""

    COMPARISON = 0  # It may jump where the signal changes sign.
    ROUNDING = 1  # It may jump where the signal passes a whole number.
    TURNING = 2  # It may have a kink or a peak where the signal changes sign.
    EXPONENT = 3  # It may have a peak at an extremum, or a steep step at a change of sign.


# Each signal with its kind, and the operation that it comes from (None for a state's density).
type Record = list[tuple[Apply | None, SignalKind, np.ndarray]]

# By PyTensor's name for the operation. Equality is both of the last two comparisons.
_COMPARISONS: dict[str, list[np.ufunc]] = {
    "LT": [np.less],
    "GT": [np.greater],
    "LE": [np.less_equal],
    "GE": [np.greater_equal],
    "EQ": [np.less_equal, np.greater_equal],
    "NEQ": [np.less_equal, np.greater_equal],
}
_ROUNDING_OFFSETS = {
    "Floor": 0.0,
    "Ceil": 0.0,
    "Trunc": 0.0,
    "RoundHalfToEven": 0.5,
    "RoundHalfAwayFromZero": 0.5,
}
_WAVES = {"Sin", "Cos", "Tan"}
_EXPONENTIAL = {"Exp", "Exp2", "Expm1", "Softplus", "Sigmoid", "Tanh", "Erf", "Erfc", "ArcTan"}


def _signals_of(node: Apply, inputs: list[Any], result: Any) -> Iterator[tuple[SignalKind, Any]]:
    """List the signals of one operation."""
    name, first = scalar_name(node.op), inputs[0]
    if name in _COMPARISONS:
        for compare in _COMPARISONS[name]:
            yield SignalKind.COMPARISON, _margin(compare(*inputs), first - inputs[1])
    elif name == "Sign":
        yield SignalKind.COMPARISON, first
    elif name in _ROUNDING_OFFSETS:
        yield SignalKind.ROUNDING, first + _ROUNDING_OFFSETS[name]
    elif name in _WAVES:
        # Between whole quarter turns these only rise or only fall, so no root of theirs can hide.
        yield SignalKind.ROUNDING, first / (np.pi / 2)
    elif name in ("IntDiv", "Mod"):
        yield SignalKind.ROUNDING, first / inputs[1]
    elif name in ("Abs", "Sqr", "Pow"):
        yield SignalKind.TURNING, first
    elif name in ("Maximum", "Minimum", "ScalarMaximum", "ScalarMinimum", "Clip"):
        yield from ((SignalKind.TURNING, first - other) for other in inputs[1:])
    elif name in _EXPONENTIAL:
        yield SignalKind.EXPONENT, first
    elif name == "" or (name == "Cast" and not _is_rounded(node.inputs[0])):
        # Whole numbers made from real ones, as by a cast, an argmax or a sorted search.
        for output in result if isinstance(result, list) else [result]:
            if isinstance(output, np.ndarray) and output.dtype.kind == "i":
                yield SignalKind.ROUNDING, output + 0.5


def _applying(names: Container[str], roots: list[Variable]) -> list[Variable]:
    """List the roots' ancestors that are the result of one of these operations."""
    return [x for x in ancestors(roots) if x.owner and scalar_name(x.owner.op) in names]


def _is_rounded(variable: Variable) -> bool:
    return variable.owner is not None and scalar_name(variable.owner.op) in _ROUNDING_OFFSETS


def _margin(holds: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """Give the distance between a comparison's two sides, positive exactly where it holds."""
    distance = np.fmin(np.abs(difference) + TINY, _HUGE)
    return np.where(holds, distance, -distance)


class _Recorder(Evaluator):
    """An evaluator that notes each signal which varies from point to point."""

    def __init__(self, *arguments: Any, record: Record) -> None:
        super().__init__(*arguments)
        self.record = record

    def inner(self, constants: dict[Variable, Any]) -> "_Recorder":
        return _Recorder({}, constants, {}, record=self.record)

    def _compute(self, node: Apply, inputs: list[Any]) -> Any:
        result = super()._compute(node, inputs)
        numeric = all(isinstance(x, np.ndarray) for x in inputs)
        if numeric and any(len(x) > 1 and x.dtype.kind == "f" for x in inputs):
            for kind, signal in _signals_of(node, inputs, result):
                if len(signal) > 1:
                    self.record.append((node, kind, signal.reshape(len(signal), -1)))
        return result


class Signals:
    """Evaluates every signal of an integrand, one to a column.

    With several discrete states, the log density of each state is a signal too, since the states
    are the components of a mixture.

    Attributes
    ----------
    kind, group : ndarray
        For each column: its `SignalKind`, and a number for the operation that it comes from.
    jumps : ndarray
        For each column: whether the density may jump at its roots.
    """

    def __init__(self, integrand: Integrand) -> None:
        self.integrand, plan = integrand, integrand.plan
        continuous = {axis.site.name for axis in integrand.axes}
        self._sites = [
            site
            for site in plan.sites
            for names in [site.parents | {site.name}]
            if names & continuous and not names & plan.summed
        ]
        # NaN spreads to all that depends on an inner unknown, and so keeps it out of the search.
        self._inner = {
            site.name: np.full((1, *site.shape), 0 if site.discrete else np.nan)
            for site in plan.inner
        }
        # A wave that is only fitted to data has peaks, which the search finds, but no windows.
        parameters = [x for site in self._sites for x in site.parameters]
        self._skipped = set() if _applying(_WAVES, _applying(_COMPARISONS, parameters)) else _WAVES
        recorded = self._record(integrand.two_points())
        widths = [signal.shape[1] for signal in recorded.values()]
        self._widths = dict(zip(recorded, widths, strict=True))
        self.kind = np.repeat([kind for _, kind, _ in recorded], widths).astype(int)
        self.group = np.repeat(np.arange(len(widths)), widths)
        self.jumps = np.isin(self.kind, [SignalKind.COMPARISON, SignalKind.ROUNDING])

    def _record(self, points: dict[str, np.ndarray]) -> dict[tuple, np.ndarray]:
        """Give the signals by their operation, their kind, and how often both came up before."""
        description = self.integrand.plan.description
        record: Record = []
        values = points | self._inner
        recorder = _Recorder(description.names, description.constants, values, record=record)
        for site in self._sites:
            site.log_density(recorder)
        count = max(map(len, points.values()))
        for site, own, cases in self.integrand.plan.cases(points):
            found = []  # type: ignore[var-annotated]
            site.log_density(_Recorder(own.names, own.constants, cases, record=found))
            record += [(node, kind, signal.reshape(count, -1)) for node, kind, signal in found]
        if self.integrand.state_count > 1:
            record.append((None, SignalKind.EXPONENT, self.integrand.log_joint(points)[:, None]))
        seen: Counter = Counter()
        signals = {}
        for node, kind, signal in record:
            if node is None or scalar_name(node.op) not in self._skipped:
                signals[node, kind, seen[node, kind]] = signal
                seen[node, kind] += 1
        return signals

    def table(self, x: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Give all signals at a few outer points, with infinite values made finite."""
        if len(x) == 1:
            # What varies is told from what does not by having more than one row.
            return self.table(x.repeat(2, axis=0), state.repeat(2))[:1]
        recorded = self._record(self.integrand.points(x, state))
        columns = [np.zeros((len(x), 0))]
        for key, width in self._widths.items():
            # An array whose length follows an unknown has no fixed columns.
            fits = key in recorded and recorded[key].shape[1] == width
            columns.append(recorded[key] if fits else np.full((len(x), width), np.nan))
        return np.clip(np.hstack(columns), -_HUGE, _HUGE)

    def __call__(self, x: np.ndarray, state: np.ndarray, column: np.ndarray) -> np.ndarray:
        """Give one chosen signal at each of any number of outer points."""
        result = np.empty(len(x))
        for some in self.integrand.slices(len(x), len(self.kind)):
            table = self.table(x[some], state[some])
            result[some] = table[np.arange(len(table)), column[some]]
        return result
