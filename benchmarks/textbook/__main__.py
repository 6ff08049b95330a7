"""`cf.exact` against plain `pm.sample` on models from six textbooks.

Times are CPU seconds. Ours runs up to every mean and sd; the sampler's includes its compiling.
The two agree if no mean or sd differs by more standard errors than Bonferroni's bound.
"""

import argparse
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr
from scipy import stats

import closedform as cf
from benchmarks.textbook import groups, hidden, measured, regressions
from benchmarks.textbook_models import build
from benchmarks.timing import milliseconds, print_table

MODELS = regressions.MODELS + groups.MODELS + hidden.MODELS
SHARE_TARGET, SAME_ERROR_TARGET, DEFAULT_RUN_TARGET = 0.9, 10, 1
# The sampler is never asked for a smaller error than this many sd, or a closed form would win by
# an infinite ratio.
LEAST_ERROR = 1e-3
# The standard error of an indicator means little until each value has been drawn this often.
LEAST_COUNT = 50
# The chance that a right answer is taken to disagree with a right run.
LEVEL = 0.001
# Divergences bias a run, so a long one that has some and disagrees is made again in smaller steps.
LONG_RUNS: list[dict[str, Any]] = [{"random_seed": 1}, {"random_seed": 2, "target_accept": 0.99}]
# Each chain of pm.sample keeps one labelling of a mixture, so only these can be compared.
LABEL_FREE = {"unlabelled_mixture": ["sd", "lower_mean", "upper_mean"]}
# pm.sample takes many minutes over a loop of variables, so it gets the same posterior as a vector.
SAMPLED_AS = {"two_regimes": hidden.two_regimes_as_vector}

type Moments = dict[str, dict[str, np.ndarray]]


@dataclass
class Race:
    """The CPU seconds of our answer, of the default run, and of a run that reaches our error."""

    ours: float
    default_run: float
    same_error: float
    agrees: bool


def cpu_seconds() -> float:
    """The CPU time of this process and of the chains' processes that have ended."""
    return time.process_time() + sum(os.times()[2:4])


@np.errstate(invalid="ignore")  # An indicator that never changes has no standard error.
def differences(moments: Moments, own_error: float, draws: xr.Dataset) -> tuple[np.ndarray, float]:
    """The differences in standard errors, and the sampler's largest error in sds."""
    gaps, errors = [0.0], [0.0]
    for name, ours in moments.items():
        values = draws[name].astype(float)
        theirs = {"mean": values.mean(("chain", "draw")), "sd": values.std(("chain", "draw"))}
        sd, count = theirs["sd"].values, values.sizes["chain"] * values.sizes["draw"]
        varies = sd**2 > (LEAST_COUNT / count if draws[name].dtype.kind in "biu" else 1e-20)
        for kind in ours:
            error = az.mcse(values.to_dataset(), method=kind)[name].values[varies]
            both = np.hypot(error, own_error * sd[varies])
            gaps.extend(np.abs(ours[kind] - theirs[kind].values)[varies] / both)
            errors.extend(error / sd[varies])
    return np.array(gaps), float(np.max(errors))


def bonferroni_bound(gaps: np.ndarray) -> float:
    """The number of standard errors that none of so many differences should pass."""
    return float(stats.norm.isf(LEVEL / (2 * len(gaps))))


def divergences(run: Any) -> int:
    """How many of a run's draws diverged."""
    return int(np.sum(run["sample_stats"].get("diverging", 0)))


def race(
    name: str, model: pm.Model, long: int, races: list[Race], refusals: list[str]
) -> list[str]:
    """Return one model's line of the table, and add to `races` or to `refusals`.

    Agreement is judged on a second run of `long` draws in each chain, or at 0 on the default run.
    """
    title, start = name.replace("_", " "), cpu_seconds()
    try:
        post = cf.exact(model)
        moments = {x: {"mean": post[x].mean(), "sd": post[x].std()} for x in post}
    except cf.NoClosedForm as refusal:
        refusals.append(f"{title}: {refusal}")
        return [title, "no", "", "", "", "", milliseconds(cpu_seconds() - start), "", ""]
    ours = cpu_seconds() - start
    model, start = build(SAMPLED_AS[name], 0) if name in SAMPLED_AS else model, cpu_seconds()
    run = pm.sample(model=model, random_seed=0, progressbar=False)
    default_run, draws = cpu_seconds() - start, run["posterior"]
    compared = {x: moments[x] for x in LABEL_FREE.get(name, moments) if x in draws}
    gaps, error = differences(compared, post.error, draws.to_dataset())
    # A longer run compiles and tunes only once, and its error falls as the root of its length.
    kept = draws.sizes["draw"] / (draws.sizes["draw"] + draws.attrs["tuning_steps"])
    more = max((error / max(post.error, LEAST_ERROR)) ** 2 - 1, 0)
    same_error = default_run + more * kept * draws.attrs["sampling_time"]
    for options in LONG_RUNS if long else []:
        run = pm.sample(
            long, model=model, progressbar=False, compute_convergence_checks=False, **options
        )
        gaps = differences(compared, post.error, run["posterior"].to_dataset())[0]
        if gaps.max() <= bonferroni_bound(gaps) or not divergences(run):
            break
    bound = bonferroni_bound(gaps)
    races.append(Race(ours, default_run, same_error, agrees=bool(gaps.max() <= bound)))
    verdict = ["yes" if races[-1].agrees else "NO", str(divergences(run))]
    times = [milliseconds(ours), milliseconds(default_run), f"{same_error / ours:,.0f}x"]
    return [title, "yes", f"{post.error:.0e}", f"{gaps.max():.1f} of {bound:.1f}", *verdict, *times]


def totals(races: list[Race], count: int) -> Iterator[str]:
    """Yield the shares that are solved and that agree, and the median ratios."""
    for name, number in (
        ("Solved", len(races)),
        ("Solved and agree", sum(x.agrees for x in races)),
    ):
        met = "met" if number >= SHARE_TARGET * count else "MISSED"
        yield f"{name}: {number} of {count}; target {SHARE_TARGET:.0%}, {met}"
    for name, ratios, target in (
        ("the default run", [x.default_run / x.ours for x in races], DEFAULT_RUN_TARGET),
        ("a run with our error", [x.same_error / x.ours for x in races], SAME_ERROR_TARGET),
    ):
        if ratios:
            met = "met" if median(ratios) >= target else "MISSED"
            yield f"Median ratio to {name}: {median(ratios):.1f}x; target {target}x, {met}"


def main() -> None:
    """Print the table, the reason for each refusal, and the totals."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.textbook", description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="names of models, or parts of them")
    parser.add_argument(
        "--long", type=int, default=0, metavar="DRAWS", help="judge by a run of DRAWS in each chain"
    )
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="add the models in measured.py")
    options = parser.parse_args()
    makers = {write.__name__: partial(build, write, 0) for write in MODELS}
    if options.data:
        makers |= {
            read.__name__: partial(measured.build, read, options.data) for read in measured.MODELS
        }
    chosen = [name for name in makers if any(word in name for word in options.words)]
    if not chosen:
        raise SystemExit(f"No such model. The models are: {', '.join(makers)}.")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    print("Textbook models: cf.exact against pm.sample with its defaults, in CPU time\n")
    header = ["Model", "Solved", "Our error, in sd", "Largest difference, in standard errors"]
    races: list[Race] = []
    refusals: list[str] = []
    print_table(
        [*header, "Agree", "Divergences", "cf.exact", "pm.sample", "Ratio at our error"],
        (race(name, makers[name](), options.long, races, refusals) for name in chosen),
    )
    print(*refusals, *totals(races, len(chosen)), sep="\n")


if __name__ == "__main__":
    main()
