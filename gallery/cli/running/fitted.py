"""The data that a model was fitted to, which ``pm.set_data`` may since have replaced.

PyMC predicts by putting new inputs in the place of the data. The model then no longer has the
posterior that the file worked out.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pymc as pm

import closedform as cf

# The calls that work out a posterior.
FITS = {pm: ("sample", "sample_smc", "fit", "find_MAP"), cf: ("exact", "sample", "compare")}


class Snapshot(NamedTuple):
    """A model's data by name, and the length and labels of each of its dimensions."""

    data: dict[str, np.ndarray]
    dimensions: dict[str, tuple[int, Any]]


class FitLog:
    """Watches the code fit models, and keeps the data of each one's last fit."""

    def __init__(self) -> None:
        self.snapshots: dict[pm.Model, Snapshot] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Record the fits inside this context."""
        with ExitStack() as stack:
            for module, names in FITS.items():
                for name in names:
                    recording = self._recording(getattr(module, name))
                    stack.enter_context(patch.object(module, name, recording))
            yield

    def restore(self, model: pm.Model) -> list[str]:
        """Give the model the data of its last fit again, and return the names that had changed."""
        if model not in self.snapshots:
            return []
        then, now = self.snapshots[model], _snapshot(model)
        changed = [
            name
            for name, values in then.data.items()
            if not np.array_equal(values, now.data[name], equal_nan=True)
        ]
        for name in changed:
            model[name].set_value(then.data[name])
        for name, dimension in then.dimensions.items():
            if dimension != now.dimensions[name]:
                model.set_dim(name, *dimension)
        return changed

    def _recording(self, fit: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(fit)
        def record(*arguments: Any, **keywords: Any) -> Any:
            given = [*arguments, *keywords.values(), pm.Model.get_context(error_if_none=False)]
            if model := next((each for each in given if isinstance(each, pm.Model)), None):
                self.snapshots[model.root] = _snapshot(model.root)
            return fit(*arguments, **keywords)

        return record


def _snapshot(model: pm.Model) -> Snapshot:
    """Copy what ``pm.set_data`` can change."""
    data = {each.name: each.get_value() for each in model.data_vars if hasattr(each, "get_value")}
    dimensions = {
        name: (int(length.get_value()), model.coords[name])
        for name, length in model.dim_lengths.items()
        if hasattr(length, "get_value")
    }
    return Snapshot(data, dimensions)
