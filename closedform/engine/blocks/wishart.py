"""Wishart precision matrices, each with or without a Normal mean that shares it."""

from typing import Any

import numpy as np
from scipy import special, stats

from closedform.engine.blocks.conjugate import WeightedLaws, blame, kinds_at
from closedform.engine.blocks.priors import FOUND, UNBOUNDED
from closedform.engine.marginals.distributions import gamma_difference
from closedform.graph.algebra import diagonal, flatten, gather, inverse, scatter, total
from closedform.graph.description import Site
from closedform.graph.families import BY_NAME, LOG_TWO_PI, Law
from closedform.graph.forms import Form, Space, whole_matrices


class WishartBlock:
    """One Wishart variable: a stack of `count` matrices of `side` rows."""

    def __init__(self, space: Space, site: Site, arguments: list[Any], *, flat: bool) -> None:
        if any(isinstance(x, Form) for x in arguments):
            raise blame(arguments, f"sets the prior of the unknown '{site.name}'")
        self.space, self.site, self.flat = space, site, flat
        self.side = side = site.shape[-1]
        self.count = site.size // side**2
        root = flatten(arguments[1], site.shape).reshape(-1, self.count, side, side)
        degrees = flatten(arguments[0], site.batch_shape).astype(float)
        self.prior_degrees = np.full_like(degrees, side + 1) if flat else degrees
        self.prior_scatter = np.zeros_like(root) if flat else inverse(root @ root.mT)
        self.mean_site: Site | None = None
        # Each term: which matrix, its multiple, the vector, whether the unknown mean is in it.
        self.terms: list[tuple[np.ndarray, np.ndarray, np.ndarray, bool]] = []
        self.seen: np.ndarray = np.zeros((1, self.count))
        self.constant: np.ndarray = np.zeros(1)

    def _precision(self, site: Site, covariance: Form) -> tuple[np.ndarray, np.ndarray]:
        """For each of the site's vectors: which matrix is its precision, and times what."""
        multiple, owner, start = whole_matrices(covariance)
        mine = (owner == self.space.names.index(self.site.name)) & (start >= self.site.size)
        covariance.require(mine, "is a covariance, and only a Wishart precision is conjugate")
        which = (start - self.site.size) // self.side**2
        return flatten(which, site.batch_shape), flatten(1 / multiple, site.batch_shape)

    def _vectors(self, site: Site, value: np.ndarray) -> np.ndarray:
        return flatten(value, site.shape).reshape(len(value), -1, self.side)

    def add_mean(self, site: Site, arguments: list[Any]) -> None:
        centre, covariance = arguments
        which, weight = self._precision(site, covariance)
        one_each = which.shape[1] == self.count and np.all(which == np.arange(self.count))
        alone = self.mean_site is None and not isinstance(centre, Form)
        covariance.require(one_each and alone, "does not have exactly one mean for each matrix")
        self.mean_site = site
        self.terms.append((which, weight * (not self.flat), self._vectors(site, centre), True))
        self.constant = self.constant + self.side / 2 * total(np.log(weight))

    def _own_mean(self, site: Site, mean: Any, which: np.ndarray) -> bool:
        """Whether the mean is each matrix's own unknown one; else it must be known."""
        if not isinstance(mean, Form):
            return False
        mean.require(self.mean_site is not None, "has a prior that does not share the precision")
        assert self.mean_site is not None
        coefficient, index, power = (self._vectors(site, x) for x in mean.single())
        start = self.space.stretch(self.mean_site.name).start
        expected = start + which[..., None] * self.side + np.arange(self.side)
        matches = (coefficient == 1) & (power == 1) & (index == expected)
        mean.require(matches, "is not the mean that goes with this precision")
        return True

    def add_likelihood(self, site: Site, y: np.ndarray, arguments: list[Any], heat: float) -> None:
        mean, covariance = arguments
        which, weight = self._precision(site, covariance)
        own = self._own_mean(site, mean, which)
        vectors = self._vectors(site, y - Form.of(mean, self.space).offset)
        self.terms.append((which, heat * weight, vectors, own))
        self.seen = self.seen + scatter(which, np.full(which.shape, heat), self.count)
        self.constant = self.constant + heat * self.side / 2 * total(np.log(weight) - LOG_TWO_PI)

    def _sums(self, which: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Sum (points, vectors, ...) by matrix."""
        cells = amounts[0, 0].size
        flat = amounts.reshape(*amounts.shape[:2], cells)
        sums = scatter(which[..., None] * cells + np.arange(cells), flat, self.count * cells)
        return sums.reshape(len(sums), self.count, *amounts.shape[2:])

    def solve(self) -> np.ndarray:
        self.weight: np.ndarray = np.zeros((1, self.count))
        pull = np.zeros((1, self.count, self.side))
        for which, weight, vectors, own in self.terms:
            if own:
                self.weight = self.weight + scatter(which, weight, self.count)
                pull = pull + self._sums(which, weight[..., None] * vectors)
        self.mean = pull / np.where(self.weight > 0, self.weight, 1)[..., None]
        self.scatter = self.prior_scatter
        for which, weight, vectors, own in self.terms:
            away = vectors - gather(self.mean, which) if own else vectors
            outer = weight[..., None, None] * away[..., :, None] * away[..., None, :]
            self.scatter = self.scatter + self._sums(which, outer)
        self.degrees = self.prior_degrees + self.seen
        result = self._log_normaliser(self.degrees, self.scatter)
        result = result - self._log_normaliser(self.prior_degrees, self.prior_scatter)
        if self.mean_site is not None:
            result = result - self.side / 2 * np.log(self.weight)
        return np.where(
            total(self.prior_degrees <= self.side - 1), -np.inf, self.constant + total(result)
        )

    def _log_normaliser(self, degrees: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        gamma = special.multigammaln(
            np.where(degrees > self.side - 1, degrees, np.nan) / 2, self.side
        )
        return gamma + degrees / 2 * (self.side * np.log(2) - np.linalg.slogdet(matrix)[1])

    def _student(
        self, which: np.ndarray, centre: Any, variance: np.ndarray, shape: Any
    ) -> WeightedLaws:
        freedom = gather(self.degrees, which)[..., None] - self.side + 1
        scale = np.sqrt(gather(diagonal(self.scatter), which) * variance[..., None] / freedom)
        arguments = np.broadcast_arrays(freedom, centre, scale)
        return [(1.0, Law(stats.t, *(x.reshape(-1, *shape) for x in arguments)))]

    def marginal(self, site: Site) -> WeightedLaws:
        if site is self.mean_site:
            return self._student(
                np.arange(self.count)[None], self.mean, 1 / self.weight, site.shape
            )
        scale = inverse(self.scatter)
        size = np.sqrt(diagonal(scale)[..., :, None] * diagonal(scale)[..., None, :])
        arguments = np.broadcast_arrays(
            self.degrees[..., None, None] / 2, size + scale, size - scale
        )
        shape, gain, loss = (x.reshape(-1, *site.shape) for x in arguments)
        on = np.eye(self.side).reshape((1,) * (gain.ndim - 2) + (self.side,) * 2)
        return [
            (on, Law(stats.gamma, shape, 0, np.where(on, gain, 1))),
            (1 - on, Law(gamma_difference, shape, gain, np.where(on, 1, loss))),
        ]

    def predictive(self, site: Site, arguments: list[Any]) -> WeightedLaws:
        mean, covariance = arguments
        which, weight = self._precision(site, covariance)
        centre, variance = self._vectors(site, Form.of(mean, self.space).offset), 1 / weight
        if self._own_mean(site, mean, which):
            centre = centre + gather(self.mean, which)
            variance = variance + 1 / gather(self.weight, which)
        return self._student(which, centre, variance, site.shape)

    def _named(self, matrices: np.ndarray, means: np.ndarray) -> dict[str, np.ndarray]:
        values = {self.site.name: matrices.reshape(-1, *self.site.shape)}
        if self.mean_site is not None:
            values[self.mean_site.name] = means.reshape(-1, *self.mean_site.shape)
        return values

    def draw(self, rng: np.random.Generator, rows: np.ndarray) -> dict[str, np.ndarray]:
        degrees, matrix, mean, weight = (
            x[rows % len(x)] for x in (self.degrees, self.scatter, self.mean, self.weight)
        )
        root = np.linalg.cholesky(inverse(matrix))
        precision = BY_NAME["Wishart"].sample(rng, root.shape, degrees, root)
        if self.mean_site is not None:
            covariance = inverse(precision * weight[..., None, None])
            mean = BY_NAME["MvNormal"].sample(rng, mean.shape, mean, covariance)
        return self._named(precision, mean)

    def log_density(self, values: dict[str, np.ndarray]) -> np.ndarray:
        precision = values[self.site.name].reshape(-1, self.count, self.side, self.side)
        root = np.linalg.cholesky(inverse(self.scatter))
        result = BY_NAME["Wishart"].log_density(precision, self.degrees, root)
        if self.mean_site is not None:
            mean = values[self.mean_site.name].reshape(-1, self.count, self.side)
            covariance = inverse(precision * self.weight[..., None, None])
            result = result + BY_NAME["MvNormal"].log_density(mean, self.mean, covariance)
        return total(result)

    def mode(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The joint mode, and at each point what stands in its way."""
        power = self.degrees - self.side - 1 + (self.mean_site is not None and not self.flat)
        missing = (power <= 0) | (np.linalg.matrix_rank(self.scatter) < self.side)
        precision = power[..., None, None] * inverse(self.scatter)
        return self._named(precision, self.mean), np.where(total(missing), UNBOUNDED, FOUND)


def uses_wishart(covariance: Any) -> bool:
    return isinstance(covariance, Form) and bool(
        np.any(
            kinds_at(covariance.space, covariance.index, "wishart") & (covariance.coefficient != 0)
        )
    )
