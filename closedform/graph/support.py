"""The range of values that a random variable can take, read from its distribution."""

from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from closedform.graph.families import family_of
from closedform.graph.internals import default_transform

type Bound = float | Variable

UNKNOWN = (np.nan, np.nan)

# These put mass on single points, which an integral over a density would miss.
_WITH_ATOMS = {"CensoredRV", "DiracDeltaRV", "CustomSymbolicDistRV", "_HurdleRV"}
_RANGE_OF_TRANSFORM = {
    None: (-np.inf, np.inf),
    "log": (0.0, np.inf),
    "logodds": (0.0, 1.0),
    "circular": (-np.pi, np.pi),
}


def support(variable: Variable) -> tuple[Bound, Bound]:
    """A lower and an upper bound on each element: a number, or an expression in the parents.

    No value lies outside them, though the density may be zero in places between them. Both are
    NaN where no range can be read, and for a continuous variable that has no plain density.
    """
    family, parameters = family_of(variable)
    if family is not None:
        return family.support(*parameters)
    node, kind = variable.owner, type(variable.owner.op).__name__
    discrete = not variable.type.dtype.startswith("float")
    if node.op.ndim_supp or (not discrete and _has_atoms(variable)):
        return UNKNOWN
    if kind in ("MixtureRV", "_HurdleRV"):
        return _around_components(node.inputs[2:])
    if not discrete:
        return _range_of_transform(variable)
    if kind == "TruncatedRV":
        base = node.op.base_rv_op.make_node(*node.inputs[:-2]).default_output()
        (low, high), (lower, upper) = support(base), node.inputs[-2:]
        return _tighter(pt.maximum, low, lower), _tighter(pt.minimum, high, upper)
    return UNKNOWN


def _has_atoms(variable: Variable) -> bool:
    """Whether the distribution itself, not that of a parent, puts mass on single points."""
    parents = [x for x in ancestors(variable.owner.inputs) if x.name and x.owner]
    own = ancestors([variable], blockers=parents)
    return any(type(x.owner.op).__name__ in _WITH_ATOMS for x in set(own) - set(parents) if x.owner)


def _tighter(choose: Any, bound: Bound, limit: Variable) -> Bound:
    """The stricter of a truncation's limit and its base distribution's own bound."""
    return limit if isinstance(bound, float) and np.isnan(bound) else choose(bound, limit)


def _around_components(components: list[Variable]) -> tuple[Bound, Bound]:
    """The narrowest range that holds those of all the components of a mixture."""
    lows, highs = zip(*map(support, components), strict=True)
    stacked = len(components) == 1
    return _outermost(lows, np.minimum, stacked), _outermost(highs, np.maximum, stacked)


def _outermost(bounds: tuple[Bound, ...], outer: np.ufunc, stacked: bool) -> Bound:
    if all(isinstance(bound, float) for bound in bounds):
        return float(outer.reduce(bounds))
    tensors = [pt.as_tensor(bound).astype(float) for bound in bounds]
    if stacked:
        # One variable holds all the components, along its last axis.
        return (pt.min if outer is np.minimum else pt.max)(pt.atleast_1d(tensors[0]), axis=-1)
    return reduce(pt.minimum if outer is np.minimum else pt.maximum, tensors)


def _range_of_transform(variable: Variable) -> tuple[Bound, Bound]:
    """PyMC's default transform stretches exactly the support to the real line."""
    transform = default_transform(variable)
    name = getattr(transform, "name", None)
    if name != "interval":
        return _RANGE_OF_TRANSFORM.get(name, UNKNOWN)
    low, high = transform.args_fn(*variable.owner.inputs)
    return -np.inf if low is None else low, np.inf if high is None else high
