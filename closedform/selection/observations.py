"""The data that a model observes, and whether several models observe the same."""

import warnings
from collections.abc import Mapping

import numpy as np
import pymc as pm
from pytensor.compile.mode import Mode

# For small graphs, where compiling would cost more than all the rest.
INTERPRETED = Mode(linker="py", optimizer="fast_compile")


def observed_values(model: pm.Model) -> list[np.ndarray]:
    """The data of each observed variable."""
    values = [model.rvs_to_values[variable] for variable in model.observed_RVs]
    if not values:
        return []
    return [np.asarray(each) for each in pm.compile([], values, mode=INTERPRETED)()]


def require_same_data(models: Mapping[str, pm.Model]) -> None:
    """Refuse models of different data, since evidences compare only as probabilities of one event.

    The data's names, order and grouping may differ.
    """
    data, discrete = {}, {}
    for name, model in models.items():
        values = observed_values(model)
        data[name] = np.sort(np.concatenate([[], *map(np.ravel, values)]))
        discrete[name] = sum(
            value.size
            for variable, value in zip(model.observed_RVs, values, strict=True)
            if np.dtype(variable.dtype).kind != "f"
        )
        if model.potentials:
            warnings.warn(
                f"Model {name!r} has a Potential. It counts as part of the likelihood, and rank "
                "cannot see which data it holds.",
                stacklevel=4,
            )
        elif not values:
            raise ValueError(f"Model {name!r} observes no data, so there is nothing to rank it by.")
    first, *others = [name for name in models if not models[name].potentials] or [""]
    for name in others:
        sizes = len(data[first]), len(data[name])
        if sizes[0] != sizes[1] or not np.allclose(data[first], data[name], rtol=1e-14, atol=0):
            how = "the values differ" if sizes[0] == sizes[1] else "{} and {} values".format(*sizes)
            raise ValueError(
                f"Models {first!r} and {name!r} do not observe the same data ({how}), so their "
                "evidences cannot be compared. A count and the sequence behind it are different "
                "data, as are values and their logarithms."
            )
        if discrete[first] != discrete[name]:
            warnings.warn(
                f"Of {first!r} and {name!r}, one gives the data a probability and the other a "
                "density. They compare only if the density is nearly flat over a step of 1.",
                stacklevel=4,
            )
