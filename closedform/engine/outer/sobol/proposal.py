"""The distribution that the points come from: a mixture of flows.

One point in eight has its tails stretched, which keeps the weights bounded where a flow's own tails
are too light. That is Hesterberg's defensive mixture (1995).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.stats import qmc

from closedform.engine.outer.sobol.coordinates import Coordinates
from closedform.engine.outer.sobol.flow import Flow

# This share of the points have each Normal number z replaced by sinh(s z) / s, where s is the
# stretch. Three sds become six, and four become twelve.
_WIDE_SHARE, _STRETCH = 1 / 8, 0.7
# However light a peak is, it gets at least this share of the points that the heaviest gets.
_LEAST_POINTS = 1 / 8
# A pass through a flow takes about as long as this many numbers for each axis.
_FLOW_COST = 30


class Sequence:
    """One scrambled Sobol sequence, turned into Normal numbers of which some are stretched."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.engine = qmc.Sobol(size + 1, rng=rng)

    def next(self, count: int) -> np.ndarray:
        """Give the next rows. The number given so far must stay a power of two."""
        # The points are multiples of 2^-bits, so this centres them and keeps them off zero.
        return widened(self.engine.random(count) + 0.5 ** (self.engine.bits + 1))


def widened(uniform: np.ndarray) -> np.ndarray:
    """Turn rows of uniform numbers into Normal ones. The last column says which rows to stretch."""
    z, wide = special.ndtri(uniform[:, :-1]), uniform[:, -1] < _WIDE_SHARE
    z[wide] = np.sinh(_STRETCH * z[wide]) / _STRETCH
    return z


def log_densities(flow: Flow, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give a flow's log density at rows of coordinates: without the wide points, and with them."""
    z, log_jacobian = flow.to_normal(u)
    log_jacobian -= flow.size * np.log(2 * np.pi) / 2
    stretched = _STRETCH * z
    wide = -((np.arcsinh(stretched) / _STRETCH) ** 2 + np.log1p(stretched**2)).sum(axis=1) / 2
    narrow = -(z**2).sum(axis=1) / 2
    both = np.logaddexp(narrow + np.log1p(-_WIDE_SHARE), wide + np.log(_WIDE_SHARE))
    return np.fmax(narrow + log_jacobian, -np.inf), np.fmax(both + log_jacobian, -np.inf)


@dataclass
class Proposal:
    """A mixture of flows.

    Attributes
    ----------
    shares : ndarray
        The posterior probability of each flow's peak, as far as it is known.
    divergence : float
        The Kullback-Leibler divergence of the posterior from the mixture, as a trial measured it.
    """

    coordinates: Coordinates
    flows: list[Flow]
    shares: np.ndarray
    divergence: float = np.inf

    @property
    def portions(self) -> np.ndarray:
        """Each flow's points, as a share of the heaviest one's: a power of two, as Sobol's need.

        Light flows get more than their share, since they lie far out, where errors count most.
        """
        roots = np.sqrt(self.shares)
        return 2 ** np.round(np.log2(np.maximum(roots / roots.max(), _LEAST_POINTS)))

    @property
    def cost(self) -> int:
        """Roughly how many numbers it takes to draw and to weigh one point."""
        own = _FLOW_COST * self.flows[0].size * (1 + len(self.flows))
        return own + self.coordinates.cost * self.coordinates.state_count

    def log_density(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the log density of all the points together: without the wide ones, and with them."""
        logs = np.array([log_densities(flow, u) for flow in self.flows])
        log_portions = np.log(self.portions / self.portions.sum())
        narrow, both = np.logaddexp.reduce(logs + log_portions[:, None, None], axis=0)
        return narrow, both

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw rows of coordinates independently."""
        picked = rng.choice(len(self.flows), count, p=self.portions / self.portions.sum())
        u = widened(rng.random((count, self.flows[0].size + 1)))
        for index, flow in enumerate(self.flows):
            u[picked == index] = flow.from_normal(u[picked == index])
        return u
