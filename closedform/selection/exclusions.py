"""Finds an observation that alone rules out some values of the unknowns.

The largest of some Uniform(0, theta) values does that to every smaller theta. Leaving it out gives
those values back, but no posterior draw lies there, so no weighting of the draws can find them,
and the Pareto diagnostic sees nothing wrong (Owen, Monte Carlo, section 9.1).
"""

import numpy as np

from closedform.sampling.density import Density, Draws
from closedform.sampling.points import gather

# So many draws are moved for each unknown, and a continuous one this many times as far from its
# median. About a tenth of them then cross an edge that the posterior is piled up against.
_TRIALS, _STRETCH = 1_000, 3


def decisive_observation(density: Density, draws: Draws, random_seed: int) -> str | None:
    """Move draws one element at a time, and name an observation that alone forbids a likely move.

    This is a search, so finding none proves nothing.
    """
    generator = np.random.default_rng(random_seed)
    draws = {name: x[:: -(-len(x) // _TRIALS)] for name, x in draws.items()}
    if not draws:
        return None
    labels = [
        f"{name}[{', '.join(map(str, index))}]" if index else name
        for name in density.observed
        for index in np.ndindex(density.shape(density.terms[name]))
    ]
    likelihoods, rest = _log_terms(density, draws)
    least = ((rest + likelihoods.sum(axis=1))[:, None] - likelihoods).min(axis=0)
    for name in draws:
        moved = _moved(density, draws, name, generator)
        if moved is None:
            continue
        likelihoods, rest = _log_terms(density, moved)
        is_impossible = np.isneginf(likelihoods)
        without = rest + np.where(is_impossible, 0, likelihoods).sum(axis=1)
        is_alone = is_impossible & (is_impossible.sum(axis=1, keepdims=True) == 1)
        if (found := (is_alone & (without[:, None] >= least)).any(axis=0)).any():
            return labels[found.argmax()]
    return None


def _moved(
    density: Density, draws: Draws, name: str, generator: np.random.Generator
) -> Draws | None:
    """The draws with about one element of this unknown moved, to a value that its prior allows."""
    old = draws[name]
    if density.shape(density.terms[name]) != old.shape[1:]:
        return None  # an element of a simplex or a covariance cannot move alone
    if not density.is_discrete(name):
        new = old + (_STRETCH - 1) * (old - np.median(old, axis=0))
    elif density.follows_prior(name):
        new = density.at(draws, len(old), generator)(density.variables[name])
    else:
        return None
    new = np.where(generator.random(old.shape) * old[0].size < 1, new, old)
    prior = density.log_density(density.at(draws | {name: new}, len(old)), [name])
    new[~np.isfinite(prior)] = old[~np.isfinite(prior)]
    return draws | {name: new}


def _log_terms(density: Density, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """At each draw, every observation's log likelihood, and the sum of the model's other terms."""
    count = len(next(iter(draws.values())))
    terms = gather(
        density.batches(draws, count),
        lambda points: {name: points(term) for name, term in density.terms.items()},
    )
    terms = {name: x.reshape(count, -1) for name, x in terms.items()}
    likelihoods = np.hstack([terms.pop(name) for name in density.observed])
    return likelihoods, np.hstack([*terms.values()]).sum(axis=1)
