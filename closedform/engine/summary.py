"""Tables of a posterior: the summary, and the joint probabilities of discrete variables."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from closedform.engine import limits
from closedform.engine.marginals.base import Marginal
from closedform.engine.marginals.credible import CredibleInterval
from closedform.engine.marginals.table import Tabulated
from closedform.engine.solved import Solved
from closedform.errors import NoClosedForm
from closedform.graph.algebra import flatten

if TYPE_CHECKING:
    from xarray import DataArray

_SOURCES = {"closed form": "exact", "numerical": "numerical", "draws": "independent draws"}


def summarise(
    labelled: Iterable[tuple[list[str], Marginal]], ci_prob: float, ci_kind: str
) -> pd.DataFrame:
    """Make a row for each element of these marginals, which come with their elements' labels."""
    interval = CredibleInterval(ci_prob, ci_kind)
    columns = ["mean", "sd", *interval.columns]
    index, blocks, sources = [], [np.zeros((0, 5))], []
    for labels, marginal in labelled:
        ends = interval.of(marginal)
        numbers = [marginal.mean(), marginal.std(), *ends, marginal.standard_error()]
        blocks.append(np.reshape(numbers, (5, -1)).T)
        index += labels
        sources += [_SOURCES[marginal.source]] * marginal.size
    rows = np.concatenate(blocks)
    table = pd.DataFrame(rows[:, :-1], index=index, columns=columns)
    return table if set(sources) <= {"exact"} else table.assign(error=rows[:, -1], source=sources)


def joint_table(solved: Solved, names: Sequence[str]) -> "DataArray":
    """Tabulate the probability of each combination of values, with an axis for each element."""
    from xarray import DataArray

    description = solved.description
    expressions = [solved.expression(name) for name in names]
    for name, expression in zip(names, expressions, strict=True):
        if not all(description.sites[x].discrete for x in description.parents([expression])):
            raise NoClosedForm(
                f"'{name}' is continuous, or a function of something that is, so it has no table",
                "Use post.probability() for an event, or post.draw(n).",
            )
    parents = description.parents(expressions)
    weights, values = solved.together(parents).weighted_values(parents)
    coords, positions = {}, []
    for name, expression in zip(names, expressions, strict=True):
        shape = description.shape(expression)
        columns = flatten(solved.evaluate(expression, values, len(weights)), shape).T
        for label, column in zip(description.labels(name, shape), columns, strict=True):
            # The table takes values that differ only by rounding as one state.
            states = Tabulated(column[:, None], weights[:, None], ()).states()
            coords[label] = states
            positions.append(np.searchsorted((states[1:] + states[:-1]) / 2, column))
    lengths = [len(states) for states in coords.values()]
    limits.require(np.prod(lengths, dtype=float), limits.STATES, "this table has {} entries")
    table = np.zeros(lengths)
    np.add.at(table, tuple(positions), weights)
    return DataArray(table, coords=coords, dims=list(coords), name="probability")
