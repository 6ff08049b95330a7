"""Change points: many observations that see a discrete unknown only through comparisons.

With `switch(day >= t, early, late)`, each observation has just two densities, however many values
`day` takes. The table over `day` is then made of running sums of those, which takes as many steps
as there are observations, and not their square. Nothing is subtracted, so no digits are lost.
"""

import math

import numpy as np
from pytensor.graph.basic import Variable
from scipy import sparse

from closedform.engine import limits
from closedform.engine.discrete.scopes import Grid, States
from closedform.engine.discrete.totals import with_variables
from closedform.graph.algebra import flatten
from closedform.graph.description import Site
from closedform.graph.families import OTHER

# An observation may see this many comparisons; it is evaluated for each joint outcome.
_MOST_COMPARISONS = 6


def comparisons(site: Site, states: States) -> States | None:
    """List as variables the truth values through which alone the discrete unknowns reach a site."""
    description, found = states.description, dict[Variable, str]()
    stack, seen = list(site.parameters), set()
    while stack:
        variable = stack.pop()
        names = description.parents([variable])
        if variable in seen or names.isdisjoint(states.sites):
            continue
        seen.add(variable)
        if variable in description.names:
            return None
        is_truth = getattr(variable.type, "dtype", "") == "bool" and names <= states.sites.keys()
        if is_truth and description.stabiliser.is_plain(variable):
            found[variable] = f"comparison {len(found) + 1} in {site.name}"
        else:
            stack += variable.owner.inputs
    switches = States(with_variables(description, found), [])
    for variable, name in found.items():
        own = Site(name, OTHER, [variable], description.shape(variable), site.stabiliser)
        switches.add(own, ([0] * own.size, [1] * own.size))
    return switches if found else None


def are_few(scopes: list[tuple[int, ...]], rows: int) -> bool:
    """Tell whether scopes of comparisons have far fewer outcomes than a grid has rows."""
    widest = max(map(len, scopes))
    return widest <= _MOST_COMPARISONS and 2 ** (widest + 1) < rows


class RunningSums:
    """Turns the tables over the comparisons (`small`) into the one over the unknowns (`large`).

    Down the large table's rows, each scope of the small grid keeps its first outcome for a while,
    and later its last. Those two stretches are running sums, and what lies between is listed.
    """

    def __init__(
        self, states: States, names: frozenset[str], large: Grid, switches: States, small: Grid
    ) -> None:
        rows, scopes = large.size, len(small.scopes)
        limits.require(
            rows * scopes, limits.TABLE_ENTRIES, f"'{min(names)}' needs {{}} comparisons"
        )
        # An outcome is the number of a row of the small grid.
        strides = [math.prod(small.lengths[colour + 1 :]) for colour in range(len(small.lengths))]
        places = [
            (s, x, strides[small.colours[x]]) for s, own in enumerate(small.scopes) for x in own
        ]
        scope, element, stride = np.array(places, dtype=int).reshape(-1, 3).T
        encode = sparse.csr_array((stride, (scope, element)), (scopes, len(switches.sizes)))
        chunks = []
        for count, values in states.chunks(large, names, 8 * len(switches.sizes)):
            evaluate = states.description.evaluator(values)
            truths = [
                np.broadcast_to(flatten(evaluate(x.parameters[0]), x.shape), (count, x.size))
                for x in switches.sites.values()
            ]
            encoded = (encode @ np.hstack(truths).T).T.astype(np.min_scalar_type(small.size))
            chunks.append((encoded, np.broadcast_to(evaluate.broken, count)))
        outcomes, self.broken = map(np.concatenate, zip(*chunks, strict=True))
        leading = np.logical_and.accumulate(outcomes == outcomes[0])
        trailing = np.logical_and.accumulate(outcomes[::-1] == outcomes[-1])[::-1] & ~leading
        changing = np.flatnonzero(trailing[-1])
        between = np.nonzero(~leading & ~trailing)
        row = np.concatenate(
            [leading.sum(axis=0) - 1, trailing.argmax(axis=0)[changing], between[0]]
        )
        scope = np.concatenate([np.arange(scopes), changing, between[1]])
        stretch = np.repeat([0, 1, 2], [scopes, len(changing), len(between[0])])
        self.matrix = sparse.csr_array(
            (
                np.ones(len(row)),
                (stretch * rows + row, outcomes[row, scope] * np.int64(scopes) + scope),
            ),
            (3 * rows, small.size * scopes),
        )

    def __call__(self, logs: np.ndarray) -> np.ndarray:
        """Map an array of (the small grid's entries, points) to (the large grid's rows, points)."""
        up_to, from_on, between = np.split(self.matrix @ logs, 3)
        table = up_to[::-1].cumsum(axis=0)[::-1] + from_on.cumsum(axis=0) + between
        table[self.broken] = np.nan
        return table
