"""A distribution that can be bent to the shape of one peak: a small autoregressive flow.

It starts as a Normal distribution. Then each coordinate gets a location that is quadratic in the
earlier coordinates, a log scale that is nearly linear in them, and two tails of its own. That is
enough to follow skewness, curved ridges and funnels. See Papamakarios and others, Normalizing Flows
for Probabilistic Modeling and Inference (2021), and for the tails Jones and Pewsey, Sinh-arcsinh
Distributions (2009).

Inside this file, an array has a row for each coordinate and a column for each point.
"""

import copy
from typing import Self

import numpy as np
from scipy import linalg

from closedform.graph.algebra import cholesky

# Beyond about this many sds the curved terms level off, since no point says what happens there.
_REACH = 4.0
# About this many products of two coordinates enter a location. The first coordinates get them.
_PRODUCTS = 100
# A tail of the standard Normal is raised to a power within these limits.
_LOG_POWERS = np.log([0.25, 1.6])
# Added to the Fisher information, so that a term which hardly varies gets no huge coefficient.
_RIDGE = 2e-3
# Points are worked through so many at a time, which keeps their terms in the processor's cache.
_BATCH = 4096
# A fit takes up to so many steps, tries these shares of each, and ends at a gain of so few nats.
_SCORING_STEPS, _STEP_LENGTHS, _LEAST_GAIN = 4, (1, 0.4, 0.1), 0.02


def triangular(scale: np.ndarray) -> np.ndarray:
    """Give the Cholesky factor of `scale` times its transpose. Squaring would lose digits."""
    root = np.linalg.qr(scale.T, mode="r").T
    return root * np.sign(np.diag(root))


class Flow:
    """An invertible map between coordinates u and standard Normal numbers z.

    It begins as the Normal distribution with this `centre` whose covariance is `scale` times its
    transpose. `order` lists the coordinates so that those which shape the others come first.
    """

    def __init__(self, centre: np.ndarray, scale: np.ndarray, order: np.ndarray) -> None:
        self.centre, self.order, self.size = centre, order, len(centre)
        self.root = triangular(scale[order])
        self.leading = max(_PRODUCTS // self.size, 1)
        earlier = np.arange(self.size - 1)
        # How many terms each coordinate's location has, and how many its log scale has.
        self.location_terms = np.cumsum([1, *(2 + np.minimum(earlier, self.leading))])
        self.scale_terms = np.cumsum([1, *(1 + (earlier < self.leading))])
        self.location = np.zeros((self.size, self.location_terms[-1]))
        self.log_scale = np.zeros((self.size, self.scale_terms[-1]))
        self.log_powers = np.zeros((self.size, 2))

    @property
    def parameter_count(self) -> int:
        """The number of coefficients that are fitted."""
        return int(self.location_terms.sum() + self.scale_terms.sum() + self.log_powers.size)

    def whitened(self, u: np.ndarray) -> np.ndarray:
        """Turn rows of coordinates into columns that are standard under the Normal distribution."""
        away = (u - self.centre).T[self.order]
        return linalg.solve_triangular(self.root, away, lower=True, check_finite=False)

    def _blank_terms(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return np.ones((self.location_terms[-1], count)), np.ones((self.scale_terms[-1], count))

    def _add_terms(self, j: int, y: np.ndarray, terms: tuple[np.ndarray, np.ndarray]) -> None:
        """Fill in the terms that coordinate j offers to the later ones."""
        if j + 1 == self.size:
            return
        location = terms[0][self.location_terms[j] : self.location_terms[j + 1]]
        scale = terms[1][self.scale_terms[j] : self.scale_terms[j + 1]]
        level = _REACH * np.tanh(y / _REACH)
        location[0], location[1], scale[0] = y, level**2, level
        location[2:] = level * terms[1][self.scale_terms[: len(location) - 2]]
        scale[1:] = location[1]

    def _terms(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms = self._blank_terms(y.shape[1])
        for j in range(self.size):
            self._add_terms(j, y[j], terms)
        return terms

    @property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each coordinate's two powers, and half of their difference."""
        left, right = np.exp(self.log_powers).T[:, :, None]
        return (right + left) / 2, (right - left) / 2

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        """Turn rows of standard Normal numbers into rows of coordinates."""
        mean, skew = self._slopes
        u = np.empty(z.shape)
        for start in range(0, len(z), _BATCH):
            bent, product = np.arcsinh(z[start : start + _BATCH].T.copy()) + skew, mean**2 - skew**2
            y = np.sinh((mean * bent - skew * np.sqrt(bent**2 + product)) / product)
            terms = self._blank_terms(y.shape[1])
            for j, (a, b) in enumerate(zip(self.location_terms, self.scale_terms, strict=True)):
                y[j] *= np.exp(self.log_scale[j, :b] @ terms[1][:b])
                y[j] += self.location[j, :a] @ terms[0][:a]
                self._add_terms(j, y[j], terms)
            u[start : start + _BATCH, self.order] = (self.root @ y).T
        return u + self.centre

    def to_normal(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn rows of coordinates into rows of Normal numbers, with the log Jacobian of that."""
        z, log_jacobian = np.empty(u.shape), np.empty(len(u))
        for start in range(0, len(u), _BATCH):
            some = slice(start, start + _BATCH)
            y = self.whitened(u[some])
            state = _Pass(self, y, self._terms(y))
            z[some], log_jacobian[some] = state.z.T, state.log_jacobian
        return z, log_jacobian

    def fitted(self, u: np.ndarray, weights: np.ndarray, log_source: np.ndarray) -> Self:
        """Give a flow that is closer to the weighted points, whose own log density is `log_source`.

        This is weighted maximum likelihood by Fisher scoring. The flow's own importance weights are
        subtracted as a control variate, so the fit loses its noise as it nears the target.
        """
        y = self.whitened(u)
        terms = self._terms(y)

        def judge(flow: Self) -> tuple[float, np.ndarray, _Pass]:
            state = _Pass(flow, y, terms)
            logs = state.log_jacobian - (state.z**2 + np.log(2 * np.pi)).sum(axis=0) / 2
            own = np.exp(logs - log_source) / len(u)
            return weights[weights > 0] @ logs[weights > 0] - own.sum(), own, state

        flow, (score, own, state) = self, judge(self)
        for _ in range(_SCORING_STEPS):
            step = state.scoring_step(terms, weights - own, (weights + own) / 2)
            for length in _STEP_LENGTHS:
                moved = flow._moved(step, length)
                if (verdict := judge(moved))[0] > score:
                    break
            else:
                break
            gain, flow, (score, own, state) = verdict[0] - score, moved, verdict
            if gain < _LEAST_GAIN:
                break
        return flow

    def _moved(self, step: list[np.ndarray], length: float) -> Self:
        moved = copy.copy(self)
        moved.location = self.location + length * step[0]
        moved.log_scale = self.log_scale + length * step[1]
        moved.log_powers = np.clip(self.log_powers + length * step[2], *_LOG_POWERS)
        return moved


class _Pass:
    """The way from whitened coordinates y to Normal numbers z, with its intermediate results.

    With r the standardised residual and a = arcsinh(r), z is sinh(h) for a hyperbola h(a) whose
    slopes far to the left and to the right are the two powers.
    """

    def __init__(self, flow: Flow, y: np.ndarray, terms: tuple[np.ndarray, np.ndarray]) -> None:
        self.flow, (mean, skew) = flow, flow._slopes
        log_scale = flow.log_scale @ terms[1]
        self.precision = np.exp(-log_scale)
        self.r = (y - flow.location @ terms[0]) * self.precision
        self.a = np.arcsinh(self.r)
        self.hyperbola = np.sqrt(1 + self.a**2)
        self.z = np.sinh(mean * self.a + skew * (self.hyperbola - 1))
        self.slope = mean + skew * self.a / self.hyperbola
        stretch = self.slope * np.sqrt((1 + self.z**2) / (1 + self.r**2))
        self.log_jacobian = (np.log(stretch) - log_scale).sum(axis=0)
        self.log_jacobian -= np.log(np.diag(flow.root)).sum()

    def scoring_step(
        self, terms: tuple[np.ndarray, np.ndarray], excess: np.ndarray, weights: np.ndarray
    ) -> list[np.ndarray]:
        """Give the change in the location, the log scale and the log powers.

        Each coordinate has a system of its own, since the scores of two are uncorrelated.
        """
        flow, r, a, z = self.flow, self.r, self.a, self.z
        # The derivatives of the log density: by h, by r, and by the logs of the two powers.
        by_h = -z * z**2 / np.sqrt(1 + z**2)
        bend = flow._slopes[1] / (self.hyperbola * (1 + a**2) * self.slope)
        by_r = (by_h * self.slope + bend) / np.sqrt(1 + r**2) - r / (1 + r**2)
        side = np.array([-1, 1])[:, None, None]
        by_power = by_h * (a + side * (self.hyperbola - 1))
        by_power += (1 + side * a / self.hyperbola) / self.slope
        by_power *= np.exp(flow.log_powers.T)[:, :, None] / 2
        used, root = weights > 0, np.sqrt(weights)
        factors = excess / weights, -by_r * self.precision, -by_r * r - 1, by_power
        # A step needs few digits, and single precision halves its time.
        response, by_location, by_scale, by_power = (
            np.where(used, x * root, 0).astype(np.float32) for x in factors
        )
        terms = terms[0].astype(np.float32), terms[1].astype(np.float32)
        step = [np.zeros_like(x) for x in (flow.location, flow.log_scale, flow.log_powers)]
        is_product = np.ones(flow.location_terms[-1], dtype=bool)
        is_product[[0, *flow.location_terms[:-1]]] = False
        for j, (m, n) in enumerate(zip(flow.location_terms, flow.scale_terms, strict=True)):
            scores = [terms[0][:m] * by_location[j], terms[1][:n] * by_scale[j], by_power[:, j]]
            # The simplest terms come first: constants and tails, slopes, scales, and then products.
            kinds = np.concatenate([1 + 2 * is_product[:m], np.full(n, 2), [0, 0]])
            kinds[[0, m]] = 0
            own = _shrunk_regression(np.vstack(scores), response, kinds)
            step[0][j, :m], step[1][j, :n], step[2][j] = np.split(own, [m, m + n])
        return step


def _shrunk_regression(rows: np.ndarray, response: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Regress on the rows, and shrink what each kind of row adds by James and Stein's factor.

    With thousands of coefficients, most of which should be zero, their noise would undo the fit.
    """
    order = np.argsort(kinds, kind="stable")
    information = (rows @ rows.T)[np.ix_(order, order)].astype(float)
    information += np.diag(_RIDGE * (1 + np.diag(information)))
    noise = (rows**2 @ response**2)[order] / np.diag(information)
    root = cholesky(information)
    effects = linalg.solve_triangular(
        root, (rows @ response)[order], lower=True, check_finite=False
    )
    ratio = np.bincount(kinds[order], noise) / np.bincount(kinds[order], effects**2)
    effects *= np.fmax(1 - ratio, 0)[kinds[order]]
    return linalg.solve_triangular(root.T, effects, check_finite=False)[np.argsort(order)]
