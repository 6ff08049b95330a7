"""A whole model, solved: its independent parts, its joint density and its joint draws."""

import math
from dataclasses import replace

import numpy as np
from pytensor.graph.basic import Variable

from closedform.engine import limits, planner
from closedform.engine.discrete.counts import ListTooShort
from closedform.engine.discrete.scopes import States
from closedform.engine.simulation import require_valid, simulate
from closedform.engine.solution import Solution
from closedform.errors import InvalidModel, NoClosedForm, or_else
from closedform.graph.algebra import NamedValues
from closedform.graph.description import Description, Site
from closedform.graph.pickling import HoldsGraph

# A prediction's parameters are tried at this many points, far into its parents' tails.
_PROBES = 64
# Discrete parents with up to this many elements are tried in every state that is not negligible.
_FEW_ELEMENTS, _NEGLIGIBLE_STATE = 3, 1e-12
# The prior mass beyond a count's list is to lie this many nats below the evidence.
_TAIL_MARGIN = 50.0
# Lists are not lengthened past this log probability; a Poisson(2) has 1,000 values by then.
_DEEPEST_TAIL = -5_000.0


class Solved(HoldsGraph):
    """Solves each independent part of a model.

    Attributes
    ----------
    parts : list of Solution
        The posterior of each part.
    home : dict
        The part that holds each unknown, by name.
    predictions : dict
        The unknowns that nothing depends on, by name. They are in no part.
    """

    def __init__(self, description: Description, max_scalars: int = limits.SCALARS) -> None:
        self.description = description
        predictions, groups = planner.set_aside(description)
        self.predictions = {site.name: site for site in predictions}
        self.parts = [_solve_part(description, sites, max_scalars) for sites in groups]
        self.home = {name: part for part in self.parts for name in part.unknowns}
        self._together: dict[frozenset[str], Solution] = {}
        self._probes: NamedValues = {}
        for site in predictions:
            self.require_valid(site)

    @property
    def log_evidence(self) -> float | None:
        """The log of the joint density's integral, or None if a prior is improper."""
        if any(site.improper or site.restricted for site in self.description.sites.values()):
            return None
        return float(sum(part.log_evidence for part in self.parts))

    def _graph(self) -> Description:
        return self.description

    def require_valid(self, site: Site) -> None:
        """Refuse a prediction whose parameters are invalid somewhere that its parents can go."""
        for name in sorted(site.parents):
            if name not in self._probes:
                self._probes |= self.home[name].probe(_PROBES, np.random.default_rng(0))
        require_valid(self.description, site, self._with_every_state(site.parents, self._probes))

    def _with_every_state(self, names: frozenset[str], probes: NamedValues) -> NamedValues:
        """The probes of these unknowns, repeated so that the discrete ones take all their states.

        Long discrete vectors have too many, and keep the states that were drawn.
        """
        columns: NamedValues = {}
        probes = {name: probes[name] for name in names}
        sites = self.description.sites
        for part in self.parts_behind(names):
            own = frozenset(x for x in names if x in part.unknowns and sites[x].discrete)
            if own and sum(sites[x].size for x in own) <= _FEW_ELEMENTS:
                with or_else():
                    weights, values = part.weighted_values(own)
                    columns |= {x: values[x][weights > _NEGLIGIBLE_STATE] for x in own}
        count = max(map(len, (probes | columns).values()), default=0)
        return {name: x[np.arange(count) % len(x)] for name, x in (probes | columns).items()}

    def parts_behind(self, names: frozenset[str]) -> list[Solution]:
        """The parts that hold these unknowns, or a prediction's parents."""
        roots = names.union(*(self.predictions[x].parents for x in names if x in self.predictions))
        found = {self.home[name] for name in roots if name in self.home}
        return [part for part in self.parts if part in found]

    def together(self, names: frozenset[str]) -> Solution:
        """One solution that holds all these unknowns, solving again if none does."""
        if len(names) == 1 and min(names) in self.home:
            return self.home[min(names)]
        wanted = {name for name in names if name in self.predictions}
        parts = self.parts_behind(names)
        if len(parts) == 1 and not wanted:
            return parts[0]
        key = frozenset(wanted).union(site.name for part in parts for site in part.sites)
        if key not in self._together:
            sites = [site for name, site in self.description.sites.items() if name in key]
            self._together[key] = _solve_part(self.description, sites, limits.LATTICE_SCALARS)
        return self._together[key]

    def expression(self, name: str) -> Variable:
        """The graph of the variable or the Deterministic of this name."""
        if name in self.description.deterministics:
            return self.description.deterministics[name]
        variable = self.description.sites[name].variable
        assert variable is not None
        return variable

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
        for part in self.parts_behind(names):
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
