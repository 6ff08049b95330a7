"""An upper bound on the sum over unbounded counts, which covers what their windows leave out.

Each window gains one state that stands for all the values beyond it. That state's weight is a bound
on the prior's tail, for each state of the parents, times the most that any other factor can be
there. The usual elimination then gives a bound on the whole sum.
"""

from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph

from closedform.graph.families import family_of
from closedform.graph.intervals import Interval
from closedform.sampling.density import Density
from closedform.sampling.discrete.summation import IMPOSSIBLE, LogWeights, Summation
from closedform.sampling.discrete.supports import Support
from closedform.sampling.points import Points, Unsupported, substitute

# The most that rounding can take from 1 - sum(probabilities), for each term of the sum.
ROUNDING = 1e-14
# No 64-bit count is larger.
LARGEST_COUNT = 2.0**63


class UpperBound(Summation):
    """A `Summation` whose `log_total` is at least that over all values, in the windows or not.

    Raises `Unsupported` where no bound can be found.
    """

    def __init__(
        self, density: Density, terms: list[Variable], windows: dict[str, Support], max_cells: float
    ) -> None:
        self.windows = {name: each for name, each in windows.items() if each.is_open}
        self.names = {term: name for name, term in density.terms.items()}
        # For each input that holds a factor's greatest values: its term, and the count outside.
        self.ceilings: dict[Variable, tuple[Variable, str]] = {}
        extended = {
            name: replace(each, low=each.low - each.open_below, high=each.high + each.open_above)
            for name, each in windows.items()
        }
        super().__init__(density, terms, extended, max_cells)

    def _tables(self, term: Variable) -> list[LogWeights]:
        name = self.names[term]
        main, *checks = self.factors[term]
        if name in self.windows and not self.windows[name].inherited:
            value, window = self.density.symbols[name], self.windows[name]
            beyond = (value < window.low) | (value > window.high)
            main = pt.switch(beyond, _log_tail(self.density, name, main, window), main)
        tables = [self._table(factor) for factor in (main, *checks)]
        for table in tables:
            for count in (x for x in table.scope if x in self.windows and x != name):
                ceiling = 0.0
                if table is tables[0]:
                    ceiling = self._ceiling_input(term, count, table.scope)
                outside = pt.as_tensor(self.windows[count].excludes(self.states[count]))
                mask = LogWeights((count,), outside[:, None]).over(table.scope)
                table.values = pt.switch(mask, ceiling, table.values)
        return tables

    def _ceiling_input(self, term: Variable, count: str, scope: tuple[str, ...]) -> Variable:
        """The most that a term can be while `count` is outside its window, by a plate's element."""
        name, density = self.names[term], self.density
        if name in self.supports:
            # Another unknown is free to take any value then, even one that stands for many.
            return pt.zeros(())
        ceiling = pt.tensor(dtype="float64", shape=density.shape(term))
        self.ceilings[ceiling] = term, count
        return pt.maximum(self._by_element(ceiling, scope, 0), IMPOSSIBLE)

    def _total_at(self, points: Points) -> np.ndarray:
        density = self.density
        continuous = (name for name in density.informed if name not in self.supports)
        known = {name: points(density.symbols[name]) for name in continuous}
        for ceiling, (term, count) in self.ceilings.items():
            points.known[ceiling] = self._ceiling(term, count, density.ranges | known)
        return points(self.total)

    def _ceiling(self, term: Variable, count: str, ranges: dict) -> np.ndarray:
        density, window, name = self.density, self.windows[count], self.names[term]

        def within(low: float, high: float) -> np.ndarray:
            interval = Interval.between([low], [high]).spread(self.shapes[count])
            return density.log_ceiling(name, ranges | {count: interval})

        if window.open_below or (prod(self.shapes[count]) > 1 and count not in self.plates):
            # All that is known is that some element lies on some side of the window.
            ceiling = density.log_ceiling(name, ranges)
        elif np.any((ceiling := within(window.high + 1, np.inf)) == np.inf):
            # Interval arithmetic is tighter on short stretches: there, log(n) - n has a bound.
            doublings = np.arange(np.log2(LARGEST_COUNT / (window.high + 1)))
            starts = ((window.high + 1) * 2**doublings).tolist()
            ceiling = reduce(np.maximum, (within(start, 2 * start) for start in starts))
        if np.any(ceiling == np.inf):
            raise Unsupported(f"the density of {name} has no known bound as {count} grows")
        return ceiling


def _log_tail(density: Density, name: str, term: Variable, window: Support) -> Variable:
    """For each element, a bound on its log probability outside the window, given its parents."""
    symbol, variable = density.symbols[name], density.variables[name]
    if not density.follows_prior(name) or variable.owner.op.ndim_supp or density.is_ragged(term):
        raise Unsupported(f"the tail of {name} has no known bound")

    def filled(values: np.ndarray) -> Variable:
        shape = density.shapes[name]
        column = values.reshape(values.shape + (1,) * len(shape))
        return density.number(np.broadcast_to(column, values.shape + shape))

    inside = pt.exp(vectorize_graph(term, {symbol: filled(window.values)})).sum(axis=0)
    if window.open_below or not _has_geometric_tail(variable):
        return pt.log(pt.maximum(1 - inside, 0) + ROUNDING * len(window.values))
    before, last = (substitute([term], {symbol: filled(x)})[0] for x in window.values[-2:, ...])
    # These families have no gaps, so one that has stopped within the window has no tail.
    stopped = pt.isneginf(last) & (inside > 0)
    return pt.switch(stopped, -np.inf, _geometric_tail(before, last, window.high))


def _geometric_tail(before: Variable, last: Variable, high: int) -> Variable:
    """A bound on log P(X > high), from the log probabilities of high - 1 and of high.

    The ratio P(k + 1) / P(k) never rises for a Poisson, a Geometric, or a negative binomial with a
    shape of 1 or more. With a smaller shape it rises, but by less than high / (high - 1) in all.
    So the tail lies under a geometric series.
    """
    log_ratio = last - before + np.log(high / (high - 1))
    series = last + log_ratio - pt.log1mexp(log_ratio)
    return pt.switch(log_ratio < 0, pt.minimum(series, 0), 0)


def _has_geometric_tail(variable: Variable) -> bool:
    """Whether `_geometric_tail` holds for the family, also if truncated or zero-inflated."""
    node = variable.owner
    if type(node.op).__name__ in ("MixtureRV", "_HurdleRV") and len(node.inputs) == 4:
        zero, rest = node.inputs[2:]
        return _is_fixed_zero(zero) and _has_geometric_tail(rest)
    if hasattr(node.op, "base_rv_op"):
        # A truncated variable's last two inputs are its limits.
        variable = node.op.base_rv_op.make_node(*node.inputs[:-2]).default_output()
    family, _ = family_of(variable)
    return family is not None and family.has_geometric_tail


def _is_fixed_zero(variable: Variable) -> bool:
    if type(variable.owner.op).__name__ != "DiracDeltaRV":
        return False
    place = variable.owner.inputs[-1]
    return pt.get_underlying_scalar_constant_value(place, raise_not_constant=False) == 0
