"""Copies a model so that PyMC's density and draws are those that the user wrote.

PyMC 6.5 departs from the written model, without a warning, in three ways:

- A small constant is held in 8 bits, so that ``switch(z, 100, 20) * 2`` comes out as -56.
- An ``MvNormal`` with a stack of precision matrices gets a wrong density.
- Two variables that are built from one ``.dist`` share its draws, and so are correlated.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.custom import CustomSymbolicDistRV
from pytensor.compile.builders import OpFromGraph, SymbolicOp, construct_nominal_fgraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar import Cast
from pytensor.tensor.basic import ARange, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.type import RandomType

from closedform.errors import InvalidModel
from closedform.graph.operations import core_name, scalar_name, widen
from closedform.sampling.patterns import INDEX_ADVICE, clipped_index, integer_indices

# With `clip_indices`, a Deterministic of this name and a variable's says where none was clipped.
_IN_RANGE = "indices in range for "


def intended_model(model: pm.Model, *, clip_indices: bool = False) -> pm.Model:
    """Return a copy of the model whose density and draws, by PyMC itself, are the intended ones.

    Parameters
    ----------
    model : pm.Model
        It is left unchanged. The copy has the same names, transforms and starting values, and
        reads the same ``pm.Data``.
    clip_indices : bool
        Set this for Metropolis and SMC. They propose values that the prior rules out, and PyMC
        raises `IndexError` if such a value is used as an index. Here it is clipped instead, and
        the prior then rejects it. Pass the draws through `without_index_checks`, which refuses an
        index that the prior does allow to leave its range.
    """
    copier = _Copier(model.basic_RVs, clip_indices)
    copy = pm.Model(model=None)
    for dim, labels in model.coords.items():
        copy.add_coord(dim, labels, length=model.dim_lengths[dim])
    copies = {x: copier.named(x) for x in [*model.basic_RVs, *model.potentials]}
    copies |= {x: copier.named(x) for x in model.deterministics}

    for rv in model.basic_RVs:
        value = model.rvs_to_values[rv]
        if rv in model.observed_RVs:
            copy.observed_RVs.append(copies[rv])
            value = value.astype(copies[rv].dtype)
        else:
            copy.free_RVs.append(copies[rv])
            start = model.rvs_to_initial_values[rv]
            copy.set_initval(copies[rv], copier(start) if isinstance(start, Variable) else start)
            value = None
        transform = model.rvs_to_transforms[rv]
        copy.create_value_var(
            copies[rv], default_transform=None, transform=transform, value_var=value
        )
    copy.potentials.extend(copies[x] for x in model.potentials)
    copy.deterministics.extend(copies[x] for x in model.deterministics)
    copy.data_vars.extend(model.data_vars)
    for name, variable in model.named_vars.items():
        copy.add_named_variable(copies.get(variable, variable), model.named_vars_to_dims.get(name))
    for name, conditions in copier.in_range.items():
        pm.Deterministic(_IN_RANGE + name.replace("::", " "), pt.all(conditions), model=copy)
    return copy


def without_index_checks(posterior: xr.Dataset) -> xr.Dataset:
    """Drop the checks that `clip_indices` added to the draws; raise `InvalidModel` if one fails."""
    checks = [str(name) for name in posterior.data_vars if str(name).startswith(_IN_RANGE)]
    for check in checks:
        if not posterior[check].all():
            raise InvalidModel(
                f"'{check.removeprefix(_IN_RANGE)}' uses an index that can be out of range",
                INDEX_ADVICE,
            )
    return posterior.drop_vars(checks)


class _Copier:
    """Copies expressions in 64-bit arithmetic, sharing what they have in common.

    Calling it on an expression returns the copy. The random `variables` are copied at once, parents
    first, so that each child refers to its parents' copies.

    Attributes
    ----------
    copies
        For each expression so far, the 64-bit copy that later operations take as their input.
    in_range
        For each named variable, the conditions under which none of its indices was clipped.
    """

    def __init__(self, variables: Sequence[Variable] = (), clip_indices: bool = False) -> None:
        self.variables, self.clip_indices = set(variables), clip_indices
        self.copies: dict[Variable, Variable] = {}
        self.in_range: dict[str, list[Variable]] = {}
        # The conditions for `in_range` that have come up since the last named variable.
        self._conditions: list[Variable] = []
        # The copies before any final cast to 64 bits.
        self._uncast: dict[Variable, Variable] = {}
        for node in toposort(variables):
            for variable in self.variables.intersection(node.outputs):
                self.named(variable)

    def __call__(self, expression: Variable) -> Variable:
        for node in list(toposort([expression], blockers=self.copies)):
            if node.outputs[0] not in self.copies:
                outputs = self._apply(node, [self._copy_of(x) for x in node.inputs])
                self._uncast.update(zip(node.outputs, outputs, strict=True))
                self.copies.update(zip(node.outputs, map(_wide, outputs), strict=True))
        return self._copy_of(expression)

    def named(self, variable: Variable) -> Variable:
        """Copy a random variable, Potential or Deterministic, under its name.

        The result has no final cast to 64 bits, since PyMC would not take a cast for a random
        variable. Indices that were clipped on the way are put down to this name in `in_range`.
        """
        if variable in self.variables and variable not in self.copies:
            self._unshare_generators(variable)
        self(variable)
        copy = self._uncast.get(variable, variable)
        # Naming it must not rename another variable, or an input shared with the user's model.
        if copy.name not in (None, variable.name) or copy.owner is None:
            copy = copy.copy()
        copy.name = variable.name
        if self._conditions:
            self.in_range[variable.name], self._conditions = self._conditions, []
        return copy

    def _unshare_generators(self, variable: Variable) -> None:
        """Have the `.dist`s inside a variable copied afresh, with generators of their own.

        Otherwise two variables that are built from one `.dist` would share its draws. So the copies
        of the generators, and of all between them and this variable, are dropped from `copies`.
        """
        others = self.variables - {variable}
        stale = {
            x
            for x in ancestors([variable], blockers=others)
            if isinstance(x, SharedVariable) and isinstance(x.type, RandomType)
        }
        for node in toposort([variable], blockers=others):
            if others.isdisjoint(node.outputs) and not stale.isdisjoint(node.inputs):
                stale.update(node.outputs)
        for each in stale:
            self.copies.pop(each, None)

    def _copy_of(self, variable: Variable) -> Variable:
        """Look up a copy. An input of the graph is widened, or replaced if it is a generator."""
        if variable not in self.copies:
            is_generator = isinstance(variable.type, RandomType)
            self.copies[variable] = (
                pytensor.shared(np.random.default_rng()) if is_generator else _wide(variable)
            )
        return self.copies[variable]

    def _apply(self, node: Apply, inputs: list[Variable]) -> list[Variable]:
        """Apply the node's operation to the copied inputs, adapting it to their wider types."""
        op = node.op
        if self.clip_indices:
            inputs = self._clipped(node, inputs)
        if isinstance(op, Elemwise) and scalar_name(op) in ("TrueDiv", "Reciprocal"):
            # Compiled by Numba, the reciprocal of a whole number has only single precision.
            inputs = [x.astype("float64") for x in inputs]
        retyped = any(old.type != new.type for old, new in zip(node.inputs, inputs, strict=True))
        if isinstance(op, SymbolicOp):
            return op(*inputs, return_list=True)
        if isinstance(op, OpFromGraph):
            is_users = type(op) is OpFromGraph or isinstance(op, CustomSymbolicDistRV)
            op = _with_wide_inner_graph(op, inputs) if retyped or is_users else op
        elif isinstance(op, HasInnerGraph) or getattr(op, "itypes", None):
            # A loop, or a user's own operation, takes only the types that it was made for.
            pairs = zip(node.inputs, inputs, strict=True)
            inputs = [new if new.type == old.type else new.astype(old.dtype) for old, new in pairs]
        elif isinstance(op, Blockwise) and core_name(op) == "MatrixInverse":
            # PyMC's faulty rewrite looks for an operation equal to `pt.linalg.inv`. Another letter
            # in the signature hides this one from it, and changes nothing else.
            if inputs[0].ndim > 2:
                op = Blockwise(op.core_op, signature="(side,side)->(side,side)")
        elif _is_narrow(node.outputs[0]):
            return _in_64_bits(node, inputs)
        if op is node.op and not retyped:
            outputs = node.clone_with_new_inputs(inputs).outputs
        else:
            outputs = op.make_node(*inputs).outputs
        for old, new in zip(node.outputs, outputs, strict=True):
            # A tag can mark a matrix as triangular, which spares a Cholesky decomposition.
            new.tag.__update__(old.tag)
        return outputs

    def _clipped(self, node: Apply, inputs: list[Variable]) -> list[Variable]:
        """The node's inputs, with each unknown index kept within its axis."""
        inputs = list(inputs)
        for position, axis in integer_indices(node):
            if not self.variables.isdisjoint(ancestors([node.inputs[position]])):
                index = inputs[position]
                inputs[position] = clipped_index(index, inputs[0].shape[axis])
                self._conditions.append(pt.eq(inputs[position], index).all())
        return inputs


def _wide_dtype(variable: Variable) -> str:
    return str(widen(np.zeros((), variable.dtype)).dtype)


def _is_narrow(variable: Variable) -> bool:
    return isinstance(variable.type, pt.TensorType) and variable.dtype != _wide_dtype(variable)


def _wide(variable: Variable) -> Variable:
    """The variable in 64 bits. A constant stays a constant, and anything else is cast."""
    if not _is_narrow(variable):
        return variable
    if isinstance(variable, Constant):
        return variable.type.clone(dtype=_wide_dtype(variable)).make_constant(widen(variable.data))
    return variable.astype(_wide_dtype(variable))


def _in_64_bits(node: Apply, inputs: list[Variable]) -> list[Variable]:
    """Apply an operation whose result was narrow, replacing one that insists on a narrow type."""
    op, dtype = node.op, _wide_dtype(node.outputs[0])
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, Cast):
        return [inputs[0].astype(dtype)]
    if isinstance(op, Elemwise) and all(x.dtype == "bool" for x in inputs):
        inputs = [x.astype("int64") for x in inputs]
    elif isinstance(op, MakeVector | ARange):
        op = type(op)(dtype)
    elif isinstance(op, CAReduce) and op.dtype is not None:
        op = op.clone(dtype=dtype, acc_dtype=dtype)
    outputs = op.make_node(*inputs).outputs
    outputs[0].tag.__update__(node.outputs[0].tag)
    return outputs


def _with_wide_inner_graph(op: OpFromGraph, inputs: list[Variable]) -> Op:
    """The same operation, with its inner graph copied for inputs of these types."""
    graph, copier = op.fgraph.unfreeze(), _Copier()
    stand_ins = [x.type() for x in inputs]
    copier.copies.update(zip(graph.inputs, stand_ins, strict=True))
    outputs = [copier(x) for x in graph.outputs]
    return op.clone_with_inner_graph(construct_nominal_fgraph(stand_ins, outputs))
