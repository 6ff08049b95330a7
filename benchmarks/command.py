"""The command as a whole process: against a plain PyMC script, and as its work grows.

    python -m benchmarks.command [FOLDER that holds an earlier release]

It runs on Linux and macOS. The last two tables are in CPU time.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import milliseconds, print_table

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
DEMO = "run coin-choice beta-binomial dirichlet-multinomial poisson-rate gaussian-mixture"
# An earlier release is stopped after this many CPU-seconds.
PATIENCE = 150
# Runs the command that is in the current folder, for at most that long.
COMMAND = f"""
import resource, sys
from gallery.cli import main

resource.setrlimit(resource.RLIMIT_CPU, ({PATIENCE}, {PATIENCE}))
sys.exit(main())
"""
HOMEWORK = """
import pymc as pm
from scipy import stats

with pm.Model() as model:
    pm.Binomial("heads", 20, pm.Beta("p", 2, 2), observed={heads})
claim = {{"p": stats.beta(2 + {heads}, 22 - {heads})}}
"""


@dataclass
class Cost:
    """A process's wall time and CPU time in seconds, its peak memory, and how it ended."""

    seconds: float
    cpu: float
    megabytes: float
    status: int
    output: str
    errors: str


def write_data(path: Path, rows: int) -> tuple[float, float]:
    """Write counts with exposures, and return the textbook posterior's mean and sd."""
    rng = np.random.default_rng(0)
    hours = rng.uniform(1, 100, rows).round(5)
    faults = rng.poisson(0.2 * hours)
    table = np.column_stack([hours, faults])
    np.savetxt(path, table, fmt=["%.5f", "%d"], delimiter=",", header="hours,faults", comments="")
    shape, rate = 1 + faults.sum(), 1 + hours.sum()
    return shape / rate, np.sqrt(shape) / rate


def run(words: list[str], home: Path | None = None, **environment: str) -> Cost:
    """Run Python once, in the folder `home`."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start, line = time.perf_counter(), [sys.executable, *words]
        child = subprocess.Popen(
            line, stdout=out, stderr=errors, cwd=home, env=os.environ | environment
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, status
        out.seek(0)
        errors.seek(0)
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        cpu = usage.ru_utime + usage.ru_stime
        return Cost(seconds, cpu, megabytes, status, out.read(), errors.read())


def measure(words: list[str], mean: float, sd: float) -> Cost:
    """Run Python once, and make sure that the process being timed got the answer right."""
    cost = run(words)
    if cost.status or abs(json.loads(cost.output)["variables"]["rate"]["mean"] - mean) > 0.2 * sd:
        raise RuntimeError(f"{words} failed or is wrong:\n{cost.errors}")
    return cost


def cpu_time(line: str, folder: Path, release: Path | None = None) -> float:
    """Time our command, which must succeed, or an earlier release's; {} stands for `folder`."""
    words = [word.replace("{}", str(folder)) for word in line.split()]
    with tempfile.TemporaryDirectory() as cache:
        flags = {"PYTENSOR_FLAGS": f"base_compiledir={cache}"} if line.startswith(DEMO) else {}
        cost = run(["-c", COMMAND, *words], release, **flags)
    if cost.status and not release:
        raise RuntimeError(f"{line} failed:\n{cost.output}{cost.errors}")
    return cost.cpu


def write_files(folder: Path) -> None:
    """Write the data files and the homework that the rows name."""
    rng = np.random.default_rng(0)
    for size in (30, 300):
        errors = rng.uniform(5, 15, size).round(1)
        table = {"effect": rng.normal(rng.normal(5, 6, size), errors).round(2), "error": errors}
        pd.DataFrame(table).to_csv(folder / f"groups{size}.csv", index=False)
    for size in (100, 1000):
        counts = pd.DataFrame({"n": rng.poisson(rng.gamma(2, 10, size))}).rename("c{}".format)
        counts.to_csv(folder / f"categories{size}.csv", index_label="name")
    for size in (1, 10):
        points = rng.normal(6 * np.stack(np.divmod(rng.integers(size, size=50 * size), 4), axis=1))
        pd.DataFrame(points.round(3), columns=["x", "y"]).to_csv(folder / f"clusters{size}.csv")
    # Two clusters with the sizes, means and sds of the eruptions of Old Faithful, roughly.
    is_long = rng.random((272, 1)) < 0.64
    points = np.where(is_long, [4.3, 80], [2, 54.5]) + rng.normal(0, [0.35, 6], (272, 2))
    pd.DataFrame(points.round(2), columns=["x", "y"]).to_csv(folder / "geyser.csv")
    for size in (1, 10):
        (folder / f"class{size}").mkdir()
        for heads in range(size):
            (folder / f"class{size}" / f"hw{heads}.py").write_text(HOMEWORK.format(heads=heads))


def fits(folder: Path, release: Path | None) -> Iterator[list[str]]:
    """Time `fit` with its defaults and a report at two sizes, and any release at the larger."""
    rows = {
        "rows": ("poisson-rate --counts faults --exposure hours", 10**5, 10**6),
        "groups": ("eight-schools --effects effect --errors error", 30, 300),
        "categories": ("dirichlet-multinomial --counts n --categories name", 100, 1000),
        "clusters": ("gaussian-mixture --data x,y --components SIZE", 1, 10),
    }
    for name, (words, *sizes) in rows.items():
        rest = f"{{}}/{name}SIZE.csv --seed 1 --report {{}}/report.html"
        few, many = (f"fit {words} {rest}".replace("SIZE", str(size)) for size in sizes)
        times = [cpu_time(line, folder) for line in (few, many)]
        cells = [f"{sizes[0]:,} and {sizes[1]:,} {name}", *map(milliseconds, times)]
        yield [*cells, *against(times[1], many, folder, release)]


def against(ours: float, line: str, folder: Path, release: Path | None) -> list[str]:
    """Write the cells for an earlier release's time, and for how many times faster we are."""
    if release is None:
        return ["", ""]
    theirs = cpu_time(line, folder, release)
    over = "over " * (theirs > PATIENCE - 1)
    return [over + milliseconds(theirs), f"{over}{theirs / ours:.1f}x"]


def others(folder: Path, release: Path | None) -> Iterator[list[str]]:
    """Time the other commands."""
    for name, line in {
        "`fit --components 1,2,3,4`, 272 points": "fit gaussian-mixture {}/geyser.csv --data x,y "
        "--components 1,2,3,4 --seed 1",
        "`check`, 1 file": "check {}/class1 --seed 1",
        "`check`, 10 files": "check {}/class10 --seed 1",
        "`new`": "new beta-binomial {}/new.py",
        "`explore`": "explore beta-binomial {}/sliders.html",
        "`run`, one lesson": "run beta-binomial --out {}",
    }.items():
        yield [name, milliseconds(cpu_time(line, folder)), "", ""]
    ours = cpu_time(line := DEMO + " --out {}", folder)
    yield ["`make demo`, empty cache", milliseconds(ours), *against(ours, line, folder, release)]


def main() -> None:
    """Print the tables."""
    release = Path(sys.argv[1]) if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = folder / "data.csv"
        exact, plain = [*FIT.split(), "--method", "exact"], ["-c", PLAIN_PYMC, str(path)]

        answer = write_data(path, 100)
        # The first pair warms the disk caches. Taking turns spreads any other load evenly.
        pairs = [
            [measure(words, *answer).seconds for words in ([*exact, str(path)], plain)]
            for _ in range(1 + REPEATS)
        ]
        ours, theirs = map(statistics.median, zip(*pairs[1:], strict=True))
        header = ["Poisson rate, 100 rows", "`fit --method exact`", "Plain PyMC", "Ratio", "Target"]
        cells = [milliseconds(ours), milliseconds(theirs), f"{ours / theirs:.2f}", "0.5"]
        print_table(header, [["Whole process", *cells]])

        files = {rows: folder / f"rows{rows}.csv" for rows in (10**5, 10**6)}
        costs = [measure([*exact, str(x)], *write_data(x, rows)) for rows, x in files.items()]
        times = ["Time", *(milliseconds(cost.seconds) for cost in costs)]
        sizes = ["Peak memory", *(f"{cost.megabytes:.0f} MB" for cost in costs)]
        print_table(["`fit --method exact`", "100,000 rows", "1,000,000 rows"], [times, sizes])

        write_files(folder)
        earlier = ["Earlier release", "Ratio"]
        print_table(["`fit --report`", "Smaller", "Larger", *earlier], fits(folder, release))
        print_table(["Command", "CPU time", *earlier], others(folder, release))


if __name__ == "__main__":
    main()
