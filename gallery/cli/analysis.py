"""One model solved, sampled or both, for ``fit`` and ``check`` alike."""

import argparse
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import closedform as cf
from closedform.plots.predictive import replicate
from gallery.cli.errors import BadInput

# The number of independent draws taken from an exact posterior: as many as the sampler's default.
EXACT_DRAWS = 4000


@dataclass
class Analysis:
    """A model with its exact posterior, the comparison of draws or a claim with it, or both."""

    model: Any
    claim: dict[str, Any]
    seed: int
    posterior: Any = None
    comparison: Any = None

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
        except NotImplementedError:  # a distribution with no way to draw from it
            return {}


def analyse(
    model: Any,
    options: argparse.Namespace,
    claim: dict[str, Any] | None = None,
    *,
    spare_sampler: bool = False,
) -> Analysis:
    """Run the method that the options ask for, with every exact answer audited.

    With `spare_sampler`, the method "both" samples only where the exact answer does not suffice.

    Raises
    ------
    BadInput
        If the model or the claim is at fault. Any other exception is a bug of ours.
    """
    analysis = Analysis(model, claim or {}, options.seed)
    if claim and not model.free_RVs:
        raise BadInput("there is a claim, but the model has no unknown for it to be about")
    # With no unknowns there is nothing to sample, but there is still an evidence.
    exact_only = options.method == "exact" or not model.free_RVs
    try:
        if exact_only:
            analysis.posterior = cf.exact(model, audit=True)
        elif spare_sampler and options.method == "both" and not claim:
            analysis.posterior = _exact_or_none(model)
        if claim or analysis.posterior is None:
            analysis.comparison = cf.compare(
                model,
                claim=claim or None,
                exact=analysis.posterior or options.method == "both",
                always_sample=not (exact_only or spare_sampler),
                random_seed=options.seed,
                progressbar=False if options.json or spare_sampler else None,
            )
            analysis.posterior = analysis.comparison.posterior
    except cf.AuditFailed:
        raise
    except (cf.InvalidModel, cf.InvalidClaim, cf.ImpossibleData, cf.ImproperPosterior) as error:
        raise BadInput(str(error)) from None
    except cf.NoClosedForm as refusal:
        advice = ". Leave out --method exact to sample it" if model.free_RVs else ""
        raise BadInput(f"no exact answer: {refusal.reason}{advice}") from None
    return analysis


def _exact_or_none(model: Any) -> Any:
    """Return the model's audited exact posterior, or None if it is a valid model that has none."""
    try:
        return cf.exact(model, audit=True)
    except (cf.AuditFailed, cf.InvalidModel):
        raise
    except cf.NoClosedForm:
        return None
