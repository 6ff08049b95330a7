"""The conjugate priors, each by two numbers (a, b) for every element.

Beta(a, b); Dirichlet(a), with b the rest of its row; Gamma and InverseGamma by shape a and b (the
rate, or the scale); Pareto by shape a and least value b.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from closedform.graph.algebra import log_rising
from closedform.graph.families import BY_NAME, Family

# What stands in the way of a mode.
FOUND, FLAT, UNBOUNDED = 0, 1, 2


@dataclass(frozen=True)
class Prior:
    """`update` gives the posterior's (a, b) and the log of its normaliser over the prior's."""

    family: Family
    parameters: Callable[[Any, Any], tuple[Any, ...]]
    update: Callable[[Any, Any, Any, Any], tuple[Any, Any, Any]]
    mode: Callable[[Any, Any], tuple[Any, Any]]
    flat: tuple[float, float]


def _update_beta(a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
    ratio = log_rising(a, first) + log_rising(b, second) - log_rising(a + b, first + second)
    return a + first, b + second, ratio


def _update_dirichlet(a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
    whole = log_rising(a.sum(axis=-1), first.sum(axis=-1))
    new = a + first
    return new, new.sum(axis=-1, keepdims=True) - new, log_rising(a, first).sum(axis=-1) - whole


def _update_gamma(a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
    ratio = log_rising(a, first) - a * np.log1p(second / b) - xlogy(first, b + second)
    return a + first, b + second, ratio


def _update_pareto(a: Any, b: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
    least = np.maximum(b, second)
    ratio = np.log(a / (a + first)) + a * np.log(b / least) - first * np.log(least)
    return a + first, least, ratio


def _obstacle(unbounded: Any, flat: Any) -> np.ndarray:
    return np.where(unbounded, UNBOUNDED, np.where(flat, FLAT, FOUND))


def _mode_beta(a: Any, b: Any) -> tuple[Any, Any]:
    obstacle = _obstacle((a < 1) | (b < 1), a + b == 2)
    return np.where(obstacle, 0.5, (a - 1) / (a + b - 2)), obstacle


def _mode_dirichlet(a: Any, b: Any) -> tuple[Any, Any]:
    excess = (a - 1).sum(axis=-1, keepdims=True)
    obstacle = _obstacle((a < 1).any(axis=-1, keepdims=True), excess == 0)
    return np.where(obstacle, 1 / a.shape[-1], (a - 1) / excess), obstacle


def _mode_gamma(a: Any, b: Any) -> tuple[Any, Any]:
    obstacle = _obstacle((a < 1) | ((b == 0) & (a > 1)), b == 0)
    return np.where(obstacle, 1, (a - 1) / b), obstacle


def _positive_mode(mode: Any, a: Any, b: Any) -> tuple[Any, Any]:
    obstacle = _obstacle((b == 0) & (a > -1), a <= -1)
    return np.where(obstacle, 1, mode), obstacle


PRIORS = {
    "beta": Prior(BY_NAME["Beta"], lambda a, b: (a, b), _update_beta, _mode_beta, (1, 1)),
    "dirichlet": Prior(
        BY_NAME["Dirichlet"], lambda a, b: (a,), _update_dirichlet, _mode_dirichlet, (1, 1)
    ),
    "gamma": Prior(BY_NAME["Gamma"], lambda a, b: (a, 1 / b), _update_gamma, _mode_gamma, (1, 0)),
    "inverse_gamma": Prior(
        BY_NAME["InverseGamma"],
        lambda a, b: (a, b),
        _update_gamma,
        lambda a, b: _positive_mode(b / (a + 1), a, b),
        (-1, 0),
    ),
    "pareto": Prior(
        BY_NAME["Pareto"],
        lambda a, b: (a, b),
        _update_pareto,
        lambda a, b: _positive_mode(b, a, b),
        (-1, 0),
    ),
}

# PyMC's families that are one of these priors: its kind, and (a, b) from the graph's parameters.
SPELLINGS: dict[str, tuple[str, Callable[..., tuple[Any, Any]]]] = {
    "Beta": ("beta", lambda a, b: (a, b)),
    "Uniform": ("beta", lambda low, high: (high, high)),  # offered only for Uniform(0, 1)
    "Dirichlet": ("dirichlet", lambda a: (a, a)),
    "Gamma": ("gamma", lambda shape, scale: (shape, 1 / scale)),
    "Exponential": ("gamma", lambda scale: (np.ones_like(scale), 1 / scale)),
    "InverseGamma": ("inverse_gamma", lambda shape, scale: (shape, scale)),
    "Pareto": ("pareto", lambda shape, least: (shape, least)),
}
