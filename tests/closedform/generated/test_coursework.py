"""Models too large for brute force, as a course sets them: each is solved and passes the oracle."""

import pytest

from tests.closedform.generated.oracle import solved

MODELS = {
    "logistic regression": """
x = np.random.default_rng(0).normal(size=20)
b = pm.Normal("b", 0, 3, shape=2)
pm.Bernoulli("y", logit_p=b[0] + b[1] * x, observed=x + np.sin(9 * x) > 0)""",
    "Gaussian process with an unknown length scale": """
x = np.linspace(0, 1, 6)
process = pm.gp.Marginal(cov_func=pm.gp.cov.Matern52(1, pm.Gamma("length", 4, 10)))
process.marginal_likelihood("y", x[:, None], np.sin(5 * x), sigma=0.2)
process.conditional("f", np.array([[0.15], [0.9], [2]]))""",
    "Markov chain": """
moves = pm.Dirichlet("moves", np.ones((3, 3)))
path = np.array([0, 1, 1, 2, 0, 1, 2, 2])
pm.Categorical("y", moves[path[:-1]], observed=path[1:])""",
    "hidden Markov model": """
moves, path = pt.as_tensor([[0.9, 0.1], [0.2, 0.8]]), [pm.Categorical("z0", [0.5, 0.5])]
for i in range(1, 25):
    path.append(pm.Categorical(f"z{i}", moves[path[-1]]))
pm.Normal("y", pt.stack(path), 0.7, observed=np.sin(np.arange(25) / 3))""",
    "naive Bayes with a missing class": """
rates = pm.Beta("rates", 1, 1, shape=(2, 3))
c = pm.Categorical("c", pm.Dirichlet("w", [1, 2]), observed=np.array([0, 1, nan, 1]))
pm.Bernoulli("y", rates[c], observed=[[1, 0, 0], [0, 1, 1], [0, 1, 0], [1, 1, 1]])""",
    "two coins, unlabelled": """
z = pm.Bernoulli("z", pm.Beta("w", 1, 1), shape=5)
pm.Binomial("y", 10, pm.Beta("p", [1, 3], [3, 1])[z], observed=[5, 9, 8, 4, 7])""",
    "indicators coupled by their order": """
z = pm.Bernoulli("z", 0.3, shape=(3, 3))
pm.Normal("y", z + z.T, 0.7, observed=np.sin(np.arange(9)).reshape(3, 3))""",
    "variable selection": """
x = np.sin(np.arange(24) ** 2).reshape(8, 3)
effects = pm.Bernoulli("z", 0.5, shape=3) * pm.Normal("b", 0, 2, shape=3)
pm.Normal("y", x @ pm.Deterministic("effects", effects), 0.5, observed=2 * x[:, 0])""",
    "local level": """
start, step = pm.Normal.dist(0, 5), pm.HalfNormal("step")
level = pm.GaussianRandomWalk("level", 0, step, init_dist=start, shape=10)
pm.Normal("y", level, 0.5, observed=np.sin(np.arange(10)))""",
    "two groups with their own sds": """
m, s = pm.Normal("m", 0, 10, shape=2), pm.HalfNormal("s", 5, shape=2)
group = np.array([0, 0, 0, 1, 1, 1, 1])
pm.Normal("y", m[group], s[group], observed=[1, 2, 4, 7, 5, 9, 8])
pm.Deterministic("difference", m[1] - m[0])""",
    "two change points": """
first, time = pm.DiscreteUniform("first", 0, 9), np.arange(10)
era = (time >= first) * 1 + (time >= pm.DiscreteUniform("second", first, 9))
pm.Poisson("y", pm.Exponential("r", 1, shape=3)[era], observed=[1, 0, 1, 6, 7, 5, 1, 2, 2, 1])""",
    "change point with a shared prior and a gap": """
a, s = pm.Exponential("a", 1), pm.DiscreteUniform("s", 0, 9)
rate = pt.switch(np.arange(10) < s, pm.Exponential("early", a), pm.Exponential("late", a))
pm.Poisson("y", rate, observed=np.array([1, 0, 1, 6, nan, 5, 7, 4, 6, 8]))""",
    "transposed table": """
p = pm.Beta("p", 1, 2, shape=(2, 3))
pm.Binomial("y", 9, p.T, observed=[[1, 2], [3, 4], [8, 9]])""",
    "data replaced by longer data": """
data = pm.Data("data", [1, 2])
pm.Binomial("y", 5, pm.Beta("p", 1, 1, shape=data.shape), observed=data, shape=data.shape)
pm.set_data({"data": [1, 4, 5]})""",
}


@pytest.mark.parametrize("name", MODELS)
def test_it_is_solved(name):
    model, _, posterior = solved(MODELS[name])
    assert set(posterior.variables) == {variable.name for variable in model.free_RVs}
