"""The highest point of a density: by formula for a named law, and by search for any other."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from closedform.engine.notation import number
from closedform.errors import NoMode
from closedform.graph.law import Law

# What stands in the way of a mode: nothing, a level top, or a density with no upper bound.
FOUND, FLAT, UNBOUNDED = 0, 1, 2

# Of the local maxima on the grid, this many of the highest are refined.
_REFINED = 10


def obstacle(unbounded: Any, flat: Any = False) -> np.ndarray:
    """Turn the two conditions into `UNBOUNDED`, `FLAT` or `FOUND`, element by element."""
    return np.where(unbounded, UNBOUNDED, np.where(flat, FLAT, FOUND))


def beta_mode(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the mode of Beta(a, b) and its obstacle. Without a mode, the first is one half."""
    blocked = obstacle((a < 1) | (b < 1), a + b == 2)
    return np.where(blocked, 0.5, (a - 1) / (a + b - 2)), blocked


def dirichlet_mode(a: np.ndarray) -> tuple[Any, Any]:
    """Return the most probable vector of each row and its obstacle; without one, equal shares."""
    excess = (a - 1).sum(axis=-1, keepdims=True)
    blocked = obstacle((a < 1).any(axis=-1, keepdims=True), excess == 0)
    return np.where(blocked, 1 / a.shape[-1], (a - 1) / excess), blocked


def _beta_power_mode(exponent: Any, sign: Any, a: Any, b: Any) -> tuple[Any, Any]:
    mode, blocked = beta_mode(a - exponent + 1, b)
    return sign * mode**exponent, blocked


def _at_zero(*shapes: Any) -> tuple[Any, Any]:
    return 0.0, FOUND


# By SciPy's name: from the shape parameters, the mode at location 0 and scale 1, and its obstacle.
_STANDARD_MODES: dict[str, Callable[..., tuple[Any, Any]]] = {
    **dict.fromkeys(("norm", "t", "cauchy", "laplace", "logistic", "point_mass"), _at_zero),
    **dict.fromkeys(("expon", "halfnorm", "halfcauchy", "lomax"), _at_zero),
    "uniform": lambda: (0.5, FLAT),
    "beta": beta_mode,
    "gamma": lambda a: (a - 1, obstacle(a < 1)),
    "invgamma": lambda a: (1 / (a + 1), FOUND),
    "pareto": lambda a: (1.0, FOUND),
    "lognorm": lambda sigma: (np.exp(-(sigma**2)), FOUND),
    "weibull_min": lambda k: ((1 - 1 / k) ** (1 / k), obstacle(k < 1)),
    "betaprime": lambda a, b: ((a - 1) / (b + 1), obstacle(a < 1)),
    "gamma_power": lambda power, sign, a: (sign * (a - power) ** power, obstacle(a < power)),
    "beta_power": _beta_power_mode,
    "gamma_logarithm": lambda slope, a: (slope * np.log(a), FOUND),
}


def law_mode(law: Law) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a continuous law's mode and its obstacle, or None if there is no formula for them."""
    formula = _STANDARD_MODES.get(law.distribution.name)
    if formula is None:
        return None
    count = law.distribution.numargs
    placement = law.arguments[count:]
    location, scale = [*placement, 0.0][0], placement[1] if len(placement) > 1 else 1.0
    with np.errstate(all="ignore"):
        mode, blocked = formula(*law.arguments[:count])
        mode, blocked, *_ = np.broadcast_arrays(location + scale * mode, blocked, *law.arguments)
    return mode, blocked


def require_mode(blocked: np.ndarray, subject: object) -> None:
    """Raise `NoMode` for `subject` if any element has an obstacle."""
    if np.any(blocked):
        why = "flat" if np.max(blocked) == FLAT else "unbounded at the edge"
        raise NoMode(f"{subject} has no interior mode: its density is {why}")


def search_mode(marginal: Any, candidates: np.ndarray, tolerance: float) -> float:
    """Find the highest point of a scalar marginal's density by Brent's method.

    The search starts from `candidates` and the ends of the support. Heights that agree within the
    relative `tolerance` count as equal, so a level top or a tie raises `NoMode`.
    """
    ends = [end for end in marginal.support() if np.isfinite(end)]
    x = np.unique(np.append(candidates[np.isfinite(candidates)], ends))
    density = np.nan_to_num(marginal.pdf(x), posinf=np.inf)
    if density.max() == np.inf:
        raise NoMode(f"there is no mode: the density is unbounded at {number(x[density.argmax()])}")
    beside = np.pad(density, 1)
    tops = np.flatnonzero((density >= beside[:-2]) & (density >= beside[2:]))
    tops = tops[np.argsort(-density[tops])[:_REFINED]]
    padded = np.pad(x, 1, mode="edge")
    refined = [_climb(marginal.pdf, padded[i], padded[i + 2]) for i in tops]
    x, order = np.unique(np.append(x, refined), return_index=True)
    density = np.append(density, marginal.pdf(refined))[order]

    highest = np.flatnonzero(density >= density.max() * (1 - tolerance))
    first, last = highest[0], highest[-1]
    if density[first : last + 1].min() < density.max() * (1 - 10 * tolerance):
        where = number([x[first], x[last]])
        raise NoMode(f"there is no single mode: the density is equally high at {where}")
    # The top of a smooth peak holds about sqrt(tolerance) of the mass; a level one holds far more.
    if marginal.cdf(x[last]) - marginal.cdf(x[first]) > max(10 * tolerance**0.5, 0.02):
        where = f"from {number(x[first])} to {number(x[last])}"
        raise NoMode(f"there is no mode: the density is flat {where}")
    return next((end for end in ends if x[first] <= end <= x[last]), x[density.argmax()])


def _climb(pdf: Callable[[Any], Any], low: float, high: float) -> float:
    found = minimize_scalar(
        lambda share: -pdf(low + share * (high - low)), bounds=(0, 1), options={"xatol": 1e-8}
    )
    return low + found.x * (high - low)
