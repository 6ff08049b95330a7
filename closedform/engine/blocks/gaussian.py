"""The linear-Gaussian block, with or without conjugate scales.

The unknowns are written as z = centre + reach @ e, with e standard Normal or flat. That allows a
singular prior covariance, and turns the posterior into least squares, solved by QR: the normal
equations would square the condition number of a regression on uncentred data.

Each variance may be divided by one element g that has a Gamma prior. As long as no term links
unknowns of different g, the solution at g = 1 holds for every g, and g gets a conjugate update.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from closedform.engine import limits
from closedform.engine.blocks.conjugate import (
    ConjugateBlock,
    WeightedLaws,
    as_rate,
    is_rate,
    kinds_at,
)
from closedform.engine.marginals.distributions import point_mass
from closedform.errors import NoClosedForm
from closedform.graph import algebra
from closedform.graph.algebra import flatten, gather, join, scatter, total
from closedform.graph.description import Site
from closedform.graph.families import LOG_TWO_PI, Law
from closedform.graph.forms import Form, Space, shared_factor
from closedform.graph.symbolic import NotConjugate

FAMILIES = ("Normal", "MvNormal", "RandomWalk")

_BLOCK = 32_768


class Unidentified(NoClosedForm):
    """The data leave some direction with a flat prior undetermined."""


@dataclass
class Rows:
    """Least-squares rows, `design @ z - target`, with the position of each row's g."""

    design: np.ndarray
    target: np.ndarray
    scale: np.ndarray


class GaussianBlock:
    def __init__(self, space: Space, conjugate: ConjugateBlock, *, flat: bool) -> None:
        self.space, self.conjugate, self.all_flat = space, conjugate, flat
        self.size = int(np.diff(space.starts)[space.kinds == "gaussian"].sum())
        # The position of g where the variance is a known number.
        self.known = space.size
        self.flat = np.zeros(self.size, dtype=bool)
        self.priors: list[tuple[slice, np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]] = []
        self.rows: list[Rows] = []
        self.constant: np.ndarray = np.zeros(1)
        self.count: np.ndarray = np.zeros((1, self.known + 1))
        self.squares: np.ndarray = np.zeros((1, self.known + 1))
        self.scale_names: list[str] = []
        self.valid: np.ndarray = np.ones(1, dtype=bool)

    def affine(self, mean: Any) -> Form:
        form = Form.of(mean, self.space)
        if np.all(form.index < self.size) and np.all(form.power == 1):
            return form
        unused = form.coefficient == 0
        wrong = ~(kinds_at(self.space, form.index, "gaussian") | unused)
        if wrong.any():
            culprits = replace(form, coefficient=form.coefficient * wrong).names()
            raise NotConjugate(culprits, "is in the mean of a Normal, but has no Normal prior")
        form.require((form.power == 1) | unused, "enters nonlinearly")
        if np.any(form.index >= self.size):
            return replace(form, index=np.where(form.index < self.size, form.index, 0))
        return form

    def design(self, form: Form, shape: tuple[int, ...]) -> np.ndarray:
        if not self.size:
            return np.zeros((1, *shape, 0))
        return form.spread(shape).dense(form.index, self.size)

    def noise(self, site: Site, spread: Any) -> tuple[np.ndarray, np.ndarray]:
        """The sd or covariance at g = 1, and the position of g for each of the site's elements."""
        matrix = site.family.name == "MvNormal"
        if not isinstance(spread, Form):
            return spread.astype(float), np.full((1,) * (spread.ndim - matrix), self.known)
        self.scale_names += spread.names()
        if not matrix:
            factor, index, live = as_rate(spread, -2, site)
            return factor, np.where(live, index, self.known)
        factor, index, power, _ = np.broadcast_arrays(*spread.monomial(), spread.offset[:1])
        index, power = shared_factor(spread, factor, index, power)
        matches = is_rate(self.space, index, -power) | (power == 0)
        spread.require(matches, f"has a prior that is not conjugate to '{site.name}'")
        return factor, np.where(power == 0, self.known, index)[..., None]

    def add_prior(self, site: Site, arguments: list[Any]) -> None:
        place, size = self.space.stretch(site.name), site.size
        if self.all_flat or site.family.name == "Flat":
            self.flat[place] = True
            return
        mean = self.affine(arguments[0])
        spread, scale = self.noise(site, arguments[1])
        links = None
        if isinstance(arguments[0], Form) or site.family.name == "RandomWalk":
            links = self.design(mean, site.shape).reshape(-1, size, self.size)
        if site.family.name == "RandomWalk" and links is not None:
            later = np.flatnonzero(np.arange(size) % site.shape[-1])
            links[:, later, place.start + later - 1] += 1
        if site.family.name == "MvNormal":
            side = site.shape[-1]
            root = flatten(algebra.square_root(spread), (*site.shape, side))
            root = root.reshape(-1, size // side, side, side)
        else:
            root = flatten(spread, site.shape)[..., None, None]
            self.valid = self.valid & (total(spread <= 0) == 0)
        offset = flatten(mean.offset, site.shape)
        self.priors.append((place, offset, links, root, flatten(scale, site.shape)))

    def add_likelihood(self, site: Site, y: np.ndarray, arguments: list[Any], heat: float) -> None:
        mean = self.affine(arguments[0])
        spread, scale = self.noise(site, arguments[1])
        target = (np.diff(y, prepend=0) if site.family.name == "RandomWalk" else y) - mean.offset
        shape = np.broadcast_shapes(target.shape[1:], scale.shape[1:])
        if site.family.name != "MvNormal":
            shape = np.broadcast_shapes(shape, spread.shape[1:])
        target = np.broadcast_to(target, (len(target), *shape))
        size, weight = target[0].size, np.full(1, heat**0.5)
        if site.family.name == "MvNormal":
            root = algebra.cholesky(spread)
            both = algebra.solve_lower(
                root, join([self.design(mean, shape), target[..., None]], -1)
            )
            log_spread = total(np.log(algebra.diagonal(root)), shape)
            rows = self._dense_rows(both.reshape(len(both), size, -1), scale, shape)
        else:
            self.valid = self.valid & (total(spread <= 0) == 0)
            log_spread = total(np.log(spread), shape)
            if spread[0].size == 1:
                # One sd for all: reduce the data once, not once for every outer point.
                weight, spread = weight / spread.ravel(), np.ones((1,) * spread.ndim)
            if mean.width == 1 and size > self.size:
                rows = self._group_rows(mean, target, spread, scale, weight)
            else:
                rows = self._dense_rows(self._weighted(mean, target, spread, scale), scale, shape)
        weight = weight[:, None]
        self.rows.append(Rows(rows.design * weight[..., None], rows.target * weight, rows.scale))
        repeats = np.full(scale.shape, heat * size / scale[0].size)
        self.count = self.count + scatter(scale, repeats, self.known + 1)
        self.constant = self.constant - heat * (log_spread + size * LOG_TWO_PI / 2)

    def _weighted(
        self, mean: Form, target: np.ndarray, sd: np.ndarray, scale: np.ndarray
    ) -> np.ndarray:
        """[design, target] / sd. Long data go in blocks, each reduced while it is in the cache."""
        shape, step = target.shape[1:], max(_BLOCK, 8 * self.size)
        if scale[0].size > 1 or not shape or shape[0] <= step:
            both = join([self.design(mean, shape), target[..., None]], -1) / sd[..., None]
            return both.reshape(len(both), target[0].size, -1)
        triangles = []
        for start in range(0, shape[0], step):
            *form, own_target, own_sd = (
                x if x.shape[1] == 1 else x[:, start : start + step]
                for x in (mean.offset, *mean.terms, target, sd)
            )
            block = self._weighted(Form(self.space, *form), own_target, own_sd, scale)
            triangles.append(np.linalg.qr(block, mode="r"))
        return join(triangles, 1)

    def _dense_rows(self, both: np.ndarray, scale: np.ndarray, shape: tuple[int, ...]) -> Rows:
        if scale[0].size > 1:
            return Rows(both[..., :-1], both[..., -1], flatten(scale, shape))
        if both.shape[1] > both.shape[2]:
            both = np.linalg.qr(both, mode="r")
        return Rows(both[..., :-1], both[..., -1], flatten(scale.ravel(), both.shape[1:2]))

    def _group_rows(
        self, mean: Form, target: np.ndarray, sd: np.ndarray, scale: np.ndarray, weight: np.ndarray
    ) -> Rows:
        """Where each observation sees one unknown: a row for each unknown, in linear time."""
        coefficient, index, _ = mean.single()
        slots = max(self.size, 1)
        slope, target = np.broadcast_arrays(coefficient / sd, target / sd)
        precision = scatter(index, slope**2, slots)
        centre = np.zeros((1, slots))
        for _ in range(2):  # the second pass recovers the digits that a huge mean costs
            pull = scatter(index, slope * (target - slope * gather(centre, index)), slots)
            centre = centre + pull / np.where(precision > 0, precision, 1)
        within = scatter(scale, (target - slope * gather(centre, index)) ** 2, self.known + 1)
        self.squares = self.squares + within * weight[:, None] ** 2
        if scale[0].size == 1:
            own = flatten(scale.ravel(), (slots,))
        else:
            live = slope != 0
            own = scatter(index, live * scale, slots) // np.maximum(scatter(index, live, slots), 1)
            own = own.astype(int)
            self._require_separate(live & (gather(own, index) != scale))
        length = np.sqrt(precision)
        return Rows(length[..., None] * np.eye(slots, self.size), length * centre, own)

    def _require_separate(self, linked: np.ndarray) -> None:
        if linked.any():
            raise NotConjugate(self.scale_names, "does not scale the prior and the noise alike")

    def _assemble_prior(self) -> np.ndarray | None:
        """Set `centre`, `reach` and `scale`; return the links between unknowns, if any."""
        size = self.size
        arrays = [x for prior in self.priors for x in prior[1:] if x is not None]
        points = max(map(len, arrays), default=1)
        both = np.zeros((points, size, size + 1))
        both[:, self.flat, np.flatnonzero(self.flat)] = 1
        self.scale = np.full((points, size), self.known)
        linked = any(prior[2] is not None for prior in self.priors)
        links = np.zeros((points, size, size)) if linked else None
        for place, offset, link, root, scale in self.priors:
            cells = np.arange(place.start, place.stop).reshape(root.shape[1:3])
            both[:, cells[:, :, None], cells[:, None, :]] = root
            both[:, place, -1], self.scale[:, place] = offset, scale
            if links is not None and link is not None:
                links[:, place] = link
        if links is not None:
            both = algebra.solve_lower(np.eye(size) - links, both)
        self.reach, self.centre = both[..., :-1], both[..., -1]
        return links

    def solve(self) -> np.ndarray:
        """Hand the scales their statistics, and return this block's share of the log evidence."""
        if not self.size and not self.rows:
            return self.constant
        size, slots = self.size, self.known + 1
        links = self._assemble_prior()
        empty = Rows(np.zeros((1, 1, size)), np.zeros((1, 1)), np.full((1, 1), self.known))
        design, target, row_scale = (
            join([getattr(rows, field) for rows in [*self.rows, empty]], 1)
            for field in ("design", "target", "scale")
        )
        if self.scale_names and size:
            self._check_scales(design, row_scale, links)
        seen = design @ self.reach
        self._check_identified(seen)
        surprise = target - (design @ self.centre[..., None])[..., 0]
        prior = np.eye(size, size + 1)[None] * ~self.flat[:, None]
        triangle = np.linalg.qr(join([join([seen, surprise[..., None]], -1), prior], 1), mode="r")
        self.triangle = triangle[:, :size, :size]
        self.standard = algebra.solve_upper(self.triangle, triangle[:, :size, size:])
        self.mean = self.centre + (self.reach @ self.standard)[..., 0]

        residual = (seen @ self.standard)[..., 0] - surprise
        squares = self.squares + scatter(row_scale, residual**2, slots)
        count = self.count
        if size:
            squares = squares + scatter(
                self.scale, (self.standard[..., 0] * ~self.flat) ** 2, slots
            )
            count = count - scatter(self.scale, 1.0 * self.flat[None], slots)
        self.conjugate.first = self.conjugate.first + count[:, :-1] / 2
        self.conjugate.second = self.conjugate.second + squares[:, :-1] / 2
        volume = self.flat.sum() * LOG_TWO_PI / 2 - algebra.log_determinant(self.triangle)
        return self.constant + volume - squares[:, -1] / 2

    def _check_scales(self, design: np.ndarray, scale: np.ndarray, links: Any) -> None:
        if links is not None:
            design, scale = join([design, links], 1), join([scale, self.scale], 1)
        used = design != 0
        # An unknown with a flat prior takes the scale of the rows that it appears in.
        self.scale = np.where(self.flat, gather(scale, used.argmax(axis=1)), self.scale)
        self._require_separate(used & (scale[..., None] != self.scale[:, None]))

    def _check_identified(self, seen: np.ndarray) -> None:
        if not self.flat.any():
            return
        columns = seen[..., self.flat]
        # A point whose sd has overflowed says nothing about the design.
        sound = np.isfinite(self.constant) & np.isfinite(columns).all(axis=(1, 2))
        columns = np.broadcast_to(columns, (len(sound), *columns.shape[1:]))[sound]
        # Scaled, so that the rank does not depend on the predictors' units.
        columns = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)
        if len(columns) and np.any(np.linalg.matrix_rank(columns, rtol=1e-11) < self.flat.sum()):
            name = self.space.names[int(self.space.owner(np.flatnonzero(self.flat)[0]))]
            raise Unidentified(
                f"'{name}' has a flat prior and the data do not determine every flat direction, "
                "so the posterior is improper",
                "Give it a proper prior.",
            )

    @cached_property
    def root(self) -> np.ndarray:
        """A square root of the posterior covariance at g = 1."""
        return algebra.solve_lower(self.triangle.mT, self.reach.mT).mT

    def loadings(self, form: Form, shape: tuple[int, ...]) -> np.ndarray:
        """Each element as a combination of independent standard Normals: (points, size, z)."""
        design = self.design(self.affine(form), shape)
        return design.reshape(len(design), -1, self.size) @ self.root

    def marginal(
        self, mean: Any, variance: Any = 0.0, scale: np.ndarray | None = None
    ) -> WeightedLaws:
        """An affine function of z, plus independent noise of this variance and scale."""
        form = self.affine(mean)
        centre, live = form.offset, form.coefficient != 0
        if live.any():
            centre = form.at(self.mean)
            if form.width == 1:
                own = gather((self.root**2).sum(axis=-1), form.index) * form.coefficient**2
                variance = variance + own[..., 0]
            else:
                own = (self.loadings(form, form.shape[1:]) ** 2).sum(axis=-1)
                variance = variance + own.reshape(-1, *form.shape[1:])
            scales = gather(self.scale, form.index)
            scale = np.where(live, scales, 0).max(axis=-1) if scale is None else scale
            form.require(~live | (scales == scale[..., None]), "mixes unknowns of different scales")
        assert scale is not None
        fixed = np.asarray(variance == 0)
        sd, known = np.sqrt(np.where(fixed, 1, variance)), scale == self.known
        pieces: WeightedLaws = [(1.0 * fixed, Law(point_mass, centre))] if fixed.any() else []
        if known.any():
            pieces.append((1.0 * (known & ~fixed), Law(stats.norm, centre, sd)))
        if not known.all():
            a, b = self.conjugate.at(scale)
            student = Law(stats.t, 2 * a, centre, sd * np.sqrt(b / a))
            pieces.append((1.0 * ~(known | fixed), student))
        return pieces

    def predictive(self, site: Site, arguments: list[Any]) -> WeightedLaws:
        spread, scale = self.noise(site, arguments[1])
        matrix = site.family.name == "MvNormal"
        variance = np.maximum(algebra.diagonal(spread), 0) if matrix else spread**2
        return self.marginal(arguments[0], variance, scale)

    def draw(self, rng: np.random.Generator, rows: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """z at the points `rows`, given each draw's g by position."""
        noise = rng.standard_normal((len(rows), self.size))
        if len(self.root) == 1:
            spread = noise @ self.root[0].T
        else:
            batches = np.array_split(
                np.arange(len(rows)), 1 + noise.size * self.size // limits.CHUNK
            )
            spread = np.concatenate(
                [(self.root[rows[i]] @ noise[i, :, None])[..., 0] for i in batches]
            )
        scale = self.scale[rows % len(self.scale)]
        return self.mean[rows % len(self.mean)] + spread / np.sqrt(gather(rates, scale))

    def log_density(self, z: np.ndarray, rates: np.ndarray) -> np.ndarray:
        rate = gather(rates, self.scale)
        standard = np.linalg.solve(self.reach, ((z - self.mean) * np.sqrt(rate))[..., None])
        volume = algebra.log_determinant(self.triangle) - np.linalg.slogdet(self.reach)[1]
        distance = total((self.triangle @ standard) ** 2)
        return volume + (total(np.log(rate)) - distance - self.size * LOG_TWO_PI) / 2
