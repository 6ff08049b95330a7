"""PyMC's own log densities, rewritten as PyMC's compiler would to keep them accurate.

Taken as written, `log(1 - 1 / (1 + exp(-x)))` is minus infinity for any x above 37. PyTensor's
rewrites turn it into `-softplus(x)`. They take tens of milliseconds, so only the part of a graph
that they could improve goes through them, and the result serves every graph of the same form.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Constant, Variable, equal_computations
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import (
    PatternNodeRewriter,
    SequentialGraphRewriter,
    node_rewriter,
    out2in,
)
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from closedform.graph.evaluation import Evaluator
from closedform.graph.internals import FAULTY_REWRITES, log_density_formula
from closedform.graph.operations import core_name, is_basic, scalar_name, widen

# How many rewritten forms are remembered.
_CACHED_FORMS = 512
# Densities subtract log Gamma terms from each other. Above this argument those terms round by more
# than 1e-3, and their noise would pass for peaks, so the density counts as not computable.
_LARGEST_GAMMA_ARGUMENT = 1e11


@dataclass
class Template:
    """A rewritten graph, as a function of its `inner_inputs`."""

    inner_inputs: list[Variable]
    inner_outputs: list[Variable]
    constants: dict[Variable, Any] = field(default_factory=dict)


@dataclass
class Stabilised:
    """An expression as a template, with the model's own expressions that feed it.

    A plain expression has no template, and is its own only input.
    """

    template: Template | None
    inputs: list[Variable]

    def __call__(self, evaluate: Evaluator, *value: np.ndarray) -> Any:
        """At the evaluator's points. A distribution's density also takes the variable's value."""
        values = [*map(evaluate, self.inputs), *value]
        if self.template is None:
            return values[0]
        return evaluate.inline(self.template, values, self.template.constants)[0]


@dataclass(frozen=True)
class _Recipe:
    """How to make a template. Recipes with equal keys make the same one."""

    key: Hashable
    make: Callable[[], Template] = field(compare=False)


@lru_cache(maxsize=_CACHED_FORMS)
def _template(recipe: _Recipe) -> Template:
    return recipe.make()


class Stabiliser:
    """Rewrites the expressions of one model, whose unknowns and constants are given."""

    def __init__(self, names: Mapping[Variable, str], constants: dict[Variable, Any]) -> None:
        self.names, self.constants = names, constants
        # For each variable met: whether it follows an unknown, and whether it is plain.
        self._facts: dict[Variable, tuple[bool, bool]] = {}

    def is_plain(self, expression: Variable) -> bool:
        """Whether the unknowns pass only through basic operations, which need no rewriting."""
        facts, stack = self._facts, [expression]
        while stack:
            variable = stack.pop()
            node = variable.owner
            if variable in facts:
                continue
            if variable in self.names or variable in self.constants or node is None:
                facts[variable] = variable in self.names, True
            elif waiting := [x for x in node.inputs if x not in facts]:
                stack += [variable, *waiting]
            else:
                varies = any(facts[x][0] for x in node.inputs)
                basic = is_basic(node) and all(facts[x][1] for x in node.inputs)
                facts[variable] = varies, basic or not varies
        return facts[expression][1]

    def expression(self, expression: Variable) -> Stabilised:
        """Any expression in the model's variables, in its accurate form."""
        if self.is_plain(expression):
            return Stabilised(None, [expression])
        return self._rewritten([expression], None, lambda roots: (roots[0], []))

    def distribution(
        self, draw: Apply, parameters: Sequence[Variable], ndims: Sequence[int], value_ndim: int
    ) -> Stabilised:
        """The log density of each draw of `draw`'s distribution, with these parameters.

        `ndims` gives the number of axes of each parameter once it lines up with the value.
        """
        dtype = _wide(draw.default_output().type.dtype)

        def formula(roots: list[Variable]) -> tuple[Variable, list[Variable]]:
            value = pt.tensor(dtype=dtype, shape=(None,) * value_ndim)
            aligned = [pt.atleast_Nd(x, n=ndim) for x, ndim in zip(roots, ndims, strict=True)]
            aligned = [x.astype("int64") if x.type.dtype == "bool" else x for x in aligned]
            return _checked_one_by_one(log_density_formula(draw, value, aligned)), [value]

        return self._rewritten(parameters, (type(draw.op), dtype, value_ndim, *ndims), formula)

    def _rewritten(
        self,
        roots: Sequence[Variable],
        kind: Hashable,
        formula: Callable[[list[Variable]], tuple[Variable, list[Variable]]],
    ) -> Stabilised:
        """Cut the roots' graph where it turns plain, and rewrite `formula` of what is above."""
        nodes = self._nodes_above_plain(roots)
        keys: dict[Variable, Hashable] = {
            output: (position, output.index)
            for position, node in enumerate(nodes)
            for output in node.outputs
        }
        # The rewrites look for numbers such as the 1 in 1 + exp(x), so those stay in the graph.
        found = {x: self._number(x) for node in nodes for x in node.inputs if x not in keys}
        numbers = {x: number for x, number in found.items() if number is not None}
        keys |= {x: number.signature() for x, number in numbers.items()}
        inputs: list[Variable] = []
        slots: dict[Variable, int] = {}
        for variable in [*(x for node in nodes for x in node.inputs), *roots]:
            if variable not in keys:
                # They must also see that exp(a + b) / (1 + exp(a + b)) has one exponent.
                twins = [i for i, x in enumerate(inputs) if nodes and _same(x, variable)]
                slots[variable] = twins[0] if twins else len(inputs)
                inputs += [] if twins else [variable]
                keys[variable] = slots[variable], _general_type(variable)

        def make() -> Template:
            symbols = [_general_type(x)() for x in inputs]
            copies = numbers | {x: symbols[slot] for x, slot in slots.items()}
            for node in nodes:
                copies.update(_rebuilt(node, copies))
            output, extra = formula([copies[x] for x in roots])
            return _optimised([*symbols, *extra], output)

        form = tuple((_signature(node), *(keys[x] for x in node.inputs)) for node in nodes)
        return Stabilised(_template(_Recipe((kind, form, *map(keys.get, roots)), make)), inputs)

    def _nodes_above_plain(self, roots: Sequence[Variable]) -> list[Apply]:
        """The operations that give what is not plain, each after those that feed it."""
        seen, plain, stack = set(), set(), list(roots)
        while stack:
            variable = stack.pop()
            if self.is_plain(variable):
                plain.add(variable)
            elif variable not in seen:
                seen.add(variable)
                stack += variable.owner.inputs
        return list(toposort([x for x in roots if x in seen], blockers=plain)) if seen else []

    def _number(self, variable: Variable) -> Constant | None:
        """The variable as a constant, if it is one known number or no array at all."""
        if not isinstance(variable.type, pt.TensorType):
            return variable if isinstance(variable, Constant) else None
        if self._facts[variable][0] or not all(variable.type.broadcastable):
            return None
        value = Evaluator(self.names, self.constants, {})(variable)[0]
        return pt.constant(value.copy(), dtype=value.dtype.name)


def _wide(dtype: str) -> str:
    return str(widen(np.zeros((), dtype)).dtype)


def _general_type(variable: Variable) -> Any:
    """The variable's type in 64 bits, with any length allowed along an axis that has several."""
    if not isinstance(variable.type, pt.TensorType):
        return variable.type
    shape = tuple(1 if length == 1 else None for length in variable.type.shape)
    return _tensor_type(variable.type.dtype, shape)


@cache
def _tensor_type(dtype: str, shape: tuple[int | None, ...]) -> Any:
    return pt.TensorType(_wide(dtype), shape)


def _same(first: Variable, second: Variable) -> bool:
    """Whether two expressions are the same operations on the same variables."""
    return first.type == second.type and equal_computations([first], [second])


def _signature(node: Apply) -> Hashable:
    """What a rebuilt node keeps of the original."""
    if isinstance(node.op, Elemwise | DimShuffle):
        return node.op
    return node.op, *(x.type for x in (*node.inputs, *node.outputs))


def _rebuilt(node: Apply, copies: Mapping[Variable, Variable]) -> dict[Variable, Variable]:
    """The node's outputs for the copies of its inputs, whose types may be wider."""
    inputs = [copies.get(x, x) for x in node.inputs]
    if isinstance(node.op, Elemwise | DimShuffle):
        outputs = node.op(*inputs, return_list=True)
    else:
        fitted = [_as_type_of(old, new) for old, new in zip(node.inputs, inputs, strict=True)]
        outputs = node.clone_with_new_inputs(fitted).outputs
    return dict(zip(node.outputs, outputs, strict=True))


def _as_type_of(original: Variable, copy: Variable) -> Variable:
    if original.type == copy.type:
        return copy
    return original.type.filter_variable(copy.astype(original.type.dtype))


def _checked_one_by_one(density: Variable) -> Variable:
    """Let an invalid parameter rule out only the draws that use it.

    PyMC rules out the whole array. The sum is the same, but this way each element of the density
    depends on its own parameters alone.
    """
    conditions = []
    while density.owner is not None and isinstance(density.owner.op, CheckParameterValue):
        node, density = density.owner, density.owner.inputs[0]
        conditions += [x.all(range(density.type.ndim, x.type.ndim)) for x in conditions_of(node)]
    return pt.switch(reduce(pt.and_, conditions), density, -np.inf) if conditions else density


def conditions_of(check: Apply) -> list[Variable]:
    """The arrays of truth values that one of PyMC's parameter checks requires to be all true."""
    conditions, stack = [], check.inputs[1:]
    while stack:
        condition = stack.pop()
        node = condition.owner
        name = "" if node is None else core_name(node.op)
        pools = name == "All" and condition.type.ndim == 0
        if pools or name in ("MakeVector", "ScalarFromTensor"):
            stack += node.inputs
        else:
            conditions.append(pt.as_tensor(condition))
    return conditions


def _optimised(inputs: list[Variable], output: Variable) -> Template:
    """Put the graph's constants in 64 bits, and apply PyTensor's rewrites."""
    copies: dict[Variable, Variable] = {}
    for node in list(toposort([output])):
        if isinstance(node.op, Elemwise | DimShuffle):
            for x in node.inputs:
                if isinstance(x, Constant):
                    copies[x] = pt.constant(x.data, dtype=_wide(x.type.dtype))
        copies.update(_rebuilt(node, copies))
    graph = FunctionGraph(inputs, [copies.get(output, output)], clone=True)
    _rewriter().rewrite(graph)
    for node in graph.toposort():
        if scalar_name(node.op) == "GammaLn" and node.inputs[0].type.dtype.startswith("float"):
            (x,) = node.inputs
            graph.change_node_input(node, 0, pt.switch(x > _LARGEST_GAMMA_ARGUMENT, np.nan, x))
    return Template(list(graph.inputs), list(graph.outputs))


@node_rewriter([pt.le])
def _sigmoid_is_at_most_one(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """The check that a probability is at most 1 need not work out a sigmoid: only NaN fails it."""
    p, limit = node.inputs
    if p.owner is None or scalar_name(p.owner.op) != "Sigmoid" or not isinstance(limit, Constant):
        return None
    return [~pt.isnan(p.owner.inputs[0])] if limit.data.size == 1 and limit.data >= 1 else None


@cache
def _rewriter() -> Any:
    """PyTensor's usual rewrites, without those that only suit compiled code."""
    for_compilers = (
        "fusion",
        "inplace",
        "cxx_only",
        "BlasOpt",
        "local_useless_unbatched_blockwise",
    )
    usual = Mode("py", "fast_run").excluding(*for_compilers, *FAULTY_REWRITES).optimizer
    # NumPy works out both branches of a switch, so what they share is taken outside it.
    savings = [
        PatternNodeRewriter((pt.switch, "c", (f, "a"), (f, "b")), (f, (pt.switch, "c", "a", "b")))
        for f in (pt.neg, pt.softplus)
    ]
    return SequentialGraphRewriter(
        usual, out2in(*savings), out2in(*savings, _sigmoid_is_at_most_one)
    )
