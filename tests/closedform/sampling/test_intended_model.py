"""The copy of a model on which PyMC itself gives the density and draws that the user wrote."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from pytensor.compile.mode import Mode
from scipy import stats

from closedform.errors import InvalidModel
from closedform.sampling.intended import intended_model, without_index_checks
from tests.closedform.sampling.runs import built

UNCOMPILED = Mode("py", "fast_compile")


def logp(model, **point):
    return model.compile_logp(mode=UNCOMPILED, jacobian=False)(point)


def doubled(z):
    return pt.switch(z, 100, 20) * 2


@pytest.mark.parametrize(
    ("observe", "expected"),
    [
        (lambda z: pm.Normal("y", doubled(z), 50, observed=190), stats.norm.logpdf(190, 200, 50)),
        (lambda z: pm.Uniform("y", -100, pt.switch(z, 100, 20), observed=0), -np.log(200)),
        (
            lambda z: pm.Poisson("y", (pt.stack([doubled(z), 3]) * 2)[0], observed=390),
            stats.poisson.logpmf(390, 400),
        ),
        (
            lambda z: pm.ZeroInflatedPoisson("y", 0.5, doubled(z), observed=190),
            stats.poisson.logpmf(190, 200) + np.log(0.5),
        ),
        (
            lambda z: pm.Truncated("y", pm.Laplace.dist(0, 90), 0, doubled(z), observed=190),
            stats.truncexpon.logpdf(190, 200 / 90, scale=90),
        ),
        (
            lambda z: pm.CustomDist(
                "y", z, dist=lambda z, size: pm.Normal.dist(doubled(z), size=size), observed=199
            ),
            stats.norm.logpdf(1),
        ),
        (lambda z: pm.Potential("y", doubled(z) / 100), 2),
    ],
)
def test_small_constants_do_not_wrap(observe, expected):
    model = intended_model(built(lambda: observe(pm.Bernoulli("z", 0.5))))
    assert logp(model, z=1) == pytest.approx(expected + np.log(0.5))


def test_a_stack_of_precisions():
    tau, data = np.array([[[2, 1], [1, 2]], [[9, 0], [0, 1]]]), np.array([[1.0, 2], [3, 4]])
    model = built(lambda: pm.MvNormal("y", pm.Flat("mu", shape=2), tau=tau, observed=data))
    laws = [stats.multivariate_normal(cov=np.linalg.inv(each)) for each in tau]
    expected = laws[0].logpdf(data[0]) + laws[1].logpdf(data[1])
    assert logp(intended_model(model), mu=np.zeros(2)) == pytest.approx(expected)


def test_variables_that_share_a_dist_are_drawn_independently():
    with pm.Model() as model:
        parts = pm.Normal.dist([-1, 1], 1)
        pm.Deterministic("d", pm.Mixture("a", [0.5] * 2, parts) - pm.Mixture("b", [0.5] * 2, parts))
    draws = pm.draw(intended_model(model)["d"], 1000, random_seed=1, mode=UNCOMPILED)
    assert draws.var() == pytest.approx(4, abs=0.6)


def test_the_copy_keeps_names_dims_transforms_starts_and_gaps():
    with pm.Model(coords={"town": ["Ayr", "Ely"]}) as model, pytest.warns(UserWarning):
        ordered = pm.distributions.transforms.ordered
        x = pm.Normal("x", pm.Data("centre", 3), dims="town", transform=ordered, initval=[1, 5])
        pm.Deterministic("same", x, dims="town")
        pm.MvNormal("y", x, np.eye(2), observed=np.array([[1, np.nan], [2, 3]]))
    before = model.str_repr()
    copy = intended_model(model)
    assert model.str_repr() == before
    assert list(copy.named_vars) == list(model.named_vars)
    assert copy.named_vars_to_dims == model.named_vars_to_dims
    assert copy.rvs_to_initial_values[copy["x"]].tolist() == [1, 5]
    point = {"x_ordered__": np.array([1, 0.5]), "y_unobserved": np.array([2.0])}
    assert logp(copy, **point) == pytest.approx(logp(model, **point))


def test_a_clipped_index_has_density_zero_outside_the_prior_and_is_refused_inside():
    with pm.Model() as model:
        pm.Normal("y", pt.as_tensor([1.0, 2, 3])[pm.DiscreteUniform("k", 0, 3)], observed=0)
    copy = intended_model(model, clip_indices=True)
    assert logp(copy, k=7) == -np.inf
    (check,) = copy.deterministics

    def posterior(*states):
        flags = [check.eval({copy["k"]: k}, mode=UNCOMPILED) for k in states]
        return xr.Dataset({"k": ("draw", list(states)), check.name: ("draw", flags)})

    assert list(without_index_checks(posterior(0, 2))) == ["k"]
    with pytest.raises(InvalidModel, match="'y' uses an index"):
        without_index_checks(posterior(0, 3))
