"""Runs nutpie's NUTS on a compiled kernel."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import nutpie
import pyarrow
from numba import types
from nutpie.compile_pymc import CompiledPyMCModel

from closedform.sampling.backend.compiler import NUMBERS, c_function, cache_key
from closedform.sampling.backend.kernel import CompiledDensity
from closedform.sampling.points import Unsupported
from closedform.sampling.report import Reporter

# Each running chain has a working memory of its own, of up to 80 MB.
MAX_RUNNING = 8
_STATISTICS = ("diverging", "energy", "logp", "n_steps", "depth", "step_size", "mean_tree_accept")
# What nutpie calls to record a draw. The model's variables are worked out later, in bulk.
_RECORD = """
def record(size, expanded, position, out, table):
    for index in range(size):
        out[index] = position[index]
    return 0
"""
_RECORD_SIGNATURE = types.int64(types.uint64, types.uint64, NUMBERS, NUMBERS, types.voidptr)


@dataclass(frozen=True)
class ChainSettings:
    """How carefully to sample; the defaults are nutpie's.

    Attributes
    ----------
    thin, tune
        One draw in every `thin` is kept, after `tune` draws of warm-up.
    target_accept
        The acceptance rate that the step size is tuned to. A higher one gives smaller steps.
    low_rank
        Whether the mass matrix learns the strongest correlations, as well as the scales.
    """

    thin: int = 1
    tune: int = 400
    target_accept: float = 0.8
    low_rank: bool = False

    def __str__(self) -> str:
        parts = ["low-rank adaptation"] if self.low_rank else []
        parts += [f"one draw in {self.thin} kept"] if self.thin > 1 else []
        return "; ".join([*parts, f"target acceptance {self.target_accept}"])


@dataclass
class Chains:
    """The kept draws as (chain, draw, coordinate), their statistics, and the gradients spent."""

    positions: np.ndarray
    statistics: dict[str, np.ndarray]
    gradients: int

    @property
    def rows(self) -> np.ndarray:
        """The positions with one row for each draw, chain after chain."""
        return self.positions.reshape(-1, self.positions.shape[-1])


def run_chains(
    kernel: CompiledDensity,
    starts: Sequence[np.ndarray],
    draws: int,
    settings: ChainSettings,
    generator: np.random.Generator,
    reporter: Reporter,
) -> Chains:
    """Run one chain from each start."""
    samplers: deque[Any] = deque()
    traces = []

    def collect() -> None:
        traces.append(samplers[0].wait().get_arrow_trace())
        samplers.popleft()

    with reporter.progress(len(starts) * (settings.tune + draws * settings.thin)) as callback:
        try:
            # A sampler for each chain, because nutpie cannot be told which start is whose.
            for chain, start in enumerate(starts):
                sampler = nutpie.sample(
                    _as_nutpie_model(kernel.for_thread(), start),
                    draws=draws * settings.thin,
                    tune=settings.tune,
                    chains=1,
                    seed=int(generator.integers(1, 2**63)),
                    target_accept=settings.target_accept,
                    adaptation="low_rank" if settings.low_rank else "diag",
                    progress_bar=False,
                    progress_callback=callback(chain),
                    blocking=False,
                    return_raw_trace=True,
                )
                samplers.append(sampler)
                if len(samplers) == MAX_RUNNING:
                    collect()
            while samplers:
                collect()
        except BaseException as error:
            for sampler in samplers:
                # One that has finished has nothing to cancel, and must not hide a Ctrl-C.
                with suppress(BaseException):
                    sampler.cancel()
            # A panic in nutpie's Rust code is no Exception, and would end the program.
            if type(error).__name__ == "PanicException":
                raise Unsupported("nutpie gave up on its gradient") from error
            raise

    kept = slice(settings.tune + settings.thin - 1, None, settings.thin)
    positions = [_column(values[0], "position").reshape(-1, kernel.size) for values, _ in traces]
    statistics = {
        name: np.stack([_column(stats[0], name) for _, stats in traces]) for name in _STATISTICS
    }
    return Chains(
        np.stack([chain[kept] for chain in positions]),
        {name: values[:, kept] for name, values in statistics.items()},
        int(statistics["n_steps"].sum()),
    )


@cache
def _record_function() -> Any:
    return c_function(_RECORD, "record", _RECORD_SIGNATURE, cache_key(_RECORD))


def _column(batch: Any, name: str) -> np.ndarray:
    """One column of nutpie's Arrow table, as a flat array."""
    column = pyarrow.array(batch.column(name))
    return (column.flatten() if hasattr(column, "flatten") else column).to_numpy(False)


def _as_nutpie_model(kernel: CompiledDensity, start: np.ndarray) -> CompiledPyMCModel:
    """Dress a compiled density as the object that nutpie makes of a PyMC model."""
    shape = (kernel.size,)
    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=kernel.function,
        compiled_expand_func=_record_function(),
        initial_point_func=lambda seed: np.array(start),
        # Held by the sampler, so that the arrays outlive its threads.
        shared_data={"arrays": kernel.arrays},
        shared_var_keys={},
        user_data=kernel.table,
        n_expanded=kernel.size,
        shape_info=(["position"], [slice(0, kernel.size)], [shape]),
        logp_func=None,
        expand_func=None,
        _n_dim=kernel.size,
        _shapes={"position": shape},
        _coords={},
    )
