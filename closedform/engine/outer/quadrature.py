"""Integrates over the continuous outer scalars, and gives their marginals and draws."""

from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from closedform.engine.marginals.base import Marginal
from closedform.engine.outer.curve import Curve
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.lattice import Lattice
from closedform.engine.outer.search import Peak, TooManyPeaks, find_peaks, heights
from closedform.errors import NoClosedForm
from closedform.graph.families import OTHER, POTENTIAL

# By dimension: about the fewest points that a search and a lattice take.
_FEWEST_POINTS = (400, 1_500, 6_000)


def search(integrand: Integrand) -> tuple[list[Peak], list[np.ndarray]]:
    """The peaks, and the landmarks tried. The cheaper a point is, the more of them are tried."""
    effort = int(np.clip(4e6 / (integrand.cost * integrand.state_count), 160, 2048))
    count = effort * 2 if len(integrand.axes) == 1 else effort // 2
    pools = [integrand.landmarks(axis, count) for axis in integrand.axes]
    try:
        peaks = find_peaks(integrand, pools, effort)
    except TooManyPeaks:
        name = integrand.axes[0].site.name
        raise NoClosedForm(f"the density of '{name}' has more peaks than can be found") from None
    if not peaks:
        raise NoClosedForm(
            f"no value of '{integrand.axes[0].site.name}' was found under which the data can occur",
            "Check the data against the model.",
        )
    return peaks, pools


def within_walls(integrand: Integrand, peaks: list[Peak], pools: list[np.ndarray]) -> list[Peak]:
    """Where the density ends abruptly at one value of an axis, end the axis there too."""
    narrowed = list(integrand.axes)
    for (column, axis), side in product(enumerate(integrand.axes), (-1, 1)):
        wall = _wall(integrand, peaks, pools, column, side)
        if wall is not None:
            end = float(axis.value(np.array(wall)))
            before = narrowed[column]
            narrowed[column] = replace(before, low=end) if side < 0 else replace(before, high=end)
    if narrowed == integrand.axes:
        return peaks
    integrand.axes = narrowed
    return search(integrand)[0]


def _wall(
    integrand: Integrand, peaks: list[Peak], pools: list[np.ndarray], column: int, side: int
) -> float | None:
    if not integrand.met_zero:
        return None
    peak = peaks[0]
    width = np.linalg.norm(peak.frame[column])

    def along(bases: np.ndarray, places: np.ndarray) -> np.ndarray:
        u = np.repeat(bases[:, None], len(places), axis=1)
        u[..., column] = places
        return integrand(u.reshape(-1, u.shape[-1])).reshape(u.shape[:-1])

    ray = peak.place[column] + side * width * np.append(0, 2.0 ** np.arange(-4, 12))
    places = np.unique(np.concatenate([ray, pools[column], [x.place[column] for x in peaks]]))[
        ::side
    ]
    for _ in range(16):
        values = along(peak.place[None], places)[0]
        last = np.flatnonzero(np.isfinite(values)).max(initial=-1)
        if last in (-1, len(places) - 1) or values[last + 1] != -np.inf:
            return None
        inside, outside, height = places[last], places[last + 1], values[last]
        places = np.linspace(inside, outside, 17)
        if abs(outside - inside) < 1e-3 * width and height < peak.height - 45:
            return None
    # The wall must stand at the same place whatever the other axes are.
    rng = np.random.default_rng(0)
    near = peak.place + 3 * rng.standard_normal((12, len(pools))) @ peak.frame.T
    far = np.stack([rng.choice(pool, 12) for pool in pools], axis=1)
    bases = np.concatenate([near, far, [x.place for x in peaks]])
    beyond = outside + side * np.append(1e-12 * abs(outside), width * np.array([1e-3, 1, 30]))
    if height < peak.height - 45 or np.isfinite(along(bases, beyond)).any():
        return None
    return float(inside)


def jumps(lattice: Lattice) -> list[Peak]:
    """The steps in a density of one axis, as very narrow peaks: the lattice then crowds there."""
    order = np.argsort(lattice.nodes[:, 0])
    u, weights = lattice.u[order, 0], lattice.weights[order] / lattice.weights.max()
    rise = np.abs(np.diff(weights))
    around = np.pad(rise, 1)
    found = np.flatnonzero((rise > 1e-4) & (rise > 1.5 * np.maximum(around[:-2], around[2:])))
    found = found[np.argsort(-rise[found])[:200]]
    left, right = u[found], u[found + 1]
    widths = 1e-4 * (right - left)
    before, after = np.exp(
        heights(lattice.integrand, np.array([left, right])[..., None]) - lattice.log_integral
    )
    for _ in range(16):
        middle = (left + right) / 2
        height = np.exp(heights(lattice.integrand, middle[:, None]) - lattice.log_integral)
        not_yet = np.abs(height - before) < np.abs(height - after)
        left, right = np.where(not_yet, middle, left), np.where(not_yet, right, middle)
    return [Peak(np.array([x]), 0, np.array([[w]])) for x, w in zip(left, widths, strict=True)]


def require_decay(integrand: Integrand, peak: Peak) -> None:
    """Without proper priors, a low plateau far from the peak would still hold infinite mass."""
    unknown = (OTHER, POTENTIAL)
    if not any(site.improper or site.family in unknown for site in integrand.plan.sites):
        return
    real = np.array([not axis.ends for axis in integrand.axes])
    unit = np.where(real, np.abs(peak.place) + np.linalg.norm(peak.frame, axis=1), 1)
    for direction in np.array([x for x in product((-1, 0, 1), repeat=len(real)) if any(x)]):
        moving = direction != 0
        distances = 2.0 ** np.arange(2, 41 if real[moving].all() else 7)
        # Where the arithmetic gives out, the last two points that it reached decide.
        ray = heights(integrand, peak.place + np.outer(distances, direction * unit))
        reached = ray[: np.append(np.isfinite(ray), False).argmin()]
        if len(reached) < 2 or reached[-1] - reached[-2] + np.log(2) * real[moving].any() < -1e-3:
            continue
        name = integrand.axes[moving.argmax()].site.name
        raise NoClosedForm(
            f"the density does not die away as '{name}' runs to the end of its range, "
            "so the posterior is improper",
            "Give it a proper prior.",
        )


class Quadrature:
    def __init__(self, integrand: Integrand) -> None:
        integrand.require_work(_FEWEST_POINTS[len(integrand.axes) - 1])
        self.integrand = integrand
        peaks, pools = search(integrand)
        require_decay(integrand, peaks[0])
        self.peaks = within_walls(integrand, peaks, pools)
        self.lattice = Lattice(integrand, self.peaks)
        if len(integrand.axes) == 1 and not self.lattice.converge(patience=4_000):
            self.lattice = Lattice(integrand, self.peaks + jumps(self.lattice))
        self.lattice.converge()
        self._curves: dict[int, Curve] = {}

    def curve(self, column: int) -> Curve:
        if column not in self._curves:
            self.integrand.spent = 0
            lattice = Lattice(self.integrand, self.peaks, column) if column else self.lattice
            if column:
                lattice.converge()
            self._curves[column] = Curve(lattice, column)
        return self._curves[column]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """By rejection, under a roof over each node's cell that its neighbours' heights set."""
        lattice = self.lattice
        logs = np.where(lattice.weights > 0, lattice.logs, -np.inf)
        rise = np.nan_to_num(lattice.beside(logs) - logs, nan=0, posinf=0, neginf=0).max(axis=0)
        roof = logs + np.clip(rise, 0, 20).sum(axis=0) * 0.55 + 0.1 * lattice.size
        chances = np.exp(roof - roof.max())
        rate = np.exp(logs - roof.max()).sum() / chances.sum()
        kept: list[np.ndarray] = []
        while (missing := count - sum(map(len, kept))) > 0:
            self.integrand.spent = 0
            batch = min(int(1.05 * missing / rate) + 16, 2_000)
            cells = rng.choice(len(roof), batch, p=chances / chances.sum())
            jitter = rng.uniform(-0.5, 0.5, (batch, lattice.size))
            u, volume = lattice.place((lattice.nodes[cells] + jitter) * lattice.step)
            kept.append(u[np.log(rng.random(batch)) < self.integrand(u) + volume - roof[cells]])
        return np.concatenate(kept)[:count]


class Integrated(Marginal):
    """A variable whose elements are each an axis of a quadrature."""

    title = "A density found by quadrature"

    def __init__(self, sources: list[tuple[Quadrature, int]], shape: tuple[int, ...]) -> None:
        self.sources, self.shape = sources, shape

    def _by_curve(self, element: np.ndarray) -> list[tuple[Curve, np.ndarray]]:
        return [(Quadrature.curve(*self.sources[i]), element == i) for i in np.unique(element)]

    def at(self, method: str, x: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(x))
        for curve, where in self._by_curve(element):
            result[where] = curve.at(method, x[where])
        return result

    def quantile(self, q: np.ndarray, element: np.ndarray) -> np.ndarray:
        result = np.empty(len(q))
        for curve, where in self._by_curve(element):
            result[where] = curve.quantile(q[where])
        return result

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            found = [(own.lattice.moments(), column) for own, column in self.sources]
        return np.array([x[0][i] for x, i in found]), np.array([x[1][i] for x, i in found])

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        axes = [own.integrand.axes[column] for own, column in self.sources]
        return np.array([axis.low for axis in axes]), np.array([axis.high for axis in axes])
