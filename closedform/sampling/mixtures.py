"""What a mixture's draws say about its points and about the number of components."""

import itertools
from math import factorial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special

from closedform.graph.guard import improper_priors, outside_change
from closedform.sampling.bridge import bridge
from closedform.sampling.density import Density, Draws
from closedform.sampling.diagnostics import (
    MAX_DIVERGENT_SHARE,
    MIN_DRAWS,
    MIN_ESS,
    VERDICT_MAX_R_HAT,
    diagnose_arrays,
)
from closedform.sampling.nuts.coordinates import transformed
from closedform.sampling.nuts.gaussian import Gaussian
from closedform.sampling.points import Points, batches, gather
from closedform.sampling.relabel.components import log_shares, mixtures
from closedform.sampling.relabel.labels import find_symmetry
from closedform.sampling.run import sample_without_warning
from closedform.threads import one_at_a_time

# Those of six components. The proposal is worked out once for each labelling.
MAX_LABELLINGS = 720
# So many draws give a responsibility to about 0.01.
MAX_AVERAGED = 1000
# A larger error rests on a handful of draws where the two densities overlap, and is itself unsure.
LARGEST_ERROR = 0.3


class LogEvidence(NamedTuple):
    """The natural logarithm of the evidence, and its standard error."""

    log: float
    error: float


@one_at_a_time
def responsibilities(model: pm.Model, draws: xr.DataTree) -> np.ndarray:
    """The probability that each point came from each component, averaged over the posterior.

    Parameters
    ----------
    model : pm.Model
        With one observed ``pm.Mixture`` or ``pm.NormalMixture``.
    draws : xarray.DataTree
        From `cf.sample`, or from another sampler if the labels are aligned.

    Returns
    -------
    numpy.ndarray
        With a row for each point and a column for each component.
    """
    density = Density(model)
    names = mixtures(density)
    if len(names) != 1:
        raise ValueError(f"The model must have one observed pm.Mixture, not {len(names)}.")
    shares = pt.special.softmax(log_shares(density, names[0]).T, axis=-1)
    values, count = _values(density, draws)
    step = -(-count // MAX_AVERAGED)
    known = density.by_symbol({name: x[::step] for name, x in values.items()})
    count = len(range(0, count, step))
    parts = batches(density.constants, known, count)
    return np.sum([points(shares).mean(axis=0) * points.count for points in parts], axis=0) / count


@one_at_a_time
def mixture_evidence(
    model: pm.Model, draws: xr.DataTree | None = None, *, random_seed: int | None = None
) -> LogEvidence:
    """The evidence of a mixture by bridge sampling, with all K! labellings counted.

    The bridge runs from the posterior to a Gaussian fitted to the aligned draws and averaged over
    the labellings. It is right whether the labellings are far apart, where each adds its own mass,
    or overlap, where multiplying by K! would count too much. One component works too.

    Parameters
    ----------
    model : pm.Model
        With continuous free variables and proper priors, and up to 6 components.
    draws : xarray.DataTree, optional
        Draws of `cf.sample`, to save sampling again. Another sampler's may all have missed a
        peak, which nothing in them would show, so then the model is sampled afresh.
    random_seed : int, optional

    Returns
    -------
    LogEvidence

    Raises
    ------
    ValueError
        If the model is not of that kind, or the draws are too poor for the error to be trusted.
    """
    density = Density(model)
    improper = improper_priors(model)
    for name in density.informed:
        if name in improper or density.is_discrete(name) or not density.has_default_transform(name):
            raise ValueError(
                f"'{name}' must be continuous, with a proper prior and no extra transform."
            )
    if change := outside_change(model):
        raise ValueError("{}, so the evidence would be wrong. {}.".format(*change))
    symmetry = find_symmetry(density)
    components = symmetry.count if symmetry else 1
    if factorial(components) > MAX_LABELLINGS:
        raise ValueError(f"{components} components have more than {MAX_LABELLINGS} labellings.")
    generator = np.random.default_rng(random_seed)
    if draws is None or "peaks_weighed" not in draws.attrs:
        draws = sample_without_warning(model, random_seed=generator, progressbar=False)
    values, count = _values(density, draws)
    if not draws.attrs["peaks_weighed"]:
        raise _unreliable(draws.attrs.get("problems", "the sampler could not look for its peaks"))
    values = symmetry.aligned(values) if symmetry else values

    # The Gaussian is fitted to the first half of each chain, and the bridge uses the second.
    length = draws["posterior"].sizes["draw"]
    early = np.arange(count) % length < length // 2
    proposal = _Proposal(density, {name: x[early] for name, x in values.items()})

    def log_ratios(points: Draws) -> np.ndarray:
        orders = map(np.array, itertools.permutations(range(components)))
        copies = (symmetry.permuted(points, order) if symmetry else points for order in orders)
        log_proposal = special.logsumexp([proposal.logpdf(copy) for copy in copies], axis=0)
        size = len(log_proposal)
        parts = batches(density.constants, density.by_symbol(points), size)
        logp = gather(parts, lambda at: {0: density.log_density(at)})[0]
        ratios = logp - log_proposal + np.log(factorial(components))
        return np.where(np.isnan(ratios), -np.inf, ratios)

    held = log_ratios({name: x[~early] for name, x in values.items()})
    held, proposed = held.reshape(count // length, -1), log_ratios(proposal.draw(count, generator))
    _require_healthy(held, draws)
    return _estimate(held, proposed)


def _require_healthy(log_ratios: np.ndarray, draws: xr.DataTree) -> None:
    """Raise `ValueError` unless the chains agree on what the bridge uses, which has no labels."""
    if log_ratios.shape[1] < MIN_DRAWS or len(log_ratios) < 2:
        raise _unreliable("it takes at least two chains, and longer ones")
    divergent_share = float(draws["sample_stats"]["diverging"].mean())
    health = diagnose_arrays({"the density": log_ratios}, divergent_share)
    poor = min(health.ess_bulk, health.ess_tail) < MIN_ESS or health.r_hat > VERDICT_MAX_R_HAT
    if poor or divergent_share > MAX_DIVERGENT_SHARE:
        raise _unreliable("; ".join(health.problems))


def _estimate(held: np.ndarray, proposed: np.ndarray) -> LogEvidence:
    """Bridge from all the chains, with an error no smaller than their own estimates' spread."""
    log, error = bridge(held, proposed)
    parts = zip(held, np.array_split(proposed, len(held)), strict=True)
    by_chain = np.array([bridge(chain[None], own)[0] for chain, own in parts])
    error = np.maximum(error, by_chain.std(ddof=1) / np.sqrt(len(by_chain)))
    if not error <= LARGEST_ERROR:
        raise _unreliable("the posterior is too unlike a Gaussian")
    return LogEvidence(log, float(error))


def _unreliable(symptom: str) -> ValueError:
    return ValueError(
        f"This mixture's evidence cannot be estimated reliably: {symptom}. That is common where "
        "there are more components than the data have clusters."
    )


def _values(density: Density, draws: xr.DataTree) -> tuple[Draws, int]:
    """The informed variables' draws, chain after chain, and how many there are."""
    posterior = draws["posterior"]
    if missing := [name for name in density.informed if name not in posterior]:
        raise ValueError(f"The draws are not this model's: they have no {', '.join(missing)}.")
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    values = {}
    for name, start in density.initial().items():
        array = posterior[name].transpose("chain", "draw", ...).values
        if array.shape[2:] != start.shape[1:]:
            raise ValueError(f"The draws are not this model's: {name} has another shape.")
        values[name] = array.reshape(count, *start.shape[1:])
    return values, count


class _Proposal:
    """A Gaussian in PyMC's unconstrained space, as a distribution of the model's own variables.

    Attributes
    ----------
    maps
        For each informed variable: a symbol `free` for its unconstrained numbers, and its `value`
        and `log_jacobian` as expressions in that symbol.
    """

    def __init__(self, density: Density, values: Draws) -> None:
        self.density = density
        start = density.initial(transformed=True)
        self.maps = {name: transformed(density, name, start[name][0]) for name in density.informed}
        self.gaussian = Gaussian.fitted(self._unconstrained(values)[0])

    def _unconstrained(self, values: Draws) -> tuple[np.ndarray, np.ndarray]:
        """A row of unconstrained numbers for each point, and the log Jacobian of the way back.

        A log density of the rows, less that log Jacobian, is one of the model's variables.
        """
        density = self.density
        points = density.at(values)
        columns, log_jacobian = [], np.zeros(1)
        for name, each in self.maps.items():
            expression = density.symbols[name]
            if transform := density.model.rvs_to_transforms[density.model[name]]:
                expression = transform.forward(expression, *density.variables[name].owner.inputs)
            unconstrained = points(expression)
            columns.append(unconstrained.reshape(len(values[name]), -1))
            # The log Jacobian is written in terms of `free`, so that needs its values first.
            points.known[each.free] = unconstrained
            log_jacobian = log_jacobian + points(each.log_jacobian)
        return np.hstack(columns), log_jacobian

    def logpdf(self, values: Draws) -> np.ndarray:
        """The log density at these values of the model's variables."""
        rows, log_jacobian = self._unconstrained(values)
        return self.gaussian.logpdf(rows) - log_jacobian

    def draw(self, count: int, generator: np.random.Generator) -> Draws:
        """Independent draws of the model's variables."""
        rows = self.gaussian.shifted(generator.normal(size=(count, len(self.gaussian.centre))))
        ends = np.cumsum([each.start.size for each in self.maps.values()])[:-1]
        points, values = Points(self.density.constants, {}, count), {}
        for (name, each), part in zip(self.maps.items(), np.split(rows, ends, 1), strict=True):
            points.known[each.free] = part.reshape(count, *each.start.shape)
            values[name] = points.known[self.density.symbols[name]] = points(each.value)
        return values
