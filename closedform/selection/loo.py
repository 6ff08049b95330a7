"""Leave-one-out cross-validation: how well a model predicts each observation from the others.

ArviZ estimates it from posterior draws by Pareto smoothed importance sampling (Vehtari, Gelman and
Gabry, 2017). This module gets the draws and each observation's log likelihood.
"""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from scipy import special

from closedform.engine.posterior import exact
from closedform.errors import AuditFailed, InvalidModel, NoClosedForm
from closedform.sampling.density import Density
from closedform.sampling.diagnostics import VERDICT_MAX_R_HAT
from closedform.sampling.points import gather
from closedform.sampling.relabel.labels import exchangeable
from closedform.sampling.run import sample_without_warning
from closedform.selection.exclusions import decisive_observation
from closedform.selection.observations import observed_values

# Exact draws are cheap, so as many are taken as give this many log likelihoods, within bounds.
_CELLS, _FEWEST_DRAWS, _MOST_DRAWS = 2_000_000, 4_000, 100_000
# Observations are worked through in runs of about this many log likelihoods, which fit in the
# processor's cache.
_RUN = 500_000
# ArviZ holds several arrays with a number for each draw and observation: 2 GB for this many.
MOST_OBSERVATIONS = 10_000


class Score(NamedTuple):
    """ArviZ's `result` for one model, its Monte Carlo `error`, and any reason to `doubt` both."""

    result: Any
    error: float
    method: str
    doubt: str


def require_same_order(models: Mapping[str, pm.Model]) -> None:
    """Refuse the same data in another order, since LOO compares observation by observation."""
    data = {x: np.concatenate([[], *map(np.ravel, observed_values(y))]) for x, y in models.items()}
    first, *others = data
    for name in others:
        if data[name].shape != data[first].shape or not np.allclose(
            data[name], data[first], atol=0
        ):
            raise ValueError(
                f"Models {first!r} and {name!r} must observe the data in the same order, since "
                "they are compared observation by observation."
            )


def score(model: pm.Model, random_seed: int) -> Score:
    """Estimate the expected log predictive density (elpd) of a model."""
    density = Density(model)
    shapes = [density.shape(density.terms[name]) for name in density.observed]
    size = sum(int(np.prod(shape)) for shape in shapes)
    if not 2 <= size <= MOST_OBSERVATIONS:
        raise ValueError(
            f"LOO needs from 2 to {MOST_OBSERVATIONS:,} observations, and there are {size:,}. A "
            "total, or one multivariate vector, is a single observation."
        )
    draws, method = _draws(
        model, int(np.clip(_CELLS // size, _FEWEST_DRAWS, _MOST_DRAWS)), random_seed
    )
    chains, length = (draws.sizes.get(dim, n) for dim, n in (("chain", 1), ("draw", _FEWEST_DRAWS)))
    values = {name: np.concatenate(draws[name].to_numpy()) for name in density.informed}
    terms = gather(
        density.batches(values, chains * length),
        lambda points: {name: points(density.terms[name]) for name in density.observed},
    )
    logs = np.concatenate([x.reshape(chains, length, -1) for x in terms.values()], axis=-1)
    if not np.isfinite(logs).all():
        raise ValueError("An observation is impossible, or its probability underflows.")
    if decisive := decisive_observation(density, values, random_seed):
        raise ValueError(
            f"LOO cannot be estimated, because {decisive} alone rules out values of the unknowns "
            "that the other observations allow. Rank the models by their evidence."
        )
    return _estimate(xr.DataArray(logs, dims=("chain", "draw", "observation")), method)


def table(scores: Mapping[str, Score]) -> pd.DataFrame:
    """ArviZ's comparison, with the best model first."""
    if len({each.result.n_data_points for each in scores.values()}) > 1:
        raise ValueError("The models split the data into different numbers of observations.")
    for name, each in scores.items():
        if each.doubt:
            warnings.warn(f"The elpd of model {name!r} is unreliable: {each.doubt}.", stacklevel=4)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter")  # said above
        rows = az.compare({name: each.result for name, each in scores.items()}, round_to="none")
    rows = pd.DataFrame(rows[["elpd", "se", "elpd_diff", "dse", "p", "weight"]])
    own = [scores[name] for name in rows.index]
    rows.insert(1, "error", [np.nan if each.doubt else each.error for each in own])
    return rows.assign(reliable=[not x.doubt for x in own], method=[x.method for x in own])


def _draws(model: pm.Model, count: int, random_seed: int) -> tuple[Any, str]:
    """Independent draws of the exact posterior where there is one, and else the sampler's."""
    if not model.free_RVs:
        return xr.Dataset(), "no parameters"
    try:
        # The exact answer must integrate each of a mixture's K! equal peaks, and LOO needs one.
        if model.discrete_value_vars or not exchangeable(model):
            return exact(model).draw(count, random_seed)["posterior"], f"{count:,} exact draws"
    except (AuditFailed, InvalidModel):
        raise
    except NoClosedForm:
        pass
    draws = sample_without_warning(model, random_seed=random_seed, progressbar=False)
    return draws["posterior"], "MCMC"


def _estimate(logs: xr.DataArray, method: str) -> Score:
    """Run ArviZ's LOO on the log likelihoods, and find how far it can be trusted."""
    count, doubts, efficiency = logs[..., 0].size, [], 1.0
    if method == "MCMC":
        # The likelihoods are judged, and not the parameters, whose labels may have switched.
        with np.errstate(all="ignore"):
            efficiency = min(float(az.ess(logs, method="mean").mean()) / count, 1.0)
            if (r_hat := float(az.rhat(logs).max())) > VERDICT_MAX_R_HAT:
                doubts.append(f"the chains disagree, with an R-hat of {r_hat:.2f}")
    logs = logs.transpose("observation", ...)
    log_weights, shapes = xr.zeros_like(logs), xr.zeros_like(logs[:, 0, 0])
    influence, step = np.zeros(count), max(_RUN // count, 1)
    for start in range(0, len(logs), step):
        run = slice(start, start + step)
        own = np.ascontiguousarray(logs.to_numpy()[run].reshape(-1, count))
        smooth, shapes[run] = _smoothed(own, efficiency)
        log_weights[run] = smooth.reshape(-1, *logs.shape[1:])
        # The delta method for a sum of logs of weighted means (Owen, Monte Carlo, section 9.2).
        influence += (special.softmax(smooth + own, 1) - special.softmax(smooth, 1)).sum(axis=0)
    tree = xr.DataTree.from_dict({"log_likelihood": logs.to_dataset(name="data")})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # its doubts are read from the result
        result = az.loo(
            tree, pointwise=True, reff=efficiency, log_weights=log_weights, pareto_k=shapes
        )
    if poor := int((shapes > result.good_k).sum()):
        doubts.append(f"leaving out {poor} of the observations changes the posterior too much")
    error = np.sqrt(np.sum(influence**2) / efficiency)
    return Score(result, float(error), method, "; ".join(doubts))


def _smoothed(logs: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    """The log weights of the draws for each observation (row) left out, and their Pareto shapes.

    Where the largest weight recurs throughout the tail, as under a discrete posterior, there is
    no tail to smooth, and the plain weights are right.
    """
    log_weights, shapes = special.log_softmax(-logs, axis=1), np.zeros(len(logs))
    ties = (logs == logs.min(axis=1, keepdims=True)).sum(axis=1)
    if (has_tail := ties < np.sqrt(logs.shape[1])).any():
        log_weights[has_tail], shapes[has_tail] = array_stats.psislw(logs[has_tail], efficiency)
    return log_weights, shapes
