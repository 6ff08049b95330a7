"""Independent draws from the density of one box, by rejection sampling over a lattice's cells."""

import numpy as np

from closedform.engine.outer.axes import to_values
from closedform.engine.outer.lattice import Lattice
from closedform.errors import NoClosedForm

# A cell reaches half way to each neighbour. Its envelope allows for a little more than half of the
# rise in the log density, up to a limit, and for so many nats of curvature along each axis.
_SHARE_OF_RISE, _LARGEST_RISE, _CURVATURE_NATS = 0.55, 20, 0.1
# The share of the mass that may stick out above the envelope: as much as a CDF may be off.
_TOLERATED_EXCESS = 1e-4
_BATCH, _ATTEMPTS = 2_000, 12


def draw(lattice: Lattice, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw rows of values.

    The envelope is constant on each node's cell, and is first guessed from the neighbouring nodes.
    The proposals themselves test it. If they show mass above it, it is raised and all draws are
    made anew, much as in empirical supremum rejection sampling (Caffo, Booth and Davison, 2002).
    """
    logs = np.where(lattice.weights > 0, lattice.logs, -np.inf)
    rise = np.nan_to_num(lattice.beside(logs) - logs, nan=0, posinf=0, neginf=0).max(axis=0)
    allowance = _SHARE_OF_RISE * np.clip(rise, 0, _LARGEST_RISE) + _CURVATURE_NATS
    envelope = logs + allowance.sum(axis=0)
    for _ in range(_ATTEMPTS):
        u, cells, log_ratios = _attempt(lattice, logs, envelope, count, rng)
        ratios = np.exp(log_ratios)
        if np.maximum(ratios - 1, 0).sum() <= _TOLERATED_EXCESS * ratios.sum():
            return to_values(lattice.integrand.axes, u)
        np.maximum.at(envelope, cells, envelope[cells] + log_ratios)
        envelope += 2 * _CURVATURE_NATS
    raise NoClosedForm(f"the density of {lattice.integrand.names} is too uneven to draw from")


def _attempt(
    lattice: Lattice, logs: np.ndarray, envelope: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give accepted coordinates, and each proposal's cell and log of density over envelope."""
    chances = np.exp(envelope - envelope.max())
    acceptance = np.exp(logs - envelope.max()).sum() / chances.sum()
    accepted: list[np.ndarray] = []
    all_cells, all_ratios = [], []
    while (missing := count - sum(len(rows) for rows in accepted)) > 0:
        lattice.integrand.work.spent = 0
        # A few spare proposals usually save another round.
        batch = min(int(1.05 * missing / acceptance) + 16, _BATCH)
        cells = rng.choice(len(chances), batch, p=chances / chances.sum())
        within = rng.uniform(-0.5, 0.5, (batch, lattice.size))
        u, log_jacobian = lattice.change.coordinates(
            (lattice.indices[cells] + within) * lattice.step
        )
        log_ratios = np.fmax(lattice.integrand(u) + log_jacobian - envelope[cells], -np.inf)
        accepted.append(u[np.log(rng.random(batch)) < log_ratios])
        all_cells.append(cells)
        all_ratios.append(log_ratios)
    return np.concatenate(accepted)[:count], np.concatenate(all_cells), np.concatenate(all_ratios)
