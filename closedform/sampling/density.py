"""A model as one term of log density per variable, with its numbers taken out as inputs."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.transforms import _default_transform
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import conditional_logp
from pymc.logprob.rewriting import logprob_rewrites_basic_query, logprob_rewrites_db
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, apply_ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from closedform.sampling.points import Points, Values, batches, dependents, gather, substitute

type Draws = dict[str, np.ndarray]


class ImproperPosterior(ValueError):
    """The density does not integrate to anything finite."""


class Density:
    """The model's graph, cut at its variables.

    Attributes
    ----------
    symbols
        For each free or observed variable, the input that stands for its value.
    variables
        Each one's distribution, as a function of its parents' symbols.
    constants
        The values of the data and of the priors' parameters. As inputs, they leave the structure
        of the graph the same for a model with other numbers.
    informed
        The free variables that the data can tell something about, parents first.
    forward
        The other free variables. Given their parents they follow their prior, so are just drawn.
    """

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.constants: Values = {}
        self.observed = [rv.name for rv in model.observed_RVs]
        self.symbols = {rv.name: rv.type(rv.name) for rv in model.basic_RVs}
        memo = {rv: self.symbols[rv.name] for rv in model.basic_RVs}
        for rv in model.observed_RVs:
            self.constants[memo[rv]] = self.at({})(model.rvs_to_values[rv])
        self._lift_parameters(memo)

        nodes = {}
        for rv in model.basic_RVs:
            inputs = substitute(rv.owner.inputs, memo)
            nodes[rv.owner] = rv.owner.clone_with_new_inputs(inputs, strict=False)
        self.variables = {rv.name: nodes[rv.owner].outputs[rv.index] for rv in model.basic_RVs}
        self.potentials = {x.name: substitute([x], memo)[0] for x in model.potentials}
        self.deterministics = {x.name: substitute([x], memo)[0] for x in model.deterministics}
        self.informed, self.forward = self._split()

    def _lift_parameters(self, memo: dict[Variable, Variable]) -> None:
        roots = self.model.basic_RVs
        nodes = [node for node in apply_ancestors(roots) if isinstance(node.op, RandomVariable)]
        random = dependents(
            [x for node in nodes for x in node.inputs],
            [*roots, *(node.outputs[1] for node in nodes)],
        )
        for node in nodes:
            for parameter in node.op.dist_params(node):
                if parameter in random or parameter in memo:
                    continue
                value = self.at({})(parameter)
                # PyMC builds another graph for a bound that it can see is infinite.
                if np.isfinite(value).all():
                    real = node.outputs[1].dtype.startswith("float")
                    memo[parameter] = self.number(value[0].astype(float) if real else value[0])

    def _split(self) -> tuple[list[str], list[str]]:
        informed: list[str] = []
        forward: list[str] = []
        needed = set(ancestors(self.model.observed_RVs + self.model.potentials))
        for rv in reversed(self.model.free_RVs):
            if rv not in needed and is_flat(rv.owner):
                raise ImproperPosterior(
                    f"'{rv.name}' has a flat prior and no data bear on it, so there is no "
                    "posterior. Give it a proper prior."
                )
            if rv in needed or not self.follows_prior(rv.name):
                informed.insert(0, rv.name)
                needed.update(ancestors([rv]))
            else:
                forward.insert(0, rv.name)
        return informed, forward

    def number(self, value: np.ndarray) -> Variable:
        """A new input that holds this value."""
        symbol = pt.tensor(dtype=value.dtype, shape=value.shape)
        self.constants[symbol] = np.asarray(value)[None]
        return symbol

    def at(self, values: Mapping[str, np.ndarray], count: int = 1) -> Points:
        """An evaluator for these values of the free variables, each with a leading axis."""
        return Points(self.constants, self.by_symbol(values), count)

    def by_symbol(self, values: Mapping[str, np.ndarray]) -> Values:
        return {self.symbols[name]: value for name, value in values.items()}

    def involved(self, expression: Variable) -> list[str]:
        """The free variables that an expression is a function of."""
        above = set(ancestors([expression]))
        return [rv.name for rv in self.model.free_RVs if self.symbols[rv.name] in above]

    def initial(self, *, transformed: bool = False, jittered: int = 0) -> Draws:
        """PyMC's starting point for the informed variables, or so many jittered copies of it."""
        variables = [self.model[name] for name in self.informed]
        expressions = make_initial_point_expression(
            free_rvs=variables,
            rvs_to_transforms=self.model.rvs_to_transforms,
            initval_strategies=self.model.rvs_to_initial_values,
            jitter_rvs={rv for rv in variables if jittered and not self.is_discrete(rv.name)},
            return_transformed=transformed,
        )
        points = Points({}, {}, max(jittered, 1))
        return gather(
            [points], lambda at: dict(zip(self.informed, map(at, expressions), strict=True))
        )

    def is_discrete(self, name: str) -> bool:
        return not self.symbols[name].dtype.startswith("float")

    def has_default_transform(self, name: str) -> bool:
        """False where a transform such as `ordered` may cut down the variable's support."""
        rv = self.model[name]
        transform, default = self.model.rvs_to_transforms[rv], _default_transform(rv.owner.op, rv)
        if transform is None or transform is default:
            return True
        # Two interval transforms can differ in their bounds, and two chains in their links.
        bounds = [getattr(getattr(t, "args_fn", None), "__code__", 0) for t in (transform, default)]
        chained = hasattr(transform, "transform_list")
        return type(transform) is type(default) and bounds[0] is bounds[1] and not chained

    def follows_prior(self, name: str) -> bool:
        """Whether a draw from the variable's own distribution is a draw from its term."""
        shared = len(self._siblings(name)) > 1
        return not shared and self.has_default_transform(name) and _can_draw(self.variables[name])

    def _siblings(self, name: str) -> list[str]:
        """The observed and the missing part of one vector come from one node."""
        node = self.variables[name].owner
        return [other for other, variable in self.variables.items() if variable.owner is node]

    @cached_property
    def terms(self) -> dict[str, Variable]:
        """PyMC's log density of each informed or observed variable, and each Potential."""
        terms: dict[str, Variable] = {}
        for name in self.informed + self.observed:
            if name not in terms:
                names = self._siblings(name)
                logps = log_terms({self.variables[x]: self.symbols[x] for x in names})
                terms.update((x, logps[self.symbols[x]]) for x in names)
        return terms | self.potentials

    def log_density(self, points: Points, names: Iterable[str] | None = None) -> np.ndarray:
        """The sum of the named terms (by default all) at each point."""
        total = np.zeros(points.count)
        for name in self.terms if names is None else names:
            value = points(self.terms[name])
            total += value.reshape(len(value), -1).sum(axis=1)
        return total

    def draw(self, points: Points, names: Iterable[str]) -> Draws:
        """Draw these variables in turn, each given its parents."""
        drawn = {}
        for name in names:
            drawn[name] = points.known[self.symbols[name]] = points(self.variables[name])
        return drawn

    def complete(self, values: Draws, count: int, generator: np.random.Generator) -> Draws:
        """All free variables and Deterministics, given draws of the informed variables."""

        def rest(points: Points) -> Draws:
            drawn = self.draw(points, self.forward)
            return drawn | {name: points(x) for name, x in self.deterministics.items()}

        parts = batches(self.constants, self.by_symbol(values), count, generator)
        return values | gather(parts, rest)


def log_terms(values: dict[Variable, Variable]) -> dict[Variable, Variable]:
    """PyMC's graph of each random variable's log density, by the variable that holds its value."""
    # In PyMC 6.5 this rewrite gives a wrong density to an MvNormal with a stack of precisions.
    query = logprob_rewrites_basic_query.excluding("mv_normal_to_precision_mv_normal")
    return conditional_logp(values, ir_rewriter=logprob_rewrites_db.query(query))


def is_flat(node: Apply) -> bool:
    return isinstance(node.op, FlatRV | HalfFlatRV)


def _can_draw(variable: Variable) -> bool:
    return all(_can_run(node) for node in apply_ancestors([variable]))


def _can_run(node: Apply) -> bool:
    op = node.op
    if isinstance(op, RandomVariable):
        known = type(op).__module__.startswith(("pymc.", "pytensor."))
        return known and not isinstance(op, CustomDistRV) and not is_flat(node)
    if not any(isinstance(x.type, RandomType) for x in node.inputs):
        return True
    loops = isinstance(op, HasInnerGraph) and not isinstance(op, OpFromGraph)
    return not loops and all(_can_draw(x) for x in getattr(op, "inner_outputs", []))
