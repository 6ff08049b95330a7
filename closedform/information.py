"""Entropy, mutual information and information gain, in bits, from the exact posterior."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from scipy import integrate, linalg, special, stats

from closedform.engine.outer.weighted import Weighted
from closedform.engine.posterior import Posterior, exact, quietly
from closedform.engine.solved import Solved
from closedform.errors import ImpossibleData, NoClosedForm, or_else
from closedform.graph.algebra import flatten, total
from closedform.graph.description import Description
from closedform.graph.families import POTENTIAL
from closedform.graph.reader import read
from closedform.graph.symbolic import NotConjugate

type Names = str | Iterable[str]
type Given = Names | Mapping[str, Any] | None

_BIT = float(np.log(2))
# Dependence this weak is rounding.
_ROUNDING = 1e-10
_DRAWS = 100_000


@quietly
def entropy(
    model: pm.Model | Names | None, x: Names | None = None, *, given: Given = None
) -> float:
    """H(x | given), given the observed data; differential for a continuous variable.

    Parameters
    ----------
    model : pm.Model
        May be left out inside ``with pm.Model()``.
    x : str or list of str
        An array, or several names, gives the joint entropy.
    given : str, list of str or dict, optional
        Names to average over, or a dict of fixed values.
    """
    posterior, (names,) = _arguments(model, x)
    if len(names) == 1 and not given and names[0] in posterior:
        marginal = posterior[names[0]]
        if marginal.family == "Dirichlet":
            rows = marginal.parameters[0].reshape(-1, marginal.shape[-1])
            return float(sum(stats.dirichlet.entropy(row) for row in rows) / _BIT)
        if marginal.size == 1 and marginal.exact:
            return float(np.sum(marginal.entropy()) / _BIT)
    return _joint(posterior, names, given).entropy(names) / _BIT


@quietly
def mutual_information(
    model: pm.Model | Names | None, x: Names, y: Names | None = None, *, given: Given = None
) -> float:
    """I(x; y | given) = H(x | given) - H(x | y, given), for discrete or for Gaussian variables.

    The arguments are as for `entropy`.
    """
    posterior, (first, second) = _arguments(model, x, y)
    joint = _joint(posterior, first + second, given)
    return 0.0 if joint.independent(first, second) else joint.shared(first, second) / _BIT


@quietly
def independent(
    model: pm.Model | Names | None, x: Names, y: Names | None = None, *, given: Given = None
) -> bool:
    """Whether x and y are independent, given the data and `given`. See `entropy` for arguments.

    This tests the distribution itself, not the graph: X is independent of X xor Y for a fair Y.
    """
    posterior, (first, second) = _arguments(model, x, y)
    return _joint(posterior, first + second, given).independent(first, second)


@quietly
def information_gain(model: pm.Model | None = None) -> float:
    """KL(posterior, prior) = E[log P(data | unknowns)] - log P(data): what the data taught."""
    posterior = exact(model)
    for site in posterior.solved.description.sites.values():
        if site.improper:
            raise NoClosedForm(f"'{site.name}' has an improper prior", "Give it a proper prior.")
        if site.family is POTENTIAL or site.gap:
            raise NoClosedForm(
                f"'{site.name}' blurs the line between prior and likelihood", "Leave it out."
            )
    sites = posterior.solved.description.sites.values()
    unobserved = replace(posterior.solved.description, deterministics={}).without_data().sites
    if any(site.name in unobserved and not site.free for site in sites):
        return _divergence(posterior, posterior.prior()) / _BIT
    if any(site.variable is None and site.free for site in sites):
        # A mixture's labels are no unknowns of the model, so what is learnt of them does not count.
        summed = read(pm.modelcontext(model))
        try:
            posterior = Posterior(Solved(summed))
        except NoClosedForm:
            return _gain_from_draws(posterior, summed)
    parts = posterior.solved.parts
    return max(sum(x.expected_log_likelihood() - x.log_evidence for x in parts), 0.0) / _BIT


def _divergence(posterior: Posterior, prior: Posterior) -> float:
    """KL(posterior, prior) in nats from its definition.

    This serves where an unknown has an observed parent, so that the prior is itself an average.
    """
    names = frozenset(posterior.variables)
    sites = posterior.solved.description.sites
    if all(sites[name].discrete for name in names):
        weights, values = posterior.solved.together(names).weighted_values(names)
        with or_else():
            chances, states = prior.solved.together(names).weighted_values(names)
            before = dict(zip(_keys(states), chances, strict=True))
            return float(special.rel_entr(weights, [before.get(x, 0) for x in _keys(values)]).sum())
    if len(names) == 1 and sites[min(names)].size == 1:
        after, before = posterior[min(names)], prior[min(names)]
        if after.exact and before.exact:
            edges = after.ppf(stats.norm.cdf(np.linspace(-6.5, 6.5, 40))).ravel()
            cells = integrate.tanhsinh(
                lambda x: special.rel_entr(after.pdf(x), before.pdf(x)),
                edges[:-1],
                edges[1:],
                atol=1e-9,
                maxlevel=6,
            )
            return float(cells.integral.sum())
    raise NoClosedForm(
        "an unknown has an observed parent, which is solved only where the unknowns are all "
        "discrete, or are one number",
        "Give that parent's values as plain numbers, if they are not to count as data.",
    )


def _keys(values: Mapping[str, np.ndarray]) -> list[tuple[int, ...]]:
    """Each joint state as a tuple."""
    columns = [values[name].reshape(len(values[name]), -1) for name in sorted(values)]
    return list(map(tuple, np.hstack(columns).tolist()))


def _gain_from_draws(posterior: Posterior, summed: Description) -> float:
    values = posterior.solved.draw(_DRAWS, np.random.default_rng(0), frozenset(posterior.variables))
    evaluate = summed.evaluator(values)
    observed = (site for site in summed.sites.values() if not site.free)
    terms = np.broadcast_arrays(*(total(site.log_density(evaluate)) for site in observed))
    likelihood = np.sum(terms, axis=0)
    gains = (likelihood - posterior.log_evidence) / _BIT
    warnings.warn(
        f"the gain of this mixture is an average of {_DRAWS:,} independent draws, "
        f"with a standard error of {stats.sem(gains):.2g} bits",
        stacklevel=4,
    )
    return float(gains.mean())


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _arguments(model: Any, *groups: Any) -> tuple[Posterior, list[list[str]]]:
    if groups[-1] is None and not isinstance(model, pm.Model):
        model, groups = None, (model, *groups[:-1])
    if not all(groups):
        raise TypeError("name the variables to measure")
    return exact(model), [_listed(group) for group in groups]


def _joint(posterior: Posterior, names: list[str], given: Given) -> "_Table | _Gaussian":
    solved, conditions = posterior.solved, _listed(given)
    description = solved.description
    for name in names + conditions:
        if name not in posterior and name not in description.sites:
            raise KeyError(f"{name!r} is not one of {list(posterior)}")
    expressions = {name: solved.expression(name) for name in names + conditions}
    parents = description.parents(expressions.values())
    part = solved.together(parents)
    if all(description.sites[name].discrete for name in parents):
        weights, values = part.weighted_values(parents)
        columns = {
            name: flatten(solved.evaluate(x, values, len(weights)), description.shape(x))
            for name, x in expressions.items()
        }
        return _Table(weights, columns, given)
    if isinstance(part, Weighted) and not part.plan.outer:
        ((_, conditional),) = part.conditionals()
        with suppress(NotConjugate):
            loadings = [x[0] for x in conditional.loadings(list(expressions.values()))]
            return _Gaussian(dict(zip(expressions, loadings, strict=True)), conditions)
    raise NoClosedForm(
        f"{', '.join(map(repr, expressions))} are neither all discrete nor jointly Gaussian",
        "Estimate it from cf.exact(model).draw(n).",
    )


class _Table:
    """Joint states with their probabilities; each variable has a row of values for each."""

    def __init__(self, weights: np.ndarray, columns: dict[str, np.ndarray], given: Given) -> None:
        self.given = _listed(given)
        for name, value in given.items() if isinstance(given, Mapping) else ():
            weights = weights * np.isclose(columns[name], np.ravel(value), 1e-12, 0).all(axis=1)
        if not weights.any():
            raise ImpossibleData(f"{given} has probability zero")
        self.weights = weights[weights > 0] / weights.sum()
        self.columns = {name: x[weights > 0] for name, x in columns.items()}

    def log_probability(self, names: list[str]) -> np.ndarray:
        """For each joint state, of the values that these variables and the given ones take."""
        values = np.hstack(
            [np.zeros((len(self.weights), 1)), *(self.columns[x] for x in names + self.given)]
        )
        # 0.1 + 0.2 and 0.3 are one value.
        fraction, exponent = np.frexp(values)
        group = np.unique(np.ldexp(fraction.round(13), exponent), axis=0, return_inverse=True)[
            1
        ].ravel()
        return np.log(np.bincount(group, self.weights))[group]

    def entropy(self, names: list[str]) -> float:
        return float(self.weights @ (self.log_probability([]) - self.log_probability(names)))

    def _pointwise(self, x: list[str], y: list[str]) -> np.ndarray:
        log = self.log_probability
        return log(x + y) + log([]) - log(x) - log(y)

    def shared(self, x: list[str], y: list[str]) -> float:
        return max(float(self.weights @ self._pointwise(x, y)), 0.0)

    def independent(self, x: list[str], y: list[str]) -> bool:
        return bool(np.abs(self._pointwise(x, y)).max() < _ROUNDING)


class _Gaussian:
    """Each variable's elements as combinations of independent standard Normals.

    Conditioning projects out the given rows; the values that they take do not matter.
    """

    def __init__(self, loadings: dict[str, np.ndarray], given: list[str]) -> None:
        self.loadings, self.known = loadings, np.zeros((0, next(iter(loadings.values())).shape[1]))
        if given:
            self.known = self._basis(given)

    def _left(self, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """What the given variables leave unexplained, as a share of each element's sd; the sds."""
        rows = np.vstack([self.loadings[name] for name in names])
        sd = np.linalg.norm(rows, axis=1)
        rows = rows / np.where(sd > 0, sd, 1)[:, None]
        return rows - rows @ self.known.T @ self.known, sd

    def _basis(self, names: list[str]) -> np.ndarray:
        _, lengths, directions = linalg.svd(self._left(names)[0], full_matrices=False)
        return directions[lengths > _ROUNDING]

    def entropy(self, names: list[str]) -> float:
        rows, sd = self._left(names)
        lengths = linalg.svdvals(rows)
        if np.sum(lengths > _ROUNDING) < len(rows):
            return -np.inf
        return float(np.log(lengths * sd).sum() + len(rows) * stats.norm.entropy())

    def shared(self, x: list[str], y: list[str]) -> float:
        sines = np.sin(linalg.subspace_angles(self._basis(x).T, self._basis(y).T))
        return np.inf if sines.min() < _ROUNDING else float(-np.log(sines).sum())

    def independent(self, x: list[str], y: list[str]) -> bool:
        return bool(np.abs(self._basis(x) @ self._basis(y).T).max(initial=0) < _ROUNDING)
