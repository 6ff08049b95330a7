"""Runs trials in other processes, so that a hang or a crash costs only one program."""

import logging
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from queue import SimpleQueue

from fuzz.outcomes import Outcome, Result

type Trial = Callable[[str, int], Result]


def run(
    trial: Trial, route: str, seeds: Iterable[int], jobs: int, timeout: float
) -> Iterator[Result]:
    """The result of `trial(route, seed)` for each seed, in order."""
    workers = [_Worker(trial) for _ in range(jobs)]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def one(seed: int) -> Result:
        worker = idle.get()
        try:
            return worker.ask(route, seed, timeout)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(jobs)
    try:
        yield from threads.map(one, seeds)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()


class _Worker:
    """A process that is started when it is needed, and replaced if it hangs or dies."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._process: multiprocessing.process.BaseProcess | None = None

    def ask(self, route: str, seed: int, timeout: float) -> Result:
        if self._process is None:
            self._start()
        self._connection.send((route, seed))
        try:
            if self._connection.poll(timeout):
                return self._connection.recv()
            result = Result(route, seed, Outcome.TIMED_OUT, f"after {timeout:g} s", timeout)
        except (EOFError, ConnectionError):
            result = Result(route, seed, Outcome.TRACEBACK, "the process died")
        self.stop()
        return result

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._trial, theirs))
        self._process.start()
        theirs.close()
        # The time for imports is not charged to the first program.
        self._connection.recv()


def _serve(trial: Trial, connection: Connection) -> None:
    # PyTensor logs each rewrite that fails on an invalid model, and PyMC each run of a sampler.
    logging.disable(logging.ERROR)
    connection.send("ready")
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        connection.send(trial(*request))
