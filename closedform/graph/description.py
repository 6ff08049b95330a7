"""What the solvers see of a model."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from closedform.errors import NoClosedForm
from closedform.graph.algebra import align, total
from closedform.graph.density import Stabilised, Stabiliser
from closedform.graph.evaluation import Evaluator, ShapeEvaluator
from closedform.graph.families import OTHER, POTENTIAL, Family, where_rows_are_valid
from closedform.graph.intervals import Interval
from closedform.graph.labels import axis_labels, element_labels
from closedform.graph.operations import INEQUALITIES, scalar_name, widen
from closedform.graph.support import support
from closedform.graph.symbolic import NotConjugate, Symbolic
from closedform.graph.transforms import Transform

# These give whole numbers, though PyTensor holds them as floats.
_STEPS = {"Ceil", "Floor", "IntDiv", "RoundHalfAwayFromZero", "RoundHalfToEven", "Sign", "Trunc"}
# Sign is left out, since PyMC applies it to every precision.
_JUMPS = _STEPS - {"Sign"} | INEQUALITIES | {"Mod"}


@dataclass(eq=False)
class Site:
    """One factor of the joint density: a variable given its parents, or a Potential.

    `parameters` holds the expressions that `family` takes. For a distribution without a row, and
    for a Potential, it holds the log density itself.
    """

    name: str
    family: Family
    parameters: list[Variable]
    shape: tuple[int, ...]
    stabiliser: Stabiliser
    discrete: bool = False
    data: np.ndarray | None = None
    bounds: tuple[Any, Any] = (-np.inf, np.inf)
    parents: frozenset[str] = frozenset()
    # PyMC's own variable. None for what the reader adds, such as a mixture's label.
    variable: Variable | None = None
    # The operation whose log density PyMC gives for these parameters, if there is one.
    draw: Apply | None = None
    # False where `family` and `parameters` give the density, but not a new draw.
    drawable: bool = True
    # True for the gaps in a multivariate observation, whose density the observed part carries.
    gap: bool = False
    # For a `pm.Mixture` of listed families: its weights as a Categorical, then its components.
    mixture: list["Site"] = field(default_factory=list)
    # For an unknown whose elements limit each other: how it is made from numbers that are free.
    transform: Transform | None = None

    @property
    def free(self) -> bool:
        """Whether the site is an unknown, as opposed to data or a Potential."""
        return self.data is None

    @cached_property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the log density: one number for each independent draw."""
        return self.shape[: len(self.shape) - self.family.value_ndim]

    @property
    def expressions(self) -> list[tuple[Variable, int]]:
        """Each parameter, with the number of its last axes that belong to one draw."""
        return [(x, self.family.parameter_ndim(i)) for i, x in enumerate(self.parameters)]

    @property
    def improper(self) -> bool:
        """Whether this is an unknown whose prior does not integrate to one."""
        return self.free and not self.family.proper and not self.gap

    @property
    def restricted(self) -> bool:
        """Whether a transform such as `ordered` rules out values that the prior allows."""
        return self.transform is not None and self.transform.restricts

    def arguments(self, evaluate: Evaluator) -> list[Any]:
        """The parameters' values, with axes that line up with the variable's."""
        try:
            values = [evaluate(parameter) for parameter in self.parameters]
        except NotConjugate as failure:
            how = "enters" if self.family in (OTHER, POTENTIAL) else f"{failure.how} on its way to"
            raise NotConjugate(failure.names, f"{how} '{self.name}'{self._remark}") from None
        if self.family in (OTHER, POTENTIAL):
            return values
        aligned: list[Any] = []
        for position, value in enumerate(values):
            ndim = len(self.batch_shape) + self.family.parameter_ndim(position)
            if isinstance(value, Symbolic):
                aligned.append(value.spread((1,) * (ndim + 1 - len(value.shape)) + value.shape[1:]))
            else:
                aligned.append(align(value.astype(int) if value.dtype == bool else value, ndim))
        return aligned

    @property
    def _remark(self) -> str:
        if self.mixture and self.family is OTHER:
            label, *components = self.mixture
            return (
                f", a mixture with too many ways to share {label.size:,} values among "
                f"{len(components)} components to try them all"
            )
        return ", which has no conjugate rule" if self.family in (OTHER, POTENTIAL) else ""

    def as_unknown_of(self, description: "Description") -> "Site":
        """This site without its data, in a description where its parents have none either."""
        site = replace(self, data=None, stabiliser=description.stabiliser)
        site.parents = description.parents(site.parameters) - {site.name}
        if not self.free and self.variable is not None and not site.family.has_probability_rows:
            if site.family is OTHER:
                site.bounds = support(self.variable)
            else:
                site.bounds = site.family.support(*site.parameters)
                site.drawable, site.mixture = True, []
        return site

    def value(self, evaluate: Evaluator) -> Any:
        """The data, or the value that the unknown has at each point."""
        return evaluate.values[self.name] if self.data is None else self.data[None]

    @cached_property
    def _tally(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.data is not None
        if self.data.dtype.kind == "i" and self.data.min() >= 0 and self.data.max() < self.size:
            counts = np.bincount(self.data.ravel())
            return np.flatnonzero(counts), counts[counts > 0]
        return np.unique(self.data, return_counts=True)

    def tallied(self, value: np.ndarray, arguments: list[Any]) -> tuple[np.ndarray, Any]:
        """Counts that share their parameters: the distinct ones and how often each occurs."""
        alike = self.family.law is not None and all(math.prod(x.shape[1:]) == 1 for x in arguments)
        if not alike or self.free or not self.discrete or self.size < 100:
            return value, 1
        distinct, repeats = (align(x[None], len(self.shape)) for x in self._tally)
        return distinct, repeats

    def log_density(self, evaluate: Evaluator) -> np.ndarray:
        """PyMC's log density at each point, for each independent draw."""
        return self._log_density_of(self.value(evaluate), evaluate)

    def total_log_density(self, evaluate: Evaluator) -> np.ndarray:
        """The sum of `log_density` at each point. Repeated counts are worked out only once."""
        value, repeats = self.value(evaluate), 1
        if self.family.law is not None and all(all(x.broadcastable) for x in self.parameters):
            value, repeats = self.tallied(value, [])
        return total(self._log_density_of(value, evaluate) * repeats)

    def _log_density_of(self, value: np.ndarray, evaluate: Evaluator) -> np.ndarray:
        family = self.family
        if family in (OTHER, POTENTIAL):
            return self._formula(evaluate)
        if self.draw is None or self._is_table:
            return family.log_density(value, *self.arguments(evaluate))
        result = self._formula(evaluate, value)
        if family.has_probability_rows:
            result = where_rows_are_valid(self.arguments(evaluate)[-1], result)
        batch = value.shape[: value.ndim - family.value_ndim]
        if result.shape[1:] == batch[1:] and len(result) >= len(value):
            return result
        return np.broadcast_to(result, np.broadcast_shapes(result.shape, batch))

    def log_density_bounds(self, evaluate: Evaluator) -> Interval:
        """Bounds on the terms of `log_density`, where the evaluator holds ranges of values."""
        terms = self.formula(evaluate)
        return Interval.between([-np.inf], [np.inf]) if terms is None else Interval.of(terms)

    def formula(self, evaluate: Evaluator) -> Any:
        """PyMC's own expression for `log_density` with any kind of values; None if it has none."""
        if self.family in (OTHER, POTENTIAL):
            return self._formula(evaluate)
        return None if self.draw is None else self._formula(evaluate, self.value(evaluate))

    @cached_property
    def _is_table(self) -> bool:
        """Whether the density is an entry of a plain table of probabilities, as in a network."""
        is_categorical = self.family.has_probability_rows and not self.family.value_ndim
        return is_categorical and self.stabiliser.is_plain(self.parameters[0])

    @cached_property
    def _formula(self) -> Stabilised:
        if self.draw is None or self.family in (OTHER, POTENTIAL):
            return self.stabiliser.expression(self.parameters[0])
        ndims = [len(self.batch_shape) + core for _, core in self.expressions]
        return self.stabiliser.distribution(self.draw, self.parameters, ndims, len(self.shape))


@dataclass
class Description:
    """A model as it stood when it was read: later calls of `pm.set_data` do not change it.

    Attributes
    ----------
    sites
        The factors of the joint density by name, parents first.
    deterministics
        The expression of each Deterministic.
    names, observed
        The unknown, or the observed variable, that each graph variable stands for.
    constants
        The values of the data, and of all that has been worked out from them alone.
    data
        Each `pm.Data` by name.
    dims, coords
        As in the model.
    no_evidence
        Why the evidence means nothing, where the model says so: its prior has seen the data.
    log_tail
        An unbounded count is listed until the log of its prior probability falls below this.
    """

    sites: dict[str, Site] = field(default_factory=dict)
    deterministics: dict[str, Variable] = field(default_factory=dict)
    names: dict[Variable, str] = field(default_factory=dict)
    observed: dict[Variable, str] = field(default_factory=dict)
    constants: dict[Variable, Any] = field(default_factory=dict)
    data: dict[str, Variable] = field(default_factory=dict)
    dims: dict[str, tuple[str | None, ...]] = field(default_factory=dict)
    coords: dict[str, Any] = field(default_factory=dict)
    no_evidence: str | None = None
    log_tail: float = math.log(1e-100)
    _parents: dict[Variable, frozenset[str]] = field(default_factory=dict)

    @cached_property
    def stabiliser(self) -> Stabiliser:
        """Gives the accurate form of the model's expressions."""
        return Stabiliser(self.names, self.constants)

    @cached_property
    def shapes(self) -> ShapeEvaluator:
        """Works out, and remembers, the shapes of the model's expressions."""
        return ShapeEvaluator(self.names, self.constants, {})

    def evaluator(self, values: Mapping[str, Any] | None = None) -> Evaluator:
        """An evaluator for these values of the unknowns."""
        return Evaluator(self.names, self.constants, values or {})

    def shape(self, variable: Variable) -> tuple[int, ...]:
        """An expression's shape. Raises `VaryingLength` if it depends on an unknown's value."""
        return tuple(map(int, self.shapes.shape(variable)))

    def parents(self, expressions: Iterable[Variable]) -> frozenset[str]:
        """The unknowns that the expressions use. Takes a copy of any `pm.Data` on the way."""
        known, expressions = self._parents, list(expressions)
        stack = list(expressions)
        while stack:
            variable = stack.pop()
            if variable in known:
                continue
            if variable in self.constants:
                known[variable] = frozenset()
            elif variable in self.names:
                known[variable] = frozenset([self.names[variable]])
            elif variable.owner is None:
                known[variable] = frozenset()
                if isinstance(variable, SharedVariable) and not isinstance(
                    variable.type, RandomType
                ):
                    self.constants[variable] = widen(variable.get_value())[None]
            elif waiting := [x for x in variable.owner.inputs if x not in known]:
                stack += [variable, *waiting]
            else:
                known[variable] = frozenset().union(*(known[x] for x in variable.owner.inputs))
        return frozenset().union(*(known[expression] for expression in expressions))

    def is_discrete(self, expression: Variable) -> bool:
        """Whether every way from a continuous unknown passes through a step, such as `x > 0`."""
        stack, seen = [expression], set()
        while stack:
            variable = stack.pop()
            if variable in seen or not self.parents([variable]):
                continue
            seen.add(variable)
            if not getattr(variable.type, "dtype", "").startswith("float"):
                continue
            if variable in self.names:
                return False
            if scalar_name(variable.owner.op) not in _STEPS:
                stack += variable.owner.inputs
        return True

    def has_step(self, expressions: Iterable[Variable], names: Set[str]) -> bool:
        """Whether one of these continuous unknowns passes through a comparison or a rounding."""
        nodes = (x.owner for x in ancestors(expressions, self.names) if x not in self.names)
        return any(
            not names.isdisjoint(self.parents(node.inputs))
            for node in nodes
            if node is not None and scalar_name(node.op) in _JUMPS
        )

    def without_data(self) -> "Description":
        """The prior. An observed variable is dropped, or is an unknown if anything uses it."""
        data = {x: y for x, y in self.constants.items() if isinstance(x, SharedVariable)}
        prior = Description(
            names=self.names | self.observed,
            constants=data,
            data=self.data,
            dims=self.dims,
            coords=self.coords,
        )
        gaps = {name for name, site in self.sites.items() if site.gap}
        for name, expression in self.deterministics.items():
            if gaps.isdisjoint(prior.parents([expression])):
                prior.deterministics[name] = expression
        needed = set(prior.parents(prior.deterministics.values()))
        needed |= {
            x.name for x in self.sites.values() if x.free and x.variable is not None and not x.gap
        }
        prior.sites = {name: site.as_unknown_of(prior) for name, site in self.sites.items()}
        stack = list(needed)
        while stack:
            fresh = prior.sites[stack.pop()].parents - needed
            needed |= fresh
            stack += fresh
        if blurred := sorted(needed & gaps):
            raise NoClosedForm(f"'{blurred[0]}' holds gaps in a multivariate observation")
        prior.sites = parents_first([x for x in prior.sites.values() if x.name in needed])
        return prior

    def observing(self, name: str, value: np.ndarray) -> "Description":
        """The model once an unknown has been seen to take this value, without Deterministics."""
        seen = {x: own for x, own in self.names.items() if own == name}
        after = Description(
            names={x: own for x, own in self.names.items() if x not in seen},
            observed=self.observed | seen,
            constants=self.constants | dict.fromkeys(seen, value[None]),
        )
        for site in self.sites.values():
            data = value if site.name == name else site.data
            after.sites[site.name] = replace(
                site, data=data, parents=site.parents - {name}, stabiliser=after.stabiliser
            )
        return after

    def labels(self, name: str, shape: tuple[int, ...]) -> list[str]:
        """Each element's name, as ArviZ writes it: `theta[Bush]`."""
        return element_labels(name, axis_labels(self.dims.get(name), self.coords, shape))


def why_no_evidence(sites: Iterable[Site]) -> str | None:
    """Say why these sites have no evidence, or give None if every prior integrates to one."""
    for site in sites:
        if site.improper:
            return "a prior is improper"
        if site.restricted:
            return f"the prior of '{site.name}' is ordered, and so does not integrate to one"
    return None


def parents_first(sites: list[Site]) -> dict[str, Site]:
    """The sites by name, in the model's own order unless a child comes before its parent."""
    by_name = {site.name: site for site in sites}
    position = {name: index for index, name in enumerate(by_name)}
    if all(position[parent] < position[site.name] for site in sites for parent in site.parents):
        return by_name
    order = TopologicalSorter({site.name: sorted(site.parents) for site in sites}).static_order()
    return {name: by_name[name] for name in order}
