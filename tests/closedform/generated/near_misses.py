"""Models that look conjugate and are not, or are so in a way that is easy to misread."""

# One model to an entry reads better than lines folded to the usual width.
# ruff: noqa: E501

from tests.closedform.generated.writer import models, positive, real

UNIT = [
    "x**2", "x * x", "pt.sqrt(x)", "x / 2", "0.9 * x + 0.05", "x * (1 - x)", "1 - x / 2",
    "(1 - x) ** 2", "x / (1 + x)", "pt.minimum(x, 0.6)", "pt.clip(x, 0.2, 0.7)",
    "pm.math.sigmoid(x)", "x * np.array([1, 0.5])", "pt.stack([x, 0.5])", "pt.stack([x, 1 - x])",
    "x ** np.array([1, 2])", "pt.abs(-x)", "pt.exp(pt.log(x))", "1 - x + x / 3",
    "pm.math.sigmoid(pm.math.logit(x) + 1)", "pt.stack([x, x]).prod()", "pt.stack([x, x]).mean()",
    "pt.switch(x > 0.5, x, 0.5)", "pt.switch(np.array([True, False]), x, 1 - x)",
]  # fmt: skip
POSITIVE = [
    "x + 1", "x**2", "x * x", "1 / x", "pt.sqrt(x)", "x + x", "x + np.array([0, 1])",
    "x ** np.array([1, 2])", "pt.maximum(x, 1)", "pt.log1p(x)", "x * np.array([[1], [2]])[:, 0]",
    "(x + 1) - 1", "2 * (x + 0.5)", "x / (x + 1)", "pt.sqrt(x**2)", "(-x) ** 2", "(x * 2) ** -1",
    "pt.stack([x, 2 * x]).sum()", "pt.stack([x, 2 * x]).cumsum()", "pt.stack([x, 1])",
    "pt.minimum(x, 9).astype(int) + 1", "pt.ceil(pt.minimum(x, 9))", "pt.minimum(x, 9) // 2 + 1", "x**0", "pt.stack([x, x]).prod()",
    "pt.sign(-x) * -x", "pt.abs(x - 1) + 0.1", "x * (x > 1) + 0.5",
]  # fmt: skip
REAL = [
    "x**2", "x * x", "pt.abs(x)", "pt.tanh(x)", "pt.maximum(x, 0)", "x.astype(int)", "pt.round(x)",
    "x - x", "pt.sign(x)", "pt.sqrt(x**2)", "(x**2) ** 0.5", "x * (x > 0)", "x**1", "x**3 / 9",
    "pt.stack([x, -x]).max()", "pt.stack([x, 1]).prod()", "pt.stack([x, 2 * x]).std()",
    "pt.sort(pt.stack([x, 0.5]))", "pt.stack([x, 1])[::-1]", "pt.dot(x * np.ones(2), x * np.ones(2))",
    "x * np.array([1, 2]) / 3", "x * (np.array([1, 5]) // 2)", "pt.inc_subtensor(pt.zeros(2)[[0, 0]], x)",
    "pt.set_subtensor(pt.zeros(2)[[0, 0]], x)", "x * 0 + 1",
]  # fmt: skip


@models
def distorted(w):
    """A conjugate pair whose parameter passes through some function on its way."""
    a, b = w.many(positive, 2)
    counts, waits, values = w.integers(0, 5, 2), w.many(positive, 2), w.many(real, 2)
    prior, distortions, likelihoods = w.pick(
        (
            w.pick(f'Beta("x", {a}, {b})', 'Uniform("x", 0, 1)', 'Uniform("x", 0, 0.8)'),
            UNIT,
            [("Binomial", "5, {}", counts), ("Bernoulli", "logit_p={}", [0, 1])]
            + [("Geometric", "{}", [1, 3]), ("Poisson", "{}", counts)],
        ),
        (
            w.pick(f'Gamma("x", {a + 2}, {b})', f'InverseGamma("x", {a + 4}, {b})'),
            POSITIVE,
            [("Poisson", "{}", counts), ("Exponential", "{}", waits), ("Gamma", "{}, 2", waits)]
            + [("Normal", "1, sigma={}", values), ("Normal", "1, tau={}", values)]
            + [("Exponential", "scale={}", waits), ("Gamma", "mu={}, sigma=1", waits)],
        ),
        (
            f'Normal("x", {w.draw(real)}, {b})',
            REAL,
            [("Normal", "{}, 1.5", values), ("LogNormal", "{}, 1", waits)]
            + [("TruncatedNormal", "{}, 1, lower=0", waits)],
        ),
    )
    family, parameters, data = w.draw(likelihoods)
    w.add(f"x = pm.{prior}", f"used = {w.draw(distortions)}")
    w.observe(family, parameters.format("used"), data)


BETA = 'p = pm.Beta("p", 2, 3)\n'
BETAS = 'p = pm.Beta("p", [2, 4], [3, 1.5])\n'
GAMMA = 'r = pm.Gamma("r", 3, 2)\n'
NORMAL = 'm = pm.Normal("m", 1, 2)\n'
NORMALS = 'm = pm.Normal("m", [0, 1], [2, 1])\n'
DIRICHLET = 'w = pm.Dirichlet("w", np.array([2, 3, 1.5]))\n'
COIN = 'k = pm.Bernoulli("k", 0.3)\n'
DIE = 'k = pm.DiscreteUniform("k", -2, 3); states["k"] = range(-2, 4)\n'
HEADS = '\npm.Binomial("y", 10, p, observed=7)'
ORDERED = "transform=pm.distributions.transforms.ordered"

TRAPS = {
    # The posterior is changed from outside the graph.
    "potential": BETA + 'pm.Potential("extra", 3 * pt.log(p))' + HEADS,
    "constant potential": BETA + 'pm.Potential("extra", pt.constant(-2.0))' + HEADS,
    "potential as a constraint": BETA + 'pm.Potential("c", pt.switch(p > 0.5, 0, -np.inf))' + HEADS,
    "potential on a vector": NORMALS + 'pm.Potential("c", -((m - 1) ** 2))',
    "potential on a die": DIE + 'pm.Potential("c", -pt.abs(k) * np.ones(2))',
    "total_size": BETA + 'pm.Bernoulli("y", p, observed=[1, 1, 0], total_size=30)',
    "ordered": f'm = pm.Normal("m", 0, 2, shape=2, {ORDERED})\npm.Normal("y", m, 1, observed=[1, 0])',
    "log transform": 'm = pm.Normal("m", 1, 2, transform=pm.distributions.transforms.log)',
    "default_transform": 'm = pm.Normal("m", 1, 2, default_transform=pm.distributions.transforms.log)',
    "interval transform": 'p = pm.Uniform("p", 0, 1, default_transform='
    "pm.distributions.transforms.Interval(0.2, 0.6))" + HEADS,
    "logodds on a Gamma": 'r = pm.Gamma("r", 3, 2, default_transform=pm.distributions.transforms.logodds)',
    # Truncation and censoring.
    "truncated prior": 'p = pm.Truncated("p", pm.Beta.dist(2, 3), upper=0.6)' + HEADS,
    "narrower uniform": 'p = pm.Uniform("p", 0.2, 0.6)' + HEADS,
    "truncated counts": GAMMA + 'pm.Truncated("y", pm.Poisson.dist(r), lower=1, observed=[1, 3])',
    "censored waits": GAMMA + 'pm.Censored("y", pm.Exponential.dist(r), None, 2, observed=[1, 2, 2])',
    "censored normal": NORMAL + 'pm.Censored("y", pm.Normal.dist(m, 1), 0, None, observed=[0, 1.5])',
    "zero inflation": GAMMA + 'pm.ZeroInflatedPoisson("y", 0.7, r, observed=[0, 0, 3])',
    "hurdle": GAMMA + 'pm.HurdlePoisson("y", 0.7, r, observed=[0, 1, 3])',
    "half normal data": GAMMA + 'pm.HalfNormal("y", tau=r, observed=[1, 0.3])',
    "truncated discrete prior": 'k = pm.Truncated("k", pm.Poisson.dist(3), lower=1, upper=6)\n'
    'states["k"] = range(1, 7)\npm.Binomial("y", k, 0.5, observed=2)',
    # A parameter is used twice.
    "shape and rate": GAMMA + 'pm.Gamma("y", r, r, observed=[1, 2])',
    "mean and precision": GAMMA + 'pm.Normal("y", r, tau=r, observed=[1, 2])',
    "mean and sd": NORMAL + 'pm.Normal("y", m, pt.exp(m / 4), observed=[1, 2])',
    "one conjugate use of two": BETA + 'pm.Poisson("n", 3 * p, observed=2)' + HEADS,
    "rate of a rate": GAMMA + 's = pm.Gamma("s", 2, r)\npm.Poisson("y", s, observed=[1, 4])',
    "rate twice over": GAMMA + 's = pm.Gamma("s", 2, r)\npm.Poisson("y", s * r, observed=[1, 4])',
    "product of rates": GAMMA + 'pm.Poisson("y", r * pm.Gamma("s", 2, 1), observed=[1, 4])',
    "sum of rates": GAMMA + 'pm.Poisson("y", r + pm.Gamma("s", 2, 1), observed=[1, 4])',
    "product of elements": BETAS + 'pm.Binomial("y", 10, p[0] * p[1], observed=7)',
    "sum of elements": 'r = pm.Gamma("r", [2, 3], 1)\npm.Poisson("y", r.sum(), observed=4)',
    "product of normals": NORMALS + 'pm.Normal("y", m[0] * m[1], 2, observed=1)',
    "unobserved child": BETA + 'pm.Binomial("next", 3, p); states["next"] = range(4)' + HEADS,
    "latent coin": BETA + 'pm.Normal("y", pm.Bernoulli("z", p, shape=2), 0.7, observed=[1, 0.8])',
    "semi-conjugate": GAMMA + NORMAL + 'pm.Normal("y", m, tau=r, observed=[1, 2, 4])',
    "two noise levels": GAMMA + 'm = pm.Normal("m", 0, tau=r)\npm.Normal("y", m, tau=r, observed=1)\n'
    'pm.Normal("u", m, 1, observed=2)',
    "partly scaled": GAMMA + 'm = pm.Normal("m", 0, tau=r)\n'
    'pm.Normal("y", m, tau=pt.stack([r, 1]), observed=[1, 3])',
    "variance plus one": 'v = pm.InverseGamma("v", 5, 3)\npm.Normal("y", 0, pt.sqrt(v + 1), observed=[1, 3])',
    "pareto with a lower bound": 't = pm.Pareto("t", 4, 2)\npm.Uniform("y", 1, t, observed=[1.5, 3])',
    "pareto on both sides": 't = pm.Pareto("t", 4, 2)\npm.Uniform("y", -t, t, observed=[-3.5, 3])',
    "pareto scaled": 't = pm.Pareto("t", 4, 2)\npm.Uniform("y", 0, t * [2, 0.5], observed=[1.5, 3])',
    # Broadcasting and indexing.
    "column against row": BETAS + 'pm.Binomial("y", 9, p[:, None], observed=[[1, 2], [7, 8]])',
    "row against column": BETAS + 'pm.Binomial("y", 9, p, observed=[[1, 2], [7, 8]])',
    "reversed": BETAS + 'pm.Binomial("y", 9, p[::-1], observed=[1, 8])',
    "negative index": BETAS + 'pm.Binomial("y", 9, p[[-1, -1, 0]], observed=[1, 2, 8])',
    "boolean mask": BETAS + 'pm.Binomial("y", 9, p[np.array([False, True])], observed=[1])',
    "repeat": BETAS + 'pm.Binomial("y", 9, pt.repeat(p, 2), observed=[1, 2, 7, 8])',
    "tile": BETAS + 'pm.Binomial("y", 9, pt.tile(p, 2), observed=[1, 2, 7, 8])',
    "one-hot": BETAS + 'pm.Binomial("y", 9, np.eye(2)[[0, 1, 1]] @ p, observed=[1, 2, 7])',
    "average": BETAS + 'pm.Binomial("y", 9, np.array([[0.5, 0.5], [0, 1]]) @ p, observed=[1, 7])',
    "length one": 'p = pm.Beta("p", 2, 3, shape=1)\npm.Binomial("y", 9, p, observed=[1, 2, 7])',
    "data as a column": NORMAL + 'pm.Normal("y", m * np.ones(2), 1, observed=[[1, 2], [2, 4], [0, 1]])',
    "zero exposure": GAMMA + 'pm.Poisson("y", r * np.array([0, 2]), observed=[0, 3])',
    "zero trials": BETA + 'pm.Binomial("y", [0, 4], p, observed=[0, 3])',
    "no data": BETA + 'pm.Bernoulli("y", p, observed=np.array([], dtype=int))',
    "boolean data": BETA + 'pm.Bernoulli("y", p, observed=np.array([True, True, False]))',
    "small integers": BETA + 'pm.Binomial("y", np.int8(120), p, observed=np.int8([100, 110]))',
    "shares reversed": DIRICHLET + 'pm.Categorical("y", w[::-1], observed=[0, 0, 1])',
    "one share": DIRICHLET + 'pm.Binomial("y", 9, w[0], observed=7)',
    "two shares": DIRICHLET + 'pm.Binomial("y", 9, w[0] + w[1], observed=2)',
    "shares as rates": DIRICHLET + 'pm.Poisson("y", 5 * w, observed=[1, 0, 4])',
    "shares merged": DIRICHLET + 'pm.Categorical("y", pt.stack([w[0], w[1] + w[2]]), observed=[1, 1, 0])',
    "shares renormalised": DIRICHLET + 'pm.Categorical("y", w[:2] / w[:2].sum(), observed=[0, 0, 1])',
    "shares as logits": DIRICHLET + 'pm.Categorical("y", logit_p=w, observed=[0, 0, 1])',
    "shares repeated": DIRICHLET + 'pm.Categorical("y", w[[0, 0, 1, 2]] * [0.5, 0.5, 1, 1], observed=[1, 3])',
    "coin as categorical": BETA + 'pm.Categorical("y", pt.stack([1 - p, p]), observed=[1, 1, 0])',
    "linkage": BETA + 'pm.Multinomial("y", 20, pt.stack([2 + p, 1 - p, 1 - p, p]) / 4, observed=[14, 0, 1, 5])',
    "hardy-weinberg": BETA + 'pm.Multinomial("y", 9, pt.stack([p**2, 2 * p * (1 - p), (1 - p) ** 2]), observed=[5, 3, 1])',
    # Observed variables as parents.
    "observed count of trials": BETA + GAMMA + 'n = pm.Poisson("n", r, observed=[4, 6])\n'
    'pm.Binomial("y", n, p, observed=[1, 5])',
    "observed predictor": NORMAL + 'x = pm.Normal("x", m, 1, observed=[1, 3])\n'
    'pm.Normal("y", m * x, 1, observed=[2, 2])',
    "observed prior parameter": 'a = pm.Gamma("a", 2, 1, observed=3.5)\np = pm.Beta("p", a, 2)' + HEADS,
    "observed in a deterministic": NORMAL + 'x = pm.Normal("x", m, 1, observed=[1, 3])\n'
    'pm.Deterministic("residual", x - m)',
    "missing counts": BETA + 'pm.Binomial("y", 2, p, observed=np.array([1, nan, 2]))\n'
    'states["y_unobserved"] = range(3)',
    "missing predictor": 'x = pm.Normal("x", 0, 1, observed=np.array([1, nan]))\n' + NORMAL
    + 'pm.Normal("y", m * x, 1, observed=[2, 2])',
    "missing in a vector": NORMAL + 'pm.MvNormal("y", m * np.ones(2), np.array([[1, 0.8], [0.8, 2]]), '
    "observed=np.array([[1, nan], [2, 0.5]]))",
    # Discrete arithmetic.
    "integer division": DIE + 'pm.Normal("y", k // 2 + k % 2 + k / 2, 1, observed=0.4)',
    "cast towards zero": DIE + 'pm.Normal("y", (k / 2).astype(int), 0.5, observed=-0.6)',
    "halves rounded": DIE + 'pm.Normal("y", pt.round(k / 2), 0.5, observed=0.6)',
    "negative die as index": DIE + 'pm.Poisson("y", pt.as_tensor([1.0, 2, 3, 4])[k], observed=3)',
    "sum of booleans": DIE + 'pm.Normal("y", (k > 0) + (k > 1), 0.5, observed=1.8)',
    "not of an integer": COIN + 'pm.Normal("y", ~k, 0.5, observed=-1.2)',
    "not of a boolean": COIN + 'pm.Normal("y", ~(k > 0), 0.5, observed=0.8)',
    "invalid for some states": DIE + 'pm.Poisson("y", k, observed=0)',
    "probability above one": DIE + 'pm.Bernoulli("y", k / 2, observed=1)',
    "negative sd": DIE + 'pm.Normal("y", 0, k, observed=1)',
    "negative precision": DIE + 'pm.Normal("y", 0, tau=k, observed=1)',
    "invalid unobserved child": DIE + 'pm.Bernoulli("c", k / 2)',
    "unknown trials": BETA + 'n = pm.DiscreteUniform("n", 1, 9); states["n"] = range(1, 10)\n'
    'pm.Binomial("y", n, p, observed=[3, 5])',
    "german tanks": 'n = pm.DiscreteUniform("n", 1, 60); states["n"] = range(1, 61)\n'
    'pm.DiscreteUniform("y", 1, n, observed=[12, 30])',
    "unbounded count": 'n = pm.Poisson("n", 4); states["n"] = range(80)\npm.Binomial("y", n, 0.1, observed=12)',
    "capture and recapture": 'n = pm.DiscreteUniform("n", 10, 50); states["n"] = range(10, 51)\n'
    'pm.HyperGeometric("y", N=n, k=10, n=8, observed=3)',
    "spike and slab": COIN + NORMAL + 'pm.Normal("y", pm.Deterministic("b", k * m), 1, observed=[1, 2])',
    "coin picks the power": COIN + GAMMA + 'pm.Poisson("y", r ** (k + 1), observed=[1, 4])',
    "coin adds an offset": COIN + GAMMA + 'pm.Poisson("y", r + k, observed=[1, 4])',
    "coin flips the side": COIN + BETA + 'pm.Binomial("y", 9, pt.switch(k, p, 1 - p), observed=7)',
    "coin zeroes the rate": COIN + GAMMA + 'pm.Poisson("y", r * k, observed=[0, 0])',
    "coin picks the bound": COIN + 'p = pm.Uniform("p", 0, pt.switch(k, 1, 0.5))' + HEADS,
    "coin picks the family": COIN + 'p = pm.Mixture("p", [0.4, 0.6], [pm.Beta.dist(2, 5), '
    "pm.Uniform.dist(0, 1)])" + HEADS,
    "mixture weight": BETA + 'pm.NormalMixture("y", pt.stack([p, 1 - p]), [0, 3], 1, observed=[0.1, 2, 3])',
    "mixture of vectors": NORMAL + 'pm.Mixture("y", [0.3, 0.7], [pm.MvNormal.dist(m * np.ones(2), np.eye(2)), '
    "pm.MvNormal.dist(np.zeros(2), np.eye(2))], observed=[[1, 2], [0, -1]])",
    # Supports that depend on a parent, and other priors.
    "nested uniforms": 'a = pm.Uniform("a", 0, 1)\np = pm.Uniform("p", 0, a)' + HEADS,
    "zero sum": 'm = pm.ZeroSumNormal("m", shape=3)\npm.Normal("y", m, 1, observed=[1, 2, 4])',
    "autoregression": NORMAL + 'pm.AR("y", m[None], init_dist=pm.Normal.dist(), observed=np.array([1, 0.6, 0.5]))',
    "observed walk": NORMAL + 'pm.GaussianRandomWalk("y", m, 1, init_dist=pm.Normal.dist(0, 3), '
    "observed=np.array([1, 2.5, 3]))",
    "custom density": BETA + 'pm.CustomDist("y", p, logp=lambda y, p: y * pt.log(p) * 2, observed=3.0)',
    "deterministics of a coin": BETA + 'pm.Deterministic("tails", 1 - p); pm.Deterministic("fair", p > 0.5)\n'
    'pm.Deterministic("percent", 100 * p); pm.Deterministic("less", p - 1)' + HEADS,
    "deterministics of a rate": 'r = pm.Gamma("r", 6, 2)\npm.Deterministic("wait", 1 / r)\n'
    'pm.Deterministic("hourly", 60 * r); pm.Deterministic("loss", -r); pm.Deterministic("sd", r**-0.5)',
    "deterministics of vectors": BETAS + 'pm.Deterministic("gap", p[0] - p[1]); pm.Deterministic("sum", p.sum())\n'
    'pm.Deterministic("both", pt.stack([p[1], 1 - p[0], 0.5]))',
    "deterministic across parts": NORMAL + COIN + 'pm.Deterministic("sum", m + 3 * k)\n'
    'pm.Normal("y", m, 1, observed=2); pm.Bernoulli("u", 0.2 + 0.6 * k, observed=1)',
}  # fmt: skip
