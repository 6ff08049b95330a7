"""PyMC's own samplers on the untouched model, for whatever the other ways cannot take."""

import warnings
from typing import Any

import numpy as np
import pymc as pm

from closedform.sampling.request import Request, Result

THINS = (1, 5)


def sample_by_pymc(model: pm.Model, request: Request) -> Result:
    """Draws of all free variables and Deterministics; five times longer if the first are poor."""
    request.reporter.say("Compiling the model for pm.sample.")
    free = [rv.name for rv in model.free_RVs]
    for thin in THINS:
        tree = _run(model, request, thin)
        posterior = tree["posterior"]
        if (posterior.sizes["chain"], posterior.sizes["draw"]) != (
            request.chains,
            request.draws * thin,
        ):
            # pm.sample swallows Ctrl-C, and returns what it has.
            raise KeyboardInterrupt
        values = {
            str(name): x.values[:, ::thin].reshape(request.count, *x.shape[2:])
            for name, x in posterior.data_vars.items()
        }
        diverging = np.zeros((request.chains, request.draws), dtype=bool)
        if "diverging" in tree["sample_stats"]:
            diverging = tree["sample_stats"]["diverging"].values[:, ::thin]
        health = request.diagnose({name: values[name] for name in free}, diverging)
        if request.is_met(health):
            break
    # Under a hard constraint, steps in one variable at a time never move, and R-hat cannot tell.
    if stuck := [name for name in free if (values[name] == values[name][0]).all()]:
        health.problems.append(f"{', '.join(stuck)} never moved")
    advice = "Try more draws, or sum the discrete variables out by hand, as pm.Mixture does."
    if not model.discrete_value_vars:
        advice = "Try more draws, or a non-centred form of the model."
    return Result(values, "pm.sample", health, {"diverging": diverging}, advice=advice)


def _run(model: pm.Model, request: Request, thin: int) -> Any:
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return pm.sample(
                request.draws * thin,
                chains=request.chains,
                random_seed=int(request.generator.integers(2**31)),
                quiet=not request.reporter.shows_bar,
                progressbar=request.reporter.shows_bar,
                compute_convergence_checks=False,
                model=model,
                **_options(model, careful=thin > 1),
            )
    except RuntimeError:
        zero = [name for name, logp in model.point_logps().items() if not np.isfinite(logp)]
        if not zero:
            raise
    raise ValueError(
        f"No starting point was found: the density of {', '.join(zero)} is zero or undefined. "
        "Check that the data are possible under the model, or give a variable an initval."
    )


def _options(model: pm.Model, *, careful: bool) -> dict[str, Any]:
    if not model.discrete_value_vars:
        return {"tune": 1000, "target_accept": 0.95} if careful else {}
    bounded = [rv for rv in model.free_RVs if type(rv.owner.op).__name__ == "DiscreteUniformRV"]
    # One process, since a notebook's or an unguarded script's model cannot be sent to another.
    return {"cores": 1, "step": [_bounded_step(rv, model) for rv in bounded] or None}


def _bounded_step(variable: Any, model: pm.Model) -> pm.Metropolis:
    """Metropolis that rejects a proposal which is out of range as an index."""
    step = pm.Metropolis([variable], model=model)
    ratio = step.delta_logp

    def guarded(*arguments: Any) -> Any:
        try:
            return ratio(*arguments)
        except IndexError:
            return np.array(-np.inf)

    step.delta_logp = guarded
    return step
