"""Evaluates a PyTensor graph at one point at a time, after PyTensor's stabilising rewrites.

The rewrites are the slow part. So a graph is split into its form and its numbers, and each form is
rewritten once: the thousand factors of a model built in a loop share a few forms.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.mode import Mode
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.rewriting.basic import MergeOptimizer, SequentialGraphRewriter, out2in
from pytensor.graph.traversal import toposort
from pytensor.graph.type import Type
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.rewriting.math import local_exp_over_1_plus_exp

from closedform.audit.operations import IntegerOverflow, run
from closedform.audit.widening import widened

# The constants that rewrites look for, as in log(1 + exp(x)). They are part of a graph's form.
PATTERN_CONSTANTS = (0, 1, -1, 2, -2, 0.5, -0.5, np.inf, -np.inf)
# Each holds a graph of some dozens of nodes, and no data but whole-number arrays such as indices.
FORMS_REMEMBERED = 256
# The relative size of simulated rounding errors: sixteen times a real one, because the code under
# audit may reach the same number in more steps.
ROUNDING_ERROR = 16 * np.finfo(float).eps
# These rewrites speed up compiled code, and make operations that are slow or absent in Python.
FOR_COMPILERS = ("fusion", "inplace", "cxx_only", "BlasOpt", "local_pow_to_nested_squaring")
# What NumPy and PyTensor raise for operands that an operation cannot take.
BAD_OPERANDS = (ValueError, IndexError, AssertionError, ZeroDivisionError)


class Rejected(Exception):
    """PyTensor cannot evaluate the graph at this point. Its own error is the `__cause__`."""


class _Step(NamedTuple):
    """One variable of a form: an input, a constant, or the result of an operation."""

    types: tuple[Type, ...]
    op: Op | None = None
    operands: tuple[int, ...] = ()
    constant: Any = None


@dataclass(frozen=True)
class _Schedule:
    """A graph that is ready to run, with its nodes in the order of evaluation."""

    inputs: list[Variable]
    nodes: list[Apply]
    output: Variable


class Expression:
    """A graph as a function of the model's free variables.

    Parameters
    ----------
    graph
        The PyTensor expression.
    names
        The name of the free variable that each input stands for.
    data
        The values of the other inputs.
    stabilised
        Whether to apply the rewrites that PyMC applies when it compiles.
    """

    def __init__(
        self,
        graph: Variable,
        names: Mapping[Variable, str],
        data: Mapping[Variable, np.ndarray],
        stabilised: bool = True,
    ) -> None:
        form, result, leaves = _split(widened([graph], {})[0])
        self._schedule = _schedule(form, result, stabilised)
        self._free: dict[Variable, str] = {}
        self._generators: list[Variable] = []
        self._numbers: dict[Variable, Any] = {}
        for symbol, leaf in zip(self._schedule.inputs, leaves, strict=True):
            if leaf in names:
                self._free[symbol] = names[leaf]
            elif isinstance(leaf.type, RandomType):
                self._generators.append(symbol)
            else:
                self._numbers[symbol] = leaf.data if isinstance(leaf, Constant) else data[leaf]

        varying = {*self._free, *self._generators}
        self._fixed_nodes, self._varying_nodes = [], []
        for node in self._schedule.nodes:
            if varying.isdisjoint(node.inputs):
                self._fixed_nodes.append(node)
            else:
                self._varying_nodes.append(node)
                varying.update(node.outputs)
        self._fixed_values: dict[Variable, Any] | None = None

    @property
    def is_random(self) -> bool:
        """Whether the value depends on a random draw, as well as on the free variables."""
        return any(
            isinstance(x.type, RandomType) for node in self._schedule.nodes for x in node.inputs
        )

    @property
    def has_loop(self) -> bool:
        """Whether the graph holds a loop, whose body PyTensor has to compile."""
        return any(isinstance(node.op, HasInnerGraph) for node in self._schedule.nodes)

    def __call__(
        self, point: Mapping[str, np.ndarray], generator: np.random.Generator | None = None
    ) -> np.ndarray:
        """The value at a point. Random draws in the graph are taken from `generator`."""
        if self._fixed_values is None:
            self._fixed_values = _evaluate(self._fixed_nodes, dict(self._numbers))
        known = self._fixed_values | self._inputs(point, generator)
        return self._result(_evaluate(self._varying_nodes, known))

    def with_rounding_errors(
        self, point: Mapping[str, np.ndarray], generator: np.random.Generator
    ) -> np.ndarray:
        """The value with a random rounding error in every step, which shows how many digits hold.

        This is Monte Carlo arithmetic (Parker, 1997).
        """
        inputs = {x: _disturbed(value, generator) for x, value in self._inputs(point).items()}
        return self._result(_evaluate(self._schedule.nodes, self._numbers | inputs, generator))

    def _inputs(
        self, point: Mapping[str, np.ndarray], generator: np.random.Generator | None = None
    ) -> dict[Variable, Any]:
        inputs = {x: np.asarray(point[name], x.dtype) for x, name in self._free.items()}
        return inputs | dict.fromkeys(self._generators, generator)

    def _result(self, known: dict[Variable, Any]) -> np.ndarray:
        value = _value(self._schedule.output, known)
        if isinstance(value, IntegerOverflow):
            return np.array(np.nan)
        if isinstance(value, Exception):
            raise Rejected(str(value)) from value
        return np.asarray(value)


def _value(variable: Variable, known: dict[Variable, Any]) -> Any:
    return variable.data if isinstance(variable, Constant) else known[variable]


def _evaluate(
    nodes: list[Apply], known: dict[Variable, Any], rounding: np.random.Generator | None = None
) -> dict[Variable, Any]:
    """Add the nodes' results to `known`.

    An error is passed on as a value, because the branch of an `ifelse` that holds it may be unused.
    """
    with np.errstate(all="ignore"):
        for node in nodes:
            inputs = [_value(x, known) for x in node.inputs]
            needed = inputs[:1] if isinstance(node.op, IfElse) else inputs
            errors = [x for x in needed if isinstance(x, Exception)]
            try:
                results = errors[:1] * len(node.outputs) if errors else run(node, inputs)
            except (*BAD_OPERANDS, IntegerOverflow) as error:
                results = [error] * len(node.outputs)
            if rounding is not None:
                results = [_disturbed(result, rounding) for result in results]
            known.update(zip(node.outputs, results, strict=True))
    return known


def _disturbed(value: Any, generator: np.random.Generator) -> Any:
    """Add a rounding error to a floating-point array. Whole numbers are taken to be exact."""
    if not isinstance(value, np.ndarray) or value.dtype != float:
        return value
    factor = 1 + ROUNDING_ERROR * generator.uniform(-1, 1, value.shape)
    return np.where(value == np.round(value), value, value * factor)


def _is_part_of_form(leaf: Variable) -> bool:
    """Whether rewrites may need the leaf's value: a pattern's constant, a shape or indices."""
    if not isinstance(leaf, Constant):
        return False
    if not isinstance(leaf.data, np.ndarray | np.generic):
        return True
    if leaf.data.size == 1:
        return leaf.data.item() in PATTERN_CONSTANTS
    return leaf.data.dtype != float or leaf.data.size == 0 or bool(np.all(leaf.data == 1))


def _split(graph: Variable) -> tuple[tuple[_Step, ...], int, list[Variable]]:
    """The graph's form, the position of its result in the form, and the leaves taken out of it."""
    steps: list[_Step] = []
    leaves: list[Variable] = []
    positions: dict[Hashable, int] = {}

    def position(variable: Variable) -> int:
        # Equal constants are one leaf, so that rewrites see the x of exp(x) / (1 + exp(x)) twice.
        key = variable.signature() if isinstance(variable, Constant) else variable
        if key not in positions:
            positions[key] = len(positions)
            if _is_part_of_form(variable):
                steps.append(_Step((variable.type,), constant=key))
            else:
                steps.append(_Step((variable.type,)))
                leaves.append(variable)
        return positions[key]

    for node in toposort([graph]):
        operands = tuple(position(x) for x in node.inputs)
        steps.append(_Step(tuple(x.type for x in node.outputs), node.op, operands))
        for output in node.outputs:
            positions[output] = len(positions)
    result = position(graph)
    return tuple(steps), result, leaves


@lru_cache(FORMS_REMEMBERED)
def _schedule(form: tuple[_Step, ...], result: int, stabilised: bool) -> _Schedule:
    """Build the graph of a form, rewrite it, and make its nodes ready to run."""
    variables: list[Variable] = []
    inputs: list[Variable] = []
    for step in form:
        if step.op is not None:
            operands = [variables[position] for position in step.operands]
            variables += Apply(step.op, operands, [kind() for kind in step.types]).outputs
        elif step.constant is not None:
            kind, data = step.constant
            variables.append(kind.make_constant(data))
        else:
            inputs.append(step.types[0]())
            variables.append(inputs[-1])
    output = variables[result]
    if stabilised:
        graph = FunctionGraph(inputs, [output], copy_inputs=False)
        _rewriter().rewrite(graph)
        # A rewrite may have brought in narrow constants or subgraph operations of its own.
        output = widened(graph.outputs, {})[0]
    nodes = list(toposort([output]))
    for node in nodes:
        node.op.prepare_node(node, None, None, "py")
    return _Schedule(inputs, nodes, output)


@cache
def _rewriter() -> Any:
    """PyMC's rewrites for a compiled density, without those that only serve a compiler."""
    mode = Mode("py", "fast_run").including("local_check_parameter_to_ninf_switch")
    # In PyTensor 3.4 this rewrite takes the wrong element of a reversed array.
    mode = mode.excluding("local_dimshuffle_subtensor")
    return SequentialGraphRewriter(
        # PyMC looks for a hand-written logistic function before anything can rearrange it.
        MergeOptimizer(),
        out2in(local_exp_over_1_plus_exp),
        mode.excluding(*FOR_COMPILERS).optimizer,
    )
