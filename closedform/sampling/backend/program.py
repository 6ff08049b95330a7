"""Splits a log density into the part that NUTS recomputes and the numbers that feed it.

The first part is all that gets rewritten or compiled. It holds no data, no prior's parameter and no
length, so that its fingerprint is the same for a model built again with other numbers.
"""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import SymbolicOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.rewriting.basic import out2in
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.scalar import Cast, ScalarType
from pytensor.tensor.basic import Alloc, AllocEmpty
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.rewriting.math import local_exp_over_1_plus_exp
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.type import TensorType

from closedform.graph.internals import FAULTY_REWRITES
from closedform.graph.operations import scalar_name
from closedform.sampling.points import Points, Unsupported, dependents, rebuilt

# PyTensor's rewrites for speed and stability look for these, as in x**2 and log(1 - sigmoid(x)).
LITERALS = (0, 1, -1, 0.5, -0.5, np.inf, -np.inf)
EXPONENTS = (*LITERALS, 2, -2)
# Rewritten graphs that are kept for a refit. One takes up to a few megabytes.
MAX_FORMS = 64

# A graph's free inputs, its other inputs, and its output.
type Form = tuple[list[Variable], list[Variable], Variable]

# Each entry keeps its operations alive, so that no other can take the id of one in a key.
_forms: dict[str, tuple[Form, list[Op]]] = {}


class Program:
    """A scalar expression, with all that does not depend on `free` worked out in advance.

    Parameters
    ----------
    output, free, settings
        The expression, the inputs to differentiate by, and inputs that may be changed later.
    points
        An evaluator at one point.

    Attributes
    ----------
    inputs, arrays
        The settings and the constant parts of the graph, and their values.
    lengths
        The inputs that give the shape of an array.
    literals
        The constant parts that stay in the compiled code, each as a PyTensor constant.
    nodes
        The operations that are compiled, in order.
    shapes, spans
        The shapes of the free inputs, and the part of a position that each takes.
    setting_count
        How many of the inputs, from the first, are settings.
    """

    def __init__(
        self,
        output: Variable,
        free: Sequence[Variable],
        settings: Sequence[Variable],
        points: Points,
    ) -> None:
        self.output, self.free = output, list(free)
        self.shapes = [points(x).shape[1:] for x in free]
        ends = accumulate(map(prod, self.shapes), initial=0)
        self.spans = [slice(start, end) for start, end in pairwise(ends)]
        self.setting_count = len(settings)
        varying = dependents([output], [*free, *settings])
        if output not in varying:
            raise Unsupported("its density is constant")
        fixed = {x for v in varying if v.owner for x in v.owner.inputs if x not in varying}
        self.nodes = [n for n in toposort([output], blockers=fixed) if n.outputs[0] in varying]
        self.inputs = list(settings)
        self.literals: dict[Variable, Variable] = {}
        self.lengths: set[Variable] = set()
        seen = set(varying)
        for node in self.nodes:
            for position, variable in enumerate(used_inputs(node)):
                if variable not in seen:
                    seen.add(variable)
                    self._classify(node, position, points)
        self.arrays = [points(x)[0, ...] for x in self.inputs]

    def _classify(self, node: Apply, position: int, points: Points) -> None:
        """Make a constant input of a node either a literal or an input of the program."""
        variable, is_length = node.inputs[position], _is_length(node, position)
        if not isinstance(variable.type, TensorType | ScalarType):
            if not isinstance(variable, Constant):
                raise Unsupported("it has an operation on something other than dense arrays")
            self.literals[variable] = variable
            return
        value = points(variable)[0]
        # A length of 1 decides whether an axis broadcasts, which the compiler has to know.
        special = EXPONENTS if scalar_name(node.op) == "Pow" else LITERALS
        if (is_length and np.isin(value, (1, -1)).any()) or _is_literal(variable, special):
            data = np.asarray(value, dtype=variable.type.dtype)
            self.literals[variable] = variable.type.make_constant(data[()])
        else:
            self.inputs.append(variable)
            if is_length:
                self.lengths.add(variable)

    @cached_property
    def fingerprint(self) -> tuple[str, bool]:
        """A hash of the structure, and whether it means the same in another process."""
        describer = _Describer()
        labels = {x: describer.constant(literal) for x, literal in self.literals.items()}
        text = describer.graph(self.free + self.inputs, self.nodes, [self.output], labels)
        return hashlib.sha256(text.encode()).hexdigest(), describer.portable

    def stabilised(self) -> Form:
        """Return the graph for arrays of any length, after PyTensor's rewrites for accuracy.

        They come before any gradient, or that of log(sigmoid(x)) would be of the unstable form.
        """
        key = self.fingerprint[0]
        if key not in _forms:
            free, inputs, output = self._general()
            (output,) = stabilise([output])
            if len(_forms) >= MAX_FORMS:
                del _forms[next(iter(_forms))]
            _forms[key] = (free, inputs, output), [node.op for node in self.nodes]
        return _forms[key][0]

    def _general(self) -> Form:
        """Rebuild the graph for arrays of any length, as its free inputs, others and output."""
        memo = dict(self.literals)
        arguments = []
        for variable in self.free + self.inputs:
            kind, pattern = _signature(variable)
            argument = pt.tensor(dtype=kind, shape=[1 if flag else None for flag in pattern])
            arguments.append(argument)
            is_scalar = isinstance(variable.type, ScalarType)
            memo[variable] = pt.scalar_from_tensor(argument) if is_scalar else argument
        for node in self.nodes:
            inputs = [memo[x] for x in used_inputs(node)]
            for old, new in zip(node.outputs, _for_any_length(node, inputs), strict=True):
                pairs = zip(_signature(old)[1], _signature(new)[1], strict=True)
                lost = [axis for axis, (before, now) in enumerate(pairs) if before and not now]
                memo[old] = pt.specify_broadcastable(new, *lost) if lost else new
        return arguments[: len(self.free)], arguments[len(self.free) :], memo[self.output]

    def signatures(self) -> list[tuple[str, int]]:
        """Return the dtype and number of axes of each free and other input."""
        return [(kind, len(pattern)) for kind, pattern in map(_signature, self.free + self.inputs)]


def stabilise(outputs: Sequence[Variable]) -> list[Variable]:
    """Apply PyTensor's rewrites for accuracy to a graph, in place, and return its new outputs."""
    # As in PyMC, a logistic function written by hand is found before it is rearranged.
    logistic = out2in(local_exp_over_1_plus_exp)
    outputs = rewrite_graph(list(outputs), include=["merge"], custom_rewrite=logistic)
    return rewrite_graph(outputs, include=["canonicalize", "stabilize"], exclude=FAULTY_REWRITES)


def _for_any_length(node: Apply, inputs: list[Variable]) -> list[Variable]:
    """The node's outputs for inputs whose lengths are not fixed."""
    op = node.op
    if isinstance(op, SpecifyShape):
        return inputs
    if _follows_from_properties(op):
        return type(op)(**op._props_dict())(*inputs, return_list=True)
    return rebuilt(node, inputs)


def _follows_from_properties(op: Op) -> bool:
    """Operations such as LogSumExp wrap a graph that they build anew for each shape of input."""
    return isinstance(op, SymbolicOp) and type(op).__module__ == "pytensor.tensor.special"


def used_inputs(node: Apply) -> list[Variable]:
    """Return the inputs that are compiled, which leaves out those that only assert a shape."""
    return node.inputs[:1] if isinstance(node.op, SpecifyShape) else node.inputs


def _is_length(node: Apply, position: int) -> bool:
    """Whether this input of the node gives the shape of its output."""
    return isinstance(node.op, AllocEmpty) or (
        position > 0 and isinstance(node.op, Alloc | Reshape)
    )


def _is_literal(variable: Variable, special: tuple[float, ...]) -> bool:
    """Whether the variable is a single number, written in the graph, that is one of `special`."""
    while variable.owner and (
        isinstance(variable.owner.op, DimShuffle)
        or isinstance(getattr(variable.owner.op, "scalar_op", None), Cast)
    ):
        variable = variable.owner.inputs[0]
    is_scalar = isinstance(variable, Constant) and np.size(variable.data) == 1
    return is_scalar and np.ravel(variable.data)[0] in special


def _signature(variable: Variable) -> tuple[str, tuple[bool, ...]]:
    """The variable's 64-bit dtype, and which of its axes broadcast."""
    kind = np.dtype(getattr(variable.type, "dtype", object)).kind
    dtype = {"f": "float64", "i": "int64", "u": "int64", "b": "bool"}.get(kind, "other")
    return dtype, getattr(variable.type, "broadcastable", ())


class _Describer:
    """Writes a graph as text that two graphs share only if they compute the same thing."""

    def __init__(self) -> None:
        self.portable = True

    def graph(
        self,
        inputs: Sequence[Variable],
        nodes: Sequence[Apply],
        outputs: Sequence[Variable],
        labels: dict[Variable, str],
    ) -> str:
        def label(variable: Variable) -> str:
            return labels[variable] if variable in labels else self.constant(variable)

        labels.update((x, f"input{position}") for position, x in enumerate(inputs))
        lines = [str([_signature(x) for x in inputs])]
        for step, node in enumerate(nodes):
            types = [_signature(x) for x in node.outputs]
            lines.append(f"{self.thing(node.op)} {[label(x) for x in used_inputs(node)]} {types}")
            labels.update((x, f"{step}.{index}") for index, x in enumerate(node.outputs))
        return "\n".join([*lines, str([label(x) for x in outputs])])

    def constant(self, constant: Variable) -> str:
        return f"{constant.type}{self.thing(constant.data)}"

    def thing(self, thing: Any) -> str:
        if isinstance(thing, np.ndarray):
            return f"{thing.dtype}{thing.shape}{thing.tobytes().hex()}"
        if isinstance(thing, tuple | list):
            return str([self.thing(item) for item in thing])
        if not isinstance(thing, Op):
            text = repr(thing)
            self.portable &= " at 0x" not in text
            return text
        kind = type(thing)
        name = f"{kind.__module__}.{kind.__qualname__}"
        if (
            not name.startswith(("pytensor.", "pymc.", "closedform."))
            or kind.__name__ == "FromFunctionOp"
        ):
            # A user's operation may be edited between two runs, and its name stay the same.
            self.portable = False
            return f"{name} {id(thing)}"
        properties = [getattr(thing, x) for x in getattr(thing, "__props__", ())]
        text = f"{name} {thing} {self.thing(properties)}"
        if isinstance(thing, HasInnerGraph) and not _follows_from_properties(thing):
            inputs, outputs = thing.inner_inputs, thing.inner_outputs
            text += str([x.type for x in inputs]) + self.thing(getattr(thing, "info", None))
            text += self.graph(inputs, list(toposort(outputs)), outputs, {})
        return text
