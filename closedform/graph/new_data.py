"""Rebuilds one variable of a model for new values of its `pm.Data`, to predict with."""

from collections.abc import Mapping

import numpy as np
import pytensor
from numpy.typing import ArrayLike
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.basic import MvNormalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import Subtensor

from closedform.errors import InvalidModel, NoClosedForm
from closedform.graph.description import Description
from closedform.graph.evaluation import is_random
from closedform.graph.operations import core_name, reduced_axes
from closedform.graph.validation import check_shapes


def with_new_data(
    description: Description, variable: Variable, data: Mapping[str, ArrayLike]
) -> Variable:
    """Copy an observed variable or a Deterministic, with new data in its own expression.

    The unknowns stay the model's own, so their posterior still rests on the old data. A copy of
    an observed variable takes its shape from its parameters.
    """
    copies = _replacements(description, data)
    named = (description.names.keys() | description.observed.keys()) - {variable}
    nodes = list(toposort([variable], blockers=named))
    used = {x for node in nodes for x in node.inputs}
    for parent in used & description.names.keys():
        if changed := [x.name for x in ancestors([parent]) if x in copies]:
            raise NoClosedForm(
                f"the unknown '{description.names[parent]}' itself depends on the data "
                f"'{changed[0]}', so its posterior says nothing about new ones",
                "Add the new cases to the model as variables that are not observed.",
            )
    for parent in (used & description.observed.keys()) - {variable}:
        if not copies.keys().isdisjoint(ancestors([parent])):
            raise NoClosedForm(
                f"'{variable.name}' uses the old observations of '{parent.name}', which would "
                "change with the new data too",
                "Add the new cases to the model as variables that are not observed.",
            )
    if used.isdisjoint(copies):
        raise ValueError(f"'{variable.name}' does not depend on the data {list(data)}")
    for node in nodes:
        _require_same_meaning(node, description, copies, variable)
        if is_random(node):
            copies[node.default_output()] = _redrawn(node, copies, variable.name)
        elif any(x in copies for x in node.inputs):
            try:
                rebuilt = node.op.make_node(*(copies.get(x, x) for x in node.inputs))
            except (IndexError, TypeError, ValueError) as error:
                reason = f"the new data do not fit the rest of '{variable.name}' ({error})"
                raise InvalidModel(
                    reason, "Give them in the form that the old ones had."
                ) from error
            copies.update(zip(node.outputs, rebuilt.outputs, strict=True))
    copy = copies[variable]
    copy.name = variable.name
    description.parents(copy.owner.inputs)
    try:
        check_shapes(description, [copy])
    except InvalidModel as error:
        advice = "Give new values for all the data that go together, each a pm.Data in the model."
        raise InvalidModel(error.reason, advice) from None
    return copy


def _require_same_meaning(
    node: Apply, description: Description, changed: Mapping[Variable, Variable], variable: Variable
) -> None:
    """Refuse a step that links the rows of the data, so that new rows cannot stand in for old."""
    is_changed = bool(node.inputs) and node.inputs[0] in changed and variable.type.ndim > 0
    # With unknowns in it, a sum may run over predictors. Not so if all are scalars, and so is it.
    unknowns = [description.sites[x] for x in description.parents(node.inputs)]
    is_scalar = not any(x.shape for x in unknowns) and getattr(node.outputs[0], "ndim", 0) == 0
    over_rows = not unknowns or is_scalar
    if is_changed and over_rows and _is_summary(node, changed):
        raise NoClosedForm(
            f"'{variable.name}' uses a summary of all the rows of the data, such as their mean or "
            "the first, and that of the new rows would change what the unknowns stand for",
            "Work the summary out with NumPy, before the model.",
        )
    if isinstance(node.op, MvNormalRV) and node.op.dist_params(node)[1] in changed:
        raise NoClosedForm(
            f"the covariance of '{variable.name}' depends on the data, so new values would be "
            "correlated with the old observations",
            "For a Gaussian process, add gp.conditional('new', X_new) to the model.",
        )


def _is_summary(node: Apply, changed: Mapping[Variable, Variable]) -> bool:
    """Whether the step turns the rows of its input into one, as `x.mean()` and `x[0]` do."""
    rows = node.inputs[0]
    if isinstance(node.op, Subtensor):
        # A whole number that is picked from a computed array is one of its lengths.
        is_data = rows.owner is None or rows.type.dtype.startswith("float")
        return is_data and node.outputs[0].type.ndim == 0
    if core_name(node.op) == "Dot":
        return all(x in changed for x in node.inputs) and all(node.outputs[0].type.broadcastable)
    # PyMC's own checks, and its counts of elements, use All, Any and Prod.
    return core_name(node.op) in ("Sum", "Max", "Min") and -rows.type.ndim in reduced_axes(node)


def _replacements(
    description: Description, data: Mapping[str, ArrayLike]
) -> dict[Variable, Variable]:
    """Map each named `pm.Data` to one that holds its new values."""
    copies = {}
    for name, values in data.items():
        if name not in description.data:
            known = f"It has {list(description.data)}." * bool(description.data)
            advice = known or f"Write {name} = pm.Data({name!r}, {name}) in the model."
            raise KeyError(f"the model has no pm.Data called {name!r}. {advice}")
        old = description.data[name]
        new = np.array(values, dtype=float, ndmin=old.type.ndim)
        if new.ndim != old.type.ndim or not new.size or not np.isfinite(new).all():
            axes = f"{old.type.ndim} {'axis' if old.type.ndim == 1 else 'axes'}"
            raise ValueError(f"the new '{name}' must hold finite numbers along {axes}")
        # Whole numbers stay whole, since they may be an index; fractions are never cut.
        stays_whole = not old.type.dtype.startswith("float") and np.all(new % 1 == 0)
        if stays_whole:
            new = new.astype(
                bool if old.type.dtype == "bool" and np.isin(new, (0, 1)).all() else int
            )
        copies[old] = pytensor.shared(new, name=name)
    return copies


def _redrawn(node: Apply, copies: Mapping[Variable, Variable], name: str) -> Variable:
    """The random draw with its new parameters, and without the size of the old observations."""
    op = node.op
    try:
        parameters = [copies.get(x, x) for x in op.dist_params(node)]
        if isinstance(op, RandomVariable):
            return op.make_node(op.rng_param(node), None, *parameters).default_output()
        return op.rebuild_rv(*parameters, size=None)
    except (NotImplementedError, TypeError, ValueError) as error:
        raise NoClosedForm(
            f"'{name}' cannot be rebuilt for the new data ({error})",
            "Use pm.set_data and pm.sample_posterior_predictive on post.draw(n).",
        ) from error
