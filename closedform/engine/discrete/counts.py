"""Unbounded counts whose distribution depends on continuous unknowns.

No list of values holds such a count's prior at every rate. So the last value of the list stands for
all from there on: it gets the whole of the prior's tail, and an upper bound on the likelihood. If
its posterior probability is negligible even so, that proves the list long enough.
"""

import math

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine.discrete.scopes import Grid, States
from closedform.errors import NoClosedForm
from closedform.graph.description import Description, Site
from closedform.graph.evaluation import Evaluator
from closedform.graph.families import POTENTIAL
from closedform.graph.operations import moved_inputs, scalar_name

# A first guess at a list's length: this many values, and this many for each unit of the data.
_SHORTEST_LIST, _VALUES_PER_UNIT = 60, 4
# These log densities are concave in their first parameter, so once they fall they keep falling.
_LOG_CONCAVE = {"Binomial", "Poisson", "Normal", "Laplace", "Logistic"}


class ListTooShort(NoClosedForm):
    """An unbounded count has posterior probability where its list of values ends."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"the data put '{name}' beyond the values that can be listed, or leave it a long tail",
            "Check the data against the prior.",
        )


def first_list(site: Site, sites: list[Site], states: States) -> tuple[list[int], list[int]] | None:
    """Give the ends of an open list for such a count, and None for any other variable.

    The list grows in step with `Description.log_tail`.
    """
    low, high = site.bounds
    if not isinstance(high, float) or high < np.inf or site.family.law is None:
        return None
    if all(name in states.sites for name in site.parents):
        return None
    data = [x.data for x in sites if site.name in x.parents and x.data is not None]
    largest = max((np.abs(x).max(initial=0) for x in data), default=0)
    depth = states.description.log_tail / Description.log_tail
    states.open_ended.append(site.name)
    states.cut_off.append(site.name)
    top = math.ceil(depth * (_SHORTEST_LIST + _VALUES_PER_UNIT * largest))
    return [int(low)] * site.size, [top] * site.size


def with_tail(site: Site, density: np.ndarray, evaluate: Evaluator, states: States) -> np.ndarray:
    """Give the last value of the site's own list the probability of all from there on."""
    first = states.first[site.name]
    top = states.lowest[first] + states.sizes[first] - 1
    value, *arguments = np.broadcast_arrays(site.value(evaluate), *site.arguments(evaluate))
    last = (value == top) & (density > -np.inf)
    assert site.family.law is not None
    density = density.copy()
    density[last] = site.family.law(*(x[last] for x in arguments))("logsf", top - 1)
    return density


class Ceiling:
    """Raises a child's tables, at the last values of open lists, to a bound on all beyond.

    A probability is at most 1. A density that is proved log-concave in the count, and that falls
    at the end of the list, is at most its last value.
    """

    def __init__(self, site: Site, grid: Grid, parents: frozenset[str], states: States) -> None:
        self.name, self.discrete = min(parents), site.discrete
        description, ids = states.description, {x for name in parents for x in states.ids(name)}
        concave = (
            site.family.name in _LOG_CONCAVE
            and _is_affine(site.parameters[0], parents, description)
            and parents.isdisjoint(description.parents(site.parameters[1:]))
        )
        ends = description.parents(x for x in site.bounds if isinstance(x, Variable))
        own_list_follows = site.name in states.sites and (
            site.name in states.cut_off or ends & parents
        )
        entries = np.arange(grid.size * len(grid.scopes)).reshape(grid.size, -1)
        last, before = [np.zeros(0, dtype=int)], [np.zeros(0, dtype=int)]
        for column, scope in zip(entries.T, grid.scopes, strict=True):
            table = grid.table(column, scope, states.sizes)
            axes = [axis for axis, variable in enumerate(scope) if variable in ids]
            last += [table.take(-1, axis).ravel() for axis in axes]
            before += [table.take(-2, axis).ravel() for axis in axes]
            concave = concave and len(axes) <= 1
        if own_list_follows or site.family is POTENTIAL or not (concave or site.discrete):
            raise NoClosedForm(
                f"the count '{self.name}' has no upper end, and the form of '{site.name}' gives no "
                "proof of how far it reaches",
                "Give it an upper end, as with pm.Truncated.",
            )
        self.concave, self.last, self.before = concave, np.concatenate(last), np.concatenate(before)

    def apply(self, logs: np.ndarray) -> None:
        """Change an array of (entries, points) in place."""
        last, before = logs[self.last], logs[self.before]
        rising = ((last > before) | (before == -np.inf)) if self.concave else ~np.isnan(last)
        if not self.discrete and np.any(rising & (last > -np.inf)):
            raise ListTooShort(self.name)
        logs[self.last] = np.where(rising & self.discrete, 0, last)


def _is_affine(expression: Variable, names: frozenset[str], description: Description) -> bool:
    """Tell whether each element is a + b n for the named variables n, given all other unknowns."""
    stack = [expression]
    while stack:
        variable = stack.pop()
        if variable in description.names or names.isdisjoint(description.parents([variable])):
            continue
        node, name = variable.owner, scalar_name(variable.owner.op)
        moving = [i for i, x in enumerate(node.inputs) if names & description.parents([x])]
        from_whole = not node.inputs[0].type.dtype.startswith("float")
        keeps_value = variable.type.dtype.startswith("float") or (
            from_whole and variable.dtype != "bool"
        )
        if not (
            name in ("Add", "Sub", "Neg", "Identity")
            or (name == "Cast" and keeps_value)
            or (name == "Mul" and len(moving) == 1)
            or (name == "TrueDiv" and moving == [0])
            or set(moving) <= set(moved_inputs(node))
        ):
            return False
        stack += [node.inputs[i] for i in moving]
    return True
