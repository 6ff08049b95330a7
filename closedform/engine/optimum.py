"""The highest point of the posterior or of the likelihood, on the variables' own scale.

The inner variables sit at their closed-form mode, so only the outer ones are searched. A number is
given only where it is the one highest point.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from closedform.engine import planner
from closedform.engine.blocks.base import Unidentified
from closedform.engine.blocks.conditional import Conditional
from closedform.engine.blocks.plan import Plan
from closedform.engine.discrete.elimination import Elimination, log_max
from closedform.engine.discrete.network import Network
from closedform.engine.marginals.modes import FLAT, UNBOUNDED
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.quadrature import search, within_walls
from closedform.engine.outer.search import Peak, climb, heights
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, total
from closedform.graph.description import Description, Site

MAX_SCALARS = 24

TIED = "not identified: several values are equally good"
NO_BOUND = "unbounded: the density grows without limit towards an edge"
AT_INFINITY = "unbounded: every finite value is beaten by a more extreme one"
_OBSTACLES = {FLAT: TIED, UNBOUNDED: NO_BOUND}


@dataclass
class Optimum:
    values: NamedValues = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)


def optimum(description: Description, sites: list[Site], *, likelihood: bool) -> Optimum:
    """Of one part. With `likelihood`, priors only say which values an unknown can take."""
    free = [site for site in sites if site.free]
    try:
        if all(site.discrete for site in free):
            return _of_network(Network(description, sites), likelihood)
        unseen: list[str] = []
        if likelihood:
            seen = {name for site in sites if not site.free for name in site.parents}
            unseen = [site.name for site in free if site.name not in seen]
            sites = [_without_prior(site, description) for site in sites if site.name not in unseen]
        found = Optimum(
            reasons=dict.fromkeys(unseen, "not identified: the likelihood does not involve it")
        )
        for part in planner.split(sites):
            if any(site.free for site in part):
                own = planner.planned(
                    description, part, lambda x: _Profile(x, likelihood).top(), MAX_SCALARS
                )
                found.values |= own.values
                found.reasons |= own.reasons
        return found
    except NoClosedForm as refusal:
        why = TIED if isinstance(refusal, Unidentified) else f"not found: {refusal.reason}"
        return Optimum(reasons={site.name: why for site in free})


def _without_prior(site: Site, description: Description) -> Site:
    """Cut an unknown loose from its parents. Only its kind and its range are used after this."""
    if not site.free or not site.parents:
        return site
    stand_ins = [pt.constant(np.ones(description.shape(x))) for x in site.parameters]
    return replace(site, parameters=stand_ins, parents=frozenset())


def _of_network(network: Network, likelihood: bool) -> Optimum:
    sites = [site for site in network.sites if not (likelihood and site.free)]
    best: Elimination = network.eliminate(sites, log_max)
    # Walking back, list every state that still reaches the top: a variable with two has a tie.
    reaches: dict[int, np.ndarray] = {}
    slack = 1e-10 + 1e-14 * abs(float(best.rest))
    for turn, bucket in reversed(list(enumerate(best.buckets))):
        reaches[turn] = (bucket.table >= bucket.message - slack) & (bucket.table > -np.inf)
        if others := bucket.scope[1:]:
            source = best.rank[others[0]]
            axes = tuple(i for i, x in enumerate(best.buckets[source].scope) if x not in others)
            reaches[turn] &= reaches[source].any(axis=axes)
    options = {
        x.scope[0]: reaches[i].reshape(len(x.table), -1).any(axis=1)
        for i, x in enumerate(best.buckets)
    }
    state = np.array([[options[variable].argmax() for variable in range(len(options))]], dtype=int)
    found = Optimum(network.states.values(state))
    for name in network.unknowns:
        if any(options[variable].sum() > 1 for variable in network.states.ids(name)):
            found.reasons[name] = TIED
    return found


class _Profile(Integrand):
    """The objective at each outer point, with the inner variables at their best."""

    def __init__(self, plan: Plan, likelihood: bool) -> None:
        super().__init__(plan)
        self.likelihood = likelihood

    @cached_property
    def cost(self) -> int:
        return 2 * self.measure(flat=self.likelihood) + 8 * sum(x.size for x in self.plan.sites)

    def complete(self, points: NamedValues) -> tuple[NamedValues, NamedValues, np.ndarray]:
        inner, obstacles = Conditional(self.plan, points, flat=self.likelihood).mode()
        evaluate = self.plan.description.evaluator(points | inner)
        terms = [
            total(x.log_density(evaluate))
            for x in self.plan.sites
            if not (self.likelihood and x.free)
        ]
        score = np.where(evaluate.broken, np.nan, sum(terms))
        return points | inner, obstacles, score

    def score(self, points: NamedValues) -> np.ndarray:
        return self.complete(points)[2] if self.plan.outer else np.zeros(1)

    def __call__(self, u: np.ndarray) -> np.ndarray:
        table = self.log_weights(u, jacobian=False)
        return np.fmax.reduce(table, axis=1)

    def top(self) -> Optimum:
        places = self._climbed() if self.axes else np.zeros((1, 0))
        if isinstance(places, str):
            return Optimum(reasons={site.name: places for site in self.plan.sites if site.free})
        table = np.nan_to_num(self.log_weights(places, jacobian=False), nan=-np.inf, neginf=-np.inf)
        slack = 1e-7 if self.axes else 1e-10
        node, state = np.nonzero(table >= table.max() - slack - 1e-13 * abs(table.max()))
        order = np.argsort(-table[node, state])[:200]
        values, obstacles, _ = self.complete(
            self.points(self._snapped(places[node[order]]), state[order])
        )
        found = Optimum({name: x[:1] for name, x in values.items()})
        for name, x in values.items():
            if not np.allclose(
                x, x[:1], rtol=1e-3 if self.axes else 1e-9, atol=1e-5 if self.axes else 0
            ):
                found.reasons[name] = TIED
        found.reasons |= {name: _OBSTACLES[x.max()] for name, x in obstacles.items() if x.any()}
        for axis in self.axes:
            if not np.isfinite(values[axis.site.name]).all():
                found.reasons[axis.site.name] = AT_INFINITY
        unbounded = self._unbounded_somewhere(places[:1], table[:1])
        if unbounded or not np.isfinite(table.max()):
            found.reasons = dict.fromkeys(values, NO_BOUND)
        return found

    def _unbounded_somewhere(self, place: np.ndarray, table: np.ndarray) -> bool:
        """One possible discrete state with an unbounded inner density is enough."""
        states = np.flatnonzero(table[0] > -np.inf)
        for some in self.slices(len(states)):
            points = self.points(place.repeat(len(states[some]), axis=0), states[some])
            obstacles = Conditional(self.plan, points, flat=self.likelihood).mode()[1]
            if any(np.any(x == UNBOUNDED) for x in obstacles.values()):
                return True
        return False

    def _climbed(self) -> np.ndarray | str:
        """The ends of climbs from around the best peaks: on a ridge they differ."""
        peaks = sorted(within_walls(self, *search(self)), key=lambda peak: -peak.height)[:4]
        rng = np.random.default_rng(0)
        ends: list[Peak] = []
        for peak in peaks:
            width = np.minimum(np.linalg.norm(peak.frame, axis=1), 1 + np.abs(peak.place))
            shaken = peak.place + np.vstack(
                [0 * width, rng.normal(0, 0.5, (4, len(width))) * width]
            )
            values = heights(self, shaken)
            usable = np.isfinite(values)
            widths = np.tile(width, (usable.sum(), 1))
            ends += climb(
                self, shaken[usable], values[usable], widths, tolerance=1e-12, merge=False
            )
        best = max(ends, key=lambda peak: peak.height)
        for column, axis in enumerate(self.axes):
            for side in (-1, 1):
                here = side * best.place[column]
                steps = np.array([16, 32]) * (1 if axis.ends else 1e3 * (1 + abs(here)))
                probes = np.tile(best.place, (3, 1))
                probes[:, column] = side * np.append(max(here, 0) + steps, here - 16)
                near, far, behind = heights(self, probes)
                # A climb that ran to the limit of floating point was still rising on the way.
                ran_out = here > 32 and near == -np.inf and best.height > behind + 0.5
                if axis.ends and (ran_out or (np.isfinite(near) and far > near + 0.5)):
                    return NO_BOUND
                if not axis.ends and far > best.height - 1e-7:
                    return AT_INFINITY
        return np.array([peak.place for peak in ends])

    def _snapped(self, places: np.ndarray) -> np.ndarray:
        """Move to an end of its range an axis that does as well there as anywhere."""
        places = places.copy()
        for column, axis in enumerate(self.axes):
            for side in (-1, 1) if axis.ends else ():
                probes = np.tile(places[0], (2, 1))
                probes[1, column] = side * 32
                here, there = heights(self, probes)
                if there > here - 1e-9 and side * places[0, column] > 8:
                    places[side * places[:, column] > 8, column] = side * np.inf
        return places
