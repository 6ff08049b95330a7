"""The unconstrained coordinates that NUTS moves in, chosen for each variable by its prior."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.random import basic

from closedform.sampling.density import Density
from closedform.sampling.points import Values

# Below this shape, the logarithm of a Gamma variable has a tail far longer than its peak is wide.
SMALL_SHAPE = 0.5
# Other terms see a value no nearer to its bound than this, so that they never meet log(0).
# The first is 1e-100, whose cube floats still hold; past the second, a probability rounds to 1.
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
    inverse
        The coordinates for a value of the variable's symbol. Being for starts, it may be rough.
    prior
        The variable's own term, where working it out from the value would lose digits.
    reported, floor
        Where the value can underflow: the value without its floor, and a setting that scales the
        floor's logarithm. It is 1 for sampling.
    settings
        Inputs that can be tuned without compiling again.
    """

    free: Variable
    start: np.ndarray
    value: Variable
    log_jacobian: Variable
    inverse: Variable
    prior: Variable | None = None
    reported: Variable | None = None
    floor: np.ndarray | None = None
    settings: Values = field(default_factory=dict)

    @property
    def is_transformed(self) -> bool:
        """Whether the coordinates are logarithms, logits or the like, on which 30 is extreme."""
        return self.value is not self.free


@dataclass
class Standardised(Coordinates):
    """A Normal variable with an unknown scale, as a z-score given its parents and its data.

    The data enter as one rough observation with a `precision` and a `location`. At precision 0
    this is the non-centred form, and at a high one the centred form, so it suits both. It
    is the partial non-centring of Papaspiliopoulos, Roberts and Sköld (2007).
    """

    scale: Variable = None

    @property
    def is_transformed(self) -> bool:
        """False, since the value is linear in the z-score."""
        return False

    def refit(
        self,
        value: np.ndarray,
        scale: np.ndarray,
        z: np.ndarray,
        slope: np.ndarray,
        curvature: np.ndarray,
    ) -> None:
        """Match the rough observation to the log density's slope and curvature in z at a point."""
        precision, location = self.settings.values()
        new_precision = precision + (curvature - 1) / scale**2
        data_slope = (slope + z) / scale + precision * (location - value)
        # Data that add under a thousandth to the precision are better left out.
        usable = np.isfinite(new_precision + data_slope) & (new_precision * scale**2 > 1e-3)
        precision[...] = np.where(usable, new_precision, 0)
        location[...] = np.where(usable, value + data_slope / np.where(usable, new_precision, 1), 0)


def coordinates(density: Density, name: str, start: np.ndarray) -> Coordinates:
    """Choose coordinates for a continuous variable, given its start in PyMC's own coordinates."""
    node = density.variables[name].owner
    rule = next((rule for kind, rule in _RULES.items() if isinstance(node.op, kind)), None)
    parents = density.involved(density.variables[name])
    if rule and density.has_default_transform(name) and not any(map(density.is_discrete, parents)):
        special = rule(density, name, start, *node.op.dist_params(node))
        if special is not None:
            return special
    return transformed(density, name, start)


def transformed(density: Density, name: str, start: np.ndarray) -> Coordinates:
    """Return the coordinates that PyMC itself would use."""
    free, symbol, transform = (
        _input(start.shape),
        density.symbols[name],
        transform_of(density, name),
    )
    if transform is None:
        return Coordinates(free, start, free, pt.zeros(()), symbol)
    inputs = density.variables[name].owner.inputs
    value, inverse = transform.backward(free, *inputs), transform.forward(symbol, *inputs)
    return Coordinates(free, start, value, transform.log_jac_det(free, *inputs).sum(), inverse)


def transform_of(density: Density, name: str) -> Any:
    """Return PyMC's transform of the variable, or None."""
    return density.model.rvs_to_transforms.get(density.model[name])


def _input(shape: tuple[int, ...]) -> Variable:
    return pt.tensor(dtype="float64", shape=shape)


def _floor() -> tuple[Variable, dict[str, Any]]:
    """An input that scales the floors, and the fields of `Coordinates` that declare it."""
    symbol, setting = _input(()), np.ones(1)
    return symbol, {"floor": setting, "settings": {symbol: setting}}


def _is_small(density: Density, shape: Variable) -> bool:
    return shape in density.constants and bool((density.constants[shape] < SMALL_SHAPE).any())


def _stretch(free: Variable, left: Variable, right: Variable = None) -> tuple[Variable, Variable]:
    """t - exp(-t), and its log slope: a tail of length 1 / shape shrinks to log(1 / shape)."""
    below = (left < SMALL_SHAPE) * pt.exp(-free)
    if right is None:
        return free - below, pt.log1p(below)
    above = (right < SMALL_SHAPE) * pt.exp(free)
    return free - below + above, pt.log1p(below + above)


def _unstretch(stretched: Variable, left: Variable, right: Variable = np.inf) -> Variable:
    """Roughly the inverse of `_stretch`."""
    is_stretched = pt.switch(stretched < 0, left, right) < SMALL_SHAPE
    return pt.switch(is_stretched, pt.sign(stretched) * pt.log1p(abs(stretched)), stretched)


def _gamma(
    density: Density, name: str, start: np.ndarray, shape: Variable, scale: Variable
) -> Coordinates | None:
    """A stretched logarithm, for a Gamma variable with a small shape."""
    if not _is_small(density, shape):
        return None
    free, (floor, floor_fields) = _input(start.shape), _floor()
    log, log_slope = _stretch(free, shape)
    return Coordinates(
        free=free,
        start=np.zeros(start.shape),
        value=pt.exp(pt.maximum(log, floor * LOG_FLOOR)),
        log_jacobian=(log + log_slope).sum(),
        inverse=_unstretch(pt.log(density.symbols[name]), shape),
        prior=(shape - 1) * log - pt.exp(log) / scale - shape * pt.log(scale) - pt.gammaln(shape),
        reported=pt.exp(log),
        **floor_fields,
    )


def _beta(
    density: Density, name: str, start: np.ndarray, a: Variable, b: Variable
) -> Coordinates | None:
    """A stretched logit, for a Beta variable with a small shape."""
    if not (_is_small(density, a) or _is_small(density, b)):
        return None
    free, (floor, floor_fields) = _input(start.shape), _floor()
    logit, log_slope = _stretch(free, a, b)
    log_p, log_q = -pt.softplus(-logit), -pt.softplus(logit)
    log_beta = pt.gammaln(a) + pt.gammaln(b) - pt.gammaln(a + b)
    return Coordinates(
        free=free,
        start=np.zeros(start.shape),
        value=pt.sigmoid(pt.clip(logit, floor * LOG_FLOOR, floor * LOGIT_CEILING)),
        log_jacobian=(log_p + log_q + log_slope).sum(),
        inverse=_unstretch(pt.special.logit(density.symbols[name]), a, b),
        prior=(a - 1) * log_p + (b - 1) * log_q - log_beta,
        reported=pt.sigmoid(logit),
        **floor_fields,
    )


def _dirichlet(density: Density, name: str, start: np.ndarray, alpha: Variable) -> Coordinates:
    """Positive numbers divided by their sum, in logs.

    The sum is an extra variable, free to have any distribution. With Gamma(sum of alpha + number
    of observations), the numbers are independent in a Dirichlet-multinomial posterior.
    """
    shape = (*start.shape[:-1], start.shape[-1] + 1)
    free, (floor, floor_fields) = _input(shape), _floor()
    small = alpha if alpha in density.constants else pt.ones(())
    log, log_slope = _stretch(free, small)
    log_sum = pt.log(pt.exp(log).sum(axis=-1, keepdims=True))
    log_p = log - log_sum
    prior = ((alpha - 1) * log_p).sum(axis=-1) + (
        pt.gammaln(alpha.sum(axis=-1)) - pt.gammaln(alpha).sum(axis=-1)
    )
    mass = density.constants[alpha][0].sum(axis=-1) if alpha in density.constants else shape[-1]
    total = np.broadcast_to(1.0 + mass + _observations(density, name, shape), shape[:-1])[..., None]
    sum_shape = density.number(total)
    log_density_of_sum = sum_shape * log_sum - pt.exp(log_sum)
    return Coordinates(
        free=free,
        start=np.broadcast_to(np.log1p(total / shape[-1]), shape),
        value=pt.exp(pt.maximum(log_p, floor * LOG_FLOOR)),
        log_jacobian=(log_p + log_slope).sum() + log_density_of_sum.sum(),
        inverse=_unstretch(pt.log(density.symbols[name] * sum_shape), small),
        prior=prior,
        reported=pt.exp(log_p),
        **floor_fields,
    )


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
    """A z-score, for a Normal variable with an unknown scale."""
    if sd in density.constants or transform_of(density, name) is not None:
        return None
    free, precision, location = (_input(start.shape) for _ in range(3))
    shrinkage = 1 + precision * sd**2
    centre, scale = location + (mean - location) / shrinkage, sd / pt.sqrt(shrinkage)
    # This is (value - mean) / sd, which as written is all rounding where sd is far below the mean.
    prior_z = (location - mean) * precision * sd / shrinkage + free / pt.sqrt(shrinkage)
    return Standardised(
        free=free,
        start=np.zeros(start.shape),
        value=centre + scale * free,
        log_jacobian=pt.log(scale).sum(),
        inverse=(density.symbols[name] - centre) / scale,
        prior=-(prior_z**2) / 2 - pt.log(sd) - np.log(2 * np.pi) / 2,
        settings={x: np.zeros((1, *start.shape)) for x in (precision, location)},
        scale=scale,
    )


_RULES: dict[type, Callable[..., Coordinates | None]] = {
    basic.GammaRV: _gamma,
    basic.BetaRV: _beta,
    basic.DirichletRV: _dirichlet,
    basic.NormalRV: _normal,
}
