"""One model solved, sampled or both, for ``fit`` and ``check`` alike."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import closedform as cf
from closedform.plots import replicate
from gallery.cli.errors import BadInput

# The number of independent draws taken from an exact posterior: as many as the sampler's default.
EXACT_DRAWS = 4000


@dataclass
class Analysis:
    """A model with its exact posterior, the comparison of draws or a claim with it, or both.

    `refusal` says why there is no exact posterior, if one was looked for.
    """

    model: Any
    claim: dict[str, Any]
    seed: int
    ci_prob: float
    ci_kind: str
    posterior: Any = None
    refusal: cf.NoClosedForm | None = None
    comparison: Any = None

    @property
    def bounds(self) -> list[str]:
        """The names of the tables' two ends of the interval, such as ``eti89_lb``."""
        return [f"{self.ci_kind}{100 * self.ci_prob:g}_{end}" for end in ("lb", "ub")]

    @property
    def sampled(self) -> bool:
        """Whether the sampler ran."""
        return self.comparison is not None and self.comparison.draws is not None

    @property
    def on_claim(self) -> Any:
        """The library's judgement of the claim, or None if there is no claim."""
        return self.comparison.on_claim if self.claim else None

    @cached_property
    def draws(self) -> Any:
        """The sampler's draws, or else independent ones from the exact posterior."""
        if self.sampled:
            return self.comparison.draws
        return self.posterior.draw(EXACT_DRAWS, random_seed=self.seed)

    @cached_property
    def replicates(self) -> dict[str, tuple[Any, Any]]:
        """Each observed variable's data and replicates of them; empty if PyMC can make none."""
        if not (self.model.observed_RVs and self.model.free_RVs):
            return {}
        try:
            return replicate(self.model, self.draws, random_seed=self.seed)
        except ValueError:  # such as a CustomDist that has a density and no way to draw from it
            return {}


def analyse(
    model: Any,
    options: argparse.Namespace,
    claim: dict[str, Any] | None = None,
    *,
    spare_sampler: bool = False,
    before_sampling: Callable[[Analysis], None] | None = None,
) -> Analysis:
    """Run the method that the options ask for, with every exact answer audited.

    With `spare_sampler`, the method "both" samples only where the exact answer does not suffice.
    Otherwise `before_sampling` is given what is known just before the sampler starts.

    Raises
    ------
    BadInput
        If the model or the claim is at fault. Any other exception is a bug of ours.
    """
    analysis = Analysis(model, claim or {}, options.seed, options.ci_prob, options.ci_kind)
    if claim and not model.free_RVs:
        raise BadInput("there is a claim, but the model has no unknown for it to be about")
    # With no unknowns there is nothing to sample, but there is still an evidence.
    may_sample = options.method != "exact" and bool(model.free_RVs)
    must_sample = may_sample and not spare_sampler
    try:
        if options.method == "both" or not may_sample:
            analysis.posterior, analysis.refusal = _solve(model)
        if analysis.refusal and not may_sample:
            advice = ". Leave out --method exact to sample it" if model.free_RVs else ""
            raise BadInput(f"no exact answer: {analysis.refusal.reason}{advice}")
        if must_sample and before_sampling:
            before_sampling(analysis)
        if must_sample or claim or analysis.posterior is None:
            comparison = cf.compare(
                model,
                claim=claim or None,
                exact=analysis.posterior or analysis.refusal or False,
                always_sample=must_sample,
                random_seed=options.seed,
                progressbar=False if options.json or spare_sampler else None,
                ci_prob=options.ci_prob,
                ci_kind=options.ci_kind,
            )
            analysis.comparison = _without_refusal(comparison)
    except (cf.InvalidModel, cf.InvalidClaim, cf.ImpossibleData) as error:
        raise BadInput(str(error)) from None
    return analysis


def _without_refusal(comparison: Any) -> Any:
    """Keep the verdict short: the command says elsewhere why there is no exact answer."""
    if comparison.refusal is None:
        return comparison
    reason = comparison.on_draws.reason.replace(f" ({comparison.refusal.reason})", "")
    judgement = cf.Judgement(comparison.on_draws.verdict, reason)
    return replace(comparison, on_draws=judgement, refusal=None)


def _solve(model: Any) -> tuple[Any, cf.NoClosedForm | None]:
    """Return the audited exact posterior, or for a valid model that has none, the refusal."""
    try:
        return cf.exact(model, audit=True), None
    except (cf.AuditFailed, cf.InvalidModel):
        raise
    except cf.NoClosedForm as refusal:
        return None, refusal
