"""Each feature of the library, at a usual size and at ten times that, in CPU time.

    python -m benchmarks.features [words that a row's name must contain]

Every figure is one call on a newly built model, after an untimed call at the usual size.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pymc as pm

import closedform as cf
from benchmarks.exact import built, counts, dose_response, hierarchy, solve
from benchmarks.timing import median_seconds, milliseconds, print_table
from models.beta_binomial import beta_binomial


def groups(rng: np.random.Generator, size: int) -> None:
    """Noisy estimates of related effects."""
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=size)
    pm.Normal("y", theta, 1, observed=rng.normal(0, 2, size))


def categories(rng: np.random.Generator, size: int) -> None:
    """The shares of many categories."""
    seen = rng.poisson(20, size)
    pm.Multinomial("y", seen.sum(), pm.Dirichlet("theta", np.ones(size)), observed=seen)


def line(rng: np.random.Generator, size: int) -> None:
    """A straight line with unknown noise, which can predict at new values of x."""
    x = pm.Data("x", rng.normal(size=size))
    mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
    pm.Normal("y", mean, pm.HalfNormal("sd"), observed=rng.normal(x.get_value()), shape=x.shape)


def chain(rng: np.random.Generator, size: int) -> None:
    """A hidden Markov chain, written in a loop."""
    state = pm.Bernoulli("s0", 0.5)
    for step in range(1, size):
        state = pm.Bernoulli(f"s{step}", 0.1 + 0.8 * state)
        pm.Normal(f"y{step}", state, 1, observed=rng.normal())


def solved(model: pm.Model) -> tuple[Any, pm.Model]:
    """The model's posterior with each mean and sd worked out, and the model."""
    posterior = cf.exact(model)
    for name in posterior.variables:
        posterior[name].std()
    return posterior, model


def sampled(model: pm.Model) -> Any:
    """The comparison of the sampler's draws with the exact posterior."""
    return cf.compare(model, random_seed=1, progressbar=False)


def ranked(by: str, model: pm.Model) -> Any:
    """Rank a model against a copy of itself."""
    return cf.rank({"one": model, "two": model.copy()}, by=by, random_seed=1, progressbar=False)


# These are timed from the built model.
WHOLE: dict[str, Callable[[pm.Model], object]] = {
    "exact": solve,
    "sample": partial(cf.sample, random_seed=1, progressbar=False),
    "compare and print": lambda model: str(sampled(model)),
    "estimates": cf.estimates,
    "evidence": cf.evidence,
    "evidence by SMC": partial(cf.evidence, method="smc", random_seed=1),
    "rank": partial(ranked, "evidence"),
    "rank by LOO": partial(ranked, "loo"),
    "information_gain": cf.information_gain,
    "mutual_information": lambda model: cf.mutual_information(model, "s0", "s5"),
}
# These are timed from the solved model.
QUESTIONS: dict[str, Callable[[Any, pm.Model], object]] = {
    "summary": lambda post, _: post.summary(),
    "summary with HDIs": lambda post, _: post.summary(ci_kind="hdi"),
    "print": lambda post, _: (repr(post), post._repr_html_()),
    "explain": lambda post, _: str(post.explain()),
    "draw": lambda post, _: post.draw(4000, random_seed=1),
    "post[b - a]": lambda post, model: post[model["b"] - model["a"]].interval(0.89),
    "probability": lambda post, model: post.probability(model["b"] > model["a"]),
    "predictive": lambda post, _: post.predictive("y").interval(0.89),
    "predictive at new data": lambda post, _: post.predictive("y", {"x": [1, 2]}).interval(0.89),
    "joint": lambda post, _: post.joint("s0", "s5"),
    "kl_divergence": lambda post, _: cf.kl_divergence(post["theta"], post.prior()["theta"]),
}
USUAL = "exact, summary, print"
# Each model: the writer, what its size counts, the usual size, and the features to time on it.
MODELS = [
    (counts, "rows", 1000, f"{USUAL}, predictive, compare and print, estimates, rank, rank by LOO"),
    (categories, "categories", 100, f"{USUAL}, summary with HDIs, explain, information_gain"),
    (groups, "groups", 30, f"{USUAL}, summary with HDIs, draw, kl_divergence, compare and print"),
    (hierarchy, "groups", 30, f"{USUAL}, sample, draw"),
    (line, "rows", 100, f"{USUAL}, post[b - a], predictive, predictive at new data, rank by LOO"),
    (dose_response, "rows", 30, f"{USUAL}, probability, estimates, evidence, evidence by SMC"),
    (chain, "steps", 10, f"{USUAL}, joint, mutual_information, estimates, sample"),
]


def cpu_seconds(feature: str, write: Callable[..., None], size: int) -> float:
    """Time one feature on a new model."""
    build = partial(built, write, size)
    if feature in WHOLE:
        return median_seconds(build, WHOLE[feature], 1, time.process_time)
    ask = QUESTIONS[feature]
    return median_seconds(lambda: solved(build()), lambda x: ask(*x), 1, time.process_time)


def explore_seconds(frames: int) -> float:
    """Time a page of sliders with so many settings."""
    start = time.process_time()
    cf.explore(beta_binomial, heads=range(frames), flips=200).to_html()
    return time.process_time() - start


def rows(words: list[str]) -> Iterator[list[str]]:
    """Measure each row whose name has all these words."""
    timers: dict[str, tuple[Callable[[int], float], int]] = {
        f"{write.__name__}, {size:,} {unit}: {x}": (partial(cpu_seconds, x, write), size)
        for write, unit, size, features in MODELS
        for x in features.split(", ")
    }
    timers["coin, 11 settings: explore"] = explore_seconds, 11
    for name, (timer, size) in timers.items():
        if all(word in name for word in words):
            _, usual, large = timer(size), timer(size), timer(10 * size)
            yield [name, milliseconds(usual), milliseconds(large), f"{large / usual:.1f}"]


def main() -> None:
    """Print the table."""
    warnings.simplefilter("ignore")
    print_table(["Work", "Usual size", "Ten times that", "Growth"], rows(sys.argv[1:]))


if __name__ == "__main__":
    main()
