"""The highest point of the posterior or of the likelihood, on the variables' own scale.

A number is given only where it is the one highest point. Otherwise there is a reason, which begins
"unbounded" or "not identified" where that is proved, and "not found" where a search failed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from closedform.engine import planner
from closedform.engine.blocks.base import Unidentified
from closedform.engine.blocks.plan import Plan
from closedform.engine.discrete.counts import ListTooShort
from closedform.engine.discrete.elimination import log_max
from closedform.engine.network import Network
from closedform.engine.outer.profile import LISTED_SLACK, TIED, Optimum, Profile
from closedform.engine.outer.rivals import has_rival
from closedform.errors import AuditFailed, InvalidModel, NoClosedForm
from closedform.graph.description import Description, Site

# Newton's method by finite differences takes the square of this many evaluations for each step.
MAX_SCALARS = 24
# The log of the prior's tail where an unbounded count is cut off is multiplied by each of these.
_LIST_DEPTHS = (1, 3, 9, 27, 81, 243)

NOT_INVOLVED = "not identified: the likelihood does not involve it"


def optimum(description: Description, sites: list[Site], *, likelihood: bool) -> Optimum:
    """Find the highest point of one part. With `likelihood`, priors only say what is allowed."""
    free = [site.name for site in sites if site.free]
    seen = {name for site in sites if not site.free for name in site.parents}
    unseen = set(free) - seen if likelihood else set()

    def search(listed: Description) -> Optimum:
        if all(site.discrete for site in sites if site.free):
            return _of_network(Network(listed, sites), likelihood)
        return _of_profiles(listed, sites, likelihood, unseen)

    try:
        found = _with_long_enough_lists(description, sites, search, unseen, likelihood)
    except Unidentified:
        found = Optimum(reasons=dict.fromkeys(free, TIED))
    except NoClosedForm as refusal:
        found = Optimum(reasons=dict.fromkeys(free, not_found(refusal)))
    found.reasons |= dict.fromkeys(sorted(unseen), NOT_INVOLVED)
    return found


def not_found(refusal: NoClosedForm) -> str:
    """Word a refusal as the reason for a missing estimate. One that is final is raised again."""
    if isinstance(refusal, AuditFailed | InvalidModel):
        raise refusal
    return f"not found: {refusal.reason}"


def _with_long_enough_lists(
    description: Description,
    sites: list[Site],
    search: Callable[[Description], Optimum],
    unseen: set[str],
    likelihood: bool,
) -> Optimum:
    """Lengthen the lists of unbounded counts until the best values stay and none beyond beats them.

    A list ends where the prior is negligible, but the likelihood may be highest far beyond that.
    """
    before = None
    for depth in _LIST_DEPTHS:
        try:
            found = search(replace(description, log_tail=depth * description.log_tail))
        except ListTooShort:
            continue
        if not found.greatest:
            return found
        greatest = {name: x.tolist() for name, x in found.greatest.items() if name not in unseen}
        if greatest == before and not any(
            has_rival(description, sites, found, name, likelihood=likelihood) for name in greatest
        ):
            return found
        before = greatest
    raise NoClosedForm("a count does as well or better beyond all the values that can be listed")


def _of_profiles(
    description: Description, sites: list[Site], likelihood: bool, unseen: set[str]
) -> Optimum:
    """Search each independent part of what is left once the likelihood is cut loose."""
    restricting: set[str] = set()
    if likelihood:
        sites, restricting = _without_priors(description, sites, unseen)

    def search(plan: Plan) -> Optimum:
        return Profile(plan, likelihood, restricting, unseen).optimum()

    found = Optimum()
    for part in planner.split(sites):
        if any(site.free for site in part):
            own = planner.planned(description, part, search, MAX_SCALARS, MAX_SCALARS)
            found.values |= own.values
            found.reasons |= own.reasons
            found.greatest |= own.greatest
    return found


def _without_priors(
    description: Description, sites: list[Site], unseen: set[str]
) -> tuple[list[Site], set[str]]:
    """Drop the unknowns that the likelihood does not need, and name those whose priors restrict it.

    An unknown is cut loose from its parents, unless they decide which values it can take.
    """
    discrete = {site.name for site in sites if site.discrete}
    needed = {site.name for site in sites} - unseen
    kept, restricting = [], set()
    # Children come first here, so each can ask for its parents.
    for site in reversed(sites):
        if site.name not in needed:
            continue
        moving_ends = description.parents(x for x in site.bounds if isinstance(x, Variable))
        if (
            not site.free
            or not site.parents
            or moving_ends
            or {site.name, *site.parents} <= discrete
        ):
            needed |= site.parents
            restricting.add(site.name)
            kept.append(site)
        else:
            stand_ins = [pt.constant(np.ones(description.shape(x))) for x in site.parameters]
            description.parents(stand_ins)
            kept.append(replace(site, parameters=stand_ins, parents=frozenset()))
    return kept[::-1], restricting


def _of_network(network: Network, likelihood: bool) -> Optimum:
    """Find the best joint state by max-product variable elimination, and any ties with it."""
    factors = [
        (scope, np.where(table > -np.inf, 0, -np.inf) if likelihood and site.free else table)
        for site, own in network.factors.items()
        for scope, table in own
    ]
    options = network.eliminate(factors, log_max).best_states(LISTED_SLACK)
    extremes = np.array([np.flatnonzero(x)[[0, -1]] for x in options], dtype=int).reshape(-1, 2)
    least, greatest = (network.states.values(state[None]) for state in extremes.T)
    tied = [name for name in least if np.any(least[name] != greatest[name])]
    counts = {name: greatest[name][0] for name in network.states.cut_off}
    return Optimum(least, dict.fromkeys(tied, TIED), counts)
