"""The outer rule for up to forty continuous scalars: importance sampling on Sobol points.

The points are doubled until the error is small. If that calls for very many, the proposal is mended
and the points are drawn anew. So it is if scouts find mass that the points do not reach.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Self, override

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.smoothed import Smoothed
from closedform.engine.notation import MAX_LISTED
from closedform.engine.outer import tails
from closedform.engine.outer.axes import element_ranges, to_coordinates
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.rule import OuterRule
from closedform.engine.outer.sobol.coordinates import Coordinates, hierarchical
from closedform.engine.outer.sobol.fitting import first_proposal, mended, mending_cost, most_peaks
from closedform.engine.outer.sobol.peaks import find_peaks
from closedform.engine.outer.sobol.sample import HEAVY, SCRAMBLINGS, TOLERANCE, Sample, is_heavy
from closedform.engine.outer.sobol.scouts import unreached
from closedform.engine.outer.sobol.spread import Spread
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Site
from closedform.graph.labels import listing

# Any seed would do. Fixing one makes the answer the same every time.
_SEED = 0
# No smaller error is claimed, since later marginals are only brought within the tolerance.
_LEAST_ERROR = 1e-3
# Errors fall as a power of the number of points: usually as the first, and at best as the second.
_USUAL_RATE, _BEST_RATE = 0.6, 0.75
# No answer rests on fewer points than the first number, which could miss a tail altogether.
_FEWEST_POINTS, _MAX_POINTS = 2**13, 2**21
# The search for peaks, the fit and a small sample take about as much work as this many points.
_USUAL_POINTS = 28_000
# The proposal is mended if the error calls for more points than this.
_MANY_POINTS = 2**17
# Mending may not help, so it must leave room for a large sample within this share of the work.
_LARGE_SAMPLE, _SHARE_WITH_MENDING = 2**16, 0.35
# For a sample whose error is small already, it must keep all the work within so many numbers.
_QUICK_MENDING = 1e9
# The marginal of an inner unknown is first tried on as many points as take so many numbers.
_QUICK_NUMBERS = 1e8
# A proposal fits well if the weighted points are worth this share of as many independent draws.
_GOOD_FIT = 0.7
# It is mended at most so often, and to at most so many flows.
_MAX_MENDINGS, _MAX_FLOWS = 6, 48
# Points are added for a function of the unknowns only if its error is within so many tolerances.
_HOPEFUL = 2.5
# A CDF's error may be this many times that of a mean, measured in sds.
_CDF_ALLOWANCE = 2
# The probability of each discrete state is checked for convergence, up to this many states.
_STATES_CHECKED = 64
# The sd of an all but certain state rests on a tiny probability, so its error is taken as a share
# of at least a fair coin's sd.
_LEAST_DISCRETE_SD = 0.5


class SobolSampling(OuterRule):
    """Weights scrambled Sobol points from a proposal that is fitted to the posterior."""

    max_scalars, max_entries = limits.SCALARS, 2**22

    def __init__(self, integrand: Integrand) -> None:
        super().__init__(integrand)
        self.methods = ["Sobol importance sampling"]
        self.methods += ["enumeration"] if integrand.states.sites else []
        integrand.require_work(2)
        if _USUAL_POINTS * integrand.cost * integrand.state_count > limits.SOBOL_WORK:
            raise self._too_slow(self._size)
        self.draw_cost = 2 * integrand.cost * integrand.state_count
        rng = np.random.default_rng(_SEED)
        plain = Coordinates(integrand, hierarchical(integrand))
        peaks, announced = find_peaks(plain, most_peaks(plain), rng)
        tails.require_decay(plain, top := peaks[0])
        proposal = first_proposal(plain, peaks, rng)
        self.coordinates, self._peaks = proposal.coordinates, len(peaks)
        # The numbers computed for anything but the present sample.
        self._spent = float(integrand.work.spent)
        self.sample = Sample(proposal, rng)
        self._converge(self.coordinates.from_plain(announced), rng)
        self._take_over()
        self.log_evidence = self.sample.log_evidence
        place = to_coordinates(integrand.axes, plain.values(top.location[None])[0])
        self._has_moments = tails.finite_moments(integrand, replace(top, location=place[0]))
        # Later marginals may add points, which must not change the answers for the unknowns.
        self._converged = copy.copy(self.sample)

    @classmethod
    @override
    def takes(cls, integrand: Integrand) -> bool:
        return 0 < len(integrand.axes) <= cls.max_scalars

    def _take_over(self) -> None:
        self.nodes, self.weights = self.sample.x, self.sample.table

    @override
    def coarsened(self) -> Self:
        coarse = copy.copy(self)
        coarse.sample = self._converged.first(_QUICK_NUMBERS / self.sample.proposal.cost)
        coarse._take_over()
        return coarse

    def _converge(self, witnesses: np.ndarray, rng: np.random.Generator) -> None:
        """Add points or mend the proposal until the error is small, and set `error`.

        The `witnesses` are places that count towards the error as if they had been drawn. The worst
        points of each discarded sample join them, so a new one cannot pass by missing those.
        """
        mendings = 0
        while True:
            sample, proposal = self.sample, self.sample.proposal
            room = _SHARE_WITH_MENDING * limits.SOBOL_WORK - _LARGE_SAMPLE * proposal.cost
            if sample.count < _FEWEST_POINTS and room > 0:
                sample.double()
                continue
            spread = Spread(sample)
            suspects = np.concatenate([witnesses, sample.u[spread.worst]])
            lost = spread.terms_at(witnesses).max(initial=0)
            error = max(*self._errors(spread), lost)
            scouted, found = error <= TOLERANCE and sample.count >= _FEWEST_POINTS, suspects[:0]
            if scouted:
                lacking, found = unreached(spread, rng)
                error = max(error, lacking)
            needed = sample.count * max(error / TOLERANCE, 1) ** (1 / _USUAL_RATE)
            needed = min(needed, limits.SOBOL_WORK / proposal.cost)
            cost = sample.count * proposal.cost + mending_cost(proposal, needed)
            # A closer fit is worth one try. After that, only a neglected region can be mended.
            blamed = len(found) > 0 or spread.is_lopsided or error in (lost, HEAVY)
            if len(found):
                # Scouts can understate what they find, so it is mended anyway if that is quick.
                wanted = error > TOLERANCE or self._spent + cost < _QUICK_MENDING
            else:
                wanted = not scouted and needed > _MANY_POINTS and (blamed or not mendings)
            mendable = mendings < _MAX_MENDINGS and len(proposal.flows) < _MAX_FLOWS
            if wanted and mendable and self._spent + cost < room:
                witnesses, mendings, self._spent = suspects, mendings + 1, self._spent + cost
                places = spread.places(np.concatenate([suspects, found])) if blamed else []
                self.sample = Sample(mended(proposal, places, spread.tilted, needed, rng), rng)
            elif scouted and error <= TOLERANCE:
                self.error = max(error, _LEAST_ERROR)
                return
            else:
                self._double(error)

    def _errors(self, spread: Spread) -> Iterator[float]:
        """Give the errors in the evidence, and in each outer unknown's mean, sd and CDF."""
        sample = self.sample
        yield sample.error(sample.weights)
        if 1 < self.integrand.state_count <= _STATES_CHECKED:
            yield from map(sample.average_error, sample.table.T)
        yield from map(self._marginal_error, spread.scores)
        for values in self.integrand.discrete_values(np.arange(sample.table.shape[1])).values():
            yield from map(self._discrete_error, values.reshape(len(values), -1).T)

    def _discrete_error(self, values: np.ndarray) -> float:
        """Give the larger error in the mean and the sd of what has these values in the states."""
        table, chances = self.sample.table, self.sample.table.sum(axis=0)
        away = values - chances @ values
        if not (sd := np.sqrt(chances @ away**2)):
            return 0.0
        functions = away / sd, away**2 / (2 * sd * max(sd, _LEAST_DISCRETE_SD))
        return max(self.sample.average_error(table @ x) for x in functions)

    def _marginal_error(self, z: np.ndarray) -> float:
        """Give the largest error in the mean, the sd and the CDF of a scalar, given in sds."""
        # An error in the variance counts half in the sd.
        functions = z, z**2 / 2, (z < 0) / _CDF_ALLOWANCE
        return max(self.sample.average_error(self.sample.weights * x) for x in functions)

    def _double(self, error: float) -> None:
        """Double the points, or refuse if the error shows that no affordable number will do."""
        sample = self.sample
        growth = max(2, (error / TOLERANCE) ** (1 / _BEST_RATE))
        columns = self.integrand.state_count + 2 * len(self.integrand.axes)
        held = min(_MAX_POINTS, limits.TABLE_ENTRIES / columns)
        affordable = (limits.SOBOL_WORK - self._spent) / sample.proposal.cost
        if sample.count * growth > min(held, affordable):
            fits = 1 / np.sum(sample.weights**2) > _GOOD_FIT * sample.count
            raise self._too_slow(self._size if fits and affordable < held else self._shape)
        self.integrand.work.spent = 0
        sample.double()

    def _too_slow(self, cause: str) -> NoClosedForm:
        names = self.integrand.names
        return NoClosedForm(f"integrating over {names} to 0.005 sd would take too long: {cause}")

    @property
    def _size(self) -> str:
        """Say what makes each point dear."""
        plan = self.integrand.plan
        data = sum(site.size for site in plan.sites if not site.free)
        others = [f"'{x.name}'" for x in plan.sites if x in plan.inner or (x.free and x.discrete)]
        cause = f"each of the many values to be tried takes a pass over {data:,} observations"
        return cause + (f", and over all values of {listing(others, MAX_LISTED)}" if others else "")

    @property
    def _shape(self) -> str:
        """Say what makes the weights uneven."""
        peaks = f"{self._peaks} peaks, with " if self._peaks > 1 else ""
        return f"the posterior has {peaks}a heavy tail, a funnel or a curved ridge"

    @property
    def _is_coarse(self) -> bool:
        return self.sample.count < self._converged.count

    @override
    def converges(self, terms: np.ndarray) -> np.ndarray:
        # On part of the points a tail is not judged: a heavy one makes `refine_for` take them all.
        heavy = (
            not self._is_coarse and np.abs(x).max() > TOLERANCE and is_heavy(x) for x in terms.T
        )
        return ~np.fromiter(heavy, bool)

    @override
    def refine_for(self, terms: np.ndarray) -> bool:
        error = max(map(self.sample.average_error, terms.T), default=0)
        if error <= (self.error if self._is_coarse else TOLERANCE):
            return False
        if self._is_coarse:
            needed = self.sample.count * (error / self.error) ** (1 / _USUAL_RATE)
            self.sample = self._converged.first(needed)
        else:
            self._double(error)
        self._take_over()
        return True

    @override
    def excludes(self, values: NamedValues) -> np.ndarray:
        excluded = super().excludes(values)
        for site in self.integrand.plan.outer:
            if site.transform and site.restricted:
                free = site.transform.forward(values[site.name])
                excluded = excluded | np.isnan(free).any(axis=1)
        return excluded

    @override
    def marginal(self, site: Site) -> Marginal:
        sample = self._converged
        values = flatten(self.coordinates.named(sample.x)[site.name], site.shape)
        ranges = element_ranges(site, self.integrand.plan.description)
        marginal = Smoothed(
            values, sample.weights, sample.scrambling, site.shape, ranges, self.error
        )
        own = self._has_moments[:, self.coordinates.columns(site)]
        if site.transform is None and not own.all():
            marginal.exists = own
        return marginal

    @override
    def function(self, expression: Variable) -> Marginal:
        description = self.integrand.plan.description
        if description.is_discrete(expression) or not self._has_moments.all():
            return super().function(expression)
        while True:
            sample, values = self.sample, self._at_nodes(expression)
            ranges = np.tile([-np.inf, np.inf], (values.shape[1], 1))
            shape = description.shape(expression)
            found = Smoothed(values, sample.weights, sample.scrambling, shape, ranges, self.error)
            mean, variance = found.moments
            if not np.isfinite(variance).all() or found.has_atoms:
                return super().function(expression)
            scores = ((values - mean) / np.sqrt(variance)).T[variance > 0]
            error = max(map(self._marginal_error, scores), default=0)
            if error <= TOLERANCE:
                found.error = max(error, self.error)
                return found
            if error > _HOPEFUL * TOLERANCE:
                return super().function(expression)
            self._double(error)
            self._take_over()

    def _at_nodes(self, expression: Variable) -> np.ndarray:
        """Evaluate an expression: a row for each node, and a column for each element."""
        integrand, description = self.integrand, self.integrand.plan.description
        shape = description.shape(expression)
        limits.require(len(self.nodes) * math.prod(shape), self.max_entries, "this has {} values")
        stabilised, chunks = description.stabiliser.expression(expression), []
        for some in integrand.slices(len(self.nodes), math.prod(shape)):
            evaluate = description.evaluator(self.coordinates.named(self.nodes[some]))
            own = flatten(stabilised(evaluate), shape)
            own = np.where(evaluate.broken[:, None], np.nan, own)
            chunks.append(np.broadcast_to(own, (some.stop - some.start, own.shape[1])))
        return np.concatenate(chunks)

    @override
    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self.sample.draw(count, rng)

    @override
    def describe(self) -> list[str]:
        names = self.integrand.names.replace("'", "")
        shape = "its peak" if self._peaks == 1 else f"its {self._peaks} peaks"
        return [
            f"No formula integrates over {names}. A simpler distribution is fitted to {shape}, and "
            f"{self.sample.count:,} evenly spread (Sobol) points from it are each weighted by "
            "prior times likelihood over that distribution's density.",
            f"The points form {SCRAMBLINGS} independent sets, whose answers show an error of about "
            f"{self.error:.0e}.",
            *self.integrand.describe_states(),
        ]
