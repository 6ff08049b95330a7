"""The two kinds of joint distribution whose entropies are exact: tables, and Gaussians."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from scipy import linalg, stats

from closedform.engine.outer.weighted import Weighted
from closedform.engine.posterior import Posterior
from closedform.errors import ImpossibleData, NoClosedForm
from closedform.graph.algebra import flatten
from closedform.graph.labels import require_names
from closedform.graph.symbolic import NotConjugate

type Names = str | Iterable[str]
type Given = Names | Mapping[str, Any] | None

# Dependence this weak is rounding.
_ROUNDING = 1e-10


def listed(names: Given) -> list[str]:
    """One name or several, as a list."""
    several = [names] if isinstance(names, str | Variable) else list(() if names is None else names)
    require_names(*several)
    return several


def joint_of(posterior: Posterior, names: list[str], given: Given) -> "JointTable | JointGaussian":
    """The joint posterior of these variables and the given ones, if it is a table or Gaussian."""
    solved, conditions = posterior.solved, listed(given)
    description = solved.description
    for name in names + conditions:
        if name not in posterior and name not in description.sites:
            raise KeyError(f"{name!r} is not one of {list(posterior)}")
    expressions = {name: solved.expression(name) for name in names + conditions}
    parents = description.parents(expressions.values())
    discrete = [description.sites[name].discrete for name in parents]
    if all(discrete):
        weights, values = solved.together(parents).weighted_values(parents)
        columns = {
            name: flatten(solved.evaluate(x, values, len(weights)), description.shape(x))
            for name, x in expressions.items()
        }
        return JointTable(weights, columns, given)
    part = None if any(discrete) else solved.together(parents)
    if isinstance(part, Weighted) and not part.plan.outer:
        ((_, conditional),) = part.conditionals()
        with suppress(NotConjugate):
            loadings = [x[0] for x in conditional.loadings(list(expressions.values()))]
            return JointGaussian(dict(zip(expressions, loadings, strict=True)), conditions)
    kinds = "are neither all discrete nor jointly" if len(expressions) > 1 else "is not discrete or"
    raise NoClosedForm(
        f"{', '.join(map(repr, expressions))} {kinds} Gaussian",
        "Estimate it from cf.exact(model).draw(n).",
    )


class JointTable:
    """Joint states with their probabilities; each variable has a row of values for each."""

    def __init__(self, weights: np.ndarray, columns: dict[str, np.ndarray], given: Given) -> None:
        self.given = listed(given)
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
        """The conditional entropy of these variables, in nats."""
        return float(self.weights @ (self.log_probability([]) - self.log_probability(names)))

    def _pointwise(self, x: list[str], y: list[str]) -> np.ndarray:
        log = self.log_probability
        return log(x + y) + log([]) - log(x) - log(y)

    def shared(self, x: list[str], y: list[str]) -> float:
        """The conditional mutual information, in nats."""
        return max(float(self.weights @ self._pointwise(x, y)), 0.0)

    def independent(self, x: list[str], y: list[str]) -> bool:
        """Whether x and y are conditionally independent."""
        return bool(np.abs(self._pointwise(x, y)).max() < _ROUNDING)


class JointGaussian:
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
        """The conditional entropy of these variables, in nats."""
        rows, sd = self._left(names)
        lengths = linalg.svdvals(rows)
        if np.sum(lengths > _ROUNDING) < len(rows):
            return -np.inf
        return float(np.log(lengths * sd).sum() + len(rows) * stats.norm.entropy())

    def shared(self, x: list[str], y: list[str]) -> float:
        """The conditional mutual information, in nats."""
        sines = np.sin(linalg.subspace_angles(self._basis(x).T, self._basis(y).T))
        return np.inf if sines.min() < _ROUNDING else float(-np.log(sines).sum())

    def independent(self, x: list[str], y: list[str]) -> bool:
        """Whether x and y are conditionally independent."""
        return bool(np.abs(self._basis(x) @ self._basis(y).T).max(initial=0) < _ROUNDING)
