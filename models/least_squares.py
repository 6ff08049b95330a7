"""The least-squares fit that a regression's partly given priors are held against."""

import numpy as np
from scipy import linalg, stats

# A column that the others explain to within this share of its size is theirs but for rounding.
REDUNDANT = 1e-10
# Residuals within this share of the numbers that they were computed from are rounding error.
ROUNDING = 16 * np.finfo(float).eps


class LeastSquares:
    """The fit of y to an intercept and the columns of x, by QR with column pivoting.

    Attributes
    ----------
    slopes : ndarray
        One for each column; zero for a column that adds nothing to the others.
    redundant : int or None
        The position of such a column, if there is one.
    squares, freedom
        The residuals' sum of squares, which is zero for an exact fit, and their degrees of freedom.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y = x, y
        self.slopes = np.zeros(x.shape[1])
        self.redundant: int | None = 0
        self.squares, self.freedom = 0.0, 0
        if not len(y):
            return
        # Centred and scaled, so that the rank depends neither on units nor on offsets.
        ranges = np.ptp(x, axis=0)
        units = np.where(ranges > 0, ranges, np.inf)
        standard, response = (x - x.mean(axis=0)) / units, y - y.mean()
        rotated, triangle, order = linalg.qr_multiply(standard, response, pivoting=True)
        rank = int(np.sum(abs(np.diag(triangle)) > REDUNDANT * abs(triangle[0, 0])))
        self.slopes[order[:rank]] = linalg.solve_triangular(triangle[:rank, :rank], rotated[:rank])
        residuals = response - standard @ self.slopes
        self.slopes /= units
        self.redundant = int(order[rank]) if rank < len(order) else None
        self.freedom = max(len(y) - 1 - rank, 0)
        magnitude = abs(y).max() + abs(x).max(axis=0) @ abs(self.slopes)
        if self.freedom and abs(residuals).max() > ROUNDING * magnitude:
            self.squares = float(residuals @ residuals)

    def generous_sizes(self, noise: float) -> np.ndarray:
        """Return a size that each coefficient is unlikely to exceed, with the intercept first."""
        y_spread = max(self.y.std(), noise)
        slopes = abs(self.slopes) + y_spread / self.x.std(axis=0)
        intercept = abs(self.y.mean()) + y_spread + abs(self.x.mean(axis=0)) @ slopes
        return np.append(intercept, slopes)

    def zero_p_value(self, width: np.ndarray) -> float:
        """Return how probable a fit this far from zero is, if coefficients ~ N(0, width * sigma).

        Ridge regression under that prior has a larger sum of squares than least squares. The
        excess, over the residual variance, follows an F distribution.
        """
        if not self.squares:
            return 1.0
        design = np.column_stack([np.ones(len(self.y)), self.x])
        rows = np.block(
            [[design, self.y[:, None]], [np.diag(1 / width), np.zeros((len(width), 1))]]
        )
        ridge_squares = np.linalg.qr(rows, mode="r")[-1, -1] ** 2
        fitted = len(self.y) - self.freedom
        ratio = (ridge_squares - self.squares) / fitted / (self.squares / self.freedom)
        return float(stats.f.sf(ratio, fitted, self.freedom))
