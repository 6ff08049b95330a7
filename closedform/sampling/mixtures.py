"""What a mixture's draws say about its points and about the number of components."""

import itertools
from math import factorial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from arviz_stats.base import array_stats
from scipy import optimize, special, stats

from closedform.sampling.density import Density, Draws, is_flat
from closedform.sampling.nuts.coordinates import transformed
from closedform.sampling.points import Points, batches, gather
from closedform.sampling.relabel.components import log_shares, mixtures
from closedform.sampling.relabel.labels import find_symmetry

MAX_LABELLINGS = 720
MAX_AVERAGED = 1000


class LogEvidence(NamedTuple):
    """The natural logarithm of the evidence, and its standard error."""

    log: float
    error: float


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
        Posterior draws. By default the model is sampled.
    random_seed : int, optional

    Returns
    -------
    LogEvidence

    Raises
    ------
    ValueError
        If the model is not of that kind.
    """
    from closedform.sampling import sample

    density = Density(model)
    for name in density.informed:
        improper = is_flat(model[name].owner) or not density.has_default_transform(name)
        if improper or density.is_discrete(name):
            raise ValueError(
                f"'{name}' must be continuous, with a proper prior and no extra transform."
            )
    symmetry = find_symmetry(density)
    components = symmetry.count if symmetry else 1
    if factorial(components) > MAX_LABELLINGS:
        raise ValueError(f"{components} components have more than {MAX_LABELLINGS} labellings.")
    generator = np.random.default_rng(random_seed)
    if draws is None:
        draws = sample(model, random_seed=generator, progressbar=False)
    values, count = _values(density, draws)
    values = symmetry.aligned(values) if symmetry else values

    # The Gaussian is fitted to the first half of each chain, and the bridge uses the second.
    length = draws["posterior"].sizes["draw"]
    early = np.arange(count) % length < length // 2
    proposal = _Gaussian(density, {name: x[early] for name, x in values.items()})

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
    return _bridge(held.reshape(count // length, -1), log_ratios(proposal.draw(count, generator)))


def _values(density: Density, draws: xr.DataTree) -> tuple[Draws, int]:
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


class _Gaussian:
    """A Gaussian in PyMC's unconstrained space, as a distribution of the model's own variables."""

    def __init__(self, density: Density, values: Draws) -> None:
        self.density = density
        start = density.initial(transformed=True)
        self.maps = {name: transformed(density, name, start[name][0]) for name in density.informed}
        rows = self._unconstrained(values)[0]
        self.centre, self.scale = rows.mean(axis=0), rows.std(axis=0)
        self.standard = stats.multivariate_normal(cov=np.corrcoef(rows, rowvar=False))

    def _unconstrained(self, values: Draws) -> tuple[np.ndarray, np.ndarray]:
        density = self.density
        points = density.at(values)
        columns, log_jacobian = [], np.zeros(1)
        for name, each in self.maps.items():
            free = density.symbols[name]
            if transform := density.model.rvs_to_transforms[density.model[name]]:
                free = transform.forward(free, *density.variables[name].owner.inputs)
            points.known[each.free] = points(free)
            columns.append(points(free).reshape(len(values[name]), -1))
            log_jacobian = log_jacobian + points(each.log_jacobian)
        return np.hstack(columns), log_jacobian

    def logpdf(self, values: Draws) -> np.ndarray:
        rows, log_jacobian = self._unconstrained(values)
        standard = self.standard.logpdf((rows - self.centre) / self.scale)
        return standard - np.log(self.scale).sum() - log_jacobian

    def draw(self, count: int, generator: np.random.Generator) -> Draws:
        rows = self.standard.rvs(count, generator).reshape(count, -1) * self.scale + self.centre
        ends = np.cumsum([each.start.size for each in self.maps.values()])[:-1]
        points, values = Points(self.density.constants, {}, count), {}
        for (name, each), part in zip(self.maps.items(), np.split(rows, ends, 1), strict=True):
            points.known[each.free] = part.reshape(count, *each.start.shape)
            values[name] = points.known[self.density.symbols[name]] = points(each.value)
        return values


def _bridge(held: np.ndarray, proposed: np.ndarray) -> LogEvidence:
    """Meng and Wong's optimal bridge, from log(posterior / proposal) at the draws of each."""
    odds = np.log(held.size / proposed.size)

    def shares(log_evidence: float) -> tuple[np.ndarray, np.ndarray]:
        shift = odds - log_evidence
        return special.expit(-held - shift), special.expit(proposed + shift)

    def imbalance(log_evidence: float) -> float:
        first, second = shares(log_evidence)
        return first.sum() - second.sum()

    middle = np.median(held)
    log_evidence = optimize.brentq(imbalance, middle - 500, middle + 500)
    first, second = shares(log_evidence)
    variance = first.var() / first.mean() ** 2 / array_stats.ess(first, method="mean")
    variance += second.var() / second.mean() ** 2 / second.size
    return LogEvidence(float(log_evidence), float(np.sqrt(variance)))
