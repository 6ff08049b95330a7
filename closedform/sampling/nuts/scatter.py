"""Scatters positions over the prior and beyond it, for the search for peaks to begin from."""

import numpy as np
from pymc.distributions.mixture import MixtureRV
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV

from closedform.sampling.forward import simulate
from closedform.sampling.nuts.target import Target
from closedform.sampling.points import Points, Unsupported

# Draws of the prior. They cost a fortieth of the gradients of the shortest run of NUTS.
DRAWS = 1024
# With more coordinates than this no number of draws covers the prior, and a quarter are made.
MAX_COVERED_SIZE = 8
# How far a variable that cannot be drawn strays from its start, in its coordinates.
JITTER = 3.0
# Data that conflict with the prior can raise a peak far outside it. The search looks up to this
# many times as far out, but adds at most the second number to a logarithm or a logit.
MAX_STRETCH = 1e4
MAX_STRETCH_TRANSFORMED = 10.0


def scattered(
    target: Target, centre: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return positions drawn from the prior, and a quarter as many that lie further out."""
    count = DRAWS if len(centre) <= MAX_COVERED_SIZE else DRAWS // 4
    drawn = _from_prior(target, centre, count, generator)
    chosen = drawn[: count // 4]
    factors = MAX_STRETCH ** generator.random((len(chosen), 1))
    shifts = (factors - 1) * (chosen - np.median(drawn, axis=0))
    limit = np.where(target.is_transformed, MAX_STRETCH_TRANSFORMED, np.inf)
    return drawn, chosen + np.clip(shifts, -limit, limit)


def _from_prior(
    target: Target, centre: np.ndarray, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Draw each variable given its parents. One that cannot be drawn is put near its start."""
    density = target.density
    positions = centre + generator.uniform(-JITTER, JITTER, (count, len(centre)))
    points = Points(density.constants, target.known(positions.copy()), count, generator)
    for name in density.informed:
        drawn = _draw(target, name, points)
        symbol, coordinates = density.symbols[name], target.coordinates.get(name)
        if drawn is None:
            start = density.start[name] if coordinates is None else points(coordinates.value)
            points.known[symbol] = start
        elif coordinates is not None:
            columns = positions[:, target.spans[name]]
            inverse = points(coordinates.inverse).reshape(len(drawn), -1)
            np.copyto(columns, inverse, where=np.isfinite(inverse))
    return positions


def _draw(target: Target, name: str, points: Points) -> np.ndarray | None:
    """A draw of one variable at each point, or None if it cannot be drawn."""
    if not target.density.follows_prior(name):
        return None
    _even_out(target.density.variables[name], points)
    try:
        return simulate(target.density, points, [name])[name]
    except Unsupported:
        # NumPy and SciPy refuse parameters that a vague prior can give, such as a scale of 0.
        return None


def _even_out(variable: Variable, points: Points) -> None:
    """At every other point, make a mixture's components or a label's states equally likely.

    A component with a weight of one in a million would otherwise never be drawn.
    """
    node = variable.owner
    if not isinstance(node.op, MixtureRV | CategoricalRV | BernoulliRV):
        return
    parameter = node.inputs[1 if isinstance(node.op, MixtureRV) else -1]
    given = points(parameter)
    weights = np.broadcast_to(given, (points.count, *given.shape[1:])).astype(float)
    possible = weights[::2] > 0
    if isinstance(node.op, BernoulliRV):
        weights[::2] = np.where(possible & (weights[::2] < 1), 0.5, weights[::2])
    else:
        weights[::2] = possible / possible.sum(axis=-1, keepdims=True)
    points.known[parameter] = weights
