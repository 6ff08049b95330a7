"""The change of variables under which a density suits an evenly spaced lattice.

The coordinates u are first standardised to z by the main peak's covariance, as in adaptive
Gauss-Hermite quadrature (Naylor and Smith, 1982). Each z is then a sinh-like function of the
lattice's own variable t: close to linear at each peak, and exponential between the peaks and beyond
them, which tames heavy tails (Johnston and Elliott, 2005).
"""

from collections.abc import Callable

import numpy as np

from closedform.engine.outer.ascent import LocalMaximum

# The change of variables is close to linear for this many widths around a peak.
LINEAR_WIDTHS = 3.0
# A peak needs a term of its own unless narrower ones already give its width this much of t.
_ENOUGH_RESOLUTION = 0.7
# sinh(300) is 1e130, beyond any value that an axis contains.
SINH_RANGE = 300


def invert(
    function: Callable[[np.ndarray], np.ndarray], targets: np.ndarray, low: float, high: float
) -> np.ndarray:
    """Solve an increasing function by bisection, to all the digits of a float."""
    lower, upper = np.full(targets.shape, low), np.full(targets.shape, high)
    for _ in range(64):
        middle = (lower + upper) / 2
        above = function(middle) > targets
        lower, upper = np.where(above, lower, middle), np.where(above, middle, upper)
    return (lower + upper) / 2


class Stretch:
    """One axis's t as a function of its z: a sum of an arcsinh for each peak."""

    def __init__(self, centres: np.ndarray, widths: np.ndarray) -> None:
        self.centres, self.widths = centres[:0], widths[:0]
        for peak in np.argsort(widths):
            if self.slope(centres[peak]) * widths[peak] < _ENOUGH_RESOLUTION:
                self.centres = np.append(self.centres, centres[peak])
                self.widths = np.append(self.widths, LINEAR_WIDTHS * widths[peak])

    def t(self, z: np.ndarray) -> np.ndarray:
        """Give t at z."""
        return LINEAR_WIDTHS * np.arcsinh((z[..., None] - self.centres) / self.widths).sum(axis=-1)

    def slope(self, z: np.ndarray) -> np.ndarray:
        """Give dt/dz at z."""
        return LINEAR_WIDTHS * (1 / np.hypot(z[..., None] - self.centres, self.widths)).sum(axis=-1)

    def z(self, t: np.ndarray) -> np.ndarray:
        """Give z at t."""
        if len(self.centres) == 1:
            return self.centres[0] + self.widths[0] * np.sinh(t / LINEAR_WIDTHS)
        targets, back = np.unique(t, return_inverse=True)
        z = np.sinh(invert(lambda y: self.t(np.sinh(y)), targets, -SINH_RANGE, SINH_RANGE))
        # One step of Newton's method restores the digits that the sinh lost.
        return (z - (self.t(z) - targets) / self.slope(z))[back]


class ChangeOfVariables:
    """The map between the lattice's variables t and the coordinates u.

    The coordinate of axis number `first` depends on the first t alone, so that sums over the other
    t give its marginal.
    """

    def __init__(self, maxima: list[LocalMaximum], first: int) -> None:
        main = maxima[0]
        order = np.roll(np.arange(len(main.location)), -first)
        triangle = np.linalg.qr(main.scale[order].T, mode="r").T
        self.origin = main.location
        self.matrix = (triangle * np.sign(np.diag(triangle)))[np.argsort(order)]
        self._inverse = np.linalg.inv(self.matrix)
        centres = self._standardised(np.array([peak.location for peak in maxima]))
        widths = np.array(
            [1 / np.linalg.norm(np.linalg.solve(x.scale, self.matrix), axis=0) for x in maxima]
        )
        self.stretches = [Stretch(*own) for own in zip(centres.T, widths.T, strict=True)]

    def _standardised(self, u: np.ndarray) -> np.ndarray:
        return (u - self.origin) @ self._inverse.T

    def t(self, u: np.ndarray) -> np.ndarray:
        """Give the rows of t for rows of coordinates."""
        z = self._standardised(u)
        return np.stack([x.t(z[:, i]) for i, x in enumerate(self.stretches)], axis=1)

    def coordinates(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the rows of u for rows of t, and the log Jacobian of each."""
        z = np.stack([x.z(t[:, i]) for i, x in enumerate(self.stretches)], axis=1)
        slopes = sum(np.log(x.slope(z[:, i])) for i, x in enumerate(self.stretches))
        return self.origin + z @ self.matrix.T, np.linalg.slogdet(self.matrix)[1] - slopes
