"""The unconstrained coordinates that NUTS moves in, chosen for each variable by its prior."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.random import basic

from closedform.sampling.density import Density
from closedform.sampling.points import Values

# Below this shape, the logarithm of a Gamma variable has a tail far longer than its peak is wide.
SMALL_SHAPE = 0.5
# Other terms see a value no nearer to its bound than this, so that they never meet log(0).
LOG_FLOOR = -230.0
LOGIT_CEILING = 36.0


@dataclass
class Coordinates:
    """One variable as a function of unconstrained numbers.

    Attributes
    ----------
    free, start
        The input that NUTS moves, and where to begin.
    value, log_jacobian
        What the other terms see, and the correction to the density.
    prior, reported
        Where the value can underflow: the variable's term worked out from its logarithm, and the
        value without its floor.
    settings
        Inputs that can be tuned without compiling again.
    """

    free: Variable
    start: np.ndarray
    value: Variable
    log_jacobian: Variable
    prior: Variable | None = None
    reported: Variable | None = None
    settings: Values = field(default_factory=dict)


@dataclass
class Standardised(Coordinates):
    """A Normal variable with an unknown scale, as a z-score given its parents and its data.

    The data enter as one rough observation with a `precision` and a `location`. At precision 0
    this is the non-centred form, and at a high one the centred form, so it suits both.
    """

    scale: Variable = None

    def refit(
        self, z: np.ndarray, x: np.ndarray, scale: np.ndarray, slope: np.ndarray, bend: np.ndarray
    ) -> None:
        """Match the rough observation to the log density's slope and curvature in z."""
        precision, location = self.settings.values()
        new = precision + (bend - 1) / scale**2
        pull = (slope + z) / scale + precision * (location - x)
        usable = np.isfinite(new) & np.isfinite(pull) & (new * scale**2 > 1e-3)
        precision[...] = np.where(usable, new, 0)
        location[...] = np.where(usable, x + pull / np.where(usable, new, 1), 0)


def coordinates(density: Density, name: str, start: np.ndarray) -> Coordinates:
    """Coordinates for a continuous variable, given its starting value on PyMC's own scale."""
    node = density.variables[name].owner
    rule = next((rule for kind, rule in _RULES.items() if isinstance(node.op, kind)), None)
    parents = density.involved(density.variables[name])
    if rule and density.has_default_transform(name) and not any(map(density.is_discrete, parents)):
        special = rule(density, name, start, *node.op.dist_params(node))
        if special is not None:
            return special
    return transformed(density, name, start)


def transformed(density: Density, name: str, start: np.ndarray) -> Coordinates:
    """The coordinates that PyMC itself would use."""
    free = _input(start.shape)
    transform = density.model.rvs_to_transforms[density.model[name]]
    if transform is None:
        return Coordinates(free, start, free, pt.zeros(()))
    inputs = density.variables[name].owner.inputs
    log_jacobian = transform.log_jac_det(free, *inputs).sum()
    return Coordinates(free, start, transform.backward(free, *inputs), log_jacobian)


def _input(shape: tuple[int, ...]) -> Variable:
    return pt.tensor(dtype="float64", shape=shape)


def _is_small(density: Density, shape: Variable) -> bool:
    return shape in density.constants and bool((density.constants[shape] < SMALL_SHAPE).any())


def _stretch(free: Variable, left: Variable, right: Variable = None) -> tuple[Variable, Variable]:
    """t - exp(-t), and its log slope: a tail of length 1 / shape shrinks to log(1 / shape)."""
    below = (left < SMALL_SHAPE) * pt.exp(-free)
    if right is None:
        return free - below, pt.log1p(below)
    above = (right < SMALL_SHAPE) * pt.exp(free)
    return free - below + above, pt.log1p(below + above)


def _gamma(
    density: Density, name: str, start: np.ndarray, shape: Variable, scale: Variable
) -> Coordinates | None:
    if not _is_small(density, shape):
        return None
    free = _input(start.shape)
    log, log_slope = _stretch(free, shape)
    prior = (shape - 1) * log - pt.exp(log) / scale - shape * pt.log(scale) - pt.gammaln(shape)
    value = pt.exp(pt.maximum(log, LOG_FLOOR))
    origin = np.zeros(start.shape)
    return Coordinates(free, origin, value, (log + log_slope).sum(), prior, pt.exp(log))


def _beta(
    density: Density, name: str, start: np.ndarray, a: Variable, b: Variable
) -> Coordinates | None:
    if not (_is_small(density, a) or _is_small(density, b)):
        return None
    free = _input(start.shape)
    logit, log_slope = _stretch(free, a, b)
    log_p, log_q = -pt.softplus(-logit), -pt.softplus(logit)
    log_beta = pt.gammaln(a) + pt.gammaln(b) - pt.gammaln(a + b)
    prior = (a - 1) * log_p + (b - 1) * log_q - log_beta
    value = pt.sigmoid(pt.clip(logit, LOG_FLOOR, LOGIT_CEILING))
    log_jacobian = (log_p + log_q + log_slope).sum()
    return Coordinates(free, np.zeros(start.shape), value, log_jacobian, prior, pt.sigmoid(logit))


def _dirichlet(density: Density, name: str, start: np.ndarray, alpha: Variable) -> Coordinates:
    """Positive numbers divided by their sum, in logs.

    The sum is an extra variable, free to have any distribution. With Gamma(sum of alpha + number
    of observations), the numbers are independent in a Dirichlet-multinomial posterior.
    """
    shape = (*start.shape[:-1], start.shape[-1] + 1)
    free = _input(shape)
    small = alpha if alpha in density.constants else pt.ones(())
    log, log_slope = _stretch(free, small)
    log_sum = pt.log(pt.exp(log).sum(axis=-1, keepdims=True))
    log_p = log - log_sum
    prior = ((alpha - 1) * log_p).sum(axis=-1) + (
        pt.gammaln(alpha.sum(axis=-1)) - pt.gammaln(alpha).sum(axis=-1)
    )
    mass = density.constants[alpha][0].sum(axis=-1) if alpha in density.constants else shape[-1]
    total = np.broadcast_to(1.0 + mass + _observations(density, name, shape), shape[:-1])[..., None]
    of_sum = density.number(total) * log_sum - pt.exp(log_sum)
    log_jacobian = (log_p + log_slope).sum() + of_sum.sum()
    value = pt.exp(pt.maximum(log_p, LOG_FLOOR))
    origin = np.broadcast_to(np.log1p(total / shape[-1]), shape)
    return Coordinates(free, origin, value, log_jacobian, prior, pt.exp(log_p))


def _observations(density: Density, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """About how many draws each row of a Dirichlet variable governs. Only speed depends on it."""
    count, rows = np.zeros(shape[:-1]), np.prod(shape[:-1])
    for child in density.observed + density.informed:
        variable = density.variables[child]
        if name not in density.involved(variable):
            continue
        data = density.constants.get(density.symbols[child])
        if data is not None and type(variable.owner.op).__name__ == "MultinomialRV":
            count += data[0].sum(axis=-1) if data[0].shape == shape else data.sum() / rows
        else:
            lengths = variable.type.shape if data is None else data.shape[1:]
            count += (next(iter(lengths), None) or 1) / rows
    return count


def _normal(
    density: Density, name: str, start: np.ndarray, mean: Variable, sd: Variable
) -> Coordinates | None:
    if sd in density.constants or density.model.rvs_to_transforms[density.model[name]] is not None:
        return None
    free, precision, location = (_input(start.shape) for _ in range(3))
    shrinkage = 1 + precision * sd**2
    scale = sd / pt.sqrt(shrinkage)
    value = location + (mean - location) / shrinkage + scale * free
    settings = {precision: np.zeros((1, *start.shape)), location: np.zeros((1, *start.shape))}
    origin = np.zeros(start.shape)
    return Standardised(free, origin, value, pt.log(scale).sum(), settings=settings, scale=scale)


_RULES: dict[type, Callable[..., Coordinates | None]] = {
    basic.GammaRV: _gamma,
    basic.BetaRV: _beta,
    basic.DirichletRV: _dirichlet,
    basic.NormalRV: _normal,
}
