"""Integrates over the continuous outer scalars, and gives their marginals and draws."""

from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from closedform.engine.integrand import Integrand
from closedform.engine.lattice import Lattice, invert
from closedform.engine.marginals import Marginal
from closedform.engine.search import Peak, find_peaks, heights
from closedform.errors import NoClosedForm
from closedform.graph.families import OTHER, POTENTIAL

# By dimension: about the fewest points that a search and a lattice take.
_FEWEST_POINTS = (400, 1_500, 6_000)


def search(integrand: Integrand) -> tuple[list[Peak], list[np.ndarray]]:
    """The peaks, and the landmarks tried. The cheaper a point is, the more of them are tried."""
    effort = int(np.clip(4e6 / (integrand.cost * integrand.state_count), 160, 2048))
    count = effort * 2 if len(integrand.axes) == 1 else effort // 2
    pools = [integrand.landmarks(axis, count) for axis in integrand.axes]
    peaks = find_peaks(integrand, pools, effort)
    if not peaks:
        raise NoClosedForm(
            f"no value of '{integrand.axes[0].site.name}' was found under which the data can occur",
            "Check the data against the model.",
        )
    return peaks, pools


def peaks_within_walls(integrand: Integrand) -> list[Peak]:
    """Search; where the density ends abruptly at one value of an axis, end the axis there too."""
    peaks, pools = search(integrand)
    narrowed = list(integrand.axes)
    for (column, axis), side in product(enumerate(integrand.axes), (-1, 1)):
        wall = _wall(integrand, peaks, pools, column, side)
        if wall is not None:
            end = float(axis.value(np.array(wall)))
            narrowed[column] = replace(narrowed[column], **{"low" if side < 0 else "high": end})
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


def require_decay(integrand: Integrand, peak: Peak) -> None:
    """Without proper priors, a low plateau far from the peak would still hold infinite mass."""
    unknown = (OTHER, POTENTIAL)
    if not any(site.improper or site.family in unknown for site in integrand.plan.sites):
        return
    real = np.array([not axis.ends for axis in integrand.axes])
    scale = np.abs(peak.place) + np.linalg.norm(peak.frame, axis=1)
    near, far = (
        np.where(
            real,
            scale * big,
            [other / axis.ends**1.5 if axis.ends else 0 for axis in integrand.axes],
        )
        for big, other in ((1e6, 40), (1e12, 80))
    )
    directions = np.array([x for x in product((-1, 0, 1), repeat=len(real)) if any(x)])
    before, after = heights(integrand, peak.place + directions * np.array([near, far])[:, None])
    growth = after - before + np.log(1e6) * (np.abs(directions) @ real > 0)
    if np.any(stuck := np.isfinite(after) & np.isfinite(before) & (growth > -1e-3)):
        name = integrand.axes[np.flatnonzero(directions[stuck][0])[0]].site.name
        raise NoClosedForm(
            f"the density does not die away as '{name}' runs to the end of its range, "
            "so the posterior is improper",
            "Give it a proper prior.",
        )


class Quadrature:
    def __init__(self, integrand: Integrand) -> None:
        integrand.require_work(_FEWEST_POINTS[len(integrand.axes) - 1])
        self.integrand = integrand
        self.peaks = peaks_within_walls(integrand)
        require_decay(integrand, self.peaks[0])
        self.lattice = Lattice(integrand, self.peaks)
        self.lattice.converge()
        self._curves: dict[int, Curve] = {}

    def curve(self, column: int) -> "Curve":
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


class Curve:
    """One axis's marginal: a spline through the log of the lattice's sums over the other axes."""

    def __init__(self, lattice: Lattice, column: int) -> None:
        self.axis, self.stretch = lattice.integrand.axes[column], lattice.stretches[0]
        self.origin, self.width = lattice.origin[column], lattice.frame[column, 0]
        while not self._fit(lattice):
            lattice.refine(np.arange(lattice.size) == 0)

    def _fit(self, lattice: Lattice) -> bool:
        slots, which = np.unique(lattice.nodes[:, 0], return_inverse=True)
        masses = np.bincount(which, lattice.weights)
        matters = masses > masses.max() * 1e-16
        slots, logs = slots[matters], np.log(masses[matters] / lattice.step[0])
        parts = max(1, min(16, 20_000 // len(slots)))
        times, densities = [], []
        for run in np.split(np.arange(len(slots)), 1 + np.flatnonzero(np.diff(slots) > 1)):
            if len(run) > 1:
                fine = np.linspace(slots[run[0]], slots[run[-1]], parts * (len(run) - 1) + 1)
                times += [[fine[0] - 0.1], fine, [fine[-1] + 0.1]]
                densities += [[0], np.exp(CubicSpline(slots[run], logs[run])(fine)), [0]]
        t = np.concatenate(times) * lattice.step[0]
        self.density = PchipInterpolator(t, np.concatenate(densities), extrapolate=False)
        self.integral = self.density.antiderivative()
        self.span, self.mass = (t[0], t[-1]), float(self.integral(t[-1]))
        return abs(self.mass - 1) < 1e-4

    def at(self, method: str, x: np.ndarray) -> np.ndarray:
        u = self.axis.coordinate(np.clip(x, self.axis.low, self.axis.high))
        z = (u - self.origin) / self.width
        t = self.stretch.t(z)
        if method == "pdf":
            slope = self.stretch.slope(z) / self.width * np.exp(-self.axis.log_slope(u))
            return np.where(np.isnan(x), np.nan, np.nan_to_num(self.density(t) * slope / self.mass))
        below = self.integral(np.clip(t, *self.span)) / self.mass
        return below if method == "cdf" else 1 - below

    def quantile(self, q: np.ndarray) -> np.ndarray:
        t = invert(self.integral, q * self.mass, *self.span)
        x = self.axis.value(self.origin + self.width * self.stretch.z(t))
        x = np.where(q == 0, self.axis.low, np.where(q == 1, self.axis.high, x))
        return np.where((q >= 0) & (q <= 1), x, np.nan)


class Integrated(Marginal):
    """A variable whose elements are these axes of a quadrature."""

    title = "A density found by quadrature"

    def __init__(self, quadrature: Quadrature, columns: list[int], shape: tuple[int, ...]) -> None:
        self.quadrature, self.columns, self.shape = quadrature, columns, shape

    def _by_curve(self, element: np.ndarray) -> list[tuple[Curve, np.ndarray]]:
        return [(self.quadrature.curve(self.columns[i]), element == i) for i in np.unique(element)]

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
            mean, variance, _ = self.quadrature.lattice.moments()
        return mean[self.columns], variance[self.columns]

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        axes = [self.quadrature.integrand.axes[column] for column in self.columns]
        return np.array([axis.low for axis in axes]), np.array([axis.high for axis in axes])
