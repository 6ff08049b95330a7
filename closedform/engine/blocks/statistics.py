"""The sufficient statistics of the elements that have conjugate priors, by place in the layout."""

from typing import Any

import numpy as np

from closedform.graph.algebra import align, gather, scatter
from closedform.graph.description import Site
from closedform.graph.forms import Form
from closedform.graph.layout import Layout

# Exponents come from products such as -2 * 0.5, which rounding moves by less than this.
_SAME_EXPONENT = 1e-12


class Statistics:
    """What the likelihoods report about each element, and the posterior that results.

    Attributes
    ----------
    first, second : ndarray
        The two statistics of `engine/pairs.py`, for each outer point and place.
    exponents : ndarray
        For each place, the k for which x ** k has a Gamma prior. It is 0 if there is none, and NaN
        if any k will do and no likelihood has chosen one yet.
    row_starts, row_lengths : ndarray
        For each place in a Dirichlet variable, where its row starts and how long it is; else 0.
    resolution : ndarray
        The size below which `second` is nothing but rounding.
    held : ndarray
        What `first` gains when other variables are held at their mode and not integrated out.
    posterior : tuple of ndarray
        The posterior's a and b once it is known, with 1 in other places and in one extra place.
    """

    posterior: tuple[np.ndarray, np.ndarray]

    def __init__(self, layout: Layout) -> None:
        self.size = layout.size
        self.first = self.second = self.resolution = self.held = np.zeros((1, self.size))
        self.exponents = np.zeros(self.size)
        self.row_starts, self.row_lengths = np.zeros((2, self.size), dtype=int)

    def add(self, index: np.ndarray, first: Any, second: Any, power: float) -> None:
        """Add `power` times these statistics to the places `index`."""
        self.first = self.first + power * scatter(index, first, self.size)
        self.second = self.second + power * scatter(index, second, self.size)

    def add_lower_bounds(self, index: np.ndarray, bounds: np.ndarray, power: float) -> None:
        """Count observations in `first`, and keep the largest of their bounds in `second`."""
        self.first = self.first + scatter(index, np.full(index.shape, power), self.size)
        largest = np.zeros((len(index), self.size))
        np.maximum.at(largest, (align(np.arange(len(index)), index.ndim - 1), index), bounds)
        self.second = np.where(largest > 0, np.maximum(self.second, largest), self.second)

    def require_rates(self, form: Form, index: np.ndarray, power: np.ndarray, site: Site) -> None:
        """Require that x[index] ** power has a Gamma prior wherever the power is not zero."""
        index, power = np.broadcast_arrays(index, power)
        if np.isnan(self.exponents).any():
            unsettled = np.isnan(self.exponents[index]) & (power != 0)
            self.exponents[index[unsettled]] = power[unsettled]
        own = self.exponents[index]
        matches = (np.abs(own - power) < _SAME_EXPONENT * np.abs(own)) | (power == 0)
        form.require(matches, f"has a prior that is not conjugate to '{site.name}'")

    def as_rate(self, form: Form, power: float, site: Site) -> tuple[np.ndarray, ...]:
        """Read form ** power as factor ** power * g, where g has a Gamma prior.

        Returns the factor, the place of g, and whether there is a g at all.
        """
        factor, index, exponent = form.monomial()
        unknown = exponent != 0
        form.require((factor > 0) | ~unknown, f"has a prior that is not conjugate to '{site.name}'")
        self.require_rates(form, index, exponent * power, site)
        return factor, index, unknown

    def dirichlet_rows(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and the length of the Dirichlet row that each place lies in."""
        return self.row_starts[index], self.row_lengths[index]

    def posterior_at(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior's a and b at these places."""
        return gather(self.posterior[0], index), gather(self.posterior[1], index)
