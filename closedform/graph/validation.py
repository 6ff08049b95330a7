"""Refuses the shapes that PyMC rejects, though NumPy would broadcast them into another model."""

from collections.abc import Iterable
from contextlib import suppress

from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable

from closedform.errors import InvalidModel
from closedform.graph.description import Description
from closedform.graph.evaluation import ShapeEvaluator, is_random
from closedform.graph.operations import VaryingLength, core_name

_RESIZE_ALL = "After pm.set_data, all the data that go together must have the same length."


def check_shapes(description: Description, factors: Iterable[Variable]) -> None:
    """Raise `InvalidModel` unless the shapes of these variables and Potentials fit together."""
    shapes = description.shapes
    named = description.names.keys() | description.observed.keys()
    seen: set[Apply] = set()
    for factor in factors:
        data = description.constants[factor] if factor in description.observed else None
        stack = [factor.owner] if factor.owner else []
        while stack:
            node = stack.pop()
            if node in seen:
                continue
            seen.add(node)
            stack += [x.owner for x in node.inputs if x.owner and x not in named]
            # A length that follows an unknown can only be checked once there are numbers.
            with suppress(VaryingLength):
                if is_random(node):
                    own = data.shape[1:] if data is not None and node is factor.owner else None
                    _check_parameters(factor.name, node, own, shapes)
                elif any(None in getattr(x.type, "shape", ()) for x in node.inputs):
                    _check_operation(factor.name, node, shapes)


def _fits(variable: Variable, shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """PyTensor stretches only an axis that was declared to have length 1."""
    axes = zip(variable.type.shape[: len(shape)][::-1], shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(x == 1 or length == y for x, length, y in axes)


def _check_operation(name: str, node: Apply, shapes: ShapeEvaluator) -> None:
    if not isinstance(node.op, Elemwise) and core_name(node.op) != "Dot":
        return
    own = [shapes.shape(x) for x in node.inputs]
    if isinstance(node.op, Elemwise):
        target = tuple(0 if 0 in axis else max(axis) for axis in zip(*own, strict=True))
        fit = all(_fits(x, shape, target) for x, shape in zip(node.inputs, own, strict=True))
    else:
        fit = own[0][-1] == own[1][-2]
    if not fit:
        listed = " and ".join(map(str, dict.fromkeys(own)))
        raise InvalidModel(
            f"'{name}' combines arrays of the shapes {listed}, which do not fit together",
            _RESIZE_ALL,
        )


def _check_parameters(
    name: str, node: Apply, observed: tuple[int, ...] | None, shapes: ShapeEvaluator
) -> None:
    op = node.op
    # In a time series, say, the parameters need not line up with the draws.
    lined_up = isinstance(op, RandomVariable) or (op.ndim_supp == 0 and op.ndims_params)
    if not lined_up or op.default_output is None:
        return
    shape = observed if observed is not None else shapes.draw(node)[op.default_output].shape[1:]
    batch = shape[: len(shape) - op.ndim_supp]
    for parameter, core in zip(op.dist_params(node), op.ndims_params, strict=False):
        own = shapes.shape(parameter)
        if _fits(parameter, own[: len(own) - core], batch):
            continue
        # PyMC has put axes of length 1 in front, which the user never wrote.
        while len(own) > core + 1 and own[0] == 1:
            own = own[1:]
        what = f"the data of '{name}' have" if observed is not None else f"'{name}' has"
        column = len(shape) > 1 and shape[-1] == 1
        raise InvalidModel(
            f"{what} the shape {shape}, but one of its parameters has the shape {own}",
            "Pass a column as a flat array: frame['y'], not frame[['y']]."
            if column
            else f"Give them the same shape. {_RESIZE_ALL}",
        )
