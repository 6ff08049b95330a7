"""The distribution that the points come from: a mixture of flows.

Each flow is widened a little, and its tails a lot. That keeps the weights bounded where its own
tails are too light. It also makes every term of a sum die away smoothly towards the faces of the
unit cube, which is when Sobol points gain most over random ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.stats import qmc

from closedform.engine import limits
from closedform.engine.outer.sobol.coordinates import Coordinates
from closedform.engine.outer.sobol.flow import Flow

# Beyond this many sds a Normal number is stretched exponentially: 3 becomes 3.7, and 4 becomes 8.4.
_TAIL = 2.0
# Every sd grows by this share over the root of the number of axes. That costs a tenth of the points
# in any number of dimensions.
_WIDENING = 0.35
# However light a peak is, it gets at least this share of the points that the heaviest gets.
_LEAST_POINTS = 1 / 8
# A pass through a flow takes about as long as this many numbers for each axis.
_FLOW_COST = 30


class Sequence:
    """One scrambled Sobol sequence, turned into Normal numbers that are `widened`."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.engine = qmc.Sobol(size, rng=rng)

    def next(self, count: int) -> np.ndarray:
        """Give the next rows. The number given so far must stay a power of two."""
        # The points are multiples of 2^-bits, so this centres them and keeps them off zero.
        return widened(special.ndtri(self.engine.random(count) + 0.5 ** (self.engine.bits + 1)))


def _width(size: int) -> float:
    return 1 + _WIDENING / size**0.5


def widened(z: np.ndarray) -> np.ndarray:
    """Spread rows of standard Normal numbers out."""
    beyond = z - np.clip(z, -_TAIL, _TAIL)
    return _width(z.shape[1]) * (z - beyond + np.copysign(np.expm1(np.abs(beyond)), z))


def log_densities(flow: Flow, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give a flow's log density at rows of coordinates: as it is, and when widened."""
    limits.spend(_FLOW_COST * u.size)
    z, log_jacobian = flow.to_normal(u)
    log_jacobian -= flow.size * np.log(2 * np.pi) / 2
    distance = np.abs(z) / _width(flow.size)
    beyond = np.log1p(np.maximum(distance - _TAIL, 0))
    wide = -((np.minimum(distance, _TAIL) + beyond) ** 2 / 2 + beyond).sum(axis=1)
    wide -= flow.size * np.log(_width(flow.size))
    narrow = -(z**2).sum(axis=1) / 2
    return np.fmax(narrow + log_jacobian, -np.inf), np.fmax(wide + log_jacobian, -np.inf)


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
        """Give the log density of the mixture: of the flows as they are, and widened."""
        logs = np.array([log_densities(flow, u) for flow in self.flows])
        log_portions = np.log(self.portions / self.portions.sum())
        narrow, wide = np.logaddexp.reduce(logs + log_portions[:, None, None], axis=0)
        return narrow, wide

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw rows of coordinates independently."""
        picked = rng.choice(len(self.flows), count, p=self.portions / self.portions.sum())
        u = widened(rng.normal(size=(count, self.flows[0].size)))
        for index, flow in enumerate(self.flows):
            u[picked == index] = flow.from_normal(u[picked == index])
        return u
