"""The library's one interpreter of PyTensor graphs: NumPy, many points at once, no compiling."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from closedform.errors import NoClosedForm
from closedform.graph import indexing  # noqa: F401  (it registers its operations)
from closedform.graph.internals import shape_of_one_draw
from closedform.graph.operations import VaryingLength, fixed, is_a, perform, scalar_name, widen
from closedform.graph.symbolic import Blank, NotConjugate, Ragged, Symbolic, point_by_point

_MEASURES = (Shape, Shape_i)
_DRAWS = (RandomVariable, SymbolicRandomVariable)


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

    Attributes
    ----------
    memo
        The values worked out so far that depend on an unknown.
    broken
        For each point, whether PyMC would have raised an error, such as an index out of range.
    """

    def __init__(
        self,
        names: Mapping[Variable, str],
        constants: dict[Variable, Any],
        values: Mapping[str, Any],
    ) -> None:
        self.names, self.constants, self.values = names, constants, values
        self.memo: dict[Variable, Any] = {}
        self.broken: np.ndarray = np.zeros(1, dtype=bool)

    def report(self, broken: np.ndarray) -> None:
        """Note the points at which PyMC would raise an error."""
        self.broken = self.broken | broken

    def __call__(self, target: Variable) -> Any:
        """The expression's value, with the points along its first axis."""
        constants, memo = self.constants, self.memo
        # A stack, because a model built in a loop can be deeper than Python's recursion limit.
        stack = [target]
        while stack:
            variable = stack.pop()
            if variable in memo or variable in constants:
                continue
            node = variable.owner
            if variable in self.names:
                memo[variable] = self.unknown(variable)
            elif is_a(type(variable.type), RandomType):
                # Not a constant, so that nothing that is drawn with it passes for one.
                memo[variable] = None
            elif node is None:
                constants[variable] = _leaf(variable)
            elif waiting := [x for x in _needed(node) if x not in memo and x not in constants]:
                stack += [variable, *waiting]
            else:
                self._run(node)
        return memo[target] if target in memo else constants[target]

    def _run(self, node: Apply) -> None:
        before = self.broken
        random = is_random(node)
        result = self.draw(node) if random else self._apply(node)
        results = result if isinstance(result, list) else [result]
        memo, constants = self.memo, self.constants
        constant = memo.keys().isdisjoint(node.inputs) and all(x in constants for x in node.inputs)
        sound = self.broken is before or not self.broken.any()
        home = constants if constant and sound and not random else memo
        for output, value in zip(node.outputs, results, strict=False):
            if output not in memo and output not in constants and output not in self.names:
                home[output] = value

    def unknown(self, variable: Variable) -> Any:
        """The value of one of the model's unknowns."""
        name = self.names[variable]
        if name not in self.values:
            raise NoClosedForm(f"'{name}' is needed where only known numbers can stand")
        return self.values[name]

    def draw(self, node: Apply) -> list[Any]:
        """The outputs of a random operation that is none of the model's named variables."""
        raise NoClosedForm(
            "the model uses a random draw that is not a named variable",
            "Give it a name, as in pm.Normal('noise'), in place of pm.Normal.dist().",
        )

    def inner(self, constants: dict[Variable, Any]) -> "Evaluator":
        """An evaluator of this kind for a graph inside an operation."""
        return Evaluator({}, constants, {})

    def inline(
        self, graph: Any, values: Sequence[Any], constants: dict[Variable, Any]
    ) -> list[Any]:
        """The `inner_outputs` of a graph, given values for its `inner_inputs`."""
        inner = self.inner(constants)
        inner.memo.update(zip(graph.inner_inputs, values, strict=True))
        outputs = [inner(output) for output in graph.inner_outputs]
        self.report(inner.broken)
        return outputs

    def shape(self, variable: Variable) -> tuple[int, ...]:
        """The tensor's shape, also where its value cannot be worked out."""
        static = getattr(variable.type, "shape", ())
        return static if None not in static else self._outline(variable).shape[1:]

    def _outline(self, variable: Variable) -> Any:
        """The value, or failing that something with the same shape."""
        if None not in variable.type.shape:
            return Blank(variable.type.shape)
        try:
            return self(variable)
        except (NotConjugate, NoClosedForm):
            if isinstance(self, ShapeEvaluator):
                raise
        numbers = {name: x for name, x in self.values.items() if not isinstance(x, Symbolic)}
        shapes = ShapeEvaluator(self.names, self.constants, numbers)
        shapes.memo.update((x, y) for x, y in self.memo.items() if not isinstance(y, Symbolic))
        outline = shapes(variable)
        if isinstance(outline, Blank) and outline.lengths is None:
            raise VaryingLength
        return outline

    def _apply(self, node: Apply) -> Any:
        op = node.op
        if is_a(type(op), _MEASURES):
            return self._measure(node)
        if is_a(type(op), OpFromGraph):
            return self.inline(op, [self(x) for x in node.inputs], {})
        inputs = [self.memo[x] if x in self.memo else self.constants[x] for x in _needed(node)]
        if len(inputs) < len(node.inputs):
            return self._fill_like(node, inputs[0])
        return self._compute(node, inputs)

    def _compute(self, node: Apply, inputs: list[Any]) -> Any:
        for value in inputs:
            if type(value) is not np.ndarray and isinstance(value, Symbolic):
                if any(isinstance(x, Ragged) for x in inputs) and not isinstance(value, Blank):
                    return point_by_point(node, inputs, self.report)
                return value.apply(node, inputs, self)
        try:
            return perform(node.op, node, inputs, self.report)
        except VaryingLength:
            return point_by_point(node, inputs, self.report)

    def _fill_like(self, node: Apply, value: Any) -> Any:
        """Broadcast `value` against the node's first input, of which only the shape counts."""
        like = self._outline(node.inputs[0])
        try:
            shape = np.broadcast_shapes(like.shape[1:], value.shape[1:])
        except VaryingLength:
            return self._compute(node, [like, value])
        if isinstance(value, Symbolic):
            return value.spread(shape)
        return np.broadcast_to(value, (len(value), *shape))

    def _measure(self, node: Apply) -> Any:
        (variable,) = node.inputs
        value = self._outline(variable)
        if isinstance(value, Symbolic):
            lengths = value.measure(variable.type.ndim)
        else:
            lengths = np.array([value.shape[1:]], dtype=np.int64)
        if not isinstance(node.op, Shape_i):
            return lengths
        return lengths.spread(()) if isinstance(lengths, Symbolic) else lengths[:, node.op.i]


class ShapeEvaluator(Evaluator):
    """Works out shapes: every random variable without a value is a `Blank`."""

    def unknown(self, variable: Variable) -> Any:
        """The unknown's value if it has one here, or else a blank of its shape."""
        name = self.names[variable]
        if name in self.values:
            return self.values[name]
        if None not in variable.type.shape:
            return Blank(variable.type.shape)
        drawn = next(x for x, known in self.names.items() if known == name)
        return self.draw(drawn.owner)[drawn.index]

    def inner(self, constants: dict[Variable, Any]) -> "ShapeEvaluator":
        """Another of these."""
        return ShapeEvaluator({}, constants, {})

    def _compute(self, node: Apply, inputs: list[Any]) -> Any:
        if not isinstance(node.op, Scan) or all(x is not None for x in inputs):
            return super()._compute(node, inputs)
        # A loop that draws cannot be run, but what it carries along keeps the shape it came in.
        if node.op.info.n_nit_sot:
            raise NoClosedForm("it is drawn inside a loop")
        sources = node.op.get_oinp_iinp_iout_oout_mappings()["outer_inp_from_outer_out"]
        carried = (inputs[sources[position]] for position in range(len(node.outputs)))
        return [None if x is None else Blank(x.shape[1:]) for x in carried]

    def draw(self, node: Apply) -> list[Any]:
        """A blank with the shape of the draw, and None for the random generators."""
        op, draw = node.op, node.default_output() if node.op.default_output is not None else None
        if draw is not None and None not in draw.type.shape:
            shape = draw.type.shape
        elif isinstance(op, RandomVariable):
            shapes = [self.shape(parameter) for parameter in op.dist_params(node)]
            batches = [s[: len(s) - core] for s, core in zip(shapes, op.ndims_params, strict=True)]
            size = self.lengths(op.size_param(node))
            batch = _longest(batches) if size is None else size
            core = shape_of_one_draw(node, shapes) if op.ndim_supp else ()
            shape = (*batch, *(self.lengths(n) if isinstance(n, Variable) else n for n in core))
        elif draw is not None and any(isinstance(x.op, Scan) for x in op.fgraph.apply_nodes):
            # A loop that draws cannot be run for its shape, but PyTensor can infer that.
            given = [tuple(x.shape) if hasattr(x.type, "ndim") else None for x in node.inputs]
            shape = tuple(map(self.lengths, op.infer_shape(node, given)[draw.index]))
        else:
            return self.inline(op, [self(x) for x in node.inputs], {})
        return [Blank(shape) if output is draw else None for output in node.outputs]

    def lengths(self, expression: Variable) -> Any:
        """The known number, or list of numbers, that an expression for a shape gives; or None."""
        value = self(expression)
        if isinstance(value, Symbolic):
            raise VaryingLength
        return None if value is None else fixed(value).tolist()


def _longest(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """The shape that these broadcast to. Whether they really do is checked elsewhere."""
    ndim = max(map(len, shapes), default=0)
    padded = [(1,) * (ndim - len(shape)) + shape for shape in shapes]
    return tuple(0 if 0 in axis else max(axis) for axis in zip(*padded, strict=True))


def _leaf(variable: Variable) -> Any:
    """The value of a constant or of a `pm.Data`."""
    if isinstance(variable, SharedVariable):
        return widen(variable.get_value())[None]
    if isinstance(variable, Constant):
        # A copy: PyTensor later makes its data read-only, which breaks views of it.
        return None if variable.data is None else widen(np.array(variable.data))[None]
    raise NoClosedForm(f"the model uses {variable}, which is none of its variables")


def is_random(node: Apply) -> bool:
    """Whether the node draws from a distribution."""
    return is_a(type(node.op), _DRAWS)


def _needed(node: Apply) -> list[Variable]:
    """The inputs whose values count, and not only their shapes."""
    if is_a(type(node.op), _MEASURES + _DRAWS):
        return []
    return node.inputs[1:] if scalar_name(node.op) == "Second" else node.inputs
