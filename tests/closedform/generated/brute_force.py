"""Posterior moments from PyMC's own log density alone, by enumeration and SciPy's cubature."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from scipy import integrate, optimize

INTERPRETED = Mode(linker="py", optimizer=None)


@dataclass
class Reference:
    log_evidence: float
    mean: dict
    sd: dict


def batched(model, outputs):
    """Evaluate expressions of the value variables at many points at once."""
    outputs = rewrite_graph(
        outputs, include=(), custom_rewrite=in2out(local_check_parameter_to_ninf_switch)
    )
    inputs = [pt.tensor(shape=(None, *v.type.shape), dtype=v.dtype) for v in model.value_vars]
    outputs = vectorize_graph(outputs, dict(zip(model.value_vars, inputs, strict=True)))
    return pytensor.function(
        inputs, outputs, mode=INTERPRETED, on_unused_input="ignore", accept_inplace=True
    )


class Joint:
    """The joint density over PyMC's unconstrained space, with every discrete state listed."""

    def __init__(self, model, states):
        variables = [*model.free_RVs, *model.deterministics]
        self.names = [variable.name for variable in variables]
        outputs = model.replace_rvs_by_values(variables)
        self.function = batched(model, [model.logp(), *outputs])
        self.values = model.value_vars
        start = pm.initial_point.make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies={},
            return_transformed=True,
        )
        shapes = pytensor.function([], [each.shape for each in start], mode="FAST_COMPILE")()
        self.shapes = [tuple(shape) for shape in shapes]
        self.sizes = [int(np.prod(shape)) for shape in self.shapes]
        self.is_discrete = [not value.dtype.startswith("float") for value in self.values]
        ranges = [
            states.get(value.name, range(2))
            for value, size, discrete in zip(self.values, self.sizes, self.is_discrete, strict=True)
            for _ in range(size * discrete)
        ]
        self.states = np.array(list(product(*ranges)), dtype=int)
        self.dimension = sum(self.sizes) - len(ranges)

    def __call__(self, points):
        """The log density and each variable's values, with the axes (point, state, ...)."""
        grid = (len(points), len(self.states))
        columns = {
            False: np.repeat(points, grid[1], axis=0),
            True: np.tile(self.states, (grid[0], 1)),
        }
        inputs = []
        for value, shape, size, kind in zip(
            self.values, self.shapes, self.sizes, self.is_discrete, strict=True
        ):
            taken, columns[kind] = columns[kind][:, :size], columns[kind][:, size:]
            inputs.append(taken.reshape(-1, *shape).astype(value.dtype))
        with np.errstate(all="ignore"):
            log_density, *values = self.function(*inputs)
        log_density = np.where(np.isfinite(log_density), log_density, -np.inf)
        return log_density.reshape(grid), [
            np.asarray(each, dtype=float).reshape(*grid, -1) for each in values
        ]


def brute_force(model, states=None):
    """For up to two continuous scalars, and discrete variables over `states` (else 0 and 1)."""
    joint = Joint(model, states or {})

    def stretched(points):
        # Through sinh, a finite box holds heavy tails as well.
        log_density, values = joint(np.sinh(points))
        return log_density + np.log(np.cosh(points)).sum(axis=1, keepdims=True), values

    low, high = np.full(joint.dimension, -14.0), np.full(joint.dimension, 14.0)
    for _ in range(3 if joint.dimension else 1):
        count = 401 if joint.dimension == 1 else 57
        points = np.array(list(product(*np.linspace(low, high, count).T)))
        log_density, values = stretched(points)
        peak = log_density.max()
        if peak == -np.inf:
            return Reference(-np.inf, {}, {})
        bulk, step = points[log_density.max(axis=1) > peak - 45], (high - low) / (count - 1)
        low, high = bulk.min(axis=0) - step, bulk.max(axis=0) + step
    if joint.dimension == 1:
        # Cubature can overlook a jump close to the end of its interval, so end at the jump.
        def excess(point):
            return max(stretched(np.array([[point]]))[0].max() - peak + 45, -1)

        low, high = (
            [optimize.bisect(excess, inner, outer) if excess(outer) < 0 else outer]
            for inner, outer in ((bulk.min(), low[0]), (bulk.max(), high[0]))
        )
    edges = np.cumsum([each.shape[-1] for each in values])[:-1]
    centre = np.concatenate(values, axis=-1)[
        np.unravel_index(log_density.argmax(), log_density.shape)
    ]

    def integrand(points):
        log_density, values = stretched(points)
        weights = np.exp(log_density - peak)[..., None]
        offsets = np.where(weights > 0, np.concatenate(values, axis=-1) - centre, 0)
        # Adding 1 keeps a first moment near zero from asking for endless relative precision.
        terms = [weights, weights * (offsets + 1) ** 2, weights * offsets**2]
        return np.concatenate(terms, axis=-1).sum(axis=1)

    if joint.dimension:
        result = integrate.cubature(integrand, low, high, rtol=1e-7, max_subdivisions=400)
        assert result.status == "converged", "the reference itself failed"
        totals = result.estimate
    else:
        totals = integrand(points)[0]
    shifted, second = np.split(totals[1:] / totals[0], 2)
    first = (shifted - second - 1) / 2
    mean, sd = centre + first, np.sqrt(np.maximum(second - first**2, 0))
    return Reference(
        peak + np.log(totals[0]),
        dict(zip(joint.names, np.split(mean, edges), strict=True)),
        dict(zip(joint.names, np.split(sd, edges), strict=True)),
    )


def gaussian(model):
    """For a jointly Gaussian model: second differences of a quadratic are exact."""
    joint = Joint(model, {})
    size = joint.dimension
    steps = np.vstack([np.zeros(size), np.eye(size)])
    log_density = joint((steps[:, None] + steps).reshape(-1, size))[0].reshape(size + 1, -1)
    origin, single = log_density[0, 0], log_density[0, 1:]
    precision = single[:, None] + single - log_density[1:, 1:] - origin
    covariance = np.linalg.inv(precision)
    mean = covariance @ (single - origin + np.diag(precision) / 2)
    peak, values = joint(mean + steps)
    slopes = [each[1:, 0] - each[0, 0] for each in values]
    return Reference(
        peak[0, 0] + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2,
        {name: each[0, 0] for name, each in zip(joint.names, values, strict=True)},
        {
            name: np.sqrt(np.diag(slope.T @ covariance @ slope))
            for name, slope in zip(joint.names, slopes, strict=True)
        },
    )
