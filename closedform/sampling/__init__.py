"""Posterior draws from any PyMC model, made without the exact engine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from closedform.sampling.run import SamplingWarning, sample

__all__ = ["SamplingWarning", "sample"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the diagnostics can be had without Numba and nutpie.
    if name not in __all__:
        raise AttributeError(f"module 'closedform.sampling' has no attribute {name!r}")
    return getattr(import_module("closedform.sampling.run"), name)
