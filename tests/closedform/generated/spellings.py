"""Hypothesis strategies for the source of models of every kind that is solved exactly."""

import numpy as np

from tests.closedform.generated.writer import models, positive, probability, real


@models
def pairs(w):
    size, grouped = w.integers(1, 5), w.pick(False, True)
    shape = ", shape=2" if grouped else ""
    use = f"x[{w.constant(w.integers(0, 1, size))}]" if grouped else "x"
    family = w.pick("beta", "gamma", "dirichlet")
    if family == "dirichlet":
        w.add(f'x = pm.Dirichlet("x", {w.constant(w.many(positive, 3))})')
    else:
        getattr(w, family)("x", shape)
    w.add(f"used = {use}" if family != "dirichlet" else "used = x")
    for _ in range(w.integers(0, 2)):
        if family == "beta":
            w.successes("used", size)
        elif family == "gamma":
            w.events("used", size)
        elif w.pick(False, True):
            w.observe("Categorical", w.same("x"), w.integers(0, 2, size))
        else:
            counts = [w.integers(0, 6, 3) for _ in range(size)]
            w.observe("Multinomial", f"{[sum(row) for row in counts]}, {w.same('x')}", counts)


@models
def networks(w):
    sizes = {}
    for i in range(w.integers(2, 5)):
        name = f"v{i}"
        a, b = (w.pick(*sizes), w.pick(*sizes)) if sizes else ("pt.constant(0)",) * 2
        rows, columns = sizes.get(a, 1), sizes.get(b, 1)
        low, high = w.many(probability, 2)
        table = f"pt.as_tensor({w.constant([w.many(probability, columns) for _ in range(rows)])})"
        test = w.pick(
            f"pt.eq({a}, {b})", f"({a} > {b})", f"(({a} + {b}) % 2)", f"pt.xor({a} > 0, {b} > 0)"
        )
        chance = w.pick(
            f"{table}[{a}, {b}]",
            f"{table}[{a}][{b}]",
            f"pm.math.switch({test}, {low}, {high})",
            f"{low} * {test} + {high} * (1 - {test})",
            f"pm.math.sigmoid({a} - 0.5 * {b})",
            f"1 - {low} ** ({a} + 1)",
        )
        rows_of_three = f"pt.as_tensor({[w.simplex(3) for _ in range(rows)]})"
        family, parameters, size = w.pick(
            ("Bernoulli", chance, 2),
            ("Binomial", f"2, {chance}", 3),
            ("Binomial", f"{a} + 1, {low}", rows + 1),
            ("Categorical", f"{rows_of_three}[{a}]", 3),
            ("DiscreteUniform", f"0, {a} + 1", rows + 1),
        )
        seen = f", observed={w.integers(0, 1)}" if i and w.pick(False, False, True) else ""
        w.add(f'{name} = pm.{family}("{name}", {parameters}{seen})')
        w.add(f'states["{name}"] = range({size})')
        sizes[name] = size
    a, b = w.pick(*sizes), w.pick(*sizes)
    w.add(f'pm.Deterministic("total", v0 + {a} * {w.pick(1, 0.5, -2)} + {b})')
    if w.pick(False, True):
        w.add(f'flags = pm.Bernoulli("flags", {w.many(probability, 3)})')
        w.observe("Poisson", f"1 + flags.sum() + {a}", w.integers(0, 5))
    w.observe("Normal", f"{a} - {b}, 1.5", w.many(real, 2))


@models
def gaussians(w):
    size = w.integers(2, 4)
    covariance = f"np.array({w.covariance(size)})"
    w.add(
        w.pick(
            f'a = pm.Normal("a", {w.draw(real)}, {w.precision(w.draw(positive) * 1.0)})',
            'a = pm.Flat("a")',
        )
    )
    mean = f"{w.pick('a', '-a / 2', '0 * a')} + np.array({w.many(real, size)})"
    w.add(
        w.pick(
            f'b = pm.Normal("b", {mean}, {w.many(positive, size)})',
            f'b = pm.MvNormal("b", {mean}, cov={covariance})',
            f'b = pm.MvNormal("b", {mean}, tau={covariance})',
            f'b = pm.MvNormal("b", {mean}, chol=np.linalg.cholesky({covariance}))',
            f'b = pm.GaussianRandomWalk("b", 0.3, 2, init_dist=pm.Normal.dist(1), shape={size})',
            f'b = pm.gp.Latent(cov_func=pm.gp.cov.Matern32(1, 1.5)).prior("b", np.arange({size}.)[:, None])',  # noqa: E501
        )
    )
    w.observe("Normal", "a, 2", w.draw(real))
    for _ in range(w.integers(1, 2)):
        use = w.pick(
            w.product(w.matrix(size, size), "b"),
            w.same("b"),
            "b[::-1]",
            "b.cumsum()",
            "(b - b.mean())",
            f"b[np.array({w.integers(0, size - 1, size)})]",
            "pt.concatenate([b[1:] - b[:-1], a[None]])",
            "pt.set_subtensor(b[0], a)",
            f"pt.where(np.arange({size}) < 1, a, b)",
        )
        use, values = f"{use} + {w.scaled('a', w.draw(positive))} - 1", w.many(real, size)
        kind = w.pick("Normal", "MvNormal", "gaps")
        if kind == "gaps":
            values = f"np.array({[*values[:-1], np.nan]})"
            w.add(f'pm.Normal("{w.name("y")}", {use}, 0.8, observed={values})')
        elif kind == "MvNormal":
            w.observe(kind, f"{use}, cov={covariance}", w.pick(values, [values, values[::-1]]))
        else:
            w.observe(kind, f"{use}, {w.many(positive, size)}", values)
    w.add('pm.Deterministic("contrast", 2 * b[0] - b[-1] + a)')


def _scale(w):
    """Add an unknown scale; the result spells a spread of `factor` times that variance."""
    if w.pick(False, True):
        w.gamma("t", least=2)
        return lambda factor: w.precision(f"t / {factor}" if factor != 1 else w.same("t"))
    w.add(f'v = pm.InverseGamma("v", {w.draw(positive) + 3}, {w.draw(positive)})')
    return lambda factor: w.variance(w.scaled("v", factor))


@models
def small_scales(w):
    size = w.integers(2, 5)
    if w.pick(False, False, False, True):
        w.add(f'top = pm.Pareto("top", {w.draw(positive) + 3}, {w.draw(positive)})')
        w.observe("Uniform", f"0, {w.same('top')}", w.many(positive, size))
        return
    spread = _scale(w)
    mean = str(w.draw(real))
    if w.pick(False, True):
        w.add(f'mu = pm.Normal("mu", {mean}, {spread(w.draw(positive))})')
        mean = w.pick("mu", f"mu * np.array({w.many(real, size)}) + 1")
    for _ in range(w.integers(1, 2)):
        w.observe("Normal", f"{mean}, {spread(w.pick(1, 1, 2.5))}", w.many(real, size))


@models
def large_scales(w):
    size = w.integers(3, 6)
    if w.pick(False, True):
        spread = _scale(w)
        w.add(f'slopes = pm.Normal("slopes", {w.many(real, 2)}, {spread(4)})')
        w.add(f'offset = pm.Normal("offset", 1, {spread(9)})')
        mean = f"offset + {w.product(w.matrix(size, 2), 'slopes')}"
        w.observe("Normal", f"{mean}, {spread(1)}", w.many(real, size))
        return
    w.add(f'T = pm.Wishart("T", nu={w.integers(4, 7)}, V=np.array({w.covariance(2)}))')
    mean = f"np.array({w.many(real, 2)})"
    if w.pick(False, True):
        w.add(f'mu = pm.MvNormal("mu", {mean}, tau={w.scaled("T", w.draw(positive))})')
        mean = "mu"
    spread = w.pick("tau=T", "cov=pt.linalg.inv(T)")
    w.observe("MvNormal", f"{mean}, {spread}", w.matrix(size, 2))


@models
def switches(w):
    size = w.integers(3, 5)
    kind = w.pick("change point", "choice of prior", "mixed prior", "labels")
    if kind == "change point":
        w.add(f's = pm.DiscreteUniform("s", 0, {size})', f'states["s"] = range({size + 1})')
        w.add(f"time = np.arange({size})")
        w.gamma("early")
        w.gamma("late")
        rate = w.pick(
            "pm.math.switch(time < s, early, late)",
            "pt.where(s <= time, late, early)",
            "early * (time < s) + late * (time >= s)",
            "pt.stack([early, late])[(time >= s).astype(int)]",
        )
        w.add(f"rate = {rate}")
        w.events("rate", size)
    elif kind == "choice of prior":
        a, b = w.many(positive, 2), w.many(positive, 2)
        w.add(f'k = pm.Bernoulli("k", {w.draw(probability)})')
        w.add(f'p = pm.Beta("p", pt.as_tensor({a})[k], pt.switch(k, {b[0]}, {b[1]}))')
        w.successes(w.pick("p", "pt.switch(k, p, 0.5)"), size)
    elif kind == "mixed prior":
        a, b = w.many(positive, 2), w.many(positive, 2)
        parts = w.pick(
            f"pm.Beta.dist({a}, {b})", f"[pm.Beta.dist{a[0], b[0]}, pm.Beta.dist{a[1], b[1]}]"
        )
        w.add(f'p = pm.Mixture("p", {w.simplex(2)}, {parts})')
        w.successes("p", size)
    else:
        weights, values = w.simplex(2), w.many(real, size)
        w.add(f'mu = pm.Normal("mu", {w.many(real, 2)}, {w.many(positive, 2)})')
        if w.pick(False, True):
            w.add(f'z = pm.Categorical("z", {weights}, shape={size})')
            w.observe("Normal", "mu[z], 1.5", values)
        else:
            parts = w.pick(
                "pm.Normal.dist(mu, 1.5)", "[pm.Normal.dist(m, 1.5) for m in (mu[0], mu[1])]"
            )
            w.observe("Mixture", f"{weights}, {parts}", values)


@models
def leftovers(w):
    size = w.integers(4, 6)
    a, b = w.many(positive, 2)
    scale = w.pick(
        f'pm.LogNormal("s", {w.draw(real) / 3}, {a / 4})',
        f'pm.HalfNormal("s", {a})',
        f'pm.HalfCauchy("s", {a})',
        f'pm.Uniform("s", 0.1, {a + 1})',
        f'pm.TruncatedNormal("s", {a}, {b}, lower=0.2)',
        f'pm.Truncated("s", pm.Gamma.dist({a}, {b}), lower=0.5, upper=4)',
        f'pm.Weibull("s", {a + 1}, {b})',
    )
    place = w.pick(
        f'pm.Normal("m", {w.draw(real)}, {b})',
        f'pm.StudentT("m", nu=5, mu=0, sigma={b})',
        f'pm.Logistic("m", 1, {b})',
        'pm.Uniform("m", -4, 5)',
    )
    x = w.constant(np.linspace(-1, 1, size).tolist())
    values = (np.array(w.many(real, size)) + np.linspace(0, 0.7, size) ** 2).round(3).tolist()
    family, parameters, values = w.pick(
        ("Poisson", "s", w.integers(0, 6, size)),
        ("Poisson", f"s * pt.exp(m * {x} / 4)", w.integers(0, 6, size)),
        ("Binomial", f"5, pm.math.invlogit(m + s * {x})", [2, 3, *w.integers(0, 5, size - 2)]),
        ("Bernoulli", f"logit_p=m * {x}", w.integers(0, 1, size)),
        ("Normal", f"m * {x} + 1, s", values),
        ("Normal", "0, s", values),
        ("StudentT", "nu=4, mu=m, sigma=s", values),
        ("Cauchy", "m, 0.5", values),
        ("Gamma", "s, 2", w.many(positive, size)),
    )
    words = "".join(c if c.isalpha() else " " for c in parameters).split()
    w.add(*(f"{name} = {prior}" for name, prior in (("s", scale), ("m", place)) if name in words))
    w.observe(family, parameters, values)


@models
def hierarchies(w):
    """A hierarchical model, and the same with its groups integrated out by the textbook."""
    size = w.integers(3, 6)
    counts, values, errors = w.integers(0, 9, size), w.many(real, size), w.many(positive, size)
    shapes = f'a = pm.Gamma("a", 3, {w.draw(positive)})\nb = pm.LogNormal("b", 0.5, 0.7)\n'
    spread = w.pick(
        'pm.HalfNormal("tau", 3)', 'pm.HalfCauchy("tau", 2)', 'pm.Exponential("tau", 1)'
    )
    schools = f'mu = pm.Normal("mu", 0, 5)\ntau = {spread}\nerrors = np.array({errors})\n'
    pooled = f'pm.Normal("y", mu, pt.sqrt(tau**2 + errors**2), observed={values})'
    effects = f'\npm.Normal("y", theta, errors, observed={values})'
    top, full, summed = w.pick(
        (
            shapes,
            f'pm.Binomial("y", 10, pm.Beta("p", a, b, shape={size}), observed={counts})',
            f'pm.BetaBinomial("y", n=10, alpha=a, beta=b, observed={counts})',
        ),
        (
            shapes,
            f'pm.Poisson("y", 2 * pm.Gamma("r", a, b, shape={size}), observed={counts})',
            f'pm.NegativeBinomial("y", mu=2 * a / b, alpha=a, observed={counts})',
        ),
        (schools, f'theta = pm.Normal("theta", mu, tau, shape={size}){effects}', pooled),
        (schools, f'theta = mu + tau * pm.Normal("z", shape={size}){effects}', pooled),
    )
    return top + full, top + summed
