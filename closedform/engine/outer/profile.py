"""Searches the outer unknowns for the highest point, with the inner ones at their own mode.

A search proves nothing about what it did not find. Where it fails, the reason begins "not found",
and only a closed form may call a density unbounded or an unknown not identified.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import override

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits
from closedform.engine.blocks.conditional import Conditional
from closedform.engine.blocks.plan import Plan
from closedform.engine.marginals.modes import FLAT, UNBOUNDED
from closedform.engine.notation import MAX_LISTED
from closedform.engine.outer.ascent import LocalMaximum, ascend, heights
from closedform.engine.outer.axes import to_values
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.partition import NoPossibleValue, Partition
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, align, total
from closedform.graph.labels import listing

TIED = "not identified: several values are equally good"
NO_BOUND = "unbounded: the density grows without limit towards an edge"
_SEEMS_TIED = "not found: the search ended at several values that are equally good"
_RISES_TO_EDGE = "the density keeps rising towards an edge"
_RISES_OUTWARDS = "far more extreme values do as well or better"

# This many peaks are climbed precisely, each from itself and from this many points around it.
_PEAKS, _RESTARTS, _PRECISE = 4, 4, 1e-12
# Log densities this close are equal: after a search, and among listed states.
_SEARCH_SLACK, LISTED_SLACK = 1e-7, 1e-10
# Rounding adds about this share of a log density to either.
_ROUNDING = 1e-13
# Two searches have found the same value if they agree this well, relatively or absolutely.
# Without a search, values differ only by rounding.
_SAME_VALUE, _SAME_LISTED_VALUE = (1e-3, 1e-5), (1e-9, 0.0)
# Within the slack of a smooth peak, this many times the distance loses far less than this height.
_MAGNIFIED, _FALLEN = 100, 0.05
# So many of the best points are compared, which is enough to show a tie.
_COMPARED = 200
# A log or logit coordinate beyond the first is near its end (3e-4), and at the second as good as
# there (1e-14).
_NEAR_END, _AT_END = 8, 32
# A distance this many times longer than another is far beside it.
_FAR = 1e3
# A log density that gains this much so near an end has no finite limit there.
_STILL_RISING = 0.1
# A singularity is looked for at this many of the graph's places, with a scale shrunk by these
# factors: far below any other width in the model, yet above the rounding of a location.
_SINGULAR_PLACES, _SHRINKING = 64, np.array([1e-7, 1e-9, 1e-11])
# With more scalars than this beside discrete unknowns, each choice of states tends to have its own
# peak, so a search that has not ended after so many numbers is given up.
_MANY_SCALARS, _HOPEFUL_WORK = 8, 1e9


@dataclass
class Optimum:
    """The highest point of a density.

    Attributes
    ----------
    values : dict
        Each unknown's value, as one point.
    reasons : dict
        For each unknown whose value is not an estimate, why.
    greatest : dict
        For each count whose list of values was cut off, its greatest value among the best.
    """

    values: NamedValues = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    greatest: NamedValues = field(default_factory=dict)


class Profile(Integrand):
    """The posterior density or the likelihood at each outer point, maximised over all the rest.

    With `likelihood`, the priors of the `restricting` unknowns only say which values are allowed,
    and the others are ignored. The `ignored` unknowns are in the search, but need no estimate.
    """

    maximised = True

    def __init__(
        self, plan: Plan, likelihood: bool, restricting: set[str], ignored: set[str]
    ) -> None:
        super().__init__(plan)
        self.likelihood, self.restricting, self.ignored = likelihood, restricting, ignored

    @cached_property
    def cost(self) -> int:
        """Roughly how many numbers one outer point takes, for the mode and then its density."""
        solving = Conditional(self.plan, self.two_points(), flat=self.likelihood).cost
        return 2 * solving + 8 * sum(site.size for site in self.plan.sites)

    def _inner_mode(self, points: NamedValues) -> tuple[NamedValues, NamedValues]:
        """Give the inner unknowns' best values at these outer points, and their obstacles."""
        conditional = Conditional(self.plan, points, flat=self.likelihood, weighed=False)
        values, obstacles = conditional.mode()
        for site in self.plan.inner if self.likelihood else ():
            # A flat prior forgets a Pareto's least value, above which the likelihood only falls.
            if isinstance(site.bounds[0], Variable) and site.bounds[1] == np.inf:
                least = align(conditional.evaluate(site.bounds[0]), len(site.shape))
                values[site.name] = np.maximum(values[site.name], least)
                obstacles[site.name] = obstacles[site.name] * (obstacles[site.name] != UNBOUNDED)
        return values, obstacles

    @override
    def log_joint(self, points: NamedValues) -> np.ndarray:
        inner = self._inner_mode(points)[0] if self.plan.inner else {}
        evaluate = self.plan.description.evaluator(points | inner)
        result, allowed = np.zeros(1), np.ones(1, dtype=bool)
        for site in self.plan.sites:
            if not (self.likelihood and site.free):
                term = site.total_log_density(evaluate)
                result, allowed = result + term, allowed & (term != -np.inf)
            elif site.name in self.restricting and (site.name in points or site.discrete):
                allowed = allowed & (total(site.log_density(evaluate)) != -np.inf)
        return np.where(evaluate.broken, np.nan, np.where(allowed, result, -np.inf))

    @override
    def over_states(self, table: np.ndarray) -> np.ndarray:
        return np.fmax.reduce(table, axis=1)

    @override
    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        return np.zeros(len(u))

    def optimum(self) -> Optimum:
        """Find the highest point. Raises `NoClosedForm`, with the reason, if the search fails."""
        if not self.plan.outer:
            values, obstacles = self._inner_mode({})
            return Optimum(values, self._obstacles(obstacles))
        x, reported = self._limited_search() if self.axes else (np.zeros((1, 0)),) * 2
        table = np.fmax(self.by_state(x), -np.inf)
        if self._unbounded_in_some_state(x[:1], table[0]):
            return Optimum(reasons={x.name: NO_BOUND for x in self.plan.sites if x.free})
        if table.max() == -np.inf:
            raise NoClosedForm("the density is zero or undefined at every value that was tried")
        slack = (_SEARCH_SLACK if self.axes else LISTED_SLACK) + _ROUNDING * abs(table.max())
        row, state = np.nonzero(table >= table.max() - slack)
        best_states = self.discrete_values(state)
        greatest = {name: best_states[name].max(axis=0) for name in self.states.cut_off}
        best = np.argsort(-table[row, state])[:_COMPARED]
        inner, obstacles = self._inner_mode(self.points(x[row[best]], state[best]))
        values = self.points(reported[row[best]], state[best]) | inner
        if self.plan.summed:
            cut_off = Conditional(self.plan, self.two_points(), flat=self.likelihood).list_ends
            greatest |= {name: inner[name].max(axis=0) for name in cut_off}
        same = _SAME_VALUE if self.axes else _SAME_LISTED_VALUE
        tied = [name for name, own in values.items() if not np.allclose(own, own[:1], *same)]
        if self.axes:
            tied += self._apart(x[row[best[0]]], reported[row[best]], tied)
        reasons = dict.fromkeys(tied, _SEEMS_TIED if self.axes else TIED) | self._obstacles(
            obstacles
        )
        first = {name: own[:1] for name, own in values.items()}
        return Optimum(first, reasons, greatest)

    def _apart(self, top: np.ndarray, ends: np.ndarray, tied: list[str]) -> list[str]:
        """Name the unknowns whose best values are close for their size, but not for their width.

        Climbs to one peak end so near each other that the density has barely fallen at many times
        that distance. Beside a level top, such as that of a median between 102 and 102.1, it has.
        """
        names = np.array([axis.site.name for axis in self.axes])
        steps = np.where(np.isin(names, tied), 0, ends - ends[0])

        def falls(moves: np.ndarray) -> np.ndarray:
            ahead, behind = (self.at_values(top + side * _MAGNIFIED * moves) for side in (-1, 1))
            return np.fmax(ahead, behind) < self.at_values(top[None]) - _FALLEN

        steps = steps[falls(steps)]
        own = (name for name in dict.fromkeys(names.tolist()) if len(steps))
        return [name for name in own if falls(steps * (names == name)).any()]

    def _obstacles(self, obstacles: NamedValues) -> dict[str, str]:
        words = {FLAT: _SEEMS_TIED if self.axes else TIED, UNBOUNDED: NO_BOUND}
        return {name: words[own.max()] for name, own in obstacles.items() if own.any()}

    def _unbounded_in_some_state(self, x: np.ndarray, logs: np.ndarray) -> bool:
        """Tell whether the inner density is unbounded in some state, and so the whole density."""
        states = np.flatnonzero(logs > -np.inf) if self.plan.inner else np.zeros(0, dtype=int)
        for some in self.slices(len(states)):
            points = self.points(x.repeat(len(states[some]), axis=0), states[some])
            if any(np.any(own == UNBOUNDED) for own in self._inner_mode(points)[1].values()):
                return True
        return False

    def _limited_search(self) -> tuple[np.ndarray, np.ndarray]:
        """Search, but give up early where it is hopeless, and blame a group that has no mode."""
        summed = listing((f"'{name}'" for name in sorted(self.plan.summed)), MAX_LISTED)
        refusal = NoClosedForm(
            f"there are too many combinations of {summed} and {self.names} to search"
        )
        hopeless = self.plan.summed and len(self.axes) > _MANY_SCALARS
        try:
            with limits.at_most(_HOPEFUL_WORK if hopeless else np.inf, refusal):
                return self._search()
        except NoPossibleValue:
            inner = self._inner_mode(self.two_points())[0]
            if lacking := [x for x in sorted(self.plan.integrated) if np.isnan(inner[x]).any()]:
                raise NoClosedForm(
                    f"an element of '{lacking[0]}' has no single best value"
                ) from None
            raise

    def _search(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the values where climbs around the best peaks end, which differ on a ridge.

        The second array has them again, moved to an end of an axis where that does as well.
        """
        partition = Partition(self)
        peaks = [(box.integrand, peak) for box in partition.boxes for peak in box.maxima]
        peaks.sort(key=lambda own: -own[1].height)
        rng = np.random.default_rng(0)
        ends = [(box, end) for box, peak in peaks[:_PEAKS] for end in _climb_around(box, peak, rng)]
        ends.sort(key=lambda own: -own[1].height)
        box, best = ends[0]
        for column, axis in enumerate(self.axes):
            if axis.site.name not in self.ignored:
                _require_fall(box, best, column)
        x = np.array([to_values(own.axes, end.location) for own, end in ends])
        self._require_no_singularity(x[0], partition.announced)
        slack = 10 * (_SEARCH_SLACK + _ROUNDING * abs(best.height))
        confirmed = len(ends) > 1 and ends[1][1].height > best.height - slack
        if not confirmed or np.any(self.at_values(partition.announced) > best.height + slack):
            raise NoClosedForm("searches from different starts do not reach the same height")
        return x, np.array([_moved_to_ends(own, end) for own, end in ends])

    def _require_no_singularity(self, best: np.ndarray, announced: np.ndarray) -> None:
        """Refuse a density that grows as a power of a shrinking scale, with a location on a datum.

        A mixture's does, and no slope leads there from its usual peak. The graph announces the
        places where a location meets a datum.
        """
        x = np.vstack([best, announced[:: 1 + len(announced) // _SINGULAR_PLACES]])
        for column, axis in enumerate(self.axes):
            if axis.low == 0:
                is_scale = np.arange(len(best)) == column
                logs = [self.at_values(np.where(is_scale, size * best, x)) for size in _SHRINKING]
                first, second = np.diff(logs, axis=0)
                if np.any((second > _STILL_RISING) & (np.abs(second - first) < second / 10)):
                    raise NoClosedForm(
                        f"the density keeps rising as '{axis.site.name}' goes to zero"
                    )


def _climb_around(
    box: Integrand, peak: LocalMaximum, rng: np.random.Generator
) -> list[LocalMaximum]:
    widths = np.minimum(peak.sds, 1 + np.abs(peak.location))
    shifts = np.vstack([0 * widths, rng.normal(0, 0.5, (_RESTARTS, len(widths))) * widths])
    return ascend(
        box, peak.location + shifts, np.tile(widths, (len(shifts), 1)), _PRECISE, merge=False
    )


def _along(box: Integrand, peak: LocalMaximum, column: int, u: list[float]) -> np.ndarray:
    """Give the heights with one coordinate of the peak replaced by each of these."""
    points = np.tile(peak.location, (len(u), 1))
    points[:, column] = u
    return heights(box, points)


def _require_fall(box: Integrand, best: LocalMaximum, column: int) -> None:
    """Refuse unless the density falls away, or levels off at an end, both ways along an axis."""
    axis, half = box.axes[column], _AT_END / 2
    for side in (-1, 1):
        here, end = side * best.location[column], axis.high if side > 0 else axis.low
        unit = 1 if axis.ends else _FAR * (1 + abs(here))
        ahead = max(here, 0) + unit * np.array([half, 2 * half])
        next_door = here + min(best.conditional_sds[column], (1 + abs(here)) / _FAR) / _FAR
        places = side * np.array([*ahead, here - half / 2, next_door])
        near, far, behind, beside = _along(box, best, column, places.tolist())
        if np.isinf(end):
            # Where the arithmetic gave out ahead, the density was level or rising on the way there.
            ran_out = axis.ends and here > half and near == -np.inf
            if max(near, far) > best.height - _SEARCH_SLACK or (ran_out and beside == -np.inf):
                # Each ordered value but the first has the log of its gap as its coordinate.
                is_gap = axis.site.restricted and axis.element % axis.site.shape[-1]
                tie = f"the ordered values of '{axis.site.name}' do best where two are equal"
                raise NoClosedForm(tie if is_gap and side < 0 else _RISES_OUTWARDS)
        else:
            # A finite limit is all but reached this near an end. A power of the distance goes on.
            ran_out = here > half and near == -np.inf and best.height > behind + _STILL_RISING
            if ran_out or (np.isfinite(near) and far > near + _STILL_RISING):
                raise NoClosedForm(_RISES_TO_EDGE)
        if beside == -np.inf and here < _NEAR_END and len(box.axes) > 1:
            raise NoClosedForm("the best values lie on an edge that moves with several unknowns")


def _moved_to_ends(box: Integrand, peak: LocalMaximum) -> np.ndarray:
    """Give a peak's values, moving each to an end that it is near and does as well towards."""
    u = peak.location.copy()
    for column, axis in enumerate(box.axes):
        side = np.sign(u[column])
        end = axis.high if side > 0 else axis.low
        if np.isfinite(end) and abs(u[column]) > _NEAR_END:
            # A sixteenth of the distance, unless floating point cannot tell that from the end.
            (nearer,) = _along(box, peak, column, [u[column] + side * np.log(16)])
            if nearer > peak.height - 10 * _ROUNDING * (1 + abs(peak.height)) or nearer == -np.inf:
                u[column] = side * np.inf
    return to_values(box.axes, u)
