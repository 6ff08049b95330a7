"""`cf.exact` against plain `pm.sample` on models from six textbooks.

    python -m benchmarks.textbook [names of models, or parts of them]

Times are CPU seconds. Ours runs up to every mean and sd; the sampler's includes its compiling.
"""

import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr

import closedform as cf
from benchmarks.textbook import groups, hidden, regressions
from benchmarks.textbook_models import Writer, build
from benchmarks.timing import milliseconds, print_table

MODELS = regressions.MODELS + groups.MODELS + hidden.MODELS
SHARE_TARGET, SAME_ERROR_TARGET, DEFAULT_RUN_TARGET = 0.9, 10, 1
# The sampler is never asked for a smaller error than this many sd, or a closed form would win by
# an infinite ratio.
LEAST_ERROR = 1e-3
# The standard error of an indicator means little until each value has been drawn this often.
LEAST_COUNT = 50
# Each chain of pm.sample keeps one labelling of a mixture, so only these can be compared.
LABEL_FREE = {"unlabelled_mixture": ["sd", "lower_mean", "upper_mean"]}

type Moments = dict[str, dict[str, np.ndarray]]


@dataclass
class Race:
    """The CPU seconds of our answer, of the default run, and of a run that reaches our error."""

    ours: float
    default_run: float
    same_error: float


def cpu_seconds() -> float:
    """The CPU time of this process and of the chains' processes that have ended."""
    return sum(os.times()[:4])


@np.errstate(invalid="ignore")  # An indicator that never changes has no standard error.
def differences(moments: Moments, draws: xr.Dataset) -> tuple[float, float]:
    """The largest difference in standard errors, and the sampler's largest error in sds."""
    gaps, errors = [0.0], [0.0]
    for name, ours in moments.items():
        values = draws[name].astype(float)
        theirs = {"mean": values.mean(("chain", "draw")), "sd": values.std(("chain", "draw"))}
        sd, count = theirs["sd"].values, values.sizes["chain"] * values.sizes["draw"]
        varies = sd**2 > (LEAST_COUNT / count if draws[name].dtype.kind in "biu" else 1e-20)
        for kind in ours:
            error = az.mcse(values.to_dataset(), method=kind)[name].values[varies]
            gaps.extend(np.abs(ours[kind] - theirs[kind].values)[varies] / error)
            errors.extend(error / sd[varies])
    return float(np.max(gaps)), float(np.max(errors))


def race(write: Writer, races: list[Race], refusals: list[str]) -> list[str]:
    """Return one model's line of the table, and add to `races` or to `refusals`."""
    title, model, start = write.__name__.replace("_", " "), build(write, 0), cpu_seconds()
    try:
        post = cf.exact(model)
        moments = {name: {"mean": post[name].mean(), "sd": post[name].std()} for name in post}
    except cf.NoClosedForm as refusal:
        refusals.append(f"{title}: {refusal}")
        return [title, "no", "", "", milliseconds(cpu_seconds() - start), "", ""]
    ours, start = cpu_seconds() - start, cpu_seconds()
    draws = pm.sample(model=model, random_seed=0, progressbar=False)["posterior"]
    default_run = cpu_seconds() - start
    compared = {name: moments[name] for name in LABEL_FREE.get(write.__name__, moments)}
    gap, error = differences(compared, draws.to_dataset())
    # A longer run compiles and tunes only once, and its error falls as the root of its length.
    kept = draws.sizes["draw"] / (draws.sizes["draw"] + draws.attrs["tuning_steps"])
    more = max((error / max(post.error, LEAST_ERROR)) ** 2 - 1, 0)
    same_error = default_run + more * kept * draws.attrs["sampling_time"]
    races.append(Race(ours, default_run, same_error))
    times = [milliseconds(ours), milliseconds(default_run), f"{same_error / ours:,.0f}x"]
    return [title, "yes", f"{post.error:.0e}", f"{gap:.1f}", *times]


def totals(races: list[Race], count: int) -> Iterator[str]:
    """Yield the share solved and the median ratios, each against its target."""
    met = "met" if len(races) >= SHARE_TARGET * count else "MISSED"
    yield f"Solved: {len(races)} of {count}; target {SHARE_TARGET:.0%}, {met}"
    for name, ratios, target in (
        ("the default run", [x.default_run / x.ours for x in races], DEFAULT_RUN_TARGET),
        ("a run with our error", [x.same_error / x.ours for x in races], SAME_ERROR_TARGET),
    ):
        if ratios:
            met = "met" if median(ratios) >= target else "MISSED"
            yield f"Median ratio to {name}: {median(ratios):.1f}x; target {target}x, {met}"


def main() -> None:
    """Print the table, the reason for each refusal, and the totals."""
    words = sys.argv[1:] or [""]
    chosen = [write for write in MODELS if any(word in write.__name__ for word in words)]
    if not chosen:
        raise SystemExit(f"No such model. The models are: {', '.join(x.__name__ for x in MODELS)}.")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    print("Textbook models: cf.exact against pm.sample with its defaults, in CPU time\n")
    header = ["Model", "Solved", "Our error, in sd", "Largest difference, in standard errors"]
    races: list[Race] = []
    refusals: list[str] = []
    print_table(
        [*header, "cf.exact", "pm.sample", "Ratio at our error"],
        (race(write, races, refusals) for write in chosen),
    )
    print(*refusals, *totals(races, len(chosen)), sep="\n")


if __name__ == "__main__":
    main()
