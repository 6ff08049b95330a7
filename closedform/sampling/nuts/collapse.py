"""Shortens a long table of observations to a few weighted rows with the same log density.

Equal rows become one row with a count. Where the density is at most quadratic in the remaining
columns, as for Normal data, only their mean and covariance matter, and a few rows carry those.
"""

import math

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import PoissonRV
from scipy.special import gammaln

from closedform.graph.operations import scalar_name
from closedform.sampling.backend.program import Program
from closedform.sampling.density import Density
from closedform.sampling.nuts.polynomials import degree
from closedform.sampling.nuts.rows import RowAxes, is_sum_over_rows

# With fewer rows, a gradient takes less time than NUTS spends on the step itself.
MIN_ROWS = 200
# A column with more distinct values than this is a measurement, not a label.
MAX_LABELS = 10
# Each group of measurements takes a QR decomposition, in a loop in Python.
MAX_GROUPS = 2000


def linear_in_data(density: Density, name: str) -> Variable:
    """Return an observed variable's log density, spelled so that its data can be collapsed.

    PyMC's own spelling serves, except for Poisson counts y with a mean of rate * exposure. Their
    log density is y log(rate) - rate * exposure plus a constant, so only the two sums matter.
    """
    node, term = density.variables[name].owner, density.terms[name]
    if not isinstance(node.op, PoissonRV) or density.shape(term)[0] < MIN_ROWS:
        return term
    (mean,) = node.op.dist_params(node)
    is_product = mean.owner is not None and scalar_name(mean.owner.op) == "Mul"
    factors = mean.owner.inputs if is_product else []
    unknown = [x for x in factors if density.involved(x)]
    if len(unknown) != 1:
        return term
    known = density.at({})
    exposure = math.prod(known(x)[0].astype(float) for x in factors if x is not unknown[0])
    counts, exposure = np.broadcast_arrays(known(density.symbols[name])[0].astype(float), exposure)
    with np.errstate(all="ignore"):
        constant = counts * np.log(exposure) - gammaln(counts + 1)
    if not np.isfinite(constant).all() or np.ptp(exposure) == 0:
        return term
    rate, at_zero = unknown[0], density.number(np.where(counts == 0, 0, -np.inf))
    counts, exposure, constant = map(density.number, (counts, exposure, constant))
    logs = counts * pt.log(pt.switch(rate > 0, rate, 1)) - rate * exposure + constant
    return pt.switch(rate > 0, logs, pt.switch(pt.eq(rate, 0), at_zero, -np.inf))


def collapsed(program: Program, weights: list[Variable]) -> list[np.ndarray] | None:
    """Return the program's arrays with fewer rows, or None where that cannot be proved right.

    `weights` are the inputs that multiply the log density of each observation.
    """
    arrays = dict(zip(program.inputs, program.arrays, strict=True))
    changed = False
    for count in sorted({len(arrays[x]) for x in weights if x in arrays}):
        axes = {x: value.shape.index(count) for x, value in arrays.items() if count in value.shape}
        counts = [x for x in program.lengths if np.any(arrays[x] == count)]
        if count < MIN_ROWS or not is_sum_over_rows(program, axes, counts, weights):
            continue
        if shorter := _fewer_rows(program, arrays, axes, weights, count):
            length = next(len(shorter[x]) for x in weights if x in shorter)
            arrays |= shorter | {x: np.array(length) for x in counts}
            changed = True
    return list(arrays.values()) if changed else None


def _fewer_rows(
    program: Program,
    arrays: dict[Variable, np.ndarray],
    axes: RowAxes,
    weights: list[Variable],
    count: int,
) -> dict[Variable, np.ndarray]:
    """New values for the inputs in `axes`, or none if they would not be at least halved."""
    tables = {x: np.moveaxis(arrays[x], axis, 0) for x, axis in axes.items() if x not in weights}
    columns = {x: table.reshape(count, -1) for x, table in tables.items()}
    codes = {x: _row_codes(list(table.T), count) for x, table in columns.items()}
    varied = [x for x in columns if columns[x].dtype == float and codes[x].max() >= MAX_LABELS]
    measured = [
        x for x in varied if np.isfinite(columns[x]).all() and _degree_in(program, [x]) <= 2
    ]
    if _degree_in(program, measured) > 2:
        measured = []
    groups = _row_codes([codes[x] for x in columns if x not in measured], count)
    sizes = np.bincount(groups)
    rows_per_group = max(1, 2 * sum(columns[x].shape[1] for x in measured))
    if len(sizes) * rows_per_group > count / 2 or (measured and len(sizes) > MAX_GROUPS):
        return {}

    examples = np.empty(len(sizes), dtype=int)
    examples[groups] = np.arange(count)
    rows = {x: table[np.repeat(examples, rows_per_group)] for x, table in columns.items()}
    if measured:
        joined = np.hstack([columns[x] for x in measured])[np.argsort(groups, kind="stable")]
        points = np.vstack([_same_moments(part) for part in np.split(joined, sizes.cumsum()[:-1])])
        ends = np.cumsum([columns[x].shape[1] for x in measured])[:-1]
        rows.update(zip(measured, np.split(points, ends, axis=1), strict=True))
    new_weights = np.repeat(sizes / rows_per_group, rows_per_group)
    return {
        x: np.moveaxis(rows[x].reshape(-1, *tables[x].shape[1:]), 0, axis)
        if x in tables
        else new_weights
        for x, axis in axes.items()
    }


def _row_codes(columns: list[np.ndarray], count: int) -> np.ndarray:
    """Numbers from 0 up that are equal where the rows are."""
    codes = np.zeros(count, dtype=np.int64)
    for column in columns:
        own, distinct = pd.factorize(column, use_na_sentinel=False)
        if len(distinct) == count:
            return own
        if len(distinct) > 1:
            codes = pd.factorize(codes * len(distinct) + own)[0] if codes.any() else own
    return codes


def _same_moments(rows: np.ndarray) -> np.ndarray:
    """Twice as many rows as columns, with the mean and covariance of the given ones."""
    count, width = rows.shape
    # Summing the differences from one row loses no digits when the data lie far from zero.
    mean = rows[0] + (rows - rows[0]).mean(axis=0)
    steps = np.zeros((width, width))
    steps[:count] = np.linalg.qr(rows - mean, mode="r") * np.sqrt(width / count)
    return mean + np.vstack([steps, -steps])


def _degree_in(program: Program, columns: list[Variable]) -> float:
    """The degree of the log density in these inputs, with all its other inputs held fixed."""
    others = [x for x in program.inputs if x not in columns]
    return degree(program.output, columns, fixed=others)
