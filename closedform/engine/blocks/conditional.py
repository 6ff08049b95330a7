"""All the inner variables of a part, given the outer ones, at many outer points in one pass."""

from collections.abc import Callable, Mapping

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine.blocks.base import Block, Listed, Nodes, at_rows, blame
from closedform.engine.blocks.plan import Plan
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.prediction import mix, predict, probabilities
from closedform.engine.notation import Step
from closedform.errors import InvalidModel
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Site
from closedform.graph.evaluation import Evaluator
from closedform.graph.forms import Form
from closedform.graph.law import WeightedLaws
from closedform.graph.symbolic import NotConjugate


class Conditional:
    """The inner variables' posterior at each outer point, and each point's log weight.

    Parameters
    ----------
    plan : Plan
        The part of the model, and which block solves what.
    points : dict
        The values of the outer variables, with the points along the first axis.
    likelihood_power : float
        The likelihood of the data is raised to this power.
    flat : bool
        Replaces the priors by flat ones, which leaves only `mode` meaningful.
    weighed : bool
        False skips the numerical blocks' integrals, which `nodes` and `mode` do not need.

    Attributes
    ----------
    log_weight : ndarray
        The log of the joint density of each point and the data, with the inner variables
        integrated out. It is NaN where PyMC could not evaluate the model.
    log_prior : ndarray
        The part of that which is the outer variables' own prior.
    """

    def __init__(
        self,
        plan: Plan,
        points: NamedValues,
        *,
        likelihood_power: float = 1.0,
        flat: bool = False,
        weighed: bool = True,
    ) -> None:
        self.plan, self.points = plan, points
        self.count = max(map(len, points.values()), default=1)
        self._context = plan.context(points, flat)
        evaluate = self._context.evaluate
        self._blocks: dict[type[Block], Block] = self._context.blocks
        for block, sites in plan.members.items():
            self._blocks[block] = block(sites, self._context)
        self.log_prior: np.ndarray = np.zeros(1)
        # The density of the data that depend on no inner variable.
        self._log_direct: np.ndarray = np.zeros(1)
        self._direct_cost = 0
        for site in plan.sites:
            if site in plan.inner:
                self._blocks[plan.inner[site]].add_prior(site)
            elif not (flat and site.free):
                self._add_likelihood(site, 1.0 if site.free else likelihood_power)
        solved = [block for block in self._blocks.values() if weighed or not block.numerical]
        shares = [*(block.solve() for block in solved), self._log_direct]
        weight = np.where(evaluate.broken, np.nan, sum(shares) + self.log_prior)
        # A factor of zero rules a point out, even if another factor is undefined there.
        excluded = self.log_prior == -np.inf
        for share in shares:
            excluded = excluded | ((share == -np.inf) & ~evaluate.broken)
        self.log_weight = np.broadcast_to(np.where(excluded, -np.inf, weight), self.count)

    def _add_likelihood(self, site: Site, power: float) -> None:
        if block := self._handler(site):
            block.add_likelihood(site, power)
            return
        density = site.total_log_density(self.evaluate)
        self._direct_cost += 4 * site.size * (len(density) > 1)
        if site.free:
            self.log_prior = self.log_prior + density
        else:
            self._log_direct = self._log_direct + power * density

    def _handler(self, site: Site) -> Block | None:
        """Find the block that a factor belongs to, or None if it involves no inner variable."""
        if self._context.parents(site).isdisjoint(self.plan.forms):
            return None
        for block in self._blocks.values():
            if block.handles(site):
                return block
        if self._context.has_forms(site):
            how = f"has a prior that is not conjugate to '{site.name}'"
            raise blame(site.arguments(self.evaluate), how)
        return None

    @property
    def evaluate(self) -> Evaluator:
        """The evaluator at these points, which gives a `Form` for what is inner."""
        return self._context.evaluate

    @property
    def cost(self) -> int:
        """Roughly how many numbers one outer point takes; meaningful with two points or more."""
        arrays = [
            array
            for value in self.evaluate.memo.values()
            for array in ((value.offset, *value.terms) if isinstance(value, Form) else (value,))
            if isinstance(array, np.ndarray) and len(array) > 1 and array.strides[0]
        ]
        evaluated = sum(array[0].size for array in arrays)
        solved = sum(block.cost for block in self._blocks.values()) + 8 * self.plan.layout.size
        return 20 + evaluated + self._direct_cost + solved

    @property
    def transient(self) -> int:
        """The part of `cost` that is not held in memory."""
        return sum(block.transient for block in self._blocks.values())

    def measure_error(self) -> float:
        """Return the error in the log weights that comes from numerical blocks."""
        return sum(block.measure_error() for block in self._occupied)

    def nodes(self, expression: Variable, weights: np.ndarray) -> list[Nodes]:
        """Evaluate an expression at a numerical block's nodes, given the outer points' weights."""
        return self._ask(expression, lambda block: list(block.nodes(expression, weights)))

    def marginal(self, site: Site) -> WeightedLaws:
        """Return the laws of the elements of an inner variable."""
        return self._blocks[self.plan.inner[site]].marginal(site)

    def tables(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return the values of every discrete inner variable, and their chances at each point."""
        return {name: own for block in self._occupied for name, own in block.tables().items()}

    @property
    def list_ends(self) -> NamedValues:
        """For each unbounded count that is inner, the last value that is listed."""
        return {name: end for block in self._occupied for name, end in block.list_ends.items()}

    def listed(self, about: Variable | frozenset[str]) -> Listed:
        """List the states that an expression tells apart, or all those of some named variables."""
        return self._ask(about, lambda block: block.listed(about))

    def function(self, expression: Variable) -> WeightedLaws:
        """Return the laws of the elements of a function of inner variables."""
        return self._ask(expression, lambda block: block.function(expression))

    def covariance(self, expression: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the covariance matrix of an expression's flattened elements."""
        return self._ask(expression, lambda block: block.covariance(expression))

    def loadings(self, expressions: list[Variable]) -> list[np.ndarray]:
        """Write jointly Gaussian expressions as sums of the same independent standard Normals."""
        return self._ask(expressions, lambda block: [block.loadings(x) for x in expressions])

    def _ask[T](
        self, about: Variable | list[Variable] | frozenset[str], question: Callable[[Block], T]
    ) -> T:
        """Put a question to the blocks whose variables are involved, until one answers."""
        expressions = about if isinstance(about, list) else [about]
        names = (
            about if isinstance(about, frozenset) else self.plan.description.parents(expressions)
        )
        failure = NotConjugate([], "is a function of outer variables alone")
        for block in self._blocks.values():
            if not names.isdisjoint(block.sites):
                try:
                    return self._checked(question(block), "a Deterministic")
                except NotConjugate as declined:
                    failure = declined
        raise failure

    def _checked[T](self, answer: T, subject: str) -> T:
        """Pass an answer on, unless PyMC would have raised an error while it was evaluated."""
        if self.evaluate.broken.any():
            # The old evaluator remembers the failure, which is not the next question's fault.
            self._context.evaluate = self.plan.description.evaluator(self.points | self.plan.forms)
            raise InvalidModel(f"{subject} has an index out of range")
        return answer

    def predictive(self, site: Site) -> WeightedLaws:
        """Return the laws of the elements of a new draw of a site."""
        if not site.mixture:
            block = self._handler(site)
            laws = block.predictive(site) if block else predict(site, self.evaluate)
            return self._checked(laws, f"'{site.name}'")
        label, *components = site.mixture
        # The weights' mean can stand for them only if the components tell nothing about them.
        in_components = frozenset().union(*map(self._context.parents, components))
        if shared := self._context.parents(label) & in_components & self.plan.forms.keys():
            raise NotConjugate(sorted(shared), "sets both the weights and the components")
        return mix(site, self.mean_probabilities(label), [self.predictive(x) for x in components])

    def mean_probabilities(self, site: Site) -> np.ndarray:
        """Return the mean of a Categorical site's rows of probabilities."""
        block = self._handler(site)
        rows = block.mean_probabilities(site) if block else probabilities(site, self.evaluate)
        return self._checked(rows, f"'{site.name}'")

    @property
    def _occupied(self) -> list[Block]:
        return [block for block in self._blocks.values() if block.sites]

    def draw(self, rng: np.random.Generator, rows: np.ndarray) -> NamedValues:
        """Draw all the unknowns jointly, once for each entry of `rows`, which number points."""
        values = {name: at_rows(x, rows) for name, x in self.points.items()}
        for block in reversed(self._occupied):
            values |= block.draw(rng, rows, values)
        return values

    def log_density(self, values: NamedValues) -> np.ndarray:
        """Return the log posterior density of the inner variables, given the outer point."""
        return sum((block.log_density(values) for block in self._occupied), np.zeros(1))

    def mode(self) -> tuple[NamedValues, NamedValues]:
        """Return the inner variables' joint mode at each point, and what stands in its way."""
        values: NamedValues = {}
        obstacles: NamedValues = {}
        for block in self._occupied:
            found, blocked = block.mode()
            values |= found
            obstacles |= blocked
        return values, obstacles

    def steps(self, marginals: Mapping[str, Marginal]) -> list[Step]:
        """Write the worked steps of every block, for a part that has no outer variables."""
        return [step for block in self._occupied for step in block.steps(marginals)]
