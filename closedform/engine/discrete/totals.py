"""Long sums of discrete variables, taken one term at a time.

A table over 80 indicators has 2**80 entries, but if only their sum matters, a chain of running
totals serves as well (Heckerman, 1993). Each term and each running total becomes a variable of its
own, and the rest of the model sees only the last.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import override

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable, equal_computations

from closedform.engine.discrete.elimination import Addition
from closedform.engine.discrete.scopes import States
from closedform.graph.algebra import NamedValues, flatten
from closedform.graph.description import Description, Site
from closedform.graph.families import BY_NAME, OTHER
from closedform.graph.operations import core_name, reduced_axes, scalar_name

# A sum whose table has no more entries than this is tabulated whole.
_SHORT_SUM = 4096


@dataclass
class Total:
    """One sum, with the variables that stand for its terms, its partial sums and its result."""

    expression: Variable
    terms: Site
    partial: Site
    result: Site


class StatesWithTotals(States):
    """The discrete unknowns of a part, and the running totals of their long sums.

    Attributes
    ----------
    description
        The model, in which each such sum has become a variable.
    totals, additions
        The sums, and the relations among the elements of their variables.
    """

    def __init__(self, description: Description) -> None:
        super().__init__(description, [])
        self.totals: list[Total] = []
        self.additions: list[Addition] = []
        self._uncut = description

    def add_totals(self, expressions: Iterable[Variable]) -> None:
        """Give each long sum in these expressions its running totals."""
        stack, seen = list(expressions), set()
        while stack:
            variable = stack.pop()
            if variable in seen or variable in self.description.names:
                continue
            seen.add(variable)
            names = self.description.parents([variable])
            if (
                self._count(x for name in names & self.sites.keys() for x in self.ids(name))
                <= _SHORT_SUM
            ):
                continue
            summands = _summands(variable) if names <= self.sites.keys() else []
            if summands and self.description.stabiliser.is_plain(variable):
                self.add_totals(x for x, _ in summands)
                self._add_total(variable, summands)
            else:
                stack += variable.owner.inputs

    def _count(self, ids: Iterable[int]) -> int:
        return math.prod([self.sizes[variable] for variable in ids])

    def _add_total(self, expression: Variable, summands: list[tuple[Variable, int]]) -> None:
        """Add the variables for one sum, if its terms are whole and the tables get smaller."""
        for earlier in self.totals:
            if equal_computations([earlier.expression], [expression]):
                self._rename(expression, earlier.result.name)
                return
        shape, names = self._uncut.shape(expression), self.description.parents([expression])
        whole_table = max(map(self._count, self.scopes([(expression, 0)], names, shape)[0]))
        if whole_table <= _SHORT_SUM:
            return
        terms = _terms(expression, summands, shape)
        count = self._uncut.shape(terms)[-1]
        ranges = self._whole_ranges(terms, names, (*shape, count)) if count > 1 else None
        if ranges is None:
            return
        low, high = (end.reshape(-1, count) for end in ranges)
        least, most = low.cumsum(axis=1), high.cumsum(axis=1)
        if ((most - least + 1) * (high - low + 1)).sum(axis=1).max().item() >= whole_table:
            return
        about = f"sum {len(self.totals) + 1} (of {min(self._uncut.parents([expression]))})"
        stabiliser = self.description.stabiliser
        total = Total(
            expression,
            Site(f"terms of {about}", BY_NAME["DiracDelta"], [terms], (*shape, count), stabiliser),
            Site(f"start of {about}", OTHER, [], (*shape, count - 2), stabiliser),
            Site(about, OTHER, [], shape, stabiliser),
        )
        total.terms.bounds = terms, terms
        term = self._add_derived(total.terms, low, high)
        partial = self._add_derived(total.partial, least[:, 1:-1], most[:, 1:-1])
        result = self._add_derived(total.result, least[:, -1:], most[:, -1:])
        running = np.hstack([term[:, :1], partial, result])
        triples = np.stack([running[:, :-1], term[:, 1:], running[:, 1:]], axis=-1)
        self.additions += map(tuple, triples.reshape(-1, 3).tolist())
        self.totals.append(total)
        self._rename(expression, about)

    def _whole_ranges(
        self, terms: Variable, names: frozenset[str], shape: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Give each term's least and greatest value, or None unless all values are whole."""
        low, high = np.full((2, math.prod(shape)), [[np.inf], [-np.inf]])
        for _, values in self.chunks(self.grid([(terms, 0)], names, shape), names, len(low)):
            found = flatten(self.description.evaluator(values)(terms), shape)
            if not np.all(found % 1 == 0):
                return None
            low, high = np.minimum(low, found.min(axis=0)), np.maximum(high, found.max(axis=0))
        return low, high

    def _add_derived(self, site: Site, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        self.add(site, (low.astype(int).ravel().tolist(), high.astype(int).ravel().tolist()))
        return np.array(self.ids(site.name), dtype=int).reshape(low.shape)

    def _rename(self, expression: Variable, name: str) -> None:
        self.description = with_variables(self.description, {expression: name})

    @override
    def values(self, states: np.ndarray) -> NamedValues:
        values = super().values(states)
        for total in self.totals:
            del values[total.terms.name], values[total.partial.name], values[total.result.name]
        return values

    @override
    def numbers(self, values: NamedValues) -> tuple[np.ndarray, np.ndarray]:
        evaluate, derived = self._uncut.evaluator(values), {}
        for total in self.totals:
            terms = evaluate(total.terms.parameters[0])
            running = terms.cumsum(axis=-1)
            derived[total.terms.name] = terms
            derived[total.partial.name] = running[..., 1:-1]
            derived[total.result.name] = running[..., -1]
        return super().numbers(values | derived)


def with_variables(description: Description, names: dict[Variable, str]) -> Description:
    """Describe the same model, but with these plain expressions as variables in their own right."""
    cut = replace(description, names=description.names | names, _parents={})
    cut.shapes, cut.stabiliser = description.shapes, description.stabiliser
    return cut


def _summands(expression: Variable) -> list[tuple[Variable, int]]:
    """List the inputs of a sum with their signs, through nested sums; nothing if it is no sum."""
    if core_name(expression.owner.op) in ("Sum", "Dot"):
        return [(x, 1) for x in expression.owner.inputs]
    found, stack = [], [(expression, 1)]
    is_float = expression.type.dtype.startswith("float")
    while stack:
        variable, sign = stack.pop()
        name = scalar_name(variable.owner.op) if variable.owner else ""
        dtype = getattr(variable.type, "dtype", "")
        if name in ("Add", "Sub") and dtype != "bool" and dtype.startswith("float") == is_float:
            *others, last = variable.owner.inputs
            stack += [(last, -sign if name == "Sub" else sign), *((x, sign) for x in others[::-1])]
        else:
            found.append((variable, sign))
    return found if len(found) > 1 else []


def _terms(
    expression: Variable, summands: list[tuple[Variable, int]], shape: tuple[int, ...]
) -> Variable:
    """Write a sum's terms along a new last axis."""
    node = expression.owner
    # Booleans become numbers, so that they add and multiply as they do in the sum.
    inputs = [x.astype("float64") if sign > 0 else -x.astype("float64") for x, sign in summands]
    if core_name(node.op) == "Dot":
        return inputs[0][..., :, None, :] * inputs[1].mT[..., None, :, :]
    if core_name(node.op) == "Sum":
        axes = reduced_axes(node)
        return pt.moveaxis(inputs[0], axes, tuple(range(-len(axes), 0))).reshape((*shape, -1))
    return pt.stack([pt.broadcast_to(x, shape) for x in inputs] if shape else inputs, axis=-1)
