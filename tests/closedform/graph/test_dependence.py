"""Every element that really affects an indexed array is listed among its dependencies."""

import itertools

import numpy as np
import pytensor.tensor as pt
import pytest

from closedform.graph.dependence import Dependence
from closedform.graph.evaluation import ShapeEvaluator

# Its numbers all differ, so a changed index always shows.
TABLE = np.arange(16.0).reshape(2, 2, 2, 2)
ROWS = np.array([0, 1, 1])
STATES = np.array(list(itertools.product([0, 1], repeat=3)))


each_pick = pytest.mark.parametrize(
    "pick",
    [
        lambda table, z: table[z],
        lambda table, z: table[:, z],
        lambda table, z: table[..., z],
        lambda table, z: table[z[0]],
        lambda table, z: table[:, z[1], :, z[2]],
        lambda table, z: table[ROWS, z],
        lambda table, z: table[:, z, ROWS],
        lambda table, z: table[:, z, :, ROWS],
        lambda table, z: table[:, z[0], :, z],
        lambda table, z: table[1, :, z],
        lambda table, z: table[z[:, None], z],
        lambda table, z: table[:1, z[:, None], ROWS],
        lambda table, z: table[:, z[0], ROWS],
        lambda table, z: table[None, :, z],
        lambda table, z: table[:, np.array([False, True]), z],
        lambda table, z: table[np.eye(2, dtype=bool), z[:2]],
    ],
)


@each_pick
def test_a_picked_element_depends_on_just_its_own_indices(pick):
    z = pt.vector("z", dtype="int64", shape=(3,))
    own = Dependence((3,), np.arange(3).reshape(1, 3, 1))
    found = ShapeEvaluator({z: "z"}, {}, {"z": own})(pick(pt.as_tensor(TABLE), z))
    results = np.array([pick(TABLE, state) for state in STATES])
    assert found.shape[1:] == results.shape[1:]
    results = results.reshape(2, 2, 2, *results.shape[1:])
    for element in range(3):
        affects = np.diff(results, axis=element).any(axis=(0, 1, 2))
        listed = np.broadcast_to((found.ids == element).any(axis=-1)[0], affects.shape)
        np.testing.assert_array_equal(listed, affects)


@each_pick
def test_a_picked_element_depends_on_all_that_its_indices_could_pick(pick):
    z, table = pt.vector("z", dtype="int64", shape=(3,)), pt.tensor("table", shape=TABLE.shape)
    values = {
        "z": Dependence((3,), np.full((1, 1, 1), -1)),
        "table": Dependence(TABLE.shape, TABLE.astype(int)[None, ..., None]),
    }
    found = ShapeEvaluator({z: "z", table: "table"}, {}, values)(pick(table, z))
    for state in STATES:
        assert (found.ids[0] == pick(TABLE, state)[..., None]).any(axis=-1).all()
