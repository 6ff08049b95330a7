"""Splits a model into independent parts, and decides for each what is solved in closed form."""

from collections.abc import Callable, Iterable

import numpy as np

from closedform.engine import limits
from closedform.engine.blocks.plan import Plan, can_be_inner
from closedform.engine.discrete.network import Network
from closedform.engine.outer.axes import scalars
from closedform.engine.outer.weighted import Weighted
from closedform.engine.solution import Solution
from closedform.errors import NoClosedForm
from closedform.graph.description import Description, Site
from closedform.graph.families import OTHER
from closedform.graph.symbolic import NotConjugate


def split(sites: Iterable[Site]) -> list[list[Site]]:
    """Groups that share no unknown, each in the sites' own order."""
    sites = list(sites)
    leader = {site.name: site.name for site in sites}

    def find(name: str) -> str:
        while leader[name] != name:
            leader[name] = name = leader[leader[name]]
        return name

    for site in sites:
        for parent in site.parents:
            leader[find(parent)] = find(site.name)
    parts: dict[str, list[Site]] = {}
    for site in sites:
        parts.setdefault(find(site.name), []).append(site)
    return list(parts.values())


def set_aside(description: Description) -> tuple[list[Site], list[list[Site]]]:
    """The predictions, which integrate to one and are worked out on demand, and the other parts."""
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
    if not site.free or site.improper or site.gap:
        return False
    if site.family is OTHER:
        # An arbitrary log density need not integrate to one, but a missing value is left out.
        return site.name.endswith("_unobserved")
    return bool(site.parents) or site.size > 200 or not can_be_inner(site, description)


def _is_finite(site: Site) -> bool:
    unbounded = isinstance(site.bounds[1], float) and site.bounds[1] == np.inf
    return site.family.name == "Categorical" or (site.discrete and not unbounded)


def solve(
    description: Description, sites: list[Site], max_scalars: int = limits.SCALARS
) -> Solution:
    if all(site.discrete for site in sites if site.free):
        return Network(description, sites)
    return planned(description, sites, Weighted, max_scalars)


def planned[T](
    description: Description, sites: list[Site], use: Callable[[Plan], T], max_scalars: int
) -> T:
    """Start with all that could be conjugate inside, and move out what turns out not to be."""
    continuous = [site for site in sites if site.free and not site.discrete]
    inner = [site for site in continuous if can_be_inner(site, description)]
    reasons = {
        site: "has a prior with no conjugate rule" for site in continuous if site not in inner
    }
    while True:
        if sum(map(scalars, reasons)) > max_scalars:
            raise _too_many(reasons, max_scalars)
        plan = Plan(description, sites, inner)
        try:
            return use(plan)
        except NotConjugate as failure:
            culprit = min(
                (site for site in inner if site.name in failure.names),
                key=lambda site: (scalars(site), plan.kinds[site.name] == "gaussian"),
            )
            reasons[culprit] = failure.how
            inner = [site for site in inner if site is not culprit]


def _too_many(reasons: dict[Site, str], limit: int) -> NoClosedForm:
    largest = sorted(reasons, key=scalars, reverse=True)[:4]
    why = "; ".join(f"'{site.name}' {reasons[site]}" for site in largest)
    count = sum(map(scalars, reasons))
    if count == np.inf:
        return NoClosedForm(f"{why}, and a Wishart matrix cannot be integrated numerically")
    return NoClosedForm(
        f"{why}. That leaves at least {count:,} continuous unknowns to integrate numerically, "
        f"and the limit is {limit}"
    )
