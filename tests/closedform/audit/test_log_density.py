"""The audit's log density, against SciPy's distributions and algebra."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse
from scipy import special, stats

from closedform.audit import Audit, expression
from closedform.errors import InvalidModel


def log_density(model, **values):
    return Audit(model).log_density({name: np.array(x) for name, x in values.items()})


def test_priors_data_and_potentials_are_summed_and_a_leaf_may_be_left_out():
    with pm.Model() as model:
        p = pm.Beta("p", 2, 3)
        pm.Binomial("y", 10, p, observed=[7, 4])
        pm.Potential("tilt", -2 * p)
        pm.Bernoulli("next", p)
    p = np.array([0.2, 0.7])
    right = stats.beta.logpdf(p, 2, 3) + stats.binom.logpmf([[7], [4]], 10, p).sum(0) - 2 * p
    assert log_density(model, p=[*p, 1.5]) == pytest.approx([*right, -np.inf], rel=1e-12)


def test_the_parts_of_a_model_at_one_point():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 2)
        pm.Poisson("y", pt.as_tensor([1.0, 3.0])[k], observed=[2, 0])
        pm.Deterministic("twice", 2 * k)
    audit = Audit(model)
    right = {"k": -np.log(3), "y": stats.poisson.logpmf([2, 0], 3).sum()}
    assert audit.log_factors({"k": 1}) == pytest.approx(right)
    assert audit.log_factors({"k": 2})["y"] == -np.inf
    assert audit.deterministics({"k": 2}) == {"twice": 4}
    assert audit.data()["y"].tolist() == [2, 0]


def test_an_observed_parent_takes_its_data():
    with pm.Model() as model:
        pm.Normal("z", pm.Normal("x", 0, 3, observed=4.0), 1)
    right = stats.norm.logpdf(4, 0, 3) + stats.norm.logpdf(5, 4)
    assert log_density(model, z=[5.0]) == pytest.approx([right])


def test_data_are_those_held_when_the_audit_was_made():
    with pm.Model() as model:
        pm.Poisson("y", pm.Data("rate", 2.0), observed=pm.Data("counts", [1, 3]))
        audit = Audit(model)
        pm.set_data({"rate": 9.0, "counts": [0, 0]})
    assert audit.log_density({}) == pytest.approx([stats.poisson.logpmf([1, 3], 2).sum()])


@pytest.mark.parametrize(
    "link",
    [
        lambda b, x: 1 / (1 + pt.exp(-b * x)),
        lambda b, x: pt.exp(b * x) / (1 + pt.exp(b * x)),
        lambda b, x: 1.0 / (pt.exp(-(b * x)) + 1.0),
        lambda b, x: pm.math.invlogit(b * x),
    ],
)
def test_a_hand_written_link_is_stabilised(link):
    x, y = np.array([60.0, -400, 1]), np.array([0, 1, 1])
    with pm.Model() as model:
        pm.Bernoulli("y", link(pm.Flat("b"), x), observed=y)
    right = special.log_expit((2 * y - 1) * 2 * x).sum()
    assert log_density(model, b=[2.0]) == pytest.approx([right])


@pytest.mark.parametrize(
    "mean",
    [
        lambda z: pt.switch(z, 100, 20) * 2,
        lambda z: pt.stack([20, 100])[z] * 2,
        lambda z: (z > 0) * 100 + 100,
        lambda z: pt.stack([(z > 0) * 100, 100]).sum(),
        lambda z: ifelse(z > 0, z * 100, pt.as_tensor([1, 2])[2 * z]) * 2,
    ],
)
def test_small_constants_do_not_wrap(mean):
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5)
        pm.Censored("y", pm.Normal.dist(mean(z), 1), None, mean(z), observed=200.0)
    assert log_density(model, z=[1]) == pytest.approx([np.log(0.25)])


def test_a_stack_of_precisions():
    tau = np.array([[[2, 0.5], [0.5, 1]], [[9, -1], [-1, 3]]])
    y = np.array([[1, 2], [0.5, -1]])
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), tau=tau, observed=y)
    right = sum(stats.multivariate_normal.logpdf(y[i], cov=np.linalg.inv(tau[i])) for i in (0, 1))
    assert log_density(model) == pytest.approx([right])


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_gaps_in_data():
    cov = np.array([[1, 0.8], [0.8, 1]])
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), cov, observed=np.array([[1, np.nan], [2, 1]]))
        pm.Normal("x", [1, 2], 1, observed=np.array([np.nan, 3]))
    right = stats.multivariate_normal.logpdf([[1, 0.3], [2, 1]], cov=cov).sum()
    right += stats.norm.logpdf([0, 3], [1, 2]).sum()
    assert log_density(model, y_unobserved=[[0.3]], x_unobserved=[[0.0]]) == pytest.approx([right])


def test_distributions_built_from_others():
    with pm.Model() as model:
        w = pm.Dirichlet("w", [1, 1])
        pm.NormalMixture("a", w, [0, 3], 1, observed=[1.0])
        pm.ZeroInflatedPoisson("b", w[0], 2, observed=0)
        pm.Truncated("c", pm.Gamma.dist(2, 1), upper=3, observed=1.0)
        pm.CustomDist(
            "d", w[1], dist=lambda m, size: pt.exp(pm.Normal.dist(m, size=size)), observed=2.0
        )
        pm.GaussianRandomWalk("e", init_dist=pm.Normal.dist(), observed=[0.0, 1, 3])
    right = (
        np.log(stats.norm.pdf(1, [0, 3]) @ [0.3, 0.7])
        + np.log(0.7 + 0.3 * np.exp(-2))
        + np.log(stats.gamma.pdf(1, 2) / stats.gamma.cdf(3, 2))
        + stats.lognorm.logpdf(2, 1, scale=np.exp(0.7))
        + stats.norm.logpdf([0, 1, 2]).sum()
    )
    assert log_density(model, w=[[0.3, 0.7]]) == pytest.approx([right])


def test_a_covariance_with_a_prior():
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("L", n=3, eta=3, sd_dist=pm.Exponential.dist(1.5))
        pm.MvNormal("y", np.zeros(3), chol=chol, observed=[[1, 2, 0.5]])
    packed = np.array([1.0, 0.3, 0.8, -0.2, 0.1, 1.4])
    pymc = model.compile_fn(model.logp(jacobian=False), mode=pytensor.Mode("py", "fast_compile"))
    unconstrained = np.where([1, 0, 1, 0, 0, 1], np.log(np.abs(packed)), packed)
    right = float(pymc({model.value_vars[0].name: unconstrained}))
    assert log_density(model, L=[packed]) == pytest.approx([right])


def test_a_scan():
    with pm.Model() as model:
        rate = pm.Flat("rate")
        path = pytensor.scan(
            lambda last, rate: last * rate,
            outputs_info=pt.constant(np.float64(1)),
            non_sequences=rate,
            n_steps=3,
            return_updates=False,
        )
        pm.Normal("y", path, 1, observed=[2.0, 4, 9])
    assert log_density(model, rate=[2.0]) == pytest.approx([stats.norm.logpdf([0, 0, 1]).sum()])


def test_a_model_built_in_a_loop_is_rewritten_once_for_each_form():
    steps = np.linspace(3, 9, 60)
    with pm.Model() as model:
        states = [pm.Normal(f"x{i}", step, 3) for i, step in enumerate(steps)]
        pm.Normal("total", sum(states), 3, observed=0.0)
    before = expression._schedule.cache_info().misses
    got = log_density(model, **{f"x{i}": [1.0] for i in range(60)})
    right = stats.norm.logpdf(1, steps, 3).sum() + stats.norm.logpdf(0, 60, 3)
    assert got == pytest.approx([right])
    assert expression._schedule.cache_info().misses - before <= 3


def test_an_index_out_of_range_is_refused_only_where_the_prior_allows_it():
    with pm.Model() as model:
        coin = pm.DiscreteUniform("coin", 1, 3)
        pm.Binomial("y", 10, pt.as_tensor([0.2, 0.5, 0.8])[coin], observed=5)
    assert log_density(model, coin=[4]) == [-np.inf]
    with pytest.raises(InvalidModel, match="'y'.*out of bounds"):
        log_density(model, coin=[3])


def test_a_column_of_data_for_a_vector_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * np.arange(5.0), 1, observed=np.ones((5, 1)))
    with pytest.raises(InvalidModel, match=r"'y'.*\(5, 5\) does not fit.*\(5, 1\)"):
        log_density(model, b=[1.0])


@pytest.mark.parametrize("new", [[10.0], [10.0, 11]])
def test_predictors_of_another_length_than_the_data_are_refused(new):
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 2, 3])
        pm.Normal("y", pm.Normal("b") * x, 1, observed=[2.0, 4, 6], shape=x.shape)
        pm.set_data({"x": new})
    with pytest.raises(InvalidModel, match="'y'"):
        log_density(model, b=[1.0])


def test_a_variable_without_a_density_is_refused():
    with pm.Model() as model:
        pm.CustomDist("y", random=lambda rng, size: rng.normal(size=size), observed=1.0)
    with pytest.raises(InvalidModel, match="no density for 'y'"):
        log_density(model)
