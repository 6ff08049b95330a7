"""Two distributions that marginals need and SciPy lacks."""

from typing import Any

import numpy as np
from scipy import special, stats


class _PointMass(stats.rv_continuous):
    """All the mass at `loc`: an element of a continuous array that is a known number."""

    def _stats(self) -> Any:
        return 0.0, 0.0, None, None

    def _pdf(self, x: Any) -> np.ndarray:
        return np.full(np.shape(x), np.inf)

    def _ppf(self, q: Any) -> np.ndarray:
        return np.zeros(np.shape(q))

    def _entropy(self) -> float:
        return -np.inf


point_mass = _PointMass(a=0, b=0, name="point_mass")


class _GammaDifference(stats.rv_continuous):
    """gain * G1 - loss * G2 for independent Gamma(shape) draws: an entry of a Wishart matrix."""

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
