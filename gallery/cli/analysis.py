"""One model solved, sampled or both, for ``fit`` and ``check`` alike."""

import argparse
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

import closedform as cf
from gallery.cli.report.display import Display, arrange
from gallery.cli.report.notation import describe


@dataclass
class Result:
    """What became of a model, or with `error` why nothing did."""

    name: str | None
    file: Path | None
    error: str | None = None
    model: Any = None
    seed: int | None = None
    notation: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    posterior: Any = None
    refusal: str | None = None
    exact_table: pd.DataFrame | None = None
    comparison: Any = None
    display: Display | None = None

    @property
    def title(self) -> str:
        """The file and the model's name."""
        return ": ".join(str(part) for part in (self.file, self.name) if part)

    @property
    def verdict(self) -> str | None:
        """The comparison's verdict, "error", or None where nothing was compared."""
        return "error" if self.error else self.comparison and self.comparison.verdict

    @property
    def sampled(self) -> bool:
        """Whether the sampler ran."""
        return self.comparison is not None and self.comparison.draws is not None

    @cached_property
    def draws(self) -> Any:
        """The sampler's draws, or else independent ones from the exact posterior."""
        if self.sampled:
            return self.comparison.draws
        return self.posterior.draw(4000, random_seed=self.seed)


def analyse(
    model: Any,
    options: argparse.Namespace,
    *,
    name: str,
    file: Path | None,
    claim: dict[str, Any] | None = None,
) -> Result:
    """Run the method that the options ask for. A failure is returned, not raised."""
    seed = options.seed
    result = Result(name, file, model=model, seed=seed)
    try:
        result.notation = describe(model)
        # With no unknowns there is nothing to sample, but there is still an evidence.
        if options.method == "exact" or not model.free_RVs:
            result.posterior = cf.exact(model)
            if claim:
                result.comparison = cf.compare(model, claim=claim, random_seed=seed)
        else:
            result.comparison = _compare(model, options, claim, seed)
            result.posterior = result.comparison.posterior
            if options.method == "both" and result.comparison.refusal:
                result.refusal = result.comparison.refusal.reason
        if result.posterior is not None:
            result.exact_table = result.posterior.summary()
        result.display = arrange(model, result.posterior, result.comparison)
    except cf.NoClosedForm as refusal:
        result.error = f"no exact answer: {refusal.reason}. Leave out --method exact to sample it"
    except Exception as error:  # any model may come in, and the next file is still to be checked
        result.error = f"{type(error).__name__}: {error}"
    return result


def _compare(
    model: Any, options: argparse.Namespace, claim: dict[str, Any] | None, seed: int
) -> Any:
    """Sample the model, and judge the draws with or without the exact answer."""
    from closedform.verdict import judging, quantities, sampled
    from closedform.verdict.claims import judging as homework
    from closedform.verdict.claims import reading as claims

    progressbar = False if options.json else None
    if options.method == "both" and not claim:
        return cf.compare(model, random_seed=seed, progressbar=progressbar)
    claimed = claims.read_claims(model, claim) if claim else claims.Claims()
    draws = cf.sample(model, random_seed=seed, progressbar=progressbar, min_ess=judging.OWN_ESS)
    if options.method == "both":
        return cf.compare(model, draws, claim=claim)
    refusal = cf.NoClosedForm("--method mcmc does not look for one")
    drawn = quantities.read_quantities(model, draws)
    bare = cf.Comparison("", "", model, None, refusal, draws, drawn, claimed.elements)
    if claim:
        return homework.hold_claims(bare, claimed.elements, claimed)
    return sampled.judge_draws(bare)
