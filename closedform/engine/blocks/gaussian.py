"""The linear-Gaussian block, with or without conjugate scales.

The unknowns are written as z = prior_mean + prior_root @ e, with e standard Normal or flat. That
allows a singular prior covariance, and turns the posterior into least squares, solved by QR.

Each variance may be divided by one element g that has a Gamma prior in the conjugate block. As long
as no term links unknowns of different g, the solution at g = 1 holds for every g, and g gets a
conjugate update. An array called `scale` holds the place of each g, or `known` if there is none.

A long array of groups' effects is integrated out first, and least squares solves for the rest.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, override

import numpy as np
from pytensor.graph.basic import Variable
from scipy import stats

from closedform.engine import limits
from closedform.engine.blocks import least_squares
from closedform.engine.blocks.base import Block, Context, at_rows, blame, spread_out, varies
from closedform.engine.blocks.conjugate import ConjugateBlock
from closedform.engine.blocks.gaussian_effects import Effects, find_effects
from closedform.engine.blocks.gaussian_prior import (
    equation,
    joint_prior,
    require_identified,
)
from closedform.engine.blocks.gaussian_steps import IN_SYMBOLS, update_formulas
from closedform.engine.blocks.gaussian_terms import FAMILIES, Term, affine, read_term
from closedform.engine.blocks.least_squares import Residuals, design_matrix
from closedform.engine.blocks.wishart import WishartBlock
from closedform.engine.marginals.base import Marginal
from closedform.engine.notation import MAX_LISTED, Step, results
from closedform.graph import algebra
from closedform.graph.algebra import NamedValues, flatten, gather, join, scatter, total
from closedform.graph.description import Description, Site
from closedform.graph.families import LOG_TWO_PI, innovations
from closedform.graph.forms import Form
from closedform.graph.labels import listing
from closedform.graph.law import Law, WeightedLaws
from closedform.graph.layout import Layout
from closedform.graph.point_mass import point_mass
from closedform.graph.symbolic import NotConjugate

# Residuals below this share of the numbers that were subtracted are rounding: about 50 steps of it.
_PERFECT_FIT = 1e-14


class GaussianBlock(Block):
    """Normal and Flat variables that enter the means of Normal variables linearly."""

    method = "linear-Gaussian"

    def __init__(self, sites: dict[str, Site], context: Context) -> None:
        super().__init__(sites, context)
        # z has a layout of its own, which is a run of the whole one.
        self.layout = Layout([x for x in context.layout.segments if x.name in sites])
        self.size, self.known = self.layout.size, context.layout.size
        limits.require(self.size, limits.GAUSSIANS, "the Gaussian block has {} unknowns")
        self._flat = np.zeros(self.size, dtype=bool)
        self._priors: list[Term] = []
        self._likelihoods: list[Term] = []
        self._effects: Effects | None = None
        self._residuals: list[Residuals] = []
        self._constant: np.ndarray = np.zeros(1)
        # By the place of g: the number of observations, and the squares that z cannot reduce.
        self._count = self._squares = np.zeros((1, self.known + 1))
        self._scale_names: list[str] = []
        self._valid: np.ndarray = np.ones(1, dtype=bool)

    @property
    def _conjugate(self) -> ConjugateBlock:
        return self.context.blocks[ConjugateBlock]

    @classmethod
    @override
    def accepts(cls, site: Site, description: Description) -> bool:
        if site.family.name in FAMILIES:
            return not WishartBlock.accepts(site, description)
        return not site.family.proper and site.family.support() == (-np.inf, np.inf)

    @classmethod
    @override
    def widen(cls, site: Site, draws: np.ndarray) -> np.ndarray:
        return spread_out(draws)

    @override
    def handles(self, site: Site) -> bool:
        if site.family.name not in FAMILIES:
            return False
        return super().handles(site) or self._conjugate.handles(site)

    def _read(self, site: Site, power: float = 1.0) -> Term:
        term = read_term(site, self.context, self.layout, power)
        self._scale_names += term.scale_names
        if not term.noise.matrix:
            self._valid = self._valid & (total(term.spread <= 0) == 0)
        return term

    @override
    def add_prior(self, site: Site) -> None:
        if self.context.flat or not site.family.proper:
            self._flat[self.layout.places(site.name)] = True
        else:
            self._priors.append(self._read(site))

    @override
    def add_likelihood(self, site: Site, power: float) -> None:
        self._likelihoods.append(self._read(site, power))

    def _shared(self, term: Term) -> Term:
        """Rewrite a term that has no part in the effects in the layout of the other unknowns."""
        return term._replace(mean=self._effects.without(term.mean)) if self._effects else term

    def _observe(self, term: Term) -> None:
        """Reduce a likelihood to a few rows of least squares."""
        site, mean, spread, scale, _, lags, power = term
        noise, effects = term.noise, self._effects
        sees_effects = effects is not None and effects.is_in(mean)
        mean = mean if sees_effects else self._shared(term).mean
        y = site.value(self.context.evaluate)
        y = innovations(y, lags) if noise.steps else y
        target = y - mean.offset
        shape = np.broadcast_shapes(
            target.shape[1:], scale.shape[1:], spread.shape[1 : -1 if noise.matrix else None]
        )
        target = np.broadcast_to(target, (len(target), *shape))
        size, weight = target[0].size, np.full((1, 1), power**0.5)
        if noise.matrix:
            root = algebra.cholesky(spread)
            both = algebra.solve_lower(
                root, join([design_matrix(mean, shape), target[..., None]], -1)
            )
            log_spread = total(np.log(algebra.diagonal(root)), shape)
            rows = least_squares.reduce_dense(both.reshape(len(both), size, -1), scale, shape)
        else:
            log_spread = total(np.log(spread), shape)
            if spread[0].size == 1:
                # One sd for all: reduce the data once, not once for every outer point.
                weight, spread = weight / spread.reshape(-1, 1), np.ones((1,) * spread.ndim)
            if effects and sees_effects:
                both, log_factor = effects.observe(mean, target, spread, weight)
                self._constant, weight = self._constant + log_factor, np.ones((1, 1))
                rows = least_squares.reduce_dense(both, scale, shape)
            else:
                rows = self._reduce(mean, target, spread, scale, weight)
        self._residuals.append(
            Residuals(rows.design * weight[..., None], rows.target * weight, rows.scale)
        )
        repeats = np.full(scale.shape, power * size / scale[0].size)
        self._count = self._count + scatter(scale, repeats, self.known + 1)
        self._constant = self._constant - power * (log_spread + size * LOG_TWO_PI / 2)
        if any(map(varies, (y, mean, scale))) or (len(spread) > 1 and not noise.matrix):
            self.cost += (8 + self._width) * site.size

    def _reduce(
        self, mean: Form, target: np.ndarray, sd: np.ndarray, scale: np.ndarray, weight: np.ndarray
    ) -> Residuals:
        if mean.width > 1 or target[0].size <= self._width:
            both = least_squares.standardised(mean, target, sd, scale)
            return least_squares.reduce_dense(both, scale, target.shape[1:])
        reduced = least_squares.reduce_groups(mean, target, sd, scale, self.known + 1)
        if reduced is None:
            raise self._linked_scales()
        self._squares = self._squares + reduced[1] * weight**2
        return reduced[0]

    def _linked_scales(self) -> NotConjugate:
        return NotConjugate(self._scale_names, "does not scale the prior and the noise alike")

    @override
    def solve(self) -> np.ndarray:
        if not self.size and not self._likelihoods:
            return self._constant
        if not (self._scale_names or self._flat.any()):
            self._effects = find_effects(self._priors, self._likelihoods)
        effects, slots = self._effects, self.known + 1
        self._width = size = effects.shared.size if effects else self.size
        self._flat = self._flat[:size]
        self.cost = 8 * size**2 + size**3 // 20 + 8 * (size + 2) * (self.size - size)
        for term in self._likelihoods:
            self._observe(term)
        priors = [x for x in self._priors if not (effects and x.site.name == effects.name)]
        self._prior_mean, self._prior_root, self._scale, links = joint_prior(
            [equation(self._shared(x)) for x in priors], self._flat, self.known
        )
        empty = Residuals(np.zeros((1, 1, size)), np.zeros((1, 1)), np.full((1, 1), self.known))
        design, target, row_scale = (
            join([getattr(rows, field) for rows in [*self._residuals, empty]], 1)
            for field in ("design", "target", "scale")
        )
        if self._scale_names and size:
            self._settle_scales(design, row_scale, links)
        # The same rows in terms of e, and below them a row for each e with a standard Normal prior.
        design_e = design @ self._prior_root
        require_identified(design_e, self._flat, np.isfinite(self._constant), self.layout)
        target_e = target - (design @ self._prior_mean[..., None])[..., 0]
        prior = np.eye(size, size + 1)[None] * ~self._flat[:, None]
        stacked = join([join([design_e, target_e[..., None]], -1), prior], 1)
        triangle = np.linalg.qr(stacked, mode="r")
        self._triangle = triangle[:, :size, :size]
        e = algebra.solve_upper(self._triangle, triangle[:, :size, size:])
        self._mean = self._prior_mean + (self._prior_root @ e)[..., 0]

        residual = (design_e @ e)[..., 0] - target_e
        squares, count = self._squares + scatter(row_scale, residual**2, slots), self._count
        if size:
            squares = squares + scatter(self._scale, (e[..., 0] * ~self._flat) ** 2, slots)
            count = count - scatter(self._scale, 1.0 * self._flat[None], slots)
        if self._scale_names:
            subtracted = np.abs(target) + (np.abs(design) @ np.abs(self._mean[..., None]))[..., 0]
            self._update_scales(count, squares, scatter(row_scale, subtracted**2, slots))
        if effects:
            self._mean = effects.insert(self._mean, effects.mean(self._mean))
            self._scale = np.full((1, self.size), self.known)
        volume = self._flat.sum() * LOG_TWO_PI / 2 - algebra.log_determinant(self._triangle)
        return np.where(self._valid, self._constant + volume - squares[:, -1] / 2, -np.inf)

    def _update_scales(self, count: np.ndarray, squares: np.ndarray, sizes: np.ndarray) -> None:
        """Report to the conjugate block the factor g ** (count / 2) * exp(-g * squares / 2)."""
        table = self._conjugate.statistics
        table.first = table.first + count[:, :-1] / 2
        table.second = table.second + squares[:, :-1] / 2
        table.resolution = _PERFECT_FIT**2 * sizes[:, :-1] / 2
        if self.size:
            # Each unknown that is held at its mode, not integrated out, leaves a factor sqrt(g).
            table.held = scatter(self._scale, np.full(self._scale.shape, 0.5), self.known + 1)

    def _settle_scales(self, design: np.ndarray, scale: np.ndarray, links: Any) -> None:
        """Give each flat unknown the g of its rows, and require that no row links two g."""
        if links is not None:
            design, scale = join([design, links], 1), join([scale, self._scale], 1)
        used = design != 0
        self._scale = np.where(self._flat, gather(scale, used.argmax(axis=1)), self._scale)
        if np.any(used & (scale[..., None] != self._scale[:, None])):
            raise self._linked_scales()

    @cached_property
    def _root(self) -> np.ndarray:
        """A square root of the posterior covariance at g = 1, without the effects' own noise."""
        root = algebra.solve_lower(self._triangle.mT, self._prior_root.mT).mT
        return self._effects.insert(root, self._effects.follow(root)) if self._effects else root

    def _affine(self, value: Any) -> Form:
        return affine(value, self.context, self.layout)

    def _loadings(self, form: Form) -> np.ndarray:
        design = design_matrix(form, form.shape[1:])
        design = design.reshape(len(design), -1, self.size)
        if not (effects := self._effects):
            return design @ self._root
        return join([design @ self._root, design[..., effects.places] * effects.sd[:, None]], -1)

    def _variance(self, form: Form) -> np.ndarray:
        """Return the variance of each element of a form in z, at g = 1."""
        if form.width == 1:
            own = gather((self._root**2).sum(axis=-1), form.index) * form.coefficient**2
            own = own[..., 0]
        elif self._effects and self._effects.is_once_in(form):
            loadings = gather(self._root, form.index) * form.coefficient[..., None]
            own = (loadings.sum(axis=-2) ** 2).sum(axis=-1)
        else:
            return (self._loadings(form) ** 2).sum(axis=-1).reshape(-1, *form.shape[1:])
        return own + self._effects.own_variance(form) if self._effects else own

    def _laws(self, form: Form, variance: Any = 0.0, scale: Any = None) -> WeightedLaws:
        """Give the laws of a form in z, plus independent noise of this variance and scale."""
        centre, used = form.offset, form.coefficient != 0
        if used.any():
            centre, variance = form.at(self._mean), variance + self._variance(form)
            scales = gather(self._scale, form.index)
            scale = np.where(used, scales, 0).max(axis=-1) if scale is None else scale
            form.require(~used | (scales == scale[..., None]), "mixes unknowns of different scales")
        elif scale is None:
            return [(1.0, Law(point_mass, centre))]
        fixed = np.asarray(variance == 0)
        sd, known = np.sqrt(np.where(fixed, 1, variance)), scale == self.known
        laws: WeightedLaws = [(1.0 * fixed, Law(point_mass, centre))] if fixed.any() else []
        if known.any():
            laws.append((1.0 * (known & ~fixed), Law(stats.norm, centre, sd)))
        if not known.all():
            a, b = self._conjugate.statistics.posterior_at(scale)
            laws.append((1.0 * ~(known | fixed), Law(stats.t, 2 * a, centre, sd * np.sqrt(b / a))))
        return laws

    @override
    def marginal(self, site: Site) -> WeightedLaws:
        return self._laws(Form.variable(self.layout, site.name, site.shape))

    @override
    def function(self, expression: Variable) -> WeightedLaws:
        value = self.context.evaluate(expression)
        if not isinstance(value, Form):
            raise self.decline("drops out")
        return self._laws(self._affine(value))

    @override
    def predictive(self, site: Site) -> WeightedLaws:
        noise = FAMILIES[site.family.name]
        if noise.steps:
            how = f"drives the series '{site.name}'"
            raise blame(site.arguments(self.context.evaluate), how)
        _, mean, spread, scale, *_ = read_term(site, self.context, self.layout)
        variance = np.maximum(algebra.diagonal(spread), 0) if noise.matrix else spread**2
        return self._laws(mean, variance, scale)

    @override
    def covariance(self, expression: Variable) -> tuple[np.ndarray, np.ndarray]:
        form = self._affine(self.context.evaluate(expression))
        a, b = self._conjugate.statistics.posterior_at(self._scale)
        mean_of_inverse = np.where(
            self._scale == self.known, 1, np.where(a > 1, b / (a - 1), np.nan)
        )
        loadings = self._loadings(form) * np.sqrt(mean_of_inverse)[:, None]
        return flatten(form.at(self._mean), form.shape[1:]), loadings @ loadings.mT

    @override
    def loadings(self, expression: Variable) -> np.ndarray:
        if np.any(self._scale != self.known):
            raise self.decline("is not Gaussian")
        return self._loadings(self._affine(self.context.evaluate(expression)))

    def _by_name(self, z: np.ndarray) -> NamedValues:
        return {
            name: z[:, self.layout.places(name)].reshape(len(z), *site.shape)
            for name, site in self.sites.items()
        }

    @override
    def draw(self, rng: np.random.Generator, rows: np.ndarray, given: NamedValues) -> NamedValues:
        noise = rng.standard_normal((len(rows), self._width))
        if len(self._root) == 1:
            spread = noise @ self._root[0].T
        else:
            batches = np.array_split(
                np.arange(len(rows)), 1 + noise.size * self.size // limits.CHUNK
            )
            spread = np.concatenate(
                [(self._root[rows[i]] @ noise[i, :, None])[..., 0] for i in batches]
            )
        if effects := self._effects:
            own = rng.standard_normal((len(rows), effects.size))
            spread[:, effects.places] += at_rows(effects.sd, rows) * own
        g = gather(self._conjugate.gamma_variates(given), at_rows(self._scale, rows))
        return self._by_name(at_rows(self._mean, rows) + spread / np.sqrt(g))

    @override
    def log_density(self, values: NamedValues) -> np.ndarray:
        z = join([flatten(values[name], site.shape) for name, site in self.sites.items()], 1)
        g = gather(self._conjugate.gamma_variates(values), self._scale)
        offsets, own = (z - self._mean) * np.sqrt(g), np.zeros(1)
        if self._effects:
            offsets, own = self._effects.split(offsets)
        e = np.linalg.solve(self._prior_root, offsets[..., None])
        volume = algebra.log_determinant(self._triangle) - np.linalg.slogdet(self._prior_root)[1]
        distance = total((self._triangle @ e) ** 2)
        return own + volume + (total(np.log(g)) - distance - self.size * LOG_TWO_PI) / 2

    @override
    def mode(self) -> tuple[NamedValues, NamedValues]:
        return self._by_name(self._mean), {}

    @override
    def steps(self, marginals: Mapping[str, Marginal]) -> list[Step]:
        scales = listing(dict.fromkeys(self._scale_names), MAX_LISTED)
        given = f"Given {scales} (shown for a scale factor of 1), " if scales else ""
        prior, mean = (self._prior_mean[0], self._prior_root[0], self._flat), self._mean[0]
        return [
            f"{given}{listing(self.sites, MAX_LISTED)} and the data are jointly Gaussian. "
            "Precisions add, and the posterior mean weights the prior mean and the data by their "
            "precisions:",
            *([IN_SYMBOLS] if self._effects else update_formulas(*prior, self._residuals, mean)),
            f"Averaged over {scales}, a Normal becomes a Student t:" if scales else "So:",
            *results(self.sites, marginals),
        ]
