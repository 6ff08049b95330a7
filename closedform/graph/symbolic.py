"""Values that stand in for numbers while an expression is evaluated.

The evaluator hands an operation to any input that is `Symbolic`. That is how one walk of the graph
can give numbers, shapes, dependencies or conjugate forms.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from pytensor.graph.basic import Apply

from closedform.errors import InvalidModel
from closedform.graph.operations import Report, VaryingLength, perform, scalar_name, widen
from closedform.graph.shapes import sets_length


class NotConjugate(Exception):
    """One of `names` is used in a way that no closed form covers, which `how` describes."""

    def __init__(self, names: list[str], how: str) -> None:
        super().__init__(names, how)
        self.names = names
        self.how = how


class Listener(Protocol):
    """What a symbolic value needs of the evaluator."""

    def report(self, broken: np.ndarray) -> None:
        """Note the points at which PyMC would raise an error."""


class Symbolic(ABC):
    """A tensor known by how it depends on some variables, not by its numbers."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The number of points, then the tensor's shape. Raises `VaryingLength` if it has none."""

    @abstractmethod
    def apply(self, node: Apply, inputs: list[Any], evaluator: Any) -> Any:
        """The node's output, given that this is one of its inputs."""

    def spread(self, shape: tuple[int, ...]) -> "Symbolic":
        """Broadcast to a tensor of this shape."""
        raise VaryingLength

    def measure(self, ndim: int) -> Any:
        """The value of `tensor.shape`, for a tensor with `ndim` axes."""
        return np.array([self.shape[1:]], dtype=np.int64)


@dataclass
class Blank(Symbolic):
    """A tensor whose numbers are unknown. `lengths` is None where its shape depends on them."""

    lengths: tuple[int, ...] | None

    @property
    def shape(self) -> tuple[int, ...]:
        """One point, then the lengths."""
        if self.lengths is None:
            raise VaryingLength
        return (1, *self.lengths)

    def apply(self, node: Apply, inputs: list[Any], evaluator: Listener) -> Any:
        """Blank outputs of the right shapes."""
        return [Blank(lengths) for lengths in output_shapes(node, inputs)]

    def spread(self, shape: tuple[int, ...]) -> "Blank":
        """A blank of this shape."""
        return Blank(shape)

    def measure(self, ndim: int) -> Any:
        """The lengths, which are unknown numbers themselves if they vary."""
        return self.spread((ndim,)) if self.lengths is None else super().measure(ndim)


def output_shapes(node: Apply, inputs: list[Any]) -> list[Any]:
    """Each output's shape where some inputs are `Blank`; None where it follows their values."""
    static = [getattr(output.type, "shape", ()) for output in node.outputs]
    if not any(None in shape for shape in static):
        return static
    unknown = [position for position, x in enumerate(inputs) if isinstance(x, Blank)]
    if any(inputs[position].lengths is None for position in unknown) or sets_length(node, unknown):
        return [None if None in shape else shape for shape in static]
    stand_ins = [
        widen(np.ones((), variable.type.dtype)) + np.zeros(x.shape, bool)
        if isinstance(x, Blank)
        else x
        for variable, x in zip(node.inputs, inputs, strict=True)
    ]
    try:
        if scalar_name(node.op):
            return [np.broadcast_shapes(*(x.shape[1:] for x in inputs))] * len(node.outputs)
        result = perform(node.op, node, stand_ins, lambda broken: None)
    except ValueError as error:
        shapes = " and ".join(str(x.shape[1:]) for x in inputs if x is not None)
        raise InvalidModel(f"the shapes {shapes} do not fit together in {node.op}") from error
    return [x.shape[1:] for x in (result if isinstance(result, list) else [result])]


@dataclass
class Ragged(Symbolic):
    """Known numbers whose shape differs from point to point, such as `dice[dice > 3]`."""

    rows: list[np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        """There is no one shape."""
        raise VaryingLength

    def apply(self, node: Apply, inputs: list[Any], evaluator: Listener) -> Any:
        """Apply the operation at one point after another."""
        return point_by_point(node, inputs, evaluator.report)

    def measure(self, ndim: int) -> np.ndarray:
        """Each point's own shape."""
        return np.array([row.shape for row in self.rows], dtype=np.int64)


def point_by_point(node: Apply, inputs: list[Any], report: Report) -> list[Any]:
    """The node's outputs; each is an array if its shape is the same at all points."""
    if any(isinstance(x, Symbolic) and not isinstance(x, Ragged) for x in inputs):
        raise VaryingLength
    columns = [x.rows if isinstance(x, Ragged) else [None] if x is None else x for x in inputs]
    count = max(map(len, columns))
    broken, results = np.zeros(count, dtype=bool), []
    for point in range(count):
        own = [column[point % len(column)] for column in columns]
        failures: list[np.ndarray] = []
        result = perform(node.op, node, [x if x is None else x[None] for x in own], failures.append)
        results.append([x[0] for x in (result if isinstance(result, list) else [result])])
        broken[point] = np.any(failures)
    report(broken)
    return [
        np.stack(rows) if len({row.shape for row in rows}) == 1 else Ragged(list(rows))
        for rows in zip(*results, strict=True)
    ]
