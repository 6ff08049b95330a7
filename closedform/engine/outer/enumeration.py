"""The outer rule for parts whose outer unknowns are all discrete, or that have none."""

import numpy as np

from closedform.engine.marginals.base import Marginal
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.rule import OuterRule
from closedform.engine.solution import impossible, undefined
from closedform.graph.description import Site


class Enumeration(OuterRule):
    """Lists every joint state of the discrete unknowns. There is one node, and no error."""

    max_scalars = 0

    def __init__(self, integrand: Integrand) -> None:
        super().__init__(integrand)
        self.methods = ["enumeration"] if integrand.states.sites else []
        self.nodes = np.zeros((1, 0))
        logs = integrand.by_state(self.nodes)
        highest = logs.max()
        if highest == -np.inf:
            raise impossible(integrand.plan.sites, integrand.states)
        if np.isnan(highest):
            raise undefined(integrand.plan.sites[-1].name)
        relative = np.exp(logs - highest)
        self.weights = relative / relative.sum()
        self.log_evidence = float(highest + np.log(relative.sum()))

    def marginal(self, site: Site) -> Marginal:
        """Raise `KeyError`: this rule has no continuous unknown."""
        raise KeyError(site.name)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Pick states by their probabilities."""
        return np.zeros((count, 0)), rng.choice(self.weights.size, count, p=self.weights[0])

    def describe(self) -> list[str]:
        """Say how many states there are."""
        return self.integrand.describe_states()

    def converges(self, terms: np.ndarray) -> np.ndarray:
        """Say yes for every expectation, since a finite sum has no tails."""
        return np.ones(terms.shape[1], dtype=bool)

    def refine_for(self, terms: np.ndarray) -> bool:
        """Change nothing, since the sums are exact."""
        return False
