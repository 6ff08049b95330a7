"""Integrates out the groups' effects in a linear-Gaussian model, in time linear in their number.

Where each observation sees at most one element of a Normal array, the elements are independent
given the other, *shared* unknowns. Each then takes the scalar update of a Kalman filter, and only
the shared unknowns are left for least squares.
"""

from dataclasses import replace

import numpy as np

from closedform.engine import limits
from closedform.engine.blocks.gaussian_terms import Term
from closedform.engine.blocks.least_squares import design_matrix, triangle
from closedform.graph.algebra import flatten, gather, join, scatter, total
from closedform.graph.forms import Form
from closedform.graph.layout import Layout

# With fewer effects, a full matrix is as quick.
_FEWEST = 8
# A likelihood's rows are held all at once, which must not take more numbers than this.
_MOST_NUMBERS = 8 * limits.CHUNK


def find_effects(priors: list[Term], likelihoods: list[Term]) -> "Effects | None":
    """Return the longest Normal array whose elements are independent given the other unknowns."""
    for prior in sorted(priors, key=lambda term: -term.site.size):
        site, layout = prior.site, prior.mean.layout
        if site.size < _FEWEST or any(prior.noise):
            continue
        places, width = layout.places(site.name), layout.size - site.size + 1
        seen = [x for x in likelihoods if _terms_in(x.mean, places).any()]
        if not any(_terms_in(x.mean, places).any() for x in priors) and all(
            not x.noise.matrix
            and 0 < x.site.size * width <= _MOST_NUMBERS
            and _is_once_in(x.mean, places)
            for x in seen
        ):
            return Effects(prior)
    return None


def _terms_in(form: Form, places: slice) -> np.ndarray:
    """Mark the terms that may lie in these places.

    What varies from point to point counts as present, so that every run of points is solved in
    the same way, and takes the memory that was measured for it.
    """
    coefficient, index, _ = form.terms
    is_inside = (index >= places.start) & (index < places.stop) | (len(index) > 1)
    marks = is_inside[:1] & ((coefficient[:1] != 0) | (len(coefficient) > 1))
    return np.broadcast_to(marks, (*marks.shape[:-1], form.width))


def _is_once_in(form: Form, places: slice) -> bool:
    return len(form.index) == 1 and _terms_in(form, places).sum(axis=-1).max(initial=0) <= 1


class Effects:
    """One Normal array given the shared unknowns: `weights @ [shared, -1] + sd * noise`.

    It starts as the prior, and `observe` turns it into the posterior.
    """

    def __init__(self, prior: Term) -> None:
        site, mean = prior.site, prior.mean
        self.name, self.size, self.places = site.name, site.size, mean.layout.places(site.name)
        self.shared = Layout([x for x in mean.layout.segments if x.name != site.name])
        self.sd = flatten(prior.spread, site.shape)
        self.weights = self._rows(mean, -flatten(mean.offset, site.shape), site.shape)

    def is_in(self, form: Form) -> bool:
        """Tell whether a form may involve the effects."""
        return bool(_terms_in(form, self.places).any())

    def is_once_in(self, form: Form) -> bool:
        """Tell whether a form has few terms, and at most one effect in each element."""
        return form.width * self.shared.size <= self.size and _is_once_in(form, self.places)

    def _own(self, form: Form) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficient and the number of the one effect in each element of a form."""
        own = (form.index >= self.places.start) & (form.index < self.places.stop)
        number = np.where(own & _terms_in(form, self.places), form.index - self.places.start, 0)
        return np.where(own, form.coefficient, 0).sum(axis=-1), number.sum(axis=-1)

    def without(self, form: Form) -> Form:
        """Return the terms of a form that lie in the shared unknowns, in their layout."""
        own = (form.index >= self.places.start) & (form.index < self.places.stop)
        index = np.where(own, 0, form.index - self.size * (form.index >= self.places.stop))
        coefficient = np.where(own, 0, form.coefficient)
        return replace(form, layout=self.shared, coefficient=coefficient, index=index)

    def _rows(self, form: Form, last: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return each element's coefficients of the shared unknowns, followed by `last`."""
        design = design_matrix(self.without(form), shape)
        return join([design.reshape(len(design), last.shape[1], -1), last[..., None]], -1)

    def observe(
        self, mean: Form, target: np.ndarray, sd: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take in data whose standardised residuals are `weight * (mean - target) / sd`.

        `target` has had the mean's offset taken off. Returns the rows [design, target] that are
        left for the shared unknowns, and the log of the factor that the integrals give.
        """
        shape, (slope, group) = target.shape[1:], self._own(mean)
        slope, group = flatten(slope / sd, shape), flatten(group, shape)
        rows = self._rows(mean, flatten(target, shape), shape) / flatten(sd, shape)[..., None]
        length, summary, rest = self._one_row_each(group, slope, rows)
        length, summary = (length * weight)[..., None], summary * weight[..., None]

        ratio = length * self.sd[..., None]
        growth = np.hypot(1, ratio)
        surprise = (summary + length * self.weights) / growth
        self.sd = self.sd / growth[..., 0]
        gain = self.sd[..., None] * (ratio / growth)
        self.weights = self.weights / growth / growth - gain * summary
        return join([surprise, triangle(rest) * weight[..., None]], 1), -total(np.log(growth))

    def _one_row_each(
        self, group: np.ndarray, slope: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Project each group's rows on its slopes (Gram-Schmidt), so that one row holds its effect.

        Returns that row's slope, the rest of that row, and what the projection leaves of `rows`.
        """
        # In units of the largest slope, no square overflows.
        largest = np.abs(slope).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
        length = np.sqrt(scatter(group, (slope / largest) ** 2, self.size))
        unit = (slope / largest / gather(np.where(length > 0, length, 1), group))[..., None]
        width = rows.shape[-1]
        cells = group[..., None] * width + np.arange(width)
        summary, rest = np.zeros((1, self.size * width)), rows
        # A second pass recovers the digits that a sum over a huge mean costs.
        for _ in range(2 if np.bincount(group[0]).max() > 1 else 1):
            summary = summary + scatter(cells, unit * rest, self.size * width)
            rest = rows - unit * gather(summary, cells)
        return length * largest, summary.reshape(-1, self.size, width), rest

    def mean(self, shared: np.ndarray) -> np.ndarray:
        """Return the effects' mean, given these values of the shared unknowns."""
        return self.follow(shared[..., None])[..., 0] - self.weights[..., -1]

    def own_variance(self, form: Form) -> np.ndarray:
        """Return the variance of a form with at most one effect, given the shared unknowns."""
        coefficient, number = self._own(form)
        return (coefficient * gather(self.sd, number)) ** 2

    def split(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take offsets from the mean apart: the shared ones, and the log density of the rest.

        That density lacks its factors of 1 / sqrt(2 pi).
        """
        shared = np.delete(offsets, self.places, axis=1)
        scores = (offsets[:, self.places] - self.follow(shared[..., None])[..., 0]) / self.sd
        return shared, -total(scores**2 / 2 + np.log(self.sd))

    def follow(self, columns: np.ndarray) -> np.ndarray:
        """Return how far the effects move, for each column of moves of the shared unknowns."""
        return self.weights[..., :-1] @ columns

    def insert(self, shared: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Join values of the shared unknowns and of the effects, in the order of the layout."""
        return join([shared[:, : self.places.start], own, shared[:, self.places.start :]], 1)
