"""Shortens a long table of observations to a few weighted rows with the same log density.

Equal rows become one row with a count. Where the density is at most quadratic in the remaining
columns, as for Normal data, only their mean and covariance matter, and a few rows carry those.
"""

import numpy as np
import pandas as pd
from pytensor.graph.basic import Apply, Variable

from closedform.graph.operations import core_name, scalar_name
from closedform.sampling.backend.program import Program

MIN_ROWS = 200
# A column with more distinct values than this is a measurement, not a label.
MAX_LABELS = 10
MAX_GROUPS = 2000


def collapsed(program: Program, weights: list[Variable]) -> list[np.ndarray] | None:
    """The program's arrays with fewer rows, or None. The caller has to verify the result.

    `weights` are the inputs that multiply the log density of each observation.
    """
    arrays = dict(zip(program.inputs, program.arrays, strict=True))
    lengths = {len(arrays[x]) for x in weights if x in arrays}
    lengths -= {length for shape in program.shapes for length in shape}
    changed = [_collapse(program, arrays, weights, n) for n in sorted(lengths) if n >= MIN_ROWS]
    return list(arrays.values()) if any(changed) else None


def _collapse(
    program: Program, arrays: dict[Variable, np.ndarray], weights: list[Variable], count: int
) -> bool:
    axes = {x: value.shape.index(count) for x, value in arrays.items() if count in value.shape}
    if any(arrays[x].shape.count(count) > 1 for x in axes):
        return False
    tables = {x: np.moveaxis(arrays[x], axis, 0) for x, axis in axes.items() if x not in weights}
    columns = {x: table.reshape(count, -1) for x, table in tables.items()}
    codes = {x: _row_codes(list(table.T), count) for x, table in columns.items()}
    varied = [x for x in columns if columns[x].dtype == float and codes[x].max() >= MAX_LABELS]
    measured = [x for x in varied if _degree(program, [x]) <= 2]
    if _degree(program, measured) > 2:
        measured = []
    groups = _row_codes([codes[x] for x in columns if x not in measured], count)
    sizes = np.bincount(groups)
    width = sum(columns[x].shape[1] for x in measured)
    if len(sizes) * max(1, 2 * width) > count / 2 or (measured and len(sizes) > MAX_GROUPS):
        return False

    examples = np.empty(len(sizes), dtype=int)
    examples[groups] = np.arange(count)
    rows = {x: table[np.repeat(examples, max(1, 2 * width))] for x, table in columns.items()}
    if measured:
        joined = np.hstack([columns[x] for x in measured])[np.argsort(groups, kind="stable")]
        points = np.vstack([_same_moments(part) for part in np.split(joined, sizes.cumsum()[:-1])])
        ends = np.cumsum([columns[x].shape[1] for x in measured])[:-1]
        rows.update(zip(measured, np.split(points, ends, axis=1), strict=True))
    counts = np.repeat(sizes / max(1, 2 * width), max(1, 2 * width))
    for x, axis in axes.items():
        table = rows[x].reshape(-1, *tables[x].shape[1:]) if x in tables else counts
        arrays[x] = np.moveaxis(table, 0, axis)
    for x in program.lengths:
        arrays[x] = np.where(arrays[x] == count, len(counts), arrays[x])
    return True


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


def _degree(program: Program, columns: list[Variable]) -> float:
    """The degree of the log density as a polynomial in these inputs; infinite if it is not one."""
    degrees: dict[Variable, float] = dict.fromkeys(columns, 1)
    for node in program.nodes:
        given = [degrees.get(x, 0) for x in node.inputs]
        if any(given):
            degrees.update(dict.fromkeys(node.outputs, _node_degree(program, node, given)))
    return degrees.get(program.output, 0)


def _node_degree(program: Program, node: Apply, given: list[float]) -> float:
    name = scalar_name(node.op) or core_name(node.op)
    if name in ("Add", "Sub", "Neg", "Sum", "DimShuffle", "SpecifyShape", "Alloc"):
        return max(given)
    if name in ("Mul", "Dot"):
        return sum(given)
    if name == "Sqr":
        return 2 * given[0]
    if name == "Pow" and node.inputs[1] in program.literals:
        return 2 * given[0] if np.all(program.literals[node.inputs[1]].data == 2) else np.inf
    if name in ("TrueDiv", "CheckParameterValue") and not any(given[1:]):
        return given[0]
    if name in ("Switch", "Second", "SolveTriangular") and not given[0]:
        return max(given)
    return np.inf
