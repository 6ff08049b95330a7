"""Counts how often the true error of `cf.exact` is within three times `post.error`.

Each model is written from its seed. Its true error is the largest over all its means, its sds and
its log evidence. The exit status is 1 if the target is missed.
"""

import argparse
import time

import numpy as np
import pandas as pd

import closedform as cf
from benchmarks.errors.layers import LAYERS
from benchmarks.errors.shapes import SHAPES
from benchmarks.errors.truth import errors
from benchmarks.timing import print_table

KINDS = SHAPES + LAYERS
# Small models are the commoner, as in homework.
SIZES = np.geomspace(4, 20, 13).round().astype(int)
HONEST_TARGET, PROMISE = 0.99, 0.005
# The truths are themselves only this good.
TRUTH_ERROR = 1e-8


def trial(seed: int) -> dict[str, object]:
    """Solve one model, and print a line if it is refused or its error is understated."""
    shape, size = KINDS[seed % len(KINDS)], int(SIZES[seed % len(SIZES)])
    title, start = f"Seed {seed}, {shape.__name__} of size {size}", time.process_time()
    try:
        true, stated = errors(shape, size, seed)
    except cf.NoClosedForm as refusal:
        print(f"{title}: refused, as {refusal.reason}", flush=True)
        return {"kind": shape.__name__, "solved": False, "seconds": time.process_time() - start}
    ratio = true / max(stated, TRUTH_ERROR)
    if not ratio <= 3:
        print(f"{title}: the error is {true:.1e}, but {stated:.1e} is stated", flush=True)
    found = {"true": true, "ratio": ratio, "seconds": time.process_time() - start}
    return {"kind": shape.__name__, "solved": True} | found


def summary(title: str, rows: pd.DataFrame) -> list[str]:
    """Give one line of the table."""
    counts = [len(rows), rows["solved"].sum(), (rows["ratio"] <= 3).sum()]
    largest = [f"{rows['ratio'].max():.1f}", f"{rows['true'].max():.0e}"]
    return [title.replace("_", " "), *map(str, counts), *largest, f"{rows['seconds'].mean():.1f} s"]


def main() -> None:
    """Print the counts for each kind of model, and the share that is honest."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.errors", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=500)
    options = parser.parse_args()
    if options.first_seed < 0 or options.count < 1:
        parser.error("the first seed must be at least 0, and the count at least 1")
    seeds = range(options.first_seed, options.first_seed + options.count)
    rows = pd.DataFrame(map(trial, seeds), columns=["kind", "solved", "true", "ratio", "seconds"])
    header = ["Models", "Tried", "Solved", "Within 3 x stated", "Largest ratio", "Largest error"]
    print()
    print_table(
        [*header, "Mean CPU time"],
        (summary(str(kind), own) for kind, own in (*rows.groupby("kind"), ("**All**", rows))),
    )
    solved = rows[rows["solved"]]
    honest, broken = (solved["ratio"] <= 3).mean(), (~(solved["true"] <= PROMISE)).sum()
    met = honest >= HONEST_TARGET
    print(f"Honest: {honest:.1%} of those solved; target 99%, {'met' if met else 'MISSED'}.")
    print(f"Off by more than {PROMISE} sd: {broken}.")
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
