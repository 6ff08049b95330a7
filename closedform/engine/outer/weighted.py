"""A part with continuous unknowns: the inner posteriors, weighted over the outer points."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from scipy import special

from closedform.engine import limits
from closedform.engine.blocks.conditional import Conditional
from closedform.engine.blocks.plan import Plan
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.mixture import Mixture
from closedform.engine.marginals.prediction import categorical
from closedform.engine.marginals.table import Tabulated
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.lattice import TOLERANCE
from closedform.engine.outer.quadrature import Integrated, Quadrature
from closedform.engine.solution import Solution, impossible, undefined
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Site
from closedform.graph.families import BY_NAME
from closedform.graph.law import WeightedLaws


class Weighted(Solution):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.description, plan.sites)
        self.plan, self.integrand = plan, Integrand(plan)
        self.quadrature = Quadrature(self.integrand) if self.integrand.axes else None
        self._kept: list[tuple[np.ndarray, Conditional]] = []
        self._weigh()
        while self.quadrature and 1 < self.integrand.state_count <= 1024:
            terms = self._by_node(
                self.weights[:, None] * (self.state[:, None] == np.unique(self.state))
            )
            if self._settled(terms):
                break
        self.check_cut_off(self.integrand.states)
        self.draw_cost = (
            self.integrand.cost * self.integrand.state_count * 3 if self.quadrature else 0
        )

    @property
    def method(self) -> str:  # type: ignore[override]
        steps = [("quadrature", self.quadrature), ("enumeration", self.integrand.states.sites)]
        return " + ".join([name for name, used in steps if used] + self.plan.methods)

    def _weigh(self) -> None:
        """List the outer points that have any weight: their node, state and probability."""
        self._kept = []
        if self.quadrature is not None:
            lattice = self.quadrature.lattice
            self.u, self.error, self.log_evidence = lattice.u, lattice.error, lattice.log_integral
            table = lattice.weights[:, None]
            if self.integrand.state_count > 1:
                held = table.size * self.integrand.state_count
                limits.require(held, limits.TABLE_ENTRIES, "there are {} outer points")
                shares = special.softmax(self.integrand.log_weights(self.u), axis=1)
                table = np.where(table > 0, table * shares, 0)
        else:
            self.u = np.zeros((1, 0))
            if self.plan.outer:
                logs = self.integrand.log_weights(self.u)
            else:
                self._kept = [(np.ones(1), Conditional(self.plan, {}))]
                logs = self._kept[0][1].log_weight[None]
            top = logs.max()
            if top == -np.inf:
                raise impossible(self.sites, self.integrand.states)
            if not np.isfinite(top):
                raise undefined(self.sites[-1].name)
            table = np.exp(logs - top)
            self.log_evidence = float(top + np.log(table.sum()))
        self.node, self.state = np.nonzero(table > (1e-34 if self.quadrature else 0))
        self.weights = table[self.node, self.state] / table.sum()

    def _by_node(self, terms: np.ndarray, points: Any = slice(None)) -> np.ndarray:
        sums = np.zeros((len(self.u), terms.shape[1]))
        np.add.at(sums, self.node[points], terms)
        return sums

    def _settled(self, terms: np.ndarray, tolerance: float = TOLERANCE) -> bool:
        """Whether the lattice is fine enough for these sums. If it is not, refine it."""
        assert self.quadrature is not None
        lattice = self.quadrature.lattice
        errors = lattice.roughness(terms)
        if errors.sum() < tolerance:
            return True
        lattice.refine(errors > errors.max() / 10)
        self._weigh()
        return False

    def points(self, some: Any = slice(None)) -> NamedValues:
        return self.integrand.points(self.u[self.node[some]], self.state[some])

    def conditionals(self, extra_cost: int = 0) -> Iterator[tuple[np.ndarray, Conditional]]:
        """The outer points' weights and inner posteriors, some points at a time."""
        count = len(self.weights)
        work = count * (self.integrand.cost + extra_cost)
        limits.require(work, limits.WORK, "this marginal takes {} steps")
        if work < 32 * limits.CHUNK and not self._kept:
            self._kept = list(self._fresh(0))
        return (
            iter(self._kept)
            if self._kept and (count == 1 or work < 32 * limits.CHUNK)
            else self._fresh(extra_cost)
        )

    def _fresh(self, extra_cost: int) -> Iterator[tuple[np.ndarray, Conditional]]:
        for some in self.integrand.slices(len(self.weights), extra_cost):
            yield self.weights[some], Conditional(self.plan, self.points(some))

    def _cost_of(self, expressions: list[Variable]) -> int:
        if len(self.weights) == 1:
            return 0
        conditional = Conditional(self.plan, self.points([0, -1]))
        for expression in expressions:
            conditional.evaluate(expression)
        return max(conditional.cost - self.integrand.cost, 0)

    def _mixture(
        self,
        pieces: Callable[[Conditional], WeightedLaws],
        shape: tuple[int, ...],
        extra_cost: int = 0,
    ) -> Mixture:
        self.integrand.spent = 0
        for _ in range(8):
            chunks = ((w, pieces(conditional)) for w, conditional in self.conditionals(extra_cost))
            mixture = Mixture.collect(chunks, shape)
            if self.quadrature is None or mixture.rows == 1 or self._audit(mixture):
                return mixture
        raise NoClosedForm("the quadrature does not resolve this marginal")

    def _audit(self, mixture: Mixture) -> bool:
        """The lattice was fitted to the outer variables; hold it against this marginal as well."""
        assert self.quadrature is not None
        mean, variance = mixture.raw_moments
        heaviest = max(mixture.components, key=lambda x: x.weights.max())
        centre = heaviest.select([heaviest.weights.max(axis=1).argmax()]).law("median")
        first = second = below = distance = np.zeros(1)
        for component in mixture.components:
            own_mean, own_variance = component.moments
            away = component.weighted(own_mean - centre)
            spread = component.weighted(np.sqrt(np.where(own_variance < np.inf, own_variance, 0)))
            distance = distance + self._by_node(np.abs(away) + spread, component.points)
            square = component.weighted(own_variance + (own_mean - mean) ** 2) / (2 * variance)
            first = first + self._by_node(away, component.points)
            second = second + self._by_node(square, component.points)
            cdf = component.weighted(component.law("cdf", centre) * (variance != 0))
            below = below + self._by_node(cdf, component.points)
        typical = distance.sum(axis=0)
        distance, first, second = np.nan_to_num(
            np.broadcast_arrays(distance / typical, first / typical, second),
            nan=0,
            posinf=0,
            neginf=0,
        )
        leak = self.quadrature.lattice.leak
        mixture.unsettled = np.array([leak(distance), leak(second)]) > TOLERANCE
        settled = [first[:, ~mixture.unsettled[0]], second[:, ~mixture.unsettled[1]]]
        return self._settled(np.hstack([*settled, np.nan_to_num(below) / 10]), 2 * TOLERANCE)

    def marginal(self, name: str) -> Marginal:
        site = self.unknowns[name]
        if self.plan.solves(name):
            marginal = self._mixture(lambda conditional: conditional.marginal(site), site.shape)
            return self.plan.specialise(site, marginal)
        if site.discrete:
            values = flatten(self._discrete_values[name], site.shape)
            return Tabulated(values, self._state_weights[:, None], site.shape)
        assert self.quadrature is not None
        columns = [i for i, axis in enumerate(self.integrand.axes) if axis.site is site]
        if site.family.name != "Dirichlet":
            return Integrated([(self.quadrature, column) for column in columns], site.shape)
        # Only the first share of a stick is an element itself, so each element leads in turn.
        side = site.shape[-1]
        turns = [self.quadrature, *(Quadrature(Integrand(self.plan, k)) for k in range(1, side))]
        return Integrated([(x, first) for first in columns[:: side - 1] for x in turns], site.shape)

    @cached_property
    def _state_weights(self) -> np.ndarray:
        return np.bincount(self.state, self.weights, self.integrand.state_count)

    @cached_property
    def _discrete_values(self) -> NamedValues:
        states = np.arange(self.integrand.state_count)
        return self.integrand.points(np.zeros((len(states), self.u.shape[1])), states)

    def weighted_values(self, names: frozenset[str]) -> tuple[np.ndarray, NamedValues]:
        weights = self._state_weights
        return weights[weights > 0], {x: self._discrete_values[x][weights > 0] for x in names}

    def function(self, expression: Variable) -> Marginal:
        names, shape = self.description.parents([expression]), self.description.shape(expression)
        if names <= self.integrand.states.sites.keys():
            weights, values = self.weighted_values(names)
            limits.require(
                len(weights) * int(np.prod(shape)), limits.TABLE_ENTRIES, "this has {} values"
            )
            chunk = weights, self.description.evaluator(values)
            return Tabulated.of_expression(expression, [chunk], shape)
        return self._mixture(lambda x: x.function(expression), shape, self._cost_of([expression]))

    def prediction(self, site: Site) -> Marginal:
        cost = self._cost_of(site.parameters)
        if site.family.name == "Categorical" and site.drawable:
            rows = ((w, x.mean_probabilities(site)) for w, x in self.conditionals(cost))
            return categorical(rows, site.shape)
        return self._mixture(lambda x: x.predictive(site), site.shape, cost)

    def covariance(self, expression: Variable, mean: np.ndarray) -> np.ndarray:
        """Of an affine function of the Gaussian block."""
        limits.require(mean.size**2, limits.TABLE_ENTRIES, "the covariance has {} entries")
        result = np.zeros((mean.size, mean.size))
        for weights, conditional in self.conditionals(mean.size**2):
            own_mean, covariance = conditional.covariance(expression)
            away = own_mean - mean.ravel()
            within = covariance + away[:, :, None] * away[:, None]
            result += (weights[:, None, None] * within).sum(axis=0)
        return result

    def _draw_at(
        self, u: np.ndarray, state: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> NamedValues:
        """A joint draw for each of `rows`, which name points among these."""
        if not self.plan.outer:
            return self._kept[0][1].draw(rng, rows)
        chunks, places = [], []
        for some in self.integrand.slices(len(state)):
            places.append(np.flatnonzero((rows >= some.start) & (rows < some.stop)))
            conditional = Conditional(self.plan, self.integrand.points(u[some], state[some]))
            chunks.append(conditional.draw(rng, rows[places[-1]] - some.start))
        back = np.argsort(np.concatenate(places))
        return {name: np.concatenate([x[name] for x in chunks])[back] for name in chunks[0]}

    def _draw_listed(
        self, weights: np.ndarray, count: int, rng: np.random.Generator
    ) -> NamedValues:
        chosen, rows = np.unique(
            rng.choice(len(weights), count, p=weights / weights.sum()), return_inverse=True
        )
        return self._draw_at(self.u[self.node[chosen]], self.state[chosen], rows, rng)

    def draw(self, count: int, rng: np.random.Generator) -> NamedValues:
        if self.quadrature is None:
            return self._draw_listed(self.weights, count, rng)
        u, state = self.quadrature.draw(count, rng), np.zeros(count, dtype=int)
        if self.integrand.state_count > 1:
            for start in range(0, count, 1_000):
                self.integrand.spent = 0
                shares = special.softmax(
                    self.integrand.log_weights(u[start : start + 1_000]), axis=1
                )
                state[start : start + 1_000] = BY_NAME["Categorical"].sample(
                    rng, shares.shape[:1], shares
                )
        return (
            self._draw_at(u, state, np.arange(count), rng)
            if self.plan.inner
            else self.integrand.points(u, state)
        )

    def probe(self, count: int, rng: np.random.Generator) -> NamedValues:
        values = self._draw_listed(self.weights**0.05 * (self.weights > 1e-12), count, rng)
        return self.plan.widened(values)

    def log_density(self, values: NamedValues) -> np.ndarray:
        conditional = Conditional(
            self.plan, {site.name: values[site.name] for site in self.plan.outer}
        )
        joint = conditional.log_weight - self.log_evidence + conditional.log_density(values)
        return np.where(conditional.log_weight == -np.inf, -np.inf, joint)

    def expected_log_likelihood(self) -> float:
        """The slope of the log evidence as the likelihood is raised to a power."""
        result, step = 0.0, 1e-4
        for some in self.integrand.slices(len(self.weights)):
            hot, cold = (
                Conditional(self.plan, self.points(some), likelihood_power=1 + x).log_weight
                for x in (step, -step)
            )
            result += self.weights[some] @ (hot - cold) / (2 * step)
        return float(result)
