"""Runs nutpie's NUTS on a compiled kernel."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel

from closedform.sampling.backend.kernel import Kernel, copy_function
from closedform.sampling.points import Unsupported
from closedform.sampling.report import Reporter

_STATISTICS = ("diverging", "energy", "logp", "n_steps", "depth", "step_size", "mean_tree_accept")


@dataclass(frozen=True)
class Plan:
    """How carefully to sample. One draw in every `thin` is kept."""

    thin: int = 1
    tune: int = 400
    target_accept: float = 0.8
    low_rank: bool = False

    def __str__(self) -> str:
        parts = ["low-rank adaptation"] if self.low_rank else []
        parts += [f"one draw in {self.thin} kept"] if self.thin > 1 else []
        return "; ".join([*parts, f"target acceptance {self.target_accept}"])


@dataclass
class Run:
    """Kept draws as (chain, draw, coordinate), their statistics, and the gradients spent."""

    positions: np.ndarray
    statistics: dict[str, np.ndarray]
    gradients: int


def run_chains(
    kernel: Kernel,
    starts: Sequence[np.ndarray],
    draws: int,
    plan: Plan,
    generator: np.random.Generator,
    reporter: Reporter,
) -> Run:
    """Run one chain from each start."""
    samplers = []
    with reporter.progress(len(starts) * (plan.tune + draws * plan.thin)) as callback:
        try:
            # A sampler for each chain, because nutpie cannot be told which start is whose.
            for chain, start in enumerate(starts):
                sampler = nutpie.sample(
                    _as_nutpie_model(kernel, start),
                    draws=draws * plan.thin,
                    tune=plan.tune,
                    chains=1,
                    seed=int(generator.integers(1, 2**63)),
                    target_accept=plan.target_accept,
                    adaptation="low_rank" if plan.low_rank else "diag",
                    progress_bar=False,
                    progress_callback=callback(chain),
                    blocking=False,
                    return_raw_trace=True,
                )
                samplers.append(sampler)
            traces = [sampler.wait().get_arrow_trace() for sampler in samplers]
        except BaseException as error:
            for sampler in samplers:
                # One that has finished has nothing to cancel, and must not hide a Ctrl-C.
                with suppress(BaseException):
                    sampler.cancel()
            # A panic in nutpie's Rust code is no Exception, and would end the program.
            if type(error).__name__ == "PanicException":
                raise Unsupported("nutpie gave up on its gradient") from error
            raise

    kept = slice(plan.tune + plan.thin - 1, None, plan.thin)
    positions = [_column(values[0], "position").reshape(-1, kernel.size) for values, _ in traces]
    statistics = {
        name: np.stack([_column(stats[0], name) for _, stats in traces]) for name in _STATISTICS
    }
    return Run(
        np.stack([chain[kept] for chain in positions]),
        {name: values[:, kept] for name, values in statistics.items()},
        int(statistics["n_steps"].sum()),
    )


def _column(batch: Any, name: str) -> np.ndarray:
    column = pyarrow.array(batch.column(name))
    return (column.flatten() if hasattr(column, "flatten") else column).to_numpy(False)


def _as_nutpie_model(kernel: Kernel, start: np.ndarray) -> CompiledPyMCModel:
    shape = (kernel.size,)
    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=kernel.function,
        compiled_expand_func=copy_function(),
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
