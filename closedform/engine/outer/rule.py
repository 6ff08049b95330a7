"""The protocol that every outer rule meets.

An outer rule replaces the sum and the integral over a part's outer unknowns by a weighted list of
nodes. To add one, subclass `OuterRule` in a file of its own and list it in `registry.RULES`.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits
from closedform.engine.marginals.base import Marginal
from closedform.engine.outer.integrand import Integrand
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Site


class TooManyNodes(NoClosedForm):
    """A rule ran out of nodes, for a density that the next rule may still be able to integrate."""


class OuterRule(ABC):
    """Nodes and weights for the outer unknowns of one part of a model.

    The constructor does the work and sets the attributes below. It raises `NoClosedForm` if it
    cannot vouch for the result.

    Attributes
    ----------
    max_scalars : int
        How many continuous scalars the rule can take.
    max_entries : int
        A function or a prediction is left to draws if its nodes times its elements exceed this.
    methods : list of str
        What `post.method` calls it.
    nodes : ndarray
        A row for each node, with the value of each continuous scalar.
    weights : ndarray
        The posterior probability of each node (rows) in each joint discrete state (columns).
    log_evidence : float
        The log of the integral.
    error : float
        The estimated error in the log evidence, and in means and sds as a share of the sd.
    draw_cost : int
        Roughly how many numbers are computed for one draw.
    """

    max_scalars: ClassVar[int]
    max_entries: ClassVar[int] = limits.TABLE_ENTRIES
    methods: list[str]
    nodes: np.ndarray
    weights: np.ndarray
    log_evidence: float
    error: float = 0.0
    draw_cost: int = 0

    def __init__(self, integrand: Integrand) -> None:
        self.integrand = integrand

    @classmethod
    def takes(cls, integrand: Integrand) -> bool:
        """Tell whether the rule suits these scalars. By default, none may come from a transform."""
        axes = integrand.axes
        return len(axes) <= cls.max_scalars and not any(axis.site.transform for axis in axes)

    @abstractmethod
    def marginal(self, site: Site) -> Marginal:
        """Give the marginal of a continuous outer unknown."""

    def function(self, expression: Variable) -> Marginal:
        """Give the marginal of an expression in the continuous outer unknowns, or decline.

        This may add nodes, as `refine_for` does.
        """
        raise NoClosedForm("the nodes do not give the distribution of this function")

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw independently: rows of values like those of `nodes`, and a state for each row."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Say what was done, in sentences for the worked steps."""

    @abstractmethod
    def converges(self, terms: np.ndarray) -> np.ndarray:
        """Tell for each of some posterior expectations whether its tails die away.

        `terms` has a row for each node and a column for each expectation. It includes the nodes'
        weights, and is scaled so that errors count as in `error`.
        """

    @abstractmethod
    def refine_for(self, terms: np.ndarray) -> bool:
        """Add nodes if these expectations, given as for `converges`, are not accurate enough.

        Returns whether `nodes` and `weights` have changed, so that the caller must start again.
        A rule that can do no better raises `NoClosedForm`.
        """

    def coarsened(self) -> Self:
        """Give a rule that may start with fewer nodes, for sums that are put to `refine_for`."""
        return self

    def excludes(self, values: NamedValues) -> np.ndarray:
        """Tell which outer points the rule took to have density zero, for the audit to test."""
        return np.zeros(1, dtype=bool)
