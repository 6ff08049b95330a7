"""What changes a model's density from outside its graph, or leaves a prior improper.

The exact engine, the sampler and the evidence all ask here, so that they cannot disagree.
"""

from collections.abc import Container, Iterable

import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from closedform.errors import InvalidModel
from closedform.graph.families import IMPROPER_OPERATIONS
from closedform.graph.internals import default_transform


def keeps_support(model: pm.Model, variable: Variable) -> bool:
    """False where a transform, such as `ordered`, may rule out values that the prior allows."""
    transform = model.rvs_to_transforms.get(variable)
    if transform is None:
        return True
    default = default_transform(variable)
    if type(transform) is not type(default):
        return False
    if hasattr(transform, "transform_list"):
        return transform is default
    # Two interval transforms differ in the function that gives their bounds.
    own, usual = (getattr(x, "args_fn", None) for x in (transform, default))
    return getattr(own, "__code__", None) is getattr(usual, "__code__", None)


def outside_change(model: pm.Model, allowed: Container[Variable] = ()) -> tuple[str, str] | None:
    """Why the model's density is not the product of its distributions, and what to do; or None.

    The transforms of the `allowed` variables are the caller's own business.
    """
    for variable in model.basic_RVs:
        if type(variable.owner.op).__name__ == "MinibatchRandomVariable":
            return (
                f"'{variable.name}' has a total_size, which reweights its likelihood",
                "Remove the total_size",
            )
        if variable not in allowed and not keeps_support(model, variable):
            transform = model.rvs_to_transforms[variable]
            return (
                f"'{variable.name}' has the transform {getattr(transform, 'name', transform)!r}, "
                "which can restrict its values",
                "Remove the transform",
            )
    return None


def require_fitting_transforms(model: pm.Model, variables: Iterable[Variable]) -> None:
    """Refuse a transform with more bounds than its variable has values, which PyMC cannot sample.

    PyMC gives one to a mixture of stacked components that have different ranges.
    """
    for variable in variables:
        bounds = getattr(model.rvs_to_transforms.get(variable), "args_fn", None)
        ends = () if bounds is None else bounds(*variable.owner.inputs)
        if any(getattr(end, "ndim", 0) > variable.type.ndim for end in ends):
            raise InvalidModel(
                f"PyMC cannot sample '{variable.name}': its transform has more bounds than it has "
                "values, as for a mixture whose components have different ranges",
                "Give it default_transform=None.",
            )


def improper_priors(model: pm.Model) -> list[str]:
    """The unknowns whose prior does not integrate to one, as Flat's does not.

    The improper part may lie inside a distribution, such as the start of a random walk.
    """
    named = set(model.basic_RVs)
    return [variable.name for variable in model.free_RVs if _is_improper(variable, named)]


def _is_improper(variable: Variable, named: set[Variable]) -> bool:
    own = [variable, *(set(ancestors(variable.owner.inputs, blockers=named)) - named)]
    return any(type(x.owner.op).__name__ in IMPROPER_OPERATIONS for x in own if x.owner)
