"""Unbounded counts whose distribution depends on continuous unknowns.

No list of values holds such a count's prior at every rate. So the last value of the list stands for
all from there on: it gets the whole of the prior's tail, and an upper bound on the likelihood. If
its posterior probability is negligible even so, that proves the list long enough.
"""

import math
from collections.abc import Callable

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
# A smaller chance of success is raised to this, which leaves the height of the peak as it is.
_LEAST_CHANCE = 1e-12


def _binomial_peak(y: np.ndarray, n: np.ndarray, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the n at which y successes are likeliest, with p. The present n plays no part."""
    p = np.maximum(p, _LEAST_CHANCE)
    return np.floor(y / p), p


# These log densities are concave in their first parameter, so once they fall they keep falling.
# From the value and the parameters, each gives the parameters at which it is highest.
_LOG_CONCAVE: dict[str, Callable[..., tuple[np.ndarray, ...]]] = {
    "Binomial": _binomial_peak,
    **dict.fromkeys(["Poisson", "Normal", "Laplace", "Logistic"], lambda y, _, *scale: (y, *scale)),
}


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
    """Copy a count's log prior, with log P(count >= top) at the top value of its list."""
    # All the elements of the count have the same list.
    first = states.first[site.name]
    top = states.lowest[first] + states.sizes[first] - 1
    value, *arguments = np.broadcast_arrays(site.value(evaluate), *site.arguments(evaluate))
    last = (value == top) & (density > -np.inf)
    assert site.family.law is not None
    density = density.copy()
    density[last] = site.family.law(*(x[last] for x in arguments))("logsf", top - 1)
    return density


class Ceiling:
    """Raises a child's log density, at the last values of open lists, to a bound on all beyond.

    A probability is at most 1. A density that is proved log-concave in the count is at most its
    last value if it falls there, and otherwise at most its peak. `parents` names the counts.

    Attributes
    ----------
    last, before
        Positions in one outer point's flattened log density: where a count is at the last value of
        its list, and the matching ones where it is one less.
    """

    def __init__(self, site: Site, grid: Grid, parents: frozenset[str], states: States) -> None:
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
        elements = np.broadcast_to(grid.scope_of, states.density_shape(site)).ravel()
        last, before = [np.zeros(0, dtype=int)], [np.zeros(0, dtype=int)]
        for element, position in enumerate(elements.tolist()):
            scope = grid.scopes[position]
            table = grid.table(np.arange(grid.size) * len(elements) + element, scope, states.sizes)
            axes = [axis for axis, variable in enumerate(scope) if variable in ids]
            last += [table.take(-1, axis).ravel() for axis in axes]
            before += [table.take(-2, axis).ravel() for axis in axes]
            concave = concave and len(axes) <= 1
        if own_list_follows or site.family is POTENTIAL or not (concave or site.discrete):
            raise NoClosedForm(
                f"the count '{min(parents)}' has no upper end, and the form of '{site.name}' "
                "gives no proof of how far it reaches",
                "Give it an upper end, as with pm.Truncated.",
            )
        self.site, self.concave, self.rows = site, concave, grid.size
        self.last, self.before = np.concatenate(last), np.concatenate(before)

    def __call__(self, density: np.ndarray, evaluate: Evaluator) -> np.ndarray:
        """Bound a log density whose first axis runs over the grid's rows for each outer point."""
        site = self.site
        logs = density.astype(float, order="C").reshape(len(density) // self.rows, -1)
        last, before = logs[:, self.last], logs[:, self.before]
        if self.concave:
            assert site.family.law is not None
            may_still_rise = (last > before) | (before == -np.inf)
            point, entry = np.nonzero(may_still_rise)
            row, element = np.divmod(self.last[entry], density[0].size)
            where = point * self.rows + row, *np.unravel_index(element, density.shape[1:] or 1)
            value, *arguments = (
                np.broadcast_to(x, density.shape)[where[: density.ndim]]
                for x in (site.value(evaluate), *site.arguments(evaluate))
            )
            peak = site.family.law(*_LOG_CONCAVE[site.family.name](value, *arguments))
            heights = np.log(peak("pmf", value)) if site.discrete else peak("logpdf", value)
            # An invalid parameter has no peak, and rules out every count.
            last[point, entry] = np.where(np.isnan(heights), last[point, entry], heights)
        else:
            last[~np.isnan(last)] = 0
        logs[:, self.last] = last
        return logs.reshape(density.shape)


def _is_affine(expression: Variable, names: frozenset[str], description: Description) -> bool:
    """Tell whether each element is a + b n for the named variables n, given all other unknowns.

    A log density that is concave in such a parameter is concave in n too. The proof is that every
    operation between n and the expression is affine, so False means only "not proved".
    """
    stack = [expression]
    while stack:
        variable = stack.pop()
        if variable in description.names or names.isdisjoint(description.parents([variable])):
            continue
        node, operation = variable.owner, scalar_name(variable.owner.op)
        # The positions of the inputs that depend on n.
        varying = [i for i, x in enumerate(node.inputs) if names & description.parents([x])]
        only_rearranges = set(varying) <= set(moved_inputs(node))
        if not (
            operation in ("Add", "Sub", "Neg", "Identity")
            or (operation == "Cast" and not _cast_rounds(node.inputs[0].dtype, variable.dtype))
            or (operation == "Mul" and len(varying) == 1)
            or (operation == "TrueDiv" and varying == [0])
            or only_rearranges
        ):
            return False
        stack += [node.inputs[i] for i in varying]
    return True


def _cast_rounds(source: str, target: str) -> bool:
    """Tell whether a cast between these dtypes turns fractions into integers, or any to bools."""
    return target == "bool" or (source.startswith("float") and not target.startswith("float"))
