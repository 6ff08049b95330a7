"""The protocol that every inner block meets.

A block integrates some of a model's unknowns out, for all outer points at once. Every array that
it takes or returns has the points along its first axis, which has length 1 where they all agree.
To add a block, subclass `Block` in a file of its own and list it in `registry.BLOCKS`.

A block that meets something outside its rules raises `NotConjugate` with the names of the
variables at fault. The planner then offers one of them to the next block, or makes it outer.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.mixture import Mixture
from closedform.engine.notation import MAX_LISTED, Step, results
from closedform.errors import NoClosedForm
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Description, Site
from closedform.graph.evaluation import Evaluator
from closedform.graph.forms import Form
from closedform.graph.labels import listing
from closedform.graph.law import WeightedLaws
from closedform.graph.layout import Layout, Segment
from closedform.graph.symbolic import NotConjugate


class Unidentified(NoClosedForm):
    """The data leave some direction with a flat prior undetermined."""


@dataclass
class Context:
    """What the blocks of one part share.

    Attributes
    ----------
    points : dict
        The outer variables' values. A block that needs numbers for its own variables adds them,
        and calls `description.evaluator` itself.
    evaluate : Evaluator
        Gives an expression as numbers, or as a `Form` if it involves inner variables.
    flat : bool
        Whether the inner priors are to be replaced by flat ones, so that `mode` maximises the
        likelihood. Nothing else is asked for then.
    sites : list of Site
        All the factors of the part.
    kept : dict
        Lasts as long as the plan, for what a block works out from the graph alone.
    blocks : dict
        Every registered block, by its class, for a block that works together with another.
    """

    description: Description
    layout: Layout
    points: NamedValues
    evaluate: Evaluator
    flat: bool
    sites: list[Site]
    kept: dict[Any, Any]
    blocks: dict[type["Block"], Any] = field(default_factory=dict)

    def parents(self, site: Site) -> frozenset[str]:
        """Name the unknowns behind a site, which may also be a component of a mixture."""
        return site.parents or self.description.parents(site.parameters)

    def has_forms(self, site: Site) -> bool:
        """Tell whether the values of inner variables, not just their shapes, enter the site."""
        return any(isinstance(x, Form) for x in site.arguments(self.evaluate))


class Listed(NamedTuple):
    """Joint states of discrete variables: an evaluator at them, and their probabilities.

    The probabilities have the axes (points, states), and then those of the array that was asked
    about, since each of its elements may give the states its own.
    """

    evaluate: Evaluator
    chances: np.ndarray


class Nodes(NamedTuple):
    """An expression's values at the nodes of a numerical block, and the nodes' probabilities.

    `point` numbers each row's outer point. The others have the axes (rows, *nodes, elements), with
    neighbouring nodes side by side. `last` marks the nodes beyond which nothing is known.
    """

    point: np.ndarray
    values: np.ndarray
    chances: np.ndarray
    last: np.ndarray


def blame(arguments: list[Any], how: str) -> NotConjugate:
    """Make the refusal that names the inner variables in these arguments."""
    names = [name for x in arguments if isinstance(x, Form) for name in x.names()]
    return NotConjugate(names, how)


class Block(ABC):
    """The joint posterior of some inner variables, given each outer point.

    `add_prior` is called for each of the block's `sites`, and `add_likelihood` for each other
    factor that it `handles`, parents first. Then come `solve` and the questions. A block may have
    no sites at all. The methods that are not abstract decline, and the answer is then found by
    numerical integration or from draws.

    Attributes
    ----------
    method : str
        The name that `Posterior.method` shows.
    independent : bool
        Whether the block's variables are independent of each other given an outer point, and so
        are the draws that make up each of them.
    sums : bool
        Whether the block is for discrete variables. These can always be outer, which keeps the
        other blocks' closed forms, so the planner offers them to it only where that is too dear.
    numerical : bool
        Whether the block integrates numerically. The planner turns to it only where closed forms
        leave too many scalars for a lattice. Its marginals come from `nodes`.
    list_ends : dict
        For each of the block's unbounded counts, the last value that is listed.
    cost : int
        Roughly how many numbers one more outer point takes, by which points are batched.
    transient : int
        The part of `cost` that is not held in memory, since the block makes batches of its own.
    """

    method: ClassVar[str]
    independent: ClassVar[bool] = False
    sums: ClassVar[bool] = False
    numerical: ClassVar[bool] = False
    list_ends: Mapping[str, np.ndarray] = {}
    cost: int = 0
    transient: int = 0

    def __init__(self, sites: dict[str, Site], context: Context) -> None:
        self.sites, self.context = sites, context

    @classmethod
    @abstractmethod
    def accepts(cls, site: Site, description: Description) -> bool:
        """Tell whether this unknown is worth trying, from its prior alone."""

    @classmethod
    def segments(cls, site: Site) -> list[Segment]:
        """Say which places the variable takes in the layout that forms are written in."""
        return [Segment(site.name, site.size, cls)]

    @classmethod
    def specialise(cls, site: Site, marginal: Mixture) -> Marginal:
        """Add what is known of the variable as a whole to the marginal of its elements."""
        return marginal

    @classmethod
    def widen(cls, site: Site, draws: np.ndarray) -> np.ndarray:
        """Move draws of the variable further into the tails, without leaving its support."""
        return draws

    def handles(self, site: Site) -> bool:
        """Tell whether this factor is the block's to absorb or predict. The first to say so has it.

        A block that does not read forms must override this, since it evaluates them.
        """
        mine = not self.context.parents(site).isdisjoint(self.sites)
        return mine and self.context.has_forms(site)

    @abstractmethod
    def add_prior(self, site: Site) -> None:
        """Take in the prior of one of the block's own variables."""

    @abstractmethod
    def add_likelihood(self, site: Site, power: float) -> None:
        """Take in the density of data or of an outer variable, raised to `power`."""

    @abstractmethod
    def solve(self) -> np.ndarray:
        """Return the log of the integral, over the block's variables, of all that it took in."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, rows: np.ndarray, given: NamedValues) -> NamedValues:
        """Draw the block's variables once for each entry of `rows`, which number outer points.

        `given` holds the draws of the outer variables and of the blocks listed after this one.
        """

    @abstractmethod
    def log_density(self, values: NamedValues) -> np.ndarray:
        """Return the log posterior density of the block's variables, given the later blocks'."""

    @abstractmethod
    def mode(self) -> tuple[NamedValues, NamedValues]:
        """Return the joint mode, and by name each point's obstacle (see `marginals.modes`)."""

    def marginal(self, site: Site) -> WeightedLaws:
        """Return the posterior laws of the elements of one of the block's continuous variables."""
        raise self.decline("has no law that can be written down")

    def measure_error(self) -> float:
        """Return the largest error in what `solve` gave, or refuse if that is too large."""
        return 0.0

    def nodes(self, expression: Variable, weights: np.ndarray) -> Iterator[Nodes]:
        """Evaluate an expression at nodes that are fine enough for outer points of such weight."""
        raise self.decline("has no nodes")

    def tables(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return by name the discrete variables' values, (states, elements), and their chances."""
        return {}

    def listed(self, about: Variable | frozenset[str]) -> Listed:
        """List the states that an expression tells apart, or all those of some named variables."""
        raise self.decline("has no list of states")

    def cases(self) -> Iterator[tuple[Site, Description, NamedValues]]:
        """List the densities that a block which `sums` evaluates, so that jumps can be found.

        Each comes with the values at which it is evaluated: equally many for each outer point.
        """
        return iter(())

    def function(self, expression: Variable) -> WeightedLaws:
        """Return the laws of the elements of an expression in the block's variables."""
        raise self.decline("enters a function whose distribution is not known")

    def predictive(self, site: Site) -> WeightedLaws:
        """Return the laws of the elements of a new draw of a site that the block handles."""
        raise self.decline(f"has no known predictive for '{site.name}'")

    def mean_probabilities(self, site: Site) -> np.ndarray:
        """Return the mean of the probabilities of a Categorical site that the block handles."""
        raise self.decline(f"has no known predictive for '{site.name}'")

    def covariance(self, expression: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the covariance matrix of an expression's flattened elements."""
        raise self.decline("has no known covariance")

    def loadings(self, expression: Variable) -> np.ndarray:
        """Write a Gaussian expression's elements as sums of independent standard Normals.

        The result has the axes (points, elements, Normals), with the same Normals in every call.
        """
        raise self.decline("is not Gaussian")

    def steps(self, marginals: Mapping[str, Marginal]) -> list[Step]:
        """Write the worked steps, for a part that has no outer variables."""
        names = listing(self.sites, MAX_LISTED)
        return [f"The posterior of {names}, by {self.method}:", *results(self.sites, marginals)]

    def decline(self, how: str) -> NotConjugate:
        """Make the refusal that names the block's variables; `how` continues "'x' ..."."""
        return NotConjugate(list(self.sites), how)


def at_rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pick these outer points from an array, which may hold one row for all of them."""
    return array[rows % len(array)]


def varies(value: Any) -> bool:
    """Tell whether an array or a form differs between the outer points."""
    arrays = (value.offset, *value.terms) if isinstance(value, Form) else (value,)
    return any(len(array) > 1 for array in arrays)


def spread_out(draws: np.ndarray, limit: float = np.inf) -> np.ndarray:
    """Triple each draw's distance from the median, within plus and minus `limit`."""
    draws = np.clip(draws, -limit, limit)
    centre = np.median(draws, axis=0)
    return np.clip(centre + 3 * (draws - centre), -limit, limit)
