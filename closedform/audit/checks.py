"""The audit's questions: is this the posterior, the density, the Deterministic, the draw?"""

from collections.abc import Iterable, Mapping

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from closedform.audit import forward
from closedform.audit.expression import Expression, Rejected
from closedform.audit.factors import Factor, Point, Snapshot, cannot_evaluate
from closedform.errors import AuditFailed, InvalidModel

type Values = Mapping[str, np.ndarray]

# The error allowed in a log density by default, which is a relative error of 0.01% in the density.
TOLERANCE = 1e-4
# PyMC's densities hold some single-precision constants, and their error grows with the data.
RELATIVE_TOLERANCE = 1e-7
# A density this many nats below the highest one seen, a billionth of it, may pass for zero.
NEGLIGIBLE = 20.0
# The relative error allowed in a Deterministic, and the error allowed in one that is near zero.
VALUE_TOLERANCE = 1e-6
VALUE_FLOOR = 1e-12
# Rounding error is simulated this many times, and this multiple of the largest is allowed.
ROUNDING_TRIALS = 3
ROUNDING_MARGIN = 4


class Audit:
    """PyMC's own evaluation of a model, with the values that its `pm.Data` hold now.

    Each method takes `values`: for each free variable's name, an array of its values on its own
    scale, with the points along the first axis. That axis may have length 1 for a variable that is
    the same at all points. A variable may be left out if nothing that is evaluated depends on it.
    The time taken grows with the number of points, so a dozen or two are best.
    """

    def __init__(self, model: pm.Model) -> None:
        self._snapshot = Snapshot(model)

    def log_density(self, values: Values) -> np.ndarray:
        """The joint log density of the data, the Potentials and the given variables at each point.

        Raises `InvalidModel` if PyMC cannot evaluate a factor at a point that the others allow.
        """
        return self._joint(values, _points(values))[0]

    def log_factors(self, point: Point) -> dict[str, float]:
        """By name, each term of the joint log density at one point, which has no axis of points.

        A term is minus infinity where PyMC cannot evaluate it.
        """
        terms = {}
        for factor in self._factors(point):
            try:
                terms[factor.name] = float(np.sum(factor(point), dtype=float))
            except InvalidModel:
                terms[factor.name] = -np.inf
        return terms

    def deterministics(self, point: Point) -> dict[str, np.ndarray]:
        """By name, each Deterministic at one point, except any that makes a draw of its own."""
        values = {}
        for name in self._snapshot.deterministics:
            expression = self._snapshot.deterministic(name)
            if not expression.is_random:
                try:
                    values[name] = expression(point)
                except Rejected as error:
                    raise cannot_evaluate(name, error) from error
        return values

    def data(self) -> dict[str, np.ndarray]:
        """By name, the data of each observed variable."""
        return {name: self._snapshot.data(name) for name in self._snapshot.observed}

    def check_posterior(
        self,
        values: Values,
        log_q: ArrayLike,
        log_evidence: float | None,
        tolerance: ArrayLike = TOLERANCE,
        negligible: float = NEGLIGIBLE,
    ) -> None:
        """Raise `AuditFailed` unless `log_q` is the log posterior density at these points.

        By Bayes' rule the joint log density less `log_q` is the log evidence everywhere. If
        `log_evidence` is None, it need only be constant. `tolerance` is the error allowed beyond
        rounding, in nats, for all points or for each. Where one side says that the density is zero,
        the other must be at least `negligible` nats below its highest value.
        """
        log_q = np.atleast_1d(np.asarray(log_q, dtype=float))
        self._compare("posterior", values, log_q, log_evidence, tolerance, negligible)

    def check_density(
        self, values: Values, claimed: ArrayLike, tolerance: ArrayLike = TOLERANCE
    ) -> None:
        """Raise `AuditFailed` unless `claimed` is the joint log density at these points."""
        claimed = np.atleast_1d(np.asarray(claimed, dtype=float))
        self._compare("joint", values, claimed, 0.0, tolerance, NEGLIGIBLE)

    def check_deterministics(self, values: Values, claimed: Values) -> None:
        """Raise `AuditFailed` unless the Deterministics in `claimed` are PyTensor's at each point.

        Raises `InvalidModel` if PyTensor cannot evaluate one, so give only possible points.
        """
        count = max((len(x) for x in (*values.values(), *claimed.values())), default=0)
        points = _points(values, count)
        for name, claims in claimed.items():
            expression = self._snapshot.deterministic(name)
            if expression.is_random:
                continue
            for point, row in zip(points, _points({name: claims}, count), strict=True):
                try:
                    self._check_value(name, expression, point, np.asarray(row[name], float))
                except Rejected as error:
                    raise cannot_evaluate(name, error) from error

    def check_forward_draws(self, values: Values, names: Iterable[str]) -> None:
        """Raise `AuditFailed` unless the named variables follow PyMC's law given their parents.

        `values` holds their parents too, and each point must have a fresh draw of each named
        variable. This test gains from many points, and uses up to 400.
        """
        points = _points({name: x[: forward.MAX_POINTS] for name, x in values.items()})
        forward.check_draws(self._snapshot, points, list(names))

    def _factors(self, values: Values) -> list[Factor]:
        snapshot = self._snapshot
        # An empty array of data has density 1 whatever its parents are, so they need no values.
        observed = [name for name in snapshot.observed if snapshot.data(name).size]
        return snapshot.factors([*values, *observed, *snapshot.potentials])

    def _joint(self, values: Values, points: list[Point]) -> tuple[np.ndarray, np.ndarray]:
        """The joint log density at each point, and the sum of its terms' absolute values."""
        factors = self._factors(values)
        totals, magnitudes = np.zeros((2, len(points)))
        for index, point in enumerate(points):
            invalid = None
            for factor in factors:
                try:
                    terms = factor(point)
                except InvalidModel as error:
                    invalid = invalid or error
                    continue
                if np.any(terms == -np.inf):
                    totals[index], invalid = -np.inf, None
                    break
                totals[index] += np.sum(terms, dtype=float)
                magnitudes[index] += np.sum(np.abs(terms), dtype=float)
            if invalid is not None:
                raise invalid
        return totals, magnitudes

    def _compare(
        self,
        kind: str,
        values: Values,
        ours: np.ndarray,
        constant: float | None,
        tolerance: ArrayLike,
        negligible: float,
    ) -> None:
        """Raise `AuditFailed` unless PyMC's joint log density is `ours` plus the constant."""
        points = _points(values, len(ours))
        joint, magnitudes = self._joint(values, points)
        allowed = np.asarray(tolerance) + RELATIVE_TOLERANCE * magnitudes
        finite = np.isfinite(joint) & np.isfinite(ours)
        anchor = None
        if constant is None and finite.any():
            anchor = int(np.argmax(np.where(finite, ours, -np.inf)))
            constant = joint[anchor] - ours[anchor]
            allowed = allowed + allowed[anchor]
        theirs = joint - (constant or 0.0)

        # At a pole, or where its arithmetic overflows, PyMC has no opinion.
        undefined = np.isnan(joint) | (joint == np.inf)
        highest = np.max(ours, where=finite, initial=-np.inf)
        both_negligible = np.maximum(ours, theirs) <= highest - negligible
        at_pole = (ours == np.inf) & (joint == -np.inf)
        wrong = ~finite & ~undefined & ~both_negligible & ~at_pole
        if np.isnan(joint).all():
            wrong = np.isfinite(ours)
        for index in np.flatnonzero(finite).tolist():
            excess = abs(ours[index] - theirs[index]) - allowed[index]
            if not excess <= 0:
                involved = [points[index]] if anchor is None else [points[index], points[anchor]]
                wrong[index] = not excess <= self._rounding_allowance(values, involved)
                if wrong[index]:
                    break
        if wrong.any():
            index = int(np.argmax(wrong))
            raise AuditFailed(
                f"Our {kind} log density{_described(points[index])} is {ours[index]:.10g}, but "
                f"PyMC's is {theirs[index]:.10g}"
            )

    def _rounding_allowance(self, values: Values, points: list[Point]) -> float:
        """How far rounding may move the joint log density, summed over the points."""
        factors = self._factors(values)
        return sum(
            float(_rounding_allowance(factor.expression, point, summed=True))
            for factor in factors
            for point in points
        )

    def _check_value(
        self, name: str, expression: Expression, point: Point, ours: np.ndarray
    ) -> None:
        theirs = expression(point).astype(float)
        if np.isnan(theirs).all() and theirs.size:
            return
        if ours.shape != theirs.shape:
            raise AuditFailed(
                f"Our '{name}' has shape {ours.shape}, but PyTensor's has shape {theirs.shape}"
            )
        right = _close(ours, theirs) | np.isnan(theirs)
        if not right.all():
            right |= _close(ours, theirs, _rounding_allowance(expression, point))
        if not right.all():
            # A rewrite can change a last digit, and with it the outcome of a comparison.
            as_written = self._snapshot.deterministic(name, stabilised=False)(point)
            right |= _close(ours, as_written) & np.isfinite(as_written)
        if not right.all():
            raise AuditFailed(
                f"Our '{name}'{_described(point)} is {ours[~right][0]:.10g}, but PyTensor's is "
                f"{theirs[~right][0]:.10g}"
            )


def _points(values: Values, count: int | None = None) -> list[Point]:
    """Split arrays with the points on their first axis into one dictionary for each point."""
    if count is None:
        count = max((len(x) for x in values.values()), default=1)
    return [
        {name: x[0 if len(x) == 1 else index] for name, x in values.items()}
        for index in range(count)
    ]


def _close(ours: np.ndarray, theirs: np.ndarray, rounding: ArrayLike = 0.0) -> np.ndarray:
    return np.isclose(ours, theirs, rtol=VALUE_TOLERANCE, atol=np.add(VALUE_FLOOR, rounding))


def _rounding_allowance(expression: Expression, point: Point, summed: bool = False) -> np.ndarray:
    """How far rounding may move each element of the expression, or their sum."""
    generator = np.random.default_rng(0)
    value = expression(point).astype(float)
    largest = np.zeros(() if summed else value.shape)
    for _ in range(ROUNDING_TRIALS):
        try:
            disturbed = expression.with_rounding_errors(point, generator)
        except Rejected:
            continue
        if disturbed.shape == value.shape:
            with np.errstate(invalid="ignore"):
                change = np.nan_to_num(disturbed - value, nan=0.0, posinf=0.0, neginf=0.0)
            largest = np.maximum(largest, np.abs(change.sum() if summed else change))
    return ROUNDING_MARGIN * largest


def _described(point: Point) -> str:
    """The first few variables of a point, for a message."""
    shown = [
        f"{name} = {np.array2string(np.asarray(value), threshold=6, edgeitems=2)}"
        for name, value in list(point.items())[:4]
    ]
    return " at " + " ".join(", ".join(shown).split()) if shown else ""
