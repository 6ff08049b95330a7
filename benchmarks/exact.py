"""`cf.exact` against `pm.sample`, each on a newly built model in a warm process.

    python -m benchmarks.exact [words that a row's name must contain]

Our time runs up to every unknown's mean and sd; "with summary" adds the 89% intervals.
`pm.sample` runs with its defaults and four chains, and is not charged for a summary.
"""

import logging
import sys
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm

import closedform as cf
from benchmarks.timing import median_seconds, milliseconds, print_table
from models.beta_binomial import beta_binomial
from models.change_point import change_point
from models.coin_choice import coin_choice
from models.dirichlet_multinomial import dirichlet_multinomial
from models.eight_schools import eight_schools
from models.poisson_rate import poisson_rate

type Builder = Callable[[], pm.Model]


def built(write: Callable[[np.random.Generator, int], object], size: int) -> pm.Model:
    """Make a model by writing its variables, with seeded data of this size."""
    with pm.Model() as model:
        write(np.random.default_rng(size), size)
    return model


def flips(rng: np.random.Generator, size: int) -> None:
    """A coin's bias from single flips."""
    pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=rng.random(size) < 0.3)


def counts(rng: np.random.Generator, size: int) -> None:
    """A Poisson rate from counts with exposures."""
    exposure = rng.uniform(1, 2, size)
    pm.Poisson("y", pm.Gamma("rate", 2, 1) * exposure, observed=rng.poisson(3 * exposure))


def regression(rng: np.random.Generator, size: int, conjugate: bool = True) -> None:
    """A straight line, with a conjugate prior on the noise or a HalfCauchy."""
    x = rng.normal(size=size)
    sd = pm.math.sqrt(pm.InverseGamma("variance", 2, 2)) if conjugate else pm.HalfCauchy("sd", 2)
    beta = pm.Normal("beta", 0, 10 * sd if conjugate else 10, shape=2)
    pm.Normal("y", beta[0] + beta[1] * x, sd, observed=rng.normal(1 + 2 * x))


def mixture(rng: np.random.Generator, size: int) -> None:
    """Two Normal clusters with conjugate priors."""
    tau = pm.Gamma("tau", 2, 2, shape=2)
    mu = pm.Normal("mu", 0, tau=tau / 10, shape=2)
    data = rng.normal(rng.choice([-2, 2], size))
    pm.NormalMixture("y", pm.Dirichlet("w", np.ones(2)), mu=mu, tau=tau, observed=data)


def dose_response(rng: np.random.Generator, size: int) -> None:
    """A logistic regression on one predictor."""
    dose = rng.normal(size=size)
    odds = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * dose
    pm.Bernoulli("y", logit_p=odds, observed=rng.logistic(size=size) < 2 * dose)


def hierarchy(rng: np.random.Generator, size: int) -> None:
    """A rate for each group, from a shared Beta distribution."""
    mean, weight = pm.Beta("mean", 1, 1), pm.Pareto("weight", 1.5, 1)
    p = pm.Beta("p", mean * weight, (1 - mean) * weight, shape=size)
    pm.Binomial("y", 20, p, observed=rng.binomial(20, rng.beta(2, 12, size)))


def outliers(rng: np.random.Generator, size: int) -> None:
    """A Student t with all three parameters unknown."""
    nu, mu, sd = pm.Gamma("nu", 2, 0.1), pm.Normal("mu", 0, 10), pm.HalfNormal("sd", 10)
    pm.StudentT("y", nu, mu=mu, sigma=sd, observed=rng.standard_t(3, size))


def process(rng: np.random.Generator, size: int) -> None:
    """A Gaussian process with unknown height, length scale and noise."""
    x = rng.uniform(0, 10, size)
    kernel = pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("length", 2, 1))
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood(
        "y", x[:, None], rng.normal(np.sin(x), 0.3), sigma=pm.HalfNormal("noise", 1)
    )


LARGE = {"Bernoulli": flips, "Poisson with exposures": counts, "conjugate regression": regression}
# Each row: its name, the goal for the ratio, and the model.
ROWS: list[tuple[str, int, Builder]] = [
    ("coin_choice", 100, coin_choice),
    ("beta_binomial", 100, beta_binomial),
    ("dirichlet_multinomial", 100, dirichlet_multinomial),
    ("poisson_rate", 100, poisson_rate),
    *(
        (f"{name}, {size:,} values", 100, partial(built, write, size))
        for name, write in LARGE.items()
        for size in (10, 10**6)
    ),
    ("change_point", 3, change_point),
    ("mixture of 2, 12 values", 3, partial(built, mixture, 12)),
    ("eight_schools", 3, eight_schools),
    (
        "HalfCauchy regression, 1,000 values",
        3,
        partial(built, partial(regression, conjugate=False), 1000),
    ),
    ("dose-response, 30 values", 3, partial(built, dose_response, 30)),
    ("dose-response, 10,000 values", 3, partial(built, dose_response, 10_000)),
    ("hierarchical Beta-binomial, 70 groups", 3, partial(built, hierarchy, 70)),
    ("Student t, 3 scalars, 100 values", 1, partial(built, outliers, 100)),
    ("Gaussian process, 3 scalars, 20 values", 1, partial(built, process, 20)),
    ("Gaussian process, 3 scalars, 130 values", 1, partial(built, process, 130)),
]


def solve(model: pm.Model) -> object:
    """Solve the model, up to each unknown's mean and sd."""
    posterior = cf.exact(model)
    return [(posterior[name].mean(), posterior[name].std()) for name in posterior.variables]


def summarise(model: pm.Model) -> object:
    """Solve the model, up to its summary table."""
    posterior = cf.exact(model)
    return posterior.summary(posterior.variables)


def sample(model: pm.Model, **options: int) -> object:
    """Run PyMC's default sampler with four chains."""
    return pm.sample(model=model, chains=4, progressbar=False, random_seed=0, **options)


def race(name: str, goal: int, build: Builder) -> list[str]:
    """Time both sides on one model, and write its row of the table."""
    # A short run first puts the compiled code in PyTensor's disk cache.
    sample(build(), draws=2, tune=2)
    first = median_seconds(build, summarise, 1)
    ours, summary = (median_seconds(build, x, 5 if first < 1 else 1) for x in (solve, summarise))
    theirs = median_seconds(build, sample, 1)
    ratios = [f"{theirs / x:,.{0 if theirs > 10 * x else 1}f}x" for x in (ours, summary)]
    met = f"{goal}x" + " missed" * (theirs < goal * ours)
    return [name, milliseconds(ours), milliseconds(theirs), *ratios, met]


def growth(name: str) -> list[str]:
    """Write the row of our time and memory at two sizes of data."""
    cells = [name]
    for size in (10**5, 10**6):
        build = partial(built, LARGE[name], size)
        model = build()
        tracemalloc.start()
        solve(model)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        cells.append(f"{milliseconds(median_seconds(build, solve, 5))}, {peak / 1e6:.1f} MB")
    return cells


def main() -> None:
    """Print the tables."""
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    words = " ".join(sys.argv[1:])
    header = ["Model", "cf.exact", "pm.sample", "Ratio", "With summary", "Goal"]
    print_table(header, (race(*row) for row in ROWS if words in row[0]))
    sizes = ["Model", "100,000 values", "1,000,000 values"]
    print_table(sizes, (growth(name) for name in LARGE if words in name))


if __name__ == "__main__":
    main()
