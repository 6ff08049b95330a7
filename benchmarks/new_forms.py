"""`cf.sample` against `pm.sample` on forms of model that no cache has seen.

    python -m benchmarks.new_forms [names of models, or parts of them]

The figure is that of `benchmarks.sampling`. Each one comes from a new process, whose cache holds
what every sampler compiled for two other models, and nothing else.
"""

import multiprocessing
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from benchmarks import textbook_models as models
from benchmarks.sampling import CHAINS, DRAWS, LIBRARIES, ROUTES, Row, Timing, launch
from benchmarks.timing import print_table

MEAN_TARGET, LEAST_TARGET = 3, 1
# The usual winner is first, so that the others can be stopped early.
RIVALS = ("numpyro", "nutpie", "pymc")
# No rival runs for longer than this many seconds.
LIMIT = 60


class Cache:
    """PyTensor's cache for the processes that are timed. Each finds it in the same state."""

    def __init__(self, folder: Path) -> None:
        self.live, self.saved = folder / "live", folder / "saved"
        flags = os.environ.get("PYTENSOR_FLAGS", "")
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={self.live}"
        for write in models.EARLIER:
            # NumPyro keeps nothing on the disk.
            for route in (route for route in ROUTES if route != "numpyro"):
                launch(_row(write, LIMIT), route, warm_up=True)()
        shutil.copytree(self.live, self.saved)

    def time(self, write: models.Writer, route: str, limit: float = LIMIT) -> Timing:
        """Restore the cache, and time one sampler on one model."""
        shutil.rmtree(self.live)
        shutil.copytree(self.saved, self.live)
        return launch(_row(write, limit), route)()

    def compiled(self) -> int:
        """Count the functions that Numba compiled in the latest run."""
        now, before = (len(list(folder.rglob("*.nbc"))) for folder in (self.live, self.saved))
        return now - before


def _row(write: models.Writer, limit: float) -> Row:
    return Row(write.__name__, LEAST_TARGET, partial(models.build, write), limit=limit)


def time_rivals(cache: Cache, write: models.Writer) -> dict[str, Timing]:
    """Time the samplers that can take the model.

    One is stopped when even independent draws could no longer make it the fastest.
    """
    timings: dict[str, Timing] = {}
    limit: float = LIMIT
    # Only PyMC's own samplers take discrete unknowns.
    for route in ["pymc"] if write in models.LOOPED else RIVALS:
        timings[route] = cache.time(write, route, limit)
        limit = min(limit, DRAWS * CHAINS / timings[route].speed)
    return timings


def lines(cache: Cache, chosen: list[models.Writer], ratios: list[float]) -> Iterator[list[str]]:
    """Yield a line of the table for each model, and add the varied models' ratios to `ratios`."""
    for write in chosen:
        ours, compiled = cache.time(write, "closedform"), cache.compiled()
        rivals = time_rivals(cache, write)
        # One that was stopped at LIMIT counts as if it had just finished with independent draws.
        timings = [each for each in rivals.values() if not each.stopped or each.seconds == LIMIT]
        best = max(timings, key=lambda each: each.speed)
        ratio = ours.speed / best.speed
        if write in models.VARIED:
            ratios.append(ratio)
        shown = [str(rivals.get(route, "cannot")) for route in RIVALS]
        outcome = f"{'over ' if best.stopped else ''}{ratio:.1f}x"
        yield [write.__name__.replace("_", " "), str(ours), str(compiled), *shown, outcome]


def main() -> None:
    """Print the table, and the ratios against their targets."""
    every, words = models.VARIED + models.LOOPED, sys.argv[1:] or [""]
    chosen = [write for write in every if any(word in write.__name__ for word in words)]
    if not chosen:
        raise SystemExit(f"No such model. The models are: {', '.join(x.__name__ for x in every)}.")
    multiprocessing.set_forkserver_preload(LIBRARIES)
    print("A new form of model: smallest bulk ESS per second (and wall time)\n")
    header = ["Model", "cf.sample", "Functions it compiled", "NumPyro", "nutpie", "PyMC"]
    ratios: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        print_table([*header, "Ratio to best"], lines(Cache(Path(folder)), chosen, ratios))
    if ratios:
        for name, ratio, target in (
            (
                f"Geometric mean over {len(ratios)} varied models",
                geometric_mean(ratios),
                MEAN_TARGET,
            ),
            ("Lowest", min(ratios), LEAST_TARGET),
        ):
            print(
                f"{name}: {ratio:.1f}x; target {target}x, {'met' if ratio >= target else 'MISSED'}"
            )


if __name__ == "__main__":
    main()
