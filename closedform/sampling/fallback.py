"""PyMC's own samplers, for a model that none of the other ways can take."""

import heapq
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from typing import Any, NoReturn

import numpy as np
import pymc as pm
import xarray as xr
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from closedform.errors import InvalidModel, NoClosedForm
from closedform.graph.algebra import total
from closedform.graph.labels import listing
from closedform.sampling.backend.compiler import compiling
from closedform.sampling.density import Density, Draws
from closedform.sampling.forward import prior_runs, simulate
from closedform.sampling.intended import intended_model, without_index_checks
from closedform.sampling.points import Unsupported
from closedform.sampling.request import Request, Result

# If the first run is poor, a second one is this many times longer, and thinned.
RETRY_THIN = 5
# Starts are chosen among this many more runs of the prior, enough to hold one from a peak with 5%
# of the mass. A run whose score is further below the best than this is no likely draw.
RIVALS = 60
RIVAL_GAP = 6.0


class _Interrupted(BaseException):
    """Stands for Ctrl-C inside `pm.sample`, which swallows a `KeyboardInterrupt` and goes on."""


def sample_by_pymc(model: pm.Model, density: Density | None, request: Request) -> Result:
    """Draw all free variables and Deterministics with `pm.sample`, on the intended model.

    The model's `density`, if it could be read, serves only to choose where the chains begin.
    """
    request.reporter.say("Compiling the model for pm.sample.")
    model = intended_model(model, clip_indices=True)
    free = [rv.name for rv in model.free_RVs]
    # One process, since a notebook's or an unguarded script's model cannot be sent to another.
    options: dict[str, Any] = {"cores": 1}
    if density is not None and (starts := _dispersed_starts(density, request)):
        options["initvals"] = starts
    for thin in (1, RETRY_THIN):
        tree = _run(model, request, thin, options)
        if tree["posterior"].sizes["draw"] < request.draws * thin:
            # Under a program's own handler of Ctrl-C, pm.sample returns what it has.
            raise KeyboardInterrupt
        tree = tree.isel(draw=slice(None, None, thin))
        values = {
            str(name): x.values.reshape(request.count, *x.shape[2:])
            for name, x in without_index_checks(tree["posterior"].to_dataset()).data_vars.items()
        }
        diverging: np.ndarray = np.zeros((request.chains, request.draws), dtype=bool)
        if "diverging" in tree["sample_stats"]:
            diverging = np.asarray(tree["sample_stats"]["diverging"])
        health = request.diagnose({name: values[name] for name in free}, diverging)
        if request.is_met(health):
            break
        if "diverging" in tree["sample_stats"]:
            options |= {"tune": 1000, "target_accept": 0.95}
    # Under a hard constraint, steps in one variable at a time never move, and R-hat cannot tell.
    if stuck := [name for name in free if (values[name] == values[name][0]).all()]:
        health.problems.append(f"{listing(stuck)} never moved")
    advice = "Try more draws, or sum the discrete variables out by hand, as pm.Mixture does."
    if not model.discrete_value_vars:
        advice = "Try more draws, or proper and tighter priors on what the data cannot pin down."
    return Result(values, "pm.sample", health, {"diverging": diverging}, advice=advice)


def _dispersed_starts(density: Density, request: Request) -> list[Draws]:
    """A start for each chain, or an empty list if no run of the prior is found that gives the data.

    Chains from one start can all stay on one peak, or in one corner of a constraint, and then R-hat
    sees nothing. So the starts are runs of the prior, drawn without replacement in proportion to
    their likelihoods (Gelman and Rubin, 1992). Where many are likely, those furthest apart serve.
    """
    if not any(map(density.follows_prior, density.informed)):
        return []
    generator, candidates = request.generator, []
    with suppress(NoClosedForm), np.errstate(invalid="ignore"):
        later = [density.log_terms(name)[name] for name in density.forward]
        for points, runs, log_likelihood in prior_runs(density, generator):
            with suppress(Unsupported):
                runs |= simulate(density, points, density.forward)
                joint = density.log_density(points) + sum(total(points(x)) for x in later)
                possible = np.isfinite(joint) & ~points.broken
                # The highest of these scores are such a sample.
                scores = log_likelihood + generator.gumbel(size=points.count)
                candidates += [(scores[row], runs, row) for row in np.flatnonzero(possible)]
    best = heapq.nlargest(request.chains + RIVALS, candidates, key=lambda candidate: candidate[0])
    starts = [
        {name: x[row] for name, x in runs.items()}
        for rank, (score, runs, row) in enumerate(best)
        if rank < request.chains or score > best[0][0] - RIVAL_GAP
    ]
    if len(starts) > request.chains:
        return _furthest_apart(starts, density.informed, request.chains)
    return list(islice(cycle(starts), request.chains))


def _furthest_apart(starts: list[Draws], names: list[str], count: int) -> list[Draws]:
    """The first start, and then each time the one that is furthest from all chosen so far."""
    rows = np.array([np.concatenate([np.ravel(each[x]) for x in names]) for each in starts])
    # Ranks put all the variables on one scale.
    ranks, chosen = rankdata(rows, axis=0), [0]
    while len(chosen) < count:
        chosen.append(int(cdist(ranks, ranks[chosen]).min(axis=1).argmax()))
    return [starts[index] for index in chosen]


def _run(model: pm.Model, request: Request, thin: int, options: dict[str, Any]) -> xr.DataTree:
    """Run `pm.sample` for `thin` times the draws, and explain it if no chain can start."""
    # In a notebook, PyMC's log and its bar's warning about ipywidgets are shown as errors.
    shows_bar = request.reporter.shows_bar and not request.reporter.in_notebook
    with compiling(), _prompt_interrupts():
        try:
            return pm.sample(
                request.draws * thin,
                chains=request.chains,
                random_seed=int(request.generator.integers(2**31)),
                quiet=not shows_bar,
                progressbar=shows_bar,
                compute_convergence_checks=False,
                model=model,
                **options,
            )
        except RuntimeError:
            zero = [name for name, logp in model.point_logps().items() if not np.isfinite(logp)]
            if not zero:
                raise
    raise InvalidModel(
        f"No starting point was found: the density of {listing(zero)} is zero or undefined",
        "Check that the data are possible under the model, or give a variable an initval.",
    )


@contextmanager
def _prompt_interrupts() -> Iterator[None]:
    """Have Ctrl-C pass through `pm.sample` at once, and come out as a `KeyboardInterrupt`."""

    def interrupt(*_: Any) -> NoReturn:
        raise _Interrupted

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except _Interrupted:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
