"""Puts draws into ArviZ's DataTree, under the model's own names and dims."""

import json
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_base import dict_to_dataset
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from closedform.sampling.request import Request, Result


def as_tree(model: pm.Model, result: Result, request: Request) -> xr.DataTree:
    """Return the draws, the sampler's statistics and the model's data as ArviZ's groups."""
    coords, dims = coords_and_dims_for_inferencedata(model)
    names = [variable.name for variable in model.free_RVs + model.deterministics]
    posterior = request.by_chain({name: result.values[name] for name in names})
    statistics = result.statistics or {"diverging": np.zeros((request.chains, request.draws), bool)}

    def group(values: dict[str, Any], **options: Any) -> xr.Dataset:
        return dict_to_dataset(values, coords=coords, check_conventions=False, **options)

    sample_dims = ["chain", "draw"]
    groups = {
        "posterior": group(posterior, dims=dims, sample_dims=sample_dims),
        "sample_stats": group(statistics, sample_dims=sample_dims),
    }
    data = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    groups |= {name: group(x, dims=dims, sample_dims=[]) for name, x in data.items() if x}
    tree = xr.DataTree.from_dict(groups)
    tree.attrs.update(method=result.method, exchangeable=json.dumps(result.exchangeable))
    # NetCDF cannot store a bool.
    tree.attrs["peaks_weighed"] = int(result.peaks_weighed)
    return tree
