"""An interval of values, with a coordinate that runs over the whole real line."""

from dataclasses import dataclass

import numpy as np
from scipy import special

# Nearer to an end than this, floating point loses digits.
_SMALLEST_DISTANCE = 1e-300
# Up to this size, a value's square and cube do not overflow.
_LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class Range:
    """The values x between `low` and `high`.

    Their coordinate u is x itself if the range has no end, the log of the distance from the end if
    it has one, and a logit if it has two. In every case u grows with x.
    """

    low: float
    high: float

    @property
    def ends(self) -> int:
        """The number of finite ends."""
        return int(np.isfinite(self.low)) + int(np.isfinite(self.high))

    def value(self, u: np.ndarray) -> np.ndarray:
        """Turn coordinates into values."""
        if self.ends == 2:
            # Measured from the nearer end, which keeps the digits there.
            distance = (self.high - self.low) * special.expit(-np.abs(u))
            return np.where(u < 0, self.low + distance, self.high - distance)
        if self.ends == 1:
            return self.low + np.exp(u) if np.isfinite(self.low) else self.high - np.exp(-u)
        return u

    def coordinate(self, x: np.ndarray) -> np.ndarray:
        """Turn values into coordinates, which are infinite at the ends and beyond them."""
        if not self.ends:
            return x
        u = np.zeros(np.shape(x))
        if np.isfinite(self.low):
            u = u + np.log(np.maximum(x - self.low, 0))
        if np.isfinite(self.high):
            u = u - np.log(np.maximum(self.high - x, 0))
        return u

    def log_slope(self, u: np.ndarray) -> np.ndarray:
        """Give the log of dx/du."""
        if self.ends == 2:
            return np.log(self.high - self.low) + special.log_expit(u) + special.log_expit(-u)
        if self.ends == 1:
            return u if np.isfinite(self.low) else -u
        return np.zeros(u.shape)

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Tell whether values are inside the range, as far as floating point can show."""
        clear = (x - self.low > _SMALLEST_DISTANCE) & (self.high - x > _SMALLEST_DISTANCE)
        return clear & (np.abs(x) < _LARGEST_VALUE)
