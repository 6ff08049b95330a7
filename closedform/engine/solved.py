"""A whole model, solved: its parts, its predictions, and the marginal of anything in it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits, planner
from closedform.engine.blocks.plan import Plan
from closedform.engine.discrete.scopes import States
from closedform.engine.marginals.base import Marginal, Rescaled
from closedform.engine.marginals.empirical import Empirical
from closedform.engine.outer.weighted import Weighted
from closedform.engine.simulation import require_valid, simulate
from closedform.engine.solution import ListTooShort, Solution
from closedform.errors import InvalidModel, NoClosedForm, or_else
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Description, Site
from closedform.graph.forms import Form
from closedform.graph.layout import Layout, Segment
from closedform.graph.symbolic import NotConjugate

# For a marginal with no exact form: as many draws as are cheap, within these bounds.
FEWEST_DRAWS, MOST_DRAWS = 2_000, 100_000
# A prediction's parameters are tried at this many points, far into its parents' tails.
_PROBES = 64
# Discrete parents with up to this many elements are tried in every state that is not negligible.
_FEW_ELEMENTS, _NEGLIGIBLE_STATE = 3, 1e-12
# The prior mass beyond a count's list is to lie this many nats below the evidence.
_TAIL_MARGIN = 50.0
# Lists are not lengthened past this log probability; a Poisson(2) has 1,000 values by then.
_DEEPEST_TAIL = -5_000.0


class Solved:
    def __init__(self, description: Description, max_scalars: int = limits.SCALARS) -> None:
        self.description = description
        predictions, groups = planner.set_aside(description)
        self.predictions = {site.name: site for site in predictions}
        self.parts = [_solve_part(description, sites, max_scalars) for sites in groups]
        self.home = {name: part for part in self.parts for name in part.unknowns}
        self._together: dict[frozenset[str], Solution] = {}
        self._marginals: dict[str, Marginal] = {}
        probes: NamedValues = {}
        for site in predictions:
            for name in sorted(site.parents):
                if name not in probes:
                    probes |= self.home[name].probe(_PROBES, np.random.default_rng(0))
            require_valid(description, site, self._with_every_state(site.parents, probes))

    def _with_every_state(self, names: frozenset[str], probes: NamedValues) -> NamedValues:
        """The probes of these unknowns, repeated so that the discrete ones take all their states.

        Long discrete vectors have too many, and keep the states that were drawn.
        """
        columns, probes = {}, {name: probes[name] for name in names}
        sites = self.description.sites
        for part in self._parts_behind(names):
            own = frozenset(x for x in names if x in part.unknowns and sites[x].discrete)
            if own and sum(sites[x].size for x in own) <= _FEW_ELEMENTS:
                with or_else():
                    weights, values = part.weighted_values(own)
                    columns |= {x: values[x][weights > _NEGLIGIBLE_STATE] for x in own}
        count = max(map(len, (probes | columns).values()), default=0)
        return {name: x[np.arange(count) % len(x)] for name, x in (probes | columns).items()}

    def _parts_behind(self, names: frozenset[str]) -> list[Solution]:
        """The parts that hold these unknowns, or a prediction's parents."""
        roots = names.union(*(self.predictions[x].parents for x in names if x in self.predictions))
        found = {self.home[name] for name in roots if name in self.home}
        return [part for part in self.parts if part in found]

    def together(self, names: frozenset[str]) -> Solution:
        """One solution that holds all these unknowns, solving again if none does."""
        wanted = {name for name in names if name in self.predictions}
        parts = self._parts_behind(names)
        if len(parts) == 1 and not wanted:
            return parts[0]
        key = frozenset(wanted).union(site.name for part in parts for site in part.sites)
        if key not in self._together:
            sites = [site for name, site in self.description.sites.items() if name in key]
            self._together[key] = _solve_part(self.description, sites, limits.SCALARS)
        return self._together[key]

    def marginal(self, name: str) -> Marginal:
        if name in self._marginals:
            return self._marginals[name]
        if name in self.home:
            marginal = self.home[name].marginal(name)
        elif name in self.predictions:
            marginal = self.prediction(self.predictions[name])
        else:
            marginal = self._deterministic(self.description.deterministics[name])
        marginal.covariance = partial(self._covariance, name, marginal)
        self._marginals[name] = marginal
        return marginal

    def expression(self, name: str) -> Variable:
        if name in self.description.deterministics:
            return self.description.deterministics[name]
        variable = self.description.sites[name].variable
        assert variable is not None
        return variable

    def _covariance(self, name: str, marginal: Marginal) -> np.ndarray:
        expression = self.expression(name)
        names = self.description.parents([expression])
        with np.errstate(all="ignore"):
            part = self.together(names)
            if isinstance(part, Weighted):
                with suppress(NotConjugate):
                    return part.covariance(expression, np.asarray(marginal.mean()))
        raise NoClosedForm(f"'{name}' is not Gaussian", "Take the covariance of post.draw(n).")

    def prediction(self, site: Site) -> Marginal:
        parents = site.parents
        if not site.drawable and site.variable is not None:
            # The density may be written in terms of labels or gaps; a new draw has neither.
            parents = self.description.parents(site.variable.owner.inputs)

        def closed() -> Marginal:
            return self.together(parents).prediction(site)

        def integrated() -> Marginal:
            """With the parents integrated numerically, any likelihood has a predictive."""
            sites = self.together(parents).sites

            def predict(plan: Plan) -> Marginal:
                return Weighted(plan).prediction(site)

            return planner.planned(self.description, sites, predict, 2)

        def drawn() -> Marginal:
            # PyMC draws the distributions that SciPy lacks one at a time.
            count = self._affordable(parents, site.size) if site.drawable else FEWEST_DRAWS
            rng = np.random.default_rng(0)
            draws = simulate(self.description, site, self.draw(count, rng, parents), count, rng)
            return Empirical(draws, discrete=site.discrete)

        return _first_that_works(
            [closed, integrated] if site.drawable or site.mixture else [], drawn
        )

    def replicate(self, site: Site) -> Marginal:
        """A new draw of an observed site; of one observation, if they are all alike."""
        marginal = self.prediction(site)
        core = site.shape[len(site.batch_shape) :]
        if marginal.shape != site.shape or not marginal.size or site.shape == core:
            return marginal
        wide = [
            x.reshape(len(x), -1, int(np.prod(core))) for x in marginal.tables if x.shape[1] > 1
        ]
        alike = all(np.all(x == x[:, :1]) for x in wide)
        return marginal[(0,) * len(site.batch_shape)] if alike else marginal

    def log_density(self, values: NamedValues) -> np.ndarray:
        """The joint posterior at each point, with the labels of mixtures summed out.

        Predictions that have no value are integrated out.
        """
        labels = [self.description.sites[name] for name in self.home if name not in values]
        if continuous := [site.name for site in labels if not site.discrete]:
            raise NoClosedForm(f"the joint density needs an integral over '{continuous[0]}'")
        states = States(self.description, labels)
        count, labelings = max(map(len, values.values()), default=1), math.prod(states.sizes)
        terms = np.zeros(count * labelings)
        step = max(
            limits.CHUNK // (sum(x.size for x in self.description.sites.values()) * 20 + 1), 1
        )
        for start in range(0, len(terms), step):
            point, labeling = np.divmod(np.arange(start, min(start + step, len(terms))), labelings)
            some = {name: x[point] for name, x in values.items()}
            if labels:
                some |= states.values(np.stack(np.unravel_index(labeling, states.sizes), axis=1))
            terms[start : start + step] = self._log_density_with_labels(some, len(point))
        return np.logaddexp.reduce(terms.reshape(count, labelings), axis=1)

    def _log_density_with_labels(self, values: NamedValues, count: int) -> np.ndarray:
        evaluate, sites = self.description.evaluator(values), self.description.sites
        priors = {name: sites[name].total_log_density(evaluate) for name in values}
        # The conjugate rules take for granted that every unknown lies within its own range.
        possible = np.ones(count, dtype=bool)
        for prior in priors.values():
            possible &= prior != -np.inf
        result = np.full(count, -np.inf)
        if possible.any():
            inside = {name: x[possible] for name, x in values.items()}
            result[possible] = sum(part.log_density(inside) for part in self.parts)
        predicted = sum(prior for name, prior in priors.items() if name in self.predictions)
        return np.where(possible, result + predicted, -np.inf)

    def _deterministic(self, expression: Variable) -> Marginal:
        names, shape = self.description.parents([expression]), self.description.shape(expression)

        def drawn() -> Marginal:
            count = self._affordable(names, int(np.prod(shape)))
            values = self._stratified(names, count) or self.draw(
                count, np.random.default_rng(0), names
            )
            draws = self.evaluate(expression, values, count)
            return Empirical(draws, discrete=self.description.is_discrete(expression))

        routes = [
            lambda: self.together(names).function(expression),
            lambda: self._rescaled(expression, names),
        ]
        return _first_that_works(routes[::-1] if names & self.predictions.keys() else routes, drawn)

    def _rescaled(self, expression: Variable, names: frozenset[str]) -> Marginal:
        """Elements of one variable, moved, scaled and shifted: `1 - p`, or data with their gaps."""
        if len(names) != 1:
            raise NoClosedForm("this is a function of several variables")
        (site,) = (self.description.sites[name] for name in names)
        layout = Layout([Segment(site.name, site.size)])
        unknown = Form.variable(layout, site.name, site.shape)
        evaluate = self.description.evaluator({site.name: unknown})
        form = Form.of(evaluate(expression), layout)
        if evaluate.broken.any():
            raise InvalidModel(f"'{expression.name}' has an index out of range")
        slope, index, power, offset = (
            x[0] for x in np.broadcast_arrays(*form.single(), form.offset)
        )
        whole = np.isin(slope, (0, 1)) & (offset % 1 == 0)
        form.require((power == 1) & (whole | (not site.discrete)), "is not merely rescaled")
        return Rescaled(self.marginal(site.name), index, slope, offset)

    def _stratified(self, names: frozenset[str], count: int) -> NamedValues | None:
        """For one scalar, its evenly spaced quantiles, which beat random draws by far."""
        sites = [self.description.sites[name] for name in names]
        if len(sites) != 1 or sites[0].size != 1 or sites[0].discrete:
            return None
        marginal = self.marginal(sites[0].name)
        if getattr(marginal, "rows", 1) > 1:
            return None
        levels = (np.arange(count).reshape(-1, *(1,) * len(marginal.shape)) + 0.5) / count
        return {sites[0].name: marginal.ppf(levels)}

    def _affordable(self, names: frozenset[str], size: int) -> int:
        limits.require(
            FEWEST_DRAWS * size, limits.TABLE_ENTRIES, "draws of this would hold {} numbers"
        )
        parts = self._parts_behind(names)
        held = sum(site.size for part in parts for site in part.unknowns.values())
        cost = 20 * (size + held) + sum(part.draw_cost for part in parts)
        return int(np.clip(5e7 // (cost + 1) // 1000 * 1000, FEWEST_DRAWS, MOST_DRAWS))

    def evaluate(self, expression: Variable, values: NamedValues, count: int) -> np.ndarray:
        """An expression at each of `count` draws."""
        names = self.description.parents([expression])
        stabilised = self.description.stabiliser.expression(expression)
        self.description.shape(expression)  # refuses an array whose length varies
        chunks, start, step = [], 0, 2
        while start < count:
            evaluate = self.description.evaluator(
                {x: values[x][start : start + step] for x in names}
            )
            value = stabilised(evaluate)
            if evaluate.broken.any():
                raise InvalidModel(f"'{expression.name}' has an index that can be out of range")
            chunks.append(np.broadcast_to(value, (min(step, count - start), *value.shape[1:])))
            cost = value[0].size + sum(
                x[0].size for x in evaluate.memo.values() if isinstance(x, np.ndarray)
            )
            start, step = start + step, max(4 * limits.CHUNK // (cost + 1), 2)
        return np.concatenate(chunks)

    def draw(self, count: int, rng: np.random.Generator, names: frozenset[str]) -> NamedValues:
        """Joint draws of at least these unknowns."""
        values: NamedValues = {}
        for part in self._parts_behind(names):
            values |= part.draw(count, rng)
        for site in (site for name, site in self.predictions.items() if name in names):
            values[site.name] = simulate(self.description, site, values, count, rng)
        return values


def _solve_part(description: Description, sites: list[Site], max_scalars: int) -> Solution:
    """Solve one part, with the lists of its unbounded counts as long as the data require.

    What a list leaves out holds at most its prior mass times the greatest likelihood. So while
    that mass is not negligible beside the evidence, the part is solved again with longer lists.
    """
    refusal: NoClosedForm | None = None
    while True:
        try:
            part = planner.solve(description, sites, max_scalars)
            break
        except ListTooShort as too_short:
            refusal = too_short
            if description.log_tail <= _DEEPEST_TAIL:
                raise
            description = replace(description, log_tail=8 * description.log_tail)
        except NoClosedForm as too_large:
            raise refusal or too_large from None
    needed = max(part.log_evidence - _TAIL_MARGIN, _DEEPEST_TAIL)
    # A quadrature would take many times as long. There the audit looks beyond the list instead.
    if part.cut_off and needed < description.log_tail and not part.error:
        with or_else():
            return planner.solve(replace(description, log_tail=needed), sites, max_scalars)
    return part


def _first_that_works(
    routes: list[Callable[[], Marginal]], last: Callable[[], Marginal]
) -> Marginal:
    for route in routes:
        with or_else(NotConjugate):
            return route()
    return last()
