"""Exact posteriors read from a PyMC model's own graph, and a verdict on the sampler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from closedform.errors import (
    AuditFailed,
    ImpossibleData,
    InvalidClaim,
    InvalidModel,
    NoClosedForm,
    NoMode,
)

if TYPE_CHECKING:
    from closedform.audit import Audit
    from closedform.engine.marginals.base import Marginal
    from closedform.engine.posterior import Posterior, exact
    from closedform.estimation import Estimates, estimates
    from closedform.information.divergence import kl_divergence
    from closedform.information.gain import information_gain
    from closedform.information.measures import entropy, independent, mutual_information
    from closedform.sampling import sample
    from closedform.selection.ranking import Evidence, evidence, rank
    from closedform.sliders.explorer import Explorer, explore
    from closedform.verdict import Comparison, Judgement, TextTable, compare, display_posterior

# Loaded on first use, because PyMC takes seconds to import.
_HOMES = {
    "Audit": "audit",
    "Comparison": "verdict",
    "Estimates": "estimation",
    "Evidence": "selection.ranking",
    "Explorer": "sliders.explorer",
    "Judgement": "verdict",
    "Marginal": "engine.marginals.base",
    "Posterior": "engine.posterior",
    "TextTable": "verdict",
    "compare": "verdict",
    "display_posterior": "verdict",
    "entropy": "information.measures",
    "estimates": "estimation",
    "evidence": "selection.ranking",
    "exact": "engine.posterior",
    "explore": "sliders.explorer",
    "independent": "information.measures",
    "information_gain": "information.gain",
    "kl_divergence": "information.divergence",
    "mutual_information": "information.measures",
    "rank": "selection.ranking",
    "sample": "sampling",
}

__all__ = [
    "Audit",
    "AuditFailed",
    "Comparison",
    "Estimates",
    "Evidence",
    "Explorer",
    "ImpossibleData",
    "InvalidClaim",
    "InvalidModel",
    "Judgement",
    "Marginal",
    "NoClosedForm",
    "NoMode",
    "Posterior",
    "TextTable",
    "compare",
    "display_posterior",
    "entropy",
    "estimates",
    "evidence",
    "exact",
    "explore",
    "independent",
    "information_gain",
    "kl_divergence",
    "mutual_information",
    "rank",
    "sample",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'closedform' has no attribute {name!r}")
    return getattr(import_module(f"closedform.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
