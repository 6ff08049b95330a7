"""Turns Python source into a C function with Numba, and looks after the cache on disk.

A compiled function is kept in PyTensor's cache under a key. The functions of a model's single
operations are kept there too, by PyTensor itself.
"""

import hashlib
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
from numba import types
from numba.core import caching
from numba.core.errors import NumbaWarning
from nutpie.compile_pymc import address_as_void_pointer
from pytensor.link.numba.cache import NUMBA_CACHE_PATH, compile_numba_function_src

from closedform.graph.internals import without_faulty_rewrites

NUMBERS = types.CPointer(types.float64)
# What nutpie calls: (size, position, gradient, log density, table) -> 0, or a reason for failure.
DENSITY_SIGNATURE = types.int64(types.uint64, NUMBERS, NUMBERS, NUMBERS, types.voidptr)
# Stands in for a slope of zero, at which nutpie panics while it tunes its step size.
LEAST_SLOPE = 1e-200


class DamagedCache(OSError):
    """A file in PyTensor's cache of compiled code cannot be read."""


@contextmanager
def compiling() -> Iterator[list[warnings.WarningMessage]]:
    """Enclose anything that may compile, and collect its warnings instead of showing them."""
    with warnings.catch_warnings(action="always", record=True) as notes, without_faulty_rewrites():
        warnings.simplefilter("ignore", NumbaWarning)
        try:
            yield notes
        except Exception as error:
            if _arose_in_cache(error):
                raise DamagedCache(
                    f"The cache of compiled code in {NUMBA_CACHE_PATH} is damaged. Delete that "
                    "folder, and it will be built again."
                ) from error
            raise


def cache_key(description: str) -> str:
    """Hash a description of a function together with all else that decides its compiled code."""
    versions = f"{pytensor.__version__} {pm.__version__} {pytensor.config.numba__fastmath}"
    return hashlib.sha256(f"{description} {versions}".encode()).hexdigest()


@cache
def source_hash() -> str:
    """Hash the modules that turn a model into compiled code."""
    names = ("compiled", "compiler", "program")
    sources = (Path(__file__).with_name(f"{name}.py").read_bytes() for name in names)
    return hashlib.sha256(b"".join(sources)).hexdigest()


def c_function(source: str, name: str, signature: Any, key: str | None, **names: Any) -> Any:
    """Compile the function `name` in `source`, or load it from the disk if `key` is there.

    The source may use `np`, `carray`, `pointer`, `LEAST_SLOPE` and the given `names`. A damaged
    entry of this key is deleted and built again.
    """
    names |= {"np": np, "carray": numba.carray, "pointer": address_as_void_pointer}
    function = compile_numba_function_src(source, name, globals() | names, cache_key=key)
    on_disk = key is not None and pytensor.config.numba__cache
    options: dict[str, Any] = {"cache": on_disk, "no_cpython_wrapper": True}
    try:
        with compiling():
            compiled = numba.njit(signature, **options)(function)
    except DamagedCache:
        for path in NUMBA_CACHE_PATH.glob(f"*{key}*"):
            path.unlink(missing_ok=True)
        with compiling():
            compiled = numba.njit(signature, **options)(function)
    # Unlike numba.cfunc, a dispatcher keeps alive the Python objects that its code points to.
    (result,) = compiled.overloads.values()
    wrapper: Any = types.CompileResultWAP(result)
    wrapper.dispatcher = compiled
    return wrapper


def _arose_in_cache(error: BaseException) -> bool:
    """Whether the error was raised while Numba loaded a compiled function from the disk."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code is caching.Cache.load_overload.__code__ for frame, _ in frames)
