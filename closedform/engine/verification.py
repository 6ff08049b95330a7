"""Chooses the points at which an exact answer is held against PyMC, and calls the audit."""

import math
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from closedform.audit import Audit
from closedform.engine.simulation import simulate
from closedform.engine.solved import Solved
from closedform.errors import or_else
from closedform.graph.algebra import NamedValues, cholesky, diagonal
from closedform.graph.description import Site

# Points in the bulk, and as many again in the tails and astray. Fewer serve where each is dear.
_POINTS, _FEWEST_POINTS = 6, 2
_DEAR = 100_000
# Forward draws of a prediction that are tested; the audit uses no more than this.
_FORWARD_DRAWS = 400
# Larger predictions are drawn by the same code as small ones, so testing them adds only time.
_LARGEST_PREDICTION = 200
# A covariance whose Cholesky factor spans this ratio is singular but for rounding.
_SINGULAR = 1e-5
# The error allowed in a log density, in nats, and as a share of how far it lies below the bulk.
_TOLERANCE, _RELATIVE_TOLERANCE = 1e-4, 1e-6


def needs_audit(solved: Solved) -> bool:
    """False only for a closed form of listed distributions joined by basic operations."""
    description = solved.description
    if any(part.error for part in solved.parts):
        return True
    expressions: list[Variable] = list(description.deterministics.values())
    for site in description.sites.values():
        if site.draw is None and site.variable is not None:
            return True
        expressions += site.parameters
    return not all(map(description.stabiliser.is_plain, expressions))


def verify(solved: Solved, log_evidence: float | None, audit: Audit) -> None:
    """Raise `AuditFailed` unless the density, the Deterministics and the predictions are PyMC's."""
    rng = np.random.default_rng(0)
    sites = solved.description.sites.values()
    labelings = math.prod(2 ** min(x.size, 20) for x in sites if x.free and x.variable is None)
    count = _POINTS if sum(x.size for x in sites) * labelings < _DEAR else _FEWEST_POINTS
    bulk = solved.draw(count, rng, frozenset(solved.home))
    if _has_density(solved, bulk):
        _verify_density(solved, log_evidence, audit, bulk, count, rng)
    _verify_deterministics(solved, audit, bulk, count, rng)
    _verify_predictions(solved, audit, rng)


def _named(solved: Solved, values: NamedValues) -> NamedValues:
    """Without the labels of mixtures, which PyMC's model does not have."""
    sites = solved.description.sites
    return {name: x for name, x in values.items() if sites[name].variable is not None}


def _has_density(solved: Solved, values: NamedValues) -> bool:
    """A Gaussian prior with a singular covariance has a posterior, but no density to compare."""
    evaluate = solved.description.evaluator(values)
    for name in solved.home:
        site = solved.description.sites[name]
        if site.family.value_ndim == 1 and site.family.core[:-1] == (1, 2):
            pivots = diagonal(cholesky(site.arguments(evaluate)[1].astype(float)))
            if not np.all(pivots.min(axis=-1) > _SINGULAR * pivots.max(axis=-1)):
                return False
    return True


def _verify_density(
    solved: Solved,
    log_evidence: float | None,
    audit: Audit,
    bulk: NamedValues,
    count: int,
    rng: np.random.Generator,
) -> None:
    """Audit the posterior's log density at the draws in `bulk`, in the tails and at stray points.

    The tolerance grows with a point's depth below the highest, and with the parts' own errors.
    """
    bulk = _named(solved, bulk)
    tails: NamedValues = {}
    for part in solved.parts:
        tails |= part.probe(count, rng) if part.unknowns else {}
    strays = _strays([solved.description.sites[name] for name in bulk], bulk, count, rng)
    points = {name: np.concatenate([bulk[name], tails[name], strays[name]]) for name in bulk}
    log_q = solved.log_density(points)
    # A draw can round to the very edge of its range, where the density is infinite.
    usable = log_q < np.inf
    if not np.isfinite(log_q).any():
        return
    depth = np.nan_to_num(log_q[usable].max() - log_q[usable], posinf=0)
    error = sum(part.error for part in solved.parts)
    audit.check_posterior(
        {name: x[usable] for name, x in points.items()},
        log_q[usable],
        log_evidence,
        _TOLERANCE + _RELATIVE_TOLERANCE * depth + 3 * error,
    )


def _strays(
    sites: list[Site], bulk: NamedValues, count: int, rng: np.random.Generator
) -> NamedValues:
    """Draws with one element moved far, often to where the solver has put no mass."""
    points = {name: x.copy() for name, x in bulk.items()}
    movable = [x for x in sites if x.size and not (x.family.value_ndim or x.transform)]
    for point in range(count if movable else 0):
        site = movable[rng.integers(len(movable))]
        index: Any = (point, *np.unravel_index(rng.integers(site.size), site.shape))
        x = points[site.name][index]
        moves = (x - 1, x + 1, 3 * x + 2, 30 * x + 200) if site.discrete else (-x, x / 8, x * 8)
        points[site.name][index] = moves[point % len(moves)]
    return points


def _verify_deterministics(
    solved: Solved, audit: Audit, bulk: NamedValues, count: int, rng: np.random.Generator
) -> None:
    """Hold our Deterministics against PyTensor's at the draws, simulating predictions as needed."""
    description, values, claimed = solved.description, dict(bulk), {}
    for name, expression in description.deterministics.items():
        # One that has no values, such as one of varying length, is refused when it is asked for.
        with or_else():
            for parent in sorted(description.parents([expression]) - values.keys()):
                values[parent] = simulate(
                    description, solved.predictions[parent], values, count, rng
                )
            claimed[name] = solved.evaluate(expression, values, count)
    if claimed:
        audit.check_deterministics(_named(solved, values), claimed)


def _verify_predictions(solved: Solved, audit: Audit, rng: np.random.Generator) -> None:
    """Test one prediction of each family that our own code draws."""
    chosen = {
        site.family.name: site.name
        for site in solved.predictions.values()
        if site.drawable and site.parents and 0 < site.size <= _LARGEST_PREDICTION
    }
    # One that cannot be drawn is refused when its draws are asked for.
    with or_else():
        if chosen:
            values = solved.draw(_FORWARD_DRAWS, rng, frozenset(chosen.values()))
            audit.check_forward_draws(_named(solved, values), chosen.values())
