"""A part with continuous unknowns: the inner posteriors, weighted over an outer rule's points."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self, override

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits
from closedform.engine.blocks.conditional import Conditional
from closedform.engine.blocks.plan import Plan
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.mixture import Mixture
from closedform.engine.marginals.prediction import categorical
from closedform.engine.marginals.table import Tabulated
from closedform.engine.outer.averages import averaged_list, averaged_tables
from closedform.engine.outer.axes import element_ranges
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.reach import inner_list_ends
from closedform.engine.outer.refinement import refine_for_mixture, refine_for_terms
from closedform.engine.outer.registry import integrate
from closedform.engine.outer.tabulation import Tabulation
from closedform.engine.solution import Solution
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Site
from closedform.graph.law import WeightedLaws

# The inner posteriors are kept between questions if they hold fewer numbers than this.
_NUMBERS_KEPT = 32 * limits.CHUNK
# A rule may add nodes this many times for the sake of one marginal.
_REFINEMENTS = 8
# Probes come from the outer points above this weight, which is raised to a power that evens it out.
_LEAST_PROBED_WEIGHT, _PROBE_POWER = 1e-12, 0.05
# A numerical block is checked, and its marginals' knots are placed, at this many outer points.
_TYPICAL_POINTS = 16
# Light outer points get few inner nodes, but can carry a variance. Then all count as this heavy.
_RAISED_WEIGHT = 1e-2
# The step in the likelihood's power for a central difference; its error goes as the square.
_POWER_STEP = 1e-4


class Weighted(Solution):
    """Solves a part as a mixture of its inner posteriors, one for each outer point.

    Attributes
    ----------
    rule : OuterRule
        What gave the outer points.
    node, state, weights : ndarray
        For each outer point: the rule's node, the joint discrete state, and the probability.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.description, plan.sites)
        self.plan, self.integrand = plan, Integrand(plan)
        inner_ends = inner_list_ends(self.integrand)
        self.rule = integrate(self.integrand)
        self.method = " + ".join([*self.rule.methods, *plan.methods])
        self.draw_cost = self.rule.draw_cost
        self._list_points()
        self.check_cut_off(self.integrand.states.list_ends | inner_ends)

    def _list_points(self) -> None:
        """Take over the rule's points that have any weight."""
        rule = self.rule
        self.node, self.state = np.nonzero(rule.weights)
        self.weights = rule.weights[self.node, self.state] / rule.weights.sum()
        self.log_evidence, self.error = rule.log_evidence, rule.error
        if self.plan.integrated:
            self.error += self._typical().measure_error()
        self._kept: list[tuple[np.ndarray, Conditional]] = []

    @cached_property
    def _coarse(self) -> Self:
        """The same on fewer points. An inner marginal varies little over them, so needs fewer."""
        if (rule := self.rule.coarsened()) is self.rule:
            return self
        coarse = copy.copy(self)
        coarse.rule = rule
        coarse._list_points()
        return coarse

    def _typical(self) -> Conditional:
        """Solve the inner unknowns at a few outer points, from the bulk and from the tails."""
        order = np.argsort(self.weights)
        running = np.sqrt(self.weights[order]).cumsum()
        chosen = np.searchsorted(running, running[-1] * np.linspace(0.02, 1, _TYPICAL_POINTS))
        return self.integrand.conditional(self._points(order[np.unique(chosen)]))

    def _points(self, some: Any) -> NamedValues:
        return self.integrand.points(self.rule.nodes[self.node[some]], self.state[some])

    def conditionals(self, extra_cost: int = 0) -> Iterator[tuple[np.ndarray, Conditional]]:
        """Give the outer points' weights and inner posteriors, some points at a time.

        `extra_cost` is how many more numbers the caller will compute for each point.
        """
        work = len(self.weights) * (self.integrand.cost + extra_cost)
        limits.require(work, limits.WORK, "this marginal takes {} steps")
        if work >= _NUMBERS_KEPT:
            return self._solve_inner(extra_cost)
        self._kept = self._kept or list(self._solve_inner(0))
        return iter(self._kept)

    def _solve_inner(self, extra_cost: int) -> Iterator[tuple[np.ndarray, Conditional]]:
        for some in self.integrand.slices(len(self.weights), extra_cost):
            yield self.weights[some], self.integrand.conditional(self._points(some))

    def _cost_of(self, expressions: list[Variable]) -> int:
        """Measure how many more numbers each outer point takes to evaluate these."""
        if len(self.weights) == 1:
            return 0
        conditional = Conditional(self.plan, self._points([0, -1]))
        for expression in expressions:
            conditional.evaluate(expression)
        return max(conditional.cost - self.integrand.cost, 0)

    def _mixture(
        self,
        laws: Callable[[Conditional], WeightedLaws],
        shape: tuple[int, ...],
        extra_cost: int = 0,
    ) -> Mixture:
        """Average the laws at each outer point, with more points if the result needs them."""
        self.integrand.work.spent = 0
        for _ in range(_REFINEMENTS):
            chunks = ((w, laws(conditional)) for w, conditional in self.conditionals(extra_cost))
            mixture = Mixture.collect(chunks, shape)
            if mixture.rows == 1:
                return mixture
            mixture.error = self.error
            if len(self.rule.nodes) == 1 or not refine_for_mixture(self.rule, self.node, mixture):
                return mixture
            self._list_points()
        raise NoClosedForm(f"the sum over {self.integrand.names} does not settle for this marginal")

    def _tabulated(self, expression: Variable, ends: np.ndarray) -> Marginal:
        """Add an expression's marginal up from a numerical block's nodes at each outer point."""
        self.integrand.work.spent = 0
        typical = self._typical()
        pilot = typical.nodes(expression, np.full(typical.count, 1 / typical.count))
        least = 0.0
        for _ in range(_REFINEMENTS):
            table = Tabulation(pilot, ends)
            needed = 4 * len(self.rule.nodes) * len(ends)
            limits.require(needed, limits.TABLE_ENTRIES, "this marginal needs {} numbers")
            means = []
            for some in self.integrand.slices(len(self.weights)):
                conditional = Conditional(self.plan, self._points(some), weighed=False)
                nodes = conditional.nodes(expression, np.maximum(self.weights[some], least))
                means.append(table.add(self.weights[some], nodes))
            terms = np.zeros((4, len(self.rule.nodes), len(ends)))
            weighted = np.concatenate(means, axis=1) * self.weights[:, None]
            np.add.at(terms.swapaxes(0, 1), self.node, weighted.swapaxes(0, 1))
            unit = terms[0].sum(axis=0)
            units = np.array([unit, unit, 2 * table.moments[1], np.ones_like(unit)])
            exist, refined = refine_for_terms(self.rule, terms / units[:, None])
            if refined:
                self._list_points()
            elif not least and table.is_too_coarse(exist):
                least = _RAISED_WEIGHT
            else:
                return table.marginal(self.description.shape(expression), exist, self.error)
        raise NoClosedForm(f"the sum over {self.integrand.names} does not settle for this marginal")

    @override
    def marginal(self, name: str) -> Marginal:
        site = self.unknowns[name]
        if site.discrete and self.plan.solves(name):
            return self._with_error(Tabulated(*self._tables[name], site.shape))
        if name in self.plan.integrated:
            assert site.variable is not None
            return self._coarse._tabulated(site.variable, element_ranges(site, self.description))
        if self.plan.solves(name):
            marginal = self._coarse._mixture(lambda x: x.marginal(site), site.shape)
            return self.plan.specialise(site, marginal)
        if not site.discrete:
            return self.rule.marginal(site)
        values = flatten(self._state_values[name], site.shape)
        return self._with_error(Tabulated(values, self._state_weights[:, None], site.shape))

    def _with_error(self, marginal: Marginal) -> Marginal:
        marginal.error = self.error
        return marginal

    @cached_property
    def _tables(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The values of each discrete inner variable with their probabilities, in one pass."""
        self.integrand.work.spent = 0
        for _ in range(_REFINEMENTS):
            tables, terms = averaged_tables(self.conditionals(), self.node, len(self.rule.nodes))
            if len(self.rule.nodes) == 1 or not self.rule.refine_for(terms):
                return tables
            self._list_points()
        raise NoClosedForm(f"the sum over {self.integrand.names} does not settle for this marginal")

    @cached_property
    def _state_weights(self) -> np.ndarray:
        return np.bincount(self.state, self.weights, self.integrand.state_count)

    @cached_property
    def _state_values(self) -> NamedValues:
        return self.integrand.discrete_values(np.arange(self.integrand.state_count))

    @override
    def weighted_values(self, names: frozenset[str]) -> tuple[np.ndarray, NamedValues]:
        if any(map(self.plan.solves, names)):
            evaluate, chances = averaged_list(self.conditionals(), names)
            return chances[chances > 0], {x: evaluate.values[x][chances > 0] for x in names}
        possible = self._state_weights > 0
        return self._state_weights[possible], {x: self._state_values[x][possible] for x in names}

    @override
    def function(self, expression: Variable) -> Marginal:
        names, shape = self.description.parents([expression]), self.description.shape(expression)
        if names.isdisjoint(self.plan.summed) and all(self.unknowns[x].discrete for x in names):
            weights, values = self.weighted_values(names)
            entries = len(weights) * int(np.prod(shape))
            limits.require(entries, limits.TABLE_ENTRIES, "this has {} values")
            chunk = weights, self.description.evaluator(values)
            return self._with_error(Tabulated.of_expression(expression, [chunk], shape))
        if names <= self.plan.summed:
            evaluate, chances = averaged_list(self.conditionals(), expression)
            return self._with_error(
                Tabulated.of_expression(expression, [(chances, evaluate)], shape)
            )
        if names & self.plan.integrated and not self.description.is_discrete(expression):
            self._require_no_step([expression])
            ends = np.tile([-np.inf, np.inf], (math.prod(shape), 1))
            return self._coarse._tabulated(expression, ends)
        if names <= {axis.site.name for axis in self.integrand.axes}:
            nodes = self.rule.nodes
            try:
                return self.rule.function(expression)
            finally:
                if self.rule.nodes is not nodes:
                    self._list_points()
        self._require_no_step([expression])
        cost = self._cost_of([expression])
        return self._coarse._mixture(lambda x: x.function(expression), shape, cost)

    def _require_no_step(self, expressions: list[Variable]) -> None:
        """Refuse a jump in an integrated unknown: the nodes were placed without knowing of it."""
        names = {axis.site.name for axis in self.integrand.axes} | self.plan.integrated
        own = {x for site in self.sites for x in site.parameters}
        if self.description.has_step([x for x in expressions if x not in own], names):
            raise NoClosedForm("this jumps where the integral may have no nodes")

    @override
    def prediction(self, site: Site) -> Marginal:
        if site.parents & self.plan.integrated:
            raise NoClosedForm(f"'{site.name}' has no predictive that can be written down")
        self._require_no_step([x for part in site.mixture or [site] for x in part.parameters])
        cost = 0 if site.parents & self.plan.summed else self._cost_of(site.parameters)
        if site.family.name == "Categorical" and site.drawable:
            rows = ((w, x.mean_probabilities(site)) for w, x in self.conditionals(cost))
            return self._with_error(categorical(rows, site.shape))
        laws = max((math.prod(self.description.shape(x)) for x in site.parameters), default=1)
        entries = len(self.weights) * min(laws, site.size)
        limits.require(entries, self.rule.max_entries, "this prediction needs {} numbers")
        return self._mixture(lambda x: x.predictive(site), site.shape, cost)

    def covariance(self, expression: Variable, mean: np.ndarray) -> np.ndarray:
        """Give the covariance of an expression with this mean, by the law of total covariance."""
        limits.require(mean.size**2, limits.TABLE_ENTRIES, "the covariance has {} entries")
        result = np.zeros((mean.size, mean.size))
        for weights, conditional in self.conditionals(mean.size**2):
            own_mean, within = conditional.covariance(expression)
            away = own_mean - mean.ravel()
            between = away[:, :, None] * away[:, None]
            result += (weights[:, None, None] * (within + between)).sum(axis=0)
        return result

    @override
    def draw(self, count: int, rng: np.random.Generator) -> NamedValues:
        return self._complete(*self.rule.draw(count, rng), rng)

    def _complete(self, x: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> NamedValues:
        """Draw the inner unknowns once for each of these outer points."""
        if not self.plan.inner:
            return self.integrand.points(x, state)
        rows = np.arange(len(state))
        if not x.size:
            # Discrete states come up again and again, and each need be solved only once.
            state, rows = np.unique(state, return_inverse=True)
        chunks, places = [], []
        for some in self.integrand.slices(len(state)):
            places.append(np.flatnonzero((rows >= some.start) & (rows < some.stop)))
            conditional = self.integrand.conditional(self.integrand.points(x[some], state[some]))
            chunks.append(conditional.draw(rng, rows[places[-1]] - some.start))
        back = np.argsort(np.concatenate(places))
        return {name: np.concatenate([own[name] for own in chunks])[back] for name in chunks[0]}

    @override
    def probe(self, count: int, rng: np.random.Generator) -> NamedValues:
        usable = np.flatnonzero(self.weights > _LEAST_PROBED_WEIGHT)
        chances = self.weights[usable] ** _PROBE_POWER
        chosen = rng.choice(usable, count, p=chances / chances.sum())
        # A parameter usually turns invalid at an extreme, so each axis's extremes are included.
        x = self.rule.nodes[self.node[usable]]
        extremes = usable[np.append(x.argmin(axis=0), x.argmax(axis=0))][: count // 2]
        chosen[: len(extremes)] = extremes
        points = self.rule.nodes[self.node[chosen]], self.state[chosen]
        return self.plan.widened(self._complete(*points, rng))

    @override
    def log_density(self, values: NamedValues) -> np.ndarray:
        outer = {site.name: values[site.name] for site in self.plan.outer}
        conditional = self.integrand.conditional(outer)
        joint = conditional.log_weight - self.log_evidence + conditional.log_density(values)
        ruled_out = (conditional.log_weight == -np.inf) | self.rule.excludes(outer)
        return np.where(ruled_out, -np.inf, joint)

    @override
    def expected_log_likelihood(self) -> float:
        # It is the slope of the log evidence as the likelihood is raised to a power.
        result = 0.0
        for some in self.integrand.slices(len(self.weights)):
            above, below = (
                Conditional(self.plan, self._points(some), likelihood_power=1 + step).log_weight
                for step in (_POWER_STEP, -_POWER_STEP)
            )
            result += self.weights[some] @ (above - below) / (2 * _POWER_STEP)
        return float(result)
