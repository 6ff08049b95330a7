"""A model as one vector of real numbers, in the form on which SMC's evidence is right.

SMC needs starting particles that follow exactly the density which it calls the prior. PyMC's own
do not where an unknown has an observed parent, a multivariate observation has a gap, a variable
has an `initval`, or a variable is discrete.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from scipy import stats

from closedform.sampling.intended import intended_model, without_index_checks

NAME = "unknowns"
# So many draws from the prior find the place and the scale of the gaps in the data.
PILOT_DRAWS = 200


def flatten(
    original: pm.Model, count: int, generator: np.random.Generator
) -> tuple[pm.Model, np.ndarray]:
    """A model of the one vector `NAME` with the same evidence, and `count` draws of its prior.

    A discrete unknown becomes a real number that is rounded. A gap in a multivariate observation
    has no prior of its own in PyMC, so it gets a Normal one, which the likelihood divides out.
    """
    model = intended_model(original, clip_indices=True)
    given = {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
    log_gap_prior = 0
    for gap in filter(_is_joint_gap, model.free_RVs):
        (draws,) = _draw([gap], given, PILOT_DRAWS, generator)
        given[gap] = pm.Normal.dist(np.median(draws, axis=0), stats.iqr(draws, axis=0))
        log_gap_prior += pm.logp(given[gap], model.rvs_to_values[gap]).sum()

    checks = [each for each in model.deterministics if each.name not in original.named_vars]
    unknowns = [_unconstrained(model, variable) for variable in model.free_RVs]
    drawn = _draw([*unknowns, *checks], given, count, generator)
    values, in_range = drawn[: len(unknowns)], drawn[len(unknowns) :]
    held = {check.name: ("draw", each) for check, each in zip(checks, in_range, strict=True)}
    without_index_checks(xr.Dataset(held))
    particles = np.hstack(
        [
            _as_columns(x.name, each, generator)
            for x, each in zip(model.free_RVs, values, strict=True)
        ]
    )
    size = particles.shape[1]

    def at(log_density: Variable, vector: Variable) -> Variable:
        parts, start = {}, 0
        for value, each in zip(model.value_vars, values, strict=True):
            part = vector[start : start + each[0].size].reshape(each[0].shape)
            parts[value] = (part if each.dtype.kind == "f" else pt.round(part)).astype(value.dtype)
            start += each[0].size
        result = graph_replace(log_density, parts, strict=False)
        # PyMC's samplers treat an undefined density as zero, too.
        return pt.switch(pt.isnan(result), -np.inf, result)

    def log_prior(vector: Variable) -> Variable:
        # PyMC wants a term for each element, and adds them up.
        return pt.full((size,), at(model.varlogp + log_gap_prior, vector) / size)

    with pm.Model(model=None) as flat:
        vector = pm.CustomDist(NAME, logp=log_prior, shape=size, initval=particles[0])
        pm.Potential("likelihood", at(model.datalogp - log_gap_prior, vector))
    return flat, particles


def _draw(
    expressions: list[Variable],
    given: dict[Variable, Variable],
    count: int,
    generator: np.random.Generator,
) -> list[np.ndarray]:
    """Draw from the prior, with some variables replaced, such as observed ones by their data."""
    replaced = graph_replace([each.copy() for each in expressions], given, strict=False)
    try:
        return pm.draw(replaced, count, random_seed=generator)
    except NotImplementedError as error:
        raise ValueError(
            "SMC starts from draws of the prior, and PyMC cannot draw from this model's. "
            "Give each CustomDist among the unknowns a random= function."
        ) from error


def _as_columns(name: str, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """One variable's draws in rows; whole numbers are spread over all that rounds to them."""
    if not np.isfinite(draws).all():
        raise ValueError(
            f"The prior of {name!r} is so wide that its draws overflow or underflow, so SMC "
            "cannot estimate the evidence. Give it a narrower prior."
        )
    rows = draws.reshape(len(draws), -1)
    return rows if rows.dtype.kind == "f" else rows + generator.uniform(-0.5, 0.5, rows.shape)


def _is_joint_gap(variable: Variable) -> bool:
    """Whether this is the missing part of a multivariate observation."""
    operation = variable.owner.op
    if not isinstance(operation, PartialObservedRV) or not operation.ndim_supp:
        return False
    family = type(variable.owner.inputs[0].owner.op).__name__
    if family not in ("MvNormalRV", "MvStudentTRV", "KroneckerNormalRV", "MatrixNormalRV"):
        raise ValueError(
            f"SMC cannot integrate over the missing values {variable.name!r}, so there is no "
            "estimate of the evidence. Leave out the rows of the data that have gaps."
        )
    return True


def _unconstrained(model: pm.Model, variable: Variable) -> Variable:
    transform = model.rvs_to_transforms[variable]
    return variable if transform is None else transform.forward(variable, *variable.owner.inputs)
