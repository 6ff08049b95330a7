"""The label symmetry of a mixture: finding it, and undoing it in the draws."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions.mixture import MixtureRV
from scipy.optimize import linear_sum_assignment

from closedform.errors import NoClosedForm
from closedform.sampling.density import Density, Draws
from closedform.sampling.points import Unsupported, batches, gather
from closedform.sampling.relabel.components import MAX_CLUSTERS, log_shares, mixtures

MAX_GUESSES = 256
TEST_POINTS = 6
_LABELS = ("CategoricalRV", "BernoulliRV")


def exchangeable(model: pm.Model) -> dict[str, int | None]:
    """The variables that change when a mixture's components swap labels, at no cost in density.

    Parameters
    ----------
    model : pm.Model

    Returns
    -------
    dict
        For each such variable, the axis that runs over the components, or None where there is no
        such axis: the labels themselves, or a variable that belongs to one component. Empty if
        the model has no such symmetry.
    """
    if not _may_be_mixture(model):
        return {}
    try:
        symmetry = find_symmetry(Density(model))
        return symmetry.axes() if symmetry else {}
    except (Unsupported, NoClosedForm, NotImplementedError, ValueError):
        return {}


@dataclass(frozen=True)
class Group:
    """Something that each component has.

    It is one variable with a component `axis`, or one variable for each component, or (with one
    name and no axis) a weight p, which leaves 1 - p to the other component.
    """

    names: tuple[str, ...]
    axis: int | None = None

    def pack(self, values: Draws) -> np.ndarray:
        """The values as (point, component, ...)."""
        parts = [values[name] for name in self.names]
        if self.axis is not None:
            return np.moveaxis(parts[0], self.axis + 1, 1)
        return np.stack(parts if len(parts) > 1 else [parts[0], 1 - parts[0]], axis=1)

    def permuted(self, values: Draws, orders: np.ndarray) -> Draws:
        packed = self.pack(values)
        packed = packed[np.arange(len(packed))[:, None], orders]
        if self.axis is not None:
            return {self.names[0]: np.moveaxis(packed, 1, self.axis + 1)}
        return {name: packed[:, component] for component, name in enumerate(self.names)}


@dataclass
class Symmetry:
    """`count` components that can swap places, and `points` at which that was tested."""

    density: Density
    count: int
    groups: list[Group]
    labels: list[str]
    points: Draws

    def permuted(self, values: Draws, orders: np.ndarray) -> Draws:
        """The values with component `orders[..., k]` in place k."""
        result = dict(values)
        for group in self.groups:
            result |= group.permuted(values, orders)
        for name in set(self.labels) & set(values):
            result[name] = np.argsort(orders)[values[name]]
        return result

    def unlabelled(self, values: Draws) -> np.ndarray:
        """For each point, a row of numbers that no permutation of the components changes."""
        parts = [np.sort(group.pack(values), axis=1) for group in self.groups]
        grouped = {name for group in self.groups for name in group.names}
        parts += [x for name, x in values.items() if name not in grouped]
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    def generators(self) -> list[np.ndarray]:
        """A rotation and a swap, from which every other permutation follows."""
        return [np.roll(np.arange(self.count), 1), np.r_[1, 0, 2 : self.count]]

    def holds(self, original: np.ndarray) -> bool:
        return all(
            np.allclose(
                _parts(self.density, self.permuted(self.points, order)), original, 1e-9, 1e-9
            )
            for order in self.generators()
        )

    def axes(self) -> dict[str, int | None]:
        """As `exchangeable` returns."""
        density = self.density
        axes = {name: group.axis for group in self.groups for name in group.names}
        axes |= dict.fromkeys(self.labels)
        order = self.generators()[0]
        before, after = (density.at(x) for x in (self.points, self.permuted(self.points, order)))
        for name, expression in density.deterministics.items():
            if set(density.involved(expression)) <= set(self.points):
                old, new = before(expression), after(expression)
                if not _close(old, new):
                    fits = (
                        axis
                        for axis, length in enumerate(old.shape[1:])
                        if length == self.count and _close(old.take(order, axis + 1), new)
                    )
                    axes[name] = next(fits, None)
        return axes

    def aligned(self, values: Draws) -> Draws:
        """Permute each draw so that its components resemble those of the others."""
        count = len(next(iter(values.values())))
        # Unbounded variables come first, so that the components end up in the order of their means.
        transforms = self.density.model.rvs_to_transforms
        groups = sorted(
            self.groups,
            key=lambda group: transforms[self.density.model[group.names[0]]] is not None,
        )
        features = np.dstack(
            [group.pack(values).reshape(count, self.count, -1) for group in groups]
        )
        features = np.nan_to_num(features - features.mean(axis=(0, 1)))
        features /= np.maximum(features.std(axis=(0, 1)), 1e-300)
        # A short stretch of one chain keeps its labels, and so gives the first picture of each.
        placed, orders = features[:50], np.zeros((count, self.count), dtype=int)
        for _ in range(10):
            centre, variance = np.median(placed, axis=0), placed.var(axis=0) + 1e-9
            costs = (features**2 @ (1 / variance).T - 2 * features @ (centre / variance).T).mT
            previous, orders = orders, np.array([linear_sum_assignment(cost)[1] for cost in costs])
            placed = features[np.arange(count)[:, None], orders]
            if np.mean(previous != orders) < 1e-3:
                break
        return self.permuted(values, orders[:, np.argsort(centre[:, 0], kind="stable")])


def find_symmetry(density: Density) -> Symmetry | None:
    """Try each way in which the variables could belong to components, the fullest first."""
    continuous = [name for name in density.informed if not density.is_discrete(name)]
    if not continuous or not _may_be_mixture(density.model):
        return None
    start = density.initial()
    at = density.at(start)
    sites: list[tuple[int, list[str]]] = [
        (at(log_shares(density, name)).shape[1], []) for name in mixtures(density)
    ]
    for name in density.informed:
        node = density.variables[name].owner
        if type(node.op).__name__ in _LABELS and start[name].size > 1:
            is_binary = type(node.op).__name__ == "BernoulliRV"
            sites.append((2 if is_binary else at(node.inputs[-1]).shape[-1], [name]))
    free = [name for name in continuous if density.has_default_transform(name)]
    for count, labels in sites[:1]:
        points = _test_points(density, labels, count)
        original = _parts(density, points)
        finite = np.isfinite(original).all(axis=1)
        if not finite.any() or not 1 < count <= MAX_CLUSTERS:
            return None
        points = {name: x[finite] for name, x in points.items()}
        for groups in itertools.islice(_guesses(density, points, free, count), MAX_GUESSES):
            symmetry = Symmetry(density, count, groups, labels, points)
            if symmetry.holds(original[finite]):
                return symmetry
    return None


def _may_be_mixture(model: pm.Model) -> bool:
    labelled = any(type(rv.owner.op).__name__ in _LABELS and rv.ndim for rv in model.free_RVs)
    return labelled or any(isinstance(rv.owner.op, MixtureRV) for rv in model.observed_RVs)


def _test_points(density: Density, labels: list[str], count: int) -> Draws:
    """Points around PyMC's start and, since those ignore the model's scale, from the prior."""
    points = density.initial(jittered=TEST_POINTS)
    if all(map(density.follows_prior, density.informed)):
        drawn = density.draw(density.at({}, TEST_POINTS), density.informed)
        points = {name: np.concatenate([x, drawn[name]]) for name, x in points.items()}
    generator = np.random.default_rng(0)
    return points | {name: generator.integers(count, size=points[name].shape) for name in labels}


def _parts(density: Density, values: Draws) -> np.ndarray:
    """The log prior and the rest, apart so that a huge likelihood cannot hide an uneven prior."""
    rest = [*density.observed, *density.potentials]
    count = len(next(iter(values.values())))
    parts = gather(
        batches(density.constants, density.by_symbol(values), count),
        lambda at: {0: density.log_density(at, density.informed), 1: density.log_density(at, rest)},
    )
    return np.stack(list(parts.values()), axis=1)


def _guesses(
    density: Density, points: Draws, names: list[str], count: int
) -> Iterator[list[Group]]:
    by_kind, by_stem = defaultdict(list), defaultdict(list)
    for name in names:
        kind = (type(density.variables[name].owner.op), points[name].shape)
        by_kind[kind].append(name)
        by_stem[kind, "".join(letter for letter in name if not letter.isdigit())].append(name)
    sets = {tuple(x): None for x in (*by_kind.values(), *by_stem.values()) if len(x) == count}
    options: list[list[Group | None]] = [[Group(members), None] for members in sets]
    for name in names:
        values = points[name]
        own = [Group((name,), axis) for axis, n in enumerate(values.shape[1:]) if n == count]
        if count == 2 and values.ndim == 1 and np.all((values >= 0) & (values <= 1)):
            own.append(Group((name,)))
        options.append([*own, None])
    for choice in itertools.product(*options):
        groups = [group for group in choice if group is not None]
        used = [name for group in groups for name in group.names]
        if groups and len(used) == len(set(used)):
            yield groups


def _close(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True)
