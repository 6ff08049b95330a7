"""The Kullback-Leibler divergence between two distributions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import integrate, special, stats

from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.mixture import Mixture
from closedform.engine.marginals.table import Tabulated
from closedform.errors import NoClosedForm
from closedform.graph.law import Law
from closedform.threads import one_at_a_time

BIT = math.log(2)
# The integral is cut into cells at these normal scores of p, so that each cell is smooth.
_SCORES = np.linspace(-6, 6, 25)
# The error allowed in the integral, in nats, and also as a share of the result.
_TOLERANCE = 1e-6
# Probabilities must sum to one within this, which lets 0.333, 0.333, 0.334 through but not counts.
_SUM_TOLERANCE = 1e-6
# Two values that differ by less than this share differ by rounding.
_SAME_PLACE = 1e-12


@np.errstate(all="ignore")
@one_at_a_time
def kl_divergence(p: Any, q: Any) -> Any:
    """KL(p, q) in bits: the mean under p of log2(p / q), infinite if q rules out what p allows.

    Parameters
    ----------
    p, q
        Marginals such as `post["p"]`, SciPy distributions such as `stats.beta(2, 3)`, or lists of
        the probabilities of 0, 1, 2 and so on. Labelled tables, such as `post.joint("x", "y")`,
        are matched by their labels. Two Dirichlet distributions give one number. Any
        other arrays give a number for each element, from the elements' own marginals.

    Examples
    --------
    >>> cf.kl_divergence([0.5, 0.5], [0.25, 0.75])
    0.2075187496394219
    """
    p, q = _lined_up(p, q)
    first, second = _read(p), _read(q)
    if isinstance(first, _Dirichlet) and isinstance(second, _Dirichlet):
        return first.divergence(second) / BIT
    if isinstance(first, _Dirichlet) or isinstance(second, _Dirichlet):
        raise ValueError("a Dirichlet can be compared only with another: pick one element, p[0]")
    if first.discrete != second.discrete:
        raise ValueError("one distribution is discrete and the other continuous")
    for given, other_one in ((p, second), (q, first)):
        _require_same_values(given, other_one)
    own, other = np.broadcast_arrays(*(np.arange(x.size).reshape(x.shape) for x in (first, second)))
    nats = [
        _scalar_divergence(first.take(np.array(i)), second.take(np.array(j)))
        for i, j in zip(own.ravel(), other.ravel(), strict=True)
    ]
    bits = np.maximum(nats, 0).reshape(own.shape) / BIT
    return bits if own.ndim else float(bits)


@dataclass
class _Dirichlet:
    weights: np.ndarray

    def divergence(self, other: "_Dirichlet") -> float:
        """The closed form in nats, summed over the rows of a stack."""
        if self.weights.shape[-1] != other.weights.shape[-1]:
            raise ValueError("the Dirichlet distributions have different numbers of categories")
        a, b = np.broadcast_arrays(self.weights, other.weights)
        mean_logs = special.digamma(a) - special.digamma(a.sum(axis=-1, keepdims=True))
        constants = special.gammaln(a.sum(axis=-1)) - special.gammaln(b.sum(axis=-1))
        terms = special.gammaln(b) - special.gammaln(a) + (a - b) * mean_logs
        return float(constants.sum() + terms.sum())


def _lined_up(p: Any, q: Any) -> tuple[Any, Any]:
    """Turn labelled tables into Series, and two of them into lists in one order."""
    p, q = (_as_series(x) for x in (p, q))
    if isinstance(p, pd.Series) and isinstance(q, pd.Series):
        if p.index.nlevels > 1 or q.index.nlevels > 1:
            if set(p.index.names) != set(q.index.names):
                raise ValueError(f"one table is of {p.index.names}, the other of {q.index.names}")
            q = q if p.index.names == q.index.names else q.reorder_levels(p.index.names)
        p, q = (x.to_numpy() for x in p.align(q, fill_value=0))
    return p, q


def _as_series(table: Any) -> Any:
    if isinstance(table, pd.DataFrame):
        return table.stack()
    return table.to_series() if hasattr(table, "to_series") else table


def _read(distribution: Any) -> Marginal | _Dirichlet:
    if isinstance(distribution, Marginal):
        if not distribution.exact:
            raise NoClosedForm(
                "this marginal rests on draws, which do not give its density",
                "Compare the marginals of the model's own variables.",
            )
        is_dirichlet = distribution.family == "Dirichlet"
        return _Dirichlet(distribution.parameters[0]) if is_dirichlet else distribution
    if isinstance(distribution, type(stats.dirichlet([1, 1]))):
        return _Dirichlet(np.asarray(distribution.alpha, dtype=float))
    if isinstance(distribution, stats.distributions.rv_frozen):
        law = Law(distribution.dist, *distribution.args).changed(**distribution.kwds)
        if np.isnan(law.support()[0]).any():
            raise ValueError(f"the parameters of SciPy's {law.distribution.name} are invalid")
        shape = np.broadcast_shapes(*(x.shape for x in law.arguments))
        return Mixture.collect([(np.ones(1), [(1.0, law.map(lambda x: x[None]))])], shape)
    if not isinstance(distribution, list | tuple) and not hasattr(distribution, "__array__"):
        raise TypeError(
            "give a marginal such as post['p'], a SciPy distribution of one number such as "
            f"stats.beta(2, 3), or a list of probabilities, not a {type(distribution).__name__}"
        )
    chances = np.ravel(distribution).astype(float)
    if not (np.all(chances >= 0) and abs(chances.sum() - 1) < _SUM_TOLERANCE):
        raise ValueError(f"probabilities must sum to 1 and not be negative, unlike {distribution}")
    values = np.arange(len(chances))
    if isinstance(distribution, pd.Series) and pd.api.types.is_numeric_dtype(distribution.index):
        values = distribution.index.to_numpy()
    return Tabulated(values[:, None], chances[:, None], ())


def _require_same_values(given: Any, other: Marginal) -> None:
    """Refuse a list that seems meant for the other's values, where those do not start at zero."""
    if isinstance(given, list | tuple | np.ndarray):
        low, high = np.min(other.support()[0]), np.max(other.support()[1])
        if low != 0 and high - low + 1 == np.size(given):
            raise ValueError(
                "a list holds the probabilities of 0, 1, 2 and so on, but the other distribution "
                f"runs from {low:g} to {high:g}. Give it as a list too, by its pmf()."
            )


def _atoms_divergence(p: Marginal, q: Marginal) -> float:
    """The terms of the values at which p has mass of its own, as a spike-and-slab has at zero."""
    (places, masses), (other_places, other_masses) = p.atoms(), q.atoms()
    same = np.isclose(places[:, None], other_places, rtol=_SAME_PLACE, atol=0)
    return special.rel_entr(masses, same @ other_masses).sum()


def _scalar_divergence(p: Marginal, q: Marginal) -> float:
    (low, high), (lowest, highest) = p.support(), q.support()
    # A numerical marginal's support may be wider than the true one, so there the mass decides.
    outside = p.cdf(np.nextafter(lowest, -np.inf)) + p.sf(highest)
    if (low < lowest or high > highest) and (outside > 0 or not p.error):
        return np.inf

    atoms = np.append(p.atoms()[0], q.atoms()[0])

    def term(x: np.ndarray) -> np.ndarray:
        own = p.logpdf(x)
        other = q.logpdf(x)
        has_density = (np.exp(own) > 0) & ~np.isin(x, atoms)
        return np.where(has_density, np.exp(own) * (own - other), 0)

    if p.discrete:
        value, error = term(p.states()).sum(), 0.0
    else:
        edges = np.unique([low, *p.ppf(special.ndtr(_SCORES)), high])
        cells = integrate.tanhsinh(term, edges[:-1], edges[1:], atol=_TOLERANCE / 1e3, maxlevel=6)
        value, error = cells.integral.sum(), cells.error.sum()
    # A table's zero is a true one. Any other may be a density too small for the computer to hold.
    is_known = np.isfinite(value) or (isinstance(q, Tabulated) and highest < np.inf)
    if not (is_known and error <= max(_TOLERANCE, p.error) * (1 + abs(value))):
        raise NoClosedForm(
            "the divergence does not converge: it is infinite, or q's density is too small to "
            "work out where p has its mass",
            "Try it the other way round.",
        )
    return float(value + _atoms_divergence(p, q))
