"""`sample`: chooses a way to draw from the model, and says how it went."""

import warnings
from math import ceil
from numbers import Integral, Real

import numpy as np
import pymc as pm
import xarray as xr

from closedform.errors import AuditFailed, ImpossibleData, InvalidModel, NoClosedForm
from closedform.graph.operations import VaryingLength
from closedform.sampling.density import Density
from closedform.sampling.diagnostics import MIN_DRAWS, TARGET_ESS
from closedform.sampling.discrete.independent import sample_discrete
from closedform.sampling.discrete.windows import within_windows
from closedform.sampling.fallback import sample_by_pymc
from closedform.sampling.forward import completed
from closedform.sampling.nuts.run import sample_by_nuts
from closedform.sampling.points import Unsupported
from closedform.sampling.report import Reporter
from closedform.sampling.request import Request, Result
from closedform.sampling.tree import as_tree
from closedform.threads import one_at_a_time

# What is returned unless more or less is asked for, as by `pm.sample`.
DRAWS, CHAINS = 1000, 4
# More than these would exhaust the memory, or the threads, and are likely a slip.
MAX_DRAWS = 10_000_000
MAX_CHAINS = 256

_FAILURE_ADVICE = (
    "Unless that operation is your own, this is a bug in closedform: please report it, and use "
    "pm.sample meanwhile."
)


class SamplingWarning(UserWarning):
    """The draws are still poor after every attempt, and should not be trusted."""


@one_at_a_time
def sample(
    model: pm.Model | None = None,
    *,
    draws: int = DRAWS,
    chains: int = CHAINS,
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool | None = None,
    min_ess: float | None = None,
) -> xr.DataTree:
    """Draw from the posterior of any PyMC model, with no options to tune.

    Continuous variables go to nutpie's NUTS, with discrete ones summed out and drawn again. An
    all-discrete model gets independent draws. Poor chains are run again with more care, at most
    three more times. Separate peaks get draws in proportion to their masses. The exact engine is
    never consulted.

    Parameters
    ----------
    model : pm.Model, optional
        By default, the enclosing ``with pm.Model()``. It is left unchanged.
    draws, chains : int
        The number of draws to return for each chain, and the number of chains.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same draws on the same machine.
    progressbar : bool, optional
        False is silent but for warnings. By default, the diagnostics go to standard error, with
        a progress bar in a terminal or a notebook.
    min_ess : float, optional
        The effective sample size to reach; `draws` is raised if it is too small for that. By
        default 400, or a quarter of all draws if that is less.

    Returns
    -------
    xarray.DataTree
        ArviZ's groups. ``attrs["method"]`` says how the draws were made, and
        ``attrs["exchangeable"]`` lists, as JSON, the variables whose mixture labels were aligned.
        If there was a warning, ``attrs["problems"]`` says what was wrong.

    Raises
    ------
    ImpossibleData
        If the variables are discrete and no state of them can give the data.
    InvalidModel
        If PyMC itself rejects the model, as for shapes that do not fit or an index out of range.
    AuditFailed
        If the sampler's arithmetic contradicts PyMC's, which is a bug in this library.

    Warns
    -----
    SamplingWarning
        If the draws are still poor. It says what is wrong and what to try.
    """
    if model is not None and not isinstance(model, pm.Model):
        raise TypeError(f"model must be a pm.Model, not {type(model).__name__}")
    request = _request(draws, chains, min_ess, random_seed, progressbar)
    tree, result = _sample_tree(pm.modelcontext(model), request, says_health=True)
    if problems := tree.attrs.get("problems"):
        message = f"The draws may be wrong: {problems}. {result.advice}"
        warnings.warn(message, SamplingWarning, stacklevel=3)
    return tree


@one_at_a_time
def sample_without_warning(
    model: pm.Model,
    *,
    random_seed: int | np.random.Generator | None,
    progressbar: bool | None,
    min_ess: float | None = None,
) -> xr.DataTree:
    """Sample for a caller that reports the diagnostics and ``attrs["problems"]`` itself."""
    request = _request(DRAWS, CHAINS, min_ess, random_seed, progressbar)
    return _sample_tree(model, request, says_health=False)[0]


def _sample_tree(
    model: pm.Model, request: Request, *, says_health: bool
) -> tuple[xr.DataTree, Result]:
    """Draw, say how, and note in the tree what is wrong with the draws."""
    if not model.free_RVs:
        raise ValueError("The model has no free variables, so there is nothing to sample.")
    result = _sample_any(model, request)
    health = f" {result.health}." if result.health and says_health else ""
    request.reporter.say(f"{request.chains} x {request.draws} draws: {result.method}.{health}")
    tree = as_tree(model, result, request)
    if problems := _problems(result, request):
        tree.attrs["problems"] = "; ".join(problems)
    return tree, result


def _request(
    draws: int,
    chains: int,
    min_ess: float | None,
    random_seed: int | np.random.Generator | None,
    progressbar: bool | None,
) -> Request:
    """Check the arguments of `sample`, and fill in what follows from them."""
    for name, value, least in (("draws", draws, MIN_DRAWS), ("chains", chains, 1)):
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if min_ess is None:
        min_ess = min(TARGET_ESS, draws * chains / 4)
    if not isinstance(min_ess, Real) or not 0 <= min_ess <= MAX_DRAWS / 2:
        raise ValueError(f"min_ess must be a number from 0 to {MAX_DRAWS // 2:,}, not {min_ess!r}")
    draws = max(draws, ceil(2 * min_ess / chains))
    if chains > MAX_CHAINS or draws * chains > MAX_DRAWS:
        raise ValueError(f"The limit is {MAX_CHAINS} chains and {MAX_DRAWS:,} draws in all.")
    generator = np.random.default_rng(random_seed)
    return Request(int(draws), int(chains), float(min_ess), generator, Reporter(progressbar))


def _sample_any(model: pm.Model, request: Request) -> Result:
    """Draw in our own way, or leave to `pm.sample` a model that is past a stated limit."""
    density = None
    try:
        density = Density(model)
        return _sample_rewritten(density, request)
    except (Unsupported, VaryingLength) as refusal:
        reason = refusal.args[0]
    except (InvalidModel, AuditFailed):
        raise
    except NoClosedForm as failure:
        # The evaluator's own advice is to sample the model.
        raise NoClosedForm(failure.reason, _FAILURE_ADVICE) from failure
    result = sample_by_pymc(model, density, request)
    result.method += f" on the untouched model ({reason})"
    return result


def _sample_rewritten(density: Density, request: Request) -> Result:
    """Draw the variables that the data inform, and then the rest. Raises `Unsupported`."""
    if not density.informed:
        if density.audit.log_density({})[0] == -np.inf:
            raise ImpossibleData("The observed data have probability zero under the model.")
        result = Result({}, "independent, simulated from the prior")
    elif all(map(density.is_discrete, density.informed)):
        result = sample_discrete(density, request)
    else:
        result = within_windows(
            density, lambda found: sample_by_nuts(density, found, request), request.generator
        )
    result.values = completed(density, result.values, request.count, request.generator)
    return result


def _problems(result: Result, request: Request) -> list[str]:
    """What is wrong with the draws, in words."""
    health = result.health
    if health is None:
        return []
    if not health.problems and health.ess_bulk < request.min_ess:
        return [f"the bulk ESS is {health.ess_bulk:.0f}, short of {request.min_ess:.0f}"]
    return health.problems
