"""What every solved part of a model can tell."""

from abc import ABC, abstractmethod

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine.discrete.scopes import States
from closedform.engine.marginals.base import Marginal
from closedform.errors import ImpossibleData, NoClosedForm
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Description, Site


class Solution(ABC):
    method: str
    log_evidence: float
    error: float = 0.0
    # Roughly how many numbers one joint draw takes.
    draw_cost: int = 0

    def __init__(self, description: Description, sites: list[Site]) -> None:
        self.description, self.sites = description, sites
        self.unknowns = {site.name: site for site in sites if site.free}

    @abstractmethod
    def marginal(self, name: str) -> Marginal:
        """Of one of the part's unknowns."""

    @abstractmethod
    def function(self, expression: Variable) -> Marginal:
        """Of an expression in the part's unknowns."""

    @abstractmethod
    def prediction(self, site: Site) -> Marginal:
        """Of a new draw of a site whose parents are among the part's unknowns."""

    @abstractmethod
    def weighted_values(self, names: frozenset[str]) -> tuple[np.ndarray, NamedValues]:
        """The joint states of some discrete unknowns, with their probabilities."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> NamedValues:
        """Independent joint draws."""

    @abstractmethod
    def log_density(self, values: NamedValues) -> np.ndarray:
        """The joint posterior at one point."""

    @abstractmethod
    def expected_log_likelihood(self) -> float:
        """The posterior mean of the log density of the data."""

    def probe(self, count: int, rng: np.random.Generator) -> NamedValues:
        """Points that reach far into the posterior's tails."""
        return self.draw(count, rng)

    def check_cut_off(self, states: States) -> None:
        """The data must not pull an unbounded count towards the place where its list ends."""
        for name in states.cut_off:
            ids = states.ids(name)
            top = np.add(states.lowest, states.sizes)[ids.start : ids.stop] - 1
            near_end = np.floor(0.95 * top).reshape(states.sites[name].shape) - 1
            if np.any(self.marginal(name).sf(near_end)[near_end > 0] > 1e-13):
                raise beyond_the_list(name)


def beyond_the_list(name: str) -> NoClosedForm:
    return NoClosedForm(f"the data put '{name}' beyond all that its prior makes plausible")


def impossible(sites: list[Site], states: States) -> Exception:
    observed = ", ".join(f"'{site.name}'" for site in sites if not site.free)
    if states.cut_off:
        return beyond_the_list(states.cut_off[0])
    if not observed:
        return NoClosedForm(f"'{sites[-1].name}' has invalid parameters", "Check the model.")
    wrapped = any(x.data is not None and x.discrete and np.any(x.data < -(10**6)) for x in sites)
    return ImpossibleData(
        f"the data of {observed} have probability zero under this model: a value is one that "
        "it cannot produce, or a distribution has an invalid parameter"
        + ". PyMC wraps integers above 2**31 round to negative ones: pass them as floats"
        * wrapped
    )


def undefined(name: str) -> NoClosedForm:
    return NoClosedForm(
        f"the density of '{name}' is undefined or infinite at values that can occur",
        "Look for an index out of range, probabilities that do not sum to 1, or a singular "
        "covariance.",
    )
