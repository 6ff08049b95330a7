"""A Gaussian distribution over positions, whose scales may be 1e-9 and 1e9 side by side."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# Beyond this many coordinates a matrix is too slow to fit, and only its diagonal is kept.
MAX_DENSE = 200


@dataclass
class Gaussian:
    """A Gaussian given by its centre and `root`, a square root of its covariance.

    The root is a matrix whose columns are the axes, or a vector that stands for a diagonal one.
    """

    centre: np.ndarray
    root: np.ndarray

    @classmethod
    def fitted(cls, rows: np.ndarray) -> Self:
        """Return the Gaussian with the mean and covariance of these positions."""
        count, size = rows.shape
        centre = rows.mean(axis=0)
        if size > min(MAX_DENSE, count / 4):
            return cls(centre, rows.std(axis=0))
        return cls(centre, np.linalg.qr(rows - centre, mode="r").T / np.sqrt(count))

    @property
    def is_dense(self) -> bool:
        """Whether the root is a full matrix."""
        return self.root.ndim == 2

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation of each coordinate."""
        return np.linalg.norm(self.root, axis=1) if self.is_dense else self.root

    @property
    def log_volume(self) -> float:
        """The logarithm of the root's determinant."""
        return np.linalg.slogdet(self.root)[1] if self.is_dense else np.log(self.root).sum()

    @property
    def elongation(self) -> float:
        """The longest axis over the shortest, with each coordinate scaled to the same spread."""
        return float(np.linalg.cond(self.root / self.spread[:, None])) if self.is_dense else 1.0

    @property
    def whitening(self) -> np.ndarray:
        """The inverse of the root, which turns an offset from the centre into z-scores."""
        if not self.is_dense:
            return 1 / self.root
        return np.linalg.pinv(self.root / self.spread[:, None]) / self.spread

    def offsets(self, scores: np.ndarray) -> np.ndarray:
        """Turn z-scores along the axes, one set in each row, into offsets from the centre."""
        return scores @ self.root.T if self.is_dense else scores * self.root

    def shifted(self, scores: np.ndarray) -> np.ndarray:
        """Return the positions that have these z-scores."""
        return self.centre + self.offsets(scores)

    def reordered(self, matrix: np.ndarray) -> "Gaussian":
        """Return the law of `position @ matrix`, for a matrix that only reorders and negates."""
        root = matrix.T @ self.root if self.is_dense else self.root @ np.abs(matrix)
        return Gaussian(self.centre @ matrix, root)

    def along_axes(self, gradient: np.ndarray) -> np.ndarray:
        """Turn a gradient in the coordinates into one in the z-scores."""
        return gradient @ self.root if self.is_dense else gradient * self.root

    def distance(self, positions: np.ndarray) -> np.ndarray:
        """Return each position's Mahalanobis distance: the length of its z-scores."""
        offsets = positions - self.centre
        scores = offsets @ self.whitening.T if self.is_dense else offsets * self.whitening
        return np.linalg.norm(scores, axis=-1)

    def logpdf(self, positions: np.ndarray) -> np.ndarray:
        """Return the log density at each position."""
        constant = self.log_volume + len(self.centre) * np.log(2 * np.pi) / 2
        return -(self.distance(positions) ** 2) / 2 - constant
