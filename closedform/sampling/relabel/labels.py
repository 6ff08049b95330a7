"""Proves from the graph that a mixture's components can swap labels at no cost in density.

Shapes and names suggest which variables belong to the components. A suggestion is accepted only if
PyMC's formula for the log density is the same formula after the swap, as fingerprints show.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.mixture import MixtureRV
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV

from closedform.errors import NoClosedForm
from closedform.sampling.density import Density
from closedform.sampling.points import Unsupported
from closedform.sampling.relabel.components import MAX_CLUSTERS, log_shares, mixtures
from closedform.sampling.relabel.fingerprints import Fingerprint, codes_of, unknown
from closedform.sampling.relabel.symmetry import ComponentParameter, Symmetry

# Enough for every choice among eight variables. An ordinary mixture needs only the first.
MAX_SUGGESTIONS = 256

# What a swap moves: parameters of the components, and the names of variables that hold labels.
type Moved = list[ComponentParameter | str]
type Fingerprints = dict[str, Fingerprint]


def exchangeable(model: pm.Model) -> dict[str, int | None]:
    """The variables that change when a mixture's components swap labels, at no cost in density.

    Parameters
    ----------
    model : pm.Model

    Returns
    -------
    dict
        For each such variable, the axis that runs over the components, or None where there is no
        such axis: the labels themselves, or a variable that belongs to one component. Empty if
        no such symmetry follows from the model's graph.
    """
    if not _may_be_mixture(model):
        return {}
    try:
        symmetry = find_symmetry(Density(model))
    except (Unsupported, NoClosedForm):
        return {}
    return symmetry.axes() if symmetry else {}


def find_symmetry(density: Density) -> Symmetry | None:
    """The label symmetry of the model's first mixture that has one, or None.

    A mixture is an observed `pm.Mixture`, or a vector of Bernoulli or Categorical labels. Its
    components must have continuous parameters, since a swap moves no discrete variable but labels.
    """
    if all(map(density.is_discrete, density.informed)) or not _may_be_mixture(density.model):
        return None
    label_states = _label_states(density)
    label_vectors = [name for name in label_states if np.prod(density.shapes[name]) > 1]
    candidates = [*mixtures(density), *label_vectors]
    component_counts = {name: _component_count(density, name) for name in candidates}
    for site, count in component_counts.items():
        if 1 < count <= MAX_CLUSTERS:
            try:
                symmetry = _Proof(density, site, count, label_states).search()
            except NoClosedForm:
                # An operation cannot be followed without numbers, so nothing is proved.
                return None
            if symmetry:
                return symmetry
    return None


def _may_be_mixture(model: pm.Model) -> bool:
    """A quick look for an array of labels or an observed `pm.Mixture`, to spare the proof."""
    labelled = any(_is_label(rv) and rv.ndim for rv in model.free_RVs)
    return labelled or any(isinstance(rv.owner.op, MixtureRV) for rv in model.observed_RVs)


def _is_label(variable: Variable) -> bool:
    return isinstance(variable.owner.op, BernoulliRV | CategoricalRV)


def _label_states(density: Density) -> dict[str, int]:
    """The number of states of each informed variable that could hold labels."""
    labels = (name for name in density.informed if _is_label(density.variables[name]))
    return {name: _component_count(density, name) for name in labels}


def _component_count(density: Density, name: str) -> int:
    """The number of weights of a mixture, or of states of a label."""
    node = density.variables[name].owner
    if isinstance(node.op, BernoulliRV):
        return 2
    weights = node.inputs[1] if isinstance(node.op, MixtureRV) else node.inputs[-1]
    return density.shape(weights)[-1]


class _Proof:
    """The search for a symmetry of the `count` components of one mixture.

    `site` names an observed `pm.Mixture`, or a vector of labels. `states` gives the number of
    states of each variable that could hold labels.
    """

    def __init__(self, density: Density, site: str, count: int, states: dict[str, int]) -> None:
        self.density, self.site, self.count = density, site, count
        self.labels = [name for name in states if states[name] == count]
        self.operations: dict[Any, int] = {}
        self.before = {
            name: unknown(name, density.shapes[name], self.operations, states.get(name, 0))
            for name in density.informed
        }
        # A rotation and a swap, from which every other permutation follows.
        orders = [(*range(1, count), 0), (1, 0, *range(2, count))]
        self.orders = [np.array(order) for order in dict.fromkeys(orders)]
        # The prior comes first, because it is cheap and refutes most suggestions.
        self.parts = [density.informed, [*density.observed, *density.potentials]]
        self.totals = [self._total(self.before, names) for names in self.parts]
        self.shares = None if site in states else log_shares(density, site)

    def search(self) -> Symmetry | None:
        """The symmetry under the first suggestion that can be proved."""
        suggestions = itertools.islice(self._suggestions(), MAX_SUGGESTIONS)
        moved = next(filter(self._holds, suggestions), None)
        if moved is None:
            return None
        # A variable can be symmetric for reasons of its own, and is then none of the mixture's.
        for each in list(moved):
            rest = [other for other in moved if other != each]
            if each != self.site and self._holds(rest):
                moved = rest
        parameters = [each for each in moved if isinstance(each, ComponentParameter)]
        if not parameters:
            return None
        # Unbounded variables come first, so that the components are ordered by their means.
        model = self.density.model
        parameters.sort(key=lambda x: model.rvs_to_transforms[model[x.names[0]]] is not None)
        return Symmetry(self.count, parameters, self._changed(moved))

    def _suggestions(self) -> Iterator[Moved]:
        """Each way in which the variables could belong to the components, the fullest first."""
        density, count = self.density, self.count
        # A transform such as `ordered` is part of the prior, but not of its formula.
        restricted = [name for name in density.informed if not density.has_default_transform(name)]
        fixed = {x for name in restricted for x in density.involved(density.variables[name])}
        fixed |= {*restricted, *filter(density.is_discrete, density.informed)}
        names = [name for name in density.informed if name not in fixed]

        # Each component may have a variable of its own, such as mu1 and mu2. Those are alike in
        # family and shape, and perhaps in their stem: the name without its digits.
        alike = defaultdict(list)
        for with_stem, name in itertools.product((False, True), names):
            stem = "".join(letter for letter in name if with_stem and not letter.isdigit())
            family = type(density.variables[name].owner.op)
            alike[family, density.shapes[name], with_stem, stem].append(name)
        sets = dict.fromkeys(tuple(x) for x in alike.values() if len(x) == count)
        # A suggestion takes one entry from each list of options. None leaves the variable alone.
        options: list[list[Any]] = [[ComponentParameter(members), None] for members in sets]
        for name in names:
            shape = density.shapes[name]
            own = [ComponentParameter((name,), axis) for axis, n in enumerate(shape) if n == count]
            if count == 2 and not shape and self._is_probability(name):
                own.append(ComponentParameter((name,)))
            options.append([*own, None])
        options += [[name] if name == self.site else [name, None] for name in self.labels]
        for choice in itertools.product(*options):
            moved = [each for each in choice if each is not None]
            used = [name for each in moved if not isinstance(each, str) for name in each.names]
            if used and len(used) == len(set(used)):
                yield moved

    def _is_probability(self, name: str) -> bool:
        interval = self.density.ranges[name]
        return bool(interval.low.min() >= 0 and interval.high.max() <= 1)

    def _after(self, moved: Moved, order: np.ndarray) -> Fingerprints:
        """The variables' fingerprints once component `order[k]` has taken place k."""
        codes = {name: x.codes for name, x in self.before.items()}
        after = dict(self.before)
        for each in moved:
            if isinstance(each, str):
                after[each] = replace(after[each], cases=np.asarray(after[each].cases)[order])
            else:
                permuted = each.permuted(codes, order)
                after |= {name: after[name].like(x) for name, x in permuted.items()}
        return after

    def _total(self, values: Fingerprints, names: Iterable[str]) -> int:
        """The fingerprint of the sum of the named terms of the log density."""
        evaluate = self.density.symbolic(values)
        sums = [codes_of(evaluate(self.density.terms[name])).sum() for name in names]
        return int(np.array(sums, dtype=np.uint64).sum())

    def _codes(self, values: Fingerprints, expression: Variable) -> np.ndarray:
        return codes_of(self.density.symbolic(values)(expression))[0]

    def _holds(self, moved: Moved) -> bool:
        """Whether moving these swaps the mixture's components, and leaves the density as it is."""
        afters = [self._after(moved, order) for order in self.orders]
        for names, total in zip(self.parts, self.totals, strict=True):
            if any(self._total(after, names) != total for after in afters):
                return False
        if self.shares is None:
            return True
        shares = self._codes(self.before, self.shares)
        return np.array_equal(self._codes(afters[0], self.shares), shares[self.orders[0]])

    def _changed(self, moved: Moved) -> dict[str, int | None]:
        """The moved variables, and the predictions and Deterministics that may follow them."""
        density = self.density
        changed: dict[str, int | None] = {}
        for each in moved:
            own = [each] if isinstance(each, str) else each.names
            changed |= dict.fromkeys(own, None if isinstance(each, str) else each.axis)
        states = [dict(self.before), *(self._after(moved, order) for order in self.orders)]
        for name in density.forward:
            shape = density.symbolic(states[0]).shape(density.variables[name])
            for state in states:
                state[name] = unknown(name, shape, self.operations)
            if not changed.keys().isdisjoint(density.involved(density.variables[name])):
                changed |= self._follow_prediction(name, states)
        for name, expression in density.deterministics.items():
            if not changed.keys().isdisjoint(density.involved(expression)):
                changed |= self._follow_deterministic(name, states)
        return changed

    def _follow_deterministic(self, name: str, states: list[Fingerprints]) -> dict[str, int | None]:
        """Nothing if the Deterministic is invariant, or else its name with its component axis."""
        try:
            old, *news = (self._codes(x, self.density.deterministics[name]) for x in states)
        except NoClosedForm:
            return {name: None}
        for axis in self._axes(old.shape):
            expected = (old if axis is None else old.take(order, axis) for order in self.orders)
            if all(map(np.array_equal, expected, news)):
                return {} if axis is None else {name: axis}
        return {name: None}

    def _follow_prediction(self, name: str, states: list[Fingerprints]) -> dict[str, int | None]:
        """The same for a variable that is drawn afterwards. Its `states` are changed to match."""
        own = states[0][name]
        shape = own.shape[1:]
        try:
            term = self.density.log_terms(name)[name]
            for axis in self._axes(shape):
                for state, order in zip(states[1:], self.orders, strict=True):
                    state[name] = own if axis is None else own.like(own.codes.take(order, axis + 1))
                if len({self._codes(state, term).sum() for state in states}) == 1:
                    return {} if axis is None else {name: axis}
        except NoClosedForm:
            pass
        for state in states[1:]:
            state[name] = unknown(f"{name} after a swap", shape, self.operations)
        return {name: None}

    def _axes(self, shape: tuple[int, ...]) -> list[int | None]:
        """None, for no change, and then each axis that could run over the components."""
        return [None, *(axis for axis, length in enumerate(shape) if length == self.count)]
