"""The law of a new draw of a site, at each outer point."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import stats

from closedform.engine.blocks.conditional import Conditional
from closedform.engine.blocks.conjugate import WeightedLaws, blame
from closedform.engine.marginals.distributions import point_mass
from closedform.engine.marginals.table import Tabulated, columns
from closedform.errors import NoClosedForm
from closedform.graph.algebra import align, diagonal
from closedform.graph.description import Site
from closedform.graph.evaluation import Evaluator
from closedform.graph.families import Law
from closedform.graph.forms import Form


def predict(site: Site, evaluate: Evaluator, inner: Conditional | None = None) -> WeightedLaws:
    """`inner` integrates out the parents that are solved in closed form, if there are any."""
    if site.mixture:
        return _mixed(site.mixture[0], site.mixture[1:], evaluate, inner)
    arguments = site.arguments(evaluate)
    if inner is not None and any(isinstance(x, Form) for x in arguments):
        return inner.predictive_pieces(site, arguments)
    return _known(site, arguments)


def probabilities(site: Site, evaluate: Evaluator, inner: Conditional | None = None) -> np.ndarray:
    """The mean of a Categorical site's rows."""
    (rows,) = site.arguments(evaluate)
    if inner is not None and isinstance(rows, Form):
        return inner.conjugate.mean_probabilities(site, [rows])
    return rows


def _mixed(
    label: Site, components: list[Site], evaluate: Evaluator, inner: Conditional | None
) -> WeightedLaws:
    weights = label.arguments(evaluate)
    own = [x for component in components for x in component.arguments(evaluate)]
    # The weights' mean can stand for them only if the components tell nothing about them.
    if set(blame(weights, "").names) & set(blame(own, "").names):
        raise blame(weights, "sets both the weights and the components of a mixture")
    shares = probabilities(label, evaluate, inner)
    core = (None,) * components[0].family.value_ndim
    return [
        (shares[..., k, *core] * share, law)
        for k, component in enumerate(components)
        for share, law in predict(component, evaluate, inner)
    ]


def _known(site: Site, arguments: list[np.ndarray]) -> WeightedLaws:
    """The marginal of each element of a site whose parameters are all known."""
    name = site.family.name
    if site.family.law is not None:
        return [(1.0, site.family.law(*arguments))]
    if name == "Multinomial":
        return [(1.0, Law(stats.binom, arguments[0][..., None], arguments[1]))]
    if name == "Dirichlet":
        alpha = np.broadcast_arrays(arguments[0], np.empty(site.shape[-1]))[0]
        return [(1.0, Law(stats.beta, alpha, alpha.sum(axis=-1, keepdims=True) - alpha))]
    if name == "MvNormal":
        mean, variance = arguments[0], diagonal(arguments[1])
        normal = Law(stats.norm, mean, np.sqrt(np.where(variance > 0, variance, 1)))
        return [(1.0 * (variance > 0), normal), (1.0 * (variance <= 0), Law(point_mass, mean))]
    if name == "RandomWalk":
        mean, sd = arguments
        return [(1.0, Law(stats.norm, mean.cumsum(axis=-1), np.sqrt((sd**2).cumsum(axis=-1))))]
    raise NoClosedForm(f"the elements of '{site.name}' have no marginal that can be written down")


def categorical(
    chunks: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, ...]
) -> Tabulated:
    """From the weights of outer points, each with its rows of probabilities."""
    mean: Any = 0
    for weights, rows in chunks:
        weights = align(weights, len(shape))[..., None]
        mean = mean + np.where(weights > 0, weights * rows, 0).sum(axis=0, keepdims=True)
    count = mean.shape[-1]
    table = columns(np.moveaxis(mean[0], -1, 0), shape)
    return Tabulated(np.arange(count)[:, None], table, shape)
