"""The block of Wishart precision matrices, each with or without a Normal mean that shares it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, override

import numpy as np
from scipy import special, stats

from closedform.engine.blocks.base import Block, Context, at_rows, blame, varies
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.distributions import gamma_difference
from closedform.engine.marginals.modes import obstacle
from closedform.engine.notation import Step, equation, number, results
from closedform.graph.algebra import NamedValues, diagonal, flatten, gather, inverse, scatter, total
from closedform.graph.description import Description, Site
from closedform.graph.families import BY_NAME, LOG_TWO_PI
from closedform.graph.forms import Form, whole_matrices
from closedform.graph.law import Law, WeightedLaws
from closedform.graph.layout import Segment
from closedform.graph.symbolic import NotConjugate

_WISHART, _NORMAL = BY_NAME["Wishart"], BY_NAME["MvNormal"]


class WishartBlock(Block):
    """Wishart variables used as precisions, and MvNormal means whose precision they scale."""

    method = "conjugate update"

    def __init__(self, sites: dict[str, Site], context: Context) -> None:
        super().__init__(sites, context)
        self._stacks: dict[str, _NormalWishart] = {}

    @classmethod
    @override
    def accepts(cls, site: Site, description: Description) -> bool:
        parents = (description.sites[name].family for name in site.parents)
        return site.family is _WISHART or (site.family is _NORMAL and _WISHART in parents)

    @classmethod
    @override
    def segments(cls, site: Site) -> list[Segment]:
        if site.family is not _WISHART:
            return super().segments(site)
        return [Segment(site.name, site.size, to_inverse=x) for x in (site.size, -site.size)]

    def _stack_behind(self, site: Site) -> "_NormalWishart | None":
        """Find the Wishart variable in the site's covariance, if the site has one."""
        if site.family is not _NORMAL or self.context.parents(site).isdisjoint(self._stacks):
            return None
        covariance = site.arguments(self.context.evaluate)[1]
        names = covariance.names() if isinstance(covariance, Form) else []
        return next((self._stacks[name] for name in names if name in self._stacks), None)

    @override
    def handles(self, site: Site) -> bool:
        return self._stack_behind(site) is not None

    @override
    def add_prior(self, site: Site) -> None:
        if site.family is _WISHART:
            self._stacks[site.name] = _NormalWishart(site, self.context)
        elif stack := self._stack_behind(site):
            stack.add_mean(site)
        else:
            raise NotConjugate([site.name], "has a mean that depends on a Wishart matrix")

    @override
    def add_likelihood(self, site: Site, power: float) -> None:
        stack, evaluate = self._stack_behind(site), self.context.evaluate
        assert stack is not None
        stack.add_likelihood(site, power)
        if any(map(varies, (site.value(evaluate), *site.arguments(evaluate)))):
            self.cost += 8 * site.size

    @override
    def solve(self) -> np.ndarray:
        return sum((stack.solve() for stack in self._stacks.values()), np.zeros(1))

    @override
    def marginal(self, site: Site) -> WeightedLaws:
        if site.name in self._stacks:
            return self._stacks[site.name].entry_laws()
        return next(x for x in self._stacks.values() if x.mean_site is site).mean_laws(site)

    @override
    def predictive(self, site: Site) -> WeightedLaws:
        stack = self._stack_behind(site)
        assert stack is not None
        return stack.predictive(site)

    @override
    def draw(self, rng: np.random.Generator, rows: np.ndarray, given: NamedValues) -> NamedValues:
        return {name: x for own in self._stacks.values() for name, x in own.draw(rng, rows).items()}

    @override
    def log_density(self, values: NamedValues) -> np.ndarray:
        return sum((stack.log_density(values) for stack in self._stacks.values()), np.zeros(1))

    @override
    def mode(self) -> tuple[NamedValues, NamedValues]:
        values: NamedValues = {}
        obstacles: NamedValues = {}
        for name, stack in self._stacks.items():
            found, obstacles[name] = stack.mode()
            values |= found
        return values, obstacles

    @override
    def steps(self, marginals: Mapping[str, Marginal]) -> list[Step]:
        steps: list[Step] = []
        for name, own in self._stacks.items():
            degrees = (number(x[0].squeeze()) for x in (own.prior_degrees, own.seen, own.degrees))
            steps += [
                f"{name} has a Wishart prior. Add the number of observations to its degrees of "
                "freedom, and the scatter about the posterior mean to its inverse scale:",
                equation("nu", r"\nu", "{} + {} = {}".format(*degrees)),
                equation("V^-1", "V^{-1}", number(own.scatter[0].squeeze())),
            ]
            if own.mean_site is not None:
                steps.append(f"Averaged over {name}, the mean is a Student t:")
                steps += results([own.mean_site.name], marginals)
        return steps


class _Vectors(NamedTuple):
    """Normal vectors, whose precision is `weight` times the matrix numbered `which`."""

    which: np.ndarray
    weight: np.ndarray
    values: np.ndarray
    about_mean: bool


class _NormalWishart:
    """One Wishart variable: a stack of `count` matrices of `side` rows."""

    def __init__(self, site: Site, context: Context) -> None:
        arguments, flat = site.arguments(context.evaluate), context.flat
        if any(isinstance(x, Form) for x in arguments):
            raise blame(arguments, f"sets the prior of the unknown '{site.name}'")
        self.site, self.context = site, context
        self.side = side = site.shape[-1]
        self.count = site.size // side**2
        root = flatten(arguments[1], site.shape).reshape(-1, self.count, side, side)
        degrees = flatten(arguments[0], site.batch_shape).astype(float)
        self.prior_degrees = np.full_like(degrees, side + 1) if flat else degrees
        self.prior_scatter = np.zeros_like(root) if flat else inverse(root @ root.mT)
        self.mean_site: Site | None = None
        self.terms: list[_Vectors] = []
        self.seen: np.ndarray = np.zeros((1, self.count))
        self.constant: np.ndarray = np.zeros(1)

    def _precision(self, site: Site, covariance: Form) -> tuple[np.ndarray, np.ndarray]:
        """For each of the site's vectors: which matrix is its precision, and times what."""
        multiple, corner = whole_matrices(covariance)
        inverses = self.context.layout.places(self.site.name, -1)
        mine = (corner >= inverses.start) & (corner < inverses.stop)
        covariance.require(mine, "is a covariance, and only a Wishart precision is conjugate")
        which = (corner - inverses.start) // self.side**2
        return flatten(which, site.batch_shape), flatten(1 / multiple, site.batch_shape)

    def _vectors(self, site: Site, value: np.ndarray) -> np.ndarray:
        return flatten(value, site.shape).reshape(len(value), -1, self.side)

    def add_mean(self, site: Site) -> None:
        """Take in the prior of the unknown mean, which has one vector for each matrix."""
        centre, covariance = site.arguments(self.context.evaluate)
        which, weight = self._precision(site, covariance)
        one_each = which.shape[1] == self.count and np.all(which == np.arange(self.count))
        alone = self.mean_site is None and not isinstance(centre, Form)
        covariance.require(one_each and alone, "does not have exactly one mean for each matrix")
        self.mean_site = site
        counted = weight * (not self.context.flat)
        self.terms.append(_Vectors(which, counted, self._vectors(site, centre), True))
        self.constant = self.constant + self.side / 2 * total(np.log(weight))

    def _own_mean(self, site: Site, mean: Any, which: np.ndarray) -> bool:
        """Whether the mean is each matrix's own unknown one; else it must be known."""
        if not isinstance(mean, Form):
            return False
        mean.require(self.mean_site is not None, "has a prior that does not share the precision")
        assert self.mean_site is not None
        coefficient, index, power = (self._vectors(site, x) for x in mean.single())
        start = self.context.layout.places(self.mean_site.name).start
        expected = start + which[..., None] * self.side + np.arange(self.side)
        matches = (coefficient == 1) & (power == 1) & (index == expected)
        mean.require(matches, "is not the mean that goes with this precision")
        return True

    def add_likelihood(self, site: Site, power: float) -> None:
        """Take in observed vectors, with their density raised to `power`."""
        y = site.value(self.context.evaluate)
        mean, covariance = site.arguments(self.context.evaluate)
        which, weight = self._precision(site, covariance)
        own = self._own_mean(site, mean, which)
        vectors = self._vectors(site, y - Form.of(mean, self.context.layout).offset)
        self.terms.append(_Vectors(which, power * weight, vectors, own))
        self.seen = self.seen + scatter(which, np.full(which.shape, power), self.count)
        self.constant = self.constant + power * self.side / 2 * total(np.log(weight) - LOG_TWO_PI)

    def _sums(self, which: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Sum (points, vectors, ...) by matrix."""
        cells = amounts[0, 0].size
        flat = amounts.reshape(*amounts.shape[:2], cells)
        sums = scatter(which[..., None] * cells + np.arange(cells), flat, self.count * cells)
        return sums.reshape(len(sums), self.count, *amounts.shape[2:])

    def solve(self) -> np.ndarray:
        """Apply the Normal-Wishart update, and return the log of the evidence."""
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

    def mean_laws(self, site: Site) -> WeightedLaws:
        """Return the Student t laws of the elements of the mean."""
        return self._student(np.arange(self.count)[None], self.mean, 1 / self.weight, site.shape)

    def entry_laws(self) -> WeightedLaws:
        """Return the entries' laws: Gamma on the diagonal, and a difference of Gammas off it."""
        scale = inverse(self.scatter)
        size = np.sqrt(diagonal(scale)[..., :, None] * diagonal(scale)[..., None, :])
        arguments = np.broadcast_arrays(
            self.degrees[..., None, None] / 2, size + scale, size - scale
        )
        shape, gain, loss = (x.reshape(-1, *self.site.shape) for x in arguments)
        on = np.eye(self.side).reshape((1,) * (gain.ndim - 2) + (self.side,) * 2)
        return [
            (on, Law(stats.gamma, shape, 0, np.where(on, gain, 1))),
            (1 - on, Law(gamma_difference, shape, gain, np.where(on, 1, loss))),
        ]

    def predictive(self, site: Site) -> WeightedLaws:
        """Return the Student t laws of the elements of new vectors."""
        mean, covariance = site.arguments(self.context.evaluate)
        which, weight = self._precision(site, covariance)
        centre, variance = (
            self._vectors(site, Form.of(mean, self.context.layout).offset),
            1 / weight,
        )
        if self._own_mean(site, mean, which):
            centre = centre + gather(self.mean, which)
            variance = variance + 1 / gather(self.weight, which)
        return self._student(which, centre, variance, site.shape)

    def _named(self, matrices: np.ndarray, means: np.ndarray) -> NamedValues:
        values = {self.site.name: matrices.reshape(-1, *self.site.shape)}
        if self.mean_site is not None:
            values[self.mean_site.name] = means.reshape(-1, *self.mean_site.shape)
        return values

    def draw(self, rng: np.random.Generator, rows: np.ndarray) -> NamedValues:
        """Draw the matrices, and the means given them."""
        degrees, matrix, mean, weight = (
            at_rows(x, rows) for x in (self.degrees, self.scatter, self.mean, self.weight)
        )
        root = np.linalg.cholesky(inverse(matrix))
        precision = _WISHART.sample(rng, root.shape, degrees, root)
        if self.mean_site is not None:
            covariance = inverse(precision * weight[..., None, None])
            mean = _NORMAL.sample(rng, mean.shape, mean, covariance)
        return self._named(precision, mean)

    def log_density(self, values: NamedValues) -> np.ndarray:
        """Return the joint log posterior density of the matrices and the means."""
        precision = values[self.site.name].reshape(-1, self.count, self.side, self.side)
        root = np.linalg.cholesky(inverse(self.scatter))
        result = _WISHART.log_density(precision, self.degrees, root)
        if self.mean_site is not None:
            mean = values[self.mean_site.name].reshape(-1, self.count, self.side)
            covariance = inverse(precision * self.weight[..., None, None])
            result = result + _NORMAL.log_density(mean, self.mean, covariance)
        return total(result)

    def mode(self) -> tuple[NamedValues, np.ndarray]:
        """Return the joint mode, and at each point what stands in its way."""
        power = (
            self.degrees - self.side - 1 + (self.mean_site is not None and not self.context.flat)
        )
        missing = (power <= 0) | (np.linalg.matrix_rank(self.scatter) < self.side)
        precision = power[..., None, None] * inverse(self.scatter)
        return self._named(precision, self.mean), obstacle(total(missing))
