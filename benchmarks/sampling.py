"""`cf.sample` against `pm.sample` with nutpie, with PyMC's NUTS and with NumPyro.

    python -m benchmarks.sampling [words that a row's name must contain]

The figure is the smallest bulk ESS per second of wall time, compilation included, for 4 x 1000
draws. Each one comes from a new process that has imported the libraries and nothing more.
"""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import pymc as pm

import closedform as cf
from benchmarks import sampling_models as models
from benchmarks.timing import milliseconds, print_table

ROUTES = ("closedform", "nutpie", "pymc", "numpyro")
LIBRARIES = ["pymc", "arviz", "nutpie", "numba", "numpyro", "sklearn.datasets", "sklearn.mixture"]
DRAWS, CHAINS = 1000, 4
PATIENCE = 300
# Enough to compile. A rival whose few draws take longer has filled its cache by then.
WARM_UP_SECONDS = 50


@dataclass(frozen=True)
class Row:
    """`limit` is the time after which a rival is stopped; `rival` is its model, if another."""

    name: str
    target: float
    build: models.Builder
    rival: models.Builder | None = None
    limit: float = 20
    again: bool = False
    empty_cache: bool = False


@dataclass(frozen=True)
class Timing:
    """One run's wall time and smallest bulk ESS; `stopped` if it overran its limit."""

    seconds: float
    ess: float
    stopped: bool = False

    @property
    def speed(self) -> float:
        """The effective draws a second."""
        return self.ess / self.seconds

    def __str__(self) -> str:
        if self.stopped:
            return f"over {self.seconds:.0f} s"
        return f"{self.speed:,.0f} ({milliseconds(self.seconds)})"


ROWS = [
    *(Row(f"first call, {name}", 2, partial(models.example, name)) for name in models.GALLERY),
    Row("again, beta_binomial", 10, models.other_coin, again=True),
    Row("again, poisson_rate", 10, models.other_counts, again=True),
    Row("again, linear_regression", 10, models.other_line, again=True),
    *(
        Row(f"a million, {family}", 5, partial(models.million, family), limit=8)
        for family in ("Bernoulli", "Poisson", "Normal")
    ),
    Row("mixture, 300 points", 5, models.wishart_mixture, models.lkj_mixture, limit=30),
    Row("empty cache, beta_binomial", 1, models.other_coin, empty_cache=True, limit=30),
]


def draw(route: str, model: pm.Model, seed: int, **options: Any) -> Any:
    """Sample a model by our sampler or by one of PyMC's."""
    options = {"draws": DRAWS, "chains": CHAINS, "progressbar": False} | options
    if route == "closedform":
        return cf.sample(model, random_seed=seed, **options)
    # PyMC's NUTS is quicker in forked processes than in spawned ones.
    options |= {"mp_ctx": "fork", "cores": os.cpu_count()} if route == "pymc" else {}
    return pm.sample(
        model=model,
        nuts_sampler=route,
        random_seed=seed,
        compute_convergence_checks=False,
        **options,
    )


def smallest_ess(model: pm.Model, tree: Any) -> float:
    """After aligning a mixture's labels, which is not charged to the rivals."""
    from closedform.sampling.density import Density
    from closedform.sampling.diagnostics import diagnose_arrays
    from closedform.sampling.relabel.labels import find_symmetry

    arrays = {rv.name: tree["posterior"][rv.name].values for rv in model.free_RVs}
    if symmetry := find_symmetry(Density(model)):
        flat = symmetry.aligned({name: np.concatenate(x) for name, x in arrays.items()})
        arrays = {name: flat[name].reshape(x.shape) for name, x in arrays.items()}
    return diagnose_arrays(arrays, 0).ess_bulk


def measure(row: Row, route: str, warm_up: bool, pipe: Connection) -> None:
    """In a process of its own. Sends None when the clock starts and stops, and then the timing."""
    os.setsid()
    for library in LIBRARIES:
        __import__(library)
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    build = row.build if route == "closedform" else row.rival or row.build
    if warm_up or row.again:
        brief: dict[str, Any] = {"draws": 10, "chains": 1}
        draw(route, build(0), 0, **brief, **({} if route == "closedform" else {"tune": 1}))
    pipe.send(None)
    runs = []
    for seed in [] if warm_up else [1, 2, 3] if row.again else [0]:
        model = build(seed)
        start = time.perf_counter()
        runs.append((model, draw(route, model, seed), time.perf_counter() - start))
    pipe.send(None)
    timings = [Timing(seconds, smallest_ess(model, tree)) for model, tree, seconds in runs]
    pipe.send(sorted(timings, key=lambda each: each.speed)[len(timings) // 2] if runs else None)


def launch(row: Row, route: str, *, warm_up: bool = False) -> Callable[[], Timing]:
    """Start a measurement, and return the function that waits for it."""
    context: Any = multiprocessing.get_context("spawn" if row.empty_cache else "forkserver")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=measure, args=(row, route, warm_up, sender))
    process.start()
    sender.close()
    limit = PATIENCE if route == "closedform" else row.limit
    ready_by = time.monotonic() + (
        WARM_UP_SECONDS if warm_up and route != "closedform" else PATIENCE
    )

    def wait() -> Timing:
        try:
            ready = receiver.poll(max(0, ready_by - time.monotonic())) and receiver.recv() is None
            if not ready or not receiver.poll(limit):
                # Credited as if it had just then finished with independent draws.
                return Timing(limit, DRAWS * CHAINS, stopped=True)
            receiver.recv()
            return receiver.recv()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.join()

    return wait


def timings(row: Row) -> Iterator[Timing]:
    """Time each route in turn, after warming the disk cache if the row allows that."""
    if not row.empty_cache and not row.again:
        for wait in [launch(row, route, warm_up=True) for route in ROUTES]:
            wait()
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    for route in ROUTES:
        with tempfile.TemporaryDirectory() as folder:
            if row.empty_cache:
                os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={folder}"
            yield launch(row, route)()
            os.environ["PYTENSOR_FLAGS"] = flags


def line(row: Row) -> list[str]:
    """Measure one row of the table."""
    ours, *rivals = timings(row)
    best = max(rivals, key=lambda each: each.speed)
    ratio = ours.speed / best.speed
    shown = f"{'over ' if best.stopped else ''}{ratio:.1f}x"
    outcome = "met" if ratio >= row.target else "unknown" if best.stopped else "MISSED"
    return [row.name, *map(str, (ours, *rivals)), shown, f"{row.target:g}x, {outcome}"]


def main() -> None:
    """Print the table."""
    multiprocessing.set_forkserver_preload(LIBRARIES)
    rows = [row for row in ROWS if all(word in row.name for word in sys.argv[1:])]
    if not rows:
        raise SystemExit(f"No such row. The rows are: {'; '.join(row.name for row in ROWS)}.")
    print("Smallest bulk ESS per second (and wall time)\n")
    header = ["Work", "cf.sample", "nutpie", "PyMC NUTS", "NumPyro", "Ratio to best", "Target"]
    print_table(header, map(line, rows))


if __name__ == "__main__":
    main()
