"""Timing and printing, for all the benchmarks."""

import statistics
import time
from collections.abc import Callable, Iterable
from itertools import chain


def median_seconds[T](
    prepare: Callable[[], T],
    work: Callable[[T], object],
    repeats: int,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The time of `work` on something newly prepared; the preparation is not timed."""
    times = []
    for _ in range(repeats):
        prepared = prepare()
        start = clock()
        work(prepared)
        times.append(clock() - start)
    return statistics.median(times)


def milliseconds(seconds: float) -> str:
    """Write a time to three digits, in milliseconds or else in seconds."""
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    """As Markdown, each row as soon as it is there."""
    for row in chain([header, ["---"] + ["--:"] * (len(header) - 1)], rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print()
