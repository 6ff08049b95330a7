"""Distributions that marginals need and SciPy lacks, with moments only where they exist."""

from typing import Any

import numpy as np
from scipy import special, stats

from closedform.graph.algebra import log_rising


class _Power(stats.rv_continuous):
    """sign * X ** exponent, for a positive variable X of the distribution `base`.

    The shapes are the exponent, the sign, and then those of `base`.
    """

    base: Any

    def _log_moments(self, exponent: Any, *shapes: Any) -> tuple[Any, Any]:
        """Return log E[Y] and log(E[Y^2] / E[Y]^2) for Y = X ** exponent."""
        raise NotImplementedError

    def _argcheck(self, exponent: Any, sign: Any, *shapes: Any) -> Any:
        return (exponent != 0) & np.all(np.greater(np.broadcast_arrays(*shapes), 0), axis=0)

    def _get_support(self, exponent: Any, sign: Any, *shapes: Any) -> Any:
        with np.errstate(divide="ignore"):
            first, second = (sign * np.float64(x) ** exponent for x in (self.base.a, self.base.b))
        return np.minimum(first, second), np.maximum(first, second)

    def _tail(self, lower: Any, y: Any, exponent: Any, *shapes: Any) -> np.ndarray:
        x = np.abs(y) ** (1 / exponent)
        return np.where(lower, self.base.cdf(x, *shapes), self.base.sf(x, *shapes))

    def _cdf(self, y: Any, exponent: Any, sign: Any, *shapes: Any) -> np.ndarray:
        return self._tail(exponent * sign > 0, y, exponent, *shapes)

    def _sf(self, y: Any, exponent: Any, sign: Any, *shapes: Any) -> np.ndarray:
        return self._tail(exponent * sign < 0, y, exponent, *shapes)

    def _ppf(self, q: Any, exponent: Any, sign: Any, *shapes: Any) -> np.ndarray:
        x = np.where(exponent * sign > 0, self.base.ppf(q, *shapes), self.base.isf(q, *shapes))
        return sign * x**exponent

    def _pdf(self, y: Any, *arguments: Any) -> np.ndarray:
        return np.exp(self._logpdf(y, *arguments))

    def _stats(self, exponent: Any, sign: Any, *shapes: Any) -> Any:
        # For both bases, E[X ** k] is finite just where k is above minus the first shape.
        with np.errstate(all="ignore"):
            log_mean, log_ratio = self._log_moments(exponent, *shapes)
            mean = np.where(shapes[0] + exponent > 0, np.exp(log_mean), np.inf)
            variance = np.where(shapes[0] + 2 * exponent > 0, mean**2 * np.expm1(log_ratio), np.inf)
        return sign * mean, variance, None, None


def _second_difference(start: Any, step: Any) -> np.ndarray:
    """Return log Gamma(start + 2 step) - 2 log Gamma(start + step) + log Gamma(start)."""
    centre = start + step
    direct = log_rising(centre, step) - log_rising(start, step)
    # For a small step the terms cancel, and Taylor's series about the centre is exact to 1e-12.
    series = sum(
        2 * step**k / special.factorial(k) * special.polygamma(k - 1, centre) for k in (2, 4, 6)
    )
    return np.where(centre > 100 * np.abs(step), series, direct)


class _GammaPower(_Power):
    """A power of a Gamma variable. SciPy's `gengamma` gives it moments that do not exist."""

    base = stats.gamma

    def _log_moments(self, exponent: Any, *shapes: Any) -> tuple[Any, Any]:
        (a,) = shapes
        return log_rising(a, exponent), _second_difference(a, exponent)

    def _logpdf(self, y: Any, exponent: Any, sign: Any, a: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            x = np.abs(y) ** (1 / exponent)
            kernel = np.where(x < np.inf, special.xlogy(a / exponent - 1, np.abs(y)) - x, -np.inf)
        return kernel - special.gammaln(a) - np.log(np.abs(exponent))

    def _entropy(self, exponent: Any, sign: Any, a: Any) -> Any:
        return stats.gamma.entropy(a) + np.log(abs(exponent)) + (exponent - 1) * special.digamma(a)


class _BetaPower(_Power):
    """A power of a Beta variable, such as the expected wait 1 / p."""

    base = stats.beta

    def _log_moments(self, exponent: Any, *shapes: Any) -> tuple[Any, Any]:
        a, b = shapes
        log_mean = log_rising(a, exponent) - log_rising(a + b, exponent)
        return log_mean, _second_difference(a, exponent) - _second_difference(a + b, exponent)

    def _logpdf(self, y: Any, exponent: Any, sign: Any, a: Any, b: Any) -> np.ndarray:
        size = np.abs(y)
        kernel = special.xlogy(a / exponent - 1, size)
        kernel = kernel + special.xlog1py(b - 1, -(size ** (1 / exponent)))
        return kernel - special.betaln(a, b) - np.log(np.abs(exponent))

    def _entropy(self, exponent: Any, sign: Any, a: Any, b: Any) -> Any:
        mean_log = special.digamma(a) - special.digamma(a + b)
        return stats.beta.entropy(a, b) + np.log(abs(exponent)) + (exponent - 1) * mean_log


gamma_power = _GammaPower(name="gamma_power", shapes="exponent, sign, a")
beta_power = _BetaPower(name="beta_power", shapes="exponent, sign, a, b")


class _GammaLogarithm(stats.rv_continuous):
    """slope * log(G) for a Gamma(a) variable G: SciPy's `loggamma`, with a slope of any sign."""

    def _argcheck(self, slope: Any, a: Any) -> Any:
        return (slope != 0) & (a > 0)

    def _logpdf(self, y: Any, slope: Any, a: Any) -> np.ndarray:
        return stats.loggamma.logpdf(y / slope, a) - np.log(np.abs(slope))

    def _pdf(self, y: Any, slope: Any, a: Any) -> np.ndarray:
        return np.exp(self._logpdf(y, slope, a))

    def _cdf(self, y: Any, slope: Any, a: Any) -> np.ndarray:
        x = y / slope
        return np.where(slope > 0, stats.loggamma.cdf(x, a), stats.loggamma.sf(x, a))

    def _sf(self, y: Any, slope: Any, a: Any) -> np.ndarray:
        return self._cdf(-y, -slope, a)

    def _ppf(self, q: Any, slope: Any, a: Any) -> np.ndarray:
        return slope * np.where(slope > 0, stats.loggamma.ppf(q, a), stats.loggamma.isf(q, a))

    def _rvs(self, slope: Any, a: Any, size: Any = None, random_state: Any = None) -> np.ndarray:
        return slope * stats.loggamma.rvs(a, size=size, random_state=random_state)

    def _stats(self, slope: Any, a: Any) -> Any:
        return slope * special.digamma(a), slope**2 * special.polygamma(1, a), None, None

    def _entropy(self, slope: Any, a: Any) -> Any:
        return stats.loggamma.entropy(a) + np.log(abs(slope))


gamma_logarithm = _GammaLogarithm(name="gamma_logarithm", shapes="slope, a")


class _GammaDifference(stats.rv_continuous):
    """gain * G1 - loss * G2 for independent Gamma(shape) draws: an entry of a Wishart.

    One draw is integrated out by the trapezoidal rule over its Normal scores.
    """

    _scores = np.linspace(-7, 7, 71)

    def _stats(self, shape: Any, gain: Any, loss: Any) -> Any:
        return shape * (gain - loss), shape * (gain**2 + loss**2), None, None

    def _average(self, method: str, x: Any, shape: Any, gain: Any, loss: Any) -> np.ndarray:
        # Conditioning on the draw that x's sign picks keeps the integrand free of a kink.
        x, shape, gain, loss = np.broadcast_arrays(x, shape, gain, loss)
        near, far = np.where(x >= 0, gain, loss), np.where(x >= 0, loss, gain)
        shapes, which = np.unique(shape, return_inverse=True)
        nodes = stats.gamma.ppf(special.ndtr(self._scores), shapes[:, None])[which]
        ends = np.abs(x)[..., None] + far[..., None] * nodes
        values = getattr(stats.gamma, method)(ends, shape[..., None], 0, near[..., None])
        return np.average(values, axis=-1, weights=stats.norm.pdf(self._scores))

    def _cdf(self, x: Any, *parameters: Any) -> np.ndarray:
        beyond = self._average("sf", x, *parameters)
        return np.where(x >= 0, 1 - beyond, beyond)

    def _pdf(self, x: Any, *parameters: Any) -> np.ndarray:
        return self._average("pdf", x, *parameters)


gamma_difference = _GammaDifference(name="gamma_difference", shapes="shape, gain, loss")
