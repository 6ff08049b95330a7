"""PyMC's own log density of a model, split into the prior and the likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile.mode import Mode
from pytensor.graph.replace import graph_replace

import closedform as cf

# A flattened value for each variable, by name.
type Point = dict[str, np.ndarray]


class JointDensity:
    """Evaluates a model at values of its unknowns. `data` holds each observed variable's values."""

    def __init__(self, model: pm.Model, shapes: dict[str, tuple[int, ...]]) -> None:
        self._audit, self._shapes = cf.Audit(model), shapes
        self._dtypes = {variable.name: variable.dtype for variable in model.free_RVs}
        self._transformed = _transforms(model)
        self.data = self._audit.data()

    def log_parts(self, point: Point, unknowns: list[str]) -> np.ndarray:
        """Return the log prior of these unknowns and the log likelihood, Potentials included."""
        values = self._shaped(point)
        terms = self._audit.log_factors(values)
        # A transform such as `ordered` narrows the support without showing in the density.
        for name, transformed in self._transformed(values | self.data).items():
            if np.isnan(transformed).any():
                terms[name] = -np.inf
        prior = sum(terms[name] for name in unknowns)
        likelihood = sum(term for name, term in terms.items() if name not in values)
        parts = np.array([prior, likelihood], dtype=float)
        return np.where(np.isnan(parts), -np.inf, parts)

    def with_deterministics(self, point: Point) -> Point:
        """Return the point with each Deterministic added; NaN for one that makes its own draw."""
        values = {name: np.full(shape, np.nan) for name, shape in self._shapes.items()}
        values |= self._audit.deterministics(self._shaped(point)) | point
        return {name: np.ravel(value).astype(float) for name, value in values.items()}

    def _shaped(self, point: Point) -> Point:
        return {
            name: point[name].reshape(self._shapes[name]).astype(dtype)
            for name, dtype in self._dtypes.items()
        }


def _transforms(model: pm.Model) -> Callable[[Point], Point]:
    """Return a function that takes each variable that has a transform to the sampler's scale."""
    inputs = {variable: variable.type() for variable in model.basic_RVs}
    forward = {
        variable.name: transform.forward(inputs[variable], *variable.owner.inputs)
        for variable in model.free_RVs
        if (transform := model.rvs_to_transforms[variable]) is not None
    }
    outputs: Any = graph_replace(list(forward.values()), inputs, strict=False) if forward else []
    mode = Mode("py", "fast_compile")
    function = pm.compile(list(inputs.values()), outputs, mode=mode, on_unused_input="ignore")

    def transformed(values: Point) -> Point:
        arguments = [np.asarray(values[each.name], each.dtype) for each in inputs]
        return dict(zip(forward, function(*arguments), strict=True)) if forward else {}

    return transformed
