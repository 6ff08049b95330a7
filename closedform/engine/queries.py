"""Finds the marginal of a variable, a prediction or an expression, by the best route that works."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits, planner
from closedform.engine.blocks.plan import Plan
from closedform.engine.functions.bounds import expression_bounds, prediction_bounds
from closedform.engine.functions.events import event_marginal
from closedform.engine.functions.moments import with_checked_moments
from closedform.engine.functions.pushforward import function_marginal
from closedform.engine.marginals.base import Marginal, Rescaled
from closedform.engine.marginals.empirical import Empirical
from closedform.engine.marginals.table import Tabulated
from closedform.engine.outer.weighted import Weighted
from closedform.engine.simulation import simulate
from closedform.engine.solved import Solved
from closedform.errors import InvalidModel, NoClosedForm, or_else
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Site
from closedform.graph.evaluation import Evaluator, is_random
from closedform.graph.forms import Form
from closedform.graph.layout import Layout, Segment
from closedform.graph.symbolic import NotConjugate

# For a marginal with no exact form: as many draws as are cheap, within these bounds.
FEWEST_DRAWS, MOST_DRAWS = 2_000, 100_000
# The numbers computed for those draws, which is about half a second's work.
_DRAWING_WORK = 5e7
# A predictive with no closed form is integrated over at most this many continuous parents.
_INTEGRATED_PARENTS = 2


class Queries:
    """The marginals of a solved model. Those of its named variables are worked out only once."""

    def __init__(self, solved: Solved) -> None:
        self.solved, self.description = solved, solved.description
        self._marginals: dict[str, Marginal] = {}

    def __reduce__(self) -> tuple[type, tuple[Solved]]:
        return Queries, (self.solved,)

    def marginal(self, name: str) -> Marginal:
        """The marginal of the unknown or the Deterministic of this name."""
        if name in self._marginals:
            return self._marginals[name]
        solved = self.solved
        if name in solved.home:
            marginal = self._with_open_tail(solved.home[name].marginal(name), frozenset([name]))
        elif name in solved.predictions:
            marginal = self.prediction(solved.predictions[name])
        else:
            marginal = self.function(self.description.deterministics[name])
        marginal.covariance = partial(self._covariance, name)
        self._marginals[name] = marginal
        return marginal

    def _with_open_tail(self, marginal: Marginal, names: frozenset[str]) -> Marginal:
        """Tell a table that it was cut off, if one of these unknowns is an unbounded count."""
        if not isinstance(marginal, Tabulated) or not marginal.exact:
            return marginal
        cut_off = self.solved.together(names).cut_off
        return marginal if names.isdisjoint(cut_off) else marginal.with_open_tail()

    def _covariance(self, name: str) -> np.ndarray:
        expression = self.solved.expression(name)
        with np.errstate(all="ignore"):
            part = self.solved.together(self.description.parents([expression]))
            if isinstance(part, Weighted):
                with suppress(NotConjugate):
                    return part.covariance(expression, np.asarray(self.marginal(name).mean()))
        raise NoClosedForm(f"'{name}' is not Gaussian", "Take the covariance of post.draw(n).")

    def prediction(self, site: Site) -> Marginal:
        """The marginal of a new draw of a site, averaged over its parents' posterior.

        It takes the first of three routes that works: a block's closed form, numerical integration
        over the parents, and draws. The first two need a known family, or a mixture of such.
        """
        solved, parents = self.solved, site.parents
        if not site.drawable and site.variable is not None:
            # The site's density may involve a mixture's labels, or missing values. A new draw has
            # neither, so it takes its parents from PyMC's own variable.
            parents = self.description.parents(site.variable.owner.inputs)

        def closed() -> Marginal:
            return solved.together(parents).prediction(site)

        def integrated() -> Marginal:
            """With the parents integrated numerically, any likelihood has a predictive."""

            def predict(plan: Plan) -> Marginal:
                return Weighted(plan).prediction(site)

            part = solved.together(parents)
            if isinstance(part, Weighted) and part.plan.summed:
                raise NoClosedForm("solving again with so many discrete unknowns would be slow")
            return planner.planned(self.description, part.sites, predict, _INTEGRATED_PARENTS)

        def drawn() -> Marginal:
            # PyMC draws the distributions that SciPy lacks one at a time.
            count = self._affordable(parents, site.size) if site.drawable else FEWEST_DRAWS
            rng = np.random.default_rng(0)
            draws = simulate(self.description, site, solved.draw(count, rng, parents), count, rng)
            bounds = prediction_bounds(self.description, site)
            return Empirical(draws, discrete=site.discrete, bounds=bounds)

        def log_sizes(evaluate: Evaluator) -> tuple[np.ndarray, np.ndarray]:
            assert site.family.law is not None
            mean, variance = site.family.law(*site.arguments(evaluate))("stats")
            return np.log(np.abs(mean)), np.log(variance + mean**2)

        routes = [closed, integrated] if site.drawable or site.mixture else []
        marginal = _first_that_works(routes, drawn)
        if site.family.law is None or not site.drawable:
            return marginal
        return with_checked_moments(marginal, solved, parents, log_sizes)

    def replicate(self, site: Site) -> Marginal:
        """A new draw of an observed site; of one observation, if they are all alike."""
        marginal = self.prediction(site)
        core = site.shape[len(site.batch_shape) :]
        if marginal.shape != site.shape or not marginal.size or site.shape == core:
            return marginal
        wide = [
            x.reshape(len(x), -1, int(np.prod(core))) for x in marginal.tables if x.shape[1] > 1
        ]
        alike = all(np.all(x == x[:, :1]) for x in wide) or _shares_parameters(site.variable)
        return marginal[(0,) * len(site.batch_shape)] if alike else marginal

    def function(self, expression: Variable) -> Marginal:
        """The marginal of an expression in the model's variables.

        It takes the first route that works: a block's closed form or a shift and scaling of one
        variable's marginal, then numerical integration, and then draws.
        """
        solved, description = self.solved, self.description
        names, shape = description.parents([expression]), description.shape(expression)

        def closed() -> Marginal:
            return self._with_open_tail(solved.together(names).function(expression), names)

        def rescaled() -> Marginal:
            return self._rescaled(expression, names)

        def integrated() -> Marginal:
            if description.is_discrete(expression):
                return event_marginal(solved, self.marginal, exactly, expression)
            return function_marginal(solved, self.marginal, expression)

        def exactly(other: Variable) -> Marginal:
            own = description.parents([other])
            return _first_that_works(
                [partial(self._rescaled, other, own)], lambda: solved.together(own).function(other)
            )

        def drawn() -> Marginal:
            count = self._affordable(names, int(np.prod(shape)))
            rng = np.random.default_rng(0)
            values = self._stratified(names, count) or solved.draw(count, rng, names)
            draws = solved.evaluate(expression, values, count)
            bounds = expression_bounds(description, expression)
            return Empirical(draws, discrete=description.is_discrete(expression), bounds=bounds)

        def log_sizes(evaluate: Evaluator) -> tuple[np.ndarray, np.ndarray]:
            size = np.log(np.abs(description.stabiliser.expression(expression)(evaluate) * 1.0))
            return size, 2 * size

        # A prediction is in no part, so the closed route would have to solve the model again.
        first = [rescaled, closed] if names & solved.predictions.keys() else [closed, rescaled]
        marginal = _first_that_works([*first, integrated], drawn)
        return with_checked_moments(marginal, solved, names, log_sizes)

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
        """For one continuous number, its evenly spaced quantiles, which beat random draws."""
        sites = [self.description.sites[name] for name in names]
        if len(sites) != 1 or sites[0].size != 1 or sites[0].discrete:
            return None
        marginal = self.marginal(sites[0].name)
        if getattr(marginal, "rows", 1) > 1 or not marginal.exact:
            return None
        levels = (np.arange(count).reshape(-1, *(1,) * len(marginal.shape)) + 0.5) / count
        return {sites[0].name: marginal.ppf(levels)}

    def _affordable(self, names: frozenset[str], size: int) -> int:
        """How many draws of these unknowns to take, for a result with `size` elements."""
        limits.require(
            FEWEST_DRAWS * size, limits.TABLE_ENTRIES, "draws of this would hold {} numbers"
        )
        parts = self.solved.parts_behind(names)
        held = sum(site.size for part in parts for site in part.unknowns.values())
        cost = 1 + 20 * (size + held) + sum(part.draw_cost for part in parts)
        return int(np.clip(_DRAWING_WORK // cost // 1000 * 1000, FEWEST_DRAWS, MOST_DRAWS))


def _shares_parameters(variable: Variable | None) -> bool:
    """Whether the graph shows one set of parameters for all of a variable's scalar draws."""
    node = None if variable is None else variable.owner
    if node is None or getattr(node.op, "ndim_supp", None) != 0 or not node.op.signature:
        return False
    # A parameter that is a nameless draw is a component, such as the one that Censored wraps.
    return all(
        _shares_parameters(x)
        if x.owner and is_random(x.owner) and not x.name
        else all(x.broadcastable[: x.ndim - core])
        for x, core in zip(node.op.dist_params(node), node.op.ndims_params, strict=True)
    )


def _first_that_works(
    routes: list[Callable[[], Marginal]], last: Callable[[], Marginal]
) -> Marginal:
    for route in routes:
        with or_else(NotConjugate):
            return route()
    return last()
