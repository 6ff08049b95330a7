"""The private names of PyMC and PyTensor that `closedform.graph.internals` rests on."""

from importlib import import_module

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from scipy import stats


@pytest.mark.parametrize(
    ("module", "path"),
    [
        ("pymc.distributions.transforms", "_default_transform"),
        ("pymc.logprob.abstract", "_logprob"),
        ("pytensor.tensor.random.op", "RandomVariable._supp_shape_from_params"),
    ],
)
def test_the_name_is_still_there(module, path):
    found = import_module(module)
    for name in path.split("."):
        assert hasattr(found, name), f"{module}.{path} has moved: mend graph/internals.py"
        found = getattr(found, name)


def test_they_still_mean_the_same():
    from closedform.graph import internals

    assert internals.default_transform(pm.Gamma.dist(1, 1)).name == "log"
    node = pm.MvNormal.dist(np.zeros(3), np.eye(3)).owner
    (length,) = internals.shape_of_one_draw(node, [(3,), (3, 3)])
    assert pt.as_tensor(length).eval(mode=Mode("py", None)) == 3
    numbers = [pt.as_tensor(x, dtype=float) for x in (0.5, 1.0, 2.0)]
    formula = internals.log_density_formula(pm.Normal.dist(size=7).owner, numbers[0], numbers[1:])
    assert formula.eval(mode=Mode("py", None)) == pytest.approx(stats.norm.logpdf(0.5, 1, 2))
