"""PyMC's transforms, for the variables whose elements are not each free on an interval.

The elements of an ordered vector, a Cholesky factor or a covariance matrix limit each other. PyMC's
transform writes such a variable as a function of numbers that are free, and so do we.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import Chain, Ordered
from pytensor.graph.basic import Variable

from closedform.graph.algebra import total
from closedform.graph.evaluation import Evaluator
from closedform.graph.internals import default_transform

# By PyMC's names: the default transforms that cover the whole support, and each value once.
_JOINT = {"cholesky-cov", "cholesky-cov-packed", "cholesky_corr", "simplex", "zerosum"}


def is_ordering(variable: Variable, transform: Any) -> bool:
    """Tell whether the transform is `ordered`, alone or after the variable's default transform."""
    steps = transform.transform_list if isinstance(transform, Chain) else [transform]
    if type(steps[-1]) is not Ordered:
        return False
    return [type(x) for x in steps[:-1]] in ([], [type(default_transform(variable))])


def joint_default(variable: Variable) -> Any:
    """Give the variable's default transform if it works on several elements at once, or None."""
    transform = default_transform(variable)
    return transform if getattr(transform, "name", None) in _JOINT else None


@dataclass(eq=False)
class Transform:
    """One variable's transform, at many points at once.

    The free numbers have a row for each point. `restricts` tells whether the transform rules out
    values that the prior allows, so that the prior no longer integrates to one.
    """

    rule: Any
    variable: Variable
    shape: tuple[int, ...]
    evaluator: Callable[[], Evaluator]
    restricts: bool

    @cached_property
    def _forward(self) -> tuple[Variable, Variable]:
        value = pt.tensor(dtype="float64", shape=self.shape)
        return value, self.rule.forward(value, *self.variable.owner.inputs)

    @cached_property
    def _free_shape(self) -> tuple[int, ...]:
        return self._at(*self._forward, np.ones((1, *self.shape))).shape[1:]

    @cached_property
    def _backward(self) -> tuple[Variable, Variable, Variable]:
        free, inputs = (
            pt.tensor(dtype="float64", shape=self._free_shape),
            self.variable.owner.inputs,
        )
        return free, self.rule.backward(free, *inputs), self.rule.log_jac_det(free, *inputs)

    def _at(self, symbol: Variable, expression: Variable, values: np.ndarray) -> np.ndarray:
        evaluate = self.evaluator()
        evaluate.memo[symbol] = values
        result = evaluate(expression)
        return np.broadcast_to(result, (len(values), *result.shape[1:]))

    @property
    def size(self) -> int:
        """The number of free numbers."""
        return math.prod(self._free_shape)

    def forward(self, values: np.ndarray) -> np.ndarray:
        """Turn values into free numbers, which are not finite for a value that is ruled out."""
        return self._at(*self._forward, values.astype(float)).reshape(len(values), -1)

    def backward(self, free: np.ndarray) -> np.ndarray:
        """Turn free numbers into values."""
        symbol, value, _ = self._backward
        return self._at(symbol, value, free.reshape(-1, *self._free_shape))

    def log_jacobian(self, free: np.ndarray) -> np.ndarray:
        """Give what turns a log density of the values into one of the free numbers."""
        symbol, _, log_jacobian = self._backward
        return total(self._at(symbol, log_jacobian, free.reshape(-1, *self._free_shape)))
