"""What every solved part of a model can tell."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine.discrete.counts import ListTooShort
from closedform.engine.discrete.scopes import States
from closedform.engine.marginals.base import Marginal
from closedform.errors import ImpossibleData, InvalidModel, NoClosedForm
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Description, Site

# The posterior may hold this much in the last twentieth of an unbounded count's list.
_MASS_NEAR_THE_END = 1e-13


class Solution(ABC):
    """The posterior of one independent part of a model.

    Attributes
    ----------
    method, log_evidence, error
        As for `Posterior`, but of this part alone.
    cut_off
        The unbounded counts, whose values are listed only up to some point.
    """

    method: str
    log_evidence: float
    error: float = 0.0
    # Roughly how many numbers one joint draw takes.
    draw_cost: int = 0
    cut_off: Sequence[str] = ()

    def __init__(self, description: Description, sites: list[Site]) -> None:
        self.description, self.sites = description, sites
        self.unknowns = {site.name: site for site in sites if site.free}

    @abstractmethod
    def marginal(self, name: str) -> Marginal:
        """The marginal of one of the part's unknowns."""

    @abstractmethod
    def function(self, expression: Variable) -> Marginal:
        """The marginal of an expression in the part's unknowns."""

    @abstractmethod
    def prediction(self, site: Site) -> Marginal:
        """The marginal of a new draw of a site whose parents are among the part's unknowns."""

    @abstractmethod
    def weighted_values(self, names: frozenset[str]) -> tuple[np.ndarray, NamedValues]:
        """The joint states of some discrete unknowns, with their probabilities."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> NamedValues:
        """Independent joint draws."""

    @abstractmethod
    def log_density(self, values: NamedValues) -> np.ndarray:
        """The log of the joint posterior density at each point."""

    @abstractmethod
    def expected_log_likelihood(self) -> float:
        """The posterior mean of the log density of the data."""

    def probe(self, count: int, rng: np.random.Generator) -> NamedValues:
        """Points that reach far into the posterior's tails."""
        return self.draw(count, rng)

    def check_cut_off(self, list_ends: NamedValues) -> None:
        """The data must not pull an unbounded count towards the place where its list ends."""
        self.cut_off = list(list_ends)
        for name, top in list_ends.items():
            near_end = np.floor(0.95 * top) - 1
            if np.any(self.marginal(name).sf(near_end)[near_end > 0] > _MASS_NEAR_THE_END):
                raise ListTooShort(name)


def impossible(sites: list[Site], states: States) -> Exception:
    """The error to raise where these sites give every listed state probability zero."""
    observed = ", ".join(f"'{site.name}'" for site in sites if not site.free)
    if states.cut_off:
        return ListTooShort(states.cut_off[0])
    if not observed:
        return NoClosedForm(f"'{sites[-1].name}' has invalid parameters", "Check the model.")
    wrapped = any(x.data is not None and x.discrete and np.any(x.data < -(10**6)) for x in sites)
    return ImpossibleData(
        f"the data of {observed} have probability zero under this model: a value is one that "
        "it cannot produce, or a distribution has an invalid parameter"
        + ". PyMC wraps integers above 2**31 round to negative ones: pass them as floats"
        * wrapped
    )


def undefined(name: str) -> InvalidModel:
    """The error to raise where a density cannot be evaluated at values that can occur."""
    return InvalidModel(
        f"the density of '{name}' is undefined or infinite at values that can occur",
        "Look for an index out of range, probabilities that do not sum to 1, or a singular "
        "covariance.",
    )
