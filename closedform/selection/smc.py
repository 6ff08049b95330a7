"""The evidence of a model that has no exact answer, by PyMC's sequential Monte Carlo."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pymc.model.fgraph import clone_model
from scipy.special import logsumexp

RUNS = 8
PARTICLES = 2000
METHOD = f"SMC, {RUNS} runs of {PARTICLES:,} particles"
# With an error this large the runs' average rests on one or two of them.
LARGEST_TRUSTED_ERROR = 0.5
# The range of each finite family, from its parameters.
RANGES: dict[str, Any] = {
    "BernoulliRV": lambda p: (0, 1),
    "BinomialRV": lambda n, p: (0, n),
    "CategoricalRV": lambda p: (0, p.shape[-1] - 1),
    "DiscreteUniformRV": lambda lower, upper: (lower, upper),
}


class _KeptInRange(Transform):
    """Rejects a proposal outside a discrete variable's range before it is used as an index."""

    name = "in_range"

    def __init__(self, node: Any) -> None:
        self.family = type(node.op).__name__

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value

    def backward(self, value: Any, *inputs: Any) -> Any:
        # The first two inputs are the generator and the size.
        return pt.clip(value, *RANGES[self.family](*inputs[2:])).astype(value.dtype)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.switch(pt.eq(value, self.backward(value, *inputs)), 0.0, -np.inf)


def log_evidence(model: pm.Model, random_seed: int | None) -> tuple[float, float]:
    """The estimated log evidence, and its standard error."""
    require_normalised(model)
    model = clone_model(model)
    for variable in model.free_RVs:
        if type(variable.owner.op).__name__ in RANGES:
            transform = model.rvs_to_transforms[variable] = _KeptInRange(variable.owner)
            model.rvs_to_values[variable].name += f"_{transform.name}__"
    generator = np.random.default_rng(random_seed)
    log, error = _average(model, PARTICLES, generator)
    # Fitting the proposal to the particles biases every run alike, by about a constant over their
    # number. The runs' spread cannot show that; smaller runs can.
    coarse, _ = _average(model, PARTICLES // 4, generator)
    error = float(np.hypot(error, (coarse - log) / 3))
    if error > LARGEST_TRUSTED_ERROR:
        warnings.warn(
            f"SMC's runs disagree: the log evidence may be off by more than {error:.2g}.",
            stacklevel=3,
        )
    return log, error


def require_normalised(model: pm.Model) -> None:
    """Refuse a model whose density is reweighted or cut from outside its graph."""
    for variable in model.basic_RVs:
        if type(variable.owner.op).__name__ == "MinibatchRandomVariable":
            raise ValueError(f"{variable.name!r} has a total_size, so the model has no evidence.")
        transform = model.rvs_to_transforms.get(variable)
        default = _default_transform(variable.owner.op, variable)
        if transform is not None and type(transform) is not type(default):
            raise ValueError(
                f"{variable.name!r} has a transform, such as ordered, that can cut its prior "
                "without normalising it, so the evidence would be wrong. Remove the transform."
            )


def _average(
    model: pm.Model, particles: int, generator: np.random.Generator
) -> tuple[float, float]:
    runs = pm.sample_smc(
        particles,
        model=model,
        chains=RUNS,
        cores=1,
        random_seed=generator,
        progressbar=False,
        compute_convergence_checks=False,
    )
    # Each run's last stage holds its estimate; the runs may differ in their number of stages.
    stages = runs["sample_stats"]["log_marginal_likelihood"].values
    logs = np.array([float(run[-1]) for run in stages])
    if not np.isfinite(logs).all():
        raise ValueError(
            "SMC found no parameter values under which the data are possible. Check the priors."
        )
    # A run estimates the evidence, not its logarithm, so that is what is averaged.
    log = float(logsumexp(logs) - np.log(RUNS))
    spread = max(np.exp(logs - log).std(ddof=1), logs.std(ddof=1))
    return log, float(spread / np.sqrt(RUNS))
