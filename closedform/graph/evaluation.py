"""Walks an expression, with numbers or symbolic values in place of the model's variables."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from closedform.errors import NoClosedForm
from closedform.graph.operations import fixed, perform, scalar_name, widen


class NotConjugate(Exception):
    """One of `names` is used in a way that no closed form covers."""

    def __init__(self, names: list[str], how: str) -> None:
        super().__init__(names, how)
        self.names = names
        self.how = how


class Symbolic(ABC):
    """A tensor known by how it depends on some variables, not by its numbers."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """As a value's shape: the number of points first."""

    @abstractmethod
    def apply(self, node: Apply, inputs: list[Any], evaluator: "Evaluator") -> Any:
        """The node's output, given that this is one of its inputs."""

    @abstractmethod
    def spread(self, shape: tuple[int, ...]) -> "Symbolic":
        """Broadcast to a tensor of this shape."""


class Evaluator:
    """Evaluates expressions at a set of points.

    Parameters
    ----------
    names
        The model variable that each graph variable stands for.
    constants
        Values that depend on no unknown. Shared between evaluators, and added to.
    values
        By variable name, an array with the points along its first axis, or a `Symbolic`.
    """

    def __init__(
        self,
        names: Mapping[Variable, str],
        constants: dict[Variable, Any],
        values: Mapping[str, Any],
        *,
        shapes_only: bool = False,
    ) -> None:
        self.names, self.constants, self.values = names, constants, values
        self.shapes_only = shapes_only
        self.memo: dict[Variable, Any] = {}
        # Points at which PyMC would raise an error, such as an index out of range.
        self.broken: np.ndarray = np.zeros(1, dtype=bool)

    def report(self, broken: np.ndarray) -> None:
        self.broken = self.broken | broken

    def __call__(self, target: Variable) -> Any:
        constants, memo = self.constants, self.memo
        # A stack, because a model built in a loop can be deeper than Python's recursion limit.
        stack = [target]
        while stack:
            variable = stack.pop()
            if variable in constants or variable in memo:
                continue
            node = variable.owner
            if variable in self.names:
                memo[variable] = self._named(variable)
            elif isinstance(variable.type, RandomType):
                constants[variable] = None
            elif isinstance(variable, Constant):
                # A copy: PyTensor later makes its data read-only, which breaks views of it.
                data = variable.data
                constants[variable] = None if data is None else widen(np.array(data))[None]
            elif node is None:
                raise NoClosedForm(f"the model uses {variable}, which is none of its variables")
            elif waiting := [x for x in _needed(node) if x not in constants and x not in memo]:
                stack += [variable, *waiting]
            else:
                before = self.broken
                result = self._apply(node)
                results = result if isinstance(result, list) else [result]
                constant = all(x in constants for x in node.inputs) and not _is_random(node)
                sound = self.broken is before or not self.broken.any()
                home = constants if constant and sound else memo
                home.update(zip(node.outputs, results, strict=False))
        return constants[target] if target in constants else memo[target]

    def shape(self, variable: Variable) -> tuple[int, ...]:
        """The tensor's shape, also where its value cannot be worked out."""
        static = getattr(variable.type, "shape", ())
        if None not in static:
            return static
        try:
            return self(variable).shape[1:]
        except (NotConjugate, NoClosedForm):
            if self.shapes_only:
                raise
        numbers = {name: x for name, x in self.values.items() if not isinstance(x, Symbolic)}
        return Evaluator(self.names, self.constants, numbers, shapes_only=True).shape(variable)

    def _named(self, variable: Variable) -> Any:
        name = self.names[variable]
        if name in self.values:
            return self.values[name]
        if not self.shapes_only:
            raise NoClosedForm(f"'{name}' is needed where only known numbers can stand")
        if None in variable.type.shape:
            drawn = next(x for x, known in self.names.items() if known == name)
            return self._random(drawn.owner)[drawn.index]
        return widen(np.ones((1, *variable.type.shape)), variable.type.dtype)

    def _apply(self, node: Apply) -> Any:
        op = node.op
        if isinstance(op, Shape | Shape_i):
            lengths = np.array([self.shape(node.inputs[0])], dtype=np.int64)
            return lengths[:, op.i] if isinstance(op, Shape_i) else lengths
        if _is_random(node):
            if not self.shapes_only:
                raise NoClosedForm("the model uses a random draw that is not a named variable")
            return self._random(node)
        if scalar_name(op) == "Second":
            value = self(node.inputs[1])
            shape = np.broadcast_shapes(self.shape(node.inputs[0]), value.shape[1:])
            if isinstance(value, Symbolic):
                return value.spread(shape)
            return np.broadcast_to(value, (len(value), *shape))
        if isinstance(op, OpFromGraph):
            return self._inline(node)
        inputs = [self.constants[x] if x in self.constants else self.memo[x] for x in node.inputs]
        for value in inputs:
            if isinstance(value, Symbolic):
                return value.apply(node, inputs, self)
        return perform(op, node, inputs, self.report)

    def _inline(self, node: Apply) -> list[Any]:
        names = {inner: str(position) for position, inner in enumerate(node.op.inner_inputs)}
        values = {str(position): self(outer) for position, outer in enumerate(node.inputs)}
        inner = Evaluator(names, {}, values, shapes_only=self.shapes_only)
        outputs = [inner(output) for output in node.op.inner_outputs]
        self.report(inner.broken)
        return outputs

    def _random(self, node: Apply) -> list[Any]:
        """Stand-ins with the shape of a draw."""
        op, draw = node.op, node.default_output() if node.op.default_output is not None else None
        if draw is not None and None not in draw.type.shape:
            shape = draw.type.shape
        elif isinstance(op, RandomVariable):
            shapes = [self.shape(parameter) for parameter in op.dist_params(node)]
            size = self(op.size_param(node))
            batches = [s[: len(s) - core] for s, core in zip(shapes, op.ndims_params, strict=True)]
            batch = np.broadcast_shapes(*batches) if size is None else tuple(fixed(size).tolist())
            core = op._supp_shape_from_params(op.dist_params(node), shapes) if op.ndim_supp else ()
            shape = (*batch, *(fixed(self(n)) if isinstance(n, Variable) else n for n in core))
        else:
            return self._inline(node)
        stand_in = widen(np.ones((1, *shape)), draw.type.dtype if draw is not None else float)
        return [stand_in if output is draw else None for output in node.outputs]


def _is_random(node: Apply) -> bool:
    return isinstance(node.op, RandomVariable | SymbolicRandomVariable)


def _needed(node: Apply) -> list[Variable]:
    """The inputs whose values count, and not only their shapes."""
    if isinstance(node.op, Shape | Shape_i) or _is_random(node):
        return []
    return node.inputs[1:] if scalar_name(node.op) == "Second" else node.inputs
