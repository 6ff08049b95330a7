"""A solved model with its claims, in the form in which two of them are compared."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from gallery.cli.analysis import Analysis
from gallery.cli.marking.density import JointDensity


class Element(NamedTuple):
    """One scalar of a model: a variable's name, and a position in the flattened variable."""

    name: str
    position: int


class Detail(IntEnum):
    """How much a claim says about an element. A higher value implies the lower ones."""

    MEAN = 1
    DISTRIBUTION = 2
    COVARIANCE = 3


@dataclass(eq=False)
class Entry:
    """The student's model or the solution's.

    Attributes
    ----------
    posterior : Posterior or None
        The exact posterior, if there is one.
    density : JointDensity
        The model's log density.
    draws : dict
        For each unknown and each Deterministic, posterior draws with the axes (draw, position).
    labels : dict
        For the same variables, the names of their elements, such as ``theta[Bush]``.
    claimed : dict
        The elements that the file claims an answer for, each with how much it says.
    """

    name: str
    model: pm.Model
    posterior: Any
    density: JointDensity
    draws: dict[str, np.ndarray]
    labels: dict[str, list[str]]
    claimed: dict[Element, Detail]

    @classmethod
    def of(cls, name: str, analysis: Analysis) -> "Entry":
        """Return the entry for a model that has been solved or sampled."""
        shapes, draws, labels = {}, {}, {}
        arrays = analysis.draws["posterior"].data_vars if analysis.model.free_RVs else {}
        for variable, array in arrays.items():
            shapes[variable] = array.shape[2:]
            draws[variable] = array.values.reshape(array.shape[0] * array.shape[1], -1) * 1.0
            labels[variable] = _labels(variable, [array[dim].values for dim in array.dims[2:]])
        claimed = {}
        for each in analysis.comparison.claims if analysis.claim else ():
            shape = shapes[each.name]
            element = Element(
                each.name, int(np.ravel_multi_index(each.index, shape)) if shape else 0
            )
            covariance = getattr(analysis.claim.get(element.name), "cov", None)
            if each.is_number:
                claimed[element] = Detail.MEAN
            elif isinstance(covariance, np.ndarray) and covariance.size > 1:
                claimed[element] = Detail.COVARIANCE
            else:
                claimed[element] = Detail.DISTRIBUTION
        density = JointDensity(analysis.model, shapes)
        # Using it builds its graphs. That cannot wait: a pickled `CustomDist` has lost its density.
        with np.errstate(all="ignore"):
            density.log_parts({variable: values[0] for variable, values in draws.items()}, [])
        return cls(name, analysis.model, analysis.posterior, density, draws, labels, claimed)

    @cached_property
    def unknowns(self) -> list[str]:
        """The names of the free variables."""
        return [variable.name for variable in self.model.free_RVs]

    def elements(self, names: list[str]) -> list[Element]:
        """Return all the elements of these variables."""
        return [Element(name, i) for name in names for i in range(len(self.labels[name]))]

    def label(self, element: Element) -> str:
        """Return the element's name as the user would write it."""
        return self.labels[element.name][element.position]

    def is_discrete(self, name: str) -> bool:
        """Return whether the variable takes whole numbers."""
        return np.dtype(self.model[name].dtype).kind != "f"

    def is_yes_or_no(self, element: Element) -> bool:
        """Return whether the exact posterior shows that the element can only be 0 or 1."""
        if self.posterior is None or not self.is_discrete(element.name):
            return False
        low, high = self.marginal(element).support()
        return bool(low >= 0 and high <= 1)

    def marginal(self, element: Element) -> Any:
        """Return the element's marginal in the exact posterior."""
        marginal = self.posterior[element.name]
        if not marginal.shape:
            return marginal
        return marginal[np.unravel_index(element.position, marginal.shape)]

    def has_data_on(self, names: list[str]) -> bool:
        """Return whether the data depend on any unknown that these variables depend on."""
        above = set(ancestors([self.model[name] for name in names]))
        return any(self.model[name] in above for name in self.needed_for([]))

    def needed_for(self, names: list[str]) -> list[str]:
        """Return the unknowns on which these variables or the data depend.

        The others only look ahead, as a next coin flip does. They integrate to one, so leaving
        them out does not change the posterior of the rest.
        """
        ends = [*map(self.model.__getitem__, names), *self.model.observed_RVs]
        above = set(ancestors([*ends, *self.model.potentials]))
        return [variable.name for variable in self.model.free_RVs if variable in above]


def _labels(name: str, axes: list[Any]) -> list[str]:
    return [f"{name}[{', '.join(map(str, at))}]" for at in product(*axes)] if axes else [name]
