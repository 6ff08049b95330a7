"""Reads a network's conditional probability table, `Categorical(table[a, b])`, straight off.

Evaluating the density in every state gives the same numbers, but takes several times as long.
"""

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.subtensor import Subtensor

from closedform.engine.discrete.elimination import Factor
from closedform.engine.discrete.scopes import States
from closedform.graph.description import Site
from closedform.graph.families import valid_rows


def looked_up(site: Site, states: States) -> Factor | None:
    """Give the site's factor if it is just a valid table that its parents index, or else None."""
    if site.shape or not site.family.has_probability_rows:
        return None
    description, (source,) = states.description, site.parameters
    node, indices = source.owner, list[Variable]()
    if node and type(node.op) is Subtensor and node.op.idx_list == (*range(len(node.inputs) - 1),):
        source, *indices = node.inputs
    if source.owner is not None or source in description.names:
        return None
    evaluate = description.evaluator()
    table = evaluate(source)[0]
    scope, cut = [], list[int | slice]()
    for index, length in zip(indices, table.shape, strict=False):
        if index.owner is not None and type(index.owner.op) is ScalarFromTensor:
            (index,) = index.owner.inputs
        if index in description.observed:
            cut.append(value := int(evaluate(index)[0]))
            fits = 0 <= value < length
        elif fits := (variable := states.first.get(description.names.get(index, ""), -1)) >= 0:
            fits = (states.lowest[variable], states.sizes[variable]) == (0, length)
            fits = fits and variable not in scope
            scope.append(variable)
            cut.append(slice(None))
        if not fits:
            return None
    rows = table[tuple(cut)]
    if not valid_rows(rows).all():
        return None
    if site.data is None:
        return (*scope, states.first[site.name]), np.log(rows)
    outcome = int(site.data)
    return (tuple(scope), np.log(rows[..., outcome])) if 0 <= outcome < rows.shape[-1] else None
