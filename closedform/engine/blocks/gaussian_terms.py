"""Reads the sites of the linear-Gaussian block: a mean that is affine in z, plus Normal noise."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from closedform.engine.blocks.base import Context, blame
from closedform.engine.blocks.conjugate import ConjugateBlock
from closedform.graph.description import Site
from closedform.graph.forms import Form, shared_factor
from closedform.graph.layout import Layout
from closedform.graph.symbolic import NotConjugate


class Noise(NamedTuple):
    """How a family adds noise: by a covariance matrix or an sd, and whether step by step."""

    matrix: bool
    steps: bool


FAMILIES = {
    "Normal": Noise(matrix=False, steps=False),
    "MvNormal": Noise(matrix=True, steps=False),
    "RandomWalk": Noise(matrix=False, steps=True),
    "AR": Noise(matrix=False, steps=True),
}


class Term(NamedTuple):
    """One site's density, raised to a `power`.

    `spread` is the sd or the covariance at g = 1, `scale` the place of each g, and `scale_names`
    their variables. `lags` are the weights that a series gives its earlier values.
    """

    site: Site
    mean: Form
    spread: np.ndarray
    scale: np.ndarray
    scale_names: list[str]
    lags: np.ndarray
    power: float

    @property
    def noise(self) -> Noise:
        """How the site's family adds its noise."""
        return FAMILIES[self.site.family.name]


def affine(mean: Any, context: Context, layout: Layout) -> Form:
    """Rewrite a mean as an affine form in z, whose `layout` is a run of the context's."""
    form = Form.of(mean, context.layout)
    start = context.layout.places(layout.segments[0].name).start if layout.segments else 0
    index = form.index - start if start else form.index
    inside, unused = (index >= 0) & (index < layout.size), form.coefficient == 0
    if not inside.all():
        if not np.all(inside | unused):
            culprits = replace(form, coefficient=form.coefficient * ~inside).names()
            raise NotConjugate(culprits, "is in the mean of a Normal, but has no Normal prior")
        index = np.where(inside, index, 0)
    form.require(np.all(form.power == 1) or (form.power == 1) | unused, "enters nonlinearly")
    return replace(form, layout=layout, index=index)


def read_term(site: Site, context: Context, layout: Layout, power: float = 1.0) -> Term:
    """Read a site of one of the `FAMILIES`, or raise `NotConjugate`."""
    mean, spread, *weights = site.arguments(context.evaluate)
    mean, matrix = affine(mean, context, layout), FAMILIES[site.family.name].matrix
    statistics, known = context.blocks[ConjugateBlock].statistics, context.layout.size
    names = spread.names() if isinstance(spread, Form) else []
    if not isinstance(spread, Form):
        factor, scale = spread.astype(float), np.full((1,) * (spread.ndim - matrix), known)
    elif matrix:
        factor, index, exponent, _ = np.broadcast_arrays(*spread.monomial(), spread.offset[:1])
        index, exponent = shared_factor(spread, factor, index, exponent)
        statistics.require_rates(spread, index, -exponent, site)
        scale = np.where(exponent == 0, known, index)[..., None]
    else:
        factor, index, unknown = statistics.as_rate(spread, -2, site)
        scale = np.where(unknown, index, known)
    # A random walk gives its last value the weight 1.
    lags = weights[0] if weights else np.ones((1,) * (len(site.shape) + 2))
    if isinstance(lags, Form):
        raise blame([lags], f"multiplies the earlier values of '{site.name}'")
    return Term(site, mean, factor, scale, names, lags, power)
