"""The command as a whole process: against a plain PyMC script, and as its file grows.

Run as ``python -m benchmarks.command``, on Linux or macOS.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

REPEATS = 3
PLAIN_PYMC = """
import json, sys
import pandas as pd
import pymc as pm

data = pd.read_csv(sys.argv[1])
with pm.Model():
    rate = pm.Gamma("rate", 1, 1)
    pm.Poisson("counts", rate * data["hours"].to_numpy(), observed=data["faults"].to_numpy())
    draws = pm.sample(random_seed=1, progressbar=False).posterior["rate"]
print(json.dumps({"variables": {"rate": {"mean": float(draws.mean()), "sd": float(draws.std())}}}))
"""
FIT = "-m gallery.cli fit poisson-rate --counts faults --exposure hours --shape 1 --rate 1 --json"


@dataclass
class Cost:
    """A process's wall time in seconds and its peak memory in megabytes."""

    seconds: float
    megabytes: float


def write_data(path: Path, rows: int) -> tuple[float, float]:
    """Write counts with exposures, and return the textbook posterior's mean and sd."""
    rng = np.random.default_rng(0)
    hours = rng.uniform(1, 100, rows).round(5)
    faults = rng.poisson(0.2 * hours)
    table = np.column_stack([hours, faults])
    np.savetxt(path, table, fmt=["%.5f", "%d"], delimiter=",", header="hours,faults", comments="")
    shape, rate = 1 + faults.sum(), 1 + hours.sum()
    return shape / rate, np.sqrt(shape) / rate


def measure(words: list[str], mean: float, sd: float) -> Cost:
    """Run Python once, and make sure that the process being timed got the answer right."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *words], stdout=out, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, status
        out.seek(0)
        errors.seek(0)
        if status or abs(json.load(out)["variables"]["rate"]["mean"] - mean) > 0.2 * sd:
            raise RuntimeError(f"{words} failed or is wrong:\n{errors.read()}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def main() -> None:
    """Print both tables."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        exact = [*FIT.split(), "--method", "exact", str(path)]
        plain = ["-c", PLAIN_PYMC, str(path)]

        answer = write_data(path, 100)
        # The first pair warms the disk caches. Taking turns spreads any other load evenly.
        pairs = [(measure(exact, *answer), measure(plain, *answer)) for _ in range(1 + REPEATS)]
        ours = statistics.median(pair[0].seconds for pair in pairs[1:])
        theirs = statistics.median(pair[1].seconds for pair in pairs[1:])
        print("| Poisson rate, 100 rows | `fit --method exact` | Plain PyMC | Ratio | Target |")
        print("|---|--:|--:|--:|--:|")
        print(f"| Whole process | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} | 0.5 |\n")

        small, large = (measure(exact, *write_data(path, rows)) for rows in (10**5, 10**6))
        print("| `fit --method exact` | 100,000 rows | 1,000,000 rows | Ratio | Target |")
        print("|---|--:|--:|--:|--:|")
        for label, unit, few, many in (
            ("Time", "s", small.seconds, large.seconds),
            ("Peak memory", "MB", small.megabytes, large.megabytes),
        ):
            print(f"| {label} | {few:.1f} {unit} | {many:.1f} {unit} | {many / few:.1f} | 10 |")


if __name__ == "__main__":
    main()
