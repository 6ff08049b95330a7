"""A model as one term of log density per variable, with its numbers taken out as inputs."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import InterpolatedRV
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.multivariate import CARRV
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import conditional_logp
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, apply_ancestors, toposort
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from closedform.audit import Audit
from closedform.errors import ImproperPosterior, InvalidModel
from closedform.graph.algebra import align, total
from closedform.graph.evaluation import ShapeEvaluator, is_random
from closedform.graph.families import IMPROPER_OPERATIONS, family_of
from closedform.graph.guard import keeps_support, require_fitting_transforms
from closedform.graph.intervals import Interval
from closedform.graph.operations import VaryingLength
from closedform.graph.reader import require_valid_shapes
from closedform.graph.shapes import sets_length
from closedform.graph.support import support
from closedform.graph.symbolic import Blank
from closedform.sampling.graphs import building_graphs
from closedform.sampling.intended import intended_model
from closedform.sampling.points import (
    Points,
    Unsupported,
    Values,
    batches,
    dependents,
    gather,
    substitute,
)
from closedform.sampling.splines import without_splines

type Draws = dict[str, np.ndarray]


class Density:
    """The model's graph, cut at its variables. Raises `InvalidModel` if PyMC rejects its shapes.

    Attributes
    ----------
    model
        A copy of the user's model on which PyMC computes what was written: see `intended_model`.
    audit
        PyMC's own opinion of the user's model.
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
        if not all(isinstance(rv.type, pt.TensorType) for rv in model.basic_RVs):
            raise Unsupported("its variables come from pymc.dims")
        require_valid_shapes(model)
        self.audit = Audit(model)
        self.model = model = intended_model(model)
        self.constants: Values = {}
        self.observed = [rv.name for rv in model.observed_RVs]
        self.symbols = {rv.name: rv.type(rv.name) for rv in model.basic_RVs}
        self.unknowns = [self.symbols[rv.name] for rv in model.free_RVs]
        self._ragged: dict[Variable, bool] = {}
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
        self._require_fixed_lengths()
        self.informed, self.forward = self._split()

    def _lift_parameters(self, memo: dict[Variable, Variable]) -> None:
        """Replace each parameter that follows no random variable by an input with its value."""
        roots = self.model.basic_RVs
        nodes = [node for node in apply_ancestors(roots) if isinstance(node.op, RandomVariable)]
        random = dependents(
            [x for node in nodes for x in node.inputs],
            [*roots, *(node.outputs[1] for node in nodes)],
        )
        # PyMC reads the table of an Interpolated from the graph, so that has to stay there.
        for node in (node for node in nodes if not isinstance(node.op, InterpolatedRV)):
            real = node.outputs[1].dtype.startswith("float")
            for parameter, core in zip(
                node.op.dist_params(node), node.op.ndims_params, strict=True
            ):
                # A whole number can set the length of a random vector, as K does in stick-breaking.
                is_length = real and node.op.ndim_supp and not core and "int" in parameter.dtype
                if is_length or parameter in random or parameter in memo:
                    continue
                value = self.at({})(parameter)
                # PyMC builds another graph for a bound that it can see is infinite.
                if np.isfinite(value).all():
                    memo[parameter] = self.number(value[0].astype(float) if real else value[0])

    def _require_fixed_lengths(self) -> None:
        """Refuse a free variable whose number of elements can follow an unknown."""
        blanks = self.symbolic({})
        for rv in self.model.free_RVs:
            try:
                blanks.memo[self.symbols[rv.name]] = Blank(blanks.shape(self.variables[rv.name]))
            except VaryingLength as error:
                raise varying_length(rv.name) from error

    def _split(self) -> tuple[list[str], list[str]]:
        """Sort the free variables into the informed ones and those that are simulated."""
        informed: list[str] = []
        forward: list[str] = []
        needed = set(ancestors(self.model.observed_RVs + self.model.potentials))
        for rv in reversed(self.model.free_RVs):
            if rv not in needed and is_flat(rv.owner):
                raise ImproperPosterior(
                    f"'{rv.name}' has a flat prior and no data bear on it, so there is no "
                    "posterior",
                    "Give it a proper prior.",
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

    def by_symbol(self, values: Mapping[str, np.ndarray]) -> Values:
        """The same values, under the variables' symbols in place of their names."""
        return {self.symbols[name]: value for name, value in values.items()}

    def at(
        self, values: Draws, count: int = 1, generator: np.random.Generator | None = None
    ) -> Points:
        """An evaluator for these values of the free variables, each with a leading axis."""
        return Points(self.constants, self.by_symbol(values), count, generator)

    def batches(
        self, values: Draws, count: int, generator: np.random.Generator | None = None
    ) -> Iterator[Points]:
        """The same for many points: an evaluator for each batch that fits in memory."""
        return batches(self.constants, self.by_symbol(values), count, generator)

    def symbolic(self, values: Mapping[str, Any]) -> ShapeEvaluator:
        """An evaluator for stand-ins of the free variables, such as intervals. It never draws."""
        return _QuietEvaluator({self.symbols[x]: x for x in values}, self.constants, values)

    def involved(self, expression: Variable) -> list[str]:
        """The free variables that an expression is a function of."""
        above = set(ancestors([expression]))
        return [symbol.name for symbol in self.unknowns if symbol in above]

    def initial(self, *, transformed: bool = False, jittered: int = 0) -> Draws:
        """PyMC's starting point for the informed variables, or so many jittered copies of it."""
        variables = [self.model[name] for name in self.informed]
        require_fitting_transforms(self.model, variables)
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

    @cached_property
    def start(self) -> Draws:
        """PyMC's starting point for the informed variables. Do not write to it."""
        return self.initial()

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each informed variable."""
        return {name: value.shape[1:] for name, value in self.start.items()}

    def shape(self, expression: Variable) -> tuple[int, ...]:
        """The shape of an expression in the informed variables."""
        return self.symbolic({x: Blank(shape) for x, shape in self.shapes.items()}).shape(
            expression
        )

    def is_ragged(self, expression: Variable) -> bool:
        """Whether an array in the expression may change its length, as `dice[dice > 3]` does."""
        if expression not in self._ragged:
            varying = dependents([expression], self.unknowns)
            self._ragged[expression] = any(
                sets_length(node, [i for i, x in enumerate(node.inputs) if x in varying])
                for node in toposort([expression])
                if not is_random(node)
            )
        return self._ragged[expression]

    @cached_property
    def ranges(self) -> dict[str, Interval]:
        """For each informed variable, an interval that holds it whatever its parents are."""
        found: dict[str, Interval] = {}
        for name in self.informed:
            found[name] = self.range_of(name, found)
        return found

    def range_of(self, name: str, parents: Mapping[str, Interval]) -> Interval:
        """An interval that holds a variable while its parents are within theirs."""
        evaluate = self.symbolic(parents)
        lower, upper = (evaluate(pt.as_tensor(end)) for end in support(self.variables[name]))
        low, high = Interval.of(lower).spread(self.shapes[name]).low, Interval.of(upper).high
        if not self.is_discrete(name):
            # A continuous variable is never exactly at an end, so a scale is known to be positive.
            low = np.where(np.isfinite(low), np.nextafter(low, np.inf), low)
        return Interval.between(low, align(high, low.ndim - 1))

    @cached_property
    def bounds(self) -> ShapeEvaluator:
        """An evaluator that bounds an expression over all values of the informed variables."""
        return self.symbolic(self.ranges)

    def log_ceiling(self, name: str, ranges: Mapping[str, Any]) -> np.ndarray:
        """An upper bound on each element of a term, with the unknowns in these ranges."""
        high = Interval.of(self.symbolic(ranges)(self.terms[name])).high
        return np.minimum(high, 0) if self.is_probability(name) else high

    def is_discrete(self, name: str) -> bool:
        """Whether the variable takes whole numbers."""
        return not self.symbols[name].dtype.startswith("float")

    def is_probability(self, name: str) -> bool:
        """Whether a term is known to be the log of a probability, and so at most zero."""
        return name in self.symbols and self.is_discrete(name) and _can_draw(self.variables[name])

    def has_default_transform(self, name: str) -> bool:
        """False where a transform such as `ordered` may cut down the variable's support."""
        return keeps_support(self.model, self.model[name])

    def follows_prior(self, name: str) -> bool:
        """Whether a draw from the variable's own distribution is a draw from its term."""
        variable = self.variables[name]
        alone = is_random(variable.owner) and len(self._siblings(name)) == 1
        return alone and self.has_default_transform(name) and _can_draw(variable)

    def _siblings(self, name: str) -> list[str]:
        """The observed and the missing part of one vector come from one node."""
        node = self.variables[name].owner
        return [other for other, variable in self.variables.items() if variable.owner is node]

    def log_terms(self, name: str) -> dict[str, Variable]:
        """PyMC's log density of a variable, and of any other that comes from the same node."""
        names = self._siblings(name)
        try:
            logps = conditional_logp({self.variables[x]: self.symbols[x] for x in names})
        except RuntimeError as error:
            advice = "Give its distribution a logp, or let no data bear on it."
            if not is_random(self.variables[name].owner):
                advice = (
                    "To condition on a whole number that is worked out from other variables, "
                    f"write pm.DiracDelta({name!r}, expression, observed=value)."
                )
            raise InvalidModel(f"PyMC gives no log density for '{name}'", advice) from error
        return {x: without_splines(logps[self.symbols[x]]) for x in names}

    @cached_property
    @building_graphs()
    def terms(self) -> dict[str, Variable]:
        """PyMC's log density of each informed or observed variable, and each Potential."""
        terms: dict[str, Variable] = {}
        for name in self.informed + self.observed:
            if name not in terms:
                terms |= self.log_terms(name)
        return terms | {
            name: term.sum() if self.is_ragged(term) else term
            for name, term in self.potentials.items()
        }

    def log_density(self, points: Points, names: Iterable[str] | None = None) -> np.ndarray:
        """The sum of the named terms (by default all) at each point."""
        chosen = self.terms if names is None else names
        with np.errstate(invalid="ignore"):
            return sum((total(points(self.terms[x])) for x in chosen), np.zeros(points.count))


class _QuietEvaluator(ShapeEvaluator):
    """Like PyTensor, it takes log(0) without a warning."""

    def __call__(self, target: Variable) -> Any:
        with np.errstate(all="ignore"):
            return super().__call__(target)


def varying_length(name: str) -> InvalidModel:
    """The refusal of a variable whose number of elements follows an unknown."""
    return InvalidModel(
        f"the length of '{name}' depends on an unknown, so its draws cannot be stored",
        "Keep its shape fixed, and select with pm.math.switch.",
    )


def is_flat(node: Apply) -> bool:
    """Whether the node is a `pm.Flat` or a `pm.HalfFlat`."""
    family, _ = family_of(node.outputs[-1])
    return family is not None and not family.proper


def _can_draw(variable: Variable) -> bool:
    """Whether the variable can be simulated from the values of its parents."""
    return all(_can_run(node) for node in apply_ancestors([variable]))


def _can_run(node: Apply) -> bool:
    """Whether the evaluator can run the node, and PyMC vouches that its draws fit its density."""
    op = node.op
    if isinstance(op, RandomVariable):
        known = type(op).__module__.startswith(("pymc.", "pytensor."))
        # In PyMC 6.5, the draws of a CAR have the square of its covariance.
        fits = known and not isinstance(op, CustomDistRV | CARRV)
        return fits and type(op).__name__ not in IMPROPER_OPERATIONS
    if not any(isinstance(x.type, RandomType) for x in node.inputs):
        return True
    loops = isinstance(op, HasInnerGraph) and not isinstance(op, OpFromGraph)
    return not loops and all(_can_draw(x) for x in getattr(op, "inner_outputs", []))
