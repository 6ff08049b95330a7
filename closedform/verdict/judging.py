"""`compare`: gather the exact answer and the draws, and reach a verdict."""

from dataclasses import replace
from typing import Any

import pymc as pm
import xarray as xr

from closedform.engine import posterior as engine
from closedform.engine.marginals.credible import CredibleInterval
from closedform.errors import AuditFailed, InvalidModel, NoClosedForm
from closedform.graph.reader import require_valid_shapes
from closedform.threads import one_at_a_time
from closedform.verdict.claims.judging import judge_claims
from closedform.verdict.claims.reading import Claims, read_claims
from closedform.verdict.comparison import Comparison
from closedform.verdict.draws import judge_draws
from closedform.verdict.quantities import Quantity, read_quantities
from closedform.verdict.reference import Reference
from closedform.verdict.statistics import detectable_shift

# Enough to catch a shift of 0.2 sd, or the lack of 1% of the mass.
OWN_ESS = 2000


@one_at_a_time
def compare(
    model: pm.Model | None = None,
    draws: xr.DataTree | None = None,
    *,
    claim: dict[str, Any] | None = None,
    exact: bool | engine.Posterior | NoClosedForm = True,
    always_sample: bool = False,
    random_seed: int | None = None,
    progressbar: bool | None = None,
    ci_prob: float = 0.89,
    ci_kind: str = "eti",
) -> Comparison:
    """Hold a sampler's draws, or your own answer, against the model's exact posterior.

    Parameters
    ----------
    model : pymc.Model, optional
        Defaults to the enclosing ``with pm.Model()``.
    draws : xarray.DataTree, optional
        Draws from any sampler. Without them the model is sampled, to an ESS of 2,000 if there is
        something to test.
    claim : dict, optional
        Your answer, by variable or element: ``{"p": scipy.stats.beta(5, 9)}``. A discrete one
        may be a dict of probabilities by state, and a number claims the posterior mean, to the
        digits given. The verdict is then about the claim, which is held against the exact
        posterior where there is one, and else against the draws.
    exact : bool, Posterior or NoClosedForm
        False does not look for the exact posterior. One that `exact` has already given for this
        model saves solving it again. Either way it is audited against PyMC's own density. A
        refusal that `exact` has raised saves searching again.
    always_sample : bool
        Whether to sample also where the claim can be marked without.
    random_seed : int, optional
        Seeds the sampler.
    progressbar : bool, optional
        Passed to `sample`.
    ci_prob, ci_kind
        The probability of the table's interval, and whether it has equal tails ("eti") or is the
        shortest ("hdi"). They do not affect the verdict.

    Returns
    -------
    Comparison
        Its ``verdict`` is "agree", "disagree", "inconclusive" (the chains are unhealthy) or
        "unchecked" (they are healthy, but there is nothing to hold them against).

    Raises
    ------
    InvalidClaim
        If the claim cannot be read.
    InvalidModel
        If PyMC rejects the model.
    AuditFailed
        If the exact answer contradicts PyMC's own density, which is a bug in this library.
    """
    if model is not None and not isinstance(model, pm.Model):
        raise TypeError(f"compare takes the pm.Model first, not {type(model).__name__}.")
    model = pm.modelcontext(model)
    if not model.free_RVs:
        raise ValueError("The model has no unknowns to compare. cf.evidence gives its evidence.")
    interval = CredibleInterval(ci_prob, ci_kind)
    require_valid_shapes(model)
    claims = read_claims(model, claim) if claim is not None else Claims()
    quantities = read_quantities(model, draws) if draws is not None else []
    posterior, refusal = _solve(model, exact)
    reference = Reference(model, posterior)
    if draws is None and (always_sample or not _can_be_marked(claims, reference)):
        # With nothing to test, longer chains would only take longer.
        min_ess = OWN_ESS if posterior is not None or claim is not None else None
        # Imported here, since judging given draws needs neither Numba nor nutpie.
        from closedform.sampling.run import sample_without_warning

        draws = sample_without_warning(
            model, random_seed=random_seed, progressbar=progressbar, min_ess=min_ess
        )
        quantities = read_quantities(model, draws)
    quantities = [_referred(each, reference) for each in quantities]
    result = Comparison(
        model, posterior, refusal, draws, quantities, claims.elements, interval=interval
    )
    if draws is not None:
        result = judge_draws(result, reference)
    if claim is not None:
        on_claim, findings = judge_claims(claims, reference, quantities, result.on_draws)
        result = replace(result, on_claim=on_claim)
        if findings and not result.findings:
            result = replace(result, findings=findings, detectable_shift=detectable_shift(findings))
    return result


def _solve(model: pm.Model, exact: Any) -> tuple[engine.Posterior | None, NoClosedForm | None]:
    """The exact posterior, or why there is none; neither if it is not wanted."""
    if isinstance(exact, engine.Posterior):
        if set(exact.variables) != {variable.name for variable in model.free_RVs}:
            raise ValueError("The posterior given as exact= has other unknowns than the model.")
        try:
            exact.audit(model)
        except AuditFailed:
            # If the model's own posterior passes, the fault is not the library's.
            _solve(model, True)
            raise ValueError("The posterior given as exact= is not this model's.") from None
        return exact, None
    if isinstance(exact, NoClosedForm):
        return None, exact
    if not isinstance(exact, bool):
        raise TypeError(f"exact must be True, False or a Posterior, not {type(exact).__name__}.")
    try:
        return (engine.exact(model, audit=True) if exact else None), None
    except (AuditFailed, InvalidModel):
        raise
    except NoClosedForm as refusal:
        return None, refusal


def _can_be_marked(claims: Claims, reference: Reference) -> bool:
    """Whether there are claims, and the exact posterior alone can settle them all."""
    names = {each.name for each in claims.elements}
    return bool(names) and all(
        reference.marginal(name) is not None or name in reference.draws for name in names
    )


def _referred(quantity: Quantity, reference: Reference) -> Quantity:
    """The quantity with its exact marginal, or for a continuous unknown at least exact draws."""
    if (marginal := reference.marginal(quantity.name)) is not None:
        return replace(quantity, reference=marginal, discrete=bool(marginal.discrete))
    if quantity.free and not quantity.discrete and reference.draws:
        return replace(quantity, reference=reference.empirical(reference.draws[quantity.name]))
    return quantity
