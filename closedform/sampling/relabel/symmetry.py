"""What changes places when a mixture's components swap labels, and how to undo that in draws."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from closedform.sampling.density import Draws

# So short a stretch of one chain keeps its labels, and gives a first picture of each component.
PILOT_DRAWS = 50
# The alignment stops once a smaller share of the labels changes, which takes a few rounds.
SETTLED_SHARE = 1e-3
MAX_ROUNDS = 10
# Added to a variance of standardised values, so that a constant one divides nothing by zero.
LEAST_VARIANCE = 1e-9


@dataclass(frozen=True)
class ComponentParameter:
    """Something that each component has, such as a mean.

    It is one variable with a component `axis`, or one variable for each component, or (with one
    name and no axis) a weight p, which leaves 1 - p to the other component.
    """

    names: tuple[str, ...]
    axis: int | None = None

    def pack(self, values: Draws) -> np.ndarray:
        """The values, with an axis for the points and then one for the components."""
        parts = [values[name] for name in self.names]
        if self.axis is not None:
            return np.moveaxis(parts[0], self.axis + 1, 1)
        return np.stack(parts if len(parts) > 1 else [parts[0], 1 - parts[0]], axis=1)

    def permuted(self, values: Draws, orders: np.ndarray) -> Draws:
        """This parameter's variables, with component `orders[..., k]` in place k."""
        packed = self.pack(values)
        packed = packed[np.arange(len(packed))[:, None], orders]
        if self.axis is not None:
            return {self.names[0]: np.moveaxis(packed, 1, self.axis + 1)}
        return {name: packed[:, component] for component, name in enumerate(self.names)}


@dataclass
class Symmetry:
    """A proven way to swap `count` components that leaves the model's density as it is.

    Attributes
    ----------
    parameters
        What moves with the components. The first one sets their order in aligned draws.
    changed
        Every variable and Deterministic that a swap may change, with its component axis or None.
    """

    count: int
    parameters: list[ComponentParameter]
    changed: dict[str, int | None]

    def axes(self) -> dict[str, int | None]:
        """The variables that a swap may change, as `exchangeable` returns them."""
        return dict(self.changed)

    def permuted(self, values: Draws, orders: np.ndarray) -> Draws:
        """The continuous variables' values, with component `orders[..., k]` in place k."""
        result = dict(values)
        for parameter in self.parameters:
            result |= parameter.permuted(values, orders)
        return result

    def unlabelled(self, values: Draws) -> np.ndarray:
        """For each point, a row of numbers that no permutation of the components changes."""
        parts = [np.sort(parameter.pack(values), axis=1) for parameter in self.parameters]
        moved = {name for parameter in self.parameters for name in parameter.names}
        parts += [x for name, x in values.items() if name not in moved]
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    def aligned(self, values: Draws) -> Draws:
        """Permute each draw so that its components resemble those of the others.

        This is the k-means relabelling of Celeux (1998): match each draw's components to the
        current centres, by an optimal assignment, then update the centres, and repeat.
        """
        draws = len(next(iter(values.values())))
        features = np.dstack(
            [each.pack(values).reshape(draws, self.count, -1) for each in self.parameters]
        )
        features = np.nan_to_num(features - features.mean(axis=(0, 1)))
        features /= np.maximum(features.std(axis=(0, 1)), np.finfo(float).tiny)
        placed, orders = features[:PILOT_DRAWS], np.zeros((draws, self.count), dtype=int)
        for _ in range(MAX_ROUNDS):
            centre, variance = np.median(placed, axis=0), placed.var(axis=0) + LEAST_VARIANCE
            # Squared distances to the centres in sds, less a part that every assignment shares.
            costs = features**2 @ (1 / variance).T - 2 * features @ (centre / variance).T
            previous = orders
            orders = np.array([linear_sum_assignment(cost.T)[1] for cost in costs])
            placed = features[np.arange(draws)[:, None], orders]
            if np.mean(previous != orders) < SETTLED_SHARE:
                break
        return self.permuted(values, orders[:, np.argsort(centre[:, 0], kind="stable")])
