"""A lower bound on the evidence, from the peaks that the sampler's search finds.

SMC sees only what its draws of the prior lead to. If the data pull the posterior to a distant peak,
all its runs can miss that peak alike, and their spread then shows no error.
"""

import numpy as np
import pymc as pm

from closedform.graph.operations import VaryingLength
from closedform.sampling.density import Density
from closedform.sampling.discrete.supports import OutOfReach, supports
from closedform.sampling.graphs import building_graphs
from closedform.sampling.nuts.auditing import audit_target
from closedform.sampling.nuts.jumps import Jumps
from closedform.sampling.nuts.starts import Starts
from closedform.sampling.nuts.target import Target
from closedform.sampling.points import Unsupported
from closedform.sampling.relabel.labels import find_symmetry

# The bound is the least of this many unbiased estimates. By Markov's inequality it is twice the
# evidence with a probability below 2 ** -ESTIMATES, however poor each estimate is.
ESTIMATES = 10
PROPOSALS = 500


def log_evidence_floor(model: pm.Model, generator: np.random.Generator) -> float:
    """A number that the log evidence is not below; minus infinity if no peak is found."""
    try:
        density = Density(model)
        if all(map(density.is_discrete, density.informed)):
            return -np.inf
        with building_graphs():
            target = Target(density, supports(density, 1), lambda _: None)
            starts = Starts(target, find_symmetry(density), generator)
            audit_target(starts)
    except (Unsupported, OutOfReach, VaryingLength):
        return -np.inf
    if not starts.peaks:
        return -np.inf
    jumps = Jumps(starts, generator)
    with np.errstate(all="ignore"):
        return min(jumps.log_mass(PROPOSALS) for _ in range(ESTIMATES))
