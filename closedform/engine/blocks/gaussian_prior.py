"""Puts the priors of the linear-Gaussian block's unknowns, z, together into one."""

from typing import NamedTuple

import numpy as np

from closedform.engine.blocks.base import Unidentified
from closedform.engine.blocks.gaussian_terms import Term
from closedform.engine.blocks.least_squares import design_matrix
from closedform.graph import algebra
from closedform.graph.algebra import flatten
from closedform.graph.layout import Layout

# Columns that are dependent to within this share leave a direction that rounding would decide.
_COLLINEAR = 1e-11


class Equation(NamedTuple):
    """One variable's prior: z[places] = offset + links @ z + root @ e."""

    places: slice
    offset: np.ndarray
    links: np.ndarray | None
    root: np.ndarray
    scale: np.ndarray


def equation(term: Term) -> Equation:
    """Write one variable's prior as an equation, in the layout of its mean."""
    site, mean, noise = term.site, term.mean, term.noise
    places, size, width = mean.layout.places(site.name), site.size, mean.layout.size
    links = None
    if noise.steps or mean.coefficient.any():
        links = design_matrix(mean, site.shape).reshape(-1, size, width)
        if noise.steps:
            links = links + _series_links(term.lags, site.shape, places, width)
    if noise.matrix:
        side = site.shape[-1]
        root = flatten(algebra.square_root(term.spread), (*site.shape, side))
        root = root.reshape(-1, size // side, side, side)
    else:
        root = flatten(term.spread, site.shape)[..., None, None]
    offset, scale = flatten(mean.offset, site.shape), flatten(term.scale, site.shape)
    return Equation(places, offset, links, root, scale)


def joint_prior(
    equations: list[Equation], flat: np.ndarray, known: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """Solve the equations for z = mean + root @ e, where `flat` marks the unknowns with no prior.

    Returns the mean, the root, each unknown's scale (`known` if it has none), and the matrix of
    links between the unknowns, or None if there are no links.
    """
    size = len(flat)
    points = max((len(x) for own in equations for x in own[1:] if x is not None), default=1)
    both = np.zeros((points, size, size + 1))
    both[:, flat, np.flatnonzero(flat)] = 1
    scale = np.full((points, size), known)
    linked = any(own.links is not None for own in equations)
    links = np.zeros((points, size, size)) if linked else None
    for own in equations:
        cells = np.arange(own.places.start, own.places.stop).reshape(own.root.shape[1:3])
        both[:, cells[:, :, None], cells[:, None, :]] = own.root
        both[:, own.places, -1], scale[:, own.places] = own.offset, own.scale
        if links is not None and own.links is not None:
            links[:, own.places] = own.links
    if links is not None:
        both = algebra.solve_lower(np.eye(size) - links, both)
    return both[..., -1], both[..., :-1], scale, links


def require_identified(
    design: np.ndarray, flat: np.ndarray, finite: np.ndarray, layout: Layout
) -> None:
    """Refuse unless the data determine every `flat` unknown, at each point marked `finite`."""
    if not flat.any():
        return
    columns = design[..., flat]
    # A point whose sd has overflowed says nothing about the design.
    sound = finite & np.isfinite(columns).all(axis=(1, 2))
    columns = np.broadcast_to(columns, (len(sound), *columns.shape[1:]))[sound]
    # Scaled, so that the rank does not depend on the predictors' units.
    columns = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)
    if len(columns) and np.any(np.linalg.matrix_rank(columns, rtol=_COLLINEAR) < flat.sum()):
        name = layout.segments[layout.segment_at(np.flatnonzero(flat))[0]].name
        raise Unidentified(
            f"'{name}' has a flat prior and the data do not determine every flat direction, "
            "so the posterior is improper",
            "Give it a proper prior.",
        )


def _series_links(lags: np.ndarray, shape: tuple[int, ...], places: slice, size: int) -> np.ndarray:
    """Write the weights of a series' earlier values as rows of a matrix that multiplies z."""
    lags = np.broadcast_to(lags, (len(lags), *shape, lags.shape[-1]))
    lags = lags.reshape(len(lags), -1, lags.shape[-1])
    links = np.zeros((*lags.shape[:2], size))
    for lag in range(lags.shape[-1]):
        later = np.flatnonzero(np.arange(lags.shape[1]) % shape[-1] > lag)
        links[:, later, places.start + later - lag - 1] = lags[:, later, lag]
    return links
