"""Which unknowns of a part are solved by which inner block, and which are outer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from closedform.engine.blocks.base import Block, Context
from closedform.engine.blocks.registry import BLOCKS
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.mixture import Mixture
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Description, Site
from closedform.graph.forms import Form
from closedform.graph.layout import Layout


@dataclass
class Plan:
    """A connected part of a model, with the block that is to solve each inner variable.

    `blocks` is the registry as it stood when the plan was made, and `kept` is `Context.kept`.
    """

    description: Description
    sites: list[Site]
    inner: dict[Site, type[Block]]
    blocks: list[type[Block]] = field(default_factory=BLOCKS.copy)
    kept: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def outer(self) -> list[Site]:
        """The unknowns that no block solves, and that are summed or integrated over."""
        return [site for site in self.sites if site.free and site not in self.inner]

    @cached_property
    def members(self) -> dict[type[Block], dict[str, Site]]:
        """Each block's variables by name, in the order of the registry."""
        members: dict[type[Block], dict[str, Site]] = {block: {} for block in self.blocks}
        for site, block in self.inner.items():
            members[block][site.name] = site
        return members

    @property
    def methods(self) -> list[str]:
        """The names of the methods by which the inner variables are solved."""
        return sorted({block.method for block in self.inner.values()}, key=str.lower)

    @cached_property
    def layout(self) -> Layout:
        """The inner variables' elements, with those of each block side by side."""
        sites = [site for members in self.members.values() for site in members.values()]
        return Layout([segment for site in sites for segment in self.inner[site].segments(site)])

    @cached_property
    def forms(self) -> dict[str, Form]:
        """The form that stands for each inner variable while expressions are evaluated."""
        return {x.name: Form.variable(self.layout, x.name, x.shape) for x in self.inner}

    def context(self, points: NamedValues, flat: bool = False) -> Context:
        """Make what the blocks share at these outer points."""
        evaluate = self.description.evaluator(points | self.forms)
        return Context(self.description, self.layout, points, evaluate, flat, self.sites, self.kept)

    @cached_property
    def summed(self) -> frozenset[str]:
        """The discrete variables that a block sums out."""
        return frozenset(site.name for site, block in self.inner.items() if block.sums)

    @cached_property
    def integrated(self) -> frozenset[str]:
        """The variables that a block integrates numerically, with any indicator that it sums."""
        return frozenset(site.name for site, block in self.inner.items() if block.numerical)

    def cases(self, points: NamedValues) -> Iterator[tuple[Site, Description, NamedValues]]:
        """List the `Block.cases` of all the factors that involve those variables."""
        for block, sites in self.members.items():
            if block.sums and sites:
                yield from block(sites, self.context(points)).cases()

    def solves(self, name: str) -> bool:
        """Tell whether the variable of this name is inner."""
        return name in self.forms

    def specialise(self, site: Site, marginal: Mixture) -> Marginal:
        """Let an inner variable's block add what it knows of the variable as a whole."""
        return self.inner[site].specialise(site, marginal)

    def widened(self, draws: NamedValues) -> NamedValues:
        """Move the draws of the inner variables further into their tails."""
        return draws | {x.name: block.widen(x, draws[x.name]) for x, block in self.inner.items()}
