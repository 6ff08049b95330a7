"""The distribution of a known number that stands among continuous ones."""

from typing import Any

import numpy as np
from scipy import stats


class _PointMass(stats.rv_continuous):
    """All the mass lies at `loc`, where the density is infinite."""

    def _stats(self) -> Any:
        return 0.0, 0.0, None, None

    def _pdf(self, x: Any) -> np.ndarray:
        return np.full(np.shape(x), np.inf)

    def _ppf(self, q: Any) -> np.ndarray:
        return np.zeros(np.shape(q))

    def _entropy(self) -> float:
        return -np.inf


point_mass = _PointMass(a=0, b=0, name="point_mass")
