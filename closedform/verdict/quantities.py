"""Read any sampler's draws into the quantities that a verdict is about."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from closedform.graph.labels import axis_labels, element_labels
from closedform.selection.observations import INTERPRETED

# ArviZ cannot split a shorter chain for R-hat and ESS.
FEWEST_DRAWS = 4


@dataclass(frozen=True)
class Quantity:
    """The draws of one variable, with the distribution that they should follow if it is known.

    `values` has the axes (chain, draw, *shape), and `labels` names its elements in C order.
    It is `free` if it is an unknown and not a Deterministic. One that `needs_labels` changes when
    a mixture's components swap, so it is only shown. One that is not a variable of the model,
    such as sorted components, carries its own `exact_draws`.
    """

    name: str
    labels: list[str]
    values: np.ndarray
    discrete: bool
    reference: Any = None
    free: bool = True
    needs_labels: bool = False
    exact_draws: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one draw."""
        return self.values.shape[2:]

    @property
    def by_element(self) -> np.ndarray:
        """The draws with the axes (element, chain, draw)."""
        return np.moveaxis(self.values.reshape(*self.values.shape[:2], -1), -1, 0)


def model_axes(model: pm.Model, name: str, shape: tuple[int, ...]) -> list[Any]:
    """The model's coordinates along each axis of a variable, or else the positions."""
    return axis_labels(model.named_vars_to_dims.get(name), model.coords, shape)


def posterior_group(draws: Any) -> xr.Dataset:
    """The posterior group of a DataTree; a Dataset is taken to be that group."""
    if isinstance(draws, xr.Dataset):
        return draws
    if not isinstance(draws, xr.DataTree):
        raise TypeError(
            f"draws must be a DataTree, as samplers return, not {type(draws).__name__}. "
            'Wrap arrays of shape (chain, draw, ...) with arviz.from_dict({"posterior": {...}}), '
            "and pass your own answer as claim=."
        )
    if "posterior" in draws.children:
        return draws["posterior"].to_dataset()
    if draws.data_vars:
        return draws.to_dataset()
    groups = ", ".join(draws.children) or "none"
    raise ValueError(f"The draws have no posterior group (their groups: {groups}).")


def read_quantities(model: pm.Model, draws: Any) -> list[Quantity]:
    """The model's free variables, then those of its Deterministics that the draws hold."""
    group = posterior_group(draws)
    missing = [variable.name for variable in model.free_RVs if variable.name not in group]
    if missing:
        raise ValueError(
            f"The draws lack the model's {', '.join(map(repr, missing))}; they hold "
            f"{', '.join(map(repr, group.data_vars)) or 'nothing'}. Are they from another model?"
        )
    variables = [
        variable for variable in (*model.free_RVs, *model.deterministics) if variable.name in group
    ]
    shapes = variable_shapes(variables)
    quantities = []
    for variable in variables:
        name, shape = variable.name, shapes[variable.name]
        values = _aligned(model, name, group[name], shape)
        labels = element_labels(name, model_axes(model, name, shape))
        if labels:
            discrete, free = np.dtype(variable.dtype).kind != "f", variable in model.free_RVs
            quantities.append(Quantity(name, labels, values, discrete, free=free))
    return quantities


def as_tree(quantities: list[Quantity]) -> xr.DataTree:
    """The quantities as a DataTree, for ArviZ."""
    arrays = {
        quantity.name: (
            ("chain", "draw", *(f"{quantity.name}_dim_{i}" for i in range(len(quantity.shape)))),
            quantity.values.astype(float, copy=False),
        )
        for quantity in quantities
    }
    return xr.DataTree.from_dict({"posterior": xr.Dataset(arrays)})


def variable_shapes(variables: list[Any]) -> Mapping[str, tuple[int, ...]]:
    """The shape of each variable, by name."""
    shapes = {variable.name: variable.type.shape for variable in variables}
    unknown = [variable for variable in variables if None in variable.type.shape]
    if unknown:
        outputs = [pt.as_tensor(variable.shape) for variable in unknown]
        lengths = pm.compile([], outputs, mode=INTERPRETED, random_seed=0)()
        for variable, shape in zip(unknown, lengths, strict=True):
            shapes[variable.name] = tuple(map(int, shape))
    return shapes


def _aligned(model: pm.Model, name: str, array: xr.DataArray, shape: tuple[int, ...]) -> np.ndarray:
    """A variable's draws, with their axes and coordinates in the model's order."""
    if not {"chain", "draw"} <= set(array.dims):
        raise ValueError(
            f"The draws of {name!r} have the dimensions {array.dims}; they need chain and draw."
        )
    dims = list(model.named_vars_to_dims.get(name) or ())
    named = set(array.dims) == {"chain", "draw", *dims}
    array = array.transpose("chain", "draw", *(dims if named else [...]))
    if array.shape[2:] != shape:
        raise ValueError(
            f"Each draw of {name!r} has the shape {array.shape[2:]}, but in the model it has the "
            f"shape {shape}. Are the draws from another model?"
        )
    if array.sizes["draw"] < FEWEST_DRAWS or not array.sizes["chain"]:
        raise ValueError(
            f"The draws hold {array.sizes['chain']} chains of {array.sizes['draw']} draws, too few "
            "to judge. Are the chain and draw axes swapped?"
        )
    for dim in dims if named else ():
        wanted, found = list(model.coords.get(dim) or ()), array[dim].values.tolist()
        if wanted != found and set(wanted) == set(found) and len(set(found)) == len(found):
            array = array.sel({dim: wanted})
    if array.dtype.kind not in "biuf":
        raise ValueError(f"The draws of {name!r} are not numbers (their dtype is {array.dtype}).")
    return array.values
