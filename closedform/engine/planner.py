"""Splits a model into independent parts, and decides for each what is solved in closed form."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from closedform.engine import limits
from closedform.engine.blocks.base import Block
from closedform.engine.blocks.conditional import Conditional
from closedform.engine.blocks.plan import Plan
from closedform.engine.blocks.registry import BLOCKS
from closedform.engine.network import Network
from closedform.engine.notation import MAX_LISTED
from closedform.engine.outer.axes import scalars
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.weighted import Weighted
from closedform.engine.solution import Solution
from closedform.errors import AuditFailed, InvalidModel, NoClosedForm, or_else
from closedform.graph.description import Description, Site
from closedform.graph.families import OTHER
from closedform.graph.labels import listing
from closedform.graph.symbolic import NotConjugate

# A variable that no data depend on, and that has more elements than this, is left to its prior.
# A smaller one goes to a block, where functions of it have closed forms too.
_LARGE_PRIOR = 200
# A refusal gives the reasons for this many variables, the largest first.
_REASONS_SHOWN = 4
# About how many outer points it takes to integrate over 0, 1, 2, and 3 or more scalars.
_USUAL_POINTS = (1, 1_000, 10_000, 100_000)
# Listing this many joint states, or computing this many numbers (a second), is never too dear.
_FEW_STATES, _QUICK = 8, 2e8
# The search for peaks sees each listed state on its own, so summing must be this much cheaper.
_WORTHWHILE = 10
# Under this many outer scalars, a numerical block is cheaper than making its variables outer too.
_CHEAP_SCALARS = 2
# Sobol points soon serve up to so many scalars, so that block is put off after so many numbers.
_SMALL_MODEL, _FIRST_TRY = 6, 4e8


def split(sites: Iterable[Site]) -> list[list[Site]]:
    """Divide the sites into groups that share no unknown, each in the sites' own order."""
    sites = list(sites)
    groups = DisjointSet(site.name for site in sites)
    for site in sites:
        for parent in site.parents:
            groups.merge(site.name, parent)
    parts: dict[str, list[Site]] = {}
    for site in sites:
        parts.setdefault(groups[site.name], []).append(site)
    return list(parts.values())


def set_aside(description: Description) -> tuple[list[Site], list[list[Site]]]:
    """Return the predictions, and the independent parts of all the other sites.

    A prediction is an unknown that nothing depends on. It integrates to one, so it can be left out
    and worked out on demand.
    """
    sites = [site for site in description.sites.values() if site.free or site.size]
    used = {parent for site in sites for parent in site.parents}
    leaves = {site for site in sites if site.name not in used and _is_prediction(site, description)}
    # A network takes its own finite leaves along for almost nothing.
    finite = {site for site in leaves if site.parents and _is_finite(site)}
    parts = split(site for site in sites if site in finite or site not in leaves)
    for part in parts:
        if all(site.discrete for site in part if site.free):
            leaves.difference_update(part)
    if leaves & finite:
        parts = split(site for site in sites if site not in leaves)
    return [site for site in sites if site in leaves], parts


def _is_prediction(site: Site, description: Description) -> bool:
    if not site.free or site.improper or site.gap or site.restricted:
        return False
    if site.family is OTHER:
        # An arbitrary log density need not integrate to one, but a missing value is left out.
        return site.name.endswith("_unobserved")
    if site.parents or site.discrete or site.size > _LARGE_PRIOR:
        return True
    return not _blocks_for(site, description)


def _is_finite(site: Site) -> bool:
    unbounded = isinstance(site.bounds[1], float) and site.bounds[1] == np.inf
    is_choice = site.family.has_probability_rows and not site.family.value_ndim
    return is_choice or (site.discrete and not unbounded)


def solve(
    description: Description, sites: list[Site], max_scalars: int = limits.SCALARS
) -> Solution:
    """Solve one part, integrating numerically over at most `max_scalars` numbers."""
    if all(site.discrete for site in sites if site.free):
        return Network(description, sites)
    names = listing((f"'{site.name}'" for site in sites if site.free), MAX_LISTED)
    refusal = NoClosedForm(f"no way was found to integrate over {names} within the limit on work")
    with limits.at_most(limits.TOTAL_WORK, refusal):
        return planned(description, sites, Weighted, max_scalars)


def planned[T](
    description: Description,
    sites: list[Site],
    use: Callable[[Plan], T],
    max_scalars: int,
    few_scalars: int = limits.LATTICE_SCALARS,
) -> T:
    """Find a plan that `use` accepts, and return what it makes of it.

    Closed forms come first, if they leave at most `few_scalars` outer. A numerical block is tried
    next if it leaves fewer still, and otherwise last.
    """
    closed = [block for block in BLOCKS if not block.numerical]
    continuous = (site for site in sites if site.free and not site.discrete)
    suited = (x.numerical for site in continuous for x in _blocks_for(site, description))
    if max_scalars <= limits.LATTICE_SCALARS or not any(suited):
        return _with_blocks(description, sites, closed, use, max_scalars)
    with suppress(TooManyUnknowns):
        return _with_blocks(description, sites, closed, use, few_scalars)
    refusals: list[NoClosedForm] = []
    for blocks, limit, own in (
        (BLOCKS, _CHEAP_SCALARS, partial(_if_numerical, partial(_if_quick, use))),
        (closed, max_scalars, use),
        (BLOCKS, max_scalars, partial(_if_numerical, use)),
    ):
        try:
            return _with_blocks(description, sites, blocks, own, limit)
        except (InvalidModel, AuditFailed):
            raise
        except NoClosedForm as refusal:
            refusals.insert(0 if blocks is closed else len(refusals), refusal)
        if blocks is closed and not isinstance(refusals[-1], TooManyUnknowns):
            # The numerical block has had its plan, and a higher limit would find the same one.
            break
    raise next((x for x in refusals if not isinstance(x, TooManyUnknowns)), refusals[0])


class TooManyUnknowns(NoClosedForm):
    """A choice of blocks leaves too many outer scalars."""


def _if_numerical[T](use: Callable[[Plan], T], plan: Plan) -> T:
    """Use a plan only if it has a numerical block. Its other blocks may still decline."""
    if plan.integrated:
        return use(plan)
    Conditional(plan, Integrand(plan).two_points())
    raise TooManyUnknowns("no numerical block applies")


def _if_quick[T](use: Callable[[Plan], T], plan: Plan) -> T:
    """Put a plan off if it is slow for a small model, or has no density at some ordinary point.

    Such a density is full of holes, which the search for peaks takes long to give up on.
    """
    integrand = Integrand(plan)
    if integrand.axes and np.isnan(integrand.log_joint(integrand.two_points())).any():
        raise TooManyUnknowns(
            f"the integral for each group does not settle, given {integrand.names}"
        )
    size = sum(scalars(site) for site in plan.sites if site.free and not site.discrete)
    allowed = _FIRST_TRY if size <= _SMALL_MODEL else np.inf
    with limits.at_most(allowed, TooManyUnknowns("the integrals for the groups are slow")):
        return use(plan)


def _with_blocks[T](
    description: Description,
    sites: list[Site],
    blocks: list[type[Block]],
    use: Callable[[Plan], T],
    max_scalars: int,
) -> T:
    """Find a plan with some of these blocks.

    Discrete unknowns are outer if their joint states are few enough, since that keeps the closed
    forms of the continuous ones. Otherwise they go to a block that sums them out.
    """

    def search[U](blocks: list[type[Block]], use: Callable[[Plan], U]) -> U:
        return _search(description, sites, blocks, use, max_scalars)

    unsummed = [block for block in blocks if not block.sums]
    work = search(unsummed, _work) if any(x.free and x.discrete for x in sites) else 0
    if work > limits.WORK:
        if description.log_tail < Description.log_tail:
            # The lists of counts have been lengthened, and may well prove too short again.
            limits.require(search(blocks, _work), limits.WORK // 5, "longer lists take {} steps")
        return search(blocks, use)
    if work:
        with or_else():
            if work > _WORTHWHILE * search(blocks, _work):
                return search(blocks, use)
    return search(unsummed, use)


def _work(plan: Plan) -> float:
    """Estimate the numbers computed under a plan, or give 0 if no other plan need be sought."""
    try:
        integrand = Integrand(plan)
    except NoClosedForm:
        return np.inf
    if any(site.discrete and block.numerical for site, block in plan.inner.items()):
        # The block may yet decline its discrete unknown, which would then have to be listed.
        Conditional(plan, integrand.two_points(), weighed=False)
    axes = min(len(integrand.axes), len(_USUAL_POINTS) - 1)
    if plan.summed or integrand.state_count > _FEW_STATES:
        with or_else():
            work = _USUAL_POINTS[axes] * integrand.state_count * integrand.cost
            return work if work > (_QUICK if axes else limits.WORK) else 0
    return 0


def _search[T](
    description: Description,
    sites: list[Site],
    blocks: list[type[Block]],
    use: Callable[[Plan], T],
    max_scalars: int,
) -> T:
    """Find a plan with these blocks that `use` accepts.

    Each unknown starts in the first block that accepts its prior. Whenever a block declines, one
    of the variables at fault moves on to its next block, or becomes outer if it has none left.
    """
    choices = {
        site: [x for x in _blocks_for(site, description) if x in blocks]
        for site in sites
        if site.free
    }
    reasons: dict[Site, str] = {}
    while True:
        integrated = {
            site: reasons.get(site, "has a prior with no conjugate rule")
            for site, left in choices.items()
            if not left and not site.discrete
        }
        if sum(map(scalars, integrated)) > max_scalars:
            raise _too_many(integrated, max_scalars)
        inner = {site: left[0] for site, left in choices.items() if left}
        try:
            return use(Plan(description, sites, inner))
        except NotConjugate as failure:
            # The smallest costs least to integrate over; among equals, the later block gives way.
            culprit = min(
                (site for site in inner if site.name in failure.names),
                key=lambda site: (scalars(site), -BLOCKS.index(inner[site])),
                default=None,
            )
            if culprit is None:
                raise
            reasons.setdefault(culprit, failure.how)
            del choices[culprit][0]


def _blocks_for(site: Site, description: Description) -> list[type[Block]]:
    return [block for block in BLOCKS if not site.restricted and block.accepts(site, description)]


def _too_many(reasons: dict[Site, str], limit: int) -> NoClosedForm:
    largest = sorted(reasons, key=scalars, reverse=True)[:_REASONS_SHOWN]
    why = "; ".join(f"'{site.name}' {reasons[site]}" for site in largest)
    count = sum(map(scalars, reasons))
    if count == np.inf:
        return TooManyUnknowns(f"{why}, and a Wishart matrix cannot be integrated numerically")
    return TooManyUnknowns(
        f"{why}. That leaves at least {count:,} continuous unknowns to integrate numerically, "
        f"and the limit is {limit}"
    )
