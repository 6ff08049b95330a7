"""The pieces of a generated model's source, each idea written in many ways."""

import numpy as np
from hypothesis import strategies as st

positive = (0.7, 1, 1.5, 2, 3, 4.25, 7)
real = (-3, -1.5, -0.4, 0, 0.3, 1, 2, 4.5)
probability = (0.05, 0.2, 0.3, 0.5, 0.65, 0.9)


class Writer:
    """Draws the pieces of a model's source."""

    def __init__(self, random):
        self.random = random
        self.lines = []
        self.count = 0

    def __str__(self):
        return "\n".join(self.lines)

    def add(self, *lines):
        self.lines += lines

    def draw(self, options):
        return self.random.choice(options)

    def pick(self, *options):
        return self.draw(options)

    def many(self, options, size):
        return [self.draw(options) for _ in range(size)]

    def integers(self, low, high, size=None):
        options = range(low, high + 1)
        return self.draw(options) if size is None else self.many(options, size)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def constant(self, values):
        """Numbers as an array, a tensor or pm.Data."""
        data = f'pm.Data("{self.name("data")}", np.array({values}))'
        return self.pick(f"np.array({values})", f"pt.as_tensor(np.array({values}))", data)

    def observed(self, values):
        data = f'pm.Data("{self.name("data")}", np.array({values}))'
        return "observed=" + self.pick(f"{values}", f"np.array({values})", data)

    def observe(self, family, parameters, values):
        self.add(f'pm.{family}("{self.name("y")}", {parameters}, {self.observed(values)})')

    def same(self, x):
        """Another way to write `x` itself."""
        named = f'pm.Deterministic("{self.name("same")}", {x})'
        return self.pick(x, x, named, f"({x} * 1)", f"(2 * {x} / 2)", f"({x} + 0)")

    def scaled(self, x, factor):
        return self.pick(f"{x} * {factor}", f"{factor} * {x}", f"{x} / (1 / {factor})")

    def precision(self, t):
        """Keyword arguments that give a Normal the precision `t`."""
        roots = [f"({t}) ** -0.5", f"1 / pt.sqrt({t})", f"pm.math.sqrt(1 / ({t}))"]
        return self.pick(f"tau={t}", *(f"sigma={root}" for root in roots))

    def variance(self, v):
        return self.pick(f"sigma=pt.sqrt({v})", f"sigma=({v}) ** 0.5", f"tau=1 / ({v})")

    def beta(self, name, shape=""):
        a, b = self.many(positive, 2)
        family, arguments = self.pick(
            ("Beta", f"{a}, {b}"),
            ("Beta", f"beta={b}, alpha={a}"),
            ("Beta", f"mu={a / (a + b)}, nu={a + b}"),
            ("Uniform", "0, 1"),
        )
        self.add(f'{name} = pm.{family}("{name}", {arguments}{shape})')

    def gamma(self, name, shape="", least=0):
        a, b = self.many(positive, 2)
        a += least
        options = [("Gamma", f"{a}, {b}"), ("Gamma", f"mu={a / b}, sigma={a**0.5 / b}")]
        options += [] if least else [("Exponential", f"{b}"), ("Exponential", f"scale={b}")]
        family, arguments = self.pick(*options)
        self.add(f'{name} = pm.{family}("{name}", {arguments}{shape})')

    def successes(self, p, size):
        """Observe `size` values with the success probability `p`."""
        p = self.pick(self.same(p), f"1 - {p}", f"-({p} - 1)", f"1 - (1 - {p})")
        family, parameters, values = self.pick(
            ("Bernoulli", p, (0, 1)),
            ("Binomial", f"{self.constant(self.integers(5, 12, size))}, {p}", (0, 5)),
            ("Binomial", f"n=9, p={p}", (0, 9)),
            ("Geometric", p, (1, 6)),
            ("NegativeBinomial", f"n=3, p={p}", (0, 7)),
        )
        self.observe(family, parameters, self.integers(*values, size))

    def events(self, rate, size):
        """Observe `size` values that are conjugate to a Gamma on `rate`."""
        exposure = self.constant(self.many(positive, size))
        rate = self.pick(self.same(rate), f"({self.scaled(rate, exposure)})")
        counts, waits = self.integers(0, 8, size), self.many(positive, size)
        self.observe(
            *self.pick(
                ("Poisson", rate, counts),
                ("Exponential", rate, waits),
                ("Exponential", f"scale=1 / {rate}", waits),
                ("Gamma", f"2.5, {rate}", waits),
            )
        )

    def simplex(self, size):
        weights = np.array(self.many(positive, size))
        return (weights / weights.sum()).tolist()

    def product(self, matrix, vector):
        matrix = self.constant(matrix)
        return self.pick(
            f"({matrix} @ {vector})",
            f"pm.math.dot({matrix}, {vector})",
            f"({vector} * {matrix}).sum(axis=-1)",
            f"({vector} @ {matrix}.T)",
        )

    def matrix(self, rows, columns):
        return [self.many(real, columns) for _ in range(rows)]

    def covariance(self, size):
        root = np.array(self.matrix(size, size)) / 2
        return (root @ root.T + np.eye(size)).tolist()


def models(function):
    """Turn a function that fills a `Writer` into a strategy for sources."""

    def write(random):
        writer = Writer(random)
        return function(writer) or str(writer)

    # Even choices: left to itself, Hypothesis spends a short run on the first option of each.
    return st.randoms(use_true_random=True).map(write)
