"""The model's factors, Deterministics and random draws, each as PyMC defines it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions.continuous import InterpolatedRV
from pymc.logprob.abstract import MeasurableOp, _logprob
from pymc.logprob.basic import conditional_logp
from pymc.logprob.rewriting import logprob_rewrites_basic_query, logprob_rewrites_db
from pymc.logprob.utils import ParameterValueError
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType

from closedform.audit.expression import Expression, Rejected
from closedform.errors import InvalidModel

type Point = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Factor:
    """One variable's log density given its parents, or one Potential.

    `data_shape` is the shape of an observed variable's data, and None for the other factors.
    """

    name: str
    expression: Expression
    data_shape: tuple[int, ...] | None = None

    def __call__(self, point: Point) -> np.ndarray:
        """The log density of each element, or `InvalidModel` where PyMC cannot evaluate it."""
        try:
            terms = self.expression(point)
        except Rejected as error:
            if isinstance(error.__cause__, ParameterValueError | np.linalg.LinAlgError):
                return np.array(-np.inf)
            raise cannot_evaluate(self.name, error) from error
        if self.data_shape is not None and terms.size > np.prod(self.data_shape):
            raise InvalidModel(
                f"The data of '{self.name}' have shape {self.data_shape}, but its parameters "
                f"stretch them to shape {terms.shape}",
                "Give the data and the parameters the same shape.",
            )
        return terms


def cannot_evaluate(name: str, error: Rejected) -> InvalidModel:
    """The refusal for a variable at which PyTensor raised an error."""
    cause = str(error).strip().partition("\n")[0].rstrip(". ")
    if cause.startswith("Runtime broadcasting"):
        cause = "an array of length 1 meets a longer one that it was declared to match"
    elif shapes := re.match(r"Alloc static input.*shape=(\(.*\))\) vs (\(.*\))", cause):
        cause = f"an array of shape {shapes[1]} does not fit the shape {shapes[2]}"
    return InvalidModel(f"PyMC cannot evaluate '{name}': {cause}")


class Snapshot:
    """A model with the values that its `pm.Data` hold now. Its graphs are built when first used."""

    def __init__(self, model: pm.Model) -> None:
        self.free = [rv.name for rv in model.free_RVs]
        self.observed = [rv.name for rv in model.observed_RVs]
        self.potentials = [x.name for x in model.potentials]
        self.deterministics = [x.name for x in model.deterministics]
        self._variables = {x.name: x for x in model.basic_RVs}
        self._expressions = {x.name: x for x in model.potentials + model.deterministics}
        self._observations = {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs}
        roots = [*model.basic_RVs, *self._expressions.values(), *self._observations.values()]
        self._data: dict[Variable, np.ndarray] = {
            x: x.get_value()
            for x in ancestors(roots)
            if isinstance(x, SharedVariable) and not isinstance(x.type, RandomType)
        }
        self._symbols: dict[Variable, Variable] = {}
        self._names: dict[Variable, str] = {}
        self._factors: dict[str, Factor] = {}
        self._deterministics: dict[tuple[str, bool], Expression] = {}

    def factors(self, names: Iterable[str]) -> list[Factor]:
        """The factors of these variables and Potentials."""
        names = list(names)
        for name in names:
            if name not in self._factors:
                self._add_factors(name)
        return [self._factors[name] for name in names]

    def deterministic(self, name: str, stabilised: bool = True) -> Expression:
        """A Deterministic as a function of the free variables."""
        if (name, stabilised) not in self._deterministics:
            graph = self._cut(self._expressions[name])
            self._deterministics[name, stabilised] = self._expression(graph, stabilised)
        return self._deterministics[name, stabilised]

    def data(self, name: str) -> np.ndarray:
        """The data of an observed variable."""
        return self._data[self._stand_ins()[self._variables[name]]]

    def draw(self, name: str) -> Expression:
        """PyMC's random draw of a variable, as a function of its parents."""
        return self._expression(self._given_parents(self._variables[name]), stabilised=False)

    def _expression(self, graph: Variable, stabilised: bool = True) -> Expression:
        return Expression(graph, self._names, self._data, stabilised)

    def _stand_ins(self) -> dict[Variable, Variable]:
        """For each of the model's random variables, an input that holds its value or its data."""
        if not self._symbols:
            symbols = {self._variables[name]: self._variables[name].type() for name in self.free}
            self._names = dict(zip(symbols.values(), self.free, strict=True))
            for name, observation in self._observations.items():
                data = self._expression(observation, stabilised=False)({})
                symbol = observation.type()
                symbols[self._variables[name]] = symbol
                self._data[symbol] = data.astype(symbol.dtype)
            self._symbols = symbols
        return self._symbols

    def _cut(self, graph: Variable) -> Variable:
        """The graph with each of the model's random variables replaced by its stand-in."""
        symbols = self._stand_ins()
        copies: dict[Variable, Variable] = {}

        def copy_of(variable: Variable) -> Variable:
            return symbols.get(variable, copies.get(variable, variable))

        parents = [x for x in ancestors([graph], blockers=symbols) if x in symbols]
        for node in toposort([graph], blockers=parents):
            copy = node.clone_with_new_inputs([copy_of(x) for x in node.inputs], strict=False)
            copies.update(zip(node.outputs, copy.outputs, strict=True))
        return copy_of(graph)

    def _given_parents(self, rv: Variable) -> Variable:
        inputs = [self._cut(x) for x in rv.owner.inputs]
        return rv.owner.clone_with_new_inputs(inputs, strict=False).outputs[rv.index]

    def _add_factors(self, name: str) -> None:
        if name in self.potentials:
            self._factors[name] = self._factor(name, self._cut(self._expressions[name]))
            return
        rv, symbols = self._variables[name], self._stand_ins()
        # The observed and the missing part of a vector with gaps are two outputs of one node.
        parts = [x for x in rv.owner.outputs if x in symbols]
        outputs = self._given_parents(rv).owner.outputs
        try:
            terms = _log_densities({outputs[x.index]: symbols[x] for x in parts})
        except (NotImplementedError, RuntimeError) as error:
            raise InvalidModel(f"PyMC has no density for '{name}'") from error
        except ValueError as error:
            raise cannot_evaluate(name, Rejected(str(error))) from error
        for part, term in zip(parts, terms, strict=True):
            is_whole_data = len(parts) == 1 and part.name in self._observations
            shape = self.data(part.name).shape if is_whole_data else None
            self._factors[part.name] = self._factor(part.name, term, shape)

    def _factor(self, name: str, term: Variable, shape: tuple[int, ...] | None = None) -> Factor:
        expression = self._expression(term)
        if expression.is_random:
            raise InvalidModel(
                f"The density of '{name}' depends on a random draw that is not a variable of the "
                "model",
                "Make that draw a named variable of the model.",
            )
        return Factor(name, expression, shape)


def _log_densities(values: dict[Variable, Variable]) -> list[Variable]:
    """PyMC's graph of the log density of each output of one node, at the given values."""
    node = next(iter(values)).owner
    # An Interpolated reads its table from a constant, which only the rewrites lay bare.
    is_rewritten = getattr(node.op, "inline_logprob", False) or isinstance(node.op, InterpolatedRV)
    if isinstance(node.op, MeasurableOp) and not is_rewritten:
        # Asking the distribution directly keeps its narrow constants unfolded, to be widened.
        terms = _logprob(node.op, list(values.values()), *node.inputs)
        return list(terms) if isinstance(terms, list | tuple) else [terms]
    # In PyMC 6.5 this rewrite gives a wrong density to an MvNormal with a stack of precisions.
    query = logprob_rewrites_basic_query.excluding("mv_normal_to_precision_mv_normal")
    rewriter = logprob_rewrites_db.query(query)
    return list(conditional_logp(values, warn_rvs=False, ir_rewriter=rewriter).values())
