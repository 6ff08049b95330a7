"""Refuses the counts that PyMC would change without a word while a model is built.

PyMC cuts 2.5 to 2 where it needs a whole number, and stores an array of integers in 32 bits, so
that 3,000,000,000 wraps round. The finished model holds no trace of either.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import pymc as pm
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Variable

# The parameters that PyMC casts to integers.
COUNT_PARAMETERS = {
    pm.Binomial: ("n",),
    pm.BetaBinomial: ("n",),
    pm.HyperGeometric: ("N", "k", "n"),
}
# Floating-point arithmetic may leave a count this far above a whole number, which does no harm.
ROUNDING_ERROR = 1e-9


class CountChanged(ValueError):
    """PyMC would store another number than the one that was given."""


@contextmanager
def refusing_changed_counts() -> Iterator[None]:
    """Make PyMC's calls raise `CountChanged`, so that the error points at the user's line."""
    new_variable, new_data, set_data = pm.Distribution.__new__, pm.Data, pm.Model.set_data
    # Data containers that are observed as counts, which `set_data` may fill again.
    containers: dict[Variable, str] = {}

    def checked_variable(cls: type, name: str, *arguments: Any, **keywords: Any) -> Any:
        variable = new_variable(cls, name, *arguments, **keywords)
        if (observed := keywords.get("observed")) is not None:
            _require_room(observed, name)
            if np.dtype(variable.dtype).kind in "iu":
                _require_whole(observed, name)
                if isinstance(observed, Variable):
                    containers[observed] = name
        return variable

    def checked_data(name: str, value: Any, **keywords: Any) -> Any:
        _require_room(np.array(value) if isinstance(value, list) else value, name)
        return new_data(name, value, **keywords)

    def checked_update(model: pm.Model, name: str, values: Any, coords: Any = None) -> None:
        _require_room(np.array(values) if isinstance(values, list) else values, name)
        set_data(model, name, values, coords)
        for container, observer in containers.items():
            _require_whole(container, observer)

    with ExitStack() as stack:
        stack.enter_context(patch.object(pm.Distribution, "__new__", checked_variable))
        stack.enter_context(patch.object(pm, "Data", checked_data))
        stack.enter_context(patch.object(pm.Model, "set_data", checked_update))
        for family in COUNT_PARAMETERS:
            stack.enter_context(patch.object(family, "dist", _checked_parameters(family)))
        yield


def _checked_parameters(family: Any) -> Callable[..., Any]:
    """Return the family's `dist`, refusing a fraction for a parameter that is a count."""
    dist = family.dist

    def checked(*arguments: Any, **keywords: Any) -> Any:
        variable = dist(*arguments, **keywords)
        given = inspect.signature(dist).bind(*arguments, **keywords).arguments
        for name in COUNT_PARAMETERS[family]:
            if not isinstance(given[name], Variable):  # an expression is not cast
                _require_whole(given[name], f"the {family.__name__}'s {name}")
        return variable

    return checked


def _require_whole(values: Any, name: str) -> None:
    if isinstance(values, Variable):
        values = values.eval(mode=Mode(linker="py", optimizer=None))
    numbers = np.ma.asarray(values, dtype=float).compressed()
    numbers = numbers[~np.isnan(numbers)]  # missing values, which PyMC imputes
    if (huge := numbers[np.abs(numbers) >= 2.0**63]).size:
        raise CountChanged(f"{name} holds {huge[0]:g}, which is too large for a count")
    if (cut := numbers[np.abs(numbers - np.trunc(numbers)) > ROUNDING_ERROR]).size:
        raise CountChanged(
            f"{name} must be a whole number, but holds {cut[0]}, "
            f"which PyMC would silently cut to {int(cut[0])}"
        )


def _require_room(values: Any, name: str) -> None:
    if isinstance(values, Variable) or not hasattr(values, "dtype"):
        return  # PyMC keeps plain Python numbers as floats
    numbers = np.ma.asarray(values).compressed()
    if numbers.dtype.kind == "i" and (wrapped := numbers[pm.intX(numbers) != numbers]).size:
        raise CountChanged(
            f"{name} holds {wrapped[0]}, which PyMC would silently turn into "
            f"{pm.intX(wrapped)[0]}: give the values as floats, with .astype(float)"
        )
