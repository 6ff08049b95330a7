"""The points at which two models' log densities are compared."""

import numpy as np

from gallery.cli.marking.density import Point
from gallery.cli.marking.entry import Entry

# Two smooth densities that differ do so nearly everywhere, so a few dozen draws find it.
DRAWS = 40
# Tables of probabilities may differ in a single cell, so many more states are tried.
STATES = 1000
# The most elements that are each moved on their own.
ELEMENTS = 100
# The draws are also moved this many times as far from their centre, to try the tails.
STRETCHES = (1.5, 3.0, 6.0)


def trial_points(entry: Entry) -> tuple[list[Point], list[Point]]:
    """Return some posterior draws, and further points in the tails and in rare states.

    The further points are each element's most extreme draws, draws stretched away from the
    centre, and draws with one discrete element moved by one. Some lie outside the support.
    """
    sizes = [len(entry.labels[name]) for name in entry.unknowns]
    rows = np.concatenate([entry.draws[name] for name in entry.unknowns], axis=1)
    discrete = np.repeat([entry.is_discrete(name) for name in entry.unknowns], sizes)
    generator = np.random.default_rng(0)
    distinct = generator.permutation(np.unique(rows, axis=0))
    bulk = distinct[: STATES if discrete.all() else DRAWS]
    columns = generator.permutation(rows.shape[1])[:ELEMENTS]
    further = [rows[rows.argmin(axis=0)[columns]], rows[rows.argmax(axis=0)[columns]]]
    if not discrete.all():
        centre = rows.mean(axis=0)
        further += [np.where(discrete, bulk, centre + s * (bulk - centre)) for s in STRETCHES]
    moved = generator.permutation(np.flatnonzero(discrete))[:ELEMENTS]
    for column in moved:
        start = bulk[: max(1, STATES // (2 * len(moved)))]
        step = np.arange(rows.shape[1]) == column
        further += [start + step, start - step]

    def as_points(table: np.ndarray) -> list[Point]:
        starts = np.cumsum(sizes)[:-1]
        return [dict(zip(entry.unknowns, np.split(row, starts), strict=True)) for row in table]

    return as_points(bulk), as_points(np.unique(np.concatenate(further), axis=0))
