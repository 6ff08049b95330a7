"""`compare`: gather the exact answer and the draws, and reach a verdict."""

from dataclasses import replace
from functools import cache
from typing import Any

import pymc as pm
import xarray as xr

import closedform as cf
from closedform.verdict.claims.judging import hold_claims, mark_claims
from closedform.verdict.claims.reading import Claims, read_claims
from closedform.verdict.comparison import Comparison
from closedform.verdict.quantities import Quantity, read_quantities
from closedform.verdict.sampled import diagnose_draws, judge_draws

# Enough to catch a shift of 0.2 sd.
OWN_ESS = 1500


def compare(
    model: pm.Model | None = None,
    draws: xr.DataTree | None = None,
    *,
    claim: dict[str, Any] | None = None,
    random_seed: int | None = None,
    progressbar: bool | None = None,
) -> Comparison:
    """Hold a sampler's draws, or your own answer, against the model's exact posterior.

    Parameters
    ----------
    model : pymc.Model, optional
        Defaults to the enclosing ``with pm.Model()``.
    draws : xarray.DataTree, optional
        Draws from any sampler. Without them the model is sampled, to an ESS of 1,500 if there is
        something to test.
    claim : dict, optional
        Your answer, by variable or element: ``{"p": scipy.stats.beta(5, 9)}``. A discrete one
        may be a dict of probabilities by state. The verdict is then about the claim, which is
        held against the exact posterior where there is one, and else against the draws.
    random_seed : int, optional
        Seeds the sampler.
    progressbar : bool, optional
        Passed to `sample`.

    Returns
    -------
    Comparison
        Its ``verdict`` is "agree", "disagree", "inconclusive" (the chains are unhealthy) or
        "unchecked" (they are healthy, but there is nothing to hold them against).
    """
    if model is not None and not isinstance(model, pm.Model):
        raise TypeError(f"compare takes the pm.Model first, not {type(model).__name__}.")
    model = pm.modelcontext(model)
    if not model.free_RVs:
        raise ValueError("The model has no unknowns to compare. cf.evidence gives its evidence.")
    claims = read_claims(model, claim) if claim is not None else Claims()
    quantities = read_quantities(model, draws) if draws is not None else []
    try:
        posterior, refusal = cf.exact(model), None
    except cf.NoClosedForm as error:
        posterior, refusal = None, error
    marginal = cache(lambda name: _exact_marginal(posterior, name))
    direct = [each for each in claims.elements if marginal(each.name) is not None]
    needs_draws = claim is None or len(direct) < len(claims.elements)
    if draws is None and needs_draws:
        # With nothing to test, longer chains would only take longer.
        length = {"min_ess": OWN_ESS} if posterior is not None or claim is not None else {}
        draws = cf.sample(model, random_seed=random_seed, progressbar=progressbar, **length)
        quantities = read_quantities(model, draws)
    quantities = [_referred(each, marginal(each.name)) for each in quantities]
    result = Comparison("", "", model, posterior, refusal, draws, quantities, claims.elements)
    if claim is None:
        return judge_draws(result)
    marked = mark_claims(result, direct, claims, marginal) if direct else None
    if marked and (marked.verdict == "disagree" or not needs_draws):
        return replace(marked, diagnostics=diagnose_draws(result) if quantities else None)
    rest = [each for each in claims.elements if marginal(each.name) is None]
    tested = hold_claims(result, rest, claims)
    if marked and tested.verdict == "agree":
        return replace(tested, reason=f"{marked.reason} {tested.reason}")
    return tested


def _exact_marginal(posterior: Any, name: str) -> Any:
    """A variable's marginal if it is exact, and not itself estimated from draws."""
    if posterior is None:
        return None
    try:
        marginal = posterior[name]
    except (KeyError, cf.NoClosedForm):
        return None
    return marginal if marginal.exact else None


def _referred(quantity: Quantity, marginal: Any) -> Quantity:
    if marginal is None:
        return quantity
    return replace(quantity, reference=marginal, discrete=bool(marginal.discrete))
