"""The factors of a part that involve its discrete unknowns, each cut into small tables."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Apply, Variable

from closedform.engine.discrete import counts
from closedform.engine.discrete.elimination import Factor
from closedform.engine.discrete.lookup import looked_up
from closedform.engine.discrete.scopes import Grid
from closedform.engine.discrete.totals import StatesWithTotals
from closedform.errors import NoClosedForm
from closedform.graph.algebra import scatter
from closedform.graph.density import conditions_of
from closedform.graph.description import Description, Site
from closedform.graph.evaluation import Evaluator
from closedform.graph.families import POTENTIAL
from closedform.graph.operations import UNCHANGED, VaryingLength, core_name, scalar_name


class FactorGraph:
    """Which elements of the discrete unknowns each factor joins.

    Parameters
    ----------
    states
        An empty list of variables, which is filled.
    sites
        The factors, parents first.
    unknowns
        Those of them that are to be summed out. Any other unknown is taken as given.
    totalled
        The expressions in which long sums are to get running totals, besides the sites'; or None
        for no running totals at all.
    look_up
        Whether plain tables of probabilities are read off, into `looked_up`, and get no grid.

    Attributes
    ----------
    names, grids
        For each factor: the discrete variables that it involves, and the grid of its tables. A
        Potential may be several factors, and the terms of a long sum are one more.
    """

    def __init__(
        self,
        states: StatesWithTotals,
        sites: list[Site],
        unknowns: Iterable[Site],
        totalled: list[Variable] | None,
        look_up: bool,
    ) -> None:
        self.states, description = states, states.description
        summed = set(unknowns)
        factors = [piece for site in sites for piece in _pieces(site, description)]
        self.looked_up: dict[Site, Factor] = {}
        for site in factors:
            # A Categorical's list does not depend on its parents, so it can be made first.
            if early := site in summed and site.family.has_probability_rows:
                states.add(site)
            if look_up and (factor := looked_up(site, states)):
                self.looked_up[site] = factor
            elif totalled is not None:
                states.add_totals(site.parameters)
            if site in summed and not early:
                states.add(site, counts.first_list(site, sites, states))
        states.add_totals(totalled or [])
        factors += [total.terms for total in states.totals]
        self.names = {
            site: self.discrete_in(site.parameters) | ({site.name} & states.sites.keys())
            for site in factors
            if site not in self.looked_up
        }
        self.grids = {site: states.site_grid(site, names) for site, names in self.names.items()}

    def discrete_in(self, expressions: Iterable[Variable]) -> frozenset[str]:
        """Name the discrete variables, running totals among them, that the expressions use."""
        names = self.states.description.parents(expressions)
        return frozenset(name for name in names if name in self.states.sites)


def tabulated[T](
    description: Description,
    sites: list[Site],
    unknowns: list[Site],
    use: Callable[[FactorGraph], T],
    also: Iterable[Variable] = (),
    look_up: bool = False,
) -> T:
    """Return what `use` makes of the factor graph, without running totals if they do not help."""
    states = StatesWithTotals(description)
    try:
        return use(FactorGraph(states, sites, unknowns, list(also), look_up))
    except NoClosedForm:
        if states.totals:
            with suppress(NoClosedForm):
                return use(
                    FactorGraph(StatesWithTotals(description), sites, unknowns, None, look_up)
                )
        raise


def by_scope(density: np.ndarray, grid: Grid, evaluate: Evaluator) -> np.ndarray:
    """Add up a factor's log density for each scope: (rows, scopes), and NaN where undefined."""
    density = density.astype(float, copy=False)
    if len(grid.scopes) == 1:
        sums = density.reshape(len(density), -1).sum(axis=1, keepdims=True)
    elif density[0].size == len(grid.scopes) == grid.scope_of.size:
        sums = density.reshape(len(density), -1)[:, grid.element_of]
    else:
        sums = scatter(grid.scope_of[None], density, len(grid.scopes))
    return np.where(evaluate.broken[:, None], np.nan, sums) if evaluate.broken.any() else sums


def _pieces(site: Site, description: Description) -> list[Site]:
    """Write a Potential as several whose elements add up to it, with no sum left on top."""
    if site.family is not POTENTIAL:
        return [site]
    return [replace(site, parameters=[x]) for x in _addends(site.parameters[0], description)]


def _is_plain_sum(node: Apply, description: Description) -> bool:
    """Tell whether the node adds up an array whose shape is the same in every state."""
    if core_name(node.op) != "Sum":
        return False
    try:
        description.shape(node.inputs[0])
    except VaryingLength:
        return False
    return True


def _addends(expression: Variable, description: Description) -> Iterator[Variable]:
    """Split a log density into the terms that it adds up, so that each can have a small scope.

    A check on the parameters becomes a term too: 0 where it holds, and minus infinity elsewhere.
    """
    stack = [expression]
    while stack:
        variable = stack.pop()
        node = variable.owner
        if variable in description.names or not description.parents([variable]):
            yield variable
        elif isinstance(node.op, UNCHANGED) or _is_plain_sum(node, description):
            stack.append(node.inputs[0])
        elif scalar_name(node.op) == "Add" and variable.type.ndim == 0 and variable.dtype != "bool":
            stack += node.inputs
        elif isinstance(node.op, CheckParameterValue) and node.op.can_be_replaced_by_ninf:
            stack.append(node.inputs[0])
            yield from (pt.switch(x, 0.0, -np.inf) for x in conditions_of(node))
        else:
            yield variable
