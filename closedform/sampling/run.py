"""`sample`: draw, check, and try harder while the chains are poor."""

import warnings

import pymc as pm
import xarray as xr

from closedform.sampling.diagnostics import diagnose


def sample(
    model: pm.Model | None = None,
    *,
    draws: int = 1000,
    chains: int = 4,
    random_seed: int | None = None,
    progressbar: bool | None = None,
    min_ess: float = 400,
) -> xr.DataTree:
    """Draw from the posterior of a PyMC model."""
    model = pm.modelcontext(model)
    for factor in (1, 4):
        tree = pm.sample(
            draws * factor,
            chains=chains,
            random_seed=random_seed,
            quiet=not progressbar,
            progressbar=bool(progressbar),
            compute_convergence_checks=False,
            model=model,
        )
        health = diagnose(tree, [rv.name for rv in model.free_RVs])
        if health.ess_bulk >= min_ess:
            break
    if health.problems:
        warnings.warn(str(health), stacklevel=2)
    tree.attrs.update(method="pm.sample", exchangeable="{}")
    return tree
