"""The values that each discrete variable can take."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from closedform.sampling.density import Density, Draws
from closedform.sampling.points import Unsupported, dependents

MAX_STATES = 1_000_000
# A window is wide enough when no draw falls in this outer share of it.
MARGIN = 0.25

_BOUNDS: dict[str, Callable[..., tuple]] = {
    "BernoulliRV": lambda p: (0, 1),
    "CategoricalRV": lambda p: (0, p.shape[-1] - 1),
    "DiscreteUniformRV": lambda lower, upper: (lower, upper),
    "BinomialRV": lambda n, p: (0, n),
    "BetaBinomialRV": lambda n, a, b: (0, n),
    "HyperGeometricRV": lambda good, bad, n: (0, n),
    "MultinomialRV": lambda n, p: (0, n),
    "PoissonRV": lambda mu: (0, None),
    "NegBinomialRV": lambda n, p: (0, None),
    "GeometricRV": lambda p: (1, None),
}


class OutOfReach(Unsupported):
    """A window on an unbounded variable has to be wider."""


@dataclass
class Support:
    """The whole numbers from `low` to `high`. An open end is only the edge of a window."""

    low: int
    high: int
    open_below: bool = False
    open_above: bool = False

    @property
    def is_open(self) -> bool:
        return self.open_below or self.open_above

    @property
    def values(self) -> np.ndarray:
        if self.high - self.low >= MAX_STATES:
            raise Unsupported(f"a variable has more than {MAX_STATES:,} values")
        return np.arange(self.low, self.high + 1)

    def contains(self, draws: np.ndarray) -> bool:
        """Whether the draws keep well away from the open ends."""
        margin = MARGIN * (self.high - self.low)
        below = self.open_below and draws.min() < self.low + margin
        return not (below or (self.open_above and draws.max() > self.high - margin))


def supports(density: Density, start: Draws, reach: int) -> dict[str, Support]:
    """The support of each informed discrete variable; windows grow in proportion to `reach`."""
    found: dict[str, Support] = {}
    for name in filter(density.is_discrete, density.informed):
        node = density.variables[name].owner
        rule = _BOUNDS.get(type(node.op).__name__)
        bounds = rule(*node.op.dist_params(node)) if rule else (None, None)
        lows, highs = (_possible(density, bound, start, found) for bound in bounds)
        window = reach * (2 * int(np.abs(start[name]).max()) + 24)
        low = -window if lows is None else int(lows.min())
        high = max(low, 0) + window if highs is None else int(highs.max())
        found[name] = Support(low, high, lows is None, highs is None)
    return found


def _possible(
    density: Density, bound: Variable | int | None, start: Draws, found: dict[str, Support]
) -> np.ndarray | None:
    """Every value of a bound over its parents' supports, or None if they cannot be listed."""
    if bound is None:
        return None
    bound = pt.as_tensor(bound)
    parents = [
        name
        for name in density.involved(bound)
        if bound in dependents([bound], [density.symbols[name]])
    ]
    if any(name not in found for name in parents):
        return None
    if not parents:
        return density.at(start)(bound)
    ranges = [found[name].values for name in parents for _ in range(start[name].size)]
    if np.prod([len(values) for values in ranges], dtype=float) > MAX_STATES:
        return None
    rows = np.array(list(itertools.product(*ranges)))
    columns = np.split(rows, np.cumsum([start[name].size for name in parents])[:-1], axis=1)
    values = {
        name: part.reshape(-1, *start[name].shape[1:])
        for name, part in zip(parents, columns, strict=True)
    }
    return density.at(start | values)(bound)
