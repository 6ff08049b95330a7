"""The closed-form half of the engine: all inner variables, given the outer ones, in one pass."""

from typing import Any

import numpy as np

from closedform.engine import limits
from closedform.engine.blocks import gaussian
from closedform.engine.blocks.conjugate import ConjugateBlock, WeightedLaws, blame, kinds_at
from closedform.engine.blocks.plan import Plan
from closedform.engine.blocks.priors import FOUND
from closedform.engine.blocks.wishart import WishartBlock, uses_wishart
from closedform.graph.algebra import NamedValues, flatten, join, scatter, total
from closedform.graph.description import Site
from closedform.graph.forms import Form
from closedform.graph.symbolic import NotConjugate


class Conditional:
    """The inner variables' posterior at each outer point, and each point's log weight.

    `likelihood_power` raises the likelihood of the data to a power. `flat` swaps the inner priors for flat
    ones, which leaves only `mode` meaningful.
    """

    def __init__(
        self, plan: Plan, points: NamedValues, *, likelihood_power: float = 1.0, flat: bool = False
    ) -> None:
        self.plan, self.points, self.flat = plan, points, flat
        self.count = max(map(len, points.values()), default=1)
        self.evaluate = plan.description.evaluator(points | plan.forms)
        self.conjugate = ConjugateBlock(plan.space, flat=flat)
        self.gaussian = gaussian.GaussianBlock(plan.space, self.conjugate, flat=flat)
        self.wisharts: dict[str, WishartBlock] = {}
        limits.require(self.gaussian.size, limits.GAUSSIANS, "the Gaussian block has {} unknowns")
        # The outer variables' own prior, and every other factor without an inner variable.
        self.log_prior: np.ndarray = np.zeros(1)
        self.direct: np.ndarray = np.zeros(1)
        self.numbers_touched = 0
        for site in plan.sites:
            if site.name in plan.kinds:
                self._add_prior(site)
            elif not (flat and site.free):
                self._add_likelihood(site, 1.0 if site.free else likelihood_power)
        # The Gaussian block comes first, because it adds to its scales' statistics.
        shares = [self.gaussian.solve(), self.conjugate.solve(), self.direct]
        shares += [block.solve() for block in self.wisharts.values()]
        weight = np.where(self.evaluate.broken, np.nan, sum(shares) + self.log_prior)
        excluded = (self.log_prior == -np.inf) | ~self.gaussian.valid
        for share in shares:
            excluded = excluded | ((share == -np.inf) & ~self.evaluate.broken)
        self.log_weight = np.broadcast_to(np.where(excluded, -np.inf, weight), self.count)

    def _add_prior(self, site: Site) -> None:
        kind = self.plan.kinds[site.name]
        arguments = site.arguments(self.evaluate)
        if kind == "gaussian":
            self.gaussian.add_prior(site, arguments)
        elif kind == "wishart":
            block = WishartBlock(self.plan.space, site, arguments, flat=self.flat)
            self.wisharts[site.name] = block
        elif kind == "wishart_mean":
            if not uses_wishart(arguments[1]):
                raise NotConjugate([site.name], "has a mean that depends on a Wishart matrix")
            self._wishart_of(arguments[1]).add_mean(site, arguments)
        else:
            self.conjugate.add_prior(site, arguments)

    def _add_likelihood(self, site: Site, likelihood_power: float) -> None:
        arguments, value = site.arguments(self.evaluate), site.value(self.evaluate)
        if not any(isinstance(x, Form) for x in arguments):
            density = site.total_log_density(self.evaluate)
            self.numbers_touched += 4 * site.size * (len(density) > 1)
            if site.free:
                self.log_prior = self.log_prior + density
            else:
                self.direct = self.direct + likelihood_power * density
            return
        block = self._block_for(site, arguments)
        block.add_likelihood(site, value, arguments, likelihood_power)
        # With one sd for all and nothing else that varies, the Gaussian block reduces data once.
        varying = [x for x in (value, *arguments) if _varies(x)]
        if any(block is not self.gaussian or x is not arguments[1] for x in varying):
            self.numbers_touched += (8 + self.gaussian.size) * site.size

    def _block_for(self, site: Site, arguments: list[Any]) -> Any:
        if site.family.name == "MvNormal" and uses_wishart(arguments[1]):
            return self._wishart_of(arguments[1])
        return self.gaussian if site.family.name in gaussian.FAMILIES else self.conjugate

    def _wishart_of(self, covariance: Form) -> WishartBlock:
        return next(self.wisharts[name] for name in covariance.names() if name in self.wisharts)

    @property
    def cost(self) -> int:
        """Roughly how many numbers one outer point takes; meaningful with two points or more."""
        arrays = [
            array
            for value in self.evaluate.memo.values()
            for array in ((value.offset, *value.terms) if isinstance(value, Form) else (value,))
            if array is not None and len(array) > 1 and array.strides[0]
        ]
        size = self.gaussian.size
        algebra = 8 * size**2 + size**3 // 20 + 8 * self.plan.space.size
        return 20 + self.numbers_touched + sum(array[0].size for array in arrays) + algebra

    def own_pieces(self, site: Site) -> WeightedLaws:
        """The marginal of an inner variable."""
        if site.name in self.conjugate.updates:
            return [(1.0, self.conjugate.own_law(site.name))]
        for block in self.wisharts.values():
            if site in (block.site, block.mean_site):
                return block.marginal(site)
        return self.gaussian.marginal(self.plan.forms[site.name])

    def form_pieces(self, form: Form) -> WeightedLaws:
        """The marginal of a function of inner variables."""
        normal = kinds_at(form.space, form.index, "gaussian") | (form.coefficient == 0)
        form.require(np.any(form.coefficient), "drops out")
        return self.gaussian.marginal(form) if normal.all() else self.conjugate.marginal(form)

    def predictive_pieces(self, site: Site, arguments: list[Any]) -> WeightedLaws:
        """The marginal of a new draw, some of whose parameters are inner variables."""
        if site.family.name == "RandomWalk":
            raise blame(arguments, f"drives the random walk '{site.name}'")
        return self._block_for(site, arguments).predictive(site, arguments)

    def _rates(self, values: NamedValues) -> np.ndarray:
        """Each element that has a Gamma prior, by position; 1 elsewhere and in the last place."""
        space, columns = self.plan.space, []
        for name, kind, size in zip(space.names, space.kinds, np.diff(space.starts), strict=True):
            if kind in ("gamma", "inverse_gamma"):
                columns.append(values[name].reshape(-1, size) ** (1.0 if kind == "gamma" else -1.0))
            else:
                columns.append(np.ones((1, size)))
        return join([*columns, np.ones((1, 1))], 1)

    def _gaussian_values(self, z: np.ndarray) -> NamedValues:
        return {
            site.name: z[:, self.plan.space.stretch(site.name)].reshape(len(z), *site.shape)
            for site in self.plan.inner
            if self.plan.kinds[site.name] == "gaussian"
        }

    def draw(self, rng: np.random.Generator, rows: np.ndarray) -> NamedValues:
        """One joint draw of all the unknowns for each entry of `rows`, which name outer points."""
        values = {name: x[rows % len(x)] for name, x in self.points.items()}
        for name, update in self.conjugate.updates.items():
            a, b = (x[rows % len(x)] for x in update.after)
            values[name] = update.prior.family.sample(rng, a.shape, *update.prior.parameters(a, b))
        for block in self.wisharts.values():
            values |= block.draw(rng, rows)
        if self.gaussian.size:
            values |= self._gaussian_values(self.gaussian.draw(rng, rows, self._rates(values)))
        return values

    def log_density(self, values: NamedValues) -> np.ndarray:
        """Of the inner variables, given the outer point."""
        result = sum(block.log_density(values) for block in self.wisharts.values()) + np.zeros(1)
        for name, update in self.conjugate.updates.items():
            parameters = update.prior.parameters(*update.after)
            result = result + total(update.prior.family.log_density(values[name], *parameters))
        if self.gaussian.size:
            names = self._gaussian_values(self.gaussian.mean)
            z = join([values[name].reshape(len(values[name]), -1) for name in names], 1)
            result = result + self.gaussian.log_density(z, self._rates(values))
        return result

    def mode(self) -> tuple[NamedValues, NamedValues]:
        """The inner variables' joint mode at each point, and what stands in the way of each."""
        values: NamedValues = {}
        obstacles: NamedValues = {}
        space, block = self.plan.space, self.gaussian
        # Each Gaussian unknown that is held at its mode, not integrated, leaves a factor sqrt(g).
        held = np.zeros((1, space.size + 1))
        if block.size:
            held = scatter(block.scale, np.full(block.scale.shape, 0.5), space.size + 1)
            values |= self._gaussian_values(block.mean)
        for name, update in self.conjugate.updates.items():
            a, b = update.after
            a = a + held[:, space.stretch(name)].reshape(-1, *a.shape[1:])
            values[name], obstacle = update.prior.mode(*np.broadcast_arrays(a, b))
            obstacles[name] = flatten(obstacle, a.shape[1:]).max(axis=1, initial=FOUND)
        for name, wishart in self.wisharts.items():
            found, obstacles[name] = wishart.mode()
            values |= found
        return values, obstacles


def _varies(value: Any) -> bool:
    arrays = (value.offset, *value.terms) if isinstance(value, Form) else (value,)
    return any(len(array) > 1 for array in arrays)
