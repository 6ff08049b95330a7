"""The coordinates in which the proposal is fitted, and the posterior's density in them."""

from typing import override

import numpy as np

from closedform.engine.outer.axes import axis_values, inside, to_coordinates, to_values
from closedform.engine.outer.integrand import Integrand
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Site
from closedform.graph.symbolic import NotConjugate


def hierarchical(integrand: Integrand) -> list[Site]:
    """List the outer Normal unknowns whose sd is set by other continuous outer unknowns.

    If an inner unknown sets the mean of one, the planner is asked to make that outer too.
    """
    description = integrand.plan.description
    sites = dict.fromkeys(axis.site for axis in integrand.axes)
    names = {site.name for site in sites}
    found = []
    for site in sites:
        scales = description.parents(site.parameters[1:])
        if site.family.name == "Normal" and not site.transform and scales and scales <= names:
            if inner := sorted(filter(integrand.plan.solves, site.parents)):
                raise NotConjugate(inner, f"is the mean of '{site.name}', which has no closed form")
            found += [site] if site.parents <= names else []
    return found


class Coordinates(Integrand):
    """An integrand whose coordinates have the `standardised` sites measured in their prior's sds.

    That is the non-centred form of a hierarchical model, in which a funnel has no narrow neck
    (Papaspiliopoulos, Roberts and Skold, 2007).

    Attributes
    ----------
    order : ndarray
        The axes, with those first that are likely to shape the others: parents, and scales.
    """

    def __init__(self, integrand: Integrand, standardised: list[Site]) -> None:
        super().__init__(integrand.plan)
        self.work, self.standardised = integrand.work, standardised
        keys = [
            (bool(x.site.parents), not (x.ends or x.site.transform), x.site.size) for x in self.axes
        ]
        self.order = np.array(sorted(range(len(keys)), key=keys.__getitem__))

    def columns(self, site: Site) -> np.ndarray:
        """Mark the axes that belong to a site."""
        return np.array([axis.site is site for axis in self.axes])

    def named(self, x: np.ndarray) -> NamedValues:
        """Gather rows of the axes' values into whole continuous unknowns."""
        points = self.points(x, np.zeros(len(x), dtype=int))
        return {axis.site.name: points[axis.site.name] for axis in self.axes}

    def _prior(self, site: Site, values: NamedValues) -> list[np.ndarray]:
        evaluate = self.plan.description.evaluator(values)
        return [flatten(x, site.shape) for x in site.arguments(evaluate)]

    def values(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn coordinates into rows of the axes' values, with the log Jacobian of that."""
        x, log_jacobian = to_values(self.axes, u), self.log_jacobian(u)
        for site in self.standardised:
            (mean, sd), own = self._prior(site, self.named(x)), self.columns(site)
            x[:, own] = mean + sd * u[:, own]
            log_jacobian = log_jacobian + np.log(np.abs(sd)).sum(axis=1)
        return x, log_jacobian

    def of(self, values: NamedValues) -> np.ndarray:
        """Turn whole unknowns into coordinates, which are not finite where a value is ruled out."""
        u = to_coordinates(self.axes, axis_values(self.axes, values))
        for site in self.standardised:
            (mean, sd), own = self._prior(site, values), self.columns(site)
            u[:, own] = (u[:, own] - mean) / sd
        return u

    def from_plain(self, u: np.ndarray) -> np.ndarray:
        """Turn this class's coordinates into those of a subclass that changes them further."""
        return u

    def table(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the axes' values, and the log density of the coordinates in each discrete state."""
        x, log_jacobian = self.values(u)
        logs = self.by_state(x) + log_jacobian[:, None]
        return x, np.where(inside(self.axes, x)[:, None], logs, np.nan)

    def in_state(self, state: int, u: np.ndarray) -> np.ndarray:
        """Give the log density of the coordinates together with one discrete state."""
        x, log_jacobian = self.values(u)
        logs = [
            self.log_joint(self.points(x[some], np.full(some.stop - some.start, state)))
            for some in self.slices(len(u))
        ]
        return np.where(inside(self.axes, x), np.concatenate(logs) + log_jacobian, np.nan)

    @override
    def __call__(self, u: np.ndarray) -> np.ndarray:
        if not len(u):
            return np.zeros(0)
        x, log_jacobian = self.values(u)
        return np.where(inside(self.axes, x), self.at_values(x) + log_jacobian, np.nan)
