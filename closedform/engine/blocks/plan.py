"""Which unknowns of a part are solved at each outer point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from closedform.engine.blocks import gaussian
from closedform.engine.blocks.priors import PRIORS, SPELLINGS
from closedform.graph.description import Description, Site
from closedform.graph.forms import Form, Space


@dataclass
class Plan:
    """A connected part of a model, and which of its unknowns are solved in closed form."""

    description: Description
    sites: list[Site]
    inner: list[Site]

    @cached_property
    def outer(self) -> list[Site]:
        inner = set(self.inner)
        return [site for site in self.sites if site.free and site not in inner]

    @cached_property
    def kinds(self) -> dict[str, str]:
        matrices = {site.name for site in self.inner if site.family.name == "Wishart"}
        kinds = {}
        for site in self.inner:
            if site.family.name in SPELLINGS:
                kinds[site.name] = SPELLINGS[site.family.name][0]
            elif site.name in matrices:
                kinds[site.name] = "wishart"
            else:
                shares = site.family.name == "MvNormal" and site.parents & matrices
                kinds[site.name] = "wishart_mean" if shares else "gaussian"
        return kinds

    @cached_property
    def space(self) -> Space:
        ordered = sorted(self.inner, key=lambda site: self.kinds[site.name] != "gaussian")
        kinds = np.array([self.kinds[site.name] for site in ordered], dtype=str)
        sizes = np.array([site.size for site in ordered], dtype=int) * (1 + (kinds == "wishart"))
        positive = np.array([kind in PRIORS for kind in kinds], dtype=bool)
        return Space([site.name for site in ordered], np.append(0, sizes.cumsum()), kinds, positive)

    @cached_property
    def forms(self) -> dict[str, Form]:
        shapes = {site.name: site.shape for site in self.inner}
        return {
            name: self.space.variable(i, shapes[name]) for i, name in enumerate(self.space.names)
        }


def can_be_inner(site: Site, description: Description) -> bool:
    if site.family.name == "Uniform":
        if site.parents:
            return False
        low, high = site.arguments(description.evaluator())
        return bool(np.all(low == 0) and np.all(high == 1))
    return site.family.name in (*SPELLINGS, *gaussian.FAMILIES, "Flat", "Wishart")
