"""How often the verdict raises a false alarm, and how often it catches a small fault.

Each run builds a model with new data, samples it with `cf.compare`, and then spoils one element
of the same draws in four ways: a shift of 0.2 sd, an sd 20% too wide, 1% of the mass missing at
one end, and a shuffle that parts it from an element on which it depends.
"""

import argparse
import multiprocessing
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from rich.console import Console
from rich.progress import track
from scipy import stats

import closedform as cf
from benchmarks import calibrate_mixture
from models.beta_binomial import beta_binomial
from models.change_point import change_point
from models.coin_choice import coin_choice
from models.dirichlet_multinomial import dirichlet_multinomial
from models.eight_schools import eight_schools
from models.gaussian_mean import gaussian_mean
from models.linear_regression import linear_regression
from models.poisson_rate import poisson_rate
from models.waiting_times import waiting_times

MOST_FALSE_ALARMS = 0.005
FEWEST_CAUGHT = 0.99
# A shuffle counts as a fault where it removes a rank correlation of at least this size.
LEAST_CORRELATION = 0.3

Generator = np.random.Generator


def coin(random: Generator) -> pm.Model:
    """A coin of unknown bias, flipped from 3 to 10,000 times."""
    flips = int(10 ** random.uniform(0.5, 4))
    a, b = random.uniform(0.5, 5, 2)
    return beta_binomial(random.binomial(flips, random.beta(a, b)), flips, a=a, b=b)


def regression(random: Generator) -> pm.Model:
    """A linear regression on two correlated predictors."""
    x = random.normal(size=(25, 2)) @ [[1, 0.7], [0, 0.7]]
    return linear_regression(x, 1 + x @ random.normal(size=2) + random.normal(size=25))


def dose_response(random: Generator) -> pm.Model:
    """A logistic curve with an unknown slope, which is solved numerically."""
    with pm.Model() as model:
        slope = pm.LogNormal("slope", 0, 1)
        chance = pm.math.invlogit(slope * np.linspace(-1, 1, 4))
        pm.Binomial("deaths", 8, chance, observed=random.binomial(8, [0.2, 0.4, 0.6, 0.8]))
    return model


def two_clusters(random: Generator) -> pm.Model:
    """A mixture of two Normals, whose labels can swap."""
    with pm.Model() as model:
        means = pm.Normal("means", 0, 5, shape=2)
        data = random.normal(np.repeat([-3, 3], 4))
        pm.NormalMixture("data", [0.5, 0.5], means, 1, observed=data)
    return model


# Each kind with its number of runs in every hundred; those that sample slowly get fewer.
KINDS: dict[str, tuple[int, Callable[[Generator], pm.Model]]] = {
    "Beta-binomial": (12, coin),
    "Beta(0.01, 0.01)": (4, lambda r: beta_binomial(0, r.integers(3, 30), a=0.01, b=0.01)),
    "Gamma-Poisson": (11, lambda r: poisson_rate(r.poisson(r.uniform(0.2, 9), 8), rate=0.5)),
    "Gamma-exponential": (8, lambda r: waiting_times(r.exponential(10 ** r.uniform(-3, 3), 5))),
    "Dirichlet": (10, lambda r: dirichlet_multinomial(r.multinomial(40, r.dirichlet([2] * 4)))),
    "Normal, known sd": (8, lambda r: gaussian_mean(r.normal(1e6, 2, 10), sigma=2)),
    "Normal, unknown sd": (12, lambda r: gaussian_mean(r.normal(5, 2, 6))),
    "Regression": (8, regression),
    "Dose-response": (8, dose_response),
    "Change point": (6, lambda r: change_point(r.poisson(np.repeat([4, 1], 10)))),
    "Eight schools": (5, lambda r: eight_schools(r.normal(8, 13, 8), r.uniform(9, 18, 8))),
    "Mixture": (2, two_clusters),
    "Choice of coin": (6, lambda r: coin_choice(r.integers(2, size=4))),
}


def continuous_element(result: Any, random: Generator) -> tuple[Any, np.ndarray, Any] | None:
    """A copy of the draws, a view of one continuous element in it, and that element's marginal."""
    posterior = result.posterior
    names = [name for name in posterior.variables if not posterior[name].discrete]
    if not names:
        return None
    name = names[random.integers(len(names))]
    marginal = posterior[name]
    index = tuple(int(random.integers(length)) for length in marginal.shape)
    draws = result.draws.copy(deep=True)
    values = draws["posterior"][name].values[(..., *index)]
    return draws, values, marginal[index] if index else marginal


def moved(result: Any, random: Generator, shift: float = 0.0, stretch: float = 1.0) -> Any:
    """The draws with one continuous element shifted or stretched, or None if there is none."""
    if (chosen := continuous_element(result, random)) is None:
        return None
    draws, values, marginal = chosen
    # A mixture's exact marginal spans all the components, so its sd would make too large a fault.
    measured = values if draws.attrs["exchangeable"] != "{}" else marginal
    centre, sd = measured.mean(), measured.std()
    changed = centre + stretch * (values - centre) + random.choice([-1, 1]) * shift * sd
    # A draw outside the support would give the fault away at once.
    values[...] = np.clip(changed, *marginal.support())
    return draws


def without_a_tail(result: Any, random: Generator) -> Any:
    """The draws with one element kept out of its top 1%, or None where that cannot be set up.

    The draws keep their order, and so their autocorrelation.
    """
    chosen = continuous_element(result, random)
    if chosen is None or result.draws.attrs["exchangeable"] != "{}":
        return None
    draws, values, marginal = chosen
    # The draws up to the exact 99% quantile are stretched over all the ranks.
    kept = values[values <= marginal.ppf(0.99)]
    ranks = (stats.rankdata(values).reshape(values.shape) - 0.5) / values.size
    values[...] = np.quantile(kept, ranks)
    return draws


def shuffled_apart(result: Any, random: Generator) -> Any:
    """The draws with one of the two most correlated elements shuffled, or None if none are."""
    draws = result.draws.copy(deep=True)
    arrays = [draws["posterior"][name].values for name in result.posterior.variables]
    elements = [x[(..., *index)] for x in arrays for index in np.ndindex(x.shape[2:])]
    if len(elements) < 2:
        return None
    correlations = np.abs(np.triu(np.corrcoef([stats.rankdata(x) for x in elements]), 1))
    if not np.nanmax(correlations) >= LEAST_CORRELATION:
        return None
    values = elements[np.nanargmax(correlations) // len(elements)]
    # Rolling the chains keeps each one's marginal and its autocorrelation.
    values[...] = np.roll(values, random.integers(1, len(values)), axis=0)
    return draws


FAULTS: dict[str, Callable[[Any, Generator], Any]] = {
    "shift of 0.2 sd": partial(moved, shift=0.2),
    "sd 20% too wide": partial(moved, stretch=1.2),
    "top 1% missing": without_a_tail,
    "shuffled apart": shuffled_apart,
}


def run(kind: str, seed: int) -> dict[str, Any]:
    """One model's verdicts: on the sampler's own draws, and on each spoiled copy."""
    random = np.random.default_rng(seed)
    model = KINDS[kind][1](random)
    with warnings.catch_warnings(action="ignore"):
        result = cf.compare(model, random_seed=seed, progressbar=False)
    row = {"kind": kind, "seed": seed, "right": result.verdict}
    for fault, spoil in FAULTS.items():
        draws = spoil(result, random)
        if draws is None:
            row[fault] = None
        else:
            row[fault] = cf.compare(model, draws, exact=result.posterior).verdict
    return row


def calibrate(runs: int, first_seed: int, processes: int) -> pd.DataFrame:
    """A row of verdicts per run."""
    cycle = [kind for kind, (share, _) in KINDS.items() for _ in range(share)]
    # A stride coprime to the cycle's length spreads a short run over the kinds.
    kinds = [cycle[37 * i % len(cycle)] for i in range(runs)]
    seeds = range(first_seed, first_seed + runs)
    if processes == 1:
        return pd.DataFrame(map(run, kinds, seeds))
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        rows = pool.map(run, kinds, seeds, chunksize=5)
        return pd.DataFrame(track(rows, "Calibrating", runs, console=Console(stderr=True)))


def report(rows: pd.DataFrame) -> str:
    """The counts by kind of model, as a Markdown table."""
    lines = [
        f"| Models | Runs | Disagree | Inconclusive | Caught: {' | Caught: '.join(FAULTS)} |",
        "|---|" + "---:|" * (3 + len(FAULTS)),
    ]
    for kind, group in (*rows.groupby("kind", sort=False), ("**All**", rows)):
        cells = [kind, len(group)]
        cells += [(group["right"] == verdict).sum() for verdict in ("disagree", "inconclusive")]
        for fault in FAULTS:
            tried = group[fault].dropna()
            cells.append(f"{(tried == 'disagree').sum()} of {len(tried)}" if len(tried) else "")
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def targets(rows: pd.DataFrame) -> list[tuple[str, bool]]:
    """Each measured rate beside its target, and whether it is met."""
    alarms = (rows["right"] == "disagree").mean()
    checks = [(f"False alarms: {alarms:.2%}, target under 0.5%", alarms < MOST_FALSE_ALARMS)]
    for fault in FAULTS:
        caught = (rows[fault].dropna() == "disagree").mean()
        checks.append((f"Caught, {fault}: {caught:.2%}, target 99%", caught >= FEWEST_CAUGHT))
    return checks


def main() -> None:
    """Print the rates, and exit with status 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1100)
    parser.add_argument("--first-seed", type=int, default=1_000_000)
    parser.add_argument("--processes", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--no-mixture", action="store_true", help="skip the mixture's calibration")
    options = parser.parse_args()
    rows = calibrate(options.runs, options.first_seed, options.processes)
    checks = targets(rows)
    print(report(rows), end="\n\n")
    for text, met in checks:
        print(f"- {text}: {'met' if met else 'MISSED'}.", flush=True)
    if not options.no_mixture:
        print()
        calibrate_mixture.main()
    if not all(met for _, met in checks):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
